"""The first page's text in the `report_language`, limited to what fits one sheet."""

from dataclasses import dataclass, replace

from nbmagic import formatting
from nbmagic.report.context import ReportContext
from nbmagic.report.overview import Overview
from nbmagic.report.overview.caveats import INVALIDATING_SEVERITY
from nbmagic.report.overview.claim import Claim
from nbmagic.report.overview.observed_rates import MIN_VALUE_BINS
from nbmagic.report.overview.top_features import build_top_features
from nbmagic.report.overview_text.figures import (
    OverviewFigure,
    render_performance_chart,
    render_top_features,
)
from nbmagic.report.overview_text.parameters import ClaimRenderer, has_few_trials
from nbmagic.report.reported_scores import ScoreInterval
from nbmagic.report.translation import ENGLISH

MAX_WORDS = 220  # In English, including numbers and chart labels.
MAX_COUNTED_NOTE_WORDS = 30  # Longer `notes` are shown whole, and displace no further claim.
MIN_FREE_WORDS = 15  # Enough for a second caveat. With less, the charts get fewer bars.
N_HEADING_WORDS = 10  # The headings in templates/report/sections/overview.html.
MAX_CAVEATS = 3
MAX_TITLE_LENGTH = 200


@dataclass(frozen=True)
class MetricTile:
    label: str
    value: str
    remark: str
    proportion: float
    is_baseline: bool


@dataclass(frozen=True)
class OverviewView:
    title: str
    notes: str
    headline: str
    population: str
    is_usable: bool
    metric_tiles: tuple[MetricTile, ...]
    top_features: tuple[OverviewFigure, ...]
    shared_caption: str  # Stated once, in place of equal captions on the top features.
    performance_chart: OverviewFigure | None
    actions: tuple[str, ...]
    caveats: tuple[str, ...]
    scope: tuple[str, ...]
    # In English, for the analyst's part: the caveats and scope details that do not fit.
    minor_caveats: tuple[str, ...]


def render_overview(context: ReportContext, overview: Overview) -> OverviewView:
    """Render `overview`. Every language omits the same claims, as English decides what fits."""
    english_renderer = ClaimRenderer(context, ENGLISH)
    optional_claims = _list_optional_claims(overview)
    omitted_claims = [*optional_claims, *(x.claim for x in overview.caveats[MAX_CAVEATS:])]

    def count_free_words(overview: Overview) -> int:
        return MAX_WORDS - _count_words(_render_view(english_renderer, overview, omitted_claims))

    if (n_free_words := count_free_words(overview)) < MIN_FREE_WORDS and overview.top_features:
        overview = replace(overview, top_features=build_top_features(context, MIN_VALUE_BINS))
        n_free_words = count_free_words(overview)
    for claim in optional_claims:
        if (n_words := len(english_renderer.render_claim(claim).split())) <= n_free_words:
            n_free_words -= n_words
            omitted_claims.remove(claim)
    return _render_view(ClaimRenderer(context, context.translator), overview, omitted_claims)


def _list_optional_claims(overview: Overview) -> list[Claim]:
    """Return the claims that may be omitted for space, the most important first."""
    caveats = [
        caveat.claim
        for caveat in overview.caveats[1:MAX_CAVEATS]
        if caveat.severity < INVALIDATING_SEVERITY
    ]
    return [*caveats[:1], *overview.scope_details, *overview.actions[1:], *caveats[1:]]


def _render_view(
    renderer: ClaimRenderer, overview: Overview, omitted_claims: list[Claim]
) -> OverviewView:
    context, chart = renderer.context, overview.performance_chart
    options, english_renderer = context.summary.options, ClaimRenderer(context, ENGLISH)
    caveats = [caveat.claim for caveat in overview.caveats]

    def render_claims(*claims: Claim) -> tuple[str, ...]:
        return tuple(renderer.render_claim(x) for x in claims if x not in omitted_claims)

    figures, shared_caption = render_top_features(renderer, overview.top_features), ""
    if len({figure.caption for figure in figures if figure.bars}) == 1:
        shared_caption = next(figure.caption for figure in figures if figure.bars)
        figures = tuple(replace(figure, caption="") for figure in figures)
    default_title = renderer.translator.gettext("Predicting %(target)s", target=context.target_name)
    return OverviewView(
        title=formatting.format_name(options.title or default_title, MAX_TITLE_LENGTH),
        notes="\n".join((options.notes or "").strip().splitlines()),
        headline=renderer.render_claim(overview.headline),
        population=renderer.render_claim(overview.population) if overview.population else "",
        is_usable=overview.is_usable,
        metric_tiles=tuple(_render_metric_tile(renderer, x) for x in overview.metric_tiles),
        top_features=figures,
        shared_caption=shared_caption,
        performance_chart=render_performance_chart(renderer, chart) if chart else None,
        actions=render_claims(*overview.actions),
        caveats=render_claims(*caveats),
        scope=render_claims(*overview.sample, *overview.scope_details),
        minor_caveats=tuple(
            english_renderer.render_claim(claim)
            for claim in (*caveats, *overview.scope_details)
            if claim in omitted_claims
        ),
    )


def _render_metric_tile(renderer: ClaimRenderer, claim: Claim) -> MetricTile:
    """Render a tile. A baseline's `score` is a plain number, and any other a `ScoreInterval`.

    A regression's `score` is an error; its other tiles have a `proportion` instead.
    """
    name, interval_name = "score", "interval"
    if "proportion" in claim.parameters:
        name, interval_name = "proportion", "proportion_interval"
    score, gettext = claim.parameters[name], renderer.translator.gettext
    label, value = renderer.render_claim(claim), renderer.format_parameter(name, score)
    full_scale, baseline_remark = 1.0, gettext("one fixed answer")
    if renderer.context.outcome.is_regression and name == "score":
        scores = renderer.context.reported_scores
        full_scale = max(scores.get_score("mae").value, scores.get_baseline_score()) or 1
        baseline_remark = gettext("always the average")
    if not isinstance(score, ScoreInterval):
        return MetricTile(label, value, baseline_remark, score / full_scale, is_baseline=True)
    remark = gettext(
        "likely %(interval)s", interval=renderer.format_parameter(interval_name, score)
    )
    if has_few_trials(score):
        remark = gettext("very few cases")
    return MetricTile(label, value, remark, score.value / full_scale, is_baseline=False)


def _count_words(view: OverviewView) -> int:
    texts = [view.title, view.headline, view.population, *view.actions, *view.caveats, *view.scope]
    texts += [view.shared_caption, *view.notes.split()[:MAX_COUNTED_NOTE_WORDS]]
    for tile in view.metric_tiles:
        texts += [tile.label, tile.value, tile.remark]
    for figure in filter(None, (*view.top_features, view.performance_chart)):
        texts += [figure.title, figure.caption, figure.sentence]
        texts += [text for bar in figure.bars for text in (bar.label, bar.value)]
        if chart := figure.chart:
            texts += [chart.x_title, *(label for _, label in chart.x_ticks + chart.y_ticks)]
    return N_HEADING_WORDS + len(" ".join(texts).split())
