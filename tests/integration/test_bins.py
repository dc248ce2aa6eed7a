import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import nbmagic
from nbmagic import MixedNB, MixedNBRegressor, NbmagicError


@pytest.fixture(scope="module")
def table():
    """Return features, and a score with a U shape in `a` and an interaction of `b` and `c`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(50, 10, (900, 3)), columns=[*"abc"])
    z_scores = (frame - 50) / 10
    score = z_scores["a"] ** 2 + z_scores["a"] + z_scores["b"] + z_scores["c"]
    score += 1.5 * np.sign(z_scores["b"] * z_scores["c"]) + rng.normal(size=900) / 2
    return frame, score


def fit_model(table, task, **options):
    frame, score = table
    if task == "regression":
        return MixedNBRegressor(**options).fit(frame, score).model_
    labels = {
        "binary": score > 1,
        "multiclass": np.digitize(score, [0, 2]),
        "multilabel": pd.DataFrame({"low": score > 0, "high": score > 2}).astype(int),
    }[task]
    positive = {"binary": True, "multiclass": 2, "multilabel": "high"}[task]
    return MixedNB(positive=positive, **options).fit(frame, labels).model_


def predict_last_output(model, rows):
    outcome = model.fitted_model.outcome
    if outcome.is_regression:
        return model.predict(rows, check=False).to_numpy()
    return model.predict_proba(rows, check=False).to_numpy()[:, outcome.positive]


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression"])
def test_max_bins_gives_few_round_large_bins(table, task, tmp_path):
    model, frame = fit_model(table, task, max_bins=4), table[0]
    lines = model.terms().dropna(subset="lower")
    assert set(lines["term"]) == set("abc")
    assert lines.groupby(["term", "class"] if "class" in lines else "term").size().max() <= 4
    assert (lines["upper"].round(1) == lines["upper"]).all()
    for line in lines.itertuples():
        assert frame[line.term].between(line.lower, line.upper, "left").mean() >= 0.05
    predictions = predict_last_output(model, frame)
    assert np.corrcoef(predictions, table[1])[0, 1] > 0.65
    loaded = nbmagic.load(model.save(tmp_path / "model.json"))
    assert_allclose(predict_last_output(loaded, frame), predictions)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("options", [{}, {"bins": {"a": [30, 40, 50, 60, 200]}, "max_pairs": 3}])
def test_monotone_holds_on_bins_against_a_u_shape(table, task, options):
    model = fit_model(table, task, max_bins=6, monotone={"a": 1}, **options)
    rows = pd.DataFrame({"a": np.linspace(0, 250, 300), "b": 45, "c": 55})
    changes = np.diff(predict_last_output(model, rows))
    assert changes.min() >= -1e-12
    assert changes.max() > 0


def test_max_pairs_selects_the_strongest_interaction(table):
    model = fit_model(table, "binary", max_bins=4, max_pairs=1)
    assert {x for x in model.terms()["term"] if "×" in x} in ({"b × c"}, {"c × b"})
    with pytest.raises(NbmagicError, match="max_pairs=0"):
        model.build_scorecard()


@pytest.mark.parametrize("variant", ["column_stacked", "joint", "gaussian", "stacked"])
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_bins_are_closed_on_the_left_and_constant_inside(table, variant, task):
    model = fit_model(table, task, variant=variant, bins={"a": [45, 60]}, max_pairs=0)
    rows = pd.DataFrame({"a": [-9, 44.99, 45, 59.99, 60, 999], "b": 45, "c": 55})
    is_step = abs(np.diff(predict_last_output(model, rows))) > 1e-12
    assert is_step.tolist() == [False, True, False, True, False]


def test_bins_learned_in_each_split_find_no_skill_in_noise():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 30))).assign(y=rng.integers(0, 2, 300))
    result = nbmagic.compare(frame, "y", max_bins=6, cv=2)
    assert result.best == "baseline"
    assert set(result.leaderboard.index) == {"baseline", "joint", "column_stacked"}
    assert result.leaderboard["roc_auc"].max() < 0.6


def test_dask_frame_gives_the_bins_of_pandas(table):
    frame = table[0].assign(y=table[1] > 1)
    scorecards = [
        MixedNB(max_bins=4, bins={"b": [50]}).fit(rows, "y").model_.build_scorecard()
        for rows in (frame, dd.from_pandas(frame, npartitions=3))
    ]
    pd.testing.assert_frame_equal(*scorecards)


def test_free_text_is_excluded_with_its_reason():
    books = nbmagic.datasets.make_books(200)
    frame = books[["description"]].assign(size=np.arange(200) % 37 / 3, y=np.arange(200) % 37 > 20)
    result = nbmagic.compare(frame, "y", max_bins=4, cv=2, keep=["size"])
    assert "max_bins" in result.columns.at["description", "reason"]


def test_date_edges_are_dates():
    days = pd.Series(pd.date_range("2024-01-01", periods=300))
    estimator = MixedNB(bins={"day": ["2024-06-01"]}, max_bins=3)
    model = estimator.fit(days.to_frame("day"), days >= "2024-06-01").model_
    assert model.build_scorecard()["upper"][1] == pd.Timestamp("2024-06-01")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_bins": 1}, "max_bins must"),
        ({"bins": [1, 2]}, "bins must be a dict"),
        ({"bins": {"a": [2, 1]}}, "increasing"),
        ({"bins": {"a": 5}}, "increasing"),
        ({"bins": {"a": [1, np.nan]}}, "increasing"),
        ({"bins": {"a": ["2024-01-01"]}}, "must be numbers"),
        ({"bins": {"z": [1]}}, "'z'"),
        ({"bins": {"town": [1]}}, "needs numbers or dates"),
        ({"max_bins": 3, "text": ["town"]}, "text does not apply"),
        ({"max_bins": 3, "variant": "stacked"}, "unavailable"),
    ],
)
def test_invalid_options_are_rejected(table, options, message):
    with pytest.raises(NbmagicError, match=message):
        MixedNB(**options).fit(table[0].assign(town=[*"xyz"] * 300), table[1] > 1)


def test_sparse_matrix_is_rejected():
    with pytest.raises(NbmagicError, match="sparse"):
        MixedNB(max_bins=3).fit(sparse.eye_array(30).tocsr(), np.arange(30) % 2)
