import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import PredefinedSplit

from nbmagic import compare


@pytest.fixture
def frames(rng):
    """Two frames that differ only in the last 100 labels, which "up" predicts in the second."""
    directions, labels = rng.choice(["up", "down"], 200), rng.integers(2, size=200)
    words = rng.choice([f"{a}{b}x" for a in "bcdfghjk" for b in "aeiou"], (200, 4))
    texts = [f"the shares {x} " + " ".join(row) for x, row in zip(directions, words, strict=True)]
    frame = pd.DataFrame({"note": texts, "day": np.arange(200), "y": labels})
    frame.loc[::17, "note"] = None
    return frame, frame.assign(y=np.where(frame.index >= 100, directions == "up", labels))


def get_stop_words(result):
    return result.summary.encoders["note"].parser.vocabulary.stop_words


def test_validation_labels_do_not_select_stop_words(frames):
    options = {"cv": PredefinedSplit((np.arange(200) >= 100) - 1), "rivals": {"lr": "logistic"}}
    first, second = (compare(x[["note", "y"]], "y", text=["note"], **options) for x in frames)
    assert "up" in get_stop_words(first)
    assert "up" not in get_stop_words(second)
    for name in first.leaderboard.index:
        assert_array_equal(first.out_of_fold(name), second.out_of_fold(name))


def test_test_set_labels_do_not_select_stop_words(frames):
    result = compare(frames[1], "y", text=["note"], time="day", test_size=0.5, cv=2)
    assert "up" in get_stop_words(result)
    test_predictions = result.summary.test_predictions
    proba = result.predict_proba(frames[1].iloc[test_predictions.row_indices], "text", check=False)
    np.testing.assert_allclose(proba, test_predictions.predictions["text"].proba)
    assert result.to_html()


def test_reselection_reuses_the_tokens_of_schema_inference(frames, monkeypatch):
    monkeypatch.delattr("nbmagic.training.stop_word_selection.tokenize_and_stem")
    assert "up" in get_stop_words(compare(frames[0][["note", "y"]], "y", text=["note"], cv=2))
