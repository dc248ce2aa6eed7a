import numpy as np
import pytest


@pytest.mark.parametrize(
    "ranges",
    [
        [f"{low}-{low + 4}" for low in range(660, 800, 5)],
        ["Under 18", "18 to 24", "25 to 34", "35 to 64", "65+"],
        ["Less than $10,000", "$10,000 - $49,999", "$50,000 - $99,999", "$100,000 or more"],
        ["<500", "500-1k", "1-5k", "5k–20k", ">20k"],
        ["0-6 months", "6-12 months", "1-2 years", "More than 2 years"],
        ["[0-10)", "[10-20)", "[90-100)"],
        ["(-10, -5]", "(-5, 0]", "(0, 2.5]"],
        ["< 1 year", "1 year", "2 years", "3 years", "9 years", "10+ years"],
        ["Under 18 years old", "18–24 years old", "25–64 years old", "65 years or older"],
        ["0", "1-2", "3-5", "6+"],
    ],
    ids=str,
)
def test_ranges_preserve_order_and_labels(fit_schema, ranges):
    schema, (numbers, special_codes) = fit_schema([*ranges, "Prefer not to say"] * 3)
    assert (np.diff(numbers[: len(ranges)]) > 0).all()
    assert schema.features[0].to_display_values(numbers[: len(ranges)]) == ranges
    assert schema.features[1].to_display_values(special_codes[-1:]) == ["Prefer not to say"]


def test_unseen_range_parses_to_midpoint(fit_schema, transform_new_values):
    assert transform_new_values(fit_schema(["0-4", "5-9", "15-19"] * 3)[0], ["10-14"]) == [12]


@pytest.mark.parametrize(
    "raw_values", [["0-1", "2-1", "3-0"], ["555-1234", "555-2345", "556-1111"]]
)
def test_match_scores_and_phone_numbers_are_not_ranges(fit_schema, raw_values):
    assert fit_schema(raw_values * 3)[0].features[0].labels == tuple(raw_values)
