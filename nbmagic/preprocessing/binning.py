"""Unsupervised quantile bins and scale statistics of a numeric column."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_BINS = 256  # Finer than any term that is fitted to the bins.
# On a wide table, narrow bins cost more time than the rows do, and the models cannot use them.
TOTAL_BIN_BUDGET, MIN_BINS, ROWS_PER_BIN = 64_000, 32, 64
MAX_BIN_ENTRIES = 2_000_000  # Limits n_bins * n_columns * n_classes, to bound memory use.
BINNING_SAMPLE_SIZE = 32_768  # Estimates a frequency to within 0.005, and fits in the CPU cache.
LOOKUP_SLOTS = 4_096  # 16 per bin, so that few slots contain two edges.
MIN_ROWS_FOR_LOOKUP = 2_048  # Binary search is faster for fewer rows.
# Slightly off the midpoint, so that a unit conversion cannot move a round value across an edge.
EDGE_POSITION = 0.5 + 2**0.5 / 1000


@dataclass(frozen=True, eq=False)
class Binning:
    """Bins of approximately equal frequency. A frequent value gets its own bin."""

    edges: NDArray[np.float64]  # Inner edges, shape (n_bins - 1,).
    bin_means: NDArray[np.float64]
    frequencies: NDArray[np.float64]
    minimum: float
    maximum: float
    mean: float
    std: float

    @classmethod
    def from_values(cls, numbers: NDArray[Any], weights: NDArray[Any] | None = None) -> "Binning":
        """Fit the bins to `numbers`, at least one of which must not be NaN."""
        minimum, maximum = float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))
        return cls.from_sample(*estimate_value_frequencies(numbers, weights), minimum, maximum)

    @classmethod
    def from_sample(
        cls,
        values: NDArray[Any],
        frequencies: NDArray[Any],
        minimum: float,
        maximum: float,
        max_bins: int = MAX_BINS,
    ) -> "Binning":
        """Fit the bins to sorted unique `values` and their `frequencies`."""
        if len(values) > MAX_BINS:
            midranks = frequencies.cumsum() - frequencies / 2
            starts = _find_run_starts((midranks * (max_bins - EDGE_POSITION / 100)).astype(np.intp))
        else:
            starts = np.arange(len(values))
        below, above = values[starts[1:] - 1], values[starts[1:]]
        # Halve first, since the range of very large floats can overflow.
        half_range = maximum / 2 - minimum / 2 or 1.0
        scaled = (values * 0.5 - values[0] / 2) / half_range
        scaled_mean = float(frequencies @ scaled)
        scaled -= scaled_mean
        bin_frequencies = np.add.reduceat(frequencies, starts)
        bin_means = np.add.reduceat(frequencies * values, starts) / bin_frequencies
        is_single_value = np.concatenate([starts[1:], [len(values)]]) - starts == 1
        return cls(
            edges=compute_edges(below, above),
            # Exact for a bin with one value, since range labels are looked up by that number.
            bin_means=np.where(is_single_value, values[starts], bin_means),
            frequencies=bin_frequencies,
            minimum=minimum,
            maximum=maximum,
            mean=float(values[0] + scaled_mean * half_range * 2),
            std=math.sqrt(frequencies @ (scaled * scaled)) * half_range * 2 or half_range,
        )

    def assign_bins(self, numbers: NDArray[Any]) -> NDArray[np.intp]:
        """Return the bin index of each number, with n_bins for NaN."""
        if len(numbers) < MIN_ROWS_FOR_LOOKUP or len(self.edges) < 2:
            return self._search_bins(numbers)
        if numbers.dtype.kind == "i" and self._integer_lookup_table is not None:
            return self._integer_lookup_table.take(
                numbers.astype(np.intp) - int(self.minimum), mode="clip"
            )
        # Equivalent to binary search, but several times faster: a uniform lookup table gives the
        # bin at the start of each slot, and one comparison resolves a slot that contains an edge.
        first_bin, next_edge = self._lookup_table
        slots = self._get_lookup_slots(numbers)
        bins = first_bin.take(slots)
        bins += numbers >= next_edge.take(slots)
        unresolved = np.flatnonzero(bins < 0)
        bins[unresolved] = self._search_bins(numbers[unresolved])
        return bins

    def merge_bins(self, max_bins: int) -> NDArray[np.intp]:
        """Map each bin to one of at most `max_bins` coarser quantile bins, shape (n_bins,)."""
        if max_bins not in self._merge_cache:
            slots = np.arange(len(self.frequencies))
            if len(slots) > max_bins:
                midranks = np.cumsum(self.frequencies) - self.frequencies / 2
                slots = (midranks * (max_bins - EDGE_POSITION / 100)).astype(np.intp)
            self._merge_cache[max_bins] = _mark_run_starts(slots).cumsum() - 1
        return self._merge_cache[max_bins]

    @cached_property
    def rank_correlation(self) -> float:
        """The correlation of the values with their ranks, which is low for heavy tails."""
        ranks = self.frequencies.cumsum() - self.frequencies / 2 - 0.5
        values = (self.bin_means - self.mean) / self.std
        return float(
            (self.frequencies * ranks) @ values / (math.sqrt(self.frequencies @ ranks**2) or 1)
        )

    @cached_property
    def _merge_cache(self) -> dict[int, NDArray[np.intp]]:
        return {}

    def _search_bins(self, numbers: NDArray[Any]) -> NDArray[np.intp]:
        # NaN sorts after infinity, so it gets the index n_bins.
        return self._edges_with_infinity.searchsorted(numbers, side="right")

    def _get_lookup_slots(self, numbers: NDArray[Any]) -> NDArray[np.intp]:
        start, end = self.edges[0], self.edges[-1]
        with np.errstate(over="ignore", invalid="ignore"):
            position = np.subtract(numbers, start, dtype=np.float64)
            position *= LOOKUP_SLOTS / (end - start)
            position += 1
        np.clip(position, 0, LOOKUP_SLOTS + 2, out=position)
        # NaN maps to the last slot.
        return np.fmin(position, LOOKUP_SLOTS + 3, out=position).astype(np.intp)

    @cached_property
    def _edges_with_infinity(self) -> NDArray[np.float64]:
        return np.append(self.edges, [np.inf])

    @cached_property
    def _lookup_table(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        edges_per_slot = np.bincount(self._get_lookup_slots(self.edges), minlength=LOOKUP_SLOTS + 4)
        first_bin = np.cumsum(edges_per_slot) - edges_per_slot
        next_edge = self._edges_with_infinity[first_bin]
        first_bin[edges_per_slot > 1] = first_bin[-1] = -2
        return first_bin, next_edge

    @cached_property
    def _integer_lookup_table(self) -> NDArray[np.intp] | None:
        if self.maximum - self.minimum > 16 * LOOKUP_SLOTS or abs(self.minimum) > 2**52:
            return None
        return self._search_bins(np.arange(int(self.minimum), int(self.maximum) + 2))


def compute_edges(below: NDArray[np.float64], above: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a bin edge between each pair of adjacent unique values, with `below` < edge."""
    return np.maximum(
        below * (1 - EDGE_POSITION) + above * EDGE_POSITION, np.nextafter(below, np.inf)
    )


