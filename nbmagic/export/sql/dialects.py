"""Engine-specific SQL. In a template, `x` and `y` are placeholders for the arguments."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import sqlglot
from sqlglot import exp

from nbmagic.export.sql.expressions import (
    MAX_CHAIN_LENGTH,
    SqlExpression,
    add_constant,
    apply_operator,
    build_case,
    build_lookup_branches,
    call_function,
    is_null,
    to_literal,
)

MAX_CASE_BRANCHES = 300
SECONDS_PER_400_YEARS = 146_097 * 86_400


@dataclass(frozen=True)
class Dialect:
    """The SQL templates and limits of one engine."""

    name: str
    # How the input columns reach the result without the intermediate ones: by `* EXCEPT`, packed
    # into one row or struct value, or by a lateral join of a JSON table function.
    passthrough: Literal["except", "row", "struct", "json_each", "json_table"]
    cast_to_text: str
    # As `cast_to_text`, but ISO 8601 for a date type whatever the session's settings. An instant
    # includes its UTC offset.
    cast_date_to_text: str
    cast_to_number: str  # From any type; NULL if the value is not a number.
    normalize_whitespace: str  # Collapses whitespace and removes invisible characters.
    has_character: str  # Whether text `x` has a character of class `y`, such as '[0-9]'.
    is_text: str  # Whether the column has a string type.
    extract_month: str  # Seconds since 1970 -> month, from 1.
    greatest_function: str = "GREATEST"
    length_function: str = "LENGTH"  # In characters.
    # Clauses that stop the optimizer from inlining a step's expressions into every use.
    optimization_fence: tuple[tuple[str, int], ...] = ()
    is_case_insensitive: bool = True  # For quoted identifiers.
    invalid_in_table_name: str | None = None  # A regular expression.
    invalid_in_column_name: str | None = None  # A regular expression.
    max_name_bytes: int | None = None
    max_columns: int | None = None  # Per SELECT.
    max_steps: int | None = None
    max_query_bytes: int | None = None

    def render(self, template: str, x: SqlExpression, y: Any = None) -> SqlExpression:
        """Substitute `x` and `y` into `template`."""

        def replace_placeholder(node: SqlExpression) -> SqlExpression:
            argument = {"x": x, "y": y}.get(node.name) if isinstance(node, exp.Column) else None
            return node if argument is None else to_literal(argument).copy()

        return _parse_template(template, self.name).transform(replace_placeholder)

    def build_array_lookup(self, values: list[float], index: SqlExpression) -> SqlExpression:
        """Return `values[index]`, from an array if possible: a long CASE can exhaust memory."""
        if self.name == "sqlite":
            return _build_binary_search(values, index, 0)
        zero_based, one_based = (
            exp.cast(add_constant(index, start), "INT", copy=False) for start in (0, 1)
        )
        if self.name == "duckdb":
            return call_function("LIST_EXTRACT", _build_array_literal(values, "[]"), one_based)
        # INT4(), because sqlglot would add its own offset of 1 to a CAST.
        if self.name == "postgres":
            subscript = call_function("INT4", add_constant(index, 1))
            return exp.Bracket(
                this=exp.paren(_build_array_literal(values, "{}")), expressions=[subscript]
            )
        if self.name == "mysql":
            return exp.cast(call_function("ELT", one_based, *_format_floats(values)), "DOUBLE")
        items = [to_literal(float(value)) for value in values]
        if self.name == "bigquery":
            subscript = call_function("OFFSET", zero_based)
            return exp.Bracket(this=exp.Array(expressions=items), expressions=[subscript])
        if self.name == "spark":
            return call_function("ELEMENT_AT", call_function("ARRAY", *items), one_based)
        return exp.cast(
            call_function("GET", call_function("ARRAY_CONSTRUCT", *items), zero_based), "DOUBLE"
        )

    def build_code_branches(
        self, value: SqlExpression, codes: Mapping[Any, int]
    ) -> list[tuple[SqlExpression, Any]]:
        """Return CASE branches that map `value` to its code.

        PostgreSQL takes minutes on thousands of branches, so it uses a JSONB lookup instead.
        """
        if self.name != "postgres" or len(codes) <= MAX_CASE_BRANCHES:
            return build_lookup_branches(value, codes)
        integers = (x for x in codes if not isinstance(x, str) and x % 1 == 0 and abs(x) < 1e15)
        keys = {x: x for x in codes if isinstance(x, str)} | {x: str(int(x)) for x in integers}
        text = json.dumps({keys[x]: codes[x] for x in keys}, ensure_ascii=False)
        table = exp.cast(to_literal(text), "JSONB")
        code = call_function(
            "INT4",
            call_function("JSONB_OBJECT_FIELD_TEXT", table, self.render(self.cast_to_text, value)),
        )
        other_codes = {key: other_code for key, other_code in codes.items() if key not in keys}
        return [
            (apply_operator(exp.GTE, code, 0), code),
            *build_lookup_branches(value, other_codes),
        ]

    def build_bin_index(self, value: SqlExpression, edges: list[float]) -> SqlExpression:
        """Return the number of `edges` <= `value`, or `len(edges) + 1` for NULL."""
        if self.name == "postgres" and edges:
            return call_function(
                "COALESCE",
                call_function("WIDTH_BUCKET", value, _build_array_literal(edges, "{}")),
                len(edges) + 1,
            )
        branches = (
            (apply_operator(exp.LT, value, edge), index) for index, edge in enumerate(edges)
        )
        return build_case([(is_null(value), len(edges) + 1), *branches], len(edges))


def _build_binary_search(values: list[float], index: SqlExpression, offset: int) -> SqlExpression:
    """Return `values[index - offset]` by bisection, down to a short CASE."""
    if (half := len(values) // 2) < MAX_CHAIN_LENGTH:
        return build_case(
            ((position, value) for position, value in enumerate(values, offset) if value),
            0,
            operand=index,
        )
    low, high = (
        _build_binary_search(values[:half], index, offset),
        _build_binary_search(values[half:], index, offset + half),
    )
    return build_case([(apply_operator(exp.LT, index, offset + half), low)], high)


def _build_array_literal(values: list[float], brackets: str) -> SqlExpression:
    text = brackets[0] + ",".join(_format_floats(values)) + brackets[1]
    return exp.cast(to_literal(text), "ARRAY<DOUBLE>")


def _format_floats(values: list[float]) -> list[str]:
    return [repr(value + 0.0) for value in values]  # Adding 0.0 converts -0.0, as saving does.


@cache
def _parse_template(template: str, dialect: str) -> SqlExpression:
    # Sqlglot 25 would emit CHR, which SQLite lacks.
    def restore_char(node: SqlExpression) -> SqlExpression:
        return (
            call_function("CHAR", *node.iter_expressions()) if isinstance(node, exp.Chr) else node
        )

    return sqlglot.parse_one(template, read=dialect).transform(restore_char)


def _build_sqlite_whitespace_template() -> str:
    """Collapse runs of spaces with a marker character, as SQLite has no regular expressions."""
    text = "x"
    for code in (0x200B, 0x200E, 0x200F, 0xFEFF):
        text = f"REPLACE({text}, CHAR({code}), '')"
    for code in (9, 10, 13, 0xA0, 0x202F, 0x3000):
        text = f"REPLACE({text}, CHAR({code}), ' ')"
    marked = f"REPLACE({text}, ' ', CHAR(32, 1))"
    return f"TRIM(REPLACE(REPLACE({marked}, CHAR(1, 32), ''), CHAR(1), ''))"


_INVISIBLE_PATTERN, _WHITESPACE_PATTERN = (
    r"[\x{200b}\x{200e}\x{200f}\x{2060}\x{feff}]",
    r"[\s\p{Z}]+",
)
_ESCAPED_PATTERNS = [
    pattern.replace("\\", "\\\\") for pattern in (_INVISIBLE_PATTERN, _WHITESPACE_PATTERN)
]
_WHITESPACE_TEMPLATE = "TRIM(REGEXP_REPLACE(REGEXP_REPLACE(x, '{0}', ''{2}), '{1}', ' '{2}))"
# For engines whose CAST raises on other text, or accepts "12d" or "0x1p3". No match overflows.
_NUMBER_PATTERN = r"^\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?([0-2]?[0-9]{1,2}|30[0-7]))?\s*$"
_ESCAPED_NUMBER_PATTERN = _NUMBER_PATTERN.replace("\\", "\\\\")
# The default collation ignores case and accents.
_MYSQL_TEXT = "CAST(x AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_bin"
# A collation such as 'en-ci' changes comparisons, and can be an error in the REGEXP functions.
_SNOWFLAKE_TEXT = "COLLATE(CAST(x AS VARCHAR), '')"
_SNOWFLAKE_FORMAT_BY_TYPE = {
    "DATE": "YYYY-MM-DD",
    "TIMESTAMP_NTZ": "YYYY-MM-DD HH24:MI:SS.FF6",
    "TIMESTAMP_LTZ": "YYYY-MM-DD HH24:MI:SS.FF6TZH:TZM",
    "TIMESTAMP_TZ": "YYYY-MM-DD HH24:MI:SS.FF6TZH:TZM",
}
_SPARK_VARIABLE_START = r"\$\{"  # Spark substitutes ${name} even inside quotes.

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect(
            "duckdb",
            passthrough="except",
            cast_to_text="CAST(x AS TEXT)",
            cast_date_to_text="CAST(x AS TEXT)",
            # DuckDB would parse "1_000".
            cast_to_number="CASE WHEN TYPEOF(x) <> 'VARCHAR' OR STRPOS(CAST(x AS TEXT), '_') = 0 "
            "THEN TRY_CAST(x AS DOUBLE) END",
            normalize_whitespace=_WHITESPACE_TEMPLATE.format(
                _INVISIBLE_PATTERN, _WHITESPACE_PATTERN, ", 'g'"
            ),
            has_character="REGEXP_MATCHES(x, y)",
            is_text="TYPEOF(x) = 'VARCHAR' OR TYPEOF(x) LIKE 'ENUM%'",
            extract_month="MONTH(MAKE_TIMESTAMP(CAST(FLOOR(x) AS BIGINT) * 1000000))",
        ),
        Dialect(
            "sqlite",
            passthrough="json_each",
            cast_to_text="CAST(x AS TEXT)",
            cast_date_to_text="CAST(x AS TEXT)",
            # The comparison succeeds only if the entire string is a number.
            cast_to_number="CASE WHEN CAST(x AS REAL) = x THEN CAST(x AS REAL) END",
            normalize_whitespace=_build_sqlite_whitespace_template(),
            has_character="x GLOB ('*' || y || '*')",
            is_text="TYPEOF(x) = 'text'",
            extract_month="CAST(STRFTIME('%m', DATETIME(FLOOR(x), 'unixepoch')) AS INTEGER)",
            greatest_function="MAX",
            optimization_fence=(("limit", -1), ("offset", 0)),
            max_columns=2_000,
        ),
        Dialect(
            "postgres",
            passthrough="row",
            # In a Turkish collation, LOWER('I') is not 'i'.
            cast_to_text='CAST(x AS TEXT) COLLATE "C"',
            # Unlike CAST, TO_JSON ignores DateStyle.
            cast_date_to_text="CASE WHEN CAST(PG_TYPEOF(x) AS TEXT) ~ '^(date|timestamp)' "
            "THEN REPLACE(BTRIM(CAST(TO_JSON(x) AS TEXT), '\"'), 'T', ' ') "
            'ELSE CAST(x AS TEXT) COLLATE "C" END',
            cast_to_number=f"CASE WHEN CAST(x AS TEXT) ~ '{_NUMBER_PATTERN}' "
            "THEN CAST(CAST(x AS TEXT) AS FLOAT8) END",
            normalize_whitespace=_WHITESPACE_TEMPLATE.format(
                r"[\u200b\u200e\u200f\u2060\ufeff]",
                r"[\s\u00a0\u2000-\u200a\u202f\u3000]+",
                ", 'g'",
            ),
            has_character="x ~ y",
            is_text="CAST(TO_JSON(x) AS TEXT) LIKE '\"%'",
            extract_month="EXTRACT(MONTH FROM (TO_TIMESTAMP(FLOOR(x)) AT TIME ZONE 'UTC'))",
            optimization_fence=(("offset", 0),),
            is_case_insensitive=False,
            max_name_bytes=63,
            max_columns=1_664,
        ),
        Dialect(
            "mysql",
            passthrough="json_table",
            cast_to_text=_MYSQL_TEXT,
            cast_date_to_text=_MYSQL_TEXT,
            cast_to_number=f"CASE WHEN REGEXP_INSTR({_MYSQL_TEXT}, '{_ESCAPED_NUMBER_PATTERN}') > 0"
            " THEN CAST(x AS DOUBLE) END",
            normalize_whitespace=_WHITESPACE_TEMPLATE.format(*_ESCAPED_PATTERNS, ""),
            has_character="REGEXP_INSTR(x, y) > 0",
            is_text="COLLATION(x) <> 'binary'",
            # 719528 is the day number of 1970-01-01.
            extract_month="MONTH(FROM_DAYS(FLOOR(x / 86400) + 719528))",
            length_function="CHAR_LENGTH",
            invalid_in_column_name=r"[\U00010000-\U0010ffff]|^\s|\s$",
            max_name_bytes=64,
            max_steps=60,  # A join has at most 61 tables.
            max_query_bytes=16 * 2**20,  # MariaDB's default max_allowed_packet.
        ),
        Dialect(
            "bigquery",
            passthrough="except",
            cast_to_text="CAST(x AS STRING)",
            cast_date_to_text="CAST(x AS STRING)",
            # Through text, because casting BOOL to FLOAT64 is a compile error even in SAFE_CAST.
            cast_to_number="CASE WHEN REGEXP_CONTAINS(CAST(x AS STRING), "
            f"'{_ESCAPED_NUMBER_PATTERN}') THEN SAFE_CAST(CAST(x AS STRING) AS FLOAT64) END",
            normalize_whitespace=_WHITESPACE_TEMPLATE.format(*_ESCAPED_PATTERNS, ""),
            has_character="REGEXP_CONTAINS(x, y)",
            # %T formats a value as a literal, and only a string literal starts with a quote.
            is_text="""SUBSTR(FORMAT('%T', x), 1, 1) IN ('"', "'")""",
            # Modulo the calendar's cycle: a zone's offset can move 9999-12-31 out of the range of
            # TIMESTAMP, which is an error.
            extract_month="EXTRACT(MONTH FROM TIMESTAMP_SECONDS("
            f"MOD(CAST(FLOOR(x) AS INT64), {SECONDS_PER_400_YEARS})))",
            invalid_in_table_name=r"[`\\\n\r]",
            # Flexible column names have letters, digits, marks and a few symbols, and no reserved
            # prefix. The ranges exclude Latin-1 symbols, punctuation, other symbols and emoji.
            invalid_in_column_name=r"""[!"$()*,./;?@\[\\\]^`{}~\x00-\x1f]"""
            r"|(?!\w)[\x7f-\xff\u2016-\u2bff\u3001-\u3020\uff01-\uff65\U0001f000-\U0001faff]"
            r"|^_+(?=(?i:table_|file_|partition|row_timestamp|root__|colidentifier))",
            max_name_bytes=300,
            max_columns=10_000,
            max_query_bytes=1_024_000,
        ),
        Dialect(
            "snowflake",
            passthrough="except",
            cast_to_text=_SNOWFLAKE_TEXT,
            cast_date_to_text="COALESCE({}, {})".format(
                ", ".join(
                    f"TO_VARCHAR(AS_{date_type}(TO_VARIANT(x)), '{date_format}')"
                    for date_type, date_format in _SNOWFLAKE_FORMAT_BY_TYPE.items()
                ),
                _SNOWFLAKE_TEXT,
            ),
            # TRY_CAST accepts only text, and a FLOAT loses digits as text.
            cast_to_number="COALESCE(AS_DOUBLE(TO_VARIANT(x)), "
            "TRY_CAST(CAST(TRIM(CAST(x AS VARCHAR)) AS VARCHAR) AS DOUBLE))",
            normalize_whitespace=_WHITESPACE_TEMPLATE.format(
                "[\u200b\u200e\u200f\u2060\ufeff]", "[\\\\s\u00a0\u2000-\u200a\u202f\u3000]+", ""
            ),
            has_character="REGEXP_COUNT(x, y) > 0",
            is_text="IS_VARCHAR(TO_VARIANT(x))",
            extract_month="MONTH(DATEADD(SECOND, FLOOR(x), CAST('1970-01-01' AS TIMESTAMP_NTZ)))",
            is_case_insensitive=False,
            max_name_bytes=255,
        ),
        Dialect(
            "spark",
            passthrough="struct",
            cast_to_text="CAST(x AS STRING)",
            # CAST gives the time in spark.sql.session.timeZone, without that zone's offset.
            cast_date_to_text="CASE WHEN TYPEOF(x) = 'timestamp' THEN CAST(x AS STRING) || "
            "DATE_FORMAT(TRY_CAST(x AS TIMESTAMP), 'xxx') ELSE CAST(x AS STRING) END",
            cast_to_number=f"CASE WHEN CAST(x AS STRING) RLIKE '{_ESCAPED_NUMBER_PATTERN}' "
            "THEN TRY_CAST(x AS DOUBLE) END",
            normalize_whitespace=_WHITESPACE_TEMPLATE.format(*_ESCAPED_PATTERNS, ""),
            has_character="x RLIKE y",
            is_text="TYPEOF(x) LIKE 'string%'",
            extract_month="MONTH(DATE_FROM_UNIX_DATE(CAST(FLOOR(x / 86400) AS INT)))",
            invalid_in_table_name=_SPARK_VARIABLE_START,
            invalid_in_column_name=_SPARK_VARIABLE_START,
            max_name_bytes=255,  # Of Databricks.
        ),
    )
}
DIALECTS["databricks"] = DIALECTS["spark"]
