import numpy as np
import pytest

MINUTES = np.random.default_rng(0).integers(5, 600, 200)


@pytest.mark.parametrize(
    ("hours_template", "separator", "minutes_template"),
    [
        ("{}h", "", "{}m"),
        ("{} horas", " ", "{} minutos"),
        ("{} hours", ", ", "{} minutes"),
        ("{} hr", " and ", "{} mins"),
        ("{} Std.", " ", "{} Min."),
        ("{}H", ":", "{:02}M"),
        ("{}時間", "", "{}分"),
    ],
)
def test_hours_and_minutes_parse_to_hours(fit_schema, hours_template, separator, minutes_template):
    templates = hours_template, minutes_template
    texts = [
        separator.join(x.format(n) for x, n in zip(templates, divmod(total, 60), strict=True) if n)
        for total in MINUTES
    ]
    schema, (hours,) = fit_schema(texts)
    np.testing.assert_allclose(hours, MINUTES / 60)
    assert [finding.code for finding in schema.findings] == ["numbers_as_text"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["PT1H15M", "PT45M", "PT2H", "P1DT1H"], [1.25, 0.75, 2, 25]),
        (["1h15", "2h", "0h30", "-1h30", "1,5 h"], [1.25, 2, 0.5, -1.5, 1.5]),
        (["45m", "30m", "2h"], [45, 30, 120]),
        (["5m30s", "90s", "2m", "1m 500ms"], [5.5, 1.5, 2, 1 + 0.5 / 60]),
        (["1y 6m", "2y", "3y 3m", "6m"], [1.5, 2, 3.25, 0.5]),
        (["2d 12h", "1d", "3d 6h", "0"], [2.5, 1, 3.25, 0]),
        (["2 años y 6 meses", "1 año", "3 años", "3 meses"], [2.5, 1, 3, 0.25]),
    ],
)
def test_durations_parse_to_most_frequent_leading_unit(fit_schema, texts, expected):
    np.testing.assert_allclose(fit_schema(texts)[1][0], expected)


def test_duration_unit_is_fixed_at_fit(fit_schema, transform_new_values):
    schema, _ = fit_schema(["1h15m", "2h", "3h30m"])
    np.testing.assert_array_equal(
        transform_new_values(schema, ["45m", "1 day", "1:30", "15m 1h", "3 km"]),
        [0.75, 24, 1.5, np.nan, np.nan],
    )


@pytest.mark.parametrize("letters", ["ABCDEF", "CDHS"])
def test_codes_that_end_in_unit_letters_are_categorical(fit_schema, letters):
    schema, _ = fit_schema([f"{n}{letter}" for n in range(2, 10) for letter in letters] * 5)
    assert schema.columns[0].family == "categorical"
