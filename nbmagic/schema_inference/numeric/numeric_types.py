"""Inference of a numeric column's type: binary, count, code, identifier or measurement."""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.parsing import dates
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.values import UniqueValues, sample_evenly, to_label, to_object_array
from nbmagic.preprocessing.binning import Binning
from nbmagic.preprocessing.categories import merge_categories
from nbmagic.preprocessing.encoders import (
    CHUNK_ROWS,
    CategoryParser,
    ColumnEncoder,
    SpecialValues,
    encode_binary,
    replace_infinities,
    to_numeric_array,
)
from nbmagic.schema_inference import identifiers
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.schema_inference.encoder_builder import EncoderBuilder
from nbmagic.schema_inference.numeric.integer_codes import (
    MIN_ROWS_PER_CODE,
    has_unrelated_neighbors,
)
from nbmagic.schema_inference.numeric.outliers import BASE_OUTLIER_LIMIT

CONTINUOUS_REASON = "numbers on a continuous scale"
TYPE_SAMPLE_SIZE = 512  # Rows from which a column is taken to be binary, integer or continuous.
# Larger integers are more often measurements than counts.
MAX_COUNT, MAX_MEAN_COUNT = 100, 15
# A long tail distinguishes counts that start above 0 from ratings.
MAX_LOWEST_COUNT, MAX_RATING = 2, 10
MIN_TAIL_RATIO = 1.2  # Ratio of (max - mean) to (mean - min).
# The years 2000 to 2034. Few measurements lie entirely in this range.
EXCEL_SERIAL_RANGE = 36_526, 49_310
YEAR_RANGE = 1900, 2100
ROUNDING_ERROR = 4 * np.finfo(np.float64).eps
MIN_COMPACT_DATES = 5  # Fewer numbers such as 20240131 may be valid dates at random.


def infer_numeric_column(
    builder: EncoderBuilder,
    numbers: Array,
    number_format: NumberFormat,
    *,
    is_boolean: bool = False,
) -> ColumnEncoder:
    """Infer the family of a column of `numbers`, shape (n_rows,), and return its encoder.

    `is_boolean` means that the raw values were True and False.
    """
    sampled_values = _get_unique_finite(sample_evenly(numbers, TYPE_SAMPLE_SIZE))
    if len(sampled_values) < 2:
        numbers = replace_infinities(numbers)
        sampled_values = _get_unique_finite(
            np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
        )
    if not len(sampled_values):
        return builder.exclude_as_empty()
    force_numeric = builder.family in ("gaussian", "multinomial") or (
        builder.distribution is not None and builder.family is None
    )
    if not force_numeric:
        if (
            len(sampled_values) == 2
            and (codes := encode_binary(numbers, *sampled_values)) is not None
        ):
            if _is_nearly_equal(*sampled_values) and not builder.is_requested:
                return builder.exclude_as_constant()
            binary_values = to_object_array(
                sampled_values.astype(bool).tolist() if is_boolean else sampled_values.tolist()
            )
            parser = CategoryParser(
                merge_categories(binary_values, np.ones(2)).mapping,
                2,
                number_format,
                tuple(binary_values),
            )
            return builder.build_from_codes(
                [*map(to_label, binary_values)],
                parser,
                codes,
                "two values",
                builder.compute_frequencies(codes, 2),
            )
        if len(sampled_values) == 1 or builder.family is not None:
            return _build_categorical(builder, number_format)

    timestamps = _try_compact_dates(builder, numbers, sampled_values)
    if timestamps is not None:
        return builder.build_dates(timestamps, dates.DateFormat())
    binning = builder.fit_binning(numbers := replace_infinities(numbers), number_format)
    _validate_declared_type(builder, numbers, binning)
    if builder.family is not None:
        return builder.build_numeric(numbers, binning, number_format, builder.family, "")
    if _is_nearly_equal(binning.minimum, binning.maximum) and not builder.is_requested:
        return builder.exclude_as_constant()
    if not is_integer_valued(sampled_values):
        return builder.build_numeric(numbers, binning, number_format, "gaussian", CONTINUOUS_REASON)
    return _infer_integer_column(builder, numbers, binning, number_format)


def _infer_integer_column(
    builder: EncoderBuilder, numbers: Array, binning: Binning, number_format: NumberFormat
) -> ColumnEncoder:
    """Return the encoder of a column whose sample has only integers.

    Each branch that requires integers checks the full column.
    """
    name, hint = builder.name, ColumnNameHint.from_name(builder.name)
    if not builder.distribution:
        must_stay_numeric = builder.is_requested or number_format.currency or number_format.unit
        is_identifier = not must_stay_numeric and identifiers.is_integer_identifier(
            name, numbers, binning, builder.frame
        )
        if is_identifier and is_integer_valued(numbers):
            return builder.exclude_column("identifier", "numbers the rows, as an ID does")
        if hint.is_code and not builder.keep and is_integer_valued(numbers):
            return _build_categorical(
                builder, number_format, "whole numbers under the name of a code"
            )
        # A column that starts at 0 may count the occurrences of a word such as "company".
        min_rows = len(binning.frequencies) * MIN_ROWS_PER_CODE
        has_repeated_codes = binning.minimum > 0 and len(numbers) >= min_rows
        if has_repeated_codes and hint.is_category and is_integer_valued(numbers):
            return _build_categorical(
                builder, number_format, "whole numbers under the name of a kind"
            )
        if not must_stay_numeric and _is_code_by_labels(builder, hint, numbers, binning):
            return _build_categorical(
                builder, number_format, "integer codes, whose neighbors are unrelated in the target"
            )
    is_quantity = builder.distribution or hint.is_quantity
    if (
        EXCEL_SERIAL_RANGE[0] < binning.minimum
        and binning.maximum < EXCEL_SERIAL_RANGE[1]
        and not is_quantity
    ):
        builder.notices["serial_dates"] = []
    if _has_count_distribution(binning) and not hint.is_scale and is_integer_valued(numbers):
        return builder.build_numeric(numbers, binning, number_format, "multinomial", "small counts")
    return builder.build_numeric(numbers, binning, number_format, "gaussian", "numbers on a scale")


