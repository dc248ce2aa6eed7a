"""Merge equivalent raw values into categories and assign their codes, for columns and targets."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nbmagic.arrays import Array
from nbmagic.parsing.values import (
    BOOLEAN_TOKENS,
    MISSING_TOKENS,
    canonicalize_value,
    get_natural_sort_key,
    is_boolean_set,
    normalize_value,
    to_label,
)

MISSING, UNSEEN = -1, -2
BASE_CATEGORY_LIMIT = 1_000  # Categories that a column may keep for any number of classes.
# With few classes more categories are kept, and the models shrink the rare ones. Each category is
# one CASE branch in SQL.
MAX_CATEGORIES = 20_000
MAX_CATEGORY_ENTRIES = 200_000  # Limits n_categories * n_classes.
# Limits n_words * n_classes. A comparison uses about 400 bytes per entry.
MAX_WORD_ENTRIES = 2_000_000
POOLED_LABEL, BLANK_LABEL = "(other)", "(blank)"
MIN_CASE_VARIANT_FRACTION = 0.2  # A rarer case variant of a short code is treated as a typo.
# Turkish has a dotless and a dotted i. `casefold` keeps the former, and adds a combining dot to
# the capital of the latter.
DOTTED_I_FOLDINGS = (("ı", "i"), ("i\u0307", "i"))

# Finding code -> groups of affected values, each as {label: row count}.
ValueNotices = dict[str, list[dict[str, int]]]

# Grades ("a", "B+"), genotypes ("Aa") and symbols ("Co", "mW"), where case can be significant.
_SHORT_CODE = re.compile(r"[^\W\d]{1,2}[\d+-]?")
_UPPERCASE_CODE = re.compile(r"[A-Z]{2,5}")
_ZERO_PADDED = re.compile(r"0\d")
_REDUNDANT_INTEGER_AFFIX = re.compile(r"^\+|\.0*$")
_PANDAS_MISSING_TOKENS = frozenset({"nan", "NaN", "NaT"})
_TURKISH_LOWERCASE = str.maketrans("Iİ", "ıi")


@dataclass(frozen=True, eq=False)
class CategoryMapping:
    """Maps a raw value to its category code: by canonical value first, then by normalized value."""

    by_canonical_value: dict[Hashable, int]
    by_normalized_value: dict[Hashable, int]
    folds_dotted_i: bool = False  # If no key matches, retry after `fold_dotted_i`. Not in format 1.

    def get_code(self, raw_value: Any) -> int:
        """Return the category code, `MISSING` or `UNSEEN`."""
        value = canonicalize_value(raw_value)
        if value is None:
            return MISSING
        code = self.by_canonical_value.get(value)
        if code is not None:
            return code
        key = normalize_value(value)
        if isinstance(value, str) and isinstance(key, float) and key % 1 and value[-1] == "0":
            return UNSEEN  # "3.10" must not match "3.1".
        if self.folds_dotted_i and isinstance(key, str) and key not in self.by_normalized_value:
            key = fold_dotted_i(key)
        code = self.by_normalized_value.get(key)
        if code is not None:
            return code
        return (
            MISSING
            if key in MISSING_TOKENS
            else self.by_normalized_value.get(_round_to_float32_precision(key), UNSEEN)
        )

    def get_codes(self, raw_values: Iterable[Any]) -> Array:
        return np.fromiter(map(self.get_code, raw_values), np.intp)

    def map_codes(self, new_codes: Array) -> "CategoryMapping":
        """Return a copy with each code replaced by `new_codes[code]`."""
        codes = new_codes.tolist()
        by_canonical_value, by_normalized_value = (
            {key: codes[code] for key, code in table.items()}
            for table in (self.by_canonical_value, self.by_normalized_value)
        )
        return replace(
            self, by_canonical_value=by_canonical_value, by_normalized_value=by_normalized_value
        )


@dataclass(frozen=True, eq=False)
class MergedCategories:
    """Unique raw values merged into categories, in natural sort order."""

    mapping: CategoryMapping
    codes: Array  # Shape (n_unique,): the category of each input value.
    representatives: list[Any]  # The most frequent raw value of each category, unmodified.
    counts: Array
    notices: ValueNotices = field(default_factory=dict)


def count_by_label(raw_values: Iterable[Any], row_counts: Iterable[float]) -> dict[str, int]:
    """Return the row count of each value's label, in descending order of count."""
    label_counts: dict[str, int] = defaultdict(int)
    for raw_value, count in zip(raw_values, row_counts, strict=True):
        label_counts[raw_value if isinstance(raw_value, str) else to_label(raw_value)] += int(count)
    return dict(sorted(label_counts.items(), key=lambda item: (-item[1], item[0])))


