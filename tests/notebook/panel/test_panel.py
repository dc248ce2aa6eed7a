import gc
import random
import re
import weakref
from dataclasses import replace

import ipywidgets as widgets
import pandas as pd
import pytest

import nbmagic
from nbmagic.notebook.panel.panel import VIEWS
from nbmagic.notebook.panel.run_config import (
    COLUMN_SET_OPTIONS,
    FAMILY_OPTIONS,
    TARGET_SPECIFIC_OPTIONS,
)
from nbmagic.notebook.panel.views.sentence import SentenceView
from nbmagic.options import FAMILIES

pytestmark = pytest.mark.slow
FAST_OPTIONS = {"cv": 2, "max_pairs": 0}
SPECIAL_CHARACTERS = '<script>x</script> $5_$10 {{ y }} it\'s "z"'
# The start of a control's label -> the options that it may change.
OPTIONS_BY_LABEL = {
    **dict.fromkeys(FAMILIES, "family_weights"),
    **dict.fromkeys(("Family of", "Leave out"), "family"),
    **dict.fromkeys(("Threshold", "Selection rate", "Reset threshold"), "threshold"),
    **dict.fromkeys(("Show values", "Reveal"), "hide reveal"),
    "Task": "task",
    "Max bins": "max_bins",
    "Bin edges": "bins",
    "Group column": "groups",
    "Time column": "time",
    "Use random folds": "groups time",
    "Distribution": "distributions",
    "Monotonic": "monotone",
    "Scores by group": "by",
    "Rank by": "metric",
    "Reset sliders": "threshold family_weights",
    "Positive class": "positive",
    "Class order": "ordered",
    "Balance": "balance",
    "Misclassification cost": "costs",
    "Prior": "priors",
    "Use anyway": "keep",
    "Undo fix": "keep family balance groups time",
    "Title": "title",
    "Notes": "notes",
    "Language": "report_language",
}


def test_special_characters_are_escaped_and_round_trip(
    shell, open_panel, get_widget_states, find_column_row, refit, run_copied_cell
):
    frame = shell.user_ns["pets"].rename(
        columns={"y": SPECIAL_CHARACTERS, "town": f"{SPECIAL_CHARACTERS}2"}
    )
    frame[SPECIAL_CHARACTERS] += SPECIAL_CHARACTERS
    frame[f"{SPECIAL_CHARACTERS}2"] += SPECIAL_CHARACTERS
    shell.user_ns["frame"] = frame
    panel = open_panel(nbmagic.compare(frame, SPECIAL_CHARACTERS, **FAST_OPTIONS))
    panel.open_view("Explain").row_input.value = "0"
    name, family = find_column_row(panel, "script")
    name.click()
    family.value = "ignore"
    refit(panel)
    for view, _ in panel.tabs.options:
        panel.open_view(view)
    states = [
        state["state"]
        for state in get_widget_states().values()
        if state["model_name"] != "ButtonModel"
    ]
    pages = [str(state.get(trait)) for state in states for trait in ("value", "description")]
    assert not any("<script>" in page for page in pages)
    assert sum("&lt;script&gt;" in page for page in pages) > 8
    pd.testing.assert_frame_equal(
        run_copied_cell(shell, panel).leaderboard, panel.session.summary.leaderboard
    )


@pytest.mark.parametrize("target", [8, [2, 3]])
def test_views_accept_integer_names_dates_and_missing_values(
    open_panel, make_mixed, target, get_text, find_editor
):
    frame = make_mixed(80).set_axis(range(9), axis=1).set_axis(["a", "b"] * 40)
    frame[9] = pd.date_range("2024-01-01", periods=80, freq="37h", tz="UTC")
    frame.iloc[0, [0, 6, 8]] = None
    panel = open_panel(nbmagic.compare(frame, target, **FAST_OPTIONS))
    for name, _ in panel.tabs.options:
        panel.open_view(name)
        assert panel.error_message == ""
    panel.open_view("Explain").row_input.value = "0"
    assert find_editor(panel, "0").value == ""
    find_editor(panel, "9").value = "2024-02-03"
    assert panel.error_message == ""
    assert "(index a )" in get_text(panel.views["Explain"].description_pane)
    assert SentenceView not in [VIEWS[name] for name, _ in panel.tabs.options]


def test_close_releases_widgets_and_summary(pets_result, get_widget_states):
    gc.collect()
    before, summary = set(get_widget_states()), replace(pets_result.summary)
    panel = replace(pets_result, summary=summary).panel()
    for name, _ in panel.tabs.options:
        panel.open_view(name)
    panel.close()
    summary_ref = weakref.ref(summary)
    del summary, panel
    gc.collect()
    assert set(get_widget_states()) == before
    assert summary_ref() is None


def list_settings(run_config):
    """Return the requested options as {(option, column or class or None): value}."""
    settings = {}
    for option, value in run_config.requested_options.items():
        if isinstance(value, dict):
            settings |= {(option, key): entry for key, entry in value.items()}
        elif option in COLUMN_SET_OPTIONS:
            name = "family" if option in FAMILY_OPTIONS else option
            settings |= {(name, column): option for column in value}
        else:
            settings[option, None] = value
    return settings


def list_changed_settings(old_config, new_config):
    old_settings, new_settings = list_settings(old_config), list_settings(new_config)
    return {
        key for key in old_settings | new_settings if old_settings.get(key) != new_settings.get(key)
    }


def list_named_options(control):
    """Return the options that the label of `control` names."""
    label = re.sub("<[^>]*>", "", control.description)
    if label.endswith("✕"):
        option = label.split()[0]
        return {"family" if option in FAMILY_OPTIONS else option}
    matches = (x for prefix, x in OPTIONS_BY_LABEL.items() if label.strip().startswith(prefix))
    # Only the inputs for class names and column names are labeled with user text.
    return set(next(matches, "class_names column_names").split())


