import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB, NbmagicError, ShiftWarning

DAYS = pd.date_range("2021-01-01", periods=500)


def make_rows(date_format):
    return pd.DataFrame({"joined": DAYS.strftime(date_format)})


def fit_model(date_format):
    return MixedNB("joint").fit(make_rows(date_format), DAYS.month > 6).model_


def test_one_date_in_other_order_warns_and_changes_no_other_row():
    model, rows = fit_model("%m/%d/%Y"), make_rows("%m/%d/%Y")
    expected = model.predict_proba(rows)
    rows.loc[0, "joined"] = "25/10/2022"
    with pytest.warns(ShiftWarning, match="'25/10/2022'.*month first"):
        proba = model.predict_proba(rows)
    np.testing.assert_array_equal(proba[1:], expected[1:])


@pytest.mark.parametrize(
    ("training_format", "other_format", "expected_order"),
    [
        ("%m/%d/%Y", "%d/%m/%Y", "month first"),
        ("%d.%m.%Y %H:%M", "%m/%d/%y", "day first"),
        ("%Y-%m-%d", "%d/%m/%Y", "whether the day or the month"),
    ],
)
def test_minority_of_rows_in_other_order_raises(training_format, other_format, expected_order):
    model = fit_model(training_format)
    rows = pd.concat([make_rows(training_format), make_rows(other_format)[:100]])
    with pytest.raises(NbmagicError, match=expected_order):
        model.predict(rows)
    assert model.check(rows)["verdict"].tolist() == ["broken"]
    assert len(model.predict(rows, check=False)) == len(rows)


def test_one_date_in_other_order_is_reported_in_large_batch():
    rows = pd.concat([make_rows("%m/%d/%Y")] * 20, ignore_index=True)
    rows.loc[1, "joined"] = "25/10/2022"
    with pytest.warns(ShiftWarning, match="month first"):
        fit_model("%m/%d/%Y").predict(rows)
