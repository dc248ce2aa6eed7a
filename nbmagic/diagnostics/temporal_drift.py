"""Detect temporal drift, under which random folds leak future information."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.diagnostics import ablation
from nbmagic.diagnostics.target_leakage import LeaksByColumn
from nbmagic.diagnostics.time_candidates import iter_time_candidates
from nbmagic.metrics.scores import EvaluationSet, ScoreEstimate
from nbmagic.schema_inference.time_column import TimeColumn
from nbmagic.training.dataset import Dataset
from nbmagic.training.folds import mask_latest_rows
from nbmagic.training.split_keys import SplitKeys

MIN_SPLIT_ROWS = 10  # In each of the training and validation sets.
# A date that removes more of the error on later rows encodes the outcome.
MIN_REMAINING_ERROR_RATIO = 0.5
N_SCALING_ITERATIONS = 10  # Iterative proportional fitting is then accurate to 0.01.
# Lower than for groups, because the test sees only part of the drift.
MIN_DRIFT_ERROR_INCREASE = 0.03
FIT_NOISE_SCALE = 3  # Two fits of one table seldom differ by more than this over sqrt(n_rows).
MIN_RELATIVE_BIAS = 0.35  # In residual standard deviations. Fit noise alone can reach 0.25.
LATE_FRACTION = 0.4  # The latest fraction of rows, from which validation rows are drawn.


class TemporalDriftTest:
    """Predict half of the latest rows from earlier rows, and from equally many random rows."""

    def __init__(
        self,
        dataset: Dataset,
        rows: pd.DataFrame,
        time_column: TimeColumn,
        leaks: Collection[Hashable],
    ) -> None:
        n_rows, rng = dataset.batch.n_rows, np.random.default_rng(0)
        # More training rows memorize more of each period, so the sample grows with the table.
        sample_size = min(
            n_rows, max(ablation.SCREENING_ROWS, min(n_rows // 2, ablation.MAX_TRAIN_ROWS))
        )
        row_indices = np.sort(rng.choice(n_rows, sample_size, replace=False))
        rows = rows[list(time_column.columns)].iloc[np.flatnonzero(dataset.row_mask)[row_indices]]
        subset = ablation.build_screening_dataset(dataset, row_indices)
        subset = ablation.drop_columns(subset, {*leaks} - {time_column.name})
        self.time_column, self.is_ordinal = time_column, ablation.has_ordered_classes(subset)
        self.subset = subset.apply_split_keys(SplitKeys(rows, time_column=time_column))
        self.subset_without_time = ablation.drop_columns(self.subset, [time_column.name])
        cluster_ids = (
            np.arange(sample_size) if self.subset.cluster_ids is None else self.subset.cluster_ids
        )
        is_late = mask_latest_rows(time_column.parse_times(rows), LATE_FRACTION)
        self.validation_indices = validation_indices = np.flatnonzero(
            is_late & (rng.random(sample_size)[cluster_ids] < 0.5)
        )
        is_trainable = ~np.isin(cluster_ids, cluster_ids[validation_indices])
        self.early_train_mask = is_trainable & ~is_late
        self.random_train_mask = np.zeros(sample_size, bool)
        self.random_train_mask[
            rng.permutation(np.flatnonzero(is_trainable))[: self.early_train_mask.sum()]
        ] = True
        self.evaluation_set = ablation.build_paired_set(
            subset, validation_indices, cluster_ids[validation_indices]
        )
        self.has_enough_rows = (
            min(self.early_train_mask.sum(), len(validation_indices)) >= MIN_SPLIT_ROWS
        )

    def is_forward_split_worse(self, *, is_record_time: bool) -> bool:
        """Return whether training on earlier rows is significantly worse than on random rows.

        A steady trend in class frequency is indistinguishable from an age or tenure effect. Unless
        `is_record_time`, the trend is removed, which leaves only concept drift.
        """
        if not self.has_enough_rows:
            return False
        evaluation_set = self.evaluation_set
        min_increase = max(
            MIN_DRIFT_ERROR_INCREASE, FIT_NOISE_SCALE / np.sqrt(self.early_train_mask.sum())
        )
        unordered_dataset = replace(
            self.subset if is_record_time else self.subset_without_time, times=None
        )
        random_split_proba = ablation.refit_and_predict(
            unordered_dataset, self.random_train_mask, self.validation_indices
        )

        def is_worse(*probas: Array) -> bool:
            forward_error, random_error = map(self._estimate_error, probas)
            increase = evaluation_set.compare_scores(
                forward_error, random_error, ablation.STRICT_LEVEL
            )
            # A regression's error can be a small fraction of the baseline's, and so can its noise.
            scale = min(random_error.value, 1) if evaluation_set.is_regression else 1
            return ablation.exceeds_margin(increase, scale * min_increase)

        if not is_record_time:
            return is_worse(
                *(
                    _rescale_to_true_priors(proba, evaluation_set)
                    for proba in (self._proba_without_time, random_split_proba)
                )
            )
        # With the time feature a model may extrapolate badly; without it, it may miss weekly
        # effects.
        return is_worse(self._proba_without_time, random_split_proba) and (
            is_worse(self._proba_with_time, random_split_proba) or self._has_forward_bias()
        )

    def _has_forward_bias(self) -> bool:
        """Return whether a regression lags a trend, which its mean shows before its error does."""
        evaluation_set = self.evaluation_set
        if not evaluation_set.is_regression:
            return False
        y_true, y_pred = evaluation_set.y_true, self._proba_with_time[:, 0]
        bias = evaluation_set.compare_scores(
            evaluation_set.estimate_mean(y_pred),
            evaluation_set.estimate_mean(y_true),
            ablation.STRICT_LEVEL,
        )
        return bool(bias.sign and abs(bias.value) > MIN_RELATIVE_BIAS * np.std(y_true - y_pred))

    @cached_property
    def remaining_error_ratio(self) -> float:
        """The error on later rows with the time feature over that without; 1 if not significant."""
        if not self.has_enough_rows:
            return 1
        evaluation_set = replace(
            self.evaluation_set,
            cluster_ids=self.subset.get_error_cluster_ids(self.validation_indices),
        )
        error_without_time = self._estimate_error(self._proba_without_time)
        error_with_time = self._estimate_error(self._proba_with_time)
        gain = evaluation_set.compare_scores(
            error_without_time, error_with_time, ablation.STRICT_LEVEL
        )
        # Under a trend, both errors of a regression can exceed that of the later rows' own mean.
        reference_error = error_without_time.value
        if not evaluation_set.is_regression:
            reference_error = min(reference_error, 1)
        return min(error_with_time.value / reference_error, 1) if gain.sign > 0 else 1

    def _estimate_error(self, proba: Array) -> ScoreEstimate:
        return ablation.estimate_relative_error(
            self.evaluation_set, proba, is_ordinal=self.is_ordinal
        )

    @cached_property
    def _proba_without_time(self) -> Array:
        return ablation.refit_and_predict(
            self.subset_without_time, self.early_train_mask, self.validation_indices
        )

    @cached_property
    def _proba_with_time(self) -> Array:
        if self.subset_without_time is self.subset:
            return self._proba_without_time
        return ablation.refit_and_predict(
            self.subset, self.early_train_mask, self.validation_indices
        )


def find_temporal_drift(
    dataset: Dataset, rows: pd.DataFrame, leaks: LeaksByColumn
) -> TemporalDriftTest | None:
    """Return the test of the first time column that shows significant drift, or None."""
    candidates = [
        candidate
        for candidate in iter_time_candidates(dataset, rows)
        if leaks.get(candidate[1].name) in (None, "high_cardinality")
    ]
    # An ignored date may be the outcome date, so test it last.
    candidates.sort(
        key=lambda candidate: (candidate[1].name in dataset.options.ignore, -candidate[0])
    )
    for _, time_column, is_record_time in candidates[: ablation.MAX_TESTED_CANDIDATES]:
        drift_test = TemporalDriftTest(dataset, rows, time_column, leaks)
        if drift_test.is_forward_split_worse(is_record_time=is_record_time):
            # A date that explains the error is the outcome date, which the dominant feature check
            # reports. For a numeric target, it is a trend.
            is_outcome_date = (
                not dataset.options.is_regression
                and drift_test.remaining_error_ratio < MIN_REMAINING_ERROR_RATIO
            )
            return None if is_outcome_date else drift_test
    return None


def _rescale_to_true_priors(proba: Array, evaluation_set: EvaluationSet) -> Array:
    """Rescale `proba` so that its weighted mean equals the true class priors or target mean."""
    labels, normalized_weights = evaluation_set.y_true, evaluation_set.normalized_weights
    if evaluation_set.is_regression:
        return proba + normalized_weights @ (labels - proba[:, 0])
    if labels.ndim == 2:
        return (proba + normalized_weights @ (labels - proba)).clip(0, 1)
    class_priors = np.bincount(labels, normalized_weights, proba.shape[1])
    for _ in range(N_SCALING_ITERATIONS):
        proba = proba * class_priors / (normalized_weights @ proba).clip(1e-12) + 1e-12
        proba /= proba.sum(axis=1, keepdims=True)
    return proba
