"""Candidate meta-features: the out-of-fold naive Bayes log-likelihood ratios of each feature."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.packed_terms import TextScorer
from nbmagic.training.logistic import reduce_to_scores
from nbmagic.training.naive_bayes.families import compute_word_weights
from nbmagic.training.numeric_batches import get_numeric_batches
from nbmagic.training.sufficient_statistics import VALUES_PER_BLOCK
from nbmagic.training.training_set import TrainingSet

FINE_BINS, LEVELS = "fine bins", "levels"
MIN_VARIANCE = 1e-6  # Of standardized values; the rounding error of float32 sums.
# (text transform, alpha). The meta-learner can interpolate between the alphas.
TEXT_MODELS = (("unit", 0.02), ("unit", 0.2), ("unit", 1.0), ("presence", 0.3))


class CandidateFeature(NamedTuple):
    """One candidate meta-feature: the log-likelihood ratio tables of one feature."""

    kind: str
    # Among the text features if `text_transform` is set, else among the coded features.
    feature_index: int
    # Table i excludes fold i; the last uses all folds. A text feature's shape is (n_folds + 1,
    # n_words + 1, n_scores). Coded features share one array per kind, which covers the numeric or
    # the categorical codes and has shape (n_scores, n_folds + 1, n_codes).
    tables: Array
    text_transform: str | None = None
    entries: Array | None = None  # Of a coded feature: each sample row's flat (fold, code) index.

    def compute_oof_values(self, training_set: TrainingSet) -> Array:
        """Return the out-of-fold log-likelihood ratios, with shape (n_scores, n_rows)."""
        layout = training_set.layout
        if self.entries is not None:
            return self.tables.reshape(len(self.tables), -1).take(self.entries, 1, mode="clip")
        fold_values = [
            TextScorer(
                layout.text_features[self.feature_index], str(self.text_transform), table
            ).compute_scores(batch)
            for table, batch in zip(self.tables, training_set.fold_batches, strict=False)
        ]
        return np.hstack(fold_values).astype(np.float32)


def compute_z_scores(
    training_set: TrainingSet, candidates: list[CandidateFeature], residuals: Array
) -> Array:
    """Return each candidate's z-score of association with `residuals`, shape (n_scores, n_rows)."""
    z_scores = np.empty(len(candidates))
    step = 1 + VALUES_PER_BLOCK // residuals.size
    for block in (slice(start, start + step) for start in range(0, len(candidates), step)):
        values = np.array([x.compute_oof_values(training_set) for x in candidates[block]])
        values *= residuals
        products = values.sum(axis=1) if len(residuals) > 1 else values[:, 0]
        squares = np.einsum("cn,cn->c", products, products)
        z_scores[block] = products.sum(axis=1) / np.sqrt(squares + 1e-6)
    return z_scores


def build_candidate_features(training_set: TrainingSet) -> list[CandidateFeature]:
    return [*_iter_coded_candidates(training_set), *_iter_text_candidates(training_set)]


def _iter_coded_candidates(training_set: TrainingSet) -> Iterator[CandidateFeature]:
    """Yield the candidates of each coded feature, computing each kind for all features at once."""
    layout, config = training_set.layout, training_set.config
    compute_log_ratios = _make_log_ratio_function(training_set)
    # Codes are the last axis, because NumPy is much faster along a long inner axis.
    counts = _sum_training_folds(
        training_set.statistics.counts.swapaxes(1, 2), training_set.size_per_weight
    ).astype(np.float32)
    n_numeric = len(layout.numeric_features)
    n_numeric_codes, codes = int(layout.code_offsets[n_numeric]), training_set.sample.get_codes()
    numeric_counts, category_counts = np.split(counts, [n_numeric_codes], axis=2)
    folds = training_set.folds.astype(np.int32)

    def to_tables(log_ratios: Array) -> Array:
        tables = reduce_to_scores(log_ratios.swapaxes(1, 2)).transpose(2, 0, 1)
        return np.ascontiguousarray(tables, np.float32)

    if n_numeric:
        smoothed = _smooth_counts(training_set, numeric_counts)
        wide = to_tables(compute_log_ratios(smoothed, config.pseudo_count))
        fine = to_tables(compute_log_ratios(numeric_counts, config.fine_pseudo_count))
        normal = to_tables(_compute_gaussian_log_ratios(training_set, numeric_counts))
        for index, entries in enumerate(codes[:n_numeric] + folds * n_numeric_codes):
            yield CandidateFeature("wide bins", index, wide, None, entries)
            if layout.numeric_features[index].n_value_codes >= config.min_fine_bins:
                yield CandidateFeature(FINE_BINS, index, fine, None, entries)
            yield CandidateFeature("normal curve", index, normal, None, entries)
    tables = to_tables(compute_log_ratios(category_counts, config.pseudo_count))
    fold_offsets = folds * category_counts.shape[2] - n_numeric_codes
    for index, entries in enumerate(codes[n_numeric:] + fold_offsets, n_numeric):
        yield CandidateFeature(LEVELS, index, tables, None, entries)


