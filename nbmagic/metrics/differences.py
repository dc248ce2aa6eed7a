"""The confidence interval of a difference between two scores, and the verdict that it supports.

Every significance decision is made here. Choose the entry point by what is available:

- per-row losses of two models: `compare_losses`
- two `ScoreEstimate` objects on the same rows: `EvaluationSet.compare_scores`
- any statistic with per-row influence values: `estimate_difference`
- two intervals from disjoint rows: `subtract_independent`
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from nbmagic.arrays import Array

SIGNIFICANCE_LEVEL = 0.025  # One-sided, so intervals have 95% coverage.
ROUNDING_TOLERANCE = 1e-9

Verdict = Literal["different", "equivalent", "inconclusive"]


class Difference(NamedTuple):
    """`first - second`, with the bounds of its confidence interval."""

    value: float
    low: float
    high: float

    @property
    def tolerance(self) -> float:
        """The largest magnitude that counts as rounding error."""
        return ROUNDING_TOLERANCE

    @property
    def sign(self) -> int:
        """1 if significantly positive, -1 if significantly negative, else 0.

        0 is no evidence of equality; use `classify` for that.
        """
        return (self.low > self.tolerance) - (self.high < -self.tolerance)

    def classify(self, margin: float) -> Verdict:
        """Return the verdict, where a difference within `margin` has no practical effect.

        "equivalent": the interval lies within [-margin, margin], even if it excludes 0.
        "different": it does not, and it excludes 0. `sign` gives the direction.
        "inconclusive": it contains both 0 and a difference beyond `margin`, or it is NaN.
        """
        if -margin - self.tolerance <= self.low and self.high <= margin + self.tolerance:
            return "equivalent"
        return "different" if self.sign else "inconclusive"


class ScaledDifference(Difference):
    """A difference whose tolerance is relative to `scale`, such as that of a numeric target."""

    scale: float = 1.0

    @classmethod
    def from_difference(cls, difference: Difference, scale: float) -> "ScaledDifference":
        scaled_difference = cls(*difference)
        scaled_difference.scale = scale
        return scaled_difference

    @property
    def tolerance(self) -> float:
        return ROUNDING_TOLERANCE * self.scale


def estimate_difference(
    value: float,
    influence: Array,
    cluster_ids: Array,
    significance_level: float = SIGNIFICANCE_LEVEL,
) -> Difference:
    """Return `value` with a cluster-robust Student's t interval.

    `influence`, shape (n_rows,), is each row's first-order contribution to the sampling error of
    `value`; for a weighted mean, normalized weight * (row value - mean). Rows with equal
    `cluster_ids` (a group or time block, numbered from 0 without gaps) may be correlated.
    `significance_level` is one-sided. A single cluster gives an unbounded interval.
    """
    half_width = math.inf
    if cluster_ids.any():
        critical_value = compute_critical_value(cluster_ids, significance_level)
        half_width = critical_value * compute_standard_error(influence, cluster_ids)
    return Difference(float(value), float(value - half_width), float(value + half_width))


def compare_losses(
    first_losses: Array,
    second_losses: Array,
    weights: Array,
    cluster_ids: Array,
    significance_level: float = SIGNIFICANCE_LEVEL,
) -> Difference:
    """Return the weighted mean of `first_losses - second_losses`; all have shape (n_rows,)."""
    row_differences = np.subtract(first_losses, second_losses, dtype=float)
    weights = weights / weights.sum()
    value = weights @ row_differences
    influence = weights * (row_differences - value)
    return estimate_difference(value, influence, cluster_ids, significance_level)


def subtract_independent(
    first: tuple[float, ...],
    second: tuple[float, ...],
    significance_level: float = SIGNIFICANCE_LEVEL,
) -> Difference:
    """Return `first - second` for scores on disjoint rows, each (value, low, high) at 95%.

    By Newcombe's method, the facing half-widths combine as independent errors.
    """
    scale = special.ndtri(significance_level) / special.ndtri(SIGNIFICANCE_LEVEL)
    value = first[0] - second[0]
    below = scale * math.hypot(first[0] - first[1], second[2] - second[0])
    above = scale * math.hypot(first[2] - first[0], second[0] - second[1])
    return Difference(float(value), float(value - below), float(value + above))


def compute_standard_error(influence: Array, cluster_ids: Array) -> float:
    """Return the cluster-robust standard error of a statistic with the given `influence`."""
    cluster_sums = np.bincount(cluster_ids, influence)
    correction = len(cluster_sums) / max(len(cluster_sums) - 1, 1)
    return math.sqrt(correction * (cluster_sums @ cluster_sums))


def compute_critical_value(
    cluster_ids: Array, significance_level: float = SIGNIFICANCE_LEVEL
) -> float:
    """Return the one-sided Student's t quantile for the number of clusters."""
    return -float(special.stdtrit(max(cluster_ids.max(), 1), significance_level))
