"""Interactions over the bins of two features, for an explicit `max_pairs` beside `max_bins`."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.stats import chi2

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.training.binned.bin_scores import BinnedInput
from nbmagic.training.binned.binned_features import BinnedFeature
from nbmagic.training.logistic import LogisticTargets

SIGNIFICANCE_LEVEL = 0.05  # Over all screened pairs together.
MAX_SCREENED_FEATURES = 20
ENTRY_PRIOR_STD = 0.4

FeaturePair = tuple[BinnedFeature, BinnedFeature]


def select_interactions(
    features: Sequence[BinnedFeature],
    sample: FeatureBatch,
    targets: LogisticTargets,
    row_scores: Array,
    max_interactions: int,
) -> dict[FeaturePair, BinnedInput]:
    """Return the pairs whose residuals at `row_scores` are significant by a chi-squared test.

    A feature under `monotone` is in no pair, so its main effect is its whole effect.
    """
    residuals = (targets.y_true - targets.compute_mean(row_scores)) * targets.weights
    variances = (residuals**2).sum(axis=1, keepdims=True) / targets.weights.sum()
    hessians = targets.compute_hessian(targets.compute_mean(row_scores)) * targets.weights
    hessians *= variances * targets.weights.sum() / hessians.sum(axis=1, keepdims=True).clip(1e-12)
    screened = sorted(
        (x for x in features if not x.direction),
        key=lambda x: -float(np.vdot(x.counts, x.compute_evidence())),
    )[:MAX_SCREENED_FEATURES]
    bins = {x: x.assign_bins(sample, splits_missing=False) for x in screened}

    def assign_entries(pair: FeaturePair) -> Array:
        return bins[pair[0]] * pair[1].axis_size + bins[pair[1]]

    def compute_log_p_value(pair: FeaturePair) -> float:
        entries = assign_entries(pair)
        sums, totals = ([np.bincount(entries, x) for x in rows] for rows in (residuals, hessians))
        n_observed = [int(np.count_nonzero(np.bincount(bins[x]))) for x in pair]
        dof = max((n_observed[0] - 1) * (n_observed[1] - 1), 1) * len(residuals)
        return float(chi2.logsf(np.sum(np.square(sums) / np.add(totals, variances + 1e-12)), dof))

    log_p_values = {pair: compute_log_p_value(pair) for pair in combinations(screened, 2)}
    inputs = {}
    for pair in sorted(log_p_values, key=log_p_values.__getitem__)[:max_interactions]:
        if log_p_values[pair] < np.log(SIGNIFICANCE_LEVEL / len(log_p_values)):
            basis = ENTRY_PRIOR_STD * np.eye(pair[0].axis_size * pair[1].axis_size)
            inputs[pair] = BinnedInput(assign_entries(pair), basis, np.zeros(len(basis), bool))
    return inputs
