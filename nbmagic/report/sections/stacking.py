"""How the naive Bayes families are combined, with the fitted weights and ablation scores."""

from typing import NamedTuple

import numpy as np

from nbmagic import formatting
from nbmagic.model.heads import MixtureHead, StackingHead
from nbmagic.report.context import ReportContext
from nbmagic.report.sections.interactions import MAX_OPACITY
from nbmagic.report.sections.leaderboard import (
    METRIC_NAMES,
    format_metric_name,
    format_metric_value,
    select_display_metric,
)

# A family is redundant below this fraction of the stack's loss reduction over the baseline.
MIN_RELATIVE_GAIN = 0.03
MAX_FULL_MATRIX_CLASSES = 4  # With more classes, only the diagonal coefficients are shown.


class FamilyRow(NamedTuple):
    name: str
    n_columns: str
    columns: str
    standalone_score: str
    weight: float
    ablated_scores: tuple[str, ...]  # Of `StackingView.ablation_metrics`.
    is_redundant: bool


class CoefficientHeatMap(NamedTuple):
    family: str  # Empty if the columns are families; else they are this family's input classes.
    headings: tuple[str, ...]
    # Per output class, its name and cells. Each cell is (text, opacity, whether it is positive).
    rows: tuple[tuple[str, list[tuple[str, float, bool]]], ...]


class StackingView(NamedTuple):
    metric: str
    families: tuple[FamilyRow, ...]
    stacked_score: str
    averaged_score: str
    baseline_score: str
    ablation_metrics: tuple[str, ...]
    unablated_scores: tuple[str, ...]
    n_rows: int
    coefficients: tuple[CoefficientHeatMap, ...]
    redundancy_text: str
    averaged_comparison: str
    column_stacked_comparison: str
    recommended_score: str  # Empty unless another variant is recommended.


def build_stacking(context: ReportContext) -> StackingView | None:
    if "stacked" not in context.summary.models:
        return None
    metric, variants = select_display_metric(context), context.summary.leaderboard.index
    families = tuple(
        _build_family_row(context, name, metric) for name in context.summary.family_ablations
    )
    redundant_names = [family.name for family in families if family.is_redundant]
    ablation_metrics = _list_ablation_metrics(context)
    if not context.cv_predictions.is_significantly_better(
        "stacked", "baseline", ablation_metrics[-1]
    ):
        verdict = "Stacked together, the families are not significantly better than the baseline."
    elif len(redundant_names) == len(families):
        verdict = "No one family is needed: take any one away, and the others make up for it."
    elif redundant_names:
        is_singular = len(redundant_names) == 1
        verdict = (
            f"Of the families, {formatting.join_items(redundant_names)} "
            f"add{'s' * is_singular} little: without "
            f"{'it' if is_singular else 'any one of them'}, stacked scores about the same."
        )
    else:
        verdict = "Every family contributes." if len(families) > 1 else ""
    return StackingView(
        metric=format_metric_name(metric),
        families=families,
        stacked_score=_format_score(context, "stacked", metric),
        averaged_score=_format_score(context, "averaged", metric) if "averaged" in variants else "",
        baseline_score=_format_score(context, "baseline", metric),
        ablation_metrics=tuple(METRIC_NAMES[name] for name in ablation_metrics),
        unablated_scores=tuple(
            _format_score(context, "stacked", name) for name in ablation_metrics
        ),
        n_rows=context.summary.row_counts.n_sampled,
        coefficients=_build_coefficient_heat_maps(context),
        redundancy_text=verdict,
        averaged_comparison=_describe_averaged_comparison(context, families),
        column_stacked_comparison=_describe_column_stacked_comparison(context),
        recommended_score=""
        if context.best_variant in ("stacked", "baseline")
        else _format_score(context, context.best_variant, metric),
    )


def _list_ablation_metrics(context: ReportContext) -> tuple[str, str]:
    """Return the most interpretable metric, and the loss that the meta-learner minimizes."""
    return ("mae", "rmse") if context.outcome.is_regression else ("accuracy", "log_loss")


def _format_score(context: ReportContext, variant: str, metric: str) -> str:
    summary = context.summary
    return format_metric_value(metric, summary.get_score(variant, metric), summary.target_profile)


def _build_family_row(context: ReportContext, name: str, metric: str) -> FamilyRow:
    ablated_scores, is_significant = context.summary.family_ablations[name]
    _, loss_metric = ablation_metrics = _list_ablation_metrics(context)
    loss = context.summary.get_score("stacked", loss_metric)
    total_gain = context.summary.get_score("baseline", loss_metric) - loss
    family_gain = ablated_scores[loss_metric] - loss
    encoders, weights = context.summary.get_variant_encoders(name), [1.0]
    if "weighted" in context.summary.models:
        mixtures = context.summary.models["weighted"].heads
        weights = [head.weights[name] for head in mixtures if isinstance(head, MixtureHead)]
        if context.outcome.is_regression:
            weights = [context.summary.compute_regression_weights("weighted")[name]]
    # The significance test uses the ranking metric, so it applies only if that is the loss.
    is_inconclusive = (
        not is_significant
        and context.summary.metric == loss_metric
        and family_gain < 5 * MIN_RELATIVE_GAIN * total_gain
    )
    return FamilyRow(
        name=name,
        n_columns=formatting.format_plural(len(encoders), "column"),
        columns=formatting.join_items(
            (context.get_column_name(encoder.name) for encoder in encoders), 3
        ),
        standalone_score=_format_score(context, name, metric),
        weight=float(np.mean(weights)),
        ablated_scores=tuple(
            format_metric_value(x, ablated_scores[x], context.summary.target_profile)
            for x in ablation_metrics
        ),
        is_redundant=is_inconclusive
        or total_gain <= 0
        or family_gain < MIN_RELATIVE_GAIN * total_gain,
    )


