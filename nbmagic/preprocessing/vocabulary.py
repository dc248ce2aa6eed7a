"""Transform documents into a sparse matrix of word counts.

`split_documents` does the per-token work. The slower steps (Unicode normalization, stop words and
stemming) run here, once per unique raw token.
"""

import hashlib
import re
import sys
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain, compress, count, islice
from operator import not_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import Stemmer

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, make_unknown_name_error
from nbmagic.parsing.bigrams import MIN_ROWS_FOR_BIGRAMS, TokenSequence
from nbmagic.parsing.personal_shapes import replace_shapes
from nbmagic.parsing.stop_words import (
    find_uninformative_words,
    get_filler_words,
    get_negations,
    load_stop_words,
)
from nbmagic.parsing.tokenizer import split_documents
from nbmagic.parsing.values import (
    CONTAINER_TYPES,
    MISSING_TOKENS,
    canonicalize_value,
    to_hashable,
    to_label,
    to_object_array,
)
from nbmagic.preprocessing.features import BLANK_TEXT_TOKEN

# Above this fraction of blank documents, blank gets its own token, which distinguishes it from a
# document of unknown words.
MIN_BLANK_FRACTION = 0.05
MAX_VOCABULARY_SIZE = 50_000  # Rarer words add memory and almost no accuracy.
MAX_WORD_LENGTH = 40  # Longer tokens are URLs and hashes.
LANGUAGES = tuple(name for name in Stemmer.algorithms() if "porter" not in name)
HASHED_WORD_LABEL = "(hashed)"  # Displayed for a word that is stored only as its digest.
_DIGEST_PREFIX, _DIGEST_BYTES = "#", 8  # No word contains the prefix.
# Unicode noncharacters, which are reserved for internal use and so collide with no word.
_PLACEHOLDER_BY_SHAPE = {"email": "\ufdd0", "phone": "\ufdd1", "account": "\ufdd2"}
_WORDS_BY_PLACEHOLDER = {x: (f"({shape})",) for shape, x in _PLACEHOLDER_BY_SHAPE.items()}

SparseMatrix = Any  # scipy.sparse.csr_matrix.

# Thai, Lao, Myanmar, Khmer, kana and Han, which have no spaces between words.
UNSPACED_SCRIPTS = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0002ffff"
)
_SYMBOLS = "$£¥€₹\u2600-\u27bf\U0001f300-\U0001faff"  # Currency symbols and emoji.
_NEGATIVE_CONTRACTION = re.compile(r"\b(?:can|won|shan|ain)'t\b|n't\b|\bcannot\b")
_CLITIC = re.compile(r"(?<=\w)'(?:s|re|ve|ll|d|m)\b")


