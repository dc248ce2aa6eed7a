"""The word model: the log-odds that a word is a person's name. See NOTICE for its sources.

tools/make_lexicon.py scores the words of its sources. Any other word is scored by a logistic
regression on its character n-grams. Words are stored as a hash table, so loading parses nothing.
"""

import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Sequence
from enum import IntFlag, auto
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

MODEL_FILE_NAME = "words.npz"
N_NGRAM_BUCKETS, MAX_NGRAM_LENGTH = 2**18, 4
SCORE_UNIT = 1 / 16  # Scores and weights are stored as int8 multiples of this.
MIN_SCORE, MAX_SCORE = -3.0, 4.0
MIN_NGRAM_SCORE, MAX_NGRAM_SCORE = -2.5, 1.75  # Spelling is weaker evidence than a list.

# Letters, with the vowel signs of Indic scripts and Thai, which `\w` lacks.
WORD_PATTERN = re.compile(r"(?:[^\W\d_]|[\u0900-\u0963\u0970-\u0dff\u0e31-\u0e4e])+")
_OPTIONAL_MARKS = re.compile(r"[\u0307\u0591-\u05c7\u064b-\u0652]")  # İ's dot; vowel points
_ACCENTS = re.compile(r"[\u0300-\u036f]")
_STROKED_LETTERS = str.maketrans("ıłđø", "ildo")


class WordTag(IntFlag):
    """The source lists that contain a word."""

    NAME = auto()
    GIVEN_NAME = auto()
    PLACE = auto()
    OCCUPATION = auto()
    THING = auto()  # A brand, color, month, weekday or nationality.
    ENGLISH = auto()  # A common word, and so not a compound to split.


class WordScore(NamedTuple):
    score: float
    tags: WordTag


def normalize_word(word: str) -> str:
    if word.isascii():
        return word.lower()
    return _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKC", word).casefold())


def strip_accents(word: str) -> str:
    decomposed = unicodedata.normalize("NFD", word.translate(_STROKED_LETTERS))
    return unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed))


def hash_word(word: str) -> int:
    return zlib.crc32(word.encode(errors="replace"))


def hash_ngrams(word: str) -> list[int]:
    """Return the bucket of each character n-gram of `word`, its boundaries included."""
    code_points, buckets = [*map(ord, f"<{word}>")], []
    for start, first in enumerate(code_points):
        # A Han or Hangul character means different things in words of two and of three characters.
        state = len(code_points) if first >= 0x3400 else 0
        for code_point in code_points[start : start + MAX_NGRAM_LENGTH]:
            state = (state * 31 + code_point) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF
            buckets.append((state >> 40) % N_NGRAM_BUCKETS)
    return buckets


def score_ngrams(word: str, weights: Sequence[int]) -> float:
    score = sum(map(weights.__getitem__, hash_ngrams(word))) * SCORE_UNIT
    return min(max(score, MIN_NGRAM_SCORE), MAX_NGRAM_SCORE)


@lru_cache(16_384)
def look_up_word(word: str) -> WordScore | None:
    """Return the stored score of a normalized word, or of a phrase without its spaces."""
    model, (bucket, remainder) = _load_model(), divmod(hash_word(word), 2**16)
    start, end = model["offsets"][bucket : bucket + 2].tolist()
    remainders = model["remainders"][start:end].tolist()
    if remainder not in remainders:
        return None
    index = start + remainders.index(remainder)
    return WordScore(model["scores"][index] * SCORE_UNIT, WordTag(model["tags"][index]))


@lru_cache(16_384)
def score_word(word: str) -> WordScore:
    """Return the score of a normalized word: the stored one, or else that of its n-grams."""
    return look_up_word(word) or WordScore(score_ngrams(word, _load_model()["weights"]), WordTag(0))


def has_tag(word: str, tag: WordTag) -> bool:
    entry = look_up_word(word)
    return bool(entry and entry.tags & tag)


def get_terms(meaning: str) -> set[str]:
    """Return the normalized words that terms.txt lists under `meaning`."""
    return _load_terms()[meaning]


@cache
def _load_terms() -> dict[str, set[str]]:
    terms = defaultdict(set)
    text = normalize_word(files(__name__).joinpath("terms.txt").read_text("utf-8"))
    for line in f"{text}\n{strip_accents(text)}".splitlines():
        if line and not line.startswith("#"):
            meaning, words = line.split(":")
            terms[meaning].update(words.replace("_", "").split())
    return dict(terms)


@cache
def _load_model() -> dict[str, memoryview]:
    """Return the arrays as memory views, whose single items are faster to read than NumPy's."""
    with files(__name__).joinpath(MODEL_FILE_NAME).open("rb") as file, np.load(file) as arrays:
        return {name: array.data for name, array in arrays.items()}
