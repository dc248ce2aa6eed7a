"""Term centering: the intercept becomes the log prior, and a missing value contributes 0.

The fit does not identify the split between the intercept and the terms. Each term is centered as in
naive Bayes, so that a row with a missing value moves toward the class priors. A term absorbs part
of the intercept in proportion to its covariance with the scores, so omitting the term scales the
scores down without moving the decision boundaries.
"""

from dataclasses import replace

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.packed_terms import TextScorer
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.additive.meta_features import has_many_empty_documents
from nbmagic.training.logistic import reduce_to_scores
from nbmagic.training.naive_bayes.families import compute_log_prior
from nbmagic.training.training_set import TrainingSet


def center_terms(training_set: TrainingSet, effects: AdditiveEffects) -> AdditiveEffects:
    """Shift each term by a constant, so that the intercept equals the log prior."""
    layout, sample = training_set.layout, training_set.sample
    normalized_weights = training_set.weights / training_set.weights.sum()
    centered = (
        effects.scores - (effects.scores @ normalized_weights)[:, None]
    ) * normalized_weights
    code_sums = training_set.sum_by_code(np.vstack([normalized_weights, centered]))
    code_effects = effects.compute_code_effects()
    n_coded, n_terms = len(layout.coded_features), len(layout.features)
    means, term_fractions = np.zeros((n_terms, len(centered))), np.zeros(n_terms)
    if n_coded:
        means[:n_coded] = np.add.reduceat(code_effects * code_sums[:, :1], layout.code_offsets[:-1])
        term_fractions[:n_coded] = np.add.reduceat(
            (code_effects * code_sums[:, 1:]).sum(axis=1), layout.code_offsets[:-1]
        )
    for (index, text_transform), table in effects.word_tables.items():
        scores = TextScorer(layout.text_features[index], text_transform, table).compute_scores(
            sample
        )
        means[n_coded + index] += scores @ normalized_weights
        term_fractions[n_coded + index] += np.vdot(scores, centered)
    log_prior = reduce_to_scores(compute_log_prior(training_set.total_statistics.class_counts))
    term_fractions = term_fractions.clip(0) / (term_fractions.clip(0).sum() or 1)
    shifts = np.outer(term_fractions, effects.intercept + means.sum(axis=0) - log_prior) - means

    word_tables = dict(effects.word_tables)
    for index, shift in enumerate(shifts[n_coded:]):
        is_blank = layout.text_features[index].is_blank
        if has_many_empty_documents(training_set, index) and not is_blank.any():
            # Texts with no known word have no table entry, so their effect stays in the intercept.
            shift[:] = 0
        elif (index, "presence") in word_tables:
            # A text uses the last row or the blank row, unless none of its words is known.
            offsets = np.outer(np.append(is_blank, [True]), shift)
            word_tables[index, "presence"] = word_tables[index, "presence"] + offsets
    table = (effects.table + shifts[layout.feature_index_by_code]) * _mask_supported_codes(
        training_set
    )[:, None]
    # If no term can absorb the offset, the intercept is the log prior.
    intercept = (
        effects.intercept - shifts.sum(axis=0)
        if term_fractions.any() or effects.interactions
        else log_prior
    )
    return replace(effects, intercept=intercept, table=table, word_tables=word_tables)


def _mask_supported_codes(training_set: TrainingSet) -> Array:
    """Return a mask of the codes with enough training rows to keep their fitted effect."""
    layout, config = training_set.layout, training_set.config
    fold_counts = training_set.statistics.counts @ np.ones(training_set.n_classes)
    code_counts, missing_codes = fold_counts.sum(axis=0), layout.code_offsets[1:] - 2
    # A category that occurs in one fold only is unseen out of fold, like a new category.
    single_fold_counts = np.bincount(
        layout.feature_index_by_code, code_counts * (np.count_nonzero(fold_counts, axis=0) == 1)
    )
    supports_unseen = (
        single_fold_counts
        >= config.min_unknown_fraction * training_set.total_statistics.class_counts.sum()
    )
    supports_unseen[: len(layout.numeric_features)] = True
    is_supported = (code_counts > 0) | supports_unseen[layout.feature_index_by_code]
    is_supported[missing_codes] = (
        code_counts[missing_codes] * training_set.size_per_weight >= config.min_missing_rows
    )
    is_supported[missing_codes[: len(layout.numeric_features)] + 1] = False
    return is_supported
