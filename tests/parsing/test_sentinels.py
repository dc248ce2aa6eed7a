import pytest

from nbmagic.parsing.sentinels import NEGATIVE_SENTINELS, is_sentinel_number, is_sentinel_text


@pytest.mark.parametrize("value", [*NEGATIVE_SENTINELS, 997, 999, 9998, 99_999_999])
def test_sentinel_is_recognized_as_number_and_as_text(value):
    assert is_sentinel_number(value)
    assert is_sentinel_text(str(value))
    assert is_sentinel_text(str(float(value)))


@pytest.mark.parametrize("value", [-9, 99, -98, 996, 999.5, 1999])
def test_ordinary_number_is_not_a_sentinel(value):
    assert not is_sentinel_number(value)


def test_only_conventional_dates_are_sentinels():
    assert is_sentinel_text("9999-12-31")
    assert not is_sentinel_text("1999-12-31")
