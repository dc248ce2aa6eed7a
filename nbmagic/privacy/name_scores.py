"""The log-odds that one value contains a person's name, from its words' scores and their order."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from nbmagic.preprocessing.vocabulary import UNSPACED_SCRIPTS
from nbmagic.privacy.lexicon import (
    MAX_SCORE,
    MIN_SCORE,
    WORD_PATTERN,
    WordScore,
    WordTag,
    get_terms,
    has_tag,
    look_up_word,
    normalize_word,
    score_word,
)

# The evidence of a word's context, in log-odds.
STRONG_EVIDENCE, MODERATE_EVIDENCE, WEAK_EVIDENCE = 5.0, 3.0, 1.5
ABBREVIATION_SCORE = -0.5  # JS may be initials, but UA is an airline.
MAX_ABBREVIATION_LENGTH = 3
MAX_PHRASE_WORDS = 3  # Of a place or brand.
MAX_VALUE_LENGTH = 200  # Bounds the time for prose.
MAX_HAN_NAME_LENGTH, MAX_SEGMENT_LENGTH = 3, 10  # In characters of an unspaced script.
PROPER_NOUN_TAGS = WordTag.PLACE | WordTag.THING

UNSPACED_PATTERN = re.compile(f"[{UNSPACED_SCRIPTS}\uac00-\ud7a3]")  # Korean names have no space.
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_WORD_WITH_PREFIX = re.compile(f"(.*?)({WORD_PATTERN.pattern})", re.DOTALL)
_INITIALS = re.compile(r"([^\W\d_a-z]\. ?){2,3}")
_NAME_SEPARATOR = re.compile(r"[.,_・·]?\s*")


class Word(NamedTuple):
    """One word of a value."""

    text: str
    key: str  # Normalized.
    separator: str  # The characters before the word.
    score: float
    tags: WordTag

    @property
    def may_be_name(self) -> bool:
        """True for Stone and Quuxley, and false for Office."""
        return self.score > (MIN_SCORE if self.tags & WordTag.NAME else -WEAK_EVIDENCE)


@lru_cache(8_192)
def split_value(text: str) -> tuple[Word, ...]:
    """Split `text` into scored words. A place or brand of several words is one word."""
    matches = _WORD_WITH_PREFIX.findall(_CAMEL_CASE_BOUNDARY.sub(" ", text[:MAX_VALUE_LENGTH]))
    keys = [normalize_word(word) for _, word in matches]
    words: list[Word] = []
    index = 0
    while index < len(keys):
        (separator, word), key, end = matches[index], keys[index], index + 1
        for phrase_end in range(min(index + MAX_PHRASE_WORDS, len(keys)), end, -1):
            phrase = "".join(keys[index:phrase_end])
            if min(map(len, keys[index:phrase_end])) > 1 and has_tag(phrase, PROPER_NOUN_TAGS):
                tags = score_word(phrase).tags & PROPER_NOUN_TAGS
                words.append(Word(word, phrase, separator, MIN_SCORE, tags))
                end = phrase_end
                break
        else:
            if UNSPACED_PATTERN.match(key):
                for segment in iter_segments(key):
                    words.append(Word(segment, segment, separator, *score_unspaced_word(segment)))
                    separator = ""
            elif key not in get_terms("particle") or not words:
                words.append(Word(word, key, separator, *_score_spaced_word(word, key)))
        index = end
    return tuple(words)


@lru_cache(8_192)
def score_value(text: str, excluded_tags: WordTag, *, needs_given_name: bool = False) -> float:
    """Return the score of the most name-like word of `text`, with its context.

    A word with one of `excluded_tags` is a name only in a full name or after a title. With
    `needs_given_name`, so is a surname.
    """
    if _INITIALS.fullmatch(text):
        return ABBREVIATION_SCORE
    words, best_score = split_value(text), MIN_SCORE
    is_mixed_case = text != text.lower() and text != text.upper()
    has_lowercase_word = any(word.text.islower() for word in words)
    for index, word in enumerate(words):
        previous, following = words[index - 1 : index], words[index + 1 : index + 2]
        is_given = bool(word.tags & WordTag.GIVEN_NAME)
        is_lowercase = is_mixed_case and word.text.islower()
        evidence = -WEAK_EVIDENCE * (len(words) > 1)
        is_unlisted_name = not word.tags and word.score > 0
        # "Waiting on Mark", "South - Mark"
        if previous and word.text.istitle() and (is_given or is_unlisted_name):
            is_isolated = not _NAME_SEPARATOR.fullmatch(word.separator) and not following
            evidence = MODERATE_EVIDENCE if has_lowercase_word or is_isolated else evidence
        is_possessive = any(x.key == "s" and x.separator in ("'", "’") for x in following)
        if is_possessive and word.score > -1:
            evidence = MODERATE_EVIDENCE
        score = word.score + evidence - WEAK_EVIDENCE * is_lowercase
        if word.tags & excluded_tags or (needs_given_name and not is_given):
            score = min(score, -WEAK_EVIDENCE)
        if previous and not is_lowercase and _NAME_SEPARATOR.fullmatch(word.separator):
            pair = (*previous, word)
            other_scores = [x.score for x in pair if not x.tags & excluded_tags]
            # Among places, Victoria Mall is one too, but Victoria Okafor is not.
            if len(other_scores) == 2 or max(other_scores, default=0) > 0.5 or _is_title(pair[0]):
                score = max(score, _score_pair(pair[0], word, needs_given_name))
        best_score = max(best_score, score)
    return min(best_score, MAX_SCORE)


def has_full_name(text: str) -> bool:
    """Return whether `text` has a title or a listed given name, followed by a listed surname."""
    return any(
        (_is_title(first) or (first.tags & WordTag.GIVEN_NAME and first.score > -1))
        and second.tags & WordTag.NAME
        and second.score > 0
        and not second.tags & WordTag.THING  # Heather Gray is a color.
        and _NAME_SEPARATOR.fullmatch(second.separator)
        for first, second in pairwise(split_value(text))
    )


def is_login(word: Word) -> bool:
    """Return whether `word` is a listed name with an initial at either end: jdoe, smithj."""
    if word.text.istitle() or word.tags & (WordTag.ENGLISH | PROPER_NOUN_TAGS):
        return False
    entries = filter(None, map(look_up_word, (word.key[1:], word.key[:-1])))
    return len(word.key) > 2 and any(x.tags & WordTag.NAME and x.score > MIN_SCORE for x in entries)


def iter_segments(run: str) -> Iterator[str]:
    """Split unspaced text at its longest listed words. The characters between them stay joined."""
    if len(run) <= MAX_HAN_NAME_LENGTH:
        yield run
        return
    start = index = 0
    while index < len(run):
        ends = range(min(index + MAX_SEGMENT_LENGTH, len(run)), index + 1, -1)
        # Short sequences of kana or Thai letters match a listed word by chance.
        min_length = 2 if run[index] >= "\u3400" else 3
        end = next((x for x in ends if x - index >= min_length and look_up_word(run[index:x])), 0)
        if end:
            yield from filter(None, (run[start:index], run[index:end]))
            start = end
        index = end or index + 1
    yield from filter(None, [run[start:]])


def score_unspaced_word(word: str) -> WordScore:
    """Score a word, which may be a surname joined to a given name or an honorific."""
    if entry := look_up_word(word):
        # Nearly every character is somebody's name.
        return entry if len(word) > 1 else WordScore(min(entry.score, 0), entry.tags)
    score = score_word(word).score
    for index in (1, 2):
        surname, rest = word[:index], word[index:]
        if rest and has_tag(surname, WordTag.NAME):
            if rest in get_terms("honorific"):
                return WordScore(MAX_SCORE, WordTag.NAME)
            if score > 1 and score_word(surname).score > -WEAK_EVIDENCE:
                return WordScore(score + WEAK_EVIDENCE, WordTag.NAME | WordTag.GIVEN_NAME)
    return WordScore(score, WordTag(0))


def _score_spaced_word(word: str, key: str) -> WordScore:
    score, tags = score_word(key)
    if key in get_terms("placeholder") or key in get_terms("title"):
        return WordScore(MIN_SCORE, WordTag(0))
    is_abbreviation = word.isupper() and len(word) <= MAX_ABBREVIATION_LENGTH
    if is_abbreviation and len(word) < MAX_ABBREVIATION_LENGTH:
        return WordScore(ABBREVIATION_SCORE, WordTag(0))
    if is_abbreviation:  # TOM, or ITA for Italy.
        is_name = tags & WordTag.NAME and score > 0
        return WordScore(min(score, WEAK_EVIDENCE) if is_name else ABBREVIATION_SCORE, tags)
    if len(word) <= 2 and word.islower():
        return WordScore(MIN_SCORE, WordTag(0))
    if len(key) > 4 and not word.istitle() and not look_up_word(key):  # A login, such as jsmith.
        surname = score_word(key[1:])
        if surname.tags & WordTag.NAME and surname.score > 0:
            return WordScore(max(score, 0) + WEAK_EVIDENCE, WordTag.NAME)
        score = max(score, surname.score - 1)
    return WordScore(score, tags)


def _is_title(word: Word) -> bool:
    return word.key in get_terms("title")


def _score_pair(first: Word, second: Word, needs_given_name: bool) -> float:
    """Score adjacent words as a title and name, an initial and name, or a full name."""
    if _is_title(first) and (second.may_be_name or first.text.istitle()):
        return second.score + STRONG_EVIDENCE if second.separator else MIN_SCORE
    if second.key in get_terms("honorific") and first.tags & WordTag.NAME:
        return first.score + STRONG_EVIDENCE
    for initial, name in ((first, second), (second, first)):
        if len(initial.text) == 1 and initial.text.isascii() | initial.text.isupper():
            is_punctuated = second.separator[:1] in (".", ",")
            evidence = STRONG_EVIDENCE if is_punctuated else 0.0
            is_surname = name.may_be_name or (name.text.istitle() and not name.tags)
            return name.score + evidence if len(name.text) > 2 and is_surname else MIN_SCORE
    if (
        first.tags & WordTag.GIVEN_NAME
        and first.score > 0
        and second.text.istitle()
        and not second.tags
    ):
        return first.score + MODERATE_EVIDENCE  # An unlisted surname.
    if not (first.may_be_name and second.may_be_name):
        return MIN_SCORE
    given_name = second if second.separator.startswith(",") else first
    is_listed = (first.tags & second.tags) & WordTag.NAME
    if is_listed and given_name.tags & WordTag.GIVEN_NAME:
        return first.score + second.score + STRONG_EVIDENCE - 1
    if needs_given_name and not (first.tags | second.tags) & WordTag.GIVEN_NAME:
        return MIN_SCORE
    return first.score + second.score + WEAK_EVIDENCE
