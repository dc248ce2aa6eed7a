"""Partial dependence beside the observed rates: one card per feature, all on one scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from nbmagic.arrays import Array
from nbmagic.formatting import format_percent
from nbmagic.preprocessing.features import NumericFeature
from nbmagic.report.charts import Canvas, Chart, ChartAxis, round_up_probability
from nbmagic.report.context import GRAY, PALETTE, DisplayClass, ReportContext
from nbmagic.report.feature_effects import DisplayBin, build_display_bins
from nbmagic.report.sections.distributions import build_value_axis
from nbmagic.report.sections.residuals import build_target_axis
from nbmagic.summary.partial_dependence import MAX_FEATURES
from nbmagic.summary.profiles import FeatureProfile

MAX_BINS = 12
MAX_TABLES_PER_CARD = 2  # Each class needs a separate table.
MIN_BINS_FOR_CHART = 5
N_CURVE_POINTS = 40
CHART_SIZE = (1_000, 520)
HISTOGRAM_HEIGHT = 0.22  # Fraction of the y axis.


class DependenceRow(NamedTuple):
    name: str
    frequency: float  # Proportion of all rows.
    observed: float
    predicted: float
    observed_length: float  # Fraction of the common axis.
    predicted_length: float


class DependenceCard(NamedTuple):
    name: str
    chart: Chart | None
    tables: tuple[tuple[DisplayClass, list[DependenceRow]], ...]


class PartialDependenceView(NamedTuple):
    classes: tuple[DisplayClass, ...]  # For a numeric target, one that stands for its only output.
    format_value: Callable[[float], str]
    cards: tuple[DependenceCard, ...]
    note: str


@dataclass(frozen=True, eq=False)
class FeatureDependence:
    """One feature's display bins and its partial dependence."""

    profile: FeatureProfile
    bins: list[DisplayBin]
    proba_by_code: Array  # Shape (n_codes, n_outputs).
    observed_rates: Array  # Shape (n_bins, n_outputs); for a numeric target, its mean.

    @cached_property
    def proba_by_bin(self) -> Array:
        """The mean partial dependence within each bin, shape (n_bins, n_classes)."""
        weights = self.profile.feature.frequencies.clip(1e-300)
        weighted = self.proba_by_code * weights[: len(self.proba_by_code), None]
        return np.array([weighted[x.codes].sum(axis=0) / weights[x.codes].sum() for x in self.bins])


def list_dependences(context: ReportContext) -> list[FeatureDependence]:
    """Return the features that have a term and disclosable bins, by descending importance."""
    summary, dependences = context.summary, []
    for name in summary.nonzero_importance:
        for profile in (summary.profiles[name], *summary.profiles[name].derived_profiles):
            if (proba := summary.partial_dependence.get(profile.feature)) is None:
                continue
            if not (context.outcome.is_multilabel or context.outcome.is_regression):
                # Condition on the profiled classes, whose sum would disclose the others.
                proba = proba * summary.disclosure.is_class_profiled
                proba /= proba.sum(axis=1, keepdims=True).clip(1e-300)
            bins = build_display_bins(context, profile, MAX_BINS)
            if bins := [bin_ for bin_ in bins if not np.isnan(proba[bin_.codes]).all()]:
                observed = np.array([bin_.observed_rates for bin_ in bins])
                if target := summary.target_profile:
                    observed = np.array(
                        [[target.compute_mean(profile.feature, x.codes)] for x in bins]
                    )
                dependences.append(FeatureDependence(profile, bins, proba, observed))
    return dependences


