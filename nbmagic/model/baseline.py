"""The one baseline: a constant prediction, the same on the leaderboard, report and monitoring."""

from dataclasses import replace

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.fitted_model import FittedModel


def predict_baseline(model: FittedModel, n_rows: int) -> tuple[Array, Array]:
    """Return (proba, y_pred) of the `baseline` variant that `model` was compared with."""
    rule, metadata = model.decision_rule, model.metadata
    if model.outcome.is_regression:
        y_pred = np.full(n_rows, metadata.target_mean)
        return y_pred[:, None], y_pred
    class_frequencies = np.array([metadata.class_frequencies])
    proba = rule.apply_prior_correction(class_frequencies)
    classes = metadata.reference_scores.baseline_classes if metadata.reference_scores else None
    if model.variant == "baseline":
        y_pred = rule.predict(proba)
    elif classes is None:  # `MixedNB` and format 1 files store no baseline.
        uses_priors = metadata.is_scored_at_priors or rule.costs is not None
        y_pred = replace(rule, threshold=None).predict(proba if uses_priors else class_frequencies)
    elif model.outcome.is_multilabel:
        y_pred = np.isin(np.arange(model.outcome.n_classes), classes)[None]
    else:
        y_pred = np.array(classes)
    return proba.repeat(n_rows, axis=0), y_pred.repeat(n_rows, axis=0)
