"""The observed coverage of a regression's prediction intervals on rows outside its training."""

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.metrics.scores import EvaluationSet
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel

COVERAGE_LEVELS = (0.5, 0.8, 0.9, 0.95)


def predict_bounds(model: FittedModel, batch: FeatureBatch, proba: Array) -> Array | None:
    """Return shape (n_rows, len(COVERAGE_LEVELS), 2), or None if `model` has no intervals."""
    if model.error_model is None:
        return None
    predict = model.error_model.predict_interval
    return np.stack([predict(batch, proba[:, 0], level) for level in COVERAGE_LEVELS], axis=1)


def measure_coverage(evaluation_set: EvaluationSet, bounds: Array | None) -> pd.DataFrame | None:
    """Return per level the observed `coverage`, its 95% interval and the mean `width`."""
    if bounds is None:
        return None
    y_true, records = evaluation_set.y_true, []
    for lower, upper in bounds.transpose(1, 2, 0):
        coverage = evaluation_set.estimate_mean((lower <= y_true) & (y_true <= upper))
        width = evaluation_set.estimate_mean(upper - lower).value
        records.append(
            (coverage.value, *evaluation_set.compute_interval("coverage", coverage), width)
        )
    columns = ["coverage", "coverage_low", "coverage_high", "width"]
    return pd.DataFrame(records, pd.Index(COVERAGE_LEVELS, name="level"), columns)
