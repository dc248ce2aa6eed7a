"""Scoring of an additive model on very large batches, at a setup cost of a few milliseconds.

A table lookup costs far more per row than integer arithmetic, so small tables are fused into a few
larger ones that such arithmetic indexes. Scores are relative to the first class, which halves the
work for two classes.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import MAX_Z_SCORE, FeatureBatch
from nbmagic.model.packed_terms import TextScorer, compute_softmax_inplace, subtract_first_class
from nbmagic.model.terms import NumericTerm, TableTerm, Term, TextTerm
from nbmagic.preprocessing.features import DiscreteFeature, NumericFeature

MIN_BULK_BATCH_ROWS = 4_096
MAX_FUSED_TABLE_SIZE = 32_768  # entries over all classes, so that a table fits the CPU cache
MAX_UNMAPPED_CODES = 20  # up to this count, interaction tables are indexed directly by code
MAX_LOOKUP_INTEGER = 32_768  # integers below this magnitude are binned by table lookup
SLOT_SHIFT = 14  # keeps the sign, the exponent and nine mantissa bits of a float32


class TableAxis(NamedTuple):
    """One axis of a lookup table."""

    feature: DiscreteFeature
    index_by_code: tuple[int, ...] | None = None  # None for the identity mapping

    @property
    def size(self) -> int:
        return (
            len(self.feature.frequencies)
            if self.index_by_code is None
            else max(self.index_by_code) + 1
        )


# axes, and scores of shape (*axis_sizes, n_classes - 1)
Factor = tuple[tuple[TableAxis, ...], Array]


class BulkScorer:
    """An additive model rearranged into fused lookup tables and one polynomial matrix."""

    def __init__(self, intercept: Array, terms: Sequence[Term]) -> None:
        self.intercept = subtract_first_class(intercept)
        self.text_scorers = [
            TextScorer(term.features[0], transform, subtract_first_class(weights))
            for term in terms
            if isinstance(term, TextTerm)
            for transform, weights in term.weights.items()
        ]
        factors = _fuse_factors(
            [x for x in map(_to_factor, terms) if x], MAX_FUSED_TABLE_SIZE // len(self.intercept)
        )
        self.tables = [
            ([(x, x.size) for x in axes], table_scores.reshape(-1, len(self.intercept)))
            for axes, table_scores in factors
        ]
        axes = {axis for factor_axes, _ in factors for axis in factor_axes}
        self.index_by_code = {
            x: np.array(x.index_by_code, np.uint16) for x in axes if x.index_by_code
        }
        self.coded_features = {axis.feature for axis in axes}
        polynomial_terms = [
            term
            for term in terms
            if isinstance(term, NumericTerm) and term.coefficients is not None
        ]
        numeric_features = [term.features[0] for term in polynomial_terms]
        numeric_features += [
            x for x in self.coded_features - {*numeric_features} if isinstance(x, NumericFeature)
        ]
        self.binners = [*map(_FloatBitsBinner, numeric_features)]
        self.coefficients = np.zeros((3, len(self.intercept), len(polynomial_terms)))
        self.bounds = []
        for index, (term, binner) in enumerate(zip(polynomial_terms, self.binners, strict=False)):
            coefficients = subtract_first_class(np.asarray(term.coefficients))
            recentering_matrix = binner.recentering_matrix[:, : len(coefficients)]
            self.coefficients[..., index] = recentering_matrix @ coefficients
            self.bounds.append(np.clip(term.bounds, -MAX_Z_SCORE, MAX_Z_SCORE) - binner.offset)

    def predict_proba(self, batch: FeatureBatch) -> Array:
        """Return probabilities of shape (n_classes, n_rows)."""
        codes = {feature: batch.values[feature] for feature in self.coded_features}
        if len(self.tables) == 1 and not (self.binners or self.text_scorers):
            return self._proba_table.take(
                next(self._iter_table_indices(codes, batch.n_rows)), axis=1
            )
        scores = np.empty((len(self.intercept) + 1, batch.n_rows))
        scores[0], scores[1:] = 0, self._score_numeric_features(batch, codes)
        if self.tables:
            table_scores = np.zeros((batch.n_rows, len(self.intercept)))
            table_indices = self._iter_table_indices(codes, batch.n_rows)
            for (_, table), index in zip(self.tables, table_indices, strict=True):
                table_scores += table.take(index, axis=0)
            scores[1:] += table_scores.T
        for scorer in self.text_scorers:
            scores[1:] += scorer.compute_scores(batch)
        return compute_softmax_inplace(scores)

    @cached_property
    def _proba_table(self) -> Array:
        """The probabilities of each entry of a single-table model, which avoids `exp` per row."""
        relative_scores = (self.tables[0][1] + self.intercept).T
        return compute_softmax_inplace(
            np.vstack([np.zeros(relative_scores.shape[1]), relative_scores])
        )

    def _iter_table_indices(
        self, codes: dict[DiscreteFeature, Array], n_rows: int
    ) -> Iterator[Array]:
        """Yield the flat index of each row, of shape (n_rows,), for each table."""
        axis_indices: dict[TableAxis, Array] = {}
        for axes, table in self.tables:
            if len(axes) == 1 and axes[0][0].index_by_code is None:
                index = codes[axes[0][0].feature]
            else:
                index = np.zeros(n_rows, np.uint16 if len(table) < 2**16 else np.intp)
                for axis, size in axes:
                    if axis not in axis_indices:
                        feature_codes = codes[axis.feature]
                        index_by_code = self.index_by_code.get(axis)
                        axis_indices[axis] = (
                            feature_codes.astype(np.uint16)
                            if index_by_code is None
                            else index_by_code.take(feature_codes)
                        )
                    index *= size
                    index += axis_indices[axis]
            yield index.astype(np.intp, copy=False)

    def _score_numeric_features(
        self, batch: FeatureBatch, codes: dict[DiscreteFeature, Array]
    ) -> Array:
        """Return the intercept plus the polynomials, and bin the numeric values in `codes`."""
        standardized, buffer = np.empty((len(self.bounds), batch.n_rows)), np.empty(batch.n_rows)
        scores = (self.intercept + self.coefficients[0].sum(axis=1))[:, None]
        for index, binner in enumerate(self.binners):
            values, has_polynomial = batch.values[binner.feature], index < len(standardized)
            row = standardized[index] if has_polynomial else buffer
            if has_polynomial or not binner.can_use_integer_lookup(values):
                binner.standardize(values, row)
            if binner.feature in codes:
                codes[binner.feature] = binner.get_codes(values, row)
            if (
                has_polynomial
                and not self.bounds[index][0] <= row.min() <= row.max() <= self.bounds[index][1]
            ):
                is_missing = np.isnan(row.clip(*self.bounds[index], out=row))
                if is_missing.any():
                    row[is_missing] = 0
                    scores = scores - np.outer(self.coefficients[0, :, index], is_missing)
        scores = scores + self.coefficients[1] @ standardized
        if self.coefficients[2].any():
            scores += self.coefficients[2] @ np.square(standardized, out=standardized)
        return scores


class _FloatBitsBinner:
    """Bins values by their leading float32 bits, after centering on the median or mode."""

    def __init__(self, feature: NumericFeature) -> None:
        self.feature, binning = feature, feature.binning
        candidate_origins = binning.bin_means[
            [binning.frequencies.cumsum().searchsorted(0.5), binning.frequencies.argmax()]
        ]
        self.origin = float(min(candidate_origins, key=self._compute_collision_rate))
        self.offset = offset = self.origin / binning.std - binning.mean / binning.std
        # Converts polynomial coefficients around the mean to coefficients around `origin`.
        self.recentering_matrix = np.array([[1, offset, offset**2], [0, 1, 2 * offset], [0, 0, 1]])
        self.edges = np.append(binning.edges, [np.inf, np.nan, np.nan])
        self.has_small_range = max(-binning.minimum, binning.maximum) < MAX_LOOKUP_INTEGER
        self.lookup_start = min(math.floor(binning.minimum), 0)

    def standardize(self, values: Array, out: Array) -> Array:
        with np.errstate(over="ignore"):
            np.subtract(values, self.origin, out=out, dtype=np.float64)
            return np.multiply(out, 1 / self.feature.binning.std, out=out)

    def can_use_integer_lookup(self, values: Array) -> bool:
        return self.has_small_range and values.dtype.kind == "i"

    def get_codes(self, values: Array, standardized: Array) -> Array:
        """Return the bin code of each value, given the `standardized` values."""
        if self.can_use_integer_lookup(values):
            shifted = (
                np.subtract(values, self.lookup_start, dtype=np.intp)
                if self.lookup_start
                else values
            )
            return self._code_by_integer.take(shifted, mode="clip")
        codes = self._code_by_slot.take(_compute_slots(standardized).astype(np.intp))
        codes = codes.astype(np.intp)
        codes += values >= self.edges.take(codes)
        if codes.max() > self.feature.n_value_codes:
            unresolved_indices = np.flatnonzero(codes > self.feature.n_value_codes)
            codes[unresolved_indices] = self.edges[:-2].searchsorted(
                values[unresolved_indices], side="right"
            )
        return codes

    def _compute_collision_rate(self, origin: float) -> float:
        """Return the proportion of rows in bins whose two edges fall in the same slot."""
        binning = self.feature.binning
        with np.errstate(over="ignore"):
            slots = _compute_slots((binning.edges - origin) / binning.std)
        return float(binning.frequencies[1:-1] @ (slots[1:] == slots[:-1]))

    @cached_property
    def _code_by_integer(self) -> Array:
        return self.feature.to_codes(np.arange(self.lookup_start, self.feature.binning.maximum + 1))

    @cached_property
    def _code_by_slot(self) -> Array:
        """The code at the lower end of each slot; above `n_known` if it holds several edges."""
        edges = self.feature.binning.edges
        slots = _compute_slots(self.standardize(edges, np.empty(len(edges))))
        counts = np.bincount(slots, minlength=2 ** (32 - SLOT_SHIFT)).astype(np.int16)
        positive_counts, negative_counts = counts.reshape(2, -1)
        sorted_counts = np.concatenate([negative_counts[::-1], positive_counts])
        n_edges_below = (sorted_counts.cumsum(dtype=np.int16) - sorted_counts).reshape(2, -1)
        n_edges_below[sorted_counts.reshape(2, -1) > 1] = self.feature.n_value_codes + 1
        table = np.stack([n_edges_below[1], n_edges_below[0, ::-1]])
        table[:, _compute_slots(np.array([np.inf]))[0] + 1 :] = self.feature.n_value_codes  # NaN
        return table.ravel()


def _compute_slots(standardized: Array) -> Array:
    """Return lookup slots, which like the bins are narrow at the origin and wide in the tails."""
    with np.errstate(over="ignore"):
        return standardized.astype(np.float32).view(np.uint32) >> SLOT_SHIFT


def _to_factor(term: Term) -> Factor | None:
    """Return the lookup table of `term`, or None if it has none."""
    if isinstance(term, NumericTerm) and term.bin_scores is not None:
        return (TableAxis(term.features[0]),), subtract_first_class(term.bin_scores)
    if not isinstance(term, TableTerm):
        return None
    axes, table_scores = [], subtract_first_class(term.scores)
    for axis_index, (feature, index_by_code) in enumerate(
        zip(term.features, term.index_by_code, strict=True)
    ):
        if len(index_by_code) <= MAX_UNMAPPED_CODES or len(term.features) == 1:
            axes.append(TableAxis(feature))
            table_scores = table_scores.take(index_by_code, axis=axis_index)
        else:
            axes.append(TableAxis(feature, tuple(index_by_code.tolist())))
    return tuple(axes), table_scores


def _fuse_factors(factors: list[Factor], max_size: int) -> list[Factor]:
    """Add each factor, largest first, to the table that it enlarges least within `max_size`."""
    sizes = {axis: axis.size for axes, _ in factors for axis in axes}
    tables: list[Factor] = []
    for axes, table_scores in sorted(factors, key=lambda factor: -factor[1].size):
        growth_factors = [
            math.prod(sizes[x] for x in axes if x not in table_axes) for table_axes, _ in tables
        ]
        candidates = [
            (growth, index)
            for index, (growth, (_, table)) in enumerate(zip(growth_factors, tables, strict=True))
            if table[..., 0].size * growth <= max_size or growth == 1
        ]
        if not candidates:
            tables.append((axes, table_scores))
            continue
        table_axes, table = tables[index := min(candidates)[1]]
        fused_axes = tuple(dict.fromkeys((*table_axes, *axes)))
        tables[index] = (
            fused_axes,
            _align_axes(fused_axes, table_axes, table)
            + _align_axes(fused_axes, axes, table_scores),
        )
    return tables


def _align_axes(
    all_axes: tuple[TableAxis, ...], axes: tuple[TableAxis, ...], table_scores: Array
) -> Array:
    """Reshape `table_scores` from `axes` so that it broadcasts over `all_axes`."""
    expanded = table_scores.reshape(table_scores.shape + (1,) * (len(all_axes) - len(axes)))
    return np.moveaxis(expanded, range(len(axes) + 1), [*map(all_axes.index, axes), -1])
