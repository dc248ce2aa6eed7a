import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.model.baseline import predict_baseline
from nbmagic.report.reported_scores import select_reported_scores

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    is_set = rng.logistic(2 * x[:, None] + [-2, -0.7, -4]) > 0
    return pd.DataFrame(is_set.astype(int), columns=list("abc")).assign(x=x)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("a", {"threshold": 0.1}),
        ("a", {"balance": True}),
        ("a", {"priors": {0: 0.3, 1: 0.7}}),
        (["a", "b", "c"], {}),
    ],
)
def test_baseline_has_one_score_everywhere(frame, tmp_path, target, options):
    rows = frame[["x", *target]]
    result = nbmagic.compare(rows, target, cv=2, **options)
    model, scores = nbmagic.load(result.save(tmp_path / "model.json")), result.leaderboard
    expected = pytest.approx(scores.at["baseline", "accuracy"])
    assert select_reported_scores(result.summary).get_baseline_score("accuracy") == expected
    evaluation_set = result.summary.cv_predictions.evaluation_set
    prediction = predict_baseline(model.fitted_model, len(rows))
    assert evaluation_set.estimate_score("accuracy", *prediction).value == expected


@pytest.mark.parametrize(
    ("options", "expected"), [({"threshold": 0.1}, 0), ({"costs": {1: 10}}, 1)]
)
def test_baseline_is_derived_without_reference_scores(frame, options, expected):
    model = nbmagic.MixedNB("gaussian", **options).fit(frame[["x"]], frame["a"]).model_.fitted_model
    assert predict_baseline(model, 3)[1].tolist() == [expected] * 3


def test_baseline_is_not_understated_by_grouped_folds(rng):
    # Holding out a group makes its class the minority.
    groups = np.arange(6).repeat(20)
    rows = pd.DataFrame({"group": groups, "x": rng.normal(size=120), "y": groups % 2})
    result = nbmagic.compare(rows, "y", groups="group", cv=6)
    assert result.leaderboard.at["baseline", "accuracy"] == pytest.approx(0.5)


def test_cost_baseline_is_labeled_and_does_not_lower_the_accuracy_baseline(frame):
    result = nbmagic.compare(frame[["x", "a"]], "a", cv=2, costs={1: 10})
    scores, positive_rate = select_reported_scores(result.summary), frame["a"].mean()
    assert result.leaderboard.at["baseline", "accuracy"] == pytest.approx(positive_rate)
    assert scores.get_baseline_score("accuracy") == pytest.approx(1 - positive_rate)
    assert scores.get_baseline_score("cost") == result.leaderboard.at["baseline", "cost"]
    assert scores.estimate_baseline_gain("cost").sign == 1
    assert "the constant of least cost" in result.to_html()
