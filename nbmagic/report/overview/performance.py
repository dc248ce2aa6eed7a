"""Claims about performance: the headline, the metric tiles and the performance chart."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.formatting import format_amount
from nbmagic.model_selection.breakdowns import compute_gains
from nbmagic.model_selection.reference_scores import MIN_SCORE_DIFFERENCE
from nbmagic.report.context import DisplayClass, ReportContext
from nbmagic.report.overview.claim import Claim, make_claim
from nbmagic.report.overview.regression import build_error_tiles, describe_prediction_bins
from nbmagic.report.reported_scores import ReportedScores, ScoreInterval
from nbmagic.report.sections.leaderboard import find_winning_reference_model
from nbmagic.report.sections.residuals import PredictionBins, bin_predictions

MIN_USEFUL_RECALL = 0.1  # Below this recall of a rare class, only the model's ranking is useful.
TOP_FRACTION = 0.2  # The messages call it "the likeliest fifth".


@dataclass(frozen=True)
class PerformanceChart:
    """The positive class's gains curve, the recall by class, or actual against predicted."""

    claim: Claim
    gains: pd.Series | None = None  # Fraction of the top-ranked rows -> their recall.
    recalls: tuple[tuple[DisplayClass, ScoreInterval], ...] = ()
    prediction_bins: PredictionBins | None = None


def build_headline(context: ReportContext) -> Claim:
    scores = context.reported_scores
    if not context.summary.beats_baseline:
        if name := find_winning_reference_model(context):
            return make_claim("only_reference_model_has_skill", model_name=name)
        return Claim("no_skill" if scores.skill_verdict == "equivalent" else "inconclusive")

    comparison = {
        "score": scores.get_score(scores.main_metric).value,
        "baseline": scores.get_baseline_score(),
    }
    if is_below_baseline(context):
        return Claim("below_baseline", comparison)
    if context.outcome.is_regression:
        return Claim("typical_error", comparison)
    if context.outcome.is_multilabel:
        recall, precision = scores.micro_recall_precision
        if scores.has_skill and not scores.split_check and precision.n_trials:
            return make_claim("label_detection", recall=recall, precision=precision)
        return Claim("label_score", comparison)
    if context.decision_rule.costs is not None and not scores.split_check:
        return _build_cost_headline(context)
    if scores.has_skill and not scores.split_check and (class_ := get_headline_class(context)):
        return _build_detection_headline(context, class_)
    return Claim("accuracy", comparison)


def build_population(context: ReportContext) -> Claim | None:
    """Return the claim that names the scored rows, or None for ordinary out-of-fold rows."""
    scores = context.reported_scores
    if not (check := scores.split_check):
        return Claim("on_test_set") if scores.is_test_set else None
    diagnostics = context.summary.diagnostics
    if check is diagnostics.recent_change:
        return Claim("on_latest_period")
    return Claim("on_new_groups" if check is diagnostics.group_check else "on_later_rows")


def build_metric_tiles(context: ReportContext) -> list[Claim]:
    """Return one claim per tile, whose `score` is the tile's value."""
    scores = context.reported_scores
    metric = scores.main_metric
    subject = "model" if context.summary.beats_baseline else "best_attempt"
    main_tiles = [
        make_claim(f"{subject}_{metric}", score=scores.get_score(metric)),
        make_claim(f"baseline_{metric}", score=scores.get_baseline_score()),
    ]
    if scores.split_check or not scores.has_skill:
        return main_tiles
    if context.outcome.is_regression:
        return [*main_tiles, *build_error_tiles(scores)]
    if context.outcome.is_multilabel:
        tiles = zip(("label_recall", "label_precision"), scores.micro_recall_precision, strict=True)
        return [make_claim(code, score=x) for code, x in tiles if x.n_trials] + main_tiles
    if class_ := get_scored_positive_class(context):
        index = class_.index
        class_tiles = [make_claim("recall", class_index=index, score=scores.estimate_recall(index))]
        if (precision := scores.estimate_precision(index)).n_trials:
            class_tiles.append(make_claim("precision", score=precision))
        leads = get_headline_class(context) and not is_below_baseline(context)
        return class_tiles + main_tiles if leads else main_tiles + class_tiles
    if context.outcome.is_ordinal:
        score = _estimate_within_one(scores, scores.prediction.y_pred)
        baseline = _estimate_within_one(scores, scores.baseline_prediction.y_pred).value
        return [
            *main_tiles,
            make_claim("model_within_one", score=score),
            make_claim("baseline_within_one", score=baseline),
        ]
    return main_tiles


