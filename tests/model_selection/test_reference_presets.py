import pandas as pd
import pytest

from nbmagic import compare

pytestmark = pytest.mark.slow


def test_presets_accept_raw_columns(make_mixed):
    frame = make_mixed(300).assign(w=2.0, day=pd.date_range("2020", periods=300).astype(str))
    frame["note"] = [
        f"the {y} was seen near gate number {x} today" if x % 2 else ""
        for x, y in frame["y"].items()
    ]
    frame.loc[::7, ["height", "town"]] = None
    result = compare(
        frame, "y", rivals=["logistic", "boosting"], sample_weight="w", test_size=0.2, cv=2
    )
    for scores in (result.leaderboard, result.test_scores):
        assert scores.loc[["logistic", "boosting"], "accuracy"].min() > 0.65
    assert "boosting" in result.to_html()
