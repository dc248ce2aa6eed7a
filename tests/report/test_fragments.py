import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import nbmagic
from nbmagic.model_selection.leaderboard import Prediction
from nbmagic.report import fragments


def test_render_variant_scores_custom_prediction_without_curves(phones, extract_text):
    y_true = phones.summary.cv_predictions.evaluation_set.y_true
    page = fragments.render_variant(
        phones.summary, "mine", Prediction(np.eye(4)[y_true], y_true), include_curves=False
    )
    assert extract_text(page).count("1.000") == 12
    assert "<img" not in page


@pytest.mark.slow
def test_headline_matches_leaderboard_accuracy(phones):
    accuracy, baseline_accuracy = (
        100 * phones.leaderboard.loc[[phones.best, "baseline"], "accuracy"]
    ).round()
    expected = (
        f"The model is right in {accuracy:.0f}% of cases; "
        f"guessing is right in {baseline_accuracy:.0f}%."
    )
    assert fragments.get_headline(phones.summary) == expected


@pytest.mark.slow
def test_headline_names_winning_reference_model(rng):
    frame = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    frame["y"] = frame["a"] * frame["b"] > 0
    reference_models = {"forest": RandomForestClassifier(20, random_state=0)}
    result = nbmagic.compare(
        frame, "y", rivals=reference_models, max_pairs=0, cv=3, metric="accuracy"
    )
    assert result.best == "baseline"
    assert fragments.get_headline(result.summary).endswith("but forest does.")


@pytest.mark.slow
def test_headline_reports_recall_for_rare_class(rng):
    y = np.arange(3000) < 30
    frame = pd.DataFrame({"x": rng.normal(3 * y), "y": np.where(y, "fraud", "fine")})
    result = nbmagic.compare(frame, "y")
    scored_predictions = result.summary.cv_predictions
    recall = (
        scored_predictions.predictions[result.best]
        .y_pred[scored_predictions.evaluation_set.y_true == 1]
        .mean()
    )
    expected = f"The model finds {recall:.0%} of “fraud” cases; "
    assert fragments.get_headline(result.summary).startswith(expected)
