"""Kernel smoothing across adjacent bins, and the cosine basis."""

from functools import lru_cache

import numpy as np

from nbmagic.arrays import Array

N_COARSE_BINS = 32
MIN_BANDWIDTH = 0.3  # In bins; gives adjacent bins a negligible weight.


@lru_cache(maxsize=256)
def build_gaussian_kernel(n_bins: int, n_ordered: int, bandwidth: float) -> Array:
    """Return an (n_bins, n_bins) kernel that smooths only among the first `n_ordered` bins."""
    weights = np.eye(n_bins)
    positions = np.arange(n_ordered)
    distances = (positions[:, None] - positions) / max(bandwidth, MIN_BANDWIDTH)
    weights[:n_ordered, :n_ordered] = np.where(abs(distances) < 5, np.exp(-(distances**2) / 2), 0)
    return weights


def compute_bandwidth(n_bins: int, n_rows: float) -> float:
    """Return the bandwidth in bins, proportional to `n_rows ** -0.2` as in density estimation."""
    return round(1.5 * n_bins / N_COARSE_BINS * (1000 / max(n_rows, 1)) ** 0.2, 2)


def compute_midranks(frequencies: Array) -> Array:
    """Return the cumulative frequency at the midpoint of each bin."""
    return frequencies.cumsum() - frequencies / 2


def build_cosine_basis(positions: Array, n_basis: int) -> Array:
    """Return cos(pi * k * positions) for k = 1..n_basis, with shape (n_basis, n_positions).

    `positions` lie in [0, 1]. Every basis function has zero slope at both ends.
    """
    return np.cos(np.pi * np.arange(1, n_basis + 1)[:, None] * positions)
