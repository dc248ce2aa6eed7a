"""The recommended model's scores for each value of the `by` columns."""

from collections.abc import Callable, Hashable
from itertools import permutations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nbmagic import formatting
from nbmagic.metrics.differences import SIGNIFICANCE_LEVEL
from nbmagic.metrics.intervals import Z_SCORE_95
from nbmagic.model_selection.breakdowns import list_interval_columns
from nbmagic.report.context import ReportContext
from nbmagic.report.reported_scores import ScoreInterval
from nbmagic.report.sections.leaderboard import format_metric_heading

MAX_LISTED_GROUPS = 30
MIN_COMPARED_ROWS = 30  # A smaller group is often the best or worst through sampling error alone.
FAIRNESS_HEADINGS = {
    "predicted_positive": "Selection rate",
    "selection_ratio": "Selection ratio",
    "false_positive_rate": "False positive rate",
}
MEAN_HEADINGS = {"mean_actual": "Mean actual", "mean_predicted": "Mean predicted"}
# A disparity is large if the rates differ by this much, and their ratio fails the four-fifths rule.
MIN_RATE_DIFFERENCE, MAX_RATE_RATIO = 0.05, 0.8


class GroupScores(NamedTuple):
    name: str
    n_rows: int
    score: ScoreInterval
    secondary_scores: tuple[float, ...]
    base_rate: float | None  # None without a positive class.
    fairness_rates: dict[str, ScoreInterval]  # By the keys of FAIRNESS_HEADINGS.


class RateDisparity(NamedTuple):
    column: Hashable
    high_group: str
    high_rate: float
    low_group: str
    low_rate: float


class BreakdownView(NamedTuple):
    column: str
    headings: tuple[str, ...]  # The main metric, followed by the secondary metrics.
    formatters: tuple[Callable[[float], str], ...]  # One per heading.
    groups: tuple[GroupScores, ...]
    note: str
    fairness_headings: tuple[str, ...]  # Empty without a positive class.


def build_breakdowns(context: ReportContext) -> tuple[BreakdownView, ...]:
    return tuple(_build_breakdown(context, name) for name in context.summary.scores_by_group)


def find_extreme_groups(context: ReportContext) -> tuple[Hashable, GroupScores, GroupScores] | None:
    """Return the column whose groups differ most, with its worst and best group."""
    candidates, is_error = [], context.outcome.is_regression
    for name in context.summary.scores_by_group:
        groups = [
            group
            for group in _build_group_scores(context, name)
            if group.n_rows >= MIN_COMPARED_ROWS
        ]
        groups.sort(key=lambda group: group.score.value)
        candidates += [(name, groups[0], groups[-1])] if len(groups) > 1 else []
    if not candidates:
        return None
    name, lowest, highest = max(candidates, key=lambda x: x[2].score.low - x[1].score.high)
    return (name, highest, lowest) if is_error else (name, lowest, highest)


def find_rate_disparity(context: ReportContext, rate_name: str) -> RateDisparity | None:
    """Return the largest difference in `rate_name` that is large and significant, if any.

    The test combines two groups' interval half-widths, with a Bonferroni correction for all pairs.
    """
    pairs = [
        (column, *pair)
        for column in context.summary.scores_by_group
        for pair in permutations(
            (
                group
                for group in _build_group_scores(context, column)
                if group.n_rows >= MIN_COMPARED_ROWS and group.fairness_rates
            ),
            2,
        )
    ]
    critical_value = -NormalDist().inv_cdf(2 * SIGNIFICANCE_LEVEL / max(len(pairs), 2))
    disparities = []
    for column, high_group, low_group in pairs:
        high, low = high_group.fairness_rates[rate_name], low_group.fairness_rates[rate_name]
        standard_error = np.hypot(high.value - high.low, low.high - low.value) / Z_SCORE_95
        min_difference = max(MIN_RATE_DIFFERENCE, critical_value * standard_error)
        if high.value - low.value > min_difference and low.value < MAX_RATE_RATIO * high.value:
            disparities.append(
                RateDisparity(column, high_group.name, high.value, low_group.name, low.value)
            )
    return max(disparities, key=lambda x: x.high_rate - x.low_rate, default=None)


def _get_secondary_metrics(context: ReportContext, name: Hashable) -> list[str]:
    metrics: tuple[str, ...] = ("recall", "precision", "within_one", "roc_auc")
    if target := context.summary.target_profile:
        metrics = ("rmse",) if target.is_hidden else ("rmse", *MEAN_HEADINGS)
    return [metric for metric in metrics if metric in context.summary.scores_by_group[name]]


def _build_group_scores(context: ReportContext, name: Hashable) -> list[GroupScores]:
    table, metric = context.summary.scores_by_group[name], context.reported_scores.main_metric
    values = zip(table.index, context.summary.disclosure.is_group_name_visible[name], strict=True)
    names = formatting.format_unique_names(
        value if is_public else context.translator.gettext("Hidden group %(number)s", number=number)
        for number, (value, is_public) in enumerate(values, 1)
    )
    secondary_metrics = _get_secondary_metrics(context, name)
    return [
        GroupScores(
            name=group_name,
            n_rows=int(record["rows"]),
            score=ScoreInterval(*(record[x] for x in list_interval_columns(metric))),
            secondary_scores=tuple(record[x] for x in secondary_metrics),
            base_rate=record.get("positive"),
            fairness_rates={
                rate_name: ScoreInterval(*(record[x] for x in list_interval_columns(rate_name)))
                for rate_name in FAIRNESS_HEADINGS
                if rate_name in record
            },
        )
        for group_name, record in zip(names, table.to_dict("records"), strict=True)
    ]


def _build_breakdown(context: ReportContext, name: Hashable) -> BreakdownView:
    groups, notes = _build_group_scores(context, name), []
    largest = sorted(groups, key=lambda group: -group.n_rows)[:MAX_LISTED_GROUPS]
    if len(largest) < len(groups):
        notes.append(f"These are the {MAX_LISTED_GROUPS} largest of {len(groups)} groups.")
    if not all(context.summary.disclosure.is_group_name_visible[name]):
        notes.append("Values that could name a person are numbered instead.")
    metrics = (context.reported_scores.main_metric, *_get_secondary_metrics(context, name))
    formatters: list[Callable[[float], str]] = [formatting.format_percent] * len(metrics)
    if target := context.summary.target_profile:
        formatters = [
            target.format_value if x in MEAN_HEADINGS else target.format_difference for x in metrics
        ]
    return BreakdownView(
        column=context.get_column_name(name),
        headings=tuple(
            MEAN_HEADINGS.get(x) or format_metric_heading(context.outcome, x) for x in metrics
        ),
        formatters=tuple(formatters),
        groups=tuple(group for group in groups if group in largest),
        note=" ".join(notes),
        fairness_headings=()
        if context.outcome.positive is None
        else (*FAIRNESS_HEADINGS.values(),),
    )
