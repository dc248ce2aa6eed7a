import re
from html import unescape

import ipywidgets as widgets
import pytest


@pytest.fixture
def open_panel():
    panels = []

    def open_panel(result):
        panels.append(result.panel())
        assert panels[-1].error_message == ""
        return panels[-1]

    yield open_panel
    for panel in panels:
        panel.close()
        panel.wait()


@pytest.fixture
def panel(open_panel, pets_result):
    return open_panel(pets_result)


@pytest.fixture(scope="session")
def get_text():
    def get_text(pane):
        return " ".join(unescape(re.sub(r"<[^>]*>", " ", pane.value)).split())

    return get_text


@pytest.fixture(scope="session")
def get_widget_states():
    def get_widget_states():
        return widgets.Widget.get_manager_state(drop_defaults=True)["state"]

    return get_widget_states


@pytest.fixture(scope="session")
def iter_visible_widgets():
    def iter_visible_widgets(widget):
        if "nbp-hidden" not in widget.get_state()["_dom_classes"]:
            yield widget
            for child in getattr(widget, "children", ()):
                yield from iter_visible_widgets(child)

    return iter_visible_widgets


@pytest.fixture(scope="session")
def find_column_row():
    def find_column_row(panel, name):
        view = panel.open_view("Columns")
        if view.paginator.box.children:
            view.paginator.search_input.value = name
        return next(row for row in view.rows.widgets_by_key.values() if name in row[0].description)

    return find_column_row


@pytest.fixture(scope="session")
def find_editor():
    def find_editor(panel, name):
        return next(
            widget
            for widget in panel.open_view("Explain").editors.box.children
            if f">{name}<" in widget.description
        )

    return find_editor


@pytest.fixture(scope="session")
def get_displayed_options():
    def get_displayed_options(panel):
        return [
            widget.description.removesuffix("  ✕")
            for widget in panel.header.option_buttons.box.children
        ]

    return get_displayed_options


@pytest.fixture(scope="session")
def refit():
    def refit(panel):
        panel.header.refit_button.click()
        panel.wait()

    return refit


@pytest.fixture(scope="session")
def run_copied_cell():
    def run_copied_cell(shell, panel):
        execution = shell.run_cell(panel.open_view("Copy as cell").text)
        execution.raise_error()
        return execution.result

    return run_copied_cell
