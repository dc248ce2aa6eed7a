"""Claims about the three most important columns: how the observed rate varies with each."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from nbmagic.preprocessing.features import NumericFeature, TextFeature
from nbmagic.report.context import ReportContext
from nbmagic.report.overview.claim import Claim, make_claim
from nbmagic.report.overview.effects import FeatureEffects, describe_effects, find_feature_effects
from nbmagic.report.overview.observed_rates import (
    MAX_BINS,
    ObservedRates,
    RateBin,
    compute_squared_distance,
)

MAX_TOP_FEATURES = 3
MIN_IMPORTANCE = 0.02  # Proportion of the total importance.
MIN_EVENT_RATE = 0.1  # The highest ordered classes are pooled until they are this frequent.
SAME_EVENT_PREFERENCE = 2  # Charts of one class are easier to compare.
# A reversal, relative to the range of the rates, that breaks a trend if it is significant, and one
# that is too visible in the chart to call the rest a trend even if it is not.
MIN_SIGNIFICANT_REVERSAL, MIN_VISIBLE_REVERSAL = 0.1, 1 / 3
MAX_OPPOSITE_CORRELATION = -0.5  # Between the observed rates and the model's main effect.


@dataclass(frozen=True)
class TopFeature:
    column: Hashable
    claim: Claim
    rates: ObservedRates | None = None
    word_ratios: tuple[tuple[str, float], ...] = ()  # For a text column; see `TopWords`.
    effects: FeatureEffects | None = None  # For a numeric target, in place of `rates`.


def build_top_features(context: ReportContext, max_bins: int = MAX_BINS) -> tuple[TopFeature, ...]:
    importances = list(context.summary.nonzero_importance.items())[:MAX_TOP_FEATURES]
    top_items = [item for item in importances if item[1] >= MIN_IMPORTANCE] or importances
    features: list[TopFeature] = []
    for column, _ in top_items:
        charted_events = {feature.rates.class_indices for feature in features if feature.rates}
        features.append(_build_top_feature(context, column, charted_events, max_bins))
    return tuple(features)


def _build_top_feature(
    context: ReportContext, column: Hashable, charted_events: set[tuple[int, ...]], max_bins: int
) -> TopFeature:
    """Chart the feature and event whose rate varies most, preferring `charted_events`."""
    summary = context.summary
    if column in summary.disclosure.hidden_columns:
        return TopFeature(column, Claim("hidden_column"))
    profile = summary.profiles[column]
    if isinstance(profile.feature, TextFeature):
        return _build_text_feature(context, column)
    if context.outcome.is_regression:
        if not (effects := find_feature_effects(context, column, max_bins)):
            return TopFeature(column, Claim("hidden_values"))
        claim = describe_effects(effects)
        if effects.profile.feature in context.target_profile.insignificant_features:
            claim, effects = Claim("no_clear_pattern"), None
        if (other_column := _find_dominant_interaction(context, column)) is not None:
            claim = make_claim("interaction", column=other_column)
        return TopFeature(column, claim, effects=effects)
    rates = max(
        (
            ObservedRates(summary, feature_profile, class_indices, max_bins)
            for feature_profile in (profile, *profile.derived_profiles)
            for class_indices in _list_events(context)
        ),
        key=lambda rates: (
            (rates.visible_variation + max(rates.hidden_variation, 0))
            * (SAME_EVENT_PREFERENCE if rates.class_indices in charted_events else 1)
        ),
    )
    # A chart of the visible values would mislead if the hidden ones matter more.
    if len(rates.bins) < 2 or rates.hidden_variation > max(rates.visible_variation, 0):
        return TopFeature(column, Claim("hidden_values"))
    return TopFeature(column, _describe_rates(context, rates), rates)


def _list_events(context: ReportContext) -> list[tuple[int, ...]]:
    """Return the events whose rate a chart may show. An event is a set of class indices."""
    if context.positive_class is context.focus_class:
        return [(context.focus_class.index,)]
    if context.outcome.is_ordinal:
        cumulative_frequencies = context.summary.class_frequencies[::-1].cumsum()
        n_classes, n_pooled = len(context.classes), (cumulative_frequencies < MIN_EVENT_RATE).sum()
        return [tuple(range(max(n_classes - 1 - n_pooled, 1), n_classes))]
    classes = [x for x in context.listed_classes if x in context.profiled_classes]
    return [(class_.index,) for class_ in classes]


def _build_text_feature(context: ReportContext, column: Hashable) -> TopFeature:
    if not (words_by_class := context.summary.top_words.get(column)):
        return TopFeature(column, Claim("text_column"))
    focus_index = context.focus_class.index
    index = focus_index if focus_index in words_by_class else next(iter(words_by_class))
    words = words_by_class[index][:MAX_BINS]
    if words[0][0] is None:
        return TopFeature(column, make_claim("hidden_word", class_index=index))
    word_ratios = sorted(((word, ratio) for word, ratio in words if word), key=lambda x: -x[1])
    claim = make_claim("top_words", class_index=index)
    return TopFeature(column, claim, word_ratios=tuple(word_ratios))


def _describe_rates(context: ReportContext, rates: ObservedRates) -> Claim:
    """Return the claim about the bins that the chart shows."""
    significant_pairs = [
        (high, low)
        for low, high in combinations(sorted(rates.bins, key=lambda bin_: bin_.rate), 2)
        if rates.is_significantly_higher(high, low)
    ]
    if not significant_pairs:
        partner_column = _find_dominant_interaction(context, rates.profile.feature.column)
        if partner_column is None:
            return Claim("no_clear_pattern")
        return make_claim("interaction", column=partner_column)
    if _is_main_effect_opposite(context, rates):
        return Claim("opposite_effect")
    high, low = max(significant_pairs, key=lambda pair: compute_squared_distance(*pair))
    if not (high.is_missing or low.is_missing) and (shape := _find_shape(rates)):
        return make_claim(shape, class_indices=rates.class_indices)
    return make_claim(
        "contrast",
        class_indices=rates.class_indices,
        high_bin=high,
        high_rate=high.rate,
        low_bin=low,
        low_rate=low.rate,
    )


def _find_shape(rates: ObservedRates) -> str | None:
    """Return the code of a numeric feature's trend, peak or U shape, or None if it has none."""
    feature, bins = rates.profile.feature, [bin_ for bin_ in rates.bins if not bin_.is_missing]
    if not isinstance(feature, NumericFeature):
        return None
    values = np.array([bin_.rate for bin_ in bins])

    def is_rising(bins: list[RateBin]) -> bool:
        """Return whether the rate rises significantly along `bins`, with no reversal."""
        changes = {
            (earlier, later): (later.rate - earlier.rate) / np.ptp(values)
            for earlier, later in combinations(bins, 2)
        }
        return any(
            change > MIN_SIGNIFICANT_REVERSAL and rates.is_significantly_higher(later, earlier)
            for (earlier, later), change in changes.items()
        ) and not any(
            -change > MIN_VISIBLE_REVERSAL
            or (-change > MIN_SIGNIFICANT_REVERSAL and rates.is_significantly_higher(*pair))
            for pair, change in changes.items()
        )

    is_temporal = feature.is_date or rates.profile.display_format.is_time_of_day
    if is_rising(bins):
        return "rises_over_time" if is_temporal else "rises"
    if is_rising(bins[::-1]):
        return "falls_over_time" if is_temporal else "falls"
    trough, peak = int(values.argmin()), int(values.argmax())
    if is_rising(bins[trough::-1]) and is_rising(bins[trough:]):
        return "u_shape"
    return "peak" if is_rising(bins[: peak + 1]) and is_rising(bins[peak:][::-1]) else None


