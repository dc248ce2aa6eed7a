"""Unsupervised inference of a column's type: numeric, date, text, identifier or categorical."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.parsing import dates
from nbmagic.parsing.numbers import MAX_FLOAT_DIGITS, NumberFormat, is_digit_code_column
from nbmagic.parsing.patterns import extract_strings
from nbmagic.parsing.ranges import RangeFormat
from nbmagic.parsing.values import (
    BOOLEAN_TOKENS,
    INFERENCE_SAMPLE_SIZE,
    NUMERIC_MISSING_TOKENS,
    RawValues,
    UniqueValues,
    canonicalize_value,
    normalize_value,
    sample_evenly,
    to_label,
)
from nbmagic.preprocessing.binning import Binning
from nbmagic.preprocessing.encoders import ColumnEncoder, to_numeric_array
from nbmagic.schema_inference.encoder_builder import EncoderBuilder, find_unparsed
from nbmagic.schema_inference.multi_select import infer_separator
from nbmagic.schema_inference.numeric.numeric_types import infer_numeric_column
from nbmagic.schema_inference.text_types import has_string_lists, try_text_or_identifier

# A column with at most this many unique numbers, plus a word, is modeled better as categorical.
MAX_CATEGORICAL_NUMBERS = 10
# Of the unique values. Above both limits the column is not a measurement.
MAX_UNPARSEABLE_COUNT, MAX_UNPARSEABLE_FRACTION = 5, 0.2
# Of repeating unique values: V45.81 and E880 imply that 401.9 is a code too.
MIN_CODE_FRACTION = 0.02
DATE_SCREENING_SIZE = 40  # Values tested for the shape of a date before the column is parsed.
MAX_UNITS = 10  # Unique units, such as currencies, in one column.
# Up to this many repeating unique values, "3.1" together with "3.10" implies codes.
MAX_VERSION_VALUES = 50

_CODE = re.compile(r"[^\W\d]{1,3}[ -]?\d[\d.]*|\d+[^\W\d]{1,2}")
_NUMBER = re.compile(r"[-\d.,\s]+")
_VERSION = re.compile(r"\d+\.\d*[1-9]0+")


def infer_column(builder: EncoderBuilder) -> ColumnEncoder:
    """Infer the column's family and return its encoder. Stores the feature values in `builder`."""
    raw_values = builder.raw_values
    if builder.family == "ignore":
        missing_fraction = float(pd.isna(raw_values).sum() / max(len(raw_values), 1))
        return ColumnEncoder(
            builder.name,
            "ignore",
            "listed under ignore",
            missing_rate=missing_fraction,
            is_declared=True,
        )
    if not len(raw_values):
        return builder.exclude_as_empty()
    if builder.family == "text":
        return builder.build_text(UniqueValues.from_values(raw_values))
    force_categorical = builder.family in ("bernoulli", "categorical")
    force_numeric = not force_categorical and (builder.family or builder.distribution)
    if (numbers := to_numeric_array(raw_values)) is not None and (
        force_numeric or not _is_long_integer_code(raw_values)
    ):
        number_format = NumberFormat(unit="day" if raw_values.dtype.kind == "m" else None)
        return infer_numeric_column(
            builder, numbers, number_format, is_boolean=raw_values.dtype.kind == "b"
        )
    if raw_values.dtype.kind == "M" and not force_categorical:
        date_format = dates.DateFormat(
            timezone=dates.get_timezone_name(pd.DatetimeIndex(raw_values).max())
        )
        seconds = date_format.convert_timestamps(raw_values)
        if builder.family or np.fmin.reduce(seconds) < np.fmax.reduce(seconds):
            return builder.build_dates(seconds, date_format)

    unique_values = UniqueValues.from_values(raw_values)
    canonical_values = map(canonicalize_value, sample_evenly(unique_values.values))
    sample = [
        x
        for x in canonical_values
        if x is not None and normalize_value(x) not in NUMERIC_MISSING_TOKENS
    ]
    if force_numeric and not sample:
        return builder.exclude_as_empty()
    allow_multi_select = builder.family in (None, "bernoulli") and not has_string_lists(sample)
    if (
        allow_multi_select
        and not force_numeric
        and (separator := infer_separator(sample_evenly(unique_values.values)))
    ):
        return builder.build_multi_select(unique_values, separator)
    if force_categorical or not sample:
        return builder.build_categorical(unique_values)
    # Covers pandas categoricals, and Arrow dictionary types, which have an `index_type`.
    arrow_type = getattr(raw_values.dtype, "pyarrow_dtype", None)
    is_dictionary_encoded = hasattr(raw_values, "categories") or hasattr(arrow_type, "index_type")
    type_detectors = [_try_dates]
    if force_numeric or not (
        is_dictionary_encoded or is_digit_code_column(sample) or _is_boolean_text(sample)
    ):
        type_detectors = [_try_dates, _try_ranges, _try_numbers]
    for detect_type in type_detectors:
        if encoder := detect_type(builder, unique_values, sample):
            return encoder
    if force_numeric:
        raise builder.make_family_error(
            "its values are non-numeric text", "List it under categorical or text."
        )
    return try_text_or_identifier(builder, unique_values, sample) or builder.build_categorical(
        unique_values
    )


