"""Training and validation splits. Duplicate rows and groups never span a split."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.metrics.scores import EvaluationSet
from nbmagic.training.dataset import Dataset
from nbmagic.training.folds import GROUP_FOLDS_PER_PERIOD, draw_stratified_sample

# Enough for an accuracy interval of +/-0.005. Folds beyond this row count are not fitted.
MAX_VALIDATION_ROWS = 50_000
MAX_VALIDATION_ENTRIES = 2_000_000  # n_rows * n_classes

SplitMasks = tuple[Array, Array]  # (train mask, validation mask)


@dataclass(frozen=True)
class Split:
    """The training rows and the sampled validation rows of one fold."""

    train_mask: Array  # Boolean, shape (n_rows,).
    validation_indices: Array  # Dataset row indices, shape (n_validation_rows,).
    weights: Array  # Sampling weight times sample weight, shape (n_validation_rows,).


def build_evaluation_set(dataset: Dataset, splits: Sequence[Split]) -> EvaluationSet:
    """Return the labels, weights, folds and cluster ids of the validation rows of `splits`."""
    row_indices = np.concatenate([split.validation_indices for split in splits])
    weights = np.concatenate([split.weights for split in splits])
    folds = np.repeat(np.arange(len(splits)), [len(split.validation_indices) for split in splits])
    cluster_ids = dataset.get_error_cluster_ids(row_indices)
    return EvaluationSet(dataset.target.y_true[row_indices], weights, folds, cluster_ids)


def select_test_rows(dataset: Dataset) -> Array:
    """Return the mask of the `test_size` rows: the latest, if the rows are time-ordered."""
    options, n_rows = dataset.options, dataset.batch.n_rows
    if options.test_size is None:
        return np.zeros(n_rows, bool)
    if dataset.times is None and any(
        "TimeSeries" in base_class.__name__ for base_class in type(options.cv).__mro__
    ):
        test_mask = np.arange(n_rows) >= n_rows - round(options.test_size * n_rows)
        # A cluster with any test row goes entirely to the test set.
        if dataset.cluster_ids is not None:
            test_mask = np.isin(dataset.cluster_ids, dataset.cluster_ids[test_mask])
    else:
        test_mask = dataset.get_test_mask()
    if not test_mask.any() or dataset.fold_assigner.count_clusters(~test_mask) < 2:
        raise NbmagicError(
            f"test_size = {options.test_size} leaves too few training or test rows out of "
            f"{dataset.n_labeled_rows:,}. Use a fraction such as 0.2, or omit test_size."
        )
    return test_mask


def build_splits(dataset: Dataset, eligible_mask: Array) -> list[Split]:
    """Split the `eligible_mask` rows, subsampling large validation sets."""
    options, eligible_mask = dataset.options, dataset.exclude_missing_keys(eligible_mask)
    if options.has_custom_splits:
        masks = _align_masks_to_clusters(
            dataset, _iter_custom_masks(dataset, options.cv, eligible_mask), eligible_mask
        )
    else:
        masks = (
            _build_kfold_masks(dataset, eligible_mask)
            if dataset.times is None
            else _build_forward_masks(dataset, eligible_mask)
        )
    max_rows = min(MAX_VALIDATION_ROWS, MAX_VALIDATION_ENTRIES // len(dataset.target.classes))
    # Allow 20% over the limit: subsampling a table just above it saves nothing.
    max_rows_per_split = max(
        int(1.2 * max_rows if len(masks) > 1 else max_rows) // len(masks), 1_000
    )
    splits = []
    for train_mask, validation_mask in masks:
        sample_indices, sampling_weights = draw_stratified_sample(
            dataset.strata[validation_mask], max_rows_per_split, options.random_state
        )
        row_indices = np.flatnonzero(validation_mask)[sample_indices]
        sample_weight = 1 if dataset.weights is None else dataset.weights[row_indices]
        splits.append(Split(train_mask, row_indices, sampling_weights * sample_weight))
    return splits


def _build_kfold_masks(dataset: Dataset, eligible_mask: Array) -> list[SplitMasks]:
    """Return k-fold masks, omitting the folds beyond `MAX_VALIDATION_ROWS`."""
    n_folds = min(dataset.options.cv, dataset.fold_assigner.count_clusters(eligible_mask))
    if n_folds < 2:
        raise NbmagicError(
            f"Cross-validation requires at least two distinct rows or groups; got {n_folds}. "
            "Add rows, or set groups to a column with more unique values."
        )
    folds = dataset.assign_folds(eligible_mask, n_folds)
    n_scored_folds = int(np.ceil(n_folds * min(1, MAX_VALIDATION_ROWS / eligible_mask.sum())))
    return [(eligible_mask & (folds != fold), folds == fold) for fold in range(n_scored_folds)]


def _build_forward_masks(dataset: Dataset, eligible_mask: Array) -> list[SplitMasks]:
    """Return expanding-window masks, one per period. A large table scores only its last periods."""
    periods = dataset.assign_periods(eligible_mask)
    masks: list[SplitMasks] = []
    is_fully_loaded = dataset.n_labeled_rows == dataset.batch.n_rows
    for period in range(periods[eligible_mask].max(), 0, -1):
        train_mask = eligible_mask & (periods < period)
        validation_mask = eligible_mask & (periods == period)
        unseen_mask = _exclude_seen_clusters(dataset, train_mask, validation_mask)
        # If the same groups recur in every period, hold some of them out of training.
        if dataset.groups is not None and not (
            is_fully_loaded and unseen_mask.sum() > validation_mask.sum() / GROUP_FOLDS_PER_PERIOD
        ):
            held_out_mask = (
                dataset.assign_folds(eligible_mask, GROUP_FOLDS_PER_PERIOD)
                == period % GROUP_FOLDS_PER_PERIOD
            )
            train_mask, unseen_mask = train_mask & ~held_out_mask, validation_mask & held_out_mask
        if (
            train_mask.any()
            and unseen_mask.any()
            and sum(mask.sum() for _, mask in masks) < MAX_VALIDATION_ROWS
        ):
            masks.append((train_mask, unseen_mask))
    if not masks:
        raise NbmagicError(
            "The forward splits have no validation rows: time has one unique value, or all later "
            "rows repeat earlier rows or groups. Set time or groups to a column with more unique "
            "values, or omit one of them."
        )
    return masks[::-1]


def _exclude_seen_clusters(dataset: Dataset, train_mask: Array, validation_mask: Array) -> Array:
    """Return `validation_mask` without the clusters that occur in `train_mask`."""
    cluster_ids = dataset.cluster_ids
    return (
        validation_mask
        if cluster_ids is None
        else validation_mask & ~np.isin(cluster_ids, cluster_ids[train_mask])
    )


def _iter_custom_masks(dataset: Dataset, cv: Any, eligible_mask: Array) -> Iterator[SplitMasks]:
    """Yield masks from index pairs, or from a splitter applied to the rows in time order."""
    n_input_rows, row_indices = len(dataset.row_mask), np.flatnonzero(eligible_mask)
    if not hasattr(cv, "split"):
        for index_pair in cv:
            train_mask, validation_mask = np.zeros((2, n_input_rows), bool)
            try:
                train_mask[list(index_pair[0])], validation_mask[list(index_pair[1])] = True, True
            except IndexError:
                raise NbmagicError(
                    "Each split in cv must be a (train, validation) pair of indices among the "
                    f"{n_input_rows:,} rows."
                ) from None
            yield (
                train_mask[dataset.row_mask] & eligible_mask,
                validation_mask[dataset.row_mask] & eligible_mask,
            )
        return
    if dataset.times is not None:
        row_indices = row_indices[np.argsort(dataset.times[row_indices], kind="stable")]
    # A PredefinedSplit is indexed by frame row.
    if len(getattr(cv, "test_fold", ())) == n_input_rows:
        cv = copy.copy(cv)
        cv.test_fold = cv.test_fold[dataset.row_mask][row_indices]
    groups = None if dataset.groups is None else dataset.groups[row_indices]
    try:
        with warnings.catch_warnings():
            # The splitter warns about ignored groups and tiny classes; both are handled here.
            warnings.simplefilter("ignore", UserWarning)
            index_pairs = list(cv.split(row_indices[:, None], dataset.strata[row_indices], groups))
    except ValueError as error:
        raise NbmagicError(f"cv could not split these {len(row_indices):,} rows: {error}") from None
    for train_indices, validation_indices in index_pairs:
        train_mask, validation_mask = np.zeros((2, len(eligible_mask)), bool)
        train_mask[row_indices[train_indices]] = True
        validation_mask[row_indices[validation_indices]] = True
        yield train_mask, validation_mask


def _align_masks_to_clusters(
    dataset: Dataset, custom_masks: Iterator[SplitMasks], eligible_mask: Array
) -> list[SplitMasks]:
    """Move each cluster to the side of its first row.

    In forward splits that would leak future rows, so clusters seen in training are dropped from
    validation instead.
    """
    mask_pairs, cluster_ids, masks = list(custom_masks), dataset.cluster_ids, []
    time_order = np.arange(len(eligible_mask)) if dataset.times is None else dataset.times
    is_forward = all(
        time_order[train].max(initial=0) <= time_order[validation].min(initial=time_order.max())
        for train, validation in mask_pairs
    )
    for train_mask, validation_mask in mask_pairs:
        if (train_mask & validation_mask).any():
            raise NbmagicError(
                f"cv puts {(train_mask & validation_mask).sum():,} rows on both sides of a split. "
                "Use a splitter with disjoint training and validation indices."
            )
        if is_forward or cluster_ids is None:
            validation_mask = _exclude_seen_clusters(dataset, train_mask, validation_mask)
        else:
            first_row_indices = np.unique(cluster_ids, return_index=True)[1][cluster_ids]
            train_mask = train_mask[first_row_indices] & eligible_mask
            validation_mask = validation_mask[first_row_indices] & eligible_mask
        if train_mask.any() and validation_mask.any():
            masks.append((train_mask, validation_mask))
    if not masks:
        raise NbmagicError(
            "No split of cv has both training and validation rows after keeping groups and "
            "duplicate rows together. Set cv to an integer, or omit groups."
        )
    return masks
