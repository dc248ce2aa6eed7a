"""The labels, weights, clusters and dates of the rows passed to `evaluate`."""

import datetime as dt
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, make_unknown_name_error, quote_names
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.metrics.scores import EvaluationSet
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel
from nbmagic.monitoring.validation import find_cluster_ids, read_group_ids, read_row_weights
from nbmagic.parsing.values import to_label
from nbmagic.preprocessing.categories import UNSEEN
from nbmagic.preprocessing.encoders import DateParser
from nbmagic.preprocessing.features import to_date
from nbmagic.preprocessing.frames import reject_unsplit_header, require_columns
from nbmagic.preprocessing.multilabel import parse_labels
from nbmagic.preprocessing.target import factorize_labels, flatten_single_column
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.schema_inference.time_column import TimeColumn

# Errors are correlated in time. With fewer blocks than the minimum, rows count as independent.
MIN_TIME_BLOCKS, MAX_TIME_BLOCKS = 10, 25


@dataclass(frozen=True, eq=False)
class LabeledRows:
    is_scored: Array  # Shape (n_rows,): the row has a known label and a positive weight.
    evaluation_set: EvaluationSet  # Of the scored rows.
    group_ids: Array  # Shape (n_rows,); one per row if the model or the rows have no groups.
    has_new_label: Array  # Shape (n_rows,): the row has a label that the model cannot predict.
    new_label_group_counts: dict[str, int]  # In descending order.
    period: tuple[dt.date, dt.date] | None

    def count_groups(self, row_mask: Array) -> int:
        return len(np.unique(self.group_ids[row_mask]))


def read_labeled_rows(
    model: FittedModel, rows: pd.DataFrame, batch: FeatureBatch, target: Any
) -> LabeledRows:
    raw_labels = flatten_single_column(_select_labels(model, rows, target))
    labels, has_known_label = model.outcome.target.encode(raw_labels)
    weights, group_ids = read_row_weights(model, rows), read_group_ids(model, rows)
    weights = np.ones(len(rows)) if weights is None else weights
    has_new_label, new_label_group_counts = _find_new_labels(model, raw_labels, group_ids)
    if not (is_scored := has_known_label & (weights > 0)).any():
        if model.outcome.is_regression:
            raise NbmagicError(
                f"No row has a number in the target {quote_names([raw_labels.name])}. For rows "
                "without the target, call check(rows)."
            )
        new_labels = quote_names(new_label_group_counts) if new_label_group_counts else "no label"
        raise NbmagicError(
            f"No row has one of the model's labels: {quote_names(model.outcome.classes)}. "
            f"The rows have {new_labels}. For rows without labels, call check(rows)."
        )
    times, has_visible_dates = _read_times(model, rows[is_scored])
    y_true = labels[is_scored[has_known_label]]
    cluster_ids = find_cluster_ids(
        pd.factorize(group_ids[is_scored])[0],
        batch[np.flatnonzero(is_scored)],
        _compute_strata(model, y_true),
    )
    if model.metadata.time_column in rows.columns and np.isfinite(times).all():
        quantiles = np.quantile(times, np.linspace(0, 1, MAX_TIME_BLOCKS, endpoint=False))
        block_ids = pd.factorize(quantiles.searchsorted(times, side="right"))[0]
        if MIN_TIME_BLOCKS <= block_ids.max() + 1 <= cluster_ids.max():
            cluster_ids = block_ids
    evaluation_set = EvaluationSet(
        y_true=y_true,
        weights=weights[is_scored],
        folds=np.zeros_like(cluster_ids),
        cluster_ids=cluster_ids,
        decision_rule=model.decision_rule,
    )
    period = _find_period(times, group_ids[is_scored]) if has_visible_dates else None
    return LabeledRows(
        is_scored, evaluation_set, group_ids, has_new_label, new_label_group_counts, period
    )


def _compute_strata(model: FittedModel, y_true: Array) -> Array:
    """Return each row's class, its first label, or the half of a numeric target that it is in."""
    if model.outcome.is_regression:
        return y_true > np.median(y_true)
    return y_true if y_true.ndim == 1 else y_true.argmax(axis=1)


