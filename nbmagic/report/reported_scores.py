"""The most conservative available scores, on which all claims about the model are based."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbmagic.arrays import Array
from nbmagic.diagnostics.results import SplitCheckResult
from nbmagic.metrics.differences import Difference, ScaledDifference, Verdict, subtract_independent
from nbmagic.metrics.scores import LOWER_IS_BETTER, EvaluationSet, ScoreEstimate
from nbmagic.model_selection.leaderboard import RELATIVE_MARGIN, Prediction, ScoredPredictions
from nbmagic.model_selection.reference_scores import find_lower_metric
from nbmagic.options import VARIANTS
from nbmagic.summary.model_metadata import find_unapplied_checks
from nbmagic.summary.summary import Summary


class ScoreInterval(NamedTuple):
    """A point estimate with the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float
    n_successes: int = 0  # The counts are set only for a binomial proportion.
    n_trials: int = 0


@dataclass(frozen=True, eq=False)
class ReportedScores:
    """The scores of one variant on out-of-fold or test rows."""

    summary: Summary
    scored_predictions: ScoredPredictions
    variant: str  # The recommended variant or, if that is the baseline, the best other one.
    # A split check that scored worse than the leaderboard's cross-validation.
    split_check: SplitCheckResult | None = None

    @property
    def is_test_set(self) -> bool:
        return self.scored_predictions is self.summary.test_predictions

    @property
    def evaluation_set(self) -> EvaluationSet:
        return self.scored_predictions.evaluation_set

    @property
    def prediction(self) -> Prediction:
        return self.scored_predictions.predictions[self.variant]

    @property
    def n_rows(self) -> int:
        return (
            self.summary.row_counts.n_test if self.is_test_set else self.summary.row_counts.n_scored
        )

    @property
    def main_metric(self) -> str:
        if self.summary.outcome.is_regression:
            return "mae"
        return "f1" if self.summary.outcome.is_multilabel else "accuracy"

    def measure_drop(self, before: float, after: float) -> float:
        """Return how much worse `main_metric` is `after`; for the MAE, as a fraction of `after`."""
        return (after - before) / (after or 1) if self.main_metric == "mae" else before - after

    @property
    def skill_verdict(self) -> Verdict:
        """Whether the model has skill ("different"), or is shown to have none ("equivalent")."""
        if not self.summary.beats_baseline or not (self.is_test_set or self.split_check):
            return self.summary.cv_predictions.skill_verdict
        if self.summary.outcome.is_regression:
            has_lower_rmse = self.estimate_baseline_gain("rmse").sign > 0
            if has_lower_rmse or self.compare_to_baseline() > 0:
                return "different"
            return "equivalent" if self.baseline_verdict != "inconclusive" else "inconclusive"
        auc_gain = Difference(*(bound - 0.5 for bound in self.get_score("roc_auc")[:3]))
        if auc_gain.sign > 0 or self.compare_to_baseline() > 0:
            return "different"
        return "equivalent" if auc_gain.high <= RELATIVE_MARGIN * 0.5 else "inconclusive"

    @property
    def has_skill(self) -> bool:
        """Whether the model beats the baseline, also on the test set or split check."""
        return self.skill_verdict == "different"

    def get_score(self, metric: str) -> ScoreInterval:
        scores = self.summary.score_rows[self.variant]
        if self.split_check:
            scores = self.split_check.strict_scores
        elif self.is_test_set:
            assert self.summary.test_scores is not None
            scores = self.summary.test_scores.loc[self.variant].to_dict()
        value, low, high = (float(scores[metric + suffix]) for suffix in ("", "_low", "_high"))
        return ScoreInterval(value, low, high)

    @cached_property
    def baseline_prediction(self) -> Prediction:
        """The baseline for every metric but `cost`: the majority class, or a fixed label set.

        With `costs` the `baseline` variant predicts the cheapest class, whose accuracy any model
        would beat, so pages label that rule separately.
        """
        baseline = self.scored_predictions.predictions["baseline"]
        rule = self.summary.models["baseline"].decision_rule
        if rule.costs is None:
            return baseline
        priors = rule.priors if self.summary.options.priors else self.summary.class_frequencies
        return replace(baseline, y_pred=np.full_like(baseline.y_pred, np.asarray(priors).argmax()))

    def _estimate_baseline(self, metric: str) -> ScoreEstimate:
        scored = self.scored_predictions
        prediction = (
            scored.predictions["baseline"] if metric == "cost" else self.baseline_prediction
        )
        return scored.estimate_metric(metric, prediction)

    def get_baseline_score(self, metric: str = "") -> float:
        if self.split_check and self.split_check.baseline_scores:
            return self.split_check.baseline_scores[metric or self.main_metric]
        return self._estimate_baseline(metric or self.main_metric).value

    def estimate_baseline_gain(self, metric: str = "") -> Difference:
        """Return the improvement over the baseline, by default on `main_metric`."""
        metric = metric or self.main_metric
        step = -1 if metric in LOWER_IS_BETTER else 1
        if self.split_check:
            intervals = self.get_score(metric)[:3], (self.get_baseline_score(metric),) * 3
            minuend, subtrahend = intervals[::step]
            gain = subtract_independent(minuend, subtrahend)
            scale = self.evaluation_set.get_metric_scale(metric)
            return ScaledDifference.from_difference(gain, scale)
        estimate = self.scored_predictions.estimate_metric(metric, self.prediction)
        first, second = (estimate, self._estimate_baseline(metric))[::step]
        return self.evaluation_set.compare_scores(first, second)

    def compare_to_baseline(self) -> int:
        """Return 1 if significantly better than the baseline, -1 if significantly worse, else 0."""
        return self.estimate_baseline_gain().sign

    @property
    def baseline_verdict(self) -> Verdict:
        """The verdict on `main_metric`. For "different", `compare_to_baseline` has the sign."""
        gain = self.estimate_baseline_gain()
        baseline = self.get_baseline_score()
        margin = RELATIVE_MARGIN * (baseline if self.main_metric == "mae" else 1 - baseline)
        return "different" if gain.sign else gain.classify(margin)

    def estimate_proportion(self, is_success: Array, mask: Array | None = None) -> ScoreInterval:
        """Estimate the weighted proportion of `is_success` among the entries selected by `mask`.

        Both arrays have shape (n_rows,) or (n_rows, n_labels).
        """
        indices = np.nonzero(np.ones_like(is_success) if mask is None else mask)
        subset = self.evaluation_set.select_rows(indices[0])
        if not subset.weights.any():
            return ScoreInterval(np.nan, 0.0, 1.0)
        is_success = is_success[indices].astype(np.intp)
        estimate = subset.estimate_mean(is_success)
        low, high = subset.compute_interval("accuracy", estimate)
        return ScoreInterval(estimate.value, low, high, int(is_success.sum()), len(is_success))

    @cached_property
    def micro_recall_precision(self) -> tuple[ScoreInterval, ScoreInterval]:
        """Micro-averaged recall and precision. Per-row values are undefined for unlabeled rows."""
        y_true = self.evaluation_set.y_true.astype(bool)
        y_pred = self.prediction.y_pred.astype(bool)
        return self.estimate_proportion(y_pred, y_true), self.estimate_proportion(y_true, y_pred)

    def get_true_mask(self, class_index: int) -> Array:
        return self.summary.outcome.get_class_mask(self.evaluation_set.y_true, class_index)

    def get_predicted_mask(self, class_index: int) -> Array:
        return self.summary.outcome.get_class_mask(self.prediction.y_pred, class_index)

    def estimate_recall(self, class_index: int) -> ScoreInterval:
        return self.estimate_proportion(
            self.get_predicted_mask(class_index), self.get_true_mask(class_index)
        )

    def estimate_precision(self, class_index: int) -> ScoreInterval:
        return self.estimate_proportion(
            self.get_true_mask(class_index), self.get_predicted_mask(class_index)
        )


