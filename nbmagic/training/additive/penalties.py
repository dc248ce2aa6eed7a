"""Empirical Bayes penalty tuning, from the covariance that Newton's method already computes.

The updates are MacKay's: each variance is a sum of squares divided by its effective degrees of
freedom, with a prior contribution to both.
"""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.training.additive import design_matrix
from nbmagic.training.logistic import LogisticSolution, QuadraticPenalty
from nbmagic.training.training_set import TrainingSet

INTERCEPT_PRECISION = 1e-3  # Effectively unpenalized.
PRECISION_RANGE = (1e-3, 1e4)  # Keeps the Hessian well conditioned.
# The shrinkage of one feature's penalty toward that of its kind, in degrees of freedom.
PRIOR_DOF_BY_KIND = {
    design_matrix.INTERCEPT: 1.0,
    design_matrix.VALUE: 5.0,
    design_matrix.ONE_HOT: 10.0,
    design_matrix.RANK: 5.0,
    design_matrix.COSINE: 3.0,
    design_matrix.PRINCIPAL_COMPONENT: 3.0,
}


class PenaltyTuner:
    """Learns the precisions of the weights and coefficients, and the class covariance."""

    def __init__(
        self, training_set: TrainingSet, design: design_matrix.DesignMatrix, kinds: Array
    ) -> None:
        """Initialize the priors. `kinds` holds the kind of each meta-feature weight."""
        self.config = config = training_set.config
        same_kind = kinds[:, None] == kinds
        # Shrink the weights toward the mean of their kind, and that mean weakly toward 0.
        self.weight_structure = np.eye(len(kinds)) - same_kind / (same_kind.sum(axis=1) + 1)
        self.weight_precision = 1 / config.prior_variance
        n_feature_ids = design.feature_indices.max() + 2
        groups, self.group_indices = np.unique(
            design.kinds * n_feature_ids + design.feature_indices + 1, return_inverse=True
        )
        self.group_kinds = groups // n_feature_ids
        kind_variances = np.bincount(design.kinds, design.variances).clip(1)
        self.prior_variances = np.minimum(
            config.prior_variance, config.max_prior_variance / kind_variances
        )
        self.prior_dof = np.array([PRIOR_DOF_BY_KIND[kind] for kind in self.group_kinds])
        self.prior_class_covariance = _build_prior_class_covariance(training_set)

    def build_initial_penalty(self) -> QuadraticPenalty:
        return self._build_penalty(
            1 / self.prior_variances[self.group_kinds], np.linalg.inv(self.prior_class_covariance)
        )

    def update_penalty(self, solution: LogisticSolution) -> QuadraticPenalty:
        """Return the penalty after one empirical Bayes update from `solution`."""
        weights, coef, penalty = solution.weights, solution.coef, solution.penalty
        variances = solution.covariance.diagonal()[: len(weights)]
        weight_dof = (1 - self.weight_precision * variances[weights > 0]).clip(0).sum()
        squares = weights @ self.weight_structure @ weights
        self.weight_precision = (weight_dof + 1) / (squares + self.config.prior_variance)

        coef_indices, score_precision = penalty.coef_indices, penalty.score_precision
        blocks = (
            solution.covariance[coef_indices[:, :, None], coef_indices[:, None]]
            * penalty.coef_precision[:, None, None]
        )
        effective_dof = (
            len(score_precision) - np.einsum("ikl,kl->i", blocks, score_precision)
        ).clip(0)
        effective_dof = np.bincount(self.group_indices, effective_dof)
        squares = np.bincount(self.group_indices, (coef * (score_precision @ coef)).sum(axis=0))
        kind_variances = (np.bincount(self.group_kinds, squares) + self.prior_variances) / (
            np.bincount(self.group_kinds, effective_dof) + 1
        )
        group_precisions = (effective_dof + self.prior_dof) / (
            squares + self.prior_dof * kind_variances[self.group_kinds]
        )
        if len(score_precision) > 1:
            scaled = (coef * np.sqrt(penalty.coef_precision))[:, 1:]
            score_precision = self._update_score_precision(
                score_precision, scaled, blocks[1:].sum(axis=0)
            )
        return self._build_penalty(group_precisions, score_precision)

    def _update_score_precision(
        self, score_precision: Array, coef: Array, uncertainty: Array
    ) -> Array:
        """Apply the matrix form of the update, which pools correlated classes."""
        prior_weight = self.config.class_covariance_prior_weight
        whitening = _compute_matrix_power(score_precision, 0.5)
        effective_dof = (coef.shape[1] + prior_weight) * np.eye(
            len(score_precision)
        ) - whitening @ uncertainty @ whitening
        squares = coef @ coef.T + prior_weight * self.prior_class_covariance
        normalizer = _compute_matrix_power(effective_dof, -0.5) @ whitening
        score_precision = (
            whitening @ _compute_matrix_power(normalizer @ squares @ normalizer.T, -1) @ whitening
        )
        return score_precision * np.trace(np.linalg.inv(score_precision)) / len(score_precision)

    def _build_penalty(self, group_precisions: Array, score_precision: Array) -> QuadraticPenalty:
        coef_precision = group_precisions.clip(*PRECISION_RANGE)[self.group_indices]
        coef_precision[0] = INTERCEPT_PRECISION
        return QuadraticPenalty(
            self.weight_precision * self.weight_structure,
            np.zeros(len(self.weight_structure)),
            coef_precision,
            score_precision,
        )


def _build_prior_class_covariance(training_set: TrainingSet) -> Array:
    """Return the prior covariance of one input's coefficients across classes.

    For ordered classes it is mostly a linear trend plus a random walk.
    """
    n_classes = training_set.n_classes
    if n_classes == 2 or not training_set.is_ordered:
        return np.eye(1 if n_classes == 2 else n_classes)
    positions = np.linspace(-1, 1, n_classes)
    centering_matrix = np.eye(n_classes) - 1 / n_classes
    ordinal_covariance = (
        np.outer(positions, positions)
        - centering_matrix @ abs(positions[:, None] - positions) @ centering_matrix / 2
    )
    ordinal_fraction = training_set.config.ordinal_variance_fraction
    return ordinal_fraction * ordinal_covariance * n_classes / np.trace(ordinal_covariance) + (
        1 - ordinal_fraction
    ) * np.eye(n_classes)


def _compute_matrix_power(matrix: Array, power: float) -> Array:
    """Raise the symmetric positive semidefinite `matrix` to `power`."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors * eigenvalues.clip(1e-9) ** power) @ eigenvectors.T
