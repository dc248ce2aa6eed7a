"""Terms packed into a few positional arrays, for training and fast prediction.

Scores have shape (n_classes, n_rows).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch, FeatureLayout
from nbmagic.model.terms import NumericTerm, TableTerm, Term, TextTerm
from nbmagic.preprocessing.features import FeatureValues, TextFeature

# Below these scores, exp returns subnormal floats, which are slow and negligible.
MIN_SCORE_BY_ITEMSIZE = {4: -60.0, 8: -600.0}
MAX_GATHER_SIZE = 200_000  # table entries per gather, so that they fit the CPU cache


def compute_softmax(scores: Array) -> Array:
    """Return the softmax over axis -2, the class axis."""
    proba = scores - scores.max(axis=-2, keepdims=True)
    proba.clip(MIN_SCORE_BY_ITEMSIZE[proba.itemsize], 0, out=proba)  # Faster than np.maximum.
    np.exp(proba, out=proba)
    proba /= proba.sum(axis=-2, keepdims=True)
    return proba


def subtract_first_class(scores: Array) -> Array:
    """Return `scores` relative to the first class on the last axis, preserving the softmax."""
    return scores[..., 1:] - scores[..., :1]


def compute_softmax_inplace(scores: Array) -> Array:
    """Compute the softmax in place, omitting one exponential unless a score is extreme."""
    scores[1:] -= scores[0]
    scores[0] = 0
    if max(scores.max(initial=0), -scores.min(initial=0)) > -MIN_SCORE_BY_ITEMSIZE[8]:
        return compute_softmax(scores)
    np.exp(scores[1:], out=scores[1:])
    scores[0] = 1
    scores *= 1 / scores.sum(axis=0)
    return scores


@dataclass(frozen=True)
class LookupScorer:
    """Scores a slice of the coded features by table lookup."""

    feature_slice: slice
    table: Array  # shape (n_codes, n_classes)

    def compute_scores(self, batch: FeatureBatch) -> Array:
        return sum_lookups(self.table, batch.get_codes(self.feature_slice))


@dataclass(frozen=True)
class PolynomialScorer:
    """Scores a slice of the numeric features by one polynomial each. Missing values score 0."""

    feature_slice: slice
    coefficients: Array  # shape (degree + 1, n_classes, n_features), for degree 1 or 2
    bounds: tuple[Array, Array] | None = None

    def compute_scores(self, batch: FeatureBatch) -> Array:
        values, is_missing = batch.get_z_scores()
        values = values[self.feature_slice]
        if self.bounds is not None:
            lower_bounds, upper_bounds = self.bounds
            is_below = values.min(axis=1, initial=np.inf) < lower_bounds
            if is_below.any() or (values.max(axis=1, initial=-np.inf) > upper_bounds).any():
                values = values.clip(lower_bounds[:, None], upper_bounds[:, None])
        scores = self.coefficients[1] @ values
        if is_missing is None:
            scores += self.coefficients[0].sum(axis=1)[:, None]
        else:
            scores += self.coefficients[0] @ ~is_missing[self.feature_slice]
        if len(self.coefficients) > 2:
            scores += self.coefficients[2] @ np.square(values)
        return scores


@dataclass(frozen=True)
class InteractionScorer:
    """Scores pairwise interactions of coded features, in addition to their main effects."""

    feature_indices: Array  # shape (n_interactions, 2)
    index_by_code: Array  # each code's index along an axis of an interaction table
    tables: Array  # shape (n_interactions, axis_size, axis_size, n_classes)

    def compute_scores(self, batch: FeatureBatch) -> Array:
        return sum_lookups(
            self.tables.reshape(-1, self.tables.shape[-1]), self.compute_flat_indices(batch)
        )

    def compute_flat_indices(self, batch: FeatureBatch) -> Array:
        """Return indices into the flattened `tables`, with shape (n_interactions, n_rows)."""
        axis_size = self.tables.shape[1]
        axis_indices = self.index_by_code.take(batch.get_codes())
        flat_indices = (axis_indices * axis_size)[self.feature_indices[:, 0]]
        flat_indices += axis_indices[self.feature_indices[:, 1]]
        flat_indices += (
            np.arange(len(flat_indices), dtype=flat_indices.dtype)[:, None] * axis_size**2
        )
        return flat_indices


@dataclass(frozen=True)
class TextScorer:
    """Scores a text feature by one weight per word, under one text transform."""

    feature: TextFeature
    transform: str
    # Shape (n_words + 1, n_classes). The last row is the intercept of non-empty documents.
    table: Array

    def compute_scores(self, batch: FeatureBatch) -> Array:
        documents = batch.get_document_matrix(self.feature, self.transform)
        return compute_text_scores(documents, batch.has_words(self.feature), self.table)


def compute_text_scores(documents: FeatureValues, has_words: Array, table: Array) -> Array:
    """Return the text's scores, of shape (n_classes, n_rows). `table[-1]` is the intercept."""
    scores = np.outer(table[-1].astype(np.float64), has_words)
    if len(scores) == 2:  # two sparse matrix-vector products are faster than one with two columns
        scores += [documents @ word_weights for word_weights in table[:-1].T]
    else:
        scores += (documents @ table[:-1]).T
    return scores


