"""Target columns: label types, missing labels and rare classes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from nbmagic import MixedNB, compare

pytestmark = pytest.mark.slow


def get_messages(result, code):
    return " ".join(result.findings.loc[result.findings["code"] == code, "message"])


def fit_predict_proba(frame, rows):
    return MixedNB("joint").fit(frame, "y").predict_proba(rows)


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([1, 2], "int64"),
        ([1, 2], "Int8"),
        ([1.0, 2.5], "float64"),
        (["no", "yes"], "string"),
        ([False, True], "bool"),
        ([False, True], "boolean"),
        (["low", "high"], pd.CategoricalDtype(["unused", "low", "high"], ordered=True)),
    ],
)
def test_predict_preserves_label_values_and_dtype(rng, labels, dtype):
    y_true = pd.Series(labels * 30, dtype=dtype, name="y")
    frame = pd.DataFrame({"x": rng.normal([0, 50] * 30), "y": y_true})
    pd.testing.assert_series_equal(compare(frame, "y", cv=2).predict(frame), y_true)


def test_rows_with_missing_labels_are_dropped_and_counted(mixed, clean_result, make_mixed):
    frame = pd.concat([make_mixed(12, seed=1).assign(y=[None, np.nan, "", "?"] * 3), mixed])
    result = compare(frame, "y", cv=2)
    pd.testing.assert_frame_equal(result.leaderboard, clean_result.leaderboard)
    assert "Dropped 12 of 252 rows" in result.findings["message"][0]


def test_singleton_class_is_reported_and_keeps_proba_aligned(mixed):
    mixed.loc[7, "y"] = "asp"
    result = compare(mixed, "y")
    assert result.findings["code"].tolist() == ["tiny_class"]
    assert "'asp'" in result.findings["message"][0]
    assert result.leaderboard.notna().all(axis=None)
    assert result.leaderboard.loc[result.best, "accuracy"] > 0.6
    for variant in result.models:
        proba = result.predict_proba(mixed, variant)
        assert proba.columns.tolist() == ["ant", "asp", "bee", "cat"]
        assert_allclose(proba.to_numpy().sum(axis=1), 1)
        assert proba.mean().idxmin() == "asp"


@pytest.mark.parametrize("convert_labels", [lambda y: y, pl.Series.to_numpy, pl.Series.to_list])
def test_fit_excludes_target_column_from_features(mixed, convert_labels):
    frame = pl.DataFrame(mixed.to_dict("list"))
    model = MixedNB("joint").fit(frame, convert_labels(frame["y"]))
    assert_allclose(model.predict_proba(mixed), fit_predict_proba(mixed, mixed))
    assert model.n_features_in_ == MixedNB("joint").fit(mixed, "y").n_features_in_ == 8
    assert "y" not in model.feature_names_in_


def test_class_names_string_keys_match_integer_classes(mixed):
    result = compare(
        mixed.assign(y=mixed["flag"]).drop(columns="flag"), "y", cv=2, class_names={"0": "Stayed"}
    )
    assert "Stayed”" in result.to_html()


def test_missing_token_in_target_is_reported_and_can_be_kept(mixed):
    mixed.loc[::8, "y"] = "?"
    assert "'?'" in (message := get_messages(compare(mixed, "y", cv=2), "missing_labels"))
    assert "categorical = ['y']" in message
    assert "?" in compare(mixed, "y", cv=2, categorical=["y"]).predict_proba(mixed)
    assert "?" in MixedNB("joint", categorical=["y"]).fit(mixed, mixed["y"]).classes_
