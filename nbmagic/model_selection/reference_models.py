"""Fit scikit-learn reference models on the variants' splits. Imported only if `rivals` is set."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model_selection.leaderboard import Prediction
from nbmagic.model_selection.reference_presets import REFERENCE_PRESETS
from nbmagic.training.dataset import Dataset
from nbmagic.training.trainer import select_multilabel_threshold

N_THRESHOLD_FOLDS = 3  # Each fold costs one fit.


def predict_reference_models(
    dataset: Dataset,
    frame: pd.DataFrame,
    train_mask: Array,
    rows: pd.DataFrame,
    batch: FeatureBatch,
    decision_rule: DecisionRule,
) -> dict[str, Prediction]:
    """Fit each reference model on the `train_mask` rows and predict `rows`, encoded in `batch`.

    `decision_rule` is that of the variants fitted on the same rows.
    """
    used_columns, predictions = list(dataset.schema.used_columns), {}
    for name, estimator in (dataset.options.rivals or {}).items():
        if not isinstance(estimator, str):
            _validate_estimator_type(name, estimator, dataset.options.is_regression)
        try:
            if isinstance(estimator, str):
                estimator, X, X_test = REFERENCE_PRESETS[estimator](dataset, train_mask, batch)
            else:
                X, X_test = frame[used_columns][dataset.row_mask], rows[used_columns]
            predictions[name] = _fit_predict(
                _clone_with_seed(estimator, dataset), dataset, X, train_mask, X_test, decision_rule
            )
        except Exception as error:
            raise NbmagicError(
                f"rivals[{name!r}] failed: {error}. It receives the raw feature columns, so wrap "
                "it in a Pipeline with any encoding or imputation that it needs."
            ) from error
    return predictions


def _validate_estimator_type(name: str, estimator: Any, is_regression: bool) -> None:
    is_other_type = is_classifier if is_regression else is_regressor
    if hasattr(estimator, "__sklearn_tags__") and is_other_type(estimator):
        expected = "regressor" if is_regression else "classifier with predict_proba"
        raise NbmagicError(
            f"rivals[{name!r}] must be a scikit-learn {expected} for this target; got "
            f"{type(estimator).__name__}."
        )


def _fit_predict(
    estimator: Any,
    dataset: Dataset,
    X: Any,
    train_mask: Array,
    X_test: Any,
    decision_rule: DecisionRule,
) -> Prediction:
    """Fit and predict, applying `decision_rule` unless the estimator has a custom rule."""
    model, outcome = _fit_estimator(estimator, dataset, X, train_mask), decision_rule.outcome
    if outcome.is_regression:
        y_pred = np.asarray(model.predict(X_test), float).reshape(X_test.shape[0])
        if not np.isfinite(y_pred).all():
            raise ValueError("predict() returned values that are not finite")
        return Prediction(y_pred[:, None], y_pred)
    proba = _predict_aligned_proba(model, X_test, dataset)
    predicted_labels = np.asarray(model.predict(X_test))
    estimator_pred = (
        predicted_labels.astype(bool)
        if outcome.is_multilabel
        else pd.Index(_get_class_labels(dataset)).get_indexer(predicted_labels.ravel())
    )
    if (estimator_pred < 0).any():
        raise ValueError("predict() returned labels that are not classes of the target")
    argmax_pred = DecisionRule(outcome).predict(proba)
    # Apart from ties, a prediction other than the argmax implies a custom decision rule.
    is_tied = (
        proba == 0.5
        if outcome.is_multilabel
        else proba[np.arange(len(estimator_pred)), estimator_pred] == proba.max(axis=1)
    )
    if ((estimator_pred != argmax_pred) & ~is_tied).any():
        return Prediction(proba, estimator_pred)
    if decision_rule.prior_correction is not None and _has_adjusted_priors(
        estimator, proba, decision_rule
    ):
        decision_rule = replace(decision_rule, prior_correction=None)
    if outcome.is_multilabel:
        decision_rule = replace(decision_rule, threshold=dataset.options.threshold)
    if outcome.is_multilabel and decision_rule.threshold is None:
        decision_rule = replace(
            decision_rule,
            threshold=_select_threshold(estimator, dataset, X, train_mask, decision_rule),
        )
    proba = decision_rule.apply_prior_correction(proba)
    y_pred = replace(decision_rule, constant_class=None).predict(proba)
    return Prediction(proba, estimator_pred if (y_pred == argmax_pred).all() else y_pred)


def _has_adjusted_priors(estimator: Any, proba: Array, decision_rule: DecisionRule) -> bool:
    """Return whether the parameters or the mean probabilities show reweighted classes."""
    parameter_names = {
        name.rpartition("__")[2]
        for name, value in estimator.get_params().items()
        if value is not None
    }
    mean_proba = proba.mean(axis=0, keepdims=True)
    uniform_proba = np.full_like(
        mean_proba, 0.5 if decision_rule.outcome.is_multilabel else 1 / mean_proba.size
    )
    is_near_uniform = (
        abs(mean_proba - uniform_proba).sum()
        < abs(mean_proba - decision_rule.apply_prior_correction(uniform_proba, -1)).sum() / 2
    )
    return bool(
        is_near_uniform
        or parameter_names & {"class_weight", "priors", "class_prior", "scale_pos_weight"}
    )


def _select_threshold(
    estimator: Any, dataset: Dataset, X: Any, train_mask: Array, decision_rule: DecisionRule
) -> float | None:
    """Tune a multilabel threshold out of fold, as the variants do."""
    if dataset.count_inner_folds(train_mask) == 1:
        return None
    folds = dataset.fold_assigner.assign_folds(train_mask, N_THRESHOLD_FOLDS)
    proba = np.zeros(dataset.labels.shape)
    for fold in np.unique(folds[train_mask]):
        model = _fit_estimator(estimator, dataset, X, train_mask & (folds != fold))
        proba[folds == fold] = _predict_aligned_proba(model, X[folds == fold], dataset)
    weights = np.ones(len(train_mask)) if dataset.weights is None else dataset.weights
    return select_multilabel_threshold(
        decision_rule.apply_prior_correction(proba[train_mask]),
        dataset.labels[train_mask],
        weights[train_mask],
    )


def _fit_estimator(estimator: Any, dataset: Dataset, X: Any, train_mask: Array) -> Any:
    """Fit a clone on the original class labels, so that `class_weight` keys match."""
    model, target, labels = clone(estimator), dataset.target, dataset.target.y_true[train_mask]
    if not dataset.options.is_regression:
        labels = labels.astype(int) if target.is_multilabel else _get_class_labels(dataset)[labels]
    if dataset.weights is None:
        return model.fit(X[train_mask], labels)
    is_routed = get_config()["enable_metadata_routing"] and _supports_weight_routing(model)
    weight_parameter = None if is_routed else _get_weight_parameter(model)
    with config_context(enable_metadata_routing=not weight_parameter):
        # A meta-estimator that forwards weights only by metadata routing.
        if not (is_routed or weight_parameter):
            for sub_estimator in model.get_params().values():
                if hasattr(sub_estimator, "set_fit_request") and has_fit_parameter(
                    sub_estimator, "sample_weight"
                ):
                    is_predictor = is_classifier(sub_estimator) or is_regressor(sub_estimator)
                    sub_estimator.set_fit_request(sample_weight=is_predictor)
        weight_parameter = weight_parameter or (
            "sample_weight" if _supports_weight_routing(model) else None
        )
        return model.fit(
            X[train_mask],
            labels,
            **{weight_parameter: dataset.weights[train_mask]} if weight_parameter else {},
        )


def _get_class_labels(dataset: Dataset) -> Array:
    """Return the classes, or their indices if scikit-learn rejects their type (intervals)."""
    classes = dataset.target.classes
    is_integer = classes.dtype.kind in "biuf" and not (classes.astype(float) % 1).any()
    return (
        classes
        if is_integer or all(isinstance(label, str) for label in classes)
        else np.arange(len(classes))
    )


def _supports_weight_routing(model: Any) -> bool:
    return bool(get_routing_for_object(model).consumes("fit", ["sample_weight"]))


def _get_weight_parameter(model: Any) -> str | None:
    """Return the name of the unrouted sample weight parameter of `fit`, or None."""
    if hasattr(model, "steps"):
        step, final_estimator = model.steps[-1]
        return (name := _get_weight_parameter(final_estimator)) and f"{step}__{name}"
    if hasattr(model, "param_grid") or hasattr(model, "param_distributions"):
        return _get_weight_parameter(model.estimator)
    # Stacking and voting would forward weights to a pipeline without the step prefix.
    if hasattr(model, "estimators"):
        return None
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None


def _clone_with_seed(estimator: Any, dataset: Dataset) -> Any:
    """Clone `estimator` and set every unset `random_state`, for reproducible reports."""
    unseeded_parameters = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone(estimator).set_params(
        **dict.fromkeys(unseeded_parameters, dataset.options.random_state)
    )


def _predict_aligned_proba(model: Any, rows: Any, dataset: Dataset) -> Array:
    """Return probabilities of shape (n_rows, n_classes), with 0 for unseen classes."""
    proba, classes = model.predict_proba(rows), _get_class_labels(dataset)
    if isinstance(proba, list):  # One array per label.
        label_outputs = zip(proba, model.classes_, strict=True)
        return np.column_stack(
            [label_proba @ (label_classes == 1) for label_proba, label_classes in label_outputs]
        )
    if dataset.target.is_multilabel:
        return np.asarray(proba, np.float64)
    aligned_proba = np.zeros((len(proba), len(classes)))
    aligned_proba[:, pd.Index(classes).get_indexer(model.classes_)] = proba
    return aligned_proba
