"""Tests for target leakage detection."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from nbmagic import compare

pytestmark = pytest.mark.slow
LEAK_GENERATORS = {
    "a copy": lambda y, rng: y,
    "a copy with missing values": lambda y, rng: np.where(rng.random(len(y)) < 0.15, np.nan, y),
    "another name": lambda y, rng: np.where(y, "left", "stayed"),
    "finer statuses": lambda y, rng: np.where(y, rng.choice(["gone", "barred"], len(y)), "here"),
    "an amount": lambda y, rng: y * rng.uniform(1, 99, len(y)),
    "the number it was cut from": lambda y, rng: rng.random(len(y)) + y,
    "a number filled in afterwards": lambda y, rng: np.where(y, rng.normal(size=len(y)), np.nan),
    "a date filled in afterwards": lambda y, rng: pd.Series(
        pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=len(y)), "D")
    ).where(y),
    "a reason filled in afterwards": lambda y, rng: pd.Series(
        rng.choice(["price", "moved", "service"], len(y))
    ).where(y),
    "one of many reasons filled in afterwards": lambda y, rng: pd.Series(
        [f"r{x}" for x in rng.zipf(1.6, len(y))]
    ).where(y),
    "a remark written afterwards": lambda y, rng: pd.Series(
        [f"the customer left after {x} calls about bill {x * 7}" for x in range(len(y))]
    ).where(y),
}
N_ROWS = 1_000


@pytest.fixture
def churn_frame(make_mixed):
    frame = make_mixed(400, n_classes=2)
    return frame.assign(y=frame["y"] == "bee")


def replace_first(values, first_value):
    return pd.Series([first_value, *values[1:]])


def insert_missing(values, rng, missing_fraction=0.02):
    return np.where(rng.random(len(values)) < missing_fraction, np.nan, values)


def make_notes(y, rng, words_by_class):
    words = rng.choice([f"word{a}{b}" for a in "abcdefgh" for b in "klmnop"], (len(y), 8))
    return [
        " ".join([*row, rng.choice(words_by_class[x])]) for row, x in zip(words, y, strict=True)
    ]


NEAR_CERTAIN_LEAK_GENERATORS = {
    "a copy with one wrong value": (2, lambda y, rng: replace_first(y, 1 - y[0])),
    "a copy with one misspelling": (
        2,
        lambda y, rng: replace_first(np.array(["no", "yes"])[y], "yse"),
    ),
    "a reason seen once": (
        2,
        lambda y, rng: replace_first([f"r{x}{rng.integers(3)}" for x in y], "odd"),
    ),
    "twenty reasons": (2, lambda y, rng: [f"why {x} {rng.integers(10)}" for x in y]),
    "a price with missing values": (
        2,
        lambda y, rng: insert_missing(200 * (y + rng.random(len(y))), rng),
    ),
    "a price with one error": (
        3,
        lambda y, rng: replace_first(y + rng.random(len(y)), (y[0] + 1.5) % 3),
    ),
    "filled for one class of three": (
        3,
        lambda y, rng: np.where(y == 1, rng.random(len(y)), np.nan),
    ),
    "flagged for one class of three": (3, lambda y, rng: np.where(y == 1, "x", None)),
    "mostly filled for one class": (
        2,
        lambda y, rng: insert_missing(np.where(y, rng.random(len(y)), np.nan), rng, 0.3),
    ),
    "empty for one class of three": (
        3,
        lambda y, rng: np.where(y == 1, np.nan, rng.random(len(y))),
    ),
    "a word": (2, lambda y, rng: make_notes(y, rng, [["thanks", "hello"], ["cancelled"]])),
}


@pytest.mark.parametrize("case", LEAK_GENERATORS)
def test_compare_excludes_leak_and_reports_it_first(
    list_findings, compare_clean_frame, churn_frame, rng, case
):
    frame = churn_frame.assign(
        id=churn_frame.index, after=LEAK_GENERATORS[case](churn_frame["y"].to_numpy(), rng)
    )
    result = compare(frame, "y", cv=2)
    assert list_findings(result) == [("leak", ["after"]), ("identifier", ["id"])]
    assert "keep = ['after']" in result.findings["message"][0]
    assert result.leaderboard.equals(compare_clean_frame(churn_frame).leaderboard)


def test_compare_uses_and_reports_kept_or_only_leak(list_findings, churn_frame):
    frame = churn_frame.assign(after=churn_frame["y"])
    for result in (compare(frame, "y", keep=["after"]), compare(frame[["after", "y"]], "y")):
        assert list_findings(result) == [("leak", ["after"])]
        assert result.leaderboard.loc[result.best, "accuracy"] == 1


def test_compare_excludes_leak_of_one_multilabel_column(list_findings, churn_frame):
    frame = churn_frame.assign(after=churn_frame["y"], other=churn_frame.pop("flag"))
    assert list_findings(compare(frame, ["y", "other"], cv=2)) == [("leak", ["after"])]


def test_top_labels_does_not_create_false_leak(list_findings, rng):
    is_show = rng.random(600) < 0.5
    genres = np.where(
        is_show,
        rng.choice(["soap", "quiz", "news"], 600, p=[0.7, 0.15, 0.15]),
        rng.choice(["drama", "comedy"], 600),
    )
    frame = pd.DataFrame({"show": is_show, "x": rng.normal(size=600), "y": [[x] for x in genres]})
    assert list_findings(compare(frame, "y", cv=2, top_labels=3)) == [("dropped_labels", ["y"])]
    leaking_frame = frame.assign(soap=genres == "soap").drop(columns="show")
    assert list_findings(compare(leaking_frame, "y", cv=2, top_labels=3))[0] == ("leak", ["soap"])


def test_compare_retains_strong_legitimate_columns(list_findings, churn_frame, rng):
    iris = load_iris(as_frame=True).frame
    for frame in (iris, iris[iris["target"] < 2]):
        result = compare(frame, "target", cv=2)
        assert result.summary.diagnostics.leaks == ()
        assert "ignore" not in set(result.columns["family"])
    near_copy_frame = churn_frame.assign(test=churn_frame["y"] ^ (churn_frame.index % 50 == 0))
    assert list_findings(compare(near_copy_frame, "y", cv=2)) == [("rests_on", ["test"])]
    imbalanced_frame = churn_frame.assign(
        y=churn_frame.index % 50 == 0, mostly_zero=churn_frame.index % 100 == 0
    )
    assert list_findings(compare(imbalanced_frame, "y", cv=2)) == [("imbalance", ["y"])]


@pytest.mark.parametrize("case", NEAR_CERTAIN_LEAK_GENERATORS)
def test_near_certain_leak_is_excluded(make_leak_free_frame, rng, case):
    n_classes, generate_leak = NEAR_CERTAIN_LEAK_GENERATORS[case]
    y = rng.integers(n_classes, size=N_ROWS)
    result = compare(make_leak_free_frame(rng, y).assign(after=generate_leak(y, rng)), "y", cv=2)
    assert result.findings.loc[0, ["code", "columns"]].tolist() == ["leak", ["after"]]
    assert result.columns.loc["after", "family"] == "ignore"


def test_equality_leak_excludes_likelier_column(make_leak_free_frame, rng):
    y, billed = rng.integers(2, size=N_ROWS), rng.lognormal(5, 1, N_ROWS).round(2)
    paid = np.where(y, billed, (billed * rng.uniform(0.3, 0.98, N_ROWS)).round(2))
    frame = make_leak_free_frame(rng, y).assign(paid=paid, billed=billed)
    result = compare(frame, "y", cv=2)
    assert result.findings.loc[0, ["code", "columns"]].tolist() == ["leak", ["paid", "billed"]]
    assert result.columns.loc[["paid", "billed"], "family"].tolist() == ["ignore", "gaussian"]
    assert compare(frame, "y", cv=2, keep=["paid"]).summary.diagnostics.leaks[0].is_kept


def test_partially_present_columns_are_missingness_leaks(make_leak_free_frame, rng):
    y, half = rng.integers(2, size=(2, 600))
    partial_columns = {x: np.where(y & (half == x), rng.random(600), np.nan) for x in (0, 1)}
    finding = compare(
        make_leak_free_frame(rng, y).assign(p=partial_columns[0], q=partial_columns[1]), "y", cv=2
    ).findings.iloc[0]
    assert finding["message"].startswith("'p' and 'q' are each present, or missing, for one class")
    flag_frame = make_leak_free_frame(rng, y).assign(rash=np.where(y & half, "x", None))
    # Same result as for a 0/1 encoding.
    assert compare(flag_frame, "y", cv=2).summary.diagnostics.leaks == ()


def test_inapplicable_column_is_not_multilabel_leak(rng):
    series, drama = rng.random((2, 600)) < [[0.3], [0.5]]
    frame = pd.DataFrame({"minutes": np.where(series, np.nan, rng.normal(size=600))})
    frame = frame.assign(x=rng.normal(size=600), tv_drama=series & drama, funny=~drama)
    assert compare(frame, ["tv_drama", "funny"], cv=2).summary.diagnostics.leaks == ()


def test_kept_leak_is_listed_before_excluded_leak(make_leak_free_frame, rng):
    y = rng.integers(2, size=300)
    result = compare(
        make_leak_free_frame(rng, y).assign(one=y, two=y + rng.random(300)), "y", cv=2, keep=["two"]
    )
    assert result.findings["columns"].tolist() == [["two"], ["one"]]


@pytest.mark.parametrize(
    ("name", "target", "expected_columns"),
    [
        ("mobile_price", "price_range", ["ram"]),
        ("mushroom", "type", None),
        ("penguins", "species", None),
    ],
)
def test_leak_free_real_tables_have_no_exclusions(real_table, name, target, expected_columns):
    diagnostics = compare(real_table(name), target, cv=2).summary.diagnostics
    assert (diagnostics.leaks, diagnostics.group_check, diagnostics.time_check) == ((), None, None)
    assert expected_columns == (
        diagnostics.dominant_features and list(diagnostics.dominant_features.columns)
    )


@pytest.mark.parametrize(
    ("case", "n_rows"),
    [
        ("another name", 24),
        ("a number filled in afterwards", 24),
        ("the number it was cut from", 120),
        ("an amount", 120),
    ],
)
def test_leak_is_excluded_from_small_table(make_leak_free_frame, rng, case, n_rows):
    y = rng.permutation(n_rows) % 2 == 0
    frame = make_leak_free_frame(rng, y).assign(after=LEAK_GENERATORS[case](y, rng))
    (leak,) = compare(frame, "y", cv=2).summary.diagnostics.leaks
    assert leak.excluded_columns == ("after",)


def test_chance_separation_in_small_wide_table_is_not_leak(rng):
    frame = pd.DataFrame(rng.integers(2, size=(10, 300))).assign(y=np.arange(10) % 2)
    assert compare(frame.assign(matching=frame["y"]), "y", cv=2).summary.diagnostics.leaks == ()


def test_leak_is_excluded_with_few_groups(make_leak_free_frame, rng):
    y = rng.integers(2, size=200)
    frame = make_leak_free_frame(rng, y).assign(after=y, site=np.arange(200) % 6)
    (leak,) = compare(frame, "y", cv=2, groups="site").summary.diagnostics.leaks
    assert leak.excluded_columns == ("after",)
