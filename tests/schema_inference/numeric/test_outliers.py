import numpy as np
import pandas as pd
import pytest

from nbmagic.parsing.values import to_label

_rng = np.random.default_rng(0)
AGES = _rng.integers(18, 90, 300).tolist()
DAYS = pd.date_range("2021-01-03", periods=200, freq="3D")


def get_reported_counts(schema):
    """Return the row count of each value that the schema's only finding reports for column x."""
    (finding,) = schema.findings
    (affected,) = finding.parameters["affected_values"]
    counts = {value.text: value.n_rows for group in affected.groups for value in group.values}
    assert (affected.columns, affected.n_rows) == (("x",), sum(counts.values()))
    return counts


@pytest.mark.parametrize(
    ("values", "sentinels"),
    [
        (AGES, [-999]),
        (AGES, [99999999999]),
        (AGES, [-999, 997, 998, 999, 99999999]),
        (_rng.integers(1, 6, 300).tolist(), [97, 98, 99]),
        (_rng.normal(size=300).tolist(), [-9999, 500]),
        (_rng.lognormal(10, 1, 300).round().tolist(), [-999]),
        (_rng.normal(size=100_000).tolist(), [-1e30]),
    ],
)
def test_repeated_outlier_becomes_category(fit_schema, values, sentinels):
    schema, (numbers, special_codes) = fit_schema([values[0], *sentinels * 3, *values[1:]])
    np.testing.assert_array_equal(numbers[~np.isnan(numbers)], values)
    assert [float(label) for label in schema.features[1].labels[1:]] == sentinels
    assert special_codes[1 : 1 + len(sentinels)].tolist() == [*range(1, 1 + len(sentinels))]
    assert get_reported_counts(schema) == dict.fromkeys(map(to_label, sentinels), 3)


@pytest.mark.parametrize("outlier", [99999999999, 999, -1e300])
def test_single_outlier_is_missing_and_reported(fit_schema, outlier):
    schema, (numbers,) = fit_schema([*AGES, outlier])
    assert np.isnan(numbers[-1])
    assert schema.features[0].binning.std == pytest.approx(np.std(AGES))
    assert get_reported_counts(schema) == {to_label(outlier): 1}


@pytest.mark.parametrize(
    ("date_format", "sentinel"),
    [
        ("%Y-%m-%d", "9999-12-31"),
        ("%Y-%m-%d", "1900-01-01"),
        ("%Y-%m-%d", "0000-00-00"),
        ("%d/%m/%Y", "99999999"),
        ("%Y%m%d", "99999999"),
        ("%Y%m%d", 99999999),
        ("%Y%m%d", 0),
    ],
)
def test_date_sentinel_becomes_category(fit_schema, date_format, sentinel):
    schema, values = fit_schema(
        [*map(type(sentinel), DAYS.strftime(date_format)), *[sentinel] * 20]
    )
    displayed = {
        x.name: x.to_display_values(feature_values)
        for x, feature_values in zip(schema.features, values, strict=True)
    }
    assert displayed["x"] == [*DAYS.date, *[None] * 20]
    assert (displayed["x (month)"][-1], displayed["x (other values)"][-1]) == (None, str(sentinel))
    assert get_reported_counts(schema) == {str(sentinel): 20}


@pytest.mark.parametrize(
    "values",
    [
        _rng.lognormal(0, 2, 500),
        _rng.standard_t(2, 500),
        np.where(_rng.random(500) < 0.7, 0, _rng.uniform(300, 900, 500)),
        _rng.choice([0.01, 0.1, 1, 10, 100], 500),
        np.r_[_rng.normal(0, 1, 450), _rng.normal(100, 1, 50)],
        _rng.integers(0, 100, 500),
    ],
)
def test_heavy_tailed_and_bimodal_values_are_not_outliers(fit_schema, values):
    schema, (numbers,) = fit_schema(values)
    assert (schema.findings, np.isnan(numbers).any()) == ((), False)


def test_declared_gaussian_column_keeps_outliers(fit_schema):
    assert fit_schema([*AGES, *[-999] * 9], gaussian=["x"])[1][0][-1] == -999


@pytest.mark.parametrize(
    "unique_values",
    [
        [0.2401, 0.2601, 2.2201, 2.2801, 6.2001, 6.3001, 12.18],
        [24, 26, 222, 228, 620, 630, 1218],
        [1.01, 1.02, 1.03, 1.04, 7.35],
        [-620, -228, -222, -26, -24],
    ],
)
def test_unevenly_spaced_discrete_values_are_not_sentinels(fit_schema, unique_values):
    schema, (numbers,) = fit_schema(unique_values * 30)
    assert (schema.findings, numbers.tolist()) == ((), unique_values * 30)


@pytest.mark.parametrize("sentinel", [99, 77, -999, 99.9])
def test_code_among_discrete_values_is_sentinel(fit_schema, sentinel):
    schema, _ = fit_schema([1, 1.5, 2, 3, 4, sentinel] * 30)
    assert get_reported_counts(schema) == {str(sentinel): 30}