def sum_coded_tables(
    training_set: TrainingSet,
    candidates: list[CandidateFeature],
    weights: list[float],
    n_scores: int,
) -> Array:
    """Return the weighted sum of the coded candidates, shape (n_scores, n_folds + 1, n_codes)."""
    layout = training_set.layout
    tables_by_kind = {x.kind: x.tables for x in candidates if x.text_transform is None}
    weights_by_kind = {
        kind: np.zeros(len(layout.coded_features), np.float32) for kind in tables_by_kind
    }
    for candidate, weight in zip(candidates, weights, strict=True):
        if candidate.text_transform is None:
            weights_by_kind[candidate.kind][candidate.feature_index] = weight
    total = np.zeros((n_scores, training_set.n_folds + 1, layout.n_codes), np.float32)
    for kind, tables in tables_by_kind.items():
        codes = slice(-tables.shape[2], None) if kind == LEVELS else slice(tables.shape[2])
        total[..., codes] += tables * weights_by_kind[kind][layout.feature_index_by_code[codes]]
    return total


def _smooth_counts(training_set: TrainingSet, counts: Array) -> Array:
    """Return the kernel-smoothed count of each code's coarse bin, shaped like `counts`."""
    n_rows = (training_set.total_statistics.class_counts * training_set.size_per_weight + 1).sum()
    smoothed_counts = counts.reshape(-1, counts.shape[2]).copy()
    by_code = smoothed_counts.T.copy()
    for batch in get_numeric_batches(training_set.layout, training_set.n_classes):
        kernels = batch.build_kernels(np.full(len(batch.features), n_rows))
        smoothed = kernels @ (batch.coarsening_matrix @ by_code.take(batch.codes, axis=0))
        smoothed_counts[:, batch.codes] = batch.expand_coarse_bins(smoothed).transpose(2, 0, 1)
    return smoothed_counts.reshape(counts.shape)


def _make_log_ratio_function(training_set: TrainingSet) -> Callable[[Array, float], Array]:
    """Return a function from counts (n_folds + 1, n_classes, n_codes) to log ratios."""
    class_counts = (
        _sum_training_folds(training_set.statistics.class_counts, training_set.size_per_weight) + 1
    )
    scales = (class_counts.sum(axis=1, keepdims=True) / class_counts)[..., None].astype(np.float32)
    return lambda counts, pseudo_count: np.log(counts * scales + pseudo_count)


