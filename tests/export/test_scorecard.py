import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

import nbmagic
from nbmagic import MixedNB, MixedNBRegressor, NbmagicError


@pytest.fixture(scope="module")
def loans():
    """Return rows with missing values, a sentinel, one outlier, dates and many categories."""
    rng, n_rows = np.random.default_rng(0), 1200
    frame = pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.5, n_rows).round(2),
            "age": rng.integers(18, 80, n_rows).astype(float),
            "purpose": rng.choice([f"use {x}" for x in "abcdefghijkl"], n_rows),
            "opened": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 900, n_rows), "D"),
        }
    )
    log_odds = 10 - np.log(frame["income"]) - frame["age"] / 40 + (frame["purpose"] < "use e")
    log_odds += (frame["opened"] > "2021-01-01") - 0.5 + 2 * (frame.index < 50)
    frame["status"] = np.where(rng.random(n_rows) < expit(log_odds), "bad", "good")
    frame.loc[:49, "age"], frame.loc[50:99, "age"], frame.loc[100, "income"] = -999, np.nan, 9e9
    return frame


@pytest.fixture(scope="module")
def model(loans):
    return MixedNB(max_bins=5, positive="bad").fit(loans, "status").model_


def add_points_by_hand(scorecard, rows):
    """Return the totals, and the number of rows on each line."""
    totals, row_counts = np.full(len(rows), scorecard["points"][0]), [len(rows)]
    for line in scorecard[1:].itertuples():
        name, _, part = line.column.removesuffix(")").partition(" (")
        values = rows[name]
        if part:
            values = values.dt.strftime("%B" if part == "month" else "%A")
        if pd.notna(line.lower):
            is_match = values.notna() & (values != -999)
            is_match &= True if line.lower == -np.inf else values >= line.lower
            is_match &= True if line.upper == np.inf else values < line.upper
        elif line.bin == "(missing)":
            is_match = values.isna()
        else:
            is_match = values.isin([-999] if line.bin == "-999" else line.bin.split(", "))
        totals += line.points * is_match.to_numpy()
        row_counts.append(is_match.sum())
    return totals, row_counts


@pytest.mark.parametrize(
    "options",
    [
        {"max_bins": 5},
        {"max_bins": 3, "variant": "joint", "balance": True},
        {"max_bins": 4, "monotone": {"age": -1}, "bins": {"income": [-5, 2e4, 3e4, 1e12]}},
        {"bins": {"income": [2e4], "age": [30, 60]}, "ignore": ["opened"], "max_pairs": 0},
    ],
)
def test_points_by_hand_equal_predict_points_and_match_log_odds(loans, options):
    model = MixedNB(positive="bad", **options).fit(loans, "status").model_
    scorecard, points = model.build_scorecard(500, 20, 40), model.predict_points(loans, 500, 20, 40)
    totals, row_counts = add_points_by_hand(scorecard, loans)
    assert_array_equal(points, totals)
    assert_array_equal(scorecard["row_count"], row_counts)
    log_odds_against = logit(model.predict_proba(loans)["good"])
    expected = 500 + 40 * (log_odds_against - np.log(20)) / np.log(2)
    assert abs(points - expected).max() <= scorecard["column"].nunique() / 2


def test_special_value_line_has_its_own_statistics(loans, model):
    line = model.build_scorecard().query("column == 'age' and bin == '-999'").iloc[0]
    is_bad = loans["status"] == "bad"
    bad, good = is_bad[:50].sum() / is_bad.sum(), (~is_bad[:50]).sum() / (~is_bad).sum()
    expected = is_bad[:50].mean(), np.log(good / bad), (good - bad) * np.log(good / bad)
    assert line[["event_rate", "woe", "iv"]].tolist() == pytest.approx(expected)


def test_unseen_category_scores_its_line(loans, model):
    points = model.build_scorecard().query("column == 'purpose'").set_index("bin")["points"]
    rows = loans.loc[[200, 200]].assign(purpose=["yacht", points.index[0].split(", ")[0]])
    difference = model.predict_points(rows, check=False).diff().iloc[1]
    assert difference == points.iloc[0] - points["(unseen)"]


def test_scorecard_survives_save_sql_and_dask(loans, model, tmp_path):
    loaded = nbmagic.load(model.save(tmp_path / "model.json"))
    pd.testing.assert_frame_equal(loaded.build_scorecard(), model.build_scorecard())
    lazy_points = loaded.predict_points(dd.from_pandas(loans, npartitions=2), pdo=30)
    assert_array_equal(lazy_points.compute(), model.predict_points(loans, pdo=30))
    scored = duckdb.sql(loaded.to_sql("loans")).df()
    assert_allclose(scored.iloc[:, -3:-1], model.predict_proba(loans), atol=1e-9)


def test_categorical_model_without_bins_has_points_but_no_rates(loans):
    model = MixedNB("categorical").fit(loans[["purpose"]], loans["status"]).model_
    scorecard = model.build_scorecard()
    assert_array_equal(model.predict_points(loans), add_points_by_hand(scorecard, loans)[0])
    assert scorecard["event_rate"][1:].isna().all()


@pytest.mark.parametrize(
    ("estimator", "target", "message"),
    [
        (MixedNB("joint"), "status", "max_bins=6"),
        (MixedNB("averaged"), "status", "max_bins=6"),
        (MixedNB("joint", max_bins=3), "purpose", "12 classes"),
        (MixedNBRegressor(max_bins=3), "income", "numeric"),
    ],
)
def test_other_models_are_rejected_with_the_option_to_set(loans, estimator, target, message):
    with pytest.raises(NbmagicError, match=message):
        estimator.fit(loans[101:500], target).model_.build_scorecard()


@pytest.mark.parametrize("scale", [{"pdo": 0}, {"base_odds": -1}, {"base_points": "600"}])
def test_invalid_scale_is_rejected(model, scale):
    with pytest.raises(NbmagicError, match=next(iter(scale))):
        model.build_scorecard(**scale)
