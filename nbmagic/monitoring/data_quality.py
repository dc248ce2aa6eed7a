"""Data quality issues that population drift cannot explain: unusable values or a changed scale."""

from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np
from scipy import special

from nbmagic.arrays import Array
from nbmagic.monitoring.column_profile import MonitoredColumn
from nbmagic.parsing.dates import has_many_order_conflicts
from nbmagic.parsing.sentinels import NEGATIVE_SENTINELS
from nbmagic.parsing.values import RawValues, UniqueValues
from nbmagic.preprocessing.encoders import CategoryParser, DateParser
from nbmagic.preprocessing.features import N_RESERVED_CODES, CategoricalFeature, NumericFeature

SIGNIFICANCE_LEVEL = 1e-9  # Millions of batches may be checked.
MIN_NULL_RATE = 0.01  # Valid rows are not independent: a segment can concentrate rare values.
MIN_ISSUE_RATE = 0.05
MIN_REPEAT_COUNT = 5  # One invalid value that repeats this often is a placeholder.
UNLIKELY_VALUE_LEVEL = 0.05  # For a new category, where all those in training were frequent.
MIN_IMPORTANCE = 0.15  # In log-odds. Losing a less important column barely moves a prediction.
MIN_SEGMENT_ROWS, MAX_SEGMENT_ROWS = 20, 100  # Of a segment in which a column is always missing.
# As a proportion of the training range; smaller on the short side of a skewed column.
OUTLIER_MARGIN = 0.5
# Values this many times smaller than the smallest training magnitude are outliers.
OUTLIER_RATIO = 3
MAX_TRAINING_FRACTION_RATE = 0.1  # Above this rate in training, a batch of fractions is plausible.
MIN_UNIQUE_FRACTIONS = 3  # With fewer, the batch may be a segment that shares one value.
MAX_FRACTION = 5  # A growth rate can exceed 100%.
SECONDS_PER_YEAR = 365.25 * 86_400
OUTLIER_YEARS = 10
MIN_TAIL_ROWS = 100

IssueCode = Literal["unrecognized", "missing", "outliers", "sentinel", "fractions"]


@dataclass(frozen=True, eq=False)
class DataQualityIssue:
    column: MonitoredColumn
    code: IssueCode
    row_mask: Array  # The affected rows.
    is_broken: bool = False  # Most of the column's values are unusable.
    is_date_order_conflict: bool = False  # The values are dates in another day/month order.

    @property
    def rate(self) -> float:
        """The affected proportion of the rows."""
        return float(self.row_mask.mean())


def detect_issue(column: MonitoredColumn) -> DataQualityIssue | None:
    """Return the first data quality issue detected in `column`, if any."""
    issue = None
    if column.unencoded_mask.any():
        issue = _detect_unrecognized_values(column)
        conflict = _detect_date_order_conflict(column)
        if conflict and (conflict.is_broken or not (issue and issue.is_broken)):
            return conflict
        issue = issue or _detect_missing_values(column)
    if not issue and isinstance(feature := column.feature, NumericFeature):
        issue = _detect_percent_as_fraction(column, feature) or _detect_outliers(column, feature)
    return issue or _detect_new_sentinel(column)


def _is_significant_excess(count: int, total: int, rate: float) -> bool:
    """Test whether `count` of `total` significantly exceeds the binomial `rate`."""
    null_rate = min(max(rate, MIN_NULL_RATE), 1)
    return count > 0 and bool(special.bdtrc(count - 1, total, null_rate) < SIGNIFICANCE_LEVEL)


def _count_most_frequent(values: RawValues) -> int:
    return int(UniqueValues.from_values(values).count_rows().max())


