"""Weighted counts and moments by fold, code and class. Statistics are merged by addition."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.parallel import map_parallel

MAX_DENSE_GROUPS = 32
CODES_PER_CHUNK = 50_000  # Keeps the codes and their counts in the CPU cache.
VALUES_PER_BLOCK = 100_000  # The same for standardized values and their squares.
MIN_CHUNK_ROWS = 2_048  # Slicing a chunk has a fixed cost per feature.
# Relative rounding error of a difference of sums, which must not count as observations.
ROUNDING_TOLERANCE = 1e-12

WordCountsKey = tuple[int, str]  # (text feature index, text transform)


@dataclass(frozen=True)
class SufficientStatistics:
    """Weighted sums of the training rows, with folds on the first axis and classes on the last."""

    class_counts: Array  # Shape (n_folds, n_classes).
    counts: Array  # Shape (n_folds, n_codes, n_classes).
    # Shape (n_folds, 3, n_numeric, n_classes): sums of standardized values to the powers 0, 1 and
    # 2.
    moments: Array
    # Shape (n_folds, n_words + 1, n_classes); the last entry counts documents. The word axis is
    # contiguous in memory, because NumPy is slow along a short inner axis.
    word_counts: Mapping[WordCountsKey, Array]

    def __add__(self, other: "SufficientStatistics") -> "SufficientStatistics":
        return SufficientStatistics(
            self.class_counts + other.class_counts,
            self.counts + other.counts,
            self.moments + other.moments,
            {key: sums + other.word_counts[key] for key, sums in self.word_counts.items()},
        )

    @property
    def size(self) -> int:
        return self.counts.size + sum(sums.size for sums in self.word_counts.values())

    def map(self, function: Callable[[Array], Array]) -> "SufficientStatistics":
        """Return the statistics with `function` applied to every array."""
        word_counts = {key: function(sums) for key, sums in self.word_counts.items()}
        return SufficientStatistics(
            function(self.class_counts), function(self.counts), function(self.moments), word_counts
        )

    def sum_folds(self) -> "SufficientStatistics":
        """Return the sum over all folds, without the fold axis."""
        return self.map(lambda sums: sums.sum(axis=0))

    def sum_other_folds(self, fold: int, total: "SufficientStatistics") -> "SufficientStatistics":
        """Return the sum over all folds except `fold`, without the fold axis."""
        other_folds = replace(self, word_counts={}).map(
            lambda sums: sums[:fold].sum(axis=0) + sums[fold + 1 :].sum(axis=0)
        )
        fold_word_counts = {key: sums[fold] for key, sums in self.word_counts.items()}
        return replace(
            other_folds, word_counts=_LazyDifference(total.word_counts, fold_word_counts)
        )

    def select_label(self, label: int) -> "SufficientStatistics":
        """Return the binary statistics of `label`. The last class of `self` sums all rows."""

        def to_binary(sums: Array) -> Array:
            total, binary_sums = sums[..., -1], np.empty_like(sums[..., :2])
            binary_sums[..., 1] = sums[..., label]
            negative_sums = np.subtract(total, binary_sums[..., 1], out=binary_sums[..., 0])
            negative_sums *= abs(negative_sums) > ROUNDING_TOLERANCE * abs(total)
            return binary_sums

        return self.map(to_binary)


@dataclass(frozen=True)
class _LazyDifference(Mapping[WordCountsKey, Array]):
    """A difference of word counts, computed on access to avoid doubling memory use."""

    minuend: Mapping[WordCountsKey, Array]
    subtrahend: Mapping[WordCountsKey, Array]

    def __getitem__(self, key: WordCountsKey) -> Array:
        return self.minuend[key] - self.subtrahend[key]

    def __iter__(self) -> Iterator[WordCountsKey]:
        return iter(self.minuend)

    def __len__(self) -> int:
        return len(self.minuend)


@dataclass(frozen=True)
class StatisticsSpec:
    """The statistics to compute. Binning is the slowest step, and the single families skip it."""

    n_folds: int
    n_classes: int
    has_bins: bool
    text_transforms: tuple[str, ...]


def compute_statistics(
    spec: StatisticsSpec,
    batch: FeatureBatch,
    labels: Array,
    folds: Array,
    weights: Array | None = None,
) -> SufficientStatistics:
    """Compute the statistics of `batch`, skipping rows whose fold is `spec.n_folds`."""

    def compute_chunk(chunk: slice) -> SufficientStatistics:
        return _compute_chunk_statistics(
            spec, batch[chunk], labels[chunk], folds[chunk], _select_optional(weights, chunk)
        )

    layout = batch.layout
    chunks = layout.split_rows(batch.n_rows, 0)
    chunk_size = chunks[0].stop if chunks else 1
    # The statistics must be small relative to a chunk, or merging costs more than counting.
    statistics_size = (
        layout.n_codes * spec.has_bins + sum(len(feature.words) for feature in layout.text_features)
    ) * (spec.n_folds * spec.n_classes)
    step = 1 + statistics_size // (max(len(layout.features), 1) * chunk_size)
    step = max(step, MIN_CHUNK_ROWS // chunk_size)
    chunks = [slice(chunk.start, chunk.start + step * chunk_size) for chunk in chunks[::step]]
    return reduce(add, map_parallel(compute_chunk, chunks or [slice(0, 0)]))


def _select_optional(values: Array | None, rows: slice | Array) -> Array | None:
    return None if values is None else values[rows]


def _compute_chunk_statistics(
    spec: StatisticsSpec, batch: FeatureBatch, labels: Array, folds: Array, weights: Array | None
) -> SufficientStatistics:
    """Compute the statistics of one chunk. A group is a (fold, class) combination."""
    layout = batch.layout
    rows: slice | Array = slice(None)
    n_classes = spec.n_classes
    if labels.ndim == 2:
        rows, labels = np.nonzero(np.column_stack([labels, np.ones(len(labels), bool)]))
        n_classes += 1
    folds, labels = folds[rows].astype(np.intp), labels.astype(np.intp, copy=False)
    groups = folds * n_classes + labels
    weights = _select_optional(weights, rows)
    n_included_groups = spec.n_folds * n_classes  # One extra fold collects the skipped rows.
    n_groups = n_included_groups + n_classes

    def reshape_by_fold(sums: Array) -> Array:
        """Reshape (..., n_folds * n_classes) to (n_folds, ..., n_classes)."""
        sums = sums.reshape(*sums.shape[:-1], spec.n_folds, n_classes)
        return np.ascontiguousarray(np.moveaxis(sums, -2, 0), dtype=np.float64)

    class_counts = np.bincount(groups, weights, n_groups)[:n_included_groups]

    counts = np.zeros((spec.n_folds, layout.n_codes, n_classes))
    first_feature = 0 if spec.has_bins else len(layout.numeric_features)
    codes = batch.get_codes(slice(first_feature, None))
    step = 1 + CODES_PER_CHUNK // max(len(groups), 1)
    for start in range(0, len(codes), step):
        chunk_codes = codes[start : start + step, rows]
        low, high = layout.code_offsets[
            [first_feature + start, first_feature + start + len(chunk_codes)]
        ]
        entries_per_fold = (high - low) * n_classes
        entries = np.multiply(chunk_codes, n_classes, dtype=np.intp)
        entries += folds * entries_per_fold + (labels - low * n_classes)
        entry_weights = None if weights is None else np.tile(weights, len(chunk_codes))
        sums = np.bincount(entries.ravel(), entry_weights, (spec.n_folds + 1) * entries_per_fold)
        counts[:, low:high] = sums.reshape(spec.n_folds + 1, -1, n_classes)[:-1]

    def build_indicator() -> sparse.csr_array:
        """Return the weighted indicator matrix of shape (n_rows, n_groups)."""
        data = np.ones(len(groups)) if weights is None else weights
        groups_per_row = np.bincount(np.arange(batch.n_rows)[rows], minlength=batch.n_rows)
        return sparse.csr_array(
            (data, groups, np.append([0], groups_per_row.cumsum())), shape=(batch.n_rows, n_groups)
        )

    if n_groups <= MAX_DENSE_GROUPS and isinstance(rows, slice):
        indicator = (groups == np.arange(n_included_groups)[:, None]).astype(np.float64)
        indicator = (indicator if weights is None else indicator * weights).T
    else:
        indicator = build_indicator()[:, :n_included_groups]
    values, missing = batch.get_z_scores()
    present_counts = np.broadcast_to(class_counts, (len(values), n_included_groups))
    if missing is not None:
        present_counts = (~missing).astype(np.float64) @ indicator
    moments = np.empty((3, len(values), n_included_groups))
    moments[0] = present_counts
    step = 1 + VALUES_PER_BLOCK // max(batch.n_rows, 1)
    for block in (slice(start, start + step) for start in range(0, len(values), step)):
        moments[1:, block] = values[block] @ indicator, np.square(values[block]) @ indicator

    word_counts = {}
    for index, feature in enumerate(layout.text_features):
        group_indicator = build_indicator().T.tocsr()[:n_included_groups]
        document_counts = group_indicator @ batch.has_words(feature).astype(np.float64)
        for text_transform in spec.text_transforms:
            sums = group_indicator @ batch.get_document_matrix(feature, text_transform)
            sums.resize(len(document_counts), len(feature.words) + 1)
            sums = sums.toarray()
            sums[:, -1] = document_counts
            word_counts[index, text_transform] = sums.reshape(spec.n_folds, n_classes, -1).swapaxes(
                1, 2
            )
    return SufficientStatistics(
        reshape_by_fold(class_counts), counts, reshape_by_fold(moments), word_counts
    )
