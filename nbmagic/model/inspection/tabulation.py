"""Bins narrow enough that one line of `terms()` stands for every value between its bounds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.compaction import reindex_heads
from nbmagic.model.heads import AdditiveHead, Head
from nbmagic.model.terms import NumericTerm
from nbmagic.preprocessing.binning import compute_edges
from nbmagic.preprocessing.features import Feature, NumericFeature
from nbmagic.preprocessing.round_edges import EMPTY_BIN_FREQUENCY, find_roundest_number
from nbmagic.preprocessing.schema import Schema

MAX_LOG_ODDS_PER_BIN = 0.03
MAX_ADDED_BINS = 150  # Per feature; raises the limit above for a steep curve.


def split_steep_bins(schema: Schema, heads: Sequence[Head]) -> tuple[Schema, tuple[Head, ...]]:
    """Return `schema` and `heads`, with equal predictions, on bins over which curves are flat."""
    curves: dict[NumericFeature, list[NumericTerm]] = {}
    for term in (x for head in heads if isinstance(head, AdditiveHead) for x in head.terms):
        if isinstance(term, NumericTerm) and term.coefficients is not None:
            curves.setdefault(term.features[0], []).append(replace(term, bin_scores=None))
    new_features: dict[Feature, Feature] = {feature: feature for feature in schema.features}
    old_codes: dict[Feature, Array] = {}
    for feature, terms in curves.items():
        if not feature.range_labels:
            new_edges = _find_new_edges(feature, terms)
            new_features[feature], old_codes[feature] = _insert_edges(feature, new_edges)
    schema = Schema(
        tuple(
            replace(x, features=tuple(map(new_features.__getitem__, x.features)))
            for x in schema.columns
        )
    )
    return schema, reindex_heads(heads, schema, new_features, old_codes)


def _find_new_edges(feature: NumericFeature, polynomials: list[NumericTerm]) -> Array:
    binning = feature.binning
    bounds = np.r_[binning.minimum, binning.edges, binning.maximum]
    steps = [np.diff(x.compute_contributions({feature: bounds}), axis=0) for x in polynomials]
    is_regression = steps[0].shape[1] == 1
    changes = np.max([abs(x[:, 0]) if is_regression else np.ptp(x, axis=1) for x in steps], axis=0)
    # An edge lies exactly between the means of its bins only if each bin holds one value.
    is_between_values = binning.edges == compute_edges(
        binning.bin_means[:-1], binning.bin_means[1:]
    )
    changes[np.r_[is_between_values, False] | np.r_[False, is_between_values]] = 0
    limit = max(changes.sum() / MAX_ADDED_BINS, 1e-300 if is_regression else MAX_LOG_ODDS_PER_BIN)
    edges = []
    for index in np.flatnonzero(changes > limit):
        n_pieces = int(np.ceil(changes[index] / limit))
        points, width = np.linspace(bounds[index], bounds[index + 1], n_pieces + 1, retstep=True)
        edges += [
            find_roundest_number(float(x - width / 8), float(x + width / 8)) for x in points[1:-1]
        ]
    return np.array(edges)


def _insert_edges(feature: NumericFeature, new_edges: Array) -> tuple[NumericFeature, Array]:
    """Return the feature with `new_edges`, and the old code of each new code.

    The piece of an old bin that holds its mean keeps that mean and the bin's frequency.
    """
    binning = feature.binning
    edges = np.union1d(binning.edges, new_edges)
    old_bins = np.r_[0, binning.assign_bins(edges)]
    old_codes = np.r_[old_bins, feature.n_value_codes, feature.n_value_codes + 1]
    bounds = np.r_[binning.minimum, edges, binning.maximum]
    first_pieces = old_bins.searchsorted(np.arange(feature.n_value_codes))
    last_pieces = np.r_[first_pieces[1:], len(old_bins)] - 1
    mean_pieces = edges.searchsorted(binning.bin_means, "right").clip(first_pieces, last_pieces)
    means, is_retained = bounds[:-1] / 2 + bounds[1:] / 2, np.zeros(len(old_codes), bool)
    means[mean_pieces], is_retained[np.r_[mean_pieces, -2, -1]] = binning.bin_means, True
    frequencies = np.where(is_retained[:-2], binning.frequencies[old_bins], EMPTY_BIN_FREQUENCY)
    unweighted = feature.unweighted_frequencies
    return replace(
        feature,
        binning=replace(binning, edges=edges, bin_means=means, frequencies=frequencies),
        frequencies=feature.frequencies[old_codes] * is_retained,
        unweighted_frequencies=None if unweighted is None else unweighted[old_codes] * is_retained,
    ), old_codes
