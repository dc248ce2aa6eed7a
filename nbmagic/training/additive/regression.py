"""`column_stacked` for a numeric target: the same terms, fitted under a regression loss."""

from dataclasses import replace

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.regression import RegressionHead
from nbmagic.training.additive import boost_main_effects
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.additive.main_effects import (
    MainEffectInputs,
    MainEffectsFit,
    build_main_effect_inputs,
    fit_main_effects,
)
from nbmagic.training.additive.regression_loss import PoissonTargets, SquaredErrorTargets
from nbmagic.training.smoothing import compute_midranks
from nbmagic.training.training_set import TrainingSet

# A numeric target holds more information per row than a class, so it supports finer and more terms.
CONFIG_OVERRIDES = {
    "max_boosting_iter": 30,
    "interaction_bins_by_rows": ((1e3, 12), (4e3, 33), (1e99, 48)),
    "main_effect_bins": 96,
    "bandwidth_schedule": (3.5, 2.0, 1.2, 0.7),
    "max_step": 4.0,
    "min_gain_per_score": 2e-5,
    "scale_precision": 2.0,
    "tolerance": 0.5,
    "null_gain_per_weight": 0.25,
    "min_gain": 1.0,
    "spurious_gain": 10.0,
    "all_interactions_gain_per_row": 0.001,
    "min_interaction_gain": 3.0,
    "ridge_hessian_factor": 6.0,
    "weight_precision": 6.0,
    "optimism_per_weight": 1.25,
    "step_weight_max_iter": 2,
    "resume_main_effects": True,
    "max_joint_test_scores": 0,
}
# The pilot fit only supplies residuals, for the choice of link and for the row weights.
PILOT_BOOSTING_ITER, PILOT_MAX_INTERACTIONS = 3, 40
MIN_LOG_LINK_Z_SCORE = 2.0  # Sums are easier to read than products, so a tie keeps them.
MIN_SCALE_FRACTION = 0.1  # Of the mean absolute error; bounds the weight of a row.
OUTLIER_SCALES = 2.5  # A row loses weight when its error approaches this multiple of its scale.


def fit_additive_regression(
    training_set: TrainingSet, max_interactions: int, seed: int | None
) -> tuple[RegressionHead, Array]:
    """Return the head and its out-of-fold predictions, of shape (n_sample_rows,)."""
    head, y_pred = _fit_head(training_set, max_interactions, seed)
    if larger_set := training_set.draw_refit_set(sum(len(x.features) == 2 for x in head.terms)):
        head, _ = _fit_head(larger_set, max_interactions, seed)
    return head, y_pred


def fit_error_scale(
    training_set: TrainingSet, residuals: Array, seed: int | None
) -> tuple[RegressionHead, Array]:
    """Fit main effects to the absolute `residuals`; return the head and its out-of-fold scales."""
    training_set = _merge_bands(training_set)
    targets = _build_scale_targets(training_set, residuals)
    inputs = build_main_effect_inputs(training_set, targets, seed)
    main_fit = fit_main_effects(training_set, targets, inputs)
    head = _build_head(training_set, targets, main_fit.effects)
    scales = targets.predict(main_fit.effects.scores)
    return head, scales / _compute_optimism(training_set, main_fit.effects)


def _fit_head(
    training_set: TrainingSet, max_interactions: int, seed: int | None
) -> tuple[RegressionHead, Array]:
    """Fit a pilot model, then the final model with less weight on the rows with large errors."""
    training_set = _merge_bands(training_set)
    y, weights = training_set.y_true, training_set.effective_weights
    targets, main_fit, inputs = _select_link(training_set, seed)
    pilot_config = replace(training_set.config, max_boosting_iter=PILOT_BOOSTING_ITER)
    pilot = boost_main_effects(
        replace(training_set, config=pilot_config),
        targets,
        main_fit,
        min(max_interactions, PILOT_MAX_INTERACTIONS),
    )
    y_pred = targets.predict(pilot.scores)
    scale_targets = _build_scale_targets(training_set, y - y_pred)
    scale_fit = fit_main_effects(training_set, scale_targets, inputs)
    scales = scale_targets.predict(scale_fit.effects.scores)
    scales += MIN_SCALE_FRACTION * scale_targets.mean
    # The square root of the inverse-variance weights, because the scales are estimates.
    precisions = np.sqrt(targets.compute_relative_variance(y_pred)) / np.hypot(
        scales, (y - y_pred) / OUTLIER_SCALES
    )
    loss_weights = weights * precisions / np.average(precisions, weights=weights)
    targets = targets.from_predictions(y, y_pred, loss_weights, targets.mean)
    main_fit = fit_main_effects(training_set, targets, inputs)
    del inputs
    effects = boost_main_effects(training_set, targets, main_fit, max_interactions)
    # Unequal weights bias the fit toward the median, and sums of predictions need the mean.
    targets = targets.remove_bias(effects.scores, weights)
    errors = (targets.predict(effects.scores) - y) * _compute_optimism(training_set, effects)
    return _build_head(training_set, targets, effects), y + errors


