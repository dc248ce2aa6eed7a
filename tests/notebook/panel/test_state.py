import pytest

pytestmark = pytest.mark.slow
FAST_OPTIONS = {"cv": 2, "max_pairs": 0}


def test_reverting_edit_restores_cached_fit(
    panel, pets_result, find_column_row, get_displayed_options, refit
):
    family = find_column_row(panel, "height")[1]
    for revert_edit in (
        panel.header.undo_button.click,
        lambda: setattr(family, "value", "automatic"),
        lambda: panel.header.option_buttons.widgets_by_key["ignore"].click(),
    ):
        family.value = "ignore"
        refit(panel)
        assert get_displayed_options(panel)[0] == "ignore = ['height']"
        revert_edit()
        assert (family.value, panel.session.state.pending_edits) == ("automatic", [])
        assert panel.session.summary is pets_result.summary


def test_target_change_restores_target_options(
    panel, get_text, find_column_row, get_displayed_options, refit
):
    panel.open_view("Compare").threshold_control.slider.value = 0.2
    panel.open_view("Export").class_name_inputs.widgets_by_key[0].value = "Ants"
    find_column_row(panel, "colour")[1].value = "categorical"
    before = get_displayed_options(panel)
    panel.header.target_dropdown.label = "colour"
    assert get_text(panel.header.headline_pane).startswith("Last fit, for “ y ”")
    refit(panel)
    assert (panel.error_message, panel.session.summary.target) == ("", "colour")
    assert panel.session.summary.options.get_non_defaults() == FAST_OPTIONS
    panel.header.target_dropdown.label = "y"
    assert get_displayed_options(panel) == before
