import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB
from nbmagic.monitoring.performance import evaluate_model


def make_rows(seed, slope=1.5, intercept=-1.0, mean=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(mean, size=3_000)
    return pd.DataFrame({"x": x, "y": slope * x + intercept + rng.logistic(size=len(x)) > 0})


def evaluate_rows(rows, **options):
    model = MixedNB("joint", **options).fit(make_rows(0), "y").model_
    return evaluate_model(model.fitted_model, rows, None)


@pytest.mark.parametrize(
    ("changes", "expected", "expected_status"),
    [
        ({}, (False, False), "stable"),
        ({"intercept": -2}, (True, True), "degraded"),
        ({"mean": 0.6}, (True, False), "stable"),
    ],
)
def test_bias_is_distinguished_from_base_rate(changes, expected, expected_status):
    result = evaluate_rows(make_rows(1, **changes))
    (calibration,) = result.calibration
    assert (calibration.has_base_rate_changed, calibration.is_biased) == expected
    assert result.status == expected_status


@pytest.mark.parametrize(("slope", "expected_sign"), [(0.6, 1), (1.5, 0), (6, -1)])
def test_confidence_error_has_direction(slope, expected_sign):
    result = evaluate_rows(make_rows(1, slope, intercept=-slope / 1.5))
    assert result.calibration[0].confidence_error_sign == expected_sign


def test_model_with_priors_is_calibrated_on_population_and_training_like_rows():
    rows = make_rows(1)
    population = rows[~rows["y"] | (rows.index % 4 == 0)]
    rate = population["y"].mean()
    for sample in (rows, population):
        result = evaluate_rows(sample, priors={False: 1 - rate, True: rate})
        assert not result.calibration[0].is_miscalibrated
