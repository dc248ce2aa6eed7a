"""SQL expressions that parse a raw value to a number or date, by a cast or a pattern rule."""

from collections import defaultdict
from collections.abc import Mapping

from sqlglot import exp

from nbmagic.exceptions import quote_names
from nbmagic.export.sql.expressions import (
    SqlExpression,
    UnsupportedColumnError,
    add_constant,
    apply_operator,
    build_case,
    build_lookup_branches,
    call_function,
    compute_modulo,
    divide_floor,
    is_in,
    join_operands,
    multiply,
    replace_all,
    sum_operands,
)
from nbmagic.export.sql.pattern_rules import (
    CASTABLE_PATTERN,
    PatternField,
    PatternRule,
    derive_date_rules,
    derive_number_rules,
    list_trimmed_variants,
)
from nbmagic.export.sql.query import QueryBuilder
from nbmagic.export.sql.time_zones import convert_to_local_time
from nbmagic.parsing.dates import MONTHS, SECONDS_PER_DAY, DateFormat
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.patterns import ValuePatterns
from nbmagic.parsing.ranges import RangeFormat

# Sentinel for text with digits that SQL cannot parse. Python might parse it, so the row's
# predictions are NULL.
UNPARSEABLE = 1e308
DAYS_TO_1970 = 719_468  # From 1 March of year 0.


def build_number_parser(
    query: QueryBuilder,
    raw_value: SqlExpression,
    number_format: NumberFormat | RangeFormat,
    patterns: ValuePatterns,
) -> SqlExpression:
    """Return the number; NULL if missing, or `UNPARSEABLE` for a pattern unseen in training."""
    dialect, base_format = query.dialect, getattr(number_format, "number_format", number_format)
    assert isinstance(base_format, NumberFormat)
    if base_format.unit == "day" and not patterns.parseable:
        raise UnsupportedColumnError(
            "it contains durations, whose format depends on the database", "days"
        )
    number, text = (
        dialect.render(dialect.cast_to_number, raw_value),
        dialect.render(dialect.cast_to_text, raw_value),
    )
    formatted_patterns = [
        pattern
        for pattern in patterns.parseable
        if base_format.decimal_mark == "," or not CASTABLE_PATTERN.fullmatch(pattern)
    ]
    if patterns.is_complete and not (formatted_patterns or patterns.unparseable):
        return query.define(call_function("COALESCE", number, _mark_if_has_digit(query, text)))
    is_numeric_type = exp.Not(this=exp.paren(dialect.render(dialect.is_text, raw_value)))
    if base_format.decimal_mark == ",":  # As text, "1.250" would have a thousands separator.
        number, text = (
            build_case([(is_numeric_type, number)]),
            build_case([(is_numeric_type, None)], text),
        )
    number, text = query.define(number), query.define_text(call_function("TRIM", text))
    if isinstance(number_format, RangeFormat):
        texts = sorted(list_trimmed_variants(formatted_patterns))
        midpoints = dict(zip(texts, number_format.parse_values(texts).tolist(), strict=True))
        range_branches, matcher = (
            build_lookup_branches(text, midpoints),
            SqlPatternMatcher(query, text, patterns, {}, []),
        )
    else:
        rules = derive_number_rules(number_format, [*formatted_patterns, "9"])
        range_branches, matcher = (
            [],
            SqlPatternMatcher(query, text, patterns, rules, formatted_patterns),
        )
    fallback = call_function("COALESCE", number, _mark_if_has_digit(query, text))
    value = build_case(
        [*range_branches, *matcher.build_branches(matcher.extract_component("value"))], fallback
    )
    if base_format.has_fractions:
        value, text = query.define(value), call_function("COALESCE", text, "")
        has_no_percent_sign = apply_operator(exp.EQ, replace_all(text, [("%", "")]), text)
        is_fraction = join_operands(
            exp.And, [apply_operator(exp.LTE, call_function("ABS", value), 1), has_no_percent_sign]
        )
        value = build_case([(is_fraction, multiply(value, 100))], value)
    return query.define(value)


