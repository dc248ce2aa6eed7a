"""The pandas results of `Model`'s prediction methods. Each `predict_*` is a `Predictor`."""

from typing import Any

import numpy as np
import pandas as pd

from nbmagic.exceptions import NbmagicError
from nbmagic.export.scorecard import Scorecard
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.regression import make_classes_only_error
from nbmagic.monitoring.validation import find_unfamiliar_texts
from nbmagic.options import is_between
from nbmagic.preprocessing.frames import get_row_index


def predict_targets(
    model: FittedModel, batch: FeatureBatch, rows: Any, confidence_threshold: float | None
) -> pd.Series:
    """Return the decoded predictions, with NA for the rows below `confidence_threshold`."""
    proba = model.predict_batch_proba(batch)
    y_pred = model.decision_rule.predict(proba)
    predictions = model.outcome.target.decode(y_pred, get_row_index(rows))
    if confidence_threshold is None:
        return predictions
    is_confident = model.decision_rule.compute_confidence(proba, y_pred) >= confidence_threshold
    is_confident &= ~find_unfamiliar_texts(model, rows, batch)
    if isinstance(predictions.dtype, np.dtype) and predictions.dtype.kind in "biu":
        # With a nullable dtype, NA does not cast integers to floats.
        predictions = predictions.convert_dtypes()
    return predictions.where(is_confident & model.has_known_value(batch))


def predict_proba(model: FittedModel, batch: FeatureBatch, rows: Any) -> pd.DataFrame:
    proba = model.predict_batch_proba(batch)
    return pd.DataFrame(proba, get_row_index(rows), model.outcome.class_index, copy=False)


def predict_interval(
    model: FittedModel, batch: FeatureBatch, rows: Any, coverage: float
) -> pd.DataFrame:
    return model.predict_interval(batch, coverage, get_row_index(rows))


def predict_points(
    model: FittedModel, batch: FeatureBatch, rows: Any, scorecard: Scorecard
) -> pd.Series:
    return pd.Series(scorecard.predict_points(batch), get_row_index(rows), name="points")


def require_classes(model: FittedModel, name: str) -> None:
    """Raise if `model` is a regression, to which the method or parameter `name` does not apply."""
    if model.outcome.is_regression:
        raise make_classes_only_error(name, "Use predict(rows) or predict_interval(rows).")


def find_confidence_threshold(model: FittedModel, min_accuracy: Any) -> float | None:
    """Return the confidence above which predictions attain `min_accuracy`, unless that is None."""
    if min_accuracy is None:
        return None
    require_classes(model, "min_accuracy")
    if not is_between(min_accuracy, 0, 1):
        raise NbmagicError(
            f"min_accuracy must be between 0 and 1, such as 0.95; got {min_accuracy!r}."
        )
    if model.risk_coverage is None:
        raise NbmagicError(
            "min_accuracy requires out-of-fold predictions, which this model lacks: its fit "
            "did not compute them, or it was edited. Fit the model with compare()."
        )
    return model.risk_coverage.find_threshold(min_accuracy)
