"""The classifier of column names: whether one suggests a key, person, time, quantity or category.

A name is only a hint. Callers combine it with the column's values.
"""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise


def _make_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Keys. An mrn identifies a person and so is PII; an sku identifies a product and is not.
_SHARED_KEY_WORDS = _make_set("id uid uuid guid identifier mrn")
_KEY_WORDS = _SHARED_KEY_WORDS | _make_set("isbn ssn sku pk")
# Hiding a value costs less than excluding a column, so this set also has ambiguous words.
_PII_KEY_WORDS = _SHARED_KEY_WORDS | _make_set("ids pid key")
_NUMBER_WORDS = _make_set("no nr num number code ref")
_NUMBERING_WORDS = _NUMBER_WORDS | _make_set(
    "# key index idx row serial phone telephone account ticket invoice"
)
_NUMBERED_ENTITY_WORDS = _make_set("account card policy ticket record case badge file")
_KEY_SUFFIX = re.compile(r"n[or]|num(ber)?|key|ref|(?!paid|bid)\w+id")

# People.
PERSON_WORDS = _make_set(
    "person people patient subject participant respondent customer cust client user member "
    "employee emp staff worker student pupil teacher tutor doctor physician surgeon nurse "
    "clinician gp manager mgr supervisor owner author writer director actor artist player driver "
    "pilot operator agent rep salesperson seller buyer reviewer rater judge officer technician "
    "engineer analyst assignee sender recipient caller contact guest host tenant applicant "
    "candidate borrower donor holder passenger who by kunde cliente paciente mitarbeiter"
)
_PERSONAL_DETAIL_WORDS = _make_set(
    "surname forename firstname lastname fullname username nickname login handle initials "
    "signature email mail phone telephone mobile address street ssn iban passport nombre nom "
    "vorname nachname 姓名 名前 имя"
)
_NAME_WORDS = _make_set("name fullname surname nom nombre nome naam")
_NAME_QUALIFIERS = _make_set("first last full given family middle screen")
_TITLE_WORDS = _make_set("title product item job movie book track song recipe")
_GROUP_NAME = re.compile(
    r"(subj(ect)?|patient|person|participant|respondent|customer|client|user|member|employee"
    r"|student|household|device)(id|name|fullname|no|nr|num|number|code|key|ref|email)?"
)

# Times.
_DATE_WORDS = _make_set("date timestamp")
_TIMESTAMP_WORDS = _DATE_WORDS | _make_set("time ts epoch created updated seconds")
_TIME_WORDS = _DATE_WORDS | _make_set(
    "time ts epoch t datetime day week month quarter year yr period step unix"
)
_COUNTER_WORDS = _make_set("index number no num id")
_FOLLOW_UP_NAME = re.compile(
    r".*(followup|surv(?!ey)|censor|(time|days|months)to(death|event|fail|relapse|recur)).*"
    r"|[a-z]?time|(fu|os|pfs|dfs|rfs|obs|event|death)(time|days|months|years)"
)
_BIRTH_WORDS = _make_set("birth birthday birthdate born dob yob")
_YEAR = re.compile("year|yr")
_DATE_PART_PATTERNS = "month|mnth|mo", "day(ofmonth)?", "week(number)?|wk|quarter|qtr"

# Quantities.
_SCALE_WORDS = _make_set(
    "age year years month hour weekday speed distance temperature level rating score grade rank "
    "type class region"
)
_QUANTITY_WORDS = _SCALE_WORDS | _make_set(
    "price income salary wage amount cost revenue sales balance value total weight height area "
    "size count paid bid rent duration population days fee fare spend pay earnings budget profit"
)

