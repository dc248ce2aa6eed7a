"""The labeled rows of a table, encoded once, and the training sets built from them."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.model.feature_layout import FeatureBatch, FeatureLayout
from nbmagic.options import Options
from nbmagic.preprocessing.features import FeatureValues
from nbmagic.preprocessing.frames import find_empty_rows
from nbmagic.preprocessing.groups import MISSING_KEY_HASH, assign_group_ids, hash_column
from nbmagic.preprocessing.roles import filter_rows, require_positive_weight, validate_sample_weight
from nbmagic.preprocessing.round_edges import apply_round_edges
from nbmagic.preprocessing.schema import Schema
from nbmagic.preprocessing.target import Target
from nbmagic.privacy.personal_columns import exclude_personal_values
from nbmagic.privacy.quoted_values import remove_pii_values
from nbmagic.schema_inference.duplicates import (
    DuplicateRows,
    exclude_duplicate_columns,
    find_duplicate_rows,
    hash_rows,
)
from nbmagic.schema_inference.families import infer_schema_with_overrides
from nbmagic.schema_inference.non_data_rows import find_non_data_rows
from nbmagic.schema_inference.numeric_target import parse_numeric_target
from nbmagic.schema_inference.table import infer_count_matrix_schema
from nbmagic.schema_inference.target import parse_target
from nbmagic.training.config import TrainingConfig
from nbmagic.training.folds import (
    FoldAssigner,
    RowSelector,
    compute_strata,
    draw_stratified_sample,
    find_time_cuts,
    get_quantile_levels,
    mask_latest_rows,
    merge_duplicate_groups,
)
from nbmagic.training.split_keys import SplitKeys
from nbmagic.training.sufficient_statistics import (
    StatisticsSpec,
    SufficientStatistics,
    compute_statistics,
)
from nbmagic.training.training_set import TrainingSet, get_fold_slices
from nbmagic.training.variants import list_text_transforms, requires_inner_folds

BINNED_VARIANTS = {"joint", "stacked", "column_stacked"}
# Errors are autocorrelated in time, so confidence intervals resample time blocks, not rows.
N_TIME_BLOCKS = 25
# Up to these sizes (100 MB and 40 MB), all splits share one cached matrix instead of re-encoding.
MAX_CACHED_CODES, MAX_CACHED_NUMBERS = 25_000_000, 5_000_000
MAX_CACHED_ROWS = 250_000  # A taller table has one scored split, so caching saves little time.
# Limits on size * n_classes, where one label of a multilabel target counts as two classes. Above
# them, training needs several gigabytes.
MAX_STATISTICS_ENTRIES = {"bins and categories": 10_000_000, "words": 50_000_000}
MIN_BUDGETED_FEATURES = 10  # The per-fold scores use as much memory as this many features.


@dataclass(frozen=True, eq=False)
class Dataset:
    """An encoded dataset held in memory. `DaskDataset` is the out-of-core implementation."""

    schema: Schema
    target: Target
    batch: FeatureBatch
    row_mask: Array  # Shape (n_input_rows,): True for the input rows in this dataset.
    options: Options
    weights: Array | None = None
    groups: Array | None = None
    times: Array | None = None  # If set, cross-validation uses forward-chaining folds.
    config: TrainingConfig = field(default_factory=TrainingConfig)
    # A row with a missing group key could belong to any group, so it is excluded from both sides of
    # a split.
    missing_key_mask: Array | None = None

    @classmethod
    def from_data(
        cls,
        features: Any,
        labels: pd.Series | pd.DataFrame,
        options: Options,
        weights: Any = None,
        groups: Any = None,
    ) -> "Dataset":
        """Load a DataFrame or sparse count matrix, dropping rows with no label or zero weight."""
        row_mask = np.ones(len(labels), bool)
        if weights is not None:
            weights = validate_sample_weight(weights, labels)
            row_mask = weights > 0
            require_positive_weight(row_mask.sum(), len(row_mask))
        is_unlabeled = find_empty_rows(pd.DataFrame(labels))
        if is_unlabeled.any() and isinstance(features, pd.DataFrame):
            row_mask[is_unlabeled] &= ~find_empty_rows(features[is_unlabeled])
        is_non_data_row, findings = find_non_data_rows(features, labels)
        labels = filter_rows(labels, row_mask := row_mask & ~is_non_data_row)
        target = (
            parse_numeric_target(labels, options.keep)
            if options.is_regression
            else parse_target(labels, options)
        )
        target = replace(target, findings=(*findings, *target.findings))
        row_mask[row_mask.copy()] = target.is_labeled
        return cls.from_target(
            filter_rows(features, row_mask),
            target,
            row_mask,
            options,
            filter_rows(weights, row_mask),
            groups,
        )

    @classmethod
    def from_target(
        cls,
        features: Any,
        target: Target,
        row_mask: Array,
        options: Options,
        weights: Array | None,
        groups: Any = None,
    ) -> "Dataset":
        """Encode `features`, the rows selected by `row_mask`, given their parsed `target`."""
        if isinstance(features, pd.DataFrame):
            # Listing the target under these options only affects how the target is parsed.
            categorical, keep = (
                tuple(name for name in names if str(name) != target.name)
                for names in (options.categorical, options.keep)
            )
            schema, values = infer_schema_with_overrides(
                features,
                replace(options, categorical=categorical, keep=keep),
                weights,
                target.codes,
            )
            schema, values = exclude_personal_values(schema, values, features, options)
        else:
            schema, values = infer_count_matrix_schema(features)
        schema = replace(schema, findings=remove_pii_values(schema.findings, options.hide))
        target = replace(target, findings=remove_pii_values(target.findings, options.hide))
        if options.has_bins:
            schema = apply_round_edges(schema, values, options, weights)
        batch = build_feature_batch(schema, values, len(target.codes))
        dataset = cls(
            schema, target, batch, row_mask, options, weights, _encode_groups(groups, row_mask)
        )
        dataset = dataset.replace_schema(
            exclude_duplicate_columns(schema, values, options.protected_columns)
        )
        if options.max_bins:
            if not isinstance(features, pd.DataFrame):
                raise NbmagicError("max_bins requires a frame or a dense array; X is sparse.")
            text_columns = [feature.column for feature in dataset.batch.layout.text_features]
            return dataset.exclude_columns(text_columns, "free text, which max_bins cannot bin")
        return dataset

    @property
    def labels(self) -> Array:
        return self.target.codes

    @property
    def n_input_rows(self) -> int:
        return len(self.row_mask)

    @property
    def n_labeled_rows(self) -> int:
        """The number of labeled rows. For a Dask frame it can exceed the rows in `batch`."""
        return self.batch.n_rows

    @property
    def n_heads(self) -> int:
        """The number of heads per variant: one per label if multilabel, otherwise 1."""
        return len(self.target.classes) if self.target.is_multilabel else 1

    @cached_property
    def strata(self) -> Array:
        return compute_strata(self.labels)

    @cached_property
    def duplicates(self) -> DuplicateRows:
        return find_duplicate_rows(
            self.schema.features, list(self.batch.values.values()), self.strata
        )

    @cached_property
    def cluster_ids(self) -> Array | None:
        """IDs that are equal for rows that must share a fold: duplicates, or members of a group."""
        duplicate_ids = self.duplicates.cluster_ids
        if self.groups is None or duplicate_ids is None or not self.duplicates.n_certain:
            return duplicate_ids if self.groups is None else self.groups
        return merge_duplicate_groups(self.groups, duplicate_ids)

    @cached_property
    def fold_assigner(self) -> FoldAssigner:
        is_temporal = self.times is not None and self.groups is None
        return FoldAssigner(
            self.strata,
            self.cluster_ids,
            self.options.random_state,
            self._compute_time_ranks() if is_temporal else None,
        )

    def _compute_time_ranks(self) -> Array:
        """Return the time rank of each row's cluster.

        Ties are broken randomly, not by row order.
        """
        n_rows = self.batch.n_rows
        cluster_ids = np.arange(n_rows) if self.cluster_ids is None else self.cluster_ids
        times = pd.Series(self.times).rank().to_numpy()
        times = np.bincount(cluster_ids, times) / np.bincount(cluster_ids).clip(1)
        permutation = np.random.default_rng(self.options.random_state).permutation(len(times))
        return np.argsort(permutation[np.argsort(times[permutation], kind="stable")])[cluster_ids]

    def get_error_cluster_ids(self, row_indices: Array) -> Array:
        """Return IDs that are equal for rows in `row_indices` whose errors may be correlated."""
        ranks = self.fold_assigner.time_ranks
        if ranks is None:
            return pd.factorize(
                row_indices if self.cluster_ids is None else self.cluster_ids[row_indices]
            )[0]
        return pd.factorize(
            np.quantile(ranks[row_indices], get_quantile_levels(N_TIME_BLOCKS - 1)).searchsorted(
                ranks[row_indices]
            )
        )[0]

    def contains_row_hashes(self, hashes: Array) -> Array:
        """Return a mask of the `hashes` that match a labeled row."""
        return np.isin(hashes, hash_feature_rows(self.batch))

    def replace_schema(self, schema: Schema) -> "Dataset":
        """Return the same rows with only the features of `schema`."""
        if schema is self.schema:
            return self
        values_by_name = {feature.name: values for feature, values in self.batch.values.items()}
        values = [values_by_name[feature.name] for feature in schema.features]
        return replace(
            self, schema=schema, batch=build_feature_batch(schema, values, self.batch.n_rows)
        )

    def exclude_columns(self, names: Collection[Hashable], reason: str) -> "Dataset":
        return self.replace_schema(self.schema.exclude_columns(names, reason)) if names else self

    def apply_split_keys(self, split_keys: SplitKeys) -> "Dataset":
        """Return a copy with the groups and times that `split_keys` defines."""
        rows, group_key, time_column = split_keys.rows, split_keys.group_key, split_keys.time_column
        groups, missing_key_mask = self.groups, self.missing_key_mask
        if group_key is not None:
            hashes = group_key.hash_rows(rows)[self.row_mask]
            groups, missing_key_mask = assign_group_ids(hashes), hashes == MISSING_KEY_HASH
        times = self.times if time_column is None else time_column.parse_times(rows)[self.row_mask]
        schema = split_keys.apply_to_schema(self.schema)
        return replace(
            self, groups=groups, times=times, missing_key_mask=missing_key_mask
        ).replace_schema(schema)

    def select_validation_batch(
        self, train_mask: Array, row_indices: slice | Array
    ) -> FeatureBatch:
        """Return the rows at `row_indices`, for a model that was fitted on the `train_mask` rows.

        A final model is constant beyond its outer bins. A split's model has the bins of all rows,
        and would extrapolate a trend into the later ones. For a regression's forward splits,
        numbers are therefore clipped to their training range.
        """
        batch = self.batch[row_indices]
        if self.times is None or not self.options.is_regression:
            return batch
        values = dict(batch.values)
        for feature in batch.layout.numeric_features:
            train_values = self.batch.values[feature][train_mask]
            if not np.isnan(train_values).all():
                bounds = np.nanmin(train_values), np.nanmax(train_values)
                values[feature] = values[feature].clip(*bounds)
        return FeatureBatch(batch.layout, list(values.values()), batch.n_rows)

    def select_rows(self, row_indices: Array, sampling_weights: Array | None = None) -> "Dataset":
        """Return the in-memory rows at `row_indices`, reweighted by `sampling_weights`."""
        weights, groups, times = (
            array if array is None else array[row_indices]
            for array in (self.weights, self.groups, self.times)
        )
        if sampling_weights is not None and (sampling_weights != 1).any():
            weights = sampling_weights if weights is None else sampling_weights * weights
        groups = None if groups is None else pd.factorize(groups)[0]
        row_mask = np.ones(len(row_indices), bool)
        target = self.target.select_rows(row_indices)
        return Dataset(
            self.schema,
            target,
            self.batch[row_indices],
            row_mask,
            self.options,
            weights,
            groups,
            times,
            self.config,
        )

    def exclude_missing_keys(self, rows: Array) -> Array:
        """Return the mask `rows` without the rows whose group key is missing."""
        return rows if self.missing_key_mask is None else rows & ~self.missing_key_mask

    def get_test_mask(self) -> Array:
        """Return the mask of the test set for `test_size`; with a time column, the latest rows."""
        test_size = self.options.test_size
        if self.times is None or not test_size:
            return self.fold_assigner.sample_mask(test_size)
        if self.groups is not None:
            ranks = self._compute_time_ranks()
            return ranks > np.quantile(ranks, 1 - test_size)
        is_latest = mask_latest_rows(self.times, test_size)
        return (
            is_latest
            if self.cluster_ids is None
            else np.isin(self.cluster_ids, self.cluster_ids[is_latest])
        )

    def assign_periods(self, rows: RowSelector) -> Array:
        """Return the period of every row, from a cut of `rows` into `cv + 1` periods.

        The first period is used only for training.
        """
        assert self.times is not None
        cut_times = find_time_cuts(self.times[rows], get_quantile_levels(self.options.cv))
        return cut_times.searchsorted(self.times, "right")

    def assign_folds(self, rows: RowSelector, n_folds: int) -> Array:
        """Return a fold index for each row in `rows`, and `n_folds` for all other rows."""
        return self.fold_assigner.assign_folds(rows, n_folds)

    def count_inner_folds(self, rows: RowSelector) -> int:
        """Return the number of inner folds for `rows`, or 1 if the rows are too few."""
        n_clusters = self.fold_assigner.count_clusters(rows)
        class_counts = np.bincount(self.strata[rows])
        if n_clusters < max(self.config.min_rows_for_folds, 2 * (class_counts > 0).sum()):
            return 1
        # Each label of a multilabel target repeats the folds' work.
        is_small = (
            n_clusters * (1 + self.target.is_multilabel) <= self.config.max_rows_for_five_folds
        )
        if self.options.is_regression:  # One score per row makes more folds affordable.
            return 10 if is_small else 5
        return 5 if is_small else 3

    def build_statistics_spec(self, variants: Collection[str], n_folds: int) -> StatisticsSpec:
        """Return the specification of the sufficient statistics that `variants` need."""
        self._validate_statistics_size()
        has_bins = bool(BINNED_VARIANTS & {*variants}) or self.options.has_bins
        text_transforms = list_text_transforms(self.batch.layout, variants)
        return StatisticsSpec(n_folds, len(self.target.classes), has_bins, text_transforms)

    def _validate_statistics_size(self) -> None:
        """Raise if the sufficient statistics would exceed `MAX_STATISTICS_ENTRIES`."""
        layout, is_multilabel = self.batch.layout, self.target.is_multilabel
        n_classes, noun = len(self.target.classes), "labels" if is_multilabel else "classes"
        sizes = layout.n_codes, sum(len(feature.words) for feature in layout.text_features)
        for size, (description, limit) in zip(sizes, MAX_STATISTICS_ENTRIES.items(), strict=True):
            if size * n_classes * (1 + is_multilabel) > limit:
                raise NbmagicError(
                    f"The features have {size:,} {description}, and the limit for {n_classes:,} "
                    f"{noun} is {limit // (n_classes * (1 + is_multilabel)):,}. "
                    f"Use fewer columns or fewer {noun}."
                )

    def build_training_set(
        self, variants: Collection[str], rows: RowSelector = slice(None)
    ) -> TrainingSet:
        """Build the training set for `variants` from `rows` only."""
        requires_folds = requires_inner_folds(self.batch.layout, variants, self.options)
        n_folds = self.count_inner_folds(rows) if requires_folds else 1
        statistics, folds, n_rows = self._compute_statistics(variants, rows, n_folds)
        train_mask, config = folds < len(statistics.class_counts), self.config
        size_per_weight = self._compute_size_per_weight(
            train_mask, merge_duplicates=len(statistics.class_counts) > 1
        )
        draw_sample = partial(self._sample_training_set, statistics, folds, n_rows, size_per_weight)
        sample_size, larger_size = config.compute_sample_sizes(
            int(np.count_nonzero(train_mask)), self._entries_per_row
        )
        return replace(
            draw_sample(sample_size),
            draw_larger_sample=partial(draw_sample, larger_size)
            if larger_size > sample_size
            else None,
        )

    def _sample_training_set(
        self,
        statistics: SufficientStatistics,
        folds: Array,
        n_rows: int,
        size_per_weight: float,
        sample_size: int,
    ) -> TrainingSet:
        """Draw about `sample_size` training rows, sorted by fold, and build their training set."""
        n_folds = len(statistics.class_counts)
        train_mask = folds < n_folds
        if n_folds > 1:
            sample_indices, weights = draw_stratified_sample(
                self.strata[train_mask], sample_size, self.options.random_state
            )
            row_indices = (
                sample_indices if train_mask.all() else np.flatnonzero(train_mask)[sample_indices]
            )
        else:  # Nothing is fitted out of fold, so a small sample suffices.
            row_indices = np.flatnonzero(
                train_mask[: train_mask.argmax() + self.config.min_sample_rows]
            )
            weights = np.ones(len(row_indices))
        order = np.argsort(folds[row_indices], kind="stable")
        row_indices, weights = row_indices[order], weights[order]
        if self.weights is not None:
            weights = weights * self.weights[row_indices]
        sample = self.batch[row_indices]
        fold_batches = [
            sample[fold_slice] for fold_slice in get_fold_slices(folds[row_indices], n_folds)
        ]
        return TrainingSet(
            statistics,
            sample,
            self.labels[row_indices],
            self.target.y_true[row_indices],
            weights,
            folds[row_indices],
            fold_batches,
            n_rows,
            size_per_weight,
            self.config,
        )

    def _compute_statistics(
        self, variants: Collection[str], rows: RowSelector, n_folds: int
    ) -> tuple[SufficientStatistics, Array, int]:
        """Return the statistics of `rows` (at most `n_folds` folds), all folds, and n_rows."""
        # A single fold needs no duplicate detection, which takes 1/8 of the fit time of a simple
        # variant.
        fold_assigner = self.fold_assigner if n_folds > 1 else FoldAssigner(self.strata, None, None)
        folds = fold_assigner.assign_folds(rows, n_folds)
        spec = self.build_statistics_spec(variants, n_folds)
        n_values = self.batch.n_rows * len(self.batch.layout.coded_features)
        if spec.has_bins and n_values <= MAX_CACHED_CODES and self.batch.n_rows <= MAX_CACHED_ROWS:
            self.batch.get_codes()
        if n_values <= MAX_CACHED_NUMBERS:
            self.batch.get_z_scores()
        statistics = compute_statistics(spec, self.batch, self.labels, folds, self.weights)
        return statistics, folds, int(np.count_nonzero(folds < n_folds))

    @property
    def _entries_per_row(self) -> int:
        n_classes = len(self.target.classes)
        has_one_score = n_classes == 2 or self.target.is_multilabel or self.options.is_regression
        n_scores = 1 if has_one_score else n_classes
        return max(len(self.schema.features), MIN_BUDGETED_FEATURES) * n_scores

    def _compute_size_per_weight(self, train_mask: Array, *, merge_duplicates: bool) -> float:
        """Return Kish's effective sample size divided by the total weight.

        With `merge_duplicates`, duplicate rows count as one row with their summed weight.
        """
        weights = None if self.weights is None else self.weights[train_mask]
        if merge_duplicates and self.duplicates.cluster_ids is not None:
            weights = np.bincount(self.duplicates.cluster_ids[train_mask], weights)
        if weights is None:
            return 1.0
        relative_weights = weights / weights.max()
        return float(relative_weights.sum() / (relative_weights @ relative_weights) / weights.max())

    def require_usable_column(self, option: str = "keep") -> None:
        """Raise if the schema has no features, naming `option` as the fix."""
        if self.schema.features:
            return
        reasons = [
            f"{quote_names([column.name])}: {column.reason}" for column in self.schema.columns[:5]
        ]
        raise NbmagicError(
            "There is no usable column other than the target"
            + (f" ({'; '.join(reasons)})" if reasons else "")
            + f". Add a feature column, or list an excluded column in {option}."
        )


def hash_feature_rows(batch: FeatureBatch) -> Array:
    """Return one hash of the feature values per row."""
    return hash_rows(batch.layout.features, list(batch.values.values()), batch.n_rows)


def build_feature_batch(schema: Schema, values: list[FeatureValues], n_rows: int) -> FeatureBatch:
    return FeatureBatch(FeatureLayout(schema.features), values, n_rows)


def _encode_groups(groups: Any, row_mask: Array) -> Array | None:
    if groups is None:
        return None
    if np.shape(groups) != row_mask.shape:
        raise NbmagicError(
            f"groups must have shape {row_mask.shape}, one value per row; got {np.shape(groups)}."
        )
    return assign_group_ids(hash_column(pd.Series(groups))[row_mask])