def _is_code_by_labels(
    builder: EncoderBuilder, hint: ColumnNameHint, numbers: Array, binning: Binning
) -> bool:
    """Return whether the labels show that the integers are codes.

    Times are excluded: their neighbors can be unrelated too, but all later values would be unseen.
    """
    is_time = hint.has_time_word or any(
        start <= binning.minimum and binning.maximum <= end
        for start, end in (YEAR_RANGE, EXCEL_SERIAL_RANGE, dates.UNIX_TIME_RANGE)
    )
    return (
        builder.detect_codes
        and builder.labels is not None
        and not (is_time or hint.is_quantity or hint.is_timestamp)
        and not _has_count_distribution(binning)
        and has_unrelated_neighbors(numbers, builder.labels, builder.frame)
        and is_integer_valued(numbers)
    )


def _try_compact_dates(
    builder: EncoderBuilder, numbers: Array, sampled_values: Array
) -> Array | None:
    """Return Unix seconds if the values are dates such as 20240131, apart from a few sentinels."""
    median = sampled_values[len(sampled_values) // 2]
    if (
        builder.family
        or builder.distribution
        or not dates.MIN_COMPACT_DATE <= median <= dates.MAX_COMPACT_DATE
    ):
        return None
    unique_values, date_format = UniqueValues.from_values(builder.raw_values), dates.DateFormat()
    if np.isnan(date_format.parse_values(sample_evenly(sampled_values))).sum() > min(
        BASE_OUTLIER_LIMIT // 2, len(sampled_values) / 4, len(sampled_values) - MIN_COMPACT_DATES
    ):
        return None
    seconds = date_format.parse_values(unique_values.values)
    builder.notices, builder.special_values = {}, SpecialValues()
    builder.record_unparsed(unique_values, seconds)
    return unique_values.broadcast_to_rows(seconds, np.nan)


def _build_categorical(
    builder: EncoderBuilder, number_format: NumberFormat, reason: str | None = None
) -> ColumnEncoder:
    """Build a categorical encoder from the raw values, including words and sentinels."""
    is_text = to_numeric_array(builder.raw_values) is None
    builder.notices = {}
    return builder.build_categorical(
        UniqueValues.from_values(builder.raw_values), None if is_text else number_format, reason
    )


def _validate_declared_type(builder: EncoderBuilder, numbers: Array, binning: Binning) -> None:
    """Raise `NbmagicError` if the values rule out the declared family or distribution."""
    if builder.family == "multinomial" and binning.minimum < 0:
        raise builder.make_family_error(
            f"it has negative values (minimum {binning.minimum:g}), and counts must be >= 0",
            "List it under gaussian instead.",
        )
    if builder.distribution in ("lognormal", "poisson") and binning.minimum < 0:
        raise builder.make_family_error(
            f"it has negative values (minimum {binning.minimum:g}), and "
            f"{builder.distribution!r} requires values >= 0",
            'Use "normal" or "histogram" instead.',
        )
    if builder.distribution == "poisson" and not is_integer_valued(numbers):
        raise builder.make_family_error(
            "it has non-integer values, and 'poisson' requires integers",
            'Use "lognormal", "normal" or "histogram" instead.',
        )


def _has_count_distribution(binning: Binning) -> bool:
    if binning.minimum < 0 or binning.maximum > MAX_COUNT or binning.mean > MAX_MEAN_COUNT:
        return False
    upper_range, lower_range = binning.maximum - binning.mean, binning.mean - binning.minimum
    has_long_tail = binning.maximum > MAX_RATING and upper_range > MIN_TAIL_RATIO * lower_range
    return binning.minimum == 0 or (binning.minimum <= MAX_LOWEST_COUNT and has_long_tail)


def _get_unique_finite(numbers: Array) -> Array:
    ordered = np.sort(numbers[np.isfinite(numbers)])
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def is_integer_valued(numbers: Array) -> bool:
    # Use < and not ==, so that NaN passes.
    chunks = (numbers[start : start + CHUNK_ROWS] for start in range(0, len(numbers), CHUNK_ROWS))
    return numbers.dtype.kind != "f" or not any((np.floor(chunk) < chunk).any() for chunk in chunks)


def _is_nearly_equal(low: float, high: float) -> bool:
    return bool(float(high) - float(low) <= ROUNDING_ERROR * max(abs(float(low)), abs(float(high))))
