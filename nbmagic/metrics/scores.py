"""Metrics with per-row influence values, from which intervals and paired tests are derived."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from nbmagic.arrays import Array
from nbmagic.metrics.differences import (
    ROUNDING_TOLERANCE,
    SIGNIFICANCE_LEVEL,
    Difference,
    ScaledDifference,
    compute_critical_value,
    compute_standard_error,
    estimate_difference,
)
from nbmagic.metrics.intervals import compute_wilson_half_widths
from nbmagic.metrics.ranking import compute_auc, compute_average_precision, compute_ks
from nbmagic.model.decision_rule import DecisionRule

SINGLE_LABEL_METRICS = ("accuracy", "balanced_accuracy", "f1", "roc_auc", "log_loss")
MULTILABEL_METRICS = ("accuracy", "precision", "recall", *SINGLE_LABEL_METRICS[1:])
POSITIVE_CLASS_METRICS = ("recall", "precision", "average_precision")
BINARY_METRICS = ("gini", "ks", "brier")
ORDINAL_METRICS = ("within_one", "steps_off")
REGRESSION_METRICS = ("mae", "rmse", "r2")
LOWER_IS_BETTER = ("mae", "rmse", "log_loss", "brier", "cost", "steps_off")
MIN_PROBABILITY = 1e-15
# Folds share training rows, so their errors are correlated and the row variance is too small.
CV_ERROR_INFLATION = 1.1
# For a fixed model, a class's AUC has the variance of three Bernoulli trials per row. For a class
# of 20 rows, variance between the fold models halves that. See benchmarks/honesty.py.
AUC_TRIALS_PER_ROW, AUC_SMALL_CLASS_SIZE = 3, 20
# A maximum over thresholds is biased upward, so the lower bound of KS holds for all thresholds at
# once. This is the ratio of Smirnov's critical value to that for one threshold, at 2.5%.
KS_LOWER_BOUND_SCALE = 1.39


@dataclass(frozen=True)
class ScoreEstimate:
    """A score whose sampling error is, to first order, the sum of `influence`, shape (n_rows,)."""

    value: float
    influence: Array
    # For a mean of per-class proportions, shape (3, n_classes): each proportion, its row count and
    # its cluster count. Ten misclassified rows have zero variance but little information.
    components: Array = field(default_factory=lambda: np.empty((3, 0)))
    scale: float = 1.0  # Rounding tolerances are relative to this.

    def rescale(self, factor: float, offset: float = 0) -> "ScoreEstimate":
        """Return the estimate of `factor * score + offset`."""
        value = factor * self.value + offset
        if abs(value) < ROUNDING_TOLERANCE:  # Such as the baseline's Gini, which must not be -0.
            value = 0.0
        return ScoreEstimate(value, factor * self.influence, self.components)


@dataclass(frozen=True)
class EvaluationSet:
    """The labels, weights, folds and clusters of the scored rows.

    Arrays have shape (n_rows,); a multilabel `y_true` has shape (n_rows, n_labels). With a repeated
    splitter, a row appears once per repetition.
    """

    y_true: Array
    weights: Array
    folds: Array
    cluster_ids: Array  # Rows of one cluster are not independent.
    # Its positive class, class order and costs enable further metrics.
    decision_rule: DecisionRule | None = None

    @property
    def is_regression(self) -> bool:
        """Whether `y_true` holds values, which are floats, and not class indices."""
        return self.y_true.dtype.kind == "f"

    @property
    def metrics(self) -> tuple[str, ...]:
        if self.is_regression:
            return REGRESSION_METRICS
        if self.decision_rule is not None:
            return list_metrics(self.decision_rule)
        return MULTILABEL_METRICS if self.y_true.ndim == 2 else SINGLE_LABEL_METRICS

    def select_rows(self, rows: Array) -> "EvaluationSet":
        """Return the subset for a mask or indices, with the clusters renumbered from 0."""
        return replace(
            self,
            y_true=self.y_true[rows],
            weights=self.weights[rows],
            folds=self.folds[rows],
            cluster_ids=pd.factorize(self.cluster_ids[rows])[0],
        )

    def reweight_to_priors(self, priors: Array) -> "EvaluationSet":
        """Return a copy reweighted so that the class frequencies equal `priors`."""
        class_frequencies = np.bincount(self.y_true, self.normalized_weights, len(priors))
        factors = priors / (priors @ (class_frequencies > 0)) / class_frequencies.clip(1e-300)
        return replace(self, weights=self.weights * factors[self.y_true])

    @cached_property
    def normalized_weights(self) -> Array:
        return self.weights / self.weights.sum()

    @cached_property
    def _total_weight(self) -> float:
        """1 but for rounding error. Dividing by it makes the mean of ones exactly 1."""
        return float(self.normalized_weights.sum())

    def get_metric_scale(self, metric: str) -> float:
        """Return the target's standard deviation for a metric in its units, else 1."""
        return (float(self.y_true.std()) or 1.0) if metric in ("mae", "rmse") else 1.0

    @cached_property
    def error_inflation(self) -> float:
        return CV_ERROR_INFLATION if self.folds.any() else 1

    @cached_property
    def _n_clusters(self) -> int:
        return int(self.cluster_ids.max()) + 1

    @cached_property
    def _critical_value(self) -> float:
        return compute_critical_value(self.cluster_ids)

    def _sum_cluster_squares(self, values: Array) -> float:
        """Return the sum of the squared cluster totals of `values`, shape (n_rows,)."""
        if self._n_clusters < len(values):
            values = np.bincount(self.cluster_ids, values)
        return float(values @ values)

    def compute_subset_sizes(self, mask: Array) -> Array:
        """Return Kish's effective row and cluster count of the rows in `mask`, shape (2,)."""
        weights = self.normalized_weights * mask
        squares = np.maximum([weights @ weights, self._sum_cluster_squares(weights)], 1e-300)
        return weights.sum() ** 2 / squares

    @cached_property
    def class_sizes(self) -> Array:
        """Effective sizes, indexed by [class or label, rows or clusters, absent or present]."""
        if self.y_true.ndim == 2:
            masks = ((x == 0, x != 0) for x in self.y_true.T)
            return np.array([[*map(self.compute_subset_sizes, x)] for x in masks]).swapaxes(1, 2)
        weights, y_true = self.normalized_weights, self.y_true.astype(np.intp)
        row_squares = cluster_squares = np.bincount(y_true, weights**2, 2)
        n_classes = len(row_squares)
        if self._n_clusters < len(y_true):
            key_indices, keys = pd.factorize(self.cluster_ids * n_classes + y_true)
            squares = np.bincount(key_indices, weights) ** 2
            cluster_squares = np.bincount(keys % n_classes, squares, n_classes)
        totals = np.bincount(y_true, weights, n_classes)
        sizes = (totals**2 / np.maximum([row_squares, cluster_squares], 1e-300)).T
        return np.stack([sizes.sum(axis=0) - sizes, sizes], axis=2)

    def estimate_mean(self, values: Array) -> ScoreEstimate:
        """Estimate the weighted mean of per-row `values`, such as losses."""
        value = float((values * self.normalized_weights).sum() / self._total_weight)
        return ScoreEstimate(value, self.normalized_weights * (values - value))

    def estimate_score(self, metric: str, proba: Array, y_pred: Array) -> ScoreEstimate:
        """Estimate `metric` from `proba`, shape (n_rows, n_classes), and `y_pred`."""
        weights, y_true = self.normalized_weights, self.y_true
        if self.is_regression:
            estimate = _estimate_regression_score(self, metric, proba[:, 0])
            return replace(estimate, scale=self.get_metric_scale(metric))
        if metric == "roc_auc":
            return _estimate_mean_auc(self, proba)
        if y_true.ndim == 2:
            return _estimate_multilabel_score(self, metric, proba, y_pred)
        if metric == "log_loss":
            true_proba = proba[np.arange(len(y_true)), y_true]
            return self.estimate_mean(-np.log(np.maximum(true_proba, MIN_PROBABILITY)))
        if metric == "gini":
            return _estimate_mean_auc(self, proba).rescale(2, offset=-1)
        if metric == "ks":
            rates, influence = compute_ks(proba[:, 1], y_true == 1, weights, self.folds)
            components = np.array([rates, *self.class_sizes[:, :, 1].T])
            return ScoreEstimate(float(rates.sum()), influence, components).rescale(1, offset=-1)
        if metric == "brier":
            return self.estimate_mean((proba[:, 1] - y_true) ** 2)
        if metric == "accuracy":
            return self.estimate_mean(y_pred == y_true)
        if metric in SINGLE_LABEL_METRICS:
            sizes = np.zeros((2, proba.shape[1]))
            sizes[:, : len(self.class_sizes)] = self.class_sizes[: proba.shape[1], :, 1].T
            return _estimate_macro_average(metric, weights, y_true, y_pred, sizes)
        if metric in ORDINAL_METRICS:
            steps = abs(y_pred.astype(np.intp) - y_true)
            return self.estimate_mean(steps <= 1 if metric == "within_one" else steps)
        assert self.decision_rule is not None
        if metric == "cost":
            return self.estimate_mean(np.asarray(self.decision_rule.costs)[y_true, y_pred])
        positive = self.decision_rule.outcome.get_ranking_class()
        if metric == "average_precision":
            return _estimate_average_precision(self, proba[:, positive], y_true == positive)
        return _estimate_subset_accuracy(
            self, (y_true if metric == "recall" else y_pred) == positive, y_pred
        )

    def _get_upper_bound(self, metric: str) -> float:
        """Return the maximum cost or ordinal distance for those metrics, else 1."""
        if self.decision_rule is None or metric not in ("cost", "steps_off"):
            return 1
        costs, n_classes = self.decision_rule.costs, self.decision_rule.outcome.n_classes
        return float(np.max(costs)) if costs is not None and metric == "cost" else n_classes - 1

    def compute_interval(self, metric: str, estimate: ScoreEstimate) -> tuple[float, float]:
        """Return the 95% interval of `estimate`."""
        if (upper_bound := self._get_upper_bound(metric)) != 1:
            low, high = self.compute_interval("accuracy", estimate.rescale(1 / upper_bound))
            return low * upper_bound, high * upper_bound
        if metric in ("gini", "ks"):  # Each is twice a score in [0, 1], minus 1.
            unit_metric = "roc_auc" if metric == "gini" else "balanced_accuracy"
            bounds = self.compute_interval(unit_metric, estimate.rescale(0.5, offset=0.5))
            low, high = (2 * bound - 1 for bound in bounds)
            if metric == "ks":
                low = max(estimate.value - KS_LOWER_BOUND_SCALE * (estimate.value - low), 0.0)
            return low, high
        value, critical_value = estimate.value, self._critical_value
        cluster_variance = self._sum_cluster_squares(estimate.influence)
        correction = self._n_clusters / max(self._n_clusters - 1, 1)
        standard_error = self.error_inflation * math.sqrt(correction * cluster_variance)
        if np.isnan(value):
            return value, value
        if metric in ("log_loss", *REGRESSION_METRICS):
            # Losses are skewed, so compute the interval on the log scale.
            loss = 1 - value if metric == "r2" else value
            factor = np.exp(min(critical_value * standard_error / max(loss, MIN_PROBABILITY), 20))
            low, high = float(loss / factor), float(loss * factor)
            return (1 - high, 1 - low) if metric == "r2" else (low, high)
        # Wilson interval, with the binomial sample size that gives this standard error.
        if standard_error > 1e-12 and 0 < value < 1:
            effective_size = value * (1 - value) / standard_error**2
        else:
            effective_size = 1 / self._sum_cluster_squares(self.normalized_weights)
        half_widths = compute_wilson_half_widths(value, effective_size, critical_value)
        # Half-widths combine as independent errors.
        if n_components := estimate.components.shape[1]:
            proportions, sizes = estimate.components[0], self._estimate_component_sizes(estimate)
            if metric == "roc_auc":
                sizes = AUC_TRIALS_PER_ROW * sizes**2 / (sizes + AUC_SMALL_CLASS_SIZE)
            sizes = sizes / self.error_inflation**2
            squares = compute_wilson_half_widths(proportions, sizes, critical_value) ** 2
            half_widths = np.maximum(half_widths, np.sqrt(squares.sum(axis=1)) / n_components)
        low, high = value - half_widths[0], value + half_widths[1]
        return float(max(low, 0)), float(min(high, max(value, 1)))

    def compare_scores(
        self,
        first: ScoreEstimate,
        second: ScoreEstimate,
        significance_level: float = SIGNIFICANCE_LEVEL,
    ) -> Difference:
        """Return the paired difference `first - second` of two scores on these rows."""
        influence = self.error_inflation * (first.influence - second.influence)
        difference = estimate_difference(
            first.value - second.value, influence, self.cluster_ids, significance_level
        )
        return ScaledDifference.from_difference(difference, first.scale)

    def compare_auc_with_chance(
        self, auc: ScoreEstimate, significance_level: float = SIGNIFICANCE_LEVEL
    ) -> Difference:
        """Return `auc - 0.5`, with the larger of its estimated and Mann-Whitney null errors."""
        sizes = self._estimate_component_sizes(auc)
        null_error = np.sqrt((1 / (12 * sizes)).sum()) / max(len(sizes), 1)
        error = max(compute_standard_error(auc.influence, self.cluster_ids), null_error)
        critical_value = compute_critical_value(self.cluster_ids, significance_level)
        half_width = critical_value * self.error_inflation * error
        return Difference(*(auc.value - 0.5 + float(x) for x in (0, -half_width, half_width)))

    def _estimate_component_sizes(self, estimate: ScoreEstimate) -> Array:
        """Return the sample size of each component, between its cluster count and its row count.

        By Korn and Graubard's method, the row count is divided by the measured design effect and
        reduced where few clusters measure it. A proportion of 0 or 1 measures none.
        """
        proportions, row_counts, cluster_counts = estimate.components
        if (row_variance := estimate.influence @ estimate.influence) < 1e-24:
            return cluster_counts
        design_effect = max(self._sum_cluster_squares(estimate.influence) / row_variance, 1)
        t_quantiles = special.stdtrit(np.maximum(cluster_counts - 1, 1), SIGNIFICANCE_LEVEL)
        sizes = row_counts / design_effect * (special.ndtri(SIGNIFICANCE_LEVEL) / t_quantiles) ** 2
        return np.maximum(cluster_counts, sizes * (proportions * (1 - proportions) > 1e-9))


