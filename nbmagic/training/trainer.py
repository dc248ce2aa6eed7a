"""Training a `Model`: one multiclass head or one binary head per label, plus a decision rule."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.metrics.risk_coverage import fit_risk_coverage_curve
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.heads import Head
from nbmagic.model.metadata import ModelMetadata
from nbmagic.parallel import map_parallel
from nbmagic.training import binned
from nbmagic.training.dataset import Dataset
from nbmagic.training.decision_rules import build_baseline_rule, build_decision_rule, build_outcome
from nbmagic.training.monotonicity import MonotonicConstraints, find_non_monotonic_variants
from nbmagic.training.regression import RegressionHeadTrainer, fit_error_model
from nbmagic.training.training_set import TrainingSet
from nbmagic.training.variants import HeadTrainer

MULTILABEL_THRESHOLDS = np.linspace(0.05, 0.7, 27)  # The F1-optimal threshold is rarely above 0.5.


class Trainer:
    """Trains any variant on one training set of a dataset."""

    def __init__(self, dataset: Dataset, training_set: TrainingSet) -> None:
        self.training_set, self.options, self.schema = training_set, dataset.options, dataset.schema
        self.outcome = outcome = build_outcome(dataset.target, dataset.weights, self.options)
        self.class_frequencies = outcome.compute_class_frequencies(
            training_set.total_statistics.class_counts
        )
        self.decision_rule = build_decision_rule(outcome, self.options, self.class_frequencies)
        constraints = MonotonicConstraints.from_options(
            training_set.layout, outcome, self.options.monotone or {}
        )
        if outcome.is_multilabel:
            head_sets = [training_set.select_label(label) for label in range(outcome.n_classes)]
            if constraints:
                head_sets[outcome.get_ranking_class()] = replace(
                    head_sets[outcome.get_ranking_class()], constraints=constraints
                )
        elif constraints or outcome.is_ordinal:
            head_sets = [
                replace(training_set, is_ordered=outcome.is_ordinal, constraints=constraints)
            ]
        else:
            head_sets = [training_set]
        trainer_type = RegressionHeadTrainer if outcome.is_regression else HeadTrainer
        self.head_trainers = [trainer_type(head_set, self.options) for head_set in head_sets]
        self._binned_fitters = [
            binned.BinnedFitter(head_set, self.schema, self.options)
            for head_set in (head_sets if self.options.max_bins else ())
        ]

    @property
    def distributions(self) -> tuple[str, ...]:
        """The class-conditional distribution of each numeric feature, in the first head."""
        if self._binned_fitters and not self.outcome.is_regression:
            return ("histogram",) * len(self.training_set.layout.numeric_features)
        return self.head_trainers[0].distributions

    def fit_model(self, variant: str, on_head_fitted: Callable[[], object]) -> FittedModel:
        """Fit `variant`, calling `on_head_fitted` after each head."""
        if reason := find_non_monotonic_variants(
            self.training_set.layout, self.options.monotone
        ).get(variant):
            raise NbmagicError(
                f"The {variant} variant is unavailable: {reason}. Use column_stacked, or remove "
                "monotone."
            )
        if reason := binned.find_unbinned_variants(self.options).get(variant):
            raise NbmagicError(
                f"The {variant} variant is unavailable: {reason}. Use column_stacked, or remove "
                "max_bins."
            )
        heads = []
        for head in map_parallel(lambda x: x.fit_head(variant), self._get_fitters(variant)):
            heads.append(head)
            on_head_fitted()
        return self._build_model(variant, heads)

    def fit_stacked_without(self, family: str) -> FittedModel:
        """Fit the `stacked` variant without the base model of `family`."""
        return self._build_model(
            "stacked",
            (head_trainer.fit_stacked_without(family) for head_trainer in self.head_trainers),
        )

    def attach_error_model(self, model: FittedModel) -> FittedModel:
        """Return the regression `model` with prediction intervals from the inner folds."""
        if self.training_set.n_folds == 1:
            return model
        (fitter,) = self._get_fitters(model.variant)
        y_pred = fitter.predict_out_of_fold(model.variant)[0]
        is_constant, seed = model.variant == "baseline", self.options.random_state
        training_set = fitter.training_set
        return replace(model, error_model=fit_error_model(training_set, y_pred, is_constant, seed))

    def attach_risk_coverage(self, model: FittedModel) -> FittedModel:
        """Return `model` with a risk-coverage curve from the inner folds, if there are any."""
        training_set = self.training_set
        if training_set.n_folds == 1:
            return model
        proba, n_rows = self._predict_out_of_fold(model.variant), training_set.sample.n_rows
        effective_size = min(n_rows, round(training_set.effective_weights.sum()))
        risk_coverage = fit_risk_coverage_curve(
            model.decision_rule, proba, training_set.labels, training_set.weights, effective_size
        )
        return replace(model, risk_coverage=risk_coverage)

    def _get_fitters(
        self, variant: str
    ) -> Sequence[HeadTrainer | RegressionHeadTrainer | binned.BinnedFitter]:
        """Return the object that fits `variant`, for each head."""
        is_binned = self._binned_fitters and variant != "baseline"
        return self._binned_fitters if is_binned else self.head_trainers

    def _build_model(self, variant: str, heads: Iterable[Head]) -> FittedModel:
        if self.options.has_bins and self.outcome.is_binary:
            heads = binned.attach_class_frequencies(heads, self.training_set)
        target_mean = None
        if self.outcome.is_regression:
            y_true, weights = self.training_set.y_true, self.training_set.weights
            target_mean = float(np.average(y_true, weights=weights))
        metadata = ModelMetadata(
            int(self.training_set.n_rows),
            tuple(self.class_frequencies.tolist()),
            target_mean=target_mean,
            weight_column=self.options.sample_weight,
            group_column=self.options.groups_column,
        )
        return FittedModel(
            variant, self.schema, tuple(heads), self._fit_decision_rule(variant), metadata=metadata
        )

    def _fit_decision_rule(self, variant: str) -> DecisionRule:
        """Return the decision rule of `variant`, tuning the multilabel threshold if it is unset."""
        training_set, decision_rule = self.training_set, self.decision_rule
        if variant == "baseline" and not self.outcome.is_regression:
            decision_rule = build_baseline_rule(decision_rule, self.options, self.class_frequencies)
        if not self.outcome.is_multilabel:
            return decision_rule
        if decision_rule.threshold is None and training_set.n_folds > 1:
            threshold = select_multilabel_threshold(
                self._predict_out_of_fold(variant), training_set.labels, training_set.weights
            )
            decision_rule = replace(decision_rule, threshold=threshold)
        return replace(decision_rule, requires_label=bool(training_set.labels.any(axis=1).all()))

    def _predict_out_of_fold(self, variant: str) -> Array:
        head_proba = [x.predict_out_of_fold(variant) for x in self._get_fitters(variant)]
        return self.decision_rule.apply_prior_correction(self.outcome.assemble_proba(head_proba))


def select_multilabel_threshold(proba: Array, labels: Array, weights: Array) -> float:
    """Return the threshold, shared by all labels, that maximizes per-example F1."""
    proba = np.ascontiguousarray(proba.T)
    y_true, label_counts = np.ascontiguousarray(labels.T), labels.sum(axis=1)
    is_top_label = (proba == proba.max(axis=0)) & label_counts.all()

    def compute_f1(threshold: float) -> float:
        y_pred = (proba >= threshold) | is_top_label
        true_positives = (y_pred & y_true).sum(axis=0)
        denominator = y_pred.sum(axis=0) + label_counts
        # Same definition as in metrics/scores.py.
        return float(weights @ np.where(denominator, 2 * true_positives / denominator.clip(1), 1))

    return float(max(MULTILABEL_THRESHOLDS, key=compute_f1))
