"""Breakdowns of the out-of-fold predictions: per row, cumulative gains and per group."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.metrics.intervals import compute_ratio_interval
from nbmagic.metrics.scores import EvaluationSet
from nbmagic.model.outcome import Outcome
from nbmagic.model.terms import MISSING_LABEL
from nbmagic.model_selection.leaderboard import Prediction, ScoredPredictions
from nbmagic.parsing.values import UniqueValues, get_raw_values
from nbmagic.preprocessing.categories import merge_categories

GAINS_FRACTIONS = np.arange(1, 101) / 100
POOLED_GROUP_LABEL = "(other)"
MAX_GROUPS = 100  # Keeps the table readable and bounds the cost of scoring each group.
# Numeric and date columns with more unique values are binned by quantile.
MAX_UNBINNED_VALUES, N_QUANTILE_BINS = 12, 5


def average_proba_by_row(scored: ScoredPredictions, variant: str, outcome: Outcome) -> pd.DataFrame:
    """Return probabilities indexed by frame position, averaged over repeated splits.

    A regression has the columns `prediction` and `residual` instead.
    """
    if outcome.is_regression:
        y_pred = scored.predictions[variant].y_pred
        columns = {"prediction": y_pred, "residual": scored.evaluation_set.y_true - y_pred}
        return pd.DataFrame(columns).groupby(scored.row_indices).mean()
    proba = pd.DataFrame(scored.predictions[variant].proba, columns=outcome.class_index)
    return proba.groupby(scored.row_indices).mean()


def compute_gains(scored: ScoredPredictions, variant: str, outcome: Outcome) -> pd.DataFrame:
    """Return the cumulative gains table, interpolating linearly across tied probabilities."""
    positive_class, evaluation_set = outcome.get_ranking_class(), scored.evaluation_set
    proba = scored.predictions[variant].proba[:, positive_class]
    # The baseline's probabilities vary only between folds, so they carry no ranking.
    proba = np.full_like(proba, proba.mean()) if variant == "baseline" else proba
    negated_thresholds, threshold_indices = np.unique(-proba, return_inverse=True)
    weights = evaluation_set.weights / evaluation_set.weights.sum()
    cumulative_weight, cumulative_positives = (
        np.append(0, np.bincount(threshold_indices, row_weights).cumsum())
        for row_weights in (
            weights,
            weights * outcome.get_class_mask(evaluation_set.y_true, positive_class),
        )
    )
    captured_positives = np.interp(GAINS_FRACTIONS, cumulative_weight, cumulative_positives)
    total_positives = cumulative_positives[-1] or np.nan
    cutoff_indices = (
        cumulative_weight[1:]
        .searchsorted(GAINS_FRACTIONS - 1e-12)
        .clip(max=len(negated_thresholds) - 1)
    )
    return pd.DataFrame(
        {
            "found": captured_positives / total_positives,
            "precision": captured_positives / GAINS_FRACTIONS,
            "lift": captured_positives / GAINS_FRACTIONS / total_positives,
            "chance": -negated_thresholds[cutoff_indices],
        },
        pd.Index(GAINS_FRACTIONS, name="share"),
    )


def compute_group_scores(
    scored: ScoredPredictions, variant: str, outcome: Outcome, column: pd.Series, cluster_ids: Array
) -> pd.DataFrame:
    """Return one row of scores per group of `column`.

    `column` has one value per frame row; `cluster_ids` has one per scored row. The pooled
    group is omitted if it has too few clusters to disclose.
    """
    codes, values = _assign_groups(column.iloc[scored.row_indices], cluster_ids)
    full_set, prediction, records = scored.evaluation_set, scored.predictions[variant], []
    for code in range(len(values)):
        row_indices = np.flatnonzero(codes == code)
        if code and len(np.unique(cluster_ids[row_indices])) < MIN_ROWS_TO_DISCLOSE:
            del values[code]  # Only the pooled group, which is last, can be this small.
            break
        # Pool the folds: a small group has too few rows per fold for ranking metrics.
        evaluation_set = replace(full_set.select_rows(row_indices), folds=np.ones_like(row_indices))
        group_prediction = Prediction(prediction.proba[row_indices], prediction.y_pred[row_indices])
        record = {"rows": len(np.unique(scored.row_indices[row_indices]))} | replace(
            scored, evaluation_set=evaluation_set
        ).compute_scores(group_prediction)
        if outcome.is_regression:
            record["mean_predicted"] = evaluation_set.estimate_mean(group_prediction.y_pred).value
            record["mean_actual"] = evaluation_set.estimate_mean(evaluation_set.y_true).value
        if outcome.positive is not None:
            record |= _compute_positive_rates(evaluation_set, group_prediction.y_pred, outcome)
        records.append(record)
    table = pd.DataFrame(records, pd.Index(values, name=column.name, tupleize_cols=False))
    return _add_selection_ratios(table) if "predicted_positive" in table else table


def _compute_positive_rates(
    evaluation_set: EvaluationSet, y_pred: Array, outcome: Outcome
) -> dict[str, float]:
    """Return the base rate, and the selection and false positive rates with their intervals."""
    is_predicted, is_positive = (
        outcome.get_class_mask(labels, outcome.get_ranking_class())
        for labels in (y_pred, evaluation_set.y_true)
    )
    rates = {"positive": evaluation_set.estimate_mean(is_positive).value}
    for name, row_mask in (
        ("predicted_positive", np.ones_like(is_positive)),
        ("false_positive_rate", ~is_positive),
    ):
        values = np.nan, np.nan, np.nan
        if evaluation_set.weights[row_mask].any():
            subset = evaluation_set.select_rows(row_mask)
            estimate = subset.estimate_mean(is_predicted[row_mask])
            values = estimate.value, *subset.compute_interval(name, estimate)
        rates |= zip(list_interval_columns(name), values, strict=True)
    return rates


def list_interval_columns(metric: str) -> list[str]:
    return [metric, f"{metric}_low", f"{metric}_high"]


def _add_selection_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Add each group's selection rate relative to the highest; NaN if no row is selected."""
    rates = table[list_interval_columns("predicted_positive")].to_numpy()
    ratios = np.full_like(rates, np.nan)
    reference_index = np.nan_to_num(rates[:, 0]).argmax()
    if (reference := rates[reference_index])[0] > 0:
        ratios[:] = [(x[0] / reference[0], *compute_ratio_interval(x, reference)) for x in rates]
        ratios[reference_index] = 1
    table[list_interval_columns("selection_ratio")] = ratios
    return table


