"""Feature importance, the strongest interactions and correlated features."""

from typing import NamedTuple

from nbmagic.report.context import ReportContext
from nbmagic.report.sections.interactions import HeatMap, build_heat_maps

MAX_IMPORTANCE_BARS = 10
MAX_INTERACTIONS = 5
MIN_INTERACTION_IMPORTANCE = 0.005  # Proportion of the total importance.


class ImportanceBar(NamedTuple):
    name: str
    importance: float
    length: float  # Fraction of the longest bar.


class FeatureImportanceView(NamedTuple):
    importances: tuple[ImportanceBar, ...]
    interactions: tuple[ImportanceBar, ...]
    heat_maps: tuple[HeatMap, ...]
    collinearities: tuple[str, ...]


def build_feature_importance(context: ReportContext) -> FeatureImportanceView:
    importances = [
        (context.get_column_name(name), importance)
        for name, importance in context.summary.nonzero_importance.items()
    ]
    if len(importances) > MAX_IMPORTANCE_BARS + 1:
        rest = importances[MAX_IMPORTANCE_BARS:]
        importances[MAX_IMPORTANCE_BARS:] = [
            (f"the other {len(rest):,} together", sum(importance for _, importance in rest))
        ]
    is_column_stacked = context.best_variant == "column_stacked"
    interaction_columns = [
        names
        for names, importance in context.summary.term_importances.items()
        if len(names) == 2 and importance >= MIN_INTERACTION_IMPORTANCE and is_column_stacked
    ][:MAX_INTERACTIONS]
    interactions = [
        (
            " × ".join(map(context.get_column_name, names)),
            context.summary.term_importances[names],
        )
        for names in interaction_columns
    ]
    return FeatureImportanceView(
        importances=_build_bars(importances, importances),
        interactions=_build_bars(interactions, importances + interactions),
        heat_maps=build_heat_maps(context, interaction_columns),
        collinearities=_describe_collinearity(context),
    )


def _build_bars(
    importances: list[tuple[str, float]], scale_items: list[tuple[str, float]]
) -> tuple[ImportanceBar, ...]:
    max_importance = max((importance for _, importance in scale_items), default=1)
    return tuple(
        ImportanceBar(name, importance, importance / max_importance)
        for name, importance in importances
    )


def _describe_collinearity(context: ReportContext) -> tuple[str, ...]:
    """Describe near-duplicate columns, then correlated important numeric columns."""
    duplicate_sets = [
        finding.columns
        for finding in context.summary.findings
        if finding.code == "twin_columns"
        and all(name in context.summary.importance for name in finding.columns)
    ]
    sentences = [
        f"{context.quote_columns(columns)} are nearly duplicates." for columns in duplicate_sets
    ]
    for first, second, correlation in context.summary.correlations:
        names = first, second
        if context.summary.nonzero_importance.keys() >= {*names} and not any(
            {*names} <= {*columns} for columns in duplicate_sets
        ):
            direction = "are correlated" if correlation > 0 else "are negatively correlated"
            sentences.append(
                f"{context.quote_columns(names)} {direction} (rank correlation {correlation:.2f})."
            )
    return tuple(sentences[:MAX_INTERACTIONS])