def _find_dominant_interaction(context: ReportContext, column: Hashable) -> Hashable | None:
    """Return the other column of `column`'s most important term, or None for a main effect."""
    importances = context.summary.term_importances
    top_term = max((term for term in importances if column in term), key=importances.__getitem__)
    return next((name for name in top_term if name != column), None)


def _is_main_effect_opposite(context: ReportContext, rates: ObservedRates) -> bool:
    """Return whether adjusting for the other columns reverses the observed pattern."""
    if context.best_variant != "column_stacked":  # The other variants do not adjust.
        return False
    feature, heads = rates.profile.feature, context.summary.get_model().heads
    head, class_indices, priors = heads[0], rates.class_indices, context.summary.class_frequencies
    if context.outcome.is_multilabel:
        head, class_indices = heads[class_indices[0]], (1,)
        priors = np.array([1 - rates.base_rate, rates.base_rate])
    values = np.arange(len(rates.profile.display_bins))
    if isinstance(feature, NumericFeature):
        values = np.append(feature.binning.bin_means, np.nan)
    contributions = [
        term.compute_contributions({feature: values})
        for family in head.families.values()
        for term in family.terms
        if term.features == (feature,)
    ]
    if not contributions:
        return False
    log_priors = np.log(priors.clip(np.finfo(float).tiny))
    proba = special.softmax(log_priors + sum(contributions), axis=1)[:, class_indices].sum(axis=1)
    points = np.array([(bin_.rate, proba[bin_.codes].mean(), bin_.n_rows) for bin_ in rates.bins])
    covariance = np.cov(points[:, :2].T, aweights=points[:, 2])
    return bool(covariance[0, 1] < MAX_OPPOSITE_CORRELATION * np.sqrt(covariance.diagonal().prod()))
