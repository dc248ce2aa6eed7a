"""Group keys: one column, a prefix of one, or a combination of columns."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.values import (
    MISSING_TOKENS,
    UniqueValues,
    canonicalize_value,
    get_raw_values,
    normalize_value,
    to_object_array,
)
from nbmagic.preprocessing.encoders import to_numeric_array

MISSING_KEY_HASH = np.uint64(0)
# Suffixes stripped from a row ID to get its group ID: the last part, as in P12-V3, P12V3 and
# p12_3.png; or everything after the first number, as in P12_2021-03-01.
ID_SUFFIX_PATTERNS = (
    re.compile(r"([-_/.:#][^-_/.:#]*|(?<=\d)[a-z]+\d*)(\.[a-z]{2,4})?$", re.IGNORECASE),
    re.compile(r"(?<=\d)\D.*"),
)
_MISSING_KEY_TOKENS = MISSING_TOKENS | {"none", "unknown", "anonymous", "guest"}
_INT64_LIMIT = 2.0**63


@dataclass(frozen=True)
class GroupKey:
    """The columns that identify a group. A name that is not a column refers to the index."""

    columns: tuple[Hashable, ...]
    suffix_pattern: re.Pattern[str] | None = None  # One of `ID_SUFFIX_PATTERNS`.

    def hash_rows(self, rows: pd.DataFrame) -> Array:
        """Return one hash per row, equal within a group across frames, or `MISSING_KEY_HASH`."""
        column_hashes = [
            hash_column(_get_column_or_index(rows, name), self.suffix_pattern)
            for name in self.columns
        ]
        if len(column_hashes) == 1:
            return column_hashes[0]
        return pd.util.hash_pandas_object(
            pd.DataFrame(np.transpose(column_hashes)), index=False
        ).to_numpy()


def hash_column(column: pd.Series, suffix_pattern: re.Pattern[str] | None = None) -> Array:
    """Hash the normalized values, so that AB12 equals ab12, and 12 equals 12.0 and "12"."""
    raw_values = get_raw_values(column)
    if not suffix_pattern and (numbers := to_numeric_array(raw_values)) is not None:
        return _hash_numbers(numbers)
    unique_values = UniqueValues.from_values(raw_values)
    canonical_values = list(map(canonicalize_value, unique_values.values))
    if suffix_pattern:
        canonical_values = [
            suffix_pattern.sub("", value, 1) if isinstance(value, str) else value
            for value in canonical_values
        ]
    values = to_object_array(list(map(normalize_value, canonical_values)))
    hashes = pd.util.hash_array(to_object_array(list(map(str, values))), categorize=False)
    value_types = set(map(type, values))
    for number_type in (int, float):
        if number_type not in value_types:
            continue
        indices = np.flatnonzero(
            [isinstance(value, number_type) and abs(value) < _INT64_LIMIT for value in values]
        )
        hashes[indices] = _hash_numbers(
            values[indices].astype(np.int64 if number_type is int else np.float64)
        )
    is_missing = np.array([value is None or value in _MISSING_KEY_TOKENS for value in values], bool)
    hashes[is_missing] = MISSING_KEY_HASH
    return unique_values.broadcast_to_rows(hashes, MISSING_KEY_HASH)


def assign_group_ids(hashes: Array) -> Array:
    """Return group ids from 0 in order of appearance. A row with no key is its own group."""
    codes = pd.factorize(hashes)[0]
    return pd.factorize(np.where(hashes == MISSING_KEY_HASH, -1 - np.arange(len(codes)), codes))[0]


def _hash_numbers(numbers: Array) -> Array:
    bits: Any = numbers
    # A missing value converts the integers of one partition to floats.
    if numbers.dtype.kind == "f":
        numbers = numbers.astype(np.float64)
        is_integer = (np.floor(numbers) == numbers) & (abs(numbers) < _INT64_LIMIT)
        bits = np.where(
            is_integer, np.where(is_integer, numbers, 0).astype(np.int64), numbers.view(np.int64)
        )
    hashes = pd.util.hash_array(bits.astype(np.int64)) | np.uint64(1)
    return np.where(np.isnan(numbers), MISSING_KEY_HASH, hashes)


def _get_column_or_index(rows: pd.DataFrame, name: Hashable) -> pd.Series:
    if name in rows.columns:
        return rows[name]
    return rows.index.get_level_values(name if name in rows.index.names else 0).to_series()
