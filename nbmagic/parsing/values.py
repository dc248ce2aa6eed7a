"""The unique values of a column, and the canonical and normalized forms used to compare values."""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array

# The raw values of one column: a NumPy array, or a pandas array if NumPy lacks the dtype.
RawValues = Any

# Tokens that mean missing in any column. Words such as "none" do so only in numeric and date
# columns.
MISSING_TOKENS = frozenset(
    {"", "?", "??", "???", "-", "--", "---", "–", "—", ".", "\\n", "(blank)", "(null)", "<na>"}
    | {"na", "n/a", "n.a.", "n.a", "nan", "nat", "null", "missing"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
NUMERIC_MISSING_TOKENS = MISSING_TOKENS | frozenset(
    {"none", "nil", "unknown", "unk", "undefined", "not available", "not applicable"}
    | {"no data", "n/d", "nd", "n.d.", "k.a.", "tbd", "*", "..", "...", "_", "/"}
    | {"inf", "-inf", "+inf", "infinity", "-infinity"}
)
BOOLEAN_TOKENS: dict[Hashable, int] = {
    **dict.fromkeys((0, "false", "no", "n", "f"), 0),
    **dict.fromkeys((1, "true", "yes", "y", "t"), 1),
}
CONTAINER_TYPES = (list, tuple, set, frozenset, np.ndarray)
MAX_EXACT_INTEGER = 2**53  # A float64 cannot represent every integer above this.
ONE_DAY = dt.timedelta(days=1)
INFERENCE_SAMPLE_SIZE = 400  # Unique values used to infer a column's type.

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d{1,30}(\.\d*)?", re.ASCII)
_DIGITS = re.compile(r"(\d{1,30})", re.ASCII)
_SEQUENCE_TYPES, _SCALAR_TYPES = frozenset({list, tuple}), frozenset({str, int, float})
# A single letter is a boolean only if its opposite is present: T also means no in Indonesian.
_BOOLEAN_OPPOSITES = {"y": {"n", "no"}, "n": {"y", "yes"}, "t": {"f", "false"}, "f": {"t", "true"}}


@dataclass(frozen=True, eq=False)
class UniqueValues:
    """A factorized column. Parsing the unique values is much cheaper than parsing every row."""

    values: Array  # Shape (n_unique,), object dtype, without NaN or None.
    inverse: Array  # Shape (n_rows,): indices into `values`, with -1 for missing.

    @classmethod
    def from_values(cls, raw_values: RawValues) -> "UniqueValues":
        try:
            inverse, values = pd.factorize(raw_values)
        # Lists, and some Arrow dictionaries.
        except (TypeError, NotImplementedError, OverflowError):
            inverse, values = pd.factorize(
                to_object_array([to_hashable(raw_value) for raw_value in raw_values])
            )
        if isinstance(values.dtype, pd.StringDtype):
            values = values.to_numpy(object)
        elif not isinstance(values, np.ndarray) or values.dtype.kind in "mM":
            values = pd.array(values).astype(object)
        return cls(np.asarray(values, dtype=object), inverse)

    def count_rows(self, weights: Array | None = None) -> Array:
        """Return the weighted row count of each value, shape (n_unique,)."""
        if self.inverse.min(initial=0) < 0:
            return np.bincount(self.inverse + 1, weights, len(self.values) + 1)[1:]
        return np.bincount(self.inverse, weights, len(self.values))

    def broadcast_to_rows(self, results: Array, fill_value: Any) -> Array:
        """Expand `results` from shape (n_unique,) to (n_rows,), filling the missing rows."""
        return np.append(results, np.array(fill_value, results.dtype)).take(self.inverse)


def get_raw_values(column: pd.Series) -> RawValues:
    """Return the column's raw values without copying."""
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    if isinstance(column.dtype, pd.SparseDtype):
        return np.asarray(column.array)
    return convert_ordered_dictionary(column).array


def convert_ordered_dictionary(column: pd.Series) -> pd.Series:
    """Convert an ordered Arrow dictionary to an ordered Categorical; return any other unchanged."""
    if not getattr(getattr(column.dtype, "pyarrow_dtype", None), "ordered", False):
        return column
    return column.array.__arrow_array__().to_pandas().set_axis(column.index).rename(column.name)


def iter_raw_columns(frame: pd.DataFrame) -> Iterable[RawValues]:
    """Iterate over the raw values of each column, avoiding the cost of a Series on wide frames."""
    dtypes = set(frame.dtypes.tolist())
    if frame.shape[1] > len(frame) / 10 and dtypes in (
        {np.dtype("f8")},
        {np.dtype("f4")},
        {np.dtype("i8")},
    ):
        return frame.to_numpy().T
    return (get_raw_values(column) for _, column in frame.items())


def to_object_array(items: list[Any]) -> Array:
    """Return a 1-D object array of `items`, even if they are lists."""
    return np.fromiter(items, dtype=object, count=len(items))


def sample_evenly(items: Any, sample_size: int = INFERENCE_SAMPLE_SIZE) -> Any:
    """Return about `sample_size` evenly spaced items.

    The step is odd, to cover alternating rows.
    """
    return items[:: len(items) // sample_size | 1]


def find_first_indices(cluster_ids: Array) -> Array:
    """Return the first row index of each cluster. Ids must be in order of first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(cluster_ids), prepend=-1) > 0)


def to_hashable(raw_value: Any) -> Hashable:
    """Convert a list, set or array to a tuple, and any other unhashable value to a string."""
    # Fast path.
    if type(raw_value) in _SEQUENCE_TYPES and _SCALAR_TYPES.issuperset(map(type, raw_value)):
        return tuple(raw_value)
    if isinstance(raw_value, np.ndarray):
        raw_value = raw_value.tolist()
    if isinstance(raw_value, set | frozenset):
        raw_value = sorted(raw_value, key=str)
    if isinstance(raw_value, list | tuple):
        return tuple(map(to_hashable, raw_value))
    return raw_value if isinstance(raw_value, Hashable) else str(raw_value)


def normalize_whitespace(text: str) -> str:
    """Return `text` in Unicode NFC, with whitespace collapsed and zero-width characters removed."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    if text.isprintable() and "  " not in text:  # A space is the only printable whitespace.
        return text.strip()
    return " ".join(text.split())


def canonicalize_value(raw_value: Any) -> Any:
    """Return the raw value as a str, int or float regardless of dtype, or None if it is missing."""
    if isinstance(raw_value, str):
        return normalize_whitespace(raw_value)
    if isinstance(raw_value, dt.timedelta | np.timedelta64):
        return None if pd.isna(raw_value) else pd.Timedelta(raw_value) / ONE_DAY
    if isinstance(raw_value, int | np.integer | np.bool_):
        return int(raw_value)
    if isinstance(raw_value, float | Real | Decimal):
        number = float(raw_value)
        if isinstance(raw_value, Decimal) and MAX_EXACT_INTEGER < abs(number) < 1e40:
            return int(raw_value)  # A database key, which a float would round.
        return number if math.isfinite(number) else None
    if isinstance(raw_value, bytes):
        return normalize_whitespace(raw_value.decode(errors="replace"))
    if isinstance(raw_value, CONTAINER_TYPES):
        items = to_hashable(raw_value)
        return str(list(items)) if isinstance(items, tuple) else canonicalize_value(items)
    if raw_value is None or pd.isna(raw_value) is True:
        return None
    if isinstance(raw_value, dt.date | np.datetime64):
        return str(pd.Timestamp(raw_value)).removesuffix(" 00:00:00")
    return normalize_whitespace(str(raw_value))


def normalize_value(value: Any) -> Any:
    """Casefold a canonical value, strip quotes and a final period, and parse plain numbers."""
    if not isinstance(value, str):
        return value
    text = value if value.isascii() else unicodedata.normalize("NFKC", value).replace("’", "'")
    text = text.casefold()
    if text[-1:].isalpha():  # No rule below applies.
        return text
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1].strip()
    if number := _PLAIN_NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    if text.endswith(".") and text.count(".") == 1 and text[-2:-1].isalpha():
        text = text[:-1]  # Such as "Male." or ">50K.".
    return text


def is_boolean_set(keys: Collection[Any]) -> bool:
    """Return whether the normalized values form a true/false pair, or just one of the two."""
    if not all(key in BOOLEAN_TOKENS for key in keys):
        return False
    has_opposites = all(
        _BOOLEAN_OPPOSITES[key].intersection(keys) for key in keys if key in _BOOLEAN_OPPOSITES
    )
    return len(keys) < 2 or (has_opposites and len({BOOLEAN_TOKENS[key] for key in keys}) == 2)


def to_normalized_key(raw_value: Any) -> Any:
    """Return the normalized value, or None if it is missing or is one of `MISSING_TOKENS`."""
    key = normalize_value(canonicalize_value(raw_value))
    return None if key in MISSING_TOKENS else key


def is_missing_value(raw_value: Any) -> bool:
    return to_normalized_key(raw_value) is None


def to_label(raw_value: Any) -> str:
    """Format the raw value as a category label."""
    if isinstance(raw_value, bool | np.bool_):
        return str(raw_value)
    value = canonicalize_value(raw_value)
    if not isinstance(value, float):
        return str(value)
    if abs(value) < MAX_EXACT_INTEGER:
        if value.is_integer():
            return str(int(value))
        if float(np.float32(value)) == value and len(float32_text := str(np.float32(value))) < 8:
            return float32_text  # 0.1, not 0.10000000149.
    return repr(value)


def get_natural_sort_key(value: Any) -> tuple[Any, ...]:
    """Return a sort key for a canonical value: numbers first, then text with "a2" before "a10"."""
    key = normalize_value(value)
    if not isinstance(key, str):
        return 0, key, str(value)
    parts: list[Any] = _DIGITS.split(key)
    parts[1::2] = map(int, parts[1::2])
    return 1, parts, value


def get_most_common(counts: Mapping[Any, float]) -> Any:
    """Return the key with the highest count. Tie-breaking does not depend on row order."""
    return min(counts, key=lambda key: (-counts[key], len(str(key)), str(key)), default=None)


def get_code_dtype(n_codes: int) -> np.dtype[Any]:
    """Return the smallest unsigned integer dtype that holds `n_codes` codes."""
    return np.min_scalar_type(max(n_codes - 1, 0))
