"""Report fragments for the panel. Each has a root element and needs `render_styles()` once."""

from collections.abc import Hashable

from nbmagic import formatting
from nbmagic.exceptions import make_unknown_name_error
from nbmagic.model_selection.leaderboard import Prediction
from nbmagic.report.context import ReportContext
from nbmagic.report.overview.performance import build_headline, build_population
from nbmagic.report.overview_text.parameters import ClaimRenderer
from nbmagic.report.sections.classification import build_classification
from nbmagic.report.sections.distributions import build_column_card
from nbmagic.report.sections.residuals import build_residuals
from nbmagic.report.sections.scorecard import build_scorecard_view
from nbmagic.report.templating import ROOT_CLASS, render_template
from nbmagic.summary.summary import Summary

__all__ = [
    "ROOT_CLASS",
    "get_class_names",
    "get_headline",
    "render_column",
    "render_scorecard",
    "render_styles",
    "render_variant",
]


def render_styles() -> str:
    """Render a style element scoped to `ROOT_CLASS`."""
    return render_template("report/styles.html")


def get_headline(summary: Summary) -> str:
    """Return the report's headline as unescaped plain text."""
    context = ReportContext(summary)
    claims = filter(None, (build_headline(context), build_population(context)))
    renderer = ClaimRenderer(context, context.translator)
    return formatting.replace_unprintable(" ".join(map(renderer.render_claim, claims)))


def get_class_names(summary: Summary) -> list[str]:
    """Return the display name of each class as plain text."""
    return [
        formatting.replace_unprintable(class_.name) for class_ in ReportContext(summary).classes
    ]


def render_column(summary: Summary, name: Hashable) -> str:
    """Render a column's histogram, fitted distribution and Q-Q plot."""
    context = ReportContext(summary)
    if name not in context.summary.encoders:
        raise make_unknown_name_error("column", name, context.summary.encoders)
    return _render_fragment("render_column_card", build_column_card(context, name))


def render_scorecard(summary: Summary) -> str:
    """Render the report's scorecard section, or return "" if it has none."""
    context = ReportContext(summary)
    if not (scorecard := build_scorecard_view(context)):
        return ""
    page = {
        "scorecard": scorecard,
        "positive_class_phrase": context.classes[summary.outcome.get_ranking_class()].phrase,
        "best_variant": summary.best,
    }
    return render_template("report/scorecard_fragment.html", page=page)


def render_variant(
    summary: Summary,
    name: str,
    prediction: Prediction | None = None,
    *,
    include_curves: bool = True,
) -> str:
    """Render the scores, and the confusion matrix or residuals, of a variant or `prediction`."""
    predictions = summary.cv_predictions.predictions
    if prediction is None and name not in predictions:
        raise make_unknown_name_error("variant", name, predictions)
    if summary.outcome.is_regression:
        residuals = build_residuals(
            ReportContext(summary), name, summary.cv_predictions, prediction
        )
        return _render_fragment("render_residuals", residuals)
    view = build_classification(
        ReportContext(summary),
        name,
        summary.cv_predictions,
        prediction,
        include_curves=include_curves,
    )
    return _render_fragment("render_variant", view)


def _render_fragment(macro: str, view: object) -> str:
    return render_template("report/fragment.html", macro=macro, view=view)
