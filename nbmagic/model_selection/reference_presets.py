"""Preset reference models, each with its own design matrix built from the parsed features."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.training.dataset import Dataset

MAX_CATEGORIES = 255  # The per-feature limit of HistGradientBoostingClassifier.
MAX_WORDS = 300  # Per text column, because boosting needs a dense matrix.
MAX_ITERATIONS = 2_000  # The default of 100 often fails to converge.
MAX_Z_SCORE = 10  # Limits the leverage of an outlier in the linear model.
EARLY_STOPPING_ROWS = 10_000  # scikit-learn's default.

# (estimator, design matrix of the dataset, design matrix of the rows to predict)
PresetModel = tuple[Any, Any, Any]


def build_linear_preset(
    dataset: Dataset, train_mask: Array, test_batch: FeatureBatch
) -> PresetModel:
    """Build logistic or ridge regression on z-scores, missing flags, one-hot codes and TF-IDF."""
    layout = test_batch.layout
    tfidf_transformers = {
        feature: TfidfTransformer().fit(dataset.batch.values[feature][train_mask])
        for feature in layout.text_features
    }

    def build_matrix(batch: FeatureBatch) -> Any:
        columns = [batch.get_z_scores()[0].T.clip(-MAX_Z_SCORE, MAX_Z_SCORE)]
        columns += [
            np.isnan(batch.values[feature])[:, None]
            for feature in layout.numeric_features
            if feature.frequencies[-2]
        ]
        columns += [
            sparse.eye(len(feature.frequencies), format="csr")[batch.values[feature]]
            for feature in layout.categorical_features
        ]
        columns += [
            transformer.transform(batch.values[feature])
            for feature, transformer in tfidf_transformers.items()
        ]
        return sparse.hstack(
            [sparse.csr_matrix(column, dtype=np.float64) for column in columns], "csr"
        )

    model = (
        Ridge() if dataset.options.is_regression else LogisticRegression(max_iter=MAX_ITERATIONS)
    )
    return (
        _wrap_if_multilabel(model, dataset),
        build_matrix(dataset.batch),
        build_matrix(test_batch),
    )


def build_boosting_preset(
    dataset: Dataset, train_mask: Array, test_batch: FeatureBatch
) -> PresetModel:
    """Build gradient boosting on raw numbers, native categories and frequent word counts."""
    layout = test_batch.layout

    def build_matrix(batch: FeatureBatch) -> Array:
        columns = []
        for feature in layout.categorical_features:
            ranks = np.argsort(np.argsort(-feature.frequencies, kind="stable"))
            columns.append(ranks.clip(max=MAX_CATEGORIES - 1)[batch.values[feature]])
        columns += [batch.values[feature] for feature in layout.numeric_features]
        for text_feature in layout.text_features:
            columns.append(
                batch.values[text_feature][
                    :, np.argsort(-text_feature.frequencies)[:MAX_WORDS]
                ].toarray()
            )
        return np.column_stack(columns).astype(np.float64)

    # Early stopping makes a stratified split, which fails on a class with one row.
    min_class_count = np.unique(dataset.strata[train_mask], return_counts=True)[1].min()
    is_regression = dataset.options.is_regression
    model = (HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier)(
        categorical_features=list(range(len(layout.categorical_features))) or None,
        early_stopping=bool(train_mask.sum() > EARLY_STOPPING_ROWS and min_class_count > 1),
    )
    return (
        _wrap_if_multilabel(model, dataset),
        build_matrix(dataset.batch),
        build_matrix(test_batch),
    )


def _wrap_if_multilabel(model: Any, dataset: Dataset) -> Any:
    return OneVsRestClassifier(model) if dataset.target.is_multilabel else model


REFERENCE_PRESETS: dict[str, Callable[[Dataset, Array, FeatureBatch], PresetModel]] = {
    "logistic": build_linear_preset,
    "linear": build_linear_preset,
    "boosting": build_boosting_preset,
}
