"""Period labels such as "2021Q1", "Mar 2021" and "wave 3", which are ordered but are not dates."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbmagic.arrays import Array
from nbmagic.parsing.dates import MONTHS
from nbmagic.parsing.values import RawValues, UniqueValues, sample_evenly

MIN_PARSED_FRACTION = 0.9  # Of the unique values.

_YEAR = r"(?:fy|cy)?\W?(?P<year>(?:19|20)?\d\d)(?:[-/]\d\d(?:\d\d)?)?"
_SUBPERIOD = r"(?:q|h|w|wk|kw|m|p|t|s|quarter|week|month|period)\W?(?P<part>\d\d?)"
_WHOLE_PERIOD_PATTERNS = tuple(
    map(re.compile, (rf"{_YEAR}\W*{_SUBPERIOD}", rf"{_SUBPERIOD}(?:\W+|(?=fy)){_YEAR}", _YEAR))
)
_STEP = re.compile(r"[^\W\d]+\W*(\d+)")
_MONTH_PATTERN = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS).lower()
_PERIOD_COMPONENT = re.compile(
    rf"(?P<year>(?<!\d)(?:19|20)\d\d(?:[01]\d)?(?!\d))|\b(?P<part>{_MONTH_PATTERN}|q[1-4])\b"
)


@dataclass(frozen=True)
class PeriodParser:
    """Parses periods (2021Q1, Q1 2021, 2021-W05, FY21) or steps ("wave 3") to sortable numbers."""

    has_years: bool

    @classmethod
    def from_values(cls, raw_values: RawValues) -> "PeriodParser | None":
        """Return a parser that fits `raw_values`, or None if they are not periods or steps."""
        sample = sample_evenly(UniqueValues.from_values(sample_evenly(raw_values)).values)
        for parser in (cls(True), cls(False)):
            times = np.array([parser._parse_period(value) for value in sample])
            parsed = times[np.isfinite(times)]
            # Count unique times, to reject codes such as A1 and B1 that map to one step.
            if len(set(parsed)) >= max(MIN_PARSED_FRACTION * len(sample), 2):
                return parser
        return None

    def transform(self, raw_values: RawValues) -> list[Array]:
        unique_values = UniqueValues.from_values(raw_values)
        return [
            unique_values.broadcast_to_rows(
                np.array([*map(self._parse_period, unique_values.values)], float), np.nan
            )
        ]

    def _parse_period(self, value: Any) -> float:
        text = str(value).strip().lower()
        if not self.has_years:
            return float(step[1]) if (step := _STEP.fullmatch(text)) else np.nan
        for match in filter(None, (pattern.fullmatch(text) for pattern in _WHOLE_PERIOD_PATTERNS)):
            year, subperiod = int(match["year"]), int(match.groupdict().get("part", 0))
            # Only the order matters, so each subperiod adds 0.01. Two-digit years pivot as in
            # strptime.
            return (year if year > 99 else year + (2000 if year < 69 else 1900)) + subperiod / 100
        return np.nan


def parse_subperiod(value: Any) -> int:
    """Return the month, quarter, week or day number in `value`, or 0 if it has none."""
    text = str(value).strip().lower()
    if digits := re.match(r"\D*(\d\d?)(?!\d)", text):
        return int(digits[1])
    return next(
        (number for number, month in enumerate(MONTHS, 1) if text[:3] == month[:3].lower()), 0
    )


def contains_period(text: str) -> bool:
    """Return whether `text` contains a year, a month name or a quarter."""
    return bool(_PERIOD_COMPONENT.search(text.lower()))


def split_period_label(text: str) -> tuple[str, tuple[str, ...]]:
    """Return the format of a period label, and the components that identify the period."""
    text = text.lower()
    template = _PERIOD_COMPONENT.sub(lambda match: f"<{match.lastgroup}>", text)
    parts = [match["year"] or match["part"][:3] for match in _PERIOD_COMPONENT.finditer(text)]
    return re.sub(r"\d+", "0", template), (*parts, *re.findall(r"\d+", template))
