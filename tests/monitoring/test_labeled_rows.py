import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB

BOUNDS = ["now_low", "now_high"]


def test_duplicate_rows_do_not_narrow_intervals(model, new_rows):
    rows = new_rows[:60]
    expected = model.evaluate(rows).scores.loc["roc_auc", BOUNDS].tolist()
    scores = model.evaluate(pd.concat([rows] * 20)).scores
    assert scores.loc["roc_auc", BOUNDS].tolist() == pytest.approx(expected, abs=0.03)


def test_random_repeats_of_discrete_rows_do_not_widen_intervals(rng):
    rows = pd.DataFrame(rng.integers(2, size=(2_000, 3))).add_prefix("x")
    rows["y"] = rng.logistic(rows.sum(axis=1) - 1.5) > 0
    model = MixedNB("joint").fit(rows[:1_000], "y").model_
    bounds = model.evaluate(rows[1_000:]).scores.loc["accuracy", BOUNDS]
    assert np.ptp(bounds.to_numpy()) < 0.08


def test_duplicate_rows_are_no_evidence_of_drift(model, new_rows):
    assert set(model.check(pd.concat([new_rows[:40]] * 20))["verdict"]) == {"ok"}
