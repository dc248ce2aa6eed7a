"""View data for the complete report."""

from typing import NamedTuple

from nbmagic import formatting
from nbmagic.parallel import limit_blas_threads
from nbmagic.report.context import ReportContext
from nbmagic.report.overview import build_overview
from nbmagic.report.overview_text import OverviewView, render_overview
from nbmagic.report.sections.bayes_example import BayesExample, build_bayes_example
from nbmagic.report.sections.calculator import CalculatorView, build_calculator
from nbmagic.report.sections.calibration import CalibrationView, build_calibration
from nbmagic.report.sections.classification import (
    ClassificationView,
    build_classification,
    describe_classification,
)
from nbmagic.report.sections.data_checks import DataChecksView, build_data_checks
from nbmagic.report.sections.distributions import DistributionsView, build_distributions
from nbmagic.report.sections.feature_importance import (
    FeatureImportanceView,
    build_feature_importance,
)
from nbmagic.report.sections.gains import GainsView, build_gains
from nbmagic.report.sections.groups import BreakdownView, build_breakdowns
from nbmagic.report.sections.leaderboard import (
    LeaderboardView,
    ScoreTableView,
    build_leaderboard,
    describe_recommendation,
)
from nbmagic.report.sections.method import MethodView, build_method
from nbmagic.report.sections.partial_dependence import (
    PartialDependenceView,
    build_partial_dependence,
)
from nbmagic.report.sections.residuals import (
    CoverageView,
    ResidualsView,
    build_coverage,
    build_residuals,
)
from nbmagic.report.sections.scorecard import ScorecardView, build_scorecard_view
from nbmagic.report.sections.stacking import StackingView, build_stacking
from nbmagic.report.sections.text import (
    SmoothingView,
    TopWordsView,
    build_smoothing,
    build_top_words,
)
from nbmagic.report.sections.worked_case import WorkedCase, build_worked_case
from nbmagic.report.what_if import WhatIfInputs
from nbmagic.summary.summary import Summary


class ReportView(NamedTuple):
    target: str
    subtitle: str
    best_variant: str
    class_noun: str
    positive_class_phrase: str  # Empty without a positive class.
    is_multilabel: bool
    is_regression: bool
    beats_baseline: bool
    prior_correction_text: str
    rows_note: str  # States which rows the recommended model's sections are computed on.
    plotted_classes_note: str
    overview: OverviewView
    data_checks: DataChecksView
    recommendation: str
    leaderboard: LeaderboardView
    classification: ClassificationView | None
    classification_remarks: list[str]
    gains: GainsView | None
    breakdowns: tuple[BreakdownView, ...]
    calibration: CalibrationView | None
    residuals: ResidualsView | None
    coverage: CoverageView | None
    feature_importance: FeatureImportanceView | None
    partial_dependence: PartialDependenceView | None
    worked_case: WorkedCase | None
    top_words: tuple[TopWordsView, ...]
    bayes_example: BayesExample | None
    stacking: StackingView | None
    scorecard: ScorecardView | None
    calculator: CalculatorView | None
    distributions: DistributionsView
    smoothing: SmoothingView | None
    scores: ScoreTableView
    test_scores: ScoreTableView | None
    variants: tuple[ClassificationView | ResidualsView, ...]
    method: MethodView

    @classmethod
    def from_summary(cls, summary: Summary) -> "ReportView":
        with limit_blas_threads():
            return cls._from_context(ReportContext(summary))

    @classmethod
    def _from_context(cls, context: ReportContext) -> "ReportView":
        summary = context.summary
        reported_scores = context.reported_scores
        what_if = WhatIfInputs(context) if context.is_explainable else None
        is_regression, scored = context.outcome.is_regression, reported_scores.scored_predictions
        classification = residuals = None
        if is_regression:
            residuals = build_residuals(
                context, context.best_variant, scored, include_histogram=True
            )
        else:
            classification = build_classification(
                context, context.best_variant, scored, include_curves=False
            )
        build_variant = build_residuals if is_regression else build_classification
        size_texts = (
            formatting.format_plural(summary.row_counts.n_labeled, "row"),
            formatting.format_plural(len(summary.encoders), "column"),
            "numeric target"
            if is_regression
            else formatting.format_plural(
                len(context.classes), context.outcome.noun, context.outcome.plural_noun
            ),
        )
        positive = context.outcome.positive
        test_scores, rows_note = summary.test_scores, ""
        if reported_scores.is_test_set:
            rows_note = "This is on the test rows, where the model does worse than on the folds."
        elif summary.diagnostics.recent_change:
            rows_note = "This is over all the periods, and the latest one is worse."
        elif reported_scores.split_check:
            rows_note = "This is on your own folds, which are optimistically biased."
        return cls(
            target=context.target_name,
            subtitle=" · ".join(size_texts),
            best_variant=context.best_variant,
            class_noun=context.outcome.noun,
            positive_class_phrase="" if positive is None else context.classes[positive].phrase,
            is_multilabel=context.outcome.is_multilabel,
            is_regression=is_regression,
            beats_baseline=summary.beats_baseline,
            prior_correction_text=context.prior_correction_text,
            rows_note=rows_note,
            plotted_classes_note=context.describe_plotted_classes(),
            overview=render_overview(context, build_overview(context)),
            data_checks=build_data_checks(context),
            recommendation=describe_recommendation(context),
            leaderboard=build_leaderboard(context),
            classification=classification,
            classification_remarks=describe_classification(context, classification)
            if classification
            else [],
            gains=None if is_regression else build_gains(context),
            breakdowns=build_breakdowns(context),
            calibration=None if is_regression else build_calibration(context),
            residuals=residuals,
            coverage=build_coverage(context) if is_regression else None,
            feature_importance=build_feature_importance(context) if what_if else None,
            partial_dependence=build_partial_dependence(context) if what_if else None,
            worked_case=build_worked_case(context, what_if)
            if what_if and not is_regression
            else None,
            top_words=build_top_words(context) if what_if else (),
            bayes_example=build_bayes_example(context),
            stacking=build_stacking(context),
            scorecard=build_scorecard_view(context),
            calculator=build_calculator(context, what_if) if what_if else None,
            distributions=build_distributions(context),
            smoothing=build_smoothing(context),
            scores=ScoreTableView.from_frame(context, summary.leaderboard),
            test_scores=None
            if test_scores is None
            else ScoreTableView.from_frame(context, test_scores),
            variants=tuple(
                build_variant(context, variant, context.cv_predictions)
                for variant in summary.leaderboard.index
            ),
            method=build_method(context),
        )
