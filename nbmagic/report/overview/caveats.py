"""Caveats on the reported scores, ranked by severity.

Severity approximates the proportion of the reported result that is at risk. A caveat that
invalidates the scores has a severity of 1 or more.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from nbmagic.diagnostics.recent_change import MIN_SCORE_DROP
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.report.context import DisplayClass, ReportContext
from nbmagic.report.overview.claim import Claim, make_claim
from nbmagic.report.overview.performance import (
    complement_proportion,
    get_headline_class,
    get_scored_positive_class,
    has_custom_decision_rule,
    is_below_baseline,
)
from nbmagic.report.overview.regression import check_errors
from nbmagic.report.reported_scores import ReportedScores, find_worse_metric
from nbmagic.report.sections.calibration import compute_calibration_curve
from nbmagic.report.sections.groups import find_extreme_groups, find_rate_disparity

MIN_ROWS, MIN_POSITIVE_ROWS = 100, 50
MAX_INTERVAL_WIDTH = 0.1
MAX_MAE_INTERVAL_WIDTH = 1 / 3  # As a fraction of its upper bound.
NEAR_PERFECT_SCORE = 0.995
# Thresholds on a class's false negative rate or false discovery rate.
MAJORITY_ERROR_RATE, HIGH_MISS_RATE = 0.5, 0.3
HIGH_DUPLICATE_RATE = 0.05
INVALIDATING_SEVERITY = 1.0
# Error rates are already shown in the metric tiles, so their severity is discounted.
ERROR_RATE_DISCOUNT = 0.7
# Findings that are repeated as a caveat with the same code.
FINDING_SEVERITIES = {
    "test_overlap": INVALIDATING_SEVERITY,
    "delimited_target": INVALIDATING_SEVERITY,
    "unscored_test_rows": 0.3,
}

_Caveats = Iterator[tuple[float, Claim]]  # (severity, claim)


class Caveat(NamedTuple):
    severity: float
    claim: Claim


def build_caveats(context: ReportContext) -> tuple[Caveat, ...]:
    """Return all applicable caveats in descending order of severity."""
    scores = context.reported_scores
    checks = [
        _check_baseline,
        _check_target_leakage,
        _check_test_set,
        _check_splits,
        _check_data_quality,
        _check_sample_size,
        _check_tuned_options,
    ]
    has_valid_predictions = scores.has_skill and not scores.split_check
    if has_valid_predictions and context.outcome.is_regression:
        checks += [check_errors, _check_group_disparity]
    elif has_valid_predictions:
        checks += [
            _check_cost_tradeoff,
            _check_error_rates,
            _check_group_disparity,
            _check_fairness_rates,
            _check_calibration,
        ]
    caveats = [Caveat(*caveat) for check in checks for caveat in check(context)]
    if len(caveats) < 2 and context.summary.beats_baseline:
        caveats.append(Caveat(0, Claim("generic_limitations")))
    return tuple(sorted(caveats, key=lambda caveat: -caveat.severity))


def _check_baseline(context: ReportContext) -> _Caveats:
    """Yield a caveat unless the main score is significantly above the baseline's."""
    scores = context.reported_scores
    if not context.summary.beats_baseline:
        yield 0.2, Claim("undetected_pattern")
    elif is_below_baseline(context):
        yield 1.5 * INVALIDATING_SEVERITY, Claim("baseline_is_better")
    elif not scores.has_skill:
        yield INVALIDATING_SEVERITY, Claim("no_discrimination")
    elif (sign := scores.compare_to_baseline()) <= 0:
        if context.outcome.is_multilabel or not has_custom_decision_rule(context):
            code = "score_below_baseline" if sign < 0 else f"score_{scores.baseline_verdict}"
            # Accuracy matters less where the page leads with the recall of a rare class.
            is_secondary = get_headline_class(context) and not context.outcome.is_multilabel
            yield 0.3 if is_secondary else 0.9, make_claim(code, metric=scores.main_metric)
        elif sign < 0:
            yield 0.25, Claim("accuracy_traded")


def _check_target_leakage(context: ReportContext) -> _Caveats:
    diagnostics, scores = context.summary.diagnostics, context.reported_scores
    if used_columns := tuple(context.summary.diagnostics.used_leak_columns):
        yield 3 * INVALIDATING_SEVERITY, make_claim("used_leak", columns=used_columns)
    if excluded := tuple(name for leak in diagnostics.leaks for name in leak.excluded_columns):
        yield 0.2, make_claim("excluded_leak", columns=excluded)
    score = scores.get_score("r2" if context.outcome.is_regression else scores.main_metric).value
    if (dominant := diagnostics.dominant_features) and not {*dominant.columns} & {*used_columns}:
        # Accuracy is insensitive under class imbalance.
        metric = "roc_auc" if context.rare_class else scores.main_metric
        claim = make_claim(
            "dominant_features",
            columns=dominant.columns,
            metric=metric,
            score=dominant.scores[metric],
            ablated_score=dominant.ablated_scores[metric],
        )
        yield INVALIDATING_SEVERITY, claim
    elif score >= NEAR_PERFECT_SCORE and not used_columns and scores.has_skill:
        yield 0.6, Claim("near_perfect_score")


