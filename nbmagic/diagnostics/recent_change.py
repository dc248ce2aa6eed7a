"""Detect a score drop in the latest period, which the mean over forward folds would mask."""

from dataclasses import replace

from nbmagic.arrays import Array
from nbmagic.diagnostics.ablation import STRICT_LEVEL, exceeds_margin, subtract_scores
from nbmagic.diagnostics.results import MetricScores, SplitCheckResult
from nbmagic.model_selection.leaderboard import Prediction, ScoredPredictions

MIN_SCORE_DROP = 0.05  # Scores always vary slightly between periods.
MIN_MAE_INCREASE = 0.2  # As a fraction of the latest MAE, which grows with the target's level.


def find_recent_change(
    time_check: SplitCheckResult, scored: ScoredPredictions, variant: str, cluster_ids: Array
) -> SplitCheckResult | None:
    """Return the scores of the last and the earlier periods if the last is significantly worse."""
    is_last_period = scored.evaluation_set.folds == scored.evaluation_set.folds.max()
    if is_last_period.all():
        return None

    def score_subset(name: str, row_mask: Array) -> MetricScores:
        full_set = replace(scored.evaluation_set, cluster_ids=cluster_ids)
        evaluation_set, prediction = full_set.select_rows(row_mask), scored.predictions[name]
        subset_prediction = Prediction(prediction.proba[row_mask], prediction.y_pred[row_mask])
        return replace(scored, evaluation_set=evaluation_set).compute_scores(subset_prediction)

    latest_scores, earlier_scores = (
        score_subset(variant, is_last_period),
        score_subset(variant, ~is_last_period),
    )
    drops = subtract_scores(earlier_scores, latest_scores, STRICT_LEVEL / 2)  # Two metrics.
    margin = MIN_MAE_INCREASE if scored.evaluation_set.is_regression else MIN_SCORE_DROP
    if not any(exceeds_margin(drop, margin) for drop in drops):
        return None
    return replace(
        time_check,
        is_applied=False,
        strict_scores=latest_scores,
        control_scores=earlier_scores,
        baseline_scores=score_subset("baseline", is_last_period),
    )
