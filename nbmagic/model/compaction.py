"""Removal of what does not change a model's probabilities: columns, rare categories and bin edges.

On a small table, each numeric bin holds the value of one row. Adjacent bins that all terms score
equally are merged until they hold five rows.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from nbmagic.arrays import Array
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.model.feature_layout import FeatureLayout
from nbmagic.model.heads import AdditiveHead, Head, MixtureHead, StackingHead
from nbmagic.model.terms import NumericTerm, TableTerm, Term, TextTerm
from nbmagic.preprocessing.binning import Binning
from nbmagic.preprocessing.category_removal import remove_categories
from nbmagic.preprocessing.encoders import CategoryParser, ColumnEncoder, CountMatrixParser
from nbmagic.preprocessing.features import Feature, NumericFeature
from nbmagic.preprocessing.schema import Schema

MIN_BIN_ROWS = MIN_ROWS_TO_DISCLOSE - 0.5  # row counts are recovered from rounded frequencies
RANGE_TOLERANCE = 0.01  # fraction of the range by which its ends may be rounded outwards


def merge_model_bins(
    schema: Schema, heads: Sequence[Head], n_rows: int
) -> tuple[Schema, tuple[Head, ...]]:
    """Return `schema` and `heads` with small bins merged. The operation is idempotent."""
    required_edges = {
        x: np.zeros(x.n_value_codes - 1, bool)
        for x in schema.features
        if isinstance(x, NumericFeature)
    }
    for term in (x for head in heads for family in head.families.values() for x in family.terms):
        for feature, by_code in zip(term.features, _get_arrays_by_code(term), strict=False):
            if feature in required_edges:
                has_step = np.diff(by_code[: feature.n_value_codes], axis=0) != 0
                required_edges[feature] |= has_step.any(axis=tuple(range(1, has_step.ndim)))
    new_features: dict[Feature, Feature] = {feature: feature for feature in schema.features}
    start_codes: dict[Feature, Array] = {}  # the first old code of each new code
    for feature, is_required_edge in required_edges.items():
        if not feature.range_labels:  # named ranges disclose no single row's value
            new_features[feature], start_codes[feature] = _merge_small_bins(
                feature, is_required_edge, n_rows
            )
    columns = (
        replace(x, features=tuple(new_features[y] for y in x.features)) for x in schema.columns
    )
    schema = Schema(tuple(columns))
    return schema, reindex_heads(heads, schema, new_features, start_codes)


def reindex_heads(
    heads: Sequence[Head],
    schema: Schema,
    new_features: Mapping[Feature, Feature],
    old_codes: Mapping[Feature, Array],
) -> tuple[Head, ...]:
    """Return `heads` on the features of `schema`, without the terms of any other feature.

    Both mappings are keyed by the old features. `old_codes` holds an old code for each new code.
    """
    layout = FeatureLayout(schema.features)

    def reindex_term(term: Term) -> Term:
        term_features = tuple(new_features[feature] for feature in term.features)
        selections = [old_codes.get(feature, slice(None)) for feature in term.features]
        if isinstance(term, TableTerm):
            for axis, selection in enumerate(selections):
                term = _select_table_codes(term, axis, selection)
        elif isinstance(term, NumericTerm) and term.bin_scores is not None:
            term = replace(term, bin_scores=term.bin_scores[selections[0]])
        return replace(term, features=term_features)

    def reindex_additive_head(family: AdditiveHead) -> AdditiveHead:
        terms = (x for x in family.terms if all(feature in new_features for feature in x.features))
        return replace(family, layout=layout, terms=tuple(map(reindex_term, terms)))

    def reindex_head(head: Head) -> Head:
        if isinstance(head, AdditiveHead):
            return reindex_additive_head(head)
        return replace(
            head, families={name: reindex_additive_head(x) for name, x in head.families.items()}
        )

    return tuple(map(reindex_head, heads))


def _select_table_codes(term: TableTerm, axis: int, codes: Array | slice) -> TableTerm:
    """Keep only `codes` on `axis`. An index left without a code joins that of the unseen code."""
    index_by_code = list(term.index_by_code)
    indices = index_by_code[axis][codes]
    scores, frequencies = term.scores, term.frequencies
    if len(unused_indices := np.setdiff1d(index_by_code[axis], indices)):
        frequencies = np.moveaxis(frequencies, axis, 0).copy()
        frequencies[indices[-1]] += frequencies[unused_indices].sum(axis=0)
        frequencies = np.delete(np.moveaxis(frequencies, 0, axis), unused_indices, axis)
        scores = np.delete(scores, unused_indices, axis)
        indices = indices - unused_indices.searchsorted(indices)
        if (class_frequencies := term.class_frequencies) is not None:
            retained = np.delete(class_frequencies, unused_indices, axis)
            retained[indices[-1]] += class_frequencies[unused_indices].sum(axis=0)
            term = replace(term, class_frequencies=retained)
    index_by_code[axis] = indices
    return replace(term, index_by_code=tuple(index_by_code), scores=scores, frequencies=frequencies)


def _get_arrays_by_code(term: Term) -> Sequence[Array]:
    """Return, for each feature of `term`, the array that is indexed by its codes."""
    if isinstance(term, TableTerm):
        return term.index_by_code
    if isinstance(term, NumericTerm) and term.bin_scores is not None:
        return [term.bin_scores]
    return []


def _merge_small_bins(
    feature: NumericFeature, is_required_edge: Array, n_rows: int
) -> tuple[NumericFeature, Array]:
    """Return the feature with merged bins, and the first old code of each new code."""
    binning, n_bins = feature.binning, feature.n_value_codes
    cumulative_counts = np.cumsum([0, *feature.frequencies[:n_bins] * n_rows]).tolist()
    first_bins: list[int] = []
    for start, end in pairwise([0, *(np.flatnonzero(is_required_edge) + 1).tolist(), n_bins]):
        first_bins.append(start)
        for bin_index in range(start + 1, end):
            n_before = cumulative_counts[bin_index] - cumulative_counts[first_bins[-1]]
            n_after = cumulative_counts[end] - cumulative_counts[bin_index]
            if min(n_before, n_after) >= MIN_BIN_ROWS:
                first_bins.append(bin_index)
    start_codes = np.array([*first_bins, n_bins, n_bins + 1])
    edges = binning.edges[start_codes[1:-2] - 1]
    bin_frequencies = np.add.reduceat(binning.frequencies, first_bins)
    means = np.add.reduceat(binning.frequencies * binning.bin_means, first_bins) / bin_frequencies
    means = np.where(np.diff(start_codes[:-1]) == 1, binning.bin_means[first_bins], means)
    tolerance = (binning.maximum / 2 - binning.minimum / 2) * 2 * RANGE_TOLERANCE
    low = _round_within(binning.minimum, tolerance, math.floor)
    high = _round_within(binning.maximum, tolerance, math.ceil)
    feature = feature.merge_codes(start_codes.searchsorted(np.arange(n_bins + 2), side="right") - 1)
    bounds = [low, *edges.tolist(), high]
    for bin_index in np.flatnonzero(feature.frequencies[:-2] * n_rows < MIN_BIN_ROWS).tolist():
        means[bin_index] = _round_within(
            bounds[bin_index] / 2 + bounds[bin_index + 1] / 2,
            bounds[bin_index + 1] - bounds[bin_index],
            round,
        )
    binning = Binning(edges, means, bin_frequencies, low, high, binning.mean, binning.std)
    return replace(feature, binning=binning), start_codes


def _round_within(
    number: float, tolerance: float, round_function: Callable[[Decimal], int]
) -> float:
    """Round `number` to a multiple of the largest power of ten not above `tolerance`."""
    if not 0 < tolerance < math.inf:
        return number
    step = Decimal(10) ** math.floor(math.log10(tolerance))
    rounded = float(round_function(Decimal(repr(number)) / step) * step)
    return rounded if math.isfinite(rounded) else number


def prune_model(
    schema: Schema, heads: Sequence[Head], n_rows: int
) -> tuple[Schema, tuple[Head, ...]]:
    """Return `schema` and `heads` without the inputs that have no effect. Idempotent."""
    terms_by_column: dict[object, list[Term]] = {}
    for term in (x for head in heads for x in _list_effective_terms(head)):
        for name in term.columns:
            terms_by_column.setdefault(name, []).append(term)
    columns: list[ColumnEncoder] = []
    new_features: dict[Feature, Feature] = {}
    old_codes: dict[Feature, Array] = {}
    for column in schema.columns:
        new_column = column
        # A matrix is required in any case, because it has no column names to select by.
        if column.name not in terms_by_column and not isinstance(column.parser, CountMatrixParser):
            new_column = ColumnEncoder(
                column.name, "ignore", "has no effect", missing_rate=column.missing_rate
            )
        elif isinstance(column.parser, CategoryParser):
            is_removable = _find_ineffective_categories(
                column.features[0], terms_by_column[column.name], n_rows
            )
            new_column, old_codes[column.features[0]] = remove_categories(column, is_removable)
        columns.append(new_column)
        new_features.update(zip(column.features, new_column.features, strict=False))
    if all(new_features.get(feature) is feature for feature in schema.features):
        return schema, tuple(heads)
    schema = Schema(tuple(columns))
    return schema, reindex_heads(heads, schema, new_features, old_codes)


def _list_effective_terms(head: Head) -> list[Term]:
    """Return the terms with a nonzero score, in the families with a nonzero weight."""
    weights: dict[str, Any] = {"": 1}
    if isinstance(head, MixtureHead | StackingHead):
        weights = {**(head.weights if isinstance(head, MixtureHead) else head.coefficients)}
    families = (x for name, x in head.families.items() if np.any(weights.get(name, 0)))
    return [term for family in families for term in family.terms if _has_nonzero_score(term)]


def _has_nonzero_score(term: Term) -> bool:
    if isinstance(term, NumericTerm):
        return any(
            x is not None and np.count_nonzero(x) for x in (term.bin_scores, term.coefficients)
        )
    if isinstance(term, TextTerm):
        return any(weights.any() for weights in term.weights.values())
    return not isinstance(term, TableTerm) or bool(term.scores.any())


def _find_ineffective_categories(feature: Feature, terms: list[Term], n_rows: int) -> Array:
    """Return a mask of the rare categories that all `terms` score like an unseen one.

    A frequent category stays, so that validation can distinguish it from a new one.
    """
    is_ineffective = feature.frequencies * n_rows < MIN_BIN_ROWS
    for term in terms:
        if isinstance(term, TableTerm) and is_ineffective[:-2].any():
            axis = term.features.index(feature)
            scores = np.moveaxis(term.scores, axis, 0).reshape(term.scores.shape[axis], -1)
            indices = term.index_by_code[axis]
            is_ineffective &= (scores == scores[indices[-1]]).all(axis=1)[indices]
    return is_ineffective[:-2]
