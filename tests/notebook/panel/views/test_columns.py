import pandas as pd
import pytest

import nbmagic

pytestmark = pytest.mark.slow
FAST_OPTIONS = {"cv": 2, "max_pairs": 0}


def test_paginator_reaches_all_columns_with_bounded_widgets(open_panel, rng, get_text):
    frame = pd.DataFrame(rng.normal(size=(30, 40))).add_prefix("c").assign(y=[0, 1] * 15)
    view, seen_columns = (
        open_panel(nbmagic.compare(frame, "y", **FAST_OPTIONS)).open_view("Columns"),
        set(),
    )
    for _ in range(5):
        seen_columns |= {name.description for name, _ in view.rows.widgets_by_key.values()}
        view.paginator.next_button.click()
    assert (seen_columns, len(view.rows.widgets_by_key)) == (set(frame) - {"y"}, 8)
    assert view.paginator.next_button.disabled
    view.paginator.search_input.value = "C37"
    view.rows.widgets_by_key[0][0].click()
    assert "c37" in get_text(view.detail.figure_pane)
    assert "<img" in view.detail.figure_pane.value


def test_column_options_and_roles_apply_to_refit(
    panel, iter_visible_widgets, find_column_row, refit
):
    find_column_row(panel, "height")[0].click()
    view = panel.views["Columns"]
    view.detail.monotone_dropdown.label, view.detail.checkboxes["by"].value = "increasing", True
    view.role_dropdowns["groups"].label, view.role_dropdowns["time"].label = "id", "no column"
    refit(panel)
    expected_options = {"monotone": {"height": 1}, "by": ("height",), "groups": "id", "time": False}
    assert (panel.error_message, panel.session.summary.options.get_non_defaults()) == (
        "",
        FAST_OPTIONS | expected_options,
    )
    assert view.detail.monotone_dropdown in iter_visible_widgets(view.box)
    for name, _ in panel.tabs.options:  # With `monotone`, most variants are absent.
        panel.open_view(name)
        assert panel.error_message == ""


def test_bins_apply_to_refit_and_copied_cell(
    shell, open_panel, pets, find_column_row, refit, run_copied_cell
):
    frame = pets.assign(born=pd.date_range("2020-01-01", periods=len(pets), freq="5D"))
    shell.user_ns["frame"] = frame
    panel = open_panel(nbmagic.compare(frame, "y", cv=2, gaussian="born"))
    view = panel.open_view("Columns")
    for column, text in (("born", "2020-06-01, 2021-01-01"), ("height", "1.5; 2")):
        find_column_row(panel, column)[0].click()
        view.detail.edges_input.value = text
    view.max_bins_input.value = "4"
    for text_input, text in ((view.max_bins_input, "2.5"), (view.detail.edges_input, "3, 2")):
        text_input.value = text
        assert "bins" in panel.error_message
    assert (view.max_bins_input.value, view.detail.edges_input.value) == ("4", "1.5, 2")
    refit(panel)
    options = run_copied_cell(shell, panel).options
    assert (panel.error_message, options.max_bins, options.bins["height"]) == ("", 4, [1.5, 2])
    assert options.bins == panel.session.summary.options.bins


def test_task_change_keeps_class_options_inactive(open_panel, pets, refit):
    frame = pets.drop(columns="y").assign(visits=pets.visits.clip(upper=3))
    panel = open_panel(nbmagic.compare(frame, "visits", cv=2, max_pairs=0, balance=True))
    dropdown = panel.open_view("Columns").task_dropdown
    assert dropdown.label == "classification (auto)"
    dropdown.value = "regression"
    refit(panel)
    assert (panel.error_message, panel.session.summary.outcome.is_regression) == ("", True)
    dropdown.value = "automatic"
    assert (panel.session.summary.options.balance, panel.session.state.pending_edits) == (True, [])


def test_automatic_group_choice_names_the_detected_column(open_panel, rng):
    patients = rng.integers(60, size=480)
    frame = pd.DataFrame(rng.normal(size=(60, 4)).round(2)[patients], columns=[*"abcd"])
    frame = frame.assign(
        patient_id=patients, x=rng.normal(size=480), y=(rng.random(60) < 0.5)[patients]
    )
    view = open_panel(nbmagic.compare(frame, "y", cv=2, max_pairs=0)).open_view("Columns")
    assert [x.label for x in view.role_dropdowns.values()] == ["patient_id (auto)", "none (auto)"]
