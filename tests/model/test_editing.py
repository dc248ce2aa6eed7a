import io

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import nbmagic
from nbmagic import MixedNB, MixedNBRegressor, NbmagicError
from nbmagic.datasets import make_books, make_customers


@pytest.fixture(scope="module")
def customers():
    return make_customers(600)[["contract", "months", "monthly_fee", "status"]]


@pytest.fixture(scope="module", params=[None, 5])
def model(request, customers):
    estimator = MixedNB(max_bins=request.param, max_pairs=0, priors={"churned": 0.4, "stayed": 0.6})
    return estimator.fit(customers, "status").model_


def predict_log_odds(model, rows):
    return logit(model.predict_proba(rows, check=False)["churned"])


def test_edit_moves_only_its_rows_and_survives_save_and_sql(model, customers, tmp_path):
    terms, before = model.terms(), predict_log_odds(model, customers)
    is_edited = terms["value"].isin(["monthly", None]) & (terms["class"] == "churned")
    terms.loc[is_edited, "contribution"] += 0.5
    edited = model.edit_terms(terms.sample(frac=1, random_state=0), reason="New prices")
    loaded = nbmagic.load(edited.save(tmp_path / "model.json"))
    expected = before + 0.5 + 0.5 * (customers["contract"] == "monthly")
    assert_allclose(predict_log_odds(loaded, customers), expected, atol=1e-9)
    scored = duckdb.sql(loaded.to_sql("customers")).df()
    assert_allclose(logit(scored.iloc[:, -3]), expected, atol=1e-9)
    assert_allclose(predict_log_odds(model, customers), before)
    (edit,) = loaded.fitted_model.metadata.edits
    assert edit.reason == "New prices"
    assert [(x.value, round(x.after - x.before, 9)) for x in edit.changes] == [
        ("", 0.5),
        ("monthly", 0.5),
    ]


def test_capped_curve_equals_its_lines(model, customers):
    terms = model.terms()
    is_months = terms["term"] == "months"
    terms.loc[is_months, "contribution"] = terms["contribution"].clip(-0.1, 0.1)
    edited = model.edit_terms(terms, "Cap")
    explained = edited.explain(customers).query("term == 'months' and `class` == 'churned'")
    lines = terms[is_months & (terms["class"] == "churned")].dropna(subset="lower")
    expected = lines["contribution"].iloc[
        lines["lower"].searchsorted(customers["months"], "right") - 1
    ]
    assert_allclose(explained["contribution"], expected, atol=1e-12)
    merged = edited.terms().query("term == 'months' and `class` == 'churned'")["contribution"]
    assert (merged.diff() != 0).all()


def test_dropped_term_is_not_required_and_edits_accumulate(model, customers):
    edited = model.edit_terms(model.terms().query("term != 'months'"), "First")
    edited = edited.edit_terms(edited.terms().query("term != 'contract'"), "Second")
    assert set(edited.explain(customers[["monthly_fee"]])["term"]) <= {"(base)", "monthly_fee"}
    assert [x.reason for x in edited.fitted_model.metadata.edits] == ["First", "Second"]


def test_csv_round_trip_changes_only_the_edited_line(model):
    terms = pd.read_csv(io.StringIO(model.terms().to_csv(index=False)))
    terms.loc[3, "contribution"] = 1
    assert len(model.edit_terms(terms, "Test").fitted_model.metadata.edits[0].changes) == 1


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("term", "other"),
        ("value", "other"),
        ("class", "x"),
        ("upper", 1e9),
        ("contribution", np.nan),
    ],
)
def test_mismatched_line_is_named(model, column, value):
    terms = model.terms()
    terms.loc[5, column] = value
    with pytest.raises(NbmagicError, match="Line 5 "):
        model.edit_terms(terms, "Test")


def test_partial_repeated_or_unchanged_table_is_rejected(model):
    terms = model.terms()
    for edited, reason, message in [
        (terms.query("`class` == 'churned'"), "Test", "lacks line 1"),
        (pd.concat([terms, terms[4:5]]), "Test", "Line 4 "),
        (terms.drop(columns="value"), "Test", "'value'"),
        (terms, "Test", "equals terms"),
        (terms[:-2], " ", "reason must"),
    ]:
        with pytest.raises(NbmagicError, match=message):
            model.edit_terms(edited, reason)


def test_dropped_word_affects_one_label_and_is_not_recorded():
    books = make_books(200)
    model = MixedNB("text").fit(books[["description"]], books["genres"]).model_
    terms = model.terms()
    line = terms.query("value == 'dragon'").iloc[1]
    edited = model.edit_terms(terms.drop(line.name), "Test")
    before, after = (
        logit(x.predict_proba({"description": "dragon"})).iloc[0] for x in (model, edited)
    )
    assert_allclose(
        before - after, line["contribution"] * (before.index == line["class"]), atol=1e-6
    )
    assert edited.fitted_model.metadata.edits[0].changes[0].value == "(hidden)"


@pytest.mark.parametrize("column", ["factor", "contribution"])
def test_multiplicative_regression_takes_either_column(column):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=400), "town": rng.choice([*"abc"], 400)})
    prices = np.exp(frame["size"] + (frame["town"] == "a") + rng.normal(size=400) / 10)
    model = MixedNBRegressor(max_pairs=0).fit(frame, prices).model_
    terms = model.terms()
    index, base = terms.index[terms["value"] == "a"][0], terms["factor"][0]
    factor = 2 * terms.at[index, "factor"]
    terms.loc[index, column] = factor if column == "factor" else base * (factor - 1)
    edited = model.edit_terms(terms, "Test")
    assert_allclose(edited.predict(frame) / model.predict(frame), 1 + (frame["town"] == "a"))
    with pytest.raises(NbmagicError, match="edit_terms"):
        edited.predict_interval(frame)
