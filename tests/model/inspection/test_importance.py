import pandas as pd
import pytest

from nbmagic import compare


def test_importance_is_highest_for_predictive_column(rng):
    frame = pd.DataFrame(rng.normal(size=(400, 4)), columns=list("abcd")).assign(same=1)
    frame["y"] = frame["c"] + rng.normal(size=400) / 2 > 0
    importance = compare(frame, "y", cv=2).columns["importance"]
    assert importance.sum() == pytest.approx(1)
    assert importance["c"] > 0.7
    assert importance["same"] == 0
