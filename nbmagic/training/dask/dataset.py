"""A dataset with a sample of a Dask frame's rows and sufficient statistics of the entire frame."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.preprocessing.groups import GroupKey
from nbmagic.preprocessing.roles import ColumnRoles, add_index_columns
from nbmagic.schema_inference import duplicates
from nbmagic.schema_inference.time_column import TimeColumn
from nbmagic.training.dask.partitions import map_reduce
from nbmagic.training.dask.sampling import StratifiedSample
from nbmagic.training.dask.subfolds import (
    PartitionAccumulator,
    PartitionEncoder,
    SubfoldScheme,
    SubfoldStatistics,
)
from nbmagic.training.dataset import Dataset, hash_feature_rows
from nbmagic.training.folds import (
    GROUP_FOLDS_PER_PERIOD,
    FoldAssigner,
    RowSelector,
    find_time_cuts,
    get_quantile_levels,
)
from nbmagic.training.split_keys import SplitKeys
from nbmagic.training.sufficient_statistics import SufficientStatistics

# The inner folds of a split are formed from its training subfolds.
MIN_INNER_FOLDS, MAX_INNER_FOLDS = 3, 5
MIN_SCORABLE_FRACTION = 0.5  # Below this, the scored rows would not represent the frame.


@dataclass(frozen=True, eq=False)
class DaskDatasetBuilder:
    """The inputs of the statistics pass, stored so that it can be repeated with fewer columns."""

    frame: Any
    roles: ColumnRoles
    sample: StratifiedSample
    dataset: Dataset  # The sample, weighted to represent the frame.
    n_input_rows: int
    variants: Collection[str]
    time_column: TimeColumn | None = None
    detected_group_key: GroupKey | None = None

    @property
    def group_key(self) -> GroupKey | None:
        group_column = self.roles.groups
        return self.detected_group_key or (
            None if group_column is None else GroupKey((group_column,))
        )

    @property
    def partition_encoder(self) -> PartitionEncoder:
        return PartitionEncoder(
            self.roles, self.dataset.schema, self.dataset.target.drop_rows(), self.group_key
        )

    def build(self, *, is_oversampled: bool = False) -> "DaskDataset":
        """Assign every row to a subfold, accumulate the statistics and detect duplicate rows.

        If `is_oversampled`, identical rows share a subfold even if they could match at random.
        """
        dataset, sample, batch = self.dataset, self.sample, self.dataset.batch
        options, row_hashes, row_indices = (
            dataset.options,
            hash_feature_rows(batch),
            np.arange(batch.n_rows),
        )
        row_proba = duplicates.estimate_row_probabilities(
            batch.layout.features, list(batch.values.values()), row_indices
        )
        # Expected number of random matches in the frame.
        expected_repeats = sample.stratum_sizes.sum() * row_proba
        is_grouped = (expected_repeats < duplicates.SAME_FOLD_THRESHOLD) | is_oversampled
        encoder = replace(
            self.partition_encoder,
            duplicate_hashes=None if is_grouped.all() else np.unique(row_hashes[is_grouped]),
        )
        keys, is_keyless = encoder.compute_fold_keys(sample.rows, row_hashes, sample.row_ids)
        times = (
            None
            if self.time_column is None
            else self.time_column.parse_times(add_index_columns(sample.rows))
        )
        parts, scheme = self._assign_parts(keys, times)
        subfolds = scheme.assign_subfolds(sample.rows, parts, is_keyless)
        unique_keys, key_rows = np.unique(keys, return_index=True)
        unique_ids, first_rows, hash_indices = np.unique(
            row_hashes, return_index=True, return_inverse=True
        )
        plan, seed = (
            dataset.build_statistics_spec(self.variants, scheme.n_subfolds),
            options.random_state or 0,
        )
        sample_lookup = (
            unique_keys,
            parts[key_rows],
            unique_ids,
            dataset.labels[first_rows],
            subfolds[first_rows],
        )
        accumulator = PartitionAccumulator(encoder, plan, scheme, seed, *sample_lookup)
        statistics = map_reduce("tally", self.frame, accumulator)
        repeat_counts, repeat_weights, n_other_label, n_other_subfold = (
            statistics.duplicate_counts.toarray()[:, hash_indices]
        )
        if not repeat_counts.all():
            raise NbmagicError(
                "The Dask frame returned different rows when it was read again. If its files are "
                "still being written, wait; if it is random, seed it or call persist() on it."
            )
        is_oversampled = is_oversampled or _is_oversampled(
            repeat_counts, n_other_label, expected_repeats, seed
        )
        if is_oversampled and not is_grouped.all():
            return self.build(is_oversampled=True)

        is_true_duplicate = (
            expected_repeats < duplicates.CERTAIN_DUPLICATE_THRESHOLD
        ) | is_oversampled
        n_duplicates = round(
            sample.sampling_weights[is_true_duplicate] @ (1 - 1 / repeat_counts[is_true_duplicate])
        )
        # A row with a duplicate in another subfold would be scored by a model trained on it.
        is_scorable = ~(is_true_duplicate & (n_other_subfold > 0))
        if is_scorable.mean() < MIN_SCORABLE_FRACTION:
            raise NbmagicError(
                f"{1 - is_scorable.mean():.0%} of the rows have a duplicate in another group or "
                "period, and a Dask frame's groups cannot be merged. Drop the duplicates, or set "
                "groups = False and time = False."
            )
        user_weights = self.roles.get_weights(sample.rows)
        cluster_ids, unique_ids = pd.factorize(
            np.where(is_grouped, hash_indices, -1 - row_indices)[is_scorable]
        )
        row_mask = np.append(is_scorable, np.zeros(len(sample.unlabeled_rows), bool))
        return DaskDataset(
            schema=dataset.schema,
            target=dataset.target.replace_rows(dataset.target.y_true[is_scorable], row_mask),
            batch=batch if is_scorable.all() else batch[np.flatnonzero(is_scorable)],
            row_mask=row_mask,
            options=options,
            weights=sample[is_scorable].sampling_weights * user_weights[is_scorable],
            groups=None if self.group_key is None else pd.factorize(keys[is_scorable])[0],
            times=None if times is None else times[is_scorable],
            missing_key_mask=is_keyless[is_scorable] if scheme.excludes_keyless else None,
            subfold_scheme=scheme,
            config=dataset.config,
            builder=self,
            subfold_statistics=statistics,
            subfolds=subfolds[is_scorable],
            user_weights=user_weights[is_scorable],
            cluster_weights=np.where(is_grouped, repeat_weights, user_weights)[is_scorable],
            detected_duplicates=duplicates.DuplicateRows(
                cluster_ids if len(unique_ids) < len(cluster_ids) else None, n_duplicates, True
            ),
        )

    def _assign_parts(self, keys: Array, times: Array | None) -> tuple[Array, SubfoldScheme]:
        """Return the part index of each sampled row, and the scheme for the other rows."""
        options, test_start_time, period_starts = self.dataset.options, np.inf, None
        assigner = FoldAssigner(self.dataset.strata, pd.factorize(keys)[0], options.random_state)
        test_fraction = options.test_size or 0
        if times is not None and test_fraction and self.group_key is None:
            test_start_time, test_fraction = (
                find_time_cuts(times, [1 - test_fraction], self.sample.sampling_weights).min(
                    initial=np.inf
                ),
                0,
            )
        is_training = ~assigner.sample_mask(test_fraction)
        n_folds = max(min(options.cv, assigner.count_clusters(is_training)), 1)
        n_parts = n_folds * (1 if n_folds > MIN_INNER_FOLDS else MIN_INNER_FOLDS)
        if times is not None:
            n_parts, is_before_test = GROUP_FOLDS_PER_PERIOD, times < test_start_time
            period_starts = find_time_cuts(
                times[is_before_test],
                get_quantile_levels(options.cv),
                self.sample.sampling_weights[is_before_test],
            )
        scheme = SubfoldScheme(
            n_parts,
            test_fraction,
            self.time_column,
            period_starts,
            test_start_time,
            self.detected_group_key is not None,
        )
        return assigner.assign_folds(is_training, n_parts).astype(np.intp), scheme


def _is_oversampled(
    repeat_counts: Array, n_other_label: Array, expected_repeats: Array, seed: int
) -> bool:
    """Return whether the frame's duplicates indicate oversampling."""
    # The sample includes each unique row in proportion to its count; thin it to equal probability.
    is_selected = np.random.default_rng(seed).random(len(repeat_counts)) * repeat_counts < 1
    is_repeated = is_selected & (repeat_counts > 1)
    n_mixed = int(np.count_nonzero(n_other_label[is_repeated]))
    return duplicates.is_oversampled(
        repeat_counts[is_repeated],
        expected_repeats[is_repeated],
        int(is_selected.sum()),
        len(repeat_counts),
        n_mixed,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class DaskDataset(Dataset):
    """A dataset whose subfolds are fixed, so any row subset must be a union of subfolds."""

    builder: DaskDatasetBuilder
    subfold_scheme: SubfoldScheme
    subfold_statistics: SubfoldStatistics
    subfolds: Array
    user_weights: Array  # Without the sampling weights.
    cluster_weights: Array  # Total weight of each row and its duplicates in the entire frame.
    detected_duplicates: duplicates.DuplicateRows

    @property
    def n_input_rows(self) -> int:
        return self.builder.n_input_rows

    @property
    def n_labeled_rows(self) -> int:
        return int(self.subfold_statistics.row_counts.sum())

    @cached_property
    def duplicates(self) -> duplicates.DuplicateRows:
        return self.detected_duplicates

    @cached_property
    def cluster_ids(self) -> Array | None:
        return self.detected_duplicates.cluster_ids if self.groups is None else self.groups

    def contains_row_hashes(self, row_hashes: Array) -> Array:
        return map_reduce(
            "overlap",
            self.builder.frame,
            partial(self.builder.partition_encoder.contains_rows, row_hashes),
        )

    def exclude_columns(self, names: Collection[Hashable], reason: str) -> Dataset:
        return replace(
            self.builder, dataset=self.builder.dataset.exclude_columns(names, reason)
        ).build()

    def apply_split_keys(self, arrangement: SplitKeys) -> Dataset:
        builder = self.builder
        group_key, time_column = (
            arrangement.group_key or builder.detected_group_key,
            arrangement.time_column or builder.time_column,
        )
        dataset = builder.dataset.replace_schema(arrangement.apply_to_schema(self.schema))
        return replace(
            builder, dataset=dataset, time_column=time_column, detected_group_key=group_key
        ).build()

    def assign_periods(self, rows: RowSelector) -> Array:
        periods = np.zeros(len(self.subfolds), np.intp)
        periods[rows] = self.subfolds[rows] // self.subfold_scheme.n_parts
        return periods

    def get_test_mask(self) -> Array:
        return self.subfolds == self.subfold_scheme.n_subfolds

    def assign_folds(self, rows: RowSelector, n_folds: int) -> Array:
        folds = np.full(len(self.subfolds), n_folds)
        folds[rows] = self.subfolds[rows] % n_folds
        return folds

    def _compute_statistics(
        self, variants: Collection[str], rows: RowSelector, n_folds: int
    ) -> tuple[SufficientStatistics, Array, int]:
        assert {*variants} <= {*self.builder.variants}, "statistics cover other variants"
        subfolds = np.unique(self.subfolds[rows])
        # Inner folds are time periods if there are enough; with groups they are parts, which keep a
        # group's rows together.
        periods, parts = np.divmod(subfolds, self.subfold_scheme.n_parts)
        use_periods = self.groups is None and len(set(periods)) >= MIN_INNER_FOLDS
        ranks = np.unique(periods if use_periods else parts, return_inverse=True)[1]
        n_folds = min(ranks.max() + 1, MAX_INNER_FOLDS) if n_folds > 1 else 1
        fold_by_subfold = np.full(len(self.subfold_statistics.row_counts), n_folds, np.uint8)
        fold_by_subfold[subfolds] = ranks % n_folds
        fold_masks = [fold_by_subfold[:-1] == fold for fold in range(n_folds)]
        statistics = self.subfold_statistics.statistics.map(
            lambda array: np.stack([array[mask].sum(axis=0) for mask in fold_masks])
        )
        return (
            statistics,
            fold_by_subfold[self.subfolds],
            int(self.subfold_statistics.row_counts[subfolds].sum()),
        )

    def _compute_size_per_weight(self, train_mask: Array, *, merge_duplicates: bool) -> float:
        weights = (self.cluster_weights if merge_duplicates else self.user_weights)[train_mask]
        sampling_weights = None if self.weights is None else self.weights[train_mask]
        return float(1 / np.average(weights, weights=sampling_weights))
