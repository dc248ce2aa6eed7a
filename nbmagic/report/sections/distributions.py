"""One card per column: per-class histograms with the fitted distribution, and a Q-Q plot."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from nbmagic.arrays import Array
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.formatting import format_tick, format_unique_names, measure_longest_word
from nbmagic.parsing.dates import SECONDS_PER_DAY
from nbmagic.preprocessing.categories import POOLED_LABEL
from nbmagic.preprocessing.encoders import ColumnEncoder, MultiSelectParser
from nbmagic.preprocessing.features import (
    N_RESERVED_CODES,
    CategoricalFeature,
    NumericFeature,
    to_date,
)
from nbmagic.report.charts import WIDE_SIZE, Canvas, Chart, ChartAxis, compute_tick_values
from nbmagic.report.context import GRAY, DisplayClass, ReportContext
from nbmagic.report.feature_effects import build_display_bins
from nbmagic.summary.profiles import (
    MAX_PLOTTED_COLUMNS,
    FeatureProfile,
    Histogram,
    compute_quantiles,
)
from nbmagic.training.naive_bayes.distributions import CandidateDistributions

MAX_COLUMN_CARDS = 40
MAX_LISTED_COLUMNS = 1_000
MAX_CATEGORIES = 8
MAX_HEADER_CHARS = 26  # The width that a card has left beside the category names.
N_CURVE_POINTS = 48
MAX_QUANTILES = 20
HISTOGRAM_SIZE = (750, 560)
QQ_PLOT_SIZE = (450, 480)
HIDDEN_REASONS = {
    "people": "look like people’s names",
    "keys": "look like keys",
    "requested": "are listed under hide",
    "contact": "look like contact details or account numbers",
}
DISTRIBUTION_NAMES = {
    "normal": "normal curve",
    "lognormal": "lognormal curve",
    "poisson": "Poisson curve",
    "histogram": "smoothed histogram",
}


class CategoryRow(NamedTuple):
    name: str
    frequencies: tuple[tuple[DisplayClass, float, float], ...]  # (class, frequency, bar length)


@dataclass(frozen=True)
class ColumnCard:
    name: str
    class_noun: str
    family: str
    distribution: str
    reason: str
    missing_rate: float
    importance: float | None
    charts: tuple[Chart, ...] = ()
    categories: tuple[CategoryRow, ...] = ()
    legend: tuple[DisplayClass, ...] = ()
    note: str = ""

    @property
    def has_numbered_headers(self) -> bool:
        """Whether the class names are too long for the table's column headers."""
        n_chars = sum(measure_longest_word(class_.name) + 3 for class_ in self.legend)
        return n_chars > MAX_HEADER_CHARS and len(self.legend) > 1


class DistributionsView(NamedTuple):
    chart_cards: tuple[ColumnCard, ...]
    table_cards: tuple[ColumnCard, ...]
    listed_cards: tuple[ColumnCard, ...]
    n_unlisted: int


def build_distributions(context: ReportContext) -> DistributionsView:
    names = [
        *context.summary.importance,
        *(name for name in context.summary.encoders if name not in context.summary.importance),
    ]
    n_plotted = min(MAX_COLUMN_CARDS, len(context.summary.importance))
    cards = [build_column_card(context, name) for name in names[:n_plotted]]
    return DistributionsView(
        chart_cards=tuple(card for card in cards if card.charts),
        table_cards=tuple(card for card in cards if not card.charts),
        listed_cards=tuple(
            _build_empty_card(context, context.summary.encoders[name])
            for name in names[n_plotted : n_plotted + MAX_LISTED_COLUMNS]
        ),
        n_unlisted=len(names[n_plotted + MAX_LISTED_COLUMNS :]),
    )


