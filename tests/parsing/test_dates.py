import datetime as dt

import numpy as np
import pandas as pd
import pytest
from dateutil import tz

from nbmagic import NbmagicError
from nbmagic.findings.rendering import render_message
from nbmagic.parsing.dates import DateFormat, get_timezone_name

DAYS = pd.Series(pd.date_range("2021-01-03", periods=60, freq="11D"))
TIMESTAMPS = pd.Series(pd.date_range("2021-01-03", periods=60, freq="16001min"))


def assert_same_features(actual, expected):
    assert [feature.name for feature in actual[0].features] == [
        feature.name for feature in expected[0].features
    ]
    np.testing.assert_array_equal(actual[1], expected[1])


def test_date_column_yields_timestamp_and_varying_parts(fit_schema):
    schema, feature_values = fit_schema(TIMESTAMPS)
    display_values = {
        feature.name: feature.to_display_values(values)[:2]
        for feature, values in zip(schema.features, feature_values, strict=True)
    }
    assert display_values == {
        "x": [dt.date(2021, 1, 3), dt.datetime(2021, 1, 14, 2, 41)],
        "x (hour)": ["00:00", "02:00"],
        "x (month)": ["January", "January"],
        "x (weekday)": ["Sunday", "Thursday"],
    }
    monthly = pd.Series(pd.period_range("2020-01", periods=30, freq="M"))
    assert [feature.name for feature in fit_schema(monthly)[0].features] == ["x", "x (month)"]


@pytest.mark.parametrize(
    "date_format",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m-%d-%y"],
        *["%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%d%b%Y", "%y-%m-%d", " %Y年%m月%d日", "%Y%m%d"],
    ],
)
def test_date_strings_match_datetime_dtype(fit_schema, date_format):
    from_text = fit_schema([day.strftime(date_format) for day in DAYS])
    assert_same_features(from_text, fit_schema(DAYS))
    assert from_text[0].findings == ()


@pytest.mark.parametrize(
    "date_format",
    [
        *["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%dT%H:%M:%S+05:30"],
        *["%m/%d/%Y %I:%M %p", "%d.%m.%Y, %H:%M", "%a %b %d %H:%M:%S UTC %Y"],
        *["%d/%b/%Y:%H:%M:%S +0000", "[%d/%b/%Y:%H:%M:%S -0700]", "%d/%m/%Y %H.%M"],
        *["%Y-%m-%d-%H:%M:%S", "%Y/%m/%d %I:%M:%S %p GMT+5:30", "%Y-%m-%d-%H.%M.%S.%f"],
        *[
            "%Y%m%dT%H%M%SZ",
            "%Y%m%d_%H%M%S",
            "%Y:%m:%d %H:%M:%S",
            "%H:%M %d/%m/%Y",
            "%d/%m/%Y %Hh%M",
        ],
        *["%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)", "%B %d, %Y at %I:%M%p"],
        *["%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d %H:%M:%S +0000 UTC", "%Y-%m-%d_%H-%M-%S"],
    ],
)
def test_timestamp_strings_match_datetime_dtype(fit_schema, date_format):
    assert_same_features(fit_schema(TIMESTAMPS.dt.strftime(date_format)), fit_schema(TIMESTAMPS))


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: days.dt.date,
        lambda days: days.astype(object),
        lambda days: days.astype("M8[s]"),
        lambda days: days.astype("category"),
        lambda days: days.dt.tz_localize("Asia/Tokyo"),
        lambda days: days.dt.strftime("%Y%m%d").astype(int),
        lambda days: days.dt.strftime("%d/%m/%Y").where(days.index % 2 == 0, days.astype(str)),
    ],
)
def test_other_date_types_match_datetime_dtype(fit_schema, convert):
    assert_same_features(fit_schema(convert(DAYS)), fit_schema(DAYS))


@pytest.mark.parametrize("dtype", ["date32[pyarrow]", "timestamp[s][pyarrow]"])
def test_arrow_dates_match_datetime_dtype(fit_schema, dtype):
    pytest.importorskip("pyarrow")
    assert_same_features(fit_schema(DAYS.astype(dtype)), fit_schema(DAYS))


def test_non_english_month_names_are_parsed(fit_schema):
    schema, feature_values = fit_schema(
        ["3. März 2021", "1er août 2021", "9 de diciembre de 2021", "4th May 2021"]
    )
    assert schema.features[1].to_display_values(feature_values[1]) == [
        "March",
        "August",
        "December",
        "May",
    ]


def test_pivot_year_keeps_two_digit_years_contiguous(fit_schema):
    births = pd.Series(pd.date_range("1938-01-20", "2006-01-01", periods=50)).dt.normalize()
    assert_same_features(fit_schema(births.dt.strftime("%d/%m/%y")), fit_schema(births))


def test_timezone_is_converted_to_training_timezone(fit_schema, transform_new_values):
    paris = TIMESTAMPS.dt.tz_localize("Europe/Paris")
    schema, feature_values = fit_schema(paris)
    utc = paris.dt.tz_convert("UTC")[:3]
    assert (
        transform_new_values(schema, utc)
        == transform_new_values(schema, utc.astype(str))
        == feature_values[0][:3].tolist()
    )


def test_field_order_is_fixed_at_fit(fit_schema, transform_new_values):
    schema, _ = fit_schema(DAYS.dt.strftime("%d/%m/%Y"))
    seconds = np.array(transform_new_values(schema, ["02/03/2021", "soon", None]))
    assert schema.features[0].to_display_values(seconds) == [dt.date(2021, 3, 2), None, None]


