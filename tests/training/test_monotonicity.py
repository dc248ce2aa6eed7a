import pytest

from nbmagic import MixedNB, NbmagicError

pytestmark = pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")


@pytest.mark.parametrize(
    ("monotone", "expected_message"),
    [
        ({"colour": 1}, "its values have no order"),
        ({"heigth": 1}, "Did you mean 'height'"),
        ({"height": 1}, "Set positive or ordered"),
    ],
)
def test_monotone_rejects_invalid_constraints(mixed, monotone, expected_message):
    with pytest.raises(NbmagicError, match=expected_message):
        MixedNB(monotone=monotone).fit(mixed, "y")
