"""Numeric, categorical and text features: the model inputs."""

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nbmagic.arrays import Array
from nbmagic.parsing.values import MAX_EXACT_INTEGER
from nbmagic.preprocessing.binning import Binning

# The values of one feature: a 1-D array if numeric or categorical, a CSR count matrix if text.
FeatureValues = Any

N_RESERVED_CODES = 2  # Missing and unseen.
BLANK_TEXT_TOKEN = "(blank)"  # The token of a blank document, in a column that has many.


@dataclass(frozen=True, eq=False)
class Feature:
    """One model input. Most columns produce one; a date produces a timestamp and its parts."""

    name: str
    column: Hashable
    family: str
    # Weighted training frequency of each code (missing and unseen last), or of each word.
    frequencies: Array
    # The same without the sample weights, if there were any: the reference for unweighted rows.
    unweighted_frequencies: Array | None = field(default=None, kw_only=True)
    # The date part or multi-select choice of a derived feature, such as "weekday". Only reports
    # use it, so model files omit it.
    suffix: str = field(default="", kw_only=True)

    def merge_codes(self, new_codes: Array) -> Self:
        """Return a copy with the frequencies summed by `new_codes`, which has one per old code."""
        unweighted = self.unweighted_frequencies
        return replace(
            self,
            frequencies=np.bincount(new_codes, self.frequencies),
            unweighted_frequencies=None
            if unweighted is None
            else np.bincount(new_codes, unweighted),
        )

    def to_display_values(self, values: FeatureValues) -> list[Any]:
        """Return one human-readable value per row, with None for missing and unseen."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class NumericFeature(Feature):
    """A feature whose values are integers or finite floats of any width, with NaN for missing."""

    binning: Binning
    distribution: str | None = None  # Set only by the user.
    is_date: bool = False  # The values are seconds since 1970.
    range_labels: tuple[tuple[float, str], ...] = ()  # (number, label) for a column of ranges.
    has_fixed_bins: bool = False  # The edges are from `bins`. Only training reads this.

    @property
    def n_value_codes(self) -> int:
        """The number of codes before the missing and unseen codes."""
        return len(self.binning.frequencies)

    def to_codes(self, values: Array) -> Array:
        return self.binning.assign_bins(values)

    def to_training_values(self, values: Array) -> Array:
        """Return `values`, or with fixed bins each bin's mean, so that any curve fits steps."""
        if not self.has_fixed_bins:
            return values
        return np.append(self.binning.bin_means, np.nan)[self.to_codes(values)]

    def to_display_values(self, values: Array) -> list[Any]:
        convert = to_date if self.is_date else _to_display_number
        range_labels, numbers = dict(self.range_labels), np.asarray(values).tolist()
        return [
            None if np.isnan(number) else range_labels.get(number) or convert(number)
            for number in numbers
        ]


@dataclass(frozen=True, eq=False)
class CategoricalFeature(Feature):
    """A feature whose values are category indices, then one code each for missing and unseen."""

    labels: tuple[str, ...]

    @property
    def n_value_codes(self) -> int:
        return len(self.labels)

    def to_codes(self, values: Array) -> Array:
        return values.astype(np.intp, copy=False)

    def to_display_values(self, values: Array) -> list[Any]:
        labels = (*self.labels, None, None)
        return [labels[code] for code in np.asarray(values).tolist()]


@dataclass(frozen=True, eq=False)
class TextFeature(Feature):
    """A feature whose values are a CSR matrix of float32 counts, shape (n_rows, len(words))."""

    words: tuple[str, ...]

    @cached_property
    def is_blank(self) -> Array:
        return np.array([word == BLANK_TEXT_TOKEN for word in self.words], bool)

    @cached_property
    def is_unigram(self) -> Array:
        """A mask over `words` that excludes bigrams and `BLANK_TEXT_TOKEN`."""
        return np.array([" " not in word for word in self.words], bool) & ~self.is_blank

    def has_known_words(self, values: FeatureValues) -> Array:
        """Return a mask of the rows that contain a vocabulary word, shape (n_rows,)."""
        has_entries = np.diff(values.indptr) > 0
        has_entries[has_entries] = ~self.is_blank[values.indices[values.indptr[:-1][has_entries]]]
        return has_entries

    def count_known_words(self, values: FeatureValues) -> Array:
        """Return the number of unique vocabulary unigrams in each row, shape (n_rows,)."""
        return np.diff(np.append([0], self.is_unigram.take(values.indices).cumsum())[values.indptr])

    def to_display_values(self, values: FeatureValues) -> list[Any]:
        rows = np.split(values.indices, values.indptr[1:-1])[: values.shape[0]]
        words_by_row = (
            " ".join(self.words[word_index] for word_index in row).split() for row in rows
        )
        return [
            " ".join(dict.fromkeys(row_words)).removeprefix(BLANK_TEXT_TOKEN) or None
            for row_words in words_by_row
        ]


DiscreteFeature = NumericFeature | CategoricalFeature


def to_date(seconds: float) -> dt.date:
    """Convert seconds since 1970 to a datetime, or to a date if the time is midnight."""
    seconds = min(max(seconds, -62_135_596_800), 253_402_300_799)  # The years 1 to 9999.
    timestamp = dt.datetime(1970, 1, 1) + dt.timedelta(seconds=round(seconds))
    return timestamp.date() if timestamp.time() == dt.time() else timestamp


def _to_display_number(value: float) -> float:
    return int(value) if float(value).is_integer() and abs(value) < MAX_EXACT_INTEGER else value
