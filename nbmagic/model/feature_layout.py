"""The shared code space of all features, and batches of encoded rows."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.text_transforms import TEXT_TRANSFORMS
from nbmagic.preprocessing.features import (
    N_RESERVED_CODES,
    CategoricalFeature,
    Feature,
    FeatureValues,
    NumericFeature,
    TextFeature,
)

MAX_BATCH_VALUES = 400_000  # fits the CPU cache
BATCH_ROW_LIMITS = (256, 16_384)  # Python overhead dominates below; there is no gain above
# From MIN_BULK_ROWS rows, the bulk scorer's setup cost is amortized. It builds no code matrix, so
# its batches can be BULK_BATCH_FACTOR times larger.
MIN_BULK_ROWS, BULK_BATCH_FACTOR = 150_000, 2
# Standardized values are clipped to this magnitude, so that their squares cannot overflow.
MAX_Z_SCORE = 1e9


class FeatureLayout:
    """Orders numeric, then categorical features by family, so that each family is one slice."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = tuple(features)
        sorted_features = sorted(features, key=lambda feature: feature.family)
        self.numeric_features = tuple(
            feature for feature in sorted_features if isinstance(feature, NumericFeature)
        )
        self.categorical_features = tuple(
            feature for feature in sorted_features if isinstance(feature, CategoricalFeature)
        )
        self.text_features = tuple(
            feature for feature in sorted_features if isinstance(feature, TextFeature)
        )
        self.coded_features: tuple[NumericFeature | CategoricalFeature, ...] = (
            *self.numeric_features,
            *self.categorical_features,
        )
        self.code_offsets = np.cumsum(
            [0, *(feature.n_value_codes + N_RESERVED_CODES for feature in self.coded_features)]
        )
        self.n_codes = int(self.code_offsets[-1])
        binnings = [feature.binning for feature in self.numeric_features]
        statistics = np.array(
            [(binning.mean, binning.std, binning.minimum, binning.maximum) for binning in binnings]
        )
        self.means, self.stds, minimums, maximums = statistics.reshape(-1, 4).T
        self.min_z_scores = minimums / self.stds - self.means / self.stds
        self.max_z_scores = maximums / self.stds - self.means / self.stds

    def get_code_slice(self, index: int) -> slice:
        """Return the slice of the code space that belongs to `coded_features[index]`."""
        return self._code_slices[index]

    @cached_property
    def _code_slices(self) -> list[slice]:
        return [slice(*bounds) for bounds in pairwise(self.code_offsets.tolist())]

    @cached_property
    def bin_z_scores(self) -> Array:
        """The standardized bin mean of each numeric code; 0 for the missing and unseen codes."""
        values = np.zeros(self.code_offsets[len(self.numeric_features)])
        for feature, code_slice in zip(self.numeric_features, self._code_slices, strict=False):
            binning = feature.binning
            values[code_slice][:-N_RESERVED_CODES] = (
                binning.bin_means - binning.mean
            ) / binning.std
        return values

    def get_family_slice(self, family: str) -> slice:
        """Return the slice of `coded_features` that belongs to `family`."""
        return self._family_slices.get(family, slice(0, 0))

    @cached_property
    def _family_slices(self) -> dict[str, slice]:
        last_indices = {feature.family: index for index, feature in enumerate(self.coded_features)}
        first_indices = {
            feature.family: index for index, feature in reversed([*enumerate(self.coded_features)])
        }
        return {
            family: slice(first_indices[family], last + 1) for family, last in last_indices.items()
        }

    @cached_property
    def feature_indices(self) -> dict[Feature, int]:
        """The index of each feature in `coded_features`."""
        return {feature: index for index, feature in enumerate(self.coded_features)}

    @cached_property
    def features_by_column(self) -> dict[Hashable, list[Feature]]:
        features: dict[Hashable, list[Feature]] = {}
        for feature in self.features:
            features.setdefault(feature.column, []).append(feature)
        return features

    @cached_property
    def feature_index_by_code(self) -> Array:
        """The index in `coded_features` of each code's feature, with shape (n_codes,)."""
        return np.repeat(np.arange(len(self.coded_features)), np.diff(self.code_offsets))

    @cached_property
    def is_known_code(self) -> Array:
        """A mask of shape (n_codes,) that is False for the missing and unseen codes."""
        return (
            np.arange(self.n_codes)
            < self.code_offsets[self.feature_index_by_code + 1] - N_RESERVED_CODES
        )

    def split_rows(self, n_rows: int, n_classes: int, *, is_bulk: bool = False) -> list[slice]:
        """Return row slices whose batches fit the CPU cache."""
        batch_size = int(
            np.clip(MAX_BATCH_VALUES // max(len(self.features) + n_classes, 1), *BATCH_ROW_LIMITS)
        )
        batch_size *= BULK_BATCH_FACTOR if is_bulk else 1
        return [slice(start, start + batch_size) for start in range(0, n_rows, batch_size)]


class FeatureBatch:
    """The feature values of some rows, with lazily cached (n_features, n_rows) matrices."""

    def __init__(self, layout: FeatureLayout, values: Sequence[FeatureValues], n_rows: int) -> None:
        self.layout = layout
        self.n_rows = n_rows
        self.is_bulk = n_rows >= MIN_BULK_ROWS  # inherited by contiguous slices
        self.values = dict(zip(layout.features, values, strict=True))
        self._cache: dict[Any, Any] = {}

    def __getitem__(self, rows: slice | Array) -> "FeatureBatch":
        is_contiguous_slice = isinstance(rows, slice) and rows.step is None
        if not isinstance(rows, slice) and _is_consecutive(rows):
            rows = slice(rows[0], rows[-1] + 1)  # Gives views instead of copies.
        n_rows = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        # Slicing a sparse matrix copies it
        is_full_slice = isinstance(rows, slice) and n_rows == self.n_rows
        subset = FeatureBatch(
            self.layout, [x if is_full_slice else x[rows] for x in self.values.values()], n_rows
        )
        subset.is_bulk = self.is_bulk and is_contiguous_slice
        if (
            codes := self._cache.get(all_indices := range(len(self.layout.coded_features)))
        ) is not None:
            subset._cache[all_indices] = _select_rows(codes, rows)
        if (standardized := self._cache.get("z_scores")) is not None:
            subset._cache["z_scores"] = [
                x if x is None else _select_rows(x, rows) for x in standardized
            ]
        return subset

    def get_codes(self, feature_slice: slice = slice(None)) -> Array:
        """Return the codes of `coded_features[feature_slice]`, with shape (n_features, n_rows)."""
        all_indices = range(len(self.layout.coded_features))
        indices = all_indices[feature_slice]
        codes = (
            self._cache[all_indices][feature_slice]
            if all_indices in self._cache
            else self._cache.get(indices)
        )
        if codes is None:
            codes = np.empty((len(indices), self.n_rows), np.int32)
            for row, index in zip(codes, indices, strict=True):
                feature = self.layout.coded_features[index]
                feature_codes = feature.to_codes(self.values[feature])
                offset = self.layout.code_offsets[index]
                np.add(feature_codes, offset, out=row, casting="unsafe")
            self._cache[indices] = codes
        return codes

    def get_z_scores(self) -> tuple[Array, Array | None]:
        """Return the standardized numeric values (0 if missing) and a missing mask or None.

        Both have shape (n_numeric_features, n_rows).
        """
        cached = self._cache.get("z_scores")
        if cached is None:
            layout = self.layout
            feature_values = [x.to_training_values(self.values[x]) for x in layout.numeric_features]
            values = np.array(feature_values, np.float64).reshape(len(feature_values), self.n_rows)
            with np.errstate(over="ignore", invalid="ignore"):
                values -= layout.means[:, None]
                values *= 1 / layout.stds[:, None]
                is_bounded = np.vdot(values, values) < MAX_Z_SCORE**2  # False if any value is NaN
            is_missing = None if is_bounded else np.isnan(values)
            if is_missing is not None:
                np.copyto(values, 0, where=is_missing)
                values.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=values)
            cached = self._cache["z_scores"] = values, is_missing
        return cached

    def get_document_matrix(self, feature: TextFeature, transform: str) -> FeatureValues:
        """Return the sparse document-term matrix of `feature` under the named `transform`."""
        return self.get_cached(
            (feature, transform), lambda: TEXT_TRANSFORMS[transform](self.values[feature])
        )

    def get_cached(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """Return the cached value for `key`, calling `compute` on a cache miss."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def clear_cache(self) -> None:
        """Free the cached matrices."""
        self._cache.clear()

    def has_words(self, feature: TextFeature) -> Array:
        return self.get_cached(feature, lambda: feature.has_known_words(self.values[feature]))


def _is_consecutive(row_indices: Array) -> bool:
    if len(row_indices) < 2 or row_indices[-1] - row_indices[0] != len(row_indices) - 1:
        return False
    return bool(row_indices[0] >= 0 and (np.diff(row_indices) == 1).all())


def _select_rows(matrix: Array, rows: slice | Array) -> Array:
    return matrix[:, rows] if isinstance(rows, slice) else matrix.take(rows, axis=1)
