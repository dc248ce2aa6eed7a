import pytest

import nbmagic

pytestmark = pytest.mark.slow
FAST_OPTIONS = {"cv": 2, "max_pairs": 0}


def test_edit_is_pending_until_refit_reports_changes(
    panel, pets_result, get_text, find_column_row, refit
):
    find_column_row(panel, "visits")[1].value = "categorical"
    assert "Out of date" in get_text(panel.header.status_pane)
    assert panel.session.summary is pets_result.summary
    refit(panel)
    assert panel.session.summary.columns.family["visits"] == "categorical"
    assert pets_result.columns.family["visits"] == "multinomial"
    assert "Out of date" not in get_text(panel.header.status_pane)
    assert "visits multinomial → categorical" in get_text(panel.header.headline_pane)


def test_headline_flags_retained_leaky_column(open_panel, pets, get_text):
    frame = pets.drop(columns="id").assign(exit=pets.y + "!")
    panel = open_panel(nbmagic.compare(frame, "y", **FAST_OPTIONS))
    assert "leaks the target" not in get_text(panel.header.headline_pane)
    text, _, fix_button = panel.open_view("Findings").rows.box.children[0].children
    fix_button.click()
    panel.wait()
    assert "leaks the target" in get_text(panel.header.headline_pane)
    assert get_text(text).startswith("leak: overridden")
