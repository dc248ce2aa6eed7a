import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    KFold,
)

from nbmagic import NbmagicError, compare

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("Y", {}, "Did you mean 'y'"),
        (None, {}, "name of a column"),
        ("y", {"alpah": 1}, "Did you mean 'alpha'"),
        ("y", {"gaussian": ["y"]}, "'y' is the target.*from gaussian"),
        ("y", {"groups": "y"}, "groups must not be the target"),
        ("y", {"groups": "twon"}, "Did you mean 'town'"),
        ("y", {"keep": ["twon"]}, "Did you mean 'town'"),
        ("y", {"sample_weight": "town"}, "sample_weight must hold numbers"),
        ("y", {"sample_weight": "height"}, "sample_weight must be finite and >= 0"),
        ("y", {"cv": 1}, "cv must be an integer >= 2.*got 1"),
        ("y", {"cv": KFold(999)}, "cv could not split"),
        ("y", {"test_size": 20}, "test_size must be a fraction"),
        ("y", {"test": pd.DataFrame({"y": ["ant"]})}, "In the test frame.*'height'"),
        ("y", {"metric": "recall"}, "Set positive"),
        ("y", {"class_names": {"bea": "Bee"}}, "Did you mean 'bee'"),
        ("y", {"rivals": {"raw": LogisticRegression()}}, "rivals.'raw'. failed.*Pipeline"),
    ],
)
def test_invalid_option_error_states_cause_and_fix(mixed, target, options, message):
    with pytest.raises(NbmagicError, match=message):
        compare(mixed, target, **options)


def test_absent_variants_state_reason(mixed):
    result = compare(mixed[["height", "y"]], "y", cv=2)
    assert "two-valued" in result.absent["bernoulli"]
    with pytest.raises(NbmagicError, match="two-valued"):
        result.predict(mixed, "bernoulli")


def test_comparison_is_immutable(mixed):
    result, rows = compare(mixed, "y", cv=2), mixed.copy()
    leaderboard, proba = result.leaderboard, result.predict_proba(rows)
    edited = result.leaderboard
    edited.loc["baseline", "accuracy"] = 1.0
    result.models[result.best].fit(rows.drop(columns="y"), rows["town"])
    mixed.loc[:, "height"] = 0.0
    assert result.leaderboard.equals(leaderboard)
    assert result.predict_proba(rows).equals(proba)


@pytest.mark.parametrize("cost", [-5, None, "", "high", float("inf")])
def test_invalid_cost_names_its_cell(mixed, cost):
    classes = ["ant", "bee", "cat"]
    costs = pd.DataFrame([[0, 1, 1], [1, 0, cost], [1, 1, 0]], classes, classes)
    with pytest.raises(NbmagicError, match="row 'bee', column 'cat'"):
        compare(mixed, "y", costs=costs)