@pytest.mark.parametrize(("separator", "first_field"), [("/", "month"), (".", "day")])
def test_ambiguous_field_order_is_reported(fit_schema, separator, first_field):
    schema, _ = fit_schema(
        [separator.join(["02", f"{field:02}", "2021"]) for field in range(1, 13)]
    )
    (finding,) = schema.findings
    assert finding.code == "ambiguous_date"
    assert f"The {first_field} was parsed first" in render_message(finding)


def test_missing_dates_are_missing_in_every_part(fit_schema):
    schema, feature_values = fit_schema(DAYS.astype(str).where(DAYS.index > 0, "?"))
    assert_same_features((schema, feature_values), fit_schema(DAYS.where(DAYS.index > 0)))
    assert [
        feature.to_display_values(values)[0]
        for feature, values in zip(schema.features, feature_values, strict=True)
    ] == [None] * 3


def test_spreadsheet_serial_dates_are_reported(fit_schema):
    serials = (DAYS - pd.Timestamp("1899-12-30")).dt.days.sample(99, replace=True, random_state=0)
    assert "origin='1899-12-30'" in render_message(fit_schema(serials)[0].findings[0])
    assert fit_schema(serials.to_frame("salary"))[0].findings == ()


def test_get_timezone_name_falls_back_to_offset():
    zones = tz.gettz("Europe/Paris"), tz.tzoffset(None, -5400)
    timezone_names = [get_timezone_name(dt.datetime(2024, 1, 31, tzinfo=zone)) for zone in zones]
    assert timezone_names == ["Europe/Paris", "UTC-01:30"]


@pytest.mark.parametrize(
    ("date_format", "expected"),
    [
        ("%m/%d/%Y", [dt.date(2022, 2, 11), None, dt.date(2022, 10, 25)]),
        ("%d.%m.%y", [dt.date(2022, 11, 2), dt.date(2022, 10, 25), None]),
        ("%y-%m-%d", [None] * 3),
        ("%Y-%m-%d", [None] * 3),
    ],
)
def test_batch_does_not_change_field_order(fit_schema, transform_new_values, date_format, expected):
    schema, _ = fit_schema(DAYS.dt.strftime(date_format))
    seconds = transform_new_values(schema, ["02/11/2022", "25/10/2022", "10/25/2022"])
    assert schema.features[0].to_display_values(np.array(seconds)) == expected


def test_training_date_in_other_order_is_missing_and_quoted(fit_schema):
    schema, feature_values = fit_schema([*DAYS.dt.strftime("%m/%d/%Y"), "25/10/2022"])
    assert np.flatnonzero(np.isnan(feature_values[0])).tolist() == [len(DAYS)]
    assert any("'25/10/2022'" in render_message(finding) for finding in schema.findings)


def test_training_column_with_two_field_orders_is_excluded_or_rejected(fit_schema):
    texts = [*DAYS.dt.strftime("%m/%d/%Y"), *DAYS[:30].dt.strftime("%d/%m/%Y")]
    schema, _ = fit_schema(texts)
    assert schema.features == ()
    assert schema.findings[0].parameters["reason"] == "mixed_date_orders"
    with pytest.raises(NbmagicError, match="day-first and month-first"):
        fit_schema(texts, keep=["x"])


@pytest.mark.parametrize("convert", [str, lambda time: time, lambda time: f"{time:%I:%M:%S %p}"])
def test_times_whose_minutes_could_be_months_are_not_dates(fit_schema, convert):
    times = [dt.time(hour, minute) for hour in range(1, 24) for minute in (5, 10)]
    _, (hours,) = fit_schema([*map(convert, times)])
    np.testing.assert_allclose(hours, [time.hour + time.minute / 60 for time in times])


@pytest.mark.parametrize("dtype", [None, object])
@pytest.mark.parametrize(("name", "hours"), [("PST", -8), ("CEST", 2), ("CET", 1), ("IST", 5.5)])
def test_named_fixed_timezone_uses_its_offset(fit_schema, transform_new_values, name, hours, dtype):
    timestamps = TIMESTAMPS.dt.tz_localize(dt.timezone(dt.timedelta(hours=hours), name))
    fitted = fit_schema(timestamps.astype(dtype or timestamps.dtype))
    assert_same_features(fitted, fit_schema(TIMESTAMPS))
    assert transform_new_values(fitted[0], timestamps.dt.tz_convert("UTC")[15:18]) == (
        fitted[1][0][15:18].tolist()
    )


def test_utc_offset_with_seconds_is_parsed_in_any_batch(fit_schema, transform_new_values):
    schema, _ = fit_schema(TIMESTAMPS.dt.tz_localize("UTC"))
    monrovia = pd.Timestamp("1970-01-01", tz="UTC").tz_convert("Africa/Monrovia")
    assert transform_new_values(schema, [monrovia]) == [0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("9999-12-31", "9999-12-31"),
        ("31/12/9999 23:59", "9999-12-31T23:59"),
        ("99991231", "9999-12-31"),
        ("0001-01-01 00:00:00", "0001-01-01"),
        ("1600-02-29", "1600-02-29"),
        ("2500-02-29", "NaT"),
    ],
)
def test_dates_beyond_nanosecond_range_are_parsed(text, expected):
    seconds = DateFormat("dmy").parse_values(np.array([text, "2024-01-31"], object))
    expected_dates = np.array([expected, "2024-01-31"], "M8[s]")
    expected_seconds = (expected_dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    np.testing.assert_array_equal(seconds, expected_seconds)