def build_date_parser(
    query: QueryBuilder, raw_value: SqlExpression, date_format: DateFormat, patterns: ValuePatterns
) -> SqlExpression:
    """Return seconds since 1970 in the training time zone; otherwise as `build_number_parser`."""
    define, dialect = query.define, query.dialect
    text = query.define_text(
        call_function("TRIM", dialect.render(dialect.cast_date_to_text, raw_value))
    )
    matcher = SqlPatternMatcher(
        query,
        text,
        patterns,
        derive_date_rules(date_format, patterns.parseable),
        patterns.parseable,
    )
    year, month, day = (
        define(matcher.extract_component(component)) for component in ("year", "month", "day")
    )
    if has_short_year := matcher.get_flag("has_short_year"):
        century = multiply(
            divide_floor(apply_operator(exp.Sub, date_format.pivot_year, year), 100), 100
        )
        year = define(build_case([(has_short_year, sum_operands([year, century]))], year))
    months = define(sum_operands([multiply(year, len(MONTHS)), month]))
    start, end = (
        define(_count_days_before_month(add_constant(months, offset))) for offset in (0, 1)
    )
    validity_conditions = [
        exp.Between(this=month, low=exp.convert(1), high=exp.convert(len(MONTHS))),
        exp.Between(this=day, low=exp.convert(1), high=apply_operator(exp.Sub, end, start)),
    ]
    seconds = sum_operands(
        [
            multiply(sum_operands([start, add_constant(day, -1)]), SECONDS_PER_DAY),
            matcher.extract_component("value"),
        ]
    )
    seconds = define(build_case([(join_operands(exp.And, validity_conditions), seconds)]))
    if date_format.timezone and (has_utc_offset := matcher.get_flag("has_utc_offset")):
        seconds = build_case(
            [(has_utc_offset, convert_to_local_time(query, seconds, date_format.timezone))], seconds
        )
    return define(build_case(matcher.build_branches(seconds), _mark_if_has_digit(query, text)))