class StemmedTokens(NamedTuple):
    """The result of `tokenize_documents`, and per-word arrays of shape (n_words,)."""

    document_tokens: SparseMatrix
    token_words: SparseMatrix
    words: Array
    stems: Array
    stem_ids: Array
    is_stop_word: Array
    is_filler: Array


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The stems selected at fit, and the most frequent surface form of each.

    Unigrams come first, then bigrams as two stems joined by a space.
    """

    language: str | None
    index_by_stem: dict[str, int]  # Stem -> column of the count matrix.
    words: tuple[str, ...]
    stop_words: tuple[str, ...]  # Those that were removed at fit.
    # The next two fields make the counts of training words independent of the installed PyStemmer
    # and stop-words. Training word -> column of the count matrix, or -1 if its stem was too rare.
    index_by_word: dict[str, int] = field(default_factory=dict)
    filler_words: tuple[str, ...] | None = None  # If None, those of the installed stop word list.
    # Whether each e-mail address, phone number and account number is one token, such as "(email)".
    has_shape_tokens: bool = False
    has_digests: bool = False  # Whether some words and stems are replaced by their digests.

    @classmethod
    def fit_transform(
        cls,
        documents: Sequence[str],
        weights: Array,
        language: str | None,
        labeled_sample: tuple[Array, Array] | None = None,
        max_size: int = sys.maxsize,
        *,
        has_shape_tokens: bool = True,
        tokens: StemmedTokens | None = None,
    ) -> tuple["Vocabulary", SparseMatrix]:
        """Return the fitted vocabulary and the counts, shape (n_documents, vocabulary_size).

        `weights` is the row count of each document. `labeled_sample` holds the document indices and
        labels of some rows, and is used to keep discriminative stop words. `max_size` limits
        unigrams and bigrams together. `tokens` is a precomputed result of `tokenize_and_stem`.
        """
        tokens = tokens or tokenize_and_stem(documents, language, has_shape_tokens=has_shape_tokens)
        document_tokens, token_words, words = tokens[:3]
        is_stop_word = tokens.is_stop_word.copy()
        if labeled_sample and is_stop_word.any():
            is_stop_word[is_stop_word] = find_uninformative_words(
                document_tokens[labeled_sample[0]] @ token_words[:, is_stop_word], labeled_sample[1]
            )
        stop_words, words = words[is_stop_word], words[~is_stop_word]
        token_words = _select_words(token_words, ~is_stop_word)
        word_counts = token_words.T @ (document_tokens.T @ weights.astype(np.float32))
        stem_indices, stem_ids = pd.factorize(tokens.stem_ids[~is_stop_word])
        # `words` is sorted, so tie-breaking does not depend on row order.
        frequency_order = np.argsort(-word_counts, kind="stable")
        representatives = frequency_order[
            np.unique(stem_indices[frequency_order], return_index=True)[1]
        ]
        stem_counts = np.bincount(stem_indices, word_counts)
        representatives = np.sort(
            representatives[
                np.argsort(-stem_counts, kind="stable")[: min(max_size, MAX_VOCABULARY_SIZE)]
            ]
        )
        index_by_stem = np.full(len(stem_ids), -1)
        index_by_stem[stem_indices[representatives]] = np.arange(len(representatives))
        vocabulary = cls(
            language,
            index_by_stem=dict(zip(tokens.stems[~is_stop_word][representatives].tolist(), count())),
            words=tuple(words[representatives].tolist()),
            stop_words=tuple(stop_words),
            filler_words=tuple(sorted(get_filler_words(language))),
            has_shape_tokens=has_shape_tokens,
        )
        word_indices = index_by_stem[stem_indices]
        if language is not None:
            negations = sorted(get_negations(language))
            index_by_word = dict(zip(negations, vocabulary._find_indices(negations), strict=True))
            index_by_word.update(zip(words.tolist(), word_indices.tolist(), strict=True))
            vocabulary = replace(vocabulary, index_by_word=index_by_word)
        has_enough_rows = weights.sum() >= MIN_ROWS_FOR_BIGRAMS
        is_blank = _find_blank_documents(documents)
        if (
            has_enough_rows
            and 0 < len(representatives) < max_size
            and weights @ is_blank >= MIN_BLANK_FRACTION * weights.sum()
        ):
            vocabulary = vocabulary._add_words([BLANK_TEXT_TOKEN], [BLANK_TEXT_TOKEN])
        is_filler = tokens.is_filler[~is_stop_word]
        sequence = vocabulary._build_sequence(document_tokens, token_words, is_filler, word_indices)
        if has_enough_rows:
            bigrams = sequence.without_fillers.select_bigrams(max_size - len(vocabulary.words))
            vocabulary = vocabulary._add_bigrams(bigrams)
        return vocabulary, vocabulary._count_sequence(sequence, is_blank)

    def transform(self, documents: Sequence[str]) -> SparseMatrix:
        """Return the counts, shape (n_documents, vocabulary_size), ignoring unknown words."""
        document_tokens, token_words, words = tokenize_documents(
            documents, self.language, has_shape_tokens=self.has_shape_tokens
        )
        keep_mask = ~_mark_members(words, self._stop_word_set)
        words, token_words = words[keep_mask], _select_words(token_words, keep_mask)
        word_indices = np.array(self._find_indices(words.tolist()), np.intp)
        is_filler = _mark_members(words, self._filler_word_set)
        sequence = self._build_sequence(document_tokens, token_words, is_filler, word_indices)
        return self._count_sequence(sequence, _find_blank_documents(documents))

    def hash_words(self, personal_words: Collection[str]) -> "Vocabulary":
        """Return a vocabulary with equal counts, whose `personal_words` are stored as digests.

        An element of `personal_words` is a word, or a bigram of `words`.
        """
        stems = list(self.index_by_stem)
        indexed_words = [*self.index_by_word.items(), *zip(self.words, count())]
        hashed_stems = {
            stem
            for word, index in indexed_words
            if index >= 0 and word in personal_words
            for stem in stems[index].split(" ")
        }
        return replace(
            self,
            index_by_stem={
                " ".join(_compute_digest(x) if x in hashed_stems else x for x in stem.split(" ")): i
                for stem, i in self.index_by_stem.items()
            },
            words=tuple(
                " ".join(
                    HASHED_WORD_LABEL if x in personal_words or word in personal_words else x
                    for x in word.split(" ")
                )
                for word in self.words
            ),
            index_by_word={
                _compute_digest(word) if word in personal_words else word: index
                for word, index in self.index_by_word.items()
            },
            has_digests=self.has_digests or bool(personal_words),
        )

    def _find_indices(self, words: list[str]) -> list[int]:
        """Return the column of each word, or -1. Only words unseen in training are stemmed."""
        indices = self._look_up(self.index_by_word, words)
        unseen_words = [word for word, index in zip(words, indices, strict=True) if index is None]
        stem_indices = self._look_up(self.index_by_stem, _stem_words(unseen_words, self.language))
        fallbacks = (-1 if index is None else index for index in stem_indices)
        return [next(fallbacks) if index is None else index for index in indices]

    def _look_up(self, index_by_key: dict[str, int], keys: list[str]) -> list[int | None]:
        if not self.has_digests:
            return [*map(index_by_key.get, keys)]
        return [index_by_key.get(key, index_by_key.get(_compute_digest(key))) for key in keys]

    def _build_sequence(
        self,
        document_tokens: SparseMatrix,
        token_words: SparseMatrix,
        is_filler: Array,
        word_indices: Array,
    ) -> TokenSequence:
        ordered_words = token_words[document_tokens.indices]
        return TokenSequence(
            word_indices.astype(np.int32).take(ordered_words.indices),
            ordered_words.indptr[document_tokens.indptr[1:]],
            is_filler.take(ordered_words.indices),
            self._is_negation,
        )

    def _count_sequence(self, sequence: TokenSequence, is_blank: Array) -> SparseMatrix:
        word_indices, vocabulary_size = sequence.word_indices, len(self.words)
        if len(self._bigram_keys):
            sequence = sequence.without_fillers
            word_indices = np.where(sequence.is_negated, np.int32(-1), sequence.word_indices)
        document_ends = sequence.document_ends
        if BLANK_TEXT_TOKEN in self.index_by_stem:
            word_indices = np.insert(
                word_indices, document_ends[is_blank], self.index_by_stem[BLANK_TEXT_TOKEN]
            )
            document_ends = document_ends + is_blank.cumsum()
        counts = _build_count_matrix(word_indices, document_ends, vocabulary_size)
        counts.sum_duplicates()
        if not len(self._bigram_keys):
            return counts
        n_unigrams = len(self._is_negation)
        positions = sequence.find_successors(self._bigram_keys.to_numpy() // n_unigrams)
        bigrams = self._bigram_keys.get_indexer(sequence.get_bigram_keys(positions))
        bigrams[bigrams >= 0] += n_unigrams
        bigram_counts = _build_count_matrix(
            bigrams, positions.searchsorted(sequence.document_ends), vocabulary_size
        )
        bigram_counts.sum_duplicates()
        return counts + bigram_counts

    def _add_bigrams(self, bigrams: Array) -> "Vocabulary":
        stems, words = (
            [f"{names[first]} {names[second]}" for first, second in bigrams.tolist()]
            for names in (list(self.index_by_stem), self.words)
        )
        return self._add_words(stems, words)

    def _add_words(self, stems: list[str], words: list[str]) -> "Vocabulary":
        index_by_stem = self.index_by_stem | dict(zip(stems, count(len(self.index_by_stem))))
        return replace(self, index_by_stem=index_by_stem, words=(*self.words, *words))

    @cached_property
    def _stop_word_set(self) -> frozenset[str]:
        return frozenset(self.stop_words)

    @cached_property
    def _filler_word_set(self) -> frozenset[str]:
        if self.filler_words is None:
            return get_filler_words(self.language)
        return frozenset(self.filler_words)

    @cached_property
    def _is_negation(self) -> Array:
        """A mask of shape (n_unigrams,)."""
        n_unigrams = bisect_left(list(self.index_by_stem), True, key=lambda stem: " " in stem)
        is_negation = np.zeros(n_unigrams, bool)
        indices = self._find_indices([*get_negations(self.language)])
        is_negation[[index for index in indices if index >= 0]] = True
        return is_negation

    @cached_property
    def _bigram_keys(self) -> pd.Index:
        """The bigram keys, in column order."""
        vocabulary_size = len(self._is_negation)
        bigrams = (stem.split(" ") for stem in islice(self.index_by_stem, vocabulary_size, None))
        return pd.Index(
            [
                self.index_by_stem[first] * vocabulary_size + self.index_by_stem[second]
                for first, second in bigrams
            ],
            np.int64,
        )


def to_document(raw_value: Any) -> str:
    """Return the raw value as text, or an empty string if it is missing."""
    if isinstance(raw_value, str):
        return (
            ""
            if len(raw_value) < MAX_WORD_LENGTH and raw_value.strip().lower() in MISSING_TOKENS
            else raw_value
        )
    if isinstance(raw_value, CONTAINER_TYPES) and isinstance(
        items := to_hashable(raw_value), tuple
    ):
        return ", ".join(map(to_document, items))
    return "" if canonicalize_value(raw_value) is None else to_label(raw_value)


def validate_language(language: str | None) -> str | None:
    """Return the Snowball name of `language`, which is a name or a code such as "de" or "pt-BR"."""
    if language is None:
        return None
    name = language.strip().lower()
    if name in LANGUAGES:
        return name
    from babel import Locale

    if not (name := Locale("en").languages.get(re.split("[-_]", name)[0], "")):
        raise make_unknown_name_error("language", language, LANGUAGES)
    # The English name of "nb" is "Norwegian Bokmål".
    if (stemmer_name := name.split()[0].lower()) not in LANGUAGES:
        raise NbmagicError(f"There is no stemmer for {language!r} ({name}). Pass language=None.")
    return stemmer_name


def tokenize_text(text: str, language: str | None = None) -> list[str]:
    """Return the lowercase words of `text`; for unspaced scripts, characters and their bigrams."""
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    if language == "turkish":
        text = text.replace("İ", "i")
    text = text.lower()
    if language == "english" and ("'" in text or "cannot" in text):
        text = _CLITIC.sub("", _NEGATIVE_CONTRACTION.sub(" not", text))
    tokens = []
    for unspaced, word in _compile_token_pattern().findall(text):
        if word:
            tokens.append(word)
        else:
            tokens += [*unspaced, *map(str.__add__, unspaced, unspaced[1:])]
    return tokens


def _find_blank_documents(documents: Sequence[str]) -> Array:
    return np.fromiter(map(not_, documents), bool, len(documents))


def tokenize_documents(
    documents: Sequence[str], language: str | None, *, has_shape_tokens: bool
) -> tuple[SparseMatrix, SparseMatrix, Array]:
    """Return the (document, raw token) and (raw token, word) counts, and the sorted words."""
    words_by_placeholder = _WORDS_BY_PLACEHOLDER if has_shape_tokens else {}
    if has_shape_tokens:
        documents = [replace_shapes(document, _get_placeholder) for document in documents]
    raw_tokens, sequence, document_ends = split_documents(documents)
    words_by_token = [
        (raw_token,)
        if raw_token.isascii() and raw_token.isalnum() and raw_token != "cannot"
        else words_by_placeholder.get(raw_token) or tokenize_text(raw_token, language)
        for raw_token in raw_tokens
    ]
    positions, unique_words = pd.factorize(to_object_array([*chain.from_iterable(words_by_token)]))
    word_list = unique_words.tolist()
    keep_mask = [len(word) <= MAX_WORD_LENGTH for word in word_list]
    kept_indices = sorted(compress(range(len(word_list)), keep_mask), key=word_list.__getitem__)
    new_indices = np.full(len(word_list), -1)
    new_indices[kept_indices] = np.arange(len(kept_indices))
    token_words = _build_count_matrix(
        new_indices[positions], np.cumsum([*map(len, words_by_token)]), len(kept_indices)
    )
    return (
        _build_count_matrix(sequence, document_ends, len(raw_tokens)),
        token_words,
        unique_words[kept_indices],
    )


def tokenize_and_stem(
    documents: Sequence[str], language: str | None, *, has_shape_tokens: bool
) -> StemmedTokens:
    """Do the steps of fitting a vocabulary that do not depend on the labels."""
    document_tokens, token_words, words = tokenize_documents(
        documents, language, has_shape_tokens=has_shape_tokens
    )
    stems = to_object_array(_stem_words(words.tolist(), language))
    masks = (_mark_members(words, x(language)) for x in (load_stop_words, get_filler_words))
    return StemmedTokens(document_tokens, token_words, words, stems, pd.factorize(stems)[0], *masks)


def _mark_members(words: Array, members: frozenset[str]) -> Array:
    return np.fromiter(map(members.__contains__, words.tolist()), bool, len(words))


def _build_count_matrix(column_indices: Array, row_ends: Array, n_columns: int) -> SparseMatrix:
    """Return a CSR matrix with a 1 for each entry of `column_indices` other than -1."""
    from scipy.sparse import csr_matrix

    starts = np.append([0], row_ends)
    if (is_unknown := column_indices < 0).any():
        column_indices = column_indices[~is_unknown]
        starts = starts - np.flatnonzero(is_unknown).searchsorted(starts)
    ones = np.ones(len(column_indices), np.float32)
    return csr_matrix(
        (ones, column_indices.astype(np.int32, copy=False), starts), (len(row_ends), n_columns)
    )


def _select_words(token_words: SparseMatrix, keep_mask: Array) -> SparseMatrix:
    """Select columns of `token_words`, preserving the word order within each raw token."""
    new_indices = np.where(keep_mask, keep_mask.cumsum() - 1, -1)
    return _build_count_matrix(
        new_indices[token_words.indices], token_words.indptr[1:], int(keep_mask.sum())
    )


def _get_placeholder(shape: str) -> str:
    return f" {_PLACEHOLDER_BY_SHAPE[shape]} "


def _compute_digest(word: str) -> str:
    return _DIGEST_PREFIX + hashlib.sha256(word.encode()).digest()[:_DIGEST_BYTES].hex()


def _stem_words(words: list[str], language: str | None) -> list[str]:
    if language is None:
        return words
    if language not in LANGUAGES:
        raise NbmagicError(
            f"The model was fitted with language={language!r}, for which the installed PyStemmer "
            "has no stemmer. Upgrade it: pip install --upgrade pystemmer."
        )
    # Words are unique, so the cache is disabled. A stemmer is not thread-safe, and is cheap to
    # create.
    return list(Stemmer.Stemmer(language, 0).stemWords(words))


@cache
def _compile_token_pattern() -> re.Pattern[str]:
    # \w excludes combining marks, which are the vowels of Hindi and Tamil.
    code_points = range(0x300, 0x2000)
    marks = "".join(
        chr(code_point)
        for code_point in code_points
        if unicodedata.category(chr(code_point))[0] == "M"
    )
    letter = f"[^\\W_{UNSPACED_SCRIPTS}]"
    return re.compile(f"([{UNSPACED_SCRIPTS}]+)|({letter}(?:{letter}|[{marks}])*|[{_SYMBOLS}])")
