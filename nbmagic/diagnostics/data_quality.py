"""Findings about rows and labels. Findings about single columns come from schema inference."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.diagnostics.group_candidates import HIGH_GROUP_COUNT
from nbmagic.exceptions import NbmagicError, make_unknown_name_error, quote_names
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE, Finding
from nbmagic.metrics.scores import (
    BINARY_METRICS,
    POSITIVE_CLASS_METRICS,
    REGRESSION_METRICS,
    list_metrics,
)
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model_selection.holdout import HoldoutSet
from nbmagic.options import Options
from nbmagic.preprocessing.groups import MISSING_KEY_HASH, GroupKey
from nbmagic.preprocessing.roles import add_index_columns
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.schema_inference.duplicates import estimate_row_probabilities
from nbmagic.training.dataset import Dataset, hash_feature_rows

RARE_CLASS_FRACTION = 0.1  # For two classes; scaled by 2 / n_classes otherwise.
DOMINANT_CLASS_FRACTION = 0.75
MIN_DUPLICATE_FRACTION = 0.01
MAX_COLLINEARITY_FINDINGS = 10
MAX_CHANCE_MATCHES = 1e-3  # Expected number of training rows that match a test row by chance.


def resolve_metric(decision_rule: DecisionRule, options: Options) -> str:
    """Return the requested ranking metric or the default, and raise if it does not apply."""
    metrics = list_metrics(decision_rule)
    if options.metric not in (None, *metrics):
        required_option = "positive" if options.metric in POSITIVE_CLASS_METRICS else "ordered"
        required_option = "costs" if options.metric == "cost" else required_option
        advice = (
            "Choose" if decision_rule.outcome.is_multilabel else f"Set {required_option}, or choose"
        )
        if decision_rule.outcome.is_regression or options.metric in REGRESSION_METRICS:
            advice = "Set task, or choose"
        elif options.metric in BINARY_METRICS:
            advice = "It requires two classes. Choose"
        raise NbmagicError(
            f"metric={options.metric!r} does not apply to this target. {advice} from "
            f"{quote_names(metrics)}."
        )
    if decision_rule.outcome.is_regression:
        return options.metric or "rmse"
    if options.metric or decision_rule.outcome.is_multilabel:
        return options.metric or "f1"
    # At a fixed threshold, ranking by cost would reward the variants with biased probabilities.
    if decision_rule.minimizes_cost:
        return "cost"
    return "balanced_accuracy" if options.balance else "log_loss"


def validate_class_names(dataset: Dataset, options: Options) -> None:
    classes = dataset.target.classes.tolist()
    for name in options.class_names or {}:
        if name not in classes and str(name) not in map(str, classes):
            raise make_unknown_name_error("class", name, classes)


def iter_duplicate_findings(dataset: Dataset) -> Iterator[Finding]:
    n_rows, n_duplicates = dataset.n_labeled_rows, dataset.duplicates.n_certain
    if n_duplicates and dataset.groups is not None:
        # Equal rows of different groups are not kept in one fold.
        row_ids = pd.DataFrame(
            {"group": dataset.cluster_ids, "row": dataset.duplicates.cluster_ids}
        )
        n_duplicates = min(n_duplicates, round(row_ids.duplicated().mean() * n_rows))
    if n_duplicates >= MIN_DUPLICATE_FRACTION * n_rows:
        parameters = {
            "n_duplicates": int(n_duplicates),
            "n_rows": n_rows,
            "is_estimated": bool(dataset.duplicates.is_estimated),
        }
        yield Finding("copied_rows", (), parameters)


def iter_class_findings(
    dataset: Dataset, options: Options, target_columns: Sequence[Hashable]
) -> Iterator[Finding]:
    """Yield the `tiny_class` and `imbalance` findings."""
    if dataset.options.is_regression:
        return
    target, columns = dataset.target, tuple(target_columns)
    is_tiny = _count_by_class(dataset, None) < MIN_ROWS_TO_DISCLOSE
    if labels := target.classes[is_tiny].tolist():
        yield Finding(
            "tiny_class", columns, {"labels": labels, "is_multilabel": target.is_multilabel}
        )
    rare_index = _find_rare_class(dataset)
    if rare_index is None:
        return
    class_weights = _count_by_class(dataset, dataset.weights)
    parameters = {
        "label": target.classes.tolist()[rare_index],
        "fraction": float(class_weights[rare_index] / class_weights.sum()),
        "is_weighted": options.sample_weight is not None,
    }
    has_decision_options = (
        bool(options.balance or options.priors or options.threshold) or options.costs is not None
    )
    suggested_option = None if has_decision_options else ("balance", True)
    yield Finding("imbalance", columns, parameters, suggested_option)


def iter_holdout_findings(
    dataset: Dataset, holdout: HoldoutSet, target_columns: list[Hashable]
) -> Iterator[Finding]:
    """Yield the findings that make the scores on a `test` frame optimistically biased."""
    features, values = dataset.schema.features, list(dataset.batch.values.values())
    test_hashes = hash_feature_rows(holdout.batch)
    matched_indices = np.flatnonzero(dataset.contains_row_hashes(test_hashes))
    match_probabilities = estimate_row_probabilities(
        features, list(holdout.batch.values.values()), matched_indices, reference_values=values
    )
    n_duplicates = np.count_nonzero(
        dataset.n_labeled_rows * match_probabilities < MAX_CHANCE_MATCHES
    )
    if n_duplicates >= MIN_DUPLICATE_FRACTION * len(test_hashes):
        parameters = {"n_overlapping": int(n_duplicates), "n_rows": len(test_hashes)}
        yield Finding("test_overlap", (), parameters)
    if holdout.n_unscored_rows:
        parameters = {"n_unscored": holdout.n_unscored_rows, "n_rows": holdout.n_input_rows}
        yield Finding("unscored_test_rows", tuple(target_columns), parameters)


def iter_group_overlap_findings(
    key: GroupKey | None, rows: pd.DataFrame, holdout: HoldoutSet
) -> Iterator[Finding]:
    """Yield a finding if groups in the `test` frame also occur in the training rows."""
    frame = add_index_columns(holdout.frame.iloc[holdout.row_indices])
    rows = add_index_columns(rows)
    # No key is detected if each group has one training row, so fall back on the column name.
    key = key or next(
        (GroupKey((column,)) for column in rows if _is_named_group_column(column, rows)), None
    )
    if key and all(name in frame.columns for name in key.columns):
        test_hashes = key.hash_rows(frame)
        n_overlapping = np.count_nonzero(
            np.isin(test_hashes, key.hash_rows(rows)) & (test_hashes != MISSING_KEY_HASH)
        )
        if n_overlapping >= MIN_DUPLICATE_FRACTION * len(test_hashes):
            parameters = {"n_overlapping": int(n_overlapping), "n_rows": len(test_hashes)}
            yield Finding("test_overlap", key.columns, parameters)


def _is_named_group_column(name: Hashable, rows: pd.DataFrame) -> bool:
    is_group = ColumnNameHint.from_name(name).is_group
    return is_group and rows[name].astype(str).nunique() >= HIGH_GROUP_COUNT


def find_headline_rare_class(dataset: Dataset) -> int | None:
    """Return the rare class for the report's headline, if a dominant class inflates accuracy."""
    class_weights = _count_by_class(dataset, dataset.weights)
    return (
        _find_rare_class(dataset)
        if class_weights.max() >= DOMINANT_CLASS_FRACTION * class_weights.sum()
        else None
    )


