"""Loss derivatives of each fold model, laid out so that one matrix product aggregates them."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nbmagic.arrays import Array
from nbmagic.training.config import TrainingConfig
from nbmagic.training.logistic import LogisticTargets

SCORES_PER_CHUNK = 100_000  # Fits in the CPU cache.
FLOATS_PER_VECTOR = 4
MAX_ACTIVE_ROW_FRACTION = 0.8  # Above this, skipping the other rows saves no time.


@dataclass(frozen=True)
class LossDerivatives:
    """Weighted negative gradients per fold model, and diagonal Hessians averaged over the folds.

    A step is taken per class and, if there is a `class_scale`, also along that scale.
    """

    # One row per sample row: n_folds * n_scores negative gradients, n_scores Hessians, the Hessian
    # along `class_scale` if any, then zero padding.
    values: Array
    n_folds: int
    n_scores: int
    class_scale: Array | None
    row_indices: Array | None  # The rows that `values` covers; None for all rows.
    ridges: list[float]  # One per step direction.
    indicator: sparse.csc_array  # Has one entry per row of `values`; a template for sum_by_table.

    def split_sums(self, sums: Array) -> Iterator[tuple[Array, Array, float]]:
        """Yield the gradients, Hessians and ridge of each step direction.

        `sums` has shape (n_tables, n_columns, ...). The gradients have shape (n_tables, n_folds,
        n_scores or 1, ...), and the Hessians have size 1 on the fold axis.
        """
        n_steps, entry_shape = self.n_folds * self.n_scores, sums.shape[2:]
        gradients = sums[:, :n_steps].reshape(len(sums), self.n_folds, self.n_scores, -1)
        hessians = sums[:, None, n_steps:]
        # Before the caller modifies the gradients.
        along_scale = None if self.class_scale is None else self.class_scale[None] @ gradients
        shape = len(sums), self.n_folds, -1, *entry_shape
        yield gradients.reshape(shape), hessians[:, :, : self.n_scores], self.ridges[0]
        if along_scale is not None:
            yield along_scale.reshape(shape), hessians[:, :, [self.n_scores]], self.ridges[1]

    def sum_by_entry(self, matrix: sparse.csr_array) -> Array:
        """Sum `values` by table entry, given `matrix` of shape (n_rows, n_entries)."""
        return (matrix if self.row_indices is None else matrix[self.row_indices]).T @ self.values

    def sum_by_table(self, entries: list[Array], n_entries: int) -> Array:
        """Sum `values` by each array in `entries`, into shape (n_tables, n_entries, n_columns).

        One table at a time, so that the sums stay in the CPU cache.
        """
        if self.row_indices is not None:
            entries = [table_entries.take(self.row_indices) for table_entries in entries]
        matrix = copy.copy(self.indicator)
        matrix.resize(n_entries, len(self.values))
        sums = np.empty((len(entries), n_entries, self.values.shape[1]), np.float32)
        for table_sums, table_entries in zip(sums, entries, strict=True):
            matrix.indices = table_entries  # Faster than the constructor, which validates them.
            table_sums[:] = matrix @ self.values
        return sums


def build_indicator_matrix(entries: Array, n_entries: int) -> sparse.csc_array:
    """Return a matrix of shape (n_entries, n_rows) whose column i has a 1 in row `entries[i]`."""
    n_rows = len(entries)
    arrays = np.ones(n_rows, np.float32), entries, np.arange(n_rows + 1, dtype=entries.dtype)
    return sparse.csc_array(arrays, shape=(n_entries, n_rows))


def round_up_width(n_columns: int) -> int:
    """Round up to whole SIMD vectors, whose rows NumPy and SciPy copy and add twice as fast."""
    return -(-n_columns // FLOATS_PER_VECTOR) * FLOATS_PER_VECTOR


def compute_derivatives(
    scores: Array,
    targets: LogisticTargets,
    fold_weights: Array,
    config: TrainingConfig,
    class_scale: Array | None,
) -> LossDerivatives:
    """Return the derivatives with respect to the scores and, if given, along `class_scale`.

    `scores` has shape (n_folds, n_scores, n_rows). `fold_weights` has shape (n_folds, n_rows) and
    holds the weight of each row in each fold model.
    """
    n_folds, n_scores, n_rows = scores.shape
    n_steps, n_hessians = n_folds * n_scores, n_scores + (class_scale is not None)
    values = np.empty((n_rows, round_up_width(n_steps + n_hessians)), np.float32)
    hessian_sums, max_residuals = np.zeros(n_hessians), np.empty(n_rows, np.float32)
    chunk_size = max(SCORES_PER_CHUNK // n_steps, 256)
    for chunk in (slice(start, start + chunk_size) for start in range(0, n_rows, chunk_size)):
        proba, weights = targets.compute_mean(scores[..., chunk]), fold_weights[:, chunk]
        columns = np.empty(values[chunk].shape[::-1], np.float32)
        residuals = columns[:n_steps].reshape(proba.shape)
        np.subtract(targets.y_true[:, chunk], proba, out=residuals)
        max_residuals[chunk] = (abs(residuals).max(axis=1) * (weights > 0)).max(axis=0)
        residuals *= weights[:, None]
        hessians = targets.compute_hessian(proba)
        if class_scale is not None:
            hessians = np.hstack([hessians, compute_scale_variance(class_scale[None], proba)])
        hessian_sums += hessians.sum(axis=(0, 2))
        mean_hessians = np.einsum("fkn,fn->kn", hessians, weights / n_folds)
        # The floor prevents subnormal sums, which are slow.
        np.maximum(mean_hessians, 1e-10, out=columns[n_steps : n_steps + n_hessians])
        columns[n_steps + n_hessians :] = 0
        values[chunk] = columns.T
    active_rows = np.flatnonzero(max_residuals > config.min_residual)
    row_indices = None if len(active_rows) > MAX_ACTIVE_ROW_FRACTION * n_rows else active_rows
    if row_indices is not None:
        values = values.take(row_indices, axis=0)
    ridges = [
        float(config.ridge + config.ridge_hessian_factor * total / (n_rows * n_folds))
        for total in (hessian_sums[:n_scores].mean(), *hessian_sums[n_scores:])
    ]
    indicator = build_indicator_matrix(np.zeros(len(values), np.int32), 1)
    return LossDerivatives(values, n_folds, n_scores, class_scale, row_indices, ridges, indicator)


def compute_scale_variance(class_scale: Array, proba: Array) -> Array:
    """Return the variance of `class_scale` under `proba`, the Hessian of a step along it."""
    return np.maximum(class_scale**2 @ proba - (class_scale @ proba) ** 2, 1e-10)