def _detect_unrecognized_values(column: MonitoredColumn) -> DataQualityIssue | None:
    """Detect an excess of unparseable numbers, unseen categories or out-of-vocabulary texts."""
    if not (count := int(column.unexpected_mask.sum())):
        return None
    n_present = column.n_rows - int(column.missing_mask.sum())
    expected_rate = column.expected_unrecognized_rate
    # Among the values that are normally recognized.
    excess_rate = (count / n_present - expected_rate) / max(1 - expected_rate, 1e-9)
    is_significant = _is_significant_excess(count, n_present, expected_rate)
    is_frequent = excess_rate >= max(MIN_ISSUE_RATE, expected_rate)
    repeat_count = _count_most_frequent(column.raw_values[column.unexpected_mask])
    is_reported = False
    if isinstance(column.feature, NumericFeature):
        is_reported = is_frequent and (
            repeat_count >= MIN_REPEAT_COUNT or not column.encoder.missing_rate
        )
    elif isinstance(column.feature, CategoricalFeature):
        # Valid new categories are each rare, so one that is frequent replaces a known category.
        is_reported = _is_significant_excess(repeat_count, n_present, 1 / column.n_training_rows)
        if not is_reported and isinstance(column.encoder.parser, CategoryParser):
            is_reported = (
                _has_unlikely_category(column, column.feature)
                and column.measure_importance() > MIN_IMPORTANCE
            )
    if not (is_reported or (is_significant and is_frequent)):
        return None
    is_broken = is_significant and is_frequent and excess_rate > 0.5
    return DataQualityIssue(column, "unrecognized", column.unexpected_mask, is_broken)


def _detect_date_order_conflict(column: MonitoredColumn) -> DataQualityIssue | None:
    """Detect dates that are valid only in another field order than the one fixed at fit.

    If there are many, the dates that are valid in both orders are misparsed too.
    """
    if not isinstance(parser := column.encoder.parser, DateParser):
        return None
    row_mask = column.unrecognized_mask.copy()
    unique_values = UniqueValues.from_values(column.raw_values[row_mask])
    is_conflict = parser.date_format.find_order_conflicts(unique_values.values)
    row_mask[column.unrecognized_mask] = unique_values.broadcast_to_rows(is_conflict, False)
    if not (n_conflicts := int(row_mask.sum())):
        return None
    n_dates = n_conflicts + int(np.count_nonzero(~column.unencoded_mask))
    is_broken = has_many_order_conflicts(n_conflicts, n_dates)
    return DataQualityIssue(
        column, "unrecognized", row_mask, is_broken, is_date_order_conflict=True
    )


def _has_unlikely_category(column: MonitoredColumn, feature: CategoricalFeature) -> bool:
    """Return whether the unseen categories are very unlikely, however few rows have them."""
    frequencies = feature.frequencies[:-N_RESERVED_CODES]
    is_frequent = frequencies >= MIN_ISSUE_RATE
    # Without rare categories in training, only a batch of comparable size plausibly has a new one.
    count, rate = int(column.unexpected_mask.sum()), column.expected_unrecognized_rate
    if is_frequent.all() and special.bdtrc(count - 1, column.n_rows, rate) < UNLIKELY_VALUE_LEVEL:
        return True
    labels = [label.casefold() for label in compress(feature.labels, is_frequent)]

    def is_abbreviation(text: str) -> bool:
        return text.isalpha() and any(label.startswith(text) for label in labels)

    return bool(column.filter_mask(column.unexpected_mask, is_abbreviation).any())


def _detect_missing_values(column: MonitoredColumn) -> DataQualityIssue | None:
    """Detect a column that has lost most of its values."""
    expected_rate, count = column.encoder.missing_rate, int(column.missing_mask.sum())
    # The training rows with missing values may form a segment, so require more rows than it has.
    n_training_missing = expected_rate * column.n_training_rows
    min_count = np.clip(4 * n_training_missing, MIN_SEGMENT_ROWS, MAX_SEGMENT_ROWS)
    if (
        count < min_count * (expected_rate > 0)
        or count / column.n_rows < (1 + expected_rate) / 2
        or not _is_significant_excess(
            count, column.n_rows, expected_rate + 1 / column.n_training_rows
        )
        or (expected_rate > MIN_NULL_RATE and column.measure_importance() < MIN_IMPORTANCE)
    ):
        return None
    return DataQualityIssue(column, "missing", column.missing_mask)


