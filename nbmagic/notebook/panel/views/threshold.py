"""The threshold slider that the Compare and Decide views share."""

import math

from nbmagic.model.outcome import Outcome
from nbmagic.notebook.panel.controls import (
    WidgetFactory,
    render_macro,
    set_slider_value,
    set_visible,
)
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.report.context import ReportContext


class ThresholdControl:
    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._session = session
        self.slider = factory.create_slider("Threshold", self.set_threshold, range(1, 100), ".2f")
        # The slider's own readout could show only its nearest step.
        self.slider.readout, self.readout_pane = False, factory.create_pane("readout")
        self._note = factory.create_pane()
        slider_row = factory.create_row(self.slider, self.readout_pane, css_classes="threshold")
        self.box = factory.create_column(self._note, slider_row)

    def draw(self) -> bool:
        """Draw the slider and return whether a threshold applies to this target."""
        decision_rule = self._session.preview.decision_rule
        outcome, costs = decision_rule.outcome, decision_rule.costs
        positive_index = get_positive_index(outcome)
        is_applicable = positive_index is not None or outcome.is_multilabel
        set_visible(self.box, is_applicable)
        threshold = decision_rule.threshold
        if (
            threshold is None
            and costs is not None
            and outcome.is_binary
            and positive_index is not None
        ):
            regrets = [
                costs[true_index, 1 - true_index] - costs[true_index, true_index]
                for true_index in (1 - positive_index, positive_index)
            ]
            # The probability at which both predictions have equal expected cost.
            threshold = regrets[0] / (sum(regrets) or 1)
        threshold = 0.5 if threshold is None else threshold
        set_slider_value(self.slider, threshold)
        self.readout_pane.value = format_threshold(threshold)
        classes = ReportContext(self._session.summary).classes
        class_phrase = (
            "a label"
            if outcome.is_multilabel or positive_index is None
            else classes[positive_index].phrase
        )
        note = f"The lowest probability at which {class_phrase} is predicted"
        if decision_rule.threshold is None and not outcome.is_binary and not outcome.is_multilabel:
            rule = "most probable class" if costs is None else "class of least expected cost"
            note = (
                f"No threshold is set: the {rule} is predicted. "
                f"Move the slider to set one for {class_phrase}."
            )
        self._note.value = render_macro("note", note)
        return is_applicable

    def set_threshold(self, threshold: float, slider_name: str = "threshold") -> None:
        session = self._session
        outcome = session.preview.decision_rule.outcome
        positive_index = None if outcome.is_multilabel else get_positive_index(outcome)
        label = None if positive_index is None else outcome.classes.tolist()[positive_index]
        session.edit(session.run_config.set_threshold(threshold, label), slider_name)


def format_threshold(threshold: float) -> str:
    """Format `threshold` with two significant digits of its distance from the nearer of 0 and 1."""
    distance = min(threshold, 1 - threshold)
    n_decimals = 1 - math.floor(math.log10(distance)) if distance > 0 else 0
    return f"{round(threshold, n_decimals):.{n_decimals}f}".removesuffix("0" * (n_decimals > 2))


def get_positive_index(outcome: Outcome) -> int | None:
    """Return the index of the positive class, or None if the target has none."""
    return (
        outcome.get_ranking_class() if outcome.positive is not None or outcome.is_ordinal else None
    )
