import pytest
from numpy.testing import assert_allclose

from nbmagic import compare

pytestmark = pytest.mark.slow


def test_compare_uses_duplicate_column_once(list_findings, mixed):
    frame = mixed.assign(inches=mixed["height"] / 2.54 + 1, town_code=mixed["town"].str[:2] + "x")
    result = compare(frame, "y", cv=2)
    assert sorted(list_findings(result)) == [
        ("twin_columns", ["height", "inches"]),
        ("twin_columns", ["town", "town_code"]),
    ]
    assert_allclose(result.predict_proba(frame), compare(mixed, "y", cv=2).predict_proba(mixed))
    assert compare(frame, "y", cv=2, keep=["inches"]).columns.loc["inches", "family"] == "gaussian"


def test_compare_reports_and_retains_collinear_columns(list_findings, mixed, rng):
    result = compare(mixed.assign(again=mixed["height"] + rng.normal(size=240) / 20), "y", cv=2)
    ((code, names),) = list_findings(result)
    assert (code, set(names)) == ("twin_columns", {"height", "again"})
    assert result.columns.loc["again", "family"] == "gaussian"


def test_uncorrelated_monthly_series_are_not_collinear(list_findings, mixed, rng):
    prices, confidence = rng.normal(size=(2, 12))[:, mixed.index % 12]
    assert (
        list_findings(compare(mixed.assign(prices=prices, confidence=confidence), "y", cv=2)) == []
    )
