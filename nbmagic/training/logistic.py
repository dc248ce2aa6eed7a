"""Penalized logistic regression by Newton's method, the solver of every meta-learner.

Scores are `weights @ meta_features + coef @ design`. The weights are nonnegative and shared by all
classes; `coef` has one row per score. A binary target has one score, the log-odds of class 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.packed_terms import MIN_SCORE_BY_ITEMSIZE, compute_softmax
from nbmagic.parallel import concurrent_cached_property, raise_if_interrupted
from nbmagic.training.newton_step import compute_bounded_step

MAX_STEP_HALVINGS = 12
MAX_SCORE_CHANGE = 30.0  # Prevents float32 overflow in exp.
# The Hessian can be estimated from far fewer rows than the gradient.
HESSIAN_SAMPLE_ROWS = 2_000
HESSIAN_SAMPLE_ENTRIES = 16_000  # n_rows * n_scores
HESSIAN_ROWS_PER_PARAMETER = 2
# The Hessian is reused until the loss changes by this fraction. Penalty tuning reads the inverse
# Hessian, so it needs a lower threshold.
HESSIAN_REFRESH_THRESHOLD, TUNING_REFRESH_THRESHOLD = 0.1, 0.03
RESAMPLE_THRESHOLD = 0.15  # The same for its sample of rows, which is slow to gather.
DAMPING = {4: 2e-6, 8: 1e-12}  # By item size; exceeds the rounding error of float32 and float64.
INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class LogisticTargets:
    """One-hot targets and row weights, with their log loss."""

    y_true: Array  # Shape (n_scores, n_rows): target probabilities, usually 0 or 1.
    weights: Array

    @classmethod
    def from_labels(
        cls, labels: Array, n_classes: int, weights: Array, dtype: type
    ) -> "LogisticTargets":
        scored_classes = np.arange(n_classes)[1 if n_classes == 2 else 0 :]
        return cls((labels == scored_classes[:, None]).astype(dtype), weights.astype(dtype))

    def __getitem__(self, rows: slice | Array) -> "LogisticTargets":
        y_true, weights = (np.ascontiguousarray(x[..., rows]) for x in (self.y_true, self.weights))
        return replace(self, y_true=y_true, weights=weights)

    def compute_mean(self, scores: Array) -> Array:
        """Return the expected `y_true` at `scores`; the loss gradient is that minus `y_true`."""
        return convert_to_proba(scores)

    def compute_hessian(self, mean: Array) -> Array:
        """Return the second derivative of each row's loss, given `compute_mean`."""
        return mean * (1 - mean)

    def compute_variance(self, column_means: Array) -> Array:
        """Return the variance of each row of `y_true`, whose weighted means are given."""
        return column_means * (1 - column_means)

    def compute_divergence(self, mean: Array, score_changes: Array) -> Array:
        """Return the KL divergence per row that `score_changes` cause, starting from `mean`."""
        score_changes = score_changes.clip(-MAX_SCORE_CHANGE, MAX_SCORE_CHANGE)
        if len(mean) == 1:
            normalizers = 1 + mean[0] * np.expm1(score_changes[0])
        else:
            normalizers = np.einsum("kn,kn->n", mean, np.exp(score_changes))
        return np.log(normalizers.clip(1e-30)) - np.einsum("kn,kn->n", mean, score_changes)

    def compute_loss(self, scores: Array) -> float:
        """Return the weighted sum of the log loss, for `scores` of shape (n_scores, n_rows)."""
        return float((self.compute_row_losses(scores) * self.weights).sum(dtype=np.float64))

    def compute_row_losses(self, scores: Array) -> Array:
        return self._compute_loss_terms(scores)[0]

    def compute_loss_and_mean(self, scores: Array) -> tuple[float, Array]:
        """Return the total loss and the probabilities, evaluating the exponentials once."""
        losses, exp_scores, normalizers = self._compute_loss_terms(scores)
        if len(scores) == 1:
            exp_scores = np.maximum(exp_scores, scores > 0)
        exp_scores /= normalizers
        return float((losses * self.weights).sum(dtype=np.float64)), exp_scores

    def _compute_loss_terms(self, scores: Array) -> tuple[Array, Array, Array]:
        """Return the loss per row, exp(scores - row maximum) and the sum of those per row."""
        min_score = MIN_SCORE_BY_ITEMSIZE[scores.itemsize]
        if len(scores) == 1:
            exp_scores = np.exp((-abs(scores)).clip(min_score, 0))
            normalizers = 1 + exp_scores[0]  # np.log is several times faster than np.log1p.
            losses = scores[0] * ((scores[0] > 0) - self.y_true[0]) + np.log(normalizers)
            return losses, exp_scores, normalizers
        exp_scores = np.subtract(scores, scores.max(axis=0), order="C")
        true_class_scores = np.einsum("kn,kn->n", exp_scores, self.y_true)
        np.exp(exp_scores.clip(min_score, 0, out=exp_scores), out=exp_scores)
        normalizers = exp_scores.sum(axis=0)
        return np.log(normalizers) - true_class_scores, exp_scores, normalizers


