"""Claims about the rows, groups and period on which the model was evaluated."""

from collections.abc import Iterator

from nbmagic.report.context import ReportContext
from nbmagic.report.overview.claim import Claim, make_claim
from nbmagic.report.overview.performance import has_custom_threshold
from nbmagic.report.sections.groups import find_extreme_groups


def build_sample_claims(context: ReportContext) -> Iterator[Claim]:
    """Yield the number of scored rows, and how they were split and weighted."""
    summary, scores = context.summary, context.reported_scores
    group_check, time_check = summary.diagnostics.group_check, summary.diagnostics.time_check
    n_rows = scores.n_rows
    if scores.split_check:
        yield make_claim("table_size", n_rows=summary.row_counts.n_labeled)
    elif scores.is_test_set:
        yield make_claim("test_sample", n_rows=n_rows)
    elif time_check and time_check.is_applied:
        yield make_claim("time_split_sample", n_rows=n_rows, column=time_check.column)
    elif summary.options.has_custom_splits:
        yield make_claim("custom_split_sample", n_rows=n_rows)
    else:
        yield make_claim("random_split_sample", n_rows=n_rows)
    if group_check and group_check.is_applied and not scores.is_test_set:
        yield make_claim("group_split", column=group_check.column)
    if summary.options.sample_weight is not None:
        yield make_claim("weighted_rows", column=summary.options.sample_weight)
    if summary.options.priors and not context.outcome.is_multilabel:
        yield Claim("weighted_to_priors")


def build_scope_details(context: ReportContext) -> Iterator[Claim]:
    """Yield further facts about the evaluation, the most important first."""
    summary, scores = context.summary, context.reported_scores
    metric, group_check = scores.main_metric, summary.diagnostics.group_check
    # If the test score is the reported score, a caveat compares it with cross-validation.
    if summary.test_scores is not None and not scores.is_test_set:
        score = summary.test_scores.at[scores.variant, metric]
        yield make_claim("test_score", n_rows=summary.row_counts.n_test, metric=metric, score=score)
    if period := summary.period:
        yield make_claim(
            "period",
            column=period.column,
            first_month=period.first_month,
            last_month=period.last_month,
        )
    if scores.has_skill and not scores.split_check and (extremes := find_extreme_groups(context)):
        column, worst, best = extremes
        yield make_claim(
            "group_range",
            column=column,
            metric=metric,
            worst_group=worst.name,
            worst_score=worst.score.value,
            best_group=best.name,
            best_score=best.score.value,
        )
    if has_custom_threshold(context):
        yield make_claim("threshold", threshold=context.decision_rule.threshold)
    if group_check and group_check.is_applied and group_check.control_scores:
        score = group_check.control_scores[metric]
        yield make_claim("known_groups", column=group_check.column, metric=metric, score=score)
    if context.outcome.is_multilabel:
        is_unlabeled = scores.evaluation_set.y_true.sum(axis=1) == 0
        if rate := scores.estimate_proportion(is_unlabeled).value:
            yield make_claim("unlabeled_rows", rate=rate)
