"""Tests that cross-validated scores are out of sample."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, PredefinedSplit

from nbmagic import compare

pytestmark = pytest.mark.slow


def test_validation_labels_do_not_affect_predictions(mixed, rng):
    validation_mask = mixed.index >= 160
    relabeled_frame = mixed.copy()
    relabeled_frame.loc[validation_mask, "y"] = rng.choice(
        ["ant", "bee", "cat"], validation_mask.sum(), p=[0.8, 0.1, 0.1]
    )
    first, second = (
        compare(frame, "y", cv=PredefinedSplit(validation_mask - 1)).summary.cv_predictions
        for frame in (mixed, relabeled_frame)
    )
    assert_array_equal(first.row_indices, np.flatnonzero(validation_mask))
    for variant, prediction in first.predictions.items():
        assert_array_equal(prediction.proba, second.predictions[variant].proba)


def test_fold_predictions_match_refit_on_other_folds(mixed):
    result = compare(mixed, "y", cv=KFold(3), alpha=1)
    scored = result.summary.cv_predictions
    train = mixed.iloc[80:]
    assert len(scored.predictions) == 10
    for variant in scored.predictions:
        model = clone(result.models[variant]).fit(train.drop(columns="y"), train["y"])
        expected = model.predict_proba(mixed.iloc[:80])
        # These two variants use bins, whose edges are computed once from all rows, without labels.
        tolerance = 0.04 if variant in ("joint", "column_stacked") else 1e-6
        assert_allclose(scored.predictions[variant].proba[:80], expected, atol=tolerance)


def test_compare_is_deterministic_per_random_state(mixed):
    first, repeated, reseeded = (compare(mixed, "y", cv=2, random_state=seed) for seed in (0, 0, 1))
    assert first.leaderboard.equals(repeated.leaderboard)
    assert not first.leaderboard.equals(reseeded.leaderboard)


def test_groups_option_removes_memorization_score(rng):
    person = np.repeat(np.arange(60), 8)
    frame = pd.DataFrame(rng.normal(size=(60, 6))[person] + rng.normal(size=(480, 6)) / 100)
    frame["y"] = rng.integers(2, size=60)[person]
    assert compare(frame, "y").leaderboard["accuracy"].max() > 0.8
    result = compare(frame.assign(person=person), "y", groups="person")
    assert result.best == "baseline"
    assert "person" not in result.columns.index
    scored = result.summary.cv_predictions
    assert (
        pd.Series(scored.evaluation_set.folds).groupby(person[scored.row_indices]).nunique().max()
        == 1
    )


def test_unseen_class_does_not_inflate_accuracy():
    counts = pd.DataFrame(np.random.default_rng(0).integers(5, size=(6, 100)))
    result = compare(counts.assign(y=list("abcdef")), "y", cv=2)
    assert (result.leaderboard["accuracy"] == 0).all()