TermScorer = LookupScorer | PolynomialScorer | InteractionScorer | TextScorer


@dataclass(frozen=True)
class PackedTerms:
    """An intercept plus scorers, each of which evaluates many terms at once."""

    intercept: Array
    scorers: tuple[TermScorer, ...] = ()

    def compute_scores(self, batch: FeatureBatch) -> Array:
        scores = np.repeat(self.intercept[:, None], batch.n_rows, axis=1)
        for scorer in self.scorers:
            scores += scorer.compute_scores(batch)
        return scores

    def unpack_terms(self, sample: FeatureBatch, weights: Array) -> tuple[Term, ...]:
        """Return the nonzero terms. `sample` and `weights` give the interactions' frequencies."""
        layout = sample.layout
        scores_by_feature: dict[int, Array] = {}
        polynomials = {}
        text_weights = dict[TextFeature, dict[str, Array]]()
        interactions = list[Term]()
        for scorer in self.scorers:
            if isinstance(scorer, LookupScorer):
                used_indices = np.unique(
                    layout.feature_index_by_code[scorer.table.any(axis=1)]
                ).tolist()
                scores_by_feature |= {
                    index: scorer.table[layout.get_code_slice(index)] for index in used_indices
                }
            elif isinstance(scorer, PolynomialScorer):
                bounds_iterator = zip(*scorer.bounds, strict=True) if scorer.bounds else None
                magnitudes = abs(scorer.coefficients).sum(axis=(0, 1))
                for offset, index in enumerate(
                    range(len(layout.numeric_features))[scorer.feature_slice]
                ):
                    bounds = next(bounds_iterator) if bounds_iterator else NumericTerm.bounds
                    if magnitudes[offset]:
                        polynomials[index] = scorer.coefficients[..., offset], bounds
            elif isinstance(scorer, InteractionScorer):
                interactions += _unpack_interactions(scorer, sample, weights)
            elif scorer.table.any():
                text_weights.setdefault(scorer.feature, {})[scorer.transform] = scorer.table
        terms: list[Term] = []
        for index in sorted({*scores_by_feature, *polynomials}):
            feature = layout.coded_features[index]
            if index < len(layout.numeric_features):
                polynomial = polynomials.get(index, (None, NumericTerm.bounds))
                numeric_feature = layout.numeric_features[index]
                term = NumericTerm((numeric_feature,), scores_by_feature.get(index), *polynomial)
                terms.append(term.to_steps() if numeric_feature.has_fixed_bins else term)
            else:
                index_by_code = np.arange(len(scores_by_feature[index]))
                terms.append(
                    TableTerm(
                        (feature,), (index_by_code,), scores_by_feature[index], feature.frequencies
                    )
                )
        return (
            *terms,
            *(
                TextTerm((feature,), weights_by_transform)
                for feature, weights_by_transform in text_weights.items()
            ),
            *interactions,
        )


