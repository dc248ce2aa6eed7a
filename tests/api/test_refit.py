import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

import nbmagic
from nbmagic import MixedNB, NbmagicError, compare

FORMAT_1_FILE = Path(__file__).parents[1] / "export/samples/v1/column_stacked.model.json"


def make_loans(seed=0, offset=-1, n_rows=200):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["debt", "age"])
    is_late = 2 * frame["debt"] + offset + rng.logistic(size=n_rows) > 0
    return frame.assign(outcome=np.where(is_late, "amber", "green"))


@pytest.fixture
def save_and_load(tmp_path):
    return lambda model: nbmagic.load(model.save(tmp_path / "model.json"))


@pytest.fixture(scope="module")
def result():
    return compare(make_loans().assign(notes=0.5), "outcome", cv=2, ignore=["notes"], hide=["age"])


def test_refit_equals_compare_with_the_same_options(save_and_load):
    classes = ["amber", "green"]
    costs = pd.DataFrame([[0, 4.0], [1, 0]], classes, classes)
    options = {"cv": 2, "costs": costs, "monotone": {"debt": np.int64(1)}, "alpha": 1.0}
    options |= {"groups": False, "language": None, "rivals": ["logistic"], "title": "Loans"}
    model, rows = save_and_load(compare(make_loans(), "outcome", **options)), make_loans(1)
    refitted, expected = model.refit(rows), compare(rows, "outcome", **options)
    pd.testing.assert_frame_equal(refitted.leaderboard, expected.leaderboard)
    assert refitted.options.get_non_defaults().keys() == options.keys()
    assert model.training_run.library_version == nbmagic.__version__


def test_refit_ignores_new_columns_unless_an_option_names_them(result):
    rows = make_loans(1).assign(gender=["f", "m"] * 100, region=["n", "n", "s", "s"] * 50)
    options = result.refit(rows, categorical=["region"]).options
    assert (options.ignore, options.hide) == (("notes", "gender"), ("age",))
    assert "notes" not in rows


def test_refit_keeps_an_ignored_time_column_ignored():
    rows = make_loans().assign(opened=pd.date_range("2024-01-01", periods=200))
    result = compare(rows, "outcome", cv=2, time="opened", ignore=["opened"])
    assert result.refit(rows).options.ignore == ("opened",)


def test_refit_keeps_the_positive_class_when_it_becomes_the_majority(result):
    outcome = result.refit(make_loans(1, offset=2)).summary.outcome
    assert outcome.classes[outcome.positive] == "amber"


def test_refit_accepts_dask_and_another_target_name(result):
    rows = make_loans(1).rename(columns={"outcome": "label"})
    partitioned = pytest.importorskip("dask.dataframe").from_pandas(rows, npartitions=2)
    assert result.refit(partitioned, target="label").summary.row_counts.n_labeled == len(rows)


def test_refit_requires_the_options_that_a_file_cannot_store(save_and_load):
    rows, unstored = make_loans(), {"cv": KFold(2), "rivals": {"nb": GaussianNB()}}
    result = compare(rows, "outcome", test=make_loans(2), **unstored)
    model = save_and_load(result)
    with pytest.raises(NbmagicError, match=r"refit\(rows, cv=5, test=None, rivals=None\)"):
        model.refit(rows)
    assert model.refit(rows, cv=2, test=None, rivals=None).test_scores is None
    with pytest.raises(NbmagicError, match=r"refit\(rows, test=None\)"):
        result.refit(rows)
    assert "nb" in result.refit(rows, test=None).leaderboard.index


def test_refit_of_format_1_requires_the_target_or_options():
    model, rows = nbmagic.load(FORMAT_1_FILE), make_loans().rename(columns={"outcome": "y"})
    with pytest.raises(NbmagicError, match=r"target='y', positive=True, threshold=0.3\)"):
        model.refit(rows)
    assert model.refit(rows, cv=2).summary.target == "y"


def test_refit_of_an_estimator_uses_its_parameters(save_and_load):
    rows = make_loans()
    estimator = MixedNB("joint", alpha=2, families={"age": "ignore"})
    model = save_and_load(estimator.fit(rows, "outcome", sample_weight=np.ones(200)).model_)
    with pytest.raises(NbmagicError, match="sample_weight=None"):
        model.refit(rows)
    options = model.refit(rows, sample_weight=None, cv=2).options
    assert (options.alpha, options.ignore) == (2, ("age",))


def test_refit_of_a_regression_stays_a_regression(save_and_load):
    rows = make_loans().drop(columns="outcome").eval("price = 10 * debt + age")
    model = save_and_load(compare(rows, "price", cv=2))
    assert model.refit(rows.assign(price=np.sign(rows["debt"] + rows["age"]))).metric == "rmse"


@pytest.mark.parametrize(("hide", "expected"), [([], ["2024-01", "2024-07"]), (["opened"], None)])
def test_file_records_the_training_period_unless_hidden(tmp_path, hide, expected):
    rows = make_loans().assign(opened=pd.date_range("2024-01-01", periods=200))
    result = compare(rows, "outcome", cv=2, time="opened", hide=hide)
    path = result.save(tmp_path / "model.json")
    assert json.loads(path.read_text())["model"]["record"]["training_run"]["period"] == expected