def _build_coefficient_heat_maps(context: ReportContext) -> tuple[CoefficientHeatMap, ...]:
    """Return one matrix per family, or one of classes by families. All share a color scale."""
    outcome, classes = context.outcome, context.curve_classes
    stacks = [x for x in context.summary.models["stacked"].heads if isinstance(x, StackingHead)]
    matrices, indices = stacks[0].coefficients, [class_.index for class_ in classes]
    headings, row_names = (
        tuple(matrices),
        tuple(x.name if len(classes) > 1 else x.legend_name for x in classes),
    )
    if outcome.is_regression:
        family_weights = context.summary.compute_regression_weights("stacked")
        tables, row_names = {"": np.array([[*family_weights.values()]])}, (context.target_name,)
    elif outcome.is_multilabel or outcome.is_binary:
        # Only the second class's probability is an input, and its log-odds weight is symmetric.
        heads = [stacks[index] for index in indices] if outcome.is_multilabel else stacks
        weights = [[x[1, 1] - x[0, 1] for x in head.coefficients.values()] for head in heads]
        tables = {"": np.array(weights)}
    elif len(context.classes) > MAX_FULL_MATRIX_CLASSES:
        tables = {"": np.transpose([matrix.diagonal()[indices] for matrix in matrices.values()])}
    else:
        tables, headings = matrices, row_names
    max_magnitude = max((abs(table).max(initial=0) for table in tables.values()), default=0) or 1

    def format_cell(value: float) -> tuple[str, float, bool]:
        opacity = round(MAX_OPACITY * abs(value) / max_magnitude, 2)
        return f"{value:+z.2f}".replace("-", "−"), opacity, value > 0

    return tuple(
        CoefficientHeatMap(
            family,
            headings,
            tuple(
                (name, [*map(format_cell, values)])
                for name, values in zip(row_names, table.tolist(), strict=True)
            ),
        )
        for family, table in tables.items()
    )


def _compare_variants(context: ReportContext, first: str, second: str) -> tuple[int, str]:
    """Return 1 if `first` is significantly better, -1 if worse, else 0, and both scores as text."""
    metric, beats = context.summary.metric, context.cv_predictions.is_significantly_better
    first_score, second_score = (_format_score(context, name, metric) for name in (first, second))
    sign = int(beats(first, second, metric)) - int(beats(second, first, metric))
    if "different" not in (context.summary.verdicts[first], context.summary.verdicts[second]):
        sign = 0  # Agree with the leaderboard, whose test corrects for multiple comparisons.
    return sign, f"{format_metric_name(metric)} {first_score} against {second_score}"


def _describe_averaged_comparison(context: ReportContext, families: tuple[FamilyRow, ...]) -> str:
    if "averaged" not in context.summary.leaderboard.index:
        return (
            "There is one family here, so there is no mean to beat. The meta-learner can only "
            "correct that family’s predictions."
        )
    sign, scores = _compare_variants(context, "stacked", "averaged")
    if sign < 0:
        return (
            f"Stacking did worse than the plain mean ({scores}). The meta-learner has weights to "
            "learn and the mean has none, and here learning them did not pay."
        )
    if sign == 0:
        return (
            f"Stacking and the plain mean are too close to call ({scores}). Weighing the families "
            "differently gains less than these rows can show."
        )
    redundant_names = [family.name for family in families if family.is_redundant]
    explanation = "Unlike the mean, the meta-learner can also recalibrate the predictions."
    if 0 < len(redundant_names) < len(families):
        explanation = (
            f"The mean gives {formatting.join_items(redundant_names)} an equal weight, "
            "which dilutes the rest; the meta-learner learns the weights."
        )
    is_log_loss = context.summary.metric == "log_loss"
    if is_log_loss and not context.cv_predictions.is_significantly_better(
        "stacked", "averaged", select_display_metric(context)
    ):
        return (
            f"Stacking gave better probabilities than the plain mean ({scores}), though not "
            f"significantly better predictions. {explanation}"
        )
    return f"Stacking beat the plain mean ({scores}). {explanation}"


def _describe_column_stacked_comparison(context: ReportContext) -> str:
    sign, scores = _compare_variants(context, "column_stacked", "stacked")
    verdicts = {1: "that beats stacked", 0: "that is too close to call", -1: "stacked does better"}
    heads = context.summary.models["column_stacked"].heads
    terms = (term for head in heads for family in head.families.values() for term in family.terms)
    n_interactions = len({term.columns for term in terms if len(term.columns) == 2})
    interaction_text = (
        f", and adds {formatting.format_plural(n_interactions, 'interaction')}"
        * bool(n_interactions)
    )
    return (
        "Stacking weights whole families. column_stacked gives each column its own "
        f"weight, which undoes double counting{interaction_text}. Here {verdicts[sign]} ({scores})."
    )
