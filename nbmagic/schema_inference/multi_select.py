"""Detection of multi-select columns, with values such as "Email, Chat" and "1,4"."""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np

from nbmagic.arrays import Array
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.values import canonicalize_value, is_missing_value, normalize_value
from nbmagic.preprocessing.multilabel import parse_labels

MAX_CHOICES = 60  # Each choice becomes a feature. More are modeled better as text.
MAX_VALUE_LENGTH = 500  # In characters. Longer values are prose and are not split.
MIN_RECURRING_FRACTION = 0.8  # Of all selections. The remainder may be write-in responses.
MIN_ASCENDING_LISTS = 5  # Fewer lists, such as "1,5" and "2,5", may be ascending at random.


def infer_separator(unique_values: Array) -> str | None:
    """Return the separator if `unique_values` are combinations of a few choices, else None."""
    sample = [
        value
        for value in unique_values
        if len(str(value)) < MAX_VALUE_LENGTH and not is_missing_value(value)
    ]
    if len(sample) < len(unique_values) / 2:
        return None
    joined = "".join(map(str, sample))
    # Space is a candidate only if all values are digits.
    candidates = "|;\n,+/" + " " * joined.replace(" ", "").isdecimal()
    return next(
        (
            separator
            for separator in candidates
            if separator in joined and _is_multi_select(sample, separator)
        ),
        None,
    )


def _is_multi_select(sample: list[Any], separator: str) -> bool:
    """Return whether splitting `sample` at `separator` gives combinations of recurring choices."""
    selections = (parse_labels(value, separator) or () for value in sample)
    lists = {
        tuple(key for item in items if (key := normalize_value(canonicalize_value(item))) != "")
        for items in selections
    }
    combinations = set(map(frozenset, lists))
    choice_counts = Counter(choice for combination in combinations for choice in combination)
    choices = {choice for choice, count in choice_counts.items() if count > 1}
    is_recurring = (
        sum(choice_counts[choice] for choice in choices)
        >= MIN_RECURRING_FRACTION * choice_counts.total()
    )
    if not (is_recurring and 1 < len(choices) <= min(MAX_CHOICES, len(combinations) / 1.25)):
        return False
    # Reject "Salem, OR", whose parts have fixed positions, and "1,1", which repeats a part.
    position_independent = {x[0] for x in lists if x} & {choice for x in lists for choice in x[1:]}
    if len(position_independent) < min(2, len(choices) - 1) or any(
        len(set(x)) < len(x) for x in lists
    ):
        return False
    multi_item_lists = [items for items in lists if len(items) > 1]
    is_numeric = not any(isinstance(choice, str) for choice in choices)
    # Always two parts: may be a route, or the teams of a match.
    if separator not in ",;" and {*map(len, lists)} == {2}:
        return len(combinations) == len(lists) and not is_numeric
    if separator == "," and not np.isnan(NumberFormat(",").parse_values(sample)).any():
        is_ascending = is_numeric and all(
            a < b for items in multi_item_lists for a, b in pairwise(items)
        )
        # Otherwise the comma is a decimal separator.
        return is_ascending and len(multi_item_lists) >= MIN_ASCENDING_LISTS
    return separator not in "+/" or not is_numeric
