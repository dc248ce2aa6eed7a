import numpy as np
import pandas as pd
import pytest

from nbmagic import NbmagicError
from nbmagic.schema_inference.numeric_target import parse_numeric_target


def test_parse_numeric_target_parses_amounts_and_drops_missing_tokens():
    target = parse_numeric_target(pd.Series(["$1,200.50", "$80", "?", None, "$1.2M"], name="price"))
    assert target.values.tolist() == [1200.5, 80, 1.2e6]
    assert target.is_labeled.tolist() == [True, True, False, False, True]
    assert target.findings[0].parameters["n_dropped"] == 2


@pytest.mark.parametrize(
    "values",
    [np.r_[np.zeros(950), np.arange(1, 51)], np.r_[np.ones(999), 0], 1e9 + np.arange(500) / 7],
)
def test_parse_numeric_target_leaves_no_band_empty(values):
    target = parse_numeric_target(pd.Series(values))
    assert len(set(target.classes)) == len(target.classes) > 1
    assert np.bincount(target.codes, minlength=len(target.classes)).all()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([1.0, 2.0, np.inf], "finite"),
        ([5.0, 5.0, np.nan], "constant"),
        ([1.0, 2.0, np.nan, np.nan, np.nan], "missing in 3 of 5"),
        (["1", "2", "on request"], "'on request'"),
        (pd.to_datetime(["2020-01-01", "2021-01-01"]), "dtype datetime"),
    ],
)
def test_parse_numeric_target_rejects_invalid_values(values, cause):
    with pytest.raises(NbmagicError, match=cause):
        parse_numeric_target(pd.Series(values))


@pytest.mark.parametrize("invalid_values", [[-999], [-999] * 40, [9_999_999] * 5, [2.5e8]])
def test_parse_numeric_target_drops_sentinels_and_gross_outliers(invalid_values):
    prices = np.random.default_rng(0).lognormal(12, 0.4, 300)
    values = pd.Series([*prices, *invalid_values], name="price")
    target = parse_numeric_target(values)
    np.testing.assert_array_equal(target.values, prices)
    assert [finding.suggested_option for finding in target.findings] == [("keep", ["price"])]
    assert parse_numeric_target(values, keep=["price"]).is_labeled.all()


@pytest.mark.parametrize("seed", range(5))
def test_parse_numeric_target_keeps_long_tails_and_zeros(seed):
    rng = np.random.default_rng(seed)
    for values in (rng.lognormal(7, 1.5, 500), rng.normal(900, 30, 500), rng.poisson(0.3, 500)):
        assert parse_numeric_target(pd.Series(values * (rng.random(500) < 0.8))).is_labeled.all()
