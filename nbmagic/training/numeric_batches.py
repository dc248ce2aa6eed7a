"""The binnings of numeric features, padded to equal sizes to vectorize over the features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureLayout
from nbmagic.preprocessing.features import NumericFeature
from nbmagic.training.smoothing import N_COARSE_BINS, build_gaussian_kernel, compute_bandwidth

MAX_BATCH_ENTRIES = 25_000  # n_bins * n_classes; keeps the tables of all folds in the CPU cache.


@dataclass(frozen=True, eq=False)
class NumericBatch:
    """The binnings of some numeric features. The first axis of each array is the feature.

    A feature with fewer bins than the others is padded with copies of its last bin, which have a
    frequency of 0 and belong to no coarse bin.
    """

    features: tuple[NumericFeature, ...]
    indices: Array  # Indices in the feature layout.
    codes: Array  # Of the bins, without the missing and unseen codes.
    is_bin: Array  # False for padding.
    coarse_bin_indices: Array  # The coarse bin of each fine bin.
    means: Array
    frequencies: Array
    low: Array
    high: Array
    center: Array
    scale: Array

    @classmethod
    def from_layout(cls, layout: FeatureLayout, indices: Sequence[int]) -> "NumericBatch":
        """Stack the binnings of the numeric features at `indices`."""
        features = tuple(layout.numeric_features[index] for index in indices)
        binnings, index_array = [feature.binning for feature in features], np.array(indices)
        sizes = np.array([[len(binning.frequencies)] for binning in binnings])
        bins = np.minimum(np.arange(sizes.max()), sizes - 1)
        is_bin = bins == np.arange(sizes.max())
        flat_bins = bins + (sizes.cumsum()[:, None] - sizes)
        scales = np.array([(x.minimum, x.maximum, x.mean, x.std) for x in binnings]).T[..., None]
        return cls(
            features,
            index_array,
            layout.code_offsets[index_array, None] + bins,
            is_bin,
            np.concatenate([x.merge_bins(N_COARSE_BINS) for x in binnings])[flat_bins],
            np.concatenate([x.bin_means for x in binnings])[flat_bins],
            np.concatenate([x.frequencies for x in binnings])[flat_bins] * is_bin,
            *scales,
        )

    def standardize(self, values: Array) -> Array:
        """Return `values` in standard deviations from the center of each feature."""
        return (values - self.center) / self.scale

    def build_kernels(self, row_counts: Array, bandwidth_factor: float = 1.0) -> Array:
        """Return a smoothing kernel over the coarse bins of each feature, given its row count.

        If all kernels are equal, the first axis has size 1.
        """
        sizes = (self.coarse_bin_indices[:, -1] + 1).tolist()
        keys, padded_size = [*zip(sizes, row_counts.tolist(), strict=True)], max(sizes)
        kernels = {
            key: build_gaussian_kernel(
                padded_size, key[0], bandwidth_factor * compute_bandwidth(*key)
            )
            for key in set(keys)
        }
        return np.array([kernels[key] for key in (keys if len(kernels) > 1 else kernels)])

    def expand_coarse_bins(self, values: Array) -> Array:
        """Convert shape (n_features, n_coarse_bins, n_values) to (n_features, n_bins, n_values)."""
        offsets = np.arange(len(values))[:, None] * values.shape[1]
        return values.reshape(-1, values.shape[2]).take(self.coarse_bin_indices + offsets, axis=0)

    @cached_property
    def coarse_frequencies(self) -> Array:
        """Shape (n_features, n_coarse_bins, 1)."""
        return self.coarsening_matrix @ self.frequencies[..., None]

    @cached_property
    def coarsening_matrix(self) -> Array:
        """Indicator matrices of shape (n_features, n_coarse_bins, n_bins)."""
        coarse_bins = np.arange(self.coarse_bin_indices.max() + 1)[:, None]
        is_member = (self.coarse_bin_indices[:, None] == coarse_bins) & self.is_bin[:, None]
        return is_member.astype(np.float64)

    @cached_property
    def coarse_edges(self) -> Array:
        """The inner edges of the coarse bins, padded with infinity."""
        edges = np.full((len(self.features), self.coarse_bin_indices.max()), np.inf)
        for row, feature in zip(edges, self.features, strict=True):
            is_boundary = np.diff(feature.binning.merge_bins(N_COARSE_BINS)) > 0
            row[: np.count_nonzero(is_boundary)] = feature.binning.edges[is_boundary]
        return edges

    @cached_property
    def is_count(self) -> Array:
        """A mask of the features that can have a Poisson distribution."""
        is_integer = abs(self.means - self.means.round()).max(axis=1) < 1e-9
        is_count = is_integer & ((self.low == 0) | (self.low == 1))[:, 0]
        is_count |= [feature.family == "multinomial" for feature in self.features]
        return is_count & (self.high[:, 0] <= 1000)

    @cached_property
    def lognormal_locations(self) -> Array:
        """Standardized lognormal location of each feature; NaN unless it is right-skewed.

        It is estimated instead of fixed at 0, so that the fit is invariant to translation.
        """
        ranks = self.frequencies.cumsum(axis=1) - self.frequencies / 2
        quantile_curves = zip(ranks, self.standardize(self.means), strict=True)
        low, median, high = np.transpose(
            [np.interp([0.02, 0.5, 0.98], *curve) for curve in quantile_curves]
        )
        is_skewed = (high - median > 1.3 * (median - low)) & (self.frequencies[:, 0] <= 0.2)
        estimate = (low * high - median**2) / np.where(is_skewed, low + high - 2 * median, np.nan)
        return np.minimum(estimate, self.standardize(self.low)[:, 0] - (median - low) / 100)


# The splits of a comparison share one layout, and therefore its batches.
_batch_cache = WeakKeyDictionary[FeatureLayout, list[NumericBatch]]()


def get_numeric_batches(layout: FeatureLayout, n_classes: int) -> list[NumericBatch]:
    """Return the numeric features in batches of bounded size, each with similar bin counts."""
    if layout not in _batch_cache:
        sizes = np.diff(layout.code_offsets)[: len(layout.numeric_features)]
        order, batches = np.argsort(-sizes, kind="stable").tolist(), []
        while order:
            batch_size = 1 + MAX_BATCH_ENTRIES // (sizes[order[0]] * n_classes)
            batches.append(NumericBatch.from_layout(layout, order[:batch_size]))
            del order[:batch_size]
        _batch_cache[layout] = batches
    return _batch_cache[layout]
