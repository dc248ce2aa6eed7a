"""The terms of `column_stacked`, compared with known data-generating processes."""

import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB

pytestmark = pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")


def get_contributions(model, frame):
    contributions = model.explain(frame)
    contributions = contributions[
        (contributions["class"] == model.classes_[0]) & (contributions["term"] != "(base)")
    ]
    return contributions.pivot_table("contribution", "row", "term", "sum", observed=True)


@pytest.fixture(scope="module")
def additive_fit():
    rng, n_rows = np.random.default_rng(0), 2_000
    frame = pd.DataFrame(
        {
            "sigmoid": rng.normal(size=n_rows),
            "quadratic": rng.uniform(-2, 2, n_rows),
            "arrears": rng.geometric(0.6, n_rows) - 1.0,
            "plan": rng.choice(["basic", "plus", "pro"], n_rows),
            "noise": rng.lognormal(size=n_rows),
            "town": rng.choice([f"town {index}" for index in range(30)], n_rows),
            "shop": rng.choice([f"shop {index}" for index in range(150)], n_rows),
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n_rows), "D"),
        }
    )
    score = (
        1.5 * np.tanh(frame["sigmoid"])
        + 0.6 * frame["quadratic"] ** 2
        + frame["arrears"].clip(0, 2)
    )
    score += frame["plan"].map({"basic": -2, "plus": -2.5, "pro": -3})
    score += rng.logistic(size=n_rows)
    return frame, score, MixedNB().fit(frame, score > 0)


def compute_partial_dependence(model, frame, name, values):
    rows = frame.iloc[np.tile(np.arange(50), len(values))].assign(**{name: np.repeat(values, 50)})
    return model.predict_proba(rows)[:, 1].reshape(len(values), -1).mean(axis=1)


def test_noise_columns_get_no_main_effect_or_interaction(additive_fit):
    frame, _, model = additive_fit
    assert set(get_contributions(model, frame[:5])) == {"sigmoid", "quadratic", "arrears", "plan"}


def test_only_the_true_interaction_is_selected(additive_fit):
    frame, score, _ = additive_fit
    model = MixedNB().fit(frame, score + 1.5 * np.sign(frame["quadratic"]) * frame["sigmoid"] > 0)
    assert [term for term in get_contributions(model, frame[:5]) if " × " in term] == [
        "quadratic × sigmoid"
    ]


def test_curves_have_only_the_true_local_extrema(additive_fit):
    frame, _, model = additive_fit

    def count_extrema(name, values):
        differences = np.diff(compute_partial_dependence(model, frame, name, values))
        return np.count_nonzero(np.diff(np.sign(differences[abs(differences) > 1e-4])))

    assert count_extrema("sigmoid", np.linspace(-3, 3, 60)) == 0
    assert count_extrema("arrears", np.arange(10.0)) == 0
    assert count_extrema("quadratic", np.linspace(-2, 2, 60)) == 1


def test_row_of_missing_and_unseen_values_gets_class_prior(additive_fit):
    frame, score, model = additive_fit
    blank = frame[:1].assign(sigmoid=np.nan, quadratic=np.nan, arrears=np.nan, plan="unheard of")
    assert model.predict_proba(blank)[0, 1] == pytest.approx((score > 0).mean())


@pytest.mark.slow
def test_random_date_rarely_gets_a_term_among_weak_columns(rng):
    def has_date_term():
        frame = pd.DataFrame(rng.normal(size=(500, 12))).add_prefix("weak")
        labels = 0.4 * frame.sum(axis=1) > rng.logistic(size=500)
        frame["when"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(1e8, size=500), "s")
        return any(
            "when" in name for name in get_contributions(MixedNB().fit(frame, labels), frame[:5])
        )

    assert sum(has_date_term() for _ in range(20)) <= 4  # The false positive rate is about 5%.
