"""Detection of identifier columns: row numbers, keys and person names."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.values import canonicalize_value, get_raw_values, sample_evenly
from nbmagic.preprocessing.binning import BINNING_SAMPLE_SIZE, Binning
from nbmagic.schema_inference.column_names import ColumnNameHint

MIN_UNIQUE_RATIO = 0.9  # Unique values per row, in a column of keys.
MIN_NAMED_UNIQUE_RATIO = 0.5  # Applies if the column name suggests a key.
MIN_ROW_NUMBER_UNIQUE_RATIO = 0.99  # Allows for a few duplicate entries.
MIN_KEYS = 12  # With fewer values, any column may be unique at random.
MIN_NAMED_KEYS = 4  # Applies if the column name suggests a key.
MIN_KEY_DIGITS = 8  # Measurements this long vary in digit count, unless they are timestamps.
MIN_SORTED_ROWS = 50  # Fewer values may increase by design, as years or doses do.
# The probability of no collision, where five are expected, is about 1/150.
MIN_EXPECTED_COLLISIONS = 5
MAX_MEAN_DUPLICATES = 25  # Mean number of occurrences per row.
MIN_COLUMNS_FOR_DUPLICATES = 3  # With fewer columns, rows match at random.
# Sufficient to test whether repeated values come from duplicate rows.
MAX_COMPARED_PAIRS, MAX_COMPARED_COLUMNS = 32, 30

_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|level_0|__index_level_\d+__|")


def is_integer_identifier(
    name: Hashable, numbers: Array, binning: Binning, frame: pd.DataFrame
) -> bool:
    """Return whether an integer column holds row numbers or keys."""
    if isinstance(name, str) and _SAVED_INDEX.fullmatch(name):
        return True
    hint = ColumnNameHint.from_name(name)
    if not hint.is_key and (hint.is_quantity or hint.is_timestamp):
        return False
    n_rows, span = len(numbers), binning.maximum - binning.minimum + 1
    if span * MAX_MEAN_DUPLICATES < n_rows:
        return False
    # Measurements collide at least as often as uniform draws from their range.
    collision_rate = min(n_rows / (2 * span), 1)
    has_identifier_pattern = (
        hint.is_numbering
        or _has_fixed_digit_count(numbers, binning)
        or _is_uniformly_increasing(numbers)
    )
    if not has_identifier_pattern and collision_rate * n_rows < MIN_EXPECTED_COLLISIONS:
        return False
    min_unique_ratio = (
        MIN_ROW_NUMBER_UNIQUE_RATIO
        if has_identifier_pattern
        else max(MIN_ROW_NUMBER_UNIQUE_RATIO, 1 - collision_rate / 10)
    )
    step = n_rows // BINNING_SAMPLE_SIZE | 1
    if step > 1:
        # Sampling every `step`-th row divides the observed fraction of repeats by about `step`.
        max_repeat_fraction = 1 - (MIN_NAMED_UNIQUE_RATIO if hint.is_key else min_unique_ratio)
        if (
            _compute_unique_ratio(pd.factorize(numbers[::step])[0], frame, step)
            < 1 - 3 * max_repeat_fraction / step
        ):
            return False
    value_indices, values = pd.factorize(numbers)
    # Counts neither duplicates nor missing values.
    expects_collisions = len(values) ** 2 / (2 * span) >= MIN_EXPECTED_COLLISIONS
    return (has_identifier_pattern or expects_collisions) and is_mostly_unique(
        name, value_indices, frame, min_unique_ratio
    )


def is_mostly_unique(
    name: Hashable,
    value_indices: Array,
    frame: pd.DataFrame,
    min_unique_ratio: float = MIN_UNIQUE_RATIO,
) -> bool:
    """Return whether nearly every row has a unique value.

    `value_indices` has shape (n_rows,) and holds factorized codes, with -1 for missing.
    """
    n_values, min_values = value_indices.max() + 1, MIN_KEYS
    if ColumnNameHint.from_name(name).is_key:
        min_unique_ratio = (
            MIN_NAMED_UNIQUE_RATIO if n_values >= MIN_KEYS else MIN_ROW_NUMBER_UNIQUE_RATIO
        )
        min_values = MIN_NAMED_KEYS
    return (
        bool(n_values >= min_values)
        and _compute_unique_ratio(value_indices, frame) > min_unique_ratio
    )


def _has_fixed_digit_count(numbers: Array, binning: Binning) -> bool:
    """Return whether all `numbers` are long and have one digit count. Unix times start with 1."""
    low, high = f"{binning.minimum:.0f}", f"{binning.maximum:.0f}"
    is_unix_time = len(high) in (10, 13, 16, 19) and high[0] == "1"
    if is_unix_time or binning.minimum < 0 or not len(low) == len(high) >= MIN_KEY_DIGITS:
        return False
    # Monetary amounts are usually rounded.
    return bool(np.mean(sample_evenly(numbers) % 100 == 0) < 0.5)


def _is_uniformly_increasing(numbers: Array) -> bool:
    """Return whether `numbers` increase uniformly from near 0, like sampled row numbers."""
    subsample = sample_evenly(numbers).astype(np.float64)
    if (
        len(subsample) < MIN_SORTED_ROWS
        or not (subsample[1:] > subsample[:-1]).all()
        or subsample[0] < 0
    ):
        return False
    deviations = subsample / subsample[-1] - np.linspace(0, 1, len(subsample))
    # The Kolmogorov-Smirnov critical value at a significance level of 0.001.
    return bool(abs(deviations).max() < 2 / np.sqrt(len(subsample)))


def _compute_unique_ratio(value_indices: Array, frame: pd.DataFrame, step: int = 1) -> float:
    """Return unique values per row, counting fully duplicate rows once."""
    n_values, n_rows = value_indices.max() + 1, np.count_nonzero(value_indices >= 0)
    if n_values in (0, n_rows):
        return float(n_values > 0)
    if n_rows > MAX_MEAN_DUPLICATES * n_values or frame.shape[1] < MIN_COLUMNS_FOR_DUPLICATES:
        return float(n_values / n_rows)
    rows, last_row_of_value = np.arange(len(value_indices)), np.empty(n_values + 1, np.intp)
    last_row_of_value[value_indices] = rows
    repeats = np.flatnonzero((last_row_of_value[value_indices] != rows) & (value_indices >= 0))
    sampled_repeats = sample_evenly(repeats, MAX_COMPARED_PAIRS)
    duplicate_fraction = _compute_duplicate_fraction(
        frame, sampled_repeats * step, last_row_of_value[value_indices[sampled_repeats]] * step
    )
    return float(n_values / (n_rows - duplicate_fraction * len(repeats)))


def _compute_duplicate_fraction(frame: pd.DataFrame, left: Array, right: Array) -> float:
    """Return the fraction of row pairs (`left[i]`, `right[i]`) equal in all compared columns."""
    n_pairs = len(left)
    for name in sample_evenly(sorted(frame.columns.tolist(), key=str), MAX_COMPARED_COLUMNS):
        values = get_raw_values(frame[name])
        pairs = zip(values[left].tolist(), values[right].tolist(), strict=True)
        is_equal = np.array(
            [
                canonicalize_value(left_value) == canonicalize_value(right_value)
                for left_value, right_value in pairs
            ]
        )
        left, right = left[is_equal], right[is_equal]
        if not len(left):
            break
    return len(left) / n_pairs
