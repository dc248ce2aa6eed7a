"""Drift: a significant change in a column's distribution that moves the predictions."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from nbmagic.arrays import Array
from nbmagic.metrics.differences import compute_standard_error
from nbmagic.monitoring.column_profile import MonitoredColumn
from nbmagic.parsing.dates import DATE_PARTS
from nbmagic.preprocessing.features import (
    CategoricalFeature,
    DiscreteFeature,
    Feature,
    FeatureValues,
    NumericFeature,
    TextFeature,
)

FALSE_DRIFT_RATE = 0.02  # The Bonferroni bound for one check of all columns.
MIN_SCORE_CHANGE = 0.05  # In log-odds; moves a probability by at most 1.25 percentage points.
N_PSI_BINS = 10  # Deciles, or the most frequent categories or words.


@dataclass(frozen=True, eq=False)
class DriftResult:
    """The drift of one feature, with the rates of the event that changed most significantly.

    The event is `code`: a category, a word or missing values; for a bin, that bin or a higher one.
    """

    has_drifted: bool
    psi: float
    feature: Feature
    code: int
    training_rate: float
    current_rate: float


def measure_drift(
    column: MonitoredColumn, weights: Array | None, cluster_ids: Array
) -> DriftResult:
    """Return the drift of the column's most drifted feature. `weights` is None if unknown."""
    results = [
        _measure_feature_drift(column, feature, values, weights, cluster_ids)
        for feature, values in zip(column.encoder.features, column.feature_values, strict=True)
    ]
    return max(results, key=lambda result: (result.has_drifted, result.psi))


def _measure_feature_drift(
    column: MonitoredColumn,
    feature: Feature,
    values: FeatureValues,
    weights: Array | None,
    cluster_ids: Array,
) -> DriftResult:
    expected = feature.frequencies
    if weights is None and feature.unweighted_frequencies is not None:
        expected = feature.unweighted_frequencies
    if not column.n_rows:
        return DriftResult(False, 0.0, feature, 0, expected[0], expected[0])
    weights = (
        np.full(column.n_rows, 1 / column.n_rows) if weights is None else weights / weights.sum()
    )
    if isinstance(feature, TextFeature):
        codes, code_weights = values.indices, weights.repeat(np.diff(values.indptr))
        row_statistics = np.diff(values.indptr)
    else:
        assert isinstance(feature, DiscreteFeature)
        codes = row_statistics = feature.to_codes(values)
        code_weights = weights
    observed = np.bincount(codes, code_weights, len(expected))
    squared_weights = np.bincount(codes, code_weights**2, len(expected))
    if isinstance(feature, DiscreteFeature) and _is_calendar_feature(column, feature):
        # Time is expected to advance, so compare only the missing rate.
        is_present = np.arange(len(expected)) != feature.n_value_codes
        scale = observed[is_present].sum() / (expected[is_present].sum() or 1)
        observed[is_present] = expected[is_present] * scale
    psi = _compute_psi(feature, expected, observed, min(column.n_rows, column.n_training_rows))
    if isinstance(feature, CategoricalFeature) and feature is column.feature:
        expected = _add_unseen_rate(expected, column.expected_unrecognized_rate)

    training_rates, current_rates, squared_weights = (
        _sum_by_event(feature, sums) for sums in (expected, observed, squared_weights)
    )
    # The variance of a weighted proportion depends on the weights inside and outside its event.
    # Kish's variance is the floor, since an event with few rows shows little of its weights.
    total_squares = weights @ weights
    inverse_sizes = np.maximum(
        total_squares,
        squared_weights * (1 - current_rates) / current_rates.clip(1e-12)
        + (total_squares - squared_weights) * current_rates / (1 - current_rates).clip(1e-6),
    )
    sizes = 1 / (inverse_sizes * _estimate_design_effect(row_statistics, weights, cluster_ids))
    # The training rows are assumed to be weighted and clustered like the new rows.
    statistics = sizes * _compute_g_statistic(
        training_rates, current_rates, column.n_training_rows / column.n_rows
    )
    n_tests = len(statistics) * len(column.model.schema.features)
    is_significant = statistics > special.chdtri(1, FALSE_DRIFT_RATE / n_tests)
    changes = observed - expected
    if isinstance(feature, TextFeature):  # Sampling errors of thousands of words would add up.
        changes *= is_significant
    has_drifted = bool(is_significant.any()) and (
        column.sensitivity.measure_score_change(feature, changes) > MIN_SCORE_CHANGE
    )
    code = int(statistics.argmax())
    return DriftResult(has_drifted, psi, feature, code, training_rates[code], current_rates[code])


