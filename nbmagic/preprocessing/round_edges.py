"""Bin edges that a person can read: the candidates for `max_bins`, and the edges in `bins`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.options import Options
from nbmagic.preprocessing.binning import estimate_value_frequencies
from nbmagic.preprocessing.encoders import ColumnEncoder, NumberParser
from nbmagic.preprocessing.features import FeatureValues, NumericFeature
from nbmagic.preprocessing.schema import Schema

N_CANDIDATE_BINS = 50
FLOAT_DIGITS = 15
EMPTY_BIN_FREQUENCY = 1e-15  # Positive, so that the mean of merged bins is defined.


def apply_round_edges(
    schema: Schema, values: list[FeatureValues], options: Options, weights: Array | None
) -> Schema:
    """Return `schema` with the edges of `bins` and, if `max_bins` is set, round edges elsewhere.

    The labels are not used, so all splits share these edges, and each selects its bins among them.
    """
    values_by_feature = dict(zip(schema.features, values, strict=True))

    def rebin_column(column: ColumnEncoder) -> ColumnEncoder:
        feature, edges = next(iter(column.features), None), (options.bins or {}).get(column.name)
        if not isinstance(feature, NumericFeature) or (edges is None and not options.max_bins):
            return column
        numbers, parser = values_by_feature[feature], column.parser
        if isinstance(parser, NumberParser):  # A negative count belongs to the first bin.
            parser = replace(parser, is_count=False)
        feature = _rebin_feature(feature, numbers, weights, edges)
        return replace(column, parser=parser, features=(feature, *column.features[1:]))

    return replace(schema, columns=tuple(map(rebin_column, schema.columns)))


def find_roundest_number(low: float, high: float) -> float:
    """Return the multiple of 10**k or 5 * 10**k in (`low`, `high`] with the largest such step."""
    if low < 0 <= high:
        return 0.0
    exact_low, exact_high = Decimal(repr(low)), Decimal(repr(high))
    magnitude = max(abs(exact_low), abs(exact_high)).adjusted()
    exponents = range(magnitude, magnitude - FLOAT_DIGITS, -1)
    steps = (Decimal(factor).scaleb(exponent) for exponent in exponents for factor in (5, 1))
    multiples = ((math.floor(exact_low / step) + 1) * step for step in steps)
    return next((float(x) for x in multiples if x <= exact_high and float(x) > low), high)


def _find_roundest_time(low: float, high: float) -> float:
    """Return the start of the longest calendar period that begins in (`low`, `high`] seconds."""
    time = np.datetime64(math.floor(high), "s")
    starts = (time.astype(f"M8[{unit}]").astype("M8[s]").astype(np.int64) for unit in "YMDhms")
    return next((float(start) for start in starts if start > low), high)


def _find_candidate_edges(values: Array, frequencies: Array, *, is_date: bool) -> Array:
    """Return a round edge between the medians of each two adjacent quantile bins."""
    cumulative = frequencies.cumsum()
    medians = values
    if len(values) > N_CANDIDATE_BINS:
        levels = (np.arange(N_CANDIDATE_BINS) + 0.5) / N_CANDIDATE_BINS
        medians = np.unique(values[cumulative.searchsorted(levels)])
    find_edge = _find_roundest_time if is_date else find_roundest_number
    return np.array([find_edge(low, high) for low, high in pairwise(medians.tolist())], np.float64)


def _parse_edges(feature: NumericFeature, edges: Sequence[Any]) -> Array:
    """Return the user's `edges` in the units of `feature`."""
    if feature.is_date != (has_dates := isinstance(edges[0], pd.Timestamp)):
        raise NbmagicError(
            f"The edges in bins for {quote_names([feature.column])} must be "
            f"{'dates' if feature.is_date else 'numbers'}, as its values are; got {edges[0]}."
        )
    return np.array([x.tz_localize(None).timestamp() for x in edges] if has_dates else edges, float)


def _rebin_feature(
    feature: NumericFeature, numbers: Array, weights: Array | None, user_edges: Sequence[Any] | None
) -> NumericFeature:
    values, value_frequencies = estimate_value_frequencies(numbers, weights)
    edges = (
        _find_candidate_edges(values, value_frequencies, is_date=feature.is_date)
        if user_edges is None
        else _parse_edges(feature, user_edges)
    )
    bin_indices, n_bins = edges.searchsorted(values, "right"), len(edges) + 1
    frequencies: Array = np.bincount(bin_indices, value_frequencies, n_bins)
    means: Array = np.bincount(
        bin_indices, values * value_frequencies / frequencies[bin_indices], n_bins
    )
    # Clipping moves the mean of an empty bin into that bin.
    means = means.clip(np.r_[-np.inf, edges], np.r_[np.nextafter(edges, -np.inf), np.inf])
    frequencies = frequencies.clip(EMPTY_BIN_FREQUENCY)
    binning = replace(feature.binning, edges=edges, bin_means=means, frequencies=frequencies)
    missing_rate, unweighted = feature.frequencies[-2], feature.unweighted_frequencies
    if unweighted is not None:
        unweighted = np.bincount(binning.assign_bins(numbers), minlength=n_bins + 2) / len(numbers)
    return replace(
        feature,
        binning=binning,
        frequencies=np.r_[frequencies * (1 - missing_rate), missing_rate, 0],
        unweighted_frequencies=unweighted,
        has_fixed_bins=user_edges is not None,
    )