def pack_terms(layout: FeatureLayout, intercept: Array, terms: Sequence[Term]) -> PackedTerms:
    """Pack `terms` into scorers: the inverse of `PackedTerms.unpack_terms`."""
    scorers: list[TermScorer] = []
    scores_by_feature, polynomials, interactions = {}, {}, []
    for term in terms:
        if isinstance(term, TextTerm):
            scorers += [TextScorer(term.features[0], *item) for item in term.weights.items()]
        elif isinstance(term, TableTerm) and len(term.features) == 2:
            interactions.append(term)
        elif isinstance(term, TableTerm):
            scores_by_feature[layout.feature_indices[term.features[0]]] = term.scores[
                term.index_by_code[0]
            ]
        elif isinstance(term, NumericTerm):
            index = layout.feature_indices[term.features[0]]
            if term.bin_scores is not None:
                scores_by_feature[index] = term.bin_scores
            if term.coefficients is not None:
                polynomials[index] = term.coefficients, term.bounds
    if scores_by_feature:
        table = np.zeros((layout.n_codes, len(intercept)))
        for index, code_scores in scores_by_feature.items():
            table[layout.get_code_slice(index)] = code_scores
        # Interactions need the codes of all features, so both scorers share one code matrix.
        scorers.append(
            LookupScorer(
                slice(None)
                if interactions
                else slice(min(scores_by_feature), max(scores_by_feature) + 1),
                table,
            )
        )
    if polynomials:
        first_index, n_features = min(polynomials), max(polynomials) + 1 - min(polynomials)
        coefficients = np.zeros(
            (
                max(len(term_coefficients) for term_coefficients, _ in polynomials.values()),
                len(intercept),
                n_features,
            )
        )
        bounds = np.tile(NumericTerm.bounds, (n_features, 1))
        for index, (term_coefficients, term_bounds) in polynomials.items():
            (
                coefficients[: len(term_coefficients), :, index - first_index],
                bounds[index - first_index],
            ) = term_coefficients, term_bounds
        finite_bounds = (bounds[:, 0], bounds[:, 1]) if np.isfinite(bounds).any() else None
        scorers.append(
            PolynomialScorer(
                slice(first_index, first_index + n_features), coefficients, finite_bounds
            )
        )
    if interactions:
        scorers.append(_pack_interactions(layout, interactions))
    return PackedTerms(intercept, tuple(scorers))


def _unpack_interactions(
    scorer: InteractionScorer, sample: FeatureBatch, weights: Array
) -> list[TableTerm]:
    """Return one term per interaction, with frequencies estimated from `sample`."""
    layout, axis_size, terms = sample.layout, scorer.tables.shape[1], []
    for feature_indices, table, flat_indices in zip(
        scorer.feature_indices, scorer.tables, scorer.compute_flat_indices(sample), strict=True
    ):
        index_by_code = tuple(
            scorer.index_by_code[layout.get_code_slice(index)] for index in feature_indices
        )
        weight_sums = np.bincount(flat_indices % axis_size**2, weights, axis_size**2).reshape(
            axis_size, axis_size
        )
        used_slices = tuple(slice(indices.max() + 1) for indices in index_by_code)
        features = tuple(layout.coded_features[index] for index in feature_indices)
        terms.append(
            TableTerm(
                features,
                index_by_code,
                table[used_slices],
                weight_sums[used_slices] / weights.sum(),
            )
        )
    return terms


def _pack_interactions(layout: FeatureLayout, interactions: list[TableTerm]) -> InteractionScorer:
    """Pack `interactions`. A feature must have the same `index_by_code` in all of them."""
    axis_size = max(max(term.frequencies.shape) for term in interactions)
    feature_indices = np.array(
        [[layout.feature_indices[feature] for feature in term.features] for term in interactions]
    )
    index_by_code = np.zeros(layout.n_codes, np.int32)
    tables = np.zeros((len(interactions), axis_size, axis_size, interactions[0].scores.shape[-1]))
    for term, indices, table in zip(interactions, feature_indices, tables, strict=True):
        table[tuple(map(slice, term.frequencies.shape))] = term.scores
        for index, axis_indices in zip(indices, term.index_by_code, strict=True):
            index_by_code[layout.get_code_slice(index)] = axis_indices
    return InteractionScorer(feature_indices, index_by_code, tables)


def sum_lookups(table: Array, codes: Array) -> Array:
    """Sum `table[codes]` over the features of `codes` (n_features, n_rows), in chunks."""
    step = max(1, MAX_GATHER_SIZE // max(1, codes.shape[1] * table.shape[1]))
    table = np.ascontiguousarray(table)  # otherwise `take` copies the table for each chunk
    total = np.zeros((codes.shape[1], table.shape[1]), table.dtype)
    for start in range(0, len(codes), step):
        total += table.take(codes[start : start + step], axis=0).sum(axis=0)
    return total.T
