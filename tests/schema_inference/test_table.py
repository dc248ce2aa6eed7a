import dataclasses
import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from nbmagic.datasets import make_phones
from nbmagic.exceptions import NbmagicError
from nbmagic.preprocessing.features import CategoricalFeature, NumericFeature
from nbmagic.preprocessing.frames import find_empty_rows
from nbmagic.schema_inference.csv_errors import validate_csv_parsing
from nbmagic.schema_inference.table import infer_count_matrix_schema


@pytest.fixture
def frame():
    return make_phones(120).assign(id=range(120), when=pd.date_range("2020-01-01", periods=120))


def test_schema_is_invariant_to_column_order(fit_schema, frame):
    (schema, values), (reversed_schema, reversed_values) = (
        fit_schema(frame),
        fit_schema(frame.iloc[:, ::-1]),
    )
    assert [feature.name for feature in schema.features] == [
        feature.name for feature in reversed_schema.features
    ]
    np.testing.assert_array_equal(values, reversed_values)
    reordered = frame.iloc[:, ::-1].drop(columns="id").assign(extra=1)
    np.testing.assert_array_equal(schema.transform(reordered), values)


def test_inference_does_not_mutate_frame(fit_schema, frame):
    frame = frame.assign(odd=[np.inf, 1.5, 2.5] * 40, typed=[" a", "A ", "?"] * 40)
    original = frame.copy(deep=True)
    fit_schema(frame)
    pd.testing.assert_frame_equal(frame, original)


def test_integer_weights_equal_repeated_rows(fit_schema, frame, rng):
    weights = rng.integers(0, 4, len(frame))
    weighted, _ = fit_schema(frame, weights.astype(float))
    repeated, _ = fit_schema(frame.iloc[np.repeat(np.arange(len(frame)), weights)])
    assert [column.family for column in weighted.columns] == [
        column.family for column in repeated.columns
    ]
    for weighted_feature, repeated_feature in zip(
        weighted.features, repeated.features, strict=True
    ):
        if isinstance(weighted_feature, NumericFeature):
            np.testing.assert_allclose(
                weighted_feature.binning.frequencies, repeated_feature.binning.frequencies
            )


def test_schema_accepts_any_column_names_and_index(fit_schema, rng):
    names = [1, "1", ("a", 2), "index", "when (month)"]
    frame = pd.DataFrame(rng.normal(size=(40, 5)), columns=names, index=["r"] * 40)
    frame["when"] = pd.date_range("2020-01-01", periods=40, freq="7D")
    schema, _ = fit_schema(frame)
    assert schema.used_columns == (*names, "when")
    assert len({feature.name for feature in schema.features}) == 7


def test_empty_unnamed_column_has_no_finding(fit_schema):
    schema, _ = fit_schema(pd.DataFrame({"a": [1.5, 2.5, 4.0], "Unnamed: 1": np.nan}))
    assert (schema.used_columns, schema.findings) == (("a",), ())


@pytest.mark.parametrize(
    "make_value", [lambda i: {"k": i}, lambda i: [i, i + 1], lambda i: np.ones(2) * i]
)
def test_nested_values_are_excluded(fit_schema, make_value):
    schema, _ = fit_schema(pd.Series([make_value(i) for i in range(30)]))
    assert [finding.code for finding in schema.findings] == ["unusable"]


def test_sparse_matrix_is_one_multinomial_feature():
    counts = np.array([[1, 0, 2], [0, 3, 0]])
    schema, (values,) = infer_count_matrix_schema(sparse.coo_array(counts))
    assert (schema.features[0].family, schema.features[0].words) == (
        "multinomial",
        ("x0", "x1", "x2"),
    )
    np.testing.assert_array_equal(values.toarray(), counts)
    np.testing.assert_array_equal(schema.transform(counts)[0].toarray(), counts)
    with pytest.raises(NbmagicError, match="2 features"):
        schema.transform(counts[:, :2])
    with pytest.raises(NbmagicError, match="Negative"):
        infer_count_matrix_schema(sparse.csr_matrix(-counts))


