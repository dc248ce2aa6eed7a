import numpy as np
import pandas as pd
import pytest

from nbmagic.exceptions import NbmagicError


def get_families(schema):
    return {column.name: column.family for column in schema.columns}


def test_numeric_columns_get_expected_families(fit_schema, rng):
    columns = {
        "gaussian": {
            "height": rng.normal(size=300),
            "ram": rng.integers(256, 4000, 300),
            "age": rng.integers(0, 12, 300),
            "built": rng.integers(1990, 2020, 300),
            "stars": rng.integers(1, 6, 300),
            "change": rng.integers(-3, 4, 300),
        },
        "bernoulli": {"sex": rng.integers(1, 3, 300), "dose": rng.choice([0.5, 80.0], 300)},
        "multinomial": {"visits_per_year": rng.poisson(3, 300), "kids": rng.poisson(1, 300) * 1.0},
        "categorical": {"zip": rng.choice([10001, 94103, 60601], 300)},
    }
    schema, _ = fit_schema(
        pd.DataFrame(
            {k: v for family_columns in columns.values() for k, v in family_columns.items()}
        )
    )
    assert get_families(schema) == {name: family for family in columns for name in columns[family]}
    assert schema.findings == ()


def test_single_count_column_is_gaussian_unless_declared(fit_schema, rng):
    frame = pd.DataFrame({"a": rng.poisson(2, 99), "b": rng.poisson(3, 99)})
    assert get_families(fit_schema(frame[["a"]])[0]) == {"a": "gaussian"}
    assert get_families(fit_schema(frame[["a"]], multinomial=["a"])[0]) == {"a": "multinomial"}
    reduced = fit_schema(frame)[0].exclude_columns(["b"], "a leak")
    assert get_families(reduced) == {"a": "gaussian", "b": "ignore"}
    assert [feature.family for feature in reduced.features] == ["gaussian"]
    assert reduced.transform(pd.DataFrame({"a": [-1]}))[0].tolist() == [-1]


def test_ten_distinct_decimals_are_continuous(fit_schema, rng):
    assert get_families(fit_schema(rng.normal(size=10))[0]) == {"x": "gaussian"}


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_family_and_codes_are_invariant_to_scale_and_shift(fit_schema, rng, scale, shift):
    frame = pd.DataFrame(
        {"a": rng.normal(size=200), "b": rng.integers(0, 2, 200), "c": rng.integers(20, 900, 200)}
    )
    (original_schema, original_values), (scaled_schema, scaled_values) = (
        fit_schema(frame),
        fit_schema(frame * scale + shift),
    )
    assert get_families(original_schema) == get_families(scaled_schema)
    for index, feature in enumerate(original_schema.features):
        assert (
            feature.to_codes(original_values[index])
            == scaled_schema.features[index].to_codes(scaled_values[index])
        ).all()


@pytest.mark.parametrize(
    ("common_values", "rare_value", "family"),
    [([0.0], 1, "bernoulli"), ([0.0, 1], 2.5, "gaussian"), ([0.0, 1, 2], -1, "gaussian")],
)
def test_value_outside_sample_affects_family(fit_schema, common_values, rare_value, family):
    values = np.resize(common_values, 100_000)
    frame = pd.DataFrame({"x": values, "count": np.arange(len(values)) % 5})
    frame.loc[1, "x"] = rare_value
    assert get_families(fit_schema(frame)[0])["x"] == family


@pytest.mark.parametrize("common_values", [[0.5, 1.5, 2.5], [0.0, 1.0]])
def test_infinity_is_missing_at_fit_and_transform(fit_schema, transform_new_values, common_values):
    values = np.resize(common_values, 100_000)
    values[1:3] = np.inf, -np.inf
    schema, (encoded,) = fit_schema(values)
    feature = schema.features[0]
    assert feature.to_display_values(encoded[1:3]) == [None, None]
    missing_values = transform_new_values(schema, [np.inf, None, pd.NA, np.nan, pd.NaT], object)
    assert feature.to_display_values(np.array(missing_values)) == [None] * 5