def build_performance_chart(context: ReportContext) -> PerformanceChart | None:
    scores = context.reported_scores
    if scores.split_check:  # Its predictions are not stored, and the others are optimistic.
        return None
    if context.outcome.is_regression:
        bins = bin_predictions(context, scores.scored_predictions, scores.prediction)
        if not bins or len(bins.predicted) < 2:
            return None
        return PerformanceChart(describe_prediction_bins(bins), prediction_bins=bins)
    if class_ := get_scored_positive_class(context):
        gains = compute_class_gains(context, class_)["found"]
        claim = make_claim("gains", class_index=class_.index, top_recall=float(gains[TOP_FRACTION]))
        return PerformanceChart(claim, gains=gains)
    recalls = tuple(
        (class_, recall)
        for class_ in context.plotted_classes
        if (recall := scores.estimate_recall(class_.index)).n_trials >= MIN_ROWS_TO_DISCLOSE
    )
    if len(recalls) < 2:
        return None
    values = [recall.value for _, recall in recalls]
    claim = make_claim("recall_range", min_recall=min(values), max_recall=max(values))
    return PerformanceChart(claim, recalls=recalls)


def compute_class_gains(context: ReportContext, class_: DisplayClass) -> pd.DataFrame:
    scores, outcome = context.reported_scores, replace(context.outcome, positive=class_.index)
    return compute_gains(scores.scored_predictions, scores.variant, outcome)


def get_scored_positive_class(context: ReportContext) -> DisplayClass | None:
    """Return the positive class if it occurs in the scored rows, else None."""
    class_ = context.positive_class
    return class_ if class_ and context.reported_scores.get_true_mask(class_.index).any() else None


def has_lower_cost(scores: ReportedScores) -> bool:
    """Return whether the mean cost is significantly below the baseline's."""
    return scores.estimate_baseline_gain("cost").sign > 0


def has_custom_threshold(context: ReportContext) -> bool:
    """Return whether the threshold can override the most probable class."""
    threshold = context.decision_rule.threshold
    return threshold is not None and not (context.outcome.is_binary and threshold == 0.5)


def has_custom_decision_rule(context: ReportContext) -> bool:
    """Return whether the user's options trade accuracy for recall or cost."""
    rule = context.decision_rule
    return (
        rule.prior_correction is not None or rule.costs is not None or has_custom_threshold(context)
    )


def is_below_baseline(context: ReportContext) -> bool:
    """Return whether accuracy is below the baseline's, without an option that asks for that.

    With a rare positive class the ranking can still be useful, so the loss must be significant.
    A regression must be worse on both MAE and RMSE.
    """
    if context.outcome.is_regression:
        gains = map(context.reported_scores.estimate_baseline_gain, ("mae", "rmse"))
        return all(gain.value < 0 for gain in gains)
    if context.outcome.is_multilabel or has_custom_decision_rule(context):
        return False
    gain = context.reported_scores.estimate_baseline_gain()
    return gain.value < -MIN_SCORE_DIFFERENCE and (gain.sign < 0 or not get_headline_class(context))


def complement_proportion(proportion: ScoreInterval) -> ScoreInterval:
    """Return 1 - `proportion`: the miss rate for a recall, the false alarm rate for a precision."""
    value, low, high, n_successes, n_trials = proportion
    return ScoreInterval(1 - value, 1 - high, 1 - low, n_trials - n_successes, n_trials)


def get_headline_class(context: ReportContext) -> DisplayClass | None:
    """Return the positive class if its recall matters more than accuracy, else None."""
    class_ = get_scored_positive_class(context)
    return class_ if has_custom_decision_rule(context) or class_ is context.rare_class else None


def _build_cost_headline(context: ReportContext) -> Claim:
    scores = context.reported_scores
    cost, baseline_cost = scores.get_score("cost").value, scores.get_baseline_score("cost")
    costs = {"cost": cost, "baseline_cost": baseline_cost}
    is_higher = cost > baseline_cost and format_amount(cost) != format_amount(baseline_cost)
    if is_higher and not context.decision_rule.minimizes_cost:
        constant_class = context.summary.models["baseline"].decision_rule.constant_class
        return make_claim("higher_cost", class_index=constant_class, **costs)
    return Claim("lower_cost" if has_lower_cost(scores) else "unproven_cost", costs)


def _build_detection_headline(context: ReportContext, class_: DisplayClass) -> Claim:
    scores, index = context.reported_scores, class_.index
    recall, precision = scores.estimate_recall(index), scores.estimate_precision(index)
    if recall.value < MIN_USEFUL_RECALL:
        top_recall = float(compute_class_gains(context, class_).at[TOP_FRACTION, "found"])
        return make_claim("ranking_only", class_index=index, recall=recall, top_recall=top_recall)
    false_alarm_rate = complement_proportion(precision)
    return make_claim(
        "detection", class_index=index, recall=recall, false_alarm_rate=false_alarm_rate
    )


def _estimate_within_one(scores: ReportedScores, y_pred: Array) -> ScoreInterval:
    """Estimate the proportion of `y_pred` that is at most one class from the true class."""
    y_true = scores.evaluation_set.y_true.astype(np.intp)
    return scores.estimate_proportion(abs(y_true - y_pred) <= 1)
