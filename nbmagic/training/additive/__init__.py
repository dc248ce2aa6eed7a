"""The `column_stacked` variant: an additive model of main effects and pairwise interactions."""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.packed_terms import PackedTerms
from nbmagic.training import logistic
from nbmagic.training.additive.boosting import Booster
from nbmagic.training.additive.centering import center_terms
from nbmagic.training.additive.collinearity import equalize_collinear_effects
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.additive.interaction_screening import screen_interactions
from nbmagic.training.additive.interaction_selection import fit_selected_interactions
from nbmagic.training.additive.isotonic_simplification import simplify_curves
from nbmagic.training.additive.main_effects import (
    MainEffectsFit,
    build_main_effect_inputs,
    fit_main_effects,
)
from nbmagic.training.additive.monotonic_constraints import (
    constrain_effects,
    constrain_main_effects,
)
from nbmagic.training.training_set import TrainingSet


def fit_column_stacked(
    training_set: TrainingSet, max_interactions: int, seed: int | None
) -> tuple[PackedTerms, Array]:
    """Return the fitted terms and out-of-fold probabilities of shape (n_classes, n_sample_rows)."""
    effects = _fit_effects(training_set, max_interactions, seed)
    proba = logistic.convert_to_proba(effects.scores.astype(np.float64))
    n_interactions = len(effects.interactions.feature_indices) if effects.interactions else 0
    if larger_set := training_set.draw_refit_set(n_interactions):
        effects = _fit_effects(larger_set, max_interactions, seed)
    return effects.to_packed_terms(), np.vstack([1 - proba, proba]) if len(proba) == 1 else proba


def _fit_effects(
    training_set: TrainingSet, max_interactions: int, seed: int | None
) -> AdditiveEffects:
    # The families no longer need the caches, and memory use peaks below.
    if not training_set.layout.text_features:
        training_set.clear_fold_caches()
    targets = logistic.LogisticTargets.from_labels(
        training_set.labels, training_set.n_classes, training_set.effective_weights, np.float32
    )
    main_fit = fit_main_effects(
        training_set, targets, build_main_effect_inputs(training_set, targets, seed)
    )
    return boost_main_effects(training_set, targets, main_fit, max_interactions)


def boost_main_effects(
    training_set: TrainingSet,
    targets: logistic.LogisticTargets,
    main_fit: MainEffectsFit,
    max_interactions: int,
) -> AdditiveEffects:
    """Boost `main_fit` with interactions, then simplify, constrain and center the terms."""
    # Also before boosting, so that boosting can compensate for the constraints.
    if training_set.constraints is not None:
        main_fit = constrain_main_effects(training_set, targets, main_fit, training_set.constraints)
    interactions, is_significant = screen_interactions(
        training_set, targets, main_fit.effects, max_interactions
    )
    effects = fit_selected_interactions(
        Booster(training_set, targets, main_fit), interactions, is_significant
    )
    effects = equalize_collinear_effects(
        training_set, targets, effects, main_fit.individual_features
    )
    effects = simplify_curves(training_set, targets, effects, main_fit.individual_features)
    if training_set.constraints is not None:
        effects = constrain_effects(training_set, targets, effects, training_set.constraints)
    return center_terms(training_set, effects)