def _find_rare_class(dataset: Dataset) -> int | None:
    """Return the smallest class with enough rows to score, if it is rare."""
    if dataset.target.is_multilabel or dataset.options.is_regression:
        return None
    class_weights = _count_by_class(dataset, dataset.weights)
    scorable_classes = np.flatnonzero(_count_by_class(dataset, None) >= MIN_ROWS_TO_DISCLOSE)
    if len(scorable_classes) < 2:
        return None
    rarest_index = int(scorable_classes[class_weights[scorable_classes].argmin()])
    return (
        rarest_index
        if class_weights[rarest_index] / class_weights.sum()
        < RARE_CLASS_FRACTION * 2 / len(scorable_classes)
        else None
    )


def iter_collinearity_findings(groups: Sequence[tuple[Hashable, ...]]) -> Iterator[Finding]:
    """Yield one finding per group of collinear columns, each sorted by descending importance."""
    for names in groups[:MAX_COLLINEARITY_FINDINGS]:
        yield Finding("twin_columns", names, {"is_exact": False}, ("ignore", list(names[1:])))


def _count_by_class(dataset: Dataset, weights: Array | None) -> Array:
    if dataset.target.is_multilabel:
        return dataset.labels.sum(axis=0)
    return np.bincount(dataset.labels, weights, len(dataset.target.classes))
