import numpy as np
import pandas as pd
import pytest

from nbmagic.schema_inference.time_column import TimeColumn

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "raw_values",
    [
        ["2020Q4", "2021Q1", "2021Q2"],
        ["Q4 2020", "Q1 2021", "Q2 2021"],
        ["2020-W53", "2021-W2", "2021-W10"],
        ["FY99", "FY00", "FY21"],
        ["wave 2", "wave 9", "wave 10"],
    ],
)
def test_text_periods_parse_in_chronological_order(raw_values):
    rows = pd.DataFrame({"when": raw_values[::-1]})
    assert (np.diff(TimeColumn.from_series(rows["when"]).parse_times(rows)) < 0).all()
