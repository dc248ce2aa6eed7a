import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from nbmagic import MixedNB

pytestmark = pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")


def get_contributions(model, frame):
    contributions = model.explain(frame)
    contributions = contributions[
        (contributions["class"] == model.classes_[0]) & (contributions["term"] != "(base)")
    ]
    return contributions.pivot_table("contribution", "row", "term", "sum", observed=True)


def test_collinear_columns_get_equal_effects_and_tolerate_missing_values(rng):
    size = rng.normal(size=3_000)
    frame = pd.DataFrame(size[:, None] + rng.normal(0, 0.05, (3_000, 4)), columns=list("wxyz"))
    bands = pd.qcut(2 * frame["w"] - frame["x"] + rng.normal(0, 0.2, 3_000), 4, labels=False)
    model, test_frame, y_true = (
        MixedNB().fit(frame[:2_000], bands[:2_000]),
        frame[2_000:],
        bands[2_000:],
    )
    terms = get_contributions(model, test_frame)
    assert terms.std().sum() < 1.1 * terms.sum(axis=1).std()
    assert terms.std().max() < 2 * terms.std().min()
    losses = [
        log_loss(y_true, model.predict_proba(test_frame.assign(**{column: np.nan})))
        for column in "wxyz"
    ]
    assert max(losses) < log_loss(y_true, model.predict_proba(test_frame)) + 0.15


def test_predictive_difference_of_collinear_columns_is_preserved(rng):
    billed = rng.normal(size=2_000)
    frame = pd.DataFrame({"billed": billed, "paid": billed + rng.normal(0, 0.1, 2_000)})
    labels = frame["paid"] > frame["billed"]
    assert MixedNB().fit(frame[:1_000], labels[:1_000]).score(frame[1_000:], labels[1_000:]) > 0.95


def test_equalization_weakens_gradually_as_difference_becomes_predictive():
    ratios = []
    for difference_weight in (9, 10, 12):
        rng = np.random.default_rng(0)
        size = rng.normal(size=2_000)
        frame = pd.DataFrame(size[:, None] + rng.normal(0, 0.05, (2_000, 2)), columns=list("wx"))
        score = 2 * (frame["w"] + frame["x"]) + difference_weight * (frame["w"] - frame["x"])
        terms = get_contributions(MixedNB().fit(frame, rng.logistic(score) > 0), frame)
        ratios.append(terms.std().sum() / terms.sum(axis=1).std())
    full, partial, none = ratios
    assert full < 1.1 < partial < 0.75 * none
