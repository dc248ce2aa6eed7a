"""Vectorized inference of plain continuous columns, which make up most wide tables.

The encoders equal those of `infer_column`, whose Python overhead dominates on short columns.
"""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from nbmagic.arrays import Array
from nbmagic.parsing.dates import MAX_COMPACT_DATE, MIN_COMPACT_DATE
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.sentinels import NEGATIVE_SENTINELS
from nbmagic.parsing.values import RawValues, sample_evenly
from nbmagic.preprocessing.binning import (
    BINNING_SAMPLE_SIZE,
    EDGE_POSITION,
    MAX_BINS,
    Binning,
    compute_edges,
)
from nbmagic.preprocessing.encoders import ColumnEncoder, NumberParser
from nbmagic.preprocessing.features import N_RESERVED_CODES, NumericFeature
from nbmagic.schema_inference.numeric.numeric_types import CONTINUOUS_REASON, TYPE_SAMPLE_SIZE
from nbmagic.schema_inference.numeric.outliers import (
    MAX_OUTLIERS,
    SENTINEL_RANGE_RATIO,
    can_contain_outliers,
)

CHUNK_SIZE = 2**17  # Values per chunk of columns, which stays in the CPU cache.
MAX_MAGNITUDE = 1e100  # The squares of larger values, or of their reciprocals, may not fit a float.


def infer_continuous_columns(
    raw_columns: Mapping[Hashable, RawValues], max_bins: int
) -> dict[Hashable, ColumnEncoder]:
    """Return the encoders of the float columns with many unique values and no special value."""
    names = [
        name
        for name, raw_values in raw_columns.items()
        if isinstance(raw_values, np.ndarray)
        and raw_values.dtype.char in "fd"
        and MAX_BINS < len(raw_values) <= BINNING_SAMPLE_SIZE
    ]
    if not names:
        return {}
    parser, encoders = NumberParser(NumberFormat()), {}
    chunk_width = CHUNK_SIZE // len(raw_columns[names[0]])
    for start in range(0, len(names), chunk_width):
        chunk_names = names[start : start + chunk_width]
        chunk = np.array([raw_columns[name] for name in chunk_names], np.float64)
        for index, binning, frequencies in _fit_binnings(chunk, max_bins):
            name = chunk_names[index]
            feature = NumericFeature(str(name), name, "gaussian", frequencies, binning)
            missing_rate = float(frequencies[len(binning.frequencies)])
            encoders[name] = ColumnEncoder(
                name, "gaussian", CONTINUOUS_REASON, (feature,), parser, missing_rate
            )
    return encoders


