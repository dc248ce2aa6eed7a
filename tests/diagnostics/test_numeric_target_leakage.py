import numpy as np
import pandas as pd
import pytest

from nbmagic.datasets import make_houses
from nbmagic.diagnostics.numeric_target_leakage import find_derived_columns, find_target_formulas
from nbmagic.options import Options
from nbmagic.training.input_validation import load_compare_inputs

HOUSES = make_houses(300)
PRICE, AREA = HOUSES["price"], HOUSES["area_m2"]
NOISE = np.random.default_rng(0).normal(size=len(HOUSES))
FEES = (4_000 * np.exp(NOISE)).round()


def find_leaks(frame):
    dataset = load_compare_inputs(frame, "price", Options())[2]
    training_set = dataset.build_training_set(["column_stacked"])
    formulas = find_target_formulas(training_set, dataset.schema.used_columns, "price")
    return find_derived_columns(training_set), formulas


@pytest.mark.parametrize(
    ("values", "mechanism"),
    [
        (np.log(PRICE), "values"),
        (1e6 / PRICE, "values"),
        ((0.03 * PRICE * (1 + 0.005 * NOISE)).mask(NOISE > 1.5), "values"),
        (pd.qcut(PRICE, 3, labels=["low", "mid", "high"]).astype(str), "target_ranges"),
        (PRICE > 400_050, "target_ranges"),
    ],
)
def test_find_derived_columns_detects_function_of_target(values, mechanism):
    assert find_leaks(HOUSES.assign(z=values)) == ({"z": mechanism}, [])


def test_find_derived_columns_detects_value_present_only_for_nonzero_target():
    is_sold = NOISE > 0.8
    frame = HOUSES.assign(
        price=PRICE * is_sold, z=FEES.clip(max=1e9) * np.where(is_sold, 1, np.nan)
    )
    assert set(find_leaks(frame)[0]) == {"z"}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"price_per_m2": (PRICE / AREA).round()}, ("price_per_m2", "area_m2")),
        ({"total": PRICE + 10 * FEES, "fees": 10 * FEES}, ("total", "fees")),
        ({"z": (AREA / PRICE).mask(NOISE > 1.5)}, ("z", "area_m2")),
    ],
)
def test_find_target_formulas_puts_derived_column_first(columns, expected):
    assert find_leaks(HOUSES.assign(**columns)) == ({}, [expected])


@pytest.mark.parametrize(
    "frame",
    [
        HOUSES,
        HOUSES.assign(estimate=PRICE * np.exp(0.05 * NOISE)),
        HOUSES.assign(price=PRICE + 2e6 * (HOUSES["garden"] == "yes")),
        HOUSES.assign(price=3.5 * AREA + 2 * HOUSES["age_years"]),
        HOUSES.assign(year=np.arange(1700, 2000), price=np.arange(300) ** 1.5),
    ],
    ids=["plain", "strong_predictor", "two_clusters", "noiseless_linear", "trend"],
)
def test_legitimate_predictor_is_not_a_leak(frame):
    assert find_leaks(frame) == ({}, [])


@pytest.mark.parametrize("name", ["list_price", "PrevClose", "price_lag1", "Listenpreis"])
def test_find_derived_columns_retains_prior_value_unless_exact_copy(name):
    noisy_copy = PRICE * (1 + 0.005 * NOISE)
    assert find_leaks(HOUSES.assign(**{name: noisy_copy})) == ({}, [])
    assert find_leaks(HOUSES.assign(**{name: PRICE})) == ({name: "values"}, [])


def test_find_target_formulas_puts_prior_value_last():
    frame = HOUSES.assign(discount=10 * FEES, list_price=PRICE + 10 * FEES)
    assert find_leaks(frame) == ({}, [("discount", "list_price")])
