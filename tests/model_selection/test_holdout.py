import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from nbmagic import compare

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("n_classes", [2, 3])
def test_test_scores_match_scikit_learn(make_mixed, rng, n_classes):
    train, test = (
        make_mixed(200, n_classes, seed).assign(w=rng.uniform(0.5, 3, 200)) for seed in (0, 1)
    )
    result = compare(train, "y", cv=2, test=test, sample_weight="w")
    y_true, weight_kwargs = test["y"], {"sample_weight": test["w"]}
    for variant, scores in result.test_scores.iterrows():
        y_pred, proba = result.predict(test, variant), result.predict_proba(test, variant)
        y_score = proba if n_classes > 2 else proba.iloc[:, 1]
        expected = {
            "accuracy": metrics.accuracy_score(y_true, y_pred, **weight_kwargs),
            "balanced_accuracy": metrics.balanced_accuracy_score(y_true, y_pred, **weight_kwargs),
            "f1": metrics.f1_score(y_true, y_pred, average="macro", **weight_kwargs),
            "roc_auc": metrics.roc_auc_score(y_true, y_score, multi_class="ovr", **weight_kwargs),
            "log_loss": metrics.log_loss(y_true, proba, **weight_kwargs),
        }
        assert scores[list(expected)].to_dict() == pytest.approx(expected)
        assert all(
            scores[f"{metric}_low"] <= scores[metric] <= scores[f"{metric}_high"]
            for metric in expected
        )


def test_test_frame_does_not_affect_leaderboard(make_mixed):
    without_test = compare(make_mixed(), "y", cv=2)
    assert without_test.test_scores is None
    with_test = compare(make_mixed(), "y", cv=2, test=make_mixed(seed=1))
    assert with_test.leaderboard.equals(without_test.leaderboard)


def test_unseen_test_class_is_reported(make_mixed):
    test = make_mixed(n_classes=4, seed=1)
    findings = compare(make_mixed(), "y", cv=2, test=test).findings.set_index("code")
    n_new = (test["y"] == "dog").sum()
    assert f"{n_new} of 240 test rows" in findings.loc["unscored_test_rows", "message"]


def test_test_rows_duplicated_in_training_are_reported(make_mixed):
    train = make_mixed()
    test = pd.concat([train.head(30), make_mixed(70, seed=1)])
    findings = compare(train, "y", cv=2, test=test).findings.set_index("code")
    assert "30 of 100 test rows" in findings.loc["test_overlap", "message"]
    assert compare(train, "y", cv=2, test=test.tail(70)).findings.empty


def test_test_size_is_stratified_and_excluded_from_training(mixed):
    result = compare(mixed, "y", cv=2, test_size=0.25)
    test_indices = result.summary.test_predictions.row_indices
    assert len(test_indices) == 60
    assert not set(test_indices) & set(result.summary.cv_predictions.row_indices)
    assert_allclose(
        mixed["y"][test_indices].value_counts().sort_index(),
        mixed["y"].value_counts().sort_index() / 4,
        atol=1,
    )
    train_only_result = compare(mixed.drop(index=test_indices), "y", cv=2)
    assert_allclose(
        *(x.predict_proba(mixed, "gaussian") for x in (result, train_only_result)), atol=1e-9
    )
