import pytest

from nbmagic.parsing.numbers import NumberFormat
from nbmagic.summary.display_format import DisplayFormat


@pytest.mark.parametrize(
    ("raw_values", "value", "expected"),
    [
        ("$1,200.50|$80", 1500, "$1,500"),
        ("$1.2M|$800k", -2e6, "-$2,000,000"),
        ("1.200,50 €|80,00 €", 90, "90 €"),
        ("12 kg|14 kg|30 lb", 13, "13 kg"),
        ("4.5%|12%", 7.5, "7.5%"),
        ("12k|15k", 13_000, "13,000"),
        ("08:15|17:40", 9.5, "09:30"),
        ("8:15 AM|5:40 PM", 12.25, "12:15 pm"),
        ("7 AM|11 AM|5 PM", 15, "3:00 pm"),
        ("08:15:00Z|17:40:00Z", 9.5, "09:30"),
        ("31:20|44:05", 38.25, "38:15"),
        ("0 days 01:30:00|0 days 02:10:00", 0.0625, "90 minutes"),
        ("3 days|12 days", 5, "5 days"),
        ("<0.5|0.8|1.4", 0.5, "<0.5"),
        ("<0.5|0.5|1.4", 0.5, "≤0.5"),
        ("3|7|10+", 10, "10+"),
    ],
)
def test_display_format_follows_column_format(raw_values, value, expected):
    raw_values = raw_values.split("|")
    number_format = NumberFormat.from_values(raw_values)
    assert (
        DisplayFormat.from_raw_values(
            number_format, raw_values, number_format.parse_values(raw_values).max()
        ).format_observed_value(value)
        == expected
    )
