"""The out-of-fold risk-coverage curve, which maps `min_accuracy` to a confidence threshold."""

from dataclasses import dataclass

import numpy as np

from nbmagic.arrays import Array


@dataclass(frozen=True, eq=False)
class RiskCoverageCurve:
    """Accuracy and coverage of the rows at or above each confidence threshold.

    All arrays have shape (n_thresholds,), in descending order of threshold.
    """

    thresholds: Array
    accuracy_lower_bounds: Array
    coverages: Array  # proportion of all rows

    def find_threshold(self, accuracy: float) -> float:
        """Return the lowest confidence threshold that attains `accuracy`, or else infinity."""
        sufficient = self.thresholds[self.accuracy_lower_bounds >= accuracy]
        return float(sufficient.min(initial=np.inf)) - 1e-9
