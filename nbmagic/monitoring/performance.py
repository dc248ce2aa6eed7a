"""A model's scores on new labeled rows, against its reference scores and other models."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.metrics.differences import subtract_independent
from nbmagic.metrics.scores import LOWER_IS_BETTER, POSITIVE_CLASS_METRICS, EvaluationSet
from nbmagic.model.baseline import predict_baseline
from nbmagic.model.fitted_model import FittedModel
from nbmagic.monitoring.calibration import (
    CHECKED_COVERAGE,
    SIGNIFICANCE_LEVEL,
    ClassCalibration,
    RegressionCalibration,
    check_calibration,
    check_regression_calibration,
)
from nbmagic.monitoring.labeled_rows import LabeledRows, read_labeled_rows
from nbmagic.monitoring.training_overlap import contains_training_rows
from nbmagic.monitoring.validation import RowValidator

RELATIVE_MARGIN = 0.05  # A smaller relative change in a score's error has no practical effect.
MIN_USEFUL_AUC = 0.55
MAX_NEW_LABEL_RATE = 0.03  # The scores omit these rows, on all of which the model is wrong.

Status = Literal["stable", "degraded", "no_skill", "inconclusive"]
Predictions = tuple[Array, Array]  # (proba, y_pred)
Interval = tuple[float, float, float]  # (value, low, high)
_MISSING_SCORE = (math.nan,) * 3


@dataclass(frozen=True, eq=False)
class PerformanceResult:
    """A model's scores and column checks on new rows. `validator` references those rows."""

    model: FittedModel
    status: Status
    scores: pd.DataFrame  # One row per metric; see `Evaluation.scores`.
    calibration: list[ClassCalibration]  # Empty for regression.
    regression_calibration: RegressionCalibration | None
    validator: RowValidator
    labeled_rows: LabeledRows
    has_many_new_labels: bool
    has_training_rows: bool
    has_reference_training_rows: bool  # Rows on which the `reference` model was trained.


def evaluate_model(
    model: FittedModel, rows: pd.DataFrame, target: Any, reference_model: FittedModel | None = None
) -> PerformanceResult:
    """Score `model` on labeled `rows`, and check the rows for data quality issues and drift."""
    batch = model.transform(rows)
    labeled_rows = read_labeled_rows(model, rows, batch, target)
    evaluation_set, is_scored = labeled_rows.evaluation_set, labeled_rows.is_scored
    all_proba = model.predict_batch_proba(batch)
    proba = all_proba[is_scored]
    predictions = proba, model.decision_rule.predict(proba)
    baseline = predict_baseline(model, len(proba))
    calibration, regression_calibration = [], None
    if model.outcome.is_regression:
        bounds = None
        if error_model := model.error_model:
            bounds = error_model.predict_interval(batch, all_proba[:, 0], CHECKED_COVERAGE)
            bounds = bounds[is_scored]
        regression_calibration = check_regression_calibration(
            model, evaluation_set, predictions[1], bounds
        )
    else:
        calibration = check_calibration(model, evaluation_set, proba)
    if model.metadata.is_scored_at_priors and model.decision_rule.priors is not None:
        evaluation_set = evaluation_set.reweight_to_priors(model.decision_rule.priors)
    scores = _build_score_table(model, evaluation_set, predictions, baseline)
    if reference_model is not None:
        reference = _predict_in_class_order(reference_model, model, rows[is_scored])
        metrics = scores.index[scores["now"].notna()]
        scores = scores.join(_compare_models(evaluation_set, metrics, predictions, reference))

    validator = RowValidator(model, rows, batch)
    # A multilabel row with a new label is still scored on the model's labels.
    has_many_new_labels = not model.outcome.is_multilabel and bool(
        labeled_rows.has_new_label.sum() > MAX_NEW_LABEL_RATE * len(proba)
    )
    # A model without a sketch can recognize only its whole training set.
    has_training_rows = contains_training_rows(model.metadata.row_sketch, rows) or (
        len(proba) == model.metadata.n_rows
        and all(math.isclose(x.training_rate, x.observed_rate) for x in calibration)
        and all(result.drift.psi < 1e-6 for result in validator.results)
    )
    status = _decide_status(evaluation_set, scores, predictions, baseline)
    checks = [regression_calibration] if regression_calibration else calibration
    is_miscalibrated = status == "stable" and any(x.is_miscalibrated for x in checks)
    if is_miscalibrated or (has_many_new_labels and status != "no_skill"):
        status = "degraded"
    elif status == "stable" and has_training_rows:
        status = "inconclusive"
    return PerformanceResult(
        model,
        status,
        scores,
        calibration,
        regression_calibration,
        validator,
        labeled_rows,
        has_many_new_labels,
        has_training_rows,
        has_reference_training_rows=reference_model is not None
        and contains_training_rows(reference_model.metadata.row_sketch, rows),
    )


