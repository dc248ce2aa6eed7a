"""Tests on public datasets, loaded with a plain `pd.read_csv`."""

import pytest

from nbmagic import compare

MAX_ROWS = 6_000


@pytest.mark.parametrize(
    ("name", "target", "excluded_columns", "families", "codes"),
    [
        ("weather_aus", "RainTomorrow", {"RISK_MM"}, {}, {"leak", "missing_labels"}),
        (
            "hotel_bookings",
            "is_canceled",
            {"reservation_status"},
            {"agent": "categorical"},
            {"leak", "copied_rows", "rests_on"},
        ),
        (
            "kidney_disease",
            "classification",
            {"id"},
            {"pcv": "gaussian", "dm": "bernoulli"},
            {"identifier", "spellings", "missing_markers", "placeholders"},
        ),
        ("titanic", "Survived", {"PassengerId", "Name"}, {"Pclass": "categorical"}, {"identifier"}),
        (
            "mushroom",
            "type",
            {"veil_type"},
            {"odor": "categorical"},
            {"constant", "missing_markers"},
        ),
        (
            "telco_churn",
            "Churn",
            {"customerID"},
            {"TotalCharges": "gaussian"},
            {"identifier", "missing_markers"},
        ),
        ("penguins", "species", set(), {"body_mass_g": "gaussian"}, set()),
    ],
)
def test_compare_infers_expected_families_and_findings(
    real_table, name, target, excluded_columns, families, codes
):
    frame = real_table(name)
    result = compare(frame[:: -(-len(frame) // MAX_ROWS)], target, cv=2, max_pairs=0)
    inferred_families = result.columns["family"]
    assert set(inferred_families.index[inferred_families == "ignore"]) == excluded_columns
    assert inferred_families[list(families)].to_dict() == families
    assert set(result.findings["code"]) == codes
    assert len(result.predict_proba(frame.head(1)).columns) == 2 + (name == "penguins")


def test_show_type_is_not_leak_of_top_genres(real_table):
    frame = real_table("netflix_genres")[["type", "rating", "release_year", "listed_in"]]
    result = compare(frame, "listed_in", cv=2, label_separator=",", top_labels=6)
    assert result.columns.loc["type", "family"] == "bernoulli"
