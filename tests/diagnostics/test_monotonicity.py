import pandas as pd
import pytest

from nbmagic import compare

pytestmark = pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")


@pytest.mark.slow
@pytest.mark.parametrize(("sign", "positive"), [(1, True), (-1, True), (1, False), (-1, False)])
def test_monotone_direction_contradicted_by_data_yields_finding(rng, sign, positive):
    frame = pd.DataFrame(rng.normal(size=(500, 3)), columns=["calls", "age", "noise"])
    frame["y"] = frame["age"] - frame["calls"] + rng.logistic(size=500) > 0
    directions = {"calls": sign, "noise": 1}
    result = compare(frame, "y", monotone=directions, positive=positive, cv=2)
    flagged_columns = result.findings.query("code == 'against_monotone'")["columns"].tolist()
    assert flagged_columns == [["calls"]] * ((sign > 0) == positive)
