"""Detect collinear and one-to-one columns."""

from collections.abc import Hashable
from itertools import combinations

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch

MIN_CORRELATION = 0.98  # At this correlation, the second column adds almost no information.
MIN_COMPARED_ROWS = 30  # Fewer rows can agree by chance.
MAX_COMPARED_ROWS = 4_000  # Enough to distinguish a correlation of 0.98 from 0.97.
# All feature pairs are compared, so these limits bound the run time.
MAX_NUMERIC_FEATURES, MAX_DISCRETE_FEATURES, MAX_CARDINALITY = 1_000, 60, 64


def find_collinear_groups(
    batch: FeatureBatch, importance: dict[Hashable, float]
) -> list[tuple[Hashable, ...]]:
    """Return the connected groups of collinear columns, among the most important columns."""
    if batch.n_rows < MIN_COMPARED_ROWS:
        return []
    batch = batch[:: -(-batch.n_rows // MAX_COMPARED_ROWS)]
    coded_features = batch.layout.coded_features
    ranked_indices = sorted(
        range(len(coded_features)), key=lambda index: -importance[coded_features[index].column]
    )
    numeric_indices = [
        index for index in ranked_indices if index < len(batch.layout.numeric_features)
    ][:MAX_NUMERIC_FEATURES]
    discrete_indices = [
        index for index in ranked_indices if coded_features[index].n_value_codes <= MAX_CARDINALITY
    ][:MAX_DISCRETE_FEATURES]
    pairs = [
        *_find_correlated_pairs(batch, numeric_indices),
        *_find_one_to_one_pairs(batch, discrete_indices),
    ]
    if not pairs:
        return []
    group_ids = np.arange(len(coded_features))
    for first, second in pairs:
        if group_ids[first] != group_ids[second]:
            group_ids[group_ids == group_ids[second]] = group_ids[first]
    groups: dict[int, dict[Hashable, None]] = {}
    for feature, group in zip(coded_features, group_ids.tolist(), strict=True):
        groups.setdefault(group, {})[feature.column] = None
    return list(dict.fromkeys(tuple(names) for names in groups.values() if len(names) > 1))


def _find_correlated_pairs(
    batch: FeatureBatch, numeric_indices: list[int]
) -> list[tuple[int, int]]:
    # Clip, so that one shared outlier cannot inflate the correlation.
    values = batch.get_z_scores()[0][numeric_indices].clip(-5, 5).astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True).clip(1e-9)
    flat_indices = np.flatnonzero(abs(values @ values.T) >= MIN_CORRELATION).tolist()
    pairs = (divmod(index, len(values)) for index in flat_indices)
    return [(numeric_indices[i], numeric_indices[j]) for i, j in pairs if i < j]


def _find_one_to_one_pairs(
    batch: FeatureBatch, feature_indices: list[int]
) -> list[tuple[int, int]]:
    """Return the pairs of features whose codes determine each other almost exactly."""
    codes = {j: batch.get_codes()[j] - batch.layout.code_offsets[j] for j in feature_indices}
    # Errors from predicting the mode. One-to-one features have similar counts, a cheap prefilter.
    mode_errors = {j: batch.n_rows - np.bincount(codes[j]).max() for j in feature_indices}

    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.corrcoef([*codes.values()]) if len(codes) > 1 else np.ones((1, 1))
    ranks = {j: rank for rank, j in enumerate(codes)}

    def is_correlated(first: int, second: int) -> bool:
        """Require correlation of numeric features: two monthly series are one-to-one regardless."""
        if max(first, second) >= len(batch.layout.numeric_features):
            return True
        return bool(abs(correlations[ranks[first], ranks[second]]) >= MIN_CORRELATION)

    return [
        (first, second)
        for first, second in combinations(feature_indices, 2)
        if mode_errors[first] >= MIN_COMPARED_ROWS / 2
        and abs(mode_errors[first] - mode_errors[second])
        <= (1 - MIN_CORRELATION) * mode_errors[first]
        and is_correlated(first, second)
        and _count_mapping_errors(codes[first], codes[second])
        <= (1 - MIN_CORRELATION) * mode_errors[first]
    ]


def _count_mapping_errors(first: Array, second: Array) -> int:
    """Return the larger error count from predicting either code array from the other."""
    n_codes = MAX_CARDINALITY + 2
    contingency_table = np.bincount(first * n_codes + second, minlength=n_codes**2).reshape(
        n_codes, n_codes
    )
    return int(
        len(first) - min(contingency_table.max(axis=0).sum(), contingency_table.max(axis=1).sum())
    )
