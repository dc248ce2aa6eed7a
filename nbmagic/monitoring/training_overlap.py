"""Recognition of training rows among new rows, without storing any row.

A count sketch adds a pseudo-random sign per unique row to one of a few counters. Training rows
correlate with the counters, and other rows do not.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.model.metadata import RowSketch
from nbmagic.preprocessing.groups import GroupKey

MAX_SKETCH_ROWS, MAX_SKETCH_COLUMNS, MAX_COUNTERS = 5_000, 10, 1_000
# The signs of the other rows in its counter mask the sign of any one row.
MIN_ROWS_PER_COUNTER = 5
MIN_Z_SCORE = 4  # One false detection in 30,000 evaluations.


def build_row_sketch(rows: pd.DataFrame, columns: Sequence[Hashable], mask: Array) -> RowSketch:
    """Sketch the first `columns` of an evenly spaced sample of the `rows` in `mask`."""
    columns, row_indices = tuple(columns[:MAX_SKETCH_COLUMNS]), np.flatnonzero(mask)
    sample = rows.iloc[row_indices[:: -(-len(row_indices) // MAX_SKETCH_ROWS)]]
    hashes, counts = np.unique(GroupKey(columns).hash_rows(sample), return_counts=True)
    n_counters = int(np.clip(len(hashes) // MIN_ROWS_PER_COUNTER, 1, MAX_COUNTERS))
    counters = _sum_signs(hashes, n_counters)
    duplicate_rate = float(counts[counts > 1].sum() / len(sample))
    return RowSketch(columns, tuple(counters.tolist()), duplicate_rate)


def contains_training_rows(sketch: RowSketch | None, rows: pd.DataFrame) -> bool:
    """Test whether more of `rows` equal a training row than coincidence explains."""
    if sketch is None or not set(sketch.columns) <= set(rows.columns):
        return False
    hashes, counters = np.unique(GroupKey(sketch.columns).hash_rows(rows)), sketch.counters
    sums = _sum_signs(hashes, len(counters))
    # A new row equals a sketched row about as often as one sketched row equals another.
    n_expected = sketch.duplicate_rate * len(hashes)
    variance = len(hashes) * (np.square(counters).mean() + sketch.duplicate_rate)
    return bool(sums @ counters - n_expected > MIN_Z_SCORE * np.sqrt(variance))


def _sum_signs(hashes: Array, n_counters: int) -> Array:
    """Return the counters, taking each sign from the top bit and each counter from the others."""
    signs = np.where(hashes.astype(np.int64) < 0, -1, 1)
    counter_indices = (hashes // 2 % n_counters).astype(np.intp)
    return np.bincount(counter_indices, signs, n_counters).astype(int)