def _is_long_integer_code(raw_values: RawValues) -> bool:
    """Return whether the values are repeating integers too long for float64 to represent."""
    if raw_values.dtype.kind not in "iu" or raw_values.dtype.itemsize < 8:
        return False
    subsample = sample_evenly(raw_values)
    subsample = np.abs(np.asarray(subsample[~pd.isna(subsample)], np.float64))
    is_mostly_long = np.count_nonzero(subsample >= 10**MAX_FLOAT_DIGITS) > len(subsample) / 2
    return bool(is_mostly_long) and len(np.unique(subsample)) < len(subsample)


def _is_boolean_text(sample: list[Any]) -> bool:
    """Return whether all values are booleans and at least one is a word.

    0 and 1 together with "yes" must not be parsed as numbers plus an unparseable value.
    """
    has_word = any(isinstance(value, str) and value.isalpha() for value in sample)
    return has_word and all(normalize_value(value) in BOOLEAN_TOKENS for value in sample)


def _has_digits(sample: list[Any]) -> bool:
    """Return whether at least half of `sample` is non-string or contains a digit."""
    n_with_digits = sum(not isinstance(x, str) or any(map(str.isdecimal, x[:20])) for x in sample)
    return n_with_digits >= len(sample) / 2


def _try_ranges(
    builder: EncoderBuilder, unique_values: UniqueValues, sample: list[Any]
) -> ColumnEncoder | None:
    """Return an encoder if the values are ranges such as "18-25", else None."""
    has_few_unique_values = len(unique_values.values) < min(
        INFERENCE_SAMPLE_SIZE, len(builder.raw_values)
    )
    if not (
        has_few_unique_values
        and _has_digits(sample)
        and (ranges := RangeFormat.from_values(sample))
    ):
        return None
    numbers = ranges.parse_values(unique_values.values)
    order = np.argsort(unique_values.count_rows(), kind="stable")
    builder.record_unparsed(unique_values, numbers)
    # Ascending frequency, so the most frequent format overwrites the others.
    parsed_indices = order[~np.isnan(numbers[order])]
    builder.patterns = replace(
        builder.patterns,
        parseable=tuple(sorted(extract_strings(unique_values.values[parsed_indices]))),
    )
    range_labels = dict(
        zip(
            numbers[parsed_indices].tolist(),
            map(to_label, unique_values.values[parsed_indices]),
            strict=True,
        )
    )
    row_numbers = unique_values.broadcast_to_rows(numbers, np.nan)
    family = builder.family or "gaussian"
    binning = Binning.from_values(row_numbers, builder.weights)
    reason = "ranges, read in their order"
    return builder.build_numeric(
        row_numbers, binning, ranges, family, reason, tuple(sorted(range_labels.items()))
    )


