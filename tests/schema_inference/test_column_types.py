import pandas as pd
import pytest


@pytest.mark.parametrize(("invalid_count", "is_date_expected"), [(800, True), (801, False)])
def test_unparseable_date_limit_applies_across_chunks(fit_schema, invalid_count, is_date_expected):
    dates = pd.date_range("2000-01-01", periods=4000 - invalid_count).strftime("%Y-%m-%d").tolist()
    invalid_dates = [f"{1200 + index}-13-40" for index in range(invalid_count)]
    schema, _ = fit_schema([*invalid_dates[:400], *dates, *invalid_dates[400:]])
    assert ("x (month)" in [feature.name for feature in schema.features]) == is_date_expected
