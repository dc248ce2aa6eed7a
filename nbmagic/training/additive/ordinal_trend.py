"""Sharing statistical strength among classes on an ordinal scale, such as grades or price bands.

A step along the scale is one parameter estimated from all rows, whereas a per-class step depends on
the rows of that class only. Boosting fits a weight for each of the two.
"""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.training.additive.derivatives import compute_scale_variance
from nbmagic.training.logistic import LogisticTargets, convert_to_proba
from nbmagic.training.training_set import TrainingSet


def estimate_class_scale(
    training_set: TrainingSet, targets: LogisticTargets, scores: Array
) -> Array | None:
    """Return each class's position: its rank, or else the first principal component of `scores`.

    Return None if the classes are unordered and the scores show no dominant direction.
    """
    if len(scores) == 1:
        return None
    class_priors = targets.y_true @ targets.weights / targets.weights.sum()
    if training_set.is_ordered:
        scale = np.arange(len(scores), dtype=np.float64)
    else:
        centered = scores - class_priors @ scores
        covariance = np.cov(centered)
        sqrt_priors = np.sqrt(class_priors)  # The scores of a rare class are mostly noise.
        variances, eigenvectors = np.linalg.eigh(covariance * np.outer(sqrt_priors, sqrt_priors))
        if variances[-1] <= training_set.config.min_trend_variance_ratio * variances.sum():
            return None
        scale = covariance @ (eigenvectors[:, -1] * sqrt_priors) / variances[-1]
    scale, proba = (scale - scale.mean()).astype(np.float32), convert_to_proba(scores)
    # Normalize so that a unit step changes the log-odds between a row's likely classes by 1.
    unit = compute_scale_variance(scale, proba).mean() / ((proba * (1 - proba)).sum(0).mean() / 2)
    return scale / np.sqrt(unit, dtype=np.float32) if unit > 0 else None
