import numpy as np
import pandas as pd

from nbmagic.parsing.numbers import NumberFormat
from nbmagic.preprocessing.numeric_target import NumericTarget


def test_numeric_target_encodes_new_values_in_training_format():
    target = NumericTarget.from_numbers("price", np.arange(50.0), NumberFormat(decimal_mark=","))
    values, is_labeled = target.encode(pd.Series(["1.200,5", None, "n/a", "3"]))
    assert values.tolist() == [1200.5, 3]
    assert is_labeled.tolist() == [True, False, False, True]


def test_numeric_target_select_rows_keeps_values_and_bands_aligned():
    target = NumericTarget.from_numbers("count", np.array([5.0, 0, np.nan, 2]), NumberFormat())
    selected = target.select_rows(np.array([2, 0]))
    assert (selected.y_true.tolist(), selected.codes.tolist()) == ([2, 5], [1, 2])
