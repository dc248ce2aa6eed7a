import pytest

import nbmagic
from nbmagic.notebook.panel.views.threshold import format_threshold

pytestmark = pytest.mark.slow
FAST_OPTIONS = {"cv": 2, "max_pairs": 0}


def test_multiclass_threshold_is_unset_until_edited(open_panel, make_mixed, get_text):
    view = open_panel(
        nbmagic.compare(make_mixed(90), "y", positive="ant", **FAST_OPTIONS)
    ).open_view("Decide")
    note = view.threshold_control.box.children[0]
    assert get_text(note).startswith("No threshold is set: the most probable class")
    view.threshold_control.slider.value = 0.3
    assert get_text(note) == "The lowest probability at which “ant” is predicted"


def test_threshold_sets_positive_until_reset(panel):
    view = panel.open_view("Decide")
    view.threshold_control.slider.value = 0.3
    assert {"positive", "threshold"} < panel.session.run_config.effective_options.keys()
    view.reset_button.click()
    assert panel.session.run_config.effective_options == FAST_OPTIONS


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        (0.002, "0.002"),
        (1 / 6, "0.17"),
        (0.5, "0.50"),
        (0.9995, "0.9995"),
        (0.0123, "0.012"),
        (0, "0"),
    ],
)
def test_format_threshold(threshold, expected):
    assert format_threshold(threshold) == expected
