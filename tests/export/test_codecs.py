import datetime as dt
import json
import os

import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic import MixedNB, NbmagicError

LABELS = {
    "booleans": pd.Series([True, False]),
    "small integers": pd.Series([3, 1], dtype="int8"),
    "nullable": pd.Series([3, 1], dtype="Int64"),
    "floats": pd.Series([1.0, 2.5]),
    "long integers": pd.Series([2**60 + 1, 2**60 + 2]),
    "float objects": pd.Series([1.0, "one"]),
    "mixed": pd.Series([1, "one"]),
    "special characters": pd.Series(['"\\\n', "\0 é"], dtype=object),
    "ordered": pd.Series(pd.Categorical(["low", "high", "mid"], ["low", "mid", "high"], True)),
    "bands": pd.Series(pd.cut([1, 7], [0, 5, np.inf])),
    "days": pd.Series([dt.date(2024, 1, 1), dt.date(2024, 2, 1)]),
    "stamps": pd.Series(pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Paris")),
    "lists": pd.Series([["a"], ["a", "b"], ["c"]]),
}


def save_and_load(model, tmp_path):
    """Save and load through a JSON tool that, like jq, has only float64 and writes 1.0 as 1."""

    def parse_number(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    path = model.save(tmp_path / "model.json")
    document = json.loads(path.read_text(), parse_int=parse_number, parse_float=parse_number)
    path.write_text(json.dumps(document))
    return nbmagic.load(path)


def assert_same_predictions(model, loaded, rows):
    np.testing.assert_allclose(loaded.predict_proba(rows), model.predict_proba(rows), atol=1e-12)
    pd.testing.assert_series_equal(loaded.predict(rows), model.predict(rows))


@pytest.mark.parametrize("kind", LABELS)
def test_round_trip_preserves_label_and_name_types(kind, rng, tmp_path):
    y = LABELS[kind].iloc[np.arange(60) % len(LABELS[kind])].reset_index(drop=True)
    rows = pd.DataFrame(
        rng.normal(size=(60, 3)), columns=pd.Index([0, ("a", 1), "0"], tupleize_cols=False)
    )
    model = MixedNB("joint").fit(rows, y).model_
    loaded = save_and_load(model, tmp_path)
    assert_same_predictions(model, loaded, rows)
    assert loaded.predict_proba(rows).columns.equals(model.predict_proba(rows).columns)


def test_save_rejects_unsupported_name_type(rng, tmp_path):
    model = MixedNB("joint").fit(pd.DataFrame({frozenset("a"): rng.normal(size=20)}), [0, 1] * 10)
    with pytest.raises(NbmagicError, match="frozenset"):
        model.model_.save(tmp_path / "model.json")
    assert not os.listdir(tmp_path)