def build_column_card(context: ReportContext, name: Hashable) -> ColumnCard:
    encoder = context.summary.encoders[name]
    card = _build_empty_card(context, encoder)
    if not encoder.features:
        return replace(card, note="It was excluded, so its values are not shown.")
    if reason := context.summary.disclosure.hidden_columns.get(name):
        return replace(card, note=f"Its values {HIDDEN_REASONS[reason]}, so they are hidden.")
    profile = context.summary.profiles[name]
    classes = tuple(
        class_ for class_ in context.plotted_classes if profile.is_class_visible[class_.index]
    )
    if not classes:
        return replace(card, note=f"No {context.outcome.noun} has subjects enough to be described.")
    if isinstance(encoder.parser, MultiSelectParser):
        return replace(
            card, categories=_build_indicator_rows(context, profile, classes), legend=classes
        )
    range_names = isinstance(profile.feature, NumericFeature) and profile.feature.range_labels
    if range_names or isinstance(profile.feature, CategoricalFeature):
        if (profile.display_bins[:-1] < 0).all():
            return replace(card, note="Too few subjects share its values, so they are hidden.")
        return replace(
            card, categories=_build_category_rows(context, profile, classes), legend=classes
        )
    if isinstance(profile.feature, NumericFeature) and profile.fitted_distributions is None:
        return replace(
            card, note=f"Only the {MAX_PLOTTED_COLUMNS} most important columns are drawn."
        )
    if profile.histogram is None:
        return replace(card, note="Too few subjects differ to draw it without showing one.")
    plot = (
        _plot_numeric_column if isinstance(profile.feature, NumericFeature) else _plot_text_lengths
    )
    return replace(card, charts=plot(context, profile, profile.histogram, classes), legend=classes)


def build_value_axis(
    profile: FeatureProfile, low: float, high: float, unit: float = 0
) -> ChartAxis:
    """Return an axis whose ticks use the column's display format."""
    display_format = profile.display_format
    if not cast(NumericFeature, profile.feature).is_date:
        max_intervals = round(min(high - low, 5 * unit) / unit) if unit else 5
        ticks = tuple(
            (
                value / display_format.scale,
                display_format.format_number(value)
                if display_format.is_sexagesimal
                else format_tick(value),
            )
            for value in compute_tick_values(
                low * display_format.scale, high * display_format.scale, max_intervals
            )
        )
        return ChartAxis(low, high, ticks, (display_format.prefix + display_format.suffix).strip())
    date_format = (
        "%Y-%m"
        if high - low > 180 * SECONDS_PER_DAY
        else "%m-%d"
        if high - low > 3 * SECONDS_PER_DAY
        else "%d %Hh"
    )
    positions = (low + (high - low) * fraction for fraction in (0.15, 0.85))
    return ChartAxis(
        low,
        high,
        tuple((position, to_date(position).strftime(date_format)) for position in positions),
    )


def _build_empty_card(context: ReportContext, encoder: ColumnEncoder) -> ColumnCard:
    distribution = getattr(context.summary.profiles.get(encoder.name), "distribution", None) or ""
    importance = (
        context.summary.importance.get(encoder.name) if context.summary.beats_baseline else None
    )
    name = context.get_column_name(encoder.name)
    return ColumnCard(
        name,
        context.outcome.noun,
        encoder.family,
        distribution,
        encoder.reason,
        encoder.missing_rate,
        importance,
    )


def _build_category_rows(
    context: ReportContext, profile: FeatureProfile, classes: tuple[DisplayClass, ...]
) -> tuple[CategoryRow, ...]:
    totals = profile.counts[:, : len(context.classes)].sum(axis=0).clip(1e-300)
    bins = [
        bin_
        for bin_ in build_display_bins(context, profile, MAX_CATEGORIES)
        if bin_.label != POOLED_LABEL
    ]
    rows = [(bin_.label, bin_.counts / totals) for bin_ in bins]
    remainder = 1 - sum(frequencies for _, frequencies in rows)
    return tuple(
        CategoryRow(
            name,
            tuple(
                (class_, frequencies[class_.index], frequencies[class_.index]) for class_ in classes
            ),
        )
        for name, frequencies in (
            *rows,
            ("(all the rest)", np.broadcast_to(remainder, totals.shape).clip(0)),
        )
        if max(frequencies[class_.index] for class_ in classes) > 1e-9
    )


