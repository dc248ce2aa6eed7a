"""Case folding as a list of replacements, because LOWER differs between engines beyond ASCII."""

import unicodedata
from collections.abc import Iterable
from functools import cache

from nbmagic.preprocessing.categories import CategoryMapping, fold_dotted_i

# Later scripts, such as Hangul, would need one replacement per syllable.
MAX_DECOMPOSED_CHARACTER = "\u1fff"
MAX_CASED_CODE_POINT = 0x1FFFF
WIDTH_VARIANTS = "".join(map(chr, range(0xFF01, 0xFFA0)))  # Full-width ASCII, half-width kana.


def list_case_foldings(mapping: CategoryMapping) -> list[tuple[str, str]]:
    """Return (form, folded form) for the non-ASCII forms that can match `mapping`, longest first.

    The forms derive from the folded keys, so "ß" is listed if training had only "SS".
    """
    texts = [value for value in mapping.by_canonical_value if isinstance(value, str)]
    if not texts:
        return []
    keys = "\0".join([*map(str, mapping.by_normalized_value), *map(_fold_form, texts)])
    key_characters = set(keys)
    forms = {character for text in texts for character in text} | key_characters
    forms |= {
        form
        for form, folded in _get_foldable_characters().items()
        if folded[0] in key_characters and (folded in keys or fold_dotted_i(folded) in keys)
    }
    forms |= {
        unicodedata.normalize("NFD", form) for form in forms if form <= MAX_DECOMPOSED_CHARACTER
    }
    foldings = ((form, _fold_form(form)) for form in forms if not form.isascii())
    return sorted(
        ((form, folded) for form, folded in foldings if form != folded),
        key=lambda folding: (-len(folding[0]), folding),
    )


def apply_case_foldings(text: str, foldings: Iterable[tuple[str, str]]) -> str:
    """Fold `text` as the query does. Unlike `normalize_value`, this composes no characters."""
    if not text.isascii():
        for form, folded in foldings:
            text = text.replace(form, folded)
    return text.lower()


def _fold_form(form: str) -> str:
    return unicodedata.normalize("NFKC", form).replace("’", "'").casefold()


@cache
def _get_foldable_characters() -> dict[str, str]:
    """Return the folded form of each non-ASCII case variant and width variant."""
    characters = map(chr, range(0x80, MAX_CASED_CODE_POINT))
    case_variants = (character for character in characters if character.casefold() != character)
    return {form: _fold_form(form) for form in (*case_variants, *WIDTH_VARIANTS, "’")}
