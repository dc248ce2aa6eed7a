"""Formatting of numbers and names for display."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

MAX_NAME_LENGTH = 60
# Control characters, lone surrogates (invalid in UTF-8), and bidirectional overrides.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


def replace_unprintable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text)


def format_name(value: object, max_length: int = MAX_NAME_LENGTH) -> str:
    """Format a user-supplied name. Long names often share a prefix, so the middle is truncated."""
    text = " ".join(replace_unprintable(str(value)).split()) or "(blank)"
    if len(text) > max_length:
        text = f"{text[: max_length * 2 // 3]}…{text[-(max_length // 3) + 1 :]}"
    # Isolate right-to-left text, or adjacent numbers and commas would be reordered too.
    return f"\u2068{text}\u2069" if _RIGHT_TO_LEFT.search(text) else text


def format_unique_names(values: Iterable[object], max_length: int = MAX_NAME_LENGTH) -> list[str]:
    """Format several names so that the results are unique, preserving the parts that differ."""
    texts = [" ".join(str(value).split()) for value in values]
    names = [format_name(text, max_length) for text in texts]
    for indices in _find_collisions(names):
        group = [texts[index] for index in indices]
        common_prefix = "".join(
            x[0] for x in takewhile(lambda x: len({*x}) == 1, zip(*group, strict=False))
        )
        start = len(common_prefix.rpartition(" ")[0]) or len(common_prefix)
        for index in indices if len({*group}) > 1 else ():
            suffix = texts[index][start:].strip()
            truncated = suffix[: max_length * 2 // 3] + "…" * (len(suffix) > max_length * 2 // 3)
            names[index] = format_name(
                f"{texts[index][: max_length // 3 - 2]}…{truncated}", max_length
            )
    for indices in _find_collisions(names):
        for ordinal, index in enumerate(indices, 1):
            names[index] += f" ({ordinal})"
    return names


def _find_collisions(names: list[str]) -> list[list[int]]:
    """Return the index lists of the names that occur more than once."""
    indices = defaultdict(list)
    for index, item in enumerate(names):
        indices[item].append(index)
    return [item for item in indices.values() if len(item) > 1]


def measure_longest_word(text: str) -> int:
    """Return the length of the longest segment.

    Tables wrap names only at spaces and underscores.
    """
    return max(map(len, re.split(r"\s|(?<=_)", text)))


def quote_name(value: object) -> str:
    return f"“{format_name(value)}”"


def join_items(items: Iterable[str], max_items: int = 8) -> str:
    """Join `items` as "a, b and c", replacing those after `max_items` with their count."""
    items = list(items)
    if len(items) > max_items + 1:
        items[max_items:] = [f"{len(items) - max_items:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_plural(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_per_100(proportion: float) -> str:
    """Format `proportion` * 100 as an integer, with a decimal if it would round to 0 or 100."""
    if 0 < proportion < 0.0095:
        return f"{max(proportion * 100, 0.1):.1f}"
    if 0.9905 < proportion < 1 - 1e-12:
        return f"{min(proportion * 100, 99.9):.1f}"
    return f"{proportion * 100:.0f}"


def format_percent(proportion: float) -> str:
    if math.isnan(proportion):
        return "–"
    if 0 < proportion < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 < proportion < 1 - 1e-12 else f"{format_per_100(proportion)}%"


def format_approximate_percent(proportion: float) -> str:
    """Format `proportion` for use in a sentence, such as "about 12%" or "under 0.1%"."""
    text = format_percent(proportion)
    return {"<": "under ", ">": "over "}.get(text[0], "about ") + text.lstrip("<>")


def format_relative_change(fraction: float) -> str:
    """Format `fraction` as a signed percentage with two significant digits, such as "+12%"."""
    return ("−" if fraction < 0 else "+") + format_number(float(f"{abs(fraction) * 100:.2g}")) + "%"


def format_amount(value: float) -> str:
    """Format `value` with three significant digits, or as an integer from 100 up."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else format_number(float(f"{value:.3g}"))


def format_score(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:z.3f}"


def format_count(value: float) -> str:
    """Format a row count, which is fractional if rows are weighted."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def format_css_percent(proportion: float) -> str:
    """Format `proportion` as a CSS percentage, clipped to [0, 100]."""
    return f"{round(min(float(proportion), 1) * 100, 1) if proportion > 0 else 0:g}%"


def format_number(value: float, *, grouped: bool = False) -> str:
    """Format an already rounded `value`.

    Unless `grouped`, four digits get no comma, as in years.
    """
    magnitude = abs(value)
    if magnitude >= 1e15 or 0 < magnitude < 1e-4:
        return f"{value:.12g}"
    return f"{value + 0.0:{',' if grouped or magnitude >= 10_000 else ''}.15g}"


def format_tick(value: float) -> str:
    """Format an axis tick, abbreviating large values with k, M, B or T."""
    for magnitude, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(magnitude, 1e4) <= abs(value) < 1e15:
            return f"{value / magnitude:.12g}{suffix}"
    return format_number(value)


def format_ratio(ratio: float) -> str:
    return "100+" if ratio >= 100 else f"{ratio:.0f}" if ratio >= 9.95 else f"{ratio:.1f}"
