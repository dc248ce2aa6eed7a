"""Detect columns that were almost certainly computed from a numeric target.

A strong predictor is common, so each test requires a nearly exact relation. Noisier copies are left
to `dominant_features`, which warns and excludes nothing.
"""

from collections.abc import Hashable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.diagnostics.results import LeakMechanism
from nbmagic.parsing.values import sample_evenly
from nbmagic.preprocessing.features import DiscreteFeature, NumericFeature
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.training.training_set import TrainingSet

MAX_TESTED_ROWS, MIN_TESTED_ROWS = 2_000, 30
# The unexplained fraction of the variance: noise of 4% of the target's standard deviation.
MAX_UNEXPLAINED_VARIANCE = 0.0016
MIN_PRESENT_FRACTION = 0.75
MAX_EXCEPTION_FRACTION = 0.02  # Rows that may contradict a relation, as after a manual correction.
MAX_FORMULA_COLUMNS = 100
MAX_RANGES, MIN_RANGE_ROWS = 20, 10
# How much sparser the target may be at a boundary than beside it. Real clusters leave a wider gap.
MAX_BOUNDARY_SPACING_RATIO = 3
DERIVED_AMOUNT_WORDS = frozenset(
    {"per", "total", "sum", "net", "gross", "ratio", "share", "margin", "profit", "gain", "diff"}
)
# Words in the name of a value that is known before the target, such as `prev_close`.
PRIOR_VALUE_WORDS = frozenset(
    {"prev", "previous", "prior", "last", "lag", "lagged", "yesterday", "open", "opening"}
    | {"list", "listed", "listing", "asking", "msrp", "quote", "quoted", "estimate", "estimated"}
    | {"forecast", "budget", "plan", "planned", "scheduled", "expected"}
    | {"vortag", "vormonat", "vorjahr", "listenpreis", "angebotspreis", "prognose"}
)
MIN_EXACT_COPY_CORRELATION = 1 - 1e-6  # Between ranks. Above it, the column's name is no evidence.


def find_derived_columns(training_set: TrainingSet) -> dict[Hashable, LeakMechanism]:
    """Return the columns that are a monotonic function of the target, or name its ranges."""
    rows = sample_evenly(np.arange(training_set.sample.n_rows), MAX_TESTED_ROWS)
    rows = rows[np.argsort(training_set.y_true[rows], kind="stable")]
    y_true = training_set.y_true[rows]
    leaks: dict[Hashable, LeakMechanism] = {}
    for feature in training_set.layout.coded_features if len(rows) >= MIN_TESTED_ROWS else ():
        values = training_set.sample.values[feature][rows]
        if _is_time_feature(feature):  # A steady trend orders the target too.
            continue
        if isinstance(feature, NumericFeature) and _is_derived_copy(feature.column, values, y_true):
            leaks[feature.column] = "values"
        elif _has_adjacent_ranges(_to_range_codes(feature, values), y_true):
            leaks.setdefault(feature.column, "target_ranges")
    return leaks


def find_target_formulas(
    training_set: TrainingSet, columns: tuple[Hashable, ...], target_name: Hashable
) -> list[tuple[Hashable, ...]]:
    """Return sets of columns whose signed sum, or product and ratio, equals the target.

    The column that was most likely computed from the target is first.
    """
    rows = sample_evenly(np.arange(training_set.sample.n_rows), MAX_TESTED_ROWS)
    y_true = training_set.y_true[rows]
    values_by_column = {}
    for feature in training_set.layout.numeric_features[:MAX_FORMULA_COLUMNS]:
        values = training_set.sample.values[feature][rows].astype(float)
        if not (
            _is_time_feature(feature)
            or feature.suffix
            or _is_derived_copy(feature.column, values, y_true)
        ):
            values_by_column[feature.column] = values
    target_words = set(ColumnNameHint.from_name(target_name).words)

    def rank_suspicion(column: Hashable) -> tuple[bool, bool, bool, int]:
        words = ColumnNameHint.from_name(column).words
        has_derived_word = not DERIVED_AMOUNT_WORDS.isdisjoint(words)
        return (
            not _has_prior_value_name(column),
            has_derived_word,
            not target_words.isdisjoint(words),
            columns.index(column),
        )

    inputs = pd.DataFrame(
        dict(enumerate(values_by_column.values())), index=range(len(rows)), dtype=float
    )
    names, y = list(values_by_column), pd.Series(y_true)
    formulas = (
        _find_signed_sum(inputs, y),
        _find_signed_sum(np.log(inputs[inputs > 0]), np.log(y[y > 0]).reindex(y.index)),
    )
    return [
        tuple(sorted((names[index] for index in indices), key=rank_suspicion, reverse=True))
        for indices in dict.fromkeys(formulas)
        if not all(_has_prior_value_name(names[index]) for index in indices)
    ]


def _is_time_feature(feature: DiscreteFeature) -> bool:
    is_date = isinstance(feature, NumericFeature) and feature.is_date
    return is_date or ColumnNameHint.from_name(feature.column).is_time


def _has_prior_value_name(column: Hashable) -> bool:
    return not PRIOR_VALUE_WORDS.isdisjoint(ColumnNameHint.from_name(column).words)