def _build_indicator_rows(
    context: ReportContext, main_profile: FeatureProfile, classes: tuple[DisplayClass, ...]
) -> tuple[CategoryRow, ...]:
    """Return the per-class frequency of the most common options of a multi-select column."""
    indicators = [
        profile
        for profile in (main_profile, *main_profile.derived_profiles)
        if profile.display_bins[1] >= 0
    ]
    indicators = sorted(indicators, key=lambda profile: -profile.feature.frequencies[1])[
        :MAX_CATEGORIES
    ]
    indicator_frequencies = [
        profile.counts[1] / profile.counts.sum(axis=0).clip(1e-300) for profile in indicators
    ]
    return tuple(
        CategoryRow(
            name,
            tuple(
                (class_, frequencies[class_.index], frequencies[class_.index]) for class_ in classes
            ),
        )
        for name, frequencies in zip(
            format_unique_names(profile.feature.suffix for profile in indicators),
            indicator_frequencies,
            strict=True,
        )
    )


def _draw_histograms(
    context: ReportContext,
    classes: tuple[DisplayClass, ...],
    x_axis: ChartAxis,
    edges: Array,
    bars: Array,
    max_height: float,
    size: tuple[int, int],
) -> Canvas:
    """Draw one histogram strip per class, top to bottom. `max_height` fills a strip."""
    n_classes = len(classes)
    canvas = Canvas(
        x_axis, ChartAxis(0, n_classes, title="Histogram by " + context.outcome.noun), size
    )
    baselines = np.arange(n_classes).repeat(2)
    canvas.draw_segments([x_axis.low, x_axis.high] * n_classes, baselines, GRAY, 2, 0.4)
    for strip_number, (class_, heights) in enumerate(zip(classes, bars, strict=True), 1):
        canvas.draw_bars(
            edges,
            n_classes - strip_number,
            n_classes - strip_number + heights / max_height,
            class_.color,
        )
    return canvas


def _plot_text_lengths(
    context: ReportContext,
    profile: FeatureProfile,
    histogram: Histogram,
    classes: tuple[DisplayClass, ...],
) -> tuple[Chart, ...]:
    edges, bars = histogram.edges, histogram.frequencies[[class_.index for class_ in classes]]
    x_axis = ChartAxis.from_range(edges[0], edges[-1], "Distinct words in the text")
    canvas = _draw_histograms(
        context, classes, x_axis, edges, bars, 1.1 * bars.max() or 1, WIDE_SIZE
    )
    return (
        canvas.to_chart(
            "Histogram of the number of words in "
            f"{context.get_column_name(profile.feature.column)}."
        ),
    )


def compute_fitted_cdf(
    classes: tuple[DisplayClass, ...], profile: FeatureProfile, distribution: str, values: Array
) -> Array:
    """Return the fitted CDF at `values`, shape (n_classes, n_values)."""
    return (
        cast(CandidateDistributions, profile.fitted_distributions)
        .compute_cdf(distribution, values[None])[0]
        .T[[class_.index for class_ in classes]]
    )


