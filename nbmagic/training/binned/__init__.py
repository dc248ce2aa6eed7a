"""The variants under `max_bins`, whose terms are step functions over supervised bins.

`joint` sums each bin's weight of evidence, and `column_stacked` fits the bins' scores jointly.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.heads import AdditiveHead, Head
from nbmagic.model.regression import RegressionHead
from nbmagic.model.terms import TableTerm, Term
from nbmagic.options import FAMILIES, Options
from nbmagic.preprocessing.schema import Schema
from nbmagic.training.additive.regression_loss import ROW_HESSIAN, SquaredErrorTargets
from nbmagic.training.binned.bin_scores import BinnedInput, fit_bin_scores
from nbmagic.training.binned.binned_features import BinnedFeature, bin_features
from nbmagic.training.logistic import LogisticTargets, reduce_to_scores
from nbmagic.training.naive_bayes.families import compute_log_prior
from nbmagic.training.sufficient_statistics import SufficientStatistics
from nbmagic.training.training_set import TrainingSet

# With this many rows per bin or category, the training error is within 1% of the error on new rows.
MIN_ROWS_PER_BIN_WITHOUT_REFITS = 200
ASSUMED_UNEXPLAINED_VARIANCE = 0.5  # Of a numeric target; sets the strength of the priors.
MAX_BAND_Z_SCORE = 2.0


def find_unbinned_variants(options: Options) -> dict[str, str]:
    """Map each variant that cannot be a sum of step functions under `max_bins` to the reason."""
    variants = [*FAMILIES, "averaged", "weighted", "stacked", *["joint"] * options.is_regression]
    reason = "max_bins requires a sum of one score per bin"
    return dict.fromkeys(variants, reason) if options.max_bins else {}


class BinnedFitter:
    """Learns the bins and their scores from one training set."""

    def __init__(self, training_set: TrainingSet, schema: Schema, options: Options) -> None:
        self.training_set, self.schema, self.options = training_set, schema, options
        self._head_cache: dict[str, AdditiveHead] = {}
        self._oof_cache: dict[str, Array] = {}
        self._bins_cache: dict[int | None, list[BinnedFeature]] = {}

    def fit_head(self, variant: str) -> AdditiveHead:
        if variant not in self._head_cache:
            self._head_cache[variant] = self._fit_without_fold(variant, None)
        return self._head_cache[variant]

    def predict_out_of_fold(self, variant: str) -> Array:
        """Return shape (n_outputs, n_sample_rows), learning the bins again without each fold."""
        training_set = self.training_set
        n_bins = sum(
            len(x.counts if x.is_ordered else x.bin_by_code) for x in self._bin_features(None)
        )
        if training_set.effective_weights.sum() >= MIN_ROWS_PER_BIN_WITHOUT_REFITS * n_bins:
            return self.fit_head(variant).predict_proba(training_set.sample[:])
        if variant not in self._oof_cache:
            self._oof_cache[variant] = np.hstack(
                [
                    self._fit_without_fold(variant, fold).predict_proba(batch[:])
                    for fold, batch in enumerate(training_set.fold_batches)
                ]
            )
        return self._oof_cache[variant]

    def _get_statistics(self, fold: int | None) -> SufficientStatistics:
        if fold is None:
            return self.training_set.total_statistics
        return self.training_set.fold_train_statistics[fold]

    def _bin_features(self, fold: int | None) -> list[BinnedFeature]:
        training_set = self.training_set
        if fold not in self._bins_cache:
            counts = self._get_statistics(fold).counts * training_set.size_per_weight
            if self.options.is_regression:
                counts = counts @ self._compute_band_memberships()
            assert self.options.max_bins
            self._bins_cache[fold] = bin_features(
                training_set, self.schema, counts, self.options.max_bins
            )
        return self._bins_cache[fold]

    def _compute_band_memberships(self) -> Array:
        """Return shape (n_bands, 2): each band's membership in a low and a high class."""
        training_set = self.training_set
        z_scores = self._build_regression_targets(training_set.weights).y_true[0] / ROW_HESSIAN
        sums, counts = (
            np.bincount(training_set.labels, x * training_set.weights, training_set.n_classes)
            for x in (z_scores, 1)
        )
        high = (0.5 + sums / np.where(counts > 0, counts, 1) / (2 * MAX_BAND_Z_SCORE)).clip(0, 1)
        return np.column_stack([1 - high, high])

    def _build_regression_targets(self, weights: Array) -> SquaredErrorTargets:
        """Return targets whose scores are in standard deviations."""
        y = self.training_set.y_true
        mean = float(np.average(y, weights=weights))
        std = float(np.sqrt(np.average((y - mean) ** 2, weights=weights))) or 1.0
        loss_weights = weights / (ROW_HESSIAN * ASSUMED_UNEXPLAINED_VARIANCE)
        return SquaredErrorTargets(ROW_HESSIAN * (y[None] - mean) / std, loss_weights, mean, std)

    def _fit_without_fold(self, variant: str, fold: int | None) -> AdditiveHead:
        training_set, features = self.training_set, self._bin_features(fold)
        log_prior = compute_log_prior(self._get_statistics(fold).class_counts)
        if variant == "joint":
            terms = (term for x in features for term in x.build_terms(x.compute_evidence()))
            return AdditiveHead(training_set.layout, log_prior, tuple(terms))
        weights = training_set.effective_weights * (training_set.folds != fold)
        if self.options.is_regression:
            targets = self._build_regression_targets(weights)
            intercept, fitted_terms = self._fit_terms(features, targets, np.zeros(1))
            terms = (replace(x, scores=x.scores * targets.score_unit) for x in fitted_terms)
            intercept = targets.mean + intercept * targets.score_unit
            return RegressionHead(training_set.layout, intercept, tuple(terms))
        intercept, fitted_terms = self._fit_terms(
            features,
            LogisticTargets.from_labels(training_set.labels, len(log_prior), weights, np.float64),
            reduce_to_scores(log_prior),
        )
        terms = (replace(x, scores=_expand_log_odds(x.scores)) for x in fitted_terms)
        return AdditiveHead(training_set.layout, _expand_log_odds(intercept), tuple(terms))

    def _fit_terms(
        self, features: list[BinnedFeature], targets: LogisticTargets, intercept: Array
    ) -> tuple[Array, list[TableTerm]]:
        """Fit the main effects, then refit them with any interactions."""
        sample, constraints = self.training_set.sample, self.training_set.constraints
        contrasts = constraints.contrasts if constraints else np.eye(len(intercept))
        inputs = [BinnedInput(x.assign_bins(sample), *x.build_basis()) for x in features]
        fit, pair_inputs = fit_bin_scores(inputs, targets, intercept, contrasts), {}
        if max_interactions := self.options.max_interactions:
            from nbmagic.training.binned.interactions import select_interactions

            pair_inputs = select_interactions(
                features, sample, targets, fit.row_scores, max_interactions
            )
        if pair_inputs:
            fit = fit_bin_scores([*inputs, *pair_inputs.values()], targets, intercept, contrasts)
        tables = iter(fit.tables)
        terms = [term for x in features for term in x.build_terms(next(tables))]
        for (first, second), pair_input in pair_inputs.items():
            shape = first.axis_size, second.axis_size
            weight_sums = np.bincount(pair_input.bins, targets.weights, len(pair_input.basis))
            terms.append(
                TableTerm(
                    (first.feature, second.feature),
                    (first.bin_by_code, second.bin_by_code),
                    next(tables).reshape(*shape, -1),
                    (weight_sums / weight_sums.sum()).reshape(shape),
                )
            )
        return fit.intercept, terms


def attach_class_frequencies(heads: Iterable[Head], training_set: TrainingSet) -> list[Head]:
    """Return `heads` with the class frequencies of each bin, which a scorecard reports."""
    layout, statistics = training_set.layout, training_set.total_statistics

    def attach_to_term(term: Term) -> Term:
        if not isinstance(term, TableTerm) or len(term.features) > 1:
            return term
        counts = statistics.counts[layout.get_code_slice(layout.feature_indices[term.features[0]])]
        frequencies = np.zeros(term.scores.shape)
        np.add.at(frequencies, term.index_by_code[0], counts / statistics.class_counts.sum())
        return replace(term, class_frequencies=frequencies)

    return [
        replace(x, terms=tuple(map(attach_to_term, x.terms))) if isinstance(x, AdditiveHead) else x
        for x in heads
    ]


def _expand_log_odds(scores: Array) -> Array:
    """Return one score per class. A binary fit has only the log-odds of class 1."""
    return scores * [-0.5, 0.5] if scores.shape[-1] == 1 else scores
