"""Parse numbers stored as text: "1,234.5", "1.234,5", "$1.2M", "45%", "(3)", "12 kg", "14:30"."""

import datetime as dt
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.durations import infer_duration_unit, split_duration
from nbmagic.parsing.sentinels import is_sentinel_text
from nbmagic.parsing.units import (
    ATTACHABLE_UNITS,
    CODE_SUFFIXES,
    CURRENCY_PATTERN,
    LENGTH_SUFFIXES,
    MULTIPLIERS,
    get_conversion_factor,
    normalize_currency,
    normalize_unit,
)
from nbmagic.parsing.values import (
    ONE_DAY,
    canonicalize_value,
    get_most_common,
    normalize_whitespace,
)

MAX_AMOUNT_LENGTH = 64  # Characters.
MIN_ZERO_PADDED_FRACTION = 0.05  # Rarer leading zeros are typos.
MAX_FLOAT_DIGITS = 15  # Decimal digits that a float64 represents exactly.
MIN_GROUPED_COUNT = 5  # Fewer numbers may all have three decimals at random.
MIN_INTEGER_FRACTION = 0.02  # Rarer short integers among decimals may be typos.
MIN_DURATION_FRACTION = 0.8  # Of the values with a unit. In codes such as 12D, other letters occur.

_AMOUNT = re.compile(
    rf"(?P<bound>[<>≤≥~≈]=? ?)?(?P<open>\()?(?P<sign>[+-])? ?(?P<money>{CURRENCY_PATTERN})? ?"
    r"(?P<later_sign>[+-]|\()?(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>e[+-]?\d+)?"
    rf"(?P<end>,-|-|\+)?(?:(?: (?!t\b))?(?P<multiple>{'|'.join(MULTIPLIERS)})\.?(?![^\W\d]|/))?"
    rf"(?P<gap> )?(?:(?P<later_money>{CURRENCY_PATTERN})|"
    r"(?P<unit>%|°[cf]?|/?[^\W\d_][^\d()]{0,11}))?(?P<close>\))?"
)
_DIGITS_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}' ]\d{{2,3}})*[{other}' ]\d{{3}})(?:[{mark}]\d*)?"
    )
    for mark, other in (".,", ",.")
}
_STRIP_GROUPING = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
_HOUR_OF_DAY = re.compile(r"(?:[01]?\d|2[0-3]) ?[ap]\.?m\.?")  # Such as "7 pm".
TIME_OF_DAY = re.compile(
    rf"(?=\d+:|{_HOUR_OF_DAY.pattern})(\d{{1,3}})(?::([0-5]\d)(?::([0-5]\d))?(\.\d+)?)? ?"
    r"(?:([ap])\.?m\.?)?(?: ?(?:z|utc|gmt))?"
)
_DURATION = re.compile(r"-?\d+ days?,? \+?\d+:\d\d:[\d.]+")
# Case distinguishes bits from bytes, and milliwatts from megawatts.
_CASE_SENSITIVE_UNIT = re.compile(r"(?<=[\d ])(?:[KMGT]b|m[WV])$")
_DIGIT_AND_LETTER = re.compile(r"\d ?[^\W\d]")
_ZERO_PADDED = re.compile(r"0\d+")


class Amount(NamedTuple):
    """The lexical parts of a number, before the column's `NumberFormat` interprets them."""

    digits: str
    is_negative: bool
    exponent: str  # Such as "e3".
    currency: str | None
    multiplier: str | None
    unit: str | None
    is_bound: bool  # Such as "<5" or "5+".

    @classmethod
    def from_text(cls, text: str) -> "Amount | None":
        """Split `text` into its parts, or return None if it is not an amount."""
        if not (match := _AMOUNT.fullmatch(normalize_amount_text(text))):
            return None
        has_parenthesis, unit = bool(match["open"]) or match["later_sign"] == "(", match["unit"]
        # A number with other letters attached, such as "12A", is a code.
        is_rate = match["money"] and (unit or "").startswith("/")  # Such as "$45/hr".
        if has_parenthesis != bool(match["close"]) or (
            unit and not (match["gap"] or is_rate or unit in ATTACHABLE_UNITS)
        ):
            return None
        is_negative = has_parenthesis or "-" in (match["sign"], match["later_sign"], match["end"])
        digits, exponent = match["digits"], match["power"] or ""
        currency = normalize_currency(match["money"] or match["later_money"])
        is_bound = bool(match["bound"]) or match["end"] == "+"
        unit = (
            case_sensitive_unit[0]
            if unit and (case_sensitive_unit := _CASE_SENSITIVE_UNIT.search(text))
            else normalize_unit(unit)
        )
        return cls(digits, is_negative, exponent, currency, match["multiple"], unit, is_bound)

    def to_float(self, decimal_mark: str) -> float:
        """Return the signed value without the multiplier, or NaN if the digits are invalid."""
        number = _parse_digits(self.digits, decimal_mark, self.exponent)
        return -number if self.is_negative else number


