"""The PII classifier: whether a column holds person names, contact details or keys.

A column holds names if the mean name score of its values exceeds a threshold, which the meaning of
the column's name sets. Balanced evidence counts as PII.
"""

import re
from collections.abc import Hashable, Sequence
from enum import Enum, auto
from statistics import fmean
from typing import Literal

from nbmagic.parsing.personal_shapes import find_shape
from nbmagic.privacy.lexicon import (
    WORD_PATTERN,
    WordTag,
    get_terms,
    has_tag,
    normalize_word,
    score_word,
)
from nbmagic.privacy.name_scores import (
    PROPER_NOUN_TAGS,
    UNSPACED_PATTERN,
    has_full_name,
    is_login,
    score_value,
    split_value,
)
from nbmagic.schema_inference.column_names import PERSON_WORDS, ColumnNameHint

PiiType = Literal["people", "contact", "keys"]

MAX_SAMPLED_VALUES = 100  # Per column. A larger sample would not change the mean score.
MAJORITY = 0.6  # Of a column's unique values.
MIN_NAME_SCORE = 2.0  # Hides one value in a column that is not PII as a whole.
MIN_MEAN_TERM = -2.0  # Limits how much a value such as "Unassigned" lowers the mean score.
MIN_UNLISTED_WORDS = 4
MIN_LOGIN_FRACTION = 0.75  # The lexicon does not list every surname.
MIN_AMBIGUOUS_NAMES, MIN_MEAN_SURNAME_SCORE = 4, -0.5
MAX_ADDRESS_WORDS = 7  # Per value, on average. Longer values are prose.
# With an uninformative column name, more codes are more likely keys than categories.
MAX_CATEGORY_CODES, MAX_NAMED_CATEGORY_CODES = 12, 100

_ONLINE_IDENTIFIER = re.compile(
    r"\w@[^\W\d]|(?<!\w)@[^\W\d]\w+"  # a login at a host, or a handle
    r"|(://|www\.)\S+/\S"  # a link to one page
    r"|^\w+\\[\w.]+$"  # a login in a Windows domain
    r"|\b\d{1,3}(\.\d{1,3}){3}\b"  # an IP address
    r"|\b(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{8,}\b",  # a hash
    re.IGNORECASE,
)
_MEASURE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?.*|\d\d?[-/.]\d\d?[-/.]\d{4}.*"
    r"|-?\d+\.\d+(e[-+]?\d+)?|\d+0{3}|(19|20)\d\d"
    r"|\D{0,9}[\d,.]*[09]{2}k?( ?(-|–|to) ?\D?[\d,.]*[09]{2}k?\D{0,2}|\+)"
    r"|(19|20)\d\d ?[-–/Q]+ ?\d{1,4}"
    r"|[QHW]\d\d?[ /-]*(19|20)\d\d|(19|20)\d\d[年년].*"
    r"|[(\[](-?inf|[-+\d.e: ]+), ?(inf|[-+\d.e: ]+)[)\]]|[<>≤≥]=? ?\D?[\d,.]+\D{0,2}"
)
# P007, or a license plate, but not "128 GB".
_SERIAL = re.compile(
    r"(?<![\d.,:])(0\d\d+|\d{4,})$|^\d{4,}[^\W\d]"
    r"|^(?!\d+ ?[A-Z]+$)(?=(.*\d){2})(?=.*[A-Z])[A-Z\d •·-]{6,}$"
)
_SHORT_INTEGER = re.compile(r"0|[1-9]\d{0,2}")
_QUANTITY = re.compile(r"[\d.,]+ [^\W\d]+$")
_HOUSE_NUMBER = re.compile(r"(?<![a-z\d])\d{1,5}[a-z]?(?![a-z\d])", re.IGNORECASE)


class HeaderType(Enum):
    """What a column's name says that its values are."""

    PERSON = auto()  # underwriter, Vorname
    CONTACT = auto()  # address
    UNKNOWN = auto()  # c3
    COMMON_NOUN = auto()  # queue
    CATEGORY = auto()  # status, product
    NAMED_ENTITY = auto()  # city, brand: often named after people


NAME_THRESHOLDS = {
    HeaderType.PERSON: -1.25,
    HeaderType.CONTACT: -0.25,
    HeaderType.UNKNOWN: -0.25,
    HeaderType.COMMON_NOUN: 0.5,
    HeaderType.CATEGORY: 1.25,
    HeaderType.NAMED_ENTITY: 3.0,
}
_HEADER_TYPES_BY_MEANING = {
    "entity": HeaderType.NAMED_ENTITY,
    "category": HeaderType.CATEGORY,
    "contact": HeaderType.CONTACT,
    "person": HeaderType.PERSON,
}


