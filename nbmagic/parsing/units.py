"""Lowercase currencies, multipliers and units of measurement."""

import math
from functools import cache

MULTIPLIERS = {
    **dict.fromkeys(("thousand", "tsd", "k"), 1e3),
    **dict.fromkeys(("million", "mio", "mln", "mn", "mm", "m"), 1e6),
    **dict.fromkeys(("billion", "mrd", "bn", "b"), 1e9),
    "trillion": 1e12,
    "tn": 1e12,
    "t": 1e12,
    "lakh": 1e5,
    "crore": 1e7,
}
# These denote lengths or code letters, unless the column shows that they are multipliers.
LENGTH_SUFFIXES, CODE_SUFFIXES = frozenset({"m", "mm"}), frozenset({"b", "t"})
CURRENCY_PATTERN = (
    r"(?:(?:us|au|ca|nz|hk|[racs])?\$|[£¥€₹₩₽₺₪₫฿₦₱¢円元]|"
    r"usd|eur|gbp|jpy|chf|cad|aud|inr|cny|brl|sek|nok|dkk|pln|(?:rs|kr)\b\.?|zł|kč)"
)
_CURRENCY_SYMBOLS = {
    "usd": "$",
    "us$": "$",
    "eur": "€",
    "gbp": "£",
    "jpy": "¥",
    "円": "¥",
    "inr": "₹",
    "rs": "₹",
}
# One dict per dimension: space-separated aliases of a unit -> its scale.
_UNIT_SCALES: tuple[dict[str, float], ...] = (
    {"mcg ug μg": 1e-6, "mg": 1e-3, "g gram": 1, "kg kilo": 1e3}
    | {"lb pound": 453.59237, "oz": 28.349523125},
    {
        "mm": 1e-3,
        "cm": 0.01,
        "m": 1,
        "km": 1e3,
        "in inch": 0.0254,
        "ft": 0.3048,
        "mi mile": 1609.344,
    },
    {"ms": 1e-3, "s sec second": 1, "min minute": 60, "h hr hour": 3600, "day": 86_400}
    | {"week": 604_800, "month": 2_629_800, "yr year": 31_557_600},
    {"kb": 1, "mb": 1e3, "gb": 1e6, "tb": 1e9},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {"ml cc": 1, "cl": 10, "l": 1e3},
    {"km/h kph": 1, "mph": 1.609344},
)
_UNITS = {
    name: (names.split()[0], dimension, scale)
    for dimension, scales in enumerate(_UNIT_SCALES)
    for names, scale in scales.items()
    for name in names.split()
}
# Units that may follow a number without a space.
ATTACHABLE_UNITS = frozenset(
    {
        *_UNITS,
        *(name + "s" for name in _UNITS),
        "%",
        "°",
        "°c",
        "°f",
        "mah",
        "kw",
        "kwh",
        "hp",
        "px",
    }
)


@cache
def normalize_currency(text: str | None) -> str | None:
    return text and _CURRENCY_SYMBOLS.get(text.rstrip("."), text.rstrip("."))


def normalize_unit(text: str | None) -> str | None:
    """Return the canonical unit name, which is the same for "year", "years" and "yrs."."""
    if not text:
        return None
    name = text.rstrip(".").removesuffix(" old")
    name = name if name in _UNITS else name.removesuffix("s")
    return _UNITS[name][0] if name in _UNITS else name


def get_conversion_factor(source_unit: str | None, target_unit: str | None) -> float:
    """Return the factor that converts `source_unit` to `target_unit`, or NaN if there is none."""
    source, target = _UNITS.get(source_unit or ""), _UNITS.get(target_unit or "")
    return source[2] / target[2] if source and target and source[1] == target[1] else math.nan
