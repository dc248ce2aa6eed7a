"""Interaction selection: keep the individually useful candidates, or all if that is far better.

Each interaction adds a table to interpret, so selection trades accuracy against sparsity.
"""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.training.additive.base_learners import DenseTableLearner
from nbmagic.training.additive.boosting import BaseLearner, Booster
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.logistic import LogisticSolution
from nbmagic.training.newton_step import constrain_gaussian

# Fractions of the gain threshold that the first iteration must reach for boosting to continue: with
# all interactions from the start, and with the rest added to the selected ones.
MIN_INITIAL_GAIN_RATIO, MIN_ADDED_GAIN_RATIO = 0.5, 0.4


def fit_selected_interactions(
    booster: Booster, interactions: Array, is_significant: Array
) -> AdditiveEffects:
    """Boost with the selected `interactions`.

    `is_significant` marks those that passed screening.
    """
    if not len(interactions):
        return booster.build_effects(booster.run(None, booster.initial_state))
    training_set = booster.training_set
    targets = booster.targets
    config = booster.training_set.config
    learner = DenseTableLearner.from_interactions(training_set, interactions)
    meta_features = _compute_first_steps(booster, learner)
    pooled_solution, individual_solution = (
        booster.fit_step_weights(meta_features, kinds, max_iter=config.selection_max_iter)
        for kinds in (np.zeros(len(interactions), int), np.arange(len(interactions)))
    )
    loss = booster.validation_targets.compute_loss(meta_features[-1])
    del meta_features

    losses = targets.compute_row_losses(booster.main_fit.effects.scores)
    n_rows = float(targets.weights.sum())
    standard_error = np.sqrt(targets.weights @ (losses - targets.weights @ losses / n_rows) ** 2)
    min_gains = np.where(
        is_significant, config.min_significant_interaction_gain, config.min_interaction_gain
    )
    is_selected, lost_gain = _prune_interactions(
        individual_solution,
        min_gains.clip(
            config.min_interaction_gain_in_errors * standard_error * booster.validation_fraction
        ),
    )
    effective_dof = booster.compute_effective_dof(pooled_solution, len(interactions))
    gain_of_all = (
        loss - pooled_solution.loss - config.null_gain_per_weight * effective_dof
    ) / booster.validation_fraction
    gain_of_selected = (
        loss
        - individual_solution.loss
        - lost_gain
        - config.null_gain_per_weight * is_selected.sum()
    ) / booster.validation_fraction

    # Each selected interaction raises the probability that the remaining ones are real.
    threshold = (
        config.spurious_gain / max(is_selected.sum(), 1)
        + config.null_gain_per_weight * effective_dof
    )
    threshold += min(standard_error, config.all_interactions_gain_per_row * n_rows)
    # The step weights are fitted to the validation rows, so even null interactions show a gain.
    # `gain_of_all` and `threshold` each already allow for a part of that.
    optimism = max(config.optimism_per_weight - 2 * config.null_gain_per_weight, 0) * effective_dof
    if is_selected.all() or gain_of_all - gain_of_selected - optimism > threshold:
        return booster.build_effects(booster.run(learner, booster.initial_state))
    booster.cached_steps = {}
    sparse_state = booster.run(
        learner.select_tables(is_selected) if is_selected.any() else None, booster.initial_state
    )
    dense_state = (
        sparse_state
        if gain_of_all < MIN_INITIAL_GAIN_RATIO * threshold
        else booster.run(learner, sparse_state, MIN_ADDED_GAIN_RATIO * threshold)
    )
    added_dof = dense_state.effective_dof - sparse_state.effective_dof
    net_gain = sparse_state.loss - dense_state.loss - config.optimism_per_weight * added_dof
    return booster.build_effects(dense_state if net_gain > threshold else sparse_state)


def _compute_first_steps(booster: Booster, learner: DenseTableLearner) -> Array:
    """Return the first validation step of each interaction, followed by the current scores."""
    learners, initial_scores = list[BaseLearner]([learner]), booster.main_fit.fold_scores
    steps = booster.compute_steps(learners, initial_scores, 0)
    meta_features = booster.build_meta_features(
        learners, steps, [booster.select_oof_scores(initial_scores, booster.validation_rows)]
    )
    booster.cached_steps = dict(zip(learners, steps, strict=True))
    if booster.class_scale is None:
        return meta_features
    # Combine the per-class step and the trend step with weights shared by all interactions.
    steps_by_kind = meta_features[:-1].reshape(2, learner.n_tables, *meta_features.shape[1:])
    summed = np.vstack([steps_by_kind.sum(axis=1), meta_features[-1:]])
    weights = booster.fit_step_weights(summed, np.arange(2)).weights[:2] + 1e-6
    combined_steps = np.tensordot((weights / weights.sum()).astype(np.float32), steps_by_kind, 1)
    return np.vstack([combined_steps, meta_features[-1:]])


def _prune_interactions(solution: LogisticSolution, min_gains: Array) -> tuple[Array, float]:
    """Return a mask of the interactions that reach `min_gains`, and the gain of the rest."""
    weights, covariance, lost_gain = solution.weights.copy(), solution.covariance.copy(), 0.0
    is_selected = weights[: len(min_gains)] > 0
    while is_selected.any():
        selected_indices = np.flatnonzero(is_selected)
        gains = weights[selected_indices].clip(0) ** 2 / (
            2 * covariance[selected_indices, selected_indices].clip(1e-12)
        )
        worst = (gains / min_gains[selected_indices]).argmin()
        if gains[worst] > min_gains[selected_indices[worst]]:
            break
        constrain_gaussian(weights, covariance, selected_indices[[worst]])
        is_selected[selected_indices[worst]], lost_gain = False, lost_gain + gains[worst]
    return is_selected, lost_gain
