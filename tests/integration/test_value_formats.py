"""Numbers, dates and durations in different formats."""

import datetime
from decimal import Decimal

import pandas as pd
import pytest

from nbmagic import MixedNB, compare

pytestmark = pytest.mark.slow


def fit_estimator(frame, variant="column_stacked", **options):
    return MixedNB(variant, **options).fit(frame.drop(columns="y"), frame["y"])


@pytest.mark.parametrize(
    "reformat",
    [
        "{:,.1f}".format,
        lambda x: f"{x:,.1f}".translate(str.maketrans(",.", ".,")),
        lambda x: f"{x:.1f}".replace(".", ","),
        "${:.1f}".format,
        "{:.1f}%".format,
    ],
)
def test_formatted_numbers_match_floats(mixed, assert_equivalent, reformat):
    clean = (mixed["width"] * 123.4).round(1)
    assert assert_equivalent("width", clean, clean.map(reformat)) == {"numbers_as_text": ["width"]}


def test_ambiguous_number_format_is_reported(mixed, assert_equivalent):
    clean = (mixed["width"] * 1000).round().astype(int) + 1000
    assert assert_equivalent("width", clean, clean.map("{:,}".format))["ambiguous_number"] == [
        "width"
    ]


@pytest.mark.parametrize(
    "reformat",
    [
        lambda x: x.dt.strftime("%Y-%m-%d"),
        lambda x: x.dt.strftime("%d/%m/%Y"),
        lambda x: x.dt.strftime("%m/%d/%y"),
        lambda x: x.dt.strftime("%B %d, %Y"),
        lambda x: x.dt.date,
        lambda x: x.dt.tz_localize("Asia/Tokyo"),
    ],
)
def test_date_formats_are_equivalent(assert_equivalent, rng, reformat):
    days = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=240), "D"))
    assert not assert_equivalent("when", days, reformat(days), atol=1e-6)


def test_weekday_generalizes_to_unseen_dates(rng):
    days = pd.Series(pd.date_range("2020", periods=500))
    frame = pd.DataFrame({"when": days.dt.strftime("%d.%m.%Y"), "y": days.dt.day_of_week > 4})
    assert fit_estimator(frame[:400]).score(frame[400:], frame["y"][400:]) == 1


def test_ambiguous_day_month_order_is_reported(mixed, rng):
    days = [f"{day:02}/{month:02}/2021" for day, month in rng.integers(1, 13, (240, 2))]
    assert compare(mixed.assign(when=days), "y", cv=2).findings["code"].tolist() == [
        "ambiguous_date"
    ]


@pytest.mark.parametrize(
    "reformat", [lambda x: Decimal(str(x)), lambda x: datetime.timedelta(hours=x)]
)
def test_decimals_and_durations_are_numbers(mixed, assert_equivalent, reformat):
    assert not assert_equivalent("width", mixed["width"], mixed["width"].map(reformat), atol=1e-5)


def test_ten_distinct_decimals_are_continuous(rng):
    frame = pd.DataFrame({"x": rng.normal(size=10), "y": [0, 1] * 5})
    assert compare(frame, "y").columns.loc["x", "family"] == "gaussian"
