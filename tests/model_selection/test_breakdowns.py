"""Tests for `out_of_fold`, `gains` and `scores_by`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from nbmagic import NbmagicError, compare
from nbmagic.datasets import make_customers


@pytest.fixture(scope="module")
def frame():
    frame = make_customers(1_010).set_index("customer_id")
    frame.iloc[:10, -1] = None
    frame["agent"] = np.where(np.arange(1_010) % 200 == 20, np.arange(1_010).astype(str), "desk")
    frame.loc[frame.index[30:60], "region"] = None
    return frame


@pytest.fixture(scope="module")
def result(frame):
    return compare(frame, "status", cv=2, ignore=["agent"], by=["region"])


@pytest.fixture(scope="module")
def scored_frame(frame, result):
    joined = frame.assign(proba=result.out_of_fold()["churned"]).dropna(subset="proba")
    return joined.assign(churned=joined["status"] == "churned", y_pred=joined["proba"] > 0.5)


def test_out_of_fold_keeps_index_and_matches_leaderboard(frame, result, scored_frame):
    proba = result.out_of_fold()
    assert proba.index.equals(frame.index)
    assert proba["churned"].isna().equals(frame["status"].isna().rename("churned"))
    loss = metrics.log_loss(scored_frame["churned"], scored_frame["proba"])
    assert loss == pytest.approx(result.leaderboard.loc[result.best, "log_loss"])
    assert result.out_of_fold("baseline")["churned"].std() < 0.01


@pytest.mark.parametrize("fraction", [0.05, 0.2, 0.73, 1.0])
def test_gains_match_pandas(result, scored_frame, fraction):
    top = scored_frame.nlargest(round(fraction * len(scored_frame)), "proba")
    precision = top["churned"].mean()
    recall, lift = (
        top["churned"].sum() / scored_frame["churned"].sum(),
        precision / scored_frame["churned"].mean(),
    )
    assert_allclose(result.gains().loc[fraction], [recall, precision, lift, top["proba"].min()])


def test_baseline_lift_is_one(result):
    assert_allclose(result.gains("baseline")["lift"], 1)


@pytest.mark.parametrize("column", ["contract", "region"])
def test_scores_by_matches_pandas(result, scored_frame, column):
    scores = result.scores_by(column)
    groups = scored_frame.groupby(scored_frame[column].fillna("(missing)"))
    assert set(scores.index) == set(groups.groups)
    for value, rows in groups:
        expected = {
            "rows": len(rows),
            "accuracy": (rows["churned"] == rows["y_pred"]).mean(),
            "recall": rows["y_pred"][rows["churned"]].mean(),
            "roc_auc": metrics.roc_auc_score(rows["churned"], rows["proba"]),
            "log_loss": metrics.log_loss(rows["churned"], rows["proba"]),
            "predicted_positive": rows["y_pred"].mean(),
        }
        assert scores.loc[value, list(expected)].to_dict() == pytest.approx(expected)
    assert (scores["accuracy_low"] < scores["accuracy"]).all()


def test_scores_by_pools_small_groups_and_bins_numbers(result, scored_frame):
    assert result.scores_by("agent")["rows"].to_dict() == {"desk": 995, "(other)": 5}
    bin_scores = result.scores_by("monthly_fee")
    first_edge = float(bin_scores.index[0].removeprefix("under "))
    assert (len(bin_scores), bin_scores["rows"].iloc[0]) == (
        5,
        (scored_frame["monthly_fee"] < first_edge).sum(),
    )
    with pytest.raises(NbmagicError, match="Did you mean 'region'"):
        result.scores_by("regoin")


def test_scores_by_requires_five_clusters_per_group(rng):
    person = np.arange(400) // 8
    frame = pd.DataFrame({"person": person, "x": rng.normal(size=400)})
    frame = frame.assign(
        ward=np.where(person < 4, "small", "large"), y=frame["x"] > rng.normal(size=400)
    )
    scores = compare(frame, "y", cv=2, groups="person").scores_by("ward")
    assert scores["rows"].to_dict() == {"large": 368}


def test_pickle_preserves_scores_of_by_columns(result):
    restored = pickle.loads(pickle.dumps(result))
    assert restored.scores_by("region").equals(result.scores_by("region"))
    assert restored.gains().equals(result.gains())
    with pytest.raises(NbmagicError, match="requires the training data"):
        restored.scores_by("contract")
