import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNBRegressor, NbmagicError, load
from nbmagic.options import VARIANTS


@pytest.fixture(scope="module")
def split(make_mixed):
    frame = make_mixed(2_000)
    codes = frame.pop("y").map({"ant": 0, "bee": 2, "cat": 1})
    y = 100 * codes + np.random.default_rng(0).normal(0, 20, len(frame))
    return frame[:600], y[:600], frame[600:], y[600:]


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "text"])
def test_variant_has_exact_explanation_and_calibrated_interval(split, variant):
    X_train, y_train, X_test, y_test = split
    model = MixedNBRegressor(variant).fit(X_train, y_train)
    y_pred = model.predict(X_test)
    if variant == "baseline":
        np.testing.assert_allclose(y_pred, y_train.mean())
    else:
        assert model.score(X_test, y_test) > 0.02
    np.testing.assert_allclose(model.explain(X_test).groupby("row")["contribution"].sum(), y_pred)
    bounds = model.predict_interval(X_test, coverage=0.8)
    assert y_test.between(bounds["lower"], bounds["upper"]).mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("variant", ["baseline", "stacked", "column_stacked"])
def test_saved_model_predicts_the_same(split, variant, tmp_path):
    X_train, y_train, X_test, _ = split
    model = MixedNBRegressor(variant).fit(X_train, np.exp(y_train / 100)).model_
    loaded = load(model.save(tmp_path / "model.json"))
    pd.testing.assert_series_equal(loaded.predict(X_test), model.predict(X_test))
    pd.testing.assert_frame_equal(loaded.predict_interval(X_test), model.predict_interval(X_test))


def test_text_predicts_numeric_target(rng):
    words = rng.choice(["cheap", "luxury", "small", "garden", "quiet", "bright"], (600, 6))
    y = 50.0 * (words == "luxury").sum(axis=1) + rng.normal(size=600)
    frame = pd.DataFrame({"advert": [" ".join(row) for row in words]})
    model = MixedNBRegressor(text=["advert"]).fit(frame[:400], y[:400])
    assert model.score(frame[400:], y[400:]) > 0.85


def test_baseline_is_weighted_mean(split):
    X, y, *_ = split
    weights = np.where(y > 100, 3.0, 1.0)
    model = MixedNBRegressor("baseline").fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(model.predict(X[:1]), np.average(y, weights=weights))


@pytest.mark.parametrize("coverage", [0, 90, 0.99999, "high"])
def test_predict_interval_rejects_unsupported_coverage(split, coverage):
    X, y, *_ = split
    with pytest.raises(NbmagicError, match="coverage must be"):
        MixedNBRegressor("baseline").fit(X, y).predict_interval(X, coverage)
