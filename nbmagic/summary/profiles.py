"""Class-conditional distributions of each column, which contain no individual rows."""

import datetime as dt
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.preprocessing.encoders import DateParser
from nbmagic.preprocessing.features import (
    CategoricalFeature,
    Feature,
    NumericFeature,
    TextFeature,
    to_date,
)
from nbmagic.preprocessing.roles import add_index_columns
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.schema_inference.time_column import TimeColumn
from nbmagic.summary.disclosure import DisclosurePolicy
from nbmagic.summary.display_format import DisplayFormat
from nbmagic.training.dataset import Dataset
from nbmagic.training.naive_bayes.distributions import CandidateDistributions
from nbmagic.training.numeric_batches import NumericBatch
from nbmagic.training.training_set import TrainingSet

MAX_PLOTTED_COLUMNS = 250  # on a wide table, profiling the rest would take a sixth of the run time
# The minimum that shows a shape, and the maximum that fits a card
MIN_HISTOGRAM_BINS, MAX_HISTOGRAM_BINS = 6, 30
MAX_HISTOGRAM_ROWS = 12_000  # more rows change no bar by a pixel
# Trimmed at each end, so that outliers do not compress the rest into one bin
TAIL_PROPORTION = 0.005
RESOLUTIONS = (100, 10, 1, 0.1, 0.01)
MAX_CORRELATION_COLUMNS = 25  # the most important columns
CORRELATION_ROW_LIMITS = (30, 2_000)  # spurious below; accurate to two decimals above
MIN_CORRELATION = 0.6
# A birth date is not the time of observation


class Histogram(NamedTuple):
    """A histogram per class, on shared edges."""

    edges: Array  # round numbers, so that no edge discloses a row's value
    frequencies: Array  # shape (n_classes, n_bins)
    value_range: tuple[float, float]  # the displayable range, without long tails


class Correlation(NamedTuple):
    """The rank correlation of two columns."""

    first_column: Hashable
    second_column: Hashable
    coefficient: float


@dataclass(frozen=True, eq=False)
class FeatureProfile:
    """The class-conditional distribution of one feature.

    Suppressed or inapplicable fields are None.
    """

    feature: Feature
    counts: Array  # shape (n_codes, n_classes); for multilabel, a last column counts all rows
    is_class_visible: Array  # per class: whether it has enough groups to be plotted
    # The display bin of each code and of the missing value, or -1 if suppressed. Each category has
    # its own display bin.
    display_bins: Array
    value_range: tuple[float, float] | None = None  # the displayable range
    histogram: Histogram | None = None  # of numeric values, or of document lengths
    fitted_distributions: CandidateDistributions | None = None
    distribution: str | None = None  # as fitted by `joint`; for multilabel, by its first head
    display_format: DisplayFormat = field(default_factory=DisplayFormat)
    # For the column's other features, such as a weekday
    derived_profiles: tuple["FeatureProfile", ...] = ()

    @cached_property
    def resolution(self) -> float:
        """The largest of RESOLUTIONS that divides all values, or 0 if none does."""
        assert isinstance(self.feature, NumericFeature)
        resolutions = np.array(RESOLUTIONS)
        remainders = (
            np.remainder(self.feature.binning.bin_means[:, None] + resolutions / 2, resolutions)
            / resolutions
        )
        is_divisor = abs(remainders - 0.5).max(axis=0) < 1e-4
        return RESOLUTIONS[int(is_divisor.argmax())] if is_divisor.any() else 0


def build_profiles(
    first_features: Iterable[Feature],
    training_set: TrainingSet,
    distributions: tuple[str, ...],
    policy: DisclosurePolicy,
) -> dict[Hashable, FeatureProfile]:
    """Return a profile per column, given each column's first feature in order of importance."""
    profiles = {}
    for rank, feature in enumerate(first_features):
        derived_features = (
            x for x in training_set.layout.features_by_column[feature.column] if x != feature
        )
        profile, *derived_profiles = (
            _build_profile(
                x, training_set, distributions, policy, is_plotted=rank < MAX_PLOTTED_COLUMNS
            )
            for x in (feature, *derived_features)
        )
        if derived_profiles:
            profile = replace(profile, derived_profiles=tuple(derived_profiles))
        profiles[feature.column] = profile
    return profiles


