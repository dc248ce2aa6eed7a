"""Before scoring, select grouped or time-ordered splits and exclude target leaks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.diagnostics import ablation
from nbmagic.diagnostics.group_candidates import GroupScreening
from nbmagic.diagnostics.group_leakage import find_group_key
from nbmagic.diagnostics.numeric_target_leakage import find_target_formulas
from nbmagic.diagnostics.results import (
    ColumnNames,
    DiagnosticResults,
    LeakMechanism,
    MetricScores,
    SplitCheckResult,
    TargetLeak,
)
from nbmagic.diagnostics.target_leakage import (
    LeaksByColumn,
    confirm_measurement_leaks,
    find_leaking_columns,
    find_leaking_pairs,
)
from nbmagic.diagnostics.temporal_drift import TemporalDriftTest, find_temporal_drift
from nbmagic.model_selection.splits import build_splits, select_test_rows
from nbmagic.options import VARIANTS, Options
from nbmagic.preprocessing.groups import MISSING_KEY_HASH, GroupKey
from nbmagic.preprocessing.roles import add_index_columns
from nbmagic.schema_inference.time_column import TimeColumn
from nbmagic.training.dataset import Dataset
from nbmagic.training.split_keys import SplitKeys
from nbmagic.training.training_set import TrainingSet


@dataclass(frozen=True)
class SafeguardResult:
    """The dataset after the safeguards, and what they detected."""

    dataset: Dataset
    train_mask: Array  # The rows outside the test set.
    training_set: TrainingSet  # Built from the `train_mask` rows.
    # Applied split checks lack `strict_scores` until `complete_diagnostics`.
    diagnostics: DiagnosticResults
    group_key: GroupKey | None  # Declared or detected.
    key_columns: list[Hashable]  # Keys by name or group size, even if they change no score.

    def complete_diagnostics(self, scores: MetricScores) -> DiagnosticResults:
        """Return the diagnostics with the leaderboard's `scores` in each applied split check."""

        def fill_scores(check: SplitCheckResult | None) -> SplitCheckResult | None:
            return replace(check, strict_scores=scores) if check and check.is_applied else check

        diagnostics = self.diagnostics
        return replace(
            diagnostics,
            group_check=fill_scores(diagnostics.group_check),
            time_check=fill_scores(diagnostics.time_check),
        )