VALUE_STRATEGIES = [
    st.floats(-1e100, 1e100) | st.sampled_from([np.nan, np.inf]),
    st.integers(-(2**70), 2**70),
    st.integers(0, 3),
    st.booleans(),
    st.text(max_size=30),
    st.text("0123456789.,-/:$% ek(", max_size=10),
    st.dates().map(str),
    st.dates(dt.date(1900, 1, 1), dt.date(2100, 1, 1)).map("{:%d/%m/%y}".format),
    st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1)),
    st.lists(st.text("abc", max_size=2), max_size=3),
    st.sampled_from(
        [None, pd.NA, "?", Decimal("1.5"), b"x", {"a": 1}, dt.timedelta(1), dt.time(3)]
    ),
]


@st.composite
def generate_frames(draw):
    n_rows = draw(st.sampled_from([1, 3, 20]))
    strategies = st.lists(st.sampled_from(VALUE_STRATEGIES), min_size=1, max_size=2).map(st.one_of)
    columns = [draw(st.lists(draw(strategies), min_size=n_rows, max_size=n_rows)) for _ in range(3)]
    return pd.DataFrame(
        {k: pd.Series(v, dtype=object) for k, v in zip("abc", columns, strict=True)}
    ).infer_objects()


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(generate_frames())
def test_any_frame_gives_valid_feature_values(fit_schema, frame):
    validate_csv_parsing(frame)
    assert len(find_empty_rows(frame)) == len(frame)
    schema, values = fit_schema(frame)
    for feature, feature_values in zip(schema.features, values, strict=True):
        assert len(feature.to_display_values(feature_values)) == len(frame)
        if isinstance(feature, CategoricalFeature):
            assert feature_values.max() <= feature.n_value_codes
        elif isinstance(feature, NumericFeature):
            assert not np.isinf(feature_values).any()


def test_feature_frequencies_are_weighted(fit_schema):
    frame = pd.DataFrame(
        {
            "level": ["a", "b", "c", None],
            "number": [1.5, 2.5, np.nan, 3.5],
            "text": ["red fox red", "red hen", None, "hen"],
        }
    )
    schema, _ = fit_schema(frame, np.array([1.0, 2, 3, 4]), text=["text"])
    category, number, text = schema.features
    np.testing.assert_allclose(category.frequencies, [0.1, 0.2, 0.3, 0.4, 0])
    np.testing.assert_allclose(number.frequencies, [0.1, 0.2, 0.4, 0.3, 0])
    assert dict(zip(text.words, text.frequencies, strict=True)) == pytest.approx(
        {"fox": 0.1, "red": 0.3, "hen": 0.6}
    )


def collect_leaves(item):
    if dataclasses.is_dataclass(item):
        item = [getattr(item, field.name) for field in dataclasses.fields(item)]
    if isinstance(item, dict):
        item = [*item, *item.values()]
    return (
        [y for x in item for y in collect_leaves(x)] if isinstance(item, list | tuple) else [item]
    )


@pytest.mark.parametrize("zone", ["Europe/Paris", "+05:30", "UTC"])
def test_encoders_are_plain_data(fit_schema, frame, zone):
    frame["when"] = frame["when"].dt.tz_localize(zone)
    frame["note"] = "a few words about phone number " + frame["ram"].astype(str)
    schema, _ = fit_schema(frame)
    assert set(map(type, collect_leaves(schema.columns))) <= {
        str,
        int,
        float,
        bool,
        type(None),
        np.ndarray,
    }
    assert "when (hour)" not in [feature.name for feature in schema.features]


@pytest.mark.parametrize(
    "training_values",
    [
        ["1.5", "2.5", "4"],
        ["a", "b", "c"],
        ["2020-01-31", "2021-02-03"],
        ["the red fox ran", "an old hen sat"],
    ],
)
def test_encoder_marks_unparsed_values(fit_schema, training_values):
    schema, _ = fit_schema(
        training_values * (1 if " " in training_values[0] else 9),
        text=["x"] * (" " in training_values[0]),
    )
    rows = pd.DataFrame({"x": [training_values[0], None, "N/A", "twelve"]})
    is_unparsed = schema.columns[0].find_unparsed_rows(
        schema.get_raw_columns(rows)[0], schema.transform(rows)[0]
    )
    assert is_unparsed.tolist() == [False, False, False, True]


@pytest.mark.slow
def test_long_truncated_value_avoids_regex_backtracking(fit_schema):
    """A backtracking pattern would take minutes on the last value."""
    values = [f'{{"k": {row}}}' for row in range(30)] + ["{" + '"k": 1, ' * 300_000]
    assert [finding.code for finding in fit_schema(values)[0].findings] == ["unusable"]
