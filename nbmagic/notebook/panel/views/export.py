"""The Export view: the report's display options, and saving the report or the model."""

from base64 import b64encode
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from nbmagic.api.model import Model
from nbmagic.exceptions import NbmagicError
from nbmagic.files import MODEL_FILE, REPORT_FILE
from nbmagic.notebook.panel.controls import (
    Paginator,
    WidgetCache,
    WidgetFactory,
    format_label,
    render_macro,
    set_label,
    set_options,
    set_visible,
)
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.options import DEFAULT_REPORT_LANGUAGE, list_catalogs
from nbmagic.report import export_report, render_standalone
from nbmagic.summary.summary import Summary

CLASSES_PER_PAGE, COLUMNS_PER_PAGE = 8, 12
DEFAULT_REPORT_PATH, DEFAULT_MODEL_PATH = "report.html", "model.json"
PAGE_CHOICES = [("full report", ()), ("one-page summary", ("summary",))]
FileWriter = Callable[[Summary, Path], Path]


class ExportView:
    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._session = session
        self._page: list[Any] = []
        self._pending_overwrite: tuple[FileWriter, Path] | None = None
        self._last_result: tuple[Summary | None, str] = None, ""
        self.title_input = factory.create_text_input(
            "Title", self._set_title, "value", placeholder="automatic"
        )
        self.notes_input = factory.create_widget(
            widgets.Textarea,
            "value notes",
            self._set_notes,
            description="Notes",
            placeholder="Purpose, author and date, for the first page",
            continuous_update=False,
            rows=2,
        )
        self.language_dropdown = factory.create_dropdown("Language", self._set_language, "value")
        self.pages_dropdown = factory.create_widget(
            widgets.Dropdown,
            "hidden-label",
            self._cancel,
            description="Pages",
            options=PAGE_CHOICES,
        )
        self.paginator: Paginator[Any] = Paginator(factory, CLASSES_PER_PAGE, "classes")
        self.class_name_inputs: WidgetCache[int] = WidgetCache(
            factory.create_row(css_classes="grid"),
            lambda input_index: factory.create_text_input(
                "", partial(self._set_class_name, input_index), "value"
            ),
        )
        self.column_paginator: Paginator[Hashable] = Paginator(factory, COLUMNS_PER_PAGE, "columns")
        self.column_rows: WidgetCache[Hashable] = WidgetCache(
            factory.create_row(css_classes="grid"),
            lambda name: factory.create_row(
                factory.create_text_input("", partial(self._set_column_name, name), "value grow"),
                factory.create_checkbox("Show values", partial(self._set_column_visibility, name)),
            ),
        )
        create_path_input = partial(
            factory.create_text_input,
            callback=self._cancel,
            css_classes="value grow",
            continuous_update=True,
        )
        self.report_path_input = create_path_input("Report path", value=DEFAULT_REPORT_PATH)
        self.model_path_input = create_path_input("Model path", value=DEFAULT_MODEL_PATH)
        self.save_report_button = factory.create_button("Save", self._save_report, "primary")
        self.download_button = factory.create_button("Prepare download", self._prepare_download)
        self.save_model_button = factory.create_button("Save model", self._save_model)
        self.overwrite_button = factory.create_button(
            "Overwrite", self._on_overwrite_confirmed, "danger"
        )
        self.cancel_button = factory.create_button("Cancel", self._cancel)
        self._prompt_pane, self.result_pane = factory.create_pane(), factory.create_pane("outcome")
        self.confirmation_box = factory.create_row(
            self._prompt_pane, self.overwrite_button, self.cancel_button
        )
        self._stale_note = factory.create_note(
            "A file holds the last fit. Refit to include your edits."
        )
        self._class_names_box = factory.create_column(
            factory.create_note("Class names in the report"),
            self.paginator.box,
            self.class_name_inputs.box,
        )
        self.box = factory.create_column(
            factory.create_row(self.title_input, self.language_dropdown, css_classes="grid"),
            self.notes_input,
            self._class_names_box,
            factory.create_note("Column names in the report, and whether it shows their values"),
            self.column_paginator.box,
            self.column_rows.box,
            factory.create_row(
                self.report_path_input,
                self.pages_dropdown,
                self.save_report_button,
                self.download_button,
                css_classes="separator",
            ),
            factory.create_row(self.model_path_input, self.save_model_button),
            self._stale_note,
            self.confirmation_box,
            self.result_pane,
            css_classes="view export",
        )

    def draw(self) -> None:
        summary, options = self._session.summary, self._session.run_config.options
        self.title_input.value = options.title or ""
        self.notes_input.value = options.notes or ""
        languages = [DEFAULT_REPORT_LANGUAGE, *list_catalogs()]
        set_options(
            self.language_dropdown, [(code, code) for code in languages], options.report_language
        )
        set_visible(self._class_names_box, not summary.outcome.is_regression)
        self._page = self.paginator.get_page(summary.outcome.classes.tolist(), str)
        class_names = {str(label): str(name) for label, name in (options.class_names or {}).items()}
        for input_index, text_input in self.class_name_inputs.show(range(len(self._page))):
            text_input.placeholder = format_label(self._page[input_index])
            set_label(text_input, text_input.placeholder)
            text_input.value = class_names.get(str(self._page[input_index]), "")
        columns = self.column_paginator.get_page(_list_reported_columns(summary), str)
        for name, row in self.column_rows.show(columns):
            name_input, switch = row.children
            name_input.placeholder = format_label(name)
            set_label(name_input, name_input.placeholder)
            name_input.value = (options.column_names or {}).get(name, "")
            switch.value = name in options.reveal or not (
                name in options.hide or _is_hidden_as_pii(summary, name)
            )
        set_visible(self._stale_note, bool(self._session.state.pending_edits))
        set_visible(self.confirmation_box, self._pending_overwrite is not None)
        if self._pending_overwrite:
            self._prompt_pane.value = render_macro(
                "warning", f"{self._pending_overwrite[1]} already exists."
            )
        # Hide the result of an earlier summary, whose link would download a stale report.
        result_summary, result_html = self._last_result
        self.result_pane.value = result_html if result_summary is summary else ""

    def _set_title(self, title: str) -> None:
        self._session.edit(self._session.run_config.set_options(title=title.strip() or None))

    def _set_notes(self, notes: str) -> None:
        self._session.edit(self._session.run_config.set_options(notes=notes.strip() or None))

    def _set_language(self, language: str) -> None:
        self._session.edit(self._session.run_config.set_options(report_language=language))

    def _set_column_name(self, column: Hashable, name: str) -> None:
        run_config = self._session.run_config
        self._session.edit(run_config.set_entry("column_names", column, name.strip() or None))

    def _set_class_name(self, input_index: int, name: str) -> None:
        label = self._page[input_index]
        run_config = self._session.run_config.set_entry("class_names", str(label), None)
        self._session.edit(run_config.set_entry("class_names", label, name.strip() or None))

    def _set_column_visibility(self, name: Hashable, is_visible: bool) -> None:
        run_config = self._session.run_config.set_membership("hide", name, not is_visible)
        if is_visible and _is_hidden_as_pii(self._session.summary, name):
            run_config = run_config.set_membership("reveal", name, True)
        self._session.edit_and_refit(run_config)

    def _reject_pending_hide(self) -> None:
        """Raise if the last fit's report may name values that have since been switched off."""
        if {"hide", "reveal"}.intersection(self._session.state.pending_edits):
            raise NbmagicError("hide or reveal has changed since the last fit. Refit first.")

    def _save_report(self) -> None:
        self._cancel()
        self._reject_pending_hide()
        write = partial(export_report, sections=self.pages_dropdown.value or None)
        self._save(write, REPORT_FILE.validate_path(self.report_path_input.value.strip()))

    def _save_model(self) -> None:
        self._cancel()
        self._save(_write_model, MODEL_FILE.validate_path(self.model_path_input.value.strip()))

    def _save(self, write: FileWriter, path: Path) -> None:
        if path.is_file():
            self._pending_overwrite = write, path
        else:
            self._write(write, path)

    def _on_overwrite_confirmed(self) -> None:
        pending_overwrite, self._pending_overwrite = self._pending_overwrite, None
        if pending_overwrite:
            self._write(*pending_overwrite)

    def _cancel(self, *_: object) -> None:
        self._pending_overwrite, self._last_result = None, (None, "")

    def _write(self, write: FileWriter, path: Path) -> None:
        summary = self._session.summary
        self._last_result = summary, render_macro("saved", str(write(summary, path).resolve()))

    def _prepare_download(self) -> None:
        self._reject_pending_hide()
        summary = self._session.summary
        page = render_standalone(summary, self.pages_dropdown.value or None).encode()
        name = Path(self.report_path_input.value.strip()).name or DEFAULT_REPORT_PATH
        name += "" if name.lower().endswith(REPORT_FILE.suffixes) else REPORT_FILE.suffixes[0]
        link = render_macro("download", name, b64encode(page).decode(), round(len(page) / 1000))
        self._last_result = summary, link


def _list_reported_columns(summary: Summary) -> list[Hashable]:
    """Return the target, the `by` columns and the features, the most important first."""
    target = [] if isinstance(summary.target, list) else [summary.target]
    return list(dict.fromkeys([*target, *summary.options.by, *summary.profiles]))


def _is_hidden_as_pii(summary: Summary, name: Hashable) -> bool:
    """Return whether the classifier, and not only `hide`, withholds all of the column's values."""
    disclosure = summary.disclosure
    if name in disclosure.hidden_columns:
        return disclosure.hidden_columns[name] != "requested"
    is_visible = disclosure.is_group_name_visible.get(name, [True])
    if name == summary.target:
        is_visible = disclosure.is_class_name_visible
    return not any(is_visible) and name not in summary.options.hide


def _write_model(summary: Summary, path: Path) -> Path:
    return Model(summary.get_deployable_model()).save(path)