def select_reported_scores(summary: Summary) -> ReportedScores:
    """Return the cross-validation scores, which use the most rows, unless others are worse."""
    variants = (
        name for name in summary.leaderboard.index if name != "baseline" and name in VARIANTS
    )
    cv_scores = ReportedScores(
        summary, summary.cv_predictions, summary.best if summary.beats_baseline else next(variants)
    )
    if not summary.beats_baseline:
        return cv_scores
    reference_scores = summary.get_model().metadata.reference_scores
    assert reference_scores is not None
    if summary.test_predictions and reference_scores.source == "test":
        return replace(cv_scores, scored_predictions=summary.test_predictions)
    split_check = find_unapplied_checks(summary).get(reference_scores.source)
    return replace(cv_scores, split_check=split_check)


def find_worse_metric(scores: ReportedScores, reference: ReportedScores) -> str | None:
    """Return the first metric on which `scores` is significantly below `reference`, or None."""
    estimates = {
        metric: (scores.get_score(metric), reference.get_score(metric))
        for metric in (scores.main_metric, "roc_auc")
        if metric in scores.scored_predictions.metrics
    }
    if (positive := scores.summary.outcome.positive) is not None:
        estimates["recall"] = scores.estimate_recall(positive), reference.estimate_recall(positive)
    current, earlier = ({name: pair[side] for name, pair in estimates.items()} for side in (0, 1))
    return find_lower_metric(current, earlier, list(estimates))
