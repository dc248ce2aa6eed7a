"""The standard naive Bayes families, fitted from sufficient statistics summed over folds."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch, FeatureLayout
from nbmagic.model.packed_terms import (
    LookupScorer,
    PackedTerms,
    PolynomialScorer,
    TermScorer,
    TextScorer,
    compute_text_scores,
    sum_lookups,
)
from nbmagic.parsing.values import find_first_indices
from nbmagic.preprocessing.features import FeatureValues, TextFeature
from nbmagic.training.sufficient_statistics import SufficientStatistics
from nbmagic.training.training_set import TrainingSet

VARIANCE_FLOOR = 1e-4  # Relative to the overall variance of the feature.
ABSENT_CLASS_PSEUDO_COUNT = 0.5
MIN_ALPHA = 1e-10  # Replaces alpha=0, so that a zero count has a finite logarithm.
MAX_ALPHA_BATCH_ENTRIES = 1_000_000  # Bounds the memory of scoring several alphas at once.
# The text transforms of each family. The last two have text features only for sparse matrix input.
FAMILY_TEXT_TRANSFORMS = {
    "text": ("counts", "presence"),
    "multinomial": ("counts",),
    "bernoulli": ("presence",),
}


def compute_log_prior(class_counts: Array) -> Array:
    """Return the log class priors. An absent class gets a pseudo-count, so its prior is nonzero."""
    min_count = class_counts[class_counts > 0].min(initial=1.0)
    counts = np.where(class_counts > 0, class_counts, ABSENT_CLASS_PSEUDO_COUNT * min_count)
    return np.log(counts / counts.sum())


def fit_family_model(
    layout: FeatureLayout,
    statistics: SufficientStatistics,
    family: str,
    alpha: float,
    text_transform: str,
) -> PackedTerms:
    """Fit the naive Bayes model of the features in `family`."""
    components: list[TermScorer] = list(
        build_text_components(layout, statistics, family, alpha, text_transform)
    )
    if layout.get_family_slice(family).stop:
        components.append(_fit_coded_features(layout, statistics, family, alpha))
    return PackedTerms(compute_log_prior(statistics.class_counts), tuple(components))


def _fit_coded_features(
    layout: FeatureLayout, statistics: SufficientStatistics, family: str, alpha: float
) -> TermScorer:
    """Fit the numeric or categorical features of `family`."""
    feature_slice = layout.get_family_slice(family)
    if family == "gaussian":
        polynomial = compute_gaussian_polynomial(statistics.moments[:, feature_slice])
        return PolynomialScorer(feature_slice, polynomial)
    if family == "multinomial":
        return _fit_multinomial(layout, statistics.moments, feature_slice, alpha)
    table = compute_category_log_proba(
        layout, statistics, feature_slice, alpha, layout.is_known_code
    )
    return LookupScorer(feature_slice, table)


def estimate_mean_and_variance(moments: Array) -> tuple[Array, Array]:
    """Return means and variances of shape (..., n_features, n_classes).

    A class with no observed value of a feature gets the pooled estimates.
    """
    pooled = moments.sum(axis=-1, keepdims=True)
    pooled = np.where(pooled[0] > 0, pooled, np.reshape([1, 0, 1], (3, *[1] * (moments.ndim - 1))))
    count, total, sum_of_squares = np.where(moments[0] > 0, moments, pooled)
    means = total / count
    pooled_variance = pooled[2] / pooled[0] - (pooled[1] / pooled[0]) ** 2
    min_variance = VARIANCE_FLOOR * np.where(pooled_variance > 1e-12, pooled_variance, 1)
    return means, np.maximum(sum_of_squares / count - means**2, min_variance)


def compute_gaussian_polynomial(moments: Array) -> Array:
    """Return the Gaussian log density as a polynomial, shape (3, n_classes, n_features)."""
    means, variances = (estimate.T for estimate in estimate_mean_and_variance(moments))
    constant = -(np.log(variances) + means**2 / variances) / 2
    return np.stack([constant, means / variances, -0.5 / variances])


def compute_raw_sums(
    layout: FeatureLayout, moments: Array, feature_indices: slice | Array
) -> Array:
    """Return the sums of the unstandardized values, with shape (n_features, n_classes)."""
    count, total = moments[0, feature_indices], moments[1, feature_indices]
    raw_sums = (
        total * layout.stds[feature_indices, None] + count * layout.means[feature_indices, None]
    )
    return raw_sums.clip(0)


def convert_raw_slopes(
    layout: FeatureLayout, feature_indices: slice | Array, slopes: Array
) -> Array:
    """Convert raw-scale `slopes` (n_features, n_classes) to a polynomial in standardized values."""
    return np.stack(
        [slopes.T * layout.means[feature_indices], slopes.T * layout.stds[feature_indices]]
    )


def compute_category_log_proba(
    layout: FeatureLayout,
    statistics: SufficientStatistics,
    feature_slice: slice,
    alpha: float,
    code_mask: Array,
) -> Array:
    """Return log P(category | class), with shape (n_codes, n_classes).

    Codes that are unobserved or outside `code_mask` get 0.
    """
    table = np.zeros_like(statistics.counts)
    codes = slice(*layout.code_offsets[[feature_slice.start, feature_slice.stop]])
    counts = statistics.counts[codes].T
    table[codes] = _normalize_counts(layout, counts, feature_slice, alpha, code_mask[codes]).T
    return table


def _normalize_counts(
    layout: FeatureLayout,
    counts: Array,
    feature_slice: slice,
    alpha: Array | float,
    code_mask: Array,
) -> Array:
    """Return log probabilities for the `counts` of `feature_slice`, (..., n_classes, n_codes)."""
    offsets = layout.code_offsets[feature_slice.start : feature_slice.stop + 1]
    is_observed = code_mask & counts.any(axis=-2, keepdims=True)
    smoothed = (counts + np.maximum(alpha, MIN_ALPHA)) * is_observed
    totals = np.add.reduceat(smoothed, offsets[:-1] - offsets[0], axis=-1)
    totals = totals.repeat(np.diff(offsets), axis=-1)
    return np.log(np.divide(smoothed, totals, out=np.ones_like(smoothed), where=is_observed))


def build_text_components(
    layout: FeatureLayout,
    statistics: SufficientStatistics,
    family: str,
    alpha: float,
    text_transform: str,
) -> list[TextScorer]:
    return [
        TextScorer(
            feature, text_transform, compute_word_weights(word_counts, text_transform, alpha)
        )
        for feature, word_counts in _get_word_counts(layout, statistics, family, text_transform)
    ]


def _get_word_counts(
    layout: FeatureLayout, statistics: SufficientStatistics, family: str, text_transform: str
) -> list[tuple[TextFeature, Array]]:
    """Return the word counts of each text feature in `family`.

    Bigram counts are zeroed, because naive Bayes would count their words twice.
    """
    return [
        (
            feature,
            statistics.word_counts[index, text_transform]
            * np.append(feature.is_unigram, [True])[:, None],
        )
        for index, feature in enumerate(layout.text_features)
        if feature.family == family
    ]


def compute_word_weights(
    word_counts: Array, text_transform: str, alpha: float, multiplicities: Array | float = 1.0
) -> Array:
    """Return Bernoulli log-odds for the `presence` transform, else multinomial log probabilities.

    Unobserved words get 0. `multiplicities` is the number of words that each row of `word_counts`
    represents. The last row of the result is the per-document offset.
    """
    counts, document_counts, alpha = word_counts[:-1], word_counts[-1], max(alpha, MIN_ALPHA)
    is_observed = counts @ np.ones(counts.shape[1], counts.dtype) > 0
    observed_multiplicities = np.multiply(is_observed, multiplicities, dtype=counts.dtype)
    table = word_counts + float(alpha)
    if text_transform == "presence":
        absent_counts = document_counts - counts
        np.maximum(absent_counts, 0, out=absent_counts)
        absent_counts += alpha
        table[:-1] /= absent_counts
        absent_counts *= 1 / (document_counts + 2 * alpha)
        offset = observed_multiplicities @ np.log(absent_counts, out=absent_counts)
    else:
        table *= 1 / (
            observed_multiplicities @ counts + alpha * max(observed_multiplicities.sum(), 1)
        )
        offset = 0
    np.log(table, out=table)
    table[:-1] *= is_observed[:, None]
    table[-1] = offset
    return table


def iter_alpha_scores(
    training_set: TrainingSet, family: str, text_transform: str, alphas: Sequence[float]
) -> Iterator[Array]:
    """Yield the out-of-fold `fit_family_model` scores for `alphas`, a few alphas at a time.

    Each array has shape (n_alphas, n_classes, n_rows), and is exact up to a constant per row.
    """
    layout, n_classes = training_set.layout, training_set.n_classes
    folds = zip(training_set.fold_train_statistics, training_set.fold_batches, strict=True)
    if any(feature.family == family for feature in layout.text_features):
        fold_scores = (
            _iter_text_alpha_scores(layout, statistics, batch, family, text_transform, alphas)
            for statistics, batch in folds
            if batch.n_rows
        )
        yield from (np.hstack(scores)[None] for scores in zip(*fold_scores, strict=True))
        return
    statistics, batches = zip(*folds, strict=True)
    log_priors = np.array([compute_log_prior(x.class_counts) for x in statistics]).T
    feature_slice, n_rows = layout.get_family_slice(family), training_set.sample.n_rows
    codes = slice(*layout.code_offsets[[feature_slice.start, feature_slice.stop]].tolist())
    n_codes = codes.stop - codes.start
    step = max(1, MAX_ALPHA_BATCH_ENTRIES // ((len(batches) * n_codes + n_rows) * n_classes))
    for start in range(0, len(alphas), step):
        batch_alphas = np.array(alphas[start : start + step])
        if family == "multinomial":  # Classes are independent, so more alphas act as more classes.
            class_alphas = batch_alphas.repeat(n_classes)
            moments = (np.tile(x.moments, len(batch_alphas)) for x in statistics)
            scorers = (_fit_multinomial(layout, x, feature_slice, class_alphas) for x in moments)
            scores = np.hstack([*map(PolynomialScorer.compute_scores, scorers, batches)])
        else:
            counts = np.array([x.counts[codes].T for x in statistics])[:, None]
            tables = _normalize_counts(
                layout,
                counts,
                feature_slice,
                batch_alphas[:, None, None],
                layout.is_known_code[codes],
            )
            fold_offsets = training_set.folds.astype(np.int32) * n_codes - codes.start
            entries = training_set.sample.get_codes()[feature_slice] + fold_offsets
            table = tables.transpose(0, 3, 1, 2).reshape(len(batches) * n_codes, -1)
            scores = np.ascontiguousarray(sum_lookups(table, entries))
        yield scores.reshape(-1, n_classes, n_rows) + log_priors.take(training_set.folds, axis=1)


def _iter_text_alpha_scores(
    layout: FeatureLayout,
    statistics: SufficientStatistics,
    batch: FeatureBatch,
    family: str,
    text_transform: str,
    alphas: Sequence[float],
) -> Iterator[Array]:
    """Yield the scores of `batch` for each of `alphas`, given a family of text features."""
    merged_texts = [
        (
            *_merge_equivalent_words(
                word_counts, batch.get_document_matrix(feature, text_transform)
            ),
            batch.has_words(feature),
        )
        for feature, word_counts in _get_word_counts(layout, statistics, family, text_transform)
    ]
    log_prior = compute_log_prior(statistics.class_counts)[:, None]
    # One sparse product with the columns of several alphas is faster than one for each alpha.
    n_entries = (max(len(text[0]) for text in merged_texts) + batch.n_rows) * len(log_prior)
    step = max(1, MAX_ALPHA_BATCH_ENTRIES // n_entries)
    for start in range(0, len(alphas), step):
        alpha_slice = alphas[start : start + step]
        scores = np.tile(log_prior, (len(alpha_slice), 1, batch.n_rows))
        for word_counts, multiplicities, documents, has_words in merged_texts:
            tables = (
                compute_word_weights(word_counts, text_transform, alpha, multiplicities)
                for alpha in alpha_slice
            )
            table = np.hstack([x[:, 1:] - x[:, :1] for x in tables])
            text_scores = compute_text_scores(documents, has_words, table)
            scores[:, 1:] += text_scores.reshape(scores[:, 1:].shape)
        yield from scores


def _merge_equivalent_words(
    word_counts: Array, documents: FeatureValues
) -> tuple[Array, Array, FeatureValues]:
    """Merge words with equal counts; return their counts, multiplicities and document matrix.

    Most words are rare and so have equal counts, which removes most of the logarithm evaluations.
    """
    merged_ids = pd.factorize(
        word_counts[:-1] @ np.random.default_rng(0).random(word_counts.shape[1])
    )[0]
    multiplicities = np.bincount(merged_ids).astype(np.float64)
    csr_arrays = (
        documents.data,
        merged_ids.astype(np.int32).take(documents.indices),
        documents.indptr,
    )
    merged_documents = type(documents)(csr_arrays, shape=(documents.shape[0], len(multiplicities)))
    return (
        word_counts.T.take(np.append(find_first_indices(merged_ids), -1), axis=1).T,
        multiplicities,
        merged_documents,
    )


def _fit_multinomial(
    layout: FeatureLayout, moments: Array, feature_slice: slice, alpha: Array | float
) -> PolynomialScorer:
    """Fit the count features. `alpha` can have one value per class."""
    smoothed_sums = compute_raw_sums(layout, moments, feature_slice) + np.maximum(alpha, MIN_ALPHA)
    polynomial = convert_raw_slopes(
        layout, feature_slice, np.log(smoothed_sums / smoothed_sums.sum(axis=0))
    )
    standardized_zeros = -layout.means[feature_slice] * (1 / layout.stds[feature_slice])
    return PolynomialScorer(
        feature_slice, polynomial, (standardized_zeros, np.full_like(standardized_zeros, np.inf))
    )
