"""Time zone conversion by a table of UTC offsets, so that no engine's zone database is used."""

from functools import lru_cache

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.export.sql.expressions import SqlExpression, add_constant, sum_operands
from nbmagic.export.sql.query import QueryBuilder
from nbmagic.parsing.dates import SECONDS_PER_DAY, DateFormat

# Instants outside this range get the offset of its nearest end.
OFFSET_TABLE_RANGE = np.array(["1900-01-01", "2101-01-01"], "M8[s]").astype(np.int64)


def convert_to_local_time(
    query: QueryBuilder, unix_time: SqlExpression, timezone: str
) -> SqlExpression:
    """Return `unix_time` as seconds since 1970 in `timezone`."""
    transitions, offsets = _find_transitions(timezone)
    if not transitions:
        return add_constant(unix_time, offsets[0])
    index = query.define(query.dialect.build_bin_index(unix_time, transitions))
    offset_for_null = 0.0
    offset = query.dialect.build_array_lookup([*offsets, offset_for_null], index)
    return sum_operands([unix_time, offset])


@lru_cache(maxsize=8)
def _find_transitions(timezone: str) -> tuple[list[float], list[float]]:
    """Return the n Unix times at which the UTC offset changes, and the n + 1 offsets."""

    def get_offsets(unix_times: Array) -> Array:
        instants = pd.DatetimeIndex(unix_times.astype("M8[s]"), tz="UTC")
        return DateFormat(timezone=timezone).convert_timestamps(instants) - unix_times

    start, end = OFFSET_TABLE_RANGE
    midnights = np.arange(start, end, SECONDS_PER_DAY)
    offsets = get_offsets(midnights)
    day_indices = np.flatnonzero(np.diff(offsets))
    before, after = midnights[day_indices], midnights[day_indices + 1]
    while (after - before > 1).any():  # Bisect each day down to one second.
        middle = (before + after) // 2
        has_old_offset = get_offsets(middle) == offsets[day_indices]
        before, after = np.where(has_old_offset, [middle, after], [before, middle])
    return after.astype(float).tolist(), offsets[[0, *(day_indices + 1)]].tolist()
