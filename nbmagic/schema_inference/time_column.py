"""The time column, parsed into numbers that order the rows."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.options import Options
from nbmagic.parsing.periods import PeriodParser, parse_subperiod
from nbmagic.parsing.values import UniqueValues, convert_ordered_dictionary, get_raw_values
from nbmagic.preprocessing.encoders import ColumnParser, DateParser, NumberParser
from nbmagic.schema_inference.table import infer_schema


@dataclass(frozen=True)
class TimeColumn:
    """The column or columns that order the rows in time, and their parser."""

    name: Hashable
    parser: ColumnParser | PeriodParser
    # The columns that subdivide a year: month, then day.
    subperiod_columns: tuple[Hashable, ...] = ()

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return self.name, *self.subperiod_columns

    @classmethod
    def from_series(cls, column: pd.Series) -> "TimeColumn":
        """Build a time column from dates, periods, numbers or an ordered categorical."""
        raw_values = _to_sortable(column)
        parser: ColumnParser | PeriodParser | None = _infer_parser(raw_values, Options(keep=(0,)))
        if not isinstance(parser, DateParser):
            is_text = raw_values.dtype.kind not in "biufmM" and not isinstance(parser, NumberParser)
            period_parser = (
                PeriodParser.from_values(get_raw_values(raw_values)) if is_text else None
            )
            # Declare the column as gaussian, or a few unique years would be inferred as categories.
            parser = period_parser or _infer_parser(raw_values, Options(gaussian=(0,)))
        if parser is None:
            raise NbmagicError(
                f"time must name a column of dates, periods or numbers that differ, and "
                f"{quote_names([column.name])} is not one. Convert it with pd.to_datetime."
            )
        return cls(column.name, parser)

    def parse_times(self, rows: pd.DataFrame) -> Array:
        """Return each row's time, shape (n_rows,).

        A missing time becomes -inf, so that the row is always in the training set.
        """
        times = self.parser.transform(get_raw_values(_to_sortable(rows[self.name])))[0].astype(
            np.float64
        )
        for depth, name in enumerate(self.subperiod_columns, 1):
            unique_values = UniqueValues.from_values(get_raw_values(rows[name]))
            times += (
                unique_values.broadcast_to_rows(
                    np.array([*map(parse_subperiod, unique_values.values)], float), 0
                )
                / 100**depth
            )
        return np.where(np.isnan(times), -np.inf, times)


def _infer_parser(raw_values: pd.Series, options: Options) -> ColumnParser | None:
    with suppress(NbmagicError):
        return infer_schema(raw_values.to_frame(0), options)[0].columns[0].parser
    return None


def _to_sortable(column: pd.Series) -> pd.Series:
    """Convert periods to timestamps and ordered categories to codes."""
    column = convert_ordered_dictionary(column)
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.start_time
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return column.cat.codes.where(column.notna())
    return column
