"""Sparsity-preserving transforms of a document-term count matrix."""

from collections.abc import Callable

import numpy as np

from nbmagic.arrays import Array
from nbmagic.preprocessing.features import FeatureValues


def _replace_data(counts: FeatureValues, data: Array) -> FeatureValues:
    return type(counts)((data, counts.indices, counts.indptr), shape=counts.shape)


def _to_float_counts(counts: FeatureValues) -> FeatureValues:
    return _replace_data(counts, counts.data.astype(np.float64))


def _to_presence(counts: FeatureValues) -> FeatureValues:
    return _replace_data(counts, (counts.data > 0).astype(np.float64))


def _to_normalized_log_counts(counts: FeatureValues) -> FeatureValues:
    """Return L2-normalized log counts, so that confidence does not grow with document length."""
    log_counts = np.log1p(counts.data, dtype=np.float64)
    norms = np.sqrt(_replace_data(counts, log_counts**2) @ np.ones(counts.shape[1]))
    return _replace_data(counts, log_counts / np.repeat(norms.clip(1e-12), np.diff(counts.indptr)))


TEXT_TRANSFORMS: dict[str, Callable[[FeatureValues], FeatureValues]] = {
    "counts": _to_float_counts,
    "presence": _to_presence,
    "unit": _to_normalized_log_counts,
}