def _decide_status(
    evaluation_set: EvaluationSet,
    scores: pd.DataFrame,
    predictions: Predictions,
    baseline: Predictions,
) -> Status:
    """Return the status that the scores support. Skill is an AUC above 0.5, at any base rate.

    For regression, it is the AUC of the target's upper half against its lower half.
    """
    auc = evaluation_set.estimate_score("roc_auc", *predictions)
    if math.isnan(auc.value):
        return "inconclusive"
    if np.allclose(predictions[0], baseline[0]):
        return "no_skill"
    loss_metric = "rmse" if evaluation_set.is_regression else "log_loss"
    has_skill = evaluation_set.compare_auc_with_chance(auc, SIGNIFICANCE_LEVEL).sign > 0
    loss, baseline_loss = (
        evaluation_set.estimate_score(loss_metric, *x) for x in (predictions, baseline)
    )
    has_higher_loss = evaluation_set.compare_scores(loss, baseline_loss).sign > 0
    _, max_auc = evaluation_set.compute_interval("roc_auc", auc)
    # Each alone has another cause: few rows, a weak but valid model, or miscalibration.
    if sum([not has_skill, max_auc < MIN_USEFUL_AUC, has_higher_loss]) >= 2:
        return "no_skill"
    if (scores["verdict"] == "worse").any():
        return "degraded"
    main_scores = scores if evaluation_set.is_regression else scores.loc[["roc_auc"]]
    is_confirmed = ((main_scores["verdict"] != "unknown") | main_scores["promised"].isna()).any()
    return "stable" if has_skill and is_confirmed else "inconclusive"


def _build_score_table(
    model: FittedModel,
    evaluation_set: EvaluationSet,
    predictions: Predictions,
    baseline: Predictions,
) -> pd.DataFrame:
    reference_scores = model.metadata.reference_scores
    undefined_metrics = _find_undefined_metrics(model, evaluation_set.y_true, predictions[1])
    records = {}
    for metric in evaluation_set.metrics:
        reference = (reference_scores.scores if reference_scores else {}).get(
            metric, _MISSING_SCORE
        )
        current, baseline_score = _MISSING_SCORE, math.nan
        if metric not in undefined_metrics:
            estimate = evaluation_set.estimate_score(metric, *predictions)
            current = (estimate.value, *evaluation_set.compute_interval(metric, estimate))
            baseline_score = evaluation_set.estimate_score(metric, *baseline).value
        verdict = _compare_with_reference_score(metric, reference, current, baseline_score)
        records[metric] = (*reference, *current, baseline_score, verdict)
    columns = [f"{name}{bound}" for name in ("promised", "now") for bound in ("", "_low", "_high")]
    frame = pd.DataFrame.from_dict(records, "index", columns=[*columns, "guessing", "verdict"])
    return frame.rename_axis("metric")


