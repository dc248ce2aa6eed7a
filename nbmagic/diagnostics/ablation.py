"""Refit without some columns or on other splits, and test whether the error increases."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nbmagic.arrays import Array
from nbmagic.diagnostics.results import MetricScores
from nbmagic.metrics.differences import Difference
from nbmagic.metrics.scores import EvaluationSet, ScoreEstimate
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model_selection.leaderboard import Prediction, ScoredPredictions
from nbmagic.model_selection.reference_scores import compute_score_drop
from nbmagic.model_selection.splits import Split, build_evaluation_set
from nbmagic.options import Options
from nbmagic.training.dataset import Dataset
from nbmagic.training.decision_rules import build_outcome
from nbmagic.training.folds import draw_stratified_sample
from nbmagic.training.smoothing import compute_midranks
from nbmagic.training.trainer import Trainer

SCREENING_ROWS = 4_000  # Training rows that suffice to detect a score difference of 0.03.
MAX_TRAIN_ROWS = 16_000  # More training rows would change a reported score by less than 0.01.
MIN_VALIDATION_ROWS = 800  # Gives a reported score a margin of about 0.03.
MAX_TESTED_CANDIDATES = 2  # Group keys, time columns or labels; each costs several fits.
# One-sided levels: to conclude that an error increased, and where other evidence suggests it.
STRICT_LEVEL, LENIENT_LEVEL = 0.01, 0.1


def iter_ablations(
    dataset: Dataset,
    splits: Sequence[Split],
    excluded_columns: Collection[Hashable],
    max_train_rows: int = MAX_TRAIN_ROWS,
) -> Iterator[ScoredPredictions]:
    """Refit each split without `excluded_columns`, yielding the predictions so far as "ablated"."""

    def refit(split: Split) -> tuple[FittedModel, FeatureBatch]:
        train_indices = np.flatnonzero(split.train_mask)
        sample_indices, weights = draw_stratified_sample(
            dataset.strata[train_indices], max_train_rows, dataset.options.random_state
        )
        subset = dataset.select_rows(
            np.append(train_indices[sample_indices], split.validation_indices),
            np.append(weights, np.ones(len(split.validation_indices))),
        )
        subset = drop_columns(subset, excluded_columns)
        train_mask = np.arange(subset.batch.n_rows) < len(sample_indices)
        batch = subset.select_validation_batch(train_mask, slice(len(sample_indices), None))
        return _fit_model(subset, train_mask), batch

    return _iter_predictions(dataset, splits, map(refit, splits))


def predict_without_terms(
    dataset: Dataset,
    splits: Sequence[Split],
    split_models: Sequence[FittedModel],
    excluded_columns: Collection[Hashable],
) -> ScoredPredictions:
    """Return the predictions of the additive `split_models` without the terms of some columns.

    This needs no fit. A refit would adapt the other terms, so it would score at least as well.
    """

    def remove_terms(split: Split, model: FittedModel) -> tuple[FittedModel, FeatureBatch]:
        heads = tuple(
            replace(head, terms=tuple(x for x in head.terms if excluded.isdisjoint(x.columns)))
            for head in (head.families[""] for head in model.heads)
        )
        batch = dataset.select_validation_batch(split.train_mask, split.validation_indices)
        return replace(model, heads=heads), batch

    excluded = {*excluded_columns}
    *_, ablated = _iter_predictions(dataset, splits, map(remove_terms, splits, split_models))
    return ablated


def _iter_predictions(
    dataset: Dataset, splits: Sequence[Split], models: Iterable[tuple[FittedModel, FeatureBatch]]
) -> Iterator[ScoredPredictions]:
    """Yield the predictions so far, given each split's model and validation batch."""
    completed_splits, predictions = [], []
    for split, (model, batch) in zip(splits, models, strict=True):
        proba = model.predict_batch_proba(batch)
        predictions.append(Prediction(proba, model.decision_rule.predict(proba)))
        completed_splits.append(split)
        row_indices = np.concatenate([split.validation_indices for split in completed_splits])
        yield ScoredPredictions(
            row_indices,
            build_evaluation_set(dataset, completed_splits),
            {"ablated": Prediction.concatenate(predictions)},
        ).apply_decision_rule(model.decision_rule, dataset.options)
        # One period is not representative of the others, so forward splits never stop early.
        if len(row_indices) >= MIN_VALIDATION_ROWS and dataset.times is None:
            return


def compute_ablated_scores(ablation: ScoredPredictions) -> MetricScores:
    return ablation.compute_scores(ablation.predictions["ablated"])


def refit_and_predict(dataset: Dataset, train_mask: Array, row_indices: Array) -> Array:
    """Fit on the `train_mask` rows, and return the probabilities of the rows at `row_indices`."""
    batch = dataset.select_validation_batch(train_mask, row_indices)
    return _fit_model(dataset, train_mask).predict_batch_proba(batch)