@dataclass(frozen=True)
class NumberFormat:
    """The number format of one column, inferred at fit."""

    decimal_mark: str = "."
    unit: str | None = None  # Other units are converted to it, or else parse as NaN.
    currency: str | None = None  # Other currencies parse as NaN.
    # "m" is a million and "b" a billion, not meters or a seat letter.
    has_multipliers: bool = False
    has_fractions: bool = False  # In a percentage column, 0.45 means 45%.
    is_minutes_seconds: bool = False  # "59:30" is minutes and seconds.
    # No value distinguishes the decimal mark from the thousands separator.
    is_ambiguous: bool = False
    is_duration: bool = False  # "1h15m", "45m" and "3 horas" are converted to the time unit `unit`.

    @classmethod
    def from_values(cls, raw_values: Iterable[Any]) -> "NumberFormat":
        """Infer the number format that fits most of `raw_values`."""
        values = [value for value in map(canonicalize_value, raw_values) if value is not None]
        texts = [value for value in values if isinstance(value, str)]
        amounts = [amount for amount in map(cls()._split_amount, texts) if amount]
        decimal_mark, is_ambiguous = _infer_decimal_mark([amount.digits for amount in amounts])
        if duration_unit := _infer_unit_if_durations(texts):
            return cls(decimal_mark, duration_unit, is_duration=True)
        unitless = [abs(value) for value in values if isinstance(value, int | float)]
        unitless += [
            abs(amount.to_float(decimal_mark))
            for amount in amounts
            if not (amount.unit or amount.multiplier)
        ]
        has_multipliers = _has_multipliers(amounts, texts, max(unitless, default=0))
        currency = get_most_common(
            Counter(amount.currency for amount in amounts if amount.currency)
        )
        number_format = cls(
            decimal_mark,
            currency=currency,
            has_multipliers=has_multipliers,
            is_minutes_seconds=_is_minutes_seconds(texts),
            is_ambiguous=is_ambiguous,
        )

        unit = get_most_common(Counter(filter(None, map(number_format._get_unit, amounts))))
        if not amounts and any(_DURATION.fullmatch(normalize_amount_text(text)) for text in texts):
            return replace(number_format, unit="day")
        if not amounts and any(
            TIME_OF_DAY.fullmatch(normalize_amount_text(text)) for text in texts
        ):
            return replace(number_format, unit="min" if number_format.is_minutes_seconds else "h")
        with_unit = [
            amount for amount in amounts if unit and number_format._get_unit(amount) == unit
        ]
        magnitudes = [abs(amount.to_float(decimal_mark)) for amount in with_unit]
        # "34%" next to "$35".
        if currency and with_unit and not any(amount.currency for amount in with_unit):
            is_mostly_currency = sum(bool(amount.currency) for amount in amounts) > len(with_unit)
            return (
                number_format
                if is_mostly_currency
                else replace(number_format, unit=unit, currency=None)
            )
        if magnitudes and unitless and unit == "%" and max(unitless) <= 1 < median(magnitudes):
            return replace(number_format, unit=unit, has_fractions=True)
        # "200 lb" among unitless weights of 50 to 110 does not define the column's unit.
        is_unit_rare = 0 < 2 * len(magnitudes) < len(unitless)
        if is_unit_rare and (currency or not min(unitless) <= median(magnitudes) <= max(unitless)):
            return number_format
        return replace(number_format, unit=unit)

    @property
    def units_per_day(self) -> float:
        """The length of a day in `unit`, or 1 if `unit` is not a time unit."""
        return (
            1.0
            if math.isnan(conversion_factor := get_conversion_factor("day", self.unit))
            else conversion_factor
        )

    def parse_value(self, raw_value: Any, *, allow_bounds: bool = True) -> float:
        """Parse one raw value to a float or NaN. With `allow_bounds`, "<5" and "5+" parse as 5."""
        value = canonicalize_value(raw_value)
        if value is None:
            return math.nan
        try:
            number = (
                self._parse_text(value, allow_bounds) if isinstance(value, str) else float(value)
            )
        except (OverflowError, ValueError):
            return math.nan
        if isinstance(raw_value, dt.timedelta | np.timedelta64):
            return number * self.units_per_day
        if self.has_fractions and abs(number) <= 1 and "%" not in str(value):
            return number * 100
        return number if math.isfinite(number) else math.nan

    def parse_values(self, raw_values: Iterable[Any], *, allow_bounds: bool = True) -> Array:
        return np.array(
            [self.parse_value(raw_value, allow_bounds=allow_bounds) for raw_value in raw_values],
            dtype=np.float64,
        )

    def has_other_unit(self, raw_value: Any) -> bool:
        """Return whether the value's unit or currency differs from the column's."""
        text = normalize_whitespace(raw_value) if isinstance(raw_value, str) else ""
        if not (amount := self._split_amount(text)) or not math.isnan(self._parse_duration(text)):
            return False
        return self._get_unit(amount) not in (None, self.unit) or not self._matches_currency(amount)

    def has_explicit_scale(self, raw_value: Any) -> bool:
        """Return whether the value states its scale, like "$1.2B", and so is not a typo."""
        text = normalize_whitespace(raw_value) if isinstance(raw_value, str) else ""
        if not math.isnan(self._parse_duration(text)):
            return True
        if not (amount := self._split_amount(text)):
            return bool(TIME_OF_DAY.fullmatch(normalize_amount_text(text)))
        return self.has_other_unit(raw_value) or bool(
            amount.multiplier and not self._get_unit(amount)
        )

    def _split_amount(self, text: str) -> Amount | None:
        """As `Amount.from_text`, but "7 pm" is a time unless "pm" is the column's unit."""
        amount = Amount.from_text(text)
        has_other_unit = amount and amount.unit and amount.unit != self.unit
        is_time = has_other_unit and _HOUR_OF_DAY.fullmatch(normalize_amount_text(text))
        return None if is_time else amount

    def _matches_currency(self, amount: Amount) -> bool:
        return amount.currency in (None, self.currency) or not (self.currency or self.unit)

    def _get_unit(self, amount: Amount) -> str | None:
        is_length = amount.multiplier in LENGTH_SUFFIXES and not (
            self.has_multipliers or amount.currency
        )
        return amount.multiplier if is_length else amount.unit

    def _parse_text(self, text: str, allow_bounds: bool) -> float:
        if self.decimal_mark == "." and text.replace(".", "", 1).isdecimal():
            return float(text)
        if not math.isnan(duration := self._parse_duration(text)):
            return duration
        if not (amount := self._split_amount(text)):
            return self._parse_time(normalize_amount_text(text))
        if (amount.is_bound and not allow_bounds) or not self._matches_currency(amount):
            return math.nan
        number, unit = amount.to_float(self.decimal_mark), self._get_unit(amount)
        if amount.multiplier and unit not in LENGTH_SUFFIXES:
            if amount.multiplier in CODE_SUFFIXES and not (self.has_multipliers or amount.currency):
                return math.nan
            # Round, so that 1.1k is exactly 1100.
            number = float(f"{number * MULTIPLIERS[amount.multiplier]:.15g}")
        return (
            number if unit in (None, self.unit) else number * get_conversion_factor(unit, self.unit)
        )

    def _parse_duration(self, text: str) -> float:
        """Parse a duration such as "1h15m" to `unit`. Return NaN unless `is_duration`."""
        if not self.is_duration:
            return math.nan
        text = normalize_amount_text(text)
        if not (components := split_duration(text.removeprefix("-"), self.unit)):
            return math.nan
        # Summed in seconds, so that "1h15m" and "75m" are exactly equal.
        seconds = sum(
            _parse_digits(digits, self.decimal_mark) * get_conversion_factor(unit, "s")
            for digits, unit in components
        )
        return (-seconds if text[0] == "-" else seconds) / get_conversion_factor(self.unit, "s")

    def _parse_time(self, text: str) -> float:
        """Parse a time to the column's time unit. The default is hours, or days for a duration."""
        if not (time_match := TIME_OF_DAY.fullmatch(text)):
            return (
                pd.Timedelta(text) / ONE_DAY * self.units_per_day
                if _DURATION.fullmatch(text)
                else math.nan
            )
        first_field, second_field = int(time_match[1]), int(time_match[2] or 0)
        fraction = float(time_match[4] or 0)
        if time_match[5]:
            first_field = first_field % 12 + 12 * (time_match[5] == "p")
        if time_match[3] is None and self.unit != "day":
            return first_field + (second_field + fraction) / 60
        hours = first_field + second_field / 60 + (int(time_match[3] or 0) + fraction) / 3600
        if not math.isnan(conversion_factor := get_conversion_factor("h", self.unit)):
            return hours * conversion_factor
        return hours * 60 if self.is_minutes_seconds else hours


