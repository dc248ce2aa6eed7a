"""Column encoders as plain data: inferred at fit and replayed on the raw values of new rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.parsing import dates
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.patterns import ValuePatterns
from nbmagic.parsing.ranges import RangeFormat
from nbmagic.parsing.values import (
    RawValues,
    UniqueValues,
    find_first_indices,
    get_code_dtype,
    is_missing_value,
    to_hashable,
    to_label,
    to_object_array,
)
from nbmagic.preprocessing.categories import MISSING, UNSEEN, CategoryMapping
from nbmagic.preprocessing.features import (
    N_RESERVED_CODES,
    CategoricalFeature,
    Feature,
    FeatureValues,
    TextFeature,
)
from nbmagic.preprocessing.multilabel import parse_labels
from nbmagic.preprocessing.vocabulary import SparseMatrix, Vocabulary, to_document

# Up to this many rows, parsing every value is faster than factorizing first.
MAX_UNFACTORIZED_ROWS = 16
CHUNK_ROWS = 65_536  # A chunk stays in the CPU cache between two passes.


@dataclass(frozen=True, eq=False)
class SpecialValues:
    """The values of a numeric or date column that are not measurements."""

    # Parsed as missing, such as -999 or the timestamp of 9999-12-31.
    outliers: tuple[float, ...] = ()
    # Repeated outliers, and normalized strings such as "declined". They form an extra categorical
    # feature, with codes from 1.
    categories: tuple[float | str, ...] = ()

    def split_values(self, raw_values: RawValues, numbers: Array) -> tuple[Array, list[Array]]:
        """Return `numbers` with NaN for outliers, and a list of the special-value codes, if any."""
        inliers = (
            np.where(np.isin(numbers, self.outliers), np.nan, numbers) if self.outliers else numbers
        )
        if not self.categories:
            return inliers, []
        dtype = get_code_dtype(1 + len(self.categories) + N_RESERVED_CODES)
        codes, code_by_text = np.zeros(len(numbers), dtype), {}
        for code, category in enumerate(self.categories, 1):
            if isinstance(category, str):
                code_by_text[category] = code
            else:
                codes[numbers == np.float64(category)] = code  # Not rounded to a float32 batch.

        def encode_texts(values: RawValues) -> Array:
            return np.array(
                [code_by_text.get(to_label(raw_value), 0) for raw_value in values], dtype
            )

        if not code_by_text:
            return inliers, [codes]
        text_codes = _apply_to_unique_values(raw_values, encode_texts, 0)
        # A text that training could not parse stays a category, even if this version can parse it.
        return np.where(text_codes > 0, np.nan, inliers), [np.maximum(codes, text_codes)]


@dataclass(frozen=True, eq=False)
class NumberParser:
    """Transforms a column into one numeric feature, plus one for special values if it has any."""

    number_format: NumberFormat | RangeFormat
    is_count: bool = False  # If true, negative values are missing.
    special_values: SpecialValues = SpecialValues()

    def transform(self, raw_values: RawValues) -> list[FeatureValues]:
        numbers = (
            None
            if getattr(self.number_format, "has_fractions", False)
            else to_numeric_array(raw_values)
        )
        numbers = (
            _apply_to_unique_values(raw_values, self.number_format.parse_values)
            if numbers is None
            else replace_infinities(numbers)
        )
        if raw_values.dtype.kind == "m":
            numbers = numbers * getattr(self.number_format, "units_per_day", 1)
        numbers, special_codes = self.special_values.split_values(raw_values, numbers)
        if self.is_count and np.fmin.reduce(numbers, initial=0) < 0:
            numbers = np.where(numbers < 0, np.nan, numbers)
        return [numbers, *special_codes]


@dataclass(frozen=True, eq=False)
class CategoryParser:
    """Transforms a column into category codes."""

    mapping: CategoryMapping
    n_categories: int
    number_format: NumberFormat | None = None  # Set if the categories are numbers.
    # Set if the categories are exactly two numbers.
    binary_values: tuple[float, float] | None = None
    is_missing_a_category: bool = False  # If true, missing is category 0.

    def transform(self, raw_values: RawValues) -> list[FeatureValues]:
        numbers = (
            to_numeric_array(raw_values)
            if self.binary_values and len(raw_values) > MAX_UNFACTORIZED_ROWS
            else None
        )
        codes = None if numbers is None else encode_binary(numbers, *self.binary_values or ())
        return [
            _apply_to_unique_values(raw_values, self._encode_values, self.missing_code)
            if codes is None
            else codes
        ]

    @property
    def missing_code(self) -> int:
        """The code of a missing value."""
        return 0 if self.is_missing_a_category else self.n_categories

    def _encode_values(self, raw_values: RawValues) -> Array:
        reserved_codes = {MISSING: self.missing_code, UNSEEN: self.n_categories + 1}
        codes = [reserved_codes.get(code, code) for code in map(self._get_code, raw_values)]
        return np.array(codes, get_code_dtype(self.n_categories + N_RESERVED_CODES))

    def _get_code(self, raw_value: Any) -> int:
        code = self.mapping.get_code(raw_value)
        if code == UNSEEN and isinstance(raw_value, bool | np.bool_):
            # read_csv converts "True" and "False" in a batch that has no other category.
            code = self.mapping.get_code(str(raw_value))
        if self.number_format is None or not (code == UNSEEN or isinstance(raw_value, str)):
            return code
        numeric_code = self.mapping.get_code(self.number_format.parse_value(raw_value))
        return max(code, MISSING) if numeric_code == MISSING else numeric_code


@dataclass(frozen=True, eq=False)
class DateParser:
    """Transforms a column into seconds since 1970, date part codes and special-value codes."""

    date_format: dates.DateFormat
    parts: tuple[str, ...]
    special_values: SpecialValues = SpecialValues()

    def transform(self, raw_values: RawValues) -> list[FeatureValues]:
        date_format, is_datetime = self.date_format, raw_values.dtype.kind == "M"
        seconds = (
            date_format.convert_timestamps(raw_values)
            if is_datetime
            else _apply_to_unique_values(raw_values, date_format.parse_values)
        )
        seconds, special_codes = self.special_values.split_values(raw_values, seconds)
        return [
            seconds,
            *(dates.extract_date_part(name, seconds) for name in self.parts),
            *special_codes,
        ]


@dataclass(frozen=True, eq=False)
class MultiSelectParser:
    """Transforms a column into one binary feature per choice.

    A value with no known choice is unseen in all of them.
    """

    separator: str
    mapping: CategoryMapping
    n_choices: int

    def transform(self, raw_values: RawValues) -> list[FeatureValues]:
        unique_values = _factorize_exactly(raw_values)
        missing_code, unseen_code = 2, 3  # After the codes of "no" and "yes".
        indicators = np.zeros((self.n_choices, len(unique_values.values)), np.uint8)
        for value_index, raw_value in enumerate(unique_values.values):
            codes = self.mapping.get_codes(parse_labels(raw_value, self.separator) or ())
            indicators[codes[codes >= 0], value_index] = 1
            if codes.max(initial=MISSING) < 0 and raw_value not in ((), "[]"):
                indicators[:, value_index] = unseen_code if UNSEEN in codes else missing_code
        return [
            unique_values.broadcast_to_rows(choice_codes, missing_code)
            for choice_codes in indicators
        ]


@dataclass(frozen=True, eq=False)
class TextParser:
    """Transforms a column into a sparse matrix of word counts."""

    vocabulary: Vocabulary
    # Fraction of non-missing values that share no word with another row.
    no_known_word_rate: float = 0.0

    def transform(self, raw_values: RawValues) -> list[FeatureValues]:
        if len(raw_values) <= MAX_UNFACTORIZED_ROWS:
            return [self.vocabulary.transform([*map(to_document, raw_values)])]
        unique_values = _factorize_exactly(raw_values)
        return [
            self.vocabulary.transform([*map(to_document, unique_values.values), ""])[
                unique_values.inverse
            ]
        ]


@dataclass(frozen=True, eq=False)
class CountMatrixParser:
    """Treats a whole count matrix as one column."""

    n_features: int

    def transform(self, matrix: Any) -> list[FeatureValues]:
        counts = to_count_matrix(matrix)
        if counts.shape[1] != self.n_features:
            raise NbmagicError(
                f"X has {counts.shape[1]:,} features, but the model was fitted on "
                f"{self.n_features:,}. Transform the new rows with the training vectorizer."
            )
        return [counts]


ColumnParser = (
    NumberParser | CategoryParser | DateParser | MultiSelectParser | TextParser | CountMatrixParser
)


@dataclass(frozen=True, eq=False)
class ColumnEncoder:
    """The fitted transformation of one column into features, and why its family was chosen."""

    name: Hashable
    family: str
    reason: str
    features: tuple[Feature, ...] = ()  # Each includes its training frequencies.
    parser: ColumnParser | None = None
    missing_rate: float = 0.0
    is_declared: bool = False  # The user chose the family.
    patterns: ValuePatterns = ValuePatterns()  # Value formats seen in training, for SQL export.

    @property
    def special_feature(self) -> CategoricalFeature | None:
        """The feature of a numeric or date column's special values, if it has any."""
        parser, last_feature = self.parser, next(reversed(self.features), None)
        has_one = isinstance(parser, NumberParser | DateParser) and parser.special_values.categories
        return last_feature if has_one and isinstance(last_feature, CategoricalFeature) else None

    def find_unparsed_rows(self, raw_values: RawValues, values: FeatureValues) -> Array:
        """Return a mask of the non-missing rows that gave no number, category or known word."""
        feature = self.features[0]
        if isinstance(feature, TextFeature):
            is_unparsed = ~feature.has_known_words(values)
        else:
            is_unparsed = (
                values >= feature.n_value_codes
                if isinstance(feature, CategoricalFeature)
                else np.isnan(values)
            )
        if self.parser and self.special_feature:
            is_unparsed[is_unparsed] = self.parser.transform(raw_values[is_unparsed])[-1] == 0
        unique_values = UniqueValues.from_values(raw_values[is_unparsed])
        # In a text column, an empty list is missing too.
        is_text = isinstance(feature, TextFeature)
        missing_flags = (
            not to_document(raw_value) if is_text else is_missing_value(raw_value)
            for raw_value in unique_values.values
        )
        is_unparsed[is_unparsed] = ~unique_values.broadcast_to_rows(
            np.fromiter(missing_flags, bool), True
        )
        return is_unparsed


