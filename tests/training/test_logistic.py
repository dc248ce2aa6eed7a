import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from nbmagic.training.logistic import LogisticTargets, QuadraticPenalty, fit_logistic


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_rows", [300, 6_000])  # 6,000 rows use a sampled Hessian.
def test_fit_logistic_matches_bounded_scipy_optimum(n_classes, n_rows):
    rng = np.random.default_rng(0)
    labels = rng.integers(n_classes, size=n_rows)
    targets = LogisticTargets.from_labels(
        labels, n_classes, rng.uniform(0.5, 2, n_rows), np.float64
    )
    n_scores = len(targets.y_true)
    signs = np.array([1, -1, 0.5])[:, None, None]  # The second unconstrained weight is negative.
    meta_features = signs * targets.y_true + rng.normal(size=(3, n_scores, n_rows))
    design = np.vstack([np.ones(n_rows), labels + rng.normal(0, 2, n_rows)])
    penalty = QuadraticPenalty(np.eye(3), np.zeros(3), np.ones(2), 3 * np.eye(n_scores) - 0.5)

    def compute_objective(parameters):
        weights, coef = parameters[:3], parameters[3:].reshape(n_scores, 2)
        scores = np.tensordot(weights, meta_features, 1) + coef @ design
        slopes = coef[:, 1]
        squares = weights @ weights + coef[:, 0] @ coef[:, 0]
        return (
            targets.compute_loss(scores) + (squares + slopes @ penalty.score_precision @ slopes) / 2
        )

    bounds = [(0, None)] * 3 + [(None, None)] * (2 * n_scores)
    reference = minimize(compute_objective, np.zeros(len(bounds)), bounds=bounds, tol=1e-12)
    initial_parameters = np.ones(3), np.zeros((n_scores, 2))
    solution = fit_logistic(
        meta_features, design, targets, initial_parameters, penalty, max_iter=40, tolerance=1e-9
    )
    assert solution.weights[1] == 0
    assert np.append(solution.weights, solution.coef) == pytest.approx(reference.x, abs=5e-3)


@pytest.mark.parametrize(("n_classes", "n_inputs"), [(3, 10), (6, 3)])  # One per Gram method.
def test_covariance_inverts_numerical_hessian(rng, n_classes, n_inputs):
    labels = rng.integers(n_classes, size=200)
    targets = LogisticTargets.from_labels(labels, n_classes, rng.uniform(0.5, 2, 200), np.float64)
    meta_features = targets.y_true + rng.normal(size=(2, n_classes, 200))
    design = rng.normal(size=(n_inputs, 200))
    penalty = QuadraticPenalty(np.eye(2), np.zeros(2), np.ones(n_inputs), np.eye(n_classes))
    start = np.zeros(2), np.zeros((n_classes, n_inputs))
    solution = fit_logistic(
        meta_features, design, targets, start, penalty, max_iter=40, tolerance=1e-12
    )

    def compute_gradient(parameters):
        coef = parameters[2:].reshape(n_classes, n_inputs)
        scores = np.tensordot(parameters[:2], meta_features, 1) + coef @ design
        errors = (targets.compute_mean(scores) - targets.y_true) * targets.weights
        return np.append(np.tensordot(meta_features, errors), errors @ design.T) + parameters

    optimum = np.append(solution.weights, solution.coef)
    hessian = approx_fprime(optimum, compute_gradient, 1e-7)
    assert solution.covariance @ hessian == pytest.approx(np.eye(len(optimum)), abs=1e-3)