def list_metrics(decision_rule: DecisionRule) -> tuple[str, ...]:
    """Return the metrics that apply to the outcome and costs of `decision_rule`."""
    outcome = decision_rule.outcome
    if outcome.is_regression:
        return REGRESSION_METRICS
    if outcome.is_multilabel:
        return MULTILABEL_METRICS
    return (
        SINGLE_LABEL_METRICS
        + POSITIVE_CLASS_METRICS * (outcome.positive is not None)
        + BINARY_METRICS * outcome.is_binary
        + ORDINAL_METRICS * outcome.is_ordinal
        + ("cost",) * (decision_rule.costs is not None)
    )


def _estimate_regression_score(
    evaluation_set: EvaluationSet, metric: str, y_pred: Array
) -> ScoreEstimate:
    """Estimate a regression metric, or as "roc_auc" how well `y_pred` ranks the upper half."""
    y_true = evaluation_set.y_true
    if metric == "roc_auc":
        median = np.median(y_true)
        is_high = y_true > median if median < y_true.max() else y_true == median
        halves = replace(evaluation_set, y_true=is_high.astype(np.intp))
        return _estimate_mean_auc(halves, np.column_stack([-y_pred, y_pred]))
    if metric == "mae":
        return evaluation_set.estimate_mean(abs(y_true - y_pred))
    mse = evaluation_set.estimate_mean((y_true - y_pred) ** 2)
    if metric == "rmse":
        return ScoreEstimate(mse.value**0.5, mse.influence / (2 * mse.value**0.5 or 1))
    if not np.ptp(y_true):
        return ScoreEstimate(np.nan, np.zeros(len(y_true)))
    deviations = y_true - evaluation_set.normalized_weights @ y_true
    variance = evaluation_set.estimate_mean(deviations**2)
    ratio = mse.value / variance.value
    return ScoreEstimate(1 - ratio, (ratio * variance.influence - mse.influence) / variance.value)


