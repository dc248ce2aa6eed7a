import numpy as np
import pytest

from nbmagic.parsing.periods import PeriodParser, parse_subperiod, split_period_label


@pytest.mark.parametrize(
    "labels",
    [
        ["Q4 2020", "Q1 2021", "Q2 2021"],
        ["2020-W52", "2021-W05", "2021-W10"],
        ["FY99", "FY00", "FY21"],
        ["wave 2", "wave 9", "wave 10"],
    ],
    ids=str,
)
def test_period_parser_orders_labels_chronologically(labels):
    raw_values = np.array(labels, object)
    (times,) = PeriodParser.from_values(raw_values).transform(raw_values)
    assert (np.diff(times) > 0).all()


def test_period_parser_rejects_codes_that_share_a_number():
    assert PeriodParser.from_values(np.array(["A1", "B1", "A2", "B2"], object)) is None


def test_parse_subperiod_accepts_numbers_and_month_names():
    assert [*map(parse_subperiod, ["Q3", 11, "March", "other"])] == [3, 11, 3, 0]


def test_split_period_label_separates_format_from_period():
    assert split_period_label("March 2021") == split_period_label("mar 2021")
    assert split_period_label("Mar 2021") == ("<part> <year>", ("mar", "2021"))
