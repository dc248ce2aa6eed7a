"""Parse dates in common formats to seconds since 1970 in the column's local time."""

import datetime as dt
import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.values import RawValues, canonicalize_value, sample_evenly, to_object_array

SECONDS_PER_DAY = 86_400
UNIX_TIME_RANGE = (6e8, 4e9)  # 1989 to 2096, in seconds.
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DATE_PARTS = {"month": MONTHS, "weekday": WEEKDAYS, "hour": tuple(f"{h:02}:00" for h in range(24))}
MAX_DAYS_PER_MONTH = 31
MAX_DATETIME_LENGTH = 90  # Characters, including a full time zone name.
DEFAULT_PIVOT_YEAR = 2049  # The two-digit year 49 means 2049, as in spreadsheets.
DATE_SAMPLE_SIZE = 2_000  # Almost always enough to determine the day/month order.
MIN_COMPACT_DATE, MAX_COMPACT_DATE = 1900_01_01, 2100_12_31
# Fewer dates in another field order are typos. More imply that the rows mix two orders.
MIN_ORDER_CONFLICTS, MIN_ORDER_CONFLICT_RATE = 5, 0.05

# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
)
_MONTH_ABBREVIATIONS = {
    name[:length]: month[:3]
    for month, names in zip(MONTHS, _MONTH_NAMES, strict=True)
    for name in names.split()
    for length in (3, 4, None)
}
_IGNORED_TOKENS = {"st", "nd", "rd", "th", "er", "of", "de", "at"} | {
    day.lower()[:length] for day in WEEKDAYS for length in (3, 4, 5, None)
}
_TIME = re.compile(
    r"(?:(?: at |[ t,]+| - |[-_:])(?P<hour>[01]?\d|2[0-4])(?=[:.h-]\d| ?[ap]\.?m)"
    r"(?:[:.h-](?P<minute>\d\d))?(?:[:.-](?P<second>\d\d(?:[.,]\d+)?))?"
    r"|(?<=^\d{8})[t_ -]?(?P<compact_time>[0-2]\d[0-5]\d(?:[0-5]\d)?))"
    r" ?(?:(?P<meridiem>[ap])\.?m\.?|uhr)? ?(?P<utc>z|utc|gmt)? ?"
    r"(?:(?P<sign>[+-])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?)?"
    r"(?: [a-z]{2,3}[tc])?(?: ?[(\[][^()\[\]]+[)\]]| [a-z]+/[a-z_/]+)?(?P<year> \d{4})?$"
)
_TIME_FIRST = re.compile(r"^(\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?),? (.*\d{4}.*)")
_DIGIT = re.compile(r"\d")
_FIELD = re.compile(r"\d+|[^\W\d_年月日년월일]+")
_DATE_CHARACTERS = re.compile(r"[\w ,./:'-]{4,40}")
_VERSION = re.compile(r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?")
_YEAR_SPAN = re.compile(r"(\d{4}) ?[-/–] ?(\d\d)")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")
# A date shape uses Y for four digits, n for one or two, b for a month name and C for 20240131. Each
# shape maps to its field order. The order of `_AMBIGUOUS_SHAPES` is inferred per column.
_FIELD_ORDER_BY_SHAPE = {
    "Ynn": "ymd",
    "Ybn": "ymd",
    "nbY": "dmy",
    "bnY": "mdy",
    "nbn": "dmy",
    "bnn": "mdy",
    "Yn": "ym",
    "nY": "my",
    "Yb": "ym",
    "bY": "my",
    "bn": "my",
    "Y": "y",
}
_AMBIGUOUS_SHAPES = ("nnY", "nnn")
_SHAPE_BY_DIGIT_COUNT = {1: "n", 2: "n", 4: "Y", 8: "C"}
_MONTH_NUMBERS = {month[:3]: str(number) for number, month in enumerate(MONTHS, 1)}
_MAX_ISO_LENGTH = len("2024-01-31 12:00:00.000000")
# The Gregorian calendar repeats every 400 years.
_CYCLE_START_YEAR, _CYCLE_YEARS, _CYCLE_DURATION = 1800, 400, np.timedelta64(146_097, "D")
_EPOCH = np.datetime64(0, "s")


@dataclass(frozen=True)
class DateFormat:
    """The date format of one column, inferred at fit."""

    field_order: str = ""  # For dates such as 01/02/03; empty if the column had none.
    # "Europe/Paris" or "UTC+05:30". Other time zones are converted to it.
    timezone: str | None = None
    pivot_year: int = DEFAULT_PIVOT_YEAR  # The latest year that two digits can denote.
    is_ambiguous: bool = False  # The values do not determine the day/month order.

    @classmethod
    def from_values(cls, raw_values: Array) -> "DateFormat":
        """Infer the date format from a column's unique raw values."""
        sample = sample_evenly(raw_values, DATE_SAMPLE_SIZE)
        date_format = cls._from_all_values(sample)
        return (
            cls._from_all_values(raw_values)
            if date_format.is_ambiguous and len(sample) < len(raw_values)
            else date_format
        )

    @classmethod
    def _from_all_values(cls, raw_values: Array) -> "DateFormat":
        datetime_parts = [
            _split_time(text)
            for raw_value in raw_values
            if not _ISO.fullmatch(text := _to_text(raw_value))
        ]
        timezones = {
            get_timezone_name(raw_value)
            for raw_value in raw_values
            if isinstance(raw_value, dt.datetime)
        }
        offsets = {offset for *_, offset in datetime_parts if not math.isnan(offset)}
        timezone = timezones.pop() if len(timezones) == 1 else None
        if timezone is None and len(offsets) == 1:
            timezone = str(dt.timezone(dt.timedelta(minutes=offsets.pop() // 60)))
        days = {day for day, *_ in datetime_parts}
        tokenized_dates = [_tokenize_date(day) for day in days]
        triples = [
            [*map(int, fields)] for shape, fields in tokenized_dates if shape in _AMBIGUOUS_SHAPES
        ]
        field_order, is_ambiguous = _infer_field_order(
            triples, has_dots=any("." in day for day in days)
        )
        years = (
            _map_fields(shape, fields, field_order).get("y", "")
            for shape, fields in tokenized_dates
        )
        return cls(
            field_order,
            timezone,
            _infer_pivot_year({int(y) for y in years if len(y) == 2}),
            is_ambiguous,
        )

    def convert_timestamps(self, timestamps: RawValues) -> Array:
        """Convert values of a datetime dtype to seconds since 1970."""
        if not isinstance(timestamps, np.ndarray):
            index = pd.DatetimeIndex(timestamps)
            if index.tz is not None:
                index = index.tz_convert(self.timezone or index.tz).tz_localize(None)
            timestamps = index.to_numpy()
        return (timestamps.astype("M8[us]") - _EPOCH) / np.timedelta64(1, "s")

    def parse_values(self, raw_values: Array) -> Array:
        """Parse raw values of any type to seconds since 1970, with NaN for non-dates."""
        is_timestamp = np.array([isinstance(value, dt.datetime) for value in raw_values], bool)
        seconds, offsets = np.full((2, len(raw_values)), np.nan)
        for mask, parse in (
            (is_timestamp, self._split_timestamps),
            (~is_timestamp, self._parse_texts),
        ):
            if mask.any():
                seconds[mask], offsets[mask] = parse(raw_values[mask])
        has_offset = ~np.isnan(seconds + offsets)
        if self.timezone is not None and has_offset.any():
            instants = ((seconds - offsets)[has_offset] * 1e6).round().astype("M8[us]")
            seconds[has_offset] = self.convert_timestamps(pd.DatetimeIndex(instants, tz="UTC"))
        return seconds

    def find_order_conflicts(self, raw_values: Array) -> Array:
        """Return a mask of the values that are dates only in another order than `field_order`."""
        # Only an ambiguous shape depends on the field order.
        shapes = (_tokenize_date(_split_time(_to_text(x))[0])[0] for x in raw_values)
        is_conflict = np.array([shape in _AMBIGUOUS_SHAPES for shape in shapes], bool)
        is_conflict[is_conflict] = np.isnan(self.parse_values(raw_values[is_conflict]))
        day_first_seconds, month_first_seconds = (
            replace(self, field_order=field_order).parse_values(raw_values[is_conflict])
            for field_order in ("dmy", "mdy")
        )
        is_conflict[is_conflict] = ~np.isnan(np.fmax(day_first_seconds, month_first_seconds))
        return is_conflict

    def _split_timestamps(self, timestamps: Array) -> tuple[Array, Array]:
        """Return the local time of each datetime, and its UTC offset or NaN, both in seconds."""
        offsets = np.array(
            [x.utcoffset().total_seconds() if x.tzinfo else np.nan for x in timestamps]
        )
        # `asm8` is in UTC if the datetime has a time zone.
        instants = np.array([pd.Timestamp(x).asm8 for x in timestamps], "M8[us]")
        return self.convert_timestamps(instants) + np.nan_to_num(offsets), offsets

    def _parse_texts(self, raw_values: Array) -> tuple[Array, Array]:
        """Return the local time of each value, and its UTC offset or NaN, both in seconds."""
        texts = to_object_array([_to_text(raw_value) for raw_value in raw_values])
        seconds, offsets = np.full((2, len(texts)), np.nan)
        is_iso = np.array([bool(_ISO.fullmatch(text)) for text in texts], dtype=bool)
        if is_iso.any():
            seconds[is_iso] = self._parse_iso([text[:_MAX_ISO_LENGTH] for text in texts[is_iso]])
        if not is_iso.all():
            days, times, offsets[~is_iso] = zip(*map(_split_time, texts[~is_iso]), strict=True)
            unique_days = list(set(days))
            day_starts = self._parse_iso([*map(self._to_iso, unique_days)])
            start_by_day = dict(zip(unique_days, day_starts, strict=True))
            seconds[~is_iso] = np.array([start_by_day[day] for day in days]) + times
        return seconds, offsets

    def _to_iso(self, day: str) -> str:
        """Return the date in ISO format, or an empty string if `day` is not a date."""
        shape, fields = _tokenize_date(day)
        if shape == "C":
            return fields[0]
        fields_by_name = _map_fields(shape, fields, self.field_order)
        if len(fields_by_name.get("y", "")) < 2:
            return ""
        year, month, day_of_month = (int(fields_by_name.get(field_name, 1)) for field_name in "ymd")
        if len(fields_by_name["y"]) == 2:
            year = self.pivot_year - (self.pivot_year - year) % 100
        return f"{year:04}-{month:02}-{day_of_month:02}"

    def _parse_iso(self, texts: Any) -> Array:
        parse = partial(pd.to_datetime, format="ISO8601", errors="coerce", cache=False)
        timestamps = parse(texts).to_numpy().astype("M8[us]")
        # pandas 2 parses only the years 1678 to 2261, so move the others into that range and back.
        indices = [x for x in np.flatnonzero(np.isnat(timestamps)) if texts[x][:4].isdecimal()]
        if indices:
            years = np.array([int(texts[index][:4]) for index in indices])
            n_cycles, years_in_cycle = np.divmod(years - _CYCLE_START_YEAR, _CYCLE_YEARS)
            moved_texts = [
                f"{_CYCLE_START_YEAR + year}{texts[index][4:]}"
                for index, year in zip(indices, years_in_cycle, strict=True)
            ]
            moved_timestamps = parse(moved_texts).to_numpy().astype("M8[us]")
            timestamps[indices] = moved_timestamps + n_cycles * _CYCLE_DURATION
        return self.convert_timestamps(timestamps)


def get_timezone_name(timestamp: dt.datetime) -> str | None:
    """Return the time zone name, or else the UTC offset, in a form that pandas accepts."""
    if timestamp.tzinfo is None:
        return None
    timezone = timestamp.tzinfo
    # Of zoneinfo, pytz and dateutil zones. The name of a fixed offset, such as PST, is no key.
    name = getattr(timezone, "key", None) or getattr(timezone, "zone", None)
    if path_match := re.search(r"(?<=zoneinfo/)[\w/+-]+", str(timezone)):
        name = path_match[0]
    return name or str(dt.timezone(timestamp.utcoffset() or dt.timedelta()))


def has_many_order_conflicts(n_conflicts: int, n_dates: int) -> bool:
    """Return whether too many of `n_dates` rows contradict the field order to be typos."""
    return n_conflicts >= max(MIN_ORDER_CONFLICTS, MIN_ORDER_CONFLICT_RATE * n_dates)


def is_date_like(value: Any) -> bool:
    """Return whether a canonical value has the shape of a date with a month and a year."""
    if not (isinstance(value, str) and _DIGIT.search(value, endpos=MAX_DATETIME_LENGTH)):
        return False
    day = _split_time(value)[0]
    shape, fields = _tokenize_date(day)
    if ":" in day and shape != "Ynn":  # 03:10:00 is a time of day, but 2024:01:31 is a date.
        return False
    if shape == "C":
        return day != value and MIN_COMPACT_DATE <= int(fields[0]) <= MAX_COMPACT_DATE
    return len(shape) > 1 and (shape in _FIELD_ORDER_BY_SHAPE or shape in _AMBIGUOUS_SHAPES)


def is_year_span(value: Any) -> bool:
    """Return whether the value denotes two consecutive years, such as 2009-10."""
    years = _YEAR_SPAN.fullmatch(str(value))
    return bool(years and (int(years[1]) + 1) % 100 == int(years[2]))


def extract_date_part(name: str, seconds: Array) -> Array:
    """Return the month, weekday or hour of each date as a category code, shape (n_rows,)."""
    is_missing = np.isnan(seconds)
    integer_seconds = np.floor(np.where(is_missing, 0, seconds)).astype(np.int64)
    if name == "month":
        elapsed_units = integer_seconds.astype("M8[s]").astype("M8[M]").astype(np.int64)
    elif name == "weekday":
        # The weekday of 1970-01-01.
        elapsed_units = integer_seconds // SECONDS_PER_DAY + WEEKDAYS.index("Thursday")
    else:
        elapsed_units = integer_seconds // 3600
    codes = (elapsed_units % len(DATE_PARTS[name])).astype(np.uint8)
    codes[is_missing] = len(DATE_PARTS[name])
    return codes


def extract_varying_parts(seconds: Array) -> dict[str, Array]:
    """Return the category codes of each date part that is not constant."""
    is_present = ~np.isnan(seconds)
    parts = {name: extract_date_part(name, seconds) for name in DATE_PARTS}
    days = sample_evenly(seconds[is_present]).astype("M8[s]").astype("M8[D]")
    if (days == days.astype("M8[M]")).all():
        del parts["weekday"]  # The dates denote months or years, so their weekday is meaningless.
    return {name: codes for name, codes in parts.items() if np.ptp(codes[is_present])}


def _infer_field_order(triples: list[list[int]], *, has_dots: bool) -> tuple[str, bool]:
    """Return the field order of dates such as 01/02/03, and whether it is ambiguous."""
    if all(first == second for first, second, _ in triples):
        return "mdy" if triples else "", False
    first_fields, second_fields, third_fields = map(set, zip(*triples, strict=True))
    if max(third_fields) <= MAX_DAYS_PER_MONTH and max(second_fields) <= len(MONTHS) < min(
        first_fields
    ):
        # The year is first if that field exceeds 31, or has far fewer unique values than the last.
        is_year_first = max(first_fields) > MAX_DAYS_PER_MONTH
        if is_year_first or len(first_fields) < len(third_fields) / 2:
            return "ymd", False
    n_day_first, n_month_first = (
        sum(triple[position] > len(MONTHS) for triple in triples) for position in (0, 1)
    )
    if n_day_first or n_month_first:
        return "dmy" if n_day_first > n_month_first else "mdy", bool(n_day_first and n_month_first)
    if {1} in (first_fields, second_fields):  # Most likely the first day of each month.
        return "dmy" if first_fields == {1} else "mdy", True
    return "dmy" if has_dots else "mdy", True


def _infer_pivot_year(short_years: set[int]) -> int:
    """Return the pivot year, the middle of the widest gap between the two-digit years.

    For example, 45 to 05 are 1945 to 2005.
    """
    years = sorted(short_years)
    if not years:
        return DEFAULT_PIVOT_YEAR
    gaps = ((next_year - year, year) for year, next_year in pairwise([*years, years[0] + 100]))
    gap, latest_year = max(gaps, key=lambda gap_and_year: gap_and_year[0])
    return DEFAULT_PIVOT_YEAR - (DEFAULT_PIVOT_YEAR - latest_year) % 100 + gap // 2


def _map_fields(shape: str, fields: list[str], field_order: str) -> dict[str, str]:
    """Return the date fields as digit strings under the keys y, m and d."""
    if shape == "nnY" and field_order == "ymd":
        return {}
    letters = field_order if shape in _AMBIGUOUS_SHAPES else _FIELD_ORDER_BY_SHAPE.get(shape, "")
    return {
        key: _MONTH_NUMBERS.get(token, token) for key, token in zip(letters, fields, strict=False)
    }


def _to_text(raw_value: Any) -> str:
    value = canonicalize_value(raw_value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def _split_time(text: str) -> tuple[str, float, float]:
    """Return the date text, the seconds since midnight, and the UTC offset in seconds or NaN."""
    if not len("1/1/24 1pm") <= len(text) < MAX_DATETIME_LENGTH:
        return text.lower(), 0.0, np.nan
    text = text.lower()
    text = text[1:-1] if text[0] == "[" and text[-1] == "]" else text
    text = _TIME_FIRST.sub(r"\2 \1", text) if ":" in text[:3] else text
    # Skip the length of the shortest date, so that no time is matched inside the date.
    time = _TIME.search(text, len("1/1/24"))
    if not time or not (
        time["year"] or len(_tokenize_date(text[: time.start()])[0]) > 2 or time["compact_time"]
    ):
        return text, 0.0, np.nan
    compact_time = time["compact_time"] or ""
    hour = int(time["hour"] or compact_time[:2])
    minute = int(time["minute"] or compact_time[2:4] or 0)
    if time["meridiem"]:
        hour = hour % 12 + 12 * (time["meridiem"] == "p")
    seconds = (
        hour * 3600
        + minute * 60
        + float((time["second"] or compact_time[4:] or "0").replace(",", "."))
    )
    offset = 0.0 if time["utc"] else np.nan
    if time["sign"]:
        offset = int(time["offset_hours"]) % 24 * 3600 + int(time["offset_minutes"] or 0) % 60 * 60
        offset *= -1 if time["sign"] == "-" else 1
    return text[: time.start()] + (time["year"] or ""), seconds, offset


@lru_cache(maxsize=DATE_SAMPLE_SIZE)
def _tokenize_date(day: str) -> tuple[str, list[str]]:
    """Return the shape of a date (see `_FIELD_ORDER_BY_SHAPE`) and its fields."""
    if not _DATE_CHARACTERS.fullmatch(day) or "_" in day or _VERSION.fullmatch(day):
        return "", []
    fields = [
        _MONTH_ABBREVIATIONS.get(token, token)
        for token in _FIELD.findall(day)
        if token not in _IGNORED_TOKENS
    ]
    shape = "".join(
        _SHAPE_BY_DIGIT_COUNT.get(len(token), "?")
        if token.isdecimal()
        else "b"
        if token in _MONTH_NUMBERS
        else "?"
        for token in fields
    )
    return shape, fields