def _estimate_subset_accuracy(
    evaluation_set: EvaluationSet, mask: Array, y_pred: Array
) -> ScoreEstimate:
    """Estimate recall or precision as the accuracy within `mask`.

    For an empty mask the value is 0, as in scikit-learn, and the interval is [0, 1].
    """
    weights, is_correct = evaluation_set.normalized_weights * mask, y_pred == evaluation_set.y_true
    weights = weights / (weights.sum() or 1)
    value = float(min(weights @ is_correct, 1))
    sizes = np.maximum(evaluation_set.compute_subset_sizes(mask), 1e-9)
    return ScoreEstimate(value, weights * (is_correct - value), np.array([[value, *sizes]]).T)


def _estimate_average_precision(
    evaluation_set: EvaluationSet, proba: Array, is_positive: Array
) -> ScoreEstimate:
    value, influence = compute_average_precision(
        proba, is_positive, evaluation_set.normalized_weights
    )
    sizes = np.maximum(evaluation_set.compute_subset_sizes(is_positive), 1e-9)
    return ScoreEstimate(value, influence, np.array([[value, *sizes]]).T)


def _estimate_macro_average(
    metric: str, weights: Array, y_true: Array, y_pred: Array, sizes: Array
) -> ScoreEstimate:
    """Estimate balanced accuracy or macro F1: the mean over classes of a ratio of two sums."""
    is_correct, n_classes = y_pred == y_true, sizes.shape[1]
    denominators, true_positives = (
        np.bincount(y_true, row_weights, n_classes)
        for row_weights in (weights, weights * is_correct)
    )
    if metric == "f1":
        f1_denominators = (denominators + np.bincount(y_pred, weights, n_classes)) / 2
        # A class's F1 has the variance of (true + predicted rows) / (2 - F1) Bernoulli trials.
        divisors = np.maximum(denominators * (2 * f1_denominators - true_positives), 1e-300)
        sizes = sizes * np.minimum(2 * f1_denominators**2 / divisors, 1)
        denominators = f1_denominators
    is_present = denominators > 0
    inverse = np.divide(
        1 / is_present.sum(), denominators, out=np.zeros(n_classes), where=is_present
    )
    class_scores = true_positives * inverse * is_present.sum()
    class_penalties = class_scores * inverse
    row_penalties = (
        (class_penalties[y_true] + class_penalties[y_pred]) / 2
        if metric == "f1"
        else class_penalties[y_true]
    )
    influence = weights * (is_correct * inverse[y_true] - row_penalties)
    components = np.array([class_scores, *sizes])[:, sizes[0] > 0]
    return ScoreEstimate(float(class_scores[is_present].mean()), influence, components)


