"""Third pass over a Dask frame: sufficient statistics per subfold, a subdivision of a fold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.preprocessing.groups import MISSING_KEY_HASH, GroupKey
from nbmagic.preprocessing.roles import ColumnRoles, add_index_columns, filter_rows
from nbmagic.preprocessing.schema import Schema
from nbmagic.preprocessing.target import Target
from nbmagic.schema_inference.time_column import TimeColumn
from nbmagic.training.dask.sampling import make_row_ids
from nbmagic.training.dataset import build_feature_batch, hash_feature_rows
from nbmagic.training.sufficient_statistics import (
    StatisticsSpec,
    SufficientStatistics,
    compute_statistics,
)


@dataclass(frozen=True)
class PartitionEncoder:
    """Encodes a partition with the sample's schema, and computes the fold keys of its rows."""

    roles: ColumnRoles
    schema: Schema
    target: Target
    group_key: GroupKey | None
    # Sorted hashes of the rows that are unlikely to repeat at random; None means all rows.
    duplicate_hashes: Array | None = None

    def encode(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Array, FeatureBatch]:
        """Return the rows that have a weight > 0 and a label, their labels and their features."""
        rows = self.roles.drop_zero_weight_rows(rows)
        y_true, is_labeled = self.target.encode(self.roles.get_labels(rows))
        rows = filter_rows(rows, is_labeled)
        return (
            rows,
            self.target.to_codes(y_true),
            build_feature_batch(self.schema, self.schema.transform(rows), len(rows)),
        )

    def contains_rows(self, row_hashes: Array, rows: pd.DataFrame, _partition_index: int) -> Array:
        """Return a mask of the `row_hashes` that occur in `rows`."""
        return np.isin(row_hashes, hash_feature_rows(self.encode(rows)[2]))

    def compute_fold_keys(
        self, rows: pd.DataFrame, row_hashes: Array, row_ids: Array
    ) -> tuple[Array, Array]:
        """Return each row's fold key, and a mask of the rows whose group is missing.

        Rows with equal keys share a subfold. A key hashes the row's group, values or id.
        """
        keys = row_hashes
        if self.duplicate_hashes is not None:
            keys = np.where(
                search_sorted(self.duplicate_hashes, row_hashes)[1],
                row_hashes,
                pd.util.hash_array(row_ids),
            )
        if self.group_key is None:
            return keys, np.zeros(len(keys), bool)
        group_hashes = self.group_key.hash_rows(rows)
        return np.where(
            group_hashes == MISSING_KEY_HASH, keys, group_hashes
        ), group_hashes == MISSING_KEY_HASH


@dataclass(frozen=True)
class SubfoldScheme:
    """Maps key parts to subfolds. With a time column, each period has `n_parts` subfolds."""

    n_parts: int  # Part index `n_parts` denotes the test set.
    test_fraction: float  # Of the keys.
    time_column: TimeColumn | None = None
    period_starts: Array | None = None
    test_start_time: float = np.inf
    # Rows without a group key go to the test subfold, which has no statistics.
    excludes_keyless: bool = False

    @property
    def n_subfolds(self) -> int:
        return self.n_parts * (1 if self.period_starts is None else len(self.period_starts) + 1)

    def hash_to_parts(self, keys: Array, seed: int) -> Array:
        hashes = pd.util.hash_array(keys + np.uint64(seed % 2**64))
        parts = (hashes % np.uint64(self.n_parts)).astype(np.intp)
        return np.where(hashes / 2.0**64 < self.test_fraction, self.n_parts, parts)

    def assign_subfolds(self, rows: pd.DataFrame, parts: Array, is_keyless: Array) -> Array:
        parts = np.where(is_keyless & self.excludes_keyless, self.n_parts, parts)
        if self.time_column is None or self.period_starts is None:
            return parts
        times = self.time_column.parse_times(add_index_columns(rows))
        subfolds = self.period_starts.searchsorted(times, "right") * self.n_parts + parts
        is_test = (parts == self.n_parts) | (times >= self.test_start_time)
        return np.where(is_test, self.n_subfolds, subfolds)


@dataclass(frozen=True)
class SubfoldStatistics:
    statistics: SufficientStatistics  # Per subfold.
    row_counts: Array  # Shape (n_subfolds + 1,).
    # Shape (4, n_sample_hashes). Of the frame's rows with each hash: the count, the total weight,
    # and the counts whose label or subfold differs from that of the first such sampled row.
    duplicate_counts: sparse.csr_array

    def __add__(self, other: "SubfoldStatistics") -> "SubfoldStatistics":
        return SubfoldStatistics(
            self.statistics + other.statistics,
            self.row_counts + other.row_counts,
            self.duplicate_counts + other.duplicate_counts,
        )


@dataclass(frozen=True)
class PartitionAccumulator:
    """Computes the `SubfoldStatistics` of one partition. The last subfold is the test set."""

    encoder: PartitionEncoder
    plan: StatisticsSpec
    scheme: SubfoldScheme
    seed: int
    sample_keys: Array  # Sorted. These keep their parts; other keys are assigned by hash.
    sample_key_parts: Array
    sample_hashes: Array  # Sorted.
    sample_labels: Array
    sample_subfolds: Array

    def __call__(self, rows: pd.DataFrame, partition_index: int) -> SubfoldStatistics:
        rows, labels, batch = self.encoder.encode(rows)
        weights, row_hashes = self.encoder.roles.get_weights(rows), hash_feature_rows(batch)
        keys, is_keyless = self.encoder.compute_fold_keys(
            rows, row_hashes, make_row_ids(partition_index, len(rows))
        )
        indices, is_sampled = search_sorted(self.sample_keys, keys)
        parts = np.where(
            is_sampled, self.sample_key_parts[indices], self.scheme.hash_to_parts(keys, self.seed)
        )
        subfolds = self.scheme.assign_subfolds(rows, parts, is_keyless)
        indices, is_sampled = search_sorted(self.sample_hashes, row_hashes)
        indices = indices[is_sampled]
        label_differs = labels[is_sampled] != self.sample_labels[indices]
        has_other_label = label_differs.any(axis=1) if label_differs.ndim == 2 else label_differs
        summands = (
            None,
            weights[is_sampled],
            has_other_label,
            subfolds[is_sampled] != self.sample_subfolds[indices],
        )
        duplicate_counts = np.array(
            [np.bincount(indices, summand, len(self.sample_hashes)) for summand in summands], float
        )
        is_unweighted = self.encoder.roles.weights is None  # Unweighted accumulation is faster.
        statistics = compute_statistics(
            self.plan, batch, labels, subfolds, None if is_unweighted else weights
        )
        row_counts = np.bincount(subfolds, minlength=self.plan.n_folds + 1)
        return SubfoldStatistics(statistics, row_counts, sparse.csr_array(duplicate_counts))


def search_sorted(sorted_keys: Array, keys: Array) -> tuple[Array, Array]:
    """Return the index of each key in `sorted_keys`, and a mask of the keys that are present."""
    indices = sorted_keys.searchsorted(keys).clip(max=len(sorted_keys) - 1)
    return indices, sorted_keys[indices] == keys if len(sorted_keys) else np.zeros(len(keys), bool)