def _plot_numeric_column(
    context: ReportContext,
    profile: FeatureProfile,
    histogram: Histogram,
    classes: tuple[DisplayClass, ...],
) -> tuple[Chart, ...]:
    feature, distribution = cast(NumericFeature, profile.feature), str(profile.distribution)
    edges, bars = histogram.edges, histogram.frequencies[[class_.index for class_ in classes]]
    x_axis = build_value_axis(profile, edges[0], edges[-1], profile.resolution)
    bin_width = edges[1] - edges[0]
    name = context.get_column_name(feature.column)

    # The curve is the fitted probability of a bin centered on each point, so it has the bars'
    # scale.
    is_discrete = distribution in ("poisson", "histogram")
    centers = (
        edges[:-1] + bin_width / 2
        if is_discrete
        else np.linspace(x_axis.low, x_axis.high, N_CURVE_POINTS)
    )
    lower = edges[:-1] - 1e-6 * bin_width if is_discrete else centers - bin_width / 2
    upper = np.append(lower[1:], edges[-1]) if is_discrete else centers + bin_width / 2
    cdf = compute_fitted_cdf(classes, profile, distribution, np.concatenate([lower, upper]))
    curves = cdf[:, len(lower) :] - cdf[:, : len(lower)]
    max_height = 1.1 * max(bars.max(), min(curves.max(), 1.5 * bars.max())) or 1
    canvas = _draw_histograms(context, classes, x_axis, edges, bars, max_height, HISTOGRAM_SIZE)
    for strip_number, (class_, curve) in enumerate(zip(classes, curves, strict=True), 1):
        canvas.draw_line(
            centers, len(bars) - strip_number + (curve / max_height).clip(0, 0.98), class_.color, 5
        )
    histogram_chart = canvas.to_chart(
        f"Histogram of {name} for each {context.outcome.noun}, "
        f"with the fitted {DISTRIBUTION_NAMES[distribution]}."
    )
    return histogram_chart, _plot_quantiles(
        context, profile, distribution, x_axis, histogram.value_range
    )


def _plot_quantiles(
    context: ReportContext,
    profile: FeatureProfile,
    distribution: str,
    value_axis: ChartAxis,
    span: tuple[float, float],
) -> Chart:
    # A histogram fits by construction, so compare with the normal distribution instead.
    distribution = "normal" if distribution == "histogram" else distribution
    pairs = []
    for class_, fitted, observed in compute_quantile_pairs(
        context, profile, distribution, value_axis.low, value_axis.high
    ):
        is_in_span = (observed >= span[0]) & (observed <= span[1])
        pairs.append((class_, fitted[is_in_span], observed[is_in_span]))
    x_values = np.concatenate(
        [[value_axis.low, value_axis.high], *(fitted for _, fitted, _ in pairs)]
    )
    ticks = value_axis.ticks[:: 1 if len(value_axis.ticks) < 4 else 2]
    fitted_axis = ChartAxis(
        x_values.min(), x_values.max(), ticks, DISTRIBUTION_NAMES[distribution].capitalize()
    )
    canvas = Canvas(
        fitted_axis,
        ChartAxis(value_axis.low, value_axis.high, ticks, "Q-Q: observed"),
        QQ_PLOT_SIZE,
    )
    canvas.draw_reference_line([value_axis.low, value_axis.high], [value_axis.low, value_axis.high])
    for class_, fitted, observed in pairs:
        canvas.draw_points(fitted, observed, class_.color, 17)
    return canvas.to_chart(
        f"Q-Q plot of {context.get_column_name(profile.feature.column)}. "
        f"Dots on the dashed line mean that the {DISTRIBUTION_NAMES[distribution]} fits."
    )


def compute_quantile_pairs(
    context: ReportContext, profile: FeatureProfile, distribution: str, low: float, high: float
) -> list[tuple[DisplayClass, Array, Array]]:
    """Return each plotted class's fitted and observed quantiles in or near [low, high]."""
    feature, counts = cast(NumericFeature, profile.feature), profile.counts[:-N_RESERVED_CODES]
    values = np.linspace(low - (high - low) / 4, high + (high - low) / 4, 300)
    pairs = []
    classes = tuple(
        class_
        for class_ in context.plotted_classes
        if profile.is_class_visible[class_.index] and counts[:, class_.index].any()
    )
    for class_, cdf in zip(
        classes, compute_fitted_cdf(classes, profile, distribution, values), strict=True
    ):
        n_rows = class_.frequency * (
            context.summary.disclosure.n_groups or context.summary.row_counts.n_train
        )
        n_quantiles = int(min(max(n_rows / MIN_ROWS_TO_DISCLOSE, 3), MAX_QUANTILES))
        levels = (np.arange(n_quantiles) + 0.5) / n_quantiles
        levels = levels[(levels > cdf[0]) & (levels <= cdf[-1])]
        fitted = values[cdf.searchsorted(levels)]
        pairs.append((class_, fitted, compute_quantiles(feature, counts[:, class_.index], levels)))
    return pairs
