"""Bigram selection and negation handling, so that "not good" differs from "not" and "good"."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbmagic.arrays import Array

# With fewer rows bigrams are noise, and would change the results of textbook examples.
MIN_ROWS_FOR_BIGRAMS = 100
MIN_BIGRAM_DOCUMENTS = 3  # A bigram that starts with a negation needs only one document.
MAX_FILLER_WORDS = 4  # "not at all very good" has three.
MAX_BIGRAMS = 5_000  # More were slower and no more accurate on reviews and messages.
MAX_MEAN_DOCUMENT_LENGTH = 40  # In words. Longer documents get only negation bigrams.
MAX_SEARCHED_TOKENS = 2_000_000  # A sample of this size contains all frequent bigrams.


@dataclass(frozen=True)
class TokenSequence:
    """Concatenated documents as a sequence of vocabulary indices, with -1 for unknown words."""

    word_indices: Array
    document_ends: Array  # Shape (n_documents,).
    is_filler: Array  # Shape (n_tokens,).
    is_negation: Array  # Shape (vocabulary_size,).

    @cached_property
    def without_fillers(self) -> "TokenSequence":
        """The sequence without fillers after negations, so "not very good" is "not good"."""
        is_removable = np.append(self.is_filler, [False])
        is_removable[self._document_starts] = False
        positions, removed = np.flatnonzero(self._is_negation_token), [np.zeros(0, np.intp)]
        for _ in range(MAX_FILLER_WORDS):
            removed.append(positions := positions[is_removable[positions + 1]] + 1)
        removed_positions = np.sort(np.concatenate(removed))
        word_indices, is_filler = (
            np.delete(array, removed_positions) for array in (self.word_indices, self.is_filler)
        )
        return TokenSequence(
            word_indices,
            self.document_ends - removed_positions.searchsorted(self.document_ends),
            is_filler,
            self.is_negation,
        )

    @cached_property
    def _is_negation_token(self) -> Array:
        return np.append(self.is_negation, [False]).take(self.word_indices)

    @cached_property
    def is_negated(self) -> Array:
        """A mask of the tokens that follow a negation. They are counted only in that bigram."""
        is_negated = np.roll(self._is_negation_token, 1) & ~self._is_negation_token
        is_negated[self._document_starts] = False
        return is_negated

    def find_successors(self, first_word_indices: Array) -> Array:
        """Return the positions of the known tokens that follow any of `first_word_indices`."""
        is_first = np.zeros(len(self.is_negation) + 1, bool)
        is_first[first_word_indices] = True
        is_successor = np.roll(is_first.take(self.word_indices) & ~self.is_negated, 1)
        is_successor[self._document_starts] = False
        return np.flatnonzero(is_successor & (self.word_indices >= 0))

    def get_bigram_keys(self, positions: Array) -> Array:
        """Return an integer key for the bigram that ends at each of `positions`."""
        return (
            self.word_indices[positions - 1] * np.int64(len(self.is_negation))
            + self.word_indices[positions]
        )

    def select_bigrams(self, max_bigrams: int) -> Array:
        """Return the word indices of the most frequent bigrams, shape (n_bigrams, 2)."""
        vocabulary_size = len(self.is_negation)
        n_documents = len(self.document_ends)
        n_tokens = len(self.word_indices)
        if n_tokens > MAX_MEAN_DOCUMENT_LENGTH * n_documents:
            positions = np.flatnonzero(self.is_negated & (self.word_indices >= 0))
        else:
            positions = self.find_successors(np.arange(vocabulary_size))
        document_indices = self.document_ends.searchsorted(positions, side="right")
        is_searched = document_indices % (1 + n_tokens // MAX_SEARCHED_TOKENS) == 0
        occurrence_keys = np.sort(
            self.get_bigram_keys(positions[is_searched]) * n_documents
            + document_indices[is_searched]
        )
        deduplicated_keys = occurrence_keys[np.diff(occurrence_keys, prepend=-1) > 0] // n_documents
        keys, counts = np.unique(deduplicated_keys, return_counts=True)
        counts[self.is_negation[keys // vocabulary_size]] *= MIN_BIGRAM_DOCUMENTS
        keys, counts = keys[counts >= MIN_BIGRAM_DOCUMENTS], counts[counts >= MIN_BIGRAM_DOCUMENTS]
        keys = np.sort(keys[np.argsort(-counts, kind="stable")[: min(max_bigrams, MAX_BIGRAMS)]])
        return np.column_stack(np.divmod(keys, vocabulary_size))

    @property
    def _document_starts(self) -> Array:
        starts = np.append([0], self.document_ends)
        return starts[starts < len(self.word_indices)]
