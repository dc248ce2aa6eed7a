"""The input of every variant: sufficient statistics of all rows and a bounded row sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch, FeatureLayout
from nbmagic.parallel import concurrent_cached_property
from nbmagic.training.config import TrainingConfig
from nbmagic.training.monotonicity import MonotonicConstraints
from nbmagic.training.sufficient_statistics import SufficientStatistics


@dataclass(frozen=True)
class TrainingSet:
    """The statistics and sample of one split.

    The sample is sorted by fold, and `weights` include its sampling weights.
    """

    statistics: SufficientStatistics
    sample: FeatureBatch
    labels: Array  # Shape (n_sample_rows,), or (n_sample_rows, n_labels) if multilabel.
    y_true: Array  # Equals `labels`, except for regression, where those are quantile bands.
    weights: Array
    folds: Array
    # The sample by fold; shared among labels, so that each fold is encoded once.
    fold_batches: list[FeatureBatch]
    n_rows: int
    # Effective sample size per unit of weight. Scaling the weights or duplicating rows must not
    # increase confidence.
    size_per_weight: float = 1.0
    config: TrainingConfig = TrainingConfig()
    is_ordered: bool = False  # If True, the classes are in ascending order.
    constraints: MonotonicConstraints | None = None
    # None if there are too few rows for a larger sample.
    draw_larger_sample: "Callable[[], TrainingSet] | None" = None

    @property
    def layout(self) -> FeatureLayout:
        return self.sample.layout

    @property
    def n_folds(self) -> int:
        return len(self.statistics.class_counts)

    @property
    def n_classes(self) -> int:
        return self.statistics.class_counts.shape[-1]

    @concurrent_cached_property
    def total_statistics(self) -> SufficientStatistics:
        return self.statistics.sum_folds()

    @concurrent_cached_property
    def fold_train_statistics(self) -> list[SufficientStatistics]:
        """For each fold, the statistics of all other folds."""
        return [
            self.statistics.sum_other_folds(fold, self.total_statistics)
            for fold in range(self.n_folds)
        ]

    @concurrent_cached_property
    def code_counts(self) -> Array:
        """The summed weight of each code, over all folds and classes."""
        return self.total_statistics.counts @ np.ones(self.n_classes)

    @concurrent_cached_property
    def fold_slices(self) -> list[slice]:
        """The row slice of each fold in the sample."""
        return get_fold_slices(self.folds, self.n_folds)

    @concurrent_cached_property
    def effective_weights(self) -> Array:
        """The weights, scaled to sum to the effective size of the sample."""
        effective_size = min(
            self.total_statistics.class_counts.sum() * self.size_per_weight, len(self.weights)
        )
        return self.weights * (effective_size / self.weights.sum())

    @concurrent_cached_property
    def masked_sample(self) -> FeatureBatch:
        """The sample, with categories that occur in only one fold recoded as unseen.

        This simulates new rows. The final model learned such categories from the same rows, so
        their importance would be overestimated.
        """
        layout, values = self.layout, dict(self.sample.values)
        for index, feature in enumerate(layout.categorical_features if self.n_folds > 1 else ()):
            is_observed = self.statistics.counts[
                :, layout.get_code_slice(len(layout.numeric_features) + index)
            ].any(axis=2)
            is_single_fold = np.count_nonzero(is_observed, axis=0) == 1
            values[feature] = np.where(
                is_single_fold[values[feature]], feature.n_value_codes + 1, values[feature]
            )
        return FeatureBatch(layout, list(values.values()), self.sample.n_rows)

    def score_out_of_fold(
        self, score_batch: Callable[[SufficientStatistics, FeatureBatch], Array]
    ) -> Array:
        """Score each fold with the statistics of the other folds. Rows are on the last axis."""
        return np.concatenate(
            list(map(score_batch, self.fold_train_statistics, self.fold_batches)), axis=-1
        )

    def sum_by_code(self, values: Array) -> Array:
        """Sum `values` of shape (n_series, n_rows) by code, into shape (n_codes, n_series)."""
        codes, n_rows = self.sample.get_codes(), self.sample.n_rows
        coordinates = codes.ravel(), np.tile(np.arange(n_rows, dtype=codes.dtype), len(codes))
        entries = np.ones(codes.size, values.dtype), coordinates
        indicator = sparse.coo_array(entries, shape=(self.layout.n_codes, n_rows))
        return (indicator @ np.ascontiguousarray(values.T)).astype(np.float64)

    def draw_refit_set(self, n_interactions: int) -> "TrainingSet | None":
        """Return a larger sample if there is one, and a model with `n_interactions` needs it."""
        if not self.draw_larger_sample or n_interactions < self.config.min_interactions_for_refit:
            return None
        return replace(
            self.draw_larger_sample(), is_ordered=self.is_ordered, constraints=self.constraints
        )

    def select_sample_rows(self, rows: Array) -> "TrainingSet":
        """Return the same statistics with only the ascending `rows` of the sample."""
        sample, folds = self.sample[rows], self.folds[rows]
        return replace(
            self,
            sample=sample,
            labels=self.labels[rows],
            y_true=self.y_true[rows],
            weights=self.weights[rows],
            folds=folds,
            fold_batches=[sample[x] for x in get_fold_slices(folds, self.n_folds)],
        )

    def clear_fold_caches(self) -> None:
        for batch in self.fold_batches:
            batch.clear_cache()

    def select_label(self, label: int) -> "TrainingSet":
        """Return the binary training set of one label of a multilabel target."""
        labels = self.labels[:, label].astype(np.uint8)
        return replace(
            self,
            statistics=self.statistics.select_label(label),
            labels=labels,
            y_true=labels,
            draw_larger_sample=None,
        )


def get_fold_slices(folds: Array, n_folds: int) -> list[slice]:
    """Return the slice of each fold in the sorted array `folds`."""
    return [slice(*bounds) for bounds in pairwise(np.searchsorted(folds, np.arange(n_folds + 1)))]
