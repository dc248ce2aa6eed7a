"""Errors for tables that cannot be fitted."""

import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB, NbmagicError, compare

pytestmark = pytest.mark.slow


def test_duplicate_column_names_raise(mixed):
    with pytest.raises(NbmagicError, match="More than one column is called 'height'"):
        compare(mixed.rename(columns={"width": "height"}), "y")


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda x: x.assign(y="ant"), "only one class"),
        (lambda x: x.head(0), "no rows"),
        (lambda x: x[["y"]], "no usable column"),
        (lambda x: x[["y"]].assign(id=range(240), same=1), "no usable column.*'id'.*keep"),
        (lambda x: x.assign(y=x["height"] / (np.arange(240) > 0)), "must be finite"),
    ],
)
def test_compare_rejects_degenerate_table(mixed, transform, message):
    with pytest.raises(NbmagicError, match=message):
        compare(transform(mixed), "y")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame(np.zeros((3, 10_001))).rename(columns={0: "y"}), "10,001 columns.*10,000"),
        (pd.DataFrame({"x": 1, "y": [f"c{n}" for n in range(1_001)] * 3}), "1,001 classes.*1,000"),
        (pd.DataFrame({"x": 1, "y": [[f"c{n}"] for n in range(251)]}), "251 labels.*250"),
    ],
)
def test_size_limit_error_states_size_and_limit(frame, message):
    with pytest.raises(NbmagicError, match=message):
        compare(frame, "y")


def test_continuous_target_of_classification_suggests_regression(mixed):
    with pytest.raises(NbmagicError, match=r"MixedNBRegressor.*pd.qcut\(frame\['y'\]"):
        compare(mixed.assign(y=mixed["height"]), "y", task="classification")


def test_unlabeled_test_frame_error_suggests_predict(mixed):
    for test in (mixed.drop(columns="y"), mixed.assign(y=None)):
        with pytest.raises(NbmagicError, match=r"result\.predict"):
            compare(mixed, "y", test=test)


def test_estimator_error_suggests_only_estimator_options():
    with pytest.raises(NbmagicError, match="its family") as exc_info:
        MixedNB().fit(pd.DataFrame({"id": range(40)}), [0, 1] * 20)
    assert "keep" not in str(exc_info.value)
