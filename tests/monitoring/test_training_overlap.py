import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.monitoring.training_overlap import build_row_sketch, contains_training_rows


def make_rows(seed, n_unique_values):
    values = np.random.default_rng(seed).integers(n_unique_values, size=(3_000, 2))
    return pd.DataFrame(values, columns=["a", "b"])


def sketch_rows(rows):
    return build_row_sketch(rows, ["a", "b"], np.ones(len(rows), bool))


def test_sketch_recognizes_subset_superset_and_other_dtypes():
    rows, new_rows = make_rows(0, 10_000), make_rows(1, 10_000)
    for sample in (rows[-400:], pd.concat([new_rows, rows]), rows.astype(str), rows.astype(float)):
        assert contains_training_rows(sketch_rows(rows), sample)


@pytest.mark.parametrize("n_unique_values", [2, 20, 50, 100, 10_000])
def test_sketch_ignores_coincidental_duplicates(n_unique_values):
    sketch = sketch_rows(make_rows(0, n_unique_values))
    assert not contains_training_rows(sketch, make_rows(1, n_unique_values))


def test_saved_model_is_inconclusive_on_training_rows(model, make_customers, tmp_path):
    loaded_model = nbmagic.load(model.save(tmp_path / "model.json"))
    assert loaded_model.evaluate(make_customers()[:300]).status == "inconclusive"
