"""Builders of sqlglot expressions. User text only ever becomes a literal or an identifier."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from sqlglot import exp

from nbmagic.exceptions import NbmagicError, quote_names

SqlExpression = Any  # A sqlglot expression.
# Longer chains are nested so that depth is logarithmic: engines limit it to 1,000.
MAX_CHAIN_LENGTH = 24
_INVALID_CHARACTERS = re.compile("[\0\ud800-\udfff]")


class UnsupportedColumnError(Exception):
    """SQL cannot parse a column. `suggested_format` is a format that it could parse."""

    def __init__(self, cause: str, suggested_format: str = "") -> None:
        super().__init__(
            f"{cause} (convert it to {suggested_format})" if suggested_format else cause
        )
        self.suggested_format = suggested_format


def to_literal(value: Any) -> SqlExpression:
    if isinstance(value, exp.Expression):
        return value
    if value is None:
        return exp.Null()
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    if isinstance(value, str):
        return exp.Literal.string(_validate_text(value))
    digits = repr(abs(value) if isinstance(value, int) else abs(float(value)))
    if not isinstance(value, int) and "e" not in digits:
        digits += "e0"  # Otherwise some engines use DECIMAL arithmetic and overflow.
    number = exp.Literal(this=digits, is_string=False)
    return exp.Neg(this=number) if value < 0 else number


def quote_identifier(text: str) -> SqlExpression:
    return exp.Identifier(this=_validate_text(text), quoted=True)


def call_function(function: str, *arguments: Any) -> SqlExpression:
    return exp.Anonymous(this=function, expressions=[*map(to_literal, arguments)])


def apply_operator(operator: type, left: Any, right: Any) -> SqlExpression:
    return operator(
        this=_add_parentheses(to_literal(left)), expression=_add_parentheses(to_literal(right))
    )


def multiply(left: Any, right: Any) -> SqlExpression:
    return apply_operator(exp.Mul, left, right)


def add_constant(value: SqlExpression, number: float) -> SqlExpression:
    return (
        apply_operator(exp.Sub if number < 0 else exp.Add, value, abs(number)) if number else value
    )


def divide_floor(value: SqlExpression, divisor: int) -> SqlExpression:
    return call_function("FLOOR", apply_operator(exp.Div, value, float(divisor)))


def compute_modulo(value: SqlExpression, divisor: int) -> SqlExpression:
    return apply_operator(exp.Sub, value, multiply(divide_floor(value, divisor), divisor))


def is_null(value: SqlExpression) -> SqlExpression:
    return apply_operator(exp.Is, value, None)


def is_in(value: SqlExpression, values: Iterable[Any]) -> SqlExpression:
    return exp.In(this=value, expressions=[*map(to_literal, values)])


def build_case(
    branches: Iterable[tuple[Any, Any]], default: Any = None, *, operand: SqlExpression = None
) -> SqlExpression:
    """Return a CASE of (when, then) `branches`; a simple CASE if `operand` is given."""
    ifs = [exp.If(this=to_literal(when), true=to_literal(then)) for when, then in branches]
    if not ifs:
        return to_literal(default)
    return exp.Case(this=operand, ifs=ifs, default=None if default is None else to_literal(default))


def build_lookup_branches(
    value: SqlExpression, results: Mapping[Any, Any]
) -> list[tuple[SqlExpression, Any]]:
    """Return CASE branches for a mapping, one per distinct result."""
    by_result = defaultdict(list)
    for key, result in results.items():
        by_result[result].append(key)
    return [(is_in(value, keys), result) for result, keys in by_result.items()]


def join_operands(operator: type, operands: Sequence[Any]) -> SqlExpression:
    """Join `operands` with a binary `operator`."""

    def join_chunk(chunk: Sequence[SqlExpression]) -> SqlExpression:
        return reduce(
            lambda left, right: operator(this=left, expression=right), map(_add_parentheses, chunk)
        )

    return reduce_in_chunks(join_chunk, operands)


def sum_operands(operands: Sequence[Any]) -> SqlExpression:
    return join_operands(exp.Add, operands)


def reduce_in_chunks(
    combine: Callable[[Sequence[SqlExpression]], SqlExpression], operands: Sequence[Any]
) -> SqlExpression:
    """Reduce `operands` with `combine`, at most `MAX_CHAIN_LENGTH` at a time."""
    operands = [*map(to_literal, operands)]
    while len(operands) > 1:
        chunks = (
            operands[start : start + MAX_CHAIN_LENGTH]
            for start in range(0, len(operands), MAX_CHAIN_LENGTH)
        )
        operands = [combine(chunk) if len(chunk) > 1 else chunk[0] for chunk in chunks]
    return operands[0]


def replace_all(text: SqlExpression, pairs: Iterable[tuple[Any, Any]]) -> SqlExpression:
    return reduce(lambda inner, pair: call_function("REPLACE", inner, *pair), pairs, text)


def _add_parentheses(value: SqlExpression) -> SqlExpression:
    return exp.Paren(this=value) if isinstance(value, exp.Binary | exp.In | exp.Between) else value


def _validate_text(text: str) -> str:
    if _INVALID_CHARACTERS.search(text):
        raise NbmagicError(
            f"SQL cannot represent {quote_names([text])}, which contains a null character or a "
            "lone surrogate. Remove it from that name or value, and refit."
        )
    return text