def to_numeric_array(raw_values: RawValues) -> Array | None:
    """Return a NumPy numeric array, as a view if possible, or None if the dtype is not numeric."""
    kind = raw_values.dtype.kind
    if kind == "m":
        return np.asarray(pd.TimedeltaIndex(raw_values) / pd.Timedelta(days=1))
    if kind not in "biuf":
        return None
    if not isinstance(raw_values, np.ndarray):
        if raw_values.isna().any():
            return raw_values.to_numpy(dtype=np.float64, na_value=np.nan)
        raw_values = raw_values.to_numpy(dtype=raw_values.dtype.numpy_dtype)
    if kind == "b":
        return raw_values.view(np.uint8)
    return (
        raw_values.astype(np.float64)
        if kind == "f" and raw_values.itemsize not in (4, 8)
        else raw_values
    )


def replace_infinities(numbers: Array) -> Array:
    """Replace infinities with NaN, copying only if there are any."""
    if numbers.dtype.kind == "f" and (is_infinite := np.isinf(numbers)).any():
        return np.where(is_infinite, np.nan, numbers)
    return numbers


def encode_binary(numbers: Array, low: Any, high: Any) -> Array | None:
    """Return 0 for `low`, 1 for `high` and 2 for missing, or None if any other number occurs."""
    codes = np.empty(len(numbers), np.uint8)
    for start in range(0, len(numbers), CHUNK_ROWS):
        chunk, out = numbers[start : start + CHUNK_ROWS], codes[start : start + CHUNK_ROWS]
        with np.errstate(over="ignore"):
            is_known = np.equal(chunk, high, out=out.view(bool)) ^ (chunk == low)
        if not is_known.all():
            if np.isfinite(chunk[~is_known]).any():
                return None
            out[~is_known] = 2
    return codes


