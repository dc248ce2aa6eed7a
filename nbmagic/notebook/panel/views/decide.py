"""The Decide view: decision rule options, with the resulting gains, cost and confusion matrix."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.model_selection.breakdowns import compute_gains
from nbmagic.notebook.panel.controls import (
    Paginator,
    WidgetCache,
    WidgetFactory,
    format_label,
    render_macro,
    set_label,
    set_options,
    set_slider_value,
    set_visible,
)
from nbmagic.notebook.panel.preview import ScorePreview
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.notebook.panel.views.threshold import ThresholdControl, get_positive_index
from nbmagic.preprocessing.class_order import get_class_index
from nbmagic.report import fragments
from nbmagic.report.charts import Canvas, Chart, ChartAxis
from nbmagic.report.context import DisplayClass, ReportContext
from nbmagic.summary.summary import Summary

CLASSES_PER_PAGE = 6
AUTOMATIC = -1
ORDER_CHOICES = [("automatic", "automatic"), ("ordered, as sorted", True), ("unordered", False)]
INPUT_LABELS = {"costs": "Misclassification cost of", "priors": "Prior of"}
CHART_SIZE = (900, 560)
THRESHOLD_RESOLUTION = 1e-6  # Finer than the selection rate slider can resolve.
SELECTION_RATE_STEP = 0.01
DOT_WIDTH = 24


@dataclass(frozen=True)
class _OperatingPoint:
    """Selection rate, recall and precision of the decision rule for one class."""

    positive_class: DisplayClass
    selection_rate: float
    recall: float
    precision: float
    chart: Chart


class DecideView:
    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._factory, self._session = factory, session
        self._page: list[DisplayClass] = []
        # The result of the last `rate_slider` change.
        self._rate_slider_preview: ScorePreview | None = None
        self.positive_dropdown = factory.create_dropdown("Positive class", self._set_positive)
        self.ordered_dropdown = factory.create_dropdown("Class order", self._set_ordered)
        self.balance_checkbox = factory.create_checkbox(
            "Balance classes (equal priors)", self._set_balance
        )
        self.paginator: Paginator[DisplayClass] = Paginator(factory, CLASSES_PER_PAGE, "classes")
        self.rows: WidgetCache[int] = WidgetCache(
            factory.create_row(css_classes="classes"), self._create_row
        )
        self.threshold_control = ThresholdControl(factory, session)
        self.rate_slider = factory.create_slider(
            "Selection rate", self._set_selection_rate, range(1, 101), ".0%"
        )
        self.reset_button = factory.create_button("Reset threshold", self._reset_threshold)
        self._heading, self.caveat_pane = factory.create_pane(), factory.create_pane()
        self.metrics_pane, self.chart_pane, self.matrix_pane = (
            factory.create_pane(css_class) for css_class in ("", "", "variant-pane")
        )
        classes = factory.create_column(self.paginator.box, self._heading, self.rows.box)
        self._sliders = factory.create_column(
            self.threshold_control.box, self.rate_slider, self.reset_button, css_classes="card"
        )
        self.box = factory.create_column(
            factory.create_row(
                self.positive_dropdown,
                self.ordered_dropdown,
                self.balance_checkbox,
                css_classes="wide-gap",
            ),
            factory.create_row(classes, self._sliders, css_classes="grid"),
            self.metrics_pane,
            self.caveat_pane,
            factory.create_row(self.chart_pane, self.matrix_pane, css_classes="grid"),
            css_classes="view decide",
        )

    def draw(self) -> None:
        session = self._session
        self._draw_options()
        summary, preview = session.summary, session.preview
        class_index = get_positive_index(preview.decision_rule.outcome)
        set_visible(self._sliders, self.threshold_control.draw())
        # A multilabel threshold is shared by all labels, so no single label's rate can set it.
        has_selection_rate = class_index is not None and not summary.outcome.is_multilabel
        set_visible(self.rate_slider, has_selection_rate)
        caveats = session.caveats
        # A refit will change the probabilities.
        self.rate_slider.disabled = bool(caveats.unpreviewed_edits) or not has_selection_rate
        self.reset_button.disabled = "threshold" not in session.run_config.effective_options
        self.caveat_pane.value = render_macro("caveats", caveats)
        operating_point = (
            None if class_index is None else _compute_operating_point(summary, preview, class_index)
        )
        # Tied probabilities make some rates unattainable. Do not move the slider while the user
        # drags it.
        is_rate_from_slider = self._rate_slider_preview is preview
        if operating_point and not is_rate_from_slider:
            set_slider_value(self.rate_slider, operating_point.selection_rate)
        is_rate_unattainable = bool(
            is_rate_from_slider
            and operating_point
            and abs(operating_point.selection_rate - self.rate_slider.value) > SELECTION_RATE_STEP
        )
        costs = _compute_mean_costs(preview)
        self.metrics_pane.value = render_macro(
            "decide.metrics", preview.best, operating_point, costs, is_rate_unattainable
        )
        self.chart_pane.value = (
            render_macro("decide.gains", operating_point) if operating_point else ""
        )
        prediction = preview.scored.predictions[preview.best]
        self.matrix_pane.value = render_macro(
            "fragment",
            fragments.render_variant(summary, preview.best, prediction, include_curves=False),
        )

    def _draw_options(self) -> None:
        summary, requested_options = (
            self._session.summary,
            self._session.run_config.requested_options,
        )
        outcome, classes = summary.outcome, ReportContext(summary).classes
        default_label = "automatic" if outcome.is_binary else "none"
        if (
            "positive" not in self._session.fit.run_config.effective_options
            and outcome.positive is not None
        ):
            default_label = f"{format_label(classes[outcome.positive].name)} (auto)"
        effective_options = self._session.run_config.effective_options
        positive_index = (
            self._get_class_index(effective_options["positive"])
            if "positive" in effective_options
            else AUTOMATIC
        )
        set_options(
            self.positive_dropdown,
            [
                (default_label, AUTOMATIC),
                *((format_label(class_info.name), class_info.index) for class_info in classes),
            ],
            positive_index,
        )
        # An explicit class order cannot be entered in the panel, so the cell's order remains a
        # choice.
        listed_order = self._session.state.get_initial_target_config().requested_options.get(
            "ordered"
        )
        explicit_order_choices = (
            [("ordered, as listed", listed_order)] if isinstance(listed_order, tuple) else []
        )
        set_options(
            self.ordered_dropdown,
            ORDER_CHOICES + explicit_order_choices,
            requested_options.get("ordered", "automatic"),
        )
        set_visible(self.ordered_dropdown, not outcome.is_multilabel and not outcome.is_binary)
        self.balance_checkbox.value = bool(requested_options.get("balance"))
        self._heading.value = render_macro("decide.heading", outcome.noun)
        self._page = self.paginator.get_page(classes, lambda class_info: class_info.name)
        has_cost_matrix = isinstance(requested_options.get("costs"), pd.DataFrame)
        for row_index, (name_pane, cost_input, prior_input) in self.rows.show(
            range(len(self._page))
        ):
            class_info = self._page[row_index]
            name_pane.value = render_macro("decide.class_name", class_info)
            cost_input.disabled = has_cost_matrix or outcome.is_multilabel
            cost_input.placeholder = (
                "in a frame" if has_cost_matrix else "" if outcome.is_multilabel else "1"
            )
            prior_input.disabled = self.balance_checkbox.value
            prior_input.placeholder = f"{class_info.frequency:.2g} in data"
            for option, text_input in zip(INPUT_LABELS, (cost_input, prior_input), strict=True):
                set_label(text_input, f"{INPUT_LABELS[option]} {class_info.name}")
                value = self._get_entries_by_index(option).get(class_info.index)
                text_input.value = "" if value is None else f"{value:.12g}"

    def _create_row(self, row_index: int) -> tuple[Any, ...]:
        create_input = partial(self._factory.create_text_input, "", css_classes="hidden-label")
        return self._factory.create_pane(), *(
            create_input(partial(self._set_entry, option, row_index)) for option in INPUT_LABELS
        )

    def _get_class_index(self, label: Any) -> int:
        return get_class_index(self._session.summary.outcome.target, label, "the options")

    def _get_entries_by_index(self, option: str) -> dict[int, float]:
        entries = self._session.run_config.requested_options.get(option)
        return (
            {self._get_class_index(k): v for k, v in entries.items()}
            if isinstance(entries, dict)
            else {}
        )

    def _set_options(self, **options: Any) -> None:
        self._session.edit(self._session.run_config.set_options(**options))

    def _set_positive(self, class_index: int) -> None:
        labels = self._session.summary.outcome.classes.tolist()
        self._session.set_positive(None if class_index == AUTOMATIC else labels[class_index])

    def _set_ordered(self, order: Any) -> None:
        self._set_options(ordered=None if order == "automatic" else order)

    def _set_balance(self, balance: bool) -> None:
        self._set_options(balance=balance)

    def _set_entry(self, option: str, row_index: int, text: str) -> None:
        outcome = self._session.summary.outcome
        # For a binary target, one prior determines the other.
        entries = (
            {} if option == "priors" and outcome.is_binary else self._get_entries_by_index(option)
        )
        entries.pop(self._page[row_index].index, None)
        if text.strip():
            entries[self._page[row_index].index] = _parse_number(text, option)
        labels = outcome.classes.tolist()
        self._set_options(**{option: {labels[index]: entries[index] for index in sorted(entries)}})

    def _set_selection_rate(self, selection_rate: float) -> None:
        # A first threshold replaces `cost` as the default metric, which can change the recommended
        # variant. The second pass uses the probabilities of that variant, in the same undo step.
        session = self._session
        unedited_state = session.state
        self._set_threshold(self._compute_threshold(selection_rate))
        threshold = self._compute_threshold(selection_rate)
        session.state = unedited_state
        self._set_threshold(threshold)
        self._rate_slider_preview = self._session.preview

    def _set_threshold(self, threshold: float) -> None:
        self.threshold_control.set_threshold(threshold, "selection_rate")

    def _compute_threshold(self, selection_rate: float) -> float:
        preview = self._session.preview
        thresholds = compute_gains(preview.scored, preview.best, preview.decision_rule.outcome)[
            "chance"
        ]
        n_steps = math.floor(thresholds[selection_rate] / THRESHOLD_RESOLUTION)
        return round(min(max(n_steps, 1) * THRESHOLD_RESOLUTION, 1 - THRESHOLD_RESOLUTION), 12)

    def _reset_threshold(self) -> None:
        self._set_options(threshold=None)


def _parse_number(text: str, option: str) -> float:
    text = text.strip()
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        example = "40" if option == "costs" else "0.2 or 20%"
        raise NbmagicError(
            f"{option} must be a number such as {example}; got {quote_names([text])}."
        ) from None
    return int(number) if number.is_integer() else number


def _compute_operating_point(
    summary: Summary, preview: ScorePreview, class_index: int
) -> _OperatingPoint:
    """Compute the operating point and gains chart of the recommended variant for one class."""
    scored, outcome = preview.scored, preview.decision_rule.outcome
    weights, positive_class = (
        scored.evaluation_set.normalized_weights,
        ReportContext(summary).classes[class_index],
    )
    is_predicted, is_actual = (
        outcome.get_class_mask(labels, class_index)
        for labels in (scored.predictions[preview.best].y_pred, scored.evaluation_set.y_true)
    )
    selection_rate, true_positive_weight = (
        float(weights @ is_predicted),
        float(weights @ (is_predicted & is_actual)),
    )
    recall, precision = (
        true_positive_weight / denominator if denominator else np.nan
        for denominator in (weights @ is_actual, selection_rate)
    )
    curve = compute_gains(scored, preview.best, outcome)["found"].fillna(0)
    axes = (
        ChartAxis.from_probability("Selection rate"),
        ChartAxis.from_probability(f"Recall of {positive_class.phrase}"),
    )
    canvas = Canvas(*axes, CHART_SIZE)
    canvas.draw_reference_line([0, 1], [0, 1])
    canvas.draw_line([0, *curve.index], [0, *curve], positive_class.color)
    canvas.draw_points([selection_rate], [np.nan_to_num(recall)], positive_class.color, DOT_WIDTH)
    return _OperatingPoint(
        positive_class,
        selection_rate,
        recall,
        precision,
        canvas.to_chart("The gains curve, with a dot for this decision"),
    )


def _compute_mean_costs(preview: ScorePreview) -> dict[str, float]:
    """Return the mean cost per row of the current, minimum-cost and best constant rules."""
    rule, evaluation_set = preview.decision_rule, preview.scored.evaluation_set
    if rule.costs is None:
        return {}
    prediction = preview.scored.predictions[preview.best]

    def compute_cost(y_pred: Any) -> float:
        return evaluation_set.estimate_score("cost", prediction.proba, y_pred).value

    mean_costs = {"current": compute_cost(prediction.y_pred)}
    if not rule.minimizes_cost:
        mean_costs["minimum"] = compute_cost(
            replace(rule, threshold=None).predict(prediction.proba)
        )
    mean_costs["constant"] = min(
        compute_cost(np.full_like(evaluation_set.y_true, class_index))
        for class_index in range(rule.outcome.n_classes)
    )
    return mean_costs