def _assign_groups(column: pd.Series, cluster_ids: Array) -> tuple[Array, list[Any]]:
    """Return each row's group code and the group labels, pooling groups with few clusters."""
    if column.dtype.kind in "iufM" and column.nunique() > MAX_UNBINNED_VALUES:
        codes, values = _bin_by_quantile(column)
    else:
        unique_values = UniqueValues.from_values(get_raw_values(column))
        grouping = merge_categories(unique_values.values, unique_values.count_rows())
        codes = unique_values.broadcast_to_rows(grouping.codes, -1)
        values = list(grouping.representatives)
    codes, values = np.where(codes < 0, len(values), codes), [*values, MISSING_LABEL]
    code_per_cluster = np.unique(cluster_ids * len(values) + codes) % len(values)
    cluster_counts = np.bincount(code_per_cluster, minlength=len(values))
    retained_codes = np.sort(np.argsort(-cluster_counts, kind="stable")[:MAX_GROUPS])
    retained_codes = retained_codes[cluster_counts[retained_codes] >= MIN_ROWS_TO_DISCLOSE]
    code_map = np.full(len(values), len(retained_codes))
    code_map[retained_codes] = np.arange(len(retained_codes))
    codes = code_map[codes]
    return codes, [values[code] for code in retained_codes] + [POOLED_GROUP_LABEL] * int(
        codes.max() == len(retained_codes)
    )


def _bin_by_quantile(column: pd.Series) -> tuple[Array, list[Any]]:
    """Return quantile bin codes and labels.

    The outer bins are open, since an extreme value can identify a person.
    """
    edges = column.quantile(np.arange(1, N_QUANTILE_BINS) / N_QUANTILE_BINS, interpolation="higher")
    if column.dtype.kind == "M":
        edges = edges.dt.normalize().drop_duplicates()
        edge_labels = edges.dt.strftime("%Y-%m-%d").tolist()
    else:
        edges = edges[np.isfinite(edges)].map("{:.4g}".format).astype(float).drop_duplicates()
        edge_labels = [f"{edge:.12g}" for edge in edges]
    if not edge_labels:
        return np.full(len(column), -1), []
    codes = np.sum([(column >= edge).fillna(False).to_numpy(bool) for edge in edges], axis=0)
    inner_labels = [f"{start} to under {end}" for start, end in pairwise(edge_labels)]
    bin_labels = [f"under {edge_labels[0]}", *inner_labels, f"{edge_labels[-1]} and up"]
    return np.where(column.isna(), -1, codes), bin_labels
