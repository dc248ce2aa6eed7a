"""SQL expressions that transform a raw column into its features, as `ColumnEncoder` does."""

import re
from collections import defaultdict
from collections.abc import Hashable

from sqlglot import exp

from nbmagic.export.sql.case_folding import apply_case_foldings, list_case_foldings
from nbmagic.export.sql.expressions import (
    SqlExpression,
    UnsupportedColumnError,
    add_constant,
    apply_operator,
    build_case,
    call_function,
    compute_modulo,
    divide_floor,
    is_in,
    is_null,
    join_operands,
    replace_all,
    sum_operands,
)
from nbmagic.export.sql.parsers import UNPARSEABLE, build_date_parser, build_number_parser
from nbmagic.export.sql.query import QueryBuilder
from nbmagic.parsing.dates import DATE_PARTS, SECONDS_PER_DAY, WEEKDAYS
from nbmagic.parsing.patterns import ValuePatterns
from nbmagic.parsing.values import (
    MAX_EXACT_INTEGER,
    MISSING_TOKENS,
    normalize_value,
    normalize_whitespace,
    to_object_array,
)
from nbmagic.preprocessing.categories import DOTTED_I_FOLDINGS, CategoryMapping, fold_dotted_i
from nbmagic.preprocessing.encoders import (
    CategoryParser,
    ColumnEncoder,
    DateParser,
    MultiSelectParser,
    NumberParser,
    SpecialValues,
)
from nbmagic.preprocessing.features import NumericFeature

MAX_REPLACEMENTS_PER_STEP = 12  # SQLite's parser allows about 25 nested calls.
FLOAT32_RELATIVE_TOLERANCE = 5e-7

_ISO_DATETIME = re.compile(r"\d{4}-\d\d-\d\d(?P<time> \d\d:\d\d:\d\d)?")


