import pickle

import pandas as pd
import pytest

from nbmagic.datasets import make_phones
from nbmagic.exceptions import NbmagicError


@pytest.fixture
def frame():
    return make_phones(120).assign(id=range(120), when=pd.date_range("2020-01-01", periods=120))


def test_missing_columns_error_lists_names(fit_schema, frame):
    schema, _ = fit_schema(frame)
    with pytest.raises(NbmagicError, match=r"lack 'ram' and 'fc'.*Did you mean 'RAM'"):
        schema.transform(frame.drop(columns="fc").rename(columns={"ram": "RAM"}))


def test_schema_pickle_round_trip(fit_schema, frame):
    frame["note"] = "a few words about phone number " + frame["ram"].astype(str)
    schema, values = fit_schema(frame)
    for expected, actual in zip(
        values, pickle.loads(pickle.dumps(schema)).transform(frame), strict=True
    ):
        assert (expected != actual).sum() == 0


def test_excluded_column_leaves_no_values_in_findings(fit_schema):
    schema, _ = fit_schema(["tumour", "Tumour", "cyst", "none"] * 9)
    assert b"umour" in pickle.dumps(schema.findings)
    assert b"umour" not in pickle.dumps(schema.exclude_columns(["x"], "a leak"))
