"""The decision rule, which maps probabilities to predicted labels."""

from dataclasses import dataclass

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.outcome import Outcome


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """Maps `proba` of shape (n_rows, n_classes) to labels. Unset options are None."""

    outcome: Outcome
    threshold: float | None = None  # applies to the positive class, or to every label
    # Added to each class score, or to each label's log-odds, to convert the training class
    # frequencies to `priors`.
    prior_correction: Array | None = None
    # Every training row had a label, so the most probable one is always predicted
    requires_label: bool = False
    costs: Array | None = None  # shape (n_true_classes, n_predicted_classes)
    priors: Array | None = None
    constant_class: int | None = None  # the class that the baseline always predicts

    @property
    def minimizes_cost(self) -> bool:
        """Whether `costs` select the label. With a `threshold` they only score it."""
        return self.costs is not None and self.threshold is None

    def apply_prior_correction(self, proba: Array, direction: int = 1) -> Array:
        """Return `proba` under `priors`. `direction=-1` inverts the correction."""
        if self.prior_correction is None:
            return proba
        scaled = proba * np.exp(direction * self.prior_correction)
        complement = (1 - proba).clip(0) if self.outcome.is_multilabel else None
        return scaled / (
            scaled.sum(axis=1, keepdims=True) if complement is None else scaled + complement
        )

    def predict(self, proba: Array) -> Array:
        """Return class indices or values of shape (n_rows,), or a multilabel indicator matrix."""
        if self.outcome.is_regression:
            return proba[:, 0]
        if self.outcome.is_multilabel:
            indicators = proba >= (self.threshold or 0.5)
            indicators[np.arange(len(indicators)), proba.argmax(axis=1)] |= self.requires_label
            return indicators
        if self.constant_class is not None:
            return np.full(len(proba), self.constant_class)
        if self.minimizes_cost:
            return (proba @ self.costs).argmin(axis=1)
        if self.threshold is not None:
            positive, proba = self.outcome.positive, proba.copy()
            proba[:, positive] = np.where(proba[:, positive] >= self.threshold, 2, -1)
        return proba.argmax(axis=1)

    def compute_confidence(self, proba: Array, y_pred: Array) -> Array:
        """Return the expected score of each prediction, in [0, 1], with shape (n_rows,)."""
        if not self.outcome.is_multilabel:
            return proba[np.arange(len(proba)), y_pred]
        intersection, union = (proba * y_pred).sum(axis=1), np.where(y_pred, 1, proba).sum(axis=1)
        return np.where(y_pred.any(axis=1), intersection / union.clip(1), (1 - proba).prod(axis=1))
