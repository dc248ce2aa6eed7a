"""First pass over a Dask frame: the unique target values and their row counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.values import UniqueValues, find_first_indices, get_raw_values
from nbmagic.preprocessing.frames import find_empty_rows
from nbmagic.preprocessing.numeric_target import NumericTarget
from nbmagic.preprocessing.roles import ColumnRoles, require_positive_weight
from nbmagic.preprocessing.target import Target
from nbmagic.schema_inference.target import (
    MAX_UNIQUE_TARGET_VALUES,
    report_dropped_rows,
)
from nbmagic.training.dask.partitions import concatenate_frames, map_reduce

# Bounds the memory used by a continuous target.
MAX_COUNTED_TARGET_VALUES = 5 * MAX_UNIQUE_TARGET_VALUES
PROPORTIONAL_SAMPLE_SIZE = 1_000_000  # Parsed in milliseconds, with frequencies accurate to 1e-6.


@dataclass(frozen=True)
class TargetCounts:
    unique_values: pd.DataFrame  # The unique rows of the target columns.
    counts: Array  # Rows with weight > 0, shape (n_unique,).
    n_input_rows: int
    n_weighted_rows: int

    def build_proportional_sample(self, roles: ColumnRoles) -> pd.Series | pd.DataFrame:
        """Return target values in which each counted value has its true proportion."""
        require_positive_weight(self.n_weighted_rows, self.n_input_rows)
        repeats = np.ceil(
            self.counts * min(1, PROPORTIONAL_SAMPLE_SIZE / self.counts.sum(initial=1))
        )
        row_indices = np.repeat(np.arange(len(repeats)), repeats.astype(np.intp))
        return roles.get_labels(self.unique_values).iloc[row_indices]

    def count_by_class(self, roles: ColumnRoles, target: Target) -> tuple[Array, int]:
        """Return the row count of each class or label, and the number of labeled rows."""
        codes, is_labeled = target.encode(roles.get_labels(self.unique_values))
        counts = self.counts[is_labeled]
        if isinstance(target, NumericTarget):
            # A continuous target has uncounted values. Its quantile bands need no oversampling.
            n_labeled = self.n_weighted_rows - int(self.counts[~is_labeled].sum())
            return np.full(len(target.classes), n_labeled), n_labeled
        if target.is_multilabel:
            return counts @ codes, int(counts.sum())
        return np.bincount(codes, counts, len(target.classes)), int(counts.sum())

    def update_findings(self, roles: ColumnRoles, target: Target, n_labeled: int) -> Target:
        """Return `target` with findings that count the frame's rows instead of the sample's."""
        n_missing = self.n_weighted_rows - n_labeled
        if target.requires_label:
            n_missing = min(n_missing, int(self.counts[find_empty_rows(self.unique_values)].sum()))
        names, n_dropped = (
            tuple(roles.labels.values()),
            self.n_weighted_rows - n_labeled - n_missing,
        )
        other_findings = [
            finding
            for finding in target.findings
            if finding.code not in ("missing_labels", "dropped_labels")
        ]
        count_findings = report_dropped_rows(
            target, names, self.n_weighted_rows, n_missing, n_dropped
        )
        return replace(target, findings=(*other_findings, *count_findings))


def count_target_values(frame: Any, roles: ColumnRoles) -> TargetCounts:
    roles = replace(roles, groups=None)
    return map_reduce("census", frame[roles.names], partial(_count_partition, roles), _merge_counts)


def _count_partition(roles: ColumnRoles, rows: pd.DataFrame, _partition_index: int) -> TargetCounts:
    target_values = roles.drop_zero_weight_rows(rows)[list(roles.labels)]
    return TargetCounts(*_count_unique_rows(target_values, None), len(rows), len(target_values))


def _merge_counts(parts: Sequence[TargetCounts]) -> TargetCounts:
    target_values = concatenate_frames([part.unique_values for part in parts])
    return TargetCounts(
        *_count_unique_rows(target_values, np.concatenate([part.counts for part in parts])),
        sum(part.n_input_rows for part in parts),
        sum(part.n_weighted_rows for part in parts),
    )


def _count_unique_rows(
    target_values: pd.DataFrame, counts: Array | None
) -> tuple[pd.DataFrame, Array]:
    """Return the most frequent unique rows of `target_values` and their total counts."""
    row_codes = np.zeros(len(target_values), np.intp)
    for _, column in target_values.items():
        unique_values = UniqueValues.from_values(get_raw_values(column))
        row_codes = pd.factorize(
            row_codes * (len(unique_values.values) + 1) + unique_values.inverse + 1
        )[0]
    totals = np.bincount(row_codes, counts).astype(np.int64)
    top_codes = np.sort(np.argsort(-totals, kind="stable")[:MAX_COUNTED_TARGET_VALUES])
    return target_values.iloc[find_first_indices(row_codes)[top_codes]], totals[top_codes]