def build_partial_dependence(context: ReportContext) -> PartialDependenceView | None:
    classes = tuple(x for x in context.plotted_classes if x in context.profiled_classes)
    if context.outcome.is_binary or context.positive_class is context.focus_class:
        classes = (context.focus_class,)
    if target := context.summary.target_profile:
        name = context.target_name
        classes = () if target.is_hidden else (DisplayClass(0, name, f"“{name}”", PALETTE[0], 1),)
    if not classes or not (dependences := list_dependences(context)):
        return None
    values = np.vstack([np.vstack([x.observed_rates, x.proba_by_bin]) for x in dependences])
    values = values[:, [class_.index for class_ in classes]]
    if target:
        # Bars start at the axis's lower end, which is 0 unless that would flatten the curves.
        includes_zero = np.nanmin(values) < np.nanmax(values) / 2
        y_axis = build_target_axis(
            context, np.append(values, [0] * int(includes_zero)), f"Mean {name}"
        )
    else:
        title = f"Probability of {classes[0].phrase}" if len(classes) == 1 else "Probability"
        y_axis = ChartAxis.from_probability(title, round_up_probability(np.nanmax(values)))
    cards = [_build_card(context, dependence, classes, y_axis) for dependence in dependences]
    is_truncated = len(context.summary.partial_dependence) == MAX_FEATURES
    return PartialDependenceView(
        classes,
        target.format_value if target else format_percent,
        # Put chart cards together, so that the cards in a grid row have similar heights.
        tuple(sorted(cards, key=lambda card: card.chart is None)),
        f"At most {MAX_FEATURES} features are shown, by importance." if is_truncated else "",
    )


def _build_card(
    context: ReportContext,
    dependence: FeatureDependence,
    classes: tuple[DisplayClass, ...],
    y_axis: ChartAxis,
) -> DependenceCard:
    """Chart the numeric bins if there are enough, and tabulate the other bins."""
    feature, bins, chart = dependence.profile.feature, dependence.bins, None
    name = context.get_feature_name(feature)
    has_enough_bins = len({bin_.midpoint for bin_ in bins} - {None}) >= MIN_BINS_FOR_CHART
    if has_enough_bins and not cast(NumericFeature, feature).range_labels:
        chart = _plot_dependence(context, dependence, classes, y_axis, name)
    proba, tables = dependence.proba_by_bin, []
    frequencies = np.array([bin_.frequency for bin_ in bins])
    effect_sizes = frequencies @ abs(proba - np.average(proba, 0, frequencies))
    for class_ in sorted(classes, key=lambda x: -effect_sizes[x.index])[:MAX_TABLES_PER_CARD]:
        pairs = np.column_stack(
            [dependence.observed_rates[:, class_.index], proba[:, class_.index]]
        )
        if rows := [
            DependenceRow(bin_.label, bin_.frequency, *row)
            for bin_, row in zip(
                bins, np.hstack([pairs, y_axis.normalize(pairs)]).tolist(), strict=True
            )
            if chart is None or bin_.midpoint is None
        ]:
            tables.append((class_, rows))
    return DependenceCard(name, chart, tuple(tables))


def _plot_dependence(
    context: ReportContext,
    dependence: FeatureDependence,
    classes: tuple[DisplayClass, ...],
    y_axis: ChartAxis,
    name: str,
) -> Chart:
    profile, histogram = dependence.profile, dependence.profile.histogram
    bin_means = cast(NumericFeature, profile.feature).binning.bin_means
    midpoints = np.array([bin_.midpoint for bin_ in dependence.bins], float)  # NaN if missing
    low, high = histogram.value_range if histogram else np.nanquantile(midpoints, [0, 1])
    histogram_height = HISTOGRAM_HEIGHT * (y_axis.high - y_axis.low)
    bottom = y_axis.low - histogram_height
    canvas = Canvas(build_value_axis(profile, low, high), replace(y_axis, low=bottom), CHART_SIZE)
    if histogram:
        class_weights = context.summary.class_frequencies * profile.is_class_visible
        frequencies = class_weights @ histogram.frequencies
        tops = bottom + 0.85 * histogram_height * frequencies / (frequencies.max() or 1)
        canvas.draw_bars(histogram.edges, bottom, tops, GRAY)
    x_values = np.linspace(low, high, N_CURVE_POINTS)
    for class_ in classes:
        observed = dependence.observed_rates[:, class_.index]
        canvas.draw_points(midpoints, observed, class_.color, width=18, opacity=0.45)
        curve = np.interp(x_values, bin_means, dependence.proba_by_code[:-1, class_.index])
        canvas.draw_line(x_values, curve, class_.color, width=7)
    return canvas.to_chart(f"Partial dependence and observed mean by {name}.")
