"""Conventional sentinel values, such as -999 and 9999-12-31, that mean "no measurement"."""

import re

# Unlike 999 or 9998, these are rarely valid values, so they count as sentinels without a gap test.
NEGATIVE_SENTINELS = (-99, -999, -9_999, -99_999)

_SENTINEL_NUMBER = re.compile(r"(?:-9{2,}|9{2,}[789])(?:\.0)?")
_SENTINEL_DATES = frozenset({"9999-12-31", "1900-01-01", "0000-00-00"})


def is_sentinel_number(value: float) -> bool:
    """Return whether `value` has the usual form of a sentinel, such as -99 or 9998."""
    return is_sentinel_text(f"{value:.15g}")


def is_sentinel_text(text: str) -> bool:
    """Return whether `text` is a sentinel number or date."""
    return text in _SENTINEL_DATES or bool(_SENTINEL_NUMBER.fullmatch(text))