def choose_bin_count(shape: tuple[int, int], n_classes: int) -> int:
    """Return the bin count per numeric column. A column with few unique values may exceed it."""
    n_rows, n_columns = shape
    useful_bins = max(TOTAL_BIN_BUDGET // n_columns, n_rows // ROWS_PER_BIN)
    return max(min(useful_bins, MAX_BIN_ENTRIES // (n_columns * n_classes), MAX_BINS), MIN_BINS)


def estimate_value_frequencies(
    numbers: NDArray[Any], weights: NDArray[Any] | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the sorted unique values of an evenly spaced sample, and their frequencies."""
    sample: Any = slice(None, None, len(numbers) // BINNING_SAMPLE_SIZE | 1)
    if np.count_nonzero(is_missing := np.isnan(numbers[sample])) > len(is_missing) / 2:
        present = np.flatnonzero(~np.isnan(numbers))
        sample = present[:: len(present) // BINNING_SAMPLE_SIZE | 1]
        is_missing = np.zeros(len(sample), bool)
    values = numbers[sample].astype(np.float64)
    if weights is not None:
        unique_values, inverse = np.unique(values[~is_missing], return_inverse=True)
        totals = np.bincount(inverse, weights[sample][~is_missing])
        return unique_values, totals / totals.sum()
    values.sort()  # NaN sorts last. This is twice as fast as np.unique on a short column.
    values = values[: len(values) - np.count_nonzero(is_missing)]
    starts = _find_run_starts(values)
    return values[starts], (np.concatenate([starts[1:], [len(values)]]) - starts) / len(values)


def _find_run_starts(sorted_values: NDArray[Any]) -> NDArray[np.intp]:
    return _mark_run_starts(sorted_values).nonzero()[0]


def _mark_run_starts(sorted_values: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the values that differ from their predecessor."""
    is_run_start = np.ones(len(sorted_values), bool)
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_run_start[1:])
    return is_run_start
