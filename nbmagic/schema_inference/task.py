"""Inference of the task: whether a target holds classes or a quantity."""

import re

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.findings import Finding
from nbmagic.options import CLASSIFICATION_OPTIONS, Options
from nbmagic.parsing.numbers import is_digit_code_column
from nbmagic.parsing.values import canonicalize_value, is_missing_value, sample_evenly
from nbmagic.preprocessing.numeric_target import parse_numbers
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.schema_inference.numeric_target import infer_number_format

MAX_CLASS_VALUES = 20  # Allows half-star ratings and school grades.
MIN_NUMERIC_FRACTION = 0.9
MIN_ROWS_PER_CLASS = 3  # With fewer on average, classes could not be learned.
MAX_TESTED_ROWS, MAX_TESTED_COLUMNS = 5_000, 50
MAX_TESTED_CATEGORIES = 5  # Per column, the most frequent.
MIN_Z_SCORE = 4.0
# Of the feature means at adjacent values. Between these, the data are inconclusive.
MAX_CODE_CORRELATION, MIN_QUANTITY_CORRELATION = 0.12, 0.5
_DIGIT = re.compile(r"\d")


def infer_task(
    features: pd.DataFrame, labels: pd.Series | pd.DataFrame, options: Options
) -> tuple[str, list[Finding]]:
    """Return the task, and a finding if the target's integers could have meant the other one."""
    if options.task is not None:
        return options.task, []
    if not isinstance(labels, pd.Series) or labels.name in options.categorical:
        return "classification", []
    if (numbers := _parse_quantities(labels)) is None:
        return "classification", []
    is_labeled = ~np.isnan(numbers)
    n_values = len(pd.unique(numbers[is_labeled]))
    has_fractions = bool((np.floor(numbers) < numbers).any())
    if n_values <= MAX_CLASS_VALUES and not (has_fractions and 2 * n_values > is_labeled.sum()):
        return "classification", []
    if has_fractions or _has_units(labels):
        return "regression", []
    if options.get_non_defaults().keys() & set(CLASSIFICATION_OPTIONS):
        return "classification", []
    # In a zero-heavy amount, the zeros are a population of their own, unlike the adjacent values.
    is_tested = is_labeled & (numbers != 0)
    is_quantity = _is_quantity(features[is_tested], numbers[is_tested], labels.name)
    task, other_task = ("classification", "regression")[:: -1 if is_quantity else 1]
    parameters = {"task": task, "n_values": n_values}
    return task, [Finding("inferred_task", (labels.name,), parameters, ("task", other_task))]


def _parse_quantities(labels: pd.Series) -> Array | None:
    """Return `labels` as floats, or None unless nearly all present values are numbers."""
    if isinstance(labels.dtype, pd.CategoricalDtype) or labels.dtype.kind in "bmM":
        return None
    sample = [x for x in sample_evenly(labels.to_numpy()) if pd.api.types.is_scalar(x)]
    if all(isinstance(x, str) and x.isascii() and not _DIGIT.search(x) for x in sample):
        return None  # Class names, which are slow to rule out by parsing.
    sample = [canonicalize_value(value) for value in sample if not is_missing_value(value)]
    if not sample or is_digit_code_column(sample):
        return None
    number_format = infer_number_format(labels)
    is_parsed = ~np.isnan(number_format.parse_values(sample, allow_bounds=False))
    return parse_numbers(labels, number_format) if is_parsed.mean() > MIN_NUMERIC_FRACTION else None


def _has_units(labels: pd.Series) -> bool:
    number_format = infer_number_format(labels)
    return bool(number_format.currency or number_format.unit)


def _is_quantity(features: pd.DataFrame, numbers: Array, name: object) -> bool:
    """Return whether rows with adjacent integers in `numbers` have similar features.

    Without evidence for either answer, the column's `name` decides.
    """
    if len(numbers) < MIN_ROWS_PER_CLASS * len(np.unique(numbers)):
        return True
    rows = sample_evenly(np.arange(len(numbers)), MAX_TESTED_ROWS)
    inputs = _build_standardized_inputs(features.iloc[rows, :MAX_TESTED_COLUMNS])
    by_value = pd.DataFrame(inputs).groupby(numbers[rows])
    means, counts = by_value.mean().to_numpy(), by_value.size().to_numpy()
    noise_variances = by_value.var().mul(counts - 1, axis=0).sum() / max((counts - 1).sum(), 1)
    # Each pair of adjacent values is weighted by the precision of its difference.
    weights = 1 / (1 / counts[1:] + 1 / counts[:-1])
    means = means - weights @ (means[1:] + means[:-1]) / (2 * weights.sum())
    # Both sums exclude the sampling noise. They are equal if the means change smoothly, and the
    # first is 0 if adjacent values are unrelated.
    shared = weights @ (means[1:] * means[:-1])
    total = (weights @ (means[1:] ** 2 + means[:-1] ** 2) - len(weights) * noise_variances) / 2
    is_related = (total > MIN_Z_SCORE * np.sqrt(len(weights)) * noise_variances / 2).to_numpy()
    if is_related.any():
        correlation = shared[is_related].sum() / total[is_related].sum()
        if not MAX_CODE_CORRELATION < correlation < MIN_QUANTITY_CORRELATION:
            return bool(correlation >= MIN_QUANTITY_CORRELATION)
    hint = ColumnNameHint.from_name(name)
    return not (hint.is_numbering or hint.is_code or hint.is_category or hint.is_person)


def _build_standardized_inputs(features: pd.DataFrame) -> Array:
    """Return numeric columns' ranks and categories' indicators, with shape (n_rows, n_inputs)."""
    inputs = [np.zeros(len(features))]
    for _, column in features.items():
        if column.dtype.kind in "iufmM":
            inputs.append(column.rank(na_option="top").to_numpy(float))
        else:
            codes = pd.factorize(column.astype(str), use_na_sentinel=False)[0]
            frequent_codes = np.argsort(-np.bincount(codes))[:MAX_TESTED_CATEGORIES]
            inputs.extend(codes == code for code in frequent_codes)
    matrix = np.column_stack(inputs).astype(float)
    return (matrix - matrix.mean(axis=0)) / matrix.std(axis=0).clip(1e-12)
