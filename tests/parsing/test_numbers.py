from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from nbmagic.findings.rendering import render_message
from nbmagic.privacy.quoted_values import remove_pii_values

NUMBERS = np.round(np.random.default_rng(0).normal(500, 2000, 60), 2)
SWAP_MARKS = str.maketrans(",.", ".,")


def get_finding_codes(schema):
    return [finding.code for finding in schema.findings]


@pytest.mark.parametrize(
    "format_number",
    [
        str,
        "{:,.2f}".format,
        " {:.2f}\t".format,
        "${:,.2f}".format,
        "USD {:.2f}".format,
        "{:.2f}%".format,
        "{:.2f} kg".format,
        "{:.8E}".format,
        lambda x: f"{x:,.2f}".translate(SWAP_MARKS),
        lambda x: f"{x:,.2f} €".translate(SWAP_MARKS),
        lambda x: str(x).replace(".", ","),
        lambda x: f"{x:,.2f}".replace(",", "\u202f").replace(".", ","),
        lambda x: f"{x:,.2f}".replace(",", "'"),
        lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
        lambda x: f"{-x}-" if x < 0 else f"+{x}",
        lambda x: str(x).replace("-", "−"),
        lambda x: x if x > 0 else str(x),
    ],
)
def test_formatted_numbers_parse_to_original_values(fit_schema, format_number):
    schema, (parsed,) = fit_schema([format_number(x) for x in NUMBERS])
    np.testing.assert_array_equal(parsed, NUMBERS)
    assert schema.columns[0].family == "gaussian"
    assert get_finding_codes(schema) == ["numbers_as_text"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1.2k", "3M", "950", "2.5K"], [1200, 3e6, 950, 2500]),
        (["900,000", "1.2M", "450,500"], [9e5, 1.2e6, 450_500]),
        (["900000", "1.2m", "3m"], [9e5, 1.2e6, 3e6]),
        (["$1.2B", "$3B", "$750M", "$20"], [1.2e9, 3e9, 7.5e8, 20]),
        (["1.2B", "3B", "4.5B"], [1.2e9, 3e9, 4.5e9]),
        (["1,2 Mio. €", "900.000 €", "2,5 Mrd. €"], [1.2e6, 9e5, 2.5e9]),
        (["1.5 million", "2 billion", "40"], [1.5e6, 2e9, 40]),
        (["1.8m", "1.75 m", "1.6", "150 cm"], [1.8, 1.75, 1.6, 1.5]),
        (["70 kg", "80 kg", "1000 g", "100 lbs"], [70, 80, 1, 45.359237]),
        (["500 ms", "700 ms", "2 s"], [500, 700, 2000]),
        (["45%", "60%", "75%", 0.5, "0.25"], [45, 60, 75, 50, 25]),
        (["$5", "USD 6", "7 usd"], [5, 6, 7]),
        (["59:30", "1:00:30", "45:00"], [59.5, 60.5, 45]),
        (["1:37.500", "2:15.000", "1:00:30.000"], [1.625, 2.25, 60.5]),
        (["03:15:00Z", "14:30:00Z", "22:45 UTC"], [3.25, 14.5, 22.75]),
        (["12am", "7 AM", "6:30am", "12 pm", "3 p.m."], [0, 7, 6.5, 12, 15]),
        (["140 pm", "70 pm", "20 pm"], [140, 70, 20]),
        (["12:30", "1:00:30", "5:15"], [12.5, 60.5, 5.25]),
        (["$20", "$30", "$40"] * 9 + ["$1.2T", "$5MM"], [20, 30, 40] * 9 + [1.2e12, 5e6]),
        (["1 km", "2 km", "500 m", "10mm"], [1, 2, 0.5, 1e-5]),
        (["5 t", "6 t", "7.5 t"], [5, 6, 7.5]),
        (["89:30", "1:40:30", "45:00"], [89.5, 100.5, 45]),
        (["19:30", "08:15:00", "13:00"], [19.5, 8.25, 13]),
        (["1 year", "2 years", "15 years"], [1, 2, 15]),
        (["12,34,567", "1,000", "5.5"], [1234567, 1000, 5.5]),
        (["3,5", "4,25", "2.5", "1,75"], [3.5, 4.25, 2.5, 1.75]),
        (["9:30", "2:15 PM", "12:00 am", "23:45:00"], [9.5, 14.25, 0, 23.75]),
        (["1 days 12:00:00", "0 days 06:00:00", "3 days 00:00:00"], [1.5, 0.25, 3]),
        (pd.to_timedelta([36, 6, 72], unit="h"), [1.5, 0.25, 3]),
        ([Decimal("1.5"), Decimal("2.25"), Decimal("NaN"), Decimal(7)], [1.5, 2.25, np.nan, 7]),
    ],
)
def test_multipliers_units_and_times_are_parsed(fit_schema, texts, expected):
    np.testing.assert_allclose(fit_schema(texts)[1][0], expected, rtol=1e-14)


@pytest.mark.parametrize(
    "missing_token", ["", " ", "?", "N/A", "-", "unknown", "#DIV/0!", "None", "inf"]
)
def test_missing_tokens_in_numeric_column_parse_as_nan(fit_schema, missing_token):
    schema, (parsed,) = fit_schema([*map(str, NUMBERS[:5]), *[missing_token] * 20])
    np.testing.assert_array_equal(parsed, [*NUMBERS[:5], *[np.nan] * 20])
    assert get_finding_codes(schema) == ["missing_markers"]
    assert schema.columns[0].missing_rate == 0.8