@dataclass(frozen=True)
class QuadraticPenalty:
    """A Gaussian prior on the meta-feature weights and the coefficients."""

    weight_precision: Array  # Shape (n_weights, n_weights).
    weight_mean: Array  # Shape (n_weights,): the prior mean.
    coef_precision: Array  # Shape (n_inputs,).
    # Shape (n_scores, n_scores): the precision among the coefficients of one input. It does not
    # apply to the first input, the intercept.
    score_precision: Array

    @concurrent_cached_property
    def precision(self) -> Array:
        """The Hessian of the penalty, by the weights and then the flattened coefficients."""
        n_weights, n_scores = len(self.weight_mean), len(self.score_precision)
        if not len(self.coef_precision):
            return self.weight_precision
        precision = np.zeros((n_weights + n_scores * len(self.coef_precision),) * 2)
        precision[:n_weights, :n_weights] = self.weight_precision
        blocks = self.coef_precision[:, None, None] * self.score_precision
        blocks[0] = self.coef_precision[0] * np.eye(n_scores)
        precision[self.coef_indices[:, :, None], self.coef_indices[:, None]] = blocks
        return precision

    @concurrent_cached_property
    def coef_indices(self) -> Array:
        """Index of each coefficient in the parameter vector, with shape (n_inputs, n_scores)."""
        indices = np.arange(len(self.score_precision) * len(self.coef_precision))
        return len(self.weight_mean) + indices.reshape(len(self.score_precision), -1).T

    def evaluate(self, parameters: Array) -> tuple[float, Array]:
        """Return the penalty and its gradient, given the weights and flattened coefficients."""
        deviations = parameters.copy()
        deviations[: len(self.weight_mean)] -= self.weight_mean
        gradient = self.precision @ deviations
        return float(deviations @ gradient) / 2, gradient


@dataclass(frozen=True)
class LogisticSolution:
    """The fitted parameters, training scores and Laplace covariance of `fit_logistic`."""

    weights: Array
    coef: Array  # Shape (n_scores, n_inputs).
    scores: Array
    loss: float
    penalty: QuadraticPenalty
    penalty_value: float
    compute_covariance: Callable[[], Array]  # Deferred, because it costs twice a Newton step.

    @concurrent_cached_property
    def covariance(self) -> Array:
        """Of the weights, then the coefficients; 0 for a weight at its bound."""
        return self.compute_covariance()

    @property
    def effective_dof(self) -> float:
        """The number of free parameters, each discounted by its shrinkage toward the prior."""
        n_free = np.count_nonzero(self.covariance.diagonal())
        return max(n_free - float(np.vdot(self.penalty.precision, self.covariance)), 0.0)


def convert_to_proba(scores: Array) -> Array:
    """Return the probabilities for `scores` of shape (..., n_scores, n_rows)."""
    if scores.shape[-2] > 1:
        return compute_softmax(scores)
    min_score = MIN_SCORE_BY_ITEMSIZE[scores.itemsize]
    return 1 / (1 + np.exp(np.clip(-scores, min_score, -min_score)))


def reduce_to_scores(class_values: Array) -> Array:
    """Convert shape (..., n_classes) to centered scores of shape (..., n_scores)."""
    if class_values.shape[-1] == 2:
        return class_values[..., 1:] - class_values[..., :1]
    n_classes = class_values.shape[-1]
    return class_values - class_values @ np.full((n_classes, 1), 1 / n_classes, class_values.dtype)


def expand_to_classes(score_values: Array) -> Array:
    """Convert shape (..., n_scores) to (..., n_classes)."""
    score_values = score_values.astype(np.float64)
    return score_values if score_values.shape[-1] > 1 else score_values * np.array([-0.5, 0.5])