def _fit_binnings(chunk: Array, max_bins: int) -> Iterator[tuple[int, Binning, Array]]:
    """Yield the index, binning and code frequencies of each plain continuous column.

    `chunk` has shape (n_columns, n_rows), and is overwritten. A run is a sequence of equal values
    in a sorted column; positions refer to the flattened chunk.
    """
    n_rows, sample = chunk.shape[1], sample_evenly(chunk.T, TYPE_SAMPLE_SIZE)
    has_fraction = (np.floor(sample) < sample).any(axis=0)
    if not has_fraction.any():
        return
    chunk.sort(axis=1)  # NaN sorts last.
    values, column_starts = chunk.ravel(), np.arange(len(chunk)) * n_rows
    has_missing = np.isnan(chunk[:, -1])
    n_present = np.full(len(chunk), n_rows)
    n_present[has_missing] -= np.isnan(chunk[has_missing]).sum(axis=1)
    is_run_start = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_run_start[1:-1])
    is_run_start[column_starts] = True
    run_starts = np.flatnonzero(is_run_start)
    first_runs, end_runs = run_starts.searchsorted([column_starts, column_starts + n_present])
    indices = np.flatnonzero(has_fraction & (end_runs - first_runs > MAX_BINS))
    indices = indices[_is_plain(values, run_starts, first_runs[indices], end_runs[indices])]
    if not len(indices):
        return
    column_starts, n_present = column_starts[indices, None], n_present[indices, None]

    # Shape (n_plain_columns, max_bins + 1). A run starts a bin if its midrank reaches the quantile.
    quantiles = np.arange(max_bins + 1) / (max_bins - EDGE_POSITION / 100)
    quantile_positions = column_starts + quantiles * n_present
    last_positions = np.minimum(quantile_positions.astype(np.intp), column_starts + n_present - 1)
    boundary_runs = last_positions  # Without ties, each position is a run.
    if len(run_starts) <= len(values):
        boundary_runs = run_starts.searchsorted(last_positions, side="right") - 1
    midranks = (run_starts[boundary_runs] + run_starts[boundary_runs + 1]) / 2
    boundary_runs += midranks < quantile_positions
    boundaries = run_starts[boundary_runs]
    # Ties leave some bins empty. The arrays below list the other bins of all columns in sequence.
    is_filled = np.diff(boundaries) > 0
    bin_starts, bin_ends = boundaries[:, :-1][is_filled], boundaries[:, 1:][is_filled]
    bin_sizes, n_bins = bin_ends - bin_starts, is_filled.sum(axis=1)
    bin_frequencies = bin_sizes / n_present.repeat(n_bins)
    # The edge before a column's first bin is meaningless, and is dropped below.
    edges = compute_edges(
        values[np.maximum(bin_starts - 1, column_starts.repeat(n_bins))], values[bin_starts]
    )
    minimums, maximums = values[boundaries[:, 0]], values[boundaries[:, -1] - 1]
    lowest_values, highest_values = values[bin_starts], values[bin_ends - 1]

    is_unused = np.ones(len(chunk), bool)
    is_unused[indices] = False
    chunk[is_unused] = 0
    for index in np.flatnonzero(has_missing):
        chunk[index, np.isnan(chunk[index])] = 0
    bin_sums = np.add.reduceat(values, bin_starts)  # Only zeros lie between two columns' bins.
    bin_means = np.where(lowest_values == highest_values, lowest_values, bin_sums / bin_sizes)
    first_bins = n_bins.cumsum() - n_bins
    means = np.add.reduceat(bin_sums, first_bins) / n_present.ravel()
    frequencies = np.zeros((len(indices), max_bins + N_RESERVED_CODES))
    frequencies[np.arange(frequencies.shape[1]) < n_bins[:, None]] = bin_sizes / n_rows
    frequencies[np.arange(len(indices)), n_bins] = 1 - n_present.ravel() / n_rows
    column_means = np.zeros((len(chunk), 1))
    column_means[indices, 0] = means
    chunk -= column_means
    for position in np.flatnonzero(has_missing[indices]):
        chunk[indices[position], n_present[position, 0] :] = 0
    squares = (chunk[:, None] @ chunk[..., None]).ravel()
    stds = np.sqrt(squares[indices] / n_present.ravel())
    all_statistics = np.column_stack([minimums, maximums, means, stds]).tolist()
    for column_index, start, count, statistics, code_frequencies in zip(
        indices.tolist(),
        first_bins.tolist(),
        n_bins.tolist(),
        all_statistics,
        frequencies,
        strict=True,
    ):
        bins = slice(start, start + count)
        binning = Binning(
            edges[start + 1 : bins.stop], bin_means[bins], bin_frequencies[bins], *statistics
        )
        yield column_index, binning, code_frequencies[: count + N_RESERVED_CODES]


def _is_plain(values: Array, run_starts: Array, first_runs: Array, end_runs: Array) -> Array:
    """Return a mask of the columns that have no outlier, infinity or date such as 20240131."""
    tail_offsets = np.arange(MAX_OUTLIERS + 1)
    # Shape (n_columns, MAX_OUTLIERS + 1): the unique values, from each end inwards.
    low_tails = values[run_starts[first_runs[:, None] + tail_offsets]]
    high_tails = values[run_starts[end_runs[:, None] - 1 - tail_offsets]]
    minimums, maximums = low_tails[:, 0], high_tails[:, 0]
    magnitudes = np.maximum(-minimums, maximums)
    is_plain = (magnitudes < MAX_MAGNITUDE) & (magnitudes > 1 / MAX_MAGNITUDE)
    is_plain &= (maximums < MIN_COMPACT_DATE) | (minimums > MAX_COMPACT_DATE)
    with np.errstate(over="ignore", invalid="ignore"):
        max_spacings = np.maximum(np.diff(low_tails), -np.diff(high_tails)).max(axis=1)
        has_gap = max_spacings >= SENTINEL_RANGE_RATIO * (high_tails[:, -1] - low_tails[:, -1])
    may_have_sentinel = (minimums <= max(NEGATIVE_SENTINELS)) & (low_tails[:, -1] >= 0)
    for index in np.flatnonzero(is_plain & (has_gap | may_have_sentinel)):
        unique_values = values[run_starts[first_runs[index] : end_runs[index]]]
        is_plain[index] = not can_contain_outliers(unique_values, minimums[index], maximums[index])
    return is_plain
