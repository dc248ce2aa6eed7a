"""Display bins: a feature's disclosable categories or ranges, with their observed class rates."""

from dataclasses import dataclass

import numpy as np

from nbmagic import formatting
from nbmagic.arrays import Array
from nbmagic.model.terms import MISSING_LABEL
from nbmagic.preprocessing.categories import BLANK_LABEL, POOLED_LABEL
from nbmagic.preprocessing.features import (
    CategoricalFeature,
    NumericFeature,
    to_date,
)
from nbmagic.report.context import ReportContext
from nbmagic.report.value_ranges import find_range_bounds
from nbmagic.schema_inference.encoder_builder import NO_SPECIAL_VALUE_LABEL
from nbmagic.summary.profiles import FeatureProfile

MAX_CATEGORY_LENGTH = 40
PLACEHOLDER_PHRASES = {
    NO_SPECIAL_VALUE_LABEL: "an ordinary value",
    POOLED_LABEL: "one of its rarer values",
    BLANK_LABEL: "blank",
}


@dataclass(frozen=True, eq=False)
class DisplayBin:
    """A category or numeric range that contains at least five groups."""

    label: str
    phrase: str  # The label for use in a sentence.
    codes: Array
    midpoint: float | None  # None for a category or the missing-value bin.
    frequency: float  # Proportion of all rows.
    counts: Array  # Shape (n_classes,).
    observed_rates: Array  # Class proportions within the bin, shape (n_classes,).


def build_display_bins(
    context: ReportContext, profile: FeatureProfile, max_bins: int | None = None
) -> list[DisplayBin]:
    """Return at most `max_bins` bins, followed by the missing-value bin.

    Adjacent numeric ranges are merged, and the rarest categories are omitted.
    """
    feature, bin_indices = profile.feature, profile.display_bins.copy()
    assert isinstance(feature, NumericFeature | CategoricalFeature)
    row_counts = (
        profile.counts[:, -1] if context.outcome.is_multilabel else profile.counts.sum(axis=1)
    )
    n_bins = bin_indices[:-1].max() + 1
    if max_bins and n_bins > max_bins and isinstance(feature, NumericFeature):
        bin_indices[:-1] = bin_indices[:-1] * max_bins // n_bins
    elif max_bins:
        codes_by_frequency = np.argsort(
            -row_counts[: len(bin_indices) - 1] * (bin_indices[:-1] >= 0), kind="stable"
        )
        bin_indices[codes_by_frequency[max_bins:]] = (
            bin_indices[codes_by_frequency[max_bins:]]
            if isinstance(feature, NumericFeature)
            else -1
        )
    key = profile, bin_indices.tobytes()
    if key not in context.display_bin_cache:
        context.display_bin_cache[key] = _describe_bins(context, profile, bin_indices, row_counts)
    return list(context.display_bin_cache[key])


def _describe_bins(
    context: ReportContext, profile: FeatureProfile, bin_indices: Array, row_counts: Array
) -> list[DisplayBin]:
    """Return the non-empty bins. `bin_indices` holds each code's bin, or -1 if it is omitted."""
    feature = profile.feature
    assert isinstance(feature, NumericFeature | CategoricalFeature)
    labels = (
        formatting.format_unique_names(feature.labels, MAX_CATEGORY_LENGTH)
        if isinstance(feature, CategoricalFeature)
        else []
    )
    bins, total_count = [], row_counts.sum()
    for bin_index in sorted({*bin_indices.tolist()} - {-1}):
        codes = (bin_indices == bin_index).nonzero()[0]
        cumulative_counts = row_counts[codes].cumsum()
        if not (row_count := cumulative_counts[-1]):
            continue
        midpoint = None
        if codes[0] == feature.n_value_codes:
            # Non-numeric text in a numeric column also has the missing-value code.
            special_values = getattr(
                context.summary.encoders[feature.column].parser, "special_values", None
            )
            has_text_values = (
                isinstance(feature, NumericFeature) and special_values and special_values.categories
            )
            label, phrase = (
                ("(no value)", "missing or unlike the rest")
                if has_text_values
                else (MISSING_LABEL, "missing")
            )
        elif isinstance(feature, CategoricalFeature):
            label = labels[codes[0]]
            phrase = label if label.isdigit() else f"“{label}”"
            phrase = PLACEHOLDER_PHRASES.get(label, phrase)
        else:
            label = phrase = _format_range(feature, profile, codes)
            median_code = codes[cumulative_counts.searchsorted(row_count / 2)]
            low, high = profile.value_range or (-np.inf, np.inf)
            midpoint = float(min(max(feature.binning.bin_means[median_code], low), high))
        counts = profile.counts[codes, : len(context.classes)].sum(axis=0)
        frequency, rates = row_count / total_count, counts / row_count
        bins.append(DisplayBin(label, phrase, codes, midpoint, frequency, counts, rates))
    return bins


def _format_range(feature: NumericFeature, profile: FeatureProfile, codes: Array) -> str:
    lower, upper = find_range_bounds(profile, codes)
    if feature.is_date:
        start, end = (None if bound is None else to_date(bound) for bound in (lower, upper))
        if not (start and end):
            return f"up to {end}" if end else f"{start} or later"
        return f"{start} to {end}" if start != end else str(start)
    if feature.range_labels:  # The raw values are ranges, such as "18-25".
        low, high = map(formatting.format_name, feature.to_display_values(np.array([lower, upper])))
        return f"“{low}”" if lower == upper else f"“{low}” to “{high}”"
    if lower is not None and lower == upper:
        return profile.display_format.format_observed_value(lower)
    return profile.display_format.format_range(lower, upper)
