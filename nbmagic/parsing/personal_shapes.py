"""E-mail addresses, phone numbers and account numbers, recognized by their shape alone.

Text models replay `replace_shapes` at prediction, so these patterns are part of the model file
format.
"""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

PersonalShape = Literal["email", "phone", "account"]

MIN_NUMBER_DIGITS = 7  # A local phone number.
MIN_CARD_DIGITS, MAX_CARD_DIGITS = 13, 19

# Digits, and Latin, Greek and Cyrillic letters. `\w` would extend over a whole Chinese sentence.
_ALPHANUMERIC = "0-9A-Za-z\u00c0-\u052f"
_LOCAL_PART = rf"[{_ALPHANUMERIC}_.%+'-]"
_EMAIL = rf"(?<!{_LOCAL_PART}){_LOCAL_PART}+@[{_ALPHANUMERIC}-]+(?:\.[{_ALPHANUMERIC}-]+)+"
_IBAN = r"[A-Za-z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?(?![A-Za-z\d])"
_DIGIT_SEPARATOR = r"[ \u00a0()./\u2010-\u2013-]{0,3}"
# ASCII, Arabic, Persian, Devanagari and full-width digits, which match twice as fast as `\d`.
_DIGIT = "[0-9\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\uff10-\uff19]"
_DIGIT_RUN = re.compile(rf"{_DIGIT}(?:{_DIGIT_SEPARATOR}{_DIGIT}){{{MIN_NUMBER_DIGITS - 1},}}")
_CANDIDATE = re.compile(
    rf"(?P<email>{_EMAIL})|(?<![A-Za-z])(?P<iban>{_IBAN})|\(?\+?{_DIGIT_RUN.pattern}"
)
_YEAR = r"(?:1[6-9]|20|99)\d\d"
_DATE = rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:{_YEAR}|\d\d)"
_DATE_OR_QUANTITY = re.compile(
    rf"\(?(?:(?:{_DATE})(?:[ –-]+(?:{_DATE}|\d\d?(?:\.\d\d)?))?"  # With an end date or an hour.
    rf"|{_YEAR}(?:[ /–-]+{_YEAR})+"
    r"|\d+\.\d+|[1-9]\d{0,2}(?:\.\d{3}){2}|[1-9]\d{0,2}[ .]?\d{3}[ .]?000"
    r"|[1-9][\d .]*(?:00|99) ?[–-] ?[1-9][\d .]*(?:00|99))"
)
# Layouts that product codes and quantities do not have.
_PHONE_LAYOUT = re.compile(
    r"\(?\+[1-9].{8,}|\(\d{2,5}\).+|(?:\d{1,3}[ .-])?\d{3}[ .-]\d{3}[ .-]\d{4}"
    r"|0[1-9]\d{0,3}(?:[ ./-]+\d{2,8})+"
)
_ACCOUNT_LAYOUT = re.compile(r"\d{3}-\d\d-\d{4}|\d{4}(?:[ -]\d{4}){3}")


class ShapeMatch(NamedTuple):
    """One occurrence of a shape, at `text[start:end]`."""

    shape: PersonalShape
    start: int
    end: int
    # If true, it is a long number that could also be a product code or an amount.
    is_ambiguous: bool


def iter_shape_matches(text: str) -> Iterator[ShapeMatch]:
    """Yield the e-mail addresses, phone numbers and account numbers in `text`."""
    for match in _CANDIDATE.finditer(text):
        digits = [int(character) for character in match[0] if character.isdecimal()]
        if match["email"]:
            yield ShapeMatch("email", *match.span(), is_ambiguous=False)
        elif len(digits) < MIN_NUMBER_DIGITS or _DATE_OR_QUANTITY.fullmatch(match[0]):
            continue
        elif match["iban"]:
            yield ShapeMatch("account", *match.span(), is_ambiguous=len(digits) < MIN_CARD_DIGITS)
        elif _ACCOUNT_LAYOUT.fullmatch(match[0]):
            yield ShapeMatch("account", *match.span(), is_ambiguous=False)
        elif _PHONE_LAYOUT.fullmatch(match[0]):
            yield ShapeMatch("phone", *match.span(), is_ambiguous=False)
        elif len(digits) >= MIN_CARD_DIGITS:
            yield ShapeMatch("account", *match.span(), is_ambiguous=not _is_card_number(digits))
        else:
            yield ShapeMatch("phone", *match.span(), is_ambiguous=True)


def find_shape(text: str, *, allow_ambiguous: bool = False) -> PersonalShape | None:
    """Return the shape of the first match in `text`, or None if there is none."""
    matches = iter_shape_matches(text)
    return next((x.shape for x in matches if allow_ambiguous or not x.is_ambiguous), None)


def replace_shapes(text: str, get_replacement: Callable[[PersonalShape], str]) -> str:
    """Return `text` with every match, ambiguous or not, replaced by that of its shape."""
    if "@" not in text and not _DIGIT_RUN.search(text):  # Much faster than `_CANDIDATE`.
        return text
    pieces, previous_end = [], 0
    for match in iter_shape_matches(text):
        pieces += [text[previous_end : match.start], get_replacement(match.shape)]
        previous_end = match.end
    return "".join([*pieces, text[previous_end:]])


def _is_card_number(digits: list[int]) -> bool:
    """Return whether `digits` have the length, issuer prefix and Luhn checksum of a card."""
    doubled_digit_sums = (sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])
    checksum = sum(digits[::-2]) + sum(doubled_digit_sums)
    return len(digits) <= MAX_CARD_DIGITS and 2 <= digits[0] <= 6 and checksum % 10 == 0
