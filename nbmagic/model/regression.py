"""The outcome, heads and prediction intervals of a numeric target.

A regression head has one output, the predicted value, where a classification head has one
probability per class. Arrays named `proba` therefore have a class axis of length 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.heads import AdditiveHead, StackingHead
from nbmagic.model.outcome import Outcome

MAX_LOG_PREDICTION = 700.0  # exp overflows above 709.


def make_classes_only_error(subject: str, alternative: str) -> NbmagicError:
    return NbmagicError(f"{subject} applies only to classes; the task is regression. {alternative}")


class RegressionOutcome(Outcome):
    """A numeric output space. Its `classes` are the target's quantile bands."""

    is_regression, noun, plural_noun = True, "band", "bands"

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def is_binary(self) -> bool:
        return False

    def get_ranking_class(self) -> int:
        raise make_classes_only_error("Ranking by probability", "Sort by predict(rows).")

    def center_contributions(self, contributions: Array) -> Array:
        return contributions


@dataclass(frozen=True, eq=False)
class RegressionHead(AdditiveHead):
    """The intercept plus terms, or the exponential of that sum if `is_multiplicative`."""

    is_multiplicative: bool = False

    def _compute_proba(self, batch: FeatureBatch) -> Array:
        return self.apply_inverse_link(self.compute_scores(batch))

    def apply_inverse_link(self, scores: Array) -> Array:
        return np.exp(scores.clip(max=MAX_LOG_PREDICTION)) if self.is_multiplicative else scores


class LinearStackingHead(StackingHead):
    """The intercept plus a linear function of the families' band probabilities.

    Each coefficient matrix has shape (1, n_bands). With the centered band means as coefficients,
    the prediction is a family's expected value.
    """

    def combine_proba(self, family_proba: Mapping[str, Array]) -> Array:
        contributions = self.compute_family_contributions(family_proba).values()
        return sum(contributions, self.intercept[:, None])


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The distribution of a row's error: its predicted scale times a standardized residual."""

    scale_head: RegressionHead
    levels: Array  # Ascending probabilities.
    quantiles: Array  # Of the out-of-fold residuals divided by their scale, at `levels`.
    is_nonnegative: bool  # No training target was negative, so no bound is.

    @property
    def max_coverage(self) -> float:
        """The highest coverage that the number of residuals supports."""
        return float(self.levels[-1] - self.levels[0])

    def predict_interval(self, batch: FeatureBatch, y_pred: Array, coverage: float) -> Array:
        """Return equal-tailed lower and upper bounds, with shape (n_rows, 2)."""
        offsets = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], self.levels, self.quantiles)
        bounds = y_pred[:, None] + self.scale_head.predict_proba(batch).T * offsets
        return bounds.clip(0) if self.is_nonnegative else bounds
