"""Synthetic what-if inputs: round or frequent values per column, and their predictions."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nbmagic import formatting
from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.terms import Term
from nbmagic.parsing.dates import SECONDS_PER_DAY
from nbmagic.preprocessing.categories import BLANK_LABEL, POOLED_LABEL
from nbmagic.preprocessing.encoders import MultiSelectParser
from nbmagic.preprocessing.features import (
    CategoricalFeature,
    NumericFeature,
    to_date,
)
from nbmagic.report.context import ReportContext
from nbmagic.report.feature_effects import MAX_CATEGORY_LENGTH
from nbmagic.summary.profiles import FeatureProfile, compute_quantiles

CHOICE_QUANTILES = np.array([0.03, 0.12, 0.3, 0.5, 0.7, 0.88, 0.97])
MAX_CATEGORIES = 12
N_ROUNDING_STEPS = 20
SECONDS_PER_HOUR = 3_600


@dataclass(frozen=True)
class InputChoice:
    label: str
    raw_value: Any  # The value as it would appear in the input frame.
    numeric_value: float | None = None  # None for a category or a missing value.


MISSING_CHOICE = InputChoice("(missing)", None)


@dataclass(frozen=True)
class InputField:
    """The choices for one column. The default is its median or mode."""

    choices: tuple[InputChoice, ...] = (MISSING_CHOICE,)
    default_index: int = 0


class WhatIfInputs:
    """An `InputField` per column, with every choice encoded by the recommended model."""

    def __init__(self, context: ReportContext) -> None:
        self.context, self.model = context, context.summary.get_model()
        self.fields = {name: _build_field(context, name) for name in context.summary.importance}
        # Parse the choices like user rows. Row i holds choice i of every column.
        max_choice_count = max(len(field.choices) for field in self.fields.values())
        raw_values = np.full((max_choice_count, len(self.fields)), None)
        for column_index, field in enumerate(self.fields.values()):
            raw_values[: len(field.choices), column_index] = [
                choice.raw_value for choice in field.choices
            ]
        names = pd.Index(list(self.fields), dtype=object, tupleize_cols=False)
        self._encoded_choices = self.model.transform(
            pd.DataFrame(raw_values, columns=names, dtype=object)
        )

    def compute_contributions(
        self, term: Term, choice_indices: Mapping[Hashable, Array], n_rows: int
    ) -> Array:
        """Return the contributions of `term`, shape (n_rows, n_classes).

        Columns in `choice_indices` take those choices, and the others take their default.
        """
        row_indices = {
            column: self._get_choice_indices(column, choice_indices, n_rows)
            for column in term.columns
        }
        values = self._encoded_choices.values
        return term.compute_contributions(
            {feature: values[feature][row_indices[feature.column]] for feature in term.features}
        )

    def predict_proba(self, choice_indices: Mapping[Hashable, Array], n_rows: int) -> Array:
        """Return shape (n_rows, n_classes), with 0 for unprofiled classes.

        Columns in `choice_indices` take those choices, and the others take their default.
        """
        values = [
            feature_values[self._get_choice_indices(feature.column, choice_indices, n_rows)]
            for feature, feature_values in self._encoded_choices.values.items()
        ]
        proba = self.model.predict_batch_proba(FeatureBatch(self.model.layout, values, n_rows))
        if self.model.outcome.is_regression:
            return proba
        proba = proba.clip(1e-300) * self.context.summary.disclosure.is_class_profiled
        return proba if self.model.outcome.is_multilabel else proba / proba.sum(1, keepdims=True)

    @cached_property
    def default_proba(self) -> Array:
        """The probabilities of the default row, shape (n_classes,)."""
        return self.predict_proba({}, n_rows=1)[0]

    def _get_choice_indices(
        self, column: Hashable, choice_indices: Mapping[Hashable, Array], n_rows: int
    ) -> Array:
        return choice_indices.get(column, np.full(n_rows, self.fields[column].default_index))


def _build_field(context: ReportContext, name: Hashable) -> InputField:
    encoder, profile = context.summary.encoders[name], context.summary.profiles[name]
    feature = profile.feature
    if not isinstance(feature, NumericFeature | CategoricalFeature):
        return InputField()
    frequencies = feature.frequencies[: feature.n_value_codes]
    if isinstance(encoder.parser, MultiSelectParser):
        indicator_profiles = [
            indicator
            for indicator in (profile, *profile.derived_profiles)
            if indicator.display_bins[1] >= 0
        ]
        indicator_profiles.sort(key=lambda indicator: -indicator.feature.frequencies[1])
        field = _build_field_from_values(
            [indicator.feature.suffix for indicator in indicator_profiles[:MAX_CATEGORIES]],
            0,
        )
    elif isinstance(feature, CategoricalFeature):
        field = _build_categorical_field(feature, profile.display_bins[:-1] >= 0, frequencies)
    else:
        field = _build_numeric_field(feature, profile)
    if encoder.missing_rate and MISSING_CHOICE not in field.choices:
        default_index = len(field.choices) if encoder.missing_rate > 0.5 else field.default_index
        return InputField((*field.choices, MISSING_CHOICE), default_index)
    return field


def _build_categorical_field(
    feature: CategoricalFeature, is_disclosable: Array, frequencies: Array
) -> InputField:
    codes_by_frequency = np.argsort(-frequencies, kind="stable")
    codes = [
        code
        for code in codes_by_frequency[is_disclosable[codes_by_frequency]].tolist()
        if feature.labels[code] != POOLED_LABEL
    ]
    codes = sorted(codes[:MAX_CATEGORIES])
    if not codes:
        return InputField()
    return _build_field_from_values(
        [feature.labels[code] for code in codes], int(frequencies[codes].argmax())
    )


def _build_field_from_values(raw_values: list[str], default_index: int) -> InputField:
    labels = formatting.format_unique_names(raw_values, MAX_CATEGORY_LENGTH)
    choices = (
        InputChoice(label, None if value == BLANK_LABEL else value)
        for label, value in zip(labels, raw_values, strict=True)
    )
    return InputField(tuple(choices), default_index) if raw_values else InputField()


def _build_numeric_field(feature: NumericFeature, profile: FeatureProfile) -> InputField:
    """Return a field whose choices are the column's rounded quantiles."""
    if profile.value_range is None:
        return InputField()
    span, display_format = profile.value_range, profile.display_format
    median = compute_quantiles(feature, feature.binning.frequencies, np.array([0.5]))
    values = np.append(
        compute_quantiles(feature, feature.binning.frequencies, CHOICE_QUANTILES), median
    ).clip(*span)
    if feature.range_labels:  # The raw values are ranges, such as "18-25".
        means = feature.binning.bin_means
        codes = means.searchsorted(values).clip(max=len(means) - 1).tolist()
        names = feature.to_display_values(means[sorted(set(codes))])
        return _build_field_from_values([*map(str, names)], sorted(set(codes)).index(codes[-1]))
    if values[0] == values[-2]:  # The column is nearly constant, so add its extremes.
        values = np.r_[span[0], span[1], median.clip(*span)]
    low, high = np.sort(values)[[1, -2]]
    value_range = min(high - low or np.ptp(values) or feature.binning.std, 1e308)
    if feature.is_date:
        step = (
            SECONDS_PER_DAY
            if value_range > N_ROUNDING_STEPS * SECONDS_PER_DAY
            else SECONDS_PER_HOUR
        )
        rounded_values = ((values / step).round() * step).tolist()
    else:
        precision, unit = value_range / N_ROUNDING_STEPS, profile.resolution
        rounded_values = [
            value
            if value in display_format.censored_labels
            else display_format.round_value(value, precision, unit)
            for value in values.tolist()
        ]
    unique_values = sorted(set(rounded_values))
    choices = [
        InputChoice(str(to_date(value)), to_date(value), value)
        if feature.is_date
        else InputChoice(
            display_format.format_observed_value(value), display_format.to_raw_value(value), value
        )
        for value in unique_values
    ]
    return InputField(tuple(choices), unique_values.index(rounded_values[-1]))
