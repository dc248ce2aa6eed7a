import pytest

from nbmagic import formatting


def test_display_names_are_unique():
    template = "Thinking about the last twelve months, was the {} of what you bought from us good?"
    names = formatting.format_unique_names(
        [template.format("price"), template.format("speed"), "a b", "a  b", 1, "1"]
    )
    assert len(set(names)) == 6
    assert "price" in names[0]


@pytest.mark.parametrize(
    ("proportion", "expected"),
    [(0, "0%"), (1e-6, "<0.1%"), (0.004, "0.4%"), (0.996, "99.6%"), (1, "100%")],
)
def test_format_percent_distinguishes_near_zero_and_one(proportion, expected):
    assert formatting.format_percent(proportion) == expected
