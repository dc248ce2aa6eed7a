"""The claims and chart data of the first page. All scores come from `ReportedScores`."""

from dataclasses import dataclass

from nbmagic.report.context import ReportContext
from nbmagic.report.overview.actions import build_actions
from nbmagic.report.overview.caveats import Caveat, build_caveats
from nbmagic.report.overview.claim import Claim
from nbmagic.report.overview.performance import (
    PerformanceChart,
    build_headline,
    build_metric_tiles,
    build_performance_chart,
    build_population,
)
from nbmagic.report.overview.scope import build_sample_claims, build_scope_details
from nbmagic.report.overview.top_features import TopFeature, build_top_features


@dataclass(frozen=True)
class Overview:
    headline: Claim
    population: Claim | None  # The rows that the scores refer to, unless they are out-of-fold.
    is_usable: bool  # The model has skill, and is not less accurate than the baseline.
    metric_tiles: tuple[Claim, ...]
    top_features: tuple[TopFeature, ...]
    performance_chart: PerformanceChart | None
    actions: tuple[Claim, ...]
    caveats: tuple[Caveat, ...]  # In descending order of severity.
    sample: tuple[Claim, ...]
    scope_details: tuple[Claim, ...]  # In descending order of importance.


def build_overview(context: ReportContext) -> Overview:
    headline = build_headline(context)
    is_usable = context.reported_scores.has_skill and headline.code != "below_baseline"
    return Overview(
        headline=headline,
        population=build_population(context),
        is_usable=is_usable,
        metric_tiles=tuple(build_metric_tiles(context)),
        top_features=build_top_features(context) if context.is_explainable else (),
        performance_chart=build_performance_chart(context) if is_usable else None,
        actions=tuple(build_actions(context, is_usable)),
        caveats=build_caveats(context),
        sample=tuple(build_sample_claims(context)),
        scope_details=tuple(build_scope_details(context)),
    )