def classify_column_pii(name: Hashable, texts: Sequence[str]) -> PiiType | None:
    """Return the PII type of a column with unique values `texts`, or None if it has none."""
    return _ColumnPiiClassifier(name, texts).classify()


def classify_text_pii(name: Hashable, texts: Sequence[str]) -> PiiType | None:
    """Classify a text column. Prose that mentions people has None: its tokens are judged singly."""
    words = [word for text in texts for word in split_value(text)]
    pii_type = classify_column_pii(name, texts)
    if pii_type == "people":
        is_prose = sum(word.may_be_name for word in words) < MAJORITY * len(words)
    else:  # The tokenizer replaces the shapes, but not the words of a street address.
        is_prose = len(words) > MAX_ADDRESS_WORDS * len(texts) or any(map(find_shape, texts))
    return None if is_prose or pii_type == "keys" else pii_type


def is_pii_value(text: str) -> bool:
    """Return whether `text`, without its column's context, is a name, contact detail or key."""
    return not mark_disclosable_values("", [text])[0]


def mark_disclosable_values(name: Hashable, texts: Sequence[str]) -> list[bool]:
    """Return, for each unique value in `texts`, whether it is clearly not a person or a key."""
    classifier = _ColumnPiiClassifier(name, texts)
    return [False] * len(texts) if classifier.classify() else classifier.mark_values(texts)


def contains_full_name(name: Hashable, texts: Sequence[str]) -> bool:
    """Return whether one of a column's unique values `texts` is hidden and has a full name."""
    classifier = _ColumnPiiClassifier(name, texts)
    if classifier.header_type is HeaderType.NAMED_ENTITY:  # Such as the brand Calvin Klein.
        return False
    return not all(classifier.mark_values([*filter(has_full_name, texts)]))


def mark_disclosable_classes(name: Hashable, texts: Sequence[str]) -> list[bool]:
    """Like `mark_disclosable_values`, but show codes, and a lone name that is also a place."""
    classifier = _ColumnPiiClassifier(name, texts)
    if classifier.classify() in ("people", "contact"):
        return [False] * len(texts)
    is_visible = classifier.mark_values(texts)
    if is_visible.count(False) > 1:
        return is_visible
    return [
        x or has_tag(normalize_word(text), WordTag.PLACE)
        for text, x in zip(texts, is_visible, strict=True)
    ]


def classify_header(hint: ColumnNameHint) -> HeaderType:
    """Classify a column's name by its head noun, in any language of the lexicon."""
    words = WORD_PATTERN.findall(normalize_word(" ".join(hint.words))) or [""]
    if hint.is_person and words[-1] not in get_terms("name") | get_terms("contact"):
        return HeaderType.PERSON
    nouns = [x for x in words if x not in get_terms("name") and x not in ("id", "no", "code")]
    # The head noun precedes a preposition. Otherwise try the last word first, as in English.
    end = next((i for i, x in enumerate(nouns) if i and x in get_terms("preposition")), len(nouns))
    nouns = nouns[:end]
    for noun in ["".join(nouns), *reversed(nouns)] if nouns else []:
        if header_type := _look_up_header_word(noun):
            return header_type
        if noun == nouns[-1] and noun.isascii() and has_tag(noun, WordTag.ENGLISH):
            break
    if not nouns and get_terms("name").intersection(words):
        return HeaderType.PERSON
    if hint.is_person:
        return HeaderType.PERSON
    is_known = (
        nouns and len(nouns[-1]) > 3 * nouns[-1].isascii() and score_word(nouns[-1]).score < -1
    )
    return HeaderType.COMMON_NOUN if is_known else HeaderType.UNKNOWN


def _look_up_header_word(word: str) -> HeaderType | None:
    hint = ColumnNameHint((word,))
    if hint.is_impersonal:
        return HeaderType.NAMED_ENTITY if hint.is_named_entity else HeaderType.CATEGORY
    # A compound ends in its head noun in German and Chinese, and starts with it in Thai.
    candidates = [word, word.removesuffix("s")]
    if UNSPACED_PATTERN.match(word):
        candidates += [
            x for i in range(1, len(word)) for x in (word[i:], word[:-i] * (word < "\u1000"))
        ]
    elif not has_tag(word, WordTag.ENGLISH):
        candidates += [word[index:] for index in range(3, len(word) - 4)]
    for candidate in candidates:
        for meaning, header_type in _HEADER_TYPES_BY_MEANING.items():
            if candidate in get_terms(meaning):
                return header_type
        if candidate in PERSON_WORDS or (
            len(candidate) > 1 and has_tag(candidate, WordTag.OCCUPATION)
        ):
            return HeaderType.PERSON
    return None


