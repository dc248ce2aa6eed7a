"""Screen columns as candidates for the time at which each row was recorded."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.diagnostics.ablation import build_stratum_distances
from nbmagic.diagnostics.group_candidates import list_candidate_columns
from nbmagic.exceptions import NbmagicError
from nbmagic.parsing.dates import UNIX_TIME_RANGE, is_date_like
from nbmagic.parsing.periods import PeriodParser
from nbmagic.parsing.values import get_raw_values, sample_evenly
from nbmagic.preprocessing.encoders import ColumnEncoder, DateParser
from nbmagic.preprocessing.features import NumericFeature
from nbmagic.schema_inference.column_names import ColumnNameHint, find_date_part_columns
from nbmagic.schema_inference.time_column import TimeColumn
from nbmagic.training.dataset import Dataset

SECONDS_PER_YEAR = 365.25 * 24 * 3600
# Record dates seldom span longer; birth and founding dates span decades.
MAX_SPAN_YEARS = 12
YEAR_RANGE = (1800, 2100)
SPREADSHEET_DAY_RANGE = (32_000, 55_000)  # 1987 to 2050.
MIN_UNIQUE_TIMES = 3
MIN_COUNTER_VALUES = 32  # Excludes cyclic values such as day of month and hour of day.
# A date with many missing values records an event, not the time of the row.
MIN_PRESENT_FRACTION = 0.9
MIN_AUTOCORRELATION = 0.2  # Excess label agreement of adjacent rows over rows one lag apart.
LAG_DIVISOR = 25  # lag = n_rows // LAG_DIVISOR
# Adjacent rows in a sample of this size are close enough to show what a model could learn.
MAX_AUTOCORRELATION_ROWS = 20_000
N_FORMAT_SAMPLES = 20  # Values inspected before parsing a whole column as times.


def iter_time_candidates(
    dataset: Dataset, rows: pd.DataFrame
) -> Iterator[tuple[float, TimeColumn, bool]]:
    """Yield (label autocorrelation, time column, is_record_time) for each candidate."""
    for encoder in list_candidate_columns(dataset, rows):
        hint = ColumnNameHint.from_name(encoder.name)
        time_column = None if hint.is_birth_date else _infer_time_column(encoder, rows, hint)
        if time_column is None:
            continue
        is_date = isinstance(encoder.parser, DateParser)  # Dates are already parsed.
        times = (
            dataset.batch.values[encoder.features[0]]
            if is_date
            else time_column.parse_times(rows)[dataset.row_mask]
        )
        is_present = np.isfinite(times)
        unique_times, time_counts = np.unique(times[is_present], return_counts=True)
        if is_present.mean() < MIN_PRESENT_FRACTION or len(unique_times) < MIN_UNIQUE_TIMES:
            continue
        intervals = np.diff(unique_times)
        # True of a daily series or a yearly panel. The tolerances cover month lengths and weekends.
        is_regular = (
            np.mean(intervals < 1.15 * intervals.min()) > 0.7
            and time_counts.var() < time_counts.mean() / 3
        )
        is_period = isinstance(time_column.parser, PeriodParser) or bool(
            time_column.subperiod_columns
        )
        has_time_name = is_period or hint.is_time or hint.has_date_word
        units_per_year = _infer_units_per_year(time_column, unique_times)
        if units_per_year is None and not (
            len(unique_times) >= MIN_COUNTER_VALUES and (has_time_name or is_regular)
        ):
            continue
        # Quantiles are robust to typos.
        span = np.ptp(np.quantile(sample_evenly(times[is_present]), [0.01, 0.99]))
        is_short_span = units_per_year is not None and span <= MAX_SPAN_YEARS * units_per_year
        autocorrelation = _compute_label_autocorrelation(dataset, times, is_present)
        is_record_time = bool(
            is_regular
            or autocorrelation >= MIN_AUTOCORRELATION
            or (is_short_span and has_time_name)
        )
        if is_record_time or (is_short_span and (units_per_year or 0) >= SECONDS_PER_YEAR):
            yield autocorrelation, time_column, is_record_time


def _infer_time_column(
    encoder: ColumnEncoder, rows: pd.DataFrame, hint: ColumnNameHint
) -> TimeColumn | None:
    """Return a time column for `encoder`, or None if its values are not times."""
    if isinstance(encoder.parser, DateParser):
        return TimeColumn(encoder.name, encoder.parser)
    feature = encoder.features[0] if encoder.features else None
    if (
        isinstance(feature, NumericFeature)
        and feature.binning.maximum < UNIX_TIME_RANGE[0]
        and not hint.has_time_word
    ):
        return None  # Fast path that avoids extracting the column from a wide frame.
    raw_values = rows[encoder.name]
    if raw_values.dtype.kind in "iuf":
        sample = np.asarray(sample_evenly(raw_values.array, N_FORMAT_SAMPLES).dropna(), np.float64)
        sample = sample[
            (np.floor(sample) == sample)
            & (UNIX_TIME_RANGE[0] < sample)
            & (sample < UNIX_TIME_RANGE[1])
        ]
        is_unix_time = (
            len(sample) > N_FORMAT_SAMPLES / 2
            and np.ptp(sample) < MAX_SPAN_YEARS * SECONDS_PER_YEAR
        )
        is_candidate = hint.has_time_word or bool(is_unix_time)
    else:  # `ignore` removes the column from the model, but the drift remains in the rows.
        is_unparsed = not encoder.features or isinstance(raw_values.dtype, pd.PeriodDtype)
        is_candidate = is_unparsed and any(
            is_date_like(str(value)) for value in sample_evenly(raw_values.array, N_FORMAT_SAMPLES)
        )
        if not is_candidate and (
            period_parser := PeriodParser.from_values(
                sample_evenly(get_raw_values(raw_values), N_FORMAT_SAMPLES)
            )
        ):
            is_all_digits = all(
                str(value).isdigit()
                for value in sample_evenly(raw_values.array, N_FORMAT_SAMPLES).dropna()
            )
            is_candidate = hint.is_time or (period_parser.has_years and not is_all_digits)
    with suppress(NbmagicError):
        return (
            replace(
                TimeColumn.from_series(raw_values),
                subperiod_columns=find_date_part_columns(encoder.name, rows.columns),
            )
            if is_candidate
            else None
        )
    return None


def _infer_units_per_year(time_column: TimeColumn, unique_times: Array) -> float | None:
    """Return the length of a year in the column's units, or None for a plain counter."""
    if isinstance(time_column.parser, DateParser):
        return SECONDS_PER_YEAR
    for units_per_year, (low, high) in (
        (1, YEAR_RANGE),
        (100, np.multiply(YEAR_RANGE, 100)),  # YYYYMM, such as 202101.
        (365.25, SPREADSHEET_DAY_RANGE),
        (SECONDS_PER_YEAR, UNIX_TIME_RANGE),
        (1e3 * SECONDS_PER_YEAR, np.multiply(UNIX_TIME_RANGE, 1e3)),
    ):
        if low <= unique_times[0] and unique_times[-1] <= high:
            return units_per_year
    return None