def to_count_matrix(matrix: Any) -> SparseMatrix:
    """Convert a sparse or dense matrix to CSR float32, with 0 for NaN and infinity."""
    from scipy.sparse import csr_matrix

    try:
        counts = csr_matrix(matrix, dtype=np.float32)
    except (TypeError, ValueError):
        raise NbmagicError(
            "X must be a numeric count matrix of shape (n_rows, n_features); "
            f"got {type(matrix).__name__} that cannot be converted."
        ) from None
    if not (counts.has_canonical_format and np.isfinite(counts.data).all()):
        counts = counts.copy()
        counts.data[~np.isfinite(counts.data)] = 0
        counts.sum_duplicates()
    if counts.data.min(initial=0) < 0:
        raise NbmagicError(
            f"Negative values in data: a sparse matrix must contain counts; got "
            f"{counts.data.min():g}. For other numbers, pass a dense array or a DataFrame."
        )
    return counts


def _apply_to_unique_values(
    raw_values: RawValues, parse_values: Callable[[RawValues], Array], fill_value: float = np.nan
) -> Array:
    """Return one result per row, calling `parse_values` on the unique values only."""
    if len(raw_values) <= MAX_UNFACTORIZED_ROWS:
        return parse_values(raw_values)
    if isinstance(raw_values, pd.Categorical) and len(raw_values.categories) < len(raw_values):
        # Already factorized.
        unique_values = UniqueValues(raw_values.categories.to_numpy(object), raw_values.codes)
    else:
        unique_values = _factorize_exactly(raw_values)
    return unique_values.broadcast_to_rows(parse_values(unique_values.values), fill_value)


def _factorize_exactly(raw_values: RawValues) -> UniqueValues:
    """Factorize `raw_values` without merging values that compare equal but can parse differently.

    Otherwise the first of True and 1, or of one instant in two time zones, would decide for both.
    """
    unique_values = UniqueValues.from_values(raw_values)
    if raw_values.dtype != object or pd.api.types.infer_dtype(unique_values.values) == "string":
        return unique_values
    has_variants = np.fromiter(map(_has_equal_variants, unique_values.values), bool)
    if not (is_split := unique_values.broadcast_to_rows(has_variants, False)).any():
        return unique_values
    split_values = raw_values[is_split]
    variant_indices = pd.factorize(to_object_array([*map(repr, split_values)]))[0]
    variants = [*map(to_hashable, split_values[find_first_indices(variant_indices)])]
    inverse = unique_values.inverse.copy()
    inverse[is_split] = len(unique_values.values) + variant_indices
    return UniqueValues(np.append(unique_values.values, to_object_array(variants)), inverse)


def _has_equal_variants(value: Any) -> bool:
    if isinstance(value, tuple):
        return not all(isinstance(item, str) for item in value)
    return value in (0, 1) or getattr(value, "tzinfo", None) is not None