def has_contact_shape(text: str) -> bool:
    """Return whether `text` contains an e-mail address, a long number or an online identifier."""
    return bool(find_shape(text, allow_ambiguous=True) or _ONLINE_IDENTIFIER.search(text))


def _is_contact(text: str) -> bool:
    """Return whether `text` has a contact shape, or is a street with a house number."""
    if _MEASURE.fullmatch(text):
        return False
    if has_contact_shape(text):
        return True
    if not _HOUSE_NUMBER.search(text):
        return False
    words, suffixes = WORD_PATTERN.findall(normalize_word(text)), tuple(get_terms("street_suffix"))
    return (len(words) > 1 and not get_terms("street").isdisjoint(words)) or any(
        word.endswith(suffixes) and word not in suffixes and not has_tag(word, WordTag.ENGLISH)
        for word in words
    )


def _is_code(text: str) -> bool:
    """Return True for A11 and "patient 7", and False for "2 years" and 7."""
    if _MEASURE.fullmatch(text) or not any(map(str.isdigit, text)):
        return False
    words = split_value(text)
    if _QUANTITY.match(text) or (
        words and all(word.tags & WordTag.THING and len(word.key) > 2 for word in words)
    ):
        return False  # "97 min", "30-Jul-18"
    has_ordinary_word = any(len(word.key) > 2 and word.score < -2 for word in words)
    return (
        (text[-1].isdigit() or not has_ordinary_word) if words else len(text) > 2 and text.isdigit()
    )


def _is_serial(text: str) -> bool:
    words = split_value(text)
    return _is_code(text) and bool(
        _SERIAL.search(text) or (len(words) == 1 and words[0].key in PERSON_WORDS)
    )


