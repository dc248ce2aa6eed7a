import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic import MixedNB, NbmagicError, ShiftWarning

BROKEN_COLUMNS = {
    "tenure": (lambda x: x.astype(int).astype(str) + " months", r"months'.*numbers from 0 to \d+"),
    "gender": (lambda x: x.str[0], "not seen in training, such as '[MF]'.*had '(Fem|M)ale' and"),
    "flag": (lambda x: x.map({0: "off", 1: "on"}), "such as 'o(n|ff)'"),
    "joined": (lambda x: x.astype("int64"), "cannot be parsed as dates.*dates from 2021"),
    "extras": (lambda x: x.str.replace(r"\w+", "Radio", regex=True), "multi-select lists"),
}
SUSPECT_COLUMNS = [
    ("tenure", lambda x: x * 30, "far outside"),
    ("charge", lambda x: x / 25, "far outside"),
    ("visits", lambda x: x * 100, "far outside"),
    ("usage", lambda x: x / 100, "fractions of 1"),
    ("tenure", lambda x: x.mask(x.index % 7 == 0, -999), "far outside.*-999"),
    ("usage", lambda x: x.mask(x.index % 10 == 0, 9999), "far outside.*9999"),
    ("flag", lambda x: x.mask(x.index % 7 == 0, -999), "not seen.*-999"),
    ("visits", lambda x: x.mask(x.index % 7 == 0, -1), "cannot be parsed.*-1"),
    ("tenure", lambda x: x.astype(str).mask(x.index % 7 == 0, "ERR"), "cannot be parsed.*ERR"),
    ("tenure", lambda x: x * np.nan, "are missing"),
    ("gender", lambda x: x.str[:0], "are missing"),
    ("city", lambda x: x.replace("Köln", "Cologne").fillna("Cologne"), "not seen"),
    ("joined", lambda x: x - pd.DateOffset(years=51), "far outside"),
]


@pytest.fixture(scope="module")
def model(comparison):
    """The model before pruning, which reads every column."""
    return nbmagic.Model(comparison.summary.get_model("column_stacked"))


@pytest.mark.parametrize("column", BROKEN_COLUMNS)
def test_predict_rejects_broken_column(model, new_rows, column):
    corrupt, message = BROKEN_COLUMNS[column]
    rows = new_rows.head(50).assign(**{column: corrupt(new_rows[column])})
    for method in (model.predict, model.predict_proba, model.rank):
        with pytest.raises(NbmagicError, match=f"In column '{column}'.*{message}"):
            method(rows)
        assert len(method(rows, check=False)) == 50
    verdicts = model.check(rows)["verdict"]
    assert verdicts[verdicts != "ok"].to_dict() == {column: "broken"}


@pytest.mark.parametrize(("column", "corrupt", "message"), SUSPECT_COLUMNS)
def test_predict_warns_at_caller_for_suspect_column(model, new_rows, column, corrupt, message):
    rows = new_rows.head(50).assign(**{column: corrupt(new_rows[column])})
    with pytest.warns(ShiftWarning, match=f"'{column}'.*{message}") as caught:
        model.predict(rows)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.check(rows).at[column, "verdict"] == "shifted"


def test_check_reports_value_rates(model, new_rows):
    rows = new_rows.head(100).assign(
        tenure=pd.Series([20] * 90 + [None, "n/a", "?!"] * 2 + [500] * 4)
    )
    rows["gender"] = ["male"] * 40 + ["Female"] * 55 + ["other"] * 3 + [""] * 2
    check = model.check(rows)
    assert check.columns.tolist() == [
        "missing",
        "unreadable",
        "unseen",
        "outside",
        "shift",
        "verdict",
    ]
    assert check.loc["tenure"].tolist()[:4] == [0.04, 0.02, 0, 0.04]
    assert check.loc["gender"].tolist()[:4] == [0.02, 0, 0.03, 0]
    assert "account" not in check.index


def test_estimator_warns_for_broken_column(new_rows):
    estimator = MixedNB("joint").fit(new_rows, "left")
    for method in (estimator.predict, estimator.predict_proba):
        with pytest.warns(ShiftWarning, match="gender"):
            assert len(method(new_rows.assign(gender="M"))) == len(new_rows)


def test_comparison_validates_rows(comparison, new_rows):
    new_rows["gender"] = "M"
    with pytest.raises(NbmagicError, match="gender"):
        comparison.predict(new_rows)
    assert len(comparison.predict_proba(new_rows, "joint", check=False)) == len(new_rows)
    assert comparison.check(new_rows).at["gender", "verdict"] == "broken"


@pytest.mark.slow
def test_dask_frame_is_validated_on_compute(model, new_rows):
    import dask.dataframe as dd

    rows = dd.from_pandas(new_rows.assign(gender="M"), npartitions=2)
    lazy = model.predict(rows)
    with pytest.raises(NbmagicError, match="gender"):
        lazy.compute(scheduler="sync")
    assert len(model.predict(rows, check=False).compute(scheduler="sync")) == len(new_rows)
    assert model.check(rows).at["gender", "unseen"] == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")
@pytest.mark.parametrize("n_partitions", [10, 20])
def test_dask_partition_of_new_category_is_scored_like_pandas(model, new_rows, n_partitions):
    import dask.dataframe as dd

    rows = new_rows.assign(gender=new_rows["gender"].mask(new_rows.index < 30, "Other"))
    proba = model.predict_proba(dd.from_pandas(rows, npartitions=n_partitions))
    np.testing.assert_allclose(proba.compute(scheduler="sync"), model.predict_proba(rows))


@pytest.mark.slow
def test_compare_reports_test_frame_issues_as_findings(make_mixed):
    test = make_mixed(seed=1)
    test = test.assign(town=test["town"].str[:2], height=test["height"] + 3)
    result = nbmagic.compare(make_mixed(), "y", test=test, cv=2)
    columns = result.findings.set_index("code")["columns"]
    assert (columns["test_broken"], columns["test_shifted"]) == (["town"], ["height"])
