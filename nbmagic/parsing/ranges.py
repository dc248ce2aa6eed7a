"""Parse ranges such as "18-24", "$10k to $20k" and "65+" to numbers that preserve their order."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from nbmagic.arrays import Array
from nbmagic.parsing.numbers import Amount, NumberFormat, normalize_amount_text
from nbmagic.parsing.values import canonicalize_value

# Applies if no range is closed: "0", "1", "2" and "3+" work as well as categories, and longer
# scales work better as numbers.
MIN_OPEN_RANGE_VALUES, MAX_OPEN_RANGE_VALUES = 6, 12
MIN_SEASON_YEAR = 1800

_UPPER_BOUND_ONLY = re.compile(
    r"(?:[<≤]=?|under|below|(?:less|fewer) than|up to) ?(.+)|(.+) or (?:less|under)"
)
_LOWER_BOUND_ONLY = re.compile(
    r"(?:[>≥]=?|over|above|more than|at least) ?(.+)|(.+) (?:or|and|&) (?:more|over|older|above|up)"
    r"|(.+)\+(.*)"
)
_RANGE_SEPARATOR = re.compile(r" ?(?:-|—|~|\.\.) ?| (?:to|bis|à|a) |, ")
_SUFFIX = re.compile(r"(?<=\d)\D+$")


@dataclass(frozen=True)
class RangeFormat:
    """Parses a range to its midpoint or, if open, to `open_end_offset` past its bound."""

    number_format: NumberFormat
    open_end_offset: float = 0.0

    @classmethod
    def from_values(cls, values: list[Any]) -> "RangeFormat | None":
        """Infer the format, or return None unless most `values` are non-overlapping ranges."""
        bound_texts = [
            bound for value in values for bound in _split_range(value) if bound is not None
        ]
        range_format = cls(NumberFormat.from_values(bound_texts))
        parsed_bounds = [
            bounds
            for bounds in map(range_format._parse_bounds, values)
            if not math.isnan(bounds[1] - bounds[0])
        ]
        intervals = sorted(set(parsed_bounds))
        closed_intervals = [(low, high) for low, high in intervals if 0 < high - low < math.inf]
        n_points = sum(low == high for low, high in intervals)
        is_seasons = all(high == low + 1 > MIN_SEASON_YEAR for low, high in closed_intervals)
        if (
            len(intervals) < 3
            or len(parsed_bounds) <= len(values) / 2
            or n_points == len(intervals)
        ):
            return None
        if is_seasons and (
            closed_intervals or not MIN_OPEN_RANGE_VALUES <= len(intervals) <= MAX_OPEN_RANGE_VALUES
        ):
            return None
        if any(previous[1] > current[0] for previous, current in pairwise(intervals)) or any(
            low > high for low, high in intervals
        ):
            return None
        midpoints = np.unique(range_format.parse_values(values))
        return cls(range_format.number_format, float(np.nanmedian(np.diff(midpoints))) / 2)

    def parse_values(self, raw_values: Iterable[Any]) -> Array:
        low, high = (
            np.array([*map(self._parse_bounds, map(canonicalize_value, raw_values))])
            .reshape(-1, 2)
            .T
        )
        midpoints = np.where(np.isinf(low), high - self.open_end_offset, low / 2 + high / 2)
        return np.where(np.isinf(high), low + self.open_end_offset, midpoints)

    def _parse_bounds(self, value: Any) -> tuple[float, float]:
        low, high = _split_range(value)
        return (
            -math.inf if low is None else self.number_format.parse_value(low),
            math.inf if high is None else self.number_format.parse_value(high),
        )


def _split_range(value: Any) -> tuple[Any, Any]:
    """Return the unparsed lower and upper bound, with None for an open end."""
    if not isinstance(value, str):
        return (math.nan, math.nan) if value is None else (value, value)
    text = normalize_amount_text(value).strip("[]()")
    if below := _UPPER_BOUND_ONLY.fullmatch(text):
        return None, below[1] or below[2]
    if above := _LOWER_BOUND_ONLY.fullmatch(text):
        return "".join(filter(None, above.groups())), None
    for separator in _RANGE_SEPARATOR.finditer(text):
        low, high = text[: separator.start()], text[separator.end() :]
        if (first := Amount.from_text(low)) and (second := Amount.from_text(high)):
            # The suffix applies to both bounds in "10-20k" and "6-12 months", but not in "500-1k".
            is_suffix_shared = first.to_float(".") <= second.to_float(".") and low[-1].isdigit()
            return low + "".join(_SUFFIX.findall(high)) * is_suffix_shared, high
    return value, value
