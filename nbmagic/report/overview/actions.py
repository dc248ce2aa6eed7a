"""Claims that recommend an action: prioritization, cost saving and automation."""

from collections.abc import Iterator

import numpy as np

from nbmagic.report.context import ReportContext
from nbmagic.report.overview.claim import Claim, make_claim
from nbmagic.report.overview.performance import (
    TOP_FRACTION,
    compute_class_gains,
    get_scored_positive_class,
    has_lower_cost,
)
from nbmagic.report.overview.regression import build_interval_advice
from nbmagic.report.sections.leaderboard import find_winning_reference_model

TARGET_ACCURACIES = (0.95, 0.99, 0.999)  # Candidate accuracies for automating predictions.
# Automating a smaller proportion of the rows is not worth recommending.
MIN_AUTOMATED_COVERAGE = 0.05
SAVING_ROW_COUNT = 1_000  # The cost saving is stated per this many rows.


def build_actions(context: ReportContext, is_usable: bool) -> list[Claim]:
    """Return the recommended actions, the most important first."""
    summary, scores = context.summary, context.reported_scores
    if not summary.beats_baseline and (name := find_winning_reference_model(context)):
        return [make_claim("try_reference_model", model_name=name)]
    if summary.diagnostics.recent_change:
        return [Claim("investigate_recent_change")]
    if not is_usable:
        return [Claim("do_not_use")]
    if scores.split_check:
        return [Claim("reevaluate")]
    actions = [
        *_estimate_cost_saving(context),
        *_recommend_prioritization(context),
        *_recommend_automation(context),
        *build_interval_advice(context),
    ] or [Claim("review_predictions")]
    dominant, time_check = summary.diagnostics.dominant_features, summary.diagnostics.time_check
    dominant_columns = dominant.columns if dominant else ()
    if time_check:  # A row's own time is known at prediction time.
        dominant_columns = tuple(name for name in dominant_columns if name != time_check.column)
    if columns := summary.diagnostics.used_leak_columns or dominant_columns:
        actions.insert(0, make_claim("verify_availability", columns=tuple(columns)))
    return actions


def _estimate_cost_saving(context: ReportContext) -> Iterator[Claim]:
    scores = context.reported_scores
    if context.decision_rule.costs is not None and has_lower_cost(scores):
        saving = SAVING_ROW_COUNT * scores.estimate_baseline_gain("cost").value
        yield make_claim("cost_saving", saving=saving, n_rows=SAVING_ROW_COUNT)


def _recommend_prioritization(context: ReportContext) -> Iterator[Claim]:
    """Recommend the ranking if its top rows hold significantly more than their fraction."""
    if not (class_ := get_scored_positive_class(context)):
        return
    scores = context.reported_scores
    proba, true_mask = scores.prediction.proba[:, class_.index], scores.get_true_mask(class_.index)
    top_row = compute_class_gains(context, class_).loc[TOP_FRACTION]
    is_top = proba >= top_row["chance"]
    if scores.estimate_proportion(is_top, true_mask).low > scores.estimate_proportion(is_top).value:
        yield make_claim(
            "prioritize",
            class_index=class_.index,
            top_precision=float(top_row["precision"]),
            base_rate=scores.estimate_proportion(true_mask).value,
        )


def _recommend_automation(context: ReportContext) -> Iterator[Claim]:
    """Recommend the confident predictions, with the class whose rows they misclassify most often.

    The model must beat the baseline on those same rows, so that they are not all one class.
    """
    scores, risk_coverage = context.reported_scores, context.summary.get_model().risk_coverage
    if context.outcome.is_multilabel or risk_coverage is None or scores.compare_to_baseline() <= 0:
        return
    accuracy = scores.get_score("accuracy")
    target_accuracy = next(
        (target for target in TARGET_ACCURACIES if target > accuracy.value), TARGET_ACCURACIES[-1]
    )
    y_true, y_pred = scores.evaluation_set.y_true, scores.prediction.y_pred
    confidence = context.decision_rule.compute_confidence(scores.prediction.proba, y_pred)
    is_confident = confidence >= risk_coverage.find_threshold(target_accuracy)
    is_correct, is_baseline_correct = y_pred == y_true, scores.baseline_prediction.y_pred == y_true
    candidates = [(is_confident, target_accuracy)]
    if accuracy.low >= TARGET_ACCURACIES[0]:
        candidates.append((np.ones_like(is_confident), TARGET_ACCURACIES[0]))
    for is_automated, min_accuracy in candidates:
        coverage = scores.estimate_proportion(is_automated).value
        covered_accuracy = scores.estimate_proportion(is_correct, is_automated)
        # McNemar's test: of the rows where only one of the two is correct, the model has most.
        is_discordant = is_automated & (is_correct != is_baseline_correct)
        if (
            coverage >= MIN_AUTOMATED_COVERAGE
            and covered_accuracy.high >= min_accuracy
            and scores.estimate_proportion(is_correct, is_discordant).low > 0.5
        ):
            miss_rates = {
                class_.index: scores.estimate_proportion(is_automated & ~is_correct, true_mask)
                for class_ in context.listed_classes
                if (true_mask := scores.get_true_mask(class_.index)).any()
            }
            index = max(miss_rates, key=lambda index: miss_rates[index].low)
            if class_ := get_scored_positive_class(context):
                index = class_.index
            yield make_claim(
                "automate_all" if is_automated.all() else "automate_confident",
                coverage=coverage,
                covered_accuracy=covered_accuracy.value,
                class_index=index,
                miss_rate=miss_rates[index],
            )
            return