def _find_undefined_metrics(model: FittedModel, y_true: Array, y_pred: Array) -> set[str]:
    """Return the metrics that are undefined because a class is absent or never predicted."""
    outcome, undefined = model.outcome, set[str]()
    if outcome.is_multilabel or outcome.is_regression:
        return undefined
    if not np.ptp(y_true):
        undefined |= {"balanced_accuracy", "f1", "precision", "average_precision"}
    if outcome.positive not in y_true:
        undefined.update(POSITIVE_CLASS_METRICS)
    return undefined if outcome.positive in y_pred else undefined | {"precision"}


def _to_error(metric: str, score: float) -> float:
    """Return the distance of `score` from a perfect score."""
    return score if metric in LOWER_IS_BETTER else 1 - score


def _compare_with_reference_score(
    metric: str, reference: Interval, current: Interval, baseline_score: float
) -> str:
    """Return "better", "worse", "holds" or "unknown"."""
    if math.isnan(reference[0] + current[0]):
        return "unknown"
    reference_error = _to_error(metric, reference[0])
    change = subtract_independent(current, reference, SIGNIFICANCE_LEVEL)
    max_error = max(_to_error(metric, bound) for bound in current[1:])
    if change.sign and abs(change.value) > RELATIVE_MARGIN * reference_error:
        if _to_error(metric, current[0]) > reference_error:
            return "worse"
        # A new base rate can improve the baseline's score as much as the model's.
        if max_error < _to_error(metric, baseline_score):
            return "better"
    # The rows must rule out the loss of half the gain over the baseline. For a score that is close
    # to the baseline's, they must rule out a tenth of the score.
    margin = max(abs(reference[0] - baseline_score) / 2, abs(reference[0]) / 10)
    return "holds" if max_error - reference_error <= margin else "unknown"


def _predict_in_class_order(
    reference_model: FittedModel, model: FittedModel, rows: pd.DataFrame
) -> Predictions:
    """Return the predictions of `reference_model`, with the class indices of `model`."""
    outcome, reference_outcome = model.outcome, reference_model.outcome
    if outcome.is_regression != reference_outcome.is_regression:
        kinds = ("classes", "numbers")[:: -1 if outcome.is_regression else 1]
        raise NbmagicError(
            "reference must predict {}, like this model; it predicts {}.".format(*kinds)
        )
    codes = outcome.target.mapping.get_codes(reference_outcome.classes)
    if outcome.is_multilabel != reference_outcome.is_multilabel or (
        (codes < 0).any() and not outcome.is_regression
    ):
        raise NbmagicError(
            f"reference must predict only {outcome.plural_noun} of this model, which are "
            f"{quote_names(outcome.classes)}; got a model of the {reference_outcome.plural_noun} "
            f"{quote_names(reference_outcome.classes)}."
        )
    try:
        reference_proba = reference_model.predict_batch_proba(reference_model.transform(rows))
    except NbmagicError as error:
        raise NbmagicError(f"reference cannot score the rows. {error}") from None
    reference_pred = reference_model.decision_rule.predict(reference_proba)
    if outcome.is_regression:
        return reference_proba, reference_pred
    selection = np.eye(outcome.n_classes)[codes]  # Shape (n_reference_classes, n_classes).
    y_pred = reference_pred @ selection > 0 if outcome.is_multilabel else codes[reference_pred]
    return reference_proba @ selection, y_pred


def _compare_models(
    evaluation_set: EvaluationSet,
    metrics: pd.Index,
    predictions: Predictions,
    reference: Predictions,
) -> pd.DataFrame:
    """Return the reference model's scores, and the paired differences `now - reference`."""
    records = []
    for metric in metrics:
        first, second = (
            evaluation_set.estimate_score(metric, *x) for x in (predictions, reference)
        )
        difference, reference_score = evaluation_set.compare_scores(first, second), second.value
        winner: str = difference.classify(RELATIVE_MARGIN * _to_error(metric, reference_score))
        if winner == "different":
            is_better = (difference.sign < 0) == (metric in LOWER_IS_BETTER)
            winner = "model" if is_better else "reference"
        records.append((reference_score, *difference, winner))
    columns = ["reference", "difference", "difference_low", "difference_high", "winner"]
    return pd.DataFrame(records, metrics, columns)
