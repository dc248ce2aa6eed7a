"""Lazy prediction on Dask DataFrames."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.preprocessing.frames import to_pandas_frame

MAX_COMPUTED_ROWS = 200_000  # estimates a proportion to within 0.25 percentage points
# A sampled partition can stay in memory until all of them have been sampled.
MAX_SAMPLED_PARTITIONS, PARTITION_SAMPLE_SIZE = 16, 20_000


def is_dask(data: Any) -> bool:
    """Return whether `data` is a Dask DataFrame or Series, without importing Dask."""
    return hasattr(type(data), "map_partitions")


def map_partitions(predict: Callable[[Any], Any], frame: Any) -> Any:
    """Apply `predict` to each partition lazily, and return a Dask DataFrame, Series or array."""
    from dask.dataframe.utils import make_meta

    # An empty frame determines the output dtypes, and raises at once if a column is missing.
    meta = predict(to_pandas_frame(make_meta(frame)))
    return frame.map_partitions(predict, meta=meta, enforce_metadata=False)


def validate_lazily(validate: Callable[..., Any], frame: Any) -> Any:
    """Return `frame` with a task that validates one sample from across its partitions.

    A partition of a sorted frame can consist of one rare value, so only that sample can raise.
    `validate` takes a pandas frame and the keyword `raise_if_broken`.
    """
    from dask import delayed
    from dask.dataframe.utils import make_meta

    indices = np.unique(np.linspace(0, frame.npartitions - 1, MAX_SAMPLED_PARTITIONS).round())
    partitions = frame.partitions[indices.astype(int).tolist()].to_delayed()
    validation = delayed(_validate_samples)(validate, [*map(delayed(_sample_rows), partitions)])
    validate_each = validate if len(indices) < frame.npartitions else None
    return frame.map_partitions(
        _pass_partition, validation, validate_each, meta=make_meta(frame), enforce_metadata=False
    )


def _sample_rows(partition: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    return partition.iloc[:: len(partition) // PARTITION_SAMPLE_SIZE | 1].copy(), len(partition)


def _validate_samples(
    validate: Callable[..., Any], samples: list[tuple[pd.DataFrame, int]]
) -> None:
    """Validate the (sample, partition length) pairs as one frame, at one sampling rate."""
    rate = min((len(sample) / n_rows for sample, n_rows in samples if n_rows), default=1)
    rows = pd.concat(
        sample.iloc[np.linspace(0, len(sample) - 1, round(rate * n_rows)).round().astype(int)]
        for sample, n_rows in samples
    )
    validate(to_pandas_frame(rows), raise_if_broken=True)


def _pass_partition(
    partition: pd.DataFrame, validation: None, validate: Callable[..., Any] | None
) -> pd.DataFrame:
    """Return `partition`. `validation` is an argument only so that Dask computes it first."""
    if validate:
        validate(to_pandas_frame(partition), raise_if_broken=False)
    return partition


def compute_sample(rows: Any) -> Any:
    """Compute a random sample of a Dask DataFrame; return any other input unchanged."""
    if not is_dask(rows):
        return rows
    fraction = MAX_COMPUTED_ROWS / max(len(rows), 1)
    return (rows.sample(frac=fraction, random_state=0) if fraction < 1 else rows).compute()
