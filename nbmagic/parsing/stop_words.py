"""Stop words and negations by language, and the test that keeps discriminative stop words."""

from functools import cache
from typing import Any

import numpy as np
from stop_words import AVAILABLE_LANGUAGES, get_stop_words

from nbmagic.arrays import Array

# Longer lists contain words such as "good" and "free", so only their shortest words are used.
MAX_TRUSTED_LIST_SIZE, MAX_UNTRUSTED_WORD_LENGTH = 350, 3
# A word below both limits is too rare to test against the labels, and is cheap to keep.
MIN_DOCUMENT_COUNT, MIN_DOCUMENT_FRACTION = 10, 0.6
# False positives are so rare at this threshold that the selection does not bias cross-validation.
MIN_DISCRIMINATIVE_Z_SCORE = 3.0

_NEGATIONS = {
    "arabic": "لا لم لن ما ليس ليست غير بدون ولا",
    "catalan": "no ni mai cap res sense tampoc",
    "czech": "ne ani nic bez není nikdy",
    "danish": "ikke ingen intet aldrig uden nej ej",
    "dutch": "niet geen niets nooit zonder nee niemand",
    "english": "no not nor never none nothing neither nobody without hardly",
    "finnish": "ei en et emme ette eivät eikä älä ilman",
    "french": "ne n pas non ni jamais rien sans aucun aucune plus personne",
    "german": "nicht nichts kein keine keinem keinen keiner keines nie niemals nein ohne weder",
    "greek": "δε δεν μη μην όχι οχι ούτε χωρίς",
    "hindi": "न ना नहीं मत बिना",
    "hungarian": "ne nem se sem nincs soha semmi nélkül",
    "indonesian": "tak tidak bukan belum jangan tanpa",
    "italian": "no non né mai niente nulla senza nessuno",
    "norwegian": "ikke ikkje ingen ingi inkje aldri uten nei",
    "persian": "نه نیست بی هیچ بدون",
    "polish": "nie ani bez nic nigdy żaden żadna żadne żadnych",
    "portuguese": "não nao nem nunca nada sem nenhum nenhuma jamais",
    "romanian": "nu nici nimic nimeni fără fara niciodată",
    "russian": "не нет ни без никогда ничего нельзя",
    "spanish": "no ni nunca nada sin nadie tampoco jamás",
    "swedish": "inte icke ej ingen inget inga aldrig utan nej",
    "turkish": "değil yok hiç hayır ne",
}
_ENGLISH_STOP_WORDS = (
    "a an the and or but if as so than then that this these those there here of at by for from in "
    "into on onto to with about over under up down out off i me my we us our you your he him his "
    "she her it its they them their who whom whose which what when where why how am is are was "
    "were be been being has have had will would can could may might must should all any both each "
    "some such also other own same while because until do does did"
)
_ENGLISH_ADVERBS = (
    "very really too quite particularly especially terribly overly entirely completely totally "
    "exactly even much ever always"
)


@cache
def load_stop_words(language: str | None) -> frozenset[str]:
    """Return the stop words, excluding negations. Empty for a language with no stop word list."""
    if language == "english":
        return frozenset(_ENGLISH_STOP_WORDS.split())
    if language is None or language not in AVAILABLE_LANGUAGES:
        return frozenset()
    words = {word.lower() for word in get_stop_words(language)}
    if len(words) > MAX_TRUSTED_LIST_SIZE:
        words = {word for word in words if len(word) <= MAX_UNTRUSTED_WORD_LENGTH}
    return frozenset(words - get_negations(language))


def get_negations(language: str | None) -> set[str]:
    return set(_NEGATIONS.get(language or "", "").split())


@cache
def get_filler_words(language: str | None) -> frozenset[str]:
    """Return the words that a negation skips, as in "not very good" and "not at all good"."""
    return load_stop_words(language) | {*_ENGLISH_ADVERBS.split() * (language == "english")}


def find_uninformative_words(counts: Any, labels: Array) -> Array:
    """Return a mask, shape (n_words,), of the words that are common and independent of the class.

    `counts` is a CSR matrix of shape (n_rows, n_words).
    """
    occurrences, n_rows = (counts > 0).T.astype(np.float32), len(labels)
    class_indicators = labels if labels.ndim == 2 else labels[:, None] == np.unique(labels)
    document_counts = np.asarray(occurrences.sum(axis=1), np.float64)
    class_priors = class_indicators.mean(axis=0)
    # Subtracting 0.5 is Yates's continuity correction.
    deviation = (abs(occurrences @ class_indicators - document_counts * class_priors) - 0.5).clip(0)
    variance = document_counts * (1 - document_counts / n_rows) * class_priors * (1 - class_priors)
    is_discriminative = deviation**2 > variance * (
        MIN_DISCRIMINATIVE_Z_SCORE**2 + 2 * np.log(max(len(class_priors) / 2, 1))
    )
    is_common = document_counts.ravel() >= min(MIN_DOCUMENT_COUNT, MIN_DOCUMENT_FRACTION * n_rows)
    return is_common & ~is_discriminative.any(axis=1)
