import ipywidgets as widgets
import pytest

import nbmagic
from nbmagic.notebook.panel.views.findings import FIX_BUTTON_LABELS

pytestmark = pytest.mark.slow
FAST_OPTIONS = {"cv": 2, "max_pairs": 0}


def test_fix_and_undo_buttons_are_idempotent(panel, pets_result, get_text):
    (row,) = panel.open_view("Findings").rows.box.children
    text, undo_button, fix_button = row.children
    assert "'id'" in get_text(text)
    for _ in range(2):
        fix_button.click()
        panel.wait()
        assert panel.session.summary.columns.family["id"] != "ignore"
    for _ in range(2):
        undo_button.click()
        assert panel.session.summary is pets_result.summary
    assert len(panel.session.state.history) == 3


def test_informational_finding_does_not_suggest_ignore(
    open_panel, pets, get_text, iter_visible_widgets
):
    frame = pets.assign(town=pets.town.mask(pets.index % 2 == 0, pets.town.str.upper()))
    view = open_panel(nbmagic.compare(frame.drop(columns="id"), "y", **FAST_OPTIONS)).open_view(
        "Findings"
    )
    visible_widgets = list(iter_visible_widgets(view.box))
    assert any(
        "spellings" in get_text(widget)
        for widget in visible_widgets
        if isinstance(widget, widgets.HTML)
    )
    assert FIX_BUTTON_LABELS["ignore"] not in [
        widget.description for widget in visible_widgets if isinstance(widget, widgets.Button)
    ]
