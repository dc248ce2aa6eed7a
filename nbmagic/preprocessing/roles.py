"""The non-feature columns: target, sample weights and groups."""

from collections.abc import Hashable
from dataclasses import dataclass
from operator import eq
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.parsing.values import (
    UniqueValues,
    canonicalize_value,
    get_raw_values,
    iter_raw_columns,
    sample_evenly,
)
from nbmagic.preprocessing.frames import find_empty_rows

MIN_ROWS_TO_MATCH = 30  # With fewer rows, a column may equal the labels by coincidence.

UNNAMED_INDEX = "(index)"


@dataclass(frozen=True)
class ColumnRoles:
    """The names of the target, sample weight and group columns."""

    labels: dict[Hashable, Hashable]  # Target column in the frame -> the user's name for it.
    weights: Hashable | None = None
    groups: Hashable | None = None

    @property
    def names(self) -> list[Hashable]:
        others = [name for name in (self.weights, self.groups) if name is not None]
        return list(dict.fromkeys([*self.labels, *others]))

    def select_features(self, rows: pd.DataFrame) -> pd.DataFrame:
        features = rows.copy(deep=False)
        for name in self.names:  # Unlike `drop`, `del` copies no column in pandas 2.
            del features[name]
        return features

    def get_role_values(self, rows: pd.DataFrame) -> dict[str, Any]:
        weights, groups = (
            None if column_name is None else rows[column_name]
            for column_name in (self.weights, self.groups)
        )
        return {"labels": self.get_labels(rows), "weights": weights, "groups": groups}

    def get_labels(self, rows: pd.DataFrame) -> pd.Series | pd.DataFrame:
        if len(self.labels) > 1:
            return rows[list(self.labels)].set_axis(list(self.labels.values()), axis=1)
        ((column, name),) = self.labels.items()
        return pd.Series(rows[column], name=name, copy=False)

    def get_weights(self, rows: pd.DataFrame) -> Array:
        if self.weights is None:
            return np.ones(len(rows))
        return validate_sample_weight(rows[self.weights], rows[list(self.labels)])

    def drop_zero_weight_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows whose sample weight is positive."""
        return filter_rows(rows, self.get_weights(rows) > 0)


def find_label_columns(rows: pd.DataFrame, labels: pd.Series | pd.DataFrame) -> list[Hashable]:
    """Return the source columns of `labels`, even if their index, name or dtype has changed."""
    names, label_columns = rows.columns.tolist(), []
    sample_indices = sample_evenly(np.arange(len(rows)), MIN_ROWS_TO_MATCH)
    for name, column in labels.items() if labels.ndim == 2 else [(labels.name, labels)]:
        candidates = [name] if name in names else []
        if not candidates and len(rows) >= MIN_ROWS_TO_MATCH and not isinstance(name, str):
            sampled_labels = [*map(canonicalize_value, get_raw_values(column)[sample_indices])]
            candidates = [
                candidate
                for candidate, raw_values in zip(names, iter_raw_columns(rows), strict=True)
                if all(map(eq, map(canonicalize_value, raw_values[sample_indices]), sampled_labels))
            ]
        inverse = UniqueValues.from_values(get_raw_values(column)).inverse if candidates else ()
        label_columns += [
            column_name
            for column_name in candidates
            if np.array_equal(
                UniqueValues.from_values(get_raw_values(rows[column_name])).inverse, inverse
            )
        ]
    return label_columns


def validate_sample_weight(weights: Any, labels: pd.Series | pd.DataFrame) -> Array:
    """Return the weights as floats. NaN is allowed, and preserved, only in unlabeled rows."""
    try:
        if isinstance(weights, pd.Series):
            weights = weights.to_numpy(np.float64, na_value=np.nan)
        weights = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        raise NbmagicError(
            "sample_weight must hold numbers. Convert it with pd.to_numeric."
        ) from None
    if weights.shape != (n_rows := len(labels),):
        raise NbmagicError(
            f"sample_weight must have one number for each of the {n_rows:,} rows; "
            f"got shape {weights.shape}."
        )
    if (is_invalid := (weights < 0) | np.isinf(weights)).any():
        raise NbmagicError(
            f"sample_weight must be finite and >= 0; got {weights[is_invalid][0]}. "
            "Fix or drop the rows with invalid weights."
        )
    if not find_empty_rows(pd.DataFrame(labels[np.isnan(weights)])).all():
        raise NbmagicError(
            "sample_weight is missing in labeled rows. Fill it, for example with fillna(1)."
        )
    return weights


def require_positive_weight(n_positive_weights: int, n_rows: int) -> None:
    if n_rows and not n_positive_weights:
        raise NbmagicError("Every sample_weight is zero. At least one must be positive.")


def add_index_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` with each index level that could be a group key or time column as a column."""
    levels = [rows.index.get_level_values(level_index) for level_index in range(rows.index.nlevels)]
    datetime_levels = [
        level for level in levels if isinstance(level, pd.DatetimeIndex | pd.PeriodIndex)
    ]
    named_levels = [level for level in levels if level.name is not None]
    for level in named_levels + datetime_levels + levels[: int(not levels[0].is_unique)]:
        name = UNNAMED_INDEX if level.name is None else level.name
        if name not in rows.columns:
            rows = pd.concat([rows, pd.Series(level, rows.index, name=name)], axis=1)
    return rows


def filter_rows(rows: Any, mask: Array) -> Any:
    """Return `rows[mask]`, without copying if `mask` is all true."""
    return rows if rows is None or mask.all() else rows[mask]
