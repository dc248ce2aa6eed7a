import numpy as np
import pandas as pd
import pytest

from nbmagic.options import Options
from nbmagic.schema_inference.task import infer_task

N_ROWS = 1_500


@pytest.fixture
def features(rng):
    return pd.DataFrame({"size": rng.normal(size=N_ROWS), "town": rng.choice([*"abc"], N_ROWS)})


def infer(features, values, name="y", **options):
    task, findings = infer_task(features, pd.Series(values, name=name), Options(**options))
    return task, [finding.suggested_option for finding in findings]


def test_infer_task_floats_and_amounts_are_regression(features):
    prices = (200 + 30 * features["size"]).round(2)
    for values in (prices, prices.map("${:,.0f}".format), prices.astype(str)):
        assert infer(features, values) == ("regression", [])


@pytest.mark.parametrize("noise", [0.1, 1, 5])
def test_infer_task_rounded_quantity_is_regression(features, rng, noise):
    values = (30 + 8 * (features["size"] + rng.normal(0, noise, N_ROWS)) / (1 + noise)).round()
    assert infer(features, values) == ("regression", [("task", "classification")])


@pytest.mark.parametrize("n_codes", [26, 150])
def test_infer_task_unrelated_codes_are_classes(features, rng, n_codes):
    codes = rng.integers(n_codes, size=N_ROWS)
    features["size"] += rng.normal(size=n_codes)[codes]
    assert infer(features, 100 + codes) == ("classification", [("task", "regression")])


def test_infer_task_without_signal_follows_name(features, rng):
    values = rng.integers(40, size=N_ROWS)
    assert infer(features, values, "store_id")[0] == "classification"
    assert infer(features, values, "units_sold")[0] == "regression"


@pytest.mark.parametrize(
    "values",
    [
        np.arange(N_ROWS) % 10 / 2,
        [f"{n % 60:05}" for n in range(N_ROWS)],
        pd.Categorical(np.arange(N_ROWS) % 60),
        [["a", "b"], ["a"]] * (N_ROWS // 2),
        [f"queue {n % 30}" for n in range(N_ROWS)],
    ],
)
def test_infer_task_ratings_codes_and_labels_are_classes(features, values):
    assert infer(features, values) == ("classification", [])


@pytest.mark.parametrize(
    "options", [{"task": "classification"}, {"ordered": True}, {"categorical": ["y"]}]
)
def test_infer_task_follows_options(features, options):
    values = (30 + 8 * features["size"]).round()
    assert infer(features, values, **options) == ("classification", [])
