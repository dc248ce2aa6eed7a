"""Conversion of input tables to pandas, and their validation."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, make_unknown_name_error, quote_names
from nbmagic.parsing.values import (
    MAX_EXACT_INTEGER,
    UniqueValues,
    canonicalize_value,
    get_raw_values,
)

MAX_COLUMNS = 10_000  # Each frame column has Python overhead, unlike a column of a sparse matrix.
SEPARATOR_NAMES = {";": "semicolons", "\t": "tabs", "|": "pipes", ",": "commas"}


def to_pandas_frame(data: Any) -> pd.DataFrame:
    """Return a pandas frame unchanged, or convert a Polars, Arrow or DuckDB table to one."""
    table = data if isinstance(data, pd.DataFrame) else _wrap_with_narwhals(data)
    if table.shape[1] > MAX_COLUMNS:
        raise NbmagicError(
            f"The table has {table.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}. Select "
            "fewer with frame[names]. For word counts, pass a SciPy sparse matrix to MixedNB."
        )
    frame = data if table is data else _convert_table(table)
    if not frame.columns.is_unique:
        duplicate_names = frame.columns[frame.columns.duplicated()].unique()
        raise NbmagicError(
            f"More than one column is called {quote_names(duplicate_names)}. Rename them, or drop "
            "the duplicates with frame.loc[:, ~frame.columns.duplicated()]."
        )
    return frame


def build_frame_from_objects(rows: list[Any] | dict[Any, Any]) -> pd.DataFrame:
    """Build a frame from a list of rows or a dict of columns, without changing any value.

    Default inference would round a long integer code if another row of its column is missing.
    """
    frame = pd.DataFrame(rows, dtype=object)
    for column_index, (_, column) in enumerate(frame.items()):
        if pd.api.types.infer_dtype(column) == "floating":  # Faster to encode as float64.
            frame.isetitem(column_index, pd.to_numeric(column))
    return frame


def get_row_index(rows: Any) -> pd.Index:
    """Return the index of a DataFrame, or the row positions of a sparse matrix."""
    return rows.index if isinstance(rows, pd.DataFrame) else pd.RangeIndex(rows.shape[0])


def require_columns(frame: pd.DataFrame, names: Iterable[Hashable]) -> None:
    """Raise if `frame` lacks one of `names`, suggesting the closest column name."""
    columns = frame.columns.tolist()
    column_set = set(columns)
    for name in names:
        if not isinstance(name, Hashable) or name not in column_set:
            reject_unsplit_header(columns, name)
            raise make_unknown_name_error("column", name, columns)


def reject_unsplit_header(columns: list[Hashable], missing_name: Any) -> None:
    """Raise if one of `columns` is a file's whole header line, and contains `missing_name`."""
    if not isinstance(missing_name, str):
        return
    header = ",".join(map(str, columns))  # read_csv splits a header at the commas in its names.
    for separator, separator_name in SEPARATOR_NAMES.items():
        fields = [field.strip(' "') for field in header.split(separator)]
        if len(fields) > len(columns) and missing_name.strip() in fields:
            decimal_hint = ", and decimal=',' if its numbers have decimal commas"
            raise NbmagicError(
                f"The file's columns are separated by {separator_name}, but it was read with "
                f"another separator. Read the file again with pd.read_csv(..., sep={separator!r})"
                f"{'' if separator == ',' else decimal_hint}."
            )


def find_empty_rows(frame: pd.DataFrame) -> Array:
    """Return a mask of the rows that contain only missing values and whitespace."""
    row_indices = np.arange(len(frame))
    # Check numeric columns first, since their missing values are fast to find.
    for column_index in np.argsort([dtype.kind == "O" for dtype in frame.dtypes], kind="stable"):
        values = get_raw_values(frame.iloc[:, column_index])
        if len(row_indices) < len(frame):
            values = values[row_indices]
        if values.dtype.kind in "OU":
            unique_values = UniqueValues.from_values(values)
            is_blank = np.fromiter(map(_is_blank, unique_values.values), bool)
            row_indices = row_indices[unique_values.broadcast_to_rows(is_blank, True)]
        else:
            row_indices = row_indices[np.asarray(pd.isna(values))]
        if not len(row_indices):
            break
    is_empty = np.zeros(len(frame), bool)
    is_empty[row_indices] = True
    return is_empty


def _is_blank(raw_value: Any) -> bool:
    return not isinstance(raw_value, tuple) and canonicalize_value(raw_value) in ("", None)


def _wrap_with_narwhals(data: Any) -> Any:
    import narwhals.stable.v2 as nw  # Slow to import, and not needed for pandas frames.

    type_name, is_dask = type(data).__name__, type(data).__module__.startswith("dask")
    try:
        table = data if is_dask else nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise NbmagicError(f"Column names must be unique. Rename the duplicates. {error}") from None
    if isinstance(table, nw.LazyFrame):
        return data.df() if table.implementation.is_duckdb() else table.collect()
    if isinstance(table, nw.DataFrame):
        return table
    hint = "Create one with pd.DataFrame(...), or read a file with pd.read_csv(...)."
    if is_dask:
        type_name, hint = f"a Dask {type_name} here", "Call its compute()."
    # Do not call it here: a stream reader can be consumed only once.
    for method in ("to_frame", "read_all"):
        hint = f"Call its {method}()." if hasattr(data, method) else hint
    raise NbmagicError(
        f"The table must be a pandas, Polars, Arrow or DuckDB table, not {type_name}. {hint}"
    )


def _convert_table(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    return pd.DataFrame(
        {column.name: _convert_column(column) for column in table.iter_columns()}, copy=False
    )


def _convert_column(column: Any) -> Any:
    """Convert a column, via Python objects if pandas would round a key or reject the dtype."""
    import narwhals.stable.v2 as nw

    dtype = column.dtype
    if dtype == nw.Enum:
        return pd.Categorical(column.to_list(), list(dtype.categories), ordered=True)
    if dtype == nw.Categorical:
        is_ordered = column.implementation.is_pyarrow() and column.to_native().type.ordered
        return column.to_native().to_pandas() if is_ordered else pd.Categorical(column.to_list())
    is_nullable_int64 = dtype in (nw.Int64, nw.UInt64) and column.null_count() > 0
    if dtype in (nw.Int128, nw.UInt128) or (
        is_nullable_int64 and abs(column.max() or 0) > MAX_EXACT_INTEGER
    ):
        return pd.Series(column.to_list(), dtype=object)
    if dtype.is_integer() or dtype.is_float():
        return column.to_numpy()
    try:
        return column.to_pandas()
    except ImportError:  # Polars converts through pyarrow, which is optional.
        return pd.Series(column.to_list())
