"""Split documents at whitespace and punctuation without creating a Python object per token.

A raw token is usually a word, but may be "don't" or a whole Chinese sentence. `Vocabulary` splits
those further, once per unique raw token. This is twice as fast as a regular expression: 0.08 s
against 0.19 s for 50,000 text messages.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np
import pandas as pd

from nbmagic.arrays import Array

DOCUMENT_BATCH_SIZE = 10_000  # Bounds memory use.

_DOCUMENT_END = b"\xff"  # This byte never occurs in UTF-8.
_SPACE = ord(" ")
_LOWERCASE_OR_SPACE = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "'$" else _SPACE
    for byte in range(256)
).lower()
# Common in English prose, where they would multiply the number of unique raw tokens.
_PUNCTUATION_REPLACEMENTS = {
    "’".encode(): b"'",
    **{punctuation.encode(): b"   " for punctuation in "‘“”—–…"},
}
_KEY_BYTES = 8  # Bytes compared at once, as one uint64.
_PREFIX_MASKS = np.array([256**length - 1 for length in range(_KEY_BYTES + 1)], np.uint64)
_HASH_TABLE_SIZE_HINT = 16_384  # By default pandas makes the hash table as large as the input.


def split_documents(documents: Sequence[str]) -> tuple[list[str], Array, Array]:
    """Return the unique raw tokens, the sequence of token ids, and each document's end offset."""
    token_ids: dict[bytes, int] = defaultdict(count().__next__)
    end_id = token_ids[_DOCUMENT_END]  # Remains in the output as an empty token.
    id_batches = [np.empty(0, np.int32)]
    for start in range(0, len(documents), DOCUMENT_BATCH_SIZE):
        batch = documents[start : start + DOCUMENT_BATCH_SIZE]
        encoded = [document.encode(errors="ignore") for document in batch]
        text = b" " + (b" " + _DOCUMENT_END + b" ").join([*encoded, b" " * _KEY_BYTES])
        for punctuation, replacement in (
            () if all(map(str.isascii, batch)) else _PUNCTUATION_REPLACEMENTS.items()
        ):
            text = text.replace(punctuation, replacement)
        id_batches.append(_assign_token_ids(text.translate(_LOWERCASE_OR_SPACE), token_ids))
    id_sequence = np.concatenate(id_batches)
    raw_tokens = b" ".join(token_ids).decode(errors="ignore").split(" ")
    return raw_tokens, id_sequence, np.flatnonzero(id_sequence == end_id) + 1


def _assign_token_ids(text: bytes, token_ids: dict[bytes, int]) -> Array:
    """Return the id of every token in `text`, with one `token_ids` lookup per unique token."""
    is_space = np.frombuffer(text, np.uint8) == _SPACE
    starts, ends = (np.flatnonzero(is_space[1:] != is_space[:-1]) + 1).reshape(-1, 2).T
    codes = _factorize_tokens(text, starts, ends - starts)
    example_indices = np.full(codes.max() + 1, -1)
    example_indices[codes] = np.arange(len(codes))
    used_codes = np.flatnonzero(example_indices >= 0)
    spans = zip(
        starts[example_indices[used_codes]].tolist(),
        ends[example_indices[used_codes]].tolist(),
        strict=True,
    )
    token_id_by_code = np.empty(len(example_indices), np.int32)
    token_id_by_code[used_codes] = [token_ids[text[start:end]] for start, end in spans]
    return token_id_by_code.take(codes)


def _factorize_tokens(text: bytes, starts: Array, lengths: Array) -> Array:
    """Return one code per token.

    Equal codes imply equal bytes; very long tokens get unique codes.
    """
    windows: Array = np.ndarray(len(text) - _KEY_BYTES + 1, "<u8", text, strides=1)

    def factorize_prefixes(starts: Array, lengths: Array) -> Array:
        keys = windows[starts] & _PREFIX_MASKS.take(lengths, mode="clip")
        return pd.factorize(keys, size_hint=min(len(keys), _HASH_TABLE_SIZE_HINT))[0]

    codes = factorize_prefixes(starts, lengths)
    long_indices = np.flatnonzero(lengths > _KEY_BYTES)
    suffix_codes = factorize_prefixes(
        starts[long_indices] + _KEY_BYTES, lengths[long_indices] - _KEY_BYTES
    )
    suffix_codes = np.where(
        lengths[long_indices] > 2 * _KEY_BYTES,
        len(long_indices) + np.arange(len(long_indices)),
        suffix_codes,
    )
    codes[long_indices] = (
        codes.max()
        + 1
        + pd.factorize(codes[long_indices] * 2 * len(long_indices) + suffix_codes)[0]
    )
    return codes