class SqlPatternMatcher:
    """Matches a string's digit pattern to a rule, and extracts the components of its value."""

    def __init__(
        self,
        query: QueryBuilder,
        text: SqlExpression,
        patterns: ValuePatterns,
        rules: Mapping[str, PatternRule],
        required_patterns: tuple[str, ...] | list[str],
    ) -> None:
        if not patterns.is_complete:
            raise UnsupportedColumnError(
                "its values have too many formats", "plain numbers or dates"
            )
        if unsupported_patterns := [
            required for required in required_patterns if required.strip() not in rules
        ]:
            cause = f"it has values in the format {quote_names(unsupported_patterns[:1])}"
            raise UnsupportedColumnError(cause, "plain numbers or dates")
        self.query, self.text = query, text
        rules = {**dict.fromkeys(sorted(list_trimmed_variants(patterns.unparseable)), ()), **rules}
        rule_ids = {rule: index for index, rule in enumerate(dict.fromkeys([(), *rules.values()]))}
        pattern = query.define_text(replace_all(text, ((str(digit), "9") for digit in range(9))))
        self.rule_id = query.define(
            build_case(
                build_lookup_branches(pattern, {x: rule_ids[rule] for x, rule in rules.items()}), -1
            )
        )
        self.rule_ids_by_field: dict[PatternField, list[int]] = defaultdict(list)
        for rule, rule_id in rule_ids.items():
            for field in rule:
                self.rule_ids_by_field[field].append(rule_id)

    def build_branches(self, value: SqlExpression) -> list[tuple[SqlExpression, SqlExpression]]:
        """Return CASE branches: NULL for an invalid value such as 14:75, as in Python; else
        `value`.
        """
        limit_checks = [
            (
                self._has_field(field),
                apply_operator(exp.GTE, self._extract_digits(field), field.limit),
            )
            for field in self.rule_ids_by_field
            if field.limit
        ]
        missing_conditions = [
            apply_operator(exp.EQ, self.rule_id, 0),
            *(build_case([branch]) for branch in limit_checks),
        ]
        return [
            *((condition, None) for condition in missing_conditions),
            (apply_operator(exp.GT, self.rule_id, 0), value),
        ]

    def extract_component(self, name: str) -> SqlExpression:
        """Return the sum of the matched rule's fields for the component `name`."""
        fields = (
            field for field in self.rule_ids_by_field if field.component == name and field.scale
        )
        return sum_operands(
            [
                *(
                    build_case([(self._has_field(field), self._evaluate_field(field))], 0)
                    for field in fields
                )
            ]
            or [0]
        )

    def get_flag(self, name: str) -> SqlExpression:
        """Return the condition that the matched rule has flag `name`, or None if no rule has it."""
        return (
            self._has_field(PatternField(name, 1))
            if PatternField(name, 1) in self.rule_ids_by_field
            else None
        )

    def _has_field(self, field: PatternField) -> SqlExpression:
        return is_in(self.rule_id, self.rule_ids_by_field[field])

    def _evaluate_field(self, field: PatternField) -> SqlExpression:
        if field.width is None:
            return float(field.scale)
        digits = self._extract_digits(field)
        value = _scale_digits(
            compute_modulo(digits, 12) if field.is_12_hour else digits, field.scale
        )
        if field.scale_if_leading_zero is None:
            return value
        has_leading_zero = apply_operator(
            exp.EQ, call_function("SUBSTR", self.text, field.start + 1, 1), "0"
        )
        return build_case(
            [(has_leading_zero, _scale_digits(digits, field.scale_if_leading_zero))], value
        )

    def _extract_digits(self, field: PatternField) -> SqlExpression:
        width: SqlExpression = field.width
        if width <= 0:
            length = call_function(self.query.dialect.length_function, self.text)
            width = add_constant(length, width - field.start)
            width = call_function(self.query.dialect.greatest_function, width, 0)
        digits = call_function("SUBSTR", self.text, field.start + 1, width)
        return exp.cast(
            replace_all(digits, ((x, "") for x in field.separators)), "DOUBLE", copy=False
        )


def _scale_digits(digits: SqlExpression, scale: float) -> SqlExpression:
    """Multiply by `scale`, or return None (NULL) if it is 0.

    Divide where possible: 41250 / 100 is exactly 412.5, but 41250 * 0.01 need not be.
    """
    if scale in (0, 1):
        return digits if scale else None
    divisor = float(f"{1 / scale:.13g}")
    return (
        apply_operator(exp.Div, digits, divisor)
        if divisor % 1 == 0
        else multiply(digits, float(scale))
    )


def _count_days_before_month(months: SqlExpression) -> SqlExpression:
    """Count the days from 1970 to a month's start. Years start in March, so leap days are last."""
    months_since_march = add_constant(months, -3)
    year = divide_floor(months_since_march, len(MONTHS))
    leap_days = [
        divide_floor(year, 4),
        multiply(divide_floor(year, 100), -1),
        divide_floor(year, 400),
    ]
    day_of_year = divide_floor(
        add_constant(multiply(compute_modulo(months_since_march, len(MONTHS)), 153), 2), 5
    )
    return sum_operands([multiply(year, 365), *leap_days, day_of_year, -DAYS_TO_1970])


def _mark_if_has_digit(query: QueryBuilder, text: SqlExpression) -> SqlExpression:
    """Return `UNPARSEABLE` if `text` contains a digit, else NULL."""
    text = replace_all(call_function("LOWER", text), [("#div/0!", "")])
    has_digit = query.dialect.render(query.dialect.has_character, text, "[0-9]")
    return build_case([(has_digit, UNPARSEABLE)])
