import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from nbmagic.options import Options
from nbmagic.schema_inference.table import infer_schema

N_ROWS = 3_000


def infer_family(rng, numbers, log_odds, other_columns=None, name="x", **options):
    labels = (rng.random(len(numbers)) < expit(log_odds)).astype(np.uint8)
    frame = pd.DataFrame({name: numbers, **(other_columns or {})})
    return infer_schema(frame, Options(**options), labels=labels)[0].columns[0].family


def draw_codes(rng, population, n_codes):
    """Return each row's code and its effect, which is unrelated to the code."""
    indices = rng.integers(n_codes, size=N_ROWS)
    codes = rng.choice(population, n_codes, replace=False)
    return codes[indices], rng.normal(size=n_codes)[indices]


@pytest.mark.parametrize(
    ("population", "n_codes"),
    [(range(742, 9_000), 60), (range(111_110, 928_120), 150), (range(1, 41), 40), (range(50), 50)],
)
def test_codes_with_unrelated_effects_are_categorical(rng, population, n_codes):
    assert infer_family(rng, *draw_codes(rng, population, n_codes)) == "categorical"


@pytest.mark.parametrize(
    "compute_log_odds",
    [
        np.zeros_like,
        lambda x: (x - 130) / 8,
        lambda x: 2 * np.sin(x / 4),
        lambda x: np.where(x > 125, 3, -3),
        lambda x: np.where(x == 120, 4, -2),
    ],
)
def test_measurement_stays_numeric(rng, compute_log_odds):
    numbers = rng.integers(100, 160, N_ROWS)
    assert infer_family(rng, numbers, compute_log_odds(numbers)) == "gaussian"


def test_measurement_of_repeated_subjects_stays_numeric(rng):
    numbers, log_odds = draw_codes(rng, range(2_500, 4_500), 100)
    attributes = {"sex": numbers % 2, "town": numbers % 7}
    assert infer_family(rng, numbers, log_odds, attributes) == "gaussian"


@pytest.mark.parametrize(
    ("population", "arguments"),
    [
        (range(1960, 2025), {}),
        (range(100, 900), {"name": "price"}),
        (range(100, 900), {"gaussian": ["x"]}),
        (range(100, 900), {"monotone": {"x": 1}}),
    ],
)
def test_times_quantities_and_declared_columns_stay_numeric(rng, population, arguments):
    assert infer_family(rng, *draw_codes(rng, population, 40), **arguments) == "gaussian"


def test_mostly_zero_amount_stays_numeric(rng):
    numbers, log_odds = draw_codes(rng, range(1_000, 3_000), 20)
    is_nonzero = rng.random(N_ROWS) < 0.2
    assert infer_family(rng, numbers * is_nonzero, 2 * log_odds * is_nonzero) == "gaussian"