def is_digit_code_column(values: list[Any]) -> bool:
    """Return whether the values are codes: zero-padded like "00501", or too long for a float."""
    digits = [
        str(value) for value in values if isinstance(value, str | int) and str(value).isdecimal()
    ]
    if not digits or len(digits) < len(values) / 2:
        return False
    widths = set(map(len, digits))
    n_padded = sum(bool(_ZERO_PADDED.fullmatch(value)) for value in digits)
    is_fixed_width = len(widths) == 1 and min(widths) > 2
    # A single "05" is not sufficient.
    min_padded_count = 1 if is_fixed_width else max(2, MIN_ZERO_PADDED_FRACTION * len(digits))
    return n_padded >= min_padded_count or median(map(len, digits)) > MAX_FLOAT_DIGITS


def normalize_amount_text(text: str) -> str:
    """Return `text` in lowercase ASCII forms, or "" if it exceeds `MAX_AMOUNT_LENGTH`."""
    if len(text) > MAX_AMOUNT_LENGTH:
        return ""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    return text.lower().replace("’", "'").strip("\"'")


def _parse_digits(digits: str, decimal_mark: str, exponent: str = "") -> float:
    """Return the value of `digits` such as "1,234.5", or NaN if their separators are invalid."""
    # Fall back to the other mark, since a column can mix locales.
    for mark in (decimal_mark, "," if decimal_mark == "." else "."):
        if _DIGITS_BY_DECIMAL_MARK[mark].fullmatch(digits):
            return float(digits.translate(_STRIP_GROUPING[mark]) + exponent)
    return math.nan