def _get_cv_scores(context: ReportContext) -> ReportedScores:
    return replace(
        context.reported_scores, scored_predictions=context.cv_predictions, split_check=None
    )


def _check_test_set(context: ReportContext) -> _Caveats:
    summary, cv_scores = context.summary, _get_cv_scores(context)
    drifted_columns = tuple(summary.drifted_columns)
    if summary.test_predictions and summary.beats_baseline:
        test_scores = replace(cv_scores, scored_predictions=summary.test_predictions)
        if metric := find_worse_metric(test_scores, cv_scores):
            both_scores, class_index = (test_scores, cv_scores), context.outcome.positive
            test_score, cv_score = (
                scores.estimate_recall(class_index).value
                if metric == "recall" and class_index is not None
                else scores.get_score(metric).value
                for scores in both_scores
            )
            claim = make_claim(
                "worse_on_test_set", metric=metric, test_score=test_score, cv_score=cv_score
            )
            test_main, cv_main = (x.get_score(x.main_metric).value for x in both_scores)
            yield 2 * INVALIDATING_SEVERITY + cv_scores.measure_drop(cv_main, test_main), claim
    if drifted_columns:
        severity = 0.9 if context.reported_scores.is_test_set else 0.3
        yield severity, make_claim("test_drift", columns=drifted_columns)


def _check_splits(context: ReportContext) -> _Caveats:
    """Yield caveats for a worse score on new groups, on later rows or in the latest period."""
    diagnostics, metric = context.summary.diagnostics, context.reported_scores.main_metric
    cv_score = _get_cv_scores(context).get_score(metric).value
    measure_drop = context.reported_scores.measure_drop
    for code, check in (
        ("group_leakage", diagnostics.group_check),
        ("temporal_leakage", diagnostics.time_check),
    ):
        if check and not check.is_applied and context.summary.beats_baseline:
            claim = make_claim(code, column=check.column, metric=metric, cv_score=cv_score)
            yield (
                2 * INVALIDATING_SEVERITY + measure_drop(cv_score, check.strict_scores[metric]),
                claim,
            )
    if (change := diagnostics.recent_change) and change.control_scores:
        score_drop = measure_drop(change.control_scores[metric], change.strict_scores[metric])
        if score_drop < MIN_SCORE_DROP and not context.outcome.is_regression:
            metric = "roc_auc"
        claim = make_claim(
            "recent_change",
            metric=metric,
            latest_score=change.strict_scores[metric],
            earlier_score=change.control_scores[metric],
        )
        yield 2 * INVALIDATING_SEVERITY + max(score_drop, 0), claim


def _check_data_quality(context: ReportContext) -> _Caveats:
    finding_codes = {finding.code for finding in context.summary.findings}
    for code, severity in FINDING_SEVERITIES.items():
        if code in finding_codes:
            yield severity, Claim(code)
    counts = context.summary.row_counts
    if (rate := counts.n_duplicates / counts.n_labeled) >= HIGH_DUPLICATE_RATE:
        yield rate / 2, make_claim("duplicate_rows", rate=rate)
    if context.outcome.is_regression:
        return
    profiled_classes = context.profiled_classes
    if indices := [class_.index for class_ in context.classes if class_ not in profiled_classes]:
        severity = 0.15 if context.is_explainable else INVALIDATING_SEVERITY
        yield severity, make_claim("small_classes", classes=tuple(indices))


def _check_sample_size(context: ReportContext) -> _Caveats:
    scores, class_ = context.reported_scores, context.positive_class
    if scores.split_check:
        return
    metric, score = scores.main_metric, scores.get_score(scores.main_metric)
    code, is_small = "few_rows", scores.n_rows < MIN_ROWS
    parameters: dict[str, object] = {"count": scores.n_rows}
    group_check = context.summary.diagnostics.group_check
    n_positive = int(scores.get_true_mask(class_.index).sum()) if class_ else 0
    if class_ and 0 < n_positive < MIN_POSITIVE_ROWS:
        code, is_small = "few_class_rows", True
        parameters = {"count": n_positive, "class_index": class_.index}
        if scores.has_skill:
            metric, score = "recall", scores.estimate_recall(class_.index)
    elif group_check and group_check.is_applied and not scores.is_test_set:
        code = "few_groups"
        parameters = {"count": group_check.n_unique_values, "column": group_check.column}
    width, max_width = score.high - score.low, MAX_INTERVAL_WIDTH
    if metric == "mae":
        width, max_width = scores.measure_drop(score.low, score.high), MAX_MAE_INTERVAL_WIDTH
    if is_small or width > max_width:
        yield 0.4 + 2 * width, make_claim(code, metric=metric, interval=score, **parameters)


def _check_tuned_options(context: ReportContext) -> _Caveats:
    """`family_weights` affects only the variant `weighted`."""
    tuned_options = set(context.summary.tuned_options)
    if context.best_variant != "weighted":
        tuned_options.discard("family_weights")
    if tuned_options:
        yield 0.65, Claim("tuned_option")


