"""Newton steps under nonnegativity constraints, and the covariance of their solution."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from nbmagic.arrays import Array


def compute_bounded_step(
    hessian: Array, gradient: Array, weights: Array
) -> tuple[Array, Callable[[], Array]]:
    """Return the Newton step that keeps `weights` nonnegative, and its covariance function."""
    # Decouple the weights that stay at 0, which avoids copying a submatrix.
    at_bound = ((weights <= 0) & (gradient[: len(weights)] >= 0)).nonzero()[0]
    if len(at_bound):
        hessian[at_bound], hessian[:, at_bound], hessian[at_bound, at_bound] = 0, 0, 1
        gradient[at_bound] = 0
    factor = _compute_cholesky_factor(hessian)
    step = -lapack.dpotrs(factor, gradient, lower=True)[0]
    if (weights + step[: len(weights)] >= 0).all():
        return step, partial(_invert_from_factor, factor, at_bound)
    covariance = _invert_from_factor(factor, at_bound)
    while len(negative_indices := (weights + step[: len(weights)] < 0).nonzero()[0]):
        constrain_gaussian(step, covariance, negative_indices, -weights[negative_indices])
    return step, lambda: covariance


def constrain_gaussian(
    means: Array, covariance: Array, indices: Array, values: Array | float = 0.0
) -> None:
    """Condition a multivariate normal on `x[indices] == values`, in place."""
    covariances = covariance[indices]
    factor = _compute_cholesky_factor(covariances[:, indices])
    regression_coef = lapack.dpotrs(factor, covariances, lower=True)[0]
    means -= (means[indices] - values) @ regression_coef
    covariance -= np.dot(covariances.T, regression_coef)
    means[indices], covariance[indices], covariance[:, indices] = values, 0, 0


def _compute_cholesky_factor(matrix: Array) -> Array:
    """Return the lower factor of `matrix`, adding diagonal jitter if rounding requires it."""
    for jitter in (0, 1e-4, 1e-2, 1, len(matrix)):
        jittered = matrix + np.diag(jitter * (abs(matrix.diagonal()) + 1e-9)) if jitter else matrix
        factor, error_code = lapack.dpotrf(jittered.T, lower=True)
        if not error_code:
            break
    return factor


def _invert_from_factor(factor: Array, fixed_indices: Array) -> Array:
    """Return the inverse of `factor @ factor.T`, with a variance of 0 at `fixed_indices`."""
    triangle = lapack.dpotri(factor, lower=True)[0]
    triangle.T.ravel()[:: len(triangle) + 1] /= 2
    triangle[fixed_indices, fixed_indices] = 0
    return np.add(triangle, triangle.T, order="C")
