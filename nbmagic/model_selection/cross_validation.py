"""Fit the variants on every split and collect their out-of-fold predictions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.model.baseline import predict_baseline
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel, predict_proba_for_models
from nbmagic.model_selection.association import find_associated_families
from nbmagic.model_selection.interval_coverage import predict_bounds
from nbmagic.model_selection.leaderboard import Prediction, ScoredPredictions
from nbmagic.model_selection.splits import Split, build_evaluation_set
from nbmagic.options import VARIANTS
from nbmagic.parallel import map_parallel
from nbmagic.training.dataset import Dataset
from nbmagic.training.stop_word_selection import reselect_stop_words
from nbmagic.training.trainer import Trainer
from nbmagic.training.variants import list_families

# On smaller inputs, threads mostly wait for the GIL.
MIN_PARALLEL_ENTRIES = 400_000
# Each thread allocates about three times the size of the sufficient statistics.
MAX_PARALLEL_STATISTICS_SIZE = 8_000_000
# Its prediction intervals are calibrated in every split. Another `best` is refitted for them.
USUAL_BEST_VARIANT = "column_stacked"

PredictionsByModel = dict[str, Prediction]


@dataclass(frozen=True)
class CrossValidationResult:
    """The final models and their out-of-fold predictions."""

    models: dict[str, FittedModel]  # Fitted on all labeled rows outside the test set.
    scored: ScoredPredictions
    # Family -> out-of-fold predictions of `stacked` without that family.
    ablation_predictions: PredictionsByModel
    split_models: list[FittedModel]  # Each split's `column_stacked`, or none if they are large.

    def score_family_ablations(self, metric: str) -> dict[str, tuple[dict[str, float], bool]]:
        """Map each family to (scores of `stacked` without it, whether significantly worse)."""
        ablation_scores = {}
        for family, prediction in self.ablation_predictions.items():
            scored = replace(
                self.scored, predictions=self.scored.predictions | {family: prediction}
            )
            metrics = (
                () if scored.evaluation_set.is_regression else ("accuracy", "log_loss", metric)
            )
            scores = scored.compute_scores(prediction, metrics)
            ablation_scores[family] = (
                scores,
                scored.is_significantly_better("stacked", family, metric),
            )
        return ablation_scores


def cross_validate_variants(
    dataset: Dataset,
    frame: pd.DataFrame,
    final_trainer: Trainer,
    splits: list[Split],
    variants: list[str],
    advance_progress: Callable[[], object],
) -> CrossValidationResult:
    """Fit the final models and the models of every split, in parallel."""
    options, layout = final_trainer.options, dataset.batch.layout
    families = list_families(layout) if "stacked" in variants else ()
    final_baseline = final_trainer.fit_model("baseline", lambda: None)
    encode_split = partial(reselect_stop_words, dataset, frame, token_cache={})

    def fit_split(split: Split | None) -> Any:
        """Return the final models if `split` is None, else its predictions, rule and model."""
        if split is None:
            models = {name: final_trainer.fit_model(name, advance_progress) for name in variants}
            if options.is_regression:
                return {name: final_trainer.attach_error_model(x) for name, x in models.items()}
            return models
        encoded = encode_split(split.train_mask)
        trainer = Trainer(encoded, encoded.build_training_set(variants, split.train_mask))
        variant_models = {name: trainer.fit_model(name, advance_progress) for name in variants}
        ablated_models = {family: trainer.fit_stacked_without(family) for family in families}
        unseen_classes = np.array([], np.intp)
        if options.is_regression and USUAL_BEST_VARIANT in variants:
            usual_best = trainer.attach_error_model(variant_models[USUAL_BEST_VARIANT])
            variant_models[USUAL_BEST_VARIANT] = usual_best
        if not (dataset.target.is_multilabel or options.is_regression):
            unseen_classes = np.flatnonzero(trainer.training_set.total_statistics.class_counts == 0)
        del trainer
        batch = encoded.select_validation_batch(split.train_mask, split.validation_indices)
        prediction_sets = predict_model_sets(batch, variant_models, ablated_models)
        # Holding out a fold can make the majority class a minority, which would understate the
        # baseline. It therefore predicts the final baseline's class, unless that class is unseen.
        _, baseline_pred = predict_baseline(final_baseline, len(split.validation_indices))
        if not (options.is_regression or np.isin(baseline_pred[0], unseen_classes).any()):
            prediction_sets[0]["baseline"] = replace(
                prediction_sets[0]["baseline"], y_pred=baseline_pred
            )
        decision_rule = variant_models["baseline"].decision_rule
        if len(unseen_classes):
            prediction_sets = _reset_unseen_class_proba(
                prediction_sets, unseen_classes, decision_rule
            )
        is_reusable = is_within_memory_limit and not layout.text_features
        split_model = variant_models.get(USUAL_BEST_VARIANT) if is_reusable else None
        return *prediction_sets, decision_rule, split_model

    n_entries = (
        final_trainer.training_set.sample.n_rows
        * len(dataset.schema.features)
        * final_trainer.outcome.n_classes
    )
    is_large = n_entries >= MIN_PARALLEL_ENTRIES or bool(layout.text_features)
    is_within_memory_limit = (
        final_trainer.training_set.statistics.size <= MAX_PARALLEL_STATISTICS_SIZE
    )
    models, *fold_results = map_parallel(
        fit_split, [None, *splits], use_threads=is_large and is_within_memory_limit
    )
    predictions, ablation_predictions, decision_rules, split_models = zip(
        *fold_results, strict=True
    )
    frame_indices = np.flatnonzero(dataset.row_mask)
    if options.rivals:
        from nbmagic.model_selection.reference_models import predict_reference_models

        for split, fold_predictions, decision_rule in zip(
            splits, predictions, decision_rules, strict=True
        ):
            rows = frame.iloc[frame_indices[split.validation_indices]]
            encoded = encode_split(split.train_mask)
            batch = encoded.batch[split.validation_indices]
            fold_predictions |= predict_reference_models(
                encoded, frame, split.train_mask, rows, batch, decision_rule
            )
    validation_indices = np.concatenate([split.validation_indices for split in splits])
    scored = ScoredPredictions(
        frame_indices[validation_indices],
        build_evaluation_set(dataset, splits),
        _concatenate_folds(predictions),
    )
    if not scored.skilled_variants:
        scored = replace(
            scored,
            associated_families=find_associated_families(
                dataset.batch[validation_indices], scored.evaluation_set
            ),
        )
    return CrossValidationResult(
        models, scored, _concatenate_folds(ablation_predictions), [*filter(None, split_models)]
    )


def add_out_of_fold_bounds(
    scored: ScoredPredictions,
    variant: str,
    dataset: Dataset,
    frame: pd.DataFrame,
    splits: list[Split],
) -> ScoredPredictions:
    """Return `scored` with intervals for `variant`, calibrated on each split's training rows."""
    if scored.predictions[variant].bounds is not None:
        return scored
    fold_predictions = []
    for split in splits:
        encoded = reselect_stop_words(dataset, frame, split.train_mask)
        trainer = Trainer(encoded, encoded.build_training_set(VARIANTS, split.train_mask))
        model = trainer.attach_error_model(trainer.fit_model(variant, lambda: None))
        batch = encoded.select_validation_batch(split.train_mask, split.validation_indices)
        fold_predictions += predict_model_sets(batch, {variant: model})
    bounds = _concatenate_folds(fold_predictions)[variant].bounds
    prediction = replace(scored.predictions[variant], bounds=bounds)
    return replace(scored, predictions=scored.predictions | {variant: prediction})


