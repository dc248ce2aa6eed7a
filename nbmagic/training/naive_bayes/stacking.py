"""Meta-learners that combine the out-of-fold probabilities of the families."""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.heads import AdditiveHead, StackingHead
from nbmagic.training import logistic
from nbmagic.training.naive_bayes.families import compute_log_prior
from nbmagic.training.newton_step import compute_bounded_step, constrain_gaussian
from nbmagic.training.training_set import TrainingSet

MIXTURE_MAX_ITER = 30
MIXTURE_TOLERANCE = 1e-4
# Of a weight, per iteration. Weights stay positive, so no row gets a probability near 0.
MAX_MIXTURE_DECREASE = 0.9
RIDGE = 1.0  # The scikit-learn default, C=1.
# In nats. Convergence is quadratic only if the Hessian uses all rows.
EXACT_TOLERANCE = 1e-6
TOLERANCE_PER_SCORE = 1e-5  # Per row and score.
INTERCEPT_RIDGE = 1e-9
MIN_PROBA = 1e-9  # Products of smaller values are subnormal floats, which are slow.
# Above this, each family has one coefficient instead of an (n_classes, n_classes) matrix.
MAX_COEFFICIENTS = 750


def fit_mixture_weights(true_class_proba: Array, row_weights: Array) -> Array:
    """Minimize the mixture log loss. `true_class_proba` has shape (n_families, n_rows).

    Newton's method minimizes the loss plus the sum of the weights, where that sum is 1.
    """
    weights = np.full(len(true_class_proba), 1 / len(true_class_proba))
    true_class_proba = true_class_proba.clip(1e-15)
    normalized_weights = row_weights / row_weights.sum()
    for _ in range(MIXTURE_MAX_ITER):
        previous_weights = weights
        # An EM step, which cannot increase the loss, corrects an overshoot of the last Newton step.
        weights = weights * (true_class_proba @ (normalized_weights / (weights @ true_class_proba)))
        ratios = true_class_proba / (weights @ true_class_proba)
        hessian = (ratios * normalized_weights) @ ratios.T + 1e-9 * np.eye(len(weights))
        gradient = 1 - ratios @ normalized_weights
        step, _ = compute_bounded_step(hessian, gradient, MAX_MIXTURE_DECREASE * weights)
        weights = weights + step
        if abs(weights - previous_weights).max() < MIXTURE_TOLERANCE:
            break
    return weights / weights.sum()


class FamilyStacker:
    """Fits the logistic meta-learner, on all families or without one.

    For a binary target it uses only the probability of class 1.
    """

    def __init__(
        self,
        training_set: TrainingSet,
        base_models: dict[str, AdditiveHead],
        oof_proba: dict[str, Array],
    ) -> None:
        self.base_models, self.n_classes = base_models, training_set.n_classes
        n_scores, n_rows = 1 if self.n_classes == 2 else self.n_classes, len(training_set.labels)
        is_exact = logistic.is_hessian_exact(n_scores, n_rows)
        dtype = np.float64 if is_exact else np.float32
        self.targets = logistic.LogisticTargets.from_labels(
            training_set.labels, self.n_classes, training_set.effective_weights, dtype
        )
        inputs: Array = np.array([oof_proba[name][-n_scores:] for name in base_models], dtype)
        self.inputs = inputs.reshape(-1, n_scores, n_rows)
        self.inputs[self.inputs < MIN_PROBA] = 0
        self.is_shared = len(base_models) * n_scores**2 > MAX_COEFFICIENTS
        self.log_prior = logistic.reduce_to_scores(
            compute_log_prior(training_set.total_statistics.class_counts)
        )
        self.tolerance = TOLERANCE_PER_SCORE * self.targets.y_true.size
        self.solution = self._fit(
            self.inputs, None, EXACT_TOLERANCE if is_exact else self.tolerance
        )

    def build_head(self) -> StackingHead:
        return self._build_head(self.base_models, self.solution)

    def fit_head_without(self, family: str) -> StackingHead:
        """Refit without `family`, from the full solution's posterior given zeros for `family`."""
        is_removed = np.array([name == family for name in self.base_models])
        weights, coef = self.solution.weights, self.solution.coef
        if self.is_shared:
            parameter_mask = np.append(is_removed, np.zeros(coef.size, bool))
        else:
            parameter_mask = np.tile(np.append(False, is_removed.repeat(len(coef))), len(coef))
        parameters, covariance = np.append(weights, coef), self.solution.covariance.copy()
        is_free = covariance.diagonal() > 0
        if len(removed_indices := np.flatnonzero(parameter_mask & is_free)):
            constrain_gaussian(parameters, covariance, removed_indices)
        start = None if is_removed.all() else parameters[~parameter_mask]
        base_models = {name: head for name, head in self.base_models.items() if name != family}
        return self._build_head(
            base_models, self._fit(self.inputs[~is_removed], start, self.tolerance)
        )

    def _fit(
        self, inputs: Array, start: Array | None, tolerance: float
    ) -> logistic.LogisticSolution:
        """Fit on `inputs` from the flat parameters `start`, or else from the class priors."""
        _, n_scores, n_rows = inputs.shape
        design = np.ones((1, n_rows), inputs.dtype)
        if not self.is_shared:
            design = np.vstack([design, *inputs])
        meta_features = inputs if self.is_shared else inputs[:0]
        n_weights = len(meta_features)
        if start is None:
            weights, coef = np.zeros(n_weights), np.zeros((n_scores, len(design)))
            coef[:, 0] = self.log_prior
        else:
            weights, coef = start[:n_weights].clip(0), start[n_weights:].reshape(n_scores, -1)
        # An intercept needs regularization only if its class has no rows.
        intercept_ridge = INTERCEPT_RIDGE if self.targets.y_true.any(axis=1).all() else 0.1
        ridge = np.append(intercept_ridge, np.full(len(design) - 1, RIDGE))
        return logistic.fit_logistic(
            meta_features,
            design,
            self.targets,
            (weights, coef),
            logistic.QuadraticPenalty(
                RIDGE * np.eye(n_weights), np.zeros(n_weights), ridge, np.eye(n_scores)
            ),
            max_iter=30,
            tolerance=tolerance,
        )

    def _build_head(
        self, base_models: dict[str, AdditiveHead], solution: logistic.LogisticSolution
    ) -> StackingHead:
        n_classes, n_scores = self.n_classes, len(solution.coef)
        coefficients = np.zeros((len(base_models), n_classes, n_classes))
        if self.is_shared:
            coefficients += solution.weights[:, None, None] * np.eye(n_classes)
        else:
            class_coef = logistic.expand_to_classes(solution.coef[:, 1:].T).reshape(
                -1, n_scores, n_classes
            )
            coefficients[:, :, -n_scores:] = class_coef.transpose(0, 2, 1)
        intercept = logistic.expand_to_classes(solution.coef[:, 0])
        return StackingHead(
            base_models, dict(zip(base_models, coefficients, strict=True)), intercept
        )