def fit_logistic(
    meta_features: Array,
    design: Array,
    targets: LogisticTargets,
    initial_parameters: tuple[Array, Array],
    penalty: QuadraticPenalty,
    *,
    max_iter: int,
    tolerance: float,
    min_iter: int = 1,
    update_penalty: Callable[[LogisticSolution], QuadraticPenalty] | None = None,
    leverage: Array | float = 1.0,
) -> LogisticSolution:
    """Minimize the penalized log loss until an iteration gains less than `tolerance`.

    `meta_features` has shape (n_weights, n_scores, n_rows), and `design` (n_inputs, n_rows).
    `update_penalty` is called between iterations. Rows with high `leverage` are more likely to be
    sampled for the Hessian.
    """
    n_weights, n_scores, n_rows = meta_features.shape
    flat_features, dtype = meta_features.reshape(n_weights, n_scores * n_rows), meta_features.dtype

    def compute_scores(parameters: Array) -> Array:
        parameters = parameters.astype(dtype)
        coef = parameters[n_weights:].reshape(n_scores, -1)
        if not n_weights:
            return coef @ design
        first = (parameters[:n_weights] != 0).argmax()  # Initial weights begin with zeros.
        scores = (parameters[first:n_weights] @ flat_features[first:]).reshape(n_scores, n_rows)
        return np.add(scores, coef @ design, out=scores) if len(design) else scores

    parameters = np.concatenate(initial_parameters, axis=None)
    scores = compute_scores(parameters)
    loss, proba = targets.compute_loss_and_mean(scores)
    penalty_value, gradient = penalty.evaluate(parameters)
    loss_at_hessian = loss_at_sample = np.inf
    # An exact Hessian is recomputed in every iteration, which gives quadratic convergence.
    is_exact = update_penalty is None and is_hessian_exact(n_scores, n_rows)
    refresh_threshold = (
        HESSIAN_REFRESH_THRESHOLD if update_penalty is None else TUNING_REFRESH_THRESHOLD
    )
    for iteration in range(1, max_iter + 1):
        raise_if_interrupted()
        if is_exact or abs(loss_at_hessian - loss) >= refresh_threshold * loss:
            if abs(loss_at_sample - loss) >= RESAMPLE_THRESHOLD * loss:
                rows, row_weights = _sample_hessian_rows(len(parameters), proba, targets, leverage)
                sampled_meta, sampled_design = (
                    _take_rows(x, rows) for x in (meta_features, design)
                )
                loss_at_sample = loss
            loss_hessian = _compute_hessian(
                sampled_meta, sampled_design, _take_rows(proba, rows), row_weights, targets
            )
            loss_at_hessian = loss
        residuals = np.subtract(proba, targets.y_true, out=proba)
        residuals *= targets.weights
        if n_weights:
            gradient[:n_weights] += flat_features @ residuals.ravel()
        if len(design):
            gradient[n_weights:] += (residuals @ design.T).ravel()
        hessian = loss_hessian + penalty.precision
        hessian.ravel()[:: len(hessian) + 1] *= 1 + DAMPING[dtype.itemsize]
        step, compute_covariance = compute_bounded_step(hessian, gradient, parameters[:n_weights])

        score_change, objective, gain = compute_scores(step), loss + penalty_value, 0.0
        for _ in range(MAX_STEP_HALVINGS):
            trial, trial_scores = parameters + step, scores + score_change
            np.maximum(trial[:n_weights], 0, out=trial[:n_weights])
            trial_loss, proba = targets.compute_loss_and_mean(trial_scores)
            penalty_value, gradient = penalty.evaluate(trial)
            if (trial_gain := objective - trial_loss - penalty_value) >= 0:
                parameters, scores, loss, gain = trial, trial_scores, trial_loss, trial_gain
                break
            step /= 2
            score_change /= 2
        else:
            proba = targets.compute_mean(scores)
            penalty_value, gradient = penalty.evaluate(parameters)
        coef = parameters[n_weights:].reshape(n_scores, -1)
        solution = LogisticSolution(
            parameters[:n_weights], coef, scores, loss, penalty, penalty_value, compute_covariance
        )
        if iteration == max_iter or (gain < tolerance and iteration >= min_iter):
            break
        if update_penalty is not None and iteration > 1:
            penalty = update_penalty(solution)
            penalty_value, gradient = penalty.evaluate(parameters)
    return solution


