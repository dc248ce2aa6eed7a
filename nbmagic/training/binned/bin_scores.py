"""The joint fit of one score per bin: a penalized logistic or least-squares regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nbmagic.arrays import Array
from nbmagic.training.logistic import LogisticTargets

MAX_ITER = 200
INTERCEPT_PRIOR_STD = 10.0
LOSS_TOLERANCE = 1e-3  # In nats per iteration; far below the sampling error of a coefficient.


class BinnedInput(NamedTuple):
    """One term of the regression. Its bin scores are `basis @ coefficients`."""

    bins: Array  # Shape (n_rows,).
    basis: Array  # Shape (n_bins, n_coefficients), for a standard normal prior.
    is_nonnegative: Array  # Shape (n_coefficients,).


@dataclass(frozen=True)
class BinScores:
    intercept: Array  # Shape (n_scores,).
    tables: list[Array]  # Per input, shape (n_bins, n_scores).
    row_scores: Array  # Shape (n_scores, n_rows).


def fit_bin_scores(
    inputs: Sequence[BinnedInput], targets: LogisticTargets, intercept: Array, contrasts: Array
) -> BinScores:
    """Minimize the loss of `targets` plus the priors, starting from the constant `intercept`.

    A coefficient has one entry per column of `contrasts`, of shape (n_scores, n_contrasts).
    """
    from scipy.optimize import Bounds, minimize  # Slow to import.

    n_rows, to_scores = len(targets.weights), np.linalg.pinv(contrasts)
    row_hessians = (
        targets.weights * targets.compute_hessian(targets.compute_mean(intercept[:, None])).mean()
    )
    constant = BinnedInput(
        np.zeros(n_rows, np.intp), np.full((1, 1), INTERCEPT_PRIOR_STD), np.zeros(1, bool)
    )
    inputs = [constant, *inputs]
    bases, penalties = zip(*(_precondition(x, row_hessians) for x in inputs), strict=True)
    basis, penalty = sparse.block_diag(bases, "csr"), np.concatenate(penalties)[:, None]
    offsets = np.cumsum([0, *map(len, bases)])
    bins = np.array([x.bins + start for x, start in zip(inputs, offsets, strict=False)], np.int32)
    indicator = sparse.csr_array(
        (
            np.ones(bins.size),
            bins.T.ravel(),
            np.arange(0, bins.size + 1, len(bins), dtype=np.int32),
        ),
        shape=(n_rows, offsets[-1]),
    )
    basis_transpose, indicator_transpose = basis.T, indicator.T

    def compute_table(parameters: Array) -> Array:
        return basis @ (parameters.reshape(len(penalty), -1) @ to_scores)

    def compute_row_scores(table: Array) -> Array:
        return np.ascontiguousarray((indicator @ table + intercept).T)

    def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        loss, mean = targets.compute_loss_and_mean(compute_row_scores(compute_table(parameters)))
        residuals = (mean - targets.y_true) * targets.weights
        gradient = basis_transpose @ (indicator_transpose @ residuals.T) @ to_scores.T
        prior_gradient = (penalty * parameters.reshape(gradient.shape)).ravel()
        return loss + prior_gradient @ parameters / 2, gradient.ravel() + prior_gradient

    is_nonnegative = np.concatenate([x.is_nonnegative for x in inputs]).repeat(len(to_scores))
    start = np.zeros(len(is_nonnegative))
    solution = minimize(
        compute_loss_and_gradient,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(np.where(is_nonnegative, 0, -np.inf)) if is_nonnegative.any() else None,
        options={"maxiter": MAX_ITER, "ftol": LOSS_TOLERANCE / targets.weights.sum()},
    )
    table = compute_table(solution.x)
    constant_table, *tables = np.split(table, offsets[1:-1])
    return BinScores(intercept + constant_table[0], tables, compute_row_scores(table))


def _precondition(term: BinnedInput, row_hessians: Array) -> tuple[Array, Array]:
    """Return an equivalent basis with a Hessian near the identity, and its prior precisions."""
    basis = term.basis
    hessian = (basis.T * np.bincount(term.bins, row_hessians, len(basis))) @ basis
    curvatures = hessian.diagonal()
    if not term.is_nonnegative.any():  # A rotation preserves the prior, but not the bounds.
        curvatures, rotation = np.linalg.eigh(hessian)
        basis = basis @ rotation
    return basis / np.sqrt(1 + curvatures), 1 / (1 + curvatures)
