import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB, NbmagicError, ShiftWarning


def fit_model(**columns):
    frame = pd.DataFrame(columns)
    return MixedNB("joint").fit(frame, np.arange(len(frame)) % 2).model_


def test_predict_accepts_unknown_words_at_training_rate(rng):
    def make_notes(start):
        unique_words = [
            "".join("bcdfghjklm"[int(x)] for x in str(index)) for index in range(start, start + 100)
        ]
        return pd.DataFrame({"note": ["the"] * 150 + unique_words + ["late parcel"] * 50})

    model = MixedNB("joint", text=["note"]).fit(make_notes(1_000), rng.integers(2, size=300)).model_
    assert model.check(make_notes(2_000)).at["note", "unseen"] > 0.8
    model.predict(make_notes(1_000))
    model.predict(make_notes(2_000))


@pytest.mark.parametrize(
    ("training_periods", "next_period", "reformatted_period"),
    [
        ([2021, 2022], 2023, "FY23"),
        ([2019, 2020, 2021], 2026, 21),
        (["Jan", "Feb", "Mar"], "Apr", "January"),
        (["2023-Q3", "2023-Q4", "2024-Q1"], "2024-Q2", "Q1/2024"),
    ],
)
def test_predict_accepts_later_period(training_periods, next_period, reformatted_period):
    model = fit_model(period=training_periods * 100)
    model.predict(pd.DataFrame({"period": [next_period] * 50}))
    with pytest.raises((NbmagicError, ShiftWarning)):
        model.predict(pd.DataFrame({"period": [reformatted_period] * 50}))


def test_check_accepts_unseen_categories_at_singleton_rate(rng):
    shops = np.array([f"shop {x}" for x in rng.zipf(1.15, 900)])
    frame = pd.DataFrame({"shop": shops[:600]})
    model = MixedNB("joint", categorical=["shop"]).fit(frame, np.arange(600) % 2).model_
    record = model.check(pd.DataFrame({"shop": shops[600:]})).loc["shop"]
    assert record["unseen"] > 0.3
    assert record["verdict"] == "ok"