def _compute_optimism(training_set: TrainingSet, effects: AdditiveEffects) -> float:
    """Return the ratio of the error on new rows to the error of `effects.scores`.

    This is the square root of Akaike's final prediction error factor.
    """
    dof_fraction = min(effects.effective_dof / training_set.effective_weights.sum(), 0.5)
    return float(np.sqrt((1 + dof_fraction) / (1 - dof_fraction)))


def _merge_bands(training_set: TrainingSet) -> TrainingSet:
    """Return a two-class training set, in which a row is positive in proportion to its rank.

    The naive Bayes meta-features then have one score, as the regression loss does, and the log
    prior is 0.
    """
    counts = training_set.total_statistics.class_counts
    ranks = compute_midranks(counts / counts.sum())
    memberships = np.column_stack([1 - ranks, ranks])
    return replace(
        training_set,
        statistics=training_set.statistics.map(lambda sums: sums @ memberships),
        config=replace(training_set.config, **CONFIG_OVERRIDES),  # type: ignore[arg-type]
    )


def _select_link(
    training_set: TrainingSet, seed: int | None
) -> tuple[SquaredErrorTargets, MainEffectsFit, MainEffectInputs]:
    """Return the main effects under the identity link, or the log link if that is better."""
    y, weights = training_set.y_true, training_set.effective_weights
    mean = float(np.average(y, weights=weights))
    fits, squared_errors, inputs = [], [], None
    for loss in (SquaredErrorTargets, PoissonTargets)[: 1 + (y.min() >= 0 < mean)]:
        # Before any fit, assume that the errors are half of the deviations from the mean.
        targets = loss.from_predictions(y, (y + mean) / 2, weights, mean)
        inputs = inputs or build_main_effect_inputs(training_set, targets, seed)
        main_fit = fit_main_effects(training_set, targets, inputs)
        fits.append((targets, main_fit, inputs))
        squared_errors.append((targets.predict(main_fit.effects.scores) - y) ** 2)
    gains = weights * (squared_errors[0] - squared_errors[-1])
    is_log_better = gains.sum() > MIN_LOG_LINK_Z_SCORE * gains.std() * np.sqrt(len(gains))
    return fits[-1] if is_log_better else fits[0]


def _build_scale_targets(training_set: TrainingSet, residuals: Array) -> PoissonTargets:
    weights = training_set.effective_weights
    # The floor keeps the scale positive where the fit is exact.
    errors = abs(residuals) + 1e-3 * abs(residuals).mean() + 1e-12
    mean = float(np.average(errors, weights=weights))
    return PoissonTargets.from_predictions(errors, np.full_like(errors, mean), weights, mean)


def _build_head(
    training_set: TrainingSet, targets: SquaredErrorTargets, effects: AdditiveEffects
) -> RegressionHead:
    """Convert `effects` to terms in the target's units, or in its logarithm's."""
    packed = effects.to_packed_terms(lambda scores: scores * np.float64(targets.score_unit))
    is_multiplicative = isinstance(targets, PoissonTargets)
    return RegressionHead(
        training_set.layout,
        packed.intercept + (np.log(targets.mean) if is_multiplicative else targets.mean),
        packed.unpack_terms(training_set.sample, training_set.weights),
        is_multiplicative,
    )