def _fit_model(dataset: Dataset, train_mask: Array) -> FittedModel:
    variant = "column_stacked" if dataset.schema.features else "baseline"
    trainer = Trainer(dataset, dataset.build_training_set([variant], train_mask))
    return trainer.fit_model(variant, on_head_fitted=lambda: None)


def drop_columns(dataset: Dataset, names: Collection[Hashable]) -> Dataset:
    """Exclude `names` from a temporary dataset, whose exclusion reasons are never shown."""
    return dataset.exclude_columns({*names} & {*dataset.schema.used_columns}, reason="")


def build_screening_dataset(dataset: Dataset, row_indices: Array) -> Dataset:
    """Return the rows at `row_indices`, with only the most frequent labels and no decision rule."""
    subset, options = dataset.select_rows(row_indices), dataset.options
    target = subset.target
    if target.is_multilabel:
        label_indices = np.argsort(-target.codes.sum(axis=0), kind="stable")[:MAX_TESTED_CANDIDATES]
        target = replace(
            target, classes=target.classes[label_indices], codes=target.codes[:, label_indices]
        )
    options = Options(
        task=options.task,
        max_pairs=options.max_pairs,
        ordered=options.ordered,
        random_state=options.random_state,
    )
    return replace(subset, target=target, options=options)


def build_paired_set(dataset: Dataset, row_indices: Array, cluster_ids: Array) -> EvaluationSet:
    """Return the rows at `row_indices` as a single fold, with their `cluster_ids`."""
    weights = np.ones(len(row_indices)) if dataset.weights is None else dataset.weights[row_indices]
    return EvaluationSet(
        dataset.target.y_true[row_indices],
        weights,
        folds=np.zeros(len(row_indices), np.intp),
        cluster_ids=np.unique(cluster_ids, return_inverse=True)[1],
    )


def has_ordered_classes(dataset: Dataset) -> bool:
    outcome = build_outcome(dataset.target, dataset.weights, dataset.options)
    return outcome.is_ordinal or outcome.is_regression


def build_stratum_distances(dataset: Dataset) -> Array:
    """Return the discordance of each pair of strata, shape (n_strata, n_strata).

    It is 1 between different classes. Between a numeric target's bands it is quadratic, with a mean
    of 0.5 as for two balanced classes, which makes kappa the intraclass correlation.
    """
    strata = np.arange(int(dataset.strata.max()) + 1)
    squares = np.subtract.outer(strata, strata) ** 2.0
    return (
        squares / (2 * squares.mean() or 1) if dataset.options.is_regression else np.sign(squares)
    )


def encode_indicators(labels: Array, n_classes: int) -> Array:
    """Return `labels` as a matrix of 0 and 1, shape (n_rows, n_classes)."""
    return (labels if labels.ndim == 2 else labels[:, None] == np.arange(n_classes)).astype(float)


def estimate_relative_error(
    evaluation_set: EvaluationSet, proba: Array, *, is_ordinal: bool
) -> ScoreEstimate:
    """Return the Brier score, or if `is_ordinal` the ranked probability score, over the baseline's.

    Both are more sensitive than accuracy and, unlike log loss, bounded per row. For regression,
    the analog is the squared error on the scale of the target's ranks.
    """
    if evaluation_set.is_regression:
        y_true = evaluation_set.y_true
        unique_values, counts = np.unique(y_true, return_counts=True)
        midranks = compute_midranks(counts / len(y_true))
        true_ranks, predicted_ranks = np.interp([y_true, proba[:, 0]], unique_values, midranks)
        return evaluation_set.estimate_mean(
            (true_ranks - predicted_ranks) ** 2 / (true_ranks.var() or 1)
        )
    indicators = encode_indicators(evaluation_set.y_true, proba.shape[1])
    if is_ordinal:
        indicators, proba = indicators.cumsum(axis=1), proba.cumsum(axis=1)
    priors = evaluation_set.normalized_weights @ indicators
    # The floor applies if nearly all rows have one class.
    baseline_error = max(priors @ (1 - priors), 0.01)
    return evaluation_set.estimate_mean(((indicators - proba) ** 2).sum(axis=1) / baseline_error)


def exceeds_margin(increase: Difference, margin: float) -> bool:
    """Return whether `increase` is significantly positive, and estimated above `margin`."""
    return increase.sign > 0 and increase.value > margin


def subtract_scores(
    first: MetricScores, second: MetricScores, significance_level: float
) -> Iterator[Difference]:
    """Yield how much worse `second` is in AUC and accuracy, or in MAE, on different splits."""
    for metric in ("mae",) if "mae" in first else ("roc_auc", "accuracy"):
        keys = metric, f"{metric}_low", f"{metric}_high"
        first_interval, second_interval = (tuple(x[key] for key in keys) for x in (first, second))
        yield compute_score_drop(metric, first_interval, second_interval, significance_level)