def _try_numbers(
    builder: EncoderBuilder, unique_values: UniqueValues, sample: list[Any]
) -> ColumnEncoder | None:
    """Return an encoder if the values are numbers stored as text or objects, else None."""
    if not _has_digits(sample):
        return None
    raw_values, number_format = unique_values.values, NumberFormat.from_values(sample)
    texts = [value for value in sample if isinstance(value, str)]
    word_flags = (
        np.isnan(number_format.parse_value(text)) and not number_format.has_other_unit(text)
        for text in texts
    )
    if sum(word_flags) > len(sample) / 2:
        return None
    numbers = number_format.parse_values(raw_values, allow_bounds=False)
    characters = set("".join(texts))
    is_format_ambiguous = (
        number_format.is_ambiguous or ":" in characters or characters.isdisjoint(".,")
    )
    if len(sample) < len(raw_values) and (
        is_format_ambiguous or find_unparsed(raw_values, numbers)[1].any()
    ):
        # A single rare value can resolve the format.
        sample_format, number_format = number_format, NumberFormat.from_values(raw_values)
        numbers = (
            numbers
            if number_format == sample_format
            else number_format.parse_values(raw_values, allow_bounds=False)
        )
    is_missing_token, is_unparseable = find_unparsed(raw_values, numbers)
    is_other_unit = is_unparseable.copy()
    is_other_unit[is_unparseable] = [*map(number_format.has_other_unit, raw_values[is_unparseable])]
    row_counts = unique_values.count_rows()
    if not (builder.family or builder.distribution) and _is_code_column(
        unique_values, numbers, is_unparseable, is_other_unit
    ):
        return None

    # Among many plain numbers, "<5" is parsed as 5.
    numbers[is_unparseable] = number_format.parse_values(raw_values[is_unparseable])
    builder.record_unparsed(unique_values, numbers, is_other_unit & np.isnan(numbers))
    is_parsed = ~np.isnan(numbers)
    _record_number_format(builder, number_format, raw_values[is_parsed], row_counts[is_parsed])
    # If only a missing-value token made the column text, that token's notice is sufficient.
    parseable_texts = [
        text for text in texts if not np.isnan(number_format.parse_value(text, allow_bounds=False))
    ]
    if any(
        isinstance(normalize_value(text), str) or not (is_missing_token | is_unparseable).any()
        for text in parseable_texts
    ):
        builder.notices["numbers_as_text"] = []
    is_boolean = all(isinstance(value, bool | np.bool_) for value in raw_values)
    return infer_numeric_column(
        builder,
        unique_values.broadcast_to_rows(numbers, np.nan),
        number_format,
        is_boolean=is_boolean,
    )


def _is_code_column(
    unique_values: UniqueValues, numbers: Array, is_unparseable: Array, is_other_unit: Array
) -> bool:
    """Return whether the unparseable values, or the formatting, imply codes and not quantities."""
    raw_values, n_numbers = unique_values.values, len(np.unique(numbers[~np.isnan(numbers)]))
    has_repeats = len(unique_values.inverse) >= 3 * len(raw_values)
    if (
        is_unparseable.any()
        and n_numbers <= MAX_CATEGORICAL_NUMBERS
        and (has_repeats or not is_other_unit[is_unparseable].all())
    ):
        return True
    words = [*map(to_label, raw_values[is_unparseable & ~is_other_unit])]
    # These may also be street names in addresses.
    units = {_NUMBER.sub("", value) for value in raw_values[is_other_unit]}
    if (
        len(words) > max(MAX_UNPARSEABLE_COUNT, MAX_UNPARSEABLE_FRACTION * len(raw_values))
        or len(units) > MAX_UNITS
    ):
        return True
    if has_repeats and sum(
        bool(_CODE.fullmatch(word)) for word in words
    ) >= MIN_CODE_FRACTION * len(raw_values):
        return True
    texts = (
        set(map(to_label, raw_values))
        if has_repeats and len(raw_values) <= MAX_VERSION_VALUES
        else set()
    )
    return any(_VERSION.fullmatch(text) and text.rstrip("0") in texts for text in texts)


