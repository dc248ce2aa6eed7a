"""Inference of a string column's type: free text, identifier or nested values."""

import re
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.values import (
    UniqueValues,
    sample_evenly,
    to_normalized_key,
    to_object_array,
)
from nbmagic.preprocessing.categories import BASE_CATEGORY_LIMIT
from nbmagic.preprocessing.encoders import ColumnEncoder
from nbmagic.preprocessing.vocabulary import UNSPACED_SCRIPTS
from nbmagic.schema_inference import identifiers
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.schema_inference.encoder_builder import EncoderBuilder

MAX_NESTED_CATEGORIES = 10  # Up to this many unique dicts or lists are categories.
MIN_SENTENCE_WORDS, MIN_PHRASE_WORDS = 6, 1.8  # Mean words per value. Category names are shorter.
MAX_SENTENCE_CATEGORIES = 30  # Allows for the fixed responses of a form.
# Above this unique ratio, phrases are more informative as tokens than as categories.
MIN_PHRASE_UNIQUE_RATIO = 0.5
MAX_NORMALIZED_KEYS = 50_000  # Normalization takes about a microsecond per key.
# Most person names have at most five capitalized words.
MAX_PERSON_NAME_WORDS, MIN_PERSON_NAME_FRACTION = 5, 0.85
CHARACTERS_PER_WORD = 2  # For scripts written without spaces.

_NESTED = re.compile(r"\{[^:]*:|\[[-+\d\[({].*\]$", re.DOTALL)
_COMPOUND = re.compile(r"[\d.]{1,4}(?: ?[/x×] ?[\d.]{1,4}){1,2}(?: ?[a-zA-Z]{1,4})?")
_STRING_LIST = re.compile(r"\[['\"].*\]$", re.DOTALL)
_SPACED_WORD = re.compile(r"(?<!\S)[^\s\w]*[^\W\d_]")
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
_TITLE_WORDS = frozenset({"the", "a", "an", "of", "and", "in", "to", "for", "my", "on", "&"})


def try_text_or_identifier(
    builder: EncoderBuilder, unique_values: UniqueValues, sample: list[Any]
) -> ColumnEncoder | None:
    """Return an encoder for free text, an identifier or nested values; None for categories."""
    texts = [str(value) for value in sample if value != "[]"]
    if len(texts) < 2:
        return None
    name, n_values = builder.name, len(unique_values.values)
    missing_fraction = float(np.mean(unique_values.inverse < 0))
    if (
        not builder.is_requested
        and n_values > MAX_NESTED_CATEGORIES
        and _compute_match_fraction(_NESTED, texts) > 0.5
    ):
        return builder.exclude_column("nested", "holds dicts or lists of numbers", missing_fraction)
    if _compute_match_fraction(_STRING_LIST, texts) > 0.5:
        return builder.build_text(unique_values, "lists of words")
    mean_word_count = fmean(map(_count_words, sample_evenly(texts, 100)))
    if mean_word_count >= MIN_SENTENCE_WORDS and n_values > MAX_SENTENCE_CATEGORIES:
        return builder.build_text(unique_values)
    n_non_missing = len(unique_values.inverse) * (1 - missing_fraction)
    if (
        mean_word_count < MIN_PHRASE_WORDS
        and n_values * identifiers.MAX_MEAN_DUPLICATES < n_non_missing
    ):
        return None

    value_indices = _factorize_normalized(unique_values)
    hint = ColumnNameHint.from_name(name)
    may_be_person_names = mean_word_count < MIN_SENTENCE_WORDS and not hint.has_title_word
    has_person_name_header = may_be_person_names and hint.has_name_word
    is_person_names = has_person_name_header or (
        may_be_person_names and fmean(map(_is_person_name, texts)) >= MIN_PERSON_NAME_FRACTION
    )
    if mean_word_count >= MIN_PHRASE_WORDS and not is_person_names and not hint.is_key:
        # A few sentences that each occur once are text too, despite the low cardinality.
        is_all_unique = value_indices.max() + 1 == np.count_nonzero(value_indices >= 0)
        is_text = (
            is_all_unique and mean_word_count > MIN_PHRASE_WORDS + 1
        ) or n_values > BASE_CATEGORY_LIMIT
        is_text = is_text or identifiers.is_mostly_unique(
            name, value_indices, builder.frame, MIN_PHRASE_UNIQUE_RATIO
        )
        return builder.build_text(unique_values) if is_text else None
    min_unique_ratio = (
        identifiers.MIN_NAMED_UNIQUE_RATIO
        if has_person_name_header
        else identifiers.MIN_UNIQUE_RATIO
    )
    if not identifiers.is_mostly_unique(name, value_indices, builder.frame, min_unique_ratio):
        return None
    if not builder.is_requested and _compute_match_fraction(_COMPOUND, texts) > 0.5:
        return builder.exclude_column(
            "compound", "holds two or three numbers in a cell", missing_fraction
        )
    if not builder.is_requested:
        value_description = "a name" if is_person_names else "a value"
        return builder.exclude_column(
            "identifier", f"has {value_description} of its own in most rows", missing_fraction
        )
    return (
        builder.build_text(unique_values, "names") if mean_word_count >= MIN_PHRASE_WORDS else None
    )


def has_string_lists(sample: list[Any]) -> bool:
    """Return whether any value is the text of a list of strings, such as "['a', 'b']"."""
    return _compute_match_fraction(_STRING_LIST, sample) > 0


def _factorize_normalized(unique_values: UniqueValues) -> Array:
    """Return the index of each row's normalized value, or -1 if missing. Shape (n_rows,).

    Repeats of "?" must not mask uniqueness, and extra whitespace must not mask repeats.
    """
    keys = unique_values.values.copy()
    should_normalize = (unique_values.count_rows() > 1) | (len(keys) <= MAX_NORMALIZED_KEYS)
    keys[should_normalize] = to_object_array([*map(to_normalized_key, keys[should_normalize])])
    return unique_values.broadcast_to_rows(pd.factorize(keys)[0], -1)


def _compute_match_fraction(pattern: re.Pattern[str], values: list[Any]) -> float:
    return sum(bool(pattern.match(str(value))) for value in values) / max(len(values), 1)


def _is_person_name(text: str) -> bool:
    words = text.split()
    is_capitalized = all(word.lstrip("(\"'")[:1].isupper() for word in (words[0], words[-1]))
    is_not_title = _TITLE_WORDS.isdisjoint(text.lower().split()) and not text.isupper()
    return 1 < len(words) <= MAX_PERSON_NAME_WORDS and is_capitalized and is_not_title


def _count_words(text: str) -> float:
    """Estimate the word count of the first 400 characters, also for scripts without spaces."""
    text = text[:400]
    n_unspaced_characters = 0 if text.isascii() else len(_UNSPACED.findall(text))
    return max(len(_SPACED_WORD.findall(text)), n_unspaced_characters / CHARACTERS_PER_WORD)
