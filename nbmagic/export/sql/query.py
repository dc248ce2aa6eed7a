"""A SELECT built from named expressions, each computed once in the earliest possible CTE."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import sqlglot
from sqlglot import exp

from nbmagic.exceptions import NbmagicError
from nbmagic.export.sql.dialects import Dialect
from nbmagic.export.sql.expressions import (
    MAX_CHAIN_LENGTH,
    SqlExpression,
    call_function,
    quote_identifier,
    reduce_in_chunks,
    to_literal,
)

MYSQL_TEXT_TYPE = "LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"


class QueryBuilder:
    """Collects named expressions and arranges them in a chain of CTEs, called steps."""

    def __init__(
        self, dialect: Dialect, table: Sequence[str], reserved_names: Iterable[str]
    ) -> None:
        self.dialect, self.table, self.prefix = dialect, table, "nb_"
        self.reserved_names = [name.lower() for name in (*reserved_names, *table)]
        while any(name.startswith(self.prefix) for name in self.reserved_names):
            self.prefix += "_"
        self.expressions: dict[str, SqlExpression] = {}
        self.first_step: dict[str, int] = {}  # The step that computes each expression.
        self.last_step: dict[str, int] = {}  # The last step that must select it.
        self.text_names: set[str] = set()  # The other expressions are numbers.

    def get_input_column(self, column: str) -> SqlExpression:
        """Reference an input column. An expression that uses one cannot use a defined name."""
        return exp.column(quote_identifier(column), self.prefix + "table")

    def define(self, value: Any) -> SqlExpression:
        """Register the number `value` under a generated name, and return a reference to it."""
        value = to_literal(value)
        dependencies = {
            column.name for column in value.find_all(exp.Column) if not column.table
        } & self.expressions.keys()
        step = 1 + max((self.first_step[dependency] for dependency in dependencies), default=0)
        self.last_step |= {
            dependency: max(self.last_step[dependency], step - 1) for dependency in dependencies
        }
        key = f"{self.prefix}{len(self.expressions) + 1}"
        self.expressions[key], self.first_step[key], self.last_step[key] = value, step, step
        return exp.column(key)

    def define_text(self, value: SqlExpression) -> SqlExpression:
        """As `define`, for a string."""
        reference = self.define(value)
        self.text_names.add(reference.name)
        return reference

    def build_greatest(self, values: Sequence[Any]) -> SqlExpression:
        return reduce_in_chunks(
            lambda chunk: call_function(self.dialect.greatest_function, *chunk), values
        )

    def render(self, outputs: dict[str, SqlExpression]) -> str:
        """Return the SQL that selects the input columns and `outputs`, keyed by column name."""
        if self.dialect.passthrough == "json_table":
            select, results = self._build_json_table_join(), [*outputs.values()]
        else:
            select, results = self._build_cte_chain([*map(self.define, outputs.values())])
        for alias, result in zip(outputs, results, strict=True):
            select.append("expressions", exp.Alias(this=result, alias=quote_identifier(alias)))
        # sqlglot 25 would indent the second line of a multi-line identifier.
        pretty = not any("\n" in name for name in self.reserved_names)
        # One line per expression: wrapping would indent every array element.
        text = select.sql(self.dialect.name, copy=False, pretty=pretty, max_text_width=sys.maxsize)
        if self.dialect.name == "spark":  # Only literals can contain "${"; see names.py.
            text = text.replace("${", "$\\u007B")
        self._validate_size("bytes", len(text.encode()), self.dialect.max_query_bytes)
        return text

    def _validate_size(self, quantity_name: str, size: int, max_size: int | None) -> None:
        if max_size and size > max_size:
            raise NbmagicError(
                f"The query needs {size:,} {quantity_name}, but {self.dialect.name} allows "
                f"{max_size:,}. Fit on fewer columns or classes, export a simpler variant such as "
                "'weighted', or use duckdb or nbmagic.load."
            )

    def _build_cte_chain(
        self, results: list[SqlExpression]
    ) -> tuple[SqlExpression, list[SqlExpression]]:
        """Return a SELECT of the input columns, and the expression of each result within it."""
        n_steps, passthrough = max(self.first_step.values()), self.dialect.passthrough
        self.last_step |= {result.name: n_steps for result in results}
        steps = [*map(self._build_step, range(1, n_steps + 1))]
        n_columns = (
            len(self.expressions)
            if passthrough == "except"
            else max(len(step.expressions) for step in steps)
        )
        self._validate_size("intermediate columns", n_columns, self.dialect.max_columns)
        if passthrough == "json_each":
            select = self._build_json_each_join(steps, results)
            return select, [*map(self._extract_json_result, range(len(results)))]
        if passthrough == "except":
            names = ", ".join(self.expressions)
            star = self._parse_projection(f"* EXCEPT ({names})", dialect="bigquery")
        else:
            row = self.prefix + "row"
            star = self._parse_projection(f"({row}).*" if passthrough == "row" else f"{row}.*")
        inner = self._build_with_clause(steps, exp.Star())
        scored = exp.Subquery(this=inner, alias=_build_table_alias(self.prefix + "scored"))
        return exp.Select(expressions=[star]).from_(scored, copy=False), results

    def _build_json_table_join(self) -> SqlExpression:
        """Return a SELECT of the input columns, with one JSON_TABLE joined per step.

        MariaDB has no `* EXCEPT`, no row values and no other lateral join.
        """
        n_steps = max(self.first_step.values())
        self._validate_size("joins", n_steps, self.dialect.max_steps)
        select = self._select_input_columns()
        for step in range(1, n_steps + 1):
            names = self._list_step_names(step)
            columns = ", ".join(
                f"{name} {MYSQL_TEXT_TYPE if name in self.text_names else 'DOUBLE'} "
                f"PATH '$[{index}]'"
                for index, name in enumerate(names)
            )
            values = call_function("JSON_ARRAY", *(self.expressions[name] for name in names))
            table = exp.Table(
                this=call_function("JSON_TABLE", values, exp.Var(this=f"'$' COLUMNS ({columns})")),
                alias=_build_table_alias(self._get_step_name(step)),
            )
            select.join(table, join_type="cross", copy=False)
        return select

    def _list_step_names(self, step: int) -> list[str]:
        """Return the names of the expressions that `step` computes."""
        return [name for name, first_step in self.first_step.items() if first_step == step]

    def _select_input_columns(self) -> SqlExpression:
        select = exp.Select(expressions=[self._parse_projection(f"{self.prefix}table.*")])
        return select.from_(self._build_input_table(), copy=False)

    def _build_step(self, step: int) -> SqlExpression:
        passthrough = self.dialect.passthrough
        projections: list[SqlExpression] = [
            exp.column(name)
            for name, first_step in self.first_step.items()
            if first_step < step <= self.last_step[name]
        ]
        if passthrough == "except":
            projections = [exp.Star()]
        elif passthrough != "json_each":
            row, table = self.prefix + "row", self.prefix + "table"
            packed = (
                exp.column(table)
                if passthrough == "row"
                else call_function("STRUCT", self._parse_projection(f"{table}.*"))
            )
            projections.insert(0, exp.column(row) if step > 1 else packed.as_(row))
        projections += [
            exp.Alias(this=self.expressions[name], alias=exp.to_identifier(name))
            for name in self._list_step_names(step)
        ]
        select = exp.Select(expressions=projections)
        if step > 1 or passthrough != "json_each":
            select.from_(
                self._get_step_name(step - 1) if step > 1 else self._build_input_table(), copy=False
            )
        for clause, number in self.dialect.optimization_fence:
            getattr(select, clause)(to_literal(number), copy=False)
        return select

    def _build_json_each_join(
        self, steps: list[SqlExpression], results: list[SqlExpression]
    ) -> SqlExpression:
        """Join the results through JSON_EACH: SQLite has no `* EXCEPT` and no other lateral
        join.
        """
        starts = range(0, len(results), MAX_CHAIN_LENGTH)
        arrays = (
            call_function("JSON_ARRAY", *results[start : start + MAX_CHAIN_LENGTH])
            for start in starts
        )
        packed = self._build_with_clause(
            steps, call_function("JSON_ARRAY", call_function("JSON_ARRAY", *arrays))
        )
        json_each = call_function("JSON_EACH", exp.Subquery(this=packed))
        scored = exp.Table(this=json_each, alias=_build_table_alias(self.prefix + "scored"))
        return self._select_input_columns().join(scored, join_type="cross", copy=False)

    def _extract_json_result(self, index: int) -> SqlExpression:
        path = "$[{}][{}]".format(*divmod(index, MAX_CHAIN_LENGTH))
        return call_function("JSON_EXTRACT", exp.column("value", self.prefix + "scored"), path)

    def _build_with_clause(
        self, steps: list[SqlExpression], projection: SqlExpression
    ) -> SqlExpression:
        select = exp.Select(expressions=[projection]).from_(
            self._get_step_name(len(steps)), copy=False
        )
        for step_number, step in enumerate(steps, 1):
            select.with_(self._get_step_name(step_number), step, copy=False)
        return select

    def _build_input_table(self) -> SqlExpression:
        parts = dict(
            zip(("this", "db", "catalog"), map(quote_identifier, self.table[::-1]), strict=False)
        )
        return exp.Table(**parts, alias=_build_table_alias(self.prefix + "table"))

    def _get_step_name(self, step: int) -> str:
        return f"{self.prefix}step{step}"

    def _parse_projection(self, text: str, dialect: str | None = None) -> SqlExpression:
        """Parse one SELECT item. `text` must contain only generated names, never user input."""
        return sqlglot.parse_one(f"SELECT {text}", read=dialect or self.dialect.name).expressions[0]


def _build_table_alias(alias: str) -> SqlExpression:
    return exp.TableAlias(this=exp.to_identifier(alias))