def _record_number_format(
    builder: EncoderBuilder, number_format: NumberFormat, raw_values: Array, row_counts: Array
) -> None:
    """Record a notice for the values whose number format was ambiguous or converted."""

    def record_matches(notice: str, predicate: Callable[[str], bool]) -> None:
        mask = np.fromiter(
            (isinstance(value, str) and predicate(value) for value in raw_values), bool
        )
        builder.record_notice(notice, raw_values[mask], row_counts[mask])

    if number_format.is_ambiguous:
        notice_key = "decimal_point" if number_format.decimal_mark == "." else "decimal_comma"
        record_matches(notice_key, lambda text: "." in text or "," in text)
    if number_format.has_fractions:
        record_matches("converted", lambda text: "%" not in text)
    elif number_format.unit:
        record_matches("converted", number_format.has_other_unit)
    if any(isinstance(value, str) and value.count(":") == 2 for value in raw_values):
        notice_key = "minutes" if number_format.is_minutes_seconds else "hours"
        record_matches(notice_key, lambda text: text.count(":") == 1 and "m" not in text.lower())


def _parse_dates(
    raw_values: Array, date_format: dates.DateFormat
) -> tuple[Array, Array, int] | None:
    """Return the seconds, the mask of field order conflicts and the count of unparseable values.

    Returns None as soon as that count rules out a date column, as for amounts such as "1889.55".
    """
    max_unparseable = max(MAX_UNPARSEABLE_COUNT, MAX_UNPARSEABLE_FRACTION * len(raw_values))
    seconds, is_conflict = np.empty(len(raw_values)), np.zeros(len(raw_values), bool)
    n_unparseable, first_chunk_size = 0, max(dates.DATE_SAMPLE_SIZE, len(raw_values) // 3)
    for chunk in (slice(first_chunk_size), slice(first_chunk_size, None)):
        values = raw_values[chunk]
        seconds[chunk] = date_format.parse_values(values)
        is_unparseable = find_unparsed(values, seconds[chunk])[1]
        is_conflict[chunk][is_unparseable] = date_format.find_order_conflicts(
            values[is_unparseable]
        )
        n_unparseable += int(np.count_nonzero(is_unparseable & ~is_conflict[chunk]))
        if n_unparseable > max_unparseable:
            return None
    return seconds, is_conflict, n_unparseable


def _try_dates(
    builder: EncoderBuilder, unique_values: UniqueValues, sample: list[Any]
) -> ColumnEncoder | None:
    """Return an encoder if the values are dates, else None."""
    subsample = sample_evenly(sample, DATE_SCREENING_SIZE)
    if sum(map(dates.is_date_like, subsample)) <= len(subsample) / 2:
        return None
    if sum(map(dates.is_year_span, sample)) > max(1, len(sample) / 2):
        return None
    date_format = dates.DateFormat.from_values(unique_values.values)
    if (parsed := _parse_dates(unique_values.values, date_format)) is None:
        return None
    seconds, is_conflict, n_unparseable = parsed
    n_dates = len(np.unique(seconds[~np.isnan(seconds)]))
    max_unparseable = max(
        MAX_UNPARSEABLE_COUNT * (n_dates > MAX_CATEGORICAL_NUMBERS),
        MAX_UNPARSEABLE_FRACTION * len(seconds),
    )
    if n_unparseable > max_unparseable or (n_dates < 2 and not builder.family):
        return None
    row_counts = unique_values.count_rows()
    n_conflicts = row_counts[is_conflict].sum()
    n_date_rows = row_counts[is_conflict | ~np.isnan(seconds)].sum()
    if dates.has_many_order_conflicts(n_conflicts, n_date_rows):
        if builder.is_requested:
            raise NbmagicError(
                f"Column {quote_names([builder.name])} mixes day-first and month-first dates: "
                f"{n_conflicts:,} of {n_date_rows:,} contradict the more frequent order. Convert "
                "the rows of each source with pd.to_datetime(..., format=...)."
            )
        return builder.exclude_column("mixed_date_orders", "mixes day-first and month-first dates")
    builder.record_unparsed(unique_values, seconds)
    return builder.build_dates(unique_values.broadcast_to_rows(seconds, np.nan), date_format)