def apply_safeguards(
    dataset: Dataset, rows: pd.DataFrame, target_columns: list[Hashable]
) -> SafeguardResult:
    """Detect target leakage, group leakage and temporal drift, and adjust `dataset` for them."""
    options, checked_dataset, rows = dataset.options, dataset, add_index_columns(rows)
    requested_columns = {*options.keep, *options.get_declared_families()} - {*options.ignore}
    train_mask, training_set = _build_training_set(dataset)
    leaks_by_column, unconfirmed = find_leaking_columns(dataset, training_set, rows, target_columns)
    joint_leaks = _find_joint_leaks(dataset, training_set)
    # A true leak makes all splits score alike, so the split tests exclude it. A high-cardinality
    # suspect may be a group key.
    certain_leaks = {
        column for column, mechanism in leaks_by_column.items() if mechanism != "high_cardinality"
    } | {column for column, *_ in joint_leaks}
    suspected_leaks: LeaksByColumn = {column: "values" for column, *_ in joint_leaks}
    suspected_leaks |= leaks_by_column

    group_check = time_check = group_key = None
    screening = GroupScreening.from_dataset(dataset, rows)
    if options.groups_column is not None:
        group_key = GroupKey((options.groups_column,))
        group_check = _build_declared_check(options.groups_column, rows)
        hashes = group_key.hash_rows(rows)[dataset.row_mask]
        if (hashes == MISSING_KEY_HASH).any() and len(np.unique(hashes)) > 2:
            dataset = dataset.apply_split_keys(SplitKeys(rows, group_key))
    elif options.groups is None:
        detected_key = find_group_key(dataset, rows, screening, certain_leaks)
        # Without a key, the high-cardinality suspects are true leaks too.
        if not detected_key and len(suspected_leaks) > len(certain_leaks):
            detected_key = find_group_key(dataset, rows, screening, suspected_leaks)
        if detected_key:
            group_key = detected_key[0]
            excluded_columns = _filter_excludable(dataset, detected_key[1], requested_columns)
            strict_dataset = dataset.apply_split_keys(
                SplitKeys(rows, group_key, excluded_columns=excluded_columns)
            )
            dataset, group_check = _resolve_strict_splits(
                dataset, strict_dataset, rows, group_key, certain_leaks - {*group_key.columns}
            )
            # Under the user's splits, a group's constant attributes only appear to be leaks.
            leaks_by_column = {
                column: mechanism
                for column, mechanism in leaks_by_column.items()
                if column in certain_leaks and column not in excluded_columns
            }
            if dataset is checked_dataset:
                dataset = dataset.apply_split_keys(
                    SplitKeys(rows, excluded_columns=excluded_columns)
                )
                train_mask, training_set = _build_training_set(checked_dataset := dataset)

    if options.time_column is not None:
        time_test = TemporalDriftTest(
            dataset, rows, TimeColumn.from_series(rows[options.time_column]), suspected_leaks
        )
        dataset = _apply_time_order(dataset, rows, time_test, requested_columns)
        time_check = _build_declared_check(options.time_column, rows)
    elif options.time is None and (
        drift_test := find_temporal_drift(dataset, rows, suspected_leaks)
    ):
        strict_dataset = _apply_time_order(dataset, rows, drift_test, requested_columns)
        dataset, time_check = _resolve_strict_splits(
            dataset, strict_dataset, rows, GroupKey(drift_test.time_column.columns), certain_leaks
        )

    if dataset is not checked_dataset:
        train_mask, training_set = _build_training_set(dataset)
        leaks_by_column, unconfirmed = find_leaking_columns(
            dataset, training_set, rows, target_columns
        )
        joint_leaks = _find_joint_leaks(dataset, training_set)
    if unconfirmed and not confirm_measurement_leaks(dataset, train_mask, leaks_by_column):
        leaks_by_column = {x: leaks_by_column[x] for x in leaks_by_column if x not in unconfirmed}
    leaks = _build_leaks(
        leaks_by_column,
        joint_leaks,
        "formula" if options.is_regression else "equality",
        requested_columns,
        len(dataset.schema.used_columns),
    )
    if excluded_leaks := [name for leak in leaks for name in leak.excluded_columns]:
        dataset = dataset.exclude_columns(excluded_leaks, "gives the answer away")
        # Excluding columns can create new duplicate rows.
        train_mask, training_set = _build_training_set(dataset)
    keyless_mask = dataset.missing_key_mask
    n_keyless_rows = (
        0 if keyless_mask is None else round(keyless_mask.mean() * dataset.n_labeled_rows)
    )
    diagnostics = DiagnosticResults(group_check, time_check, leaks, n_keyless_rows=n_keyless_rows)
    return SafeguardResult(
        dataset, train_mask, training_set, diagnostics, group_key, screening.key_columns
    )


def _find_joint_leaks(dataset: Dataset, training_set: TrainingSet) -> Sequence[ColumnNames]:
    """Return sets of columns that together determine the target, the likeliest leak first."""
    if dataset.options.is_regression:
        return find_target_formulas(training_set, dataset.schema.used_columns, dataset.target.name)
    return find_leaking_pairs(training_set, dataset.schema.used_columns)


def _apply_time_order(
    dataset: Dataset,
    rows: pd.DataFrame,
    time_test: TemporalDriftTest,
    requested_columns: set[Hashable],
) -> Dataset:
    """Order the splits by time.

    The time column remains a feature if it helps to predict later rows.
    """
    name = time_test.time_column.name
    is_useful = name in dataset.schema.used_columns and time_test.remaining_error_ratio < 1
    excluded_columns = () if is_useful else _filter_excludable(dataset, [name], requested_columns)
    return dataset.apply_split_keys(
        SplitKeys(rows, time_column=time_test.time_column, excluded_columns=excluded_columns)
    )


