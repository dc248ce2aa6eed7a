"""The reference scores stored in a model: those that the report states and `evaluate` expects."""

from collections.abc import Mapping
from typing import Any

from nbmagic.metrics.differences import SIGNIFICANCE_LEVEL, Difference, subtract_independent
from nbmagic.model.baseline import predict_baseline
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.metadata import ReferenceScores

# A smaller difference has no practical effect, even if it is significant.
MIN_SCORE_DIFFERENCE = 0.01

ScoreIntervals = Mapping[str, tuple[float, ...]]  # Metric -> (value, low, high).


def select_reference_scores(
    scores_by_source: Mapping[str, tuple[Mapping[Any, Any], int]],
    metric: str,
    baseline: FittedModel,
) -> ReferenceScores:
    """Return the cross-validation scores, which use the most rows, unless others are worse.

    `scores_by_source` maps each `ReferenceScores.source` to (leaderboard row, row count). Test
    scores apply only if they are significantly worse; a split check was already found to be.
    """
    intervals_by_source = {
        source: {
            name: (row[name], row[f"{name}_low"], row[f"{name}_high"])
            for name in row
            if f"{name}_low" in row
        }
        for source, (row, _) in scores_by_source.items()
    }
    cv_scores, is_multilabel = intervals_by_source["folds"], baseline.outcome.is_multilabel
    main_metric = "f1" if is_multilabel else "accuracy"
    metrics = [name for name in (main_metric, "roc_auc", "recall") if name in cv_scores]
    if is_regression := baseline.outcome.is_regression:
        main_metric, metrics = "mae", ["mae"]
    worse_sources = [
        source
        for source, scores in intervals_by_source.items()
        if source != "folds" and (source != "test" or find_lower_metric(scores, cv_scores, metrics))
    ]
    select_worst = max if is_regression else min
    source = select_worst(
        worse_sources, key=lambda x: intervals_by_source[x][main_metric], default="folds"
    )
    baseline_pred = predict_baseline(baseline, 1)[1][0]
    classes = baseline_pred.nonzero()[0] if is_multilabel else [baseline_pred]
    return ReferenceScores(
        source,
        scores_by_source[source][1],
        metric,
        intervals_by_source[source],
        baseline_classes=None if is_regression else tuple(map(int, classes)),
    )


def find_lower_metric(
    scores: ScoreIntervals, reference: ScoreIntervals, metrics: list[str]
) -> str | None:
    """Return the first of `metrics` on which `scores` is significantly worse than `reference`."""
    drops = {name: compute_score_drop(name, reference[name], scores[name]) for name in metrics}
    return next(
        (name for name, x in drops.items() if x.sign > 0 and x.value > MIN_SCORE_DIFFERENCE), None
    )


def compute_score_drop(
    metric: str,
    first: tuple[float, ...],
    second: tuple[float, ...],
    significance_level: float = SIGNIFICANCE_LEVEL,
) -> Difference:
    """Return how much worse `second` is than `first`; for the MAE, as a fraction of `second`."""
    if metric != "mae":
        return subtract_independent(first, second, significance_level)
    increase = subtract_independent(second, first, significance_level)
    return Difference(*(bound / (second[0] or 1) for bound in increase))
