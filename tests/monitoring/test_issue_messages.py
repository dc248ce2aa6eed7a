import numpy as np
import pandas as pd
import pytest

import nbmagic


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    values_by_column = {
        "payment": ["invoice", "card"],
        "agent": ["Maria Okafor", "John Kowalski"],
        "seller": ["Priya Nguyen", "Ahmed Schmidt"],
        "diagnosis": ["asthma", "diabetes"],
    }
    codes = rng.integers(2, size=(len(values_by_column), 400))
    amounts = rng.normal(size=400)
    columns = {
        name: np.take(values, column_codes)
        for (name, values), column_codes in zip(values_by_column.items(), codes, strict=True)
    }
    labels = codes.sum(axis=0) + amounts + rng.normal(size=400) > 2
    return pd.DataFrame({**columns, "amount": amounts, "y": labels})


@pytest.fixture(scope="module")
def result(frame):
    return nbmagic.compare(frame, "y", cv=2, hide=["diagnosis"], reveal=["seller"])


@pytest.mark.parametrize(
    ("column", "value", "is_quoted"),
    [
        ("payment", "voucher", True),
        ("payment", "DE89370400440532013000", False),
        ("payment", "ask Petra Schulz", False),
        ("agent", "Winter", False),
        ("seller", "Petra Schulz", True),
        ("diagnosis", "epilepsy", False),
        ("amount", "12 months", True),
        ("amount", -999, True),
        ("amount", "petra@example.org", False),
    ],
)
@pytest.mark.filterwarnings("error")
def test_error_quotes_new_value_only_if_disclosable(frame, result, column, value, is_quoted):
    with pytest.raises((nbmagic.NbmagicError, nbmagic.ShiftWarning), match=column) as error:
        result.predict(frame.assign(**{column: value}), "joint")
    assert (str(value) in str(error.value)) is is_quoted
