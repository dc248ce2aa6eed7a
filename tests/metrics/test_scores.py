import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics

from nbmagic import NbmagicError, compare
from nbmagic.metrics.scores import BINARY_METRICS, EvaluationSet


def estimate_interval(metric, y_true, proba, weights=None, folds=None):
    n_rows = len(y_true)
    weights = np.ones(n_rows) if weights is None else weights
    folds = np.zeros(n_rows, int) if folds is None else folds
    evaluation_set = EvaluationSet(y_true, weights, folds, np.arange(n_rows))
    estimate = evaluation_set.estimate_score(metric, np.column_stack([1 - proba, proba]), y_true)
    return estimate.value, *evaluation_set.compute_interval(metric, estimate)


def sample_predictions(rng, n_rows, slope=1.5):
    score = rng.normal(size=n_rows)
    return rng.binomial(1, special.expit(slope * score - 1)), special.expit(1.5 * score - 1)


def test_binary_metrics_equal_sklearn_with_weights_and_ties(rng):
    y_true, proba = sample_predictions(rng, 400)
    proba, weights = proba.round(1), rng.exponential(size=400)
    fpr, tpr, _ = metrics.roc_curve(y_true, proba, sample_weight=weights)
    expected = {
        "gini": 2 * metrics.roc_auc_score(y_true, proba, sample_weight=weights) - 1,
        "ks": (tpr - fpr).max(),
        "brier": metrics.brier_score_loss(y_true, proba, sample_weight=weights),
    }
    scores = {name: estimate_interval(name, y_true, proba, weights)[0] for name in expected}
    assert scores == pytest.approx(expected)


@pytest.mark.parametrize("slope", [0, 1.5])
@pytest.mark.parametrize("metric", BINARY_METRICS)
def test_binary_metric_intervals_cover_the_population_value(rng, metric, slope):
    expected = estimate_interval(metric, *sample_predictions(rng, 100_000, slope))[0]
    intervals = [
        estimate_interval(metric, *sample_predictions(rng, 300, slope)) for _ in range(200)
    ]
    values, lows, highs = np.transpose(intervals)
    assert np.mean((lows <= expected) & (expected <= highs)) >= 0.92
    assert np.mean(highs - lows) < 6 * values.std()


def test_ks_does_not_count_fold_intercepts_as_separation():
    y_true, folds = np.array([0, 0, 0, 1, 0, 1, 1, 1]), np.repeat([0, 1], 4)
    assert estimate_interval("ks", y_true, 0.25 + folds / 2, folds=folds)[0] == 0


def test_ks_is_undefined_for_one_class():
    assert np.isnan(estimate_interval("ks", np.zeros(9, int), np.linspace(0, 1, 9))).all()


@pytest.mark.parametrize("metric", BINARY_METRICS)
def test_binary_metric_ranks_the_leaderboard_of_two_classes_only(rng, metric):
    y_true, proba = sample_predictions(rng, 200)
    frame = pd.DataFrame({"score": proba, "y": y_true})
    result = compare(frame, "y", cv=2, metric=metric)
    scores = result.leaderboard[metric].round(9)
    assert scores.tolist() == sorted(scores, reverse=metric != "brier")
    assert scores.index[-1] == "baseline"
    with pytest.raises(NbmagicError, match="two classes"):
        compare(frame.assign(y=np.arange(200) % 3), "y", metric=metric)
