import pytest

from nbmagic.parsing.personal_shapes import find_shape, replace_shapes

UNAMBIGUOUS_VALUES = {
    "email": ["ann.o'neil+x@mail.example.org", "jürgen@bücher.example", "иван@почта.example"],
    "phone": [
        *("+49 170 5550123", "+14155550123", "(415) 555-0123", "415.555.0123"),
        *("1-800-555-0123", "06 12 34 56 78", "030/5550123", "+44 (0)20 7946 0958"),
    ],
    "account": [
        *("4111111111111111", "1234 5678 9012 3456", "3782 822463 10005", "078-05-1120"),
        *("DE89 3704 0044 0532 0130 00", "GB29NWBK60161331926819"),
    ],
}


@pytest.mark.parametrize(
    ("shape", "value"), [(shape, x) for shape, values in UNAMBIGUOUS_VALUES.items() for x in values]
)
def test_shape_is_found_and_replaced_whole(shape, value):
    assert find_shape(value) == shape
    assert replace_shapes(f"See {value}, or not.", str.upper) == f"See {shape.upper()}, or not."
    assert replace_shapes(f"请联系{value}谢谢", str.upper) == f"请联系{shape.upper()}谢谢"


@pytest.mark.parametrize("value", ["4155550123", "0002-1433-80", "9780306406157", "ACC-20481937"])
def test_other_long_number_is_ambiguous(value):
    assert find_shape(value) is None
    assert find_shape(value, allow_ambiguous=True)


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-31", "31.01.2024 14:30", "01/02/2024 - 05/02/2024", "1990-2005", "3.14159265"),
        *("1.250.000 €", "$1,250,300", "2 500 000", "10000-19999", "meet @ 5", "zip 94110"),
    ],
)
def test_dates_and_quantities_have_no_shape(text):
    assert replace_shapes(text, str.upper) == text
