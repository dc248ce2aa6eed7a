"""View data of the first page's charts, each with its sentence."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nbmagic import formatting
from nbmagic.report.charts import Canvas, Chart, ChartAxis
from nbmagic.report.context import GRAY, PALETTE
from nbmagic.report.overview.effects import FeatureEffects
from nbmagic.report.overview.performance import TOP_FRACTION, PerformanceChart
from nbmagic.report.overview.top_features import TopFeature
from nbmagic.report.overview_text.parameters import MAX_CATEGORY_LENGTH, ClaimRenderer
from nbmagic.report.sections.residuals import draw_actual_by_predicted

MAX_WORD_RATIO = 100  # `format_ratio` labels any larger ratio "100+".
GAINS_SIZE, ACTUAL_BY_PREDICTED_SIZE = (600, 330), (600, 400)
MAX_INLINE_LABEL_WIDTH = 11  # In characters. With a wider label, each bar is below its label.


class FigureBar(NamedTuple):
    label: str
    value: str
    length: float  # A fraction of the chart's width.
    color: str = PALETTE[0]
    start: float = 0  # Like `length`.


@dataclass(frozen=True)
class OverviewFigure:
    title: str
    sentence: str
    caption: str = ""
    bars: tuple[FigureBar, ...] = ()
    reference_position: float | None = None  # Of the base rate's line, like `FigureBar.length`.
    chart: Chart | None = None
    label_width: int = 0  # In characters; at least that of its own labels.

    @property
    def has_wide_labels(self) -> bool:
        return self.label_width > MAX_INLINE_LABEL_WIDTH


def render_top_features(
    renderer: ClaimRenderer, features: Sequence[TopFeature]
) -> tuple[OverviewFigure, ...]:
    """Return one figure per feature. All rates, or all effects, are drawn on one scale."""
    rates = [
        rate
        for feature in features
        if feature.rates
        for rate in (feature.rates.base_rate, *(bin_.rate for bin_ in feature.rates.bins))
    ]
    max_rate = max(rates, default=0) or 1
    effects = [
        feature.effects.compute_effect(bin_)
        for feature in features
        if feature.effects
        for bin_ in feature.effects.bins
    ]
    effect_range = min([0, *effects]), max([0, *effects])
    figures = [
        _render_effects(
            renderer, feature.effects, renderer.render_claim(feature.claim), effect_range
        )
        if feature.effects
        else _render_top_feature(renderer, feature, max_rate)
        for feature in features
    ]
    label_width = _measure_label_width([bar for figure in figures for bar in figure.bars])
    return tuple(replace(figure, label_width=label_width) for figure in figures)


def render_performance_chart(renderer: ClaimRenderer, data: PerformanceChart) -> OverviewFigure:
    translator, sentence = renderer.translator, renderer.render_claim(data.claim)
    if bins := data.prediction_bins:
        x_title, size = translator.gettext("Predicted"), ACTUAL_BY_PREDICTED_SIZE
        canvas = draw_actual_by_predicted(renderer.context, bins, x_title, y_title="", size=size)
        canvas.x_axis, canvas.y_axis = (
            replace(
                axis, ticks=tuple((x, translator.localize_number(text)) for x, text in axis.ticks)
            )
            for axis in (canvas.x_axis, replace(canvas.y_axis, title=""))
        )
        title = translator.gettext("Actual against predicted")
        return OverviewFigure(title, sentence, chart=canvas.to_chart(alt=sentence))
    if data.gains is None:
        bars = tuple(
            FigureBar(
                formatting.format_name(class_.name, MAX_CATEGORY_LENGTH),
                renderer.format_parameter("recall", recall),
                recall.value,
            )
            for class_, recall in data.recalls
        )
        return OverviewFigure(
            translator.gettext("Cases found, by class"),
            sentence,
            bars=bars,
            label_width=_measure_label_width(bars),
        )
    x_title = translator.gettext("Cases, likeliest first")
    x_ticks = tuple((x, translator.format_percent(x)) for x in (TOP_FRACTION, 1))
    top_recall = data.gains[TOP_FRACTION]
    y_ticks = tuple((y, translator.format_percent(y)) for y in (0, 0.5, 1))
    canvas = Canvas(ChartAxis(0, 1, x_ticks, x_title), ChartAxis(0, 1, y_ticks), GAINS_SIZE)
    canvas.draw_reference_line([0, 1], [0, 1])
    canvas.draw_segments([TOP_FRACTION, TOP_FRACTION], [0, top_recall], PALETTE[0], width=2)
    canvas.draw_line(np.r_[0, data.gains.index], np.r_[0, data.gains], PALETTE[0], width=7)
    canvas.draw_points([TOP_FRACTION], [top_recall], PALETTE[0], width=22)
    chart = canvas.to_chart(alt=sentence)
    return OverviewFigure(translator.gettext("Cases found"), sentence, chart=chart)


def _measure_label_width(bars: Sequence[FigureBar]) -> int:
    """Return the length of the longest label, in which an East Asian character counts twice."""
    widths = (
        sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in bar.label)
        for bar in bars
    )
    return max(widths, default=0)


def _render_effects(
    renderer: ClaimRenderer,
    effects: FeatureEffects,
    sentence: str,
    effect_range: tuple[float, float],
) -> OverviewFigure:
    """Draw each bin's effect on the mean prediction, as a bar that starts at 0."""
    low, high = effect_range
    span, bars = high - low or 1, []
    for bin_ in effects.bins:
        effect = effects.compute_effect(bin_)
        text = renderer.format_parameter(effects.parameter_name, abs(effect))
        sign, color = ("−", PALETTE[1]) if effect < 0 else ("+", PALETTE[0])
        if text == renderer.format_parameter(effects.parameter_name, 0.0):
            sign = ""
        start = (min(effect, 0) - low) / span
        bars.append(
            FigureBar(renderer.format_bin(bin_), sign + text, abs(effect) / span, color, start)
        )
    return OverviewFigure(
        title=renderer.format_feature_name(effects.profile.feature),
        sentence=sentence,
        caption=renderer.translator.gettext("Effect on the prediction, other things being equal"),
        bars=tuple(bars),
        reference_position=-low / span,
    )


def _render_top_feature(
    renderer: ClaimRenderer, feature: TopFeature, max_rate: float
) -> OverviewFigure:
    translator, sentence = renderer.translator, renderer.render_claim(feature.claim)
    if not (rates := feature.rates):
        max_ratio = min(max((ratio for _, ratio in feature.word_ratios), default=1), MAX_WORD_RATIO)
        bars = [
            FigureBar(
                formatting.format_name(word, MAX_CATEGORY_LENGTH),
                "×" + translator.localize_number(formatting.format_ratio(ratio)),
                min(ratio / max_ratio, 1),
            )
            for word, ratio in feature.word_ratios
        ]
        title = renderer.context.get_column_name(feature.column)
        return OverviewFigure(title, sentence, bars=tuple(bars))
    rows = [(renderer.format_bin(bin_), bin_.rate, PALETTE[0]) for bin_ in rates.bins]
    rows.append((translator.gettext("Overall"), rates.base_rate, GRAY))
    class_name = renderer.format_parameter("class_indices", rates.class_indices)
    return OverviewFigure(
        title=renderer.format_feature_name(rates.profile.feature),
        sentence=sentence,
        caption=translator.gettext("Rate of %(class_name)s", class_name=class_name),
        bars=tuple(
            FigureBar(label, translator.format_percent(rate), rate / max_rate, color)
            for label, rate, color in rows
        ),
        reference_position=rates.base_rate / max_rate,
    )