class _ColumnPiiClassifier:
    """Classifies one column from its name and a sample of its unique values."""

    def __init__(self, name: Hashable, texts: Sequence[str]) -> None:
        self.hint = ColumnNameHint.from_name(name)
        self.header_type = classify_header(self.hint)
        self.is_named_for_thing = NAME_THRESHOLDS[self.header_type] > 0
        self.n_values = len(texts)
        self.texts = [text.strip() for text in texts[:: len(texts) // MAX_SAMPLED_VALUES + 1]]
        self.excluded_tags = self._find_shared_tags()

    def classify(self) -> PiiType | None:
        texts, header_type = self.texts, self.header_type
        if not texts:
            return None
        if fmean(map(_is_contact, texts)) >= 0.5:
            return "contact"
        numbered_fraction = fmean(
            any(map(str.isdigit, text)) and not _MEASURE.fullmatch(text) for text in texts
        )
        is_numbered = numbered_fraction >= MAJORITY
        if self.n_values <= 2 and max(map(len, texts)) <= 1:  # A flag: 0/1 or M/F.
            return None
        if header_type is HeaderType.CONTACT and is_numbered and min(map(len, texts)) > 4:
            return "contact"
        threshold = max(NAME_THRESHOLDS[header_type], 1 if is_numbered else MIN_MEAN_TERM)
        if self._compute_mean_score() >= threshold:
            return "people"
        return "keys" if is_numbered and self._has_keys() else None

    def mark_values(self, texts: Sequence[str]) -> list[bool]:
        """Return, for each of `texts`, whether it is neither a contact detail nor a name."""
        scores = [self._score(text.strip()) for text in texts]
        threshold = MIN_NAME_SCORE
        if self.header_type is HeaderType.NAMED_ENTITY:  # One word, as in Zara, names the entity.
            scores = [x * (len(split_value(t)) > 1) for t, x in zip(texts, scores, strict=True)]
            threshold = NAME_THRESHOLDS[self.header_type]
        elif sum(x >= threshold for x in scores) > len(scores) / 3:
            threshold = -1.0  # Beside many names, an ambiguous value is probably a name too.
        return [
            score < threshold and not _is_contact(text.strip())
            for text, score in zip(texts, scores, strict=True)
        ]

    def _compute_mean_score(self) -> float:
        texts = [x for x in self.texts if x.lower() not in get_terms("placeholder")] or self.texts
        scores = [max(self._score(text), MIN_MEAN_TERM) for text in texts]
        if scores.count(MIN_MEAN_TERM) > MAJORITY * len(scores):
            return MIN_MEAN_TERM  # Ordinary categories. Any name among them is hidden singly.
        words = [word for text in texts for word in split_value(text) if len(word.key) > 3]
        # Among several names, the lexicon nearly always lists one.
        is_unlisted = len(words) >= MIN_UNLISTED_WORDS and not any(
            word.tags & WordTag.NAME and word.score > 0 for word in words
        )
        is_expected = self.header_type is HeaderType.PERSON or len(words) > 1.5 * len(texts)
        # Ben, Dan and Mark are each ambiguous, but not together.
        is_given = [
            score > -1 and any(word.tags & WordTag.GIVEN_NAME for word in split_value(text))
            for text, score in zip(texts, scores, strict=True)
        ]
        if fmean(is_given) > 2 / 3 and self.header_type is not HeaderType.NAMED_ENTITY:
            return fmean(scores) + 1
        if self._has_only_surnames_or_logins(texts):
            return fmean(max(score, 0) for score in scores) + 1
        return fmean(scores) - (is_unlisted and not is_expected)

    def _has_only_surnames_or_logins(self, texts: Sequence[str]) -> bool:
        """Return True for Kim, Lee, Park and Choi, which are each ambiguous, but not together."""
        values = [split_value(text) for text in texts]
        if len(values) < MIN_AMBIGUOUS_NAMES or any(len(words) != 1 for words in values):
            return False
        words = [words[0] for words in values]
        return fmean(map(is_login, words)) >= MIN_LOGIN_FRACTION or (
            fmean(word.score for word in words) > MIN_MEAN_SURNAME_SCORE
            and all(
                word.tags & WordTag.NAME and word.may_be_name and not word.tags & self.excluded_tags
                for word in words
            )
        )

    def _score(self, text: str) -> float:
        is_entity = self.header_type is HeaderType.NAMED_ENTITY
        return score_value(text, self.excluded_tags, needs_given_name=is_entity)

    def _has_keys(self) -> bool:
        is_coded = fmean(map(_is_code, self.texts)) >= MAJORITY
        if self.header_type is HeaderType.PERSON:
            return is_coded or self.hint.is_pii_key
        if self.hint.is_impersonal:
            return is_coded and self.n_values > MAX_NAMED_CATEGORY_CODES
        if self.n_values > MAX_CATEGORY_CODES:
            # A tenth of all keys end in 0. Far more of a column of zero-padded amounts do.
            n_round = sum(text.isdigit() and text.endswith("0") for text in self.texts)
            expected_count = len(self.texts) / 10
            is_coded &= n_round < expected_count + 4 * expected_count**0.5
            return (is_coded and not self._is_integer_measurement()) or self.hint.is_pii_key
        return not self.is_named_for_thing and (
            self.hint.is_pii_key or fmean(map(_is_serial, self.texts)) >= MAJORITY
        )

    def _is_integer_measurement(self) -> bool:
        """Return True for a dense range such as 126 to 154. Keys are long, or start at 1 or 101."""
        numbers = [int(x) for x in self.texts if _SHORT_INTEGER.fullmatch(x)]
        return (
            len(numbers) == self.n_values
            and max(numbers) - min(numbers) < 2 * len(numbers)
            and min(numbers) % 100 > 1
        )

    def _find_shared_tags(self) -> WordTag:
        """Return the kinds of thing that explain the values: Austin, beside Denver, is a city."""
        if self.header_type in (HeaderType.PERSON, HeaderType.CONTACT):
            return WordTag(0)
        shared_tags = (
            PROPER_NOUN_TAGS if self.header_type is HeaderType.NAMED_ENTITY else WordTag(0)
        )
        scores = [score_value(text, WordTag(0)) for text in self.texts]
        for tag in (WordTag.PLACE, WordTag.THING, WordTag.OCCUPATION):
            is_tagged = [any(word.tags & tag for word in split_value(x)) for x in self.texts]
            tagged_scores = [x for x, is_in in zip(scores, is_tagged, strict=True) if is_in]
            n_other_names = sum(
                x >= MIN_NAME_SCORE for x, is_in in zip(scores, is_tagged, strict=True) if not is_in
            )
            # Many surnames are occupations, so one of them must be no surname.
            is_distinctive = (
                tag is not WordTag.OCCUPATION
                or min(tagged_scores, default=0) < -1
                or self.header_type is HeaderType.CATEGORY
            )
            min_count = max(MAJORITY * len(scores), 3 - self.is_named_for_thing)
            if len(tagged_scores) >= max(min_count, 4 * n_other_names) and is_distinctive:
                shared_tags |= tag
        return shared_tags
