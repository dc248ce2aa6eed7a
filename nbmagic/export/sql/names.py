"""The table, input column and output column names of a query, within an engine's limits."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, count

from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.export.sql.dialects import Dialect

PREDICTION_COLUMN = "prediction"
_QUALIFIED_NAME = re.compile(r"[\w$-]+(\.[\w$-]+){1,2}")


def parse_table_name(table: str | Sequence[str], dialect: Dialect) -> list[str]:
    """Split a table name into at most three parts: catalog, schema and table."""
    if isinstance(table, str):
        table = table.split(".") if _QUALIFIED_NAME.fullmatch(table) else [table]
    parts = list(table) if isinstance(table, list | tuple) else []
    if not (0 < len(parts) <= 3 and all(isinstance(part, str) and part for part in parts)):
        raise NbmagicError(
            f"table must be a table name such as 'customers' or 'crm.customers'; got {table!r}."
        )
    if invalid_parts := _filter_by_pattern(parts, dialect.invalid_in_table_name):
        raise NbmagicError(
            f"{dialect.name} does not allow the table name {quote_names(invalid_parts)}."
        )
    return parts


def validate_input_columns(columns: list[str], dialect: Dialect) -> None:
    """Raise if `dialect` cannot reference or cannot distinguish `columns`."""
    if invalid_columns := _filter_by_pattern(columns, dialect.invalid_in_column_name):
        raise NbmagicError(
            f"{dialect.name} does not allow the column names {quote_names(invalid_columns)}. "
            "Rename them as in the database table, and refit."
        )
    keys = [
        _truncate_name(column.lower() if dialect.is_case_insensitive else column, dialect)
        for column in columns
    ]
    key_counts = Counter(keys)
    if ambiguous_columns := [
        column for column, key in zip(columns, keys, strict=True) if key_counts[key] > 1
    ]:
        raise NbmagicError(
            f"{dialect.name} cannot distinguish the columns {quote_names(ambiguous_columns)}. "
            "Rename one and refit."
        )


def make_output_names(
    classes: list[Hashable],
    input_columns: list[str],
    prefix: str,
    dialect: Dialect,
    class_suffix: str = "_chance",
) -> list[str]:
    """Name the probability columns, then the prediction column: all valid and all distinct."""
    used_names = {_truncate_name(column, dialect).lower() for column in ("", *input_columns)}

    def make_unique_name(name: str, collision_suffix: str) -> str:
        if dialect.invalid_in_column_name:
            words = re.split(rf"(?:\s*(?:{dialect.invalid_in_column_name})\s*)+", name)
            name = "_".join(filter(None, words))
        suffixes = chain(["", collision_suffix], (f"{collision_suffix}_{n}" for n in count(2)))
        candidates = (_truncate_name(name, dialect, suffix) for suffix in suffixes)
        unique_name = next(x for x in candidates if x.lower() not in used_names)
        used_names.add(unique_name.lower())
        return unique_name

    prediction_name = make_unique_name(prefix + PREDICTION_COLUMN, "_new")
    return [
        *(make_unique_name(f"{prefix}{label}", class_suffix) for label in classes),
        prediction_name,
    ]


def _truncate_name(name: str, dialect: Dialect, suffix: str = "") -> str:
    """Return `name + suffix`, with `name` shortened to fit `dialect.max_name_bytes`."""
    name_bytes = name.encode(errors="surrogatepass")
    if dialect.max_name_bytes and len(name_bytes) + len(suffix) > dialect.max_name_bytes:
        name = name_bytes[: dialect.max_name_bytes - len(suffix)].decode(errors="ignore").rstrip()
    return name + suffix


def _filter_by_pattern(names: Iterable[str], pattern: str | None) -> list[str]:
    return [name for name in names if pattern and re.search(pattern, name)]