class SqlFeatureEncoder:
    """Builds the SQL equivalent of each `ColumnEncoder` in one query."""

    def __init__(self, query: QueryBuilder) -> None:
        self.query, self.dialect, self.render = query, query.dialect, query.dialect.render
        # One condition per numeric or date column: true if SQL cannot parse the row's value.
        self.unparseable_conditions: list[SqlExpression] = []

    def encode_column(self, encoder: ColumnEncoder) -> list[SqlExpression]:
        """Return one expression per feature: a nullable number, or a category code."""
        if isinstance(encoder.name, tuple):
            raise UnsupportedColumnError("its name is a tuple")
        raw_value, parser = self.query.get_input_column(str(encoder.name)), encoder.parser
        if isinstance(parser, NumberParser):
            return self._encode_numeric(raw_value, encoder, parser)
        if isinstance(parser, DateParser):
            return self._encode_dates(raw_value, encoder, parser)
        if isinstance(parser, CategoryParser):
            return [self._encode_categorical(raw_value, encoder, parser)]
        if isinstance(parser, MultiSelectParser):
            return self._encode_multi_select(raw_value, encoder, parser)
        raise UnsupportedColumnError("it is free text")

    def _encode_numeric(
        self, raw_value: SqlExpression, encoder: ColumnEncoder, parser: NumberParser
    ) -> list[SqlExpression]:
        feature = encoder.features[0]
        assert isinstance(feature, NumericFeature)
        parsed = build_number_parser(self.query, raw_value, parser.number_format, encoder.patterns)
        # Engines cast a boolean to 'true' or 'false'.
        if (feature.binning.minimum, feature.binning.maximum) == (0, 1):
            boolean_values = {"false": 0.0, "true": 1.0}.items()
            boolean_value = self.query.define(
                build_case(
                    boolean_values,
                    operand=call_function(
                        "LOWER", self._canonicalize_text(raw_value, ValuePatterns())
                    ),
                )
            )
            parsed = self.query.define(call_function("COALESCE", boolean_value, parsed))
        value, *special_codes = self._split_special_values(raw_value, parsed, parser.special_values)
        if parser.is_count:
            value = self.query.define(build_case([(apply_operator(exp.GTE, value, 0), value)]))
        return [value, *special_codes]

    def _encode_dates(
        self, raw_value: SqlExpression, encoder: ColumnEncoder, parser: DateParser
    ) -> list[SqlExpression]:
        parsed = build_date_parser(self.query, raw_value, parser.date_format, encoder.patterns)
        value, *special_codes = self._split_special_values(raw_value, parsed, parser.special_values)
        return [
            value,
            *(self._extract_date_part(name, value) for name in parser.parts),
            *special_codes,
        ]

    def _extract_date_part(self, name: str, seconds: SqlExpression) -> SqlExpression:
        """Return the code of the month, weekday or hour; `n_categories` for NULL."""
        n_categories = len(DATE_PARTS[name])
        if name == "month":
            code = add_constant(self.render(self.dialect.extract_month, seconds), -1)
        elif name == "weekday":
            days = add_constant(divide_floor(seconds, SECONDS_PER_DAY), WEEKDAYS.index("Thursday"))
            code = compute_modulo(days, n_categories)
        else:
            code = compute_modulo(divide_floor(seconds, 3600), n_categories)
        return self.query.define(call_function("COALESCE", code, n_categories))

    def _split_special_values(
        self, raw_value: SqlExpression, parsed: SqlExpression, special_values: SpecialValues
    ) -> list[SqlExpression]:
        """Return the numeric value and, if the column has special values, their code."""
        is_regular, extra_conditions, special_codes = (
            apply_operator(exp.LT, call_function("ABS", parsed), UNPARSEABLE),
            [],
            [],
        )
        if special_values.outliers:
            is_regular = join_operands(
                exp.And,
                [is_regular, exp.Not(this=exp.paren(is_in(parsed, special_values.outliers)))],
            )
        if special_values.categories:
            has_strings = any(isinstance(category, str) for category in special_values.categories)
            text = self._canonicalize_text(raw_value, ValuePatterns()) if has_strings else None
            matches = (
                apply_operator(exp.EQ, text if isinstance(x, str) else parsed, x)
                for x in special_values.categories
            )
            special_codes.append(
                self.query.define(build_case(((x, code) for code, x in enumerate(matches, 1)), 0))
            )
            extra_conditions.append(apply_operator(exp.EQ, special_codes[0], 0))
        self.unparseable_conditions.append(
            join_operands(exp.And, [apply_operator(exp.EQ, parsed, UNPARSEABLE), *extra_conditions])
        )
        return [self.query.define(build_case([(is_regular, parsed)])), *special_codes]

    def _encode_categorical(
        self, raw_value: SqlExpression, encoder: ColumnEncoder, parser: CategoryParser
    ) -> SqlExpression:
        """Return the category code, matching by exact text, normalized text, then number."""
        mapping, unseen_code, build_lookup = (
            parser.mapping,
            parser.n_categories + 1,
            self.dialect.build_code_branches,
        )
        text = self._canonicalize_text(
            raw_value,
            ValuePatterns() if parser.number_format else encoder.patterns,
            has_dates=any(_ISO_DATETIME.fullmatch(str(x)) for x in mapping.by_canonical_value),
        )
        foldings = list_case_foldings(mapping)
        key = self._normalize_text(text, foldings)
        keys = {**mapping.by_normalized_value, **mapping.by_canonical_value}
        numbers = [numeric_key for numeric_key in keys if isinstance(numeric_key, int | float)]
        # In a text column, "3.10" and "3.1" are different categories.
        if all(isinstance(numeric_key, str) for numeric_key in mapping.by_canonical_value):
            numbers = [numeric_key for numeric_key in numbers if numeric_key % 1 == 0]
        by_number = dict(
            zip(numbers, parser.transform(to_object_array(numbers))[0].tolist(), strict=True)
        )
        by_key: dict[Hashable, int] = dict.fromkeys(sorted(MISSING_TOKENS), parser.missing_code)
        # Match booleans and large integers as text: engines cast a boolean to a word, and a float
        # cannot represent every large integer.
        by_key |= {word: by_number[x] for x, word in enumerate(("false", "true")) if x in by_number}
        large_integers = [
            numeric_key
            for numeric_key in by_number
            if abs(numeric_key) >= MAX_EXACT_INTEGER and type(numeric_key) is int
        ]
        by_key |= {str(numeric_key): by_number.pop(numeric_key) for numeric_key in large_integers}
        by_key |= _expand_normalized_keys(mapping)
        by_text = {
            raw_text: code
            for raw_text, code in mapping.by_canonical_value.items()
            if isinstance(raw_text, str)
            and by_key.get(apply_case_foldings(raw_text, foldings)) != code
        }
        branches = [(is_null(key), parser.missing_code), *build_lookup(text, by_text)]
        if mapping.folds_dotted_i:
            # Keys that differ only in the dot of an i are matched before that is folded.
            by_dotted_key = {
                x: code for x, code in by_key.items() if by_key.get(fold_dotted_i(str(x))) != code
            }
            branches += build_lookup(key, by_dotted_key)
            key = self.query.define_text(replace_all(key, DOTTED_I_FOLDINGS))
        branches += build_lookup(key, by_key)
        if by_number or parser.number_format:
            if parser.number_format:
                number = build_number_parser(
                    self.query, raw_value, parser.number_format, encoder.patterns
                )
                self.unparseable_conditions.append(apply_operator(exp.EQ, number, UNPARSEABLE))
            else:
                number = self.query.define(self.render(self.dialect.cast_to_number, key))
            branches += build_lookup(number, {float(x): code for x, code in by_number.items()})
            for numeric_key in (x for x in by_number if x % 1):
                is_close = apply_operator(
                    exp.LT,
                    call_function("ABS", add_constant(number, -numeric_key)),
                    abs(numeric_key) * FLOAT32_RELATIVE_TOLERANCE,
                )
                branches.append((is_close, by_number[numeric_key]))
            branches += [(is_null(number), parser.missing_code)] if parser.number_format else []
        return self.query.define(build_case(branches, unseen_code))

    def _encode_multi_select(
        self, raw_value: SqlExpression, encoder: ColumnEncoder, parser: MultiSelectParser
    ) -> list[SqlExpression]:
        """Return the code of each indicator feature: 0 or 1, 2 if missing, 3 if unseen."""
        define, mapping, separator = self.query.define, parser.mapping, parser.separator
        foldings = list_case_foldings(mapping)
        i_foldings = DOTTED_I_FOLDINGS if mapping.folds_dotted_i else ()
        for choice, code in mapping.by_canonical_value.items():
            choice_key = normalize_value(choice)
            if (
                not str(choice).isascii()
                and apply_case_foldings(str(choice), foldings) != choice_key
            ):
                raise UnsupportedColumnError(
                    "its choices have letters that SQL cannot case-fold", "0/1 columns"
                )
            if i_foldings and isinstance(choice_key, str):
                choice_key = fold_dotted_i(choice_key)
            if mapping.by_normalized_value.get(choice_key) != code:
                raise UnsupportedColumnError("its choices differ only in case", "0/1 columns")
        text = self._canonicalize_text(raw_value, encoder.patterns)
        key = self._normalize_text(text, foldings, unquote=False)
        items = replace_all(self._strip_delimiters(key), [("'", ""), ('"', ""), (",", separator)])
        item_list = self.query.define_text(build_case([(_build_like(key, "[%]"), items)], key))
        stripped = replace_all(
            item_list, [(" " + separator, separator), (separator + " ", separator), *i_foldings]
        )
        padded = self.query.define_text(join_operands(exp.DPipe, [separator, stripped, separator]))
        conditions_by_code = defaultdict(list)
        for item, code in (mapping.by_normalized_value | _expand_normalized_keys(mapping)).items():
            without_item = replace_all(padded, [(f"{separator}{item}{separator}", "")])
            conditions_by_code[code].append(apply_operator(exp.NEQ, without_item, padded))
        indicators = [
            define(build_case([(join_operands(exp.Or, conditions_by_code[code]), 1)], 0))
            for code in range(parser.n_choices)
        ]
        has_known_item = join_operands(
            exp.Or,
            [
                apply_operator(exp.EQ, key, "[]"),
                apply_operator(exp.GT, sum_operands(indicators), 0),
            ],
        )
        is_missing = join_operands(exp.Or, [is_null(key), is_in(key, sorted(MISSING_TOKENS))])
        special_code = define(build_case([(has_known_item, None), (is_missing, 2)], 3))
        return [
            define(call_function("COALESCE", special_code, indicator)) for indicator in indicators
        ]

    def _canonicalize_text(
        self, raw_value: SqlExpression, patterns: ValuePatterns, *, has_dates: bool = False
    ) -> SqlExpression:
        """Normalize whitespace, with an explicit branch for each value that SQL would get wrong."""
        if not patterns.is_complete:
            raise UnsupportedColumnError(
                "a database may cast its values to different strings", "plain text"
            )
        template = self.dialect.cast_date_to_text if has_dates else self.dialect.cast_to_text
        text = self.render(template, raw_value)
        exceptions = ((raw_text, normalize_whitespace(raw_text)) for raw_text in patterns.parseable)
        normalized_text = self.render(self.dialect.normalize_whitespace, text)
        return self.query.define_text(build_case(exceptions, normalized_text, operand=text))

    def _normalize_text(
        self, text: SqlExpression, foldings: list[tuple[str, str]], *, unquote: bool = True
    ) -> SqlExpression:
        """Apply `foldings` if `text` is not ASCII, strip quotes, and lowercase ASCII letters."""
        define_text = self.query.define_text
        if foldings:
            has_non_ascii = self.render(self.dialect.has_character, text, "[^ -~]")
            # NULL for ASCII text, which makes each REPLACE return at once.
            folded_text = build_case([(has_non_ascii, text)])
            for start in range(0, len(foldings), MAX_REPLACEMENTS_PER_STEP):
                step_foldings = foldings[start : start + MAX_REPLACEMENTS_PER_STEP]
                folded_text = define_text(replace_all(folded_text, step_foldings))
            text = define_text(call_function("COALESCE", folded_text, text))
        if unquote:
            unquoted_text = call_function("TRIM", self._strip_delimiters(text))
            text = build_case([(_build_like(text, '"%"', "'%'"), unquoted_text)], text)
        return define_text(call_function("LOWER", text))

    def _strip_delimiters(self, text: SqlExpression) -> SqlExpression:
        """Remove the first and last character of a string of length >= 2."""
        length = call_function(self.dialect.length_function, text)
        return call_function("SUBSTR", text, 2, add_constant(length, -2))


def _expand_normalized_keys(mapping: CategoryMapping) -> dict[Hashable, int]:
    """Return the normalized string keys, and their variants with a period or as timestamps."""
    keys: dict[Hashable, int] = {}
    for key, code in mapping.by_normalized_value.items():
        if isinstance(key, str):
            keys |= {x: code for x in (key, key + ".") if x == key or normalize_value(x) == key}
            if match := _ISO_DATETIME.fullmatch(key):
                timestamp = key if match["time"] else key + " 00:00:00"
                keys |= dict.fromkeys([timestamp, timestamp + ".000000"], code)
    return keys


def _build_like(text: SqlExpression, *patterns: str) -> SqlExpression:
    return join_operands(exp.Or, [apply_operator(exp.Like, text, pattern) for pattern in patterns])
