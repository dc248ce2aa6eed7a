"""Second pass over a Dask frame: a bounded, weighted sample from all partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.values import UniqueValues, get_raw_values, sample_evenly
from nbmagic.preprocessing.categories import BASE_CATEGORY_LIMIT
from nbmagic.preprocessing.encoders import to_numeric_array
from nbmagic.preprocessing.roles import ColumnRoles, filter_rows
from nbmagic.preprocessing.target import Target
from nbmagic.training.dask.partitions import concatenate_frames, map_reduce
from nbmagic.training.dask.target_counts import TargetCounts
from nbmagic.training.folds import compute_inclusion_proba

MAX_SAMPLED_ROWS = 130_000  # Two of five folds then reach the limit on scored rows.
MIN_SAMPLED_ROWS = 5_000  # Enough to infer a column's type.
MAX_SAMPLED_VALUES = 5_000_000  # About 40 MB of floats, which one worker must merge.
UNLABELED_SAMPLE_SIZE = 2_000  # Enough to refute suspected target leakage.
# A row id has the partition index in its high bits and the row position in these low bits.
POSITION_BITS = 36
ROW_ARRAY_FIELDS = ("row_ids", "strata", "is_drawn")


@dataclass(frozen=True)
class StratifiedSample:
    """Randomly drawn rows, plus coverage rows for the rare and extreme values that they lack."""

    rows: pd.DataFrame
    row_ids: Array
    strata: Array
    is_drawn: Array  # False for a coverage row.
    stratum_sizes: Array  # Labeled rows of the frame per stratum.
    unlabeled_rows: pd.DataFrame  # A small sample, used to check suspected target leakage.

    @property
    def sampling_weights(self) -> Array:
        """The number of frame rows that each row represents; 1 for a coverage row."""
        n_drawn, n_coverage = (
            np.bincount(self.strata[mask], minlength=len(self.stratum_sizes))
            for mask in (self.is_drawn, ~self.is_drawn)
        )
        return np.where(
            self.is_drawn, ((self.stratum_sizes - n_coverage) / n_drawn.clip(1))[self.strata], 1.0
        )

    def __getitem__(self, mask: Array) -> "StratifiedSample":
        parts = {name: getattr(self, name)[mask] for name in ("rows", *ROW_ARRAY_FIELDS)}
        return replace(self, **parts)


def compute_sample_size(n_columns: int) -> int:
    """Return the target sample size. A frame no larger than this is loaded into memory."""
    return min(max(MAX_SAMPLED_VALUES // n_columns, MIN_SAMPLED_ROWS), MAX_SAMPLED_ROWS)


def make_row_ids(partition_index: int, n_rows: int) -> Array:
    return np.arange(n_rows, dtype=np.uint64) + np.uint64(partition_index << POSITION_BITS)


def draw_sample(
    frame: Any, roles: ColumnRoles, target_counts: TargetCounts, target: Target, seed: int
) -> StratifiedSample:
    """Draw a stratified sample of the rows that have a label and a weight > 0."""
    counts, n_rows = target_counts.count_by_class(roles, target)
    sample_size = compute_sample_size(len(frame.columns))
    # The last stratum holds multilabel rows with an empty label set.
    sampling_rates = np.append(
        compute_inclusion_proba(counts, max(n_rows, 1), sample_size), sample_size / max(n_rows, 1)
    )
    unlabeled_rate = UNLABELED_SAMPLE_SIZE / max(target_counts.n_weighted_rows - n_rows, 1)

    def sample_partition(rows: pd.DataFrame, partition_index: int) -> StratifiedSample:
        rows, rng = (
            roles.drop_zero_weight_rows(rows),
            np.random.default_rng([seed, partition_index]),
        )
        y_true, is_labeled = target.encode(roles.get_labels(rows))
        strata = target.to_codes(y_true)
        unlabeled_rows = rows[~is_labeled & (rng.random(len(rows)) < unlabeled_rate)]
        rows = filter_rows(rows, is_labeled)
        if target.is_multilabel:
            strata = (np.column_stack([strata, np.ones(len(rows))]) * sampling_rates).argmax(axis=1)
        is_drawn = rng.random(len(rows)) < sampling_rates[strata]
        stratum_sizes = np.bincount(strata, minlength=len(sampling_rates))
        return _select_sample_rows(
            StratifiedSample(
                rows,
                make_row_ids(partition_index, len(rows)),
                strata,
                is_drawn,
                stratum_sizes,
                unlabeled_rows,
            )
        )

    return map_reduce("sample", frame, sample_partition, _merge_samples)


def _merge_samples(parts: Sequence[StratifiedSample]) -> StratifiedSample:
    row_ids, strata, is_drawn = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ROW_ARRAY_FIELDS
    )
    stratum_sizes = np.sum([part.stratum_sizes for part in parts], axis=0)
    rows, unlabeled_rows = (
        concatenate_frames([part.rows for part in parts]),
        concatenate_frames([part.unlabeled_rows for part in parts]),
    )
    return _select_sample_rows(
        StratifiedSample(rows, row_ids, strata, is_drawn, stratum_sizes, unlabeled_rows)
    )


def _select_sample_rows(sample: StratifiedSample) -> StratifiedSample:
    """Keep the drawn rows, and one coverage row per rare value or extreme that they lack."""
    is_selected = sample.is_drawn.copy()
    if is_selected.all():
        return sample
    for _, column in sample.rows.items():
        values = get_raw_values(column)
        if (
            len(UniqueValues.from_values(sample_evenly(values, 2 * BASE_CATEGORY_LIMIT)).values)
            <= BASE_CATEGORY_LIMIT
        ):
            unique_values = UniqueValues.from_values(values)
            if len(unique_values.values) <= BASE_CATEGORY_LIMIT:
                # The last entry is for missing values.
                is_uncovered = np.ones(len(unique_values.values) + 1, bool)
                is_uncovered[unique_values.inverse[is_selected]] = False
                row_indices = np.flatnonzero(is_uncovered[unique_values.inverse])
                is_selected[
                    row_indices[np.unique(unique_values.inverse[row_indices], return_index=True)[1]]
                ] = True
                continue
        numbers = to_numeric_array(values)
        if numbers is not None and (finite_indices := np.flatnonzero(np.isfinite(numbers))).size:
            numbers = numbers[finite_indices]
            is_selected[finite_indices[[numbers.argmin(), numbers.argmax()]]] = True
    return sample[is_selected]
