"""Classification of a free-text token as a person's name or a key, from its score and contexts."""

from collections.abc import Iterable, Iterator
from statistics import fmean

from nbmagic.parsing.stop_words import load_stop_words
from nbmagic.privacy.classifier import MIN_NAME_SCORE, has_contact_shape
from nbmagic.privacy.lexicon import (
    WORD_PATTERN,
    WordTag,
    get_terms,
    normalize_word,
    score_word,
)
from nbmagic.privacy.name_scores import (
    MODERATE_EVIDENCE,
    STRONG_EVIDENCE,
    UNSPACED_PATTERN,
    WEAK_EVIDENCE,
    score_unspaced_word,
)

MIN_TOKEN_SCORE = 0.0  # For the word's score plus the mean evidence of its contexts.
_DASHES = "-–—~"


def is_pii_token(word: str, texts: Iterable[str], language: str | None = "english") -> bool:
    """Return whether the lowercase `word` is a name or a key, as it is used in `texts`."""
    if sum(map(str.isdigit, word)) > 2:
        return True
    key = max(WORD_PATTERN.findall(normalize_word(word)), key=len, default="")
    if not key or word in load_stop_words(language):
        return False
    if UNSPACED_PATTERN.match(key):
        return _is_unspaced_name_part(key, texts)
    score, tags = score_word(key)
    evidence = [x for text in texts for x in _iter_context_evidence(key, text, language)]
    if len(key) <= 2:  # Li and Wu need their context; "ya" and "ah" are more frequent.
        score = min(score, -WEAK_EVIDENCE)
    if key in get_terms("common_word"):  # The name lists have Cash and Link, but few people do.
        score = min(score, -1)
    is_given_name = bool(tags & WordTag.GIVEN_NAME) and score > -1
    return score + is_given_name + fmean(evidence or [0]) >= MIN_TOKEN_SCORE


def _is_unspaced_name_part(token: str, texts: Iterable[str]) -> bool:
    """Return whether `token` may overlap a name.

    Such text is tokenized into characters and bigrams, which cross word boundaries.
    """
    if token[0] >= "\uac00":  # Korean has spaces, and attaches particles to a name.
        return max(score_unspaced_word(x).score for x in (token, token[:3])) >= MIN_NAME_SCORE
    if score_word(token).score >= -1:
        return True
    is_in_name = [
        any(
            score_unspaced_word(text[start:end]).score >= MODERATE_EVIDENCE
            for start in range(max(index - 2, 0), index + len(token))
            for end in range(max(index + 1, start + 2), start + 4)
        )
        for text in texts
        if (index := text.find(token)) >= 0
    ]
    return fmean(is_in_name or [0]) > 0.5


def _iter_context_evidence(key: str, text: str, language: str | None) -> Iterator[float]:
    """Yield, for each occurrence of `key` in `text`, the log-odds that its context adds."""
    chunks = text.split()
    is_mixed_case = not (text[1:].islower() or text.isupper())
    for index, chunk in enumerate(chunks):
        if key not in (words := _split_chunk(chunk) if key in normalize_word(chunk) else []):
            continue
        previous_chunk = chunks[index - 1] if index else "."
        previous_word = "".join(_split_chunk(previous_chunk)[-1:])
        next_word = "".join(_split_chunk("".join(chunks[index + 1 : index + 2]))[:1])
        if previous_word in get_terms("title") or has_contact_shape(chunk):
            yield 2 * STRONG_EVIDENCE
            continue
        if language == "english" and previous_word in get_terms("determiner"):
            yield -MODERATE_EVIDENCE
            continue
        neighbors = (x for x in (previous_word, next_word, *words) if x != key and len(x) > 2)
        follows_dash = chunk[0] in _DASHES or previous_chunk in _DASHES
        has_person_context = (
            previous_word in get_terms("before_person")
            or next_word in get_terms("after_person")
            or (follows_dash and not next_word)
            or any(score_word(neighbor).score > 0.5 for neighbor in neighbors)
        )
        is_capitalized = key in map(
            normalize_word, filter(str.istitle, WORD_PATTERN.findall(chunk))
        )
        # German capitalizes every noun.
        is_proper_noun = is_capitalized and previous_chunk[-1] not in ".!?" and language != "german"
        is_common_noun = is_mixed_case and not is_capitalized and not has_person_context
        yield WEAK_EVIDENCE * (has_person_context + is_proper_noun - is_common_noun)


def _split_chunk(chunk: str) -> list[str]:
    return WORD_PATTERN.findall(normalize_word(chunk))