def _infer_unit_if_durations(texts: list[str]) -> str | None:
    """Return a time unit if `texts` are durations that are not all plain amounts, like "90 min"."""
    with_letters = [normalize_amount_text(text) for text in texts if _DIGIT_AND_LETTER.search(text)]
    unit = infer_duration_unit(with_letters)
    durations = [text for text in with_letters if unit and split_duration(text, unit)]
    if len(durations) < MIN_DURATION_FRACTION * len(with_letters):
        return None
    return unit if np.isnan(NumberFormat(unit=unit).parse_values(durations)).any() else None


def _infer_decimal_mark(numbers: list[str]) -> tuple[str, bool]:
    """Return the decimal mark, and whether it is ambiguous."""
    with_marks = [digits for digits in numbers if not digits.isdigit()]
    n_valid_points, n_valid_commas = (
        sum(bool(_DIGITS_BY_DECIMAL_MARK[mark].fullmatch(digits)) for digits in with_marks)
        for mark in ".,"
    )
    if n_valid_points != n_valid_commas:
        return "." if n_valid_points > n_valid_commas else ",", False
    if n_valid_points < len(with_marks) or not any(
        "." in digits or "," in digits for digits in with_marks
    ):
        return ".", False
    # "1.250" is most likely a decimal. But a format with three fixed decimals writes no integers,
    # and one with variable decimals no trailing zeros, so "980" beside it implies thousands.
    integers = [digits for digits in numbers if digits.isdigit() and not is_sentinel_text(digits)]
    has_integers = len(integers) >= MIN_INTEGER_FRACTION * len(with_marks) or any(
        len(digits) == len("980") for digits in integers
    )
    has_fixed_width = len(with_marks) >= MIN_GROUPED_COUNT or any(
        digits.endswith("0") for digits in with_marks
    )
    has_only_points = not any("," in digits for digits in with_marks)
    is_grouped = has_only_points and has_fixed_width and has_integers
    return "," if is_grouped else ".", True


def _has_multipliers(amounts: list[Amount], texts: list[str], max_unitless: float) -> bool:
    """Return whether suffixes such as "m" and "b" are multipliers, not lengths or code letters."""
    multipliers = {amount.multiplier for amount in amounts if amount.multiplier}
    if not multipliers or any(get_conversion_factor(amount.unit, "m") > 0 for amount in amounts):
        return False
    # A column of lengths would not contain both 10,000 and "1.2m".
    if multipliers <= LENGTH_SUFFIXES:
        return max_unitless >= 1e4 or any("M" in text and "MM" not in text for text in texts)
    if multipliers <= CODE_SUFFIXES:
        return "b" in multipliers and any(
            amount.multiplier and not amount.digits.isdigit() for amount in amounts
        )
    return True


def _is_minutes_seconds(texts: list[str]) -> bool:
    """Return whether two-field times are mm:ss rather than hh:mm."""
    time_matches = [
        time_match
        for text in texts
        if ":" in text and (time_match := TIME_OF_DAY.fullmatch(normalize_amount_text(text)))
    ]
    first_fields = [int(time_match[1]) for time_match in time_matches if time_match[3] is None]
    max_hours = max(
        (int(time_match[1]) for time_match in time_matches if time_match[3]), default=None
    )
    if not first_fields or any(time_match[5] for time_match in time_matches):
        return False
    # In "1:38.201", only seconds have a fraction.
    if any(time_match[4] and time_match[3] is None for time_match in time_matches):
        return True
    return max(first_fields) > 24 >= (max_hours or 0) or (
        max_hours is not None and max_hours < median(first_fields) / 2
    )
