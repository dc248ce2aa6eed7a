"""The leaderboard: each variant's score as a point with its confidence interval."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from nbmagic import formatting
from nbmagic.metrics.scores import BINARY_METRICS, LOWER_IS_BETTER, POSITIVE_CLASS_METRICS
from nbmagic.model.outcome import Outcome
from nbmagic.model_selection.leaderboard import to_score_rows
from nbmagic.options import FAMILIES, VARIANTS
from nbmagic.report.context import ReportContext
from nbmagic.summary.target_profile import TargetProfile

VARIANT_DESCRIPTIONS = {
    "baseline": "Ignores the features, and uses only the class priors.",
    "gaussian": "Gaussian naive Bayes, on the continuous columns.",
    "bernoulli": "Bernoulli naive Bayes, on the binary columns.",
    "multinomial": "Multinomial naive Bayes, on the count columns.",
    "categorical": "Categorical naive Bayes, on the categorical columns.",
    "text": "Naive Bayes on the words of free text.",
    "joint": "One naive Bayes model, with the best-fitting distribution for each column.",
    "averaged": "The mean of the families’ probabilities.",
    "weighted": "A weighted mean of the families’ probabilities.",
    "stacked": "A meta-learner on the families’ probabilities.",
    "column_stacked": "A meta-learner on each column and interaction.",
}
REGRESSION_DESCRIPTIONS = {
    "baseline": "Ignores the features, and always predicts the mean.",
    "averaged": "The mean of the families’ predictions.",
    "weighted": "A weighted mean of the families’ predictions.",
    "stacked": "A meta-learner on the families’ predictions.",
}
REFERENCE_MODEL_DESCRIPTION = "A reference model, scored on the same rows."
METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "log_loss": "Log loss",
    "precision": "Precision",
    "recall": "Recall",
    "average_precision": "Average precision",
    "gini": "Gini",
    "ks": "KS",
    "brier": "Brier score",
    "cost": "Cost",
    "within_one": "Within one",
    "steps_off": "Steps off",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
}
METRIC_DESCRIPTIONS = {
    "accuracy": "how often it is right",
    "balanced_accuracy": "mean recall of the classes",
    "f1": "harmonic mean of precision and recall",
    "roc_auc": "how well it ranks cases; 0.5 is random",
    "log_loss": "error in its probabilities; lower is better",
    "precision": "predicted positives that are correct",
    "recall": "actual positives that are predicted",
    "average_precision": "how well it puts the positive cases first",
    "gini": "how well it ranks cases; 0 is random",
    "ks": "maximum separation of the two classes; 0 is random",
    "brier": "squared error in its probabilities; lower is better",
    "cost": "mean cost of a case; lower is better",
    "within_one": "how often it is at most one step off",
    "steps_off": "mean distance from the true class; lower is better",
    "mae": "mean absolute error; lower is better",
    "rmse": "root mean squared error; lower is better",
    "r2": "proportion of the variance explained",
}
TRACK_PADDING = 0.04
ERROR_DIGITS = 4  # Significant digits; with fewer, close models would print alike.


class ScoreMarker(NamedTuple):
    """A score on a track. Positions are fractions of the track, and better is to the right."""

    text: str
    interval: str
    position: float
    interval_start: float
    interval_width: float
    baseline_position: float


class LeaderboardRow(NamedTuple):
    name: str
    description: str
    input_columns: str
    badge: str  # "best", "tied" (equivalent or inconclusive) or "".
    markers: tuple[ScoreMarker, ...]


class LeaderboardView(NamedTuple):
    ranked_by: str
    tracks: tuple[tuple[str, str], ...]  # (metric name, description)
    rows: tuple[LeaderboardRow, ...]
    skipped_variants: tuple[tuple[str, str], ...]


class ScoreTableView(NamedTuple):
    metrics: tuple[str, ...]
    rows: tuple[tuple[str, list[float]], ...]
    formatters: tuple[Callable[[float], str], ...]  # One per metric.

    @classmethod
    def from_frame(cls, context: ReportContext, score_table: pd.DataFrame) -> "ScoreTableView":
        metrics = list(context.cv_predictions.metrics)
        rows = (
            (formatting.format_name(name), [scores[metric] for metric in metrics])
            for name, scores in to_score_rows(score_table).items()
        )
        target = context.summary.target_profile
        formatters = (
            partial(format_metric_value, x, target=target) if target else formatting.format_score
            for x in metrics
        )
        headings = (format_metric_heading(context.outcome, x) for x in metrics)
        return cls(tuple(headings), tuple(rows), tuple(formatters))


def select_display_metric(context: ReportContext) -> str:
    """Return the most interpretable metric that does not mislead on this target."""
    if context.outcome.is_multilabel or context.outcome.is_regression:
        return context.reported_scores.main_metric
    if context.summary.options.balance:
        return "balanced_accuracy"
    return "roc_auc" if context.rare_class else "accuracy"


def format_metric_heading(outcome: Outcome, metric: str) -> str:
    """Return the name of `metric`, with its averaging if that differs between metrics."""
    name = METRIC_NAMES[metric]
    if metric not in ("f1", *POSITIVE_CLASS_METRICS):
        return name
    if outcome.is_multilabel:
        return f"{name} (mean of rows)"
    return f"{name} (macro)" if metric == "f1" else f"{name} (positive class)"


def format_metric_name(metric: str) -> str:
    name = METRIC_NAMES[metric]
    return name if name.isupper() or metric in BINARY_METRICS else name.lower()


def format_metric_value(metric: str, value: float, target: TargetProfile | None = None) -> str:
    """Format `value`; an error of the numeric `target` gets its units."""
    if target and metric in LOWER_IS_BETTER:
        return target.format_difference(value, ERROR_DIGITS)
    unitless_metrics = (
        *LOWER_IS_BETTER,
        *BINARY_METRICS,
        "roc_auc",
        "f1",
        "r2",
        "average_precision",
    )
    if metric in unitless_metrics or np.isnan(value):
        return formatting.format_score(value)
    return f"{min(value, 0.999) if value < 1 - 1e-12 else 1:.1%}"


def build_leaderboard(context: ReportContext) -> LeaderboardView:
    metric, verdicts = context.summary.metric, context.summary.verdicts
    metrics = list(dict.fromkeys([select_display_metric(context), metric]))
    tracks = [_build_markers(context, metric) for metric in metrics]
    has_single_winner = sum(verdict != "different" for verdict in verdicts.values()) == 1
    descriptions = VARIANT_DESCRIPTIONS | (
        REGRESSION_DESCRIPTIONS if context.outcome.is_regression else {}
    )
    if (rule := context.summary.models["baseline"].decision_rule).costs is not None:
        phrase = next(x.phrase for x in context.classes if x.index == rule.constant_class)
        descriptions["baseline"] = f"Always predicts {phrase}: the constant of least cost."
    rows = [
        LeaderboardRow(
            name=formatting.format_name(name),
            description=descriptions.get(name, REFERENCE_MODEL_DESCRIPTION),
            input_columns=_describe_input_columns(context, name),
            badge="best"
            if name == context.best_variant
            else "tied"
            if verdict != "different" and not has_single_winner
            else "",
            markers=tuple(track[name] for track in tracks),
        )
        for name, verdict in verdicts.items()
    ]
    return LeaderboardView(
        ranked_by=format_metric_name(metric),
        tracks=tuple(
            (format_metric_heading(context.outcome, metric), METRIC_DESCRIPTIONS[metric])
            for metric in metrics
        ),
        rows=tuple(rows),
        skipped_variants=_group_skipped_variants(context),
    )


def find_winning_reference_model(context: ReportContext) -> str | None:
    top_model = context.summary.leaderboard.index[0]
    beats_baseline = top_model not in VARIANTS and context.cv_predictions.is_significantly_better(
        top_model, "baseline", context.summary.metric
    )
    return top_model if beats_baseline else None


def describe_recommendation(context: ReportContext) -> str:
    score_table, metric = context.summary.leaderboard, format_metric_name(context.summary.metric)
    if not context.summary.beats_baseline:
        if context.cv_predictions.skill_verdict == "inconclusive":
            return "These rows cannot show whether any variant has skill, so none is recommended."
        return "No variant shows significant skill, so none is recommended."
    text = f"Use {context.best_variant}."
    verdicts = context.summary.verdicts
    contenders = [name for name, verdict in verdicts.items() if verdict != "different"]
    if "baseline" in contenders:
        return f"{text} It has skill, but on {metric} no significant gain over the baseline."
    if context.best_variant not in contenders:
        top_model = formatting.format_name(score_table.index[0])
        return f"{text} It is the pick of the naive Bayes models, but {top_model} scored better."
    if not (
        other_names := [
            formatting.format_name(name) for name in contenders if name != context.best_variant
        ]
    ):
        return f"{text} On {metric}, it is significantly ahead of every other model."
    return (
        f"{text} On {metric}, it is too close to call against {formatting.join_items(other_names)}."
    )


def _group_skipped_variants(context: ReportContext) -> tuple[tuple[str, str], ...]:
    variants_by_reason: dict[str, list[str]] = {}
    encoders = context.summary.encoders.values()
    families = {feature.family for encoder in encoders for feature in encoder.features}
    for name, reason in context.summary.absent.items():
        has_no_columns = name in FAMILIES and name not in families
        generic_reason = "the table has no such columns" if has_no_columns else reason
        variants_by_reason.setdefault(generic_reason, []).append(name)
    return tuple(
        (formatting.join_items(names), reason) for reason, names in variants_by_reason.items()
    )


def _describe_input_columns(context: ReportContext, variant: str) -> str:
    encoders = context.summary.get_variant_encoders(variant)
    if not encoders or variant not in VARIANTS:
        return ""
    if variant in FAMILIES or len(encoders) == 1:
        names = (context.get_column_name(encoder.name) for encoder in encoders)
        return f"Uses {formatting.join_items(names, 5)}."
    all_columns = "both columns" if len(encoders) == 2 else f"all {len(encoders):,} columns"
    if variant != context.best_variant:  # Only the recommended variant has importances.
        return f"Fitted on {all_columns}."
    if (n_used_columns := len(context.summary.nonzero_importance)) < len(encoders):
        return f"Uses {n_used_columns:,} of the {len(encoders):,} columns."
    return f"Uses {all_columns}."


def _build_markers(context: ReportContext, metric: str) -> dict[str, ScoreMarker]:
    rows, target = context.summary.score_rows, context.summary.target_profile
    values = np.array([[x[metric], x[f"{metric}_low"], x[f"{metric}_high"]] for x in rows.values()])
    oriented_scores = np.nan_to_num(-values if metric in LOWER_IS_BETTER else values, nan=0.5)
    # Limit the range, so that one very wide interval does not compress all the markers.
    low = max(
        oriented_scores.min(), oriented_scores[:, 0].min() - max(np.ptp(oriented_scores[:, 0]), 0.5)
    )
    positions = ((oriented_scores - low) / (oriented_scores.max() - low or 1)).clip(0, 1)
    positions = TRACK_PADDING + positions * (1 - 2 * TRACK_PADDING)
    baseline_position = positions[list(rows).index("baseline"), 0]
    return {
        name: ScoreMarker(
            text=format_metric_value(metric, value, target),
            interval=" to ".join(
                format_metric_value(metric, bound, target) for bound in (lower, upper)
            ),
            position=row_positions[0],
            interval_start=min(row_positions),
            interval_width=max(row_positions) - min(row_positions),
            baseline_position=baseline_position,
        )
        for name, (value, lower, upper), row_positions in zip(
            rows, values.tolist(), positions.tolist(), strict=True
        )
    }