def _check_cost_tradeoff(context: ReportContext) -> _Caveats:
    """Yield a caveat that the costs may be wrong. The recall that they sacrifice is intended."""
    if not context.decision_rule.minimizes_cost:
        return
    scores, high_cost_classes = context.reported_scores, _get_high_cost_classes(context)
    recalls = {
        class_.index: scores.estimate_recall(class_.index)
        for class_ in context.classes
        if class_ not in high_cost_classes and scores.get_true_mask(class_.index).any()
    }
    if not recalls:
        yield 0.1, Claim("cost_dependence")
        return
    class_index = min(recalls, key=lambda index: recalls[index].value)
    miss_rate = complement_proportion(recalls[class_index])
    yield 0.3, make_claim("cost_tradeoff", class_index=class_index, miss_rate=miss_rate)


def _get_high_cost_classes(context: ReportContext) -> list[DisplayClass]:
    """Return the classes with the costliest false negatives, or all if costs do not decide."""
    if context.decision_rule.costs is None or not context.decision_rule.minimizes_cost:
        return list(context.classes)
    miss_costs = context.decision_rule.costs.max(axis=1)
    return [class_ for class_ in context.classes if miss_costs[class_.index] > miss_costs.max() / 2]


def _check_error_rates(context: ReportContext) -> _Caveats:
    scores, high_cost_classes = context.reported_scores, _get_high_cost_classes(context)
    if positive_class := get_scored_positive_class(context):
        index = positive_class.index
        recall, precision = scores.estimate_recall(index), scores.estimate_precision(index)
        if 1 - recall.value >= HIGH_MISS_RATE and positive_class in high_cost_classes:
            claim = make_claim(
                "low_recall", class_index=index, miss_rate=complement_proportion(recall)
            )
            yield ERROR_RATE_DISCOUNT * (1 - recall.value), claim
        if 1 - precision.value >= MAJORITY_ERROR_RATE:
            claim = make_claim("low_precision", false_alarm_rate=complement_proportion(precision))
            yield ERROR_RATE_DISCOUNT * (1 - precision.value), claim
    if context.outcome.is_multilabel:
        _, precision = scores.micro_recall_precision
        if 1 - precision.value >= MAJORITY_ERROR_RATE:
            claim = make_claim("low_label_precision", precision=precision)
            yield ERROR_RATE_DISCOUNT * (1 - precision.value), claim
    classes = [
        class_
        for class_ in high_cost_classes
        if class_ is not context.positive_class and _has_low_recall(scores, class_.index)
    ]
    if classes:
        classes.sort(key=lambda class_: -class_.frequency)
        total_frequency = sum(class_.frequency for class_ in context.classes)
        frequency = sum(class_.frequency for class_ in classes) / total_frequency
        claim = make_claim("low_recall_classes", classes=tuple(class_.index for class_ in classes))
        yield 0.3 + ERROR_RATE_DISCOUNT * frequency / 2, claim


def _has_low_recall(scores: ReportedScores, class_index: int) -> bool:
    true_mask = scores.get_true_mask(class_index)
    weights = scores.evaluation_set.weights[true_mask]
    true_positive_weight = weights @ scores.get_predicted_mask(class_index)[true_mask]
    return bool(
        len(weights) >= MIN_ROWS_TO_DISCLOSE
        and true_positive_weight < MAJORITY_ERROR_RATE * weights.sum()
    )


def _check_group_disparity(context: ReportContext) -> _Caveats:
    if extremes := find_extreme_groups(context):
        column, worst, best = extremes
        if worst.score.high < best.score.low or best.score.high < worst.score.low:
            claim = make_claim(
                "group_disparity",
                column=column,
                worst_group=worst.name,
                metric=context.reported_scores.main_metric,
                worst_score=worst.score.value,
            )
            yield context.reported_scores.measure_drop(best.score.value, worst.score.value), claim


def _check_fairness_rates(context: ReportContext) -> _Caveats:
    """Unequal selection rates are less severe, as they can reflect unequal base rates."""
    for code, rate_name, min_severity in (
        ("false_positive_disparity", "false_positive_rate", 0.6),
        ("selection_disparity", "predicted_positive", 0.2),
    ):
        if disparity := find_rate_disparity(context, rate_name):
            severity = min_severity + (disparity.high_rate - disparity.low_rate) / 3
            yield (
                severity,
                make_claim(
                    code,
                    column=disparity.column,
                    worst_group=disparity.high_group,
                    high_rate=disparity.high_rate,
                    best_group=disparity.low_group,
                    low_rate=disparity.low_rate,
                ),
            )


def _check_calibration(context: ReportContext) -> _Caveats:
    curve = compute_calibration_curve(context)
    example = curve.example if curve and not curve.is_calibrated else None
    if context.decision_rule.prior_correction is not None:
        yield 0.5 if example else 0.2, Claim("prior_correction")
    elif curve and example and not curve.has_moderate_error:
        claim = make_claim(
            "miscalibration", predicted_rate=example.expected, observed_rate=example.observed
        )
        yield 0.2 + curve.error, claim
