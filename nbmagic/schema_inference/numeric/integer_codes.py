"""Detection of integer codes, such as merchant categories, whose order carries no information.

The test reads the labels of all rows, but yields one bit per column. Its threshold is so strict
that sampling error almost never decides that bit, so cross-validated scores stay unbiased.
"""

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.values import UniqueValues, get_raw_values, sample_evenly
from nbmagic.preprocessing.binning import BINNING_SAMPLE_SIZE

MIN_CODES, MIN_ROWS_PER_CODE = 8, 5
MAX_TESTED_OUTCOMES = 8  # The most frequent classes or labels.
MIN_ROUGHNESS_Z, MAX_TREND_Z = 5, 3.5
MAX_PAIR_CHI_SQUARE = 9  # Caps one pair's evidence, so that a step or a spike is not sufficient.
MAX_COMPARED_COLUMNS = 30
# Between rows with equal codes, a column that the code determines differs this many times less
# often than between arbitrary rows.
MIN_DEPENDENCE_RATIO = 20


def has_unrelated_neighbors(numbers: Array, labels: Array, frame: pd.DataFrame) -> bool:
    """Return whether the target differs about as much between adjacent values as between any two.

    `labels` has shape (n_rows,) or (n_rows, n_labels), and `frame` includes the tested column.
    """
    row_indices = sample_evenly(np.flatnonzero(~np.isnan(numbers)), BINNING_SAMPLE_SIZE)
    row_counts = np.unique(numbers[row_indices], return_counts=True)[1]
    n_rows = len(row_indices)
    # The perplexity counts common values only. A few of those with a rare tail are a measurement.
    perplexity = n_rows * np.exp(-(row_counts @ np.log(row_counts)) / n_rows)
    if perplexity < MIN_CODES or n_rows < MIN_ROWS_PER_CODE * len(row_counts):
        return False
    codes = pd.factorize(numbers[row_indices], sort=True)[0]
    # Shape (n_outcomes, n_codes).
    rates = np.array([np.bincount(codes, x) for x in _to_indicators(labels[row_indices])])
    rates = rates / row_counts
    chi_square, is_testable, adjacent_variance = _compare_pairs(rates, row_counts, lag=1)
    n_pairs = is_testable.sum(axis=1).clip(1)
    # Consecutive pairs share a value, which raises the variance of each term from 2 to 3.
    roughness_z = (chi_square.clip(max=MAX_PAIR_CHI_SQUARE).sum(axis=1) - n_pairs) / np.sqrt(
        3 * n_pairs
    )
    if roughness_z.max() < MIN_ROUGHNESS_Z:
        return False
    *_, distant_variance = _compare_pairs(rates, row_counts, lag=len(row_counts) // 3)
    return (
        adjacent_variance > distant_variance / 2
        and _compute_trend_z(rates, row_counts) < MAX_TREND_Z
        and not _is_group_attribute(codes, row_indices, labels, frame)
    )


def _to_indicators(labels: Array) -> Array:
    """Return 0/1 indicators of the most frequent outcomes, shape (n_outcomes, n_rows)."""
    if labels.ndim == 2:
        return labels.T[np.argsort(labels.sum(axis=0), kind="stable")[-MAX_TESTED_OUTCOMES:]]
    classes = np.argsort(np.bincount(labels), kind="stable")[-MAX_TESTED_OUTCOMES:]
    return labels == classes[1 if len(classes) == 2 else 0 :, None]  # Two classes are complements.


def _compare_pairs(rates: Array, row_counts: Array, lag: int) -> tuple[Array, Array, float]:
    """Compare the `rates` of the values that are `lag` positions apart.

    Returns each pair's chi-square statistic, a mask of the pairs whose outcome varies, and the mean
    squared difference beyond sampling error.
    """
    left_counts, right_counts = row_counts[:-lag], row_counts[lag:]
    left_rates, right_rates = rates[:, :-lag], rates[:, lag:]
    pair_counts = left_counts + right_counts
    pooled_rates = (left_rates * left_counts + right_rates * right_counts) / pair_counts
    variances = pooled_rates * (1 - pooled_rates) * pair_counts / (pair_counts - 1)
    weights = left_counts * right_counts / pair_counts
    squared_differences = weights * (left_rates - right_rates) ** 2
    is_testable = variances > 0
    chi_square = squared_differences / np.where(is_testable, variances, np.inf)
    return chi_square, is_testable, (squared_differences - variances).sum() / weights.sum()


def _compute_trend_z(rates: Array, row_counts: Array) -> float:
    """Return the largest z-score of a monotonic trend, with each value as one observation."""
    scales = np.sqrt(np.minimum(row_counts, np.median(row_counts)))
    residuals = (rates - np.average(rates, axis=1, weights=scales**2)[:, None]) * scales
    ranks = np.arange(len(row_counts))
    trend = (ranks - np.average(ranks, weights=scales**2)) * scales
    norms = np.linalg.norm(residuals, axis=1).clip(np.finfo(float).tiny) * np.linalg.norm(trend)
    return float((abs(residuals @ trend) / norms).max() * np.sqrt(len(row_counts)))


def _is_group_attribute(
    codes: Array, row_indices: Array, labels: Array, frame: pd.DataFrame
) -> bool:
    """Return whether the column determines two others, counting the target as one.

    A measurement of a subject with many rows does so. Its neighbors differ because the subjects do,
    and as a category it would be unseen for every new subject.
    """
    order = np.argsort(codes, kind="stable")
    has_equal_codes = np.diff(codes[order]) == 0
    names = sample_evenly(sorted(frame.columns.tolist(), key=str), MAX_COMPARED_COLUMNS)
    columns = [get_raw_values(frame[name])[row_indices] for name in names]
    columns.append(np.unique(labels[row_indices], axis=0, return_inverse=True)[1].ravel())
    n_determined = 0
    for raw_values in columns:
        value_indices = UniqueValues.from_values(raw_values).inverse
        difference_rate = np.mean(np.diff(value_indices[order])[has_equal_codes] != 0)
        frequencies = np.bincount(value_indices + 1) / len(value_indices)
        is_same_partition = np.array_equal(pd.factorize(value_indices)[0], pd.factorize(codes)[0])
        n_determined += (
            not is_same_partition
            and difference_rate * MIN_DEPENDENCE_RATIO < 1 - frequencies @ frequencies
        )
    return n_determined >= 2
