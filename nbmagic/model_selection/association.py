"""Univariate association tests, which detect weak signals that out-of-fold scores miss."""

import numpy as np
import pandas as pd
from scipy import sparse

from nbmagic.metrics.differences import compute_critical_value
from nbmagic.metrics.scores import EvaluationSet
from nbmagic.model.feature_layout import FeatureBatch

FAMILYWISE_SIGNIFICANCE_LEVEL = 0.008  # Probability that any pure-noise column tests significant.
MAX_TEST_ENTRIES = 20_000_000  # n_rows * n_tests. Larger tables rely on out-of-fold scores alone.


def find_associated_families(batch: FeatureBatch, evaluation_set: EvaluationSet) -> frozenset[str]:
    """Return the families with a feature that is significantly associated with a class.

    Numeric features are tested on their bin indices, categorical features per category.
    """
    layout = batch.layout
    labels = evaluation_set.y_true
    normalized_weights = evaluation_set.normalized_weights
    n_numeric = len(layout.numeric_features)
    category_codes = np.arange(layout.code_offsets[n_numeric], layout.n_codes)
    classes = np.unique(labels)
    if evaluation_set.is_regression:  # The ranks take the role of one class indicator.
        class_indicators = pd.Series(labels).rank(pct=True).to_numpy()[None]
    elif labels.ndim == 2:
        class_indicators = labels.T
    else:
        class_indicators = labels == classes[int(len(classes) == 2) :, None]
    if not 0 < class_indicators.size * (n_numeric + len(category_codes)) <= MAX_TEST_ENTRIES:
        return frozenset()
    codes = batch.get_codes()
    feature_indices = np.append(np.arange(n_numeric), layout.feature_index_by_code[category_codes])
    predictors = np.vstack(
        [
            codes[:n_numeric],
            codes[layout.feature_index_by_code[category_codes]] == category_codes[:, None],
        ]
    )
    predictors = predictors - (predictors @ normalized_weights)[:, None]
    n_tests = max(int(predictors.any(axis=1).sum()), 1) * len(class_indicators)
    critical_value = compute_critical_value(
        evaluation_set.cluster_ids, FAMILYWISE_SIGNIFICANCE_LEVEL / (2 * n_tests)
    )
    cluster_weights = sparse.csr_array(
        (normalized_weights, (evaluation_set.cluster_ids, np.arange(len(labels))))
    )
    is_significant = np.zeros(len(predictors), bool)
    for class_indicator in class_indicators:
        residuals = class_indicator - class_indicator @ normalized_weights
        cluster_sums = cluster_weights @ (predictors * residuals).T
        # The cluster-robust variance covers groups and duplicate rows; the model-based variance
        # covers rare categories.
        variance = np.maximum(
            (cluster_sums**2).sum(axis=0),
            (predictors**2 @ normalized_weights**2) * (residuals**2 @ normalized_weights),
        )
        is_significant |= abs(cluster_sums.sum(axis=0)) > critical_value * np.sqrt(variance) + 1e-12
    return frozenset(
        layout.coded_features[feature_index].family
        for feature_index in feature_indices[is_significant]
    )