def _build_profile(
    feature: Feature,
    training_set: TrainingSet,
    distributions: tuple[str, ...],
    policy: DisclosurePolicy,
    is_plotted: bool,
) -> FeatureProfile:
    """Return the profile of `feature`, with the fields for plots only if `is_plotted`."""
    layout = training_set.layout
    values = training_set.sample.values[feature]
    is_class_visible = policy.is_class_profiled
    if isinstance(feature, TextFeature):
        length_histogram = _build_length_histogram(training_set, feature.count_known_words(values))
        return FeatureProfile(
            feature, np.empty(0), is_class_visible, np.empty(0, np.intp), histogram=length_histogram
        )
    index = layout.feature_indices[feature]
    counts = training_set.total_statistics.counts[layout.get_code_slice(index)].copy()
    counts[:, (~is_class_visible).nonzero()[0]] = 0
    if isinstance(feature, CategoricalFeature):
        is_visible = policy.find_visible_categories(feature)
        return FeatureProfile(
            feature, counts, is_class_visible, np.where(is_visible, is_visible.cumsum() - 1, -1)
        )
    assert isinstance(feature, NumericFeature)
    value_range = policy.find_visible_range(feature)
    display_bins = np.full(feature.n_value_codes + 1, -1)
    is_class_visible = policy.find_observed_classes(feature)
    display_format = policy.infer_display_format(feature)
    profile = FeatureProfile(
        feature,
        counts,
        is_class_visible,
        display_bins,
        value_range,
        distribution=distributions[index],
        display_format=display_format,
    )
    if not is_plotted:
        return profile
    histogram = None
    if value_range is not None and value_range[0] < value_range[1]:
        histogram = _build_histogram(
            training_set, values, _trim_tails(feature, value_range), profile.resolution
        )
    fitted_distributions = CandidateDistributions.from_statistics(
        NumericBatch.from_layout(layout, [index]),
        training_set.total_statistics,
        training_set.size_per_weight,
    )
    display_bins = policy.assign_display_bins(feature) if value_range else display_bins
    return replace(
        profile,
        display_bins=display_bins,
        histogram=histogram,
        fitted_distributions=fitted_distributions,
    )


class DateRange(NamedTuple):
    """The months between which nearly all dates of a column lie."""

    column: Hashable
    first_month: dt.date  # the first day of the month
    last_month: dt.date


def find_date_range(
    dataset: Dataset, rows: pd.DataFrame, time_column: Hashable | None
) -> DateRange | None:
    """Return the date range of `time_column`, or else of the only date column."""
    dates = {
        feature.column: values
        for feature, values in dataset.batch.values.items()
        if getattr(feature, "is_date", False)
    }
    if dataset.times is not None and time_column in (rows := add_index_columns(rows)).columns:
        is_date = isinstance(TimeColumn.from_series(rows[time_column]).parser, DateParser)
        dates = {time_column: dataset.times} if is_date else {}
    if len(dates) != 1:
        return None
    ((name, seconds),) = dates.items()
    seconds = np.sort(seconds[np.isfinite(seconds)])
    if len(seconds) < 2 * MIN_ROWS_TO_DISCLOSE or ColumnNameHint.from_name(name).may_be_birth_date:
        return None
    first = to_date(seconds[MIN_ROWS_TO_DISCLOSE - 1])
    last = to_date(seconds[-MIN_ROWS_TO_DISCLOSE])
    return DateRange(name, *(dt.date(date.year, date.month, 1) for date in (first, last)))


def compute_quantiles(feature: NumericFeature, counts: Array, probabilities: Array) -> Array:
    """Return the quantiles at `probabilities`, estimated from `counts` per bin."""
    cumulative_counts = counts.cumsum()
    codes = cumulative_counts.searchsorted(probabilities * cumulative_counts[-1])
    return feature.binning.bin_means.take(codes, mode="clip")


