"""Extreme values, scales, precisions and widths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbmagic import MixedNB, compare

pytestmark = pytest.mark.slow


def fit_estimator(frame, variant="column_stacked", **options):
    return MixedNB(variant, **options).fit(frame.drop(columns="y"), frame["y"])


@pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")
@pytest.mark.parametrize("extreme", [1e3, -1e30, 1e300])
def test_extreme_values_give_valid_proba(mixed, extreme):
    frame = mixed.assign(visits=mixed["visits"] * 10**7)
    rows = frame.assign(height=extreme, calls=abs(extreme))
    frame.loc[0, "width"] = extreme
    result = compare(frame, "y", cv=2, multinomial=["visits", "calls"])
    for variant in result.models:
        assert_allclose(result.predict_proba(rows, variant).to_numpy().sum(axis=1), 1)
    assert result.leaderboard.loc["column_stacked", "accuracy"] > 0.6


def test_wide_table_gives_valid_proba(rng):
    labels = np.arange(120) % 2
    rows = rng.normal(labels[:, None], 2, (120, 2000))
    for variant in ("gaussian", "column_stacked"):
        proba = MixedNB(variant).fit(rows[:60], labels[:60]).predict_proba(rows[60:])
        assert_allclose(proba.sum(axis=1), 1)
        assert (proba.argmax(axis=1) == labels[60:]).mean() > 0.95


@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_results_are_scale_invariant(mixed, assert_equivalent, factor):
    assert not assert_equivalent("width", mixed["width"], mixed["width"] * factor, atol=1e-5)


def test_results_are_shift_invariant(mixed, assert_equivalent):
    assert not assert_equivalent("height", mixed["height"], mixed["height"] + 1e9, atol=1e-4)


def test_float32_is_summed_in_float64(rng):
    labels = rng.integers(2, size=200_000)
    rows = rng.normal(labels[:, None] + 1000, 1, (200_000, 2)).astype(np.float32)
    float32_proba, float64_proba = (
        MixedNB("gaussian").fit(x, labels).predict_proba(x[:99]) for x in (rows, rows.astype(float))
    )
    assert_allclose(float32_proba, float64_proba, atol=1e-6)


@pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")
def test_constant_column_is_excluded_and_zero_variance_is_floored(mixed, assert_equivalent):
    nearly_constant = np.where(mixed["flag"], 0.1 + 0.2, 0.3)
    assert assert_equivalent("level", 0.3, nearly_constant) == {"constant": ["level"]}
    frame = mixed.assign(height=mixed["height"].where(mixed["y"] != "ant", 0.0))
    proba = fit_estimator(frame, "gaussian").predict_proba(frame.assign(height=1e-4))
    assert (proba[:, 0] > 0.5).mean() > 0.9
    assert (proba > 0).all()