def _compute_label_autocorrelation(dataset: Dataset, times: Array, is_present: Array) -> float:
    """Return the label agreement of adjacent rows in excess of a slow trend, such as an age
    effect.
    """
    row_indices = np.random.default_rng(0).permutation(np.flatnonzero(is_present))[
        :MAX_AUTOCORRELATION_ROWS
    ]
    row_indices = row_indices[np.argsort(times[row_indices], kind="stable")]
    strata, lag = dataset.strata[row_indices], max(len(row_indices) // LAG_DIVISOR, 1)
    cluster_boundaries = (
        slice(None)
        if dataset.cluster_ids is None
        else np.diff(dataset.cluster_ids[row_indices]) != 0
    )
    distances = build_stratum_distances(dataset)
    adjacent_mismatches = distances[strata[1:], strata[:-1]][cluster_boundaries]
    lagged_mismatches = distances[strata[lag:], strata[:-lag]]
    # Subtract two standard errors to discount sampling error in small tables.
    margin = 2 * np.sqrt(2 * lagged_mismatches.mean() / max(len(adjacent_mismatches), 1))
    return float(
        (
            lagged_mismatches.mean()
            - adjacent_mismatches.sum() / max(len(adjacent_mismatches), 1)
            - margin
        )
        / max(lagged_mismatches.mean(), 1e-9)
    )