def _iter_text_candidates(training_set: TrainingSet) -> Iterator[CandidateFeature]:
    """Yield one candidate per text feature and entry of `TEXT_MODELS`, plus one for empty texts."""
    layout, statistics, config = training_set.layout, training_set.statistics, training_set.config
    all_statistics = *training_set.fold_train_statistics, training_set.total_statistics
    n_scores = 1 if training_set.n_classes == 2 else training_set.n_classes
    for index, feature in enumerate(layout.text_features):
        for text_transform, models in groupby(TEXT_MODELS, key=lambda model: model[0]):
            alphas = [alpha for _, alpha in models]
            shape = training_set.n_folds + 1, len(feature.words) + 1, n_scores
            tables_by_alpha = [np.empty(shape, np.float32) for _ in alphas]
            for fold, fold_statistics in enumerate(all_statistics):
                counts = fold_statistics.word_counts[index, text_transform]
                counts = _balance_word_counts(counts, training_set.size_per_weight)
                counts[:-1][feature.is_blank] = 0  # The last candidate models blank texts.
                for tables, alpha in zip(tables_by_alpha, alphas, strict=True):
                    tables[fold] = reduce_to_scores(
                        compute_word_weights(counts, text_transform, alpha)
                    )
            for tables, alpha in zip(tables_by_alpha, alphas, strict=True):
                yield CandidateFeature(f"{text_transform} {alpha}", index, tables, text_transform)
        if has_many_empty_documents(training_set, index):
            nonempty_counts = _sum_training_folds(
                statistics.word_counts[index, text_transform][:, -1], training_set.size_per_weight
            )
            empty_counts = (
                _sum_training_folds(statistics.class_counts, training_set.size_per_weight)
                - nonempty_counts
            ).clip(0)
            document_counts = np.stack([nonempty_counts, empty_counts], axis=-1)
            log_ratios = _make_log_ratio_function(training_set)(
                document_counts, config.pseudo_count
            )
            tables = np.zeros_like(tables)
            tables[:, -1] = reduce_to_scores(log_ratios[..., 0] - log_ratios[..., 1])
            yield CandidateFeature("has words", index, tables, text_transform)


def has_many_empty_documents(training_set: TrainingSet, index: int) -> bool:
    """Return whether texts with no known word are frequent enough to have their own effect."""
    total = training_set.total_statistics
    nonempty_fraction = total.word_counts[index, "presence"][-1].sum() / total.class_counts.sum()
    return bool(1 - nonempty_fraction >= training_set.config.min_unknown_fraction)


def _sum_training_folds(fold_counts: Array, size_per_weight: float) -> Array:
    """Return the effective counts excluding each fold in turn, followed by those of all folds."""
    inclusion_matrix = 1 - np.eye(len(fold_counts) + 1, len(fold_counts))
    return np.tensordot(inclusion_matrix * size_per_weight, fold_counts, 1)


def _balance_word_counts(word_counts: Array, size_per_weight: float) -> Array:
    """Scale to equal class sizes; otherwise smoothing makes rare words favor small classes."""
    class_sizes = word_counts[-1] * size_per_weight + 1
    scales = size_per_weight * class_sizes.mean() / class_sizes
    return np.multiply(word_counts, scales, dtype=np.float32)


def _compute_gaussian_log_ratios(training_set: TrainingSet, counts: Array) -> Array:
    """Return the clipped Gaussian log-likelihood ratio at each bin mean, shaped like `counts`."""
    layout, config = training_set.layout, training_set.config
    offsets = layout.code_offsets[: len(layout.numeric_features) + 1]
    values, is_bin = layout.bin_z_scores.astype(np.float32), layout.is_known_code[: offsets[-1]]
    class_counts, total, sum_of_squares = (
        np.add.reduceat(counts * factor, offsets[:-1], axis=2).astype(np.float64)
        for factor in (is_bin, values, values**2)
    )
    pseudo_count = config.gaussian_pseudo_count
    means = total / (class_counts + pseudo_count)
    variances = (sum_of_squares + pseudo_count) / (class_counts + pseudo_count) - means**2
    variances = variances.clip(MIN_VARIANCE)

    def repeat_by_code(array: Array) -> Array:
        return array.astype(np.float32).repeat(np.diff(offsets), axis=2)

    log_ratios = np.square(values - repeat_by_code(means))
    log_ratios *= repeat_by_code(-0.5 / variances)
    log_ratios -= repeat_by_code(np.log(variances) / 2)
    log_ratios -= log_ratios.max(axis=1, keepdims=True)
    return np.maximum(log_ratios, -config.max_gaussian_log_ratio) * is_bin