def _select_labels(model: FittedModel, rows: pd.DataFrame, target: Any) -> pd.Series | pd.DataFrame:
    """Return the label column or columns: `target` if given, else those used in training."""
    if target is not None:
        require_columns(rows, target if isinstance(target, list) else [target])
        return rows[target]
    name, classes = model.outcome.target.name, model.outcome.classes.tolist()
    if model.outcome.has_indicator_columns and set(classes) <= set(rows.columns):
        return rows[classes]
    for column in rows.columns:
        if str(column) == name:
            return rows[column]
    reject_unsplit_header(rows.columns.tolist(), name)
    unused_columns = [column for column in rows.columns if column not in model.schema.used_columns]
    error = make_unknown_name_error("column", name, unused_columns)
    raise NbmagicError(
        f"{error} evaluate() requires the labels: add that column, or pass its name as target=. "
        "For rows without labels, call check(rows)."
    )


def _find_new_labels(
    model: FittedModel, raw_labels: pd.Series | pd.DataFrame, group_ids: Array
) -> tuple[Array, dict[str, int]]:
    """Return a mask of the rows with a label that the model lacks, and each one's group count."""
    # Indicator columns name only the model's labels.
    if isinstance(raw_labels, pd.DataFrame) or model.outcome.is_regression:
        return np.zeros(len(raw_labels), bool), {}
    target, unique_values = model.outcome.target, factorize_labels(raw_labels)
    label_lists = [
        parse_labels(value, target.separator) or () if target.is_multilabel else [value]
        for value in unique_values.values
    ]
    new_label_lists = [
        [to_label(label) for label in labels if target.mapping.get_code(label) == UNSEEN]
        for labels in label_lists
    ]
    has_new_label = unique_values.broadcast_to_rows(np.array([*map(bool, new_label_lists)]), False)
    value_indices = unique_values.inverse[has_new_label]
    label_group_pairs = dict.fromkeys(
        (label, group_id)
        for value_index, group_id in zip(value_indices, group_ids[has_new_label], strict=True)
        for label in new_label_lists[value_index]
    )
    return has_new_label, dict(Counter(label for label, _ in label_group_pairs).most_common())


def _read_times(model: FittedModel, rows: pd.DataFrame) -> tuple[Array, bool]:
    """Return the time column, or else the only date column, and whether to show it as dates."""
    names = [model.metadata.time_column]
    if names[0] not in rows.columns:
        date_columns = {x.name for x in model.schema.columns if isinstance(x.parser, DateParser)}
        date_columns |= {name for name, dtype in rows.dtypes.items() if dtype.kind == "M"}
        names = [x for x in date_columns if not ColumnNameHint.from_name(x).may_be_birth_date]
    if len(names) == 1:
        # The fitted parser has the training order of day and month.
        parsers = [x.parser for x in model.schema.columns if x.name == names[0]]
        try:
            time_column = (
                TimeColumn(names[0], parsers[0])
                if parsers and isinstance(parsers[0], DateParser)
                else TimeColumn.from_series(rows[names[0]])
            )
        except NbmagicError:  # The column is empty or constant.
            return np.full(len(rows), np.nan), False
        is_date = isinstance(time_column.parser, DateParser)
        is_hidden = names[0] in model.metadata.hidden_columns
        return time_column.parse_times(rows), is_date and not is_hidden
    return np.full(len(rows), np.nan), False


def _find_period(seconds: Array, group_ids: Array) -> tuple[dt.date, dt.date] | None:
    """Return the date range, narrowed so that neither end is the date of only a few groups."""
    by_group = pd.Series(seconds)[is_finite := np.isfinite(seconds)].groupby(group_ids[is_finite])
    if by_group.ngroups < 2 * MIN_ROWS_TO_DISCLOSE:
        return None
    start = by_group.min().nsmallest(MIN_ROWS_TO_DISCLOSE).max()
    return to_date(start), to_date(by_group.max().nlargest(MIN_ROWS_TO_DISCLOSE).min())
