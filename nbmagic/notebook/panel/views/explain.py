"""The Explain view: one row's prediction, with what-if edits. No row is loaded until requested."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.formatting import format_percent
from nbmagic.notebook.panel.contributions import explain_row, format_class_label, format_raw_value
from nbmagic.notebook.panel.controls import (
    Paginator,
    WidgetCache,
    WidgetFactory,
    format_label,
    render_macro,
    set_label,
    set_options,
    set_visible,
    toggle_class,
)
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.parsing.values import (
    UniqueValues,
    get_natural_sort_key,
    get_raw_values,
    sample_evenly,
    to_object_array,
)
from nbmagic.preprocessing.encoders import CategoryParser, ColumnEncoder, DateParser, NumberParser
from nbmagic.report.context import ReportContext
from nbmagic.summary.disclosure import Disclosure
from nbmagic.summary.summary import Summary

VALUES_PER_PAGE = 10
MAX_MISCLASSIFIED_ROWS = 20
MAX_DROPDOWN_CHOICES = 200  # A longer dropdown is unusable.
CHOICE_SAMPLE_SIZE = 50_000  # Sufficient to find the most frequent categories.
NO_ROW = -1


class ExplainView:
    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._factory, self._session = factory, session
        self._row_index: int | None = None
        self._variant: str | None = None
        self._edits: dict[Hashable, Any] = {}
        self._page: list[ColumnEncoder] = []
        self._frequent_values: dict[Hashable, list[Any]] = {}
        # `_frequent_values` plus the row's value.
        self._dropdown_values: dict[Hashable, list[Any]] = {}
        self._misclassified_cache: tuple[object, list[tuple[str, int]]] = None, []
        self.row_input = factory.create_text_input("Row", self._on_row_input, "row-input")
        self.misclassified_dropdown = factory.create_dropdown(
            "Confident errors", self._on_misclassified_selected
        )
        self.variant_dropdown = factory.create_dropdown("Variant", self._set_variant)
        self.reset_button = factory.create_button("Reset values", self._edits.clear)
        self.hide_button = factory.create_button("Hide the row", partial(self._select_row, None))
        self.paginator: Paginator[ColumnEncoder] = Paginator(factory, VALUES_PER_PAGE, "values")
        self.editors: WidgetCache[tuple[int, type]] = WidgetCache(
            factory.create_column(), self._create_editor
        )
        self.description_pane, self.explanation_pane = (
            factory.create_pane("row-description"),
            factory.create_pane("terms"),
        )
        buttons = factory.create_row(self.reset_button, self.hide_button)
        values = factory.create_column(
            self.editors.box, self.paginator.box, buttons, css_classes="values"
        )
        self._content_box = factory.create_row(values, self.explanation_pane, css_classes="split")
        selectors = factory.create_row(
            self.row_input,
            self.misclassified_dropdown,
            self.variant_dropdown,
            css_classes="wide-gap",
        )
        self.box = factory.create_column(
            selectors, self.description_pane, self._content_box, css_classes="view explain"
        )

    def draw(self) -> None:
        summary, rows = self._session.summary, self._session.fit.rows
        variant = self._variant if self._variant in summary.models else summary.best
        set_options(self.variant_dropdown, [(name, name) for name in summary.models], variant)
        # A Dask frame's sample can shrink on a refit.
        if self._row_index is not None and self._row_index >= len(rows):
            self._select_row(None)
        self.row_input.placeholder = f"0 to {len(rows) - 1}"
        self.row_input.value = "" if self._row_index is None else str(self._row_index)
        self._draw_misclassified_rows(summary, variant)
        set_visible(self._content_box, self._row_index is not None)
        if self._row_index is None:
            self._clear_row()
            return
        raw_values = self._get_row_values() | self._edits
        encoders = [summary.encoders[name] for name in summary.importance]
        self._page = self.paginator.get_page(encoders, lambda encoder: str(encoder.name))
        editor_types = [_get_editor_type(encoder, summary.disclosure) for encoder in self._page]
        for (editor_index, _), editor in self.editors.show(enumerate(editor_types)):
            self._draw_editor(
                editor, self._page[editor_index], raw_values[self._page[editor_index].name]
            )
        self.reset_button.disabled = not self._edits
        cache_key = (
            summary,
            self._row_index,
            variant,
            {name: format_raw_value(value) for name, value in self._edits.items()},
        )
        self.description_pane.update_html(
            cache_key, lambda: self._render_description(summary, variant)
        )
        row = make_single_row_frame({name: raw_values[name] for name in summary.importance})
        self.explanation_pane.update_html(
            cache_key,
            lambda: render_macro(
                "explain.row", explain_row(ReportContext(summary), summary.get_model(variant), row)
            ),
        )

    def _clear_row(self) -> None:
        self.description_pane.update_html((), lambda: render_macro("explain.no_row"))
        self.explanation_pane.update_html((), str)
        for editor in self.editors.widgets_by_key.values():
            if isinstance(editor, widgets.Dropdown):
                editor.options = ()
            else:
                editor.value = ""

    def _create_editor(self, key: tuple[int, type]) -> Any:
        editor_index, widget_type = key
        if widget_type is widgets.Dropdown:
            return self._factory.create_dropdown(
                "", partial(self._on_value_selected, editor_index), "value"
            )
        is_multiline = widget_type is widgets.Textarea
        widget_kwargs = {"placeholder": "missing", "continuous_update": False} | (
            {"rows": 5} if is_multiline else {}
        )
        return self._factory.create_widget(
            widget_type,
            "value" + " multiline" * is_multiline,
            partial(self._on_value_input, editor_index),
            **widget_kwargs,
        )

    def _draw_misclassified_rows(self, summary: Summary, variant: str) -> None:
        if self._misclassified_cache[0] != (summary, variant):
            is_regression = summary.outcome.is_regression
            list_rows = list_largest_errors if is_regression else list_misclassified_rows
            self._misclassified_cache = (summary, variant), list_rows(summary, variant)
            label = "Largest errors" if is_regression else "Confident errors"
            set_label(self.misclassified_dropdown, label)
        misclassified = self._misclassified_cache[1]
        selected_row = (
            self._row_index if any(row == self._row_index for _, row in misclassified) else NO_ROW
        )
        set_options(
            self.misclassified_dropdown,
            [("Jump to one…" if misclassified else "There are none", NO_ROW), *misclassified],
            selected_row,
        )

    def _draw_editor(self, editor: Any, encoder: ColumnEncoder, value: Any) -> None:
        set_label(editor, format_label(encoder.name))
        toggle_class(editor, "edited", encoder.name in self._edits)
        if not isinstance(editor, widgets.Dropdown):
            editor.value = format_raw_value(value)
            return
        if encoder.name not in self._frequent_values:
            raw_values = get_raw_values(self._session.fit.rows[encoder.name])
            unique_values = UniqueValues.from_values(sample_evenly(raw_values, CHOICE_SAMPLE_SIZE))
            counts = unique_values.count_rows()
            n_frequent = min(MAX_DROPDOWN_CHOICES, (counts >= MIN_ROWS_TO_DISCLOSE).sum())
            frequent_values = unique_values.values[np.argsort(-counts)[:n_frequent]]
            self._frequent_values[encoder.name] = [
                None,
                *sorted(
                    frequent_values,
                    key=lambda category: get_natural_sort_key(format_raw_value(category)),
                ),
            ]
        choices = self._frequent_values[encoder.name]
        if format_raw_value(value) not in map(format_raw_value, choices):
            choices = [*choices, value]
        self._dropdown_values[encoder.name] = choices
        texts = [format_raw_value(choice) for choice in choices]
        labels = [
            (format_label(text) if text else "(missing)", choice_index)
            for choice_index, text in enumerate(texts)
        ]
        set_options(editor, labels, texts.index(format_raw_value(value)))

    def _render_description(self, summary: Summary, variant: str) -> str:
        row, context, scored = (
            self._session.fit.rows.iloc[[self._row_index]],
            ReportContext(summary),
            summary.cv_predictions,
        )
        y_true = summary.outcome.target.encode(row[summary.target])[0]
        scored_indices = np.flatnonzero(scored.row_indices == self._row_index)
        label, actual = format_label(row.index[0]), None
        if len(y_true) and summary.target_profile:  # As entered, because it is exact.
            actual = format_label(format_raw_value(row[summary.target].iloc[0]))
        elif len(y_true):
            actual = format_class_label(context, y_true[0])
        return render_macro(
            "explain.row_description",
            self._row_index,
            index_label=None if label == str(self._row_index) else label,
            actual=actual,
            predicted=format_class_label(
                context, scored.predictions[variant].y_pred[scored_indices[0]]
            )
            if len(scored_indices)
            else None,
            is_edited=bool(self._edits),
            target_noun="value" if summary.outcome.is_regression else "label",
        )

    def _get_row_values(self) -> dict[Hashable, Any]:
        rows = self._session.fit.rows
        # Cast to object, or pandas would upcast the integers of a mixed numeric row to float.
        return dict(
            zip(rows.columns, rows.iloc[[self._row_index]].astype(object).iloc[0], strict=True)
        )

    def _select_row(self, row: int | None) -> None:
        self._row_index = row
        self._edits.clear()

    def _on_row_input(self, text: str) -> None:
        text, n_rows = text.strip().replace(",", ""), len(self._session.fit.rows)
        if text and not (text.isdecimal() and int(text) < n_rows):
            raise NbmagicError(
                f"Row must be an integer from 0 to {n_rows - 1:,}; got {quote_names([text])}."
            )
        self._select_row(int(text) if text else None)

    def _on_misclassified_selected(self, row: int) -> None:
        if row != NO_ROW:
            self._select_row(row)

    def _set_variant(self, variant: str) -> None:
        self._variant = variant

    def _on_value_selected(self, editor_index: int, choice_index: int) -> None:
        name = self._page[editor_index].name
        self._edit_value(name, self._dropdown_values[name][choice_index])

    def _on_value_input(self, editor_index: int, text: str) -> None:
        encoder = self._page[editor_index]
        value: Any = text if text.strip() else None
        parser = encoder.parser
        if value is not None and self._session.fit.rows[encoder.name].dtype.kind == "m":
            value = _parse_duration(text, encoder.name)
        if (
            value is not None
            and isinstance(parser, NumberParser | DateParser)
            and np.isnan(parser.transform(to_object_array([value]))[0][0])
        ):
            expected_type = (
                "date such as 2024-01-31" if isinstance(parser, DateParser) else "number"
            )
            expected_type = "count" if encoder.family == "multinomial" else expected_type
            raise NbmagicError(
                f"{quote_names([encoder.name])} must be a {expected_type}; "
                f"got {quote_names([text])}."
            )
        self._edit_value(encoder.name, value)

    def _edit_value(self, name: Hashable, value: Any) -> None:
        self._edits[name] = value
        if format_raw_value(value) == format_raw_value(self._get_row_values()[name]):
            del self._edits[name]


def list_largest_errors(summary: Summary, variant: str) -> list[tuple[str, int]]:
    """Return (description, row index) for a regression's largest out-of-fold errors.

    A description has no amount, which would disclose a row that the user has not opened.
    """
    scored = summary.cv_predictions
    errors = scored.predictions[variant].y_pred - scored.evaluation_set.y_true
    descriptions: dict[int, str] = {}
    for scored_index in np.argsort(-abs(errors), kind="stable")[:MAX_MISCLASSIFIED_ROWS]:
        row, is_high = int(scored.row_indices[scored_index]), errors[scored_index] > 0
        descriptions.setdefault(row, f"Row {row}: predicted too {'high' if is_high else 'low'}")
    return [(description, row) for row, description in descriptions.items()]


def list_misclassified_rows(summary: Summary, variant: str) -> list[tuple[str, int]]:
    """Return (description, row index) for out-of-fold misclassifications, most confident first."""
    scored, classes = summary.cv_predictions, ReportContext(summary).classes
    prediction, y_true = scored.predictions[variant], scored.evaluation_set.y_true
    is_misclassified = prediction.y_pred != y_true
    if summary.outcome.is_multilabel:  # Rank each row by the label with the largest error.
        errors = abs(prediction.proba - y_true) * is_misclassified
        class_indices, confidence, is_misclassified = (
            errors.argmax(axis=1),
            errors.max(axis=1),
            is_misclassified.any(axis=1),
        )
    else:
        class_indices = prediction.y_pred
        confidence = prediction.proba[np.arange(len(class_indices)), class_indices]
    misclassified: dict[int, str] = {}
    scored_indices = np.flatnonzero(is_misclassified)
    for scored_index in scored_indices[np.argsort(-confidence[scored_indices], kind="stable")]:
        if len(misclassified) == MAX_MISCLASSIFIED_ROWS:
            break
        class_index, row = class_indices[scored_index], int(scored.row_indices[scored_index])
        verb = (
            "missed"
            if summary.outcome.is_multilabel and y_true[scored_index, class_index]
            else "wrongly predicted"
        )
        probability_text = format_percent(prediction.proba[scored_index, class_index])
        label = format_label(classes[class_index].name)
        # A repeated splitter scores a row more than once.
        misclassified.setdefault(row, f"Row {row}: {verb} {label} (probability {probability_text})")
    return [(description, row) for row, description in misclassified.items()]


def make_single_row_frame(raw_values: Mapping[Hashable, Any]) -> pd.DataFrame:
    names = pd.Index(list(raw_values), tupleize_cols=False)
    return pd.DataFrame(
        to_object_array(list(raw_values.values()))[None], columns=names, dtype=object
    )


def _get_editor_type(encoder: ColumnEncoder, disclosure: Disclosure) -> type:
    """Return the widget type for a column. PII gets no dropdown, which lists other rows' values."""
    is_pii = (
        encoder.name in disclosure.hidden_columns
        or encoder.name in disclosure.partly_hidden_columns
    )
    if isinstance(encoder.parser, CategoryParser) and not is_pii:
        return widgets.Dropdown
    return widgets.Textarea if encoder.family == "text" else widgets.Text


def _parse_duration(text: str, column: Hashable) -> pd.Timedelta:
    # pandas would parse a number without a unit as nanoseconds.
    has_unit = any(character.isalpha() or character == ":" for character in text)
    duration = pd.to_timedelta(text, errors="coerce")
    if not has_unit or pd.isna(duration):
        raise NbmagicError(
            f"{quote_names([column])} must be a duration such as 1 days 02:30:00 or 90 min; "
            f"got {quote_names([text])}."
        )
    return duration
