"""Categorical, binary and multi-select columns."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nbmagic import MixedNB, compare

pytestmark = pytest.mark.slow


def fit_predict_proba(frame, rows):
    return MixedNB("joint").fit(frame, "y").predict_proba(rows)


def fit_estimator(frame, variant="column_stacked", **options):
    return MixedNB(variant, **options).fit(frame.drop(columns="y"), frame["y"])


def test_multi_select_matches_indicator_columns(rng):
    choices = np.array(["Email", "Chat", "App", "Phone", "Post", "Shop", "Fax", "Web"])
    indicators = rng.random((600, 8)) < 0.4
    indicators[~indicators.any(axis=1), 0] = True
    labels = rng.logistic(indicators @ [3, -3, 2, -2, 1, -1, 0, 0]) > 0
    multi_select_frame = pd.DataFrame(
        {"x": [", ".join(choices[row]) for row in indicators], "y": labels}
    )
    indicator_frame = pd.DataFrame(indicators, columns=choices).assign(y=labels)
    assert_allclose(
        fit_predict_proba(multi_select_frame, multi_select_frame),
        fit_predict_proba(indicator_frame, indicator_frame),
    )
    assert "set of answers" in compare(multi_select_frame, "y", cv=2).to_html()


def test_case_and_unicode_variants_merge_in_features_and_target(mixed, assert_equivalent):
    towns = mixed["town"].replace("Graz", "Besançon")
    reformatted = towns.copy()
    reformatted[::5] = towns[::5].map(lambda x: unicodedata.normalize("NFD", f" {x.upper()}\t"))
    assert assert_equivalent("town", towns, reformatted) == {"spellings": ["town"]}
    labels = mixed["y"].mask(mixed.index % 6 == 0, mixed["y"].str.title() + "\t")
    assert assert_equivalent("y", mixed["y"], labels) == {"spellings": ["y"]}
    assert fit_estimator(mixed.assign(y=labels)).classes_.tolist() == ["ant", "bee", "cat"]


def test_trailing_period_is_normalized(mixed, assert_equivalent):
    with_period = mixed["member"].mask(mixed.index == 3, mixed["member"] + ".")
    assert assert_equivalent("member", mixed["member"], with_period) == {"spellings": ["member"]}
    model = fit_estimator(mixed)
    assert model.score(mixed, mixed["y"] + ".") == model.score(mixed, mixed["y"])


def test_case_sensitive_codes_stay_distinct(mixed, assert_equivalent):
    grades = mixed["town"].map({"Oslo": "a", "Lima": "A", "Pune": "b", "Graz": "B"})
    assert assert_equivalent("town", mixed["town"], grades, atol=1e-4) == {"letter_case": ["town"]}


@pytest.mark.parametrize(
    "reformat",
    [
        lambda x: x + 1,
        lambda x: x.map({0: "no", 1: "yes"}),
        lambda x: x.astype(bool),
        lambda x: x.astype("boolean"),
    ],
)
def test_binary_encodings_are_equivalent(mixed, assert_equivalent, reformat):
    assert not assert_equivalent("flag", mixed["flag"], reformat(mixed["flag"]))


def test_boolean_column_accepts_integers_at_predict(mixed):
    boolean_frame = mixed.assign(flag=mixed["flag"].astype(bool))
    assert_allclose(
        fit_estimator(boolean_frame).predict_proba(mixed), fit_estimator(mixed).predict_proba(mixed)
    )


@pytest.mark.parametrize(
    "reformat", [lambda x: x.astype("category"), lambda x: x.map("{:04}".format)]
)
def test_numeric_codes_are_categorical(mixed, assert_equivalent, reformat):
    codes = mixed["town"].map({"Graz": 3, "Lima": 17, "Oslo": 20, "Pune": 950})
    assert not assert_equivalent("town", mixed["town"], reformat(codes))


def test_mixed_types_are_categorical_and_nested_values_are_excluded(mixed):
    frame = mixed.assign(
        both=mixed["town"].map({"Oslo": 1, "Lima": 2.5, "Pune": "many", "Graz": "few"}),
        lists=[[x, x + 1] for x in mixed["height"]],
        dicts=[{"k": x} for x in mixed["height"]],
    )
    result = compare(frame.drop(columns="town"), "y", cv=2)
    assert result.columns["family"][-3:].tolist() == ["categorical", "ignore", "ignore"]
    assert result.findings[["code", "columns"]].values.tolist() == [
        ["unusable", ["lists", "dicts"]]
    ]


@pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")
def test_unseen_category_contributes_zero_and_is_batch_invariant(mixed):
    rows = mixed.head(40).assign(town=["Atlantis", "Oslo"] * 20)
    result = compare(mixed, "y", cv=2)
    for variant in ("categorical", "joint", "column_stacked"):
        terms = result.explain(rows.head(1), variant)
        assert_allclose(terms.loc[terms["term"] == "town", "contribution"], [0] * 3, atol=1e-9)
    for variant in result.models:
        single_row_proba = [result.predict_proba(rows.iloc[row], variant) for row in (0, 1)]
        assert_allclose(
            pd.concat(single_row_proba), result.predict_proba(rows, variant)[:2], atol=1e-9
        )


def test_singleton_category_has_bounded_contribution(mixed):
    mixed.loc[0, "town"] = "Atlantis"
    for variant in ("categorical", "joint", "column_stacked"):
        terms = fit_estimator(mixed, variant).explain(mixed.head(1))
        assert np.ptp(terms.loc[terms["term"] == "town", "contribution"]) < np.log(20)
