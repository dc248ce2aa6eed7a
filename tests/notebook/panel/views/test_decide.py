import pandas as pd
import pytest

import nbmagic
from nbmagic.formatting import format_percent

pytestmark = pytest.mark.slow
FAST_OPTIONS = {"cv": 2, "max_pairs": 0}


def test_decide_view_matches_refit_for_costs_and_selection_rate(
    shell, open_panel, pets, pets_result, get_text, run_copied_cell
):
    shell.user_ns["frame"], panel = pets, open_panel(pets_result)
    view, is_ant = panel.open_view("Decide"), pets.y == "ant"
    view.positive_dropdown.label = "ant"

    def format_expected_metrics(y_pred):
        cost = (4 * (is_ant & ~y_pred) + (y_pred & ~is_ant)).mean()
        recall, precision = (
            format_percent((y_pred & is_ant).sum() / mask.sum()) for mask in (is_ant, y_pred)
        )
        return (
            f"{format_percent(y_pred.mean())} selection rate {recall} recall of “ant” "
            f"{precision} precision {cost:.3g} cost per row"
        )

    view.rows.widgets_by_key[0][1].value = "4"
    assert view.threshold_control.slider.value == pytest.approx(0.2)
    refitted = run_copied_cell(shell, panel)
    assert get_text(view.metrics_pane).startswith(
        format_expected_metrics(refitted.out_of_fold().ant > 0.2)
    )
    assert f"{(~is_ant).mean():.3g} with the best constant prediction" in get_text(
        view.metrics_pane
    )
    pd.testing.assert_frame_equal(panel.session.preview.leaderboard, refitted.leaderboard)

    view = panel.open_view("Decide")
    chart, matrix = view.chart_pane.value, view.matrix_pane.value
    view.rate_slider.value = 0.25
    refitted = run_copied_cell(shell, panel)
    is_top_ranked = refitted.out_of_fold().ant.rank(ascending=False) <= 30
    assert get_text(view.metrics_pane).startswith(format_expected_metrics(is_top_ranked))
    assert (chart, matrix) != (view.chart_pane.value, view.matrix_pane.value)
    assert refitted.options.costs == {"ant": 4}
    pd.testing.assert_frame_equal(panel.session.preview.leaderboard, refitted.leaderboard)
    panel.open_view("Decide").reset_button.click()
    assert panel.session.run_config.effective_options["costs"] == {"ant": 4}
    view.rows.widgets_by_key[0][2].value = "plenty"
    assert panel.error_message == "priors must be a number such as 0.2 or 20%; got 'plenty'."


def test_rate_slider_tracks_actual_selection_rate(open_panel, get_text, refit):
    customers = nbmagic.datasets.make_customers(400)
    panel = open_panel(nbmagic.compare(customers, "status", costs={"churned": 5}, **FAST_OPTIONS))
    view = panel.open_view("Decide")
    view.rate_slider.value = 0.2
    refit(panel)
    assert get_text(view.metrics_pane).startswith("20% selection rate")
    assert view.positive_dropdown.label == "churned"

    view.rows.widgets_by_key[0][2].value = "0.05"
    assert view.rate_slider.disabled
    assert "leave out your edits to priors" in get_text(view.caveat_pane)
    refit(panel)
    selection_rate = float(get_text(view.metrics_pane).partition("%")[0].lstrip("<")) / 100
    assert view.rate_slider.value == pytest.approx(selection_rate, abs=0.01) != 0.2


def test_decide_view_previews_recommended_variant(panel, get_text, refit):
    view = panel.open_view("Decide")
    for cost in ("2", "30"):
        view.rows.widgets_by_key[0][1].value = cost
        preview_html = view.metrics_pane.value
        refit(panel)
        assert view.metrics_pane.value == preview_html
        assert f"predictions of {panel.session.summary.best}." in get_text(view.metrics_pane)


def test_threshold_and_priors_return_when_their_conflict_ends(panel):
    view = panel.open_view("Decide")
    view.threshold_control.slider.value = 0.3
    view.rows.widgets_by_key[0][2].value = "0.2"
    options, label = panel.session.run_config.effective_options, view.positive_dropdown.label
    view.positive_dropdown.label, view.balance_checkbox.value = (
        {"ant": "bee", "bee": "ant"}[label],
        True,
    )
    assert not panel.session.run_config.effective_options.keys() & {"threshold", "priors"}
    view.positive_dropdown.label, view.balance_checkbox.value = label, False
    assert panel.session.run_config.effective_options == options


def test_threshold_reset_after_refit_is_previewed(panel, pets_result, refit):
    view = panel.open_view("Decide")
    view.rate_slider.value = 0.2
    refit(panel)
    view.reset_button.click()
    assert not view.rate_slider.disabled
    pd.testing.assert_frame_equal(panel.session.preview.leaderboard, pets_result.leaderboard)
