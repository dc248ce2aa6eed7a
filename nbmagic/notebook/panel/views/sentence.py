"""The Try a sentence view: the prediction and word contributions for entered text."""

from collections.abc import Hashable
from dataclasses import replace

import ipywidgets as widgets

from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.heads import AdditiveHead
from nbmagic.model.regression import LinearStackingHead
from nbmagic.notebook.panel.contributions import explain_row
from nbmagic.notebook.panel.controls import (
    WidgetFactory,
    format_label,
    render_macro,
    set_options,
    set_visible,
)
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.notebook.panel.views.explain import make_single_row_frame
from nbmagic.preprocessing.features import TextFeature
from nbmagic.report.context import ReportContext
from nbmagic.summary.summary import Summary


class SentenceView:
    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._session = session
        self._column: Hashable = None
        self.column_dropdown = factory.create_dropdown("Text column", self._set_column)
        self.sentence_input = factory.create_widget(
            widgets.Textarea,
            "sentence hidden-label",
            lambda _: None,
            description="Sentence",
            placeholder="Type a sentence to see its prediction, and the words that decide it",
            rows=3,
        )
        self.explanation_pane = factory.create_pane("terms")
        self.box = factory.create_column(
            self.column_dropdown, self.sentence_input, self.explanation_pane, css_classes="view"
        )

    def draw(self) -> None:
        summary, text = self._session.summary, self.sentence_input.value.strip()
        names = list_text_columns(summary)
        column_index = names.index(self._column) if self._column in names else 0
        set_options(
            self.column_dropdown,
            [(format_label(name), index) for index, name in enumerate(names)],
            column_index,
        )
        set_visible(self.column_dropdown, len(names) > 1)
        self.explanation_pane.update_html(
            (summary, column_index, text),
            lambda: _render_explanation(summary, names[column_index], text) if text else "",
        )

    def _set_column(self, column_index: int) -> None:
        self._column = list_text_columns(self._session.summary)[column_index]


def list_text_columns(summary: Summary) -> list[Hashable]:
    """Return the text columns by descending vocabulary size."""
    text_features = [
        feature
        for feature in summary.get_model().schema.features
        if isinstance(feature, TextFeature)
    ]
    return [
        feature.column for feature in sorted(text_features, key=lambda feature: -len(feature.words))
    ]


def build_single_column_model(summary: Summary, column: Hashable) -> FittedModel:
    """Return an additive model with only the terms of `column`, so other columns are neutral.

    It is the recommended variant if that has such terms, or else the variant `text`.
    """
    model = summary.get_model()
    if not any(
        isinstance(head, AdditiveHead) and any(term.columns == (column,) for term in head.terms)
        for head in model.heads
    ):
        model = summary.get_model("text")
    if isinstance(model.heads[0], LinearStackingHead):
        return model  # The text family of a regression, in which blank columns are neutral.
    heads = tuple(
        replace(head, terms=tuple(term for term in head.terms if term.columns == (column,)))
        for head in model.heads
        if isinstance(head, AdditiveHead)
    )
    return replace(model, heads=heads)


def _render_explanation(summary: Summary, column: Hashable, text: str) -> str:
    model = build_single_column_model(summary, column)
    row = make_single_row_frame(dict.fromkeys(summary.importance) | {column: text})
    explanation = explain_row(ReportContext(summary), model, row)
    if explanation.out_of_vocabulary_columns:
        return render_macro("note", "The model knows none of these words.")
    return render_macro(
        "explain.sentence", explanation, model.variant, summary.best, len(summary.importance) > 1
    )