# Categories.
_CODE_WORDS = _KEY_WORDS | _make_set("code zip zipcode postcode postalcode plz fips")
_SHARED_CATEGORY_WORDS = _make_set(
    "type class kind category segment status channel region district department occupation"
)
_NOMINAL_WORDS = _SHARED_CATEGORY_WORDS | _make_set(
    "group cluster zone country city store branch company agent vendor brand browser race "
    "ethnicity religion"
)
_MEASURE_QUALIFIERS = _make_set("of per at in by to from with since n num nb no #") | (
    _QUANTITY_WORDS - _NOMINAL_WORDS
)
_NAMED_ENTITY_WORDS = _make_set(
    "city town village county state province country island port airport station origin "
    "destination neighbourhood neighborhood borough planet brand make manufacturer model drug "
    "species breed variety colour color language nationality race ethnicity religion "
    "location place car vehicle bank insurer airline company supplier hospital school university "
    "stadt land ort ville pays ciudad pais"
)
_IMPERSONAL_WORDS = (_SHARED_CATEGORY_WORDS | _NAMED_ENTITY_WORDS) | _make_set(
    "level grade tier plan contract method genre sector industry diagnosis reason education sex "
    "gender nation area site product job profession typ art tipo beruf"
)

_NON_HEAD_WORDS = _PII_KEY_WORDS | _NUMBER_WORDS | {"name", "#"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|#")
_CONCATENATED_PREFIX = re.compile(
    r"\b(user|customer|cust|client|member|patient|student|emp|employee|passenger|account|acct|order"
    r"|row|record|case|session|product|item|loan)(?=(?:id|no|nr|num|number|key)\b)"
)


@lru_cache(8_192)
def _split_name(text: str) -> tuple[str, ...]:
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", text)
        text = "".join(x for x in decomposed if not unicodedata.category(x).startswith("M"))
        text = unicodedata.normalize("NFC", text)
    text = _CONCATENATED_PREFIX.sub(r"\1 ", " ".join(_WORD.findall(text)).casefold())
    return tuple(text.split()) or ("",)


@dataclass(frozen=True)
class ColumnNameHint:
    """What a column's name suggests about its values."""

    words: tuple[str, ...]  # Lowercase and unaccented. ("",) if the name has no letters.

    @classmethod
    def from_name(cls, name: Hashable) -> "ColumnNameHint":
        """Tokenize `name`. EmployeeNumber, EMPLOYEENUMBER and employee_number are equivalent."""
        return cls(_split_name(str(name)))

    @property
    def head_noun(self) -> str:
        """The word that says what the values are: "city" in both city_name and CityOfBirth."""
        words = [word for word in self.words if word not in _NON_HEAD_WORDS]
        words = words[: words.index("of")] if "of" in words else words
        return words[-1] if words else ""

    # Keys.

    @property
    def is_key(self) -> bool:
        """True for order_id, mrn and sku."""
        return not _KEY_WORDS.isdisjoint((self.words[0], self.words[-1]))

    @property
    def is_numbering(self) -> bool:
        """True for a key, and for weaker evidence of one, such as invoice_no or row."""
        return self.is_key or self.words[-1] in _NUMBERING_WORDS

    @property
    def has_key_suffix(self) -> bool:
        """True for ward_nr and wardid, but not for paid."""
        return bool(_KEY_SUFFIX.fullmatch(self.words[-1]))

    @property
    def is_pii_key(self) -> bool:
        """Whether integers could identify a person: patient or mrn, but not sku or product_id."""
        *preceding, last = self._letter_words
        if last in _PII_KEY_WORDS or self._letter_words[0] in _PII_KEY_WORDS - {"key"}:
            return not self.is_impersonal
        owners = PERSON_WORDS | _PERSONAL_DETAIL_WORDS | _NUMBERED_ENTITY_WORDS
        if last in _NUMBER_WORDS:
            return bool(preceding) and preceding[-1] in owners
        return not preceding and last.removesuffix("id") in owners

    def remove_key_words(self) -> "ColumnNameHint":
        """Return the hint for what the key refers to: store, for store_id."""
        return ColumnNameHint(tuple(word for word in self.words if word not in _KEY_WORDS) or ("",))

    # People.

    @property
    def is_person(self) -> bool:
        """True for patient, seen_by and last_name, but not for patient_type."""
        *preceding, last = self._letter_words
        if last in ("name", "names"):
            return not preceding or preceding[-1] in PERSON_WORDS | _NAME_QUALIFIERS
        is_assignee = self.words[-2:] == ("assigned", "to")
        return is_assignee or last in PERSON_WORDS or last in _PERSONAL_DETAIL_WORDS

    @property
    def is_group(self) -> bool:
        """Whether the name is an entity that has several rows, such as patient or device_id."""
        return bool(_GROUP_NAME.fullmatch("".join(self.words)))

    @property
    def has_name_word(self) -> bool:
        return not _NAME_WORDS.isdisjoint(self.words)

    @property
    def has_title_word(self) -> bool:
        """True for product_name and job, whose capitalized values are not person names."""
        return not _TITLE_WORDS.isdisjoint(self.words)

    # Times.

    @property
    def is_time(self) -> bool:
        """True for day and week_number, but not for lead_time."""
        return self.has_time_word and {*self.words} <= _TIME_WORDS | _COUNTER_WORDS

    @property
    def has_time_word(self) -> bool:
        return not _TIME_WORDS.isdisjoint(self.words)

    @property
    def has_date_word(self) -> bool:
        return not _DATE_WORDS.isdisjoint(self.words)

    @property
    def is_follow_up_time(self) -> bool:
        """True for time, futime and survival_months, but not for lead_time or survey_score."""
        return bool(_FOLLOW_UP_NAME.fullmatch("".join(self.words)))

    @property
    def is_timestamp(self) -> bool:
        """True for created and event_time, whose unique integers are times and not keys."""
        return not _TIMESTAMP_WORDS.isdisjoint(self.words)

    @property
    def is_birth_date(self) -> bool:
        return not _BIRTH_WORDS.isdisjoint(self.words)

    @property
    def may_be_birth_date(self) -> bool:
        """Like `is_birth_date`, but also true within a word, as in dateofbirth."""
        return any(birth_word in word for word in self.words for birth_word in _BIRTH_WORDS)

    # Quantities.

    @property
    def is_quantity(self) -> bool:
        return not _QUANTITY_WORDS.isdisjoint(self.words)

    @property
    def is_scale(self) -> bool:
        """Whether small integers are not counts: true for age, but not for visits_per_year."""
        return any(
            word in _SCALE_WORDS and preceding not in ("per", "last", "this", "a")
            for preceding, word in pairwise(["", *self.words])
        )

    # Categories.

    @property
    def is_code(self) -> bool:
        """Whether integers are codes: true for zip and store_id, but not for lines_of_code."""
        return self.words[-1] in _CODE_WORDS and "of" not in self.words

    @property
    def is_category(self) -> bool:
        """True for TrafficType and Pclass, but not for YearsAtCompany."""
        *preceding, last = self.words
        is_nominal = last in _NOMINAL_WORDS or last.endswith(("class", "type"))
        return is_nominal and _MEASURE_QUALIFIERS.isdisjoint(preceding)

    @property
    def is_impersonal(self) -> bool:
        """Whether codes refer to things and not to people, as in product_id."""
        return self.head_noun in _IMPERSONAL_WORDS

    @property
    def is_named_entity(self) -> bool:
        """Whether the values are often named after people, as cities and brands are."""
        return self.head_noun in _NAMED_ENTITY_WORDS

    @property
    def _letter_words(self) -> list[str]:
        return [word for word in self.words if word != "#"] or [""]


def find_date_part_columns(name: Hashable, columns: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Return the finer date parts of a year column: sale_month and sale_day for sale_year."""
    affixes = _YEAR.split("".join(ColumnNameHint.from_name(name).words))
    if len(affixes) != 2:
        return ()
    prefix, suffix = map(re.escape, affixes)
    by_name = {"".join(ColumnNameHint.from_name(column).words): column for column in columns}
    month, day, week_or_quarter = (
        [by_name[key] for key in by_name if re.fullmatch(f"{prefix}({pattern}){suffix}", key)][:1]
        for pattern in _DATE_PART_PATTERNS
    )
    return (*month, *day) if month else (*week_or_quarter,)
