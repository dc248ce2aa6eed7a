"""Estimation of a model's risk-coverage curve from its out-of-fold probabilities."""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.metrics.intervals import compute_wilson_interval
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model.risk_coverage import RiskCoverageCurve

MAX_THRESHOLDS = 200  # Thresholds are 0.5% of the rows apart.


def fit_risk_coverage_curve(
    decision_rule: DecisionRule, proba: Array, y_true: Array, weights: Array, n_clusters: int
) -> RiskCoverageCurve:
    """Estimate the curve from out-of-fold `proba` of rows in `n_clusters` independent clusters."""
    y_pred = decision_rule.predict(proba)
    confidence = decision_rule.compute_confidence(proba, y_pred).round(9)
    order = np.argsort(-confidence)
    confidence, weights = confidence[order], weights[order] / weights.mean()
    row_scores = decision_rule.outcome.score_rows(y_true, y_pred)[order]
    # Tied rows share one threshold.
    last_indices = np.flatnonzero(np.diff(confidence, append=-1))
    target_indices = np.linspace(0, len(order) - 1, MAX_THRESHOLDS + 1)[1:]
    last_indices = last_indices[np.unique(last_indices.searchsorted(target_indices))]
    weight_sums, correct_sums, squared_weight_sums = (
        values.cumsum()[last_indices] for values in (weights, weights * row_scores, weights**2)
    )
    accuracy = (correct_sums / weight_sums).clip(0, 1)
    effective_sizes = weight_sums**2 / squared_weight_sums / max(len(order) / n_clusters, 1)
    # The expected maximum of one standard normal error per cluster, which corrects for selecting
    # the threshold. Above a few thousand clusters it also covers the sampling error of a new batch
    # of a quarter of the size.
    z_score = np.sqrt(2 * np.log(max(n_clusters, 100)))
    lower_bounds = compute_wilson_interval(accuracy, effective_sizes, z_score)[0]
    return RiskCoverageCurve(confidence[last_indices], lower_bounds, weight_sums / weight_sums[-1])
