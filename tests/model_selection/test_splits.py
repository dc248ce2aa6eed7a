import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import (
    GroupKFold,
    RepeatedStratifiedKFold,
    TimeSeriesSplit,
)

from nbmagic import compare

pytestmark = pytest.mark.slow


def get_interval_width(result, metric):
    leaderboard = result.leaderboard
    return (leaderboard[f"{metric}_high"] - leaderboard[f"{metric}_low"])["gaussian"]


def test_time_series_split_holds_out_last_rows(rng):
    x = rng.normal(size=300)
    frame = pd.DataFrame({"x": x, "y": (x > 0) == (np.arange(300) < 200)})
    result = compare(frame, "y", cv=TimeSeriesSplit(3), test_size=1 / 3, keep=["x"])
    assert result.summary.cv_predictions.row_indices.tolist() == list(range(50, 200))
    assert result.summary.test_predictions.row_indices.tolist() == list(range(200, 300))
    assert result.leaderboard.loc["gaussian", "accuracy"] > 0.9
    assert result.test_scores.loc["gaussian", "accuracy"] < 0.1


def test_group_splitter_receives_groups(mixed):
    scored = compare(
        mixed.assign(g=mixed.index // 20), "y", cv=GroupKFold(3), groups="g"
    ).summary.cv_predictions
    assert (
        pd.Series(scored.evaluation_set.folds).groupby(scored.row_indices // 20).nunique().tolist()
        == [1] * 12
    )


def test_repeated_splits_do_not_narrow_interval(mixed):
    single_result, repeated_result = (
        compare(
            mixed, "y", cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=n_repeats, random_state=0)
        )
        for n_repeats in (1, 4)
    )
    assert get_interval_width(repeated_result, "log_loss") > 0.85 * get_interval_width(
        single_result, "log_loss"
    )


def test_explicit_splits_index_unlabeled_rows(mixed):
    mixed.loc[:9, "y"] = None
    scored = compare(mixed, "y", cv=[(range(200), range(200, 240))]).summary.cv_predictions
    assert scored.row_indices.tolist() == list(range(200, 240))
