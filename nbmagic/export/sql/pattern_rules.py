"""Rules that compute a value from the digits of a pattern such as "(9,999.99)" or "99-Jul-99".

The rules are derived by probing the column's Python parser, so SQL needs no second parser.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from nbmagic.parsing.dates import MONTHS, SECONDS_PER_DAY, DateFormat
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.values import to_object_array
from nbmagic.preprocessing.features import to_date

MAX_INTEGER_DIGITS = 12  # In amounts larger than those seen in training.
MAX_DURATION_DIGITS = 4  # In the first component of a duration.
# Any engine's CAST parses these.
CASTABLE_PATTERN = re.compile(r" *[+-]?(9+\.?9*|\.9+)([eE][+-]?9+)? *")

_AMOUNT = re.compile(r"([^9]*)(9+(?:[.,'’\s]9+)*)([^9]*)")
_INTEGER_PART = re.compile(r"9+(?:([.,'’\s])999(?!9))*")
_DIGIT_RUNS = re.compile(r"(?P<fraction>(?<=:99[.,])9+)|9+")
_DIGIT_PAIRS = re.compile(
    r"(?P<fraction>(?<=:99[.,])9+)|(?P<century>(?<!9)99(?=99(?:9{4,})?(?!9)))|99?"
)
_MONTH_NAME = re.compile(rf"(?<![a-z])({'|'.join(f'{x}|{x[:3]}' for x in MONTHS)})(?![a-z])", re.I)
_SHORT_DIGIT_RUN = re.compile(r"(?<![9:])(?<!:99[.,])99?(?!9)")
_MERIDIEM = re.compile(r"9 ?[ap]\.?m", re.I)
_NOON_HOUR, _TIME_FIELD_LIMITS = 12, (24, 25, 60)
# A digit pair belongs to the first component whose bound, in days, covers its unit step.
_COMPONENT_BY_MAX_DAYS = (
    (0.9, "value"),
    (1, "day"),
    (31, "month"),
    (366, "year"),
    (math.inf, "century"),
)
# Time and zone patterns that databases produce when they cast a timestamp to text.
_TIME_PATTERNS = ("99:99", "99:99:99", *(f"99:99:99.{'9' * n}" for n in range(1, 10)))
_ZONE_PATTERNS = ("", "Z", " Z", "+99", "-99", "+99:99", "-99:99", " +9999", " -9999")


class PatternField(NamedTuple):
    """Adds `scale` times its digits, or `scale` itself if `width` is None, to `component`."""

    # year, month, day or value; or a flag: has_short_year or has_utc_offset.
    component: str
    scale: float
    start: int = 0
    width: int | None = None  # If <= 0, the field's end relative to the end of the string.
    separators: str = ""  # Characters to remove from the digits.
    scale_if_leading_zero: float | None = None  # In "0,125" the comma is not a thousands separator.
    limit: int | None = None  # Digits >= `limit` make the entire value missing.
    is_12_hour: bool = False  # 12 am is hour 0.


PatternRule = tuple[PatternField, ...]  # Empty for a pattern that parses as missing.
ParseFunction = Callable[[str], float]


def derive_number_rules(
    number_format: NumberFormat, patterns: Iterable[str]
) -> dict[str, PatternRule]:
    """Return the rules for `patterns` and their other magnitudes, omitting patterns with none."""
    parse = replace(number_format, has_fractions=False).parse_value
    rules = {
        pattern: _derive_amount_rule(pattern, parse) or _derive_linear_rule(pattern, parse)
        for pattern in _expand_amount_patterns(patterns)
    }
    return {pattern: rule for pattern, rule in rules.items() if rule}


@lru_cache(maxsize=32)
def derive_date_rules(date_format: DateFormat, patterns: tuple[str, ...]) -> dict[str, PatternRule]:
    """Return the rules for `patterns`, their variants on other days, and database timestamps."""
    timestamp_patterns = product(["9999-99-99"], " T", _TIME_PATTERNS, _ZONE_PATTERNS)
    all_patterns = sorted(
        {
            *_expand_date_patterns(patterns),
            *map("".join, timestamp_patterns),
            "9999-99-99",
            "99999999",
        }
    )
    texts = [text for pattern in all_patterns for text in _iter_probe_strings(pattern)]
    utc_format, offset_format = (
        replace(date_format, timezone=date_format.timezone and x) for x in ("UTC", "UTC+01:00")
    )
    seconds = dict(
        zip(texts, utc_format.parse_values(to_object_array(texts)).tolist(), strict=True)
    )
    offset_seconds = offset_format.parse_values(
        to_object_array([_fill_pattern(pattern, _DIGIT_PAIRS) for pattern in all_patterns])
    )
    rules = {
        x: _derive_date_rule(x, seconds.__getitem__, offset_value)
        for x, offset_value in zip(all_patterns, offset_seconds, strict=True)
    }
    rules["99999999.9"] = rules["99999999"]  # From a float column.
    return {pattern: rule for pattern, rule in rules.items() if rule}


def _derive_amount_rule(pattern: str, parse: ParseFunction) -> PatternRule:
    if not (match := _AMOUNT.fullmatch(pattern)):
        return ()
    prefix, digits, suffix = match.groups()
    text, n_digits = digits.replace("9", "1"), digits.count("9")
    scale = parse(prefix + text + suffix) / int("1" * n_digits)
    # "3pm" is not three times "1pm". NaN is not close to anything.
    tripled = parse(prefix + text.replace("1", "3") + suffix)
    if not math.isclose(tripled, scale * int("3" * n_digits)):
        return ()
    zero_scale = (
        parse(f"{prefix}0{text[1:]}{suffix}") / int("1" * (n_digits - 1)) if n_digits > 1 else scale
    )
    scale, zero_scale = (float(f"{value:.14g}") for value in (scale, zero_scale))
    separators = "".join(sorted({*digits} - {"9"}))
    scale_if_leading_zero = (
        None if zero_scale == scale else 0.0 if math.isnan(zero_scale) else zero_scale
    )
    return (
        PatternField("value", scale, len(prefix), -len(suffix), separators, scale_if_leading_zero),
    )


def _derive_linear_rule(pattern: str, parse: ParseFunction) -> PatternRule:
    """Return the rule of a pattern that is linear in its digit runs, like "9:99" or "9h99m"."""
    text = _fill_pattern(pattern, _DIGIT_RUNS)
    if math.isnan(base_value := parse(text)):
        return ()
    fields = [_derive_field(text, run, parse) for run in _DIGIT_RUNS.finditer(pattern)]
    total_scale = sum(field.scale for field in fields)
    # `text` has 1 in every run and no other digits, so this adds 2 to every run.
    if not math.isclose(parse(text.replace("1", "3")), base_value + 2 * total_scale):
        return ()
    return (*fields, PatternField("value", round(base_value - total_scale, 9)))


def _derive_date_rule(
    pattern: str, parse: ParseFunction, seconds_in_other_zone: float
) -> PatternRule:
    text = _fill_pattern(pattern, _DIGIT_PAIRS)
    if math.isnan(base_value := parse(text)):
        return ()
    fields: list[PatternField] = []
    for run in _DIGIT_PAIRS.finditer(pattern):
        field = _derive_field(text, run, parse)
        if math.isnan(field.scale):
            return ()
        component = next(
            name for days, name in _COMPONENT_BY_MAX_DAYS if field.scale <= days * SECONDS_PER_DAY
        )
        if component == "value":
            base_value -= field.scale * (20 if run.lastgroup == "century" else 1)
            fields.append(field)
        elif fields and fields[-1].component == "century":
            fields[-1] = PatternField("year", 1, fields[-1].start, len("9999"))
        else:
            fields.append(PatternField(component, 1, field.start, field.width))
    # The remainder comes from words, such as "Jul" and "pm", or is implicit.
    by_component = {field.component: field for field in fields}
    year = by_component["year"]
    if "month" not in by_component:
        fields.append(PatternField("month", to_date(base_value).month))
    flags = {
        "day": "day" not in by_component,
        "has_short_year": year.width == len("99"),
        "has_utc_offset": seconds_in_other_zone != parse(text),
    }
    fields += [
        PatternField("value", round(base_value) % SECONDS_PER_DAY),
        *map(PatternField, flags, flags.values()),
    ]
    return tuple(field for field in fields if field.scale)


def _derive_field(base_text: str, run: re.Match[str], parse: ParseFunction) -> PatternField:
    """Derive a field's scale and limit by changing the digits of `run` in `base_text`."""

    def measure_change(digits: int) -> float:
        return parse(_replace_digits(base_text, run, digits)) - parse(base_text)

    width, scale = len(run[0]), measure_change(21 if run.lastgroup == "century" else 2)
    # Too small to measure in a float of about 10**9 seconds.
    if run.lastgroup == "fraction" and run.re is _DIGIT_PAIRS:
        return PatternField("value", 10.0**-width, run.start(), width)
    if width != len("99") or run.lastgroup:
        return PatternField("value", scale, run.start(), width)
    limit = next(
        (candidate for candidate in _TIME_FIELD_LIMITS if math.isnan(measure_change(candidate))),
        None,
    )
    return PatternField(
        "value",
        scale,
        run.start(),
        width,
        limit=limit,
        is_12_hour=measure_change(_NOON_HOUR) * scale < 0,
    )


