"""Whether the scored rows support a feature's effect on a numeric target."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from nbmagic.arrays import Array
from nbmagic.metrics.differences import SIGNIFICANCE_LEVEL, estimate_difference
from nbmagic.metrics.scores import EvaluationSet
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model_selection.leaderboard import ScoredPredictions
from nbmagic.preprocessing.features import DiscreteFeature, Feature, NumericFeature
from nbmagic.summary.partial_dependence import MAX_GRID_CODES, PartialDependence

MAX_TESTED_COLUMNS = 5  # The most important; the first page describes fewer.
MAX_TESTED_ROWS = 50_000
N_QUANTILE_BINS = 8
MIN_ROWS_PER_BIN = 5  # Fewer give no estimate of the bin's variance.


def find_insignificant_features(
    scored: ScoredPredictions,
    variant: str,
    batch: FeatureBatch,
    batch_indices: Array,
    tables: PartialDependence,
) -> frozenset[Feature]:
    """Return the first features of `tables` that have no significant association with the target.

    `batch_indices` locates the scored rows in `batch`. The test uses partial residuals, which are
    the out-of-fold residuals plus the feature's effect, so that stronger columns do not mask it.
    """
    rows = np.arange(0, len(batch_indices), -(-len(batch_indices) // MAX_TESTED_ROWS))
    evaluation_set = scored.evaluation_set.select_rows(rows)
    residuals = evaluation_set.y_true - scored.predictions[variant].proba[rows, 0]
    columns = set(islice(dict.fromkeys(x.column for x in tables), MAX_TESTED_COLUMNS))
    insignificant_features: set[Feature] = set()
    for feature in (x for x in tables if x.column in columns):
        assert isinstance(feature, DiscreteFeature)
        codes = feature.to_codes(batch.values[feature][batch_indices[rows]])
        effects = np.nan_to_num(tables[feature][:, 0], nan=float(np.nanmean(tables[feature])))
        partial_residuals = residuals + effects[codes]
        contrasts = list(_iter_contrasts(feature, codes))
        # Bonferroni correction, since any feature could have been the most important.
        level = SIGNIFICANCE_LEVEL / max(len(contrasts), 1) / len(batch.values)
        if not _has_significant_slope(evaluation_set, partial_residuals, contrasts, level):
            insignificant_features.add(feature)
    return frozenset(insignificant_features)


def _iter_contrasts(feature: DiscreteFeature, codes: Array) -> Iterator[Array]:
    """Yield a numeric feature's trend and U shape, then an indicator of each frequent bin."""
    if isinstance(feature, NumericFeature):
        frequencies = feature.binning.frequencies
        ranks = np.append(frequencies.cumsum() - frequencies / 2, 0.5)[codes]
        yield from (x for x in (ranks, abs(ranks - 0.5)) if np.ptp(x) > 1e-9)
        quantile_bins = (ranks * N_QUANTILE_BINS).astype(np.intp)
        codes = np.where(codes == feature.n_value_codes, N_QUANTILE_BINS, quantile_bins)
    counts = np.bincount(codes)
    for code in np.argsort(-counts, kind="stable")[:MAX_GRID_CODES]:
        if MIN_ROWS_PER_BIN <= counts[code] <= len(codes) - MIN_ROWS_PER_BIN:
            yield codes == code


def _has_significant_slope(
    evaluation_set: EvaluationSet, y: Array, contrasts: Sequence[Array], significance_level: float
) -> bool:
    """Return whether `y` has a slope on any contrast, by both the clustered and the pooled error.

    The clustered error alone is too small for a bin of zeros, and the pooled one for an outlier.
    """
    weights, row_ids = evaluation_set.normalized_weights, np.arange(len(y))
    y = (y - weights @ y) / (np.ptp(y) or 1)
    for contrast in contrasts:
        x = contrast - weights @ contrast
        coefficients = weights * x / (weights @ x**2)
        slope = float(coefficients @ y)
        errors = y - slope * x
        estimates = (
            (coefficients * errors, evaluation_set.cluster_ids),
            (coefficients * np.sqrt(weights @ errors**2), row_ids),
        )
        if all(
            estimate_difference(slope, influence, cluster_ids, significance_level).sign
            for influence, cluster_ids in estimates
        ):
            return True
    return False
