import re

import pytest

import nbmagic

pytestmark = pytest.mark.slow


def test_scorecard_view_fits_bins_and_lists_the_model_points(panel, pets, get_text):
    view = panel.open_view("Scorecard")
    assert "requires max_bins" in get_text(view.scorecard_pane)
    view.fit_button.click()
    panel.wait()
    result = nbmagic.compare(pets, "y", cv=2, max_pairs=0, max_bins=6)
    base_points, *points = result.build_scorecard().points
    assert f"{base_points} points" in get_text(view.scorecard_pane)
    displayed_points = re.findall(r"<td><b>([-+]?\d+)</b>", view.scorecard_pane.value)
    assert sorted(map(int, displayed_points)) == sorted(points)


def test_scorecard_view_is_absent_for_three_classes(open_panel, make_mixed):
    panel = open_panel(nbmagic.compare(make_mixed(90), "y", cv=2, max_pairs=0))
    assert "Scorecard" not in dict(panel.tabs.options)
