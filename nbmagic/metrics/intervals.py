"""Confidence intervals of proportions."""

import numpy as np

from nbmagic.arrays import Array

Z_SCORE_95 = 1.96


def compute_wilson_interval(proportions: Array, sample_sizes: Array, z_score: float) -> Array:
    """Return the lower and upper bounds of Wilson score intervals, shape (2, n_proportions)."""
    below, above = compute_wilson_half_widths(proportions, sample_sizes, z_score)
    return np.stack([proportions - below, proportions + above])


def compute_ratio_interval(numerator: Array, denominator: Array) -> tuple[float, float]:
    """Return the bounds of a ratio of independent proportions, each (estimate, low, high).

    The half-widths combine on the log scale, as in Zou and Donner's method.
    """
    if not numerator[0]:
        return 0, float(numerator[2] / denominator[0])
    with np.errstate(divide="ignore"):
        below = np.hypot(*np.log([numerator[1] / numerator[0], denominator[2] / denominator[0]]))
        above = np.hypot(*np.log([numerator[2] / numerator[0], denominator[1] / denominator[0]]))
    ratio = numerator[0] / denominator[0]
    return float(ratio * np.exp(-below)), float(ratio * np.exp(above))


def compute_wilson_half_widths(
    proportions: Array | float, sample_sizes: Array | float, z_score: float
) -> Array:
    """Return the lower and upper half-widths of Wilson intervals, shape (2, n_proportions)."""
    shrinkage = z_score**2 / sample_sizes
    variances = np.maximum(proportions * (1 - proportions), 0)
    radius = np.sqrt(shrinkage * variances + shrinkage**2 / 4)
    center_shift = shrinkage * (0.5 - proportions)
    return np.maximum(np.array([radius - center_shift, radius + center_shift]) / (1 + shrinkage), 0)
