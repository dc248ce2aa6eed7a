import pytest

from nbmagic.preprocessing.round_edges import find_roundest_number


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (231.7, 262.0, 250),
        (0.0, 1.0, 1),
        (-3.0, 8.0, 0),
        (-0.37, -0.28, -0.3),
        (0.3, 0.1 + 0.2, 0.1 + 0.2),
        (9e307, 1.7e308, 1e308),
    ],
)
def test_roundest_number_is_above_low_and_at_most_high(low, high, expected):
    assert find_roundest_number(low, high) == expected
