import re

import pandas as pd
import pytest

import nbmagic

pytestmark = pytest.mark.slow
FAST_OPTIONS = {"cv": 2, "max_pairs": 0}


def test_slider_preview_matches_refit_and_warns_of_bias(panel, pets_result, get_text, refit):
    view = panel.open_view("Compare")
    before = view.leaderboard_pane.value
    view.weight_sliders.widgets_by_key["bernoulli"].value = 0.9
    view.threshold_control.slider.value = 0.3
    assert panel.session.summary is pets_result.summary
    assert "optimistic" in get_text(view.caveat_pane)
    preview_html = view.leaderboard_pane.value
    tables = re.findall(r"<table.*?</table>", view.variant_panes[1].value, re.DOTALL)
    refit(panel)
    assert before != preview_html == view.leaderboard_pane.value
    assert tables
    assert all(table in view.variant_panes[1].value for table in tables)
    assert "optimistic" in get_text(view.caveat_pane)
    assert "optimistic" in get_text(panel.header.headline_pane)
    assert panel.session.summary.tuned_options == ("threshold", "family_weights")


def test_reset_relearns_family_weights(open_panel, pets, pets_result, get_text):
    panel = open_panel(nbmagic.compare(pets, "y", family_weights={"bernoulli": 1}, **FAST_OPTIONS))
    view = panel.open_view("Compare")
    assert panel.session.caveats.tuned_options == ()
    assert get_text(view.caveat_pane) == ""
    view.reset_button.click()
    panel.wait()
    pd.testing.assert_frame_equal(panel.session.summary.leaderboard, pets_result.leaderboard)
    learned_sliders = open_panel(pets_result).open_view("Compare").weight_sliders.widgets_by_key
    assert [widget.value for widget in view.weight_sliders.widgets_by_key.values()] == [
        widget.value for widget in learned_sliders.values()
    ]


def test_weight_sliders_merge_history_and_reject_all_zero(panel):
    sliders = panel.open_view("Compare").weight_sliders.widgets_by_key
    panel.slider_press_button.click()
    for weight in (0.1, 0.2, 0.3):
        sliders["gaussian"].value = weight
    panel.header.undo_button.click()
    assert panel.header.undo_button.disabled
    for slider in sliders.values():
        slider.value = 0
    assert "needs a weight above 0" in panel.error_message
    assert any(slider.value for slider in sliders.values())


def test_metric_dropdown_reranks_without_refit(panel, pets_result, get_text):
    view = panel.open_view("Compare")
    view.metric_dropdown.value = "roc_auc"
    assert get_text(view.leaderboard_pane).startswith("Variant ROC AUC")
    assert panel.session.summary is pets_result.summary
    view.metric_dropdown.value = pets_result.metric
    assert panel.session.state.pending_edits == []
    panel.header.undo_button.click()
    assert view.metric_dropdown.value == "roc_auc"


def test_leaderboard_names_averaging_and_positive_class(open_panel, pets, get_text):
    positive = pets["y"].iloc[0]
    panel = open_panel(nbmagic.compare(pets, "y", positive=positive, **FAST_OPTIONS))
    view = panel.open_view("Compare")
    text = get_text(view.leaderboard_pane)
    for heading in ("F1 (macro)", "Precision (positive class)"):
        assert heading in text
        assert heading in dict(view.metric_dropdown.options)
    assert f"positive class is “ {positive} ”" in text