@pytest.mark.parametrize("values", [[7] * 9, ["a"] * 9, [0.3, 0.1 + 0.2] * 5, [np.nan] * 9])
def test_constant_and_empty_columns_are_excluded(fit_schema, values):
    schema, encoded = fit_schema(values)
    assert (encoded, schema.used_columns) == ([], ())
    assert [finding.code for finding in schema.findings] == ["constant"]


@pytest.mark.parametrize("value", [1.0, "x"])
def test_single_value_with_missing_is_bernoulli(fit_schema, value):
    schema, (encoded,) = fit_schema([value, None, None, value] * 9)
    assert schema.features[0].family == "bernoulli"
    assert encoded[:4].tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize("dtype", ["int64", "int32", "float32", "float64"])
def test_clean_numbers_are_not_copied(fit_schema, rng, dtype):
    frame = pd.DataFrame({"x": rng.integers(100, 130, 500).astype(dtype)})
    schema, (encoded,) = fit_schema(frame)
    for array in (encoded, schema.transform(frame)[0]):
        assert array.dtype == dtype
        assert np.shares_memory(array, frame["x"].to_numpy())


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "int64[pyarrow]", "Sparse[float]", object])
def test_numeric_dtypes_give_equal_values(fit_schema, dtype):
    if "pyarrow" in str(dtype):
        pytest.importorskip("pyarrow")
    values = [30, 41, np.nan, 52] * 9
    np.testing.assert_array_equal(fit_schema(pd.Series(values).astype(dtype))[1][0], values)


def test_negative_count_is_missing_at_transform(fit_schema, transform_new_values):
    schema, _ = fit_schema([0, 1, 2, 5], multinomial=["x"])
    np.testing.assert_array_equal(transform_new_values(schema, [3, -1]), [3, np.nan])


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, -2, 3], {"multinomial": ["x"]}, "'x'.*negative.*gaussian"),
        (["a", "b", "c"], {"gaussian": ["x"]}, "'x'.*non-numeric.*categorical"),
        ([1, 2, 3], {"bernoulli": ["x"]}, "'x'.*3 unique values.*categorical"),
        ([1, -2, 3], {"distributions": {"x": "lognormal"}}, "'x'.*negative"),
        ([1, 2.5, 3], {"distributions": {"x": "poisson"}}, "'x'.*non-integer"),
        (["a", "b", "c"], {"distributions": {"x": "normal"}}, "'x'.*non-numeric"),
        ([1, 2, 3], {"distributions": {"x": "normal"}, "categorical": ["x"]}, "only to numeric"),
        ([1, 2, 3], {"gaussian": ["X"]}, "Did you mean 'x'"),
        ([1, 2, 3], {"language": "englsh"}, "Did you mean 'english'"),
    ],
)
def test_invalid_declaration_error_names_column_and_fix(fit_schema, values, options, message):
    with pytest.raises(NbmagicError, match=message):
        fit_schema(values, **options)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "multinomial", "categorical", "text"])
@pytest.mark.parametrize("values", [[0, 1] * 9, [3] * 18, ["0", "1", "?"] * 6])
def test_declared_family_overrides_inference(fit_schema, family, values):
    schema, _ = fit_schema(values, **{family: ["x"]})
    assert schema.columns[0].family == schema.features[0].family == family


def test_declared_distribution_is_set_on_feature(fit_schema):
    schema, _ = fit_schema([1, 2] * 9, distributions={"x": "poisson"})
    assert schema.features[0].distribution == "poisson"


def test_integers_with_category_name_are_categorical(fit_schema, rng):
    category_names, quantity_names = (
        ["Pclass", "TrafficType", "region"],
        ["YearsAtCompany", "n_store", "age_group"],
    )
    frame = pd.DataFrame(rng.integers(1, 6, (100, 6)), columns=category_names + quantity_names)
    expected = dict.fromkeys(category_names, "categorical") | dict.fromkeys(
        quantity_names, "gaussian"
    )
    assert get_families(fit_schema(frame)[0]) == expected
