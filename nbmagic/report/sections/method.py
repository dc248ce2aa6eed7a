"""The evaluation method, and the cell that reproduces the result."""

import platform
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from nbmagic.formatting import format_name, format_plural, quote_name
from nbmagic.report.cell_source import build_cell_source
from nbmagic.report.context import ReportContext

PACKAGES = ("nbmagic", "numpy", "pandas", "scipy", "scikit-learn")


class MethodView(NamedTuple):
    cv_description: str
    row_counts: tuple[tuple[str, int], ...]
    versions: str
    cell_source: str
    has_revealed_columns: bool


def build_method(context: ReportContext) -> MethodView:
    counts, summary = context.summary.row_counts, context.summary
    row_counts = (
        ("Input", counts.n_input),
        ("Labeled", counts.n_labeled),
        ("Training set of the final models", counts.n_train),
        ("Sample for their meta-learners", counts.n_sampled),
        ("Scored out of fold", counts.n_scored),
        ("Test set", counts.n_test),
    )
    return MethodView(
        cv_description=_describe_cross_validation(context),
        row_counts=tuple(item for item in row_counts if item[1]),
        versions=_format_versions(),
        cell_source=build_cell_source(summary.frame_name, summary.target, summary.options),
        has_revealed_columns=bool(summary.options.reveal),
    )


def _describe_cross_validation(context: ReportContext) -> str:
    counts = context.summary.row_counts
    options = context.summary.options
    diagnostics = context.summary.diagnostics
    if options.has_custom_splits:
        splitter_name = (
            "Your list" if isinstance(options.cv, tuple) else format_name(type(options.cv).__name__)
        )
        sentences = [f"{splitter_name} made {format_plural(counts.n_folds, 'split')} of the rows."]
    elif diagnostics.time_check and diagnostics.time_check.is_applied:
        sentences = [
            "The rows were put in the order of "
            f"{context.quote_columns([diagnostics.time_check.column])}, and "
            f"{format_plural(counts.n_folds, 'period')} were each predicted from the earlier ones."
        ]
    else:
        sentences = [
            f"Cross-validation used {counts.n_folds} folds, stratified by {context.outcome.noun}."
        ]
    if counts.n_scored_folds < counts.n_folds:
        sentences.append(f"The table is large, so scoring {counts.n_scored_folds} was enough.")
    sentences.append(
        "Each row was scored by models that had not seen it, and every choice that uses the "
        "target (distributions, smoothing, weights, interactions) was made without it."
    )
    if (group_check := diagnostics.group_check) and group_check.is_applied:
        sentences.append(
            f"Rows with the same {context.quote_columns([group_check.column])} stayed together."
        )
    if options.sample_weight is not None:
        sentences.append(f"Rows are weighted by {quote_name(options.sample_weight)}.")
    sentences.append(
        "Ranges are 95% confidence intervals. Models are compared by a paired test on the same "
        "rows, and are too close to call unless it shows a difference."
    )
    return " ".join(sentences)


@cache
def _format_versions() -> str:
    versions = [f"{package} {version(package)}" for package in PACKAGES]
    return ", ".join([*versions, f"Python {platform.python_version()}"])