def _is_calendar_feature(column: MonitoredColumn, feature: DiscreteFeature) -> bool:
    """Return whether `feature` is the time itself, its month or its weekday."""
    calendar_labels = DATE_PARTS["month"], DATE_PARTS["weekday"]
    return column.is_temporal and (
        feature is column.feature or getattr(feature, "labels", None) in calendar_labels
    )


def _add_unseen_rate(frequencies: Array, unseen_rate: float) -> Array:
    """Move `unseen_rate` of the non-missing frequency to the unseen code."""
    known, missing = frequencies[:-2], frequencies[-2]
    return np.append(known * (1 - unseen_rate), [missing, (1 - missing) * unseen_rate])


def _sum_by_event(feature: Feature, sums_by_code: Array) -> Array:
    """Return the sums for the events that `DriftResult` describes."""
    if not isinstance(feature, NumericFeature):
        return sums_by_code
    bin_sums, reserved_sums = np.split(sums_by_code, [feature.n_value_codes])
    # The first bin and all higher ones are the complement of the missing code, so skip that event.
    return np.concatenate([[0], bin_sums[:0:-1].cumsum()[::-1], reserved_sums])


def _estimate_design_effect(row_values: Array, weights: Array, cluster_ids: Array) -> float:
    """Return the factor by which clustering inflates the variance of the mean of `row_values`."""
    influence = weights * (row_values - weights @ row_values)
    if (row_variance := influence @ influence) < 1e-20:
        return len(cluster_ids) / (cluster_ids.max() + 1)
    return max(compute_standard_error(influence, cluster_ids) ** 2 / row_variance, 1)


def _compute_g_statistic(training_rates: Array, current_rates: Array, size_ratio: float) -> Array:
    """Return each event's two-sample likelihood-ratio statistic, per new row.

    `size_ratio` is the number of training rows per new row.
    """
    training, current = (
        np.stack([rates, 1 - rates]).clip(0) for rates in (training_rates, current_rates)
    )
    pooled = (size_ratio * training + current) / (size_ratio + 1)
    divergences = size_ratio * special.kl_div(training, pooled) + special.kl_div(current, pooled)
    return 2 * divergences.sum(axis=0)


def _compute_psi(feature: Feature, expected: Array, observed: Array, sample_size: int) -> float:
    """Return the population stability index over `N_PSI_BINS` bins, the rest and missing values."""
    if not observed.any():
        return 0.0
    if isinstance(feature, NumericFeature):
        bins = np.append(feature.binning.merge_bins(N_PSI_BINS), [N_PSI_BINS, N_PSI_BINS])
    else:
        bins = np.argsort(np.argsort(-expected, kind="stable"), kind="stable").clip(max=N_PSI_BINS)
        if isinstance(feature, CategoricalFeature):
            bins[-2:] = N_PSI_BINS + 1, N_PSI_BINS
    expected, observed = (np.bincount(bins, rates / rates.sum()) for rates in (expected, observed))
    smoothing = 0.5 / sample_size  # Half a row per bin keeps the logarithm finite.
    return float((observed - expected) @ np.log((observed + smoothing) / (expected + smoothing)))
