import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nbmagic.findings.rendering import render_message
from nbmagic.options import Options
from nbmagic.schema_inference.table import infer_schema

DURATIONS = pd.to_timedelta(np.arange(1, 300), unit="m")
DAYS = pd.date_range("2022-01-01", periods=90, freq="4D")


def infer_column_schema(raw_values):
    return infer_schema(pd.DataFrame({"c": raw_values}), Options())[0]


def transform_column(schema, raw_values):
    frame = pd.DataFrame({"c": raw_values})
    return dict(
        zip((feature.name for feature in schema.features), schema.transform(frame), strict=True)
    )["c"]


@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize(
    "training_values", [DURATIONS, [str(x)[-8:] for x in DURATIONS], DURATIONS.astype(str)]
)
def test_duration_strings_match_timedelta_dtype(training_values, repeats):
    schema, texts = infer_column_schema(training_values), ["00:05:00", "04:30:00"] * repeats
    expected = transform_column(schema, pd.to_timedelta(texts))
    assert_allclose(expected[:2], transform_column(schema, training_values)[[4, 269]])
    assert_allclose(transform_column(schema, texts), expected)
    assert_allclose(transform_column(schema, [f"0 days {x}" for x in texts]), expected)


def test_ambiguous_date_without_fitted_order_is_nan():
    assert np.isnan(transform_column(infer_column_schema(DAYS), ["01/10/2022"])).all()


@pytest.mark.parametrize(
    ("main_template", "other_template"),
    [("{}%", "${}"), ("${}", "{}%"), ("{} MB", "{} Mb"), ("{} MW", "{} mW")],
)
def test_other_dimension_is_not_converted_to_column_unit(main_template, other_template):
    schema = infer_column_schema(
        [(main_template if n % 3 else other_template).format(n) for n in range(1, 90)]
    )
    assert "mixed_units" in [finding.code for finding in schema.findings]
    assert_allclose(
        transform_column(schema, [main_template.format(5), other_template.format(5)]), [5, np.nan]
    )


def test_rates_and_micrograms_are_parsed():
    assert (
        transform_column(infer_column_schema([f"${n}/hr" for n in range(20, 90)]), ["$45/hr"]) == 45
    )
    doses = infer_column_schema([f"{n} mg" if n % 3 else f"{n}00 mcg" for n in range(1, 90)])
    assert transform_column(doses, ["500 mcg"]) == pytest.approx(0.5)


@pytest.mark.parametrize("template", ["{}/{}", "{}x{} cm"])
def test_compound_values_are_not_reported_as_identifiers(template):
    (finding,) = infer_column_schema(
        [template.format(100 + n, 60 + n % 31) for n in range(80)]
    ).findings
    assert finding.code == "unusable"
    assert "a column of its own" in render_message(finding)


def test_repeated_word_in_numeric_column_is_special_value(fit_schema, rng):
    schema, (numbers, special_codes) = fit_schema(
        [*map(str, rng.normal(size=50)), *["refused"] * 3, "typo"]
    )
    assert np.isnan(numbers).sum() == 4
    assert schema.features[1].to_display_values(special_codes[-3:]) == [
        "refused",
        "refused",
        "(none)",
    ]
    rows = pd.DataFrame({"x": ["refused", "typo"]})
    assert schema.columns[0].find_unparsed_rows(
        schema.get_raw_columns(rows)[0], schema.transform(rows)[0]
    ).tolist() == [0, 1]


def test_equal_instants_in_two_zones_keep_their_local_times(fit_schema, transform_new_values):
    instant = pd.Timestamp("2022-01-01 12:00", tz="UTC")
    instants = [instant, instant.tz_convert("Asia/Tokyo")]
    utc_seconds, tokyo_seconds = transform_new_values(fit_schema(DAYS)[0], instants, object)
    assert tokyo_seconds - utc_seconds == 9 * 3600


def test_boolean_matches_its_text_category_and_one_does_not(fit_schema, transform_new_values):
    schema, _ = fit_schema(["True", "False", "Maybe"] * 5)
    codes = np.array(transform_new_values(schema, [1, True, False, 0], object))
    assert schema.features[0].to_display_values(codes) == [None, "True", "False", None]


def test_float32_special_value_code_does_not_depend_on_batch_size(fit_schema, rng):
    schema, _ = fit_schema([*rng.normal(size=50), *[-999.9] * 5])
    rows = pd.DataFrame({"x": np.full(20, -999.9, np.float32)})
    assert schema.transform(rows)[1][0] == schema.transform(rows[:1])[1][0]