def find_correlations(sample: FeatureBatch, features: Iterable[Feature]) -> tuple[Correlation, ...]:
    """Return the strong rank correlations among the first numeric `features`, strongest first."""
    numeric_features = list(
        islice((x for x in features if isinstance(x, NumericFeature)), MAX_CORRELATION_COLUMNS)
    )
    if len(numeric_features) < 2 or sample.n_rows < CORRELATION_ROW_LIMITS[0]:
        return ()
    rows = slice(None, None, -(-sample.n_rows // CORRELATION_ROW_LIMITS[1]))
    midranks = (
        np.append(x.binning.frequencies.cumsum() - x.binning.frequencies / 2, 0.5)
        for x in numeric_features
    )
    ranks = [
        bin_ranks[x.to_codes(sample.values[x][rows])]
        for x, bin_ranks in zip(numeric_features, midranks, strict=True)
    ]
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation_matrix = np.corrcoef(ranks)
    pairs = [
        x
        for x in combinations(range(len(numeric_features)), 2)
        if abs(correlation_matrix[x]) >= MIN_CORRELATION
    ]
    return tuple(
        Correlation(
            numeric_features[first].column,
            numeric_features[second].column,
            float(correlation_matrix[first, second]),
        )
        for first, second in sorted(pairs, key=lambda pair: -abs(correlation_matrix[pair]))
    )


def _trim_tails(feature: NumericFeature, value_range: tuple[float, float]) -> tuple[float, float]:
    """Return `value_range` without any tail longer than a quarter of the central range."""
    low, high = compute_quantiles(
        feature, feature.binning.frequencies, np.array([TAIL_PROPORTION, 1 - TAIL_PROPORTION])
    ).clip(*value_range)
    max_tail_length = (high / 2 - low / 2) / 2
    if max_tail_length <= 0:
        return value_range
    return (
        low if low - value_range[0] > max_tail_length else value_range[0],
        high if value_range[1] - high > max_tail_length else value_range[1],
    )


def _build_length_histogram(training_set: TrainingSet, lengths: Array) -> Histogram | None:
    if len(lengths) < 2 * MIN_ROWS_TO_DISCLOSE:
        return None
    high = min(np.quantile(lengths, 0.98), np.sort(lengths)[-MIN_ROWS_TO_DISCLOSE])
    return _build_histogram(training_set, lengths, (0, max(high, 3)), 1)


def _build_histogram(
    training_set: TrainingSet, values: Array, value_range: tuple[float, float], resolution: float
) -> Histogram | None:
    """Return a histogram whose edges are offset so that multiples of `resolution` are interior."""
    low, high = value_range
    min_step = max(
        min(high - low, 1e308)
        / int(min(max(training_set.n_rows**0.5 * 1.2, MIN_HISTOGRAM_BINS), MAX_HISTOGRAM_BINS)),
        1e-300,
    )
    power = 10.0 ** math.floor(math.log10(min_step))
    step = max(
        resolution, next(x * power for x in (1, 2, 5, 10) if x * power >= min_step * (1 - 1e-9))
    )
    last = math.floor(high / step + 1e-6) + 1 if resolution else math.ceil(high / step)
    edges = np.arange(math.floor(low / step + 1e-6), last + 1) * step - resolution / 2
    if len(edges) < 2 or not (np.diff(edges) > 0).all():  # the values differ only by rounding error
        return None
    rows = slice(None, None, -(-len(values) // MAX_HISTOGRAM_ROWS))
    values, labels = values[rows].astype(np.float64), training_set.labels[rows]
    bin_positions = np.floor((values - edges[0]) / step + 1e-9) - (values == edges[-1])
    bin_indices = np.fmin(np.fmax(bin_positions, -1), len(edges) - 1).astype(np.intp) + 1
    row_indices, classes = np.nonzero(labels) if labels.ndim == 2 else (slice(None), labels)
    n_classes = labels.shape[1] if labels.ndim == 2 else training_set.n_classes
    sums = np.bincount(
        classes.astype(np.intp) * (len(edges) + 1) + bin_indices[row_indices],
        (training_set.weights[rows] * ~np.isnan(values))[row_indices],
        n_classes * (len(edges) + 1),
    ).reshape(n_classes, -1)
    return Histogram(
        edges, (sums / sums.sum(axis=1, keepdims=True).clip(1e-300))[:, 1:-1], value_range
    )
