"""The same tasks implemented with other libraries."""

import io
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import classification_report, confusion_matrix
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tables import BINARY, CONTINUOUS, COUNTS

MAX_CATEGORIES = 255  # the limit of HistGradientBoostingClassifier
FAMILIES = ((GaussianNB, CONTINUOUS), (BernoulliNB, BINARY), (MultinomialNB, COUNTS))


def fit_families(frame: pd.DataFrame, labels: np.ndarray) -> list:
    return [family().fit(frame[columns], labels) for family, columns in FAMILIES]


def predict_family_proba(models: list, frame: pd.DataFrame) -> list[np.ndarray]:
    return [model.predict_proba(frame[model.feature_names_in_]) for model in models]


def run_manual_notebook(frame: pd.DataFrame, labels: np.ndarray, *, plots: bool) -> None:
    """Draw two plots per column; score three families, their means and a stack on a 90/10 split."""
    for _, column in frame.items() if plots else ():
        histogram, quantiles = Figure(), Figure()
        histogram.subplots().hist(column, bins=30)
        stats.probplot(column, plot=quantiles.subplots())
        for figure in (histogram, quantiles):
            figure.savefig(io.BytesIO(), format="png")
    train, test, y_train, y_test = train_test_split(frame, labels, test_size=0.1, random_state=0)
    models = fit_families(train, y_train)
    family_proba = predict_family_proba(models, test)
    meta_learner = LogisticRegression().fit(np.hstack(predict_family_proba(models, train)), y_train)
    combined = [
        np.mean(family_proba, axis=0),
        np.average(family_proba, axis=0, weights=[0.9, 0.05, 0.05]),
        meta_learner.predict_proba(np.hstack(family_proba)),
    ]
    for proba in family_proba + combined:
        classification_report(y_test, proba.argmax(axis=1), zero_division=0)
        confusion_matrix(y_test, proba.argmax(axis=1))


def make_logistic_pipeline() -> Pipeline:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (categories, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1_000))


class EarlyStoppedLightGBM:
    """The mean of `n_models` LightGBM models, each early-stopped on one of five folds."""

    def __init__(self, n_models: int = 5) -> None:
        self.n_models = n_models

    def fit(self, frame: pd.DataFrame, labels: np.ndarray) -> Self:
        from lightgbm import LGBMClassifier, early_stopping

        self.models, rows = [], _rename_columns(frame)
        splits = StratifiedKFold(5, shuffle=True, random_state=0).split(rows, labels)
        for train, validation in islice(splits, self.n_models):
            model = LGBMClassifier(n_estimators=5_000, learning_rate=0.05, n_jobs=1, verbose=-1)
            model.set_params(colsample_bytree=0.6, subsample=0.8, subsample_freq=1)
            fit_options = {"eval_X": rows.iloc[validation], "eval_y": labels[validation]}
            fit_options["callbacks"] = [early_stopping(50, verbose=False)]
            self.models.append(model.fit(rows.iloc[train], labels[train], **fit_options))
        return self

    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        rows = _rename_columns(frame)
        return np.mean([model.predict_proba(rows) for model in self.models], axis=0)


class DefaultCatBoost:
    def fit(self, frame: pd.DataFrame, labels: np.ndarray) -> Self:
        from catboost import CatBoostClassifier

        categories = list(frame.select_dtypes("category"))
        self.model = CatBoostClassifier(verbose=False, allow_writing_files=False)
        self.model.fit(frame, labels, cat_features=categories)
        return self

    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        return self.model.predict_proba(frame)


def _rename_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Rename the columns to x0, x1, ...; LightGBM rejects punctuation in feature names."""
    return frame.set_axis([f"x{index}" for index in range(frame.shape[1])], axis=1)


def clean_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Parse numeric strings, and convert other strings to categories or drop them."""
    columns = {}
    for name, column in frame.items():
        if column.dtype.kind in "bif":
            columns[name] = column.astype(float)
            continue
        column = column.astype("string").str.strip().replace({"?": None, "": None})
        numbers = pd.to_numeric(column, errors="coerce")
        if numbers.count() == column.count():
            columns[name] = numbers.astype(float)
        elif column.nunique() < MAX_CATEGORIES:
            columns[name] = column.fillna("missing").astype(str).astype("category")
    return pd.DataFrame(columns)