def _filter_excludable(
    dataset: Dataset, names: list[Hashable], requested_columns: set[Hashable]
) -> tuple[Hashable, ...]:
    """Return the `names` that the user did not request, provided that another column remains."""
    excluded_columns = tuple(name for name in names if name not in requested_columns)
    return excluded_columns if {*dataset.schema.used_columns} - {*excluded_columns} else ()


def _build_training_set(dataset: Dataset) -> tuple[Array, TrainingSet]:
    """Return the mask of the rows outside the test set, and their training set."""
    train_mask = ~select_test_rows(dataset)
    if dataset.options.test_size or dataset.n_labeled_rows > dataset.batch.n_rows:
        # Otherwise the final models may train on rows with a blank key.
        train_mask = dataset.exclude_missing_keys(train_mask)
    return train_mask, dataset.build_training_set(VARIANTS, train_mask)


def _build_declared_check(name: Hashable, rows: pd.DataFrame) -> SplitCheckResult:
    return SplitCheckResult(
        name,
        is_detected=False,
        is_applied=True,
        n_unique_values=_count_unique_keys(GroupKey((name,)), rows),
        strict_scores={},
        control_scores=None,
    )


def _count_unique_keys(key: GroupKey, rows: pd.DataFrame) -> int:
    return int(np.count_nonzero(pd.unique(key.hash_rows(rows))))


def _resolve_strict_splits(
    dataset: Dataset,
    strict_dataset: Dataset,
    rows: pd.DataFrame,
    key: GroupKey,
    leaks: set[Hashable],
) -> tuple[Dataset, SplitCheckResult | None]:
    """Return the dataset to continue with, and the split check. A custom `cv` is never changed."""

    def score_dataset(split_dataset: Dataset) -> MetricScores:
        splits = build_splits(split_dataset, np.ones(split_dataset.batch.n_rows, bool))
        *_, ablated = ablation.iter_ablations(split_dataset, splits, leaks)
        return ablation.compute_ablated_scores(ablated)

    name, *extra_columns = key.columns
    check = SplitCheckResult(
        name,
        is_detected=True,
        is_applied=True,
        n_unique_values=_count_unique_keys(key, rows),
        strict_scores={},
        control_scores=score_dataset(dataset),
        extra_columns=tuple(extra_columns),
        is_prefix=bool(key.suffix_pattern),
    )
    if not dataset.options.has_custom_splits:
        return strict_dataset, check
    strict_scores = score_dataset(
        replace(strict_dataset, options=replace(strict_dataset.options, cv=Options.cv))
    )
    gaps = ablation.subtract_scores(
        check.control_scores or {}, strict_scores, ablation.LENIENT_LEVEL
    )
    if not any(gap.sign > 0 for gap in gaps):
        return dataset, None
    return dataset, replace(check, is_applied=False, strict_scores=strict_scores)


def _build_leaks(
    leaks_by_column: LeaksByColumn,
    joint_leaks: Sequence[ColumnNames],
    joint_mechanism: LeakMechanism,
    requested_columns: set[Hashable],
    n_used: int,
) -> tuple[TargetLeak, ...]:
    """Group the leaking columns by mechanism and decide which to exclude."""
    leaks = []
    for is_kept, mechanism in product((True, False), dict.fromkeys(leaks_by_column.values())):
        names = tuple(
            column
            for column in leaks_by_column
            if (column in requested_columns, leaks_by_column[column]) == (is_kept, mechanism)
        )
        should_exclude = not is_kept and len({*leaks_by_column} - requested_columns) < n_used
        leaks.append(TargetLeak(names, names if should_exclude else (), is_kept, mechanism))
    handled_columns = {*leaks_by_column}
    for names in joint_leaks:
        if handled_columns.isdisjoint(names):
            is_requested = names[0] in requested_columns
            leaks.append(
                TargetLeak(names, () if is_requested else names[:1], is_requested, joint_mechanism)
            )
            handled_columns.add(names[0])
    return tuple(leak for leak in leaks if leak.columns)