def is_hessian_exact(n_scores: int, n_rows: int) -> bool:
    """Return whether `n_rows` is small enough that the Hessian always uses all rows."""
    return n_rows <= 2 * min(HESSIAN_SAMPLE_ROWS, HESSIAN_SAMPLE_ENTRIES // n_scores)


def _sample_hessian_rows(
    n_parameters: int, proba: Array, targets: LogisticTargets, leverage: Array | float
) -> tuple[Array | None, Array]:
    """Return an importance sample that favors uncertain rows, or None for all, and its weights."""
    weights = targets.weights
    sample_size = min(HESSIAN_SAMPLE_ROWS, HESSIAN_SAMPLE_ENTRIES // len(proba))
    sample_size = max(sample_size, HESSIAN_ROWS_PER_PARAMETER * n_parameters)
    if len(weights) <= 2 * sample_size:
        return None, weights
    hessians = targets.compute_hessian(proba).sum(axis=0) * weights * leverage + 1e-12
    inclusion_proba = np.minimum(
        1, hessians * (sample_size / hessians.sum()) + sample_size / len(weights) / 10
    )
    cumulative_counts = np.floor(inclusion_proba.cumsum(dtype=np.float64) + INVERSE_GOLDEN_RATIO)
    rows = np.flatnonzero(np.diff(cumulative_counts, prepend=0))
    return rows, weights[rows] / inclusion_proba[rows]


def _take_rows(array: Array, rows: Array | None) -> Array:
    return array if rows is None else array.take(rows, axis=-1)


def _compute_hessian(
    meta_features: Array, design: Array, proba: Array, weights: Array, targets: LogisticTargets
) -> Array:
    """Return the Hessian of the log loss with respect to the weights, then the coefficients."""
    n_weights, n_scores, n_rows = meta_features.shape
    proba = np.maximum(proba, 1e-10)  # Prevents subnormal products, which are slow.
    if n_scores == 1:
        scaled_inputs = np.concatenate([meta_features[:, 0], design])
        scaled_inputs *= np.sqrt(targets.compute_hessian(proba) * weights)
        return (scaled_inputs @ scaled_inputs.T).astype(np.float64)
    n_inputs = len(design)
    hessian = np.empty((n_weights + n_scores * n_inputs,) * 2)
    if n_weights:
        sqrt_weights = np.sqrt(proba * weights)
        centered = meta_features - np.einsum("tkn,kn->tn", meta_features, proba)[:, None]
        centered *= sqrt_weights
        flat_features = centered.reshape(n_weights, n_scores * n_rows)
        hessian[:n_weights, :n_weights] = flat_features @ flat_features.T
    if n_inputs:
        hessian[n_weights:, n_weights:] = _compute_coef_hessian(design, proba, weights)
    if n_inputs and n_weights:
        centered *= sqrt_weights
        cross_block = (centered.reshape(-1, n_rows) @ design.T).reshape(n_weights, -1)
        hessian[:n_weights, n_weights:], hessian[n_weights:, :n_weights] = (
            cross_block,
            cross_block.T,
        )
    return hessian


def _compute_coef_hessian(design: Array, proba: Array, weights: Array) -> Array:
    """Return the multiclass Hessian by the coefficients, from one Gram matrix per pair of classes.

    The probabilities sum to 1, so each diagonal block is minus the sum of the others in its row.
    """
    n_scores, n_inputs = len(proba), len(design)
    first, second = _list_pairs(n_scores, 1)
    pair_weights = (proba * weights)[first] * proba[second]
    grams = np.empty((len(first), n_inputs, n_inputs), design.dtype)
    # Multiply the inputs by each class pair's weights or by each other, whichever is fewer.
    if len(first) < n_inputs / 2:
        for gram, sqrt_weights in zip(grams, np.sqrt(pair_weights), strict=True):
            scaled_inputs = design * sqrt_weights
            np.matmul(scaled_inputs, scaled_inputs.T, out=gram)
    else:
        products = np.concatenate([design[index:] * row for index, row in enumerate(design)])
        rows, columns = _list_pairs(n_inputs, 0)
        grams[:, rows, columns] = grams[:, columns, rows] = pair_weights @ products.T
    blocks = np.empty((n_scores, n_scores, n_inputs, n_inputs))
    diagonal = np.arange(n_scores)
    blocks[first, second] = blocks[second, first] = -grams
    blocks[diagonal, diagonal] = 0
    blocks[diagonal, diagonal] = -blocks.sum(axis=1)
    return blocks.swapaxes(1, 2).reshape(n_scores * n_inputs, -1)


_list_pairs = lru_cache(maxsize=64)(np.triu_indices)
