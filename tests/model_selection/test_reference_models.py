"""Tests that reference models score as they would under `cross_val_predict`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    cross_val_predict,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from nbmagic import NbmagicError, compare

pytestmark = pytest.mark.slow
SPLITS = list(KFold(2).split(range(300)))
FAST_OPTIONS = {"cv": SPLITS, "max_pairs": 0}


@pytest.fixture
def imbalanced_data(rng):
    y = rng.random(300) < 0.2
    X = pd.DataFrame({"a": rng.normal(y), "b": rng.normal(size=300)})
    return X, np.where(y, "fraud", "ok")


def assert_matches_scikit_learn(result, estimator, X, y, weights=None, **params):
    y_pred, proba = np.empty_like(y), np.empty((len(y), 2))
    # cross_val_predict would encode the labels as integers for predict_proba.
    for train, test in SPLITS:
        fit_params = {name: values[train] for name, values in params.items()}
        model = clone(estimator).fit(X.iloc[train], y[train], **fit_params)
        y_pred[test], proba[test] = (
            model.predict(X.iloc[test]),
            model.predict_proba(X.iloc[test]),
        )
    row = result.leaderboard.loc["it"]
    assert row["accuracy"] == pytest.approx(
        metrics.accuracy_score(y, y_pred, sample_weight=weights)
    )
    assert row["log_loss"] == pytest.approx(metrics.log_loss(y, proba, sample_weight=weights))


def test_reference_model_uses_same_folds_and_columns(mixed):
    encoder = make_column_transformer(
        (OneHotEncoder(), ["member", "colour", "town"]), remainder="passthrough"
    )
    estimator = make_pipeline(encoder, LogisticRegression(max_iter=500))
    frame = mixed.assign(id=mixed.index, answer=mixed["y"])
    result = compare(frame, "y", cv=KFold(3), rivals={"logistic": estimator})
    proba = cross_val_predict(
        estimator, mixed.drop(columns="y"), mixed["y"], cv=KFold(3), method="predict_proba"
    )
    loss = result.leaderboard.loc["logistic", "log_loss"]
    assert loss == pytest.approx(metrics.log_loss(mixed["y"], proba))
    assert not hasattr(estimator, "classes_")


def test_reference_model_is_never_best(rng):
    frame = pd.DataFrame(rng.choice([-1, 1], (400, 3)) + rng.normal(size=(400, 3)) / 10)
    frame["y"] = frame.prod(axis=1) > 0
    result = compare(frame, "y", cv=2, rivals={"near": KNeighborsClassifier()}, test_size=0.2)
    assert result.leaderboard.index[0] == "near"
    assert result.test_scores.loc["near", "accuracy"] == 1
    assert result.best == "baseline"


def test_balance_applies_to_reference_models(rng):
    labels = rng.random(600) < 0.1
    frame = pd.DataFrame({"x": rng.normal(labels), "y": labels})
    result = compare(frame, "y", cv=2, balance=True, rivals={"logistic": LogisticRegression()})
    scores = result.leaderboard["balanced_accuracy"]
    assert scores["logistic"] == pytest.approx(scores["gaussian"], abs=0.04)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (LogisticRegression(class_weight={"fraud": 9}), {}),
        (LogisticRegression(class_weight="balanced"), {"balance": True}),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.9), {}),
        (StackingClassifier([("a", GaussianNB()), ("b", LogisticRegression())], cv=2), {}),
    ],
)
def test_reference_model_keeps_class_weights_and_decision_rule(imbalanced_data, estimator, options):
    X, y = imbalanced_data
    result = compare(X.assign(y=y), "y", rivals={"it": estimator}, **FAST_OPTIONS, **options)
    assert_matches_scikit_learn(result, estimator, X, y)


def test_class_weight_is_keyed_by_label(imbalanced_data):
    X, y = imbalanced_data[0], np.where(imbalanced_data[1] == "fraud", 1, 2)
    estimator = LogisticRegression(class_weight={1: 9})
    assert_matches_scikit_learn(
        compare(X.assign(y=y), "y", rivals={"it": estimator}, **FAST_OPTIONS), estimator, X, y
    )


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
@pytest.mark.parametrize("routing", [False, True])
def test_sample_weight_reaches_search_and_pipeline(imbalanced_data, routing):
    X, y = imbalanced_data
    weights = np.where(y == "fraud", 8.0, 1.0)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    for estimator, name in (
        (GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2), "sample_weight"),
        (pipeline, "logisticregression__sample_weight"),
        (
            GridSearchCV(pipeline, {"logisticregression__C": [1]}, cv=2),
            "logisticregression__sample_weight",
        ),
    ):
        with config_context(enable_metadata_routing=routing):
            result = compare(
                X.assign(y=y, w=weights),
                "y",
                sample_weight="w",
                rivals={"it": estimator},
                **FAST_OPTIONS,
            )
        assert_matches_scikit_learn(result, estimator, X, y, weights, **{name: weights})


def test_sample_weight_follows_metadata_routing(imbalanced_data):
    X, y = imbalanced_data
    weights = np.where(y == "fraud", 8.0, 1.0)
    with config_context(enable_metadata_routing=True):
        steps = (
            x.set_fit_request(sample_weight=True) for x in (StandardScaler(), LogisticRegression())
        )
        estimator = make_pipeline(*steps)
        result = compare(
            X.assign(y=y, w=weights),
            "y",
            sample_weight="w",
            rivals={"it": estimator},
            **FAST_OPTIONS,
        )
        assert_matches_scikit_learn(result, estimator, X, y, weights, sample_weight=weights)


def test_sample_weight_reaches_stacking_and_one_vs_rest(imbalanced_data):
    X, y = imbalanced_data
    frame = X.assign(y=y, w=np.where(y == "fraud", 50.0, 1.0))
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    reference_models = {
        "stack": StackingClassifier([("a", GaussianNB()), ("b", pipeline)], cv=2),
        "wrapper": OneVsRestClassifier(pipeline),
        "unweighted": KNeighborsClassifier(),
    }
    accuracy = compare(
        frame, "y", sample_weight="w", rivals=reference_models, **FAST_OPTIONS
    ).leaderboard["accuracy"]
    assert accuracy[["stack", "wrapper"]].min() > 0.85  # The fraud class has nearly all the weight.
    assert accuracy["unweighted"] < 0.5


def test_reference_model_supports_interval_classes(imbalanced_data):
    frame = imbalanced_data[0].assign(
        y=pd.qcut(imbalanced_data[0]["a"] + imbalanced_data[0]["b"], 3)
    )
    result = compare(frame, "y", rivals=["logistic"], **FAST_OPTIONS)
    assert result.leaderboard.loc["logistic", "accuracy"] > 0.9


def test_reference_model_tunes_multilabel_threshold(rng):
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    labels = pd.DataFrame(rng.logistic(X - 1) > 0, columns=list("pqr"))
    labels["p"] |= ~labels.any(axis=1)
    reference_models = {"it": OneVsRestClassifier(LogisticRegression()), "named": "logistic"}
    f1 = compare(X.join(labels), list("pqr"), rivals=reference_models, **FAST_OPTIONS).leaderboard[
        "f1"
    ]
    assert min(f1["it"], f1["named"]) > max(f1["baseline"], f1["gaussian"] - 0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rivals": ["logistc"]}, "Did you mean 'logistic'"),
        ({"rivals": [GaussianNB()]}, "names, or a dict"),
        ({"cv": [1, 2]}, "pairs of row indices"),
        ({"cv": [([0, 1], [900])]}, "among the 240 rows"),
        ({"cv": [([0, 1], [1, 2])]}, "both sides"),
    ],
)
def test_compare_rejects_invalid_rivals_and_cv(mixed, options, message):
    with pytest.raises(NbmagicError, match=message):
        compare(mixed, "y", **options)
