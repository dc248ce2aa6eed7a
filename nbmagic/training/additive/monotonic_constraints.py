"""Enforcing monotonic constraints for every row and feature value.

Each term that uses a constrained feature is projected onto the monotonic functions, so their sum is
monotonic. All terms are then reweighted to compensate for the projection.
"""

from dataclasses import replace

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.packed_terms import InteractionScorer, TextScorer
from nbmagic.training import logistic
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.additive.isotonic_simplification import (
    compute_bin_weights,
    fit_isotonic,
    split_slope,
)
from nbmagic.training.additive.main_effects import MainEffectsFit
from nbmagic.training.logistic import LogisticTargets, QuadraticPenalty
from nbmagic.training.monotonicity import MonotonicConstraints
from nbmagic.training.training_set import TrainingSet

N_ISOTONIC_PASSES = 2  # Alternating projections along each axis; approximates the joint projection.
REWEIGHT_MAX_ITER, REWEIGHT_TOLERANCE = 10, 0.01


def constrain_main_effects(
    training_set: TrainingSet,
    targets: LogisticTargets,
    main_fit: MainEffectsFit,
    constraints: MonotonicConstraints,
) -> MainEffectsFit:
    """Constrain `main_fit`, and exclude the constrained main effects from boosting."""
    effects = constrain_effects(training_set, targets, main_fit.effects, constraints)
    fold_scores = main_fit.fold_scores + (effects.scores - main_fit.effects.scores).astype(
        np.float32
    )
    individual_features = np.setdiff1d(
        main_fit.individual_features, [*constraints.directions, *constraints.cyclic_features]
    )
    return replace(
        main_fit, effects=effects, fold_scores=fold_scores, individual_features=individual_features
    )


def constrain_effects(
    training_set: TrainingSet,
    targets: LogisticTargets,
    effects: AdditiveEffects,
    constraints: MonotonicConstraints,
) -> AdditiveEffects:
    """Project the terms of the constrained features, then reweight all terms."""
    layout, contrasts = training_set.layout, constraints.contrasts
    weights = compute_bin_weights(training_set, targets, targets.compute_mean(effects.scores))
    weights, inverse_contrasts = weights.sum(axis=1), np.linalg.pinv(contrasts)
    main_effects, slopes = effects.compute_code_effects() @ contrasts, effects.slopes.copy()
    table, bin_values = effects.table.copy(), layout.bin_z_scores
    interactions = None
    if effects.interactions is not None:
        interactions = replace(effects.interactions, tables=effects.interactions.tables @ contrasts)
        interactions = _constrain_interactions(
            training_set, interactions, main_effects, weights, constraints
        )
    for index, sign in constraints.directions.items():
        known_codes = _get_known_code_slice(training_set, index)
        curves = (
            sign * _project_increasing(sign * main_effects[known_codes].T, weights[known_codes]).T
        )
        if index < len(layout.numeric_features):
            curves, slope = split_slope(curves, bin_values[known_codes], slopes[index] @ contrasts)
            slopes[index] = slope @ inverse_contrasts
        table[known_codes] = curves @ inverse_contrasts
    table[np.isin(layout.feature_index_by_code, constraints.cyclic_features)] = 0
    interactions = interactions and replace(
        interactions, tables=interactions.tables @ inverse_contrasts
    )
    monotone_effects = replace(effects, table=table, slopes=slopes, interactions=interactions)
    return _reweight_terms(training_set, targets, monotone_effects, effects)


def _get_known_code_slice(training_set: TrainingSet, index: int) -> slice:
    """Return the codes of feature `index`, without its missing and unseen codes."""
    return slice(
        training_set.layout.code_offsets[index], training_set.layout.code_offsets[index + 1] - 2
    )


def _project_increasing(curves: Array, weights: Array) -> Array:
    """Apply increasing isotonic regression along the last axis."""
    n_bins = curves.shape[-1]
    flat_arrays = (
        curves.reshape(-1, n_bins),
        np.broadcast_to(weights, curves.shape).reshape(-1, n_bins),
    )
    return np.reshape(
        [fit_isotonic(*curve_and_weights) for curve_and_weights in zip(*flat_arrays, strict=True)],
        curves.shape,
    )


