"""The losses of a numeric target: squared error, and Poisson deviance under a log link.

Both are scaled by the residual variance, so that the loss is in nats and a row has about the
Hessian of a classification row. The penalties and gain thresholds of `TrainingConfig` then apply
unchanged. A score of 0 predicts the target's mean.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import xlogy

from nbmagic.arrays import Array
from nbmagic.training.logistic import LogisticTargets

ROW_HESSIAN = 0.2
MIN_RELATIVE_ERROR = 1e-4  # Of the variance; keeps the scores of an exact fit within float32.
MAX_LOG_RATIO = 25.0  # Prevents float32 overflow in exp.


@dataclass(frozen=True)
class SquaredErrorTargets(LogisticTargets):
    """A target with the prediction `mean + score_unit * score`."""

    mean: float
    score_unit: float

    @classmethod
    def from_predictions(cls, y: Array, y_pred: Array, weights: Array, mean: float) -> Self:
        """Scale `y` by the errors of the preliminary predictions `y_pred`."""
        variance = np.average((y - mean) ** 2, weights=weights)
        error = np.average((y - y_pred) ** 2, weights=weights)
        error = max(error, MIN_RELATIVE_ERROR * variance) or 1.0
        scaled, score_unit = cls._scale_target(y, mean, float(np.sqrt(ROW_HESSIAN * error)))
        return cls(scaled[None].astype(np.float32), weights.astype(np.float32), mean, score_unit)

    @staticmethod
    def _scale_target(y: Array, mean: float, step: float) -> tuple[Array, float]:
        """Return `y_true` and `score_unit`, such that a score of 1 adds about `step` to `mean`."""
        return ROW_HESSIAN * (y - mean) / step, step

    def remove_bias(self, scores: Array, weights: Array) -> Self:
        """Return a copy whose predictions at `scores` average to `mean` under `weights`."""
        return replace(self, mean=2 * self.mean - np.average(self.predict(scores), weights=weights))

    def compute_relative_variance(self, y_pred: Array) -> Array:
        """Return the variance of each row that this loss assumes, up to a constant factor."""
        return np.ones_like(y_pred)

    def predict(self, scores: Array) -> Array:
        """Return predictions of shape (n_rows,), in the target's units."""
        return self.mean + self.score_unit * scores[0].astype(np.float64)

    def compute_mean(self, scores: Array) -> Array:
        return ROW_HESSIAN * scores

    def compute_hessian(self, mean: Array) -> Array:
        return np.full_like(mean, ROW_HESSIAN)

    def compute_variance(self, column_means: Array) -> Array:
        return (self.y_true - column_means[:, None]) ** 2 @ self.weights / self.weights.sum()

    def compute_divergence(self, mean: Array, score_changes: Array) -> Array:
        return (self.compute_hessian(mean) * score_changes**2 / 2)[0]

    def compute_row_losses(self, scores: Array) -> Array:
        return (self.compute_mean(scores) - self.y_true)[0] ** 2 / (2 * ROW_HESSIAN)

    def compute_loss_and_mean(self, scores: Array) -> tuple[float, Array]:
        return self.compute_loss(scores), self.compute_mean(scores)


@dataclass(frozen=True)
class PoissonTargets(SquaredErrorTargets):
    """A nonnegative target with the prediction `mean * exp(score_unit * score)`.

    Unlike a fit to log(y), it allows zeros and predicts the mean without bias.
    """

    @staticmethod
    def _scale_target(y: Array, mean: float, step: float) -> tuple[Array, float]:
        return ROW_HESSIAN * y / step, step / mean

    def remove_bias(self, scores: Array, weights: Array) -> Self:
        return replace(self, mean=self.mean**2 / np.average(self.predict(scores), weights=weights))

    def compute_relative_variance(self, y_pred: Array) -> Array:
        return y_pred

    def predict(self, scores: Array) -> Array:
        return self.mean * self._compute_ratios(scores[0].astype(np.float64))

    def compute_mean(self, scores: Array) -> Array:
        return ROW_HESSIAN / self.score_unit * self._compute_ratios(scores)

    def compute_hessian(self, mean: Array) -> Array:
        return self.score_unit * mean

    def compute_row_losses(self, scores: Array) -> Array:
        y_true, mean = self.y_true[0], self.compute_mean(scores)[0]
        return (xlogy(y_true, y_true / mean) - y_true + mean) / self.score_unit

    def _compute_ratios(self, scores: Array) -> Array:
        return np.exp((self.score_unit * scores).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))