@pytest.fixture
def apply_random_action(iter_visible_widgets):
    def apply_random_action(panel, rng):
        """Operate a random enabled control that writes no file, and check what it changed."""
        view = panel.open_view(rng.choice(["Columns", "Compare", "Decide", "Findings", "Export"]))
        boxes = [view.box] if rng.random() < 0.75 else panel.header.boxes
        controls = [
            widget
            for box in boxes
            for widget in iter_visible_widgets(box)
            if hasattr(widget, "disabled")
            and not widget.disabled
            and not isinstance(widget, widgets.HTML)
            if not re.search("Save|path|Search|download", widget.description)
        ]
        if not controls:
            return
        control, old_state = rng.choice(controls), panel.session.state
        label, named_options = control.description, list_named_options(control)
        if isinstance(control, widgets.Button):
            control.click()
        elif isinstance(control, widgets.Dropdown | widgets.SelectionSlider):
            control.index = rng.randrange(len(control.options))
        elif isinstance(control, widgets.Checkbox):
            control.value = not control.value
        else:
            control.value = rng.choice(["", "0.3", "4", "it's new"])
        panel.wait()
        assert "Error" not in panel.error_message
        state = panel.session.state
        if label == "Undo":
            assert state.run_config is old_state.history[-2].run_config
            return
        changes = list_changed_settings(old_state.run_config, state.run_config)
        if label == "Target":
            named_options = set(TARGET_SPECIFIC_OPTIONS)
        assert {option for option, _ in changes} <= named_options, label
        if changes:
            assert state.history[-2].run_config is old_state.run_config

    return apply_random_action


@pytest.mark.parametrize("seed", range(3))
def test_fixes_undone_in_any_order_keep_every_edit(open_panel, pets, seed, find_column_row, refit):
    rng = random.Random(seed)
    frame = pets[["height", "visits", "id", "y"]].assign(
        leak=(pets.y == "ant") * 100 + pets.height, twin=pets.height + pets.width / 1000
    )
    panel = open_panel(nbmagic.compare(frame, "y", **FAST_OPTIONS))
    expected_config, n_fixes = panel.session.run_config, 0

    def click_random_button(is_undo):
        rows = panel.open_view("Findings").rows.box.children
        buttons = [row.children[1 if is_undo else 2] for row in rows]
        buttons = [button for button in buttons if not button.disabled]
        if buttons:
            rng.choice(buttons).click()
            panel.wait()
        return bool(buttons)

    for column in ("leak", "twin", "height"):
        find_column_row(panel, column)[1].value = "gaussian" if column != "leak" else "automatic"
        expected_config = expected_config.set_family(
            column, "gaussian" if column != "leak" else None
        )
    for _ in range(8):
        column, sign = rng.choice(["leak", "twin", "height"]), rng.choice([1, -1])
        if column not in panel.session.run_config.options.ignore:
            find_column_row(panel, column)[0].click()
            panel.views["Columns"].detail.monotone_dropdown.value = sign
            expected_config = expected_config.set_entry("monotone", column, sign)
        n_fixes += click_random_button(is_undo=rng.random() < 0.3)
        options = panel.session.run_config.options
        assert not {*options.ignore} & {*options.keep}
    for _ in range(n_fixes):
        click_random_button(is_undo=True)
    assert not click_random_button(is_undo=True)
    assert n_fixes > 3
    assert panel.session.run_config.list_differences(expected_config) == []


@pytest.fixture
def get_displayed_state(get_displayed_options):
    def get_displayed_state(panel):
        panes = [
            panel.header.headline_pane,
            panel.header.status_pane,
            panel.open_view("Compare").leaderboard_pane,
        ]
        return (
            [widget.value for widget in panes],
            get_displayed_options(panel),
            panel.open_view("Copy as cell").text,
        )

    return get_displayed_state


@pytest.mark.parametrize("seed", range(4))
def test_random_actions_match_copied_cell_and_are_undoable(
    shell,
    open_panel,
    pets,
    seed,
    get_displayed_options,
    refit,
    run_copied_cell,
    apply_random_action,
    get_displayed_state,
):
    shell.user_ns["odd"] = pets[["height", "visits", "member", "colour", "id", "y"]].assign(
        leak=pets.y + "!", rare=pets.index % 12 == 0
    )
    body = (
        "cv = 2\nmax_pairs = 0\ngaussian = ['visits']\ntitle = 'Pets'\nclass_names = {'ant': 'A'}"
    )
    result = shell.run_cell_magic("mixednb", "odd -t y", body)
    panel, rng = open_panel(result), random.Random(seed)
    initial_state = get_displayed_state(panel)
    for _ in range(2):
        for _ in range(10):
            apply_random_action(panel, rng)
        refit(panel)
        while panel.error_message:
            assert not shell.run_cell(panel.open_view("Copy as cell").text).success
            panel.header.undo_button.click()
            refit(panel)
        copied_result, displayed_summary = run_copied_cell(shell, panel), panel.session.summary
        pd.testing.assert_frame_equal(copied_result.leaderboard, displayed_summary.leaderboard)
        assert copied_result.options.get_non_defaults().keys() == {
            option.split(" =")[0] for option in get_displayed_options(panel)
        }
        assert (
            copied_result.to_html() == replace(copied_result, summary=displayed_summary).to_html()
        )
    while not panel.header.undo_button.disabled:
        panel.header.undo_button.click()
    assert get_displayed_state(panel) == initial_state