def _estimate_multilabel_score(
    evaluation_set: EvaluationSet, metric: str, proba: Array, y_pred: Array
) -> ScoreEstimate:
    """Estimate a multilabel metric. `proba` and `y_pred` have shape (n_rows, n_labels)."""
    y_true, weights = evaluation_set.y_true, evaluation_set.normalized_weights
    if metric == "log_loss":
        true_proba = np.where(y_true, proba, 1 - proba).clip(MIN_PROBABILITY)
        return evaluation_set.estimate_mean(-np.log(true_proba).mean(axis=1))
    if metric == "balanced_accuracy":
        columns = zip(
            y_true.T.astype(np.intp),
            y_pred.T.astype(np.intp),
            evaluation_set.class_sizes,
            strict=True,
        )
        estimates = [_estimate_macro_average(metric, weights, *column) for column in columns]
        return ScoreEstimate(
            float(np.mean([estimate.value for estimate in estimates])),
            np.mean([estimate.influence for estimate in estimates], axis=0),
            np.hstack([estimate.components for estimate in estimates]),
        )
    n_correct, n_true, n_predicted = (
        (y_true & y_pred).sum(axis=1),
        y_true.sum(axis=1),
        y_pred.sum(axis=1),
    )
    denominators = {
        "accuracy": n_true + n_predicted - n_correct,
        "precision": n_predicted,
        "recall": n_true,
        "f1": (n_true + n_predicted) / 2,
    }
    # A row with no true and no predicted label scores 1.
    return evaluation_set.estimate_mean(
        np.where(n_true + n_predicted, n_correct / denominators[metric].clip(0.5), 1)
    )


