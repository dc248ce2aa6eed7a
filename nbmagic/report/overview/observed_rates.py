"""The observed rate of a class in a few bins of one feature, from the training counts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import special

from nbmagic.arrays import Array
from nbmagic.metrics.differences import SIGNIFICANCE_LEVEL
from nbmagic.preprocessing.features import NumericFeature
from nbmagic.summary.profiles import FeatureProfile
from nbmagic.summary.summary import Summary

MAX_BINS = 5  # Per chart, including the missing-value bin.
MIN_VALUE_BINS = 3  # Fewer cannot show a U shape.
N_QUANTILE_BINS = 12  # A numeric feature starts with these, which are then merged.
MIN_ROWS_PER_BIN = 15  # A rate from fewer rows has a margin of over 25 points.


@dataclass(frozen=True, eq=False)
class ValueBin:
    """A category, a numeric range or the missing values."""

    profile: FeatureProfile
    codes: Array

    @property
    def is_missing(self) -> bool:
        return bool(self.codes[0] == len(self.profile.display_bins) - 1)


@dataclass(frozen=True, eq=False)
class RateBin(ValueBin):
    n_rows: float  # Fractional if rows are weighted, as is `n_events`.
    n_events: float

    @property
    def rate(self) -> float:
        return self.n_events / self.n_rows


def compute_squared_distance(first: RateBin, second: RateBin) -> float:
    """Return Ward's distance: the sum of squares that merging the two bins would lose."""
    return (first.rate - second.rate) ** 2 / (1 / first.n_rows + 1 / second.n_rows)


class ObservedRates:
    """The counts of one feature for one event: a row's class is among `class_indices`."""

    def __init__(
        self,
        summary: Summary,
        profile: FeatureProfile,
        class_indices: tuple[int, ...],
        max_bins: int,
    ) -> None:
        self._max_bins = max_bins
        self.profile, self.class_indices = profile, class_indices
        counts = profile.counts[: len(profile.display_bins)]
        row_weights = counts[:, -1] if summary.outcome.is_multilabel else counts.sum(axis=1)
        rows_per_weight = summary.row_counts.n_train / row_weights.sum()
        self._row_counts = row_weights * rows_per_weight
        self._event_counts = counts[:, class_indices].sum(axis=1) * rows_per_weight
        self.base_rate = float(self._event_counts.sum() / self._row_counts.sum())
        self._hidden_codes = np.flatnonzero((profile.display_bins < 0) & (self._row_counts > 0))

    @cached_property
    def visible_variation(self) -> float:
        """How much the rate varies between the bins that may be shown."""
        return self._measure_variation(self._candidate_bins)

    @cached_property
    def hidden_variation(self) -> float:
        """How much the rate varies between the values that the disclosure policy hides."""
        return self._measure_variation([self._make_bin(x) for x in self._hidden_codes[:, None]])

    @cached_property
    def bins(self) -> list[RateBin]:
        """The bins of the chart, in its order."""
        bins = self._candidate_bins
        large_bins = [bin_ for bin_ in bins if bin_.n_rows >= MIN_ROWS_PER_BIN]
        bins = large_bins if len(large_bins) > 1 else bins
        missing_bins = [bin_ for bin_ in bins if bin_.is_missing]
        bins = [bin_ for bin_ in bins if not bin_.is_missing]
        max_bins = max(self._max_bins - len(missing_bins), MIN_VALUE_BINS)
        if isinstance(self.profile.feature, NumericFeature):
            return self._merge_similar_bins(bins, max_bins) + missing_bins
        # The value with the most events comes first, then those furthest from the base rate.
        max_events = max((bin_.n_events for bin_ in bins), default=0)
        selected_bins = sorted(
            bins, key=lambda bin_: (bin_.n_events < max_events, -self._measure_variation([bin_]))
        )[:max_bins]
        bins = [bin_ for bin_ in bins if bin_ in selected_bins]
        is_ordered = bool(self.profile.feature.suffix) or len(bins) == 2
        return (bins if is_ordered else sorted(bins, key=lambda bin_: -bin_.rate)) + missing_bins

    def is_significantly_higher(self, first: RateBin, second: RateBin) -> bool:
        """Apply the Agresti-Caffo test, which one event in a small bin cannot pass.

        The bins were selected by their rates, so correct for every pair of candidates.
        """
        n_rows = np.array([first.n_rows, second.n_rows]) + 2
        rates = (np.array([first.n_events, second.n_events]) + 1) / n_rows
        n_pairs = max(special.comb(len(self._candidate_bins), 2), 1)
        critical_value = -special.ndtri(SIGNIFICANCE_LEVEL / 2 / n_pairs)
        standard_error = np.sqrt((rates * (1 - rates) / n_rows).sum())
        return bool(rates[0] - rates[1] > critical_value * standard_error)

    @cached_property
    def _candidate_bins(self) -> list[RateBin]:
        """One bin per visible category, or quantile bins; then the missing-value bin."""
        bin_indices = self.profile.display_bins
        bins = [
            self._make_bin(np.flatnonzero(bin_indices == index))
            for index in np.unique(bin_indices[bin_indices >= 0])
        ]
        bins = [bin_ for bin_ in bins if bin_.n_rows]
        if not isinstance(self.profile.feature, NumericFeature):
            return bins
        value_bins = [bin_ for bin_ in bins if not bin_.is_missing]
        min_rows = min(MIN_ROWS_PER_BIN, sum(bin_.n_rows for bin_ in value_bins) / MAX_BINS)
        while len(value_bins) > 1:
            sizes = np.array([bin_.n_rows for bin_ in value_bins])
            pair_sizes = sizes[:-1] + sizes[1:]
            if len(sizes) <= N_QUANTILE_BINS:  # Merge only a bin that is too small.
                if sizes.min() >= min_rows:
                    break
                pair_sizes[np.minimum(sizes[:-1], sizes[1:]) >= min_rows] = np.inf
            value_bins = self._merge_pair(value_bins, int(pair_sizes.argmin()))
        return value_bins + [bin_ for bin_ in bins if bin_.is_missing]

    def _merge_similar_bins(self, bins: list[RateBin], max_bins: int) -> list[RateBin]:
        """Merge neighbors by Ward's criterion, which preserves the shape of the curve."""
        while len(bins) > max_bins:
            # The second term is below the sampling error. It merges small bins if rates are tied.
            losses = [
                compute_squared_distance(left, right)
                + self.base_rate * (left.n_rows + right.n_rows) / self._row_counts.sum()
                for left, right in pairwise(bins)
            ]
            bins = self._merge_pair(bins, int(np.argmin(losses)))
        return bins

    def _merge_pair(self, bins: list[RateBin], left_index: int) -> list[RateBin]:
        left, right, *remaining_bins = bins[left_index:]
        return [*bins[:left_index], self._make_bin(np.r_[left.codes, right.codes]), *remaining_bins]

    def _make_bin(self, codes: Array) -> RateBin:
        n_rows, n_events = self._row_counts[codes].sum(), self._event_counts[codes].sum()
        return RateBin(self.profile, codes, float(n_rows), float(n_events))

    def _measure_variation(self, bins: list[RateBin]) -> float:
        """Return the between-bin sum of squares, less what sampling error alone would give."""
        variance = self.base_rate * (1 - self.base_rate)
        return sum(bin_.n_rows * (bin_.rate - self.base_rate) ** 2 - variance for bin_ in bins)
