"""Assembly of one Dask frame from the arguments of `fit`, and map-reduce over its partitions."""

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar
from uuid import uuid4

import dask
import pandas as pd
from dask.dataframe.dispatch import concat

from nbmagic.exceptions import NbmagicError
from nbmagic.model.dask_prediction import is_dask
from nbmagic.preprocessing.roles import ColumnRoles

PartitionResult = TypeVar("PartitionResult")
SUM_RESULTS = partial(reduce, operator.add)
MERGE_FAN_IN = 8  # A worker holds this many results while it merges them.


def assemble_frame(frame: Any, labels: Any, weights: Any, groups: Any) -> tuple[Any, ColumnRoles]:
    """Combine the arguments of `fit`, each a column name or a Dask collection, in one frame."""
    added_columns: dict[Hashable, Any] = {}

    def resolve_column(role: str, argument: Any) -> Hashable | None:
        if isinstance(argument, str) or (argument is None and role != "y"):
            return argument
        if not is_dask(argument) or argument.ndim != 1 or argument.npartitions != frame.npartitions:
            raise NbmagicError(
                f"X is a Dask frame, so {role.partition(' ')[0]} must be the name of one of its "
                f"columns, or a Dask series with {frame.npartitions} partitions like X."
            )
        added_columns[f"(nbmagic {role})"] = argument
        return f"(nbmagic {role})"

    if is_dask(labels) and labels.ndim == 2:
        names = {
            resolve_column(f"y {index}", labels[name]): name
            for index, name in enumerate(labels.columns)
        }
    else:
        names = {resolve_column("y", labels): getattr(labels, "name", labels)}
    roles = ColumnRoles(
        names, resolve_column("sample_weight", weights), resolve_column("groups", groups)
    )
    if added_columns:
        frame = frame.map_partitions(_assign_columns, list(added_columns), *added_columns.values())
    return frame, roles


def _assign_columns(rows: pd.DataFrame, names: list[str], *columns: pd.Series) -> pd.DataFrame:
    if not all(column.index.equals(rows.index) for column in columns):
        raise NbmagicError(
            "The partitions of X and of y, sample_weight or groups have different indexes. "
            "Select them all from one Dask frame."
        )
    return rows.assign(**{name: column.array for name, column in zip(names, columns, strict=True)})


def map_reduce(
    name: str,
    frame: Any,
    mapper: Callable[[pd.DataFrame, int], PartitionResult],
    merge: Callable[[Sequence[PartitionResult]], PartitionResult] = SUM_RESULTS,
) -> PartitionResult:
    """Call `mapper(partition, partition_index)` on each partition, and merge the results.

    The merge tree is fixed, so floating-point sums do not depend on scheduling or retries.
    """
    # Stored once in the graph instead of once per partition.
    delayed_mapper = dask.delayed(mapper, traverse=False)
    delayed_call, token = dask.delayed(operator.call), uuid4().hex
    parts = [
        delayed_call(
            delayed_mapper,
            part,
            partition_index,
            dask_key_name=(f"{name}-{token}", partition_index),
        )
        for partition_index, part in enumerate(frame.to_delayed())
    ]
    while len(parts) > 1:
        starts = range(0, len(parts), MERGE_FAN_IN)
        parts = [dask.delayed(merge)(parts[start : start + MERGE_FAN_IN]) for start in starts]
    return parts[0].compute()


def concatenate_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate rows, preserving categorical dtypes whose categories differ by partition."""
    return concat([frame for frame in frames if len(frame)] or [frames[0]], ignore_order=True)
