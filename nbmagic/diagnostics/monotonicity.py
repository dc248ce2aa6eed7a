"""Detect columns whose association with the target contradicts their `monotone` constraint."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from nbmagic.findings import Finding
from nbmagic.model.outcome import Outcome
from nbmagic.training.training_set import TrainingSet

MIN_Z_SCORE = 3.0  # One-sided p-value of about 1/700 for the correlation.
# Above this importance, the constraint holds conditionally on the other columns.
MAX_IMPORTANCE = 0.02


def find_contradicted_constraints(
    training_set: TrainingSet,
    outcome: Outcome,
    signs: Mapping[Hashable, int],
    importance: Mapping[Hashable, float],
) -> Iterator[Finding]:
    """Yield a finding for each column that its constraint flattens to a constant term."""
    first_features = {
        feature.column: feature for feature in reversed(training_set.layout.coded_features)
    }
    weights = training_set.weights
    for name, sign in signs.items():
        if name not in first_features or importance[name] > MAX_IMPORTANCE:
            continue
        feature = first_features[name]
        codes = feature.to_codes(training_set.sample.values[feature])
        is_known = codes < feature.n_value_codes
        if is_known.sum() < 2:
            continue
        responses = training_set.labels  # For regression, the target's ascending bands.
        if not outcome.is_regression:
            responses = outcome.get_class_mask(responses, outcome.get_ranking_class())
        covariance = np.cov(
            codes[is_known], responses[is_known], ddof=0, aweights=weights[is_known]
        )
        effective_row_count = weights[is_known].sum() * training_set.size_per_weight
        standard_error = np.sqrt(covariance[0, 0] * covariance[1, 1] / effective_row_count)
        if sign * covariance[0, 1] < -MIN_Z_SCORE * standard_error:
            parameters = {"sign": sign, "is_regression": outcome.is_regression}
            yield Finding("against_monotone", (name,), parameters)
