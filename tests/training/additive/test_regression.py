import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNBRegressor

N_ROWS, N_TRAIN_ROWS = 4_000, 1_500


@pytest.fixture
def houses(rng):
    return pd.DataFrame(
        {
            "rooms": rng.integers(1, 8, N_ROWS),
            "age": rng.uniform(0, 60, N_ROWS).round(1),
            "district": rng.choice(["north", "south", "harbor"], N_ROWS),
            "noise": rng.normal(size=N_ROWS),
        }
    )


def fit_on_train_rows(frame, y, **options):
    return MixedNBRegressor(**options).fit(frame[:N_TRAIN_ROWS], y[:N_TRAIN_ROWS])


def measure_room_change(model, houses):
    return [model.predict(houses[:50].assign(rooms=n_rooms)) for n_rooms in (3, 4)]


def test_additive_target_gives_terms_in_target_units(houses, rng):
    y = 12_000 * houses["rooms"] - 500 * houses["age"] + rng.normal(60_000, 4_000, N_ROWS)
    model = fit_on_train_rows(houses, y)
    before, after = measure_room_change(model, houses)
    np.testing.assert_allclose(after - before, 12_000, rtol=0.1)
    explanation = model.explain(houses[:50])
    assert list(explanation) == ["row", "term", "value", "contribution"]
    assert "noise" not in set(explanation["term"])
    totals = explanation.groupby("row")["contribution"].sum()
    np.testing.assert_allclose(totals, model.predict(houses[:50]))


def test_multiplicative_target_gives_factors(houses, rng):
    y = 1.4 ** houses["rooms"] * 0.98 ** houses["age"] * rng.lognormal(10, 0.1, N_ROWS)
    model = fit_on_train_rows(houses, y)
    before, after = measure_room_change(model, houses)
    np.testing.assert_allclose(np.median(after / before), 1.4, rtol=0.04)
    by_row, y_pred = model.explain(houses[:50]).groupby("row"), model.predict(houses[:50])
    np.testing.assert_allclose(by_row["factor"].prod(), y_pred)
    np.testing.assert_allclose(by_row["contribution"].sum(), y_pred)


def test_zero_inflated_counts_are_predicted_without_bias(houses, rng):
    expected = 0.02 * 1.6 ** houses["rooms"] * np.where(houses["district"] == "north", 3, 1)
    model = fit_on_train_rows(houses, rng.poisson(expected))
    y_pred = model.predict(houses[N_TRAIN_ROWS:])
    assert y_pred.min() >= 0
    assert y_pred.mean() == pytest.approx(expected.mean(), rel=0.1)
    assert np.corrcoef(y_pred, expected[N_TRAIN_ROWS:])[0, 1] > 0.95


def test_interaction_is_found(houses, rng):
    y = houses["age"] * (houses["district"] == "harbor") + rng.normal(size=N_ROWS) - 50
    model = fit_on_train_rows(houses, y)
    assert model.score(houses[N_TRAIN_ROWS:], y[N_TRAIN_ROWS:]) > 0.98


def test_exact_target_is_fitted(houses):
    y = 3.0 * houses["age"].to_numpy() - 1e9
    assert fit_on_train_rows(houses, y).score(houses, y) > 0.999


def test_predictions_scale_with_target(houses, rng):
    y = houses["age"] + rng.normal(size=N_ROWS) - 100
    y_pred, scaled_pred = (fit_on_train_rows(houses, y * x).predict(houses) for x in (1, 1e-9))
    np.testing.assert_allclose(scaled_pred * 1e9, y_pred, atol=0.5)


def test_monotone_holds_for_every_row(houses, rng):
    y = houses["age"] / 10 + 2 * np.sin(houses["age"] / 4) + rng.normal(size=N_ROWS)
    model = fit_on_train_rows(houses, y, monotone={"age": 1})
    y_pred = np.array([model.predict(houses[:20].assign(age=age)) for age in range(0, 60, 2)])
    assert np.diff(y_pred, axis=0).min() >= -1e-9
    assert (y_pred[-1] - y_pred[0]).min() > 3


def test_interval_widens_with_a_column_that_only_adds_noise(houses, rng):
    is_noisy = (houses["district"] == "harbor").to_numpy()
    y = houses["age"] + rng.normal(size=N_ROWS) * np.where(is_noisy, 8, 1)
    bounds = fit_on_train_rows(houses, y).predict_interval(houses[N_TRAIN_ROWS:])
    is_covered = y[N_TRAIN_ROWS:].between(bounds["lower"], bounds["upper"])
    assert is_covered.groupby(is_noisy[N_TRAIN_ROWS:]).mean().between(0.86, 0.94).all()


@pytest.mark.parametrize("seed", range(3))
def test_one_real_interaction_does_not_admit_all_pairs(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(1_000, 20))).add_prefix("x")
    y = rows["x0"] * rows["x1"] + 0.2 * rows.iloc[:, 2:].sum(axis=1) + rng.normal(size=len(rows))
    terms = MixedNBRegressor().fit(rows, y).explain(rows[:1])["term"]
    pairs = {term for term in terms if "×" in term}
    assert "x0 × x1" in pairs
    assert len(pairs) <= 5
