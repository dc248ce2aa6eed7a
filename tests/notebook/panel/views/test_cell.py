import pandas as pd
import pytest

pytestmark = pytest.mark.slow


def test_copied_cell_preserves_tuning_warning(
    shell, open_panel, pets, panel, get_text, refit, run_copied_cell
):
    shell.user_ns["frame"] = pets
    panel.open_view("Decide").threshold_control.slider.value = 0.3
    copied_result = run_copied_cell(shell, panel)
    assert "tuned on these same cases" in copied_result.to_html()
    second_panel = open_panel(copied_result)
    second_panel.open_view("Decide").balance_checkbox.value = True
    refit(second_panel)
    assert "optimistic" in get_text(second_panel.header.headline_pane)


def test_copied_cell_preserves_flags_and_object_expressions(
    shell, open_panel, tmp_path, get_displayed_options, refit, run_copied_cell
):
    body = (
        "from sklearn.model_selection import KFold\n"
        "cv, ignore = KFold(2), ['town', 'flag']\nmax_pairs = 0\ntest = pets.tail(20)\n"
    )
    path = tmp_path / "it's mine.html"
    line = f'pets.head(60) -t y --as kept --export "{path}"'
    panel = open_panel(shell.run_cell_magic("mixednb", line, body))
    assert get_displayed_options(panel) == [
        "ignore = ['town', 'flag']",
        "max_pairs = 0",
        "cv",
        "test",
    ]
    panel.header.option_buttons.widgets_by_key["ignore"].click()
    refit(panel)
    copied_result = run_copied_cell(shell, panel)
    assert copied_result.options.ignore == ()
    assert shell.user_ns["kept"] is copied_result
    assert path.read_text(encoding="utf-8") == copied_result.to_html()
    pd.testing.assert_frame_equal(copied_result.leaderboard, panel.session.summary.leaderboard)
    pd.testing.assert_frame_equal(copied_result.test_scores, panel.session.summary.test_scores)