def _iter_auc_folds(
    evaluation_set: EvaluationSet, n_classes: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield each fold's row indices, the classes with a defined AUC, and their indicators."""
    y_true, folds = evaluation_set.y_true, evaluation_set.folds
    classes = np.arange(int(n_classes == 2 and y_true.ndim == 1), n_classes)
    for fold in range(folds.max() + 1):
        row_indices = (folds == fold).nonzero()[0]
        labels = y_true[row_indices]
        is_positive = labels.T if y_true.ndim == 2 else labels == classes[:, None]
        if (is_defined := is_positive.any(axis=1) & ~is_positive.all(axis=1)).any():
            yield row_indices, classes[is_defined], is_positive[is_defined]


def _estimate_mean_auc(evaluation_set: EvaluationSet, proba: Array) -> ScoreEstimate:
    """Estimate the one-vs-rest AUC, averaged over classes and then over folds.

    Pooling the folds would rank one fold's probabilities against another's.
    """
    fold_aucs, influence = [], np.zeros(len(proba))
    # Per class: the sum of the fold AUCs, and the fold count.
    sums = np.zeros((2, proba.shape[1]))
    for row_indices, classes, is_positive in _iter_auc_folds(evaluation_set, proba.shape[1]):
        fold_proba = np.array([proba[:, index][row_indices] for index in classes])
        aucs, influence[row_indices] = compute_auc(
            fold_proba, is_positive, evaluation_set.weights[row_indices]
        )
        fold_aucs.append(aucs.sum() / len(aucs))
        sums[0, classes] += aucs
        sums[1, classes] += 1
    if not fold_aucs:
        return ScoreEstimate(np.nan, influence)
    scored_classes = np.flatnonzero(sums[1])
    sizes = 1 / (1 / evaluation_set.class_sizes[scored_classes]).sum(axis=2)
    components = np.vstack([sums[0, scored_classes] / sums[1, scored_classes], sizes.T])
    return ScoreEstimate(float(np.mean(fold_aucs)), influence / len(fold_aucs), components)
