"""Claims about a feature's effect on a regression's prediction, from its partial dependence."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nbmagic.arrays import Array
from nbmagic.preprocessing.features import NumericFeature
from nbmagic.report.context import ReportContext
from nbmagic.report.overview.claim import Claim, make_claim
from nbmagic.report.overview.observed_rates import MIN_VALUE_BINS, ValueBin
from nbmagic.summary.profiles import FeatureProfile

TAIL_PROPORTION = 0.025  # A slope describes the values between these tails.
# A curve is a line if no point is further from it than this fraction of the curve's range, and if
# the slope of each half is within this fraction of the whole's.
MAX_LINEAR_RESIDUAL, MAX_SLOPE_DEVIATION = 0.12, 0.25
RELATIVE_STEP = 0.1  # The increase of a feature for which a power law's effect is stated.


@dataclass(frozen=True, eq=False)
class EffectBin(ValueBin):
    frequency: float
    prediction: float  # The mean partial dependence.


@dataclass(frozen=True, eq=False)
class FeatureEffects:
    profile: FeatureProfile
    predictions: Array  # The partial dependence by code.
    bins: list[EffectBin]  # In chart order.
    mean_prediction: float  # Over all disclosable bins, including those that `bins` omits.
    is_multiplicative: bool  # Bars and sentence are then relative, not in the target's units.

    @property
    def parameter_name(self) -> str:
        """The claim parameter that holds an effect, which determines its format."""
        return "relative_effect" if self.is_multiplicative else "effect"

    def compute_effect(self, bin_: EffectBin, reference_bin: EffectBin | None = None) -> float:
        """Return the change in the prediction from `reference_bin`, or from the mean, to `bin_`."""
        reference = reference_bin.prediction if reference_bin else self.mean_prediction
        difference = bin_.prediction - reference
        return difference / reference if self.is_multiplicative else difference

    @property
    def variance(self) -> float:
        return sum(x.frequency * (x.prediction - self.mean_prediction) ** 2 for x in self.bins)


def find_feature_effects(
    context: ReportContext, column: Hashable, max_bins: int
) -> FeatureEffects | None:
    """Return the effects of the strongest feature of `column` that has two disclosable bins."""
    profile, tables = context.summary.profiles[column], context.summary.partial_dependence
    candidates = (
        _build_effects(x, tables[x.feature][:, 0], max_bins, context.is_multiplicative)
        for x in (profile, *profile.derived_profiles)
        if x.feature in tables
    )
    return max(filter(None, candidates), key=lambda effects: effects.variance, default=None)


def describe_effects(effects: FeatureEffects) -> Claim:
    """Return the slope if the partial dependence is a line, else its highest and lowest bins."""
    if slope_claim := _describe_slope(effects):
        return slope_claim
    low, *_, high = sorted(effects.bins, key=lambda bin_: bin_.prediction)
    if math.isclose(high.prediction, low.prediction):
        return Claim("no_clear_pattern")
    effect = {effects.parameter_name: effects.compute_effect(high, low)}
    return make_claim("effect_contrast", high_bin=high, low_bin=low, **effect)


def _build_effects(
    profile: FeatureProfile, predictions: Array, max_bins: int, is_multiplicative: bool
) -> FeatureEffects | None:
    frequencies = profile.feature.frequencies[: len(predictions)]

    def make_bin(codes: Array) -> EffectBin:
        prediction = np.average(predictions[codes], weights=frequencies[codes])
        return EffectBin(profile, codes, float(frequencies[codes].sum()), float(prediction))

    bin_indices = np.where(np.isnan(predictions), -1, profile.display_bins)
    code_arrays = (np.flatnonzero(bin_indices == x) for x in range(bin_indices.max() + 1))
    all_bins = [make_bin(codes) for codes in code_arrays if frequencies[codes].any()]
    if len(all_bins) < 2:
        return None
    mean = make_bin(np.concatenate([bin_.codes for bin_ in all_bins])).prediction
    missing_bins = [bin_ for bin_ in all_bins if bin_.is_missing]
    bins = [bin_ for bin_ in all_bins if not bin_.is_missing]
    max_bins = max(max_bins - len(missing_bins), MIN_VALUE_BINS)
    if isinstance(profile.feature, NumericFeature):
        while len(bins) > max_bins:  # Ward's criterion preserves the shape of the curve.
            losses = [
                (left.prediction - right.prediction) ** 2
                / (1 / left.frequency + 1 / right.frequency)
                for left, right in pairwise(bins)
            ]
            index = int(np.argmin(losses))
            bins[index : index + 2] = [make_bin(np.r_[bins[index].codes, bins[index + 1].codes])]
    else:
        strongest = sorted(bins, key=lambda x: -x.frequency * (x.prediction - mean) ** 2)[:max_bins]
        bins = [bin_ for bin_ in bins if bin_ in strongest]
        if not profile.feature.suffix:  # The parts of a date keep their order.
            bins.sort(key=lambda bin_: -bin_.prediction)
    return FeatureEffects(profile, predictions, bins + missing_bins, mean, is_multiplicative)


def _describe_slope(effects: FeatureEffects) -> Claim | None:
    """Return the effect of a round step, or of a relative step, if it is constant."""
    profile, feature = effects.profile, effects.profile.feature
    if not isinstance(feature, NumericFeature) or feature.is_date or feature.range_labels:
        return None
    frequencies = feature.binning.frequencies
    upper_ranks = frequencies.cumsum().clip(TAIL_PROPORTION, 1 - TAIL_PROPORTION)
    weights = np.diff(upper_ranks, prepend=TAIL_PROPORTION)
    is_central = weights > 0
    x, y = feature.binning.bin_means[is_central], effects.predictions[:-1][is_central]
    weights, scale = weights[is_central], profile.display_format.scale
    if len(x) < MIN_VALUE_BINS:
        return None
    power_of_ten = 10.0 ** math.floor(math.log10((x[-1] / 2 - x[0] / 2) * scale)) / scale
    step = max(power_of_ten, profile.resolution)
    parameters: dict[str, object] = {"step": (profile.display_format, step)}
    if effects.is_multiplicative:
        y = np.log(y)
    if slope := fit_linear_slope(x, y, weights):
        effect = math.expm1(slope * step) if effects.is_multiplicative else slope * step
        parameters[effects.parameter_name] = abs(effect)
    elif (
        effects.is_multiplicative
        and x[0] > 0
        and (slope := fit_linear_slope(np.log(x), y, weights))
    ):
        relative_effect = abs((1 + RELATIVE_STEP) ** slope - 1)
        parameters = {"relative_step": RELATIVE_STEP, "relative_effect": relative_effect}
    else:
        return None
    return Claim("positive_slope" if slope > 0 else "negative_slope", parameters)


def fit_linear_slope(x: Array, y: Array, weights: Array) -> float | None:
    """Return the weighted least-squares slope over ascending `x`, or None if `y` is not a line."""
    x_range, y_range = np.ptp(x), np.ptp(y)
    if not y_range:
        return None
    x, y = (x - x[0]) / x_range, (y - y[0]) / y_range  # Avoids overflow in the squares.

    def fit_slope(rows: slice) -> float:
        covariance = np.cov(x[rows], y[rows], aweights=weights[rows], bias=True)
        return float(covariance[0, 1] / covariance[0, 0])

    median_index = int(np.clip(weights.cumsum().searchsorted(weights.sum() / 2), 1, len(x) - 2))
    slope = fit_slope(slice(None))
    half_slopes = fit_slope(slice(median_index + 1)), fit_slope(slice(median_index, None))
    residuals = y - slope * x - np.average(y - slope * x, weights=weights)
    is_line = abs(residuals).max() <= MAX_LINEAR_RESIDUAL and all(
        abs(half_slope - slope) <= MAX_SLOPE_DEVIATION * abs(slope) for half_slope in half_slopes
    )
    return float(slope * y_range / x_range) if is_line else None
