from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest

from nbmagic.options import Options
from nbmagic.schema_inference.numeric.continuous_columns import infer_continuous_columns
from nbmagic.schema_inference.table import infer_schema


def generate_columns(rng, n_rows):
    """Return the columns that the vectorized path handles, and those that it must leave."""

    def replace_some(values, replacement, rate):
        return np.where(np.arange(n_rows) % round(1 / rate), values, replacement)

    normal = rng.normal(size=n_rows)
    plain = {
        "normal": normal,
        "offset": 1e9 + rng.normal(size=n_rows),
        "ties": normal.round(2),
        "zero_inflated": replace_some(rng.uniform(size=n_rows), 0, 0.5),
        "capped": normal.clip(-1, 0.5),
        "missing": replace_some(normal, np.nan, 0.25),
        "float32": normal.astype(np.float32),
    }
    other = {
        "sentinel": replace_some(normal, -999, 0.05),
        "near_sentinel": replace_some(rng.uniform(0, 1e5, n_rows), -99, 0.05),
        "outlier": np.append(normal[1:], 1e6),
        "infinite": replace_some(normal, np.inf, 0.01),
        "huge": normal * 1e300,
        "tiny": normal * 1e-300,
        "integers": (normal * 500).round(),
        "few_values": normal.round(1),
        "empty": normal * np.nan,
    }
    return plain, other


@pytest.mark.parametrize("n_rows", [1_000, 20_000])
def test_vectorized_encoders_equal_those_of_single_columns(rng, n_rows):
    plain, other = generate_columns(rng, n_rows)
    columns = dict(sorted((plain | other).items()))
    assert infer_continuous_columns(columns, max_bins=32).keys() == plain.keys()
    frame = pd.DataFrame(columns)
    actual_schema = infer_schema(frame, Options())[0]
    # `keep` disables the vectorized path, and changes nothing else in these columns.
    expected_schema = infer_schema(frame, Options(keep=list(plain)))[0]
    assert [x.reason for x in actual_schema.columns] == [x.reason for x in expected_schema.columns]
    for actual, expected in zip(actual_schema.features, expected_schema.features, strict=True):
        np.testing.assert_allclose(actual.frequencies, expected.frequencies, atol=1e-12)
        if actual.name in plain:
            np.testing.assert_array_equal(actual.binning.edges, expected.binning.edges)
            np.testing.assert_allclose(
                np.hstack(astuple(actual.binning)), np.hstack(astuple(expected.binning)), rtol=1e-9
            )


def test_chunk_without_plain_column_has_no_encoder(rng):
    assert infer_continuous_columns(generate_columns(rng, 1_000)[1], max_bins=32) == {}
