"""Missing values, missing-value tokens and sentinels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nbmagic import MixedNB, compare

pytestmark = pytest.mark.slow


def get_messages(result, code):
    return " ".join(result.findings.loc[result.findings["code"] == code, "message"])


def replace_every_nth(column, value, step=7):
    return pd.Series([x if row % step else value for row, x in enumerate(column)], dtype=object)


def fit_estimator(frame, variant="column_stacked", **options):
    return MixedNB(variant, **options).fit(frame.drop(columns="y"), frame["y"])


def test_sentinel_does_not_distort_gaussian_variant(rng):
    labels = rng.integers(2, size=1000)
    frame = pd.DataFrame({"x": rng.normal(50 + 13 * labels, 10), "y": labels})
    frame.loc[::10, "x"] = -999
    result = compare(frame, "y", cv=2)
    assert result.leaderboard.loc["gaussian", "accuracy"] > 0.69
    assert "100 values in 'x' ('-999')" in get_messages(result, "placeholders")
    assert "-999" in result.to_html()


def test_rare_quoted_value_is_redacted_in_report(mixed):
    frame = mixed.astype({"height": object})
    frame.loc[5, "height"] = "amputee"
    result = compare(frame, "y", cv=2)
    assert "'amputee'" in get_messages(result, "missing_markers")
    assert "amputee" not in result.to_html()


@pytest.mark.parametrize("missing_value", [None, pd.NA, pd.NaT, np.inf, -np.inf])
def test_null_and_infinite_values_are_missing(mixed, assert_equivalent, missing_value):
    clean = replace_every_nth(mixed["height"], np.nan).astype(float)
    assert not assert_equivalent("height", clean, replace_every_nth(mixed["height"], missing_value))


@pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")
@pytest.mark.parametrize("missing_value", [None, np.nan, pd.NA, np.inf])
def test_missing_value_unseen_in_training_is_ignored(mixed, missing_value):
    for variant, name in [("gaussian", "height"), ("categorical", "town"), ("joint", "member")]:
        rows = mixed.assign(**{name: missing_value})
        expected = fit_estimator(mixed.drop(columns=name), variant, alpha=1).predict_proba(rows)
        assert_allclose(
            fit_estimator(mixed, variant, alpha=1).predict_proba(rows), expected, atol=1e-9
        )


def test_only_joint_and_column_stacked_model_missingness(rng):
    labels = np.arange(300) % 2
    is_missing = rng.random(300) < np.where(labels, 0.7, 0.05)
    frame = pd.DataFrame({"x": np.where(is_missing, np.nan, rng.normal(size=300)), "y": labels})
    result = compare(frame, "y", cv=2)
    proba = {name: result.predict_proba({"x": None}, name).loc[0, 1] for name in result.models}
    assert proba["gaussian"] == pytest.approx(0.5)
    assert min(proba["joint"], proba["column_stacked"]) > 0.8


@pytest.mark.parametrize("missing_token", ["", " ", "?", "N/A", "-"])
def test_missing_tokens_in_numeric_column_are_missing(mixed, assert_equivalent, missing_token):
    clean = replace_every_nth(mixed["height"], np.nan).astype(float)
    findings = assert_equivalent(
        "height", clean, replace_every_nth(mixed["height"].map(str), missing_token)
    )
    assert findings == {"missing_markers": ["height"]}
