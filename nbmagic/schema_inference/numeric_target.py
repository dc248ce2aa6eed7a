"""Inference of the task from the target's values, and validation of a numeric target."""

from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.findings import Finding
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.sentinels import NEGATIVE_SENTINELS, is_sentinel_number
from nbmagic.parsing.values import UniqueValues, canonicalize_value, is_missing_value, sample_evenly
from nbmagic.preprocessing.numeric_target import NumericTarget, parse_numbers
from nbmagic.preprocessing.target import flatten_single_column
from nbmagic.schema_inference.numeric.outliers import MIN_REPEATS, find_outliers

MAX_TARGET_MAGNITUDE = 1e100  # Squared errors of larger values overflow.
# Outliers are dropped only if they hold this fraction of the target's variance, since a rare large
# amount that the model can tolerate is more likely to be real.
MIN_OUTLIER_VARIANCE_FRACTION = 0.5


def parse_numeric_target(
    values: pd.Series | pd.DataFrame, keep: Collection[Hashable] = ()
) -> NumericTarget:
    """Parse a column of numbers or amounts. Raise if it cannot be a regression target.

    Rows with a sentinel or a gross outlier count as unlabeled, unless `keep` lists the column.
    """
    values = flatten_single_column(values)
    if isinstance(values, pd.DataFrame):
        raise NbmagicError(
            f"Regression requires one target column; got {quote_names(values.columns)}."
        )
    name = "target" if values.name is None else values.name
    if values.dtype.kind in "mM":
        raise NbmagicError(
            f"The target {quote_names([name])} has dtype {values.dtype}, and regression requires "
            "numbers. Convert it first, for example with .dt.total_seconds() for durations."
        )
    number_format = infer_number_format(values)
    numbers = parse_numbers(values, number_format)
    _reject_unparseable_values(name, values[np.isnan(numbers)])
    _validate_numbers(name, numbers)
    findings = []
    if n_missing := int(np.isnan(numbers).sum()):
        counts = {"n_dropped": n_missing, "n_rows": len(numbers), "missing_tokens": ()}
        findings.append(Finding("missing_labels", (name,), counts))
    sentinels, outliers = ((), ()) if name in keep else _find_invalid_values(numbers)
    if (is_invalid := np.isin(numbers, (*sentinels, *outliers))).any():
        numbers = np.where(is_invalid, np.nan, numbers)
        parameters = {
            "n_dropped": int(is_invalid.sum()),
            "n_rows": len(numbers),
            "sentinels": sentinels,
            "has_outliers": bool(outliers),
        }
        findings.append(Finding("target_outliers", (name,), parameters, ("keep", [name])))
    target = NumericTarget.from_numbers(str(name), numbers, number_format)
    return replace(target, findings=tuple(findings), sentinels=sentinels)


def _find_invalid_values(numbers: Array) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the sentinels among `numbers`, and the unrepeated outliers that dominate the rest."""
    unique_values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(unique_values) <= 2:
        return (), ()
    is_isolated = find_outliers(unique_values, counts)
    if unique_values[0] in NEGATIVE_SENTINELS and unique_values[1] >= 0:
        is_isolated[0] = True
    sentinels = tuple(filter(is_sentinel_number, unique_values[is_isolated].tolist()))
    counts = counts * ~np.isin(unique_values, sentinels)
    is_outlier = is_isolated & (counts > 0) & (counts < MIN_REPEATS)
    inlier_mean = np.average(unique_values, weights=counts * ~is_outlier)
    squares = counts * (unique_values - inlier_mean) ** 2
    is_outlier &= squares[is_outlier].sum() > MIN_OUTLIER_VARIANCE_FRACTION * squares.sum()
    return sentinels, tuple(unique_values[is_outlier].tolist())


def infer_number_format(values: pd.Series) -> NumberFormat:
    if values.dtype.kind in "biuf":
        return NumberFormat()
    return NumberFormat.from_values(sample_evenly(values.dropna().to_numpy(object)))


def _reject_unparseable_values(name: Hashable, values: pd.Series) -> None:
    """Raise unless all `values`, which are not numbers, are missing-value tokens such as "?"."""
    unique_values = UniqueValues.from_values(values.to_numpy(object))
    counts = unique_values.count_rows()
    is_invalid = np.array([not is_missing_value(value) for value in unique_values.values], bool)
    if is_invalid.any():
        examples = map(canonicalize_value, unique_values.values[is_invalid][:3])
        raise NbmagicError(
            f"Regression requires a numeric target, and {quote_names([name])} has "
            f"{counts[is_invalid].sum():,} other values, such as {quote_names(examples)}. Correct "
            "them or set them to NaN; to predict classes, set task = 'classification'."
        )


def require_mostly_labeled(name: Hashable, n_labeled: int, n_rows: int) -> None:
    if 2 * n_labeled < n_rows or not n_labeled:
        raise NbmagicError(
            f"The target {quote_names([name])} is missing in {n_rows - n_labeled:,} of {n_rows:,} "
            "rows. If missing means 0, use fillna(0); to learn from the labeled rows only, use "
            "dropna."
        )


def _validate_numbers(name: Hashable, numbers: Array) -> None:
    prefix, labeled = f"The target {quote_names([name])}", numbers[~np.isnan(numbers)]
    if (is_infinite := abs(numbers) > MAX_TARGET_MAGNITUDE).any():
        raise NbmagicError(
            f"{prefix} must be finite and at most {MAX_TARGET_MAGNITUDE:g} in magnitude; got "
            f"{is_infinite.sum():,} other values, the first {numbers[is_infinite][0]:g} at row "
            f"position {is_infinite.argmax():,}. Correct or drop those rows."
        )
    require_mostly_labeled(name, len(labeled), len(numbers))
    if labeled.min() == labeled.max():
        raise NbmagicError(
            f"{prefix} is constant: it equals {labeled[0]:g} in all n_samples={len(labeled):,} "
            "labeled rows, so there is nothing to predict."
        )