def merge_categories(
    raw_values: Array,
    counts: Array,
    row_counts: Array | None = None,
    *,
    is_declared: bool = False,
    is_target: bool = False,
) -> MergedCategories:
    """Merge unique `raw_values` into categories.

    `counts` are weighted and `row_counts` are not. With `is_declared`, only whitespace and accents
    are normalized. With `is_target`, fewer tokens count as missing.
    """
    values, weights = [canonicalize_value(raw_value) for raw_value in raw_values], counts.tolist()
    indices_by_key: dict[Any, list[int]] = defaultdict(list)
    for index, key in enumerate(_normalize_values(values)):
        if key is not None:
            indices_by_key[key].append(index)
    missing_tokens = (
        indices_by_key.keys() & {""}
        if is_declared
        else _find_missing_tokens(indices_by_key, values, is_target=is_target)
    )
    missing_indices = [index for key in missing_tokens for index in indices_by_key.pop(key)]
    is_boolean = is_boolean_set(indices_by_key)
    ignore_case = is_boolean or _is_case_insensitive(indices_by_key, values)

    indices_by_category: dict[Any, list[int]] = defaultdict(list)
    for key, indices in indices_by_key.items():
        variants = [values[index] for index in indices]
        if is_declared:
            variant_keys = [*map(to_label, variants)]
        elif is_boolean or len(indices) == 1:
            variant_keys = [
                variant if is_boolean and _ZERO_PADDED.match(str(variant)) else ""
                for variant in variants
            ]
        else:
            variant_keys = _split_variants(
                key, variants, [weights[index] for index in indices], ignore_case
            )
        for index, variant_key in zip(indices, variant_keys, strict=True):
            indices_by_category[BOOLEAN_TOKENS[key] if is_boolean else key, variant_key].append(
                index
            )

    categories = []
    for (key, _), category_indices in indices_by_category.items():
        representative = category_indices[0]
        if len(category_indices) > 1:
            representative = min(
                category_indices,
                key=lambda index: (
                    -weights[index],
                    len(str(raw_values[index])),
                    str(raw_values[index]),
                ),
            )
        sort_key = (
            (key, get_natural_sort_key(values[representative]))
            if is_boolean
            else get_natural_sort_key(values[representative])
        )
        categories.append(
            (
                sort_key,
                key,
                category_indices,
                representative,
                sum(map(weights.__getitem__, category_indices)),
            )
        )
    categories.sort(key=lambda category: category[0])

    codes = [MISSING] * len(raw_values)
    by_canonical_value: dict[Hashable, int] = {}
    by_normalized_value: dict[Hashable, int] = {}
    representatives_by_key = defaultdict(list)
    for code, (_, key, category_indices, representative, total) in enumerate(categories):
        representatives_by_key[key].append(representative)
        for index in category_indices:
            codes[index] = by_canonical_value[values[index]] = code
        if key not in by_normalized_value or total > categories[by_normalized_value[key]][-1]:
            by_normalized_value[key] = code
    if is_boolean:
        by_normalized_value = {
            token: by_normalized_value[boolean]
            for token, boolean in BOOLEAN_TOKENS.items()
            if boolean in by_normalized_value
        }
    for key, code in list(by_normalized_value.items()):
        alias = fold_dotted_i(key) if isinstance(key, str) else _round_to_float32_precision(key)
        by_normalized_value.setdefault(alias, code)

    case_variants = [
        index_group
        for key, index_group in representatives_by_key.items()
        if isinstance(key, str) and len(index_group) > 1
    ]
    indices_by_notice = {
        "markers": [missing_indices] if missing_indices else [],
        "spellings": [
            category_indices
            for _, _, category_indices, _, _ in categories
            if len(category_indices) > 1
        ],
        "letter_case": [] if is_declared else case_variants,
    }
    notice_counts = counts if row_counts is None else row_counts
    notices = {
        kind: [
            count_by_label(raw_values[index_group], notice_counts[index_group])
            for index_group in groups
        ]
        for kind, groups in indices_by_notice.items()
        if groups
    }
    representatives = [raw_values[category[3]] for category in categories]
    totals = np.array([category[4] for category in categories])
    mapping = CategoryMapping(by_canonical_value, by_normalized_value, folds_dotted_i=True)
    return MergedCategories(
        mapping, np.array(codes, dtype=np.intp), representatives, totals, notices
    )


