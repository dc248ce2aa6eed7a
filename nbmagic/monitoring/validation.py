"""Validation of new rows against the training distribution, column by column."""

import inspect
import warnings
from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, ShiftWarning
from nbmagic.findings import Finding
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel
from nbmagic.monitoring.column_profile import MonitoredColumn
from nbmagic.monitoring.data_quality import DataQualityIssue, detect_issue
from nbmagic.monitoring.drift import DriftResult, measure_drift
from nbmagic.monitoring.issue_messages import format_issues
from nbmagic.monitoring.sensitivity import ScoreSensitivity
from nbmagic.parsing.values import RawValues
from nbmagic.preprocessing.encoders import CountMatrixParser
from nbmagic.preprocessing.features import (
    CategoricalFeature,
    Feature,
    FeatureValues,
    NumericFeature,
    TextFeature,
)
from nbmagic.preprocessing.groups import assign_group_ids, hash_column
from nbmagic.preprocessing.roles import require_positive_weight, validate_sample_weight
from nbmagic.schema_inference.duplicates import find_duplicate_rows

PREDICT_SAMPLE_SIZE = 2_000
UNFAMILIAR_TEXT_LEVEL = 0.02
RATE_COLUMNS = ("missing", "unreadable", "unseen", "outside")


class ColumnValidationResult(NamedTuple):
    profile: MonitoredColumn
    issue: DataQualityIssue | None
    drift: DriftResult

    @property
    def rates(self) -> list[float]:
        """The proportions of rows named by `RATE_COLUMNS`."""
        column = self.profile
        masks = (
            column.missing_mask,
            column.unparseable_mask,
            column.unseen_mask,
            column.out_of_range_mask,
        )
        return [np.count_nonzero(mask) / (column.n_rows or 1) for mask in masks]

    @property
    def verdict(self) -> str:
        if self.issue and self.issue.is_broken:
            return "broken"
        return "shifted" if self.issue or self.drift.has_drifted else "ok"


class RowValidator:
    """Checks `rows` for data quality issues and drift, given their encoded `batch`."""

    def __init__(self, model: FittedModel, rows: Any, batch: FeatureBatch) -> None:
        self.model, self.rows, self.batch = model, rows, batch

    def validate(self, *, raise_if_broken: bool) -> None:
        """Warn about data quality issues; if `raise_if_broken`, raise for a broken column."""
        issues = [*filter(None, map(detect_issue, self.iter_columns(PREDICT_SAMPLE_SIZE)))]
        if raise_if_broken and (broken_issues := [issue for issue in issues if issue.is_broken]):
            raise NbmagicError(
                f"{format_issues(broken_issues)} Fix the rows, or pass check=False to score them "
                "without those values. check(rows) reports on every column."
            )
        if issues:
            warn_at_caller(f"{format_issues(issues)} The probabilities may be unreliable.")

    def iter_columns(self, sample_size: int | None = None) -> Iterator[MonitoredColumn]:
        """Yield each used column; with `sample_size`, a sample of the rows of each suspect one."""
        schema, sensitivity = self.model.schema, ScoreSensitivity(self.model.heads)
        get_raw_columns = cache(partial(schema.get_raw_columns, self.rows))

        def get_raw_values(column_index: int, row_indices: Array | slice) -> RawValues:
            return get_raw_columns()[column_index][row_indices]

        for column_index, encoder in enumerate(x for x in schema.columns if x.features):
            if isinstance(encoder.parser, CountMatrixParser):  # It has no raw values to parse.
                continue
            values = [self.batch.values[feature] for feature in encoder.features]
            row_indices: Array | slice | None = slice(None)
            if sample_size:
                row_indices = _select_rows_to_check(encoder.features[0], values[0], sample_size)
            if row_indices is not None:
                fetch_raw_values = partial(get_raw_values, column_index, row_indices)
                values = [feature_values[row_indices] for feature_values in values]
                yield MonitoredColumn(encoder, values, fetch_raw_values, self.model, sensitivity)

    @cached_property
    def results(self) -> list[ColumnValidationResult]:
        weights = read_row_weights(self.model, self.rows)
        group_ids = read_group_ids(self.model, self.rows)
        cluster_ids = find_cluster_ids(group_ids, self.batch, np.zeros(len(group_ids), bool))
        return [
            ColumnValidationResult(
                column, detect_issue(column), measure_drift(column, weights, cluster_ids)
            )
            for column in self.iter_columns()
        ]

    def to_frame(self) -> pd.DataFrame:
        """Return one row per column, with the `RATE_COLUMNS`, `shift` and `verdict`."""
        records = {
            result.profile.encoder.name: (*result.rates, result.drift.psi, result.verdict)
            for result in self.results
        }
        names = pd.Index(list(records), name="column", tupleize_cols=False)
        return pd.DataFrame(list(records.values()), names, [*RATE_COLUMNS, "shift", "verdict"])


