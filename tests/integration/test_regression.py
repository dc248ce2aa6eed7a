import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

import nbmagic
from nbmagic import NbmagicError, compare
from nbmagic.datasets import make_houses
from nbmagic.monitoring.performance import evaluate_model
from nbmagic.training.dask import sampling

HOUSES, NEW_HOUSES = make_houses(500), make_houses(600, random_state=1)


@pytest.fixture(scope="module")
def result():
    rivals = {"linear": "linear", "mean": DummyRegressor()}
    return compare(HOUSES, "price", cv=2, test=NEW_HOUSES, rivals=rivals)


def get_finding_columns(result, code):
    return result.findings.query("code == @code")["columns"].tolist()


def test_compare_infers_task_without_changing_options(result):
    assert (result.best, result.metric, result.options.task) == ("column_stacked", "rmse", None)
    assert get_finding_columns(result, "inferred_task") == [["price"]]
    assert isinstance(result.models["stacked"], nbmagic.MixedNBRegressor)


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("mae", metrics.mean_absolute_error),
        ("rmse", metrics.root_mean_squared_error),
        ("r2", metrics.r2_score),
    ],
)
def test_scores_match_scikit_learn(result, metric, score):
    scores = result.leaderboard.loc[result.best]
    assert scores[metric] == pytest.approx(
        score(HOUSES["price"], result.out_of_fold()["prediction"])
    )
    assert scores[f"{metric}_low"] < scores[metric] < scores[f"{metric}_high"]
    test_score = score(NEW_HOUSES["price"], result.predict(NEW_HOUSES))
    assert result.test_scores.loc[result.best, metric] == pytest.approx(test_score)


def test_rivals_are_scored_on_the_same_folds(result):
    rmse = result.leaderboard["rmse"]
    assert rmse["mean"] == pytest.approx(rmse["baseline"])
    assert rmse["linear"] < 0.7 * rmse["baseline"]


def test_out_of_fold_coverage_is_near_its_level(result):
    coverage = result.summary.interval_coverage["coverage"]
    np.testing.assert_allclose(coverage, coverage.index, atol=0.06)


def test_scores_by_gives_group_means(result):
    expected = HOUSES.groupby("garden")["price"].mean().to_dict()
    assert result.scores_by("garden")["mean_actual"].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("variant", ["baseline", "weighted", "column_stacked"])
def test_sql_and_file_match_predictions(result, variant, tmp_path):
    rows = NEW_HOUSES.head(50)
    expected = result.predict_interval(rows, 0.8, variant)
    expected["prediction"] = result.predict(rows, variant)
    model = nbmagic.load(result.save(tmp_path / "model.json", variant))
    np.testing.assert_allclose(model.predict(rows), expected["prediction"])
    connection = duckdb.connect()
    connection.register("houses", rows)
    scored = connection.sql(result.to_sql("houses", variant=variant, coverage=0.8)).df()
    np.testing.assert_allclose(scored[expected.columns], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("prices", "status"),
    [
        (NEW_HOUSES["price"], "stable"),
        (NEW_HOUSES["price"] * 1.15, "degraded"),
        (NEW_HOUSES["price"].to_numpy()[::-1], "no_skill"),
    ],
)
def test_evaluate_status(result, prices, status):
    rows = NEW_HOUSES.assign(price=prices)
    assert evaluate_model(result.summary.get_model(), rows, None).status == status


@pytest.mark.parametrize(
    ("method", "options"), [("predict_proba", {}), ("rank", {}), ("predict", {"min_accuracy": 0.9})]
)
def test_classification_method_is_rejected(result, method, options):
    with pytest.raises(NbmagicError, match="only to classes"):
        getattr(result, method)(NEW_HOUSES, **options)


def test_noise_target_selects_baseline():
    result = compare(HOUSES.assign(price=HOUSES["price"].to_numpy()[::-1])[:200], "price", cv=2)
    assert result.best == "baseline"
    assert result.summary.interval_coverage.loc[0.9, "coverage"] == pytest.approx(0.9, abs=0.06)


def test_compare_excludes_formula_and_sentinel(tmp_path):
    frame = HOUSES.assign(price_per_m2=HOUSES["price"] / HOUSES["area_m2"])
    frame.loc[:9, "price"] = -999
    result = compare(frame, "price", cv=2, monotone={"age_years": 1})
    assert get_finding_columns(result, "leak") == [["price_per_m2", "area_m2"]]
    assert result.columns.loc["price_per_m2", "family"] == "ignore"
    assert result.out_of_fold()["prediction"].isna().sum() == 10
    loaded = nbmagic.load(result.save(tmp_path / "model.json")).fitted_model
    assert evaluate_model(loaded, frame, None).labeled_rows.is_scored.sum() == len(frame) - 10


def test_compare_groups_repeated_subjects():
    rng, sellers = np.random.default_rng(0), np.arange(500) // 5
    prices = HOUSES["price"] * rng.lognormal(0, 0.4, 100)[sellers]
    result = compare(HOUSES.assign(seller_id=sellers, price=prices), "price", cv=2)
    assert get_finding_columns(result, "repeated_subjects") == [["seller_id"]]


def test_compare_orders_folds_under_drift():
    dates = pd.date_range("2020-01-01", periods=500)
    frame = HOUSES.assign(sale_date=dates, price=HOUSES["price"] * np.linspace(1, 2.5, 500))
    assert get_finding_columns(compare(frame, "price", cv=2), "time_order") == [["sale_date"]]


def test_dask_frame_is_sampled_and_predicted(monkeypatch):
    import dask.dataframe as dd

    monkeypatch.setattr(sampling, "MAX_SAMPLED_ROWS", 600)
    frame = make_houses(1_500)
    frame.loc[:29, "price"], frame.loc[30:39, "price"], frame.loc[40, "price"] = -999, np.nan, 1e9
    result = compare(dd.from_pandas(frame, npartitions=3), "price", cv=2)
    assert result.summary.row_counts.n_scored < 1_000
    assert {"missing_labels", "target_outliers"} <= set(result.findings["code"])
    y_pred = result.predict(dd.from_pandas(NEW_HOUSES, npartitions=2)).compute()
    assert metrics.r2_score(NEW_HOUSES["price"], y_pred) > 0.65


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"balance": True}, "only to classes"),
        ({"metric": "accuracy"}, "'mae', 'rmse' and 'r2'"),
        ({"rivals": {"mode": DummyClassifier()}, "cv": 2}, "must be a scikit-learn regressor"),
    ],
)
def test_classification_option_is_rejected(options, message):
    with pytest.raises(NbmagicError, match=message):
        compare(HOUSES[:60].assign(price=HOUSES["price"] + 0.5), "price", **options)


@pytest.mark.parametrize("options", [{"monotone": {"x": 1}}, {"max_bins": 4}])
def test_too_few_groups_for_the_only_variant_raises(rng, options):
    frame = pd.DataFrame({"x": rng.normal(size=200), "store": np.arange(200) % 10})
    frame["y"] = frame["x"] + rng.normal(size=200)
    with pytest.raises(
        NbmagicError, match=f"20 distinct rows or groups.*remove {next(iter(options))}"
    ):
        compare(frame, "y", groups="store", **options)
