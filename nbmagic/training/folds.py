"""Stratified fold assignment and stratified sampling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.values import find_first_indices, sample_evenly

RowSelector = Array | slice  # A Boolean mask, or `slice(None)` for all rows.

SPLIT_RESOLUTION = 1_000  # Split proportions are rounded to multiples of 1/1000.
# Rows per fold. A prime, so that it does not align with a periodic row order.
MAX_PERMUTATION_LENGTH = 4_099
# If groups recur over time, one fold is scored and two are used for training.
GROUP_FOLDS_PER_PERIOD = 3
# The fraction of a sample that is divided equally among the classes.
BALANCED_SAMPLE_FRACTION = 0.5


@dataclass(frozen=True)
class FoldAssigner:
    """Assigns stratified folds, independently of class names. A cluster is never split."""

    strata: Array
    cluster_ids: Array | None
    seed: int | None
    time_ranks: Array | None = None  # If set, each fold is a contiguous time range.

    def assign_folds(self, rows: RowSelector, n_folds: int) -> Array:
        """Return a fold index for each row in `rows`, and `n_folds` for all other rows."""
        folds, strata = np.full(len(self.strata), n_folds, np.min_scalar_type(n_folds)), self.strata
        if n_folds == 1:
            folds[rows] = 0
        elif self.time_ranks is not None:
            ranks = self.time_ranks[rows]
            cuts = np.quantile(
                sample_evenly(ranks, MAX_PERMUTATION_LENGTH), get_quantile_levels(n_folds - 1)
            )
            folds[rows] = cuts.searchsorted(ranks)
        elif self.cluster_ids is None:
            folds[rows] = self._assign_stratified_folds(strata[rows], n_folds)
        else:
            cluster_ids = pd.factorize(self.cluster_ids[rows])[0]
            folds[rows] = self._assign_stratified_folds(
                strata[rows][find_first_indices(cluster_ids)], n_folds
            )[cluster_ids]
        return folds

    def sample_mask(self, fraction: float | None) -> Array:
        """Return a mask that selects about `fraction` of each class."""
        if not fraction:
            return np.zeros(len(self.strata), bool)
        # Folds are filled round-robin, so an evenly spaced subset of them is also stratified.
        is_selected_fold = np.diff(np.floor(np.arange(SPLIT_RESOLUTION + 1) * fraction + 0.5)) > 0
        return is_selected_fold[self.assign_folds(slice(None), SPLIT_RESOLUTION)]

    def count_clusters(self, rows: RowSelector) -> int:
        if self.cluster_ids is None:
            return len(self.strata[rows])
        return int(np.count_nonzero(np.bincount(self.cluster_ids[rows])))

    def _assign_stratified_folds(self, strata: Array, n_folds: int) -> Array:
        """Assign the rows of each stratum to folds round-robin, in random order."""
        class_rows = np.split(np.argsort(strata, kind="stable"), np.bincount(strata).cumsum()[:-1])
        rng = np.random.default_rng(self.seed)
        folds, n_assigned = np.empty(len(strata), np.min_scalar_type(n_folds)), 0
        for rows in sorted(filter(len, class_rows), key=lambda rows: rows[0]):
            # Above `n_folds * MAX_PERMUTATION_LENGTH` rows, tile one permutation instead of
            # shuffling the class.
            size = min(len(rows), n_folds * MAX_PERMUTATION_LENGTH)
            permutation = rng.permutation(np.resize(np.roll(np.arange(n_folds), -n_assigned), size))
            folds[rows] = np.resize(permutation.astype(folds.dtype), len(rows))
            n_assigned += len(rows)
        return folds


def get_quantile_levels(n_cuts: int) -> list[float]:
    """Return `n_cuts` evenly spaced quantile levels strictly between 0 and 1."""
    return [(cut + 1) / (n_cuts + 1) for cut in range(n_cuts)]


def find_time_cuts(
    times: Array, quantile_levels: Sequence[float], weights: Array | None = None
) -> Array:
    """Return the period start times nearest to `quantile_levels`. Tied times are never split."""
    unique_times, inverse = np.unique(times, return_inverse=True)
    counts = np.bincount(inverse, weights)
    cumulative_fractions = counts.cumsum()[:-1] / counts.sum()
    return np.unique(
        [
            unique_times[1 + abs(cumulative_fractions - level).argmin()]
            for level in quantile_levels
            if len(cumulative_fractions)
        ]
    )


def mask_latest_rows(times: Array, fraction: float) -> Array:
    """Return a mask of about the latest `fraction` of the rows."""
    return times >= find_time_cuts(times, [1 - fraction]).min(initial=np.inf)


def compute_strata(labels: Array) -> Array:
    """Return the class of each row; for a multilabel target, its rarest label."""
    if labels.ndim == 1:
        return labels
    rarest_first = np.argsort(labels.sum(axis=0), kind="stable")
    return rarest_first[labels[:, rarest_first].argmax(axis=1)]


def compute_inclusion_proba(class_counts: Array, n_rows: int, sample_size: int) -> Array:
    """Return the inclusion probability of a row of each class, for `sample_size` rows."""
    min_class_size = (
        BALANCED_SAMPLE_FRACTION * sample_size / max(int(np.count_nonzero(class_counts)), 1)
    )
    return np.maximum(sample_size / n_rows, min_class_size / class_counts.clip(1)).clip(max=1)


def draw_stratified_sample(
    strata: Array, sample_size: int, seed: int | None
) -> tuple[Array, Array]:
    """Return about `sample_size` row indices, oversampling rare classes, and sampling weights."""
    if len(strata) <= sample_size:
        return np.arange(len(strata)), np.ones(len(strata))
    class_counts = np.bincount(strata)
    proba = compute_inclusion_proba(class_counts, len(strata), sample_size)
    draws = np.random.default_rng(seed).random(len(strata), dtype=np.float32)
    row_indices = np.flatnonzero(draws < proba.astype(np.float32)[strata])
    sampled_counts = np.bincount(strata[row_indices], minlength=len(class_counts))
    return row_indices, (class_counts / sampled_counts.clip(1))[strata[row_indices]]


def merge_duplicate_groups(groups: Array, duplicate_ids: Array) -> Array:
    """Return `groups`, with each group whose rows all duplicate one other group merged into it.

    Groups that share only some rows stay apart, since such matches would chain all groups into one.
    """
    groups_by_size = np.argsort(np.bincount(groups), kind="stable")
    size_ranks = pd.Series(np.argsort(groups_by_size)[groups])
    # For each row, the largest group that has a duplicate of it.
    host_ranks = size_ranks.groupby(duplicate_ids).transform("max").groupby(groups)
    lowest, highest = host_ranks.transform("min"), host_ranks.transform("max")
    return pd.factorize(highest.where(lowest == highest, size_ranks))[0]
