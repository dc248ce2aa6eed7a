"""The digit patterns of a column's numbers or dates, with 9 for any digit, for SQL export."""

import datetime as dt
import re
import string
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from nbmagic.arrays import Array
from nbmagic.parsing.values import canonicalize_value, normalize_whitespace

MAX_PATTERNS = 500  # Dates with month names, weekday names and a time need 400.
MAX_UNPARSEABLE_LETTERS = 8  # A longer unparseable value may be a note that contains PII.

_COMMON_WHITESPACE = re.compile("[ \t\n\r\xa0]+")
_DIGITS_TO_NINES = str.maketrans(string.digits, "9" * len(string.digits))


@dataclass(frozen=True)
class ValuePatterns:
    """The patterns seen in training, from which the SQL export generates its parsing rules."""

    parseable: tuple[str, ...] = ()  # Such as "$9,999.99".
    unparseable: tuple[str, ...] = ()  # Such as "99A": contains digits but parses as missing.
    # Every training value is a number, missing, a category or matches one of the patterns.
    is_complete: bool = True

    @classmethod
    def from_values(
        cls, raw_values: Array, numbers: Array, categories: Collection[object]
    ) -> "ValuePatterns":
        """Collect patterns from unique raw values, their parsed numbers and the text categories."""
        is_unparsed = np.isnan(numbers)
        parseable = {*map(to_digit_pattern, extract_strings(raw_values[~is_unparsed]))}
        unparsed_patterns = {
            to_digit_pattern(raw_value)
            for raw_value in extract_strings(raw_values[is_unparsed])
            if normalize_whitespace(raw_value) not in categories
        }
        unparseable = {pattern for pattern in unparsed_patterns if "9" in pattern}
        if (
            len(parseable) + len(unparseable) > MAX_PATTERNS
            or any(
                sum(map(str.isalpha, pattern)) > MAX_UNPARSEABLE_LETTERS for pattern in unparseable
            )
            or any(isinstance(raw_value, dt.timedelta) for raw_value in raw_values[:1])
        ):
            return cls(is_complete=False)
        return cls(tuple(sorted(parseable)), tuple(sorted(unparseable)))

    @classmethod
    def from_categories(cls, raw_values: Array) -> "ValuePatterns":
        """Collect the literal values whose normalization does more than collapse whitespace."""
        texts = (
            raw_value
            for raw_value in raw_values
            if isinstance(raw_value, str) and not (raw_value.isascii() and raw_value.isprintable())
        )
        irregular_texts = sorted(
            raw_value
            for raw_value in texts
            if normalize_whitespace(raw_value) != _COMMON_WHITESPACE.sub(" ", raw_value).strip(" ")
        )
        # Each database formats durations and time zones differently.
        is_dialect_dependent = any(
            isinstance(raw_value, dt.timedelta) or getattr(raw_value, "tzinfo", None)
            for raw_value in raw_values[:1]
        )
        return (
            cls(is_complete=False)
            if is_dialect_dependent or len(irregular_texts) > MAX_PATTERNS
            else cls(tuple(irregular_texts))
        )


def to_digit_pattern(text: str) -> str:
    return text.translate(_DIGITS_TO_NINES)


def extract_strings(raw_values: Iterable[object]) -> list[str]:
    """Return the non-numeric values as the strings that a database would store."""
    values = (
        raw_value if isinstance(raw_value, str) else canonicalize_value(raw_value)
        for raw_value in raw_values
    )
    return [value for value in values if isinstance(value, str)]
