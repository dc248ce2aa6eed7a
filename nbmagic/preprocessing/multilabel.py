"""Multilabel formats: lists, serialized lists, delimited strings and indicator columns."""

import ast
import re
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.parsing.ranges import RangeFormat
from nbmagic.parsing.values import (
    BOOLEAN_TOKENS,
    CONTAINER_TYPES,
    MISSING_TOKENS,
    UniqueValues,
    canonicalize_value,
    get_raw_values,
    is_boolean_set,
    is_missing_value,
    normalize_value,
    sample_evenly,
    to_hashable,
)
from nbmagic.preprocessing.categories import is_possible_class_name

LABEL_SEPARATORS = ("|", ";", ",", "/", "+", " ")
INDICATOR_TRUE, INDICATOR_FALSE, INDICATOR_MISSING = 1, 0, -1

_QUOTED_ITEM = re.compile(r"""('[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*")""")
_ITEM_SEPARATORS = re.compile(r"(?:[\s,()]|np\.str_|None|nan|null)*")
_VALID_ESCAPES = re.compile(r"""(?:[^\\]|\\[\\'"nt]|\\x[0-9a-f]{2}|\\u[0-9a-f]{4})*""")
_BRACKETS = ("[]", "()", "{}")
_CHECK_MARKS = {"x": INDICATOR_TRUE, "✓": INDICATOR_TRUE, "✔": INDICATOR_TRUE}


def contains_lists(raw_values: Array) -> bool:
    """Return whether the unique raw values are lists, or lists serialized as text."""
    sample = [
        raw_value for raw_value in sample_evenly(raw_values) if not is_missing_value(raw_value)
    ]
    if any(isinstance(raw_value, CONTAINER_TYPES) for raw_value in sample):
        return True
    lists = [
        items for raw_value in sample if (items := _parse_serialized_list(raw_value)) is not None
    ]
    if len(lists) <= len(sample) / 2 or RangeFormat.from_values([*map(canonicalize_value, sample)]):
        return False
    # In "[0-10]", "[low]" and "[10, 20]", the brackets are part of the class name.
    is_bracketed_class = {*map(len, lists)} in ({1}, {2}) and all(
        len(set(column)) == len(lists) for column in zip(*lists, strict=True)
    )
    return not is_bracketed_class or any(
        _QUOTED_ITEM.match(str(raw_value).strip(), 1) for raw_value in sample
    )


def parse_labels(raw_value: Any, separator: str | None) -> tuple[Any, ...] | None:
    """Return the labels in a raw value, or None if it is missing."""
    if isinstance(raw_value, CONTAINER_TYPES) and isinstance(
        items := to_hashable(raw_value), tuple
    ):
        return items
    if (parsed_items := _parse_serialized_list(raw_value)) is not None:
        return parsed_items
    value = canonicalize_value(raw_value)
    if value is None or (
        value != ""
        and normalize_value(value) in MISSING_TOKENS
        and not is_possible_class_name(value)
    ):
        return None
    if isinstance(raw_value, str):
        return tuple(
            label.strip() for label in (raw_value.split(separator) if separator else [raw_value])
        )
    return (raw_value,)


def infer_label_separator(raw_values: Array) -> str:
    """Return the separator whose parts recur across the unique raw values, or "" if none does."""
    texts = {
        raw_value.strip()
        for raw_value in sample_evenly(raw_values, 5_000)
        if isinstance(raw_value, str)
    }
    for separator in LABEL_SEPARATORS:
        combinations = [{part.strip() for part in text.split(separator)} - {""} for text in texts]
        part_counts = Counter(part for combination in combinations for part in combination)
        combined_parts = {
            part for combination in combinations if len(combination) > 1 for part in combination
        }
        standalone_parts = {
            part for combination in combinations if len(combination) == 1 for part in combination
        }
        if not combined_parts:
            continue
        recurrence_rate = sum(part_counts[part] > 1 for part in combined_parts) / len(
            combined_parts
        )
        if separator in "|;":
            is_separator = recurrence_rate > 0
        elif separator == ",":  # Exclude "Salem, OR" next to "Bend, OR".
            has_varying_length = len(set(map(len, combinations))) > 1
            is_separator = recurrence_rate > 0.5 and (
                has_varying_length or len(part_counts) <= len(texts)
            )
        else:  # These also occur inside ordinary names, so the parts must also occur on their own.
            is_separator = len(combined_parts & standalone_parts) >= max(
                3, 0.8 * len(combined_parts)
            )
        if is_separator:
            return separator
    return ""


def to_indicator_matrix(frame: pd.DataFrame, names: list[Hashable]) -> Array:
    """Return the `INDICATOR_*` codes of the 0/1 columns `names`, shape (n_rows, n_labels)."""
    indicators = np.empty((len(frame), len(names)), np.int8, order="F")
    for column_index, name in enumerate(names):
        unique_values = UniqueValues.from_values(get_raw_values(frame[name]))
        keys = [
            normalize_value(canonicalize_value(raw_value)) for raw_value in unique_values.values
        ]
        codes = [
            INDICATOR_MISSING
            if key is None or key in MISSING_TOKENS
            else BOOLEAN_TOKENS.get(key, _CHECK_MARKS.get(key))
            for key in keys
        ]
        if None in codes or not is_boolean_set(BOOLEAN_TOKENS.keys() & keys):
            raise NbmagicError(
                "Each column of a multilabel target must contain only 0 or 1, but "
                f"{quote_names([name])} has other values. Pass one target column at a time."
            )
        indicators[:, column_index] = unique_values.broadcast_to_rows(
            np.array(codes, np.int8), INDICATOR_MISSING
        )
    return indicators


def _parse_serialized_list(raw_value: Any) -> tuple[Any, ...] | None:
    """Parse "['a', 'b']", NumPy's "['a' 'b']" or "[a, b]"; return None for any other value."""
    if not isinstance(raw_value, str):
        return None
    text = raw_value.strip()
    if text == "set()":
        return ()
    if text[:1] + text[-1:] not in _BRACKETS:
        return None
    inner = text[1:-1]
    segments = _QUOTED_ITEM.split(inner)  # Separators alternate with quoted items.
    if _ITEM_SEPARATORS.fullmatch("".join(segments[::2])):
        return tuple(map(_strip_quotes, segments[1::2]))
    parts = inner.replace(",", " ").split()
    numbers = [normalize_value(part) for part in parts]
    if not any(isinstance(number, str) for number in numbers):
        return tuple(numbers)
    return tuple(part.strip() for part in inner.split(",")) if text[0] != "(" else None


def _strip_quotes(item: str) -> str:
    if "\\" in item and _VALID_ESCAPES.fullmatch(item):
        return str(ast.literal_eval(item.replace("\n", " ").replace("\r", " ").replace("\0", "")))
    return item[1:-1]