def _fill_pattern(pattern: str, runs: re.Pattern[str]) -> str:
    """Set each digit run to 1, which is a valid month, day or time."""
    return runs.sub(lambda x: "20" if x.lastgroup == "century" else "1".zfill(len(x[0])), pattern)


def _replace_digits(text: str, run: re.Match[str], digits: int) -> str:
    return text[: run.start()] + str(digits).zfill(len(run[0])) + text[run.end() :]


def _iter_probe_strings(pattern: str) -> Iterator[str]:
    yield (base_text := _fill_pattern(pattern, _DIGIT_PAIRS))
    for run in _DIGIT_PAIRS.finditer(pattern):
        limit_probes = (
            (_NOON_HOUR, *_TIME_FIELD_LIMITS)
            if len(run[0]) == len("99") and not run.lastgroup
            else ()
        )
        for digits in (21 if run.lastgroup == "century" else 2, *limit_probes):
            yield _replace_digits(base_text, run, digits)


def _expand_amount_patterns(patterns: Iterable[str]) -> list[str]:
    variants, styles = set(), set()
    for pattern in list_trimmed_variants(patterns):
        variants.add(pattern)
        if (match := _AMOUNT.fullmatch(pattern)) and (
            integer_part := _INTEGER_PART.match(match[2])
        ):
            styles.add((match[1], integer_part[1] or "", match[2][integer_part.end() :] + match[3]))
        else:
            variants.update(_iter_duration_variants(pattern))
            # The formats of a TIME column.
            variants.update(("99:99:99", "99:99:99.999999") if ":" in pattern else ())
    separators = {separator for _, separator, _ in styles} | {"", ",", "."}
    for (prefix, _, suffix), separator, n_digits in product(
        styles, separators, range(1, MAX_INTEGER_DIGITS + 1)
    ):
        variants.add(prefix + f"{10**n_digits - 1:,}".replace(",", separator) + suffix)
    return sorted(variants)