def _is_derived_copy(column: Hashable, values: Array, y_true: Array) -> bool:
    """Only the name distinguishes a noisy copy from a strong predictor, such as a list price."""
    if not _is_monotonic_copy(values, y_true):
        return False
    if not _has_prior_value_name(column):
        return True
    correlation = pd.DataFrame(np.column_stack([values, y_true])).corr("spearman").to_numpy()[0, 1]
    return bool(abs(correlation) > MIN_EXACT_COPY_CORRELATION)


def _compute_trimmed_mean(squares: Array) -> float:
    """Return the mean of `squares` without the largest `MAX_EXCEPTION_FRACTION` of them."""
    return float(np.sort(squares)[: round(len(squares) * (1 - MAX_EXCEPTION_FRACTION))].mean())


def _is_monotonic_copy(values: Array, y_true: Array) -> bool:
    is_present = ~np.isnan(values)
    if is_present.mean() < MIN_PRESENT_FRACTION or not np.ptp(values[is_present]):
        return False
    pairs = np.column_stack([values, y_true])[is_present]
    if abs(np.corrcoef(pairs.T)[0, 1] if np.ptp(pairs[:, 1]) else 0) < 0.1:
        return False  # Skips the ranking of most columns.
    value_ranks, target_ranks = pd.DataFrame(pairs).rank().to_numpy().T
    errors = (ranks - target_ranks for ranks in (value_ranks, len(pairs) + 1 - value_ranks))
    # Over all rows, the exceptions would be as many as the nonzero values of a sparse target.
    is_distinct = target_ranks != np.median(target_ranks)
    squared_error = min(_compute_trimmed_mean(error[is_distinct] ** 2) for error in errors)
    return bool(squared_error <= MAX_UNEXPLAINED_VARIANCE * target_ranks[is_distinct].var())


def _to_range_codes(feature: DiscreteFeature, values: Array) -> Array:
    """Return each row's category; for a number with many values, whether it is missing or 0."""
    if isinstance(feature, NumericFeature) and feature.n_value_codes > MAX_RANGES:
        return np.nan_to_num(values) == 0
    return feature.to_codes(values)


def _has_adjacent_ranges(codes: Array, sorted_y: Array) -> bool:
    """Return whether each of `codes` covers one range of `sorted_y`, and the ranges touch."""
    starts = np.flatnonzero(codes[1:] != codes[:-1]) + 1
    sizes = np.diff([0, *starts, len(codes)])
    if not 0 < len(starts) == len(np.unique(codes)) - 1 or np.sort(sizes)[-2] < MIN_RANGE_ROWS:
        return False
    return all(_iter_boundary_checks(starts, sizes, sorted_y))


def _iter_boundary_checks(starts: Array, sizes: Array, sorted_y: Array) -> Iterator[bool]:
    """Yield for each boundary whether the target is about as dense there as beside it."""
    for start, (size_below, size_above) in zip(starts, pairwise(sizes), strict=True):
        if sorted_y[start - 1] == sorted_y[start]:  # The order of equal values is arbitrary.
            yield False
        elif (window := min(size_below, size_above) // 4) > 1:
            positions = start + np.array([-3, -1, 1, 3]) * window
            below, across, above = np.diff(sorted_y[positions])
            # A constant range, such as the zeros, has no density to compare with.
            yield (
                not (below and above) or across <= MAX_BOUNDARY_SPACING_RATIO * (below + above) / 2
            )


def _find_signed_sum(inputs: pd.DataFrame, y: pd.Series) -> tuple[int, ...]:
    """Return two or more labels of `inputs` whose sum, with signs and a constant, equals `y`."""
    inputs, y = inputs[y.notna()], y.dropna()
    presence = inputs.notna().mean()
    # Each incomplete column removes rows from the fit, so try with and without those columns.
    for labels in dict.fromkeys(
        tuple(inputs.columns[presence >= minimum]) for minimum in (MIN_PRESENT_FRACTION, 1)
    ):
        complete = inputs[list(labels)].dropna()
        if len(labels) < 2 or len(complete) < max(MIN_TESTED_ROWS, 2 * len(labels)):
            continue
        X, target = complete.to_numpy(float), y[complete.index].to_numpy()
        is_inlier = np.ones(len(X), bool)
        for _ in range(2):  # The second fit omits the exceptions.
            centered = X - X[is_inlier].mean(axis=0)
            scales = centered[is_inlier].std(axis=0).clip(1e-300)
            deviations = target - target[is_inlier].mean()
            coef = np.linalg.lstsq(
                (centered / scales)[is_inlier], deviations[is_inlier], rcond=1e-9
            )[0]
            errors = abs(deviations - centered / scales @ coef)
            is_inlier = errors <= np.quantile(errors, 1 - MAX_EXCEPTION_FRACTION)
        # A column with a small range gets an arbitrary coefficient, and changes no sum.
        tolerance = MAX_UNEXPLAINED_VARIANCE * _compute_trimmed_mean(deviations**2)
        signs = np.where(coef**2 > tolerance, np.sign(coef), 0)
        residuals = target - X @ signs
        squared_error = _compute_trimmed_mean((residuals - np.median(residuals)) ** 2)
        if np.count_nonzero(signs) > 1 and squared_error < tolerance:
            return tuple(np.array(labels)[signs != 0].tolist())
    return ()