def _constrain_interactions(
    training_set: TrainingSet,
    interactions: InteractionScorer,
    main_effects: Array,
    weights: Array,
    constraints: MonotonicConstraints,
) -> InteractionScorer | None:
    """Project each table so that main effect plus interaction is monotonic.

    An interaction can decrease by as much as the main effect increases. That slack is transferred
    from `main_effects`, which is updated in place.
    """
    bin_orders, slack, n_bins = {}, {}, interactions.tables.shape[1]
    is_retained = ~np.isin(interactions.feature_indices, constraints.cyclic_features).any(axis=1)
    for index, sign in constraints.directions.items():
        known_codes = _get_known_code_slice(training_set, index)
        bin_indices = interactions.index_by_code[known_codes]
        uses_feature = (interactions.feature_indices == index).any(axis=1)
        order = bin_indices[np.diff(bin_indices, prepend=-1) != 0][::sign]
        if len(order) > len(set(order)):  # Non-adjacent categories share a bin.
            is_retained &= ~uses_feature
        members = (bin_indices == order[:, None]) * weights[known_codes]
        means = members @ main_effects[known_codes] / members.sum(axis=1, keepdims=True)
        bin_orders[index] = order
        slack[index] = _project_increasing(means.T, members.sum(axis=1)) / max(
            uses_feature.sum(), 1
        )
    interactions = replace(
        interactions,
        feature_indices=interactions.feature_indices[is_retained],
        tables=interactions.tables[is_retained],
    )

    for members, table, entries in zip(
        interactions.feature_indices,
        interactions.tables,
        interactions.compute_flat_indices(training_set.sample),
        strict=True,
    ):
        entry_weights = np.bincount(entries % n_bins**2, training_set.weights, n_bins**2).reshape(
            n_bins, n_bins
        )
        entry_weights += entry_weights.sum() * 1e-9
        # Views with axes (contrast, bin of the other feature, bin of this feature).
        views = [(table.T, entry_weights.T), (table.transpose(2, 0, 1), entry_weights)]
        axes = [
            (feature_index, bin_orders[feature_index], *view)
            for feature_index, view in zip(members, views, strict=True)
            if feature_index in bin_orders
        ]
        for index, order, view, _ in axes:
            view[..., order] += slack[index][:, None]
        for _, order, view, counts in axes * N_ISOTONIC_PASSES:
            view[..., order] = _project_increasing(view[..., order], counts[:, order])
        # Enforces exact monotonicity, and preserves it on the other axis.
        for _, order, view, _ in axes:
            view[..., order] = np.maximum.accumulate(view[..., order], axis=-1)
        for index, order, view, _ in axes:
            unused_slack = np.diff(view[..., order], prepend=0).min(axis=1).cumsum(axis=-1)
            view[..., order] -= unused_slack[:, None]
            correction = np.zeros((n_bins, len(view)))
            known_codes = _get_known_code_slice(training_set, index)
            correction[order] = (unused_slack - slack[index]).T
            main_effects[known_codes] += correction[interactions.index_by_code[known_codes]]
    return interactions if is_retained.any() else None


def _reweight_terms(
    training_set: TrainingSet,
    targets: LogisticTargets,
    effects: AdditiveEffects,
    unconstrained: AdditiveEffects,
) -> AdditiveEffects:
    """Fit a nonnegative weight per term to match the probabilities of `unconstrained`."""
    layout = training_set.layout
    active_features = np.unique(
        layout.feature_index_by_code[(effects.compute_code_effects() != 0).any(axis=1)]
    )
    target_scores = _compute_term_scores(
        training_set, unconstrained, np.arange(len(layout.coded_features))
    )
    meta_features = _compute_term_scores(training_set, effects, active_features)
    target_scores = unconstrained.intercept[:, None] + target_scores.sum(axis=0)
    unit_weights = np.ones(len(meta_features))
    solution = logistic.fit_logistic(
        meta_features,
        np.ones((1, training_set.sample.n_rows), np.float32),
        replace(targets, y_true=targets.compute_mean(target_scores).astype(np.float32)),
        (unit_weights, effects.intercept[:, None]),
        QuadraticPenalty(
            np.eye(len(unit_weights)), unit_weights, np.full(1, 1e-3), np.eye(len(target_scores))
        ),
        max_iter=REWEIGHT_MAX_ITER,
        tolerance=REWEIGHT_TOLERANCE,
    )
    coded_weights = np.zeros((len(layout.coded_features), 1))
    (text_weight, interaction_weight) = solution.weights[-2:]
    coded_weights[active_features, 0] = solution.weights[:-2]
    return AdditiveEffects(
        layout,
        solution.coef[:, 0],
        effects.table * coded_weights[layout.feature_index_by_code],
        effects.slopes * coded_weights[: len(layout.numeric_features)],
        unconstrained.scores + solution.scores - target_scores,
        {key: table * text_weight for key, table in effects.word_tables.items()},
        replace(effects.interactions, tables=effects.interactions.tables * interaction_weight)
        if effects.interactions and interaction_weight
        else None,
        effects.effective_dof,
    )


def _compute_term_scores(
    training_set: TrainingSet, effects: AdditiveEffects, features: Array
) -> Array:
    """Return scores of shape (len(features) + 2, n_scores, n_rows).

    The last two terms are the sum of all text terms and the sum of all interactions.
    """
    layout, sample = training_set.layout, training_set.sample
    terms = np.zeros((len(features) + 2, *effects.scores.shape), np.float32)
    for term, index in zip(terms, features, strict=False):
        term[:] = effects.table[sample.get_codes()[index]].T
        if index < len(layout.numeric_features):
            term += effects.slopes[index, :, None] * sample.get_z_scores()[0][index]
    for (index, text_transform), table in effects.word_tables.items():
        terms[-2] += TextScorer(layout.text_features[index], text_transform, table).compute_scores(
            sample
        )
    terms[-1] = effects.interactions.compute_scores(sample) if effects.interactions else 0
    return terms
