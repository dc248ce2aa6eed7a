"""The base learners of boosting: lookup tables updated by regularized Newton steps."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from nbmagic.arrays import Array
from nbmagic.model.packed_terms import InteractionScorer
from nbmagic.parallel import map_parallel
from nbmagic.preprocessing.features import N_RESERVED_CODES
from nbmagic.training.additive.derivatives import (
    LossDerivatives,
    build_indicator_matrix,
    round_up_width,
)
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.additive.interaction_screening import (
    map_codes_to_axis_bins,
    remove_marginal_effects,
)
from nbmagic.training.smoothing import compute_bandwidth, compute_midranks
from nbmagic.training.training_set import TrainingSet

UNORDERED_DISTANCE = 1e3  # In bandwidths; categories and missing values have no neighbors.
KERNEL_RADIUS = 5.0  # In bandwidths; weights beyond it would be subnormal floats, which are slow.
SUMS_PER_CHUNK = 200_000  # Fits in the CPU cache, which halves the aggregation time.
SCORES_PER_BLOCK = 60_000  # The same for looked-up steps.
SHORT_AXIS_DIVISOR = 4  # A feature with few values gets an axis this many times shorter.
MIN_PARALLEL_WORK = 10_000_000  # Below this, thread startup costs more than it saves.

Steps = Any  # The result of a learner's `compute_steps`, which only that learner interprets.


@dataclass(frozen=True, eq=False)
class DenseTableLearner:
    """Kernel-smoothed tables, each over one feature or a pair of features."""

    training_set: TrainingSet
    feature_indices: Array  # Shape (n_tables, 1) or (n_tables, 2).
    code_to_bin: Array
    # Shape (n_features, n_bins, n_bins): distances between bins, in bandwidths.
    distances: Array
    distance_indices: Array  # Shaped like `feature_indices`: each axis's index in `distances`.
    shapes: Array  # Shape (n_tables, 1 or 2): the size of each table's axes, at most n_bins.
    entries: Array  # Shape (n_tables, n_rows): each row's index into each flattened table.
    _kernel_cache: dict[float, Array] = field(default_factory=dict, init=False)

    @classmethod
    def from_features(cls, training_set: TrainingSet, features: Array) -> "DenseTableLearner":
        n_rows, config = training_set.sample.n_rows, training_set.config
        bandwidth = compute_bandwidth(1000, n_rows) / 1000
        return cls._from_feature_indices(
            training_set, features[:, None], config.main_effect_bins, bandwidth
        )

    @classmethod
    def from_interactions(
        cls, training_set: TrainingSet, interactions: Array
    ) -> "DenseTableLearner":
        n_rows, config = training_set.sample.n_rows, training_set.config
        n_bins = next(
            n_bins for max_rows, n_bins in config.interaction_bins_by_rows if n_rows <= max_rows
        )
        max_entries = config.max_table_entries / (
            len(interactions) * training_set.n_folds * training_set.n_classes
        )
        n_bins = int(np.clip(np.sqrt(max_entries), 4, n_bins))
        return cls._from_feature_indices(
            training_set,
            interactions,
            n_bins,
            config.interaction_bandwidth * (2000 / n_rows) ** 0.17,
        )

    @classmethod
    def _from_feature_indices(
        cls, training_set: TrainingSet, feature_indices: Array, n_bins: int, bandwidth: float
    ) -> "DenseTableLearner":
        """Bin each feature into at most `n_bins` bins, and compute the distances between them."""
        layout = training_set.layout
        code_to_bin = np.zeros(layout.n_codes, np.int32)
        features, inverse = np.unique(feature_indices, return_inverse=True)
        inverse, ordered_counts = inverse.reshape(feature_indices.shape), list[int]()
        for index in features:
            code_to_bin[layout.get_code_slice(index)], n_ordered = map_codes_to_axis_bins(
                training_set, index, n_bins
            )
            ordered_counts.append(n_ordered)
        n_bins = int(code_to_bin.max()) + 1
        distances = np.tile(
            UNORDERED_DISTANCE * (1 - np.eye(n_bins, dtype=np.float32)), (len(features), 1, 1)
        )
        for bin_distances, index, n_ordered_bins in zip(
            distances, features, ordered_counts, strict=True
        ):
            if n_ordered_bins:
                # Distance is partly by rank, so sparse bins are smoothed together and frequent
                # values are not.
                frequencies = np.bincount(
                    code_to_bin[layout.get_code_slice(index)][:-2],
                    layout.numeric_features[index].binning.frequencies,
                )
                positions = (
                    (compute_midranks(frequencies) + np.arange(n_ordered_bins) / n_ordered_bins)
                    / 2
                    / bandwidth
                )
                bin_distances[:n_ordered_bins, :n_ordered_bins] = abs(
                    positions[:, None] - positions
                )
        row_bins = code_to_bin.take(training_set.sample.get_codes()[features])
        entries = row_bins[inverse[:, 0]]
        shapes = np.full(feature_indices.shape, n_bins, np.int32)
        if feature_indices.shape[1] == 2:
            # Only two axis sizes, so that many tables have equal shapes and are smoothed together.
            max_bins = np.maximum.reduceat(code_to_bin, layout.code_offsets[:-1])
            short_size = n_bins // SHORT_AXIS_DIVISOR
            shapes[max_bins[feature_indices] < short_size] = short_size
            entries *= shapes[:, 1:]
            entries += row_bins[inverse[:, 1]]
        return cls(training_set, feature_indices, code_to_bin, distances, inverse, shapes, entries)

    def select_tables(self, table_mask: Array) -> "DenseTableLearner":
        return replace(
            self,
            feature_indices=self.feature_indices[table_mask],
            distance_indices=self.distance_indices[table_mask],
            shapes=self.shapes[table_mask],
            entries=self.entries[table_mask],
        )

    @property
    def n_tables(self) -> int:
        return len(self.feature_indices)

    def _get_kernels(self, bandwidth: float) -> Array:
        """Return the smoothing kernels. The latest are cached, since late iterations share them."""
        if bandwidth not in self._kernel_cache:
            distances = self.distances / np.float32(bandwidth)
            self._kernel_cache.clear()
            self._kernel_cache[bandwidth] = np.exp(distances.clip(0, KERNEL_RADIUS) ** 2 / -2) * (
                distances < KERNEL_RADIUS
            )
        return self._kernel_cache[bandwidth]

    def _split_tables(self, n_columns: int) -> list[tuple[Array, tuple[int, ...]]]:
        """Return the indices and shape of each chunk of equally shaped tables."""
        indices_by_shape = defaultdict(list)
        for index, shape in enumerate(self.shapes.tolist()):
            indices_by_shape[tuple(shape)].append(index)
        chunks = []
        for shape, indices in indices_by_shape.items():
            size = max(1, SUMS_PER_CHUNK // (n_columns * math.prod(shape)))
            starts = range(0, len(indices), size)
            chunks += [(np.array(indices[start : start + size]), shape) for start in starts]
        return chunks

    def compute_steps(self, derivatives: LossDerivatives, bandwidth: float) -> Steps:
        """Return chunks of table indices, with their Newton steps in each direction.

        The steps have shape (n_tables, n_folds, n_scores or 1, *table_shape).
        """
        kernels, max_step = self._get_kernels(bandwidth), self.training_set.config.max_step

        def compute_chunk(chunk: tuple[Array, tuple[int, ...]]) -> tuple[Array, list[Array]]:
            indices, shape = chunk
            sums = derivatives.sum_by_table([self.entries[x] for x in indices], math.prod(shape))
            # Each product smooths the leading bin axis and moves it to the end, because NumPy is
            # slow along a short inner axis.
            for axis, size in enumerate(shape):
                axis_kernels = kernels[self.distance_indices[indices, axis], :size, :size]
                sums = sums.reshape(len(sums), size, -1).swapaxes(1, 2) @ axis_kernels
            sums, chunk_steps = sums.reshape(len(sums), -1, *shape), []
            for residuals, hessians, ridge in derivatives.split_sums(sums):
                if len(shape) == 2:
                    remove_marginal_effects(residuals, hessians)
                steps = residuals * (1 / (hessians + ridge))
                chunk_steps.append(steps.clip(-max_step, max_step, out=steps))
            return indices, chunk_steps

        is_parallel = self.n_tables * derivatives.values.size > MIN_PARALLEL_WORK
        chunks = self._split_tables(derivatives.values.shape[1])
        return list(map_parallel(compute_chunk, chunks, use_threads=is_parallel))

    def write_oof_steps(self, steps: Steps, direction: int, rows: slice, out: Array) -> None:
        """Write the out-of-fold steps on `rows` to `out`, shape (n_tables, n_scores, n_rows)."""
        n_scores, folds = out.shape[1], self.training_set.folds[rows].astype(np.intp)
        for indices, chunk_steps in steps:
            tables = chunk_steps[direction].swapaxes(1, 2)
            fold_offsets = folds * tables[0, 0, 0].size
            for index, table in zip(indices, tables, strict=True):
                # With mode="raise", `take` would buffer `out`.
                table.reshape(n_scores, -1).take(
                    self.entries[index, rows] + fold_offsets, axis=1, out=out[index], mode="clip"
                )

    def apply_steps(
        self, steps: Steps, weights: Array, class_scale: Array | None
    ) -> tuple[Array, Array]:
        """Return the score update (n_rows, n_folds * n_scores) and the fold-averaged tables.

        `weights` has shape (n_directions, n_tables). The tables are padded to equal shapes and
        flattened, to shape (n_entries, n_scores).
        """
        n_folds, n_scores = steps[0][1][0].shape[1:3]
        n_steps, width = n_folds * n_scores, round_up_width(n_folds * n_scores)
        score_update = np.zeros((self.entries.shape[1], width), np.float32)
        block_size = 1 + SCORES_PER_BLOCK // width
        blocks = [slice(x, x + block_size) for x in range(0, len(score_update), block_size)]
        padded_shape = [self.distances.shape[-1]] * self.shapes.shape[1]
        means = np.zeros((self.n_tables, *padded_shape, n_scores), np.float32)
        for indices, chunk_steps in steps:
            shape, is_used = chunk_steps[0].shape[3:], weights[:, indices].any(axis=0)
            indices = indices[is_used]
            flat_steps = [x.reshape(*x.shape[:3], -1)[is_used] for x in chunk_steps]
            weighted = _combine_directions(flat_steps, weights[:, indices], class_scale)
            table = np.zeros((math.prod(shape), width), np.float32)
            for index, table_steps in zip(indices, weighted, strict=True):
                table[:, :n_steps] = table_steps.reshape(n_steps, -1).T
                for rows in blocks:
                    score_update[rows] += table.take(self.entries[index, rows], 0, mode="clip")
            chunk_means = weighted.mean(axis=1).swapaxes(1, 2)
            means[(indices, *map(slice, shape))] = chunk_means.reshape(-1, *shape, n_scores)
        return score_update[:, :n_steps], means.reshape(-1, n_scores)

    def add_to_effects(self, update: Array, effects: AdditiveEffects) -> AdditiveEffects:
        """Return `effects` plus `update`, moving interaction marginals to the main effects."""
        n_bins, table = self.distances.shape[-1], effects.table.copy()
        if self.feature_indices.shape[1] == 1:
            self._add_by_code(update, table, 0)
            return replace(effects, table=table)
        tables = update.reshape(self.n_tables, n_bins, n_bins, -1).astype(np.float64)
        entry_weights = np.zeros((self.n_tables, n_bins, n_bins, 1))
        for padded, entries, shape in zip(entry_weights, self.entries, self.shapes, strict=True):
            sums = np.bincount(entries, self.training_set.weights, shape.prod())
            padded[: shape[0], : shape[1], 0] = sums.reshape(shape)
        is_observed = np.ones_like(entry_weights, bool)
        for member_index, axis in ((0, 2), (1, 1)):
            totals = entry_weights.sum(axis=axis, keepdims=True)
            marginal = (tables * entry_weights).sum(axis=axis, keepdims=True) / np.where(
                totals > 0, totals, 1
            )
            tables -= marginal
            is_observed &= totals > 0
            self._add_by_code(marginal, table, member_index)
        tables *= is_observed
        # A subset of these interactions, from earlier iterations.
        if effects.interactions is not None:
            matches = (effects.interactions.feature_indices[:, None] == self.feature_indices).all(
                axis=2
            )
            tables[matches.argmax(axis=1)] += effects.interactions.tables
        is_nonzero = tables.reshape(self.n_tables, -1).any(axis=1)
        interactions = InteractionScorer(
            self.feature_indices[is_nonzero], self.code_to_bin, tables[is_nonzero]
        )
        return replace(
            effects, table=table, interactions=interactions if is_nonzero.any() else None
        )

    def _add_by_code(self, update: Array, table: Array, member_index: int) -> None:
        """Add `update` of shape (n_tables, n_bins, n_scores) to the code-indexed `table`."""
        update = update.reshape(self.n_tables, -1, update.shape[-1])
        for index, bin_values in zip(self.feature_indices[:, member_index], update, strict=True):
            span = self.training_set.layout.get_code_slice(index)
            table[span] += bin_values[self.code_to_bin[span]]


class SparseTableLearner:
    """A table over words or high-cardinality categories, with one step per ridge strength."""

    def __init__(self, training_set: TrainingSet, index: int, *, is_text: bool) -> None:
        self.training_set, self.index, self.is_text = training_set, index, is_text
        self.ridges = training_set.config.sparse_ridges
        self.n_tables = len(self.ridges)
        # The heads of a multilabel model share the sample, and therefore these matrices.
        self.active_entries, self.matrix, self.fold_matrix = training_set.sample.get_cached(
            ("sparse tables", index, is_text), self._build_matrices
        )

    def _build_matrices(self) -> tuple[Array, sparse.csr_array, sparse.csr_array]:
        """Return the entries that occur in several rows, and their matrices without and with folds.

        The shapes are (n_rows, n_entries) and (n_rows, n_folds * n_entries). An entry that occurs
        in one row cannot be validated out of fold.
        """
        layout = self.training_set.layout
        sample = self.training_set.sample
        n_folds = self.training_set.n_folds
        if self.is_text:
            matrix = sample.get_document_matrix(layout.text_features[self.index], "unit").astype(
                np.float32
            )
        else:
            codes = sample.get_codes()[self.index] - int(layout.code_offsets[self.index])
            n_codes = layout.coded_features[self.index].n_value_codes + N_RESERVED_CODES
            matrix = build_indicator_matrix(codes, n_codes).T
        active_entries = np.flatnonzero(np.bincount(matrix.indices) > 1)
        matrix = matrix[:, active_entries]
        fold_offsets = self.training_set.folds.astype(np.int32) * len(active_entries)
        columns = matrix.indices + fold_offsets.repeat(np.diff(matrix.indptr))
        shape = sample.n_rows, len(active_entries) * n_folds
        return (
            active_entries,
            matrix,
            sparse.csr_array((matrix.data, columns, matrix.indptr), shape),
        )

    def compute_steps(self, derivatives: LossDerivatives, bandwidth: float) -> list[Array]:
        """Return each direction's steps, of shape (n_ridges, n_folds, n_scores or 1, n_entries)."""
        sums = np.ascontiguousarray(derivatives.sum_by_entry(self.matrix).T)
        factors = np.array(self.ridges, np.float32)[:, None, None, None]
        return [
            residuals * (1 / (hessians + ridge * factors))
            for residuals, hessians, ridge in derivatives.split_sums(sums[None])
        ]

    def write_oof_steps(self, steps: list[Array], direction: int, rows: slice, out: Array) -> None:
        matrix = self.fold_matrix if rows.step == 1 else self.fold_matrix[rows]
        for table_scores, step in zip(out, steps[direction], strict=True):
            table_scores[:] = (matrix @ step.swapaxes(1, 2).reshape(-1, len(table_scores))).T

    def apply_steps(
        self, steps: list[Array], weights: Array, class_scale: Array | None
    ) -> tuple[Array, Array]:
        step = _combine_directions(steps, weights, class_scale).sum(axis=0)
        n_folds, n_scores, n_entries = step.shape
        return self.matrix @ step.reshape(n_folds * n_scores, n_entries).T, step.mean(axis=0).T

    def add_to_effects(self, update: Array, effects: AdditiveEffects) -> AdditiveEffects:
        key = self.index, "unit"
        table = (effects.word_tables[key] if self.is_text else effects.table).copy()
        table[
            self.active_entries + (0 if self.is_text else effects.layout.code_offsets[self.index])
        ] += update
        if self.is_text:
            return replace(effects, word_tables=effects.word_tables | {key: table})
        return replace(effects, table=table)


def build_main_effect_learners(
    training_set: TrainingSet, features: Array
) -> list[DenseTableLearner | SparseTableLearner]:
    """Return the base learners for the coded `features` and for all text features."""
    layout, n_bins = training_set.layout, training_set.config.main_effect_bins
    is_high_cardinality = (features >= len(layout.numeric_features)) & (
        np.diff(layout.code_offsets)[features] > n_bins + N_RESERVED_CODES
    )
    return [
        *(
            []
            if is_high_cardinality.all()
            else [DenseTableLearner.from_features(training_set, features[~is_high_cardinality])]
        ),
        *(
            SparseTableLearner(training_set, index, is_text=False)
            for index in features[is_high_cardinality]
        ),
        *(
            SparseTableLearner(training_set, index, is_text=True)
            for index in range(len(layout.text_features))
        ),
    ]


def _combine_directions(steps: list[Array], weights: Array, class_scale: Array | None) -> Array:
    """Return the directions' weighted sum, shape (n_tables, n_folds, n_scores, n_entries)."""
    combined = steps[0] * weights[0, :, None, None, None]
    if class_scale is not None:
        combined += steps[1] * (weights[1, :, None] * class_scale)[:, None, :, None]
    return combined
