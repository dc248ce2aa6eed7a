"""Equalizing the effects of nearly collinear numeric features.

The likelihood is almost flat in how their sum is divided, so a fit can give one -99 and another
+89. Such terms are misleading, and corrupt the prediction when one of the features is missing.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from nbmagic.arrays import Array
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.logistic import LogisticTargets, reduce_to_scores
from nbmagic.training.naive_bayes.families import compute_log_prior
from nbmagic.training.numeric_batches import get_numeric_batches
from nbmagic.training.smoothing import build_cosine_basis, compute_midranks
from nbmagic.training.training_set import TrainingSet

MAX_EQUALIZATION_ROWS = 4_000  # Sufficient for a correlation and a few dozen coefficients.
MAX_GROUP_SIZE = 24  # The least-squares problem is cubic in the group size.
# Only low frequencies are shared, so a step specific to one feature is preserved.
N_COSINE_BASIS = 8


def equalize_collinear_effects(
    training_set: TrainingSet,
    targets: LogisticTargets,
    effects: AdditiveEffects,
    individual_features: Array,
) -> AdditiveEffects:
    """Equalize the effects of each of `individual_features` and the features collinear with it."""
    rows = slice(None, None, -(-training_set.sample.n_rows // MAX_EQUALIZATION_ROWS))
    for group in _iter_collinear_groups(training_set, rows, individual_features):
        effects = _equalize_group(training_set, targets[rows], rows, effects, group)
    return effects


def _iter_collinear_groups(
    training_set: TrainingSet, rows: slice, individual_features: Array
) -> Iterator[Array]:
    """Yield disjoint groups of numeric features with highly correlated ranks, largest first."""
    layout, n_numeric = training_set.layout, len(training_set.layout.numeric_features)
    individual_features = individual_features[individual_features < n_numeric]
    code_ranks = np.zeros(layout.n_codes, np.float32)
    for batch in get_numeric_batches(layout, training_set.n_classes):
        midranks = batch.frequencies.cumsum(axis=1) - batch.frequencies / 2
        code_ranks[batch.codes[batch.is_bin]] = midranks[batch.is_bin] - 0.5
    ranks = code_ranks.take(training_set.sample.get_codes()[:n_numeric, rows])
    ranks /= np.sqrt(np.einsum("in,in->i", ranks, ranks))[:, None] + np.float32(1e-12)
    correlations, is_ungrouped = abs(ranks[individual_features] @ ranks.T), np.ones(n_numeric, bool)
    is_collinear = correlations > training_set.config.collinearity_threshold
    group_sizes = is_collinear.sum(axis=1)
    for position in np.argsort(-group_sizes, kind="stable")[: np.count_nonzero(group_sizes > 1)]:
        group = np.flatnonzero(is_collinear[position] & is_ungrouped)
        if is_ungrouped[individual_features[position]] and len(group) > 1:
            group = group[
                np.argsort(-correlations[position, group], kind="stable")[:MAX_GROUP_SIZE]
            ]
            is_ungrouped[group] = False
            yield group


def _equalize_group(
    training_set: TrainingSet,
    targets: LogisticTargets,
    rows: slice,
    effects: AdditiveEffects,
    group: Array,
) -> AdditiveEffects:
    """Add smooth curves that make the terms of `group` similar while preserving their sum."""
    layout, sample, config = training_set.layout, training_set.sample, training_set.config
    normalized_weights = targets.weights / targets.weights.sum(dtype=np.float64)
    codes, values = sample.get_codes()[group], sample.get_z_scores()[0][group]
    terms = effects.table[codes[:, rows]] + values[:, rows, None] * effects.slopes[group, None]
    terms -= (normalized_weights @ terms)[:, None]

    basis = np.zeros((layout.n_codes, N_COSINE_BASIS))
    for index in group:
        basis[layout.get_code_slice(index)][:-2] = build_cosine_basis(
            compute_midranks(layout.numeric_features[index].binning.frequencies), N_COSINE_BASIS
        ).T
    # Shape (group_size, n_rows, n_inputs).
    inputs = np.dstack([values[:, rows], basis[codes[:, rows]]])
    means = normalized_weights @ inputs
    inputs -= means[:, None]
    stacked_inputs = np.concatenate(inputs, axis=1)
    weighted_inputs = inputs.transpose(0, 2, 1) * normalized_weights
    joint_gram = np.vstack(weighted_inputs) @ stacked_inputs
    block_gram = block_diag(*weighted_inputs @ inputs) + 1e-6 * np.eye(len(joint_gram))
    deviations = np.vstack(weighted_inputs @ (terms.mean(axis=0) - terms))
    updates = np.linalg.solve(joint_gram / config.equalization_weight + block_gram, deviations)

    scores = effects.scores[:, rows]
    loss = targets.compute_loss(scores)
    log_prior = reduce_to_scores(compute_log_prior(training_set.total_statistics.class_counts))
    gain = targets.compute_loss(np.broadcast_to(log_prior[:, None], scores.shape)) - loss
    centered = scores - (scores @ normalized_weights)[:, None]
    group_fraction = np.vdot(terms.sum(axis=0).T * normalized_weights, centered) / (
        (centered**2 @ normalized_weights).sum() or 1
    )
    loss_increase = targets.compute_loss(scores + (stacked_inputs @ updates).T) - loss
    loss_fraction = loss_increase / max(gain * np.clip(group_fraction, 0, 1), 1e-12)
    # A ramp instead of a threshold, so that similar samples give similar terms.
    updates *= np.interp(loss_fraction, config.equalization_loss_range, (1, 0))
    if not updates.any():
        return effects

    table, slopes, scores = effects.table.copy(), effects.slopes.copy(), effects.scores.copy()
    for position, (index, update) in enumerate(
        zip(group, np.split(updates, len(group)), strict=True)
    ):
        table_update = basis[layout.get_code_slice(index)] @ update[1:] - means[position] @ update
        table[layout.get_code_slice(index)] += table_update
        slopes[index] += update[0]
        scores += (
            table_update[codes[position] - layout.code_offsets[index]].T
            + update[0][:, None] * values[position]
        )
    return replace(effects, table=table, slopes=slopes, scores=scores)