def is_possible_class_name(text: str) -> bool:
    """Return whether a missing-value token can be a class, like "missing" next to "delivered"."""
    return text.isalpha() and text not in _PANDAS_MISSING_TOKENS


def fold_dotted_i(key: str) -> str:
    """Return the normalized `key` with every form of the letter i as "i"."""
    if not key.isascii():
        for form, folded in DOTTED_I_FOLDINGS:
            key = key.replace(form, folded)
    return key


def _normalize_values(values: list[Any]) -> list[Any]:
    """Normalize canonical values, by Turkish rules where a case variant has a Turkish-only i.

    An uppercase word then merges with its dotless lowercase form, and two lowercase words that
    differ only in the dot stay distinct.
    """
    keys = [*map(normalize_value, values)]
    turkish_keys = {
        normalize_value(value.translate(_TURKISH_LOWERCASE))
        for value in values
        if isinstance(value, str) and ("ı" in value or "İ" in value)
    }
    for index, value in enumerate(values if turkish_keys else ()):
        if isinstance(value, str):
            turkish_key = normalize_value(value.translate(_TURKISH_LOWERCASE))
            keys[index] = turkish_key if turkish_key in turkish_keys else keys[index]
    return keys


def _find_missing_tokens(
    indices_by_key: dict[Any, list[int]], values: list[Any], *, is_target: bool
) -> set[str]:
    """Return the keys of `indices_by_key` that mean missing in this column."""
    missing_tokens = {key for key in MISSING_TOKENS if key in indices_by_key}
    if not missing_tokens:
        return missing_tokens
    other_values = {
        key: values[indices[0]]
        for key, indices in indices_by_key.items()
        if key not in missing_tokens
    }
    if "+" in indices_by_key or "++" in indices_by_key:
        missing_tokens -= {"-", "--", "---"}
    words = [value for key, value in other_values.items() if isinstance(key, str)]
    if words and not is_boolean_set(other_values):
        # Among short codes, NA is Namibia, North America or sodium.
        n_codes = sum(len(word) == 2 or bool(_UPPERCASE_CODE.fullmatch(word)) for word in words)
        if n_codes > max(1, len(other_values) / 2):
            missing_tokens.discard("na")
        if is_target:
            missing_tokens = {
                key
                for key in missing_tokens
                if not is_possible_class_name(values[indices_by_key[key][0]])
            }
    return (
        missing_tokens & {""}
        if is_target and len(indices_by_key) - len(missing_tokens) < 2
        else missing_tokens
    )


def _is_case_insensitive(indices_by_key: dict[Any, list[int]], values: list[Any]) -> bool:
    """Return whether case is noise in this column: "NNW" with "nnw" implies that "N" equals "n"."""
    n_lowercase = 0
    for key, indices in indices_by_key.items():
        variants = {values[index] for index in indices}
        if isinstance(key, str) and len(variants) > 1:
            # "ny", but not the genotype "aa".
            has_two_letters = key.isalpha() and len(set(key)) == 2
            is_word = (has_two_letters and {key, key.title()} == variants) or (
                key == "no" and "yes" in indices_by_key
            )
            if is_word or not _SHORT_CODE.fullmatch(key):
                return True
            n_lowercase += has_two_letters and key in variants
    return n_lowercase > 1 or indices_by_key.keys() <= {"m", "f"}


def _split_variants(
    key: Any, variants: list[Any], weights: list[float], ignore_case: bool
) -> list[str]:
    """Return one key per variant of a normalized value. Variants with equal keys are merged."""
    # Merge "1" with "1.0", but not "3.1" with "3.10" or "1" with "01".
    if not isinstance(key, str):
        return [
            _REDUNDANT_INTEGER_AFFIX.sub("", to_label(variant).strip("\"'")) for variant in variants
        ]
    if ignore_case:
        return [""] * len(variants)
    frequencies: dict[str, float] = defaultdict(float)
    for variant, weight in zip(variants, weights, strict=True):
        frequencies[variant.strip("\"'.")] += weight / (sum(weights) or 1)
    most_frequent = max(sorted(frequencies), key=frequencies.__getitem__)
    has_mixed_case = not all(variant.islower() or variant.isupper() for variant in frequencies)
    names = [variant.strip("\"'.") for variant in variants]
    return [
        name if has_mixed_case or frequencies[name] >= MIN_CASE_VARIANT_FRACTION else most_frequent
        for name in names
    ]


def _round_to_float32_precision(key: Any) -> Any:
    """Round a non-integer float to 6 digits, so that it matches after a float32 round trip."""
    return float(f"{key:.6g}") if isinstance(key, float) and not key.is_integer() else key
