"""Detect and expand frequency tables, so that folds split the counted cases and not the rows."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.findings import Finding
from nbmagic.preprocessing.groups import GroupKey
from nbmagic.training.dataset import Dataset, hash_feature_rows
from nbmagic.training.input_validation import load_compare_inputs

MIN_CONFLICTING_FRACTION = 0.3  # A conflicting row has the same features as a row of another class.
# In case-level data, rows with equal features share a label at least half the time, so seven
# conflicting pairs have p < 0.01. Fewer suffice if every row conflicts.
MIN_CONFLICTING_ROWS = 14
MAX_EXPANDED_ROWS = 200_000  # Above this, each expanded row represents several cases.


def is_frequency_table(dataset: Dataset, rows: pd.DataFrame) -> bool:
    """Return whether the rows are weighted, unique, and often differ only in their label."""
    weights, options = dataset.weights, dataset.options
    is_in_memory = dataset.n_labeled_rows == dataset.batch.n_rows <= MAX_EXPANDED_ROWS
    if (
        weights is None
        or not is_in_memory
        or dataset.target.is_multilabel
        or options.is_regression
        or dataset.groups is not None
    ):
        return False
    # An unshuffled splitter depends on the original row positions.
    is_shuffled = getattr(options.cv, "shuffle", hasattr(options.cv, "random_state"))
    if (options.has_custom_splits and not is_shuffled) or not np.ptp(weights):
        return False
    # Such detailed rows are single cases, and their duplicates already share a fold.
    if dataset.duplicates.n_certain:
        return False
    row_hashes = pd.DataFrame(
        {"features": hash_feature_rows(dataset.batch), "label": dataset.labels}
    )
    # The ignored columns also index the table.
    if options.ignore and row_hashes.duplicated().any():
        row_hashes["features"] ^= GroupKey((*options.ignore,)).hash_rows(rows)[dataset.row_mask]
    is_conflicting = row_hashes["features"].duplicated(keep=False)
    has_many_conflicts = is_conflicting.sum() >= max(
        MIN_CONFLICTING_FRACTION * len(row_hashes), MIN_CONFLICTING_ROWS
    )
    is_mostly_conflicting = is_conflicting.all() or (
        is_conflicting.mean() > 2 * MIN_CONFLICTING_FRACTION and _has_integer_weights(weights)
    )
    return bool((has_many_conflicts or is_mostly_conflicting) and not row_hashes.duplicated().any())


def expand_frequency_table(
    rows: pd.DataFrame, target: Any, dataset: Dataset
) -> tuple[pd.DataFrame, Dataset, Finding]:
    """Return one row per case under its source row's index, the new dataset and a finding."""
    options, weights = dataset.options, np.asarray(dataset.weights)
    weight_column: Hashable = options.sample_weight
    counts = weights if _has_integer_weights(weights) else (weights / weights.min()).round()
    repeats = np.ceil(counts * min(1, MAX_EXPANDED_ROWS / counts.sum())).astype(np.intp)
    cases = rows.iloc[np.flatnonzero(dataset.row_mask).repeat(repeats)].copy()
    cases[weight_column] = (weights / repeats).repeat(repeats)
    # A row id repeats after expansion and would no longer be detected as an identifier.
    excluded_encoders = [encoder for encoder in dataset.schema.columns if not encoder.features]
    dataset = load_compare_inputs(cases, target, replace(options, groups=False))[2]
    for encoder in excluded_encoders:
        dataset = dataset.exclude_columns(
            {encoder.name} & {*dataset.schema.used_columns}, encoder.reason
        )
    parameters = {
        "n_rows": len(counts),
        "n_cases": round(float(counts.sum())),
        "has_integer_weights": _has_integer_weights(weights),
    }
    return cases, dataset, Finding("frequency_table", (weight_column,), parameters)


def _has_integer_weights(weights: Array) -> bool:
    return not (weights % 1).any()
