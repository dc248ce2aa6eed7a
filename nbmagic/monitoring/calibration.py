"""Tests of the base rate and of the calibration of predictions on new labeled rows."""

from dataclasses import dataclass

import numpy as np

from nbmagic.arrays import Array
from nbmagic.metrics.differences import Difference, estimate_difference, subtract_independent
from nbmagic.metrics.intervals import Z_SCORE_95, compute_wilson_interval
from nbmagic.metrics.scores import EvaluationSet
from nbmagic.model.fitted_model import FittedModel

SIGNIFICANCE_LEVEL = 0.005  # One-sided and strict, since one evaluation makes about ten tests.
# In standard deviations of the class indicator: 5 percentage points at a rate of 50%, and 1 at 1%.
RATE_MARGIN = 0.1
BIAS_MARGIN = 0.25  # In standard deviations of the residuals; it adds 3% to the RMSE.
CHECKED_COVERAGE, MIN_ACCEPTABLE_COVERAGE = 0.9, 0.85


@dataclass(frozen=True)
class ClassCalibration:
    """The rates of one class or label, and which differences are significant and not negligible."""

    class_index: int
    training_rate: float
    observed_rate: float
    mean_probability: float
    has_base_rate_changed: bool  # `observed_rate` differs from `training_rate`.
    is_biased: bool  # `observed_rate` differs from `mean_probability`.
    confidence_error_sign: int  # 1 if the probabilities are too extreme, -1 if too moderate.

    @property
    def is_miscalibrated(self) -> bool:
        return self.is_biased or self.confidence_error_sign != 0


@dataclass(frozen=True)
class RegressionCalibration:
    """The means and interval coverage, and which differences are significant and not negligible."""

    training_mean: float
    observed_mean: float
    mean_prediction: float
    has_mean_changed: bool  # `observed_mean` differs from `training_mean`.
    is_biased: bool  # `observed_mean` differs from `mean_prediction`.
    coverage: float | None  # Of the interval at `CHECKED_COVERAGE`; None without intervals.
    has_low_coverage: bool

    @property
    def is_miscalibrated(self) -> bool:
        return self.is_biased or self.has_low_coverage


def check_regression_calibration(
    model: FittedModel, evaluation_set: EvaluationSet, y_pred: Array, bounds: Array | None
) -> RegressionCalibration:
    """Test the bias of `y_pred`, and the coverage of `bounds`, of shape (n_rows, 2)."""
    y_true, weights = evaluation_set.y_true, evaluation_set.normalized_weights

    def has_nonzero_mean(values: Array, min_size: float) -> bool:
        """Allow for the sampling error of both these rows and the training rows."""
        mean = evaluation_set.estimate_mean(values)
        training_error = Z_SCORE_95 * compute_std(values) / model.metadata.n_rows**0.5
        difference = subtract_independent(
            estimate_difference(mean.value, mean.influence, evaluation_set.cluster_ids),
            (0.0, -training_error, training_error),
            SIGNIFICANCE_LEVEL,
        )
        return difference.sign != 0 and abs(difference.value) > min_size

    def compute_std(values: Array) -> float:
        return float(np.sqrt(weights @ (values - weights @ values) ** 2))

    coverage, has_low_coverage = None, False
    if bounds is not None:
        is_covered = (bounds[:, 0] <= y_true) & (y_true <= bounds[:, 1])
        coverage = float(weights @ is_covered)
        has_low_coverage = coverage < MIN_ACCEPTABLE_COVERAGE and has_nonzero_mean(
            is_covered - CHECKED_COVERAGE, min_size=0
        )
    training_mean, residuals = float(model.metadata.target_mean or 0), y_true - y_pred
    return RegressionCalibration(
        training_mean,
        observed_mean=float(weights @ y_true),
        mean_prediction=float(weights @ y_pred),
        has_mean_changed=has_nonzero_mean(
            y_true - training_mean, RATE_MARGIN * compute_std(y_true)
        ),
        is_biased=has_nonzero_mean(residuals, BIAS_MARGIN * compute_std(residuals)),
        coverage=coverage,
        has_low_coverage=has_low_coverage,
    )


def check_calibration(
    model: FittedModel, evaluation_set: EvaluationSet, proba: Array
) -> list[ClassCalibration]:
    """Return one result per class; of two classes, only for the positive one."""
    outcome, decision_rule = model.outcome, model.decision_rule
    class_indices = list(range(outcome.n_classes))
    if outcome.is_binary:
        class_indices = [1 if outcome.positive is None else outcome.positive]
    significance_level = SIGNIFICANCE_LEVEL / len(class_indices)
    weights, cluster_ids = evaluation_set.normalized_weights, evaluation_set.cluster_ids

    def estimate_mean(values: Array) -> Difference:
        mean = float(weights @ values)
        return estimate_difference(mean, weights * (values - mean), cluster_ids)

    def check_class(class_index: int, class_proba: Array) -> ClassCalibration:
        is_member = outcome.get_class_mask(evaluation_set.y_true, class_index).astype(float)
        training_rate = model.metadata.class_frequencies[class_index]
        mean_probability = float(weights @ class_proba)
        margin = RATE_MARGIN * np.sqrt(mean_probability * (1 - mean_probability))
        # The training rate has sampling error, which the model's intercept inherits. The new rows
        # add the error of a class that is absent by chance, whose observed variance is 0.
        sample_size = 1 / (1 / model.metadata.n_rows + (weights @ weights) * (not is_member.any()))
        bounds = compute_wilson_interval(np.array(training_rate), np.array(sample_size), Z_SCORE_95)
        null_error = (0.0, *(bounds - training_rate))

        def is_nonzero(residuals: Array) -> bool:
            error = subtract_independent(estimate_mean(residuals), null_error, significance_level)
            return error.sign != 0 and bool(abs(error.value) > margin)

        # Positive if the rows above the mean probability are overestimated, and the others under.
        directions = np.sign(class_proba - mean_probability)
        excess = estimate_mean((directions - weights @ directions) * (class_proba - is_member))
        excess = subtract_independent(excess, null_error, significance_level)
        return ClassCalibration(
            class_index,
            training_rate,
            float(weights @ is_member),
            mean_probability,
            has_base_rate_changed=is_nonzero(is_member - training_rate),
            is_biased=is_nonzero(is_member - class_proba),
            confidence_error_sign=int(excess.low > margin) - int(excess.high < -margin),
        )

    results = [check_class(index, proba[:, index]) for index in class_indices]
    if decision_rule.priors is None or any(result.has_base_rate_changed for result in results):
        return results
    # The rows were sampled like the training rows, not from the population that `priors` describes.
    proba = decision_rule.apply_prior_correction(proba, direction=-1)
    return [check_class(index, proba[:, index]) for index in class_indices]