def _expand_date_patterns(patterns: Iterable[str]) -> set[str]:
    variants = {
        variant
        for pattern in list_trimmed_variants(patterns)
        for variant in _iter_width_variants(pattern)
    }
    for pattern in [*variants]:
        if name := _MONTH_NAME.search(pattern):
            convert_case = (
                str.upper if name[0].isupper() else str.lower if name[0].islower() else str
            )
            names = (convert_case(month[: 3 if len(name[0]) == 3 else None]) for month in MONTHS)
            variants.update(pattern.replace(name[0], month_name, 1) for month_name in names)
    return variants


def _iter_duration_variants(pattern: str) -> Iterator[str]:
    """Yield the width variants, also with a wider first component: "100h5m" after "2h15m"."""
    for variant in _iter_width_variants(pattern):
        yield variant
        if not _MERIDIEM.search(variant):
            for n_digits in range(1, MAX_DURATION_DIGITS + 1):
                yield re.sub("9+", "9" * n_digits, variant, count=1)


def _iter_width_variants(pattern: str) -> Iterator[str]:
    """Yield one- and two-digit variants: training may have had only 1/5/2024 or 10/15/2024."""
    first, *others = _SHORT_DIGIT_RUN.split(pattern, 3)
    for runs in product(("9", "99"), repeat=len(others)):
        yield first + "".join(map(str.__add__, runs, others))


def list_trimmed_variants(texts: Iterable[str]) -> set[str]:
    """Return each possible result of TRIM: some engines remove only ASCII spaces."""
    return {variant for text in texts for variant in (text.strip(" "), text.strip())}