def find_unfamiliar_texts(model: FittedModel, rows: Any, batch: FeatureBatch) -> Array:
    """Return a mask of the rows whose text has too many unknown words for its confidence to hold.

    Only a text column that is the model's most important column is tested.
    """
    columns = [*RowValidator(model, rows, batch).iter_columns()]
    if any(isinstance(column.feature, TextFeature) for column in columns):
        main_column = max(columns, key=MonitoredColumn.measure_importance)
        if isinstance(main_column.feature, TextFeature):
            return main_column.compute_unknown_word_p_values() < UNFAMILIAR_TEXT_LEVEL
    return np.zeros(batch.n_rows, bool)


def read_row_weights(model: FittedModel, rows: Any) -> Array | None:
    """Return the model's weight column, with 0 for a missing weight; or None if `rows` lack it."""
    name = model.metadata.weight_column
    if name is None or name not in getattr(rows, "columns", ()) or rows[name].isna().all():
        return None
    weights = validate_sample_weight(rows[name].fillna(0), rows[name])
    require_positive_weight((weights > 0).sum(), len(rows))
    return weights


def read_group_ids(model: FittedModel, rows: Any) -> Array:
    """Return IDs from 0 for the model's group column; or one per row if `rows` lack it."""
    name = model.metadata.group_column
    if name is None or name not in getattr(rows, "columns", ()):
        return np.arange(rows.shape[0])
    return assign_group_ids(hash_column(rows[name]))


def find_cluster_ids(group_ids: Array, batch: FeatureBatch, strata: Array) -> Array:
    """Return `group_ids`; or, if each group has one row, IDs that are equal for duplicate rows."""
    if not len(group_ids) or not batch.values or group_ids.max() + 1 < len(group_ids):
        return group_ids
    duplicates = find_duplicate_rows([*batch.values], [*batch.values.values()], strata)
    return group_ids if duplicates.cluster_ids is None else duplicates.cluster_ids


def build_test_findings(validation_frame: pd.DataFrame) -> list[Finding]:
    """Return findings for a validated `test` frame.

    They quote no raw value, as reports show them.
    """
    verdicts = validation_frame.sort_values("shift", ascending=False, kind="stable")["verdict"]
    return [
        Finding(f"test_{verdict}", names)
        for verdict in ("broken", "shifted")
        if (names := tuple(verdicts.index[verdicts == verdict].tolist()))
    ]


def warn_at_caller(message: str) -> None:
    """Issue a `ShiftWarning` that points to the first caller outside nbmagic."""
    frame, stacklevel = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("nbmagic."):
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, ShiftWarning, stacklevel=stacklevel)


def _select_rows_to_check(
    feature: Feature, values: FeatureValues, sample_size: int
) -> Array | slice | None:
    """Return evenly spaced rows plus those with the most extreme values, or None if all are valid.

    One extreme value is an issue, so the sample must include it.
    """
    n_rows = values.shape[0]
    if not n_rows:
        return None
    extreme_indices = []
    if isinstance(feature, CategoricalFeature):
        extreme_indices = [values.argmax()]  # The missing and unseen codes are the largest.
        if values[extreme_indices[0]] < feature.n_value_codes:
            return None
    elif isinstance(feature, NumericFeature) and n_rows == 1:
        if feature.binning.minimum <= values[0] <= feature.binning.maximum:
            return None
    elif isinstance(feature, NumericFeature) and n_rows > sample_size:
        if feature.is_date and np.isnan(values).any():  # One date in another order is an issue.
            return slice(None)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if low < feature.binning.minimum or high > feature.binning.maximum:
            extreme_indices = [(values == low).argmax(), (values == high).argmax()]
    if n_rows <= sample_size:
        return slice(None)
    sample = np.arange(0, n_rows, n_rows // sample_size | 1)
    return np.union1d(sample, extreme_indices).astype(np.intp)
