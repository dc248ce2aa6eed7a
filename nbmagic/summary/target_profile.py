"""What pages need of a numeric target: its display format, and its mean by feature value."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.values import sample_evenly
from nbmagic.preprocessing.features import DiscreteFeature, Feature
from nbmagic.preprocessing.numeric_target import NumericTarget
from nbmagic.summary.disclosure import FORMAT_SAMPLE_SIZE
from nbmagic.summary.display_format import DisplayFormat
from nbmagic.training.dataset import Dataset

PRECISION_FRACTION = 0.02  # Of the median absolute deviation; bounds the rounding step.
MIN_YEAR, MAX_YEAR = 1_500, 2_100  # A target within these gets no thousands separator.


@dataclass(frozen=True, eq=False)
class TargetProfile:
    display_format: DisplayFormat
    rounding_step: float  # A displayed value is a multiple of this.
    is_hidden: bool  # `hide` lists the target, so pages show errors but no values.
    # Feature -> shape (2, n_codes): the weighted sum of the target, and the total weight.
    sums_by_feature: dict[Feature, Array]
    insignificant_features: frozenset[Feature] = frozenset()  # Among the most important.

    @property
    def difference_format(self) -> DisplayFormat:
        """The format of an error or effect."""
        return self.display_format.to_difference_format()

    def round_difference(self, difference: float, n_digits: int = 3) -> float:
        """Round `difference` to `n_digits` significant digits in display units."""
        scale = self.display_format.scale
        return float(f"{difference * scale:.{n_digits}g}") / scale

    def format_difference(self, difference: float, n_digits: int = 3, plus_sign: str = "") -> str:
        if not np.isfinite(difference):
            return "–"
        magnitude = self.round_difference(abs(difference), n_digits)
        text, zero_text = map(self.difference_format.format_number, (magnitude, 0))
        return text if text == zero_text else ("−" if difference < 0 else plus_sign) + text

    def format_value(self, value: float) -> str:
        """Format a prediction or a mean of the target."""
        rounded = self.display_format.round_value(value, self.rounding_step, self.rounding_step)
        return self.display_format.format_number(rounded)

    def compute_mean(self, feature: Feature, codes: Array) -> float:
        """Return the mean target of the training rows whose `feature` has one of `codes`."""
        total, weight = self.sums_by_feature[feature][:, codes].sum(axis=1)
        return float(total / weight) if weight else np.nan


def build_target_profile(
    dataset: Dataset, raw_values: pd.Series, train_mask: Array, features: Iterable[Feature]
) -> TargetProfile | None:
    """Return the profile of a numeric target with the means by `features`, or None for classes."""
    if not isinstance(target := dataset.target, NumericTarget):
        return None
    values, display_format = target.values[train_mask], DisplayFormat()
    if raw_values.dtype.kind not in "biuf":
        sample = sample_evenly(raw_values.dropna().to_numpy(object), FORMAT_SAMPLE_SIZE)
        texts = list(dict.fromkeys(str(value).strip() for value in sample))
        display_format = DisplayFormat.from_raw_values(target.number_format, texts, values.max())
    weights = np.ones(len(values)) if dataset.weights is None else dataset.weights[train_mask]
    sums_by_feature: dict[Feature, Array] = {}
    for feature in features:
        assert isinstance(feature, DiscreteFeature)
        codes = feature.to_codes(dataset.batch.values[feature][train_mask])
        sums_by_feature[feature] = np.array(
            [np.bincount(codes, x, feature.n_value_codes + 1) for x in (weights * values, weights)]
        )
    deviations = abs(values - np.median(values))
    precision = PRECISION_FRACTION * float(np.median(deviations) or deviations.mean())
    scale = display_format.scale
    has_affix = bool(display_format.prefix or display_format.suffix)
    may_be_years = not has_affix and values.min() >= MIN_YEAR and values.max() <= MAX_YEAR
    return TargetProfile(
        replace(display_format, censored_labels={}, is_grouped=not may_be_years),
        10.0 ** math.floor(math.log10(precision * scale)) / scale,
        raw_values.name in dataset.options.hide,
        sums_by_feature,
    )