def predict_model_sets(
    batch: FeatureBatch, *model_sets: Mapping[str, FittedModel]
) -> list[PredictionsByModel]:
    """Return the predictions of each model set, encoding `batch` only once."""
    models = [model for model_set in model_sets for model in model_set.values()]
    model_probas = predict_proba_for_models(models, batch)
    predictions = (
        Prediction(proba, model.decision_rule.predict(proba), predict_bounds(model, batch, proba))
        for model, proba in zip(models, model_probas, strict=True)
    )
    return [{name: next(predictions) for name in model_set} for model_set in model_sets]


def _reset_unseen_class_proba(
    prediction_sets: list[PredictionsByModel], unseen_classes: Array, decision_rule: DecisionRule
) -> list[PredictionsByModel]:
    """Assign the baseline's probability to the classes absent from training, in every variant.

    Such a class must occur among the validation rows, so a model that falls back on it would score
    optimistically.
    """
    baseline_proba = prediction_sets[0]["baseline"].proba[:, unseen_classes]

    def adjust_prediction(prediction: Prediction) -> Prediction:
        proba = prediction.proba.copy()
        proba[:, unseen_classes] = 0
        proba *= (1 - baseline_proba.sum(axis=1, keepdims=True)) / proba.sum(axis=1, keepdims=True)
        proba[:, unseen_classes] = baseline_proba
        return Prediction(proba, replace(decision_rule, constant_class=None).predict(proba))

    return [
        {
            name: prediction if name == "baseline" else adjust_prediction(prediction)
            for name, prediction in predictions.items()
        }
        for predictions in prediction_sets
    ]


def _concatenate_folds(fold_predictions: Sequence[PredictionsByModel]) -> PredictionsByModel:
    return {
        name: Prediction.concatenate([predictions[name] for predictions in fold_predictions])
        for name in fold_predictions[0]
    }