def _detect_outliers(column: MonitoredColumn, feature: NumericFeature) -> DataQualityIssue | None:
    """Detect many values far outside the training range, or any value that is implausible."""
    values, binning = column.feature_values[0], feature.binning
    if not column.out_of_range_mask.any():
        return None
    half_range = binning.maximum / 2 - binning.minimum / 2
    margin = half_range * 2 * OUTLIER_MARGIN
    n_training_nonzero = (
        column.n_training_rows
        * (1 - feature.frequencies[feature.n_value_codes])
        * binning.frequencies[binning.bin_means != 0].sum()
    )
    # Heavy tails make the range many standard deviations wide, and larger extremes plausible. So
    # does a sparse column, whose few nonzero values say little about its tail.
    extreme_margin = 2 * half_range * (half_range / binning.std) * 2
    extreme_margin *= max(1, MIN_TAIL_ROWS / max(n_training_nonzero, 1))
    if column.is_temporal:  # Later times are expected.
        year_length = (
            SECONDS_PER_YEAR
            if feature.is_date
            else 1
            if binning.maximum < 1e4
            else binning.maximum / 50
        )
        low = binning.minimum - max(margin, OUTLIER_YEARS * year_length)
        high = binning.maximum + max(margin, OUTLIER_YEARS**2 * year_length)
    else:
        median = float(binning.bin_means[binning.frequencies.cumsum().searchsorted(0.5)])
        low = binning.minimum - min(margin, median - binning.minimum)
        high = binning.maximum + min(margin, binning.maximum - median)
        # A change of unit or sign can be small as a difference but large as a ratio.
        low = max(low, binning.minimum / OUTLIER_RATIO) if binning.minimum >= 0 else low
        high = min(high, binning.maximum / OUTLIER_RATIO) if binning.maximum <= 0 else high
    is_outlier = (values < low) | (values > high)
    if not len(outliers := values[is_outlier].astype(float)):
        return None
    has_implausible_value = (
        outliers.min() < binning.minimum - extreme_margin
        or outliers.max() > binning.maximum + extreme_margin
        or (binning.minimum >= 0 and np.isin(outliers, NEGATIVE_SENTINELS).any())
    )
    # Zeros are excluded because they do not depend on the unit.
    n_nonzero = int(np.count_nonzero(is_outlier | ((values != 0) & ~np.isnan(values))))
    has_many_outliers = len(outliers) >= MIN_ISSUE_RATE * n_nonzero and (
        _is_significant_excess(len(outliers), n_nonzero, 1 / (n_training_nonzero + 1))
        or _count_most_frequent(outliers) >= MIN_REPEAT_COUNT
    )
    if not (has_implausible_value or has_many_outliers):
        return None
    return DataQualityIssue(column, "outliers", is_outlier)


def _detect_new_sentinel(column: MonitoredColumn) -> DataQualityIssue | None:
    """Detect a new sentinel, such as -999, among categories or inside the training range."""
    feature = column.feature
    if isinstance(feature, NumericFeature) and feature.binning.minimum < max(NEGATIVE_SENTINELS):
        new_sentinels = np.setdiff1d(NEGATIVE_SENTINELS, feature.binning.bin_means)
        mask = np.isin(column.feature_values[0], new_sentinels)
        min_count = max(MIN_REPEAT_COUNT, MIN_ISSUE_RATE * column.n_rows)
    elif isinstance(feature, CategoricalFeature) and column.unseen_mask.any():
        mask = column.filter_mask(column.unseen_mask, {*map(str, NEGATIVE_SENTINELS)}.__contains__)
        min_count = 1
    else:
        return None
    return DataQualityIssue(column, "sentinel", mask) if mask.sum() >= min_count else None


def _detect_percent_as_fraction(
    column: MonitoredColumn, feature: NumericFeature
) -> DataQualityIssue | None:
    """Detect percentages given as fractions: 0.70 is in range, but a whole batch below 1 is not."""
    values, binning = column.feature_values[0], feature.binning
    magnitudes = np.abs(values, dtype=np.float64)
    max_magnitude, max_training_magnitude = (
        np.fmax.reduce(magnitudes, initial=0),
        max(-binning.minimum, binning.maximum),
    )
    # Multiplied by 100, the values must fit the training range.
    if feature.is_date or max_magnitude > min(
        MAX_FRACTION, max_training_magnitude * (1 + OUTLIER_MARGIN) / 100
    ):
        return None
    frequencies, is_fractional = (
        np.where(binning.bin_means != 0, binning.frequencies, 0),
        magnitudes % 1 > 0,
    )
    expected_rate, rate_below_one = (
        frequencies[abs(binning.bin_means) <= bound].sum() / (frequencies.sum() or 1)
        for bound in (max_magnitude, 1)
    )
    if rate_below_one > 0.5:  # The training values were fractions too.
        return None
    n_present, count = int((magnitudes > 0).sum()), int(is_fractional.sum())
    if (
        expected_rate > MAX_TRAINING_FRACTION_RATE
        or count < n_present / 2
        or not _is_significant_excess(count, n_present, expected_rate)
    ):
        return None
    if len(np.unique(magnitudes[is_fractional])) < MIN_UNIQUE_FRACTIONS:
        return None
    return DataQualityIssue(column, "fractions", is_fractional)