def test_unparseable_text_is_nan_and_pii_is_not_quoted(fit_schema):
    schema, (parsed,) = fit_schema([*map(str, NUMBERS), "ask Dr Jones", "<5"])
    np.testing.assert_array_equal(parsed, [*NUMBERS, np.nan, 5])
    assert get_finding_codes(schema) == ["missing_markers"]
    assert "Jones" not in repr(remove_pii_values(schema.findings))


@pytest.mark.parametrize(
    ("texts", "expected_first", "expected_message"),
    [
        (["1.234", "5.678", "9.012"], 1.234, "'1.234'"),
        (["1,234", "5,678", "9,012"], 1234, "A comma was parsed as thousands"),
        (["1.234", "5.678", "9.012", "12.500", "3.000", "980"], 1234, "It was parsed as thousands"),
    ],
)
def test_ambiguous_decimal_mark_is_reported(fit_schema, texts, expected_first, expected_message):
    schema, (parsed,) = fit_schema(texts)
    assert parsed[0] == expected_first
    assert get_finding_codes(schema)[0] == "ambiguous_number"
    assert expected_message in render_message(schema.findings[0])


@pytest.mark.parametrize(
    ("template", "other"),
    [("${}", "¥3000"), ("{} kg", "12 cm"), ("{}", "200 lb"), ("{} USD", "70 MXN")],
)
def test_incompatible_unit_is_nan_and_reported(fit_schema, template, other):
    schema, (numbers,) = fit_schema([*map(template.format, range(50, 110)), other] * 2)
    assert np.isnan(numbers[-1])
    assert f"2 values in 'x' ({other!r})" in render_message(schema.findings[0])


def test_single_value_determines_decimal_mark(fit_schema):
    texts = [f"{integer},125" for integer in range(1, 999)]
    texts[500] = "3,5"
    schema, (parsed,) = fit_schema(texts)
    assert parsed[0] == 1.125
    assert "ambiguous_number" not in get_finding_codes(schema)


def test_number_format_is_fixed_at_fit(fit_schema, transform_new_values):
    schema, _ = fit_schema(["1,5", "2,25", "1.000,5"])
    np.testing.assert_array_equal(
        transform_new_values(schema, ["1,234", "1.234", "?"]), [1.234, 1234, np.nan]
    )
    assert transform_new_values(schema, [1.234]) == [1.234]


@pytest.mark.parametrize(
    "values",
    [
        ["0", "1", "2", "3+"],
        ["00501", "02134", "10001", "94103"],
        ["1A", "2A", "3A", "4A"],
        ["rs12", "rs13", "rs14", "rs15"],
        ["1.2.10", "1.3.11", "2.1.12", "2.2.13"],
    ],
)
def test_number_like_codes_are_categorical(fit_schema, values):
    schema, _ = fit_schema(values * 10)
    assert schema.features[0].labels == tuple(values)


def test_mixed_currencies_are_reported_and_addresses_are_categorical(fit_schema):
    schema, (numbers,) = fit_schema([f"{symbol}{x}" for x in range(50, 90) for symbol in "$£¥€"])
    assert (np.isnan(numbers).sum(), get_finding_codes(schema)[0]) == (120, "mixed_units")
    streets = [f"{x} {a}{b}ton" for x in range(1, 15) for a in "ABCD" for b in "aeio"]
    assert fit_schema(streets * 3)[0].columns[0].family == "categorical"


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["235.000 km", "900 km", "12.500 km"], [235_000, 900, 12_500]),
        ([*(f"{n}.417 €" for n in range(1, 99)), "850 €"], [*range(1417, 99_417, 1000), 850]),
        ([*(f"{n}.125" for n in range(1, 99)), "5"], [*np.arange(1.125, 99), 5]),
        (["1.234", "5.678", "12"], [1.234, 5.678, 12]),
    ],
)
def test_integers_imply_that_points_separate_thousands(fit_schema, texts, expected):
    np.testing.assert_array_equal(fit_schema(texts)[1][0], expected)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["235.000 km", "12.500 km", "1.250 km", "?"], [235_000, 12_500, 1250, np.nan]),
        (["1,234 kg", "5,678 kg", "9,012 kg", None], [1.234, 5.678, 9.012, np.nan]),
        (["1.250 kg", "12.500 kg", "900 kg"], [1.25, 12.5, 900]),
    ],
)
def test_advice_on_ambiguous_mark_gives_other_interpretation(fit_schema, texts, expected):
    advice = render_message(fit_schema(texts)[0].findings[0]).split("convert with ")[1]
    converted = eval(f"column{advice.rstrip('.')}", {"column": pd.Series(texts), "pd": pd})
    np.testing.assert_array_equal(converted, expected)


@pytest.mark.parametrize("template", ["{} kg ", " {}  kg", "{}\xa0kg\t", "{} kg\u200b"])
def test_whitespace_does_not_make_another_unit(fit_schema, template):
    schema, _ = fit_schema([(template if n % 3 else "{} kg").format(n) for n in range(50, 90)])
    assert get_finding_codes(schema) == ["numbers_as_text"]
