import json
import re

import ipywidgets as widgets
import pandas as pd
import pytest

import nbmagic
from nbmagic.formatting import format_percent
from nbmagic.notebook.panel.views.explain import list_misclassified_rows

pytestmark = pytest.mark.slow
FAST_OPTIONS = {"cv": 2, "max_pairs": 0}


def test_explain_view_discloses_no_pii_of_other_rows(open_panel, pets, get_widget_states):
    people = [f"{first} Okafor" for first in ("Maria", "James", "Priya", "Ahmed", "Susan", "Peter")]
    frame = pets.assign(agent=people * 20, town=pets.town.mask(pets.index == 9, "Tiny"))
    panel = open_panel(nbmagic.compare(frame, "y", keep=["id"], **FAST_OPTIONS))
    panel.open_view("Explain").row_input.value = "0"
    state = json.dumps(get_widget_states())
    assert [value for value in (*people, *pets.id, "Tiny") if value in state] == [
        people[0],
        pets.id[0],
    ]


def test_misclassified_rows_are_sorted_by_confidence(pets, pets_result):
    scored = pets_result.summary.cv_predictions
    proba = pd.DataFrame(scored.predictions["joint"].proba, scored.row_indices, ["ant", "bee"])
    misclassified = proba[proba.idxmax(axis=1) != pets.y[scored.row_indices]]
    row_indices = [row for _, row in list_misclassified_rows(pets_result.summary, "joint")]
    assert row_indices[:5] == misclassified.max(axis=1).nlargest(5).index.tolist()


def test_row_edit_updates_probabilities_without_mutating_frame(
    panel, pets_result, get_text, find_editor
):
    view, frame = panel.open_view("Explain"), panel.session.fit.rows
    view.variant_dropdown.value = "joint"
    view.misclassified_dropdown.index = 1
    row_index = int(view.row_input.value)
    row, before = frame.iloc[[row_index]].copy(), view.explanation_pane.value
    assert f"has the label {row.y.item()}" in get_text(view.description_pane)
    find_editor(panel, "height").value = "0.25"
    find_editor(panel, "colour").label = "(missing)"
    expected = pets_result.predict_proba(row.assign(height=0.25, colour=None), "joint")
    assert format_percent(expected.bee.item()) in get_text(view.explanation_pane)
    assert view.explanation_pane.value != before
    pd.testing.assert_frame_equal(frame.iloc[[row_index]], row)
    find_editor(panel, "height").value = "tall"
    assert panel.error_message == "'height' must be a number; got 'tall'."
    assert find_editor(panel, "height").value == "0.25"
    view.reset_button.click()
    assert view.explanation_pane.value == before
    view.row_input.value = "1000"
    assert panel.error_message == "Row must be an integer from 0 to 119; got '1000'."
    assert view.row_input.value == str(row_index)


def test_explain_view_explains_predicted_class(open_panel, pets, get_text):
    frame = pets.assign(width=pets.width.mask((pets.y == "bee") & (pets.index % 3 > 0)))
    result = nbmagic.compare(frame, "y", positive="bee", threshold=0.05, **FAST_OPTIONS)
    view = open_panel(result).open_view("Explain")
    view.variant_dropdown.value = "column_stacked"
    proba = result.predict_proba(frame, "column_stacked").bee
    view.row_input.value = str(proba.between(0.05, 0.5).idxmax())
    assert get_text(view.explanation_pane).startswith(
        "Predicted: bee The threshold for “bee” is 5%"
    )
    assert "for “bee” against “ant”" in get_text(view.explanation_pane)
    ant, bee = re.findall(r"background:(#\w+)", view.explanation_pane.value)[:2]
    bars = re.findall(
        r"(left|right):0;width:[\d.]+%;background:(#\w+)", view.explanation_pane.value
    )[2:]
    assert set(bars) == {("left", bee), ("right", ant)}
    view.row_input.value = str(frame.width.isna().idxmax())
    assert "width missing" in get_text(view.explanation_pane)


def test_widget_state_has_no_row_values_until_requested(
    open_panel, pets, get_widget_states, find_editor
):
    frame = pets.assign(height=pets.height + 0.000123, note="it was fine")
    frame.loc[0, "note"] = "a secret of row zero"
    frame["width"] = frame.width.astype(object).mask(frame.index == 7, "ask Zelda")
    secrets = [f"{frame.height[0]:.6f}", "secret", "has the label"]
    panel = open_panel(nbmagic.compare(frame, "y", text=["note"], **FAST_OPTIONS))

    def list_exposed_values():
        state = json.dumps(get_widget_states())
        return [secret for secret in secrets if secret in state]

    for name, _ in panel.tabs.options:
        panel.open_view(name)
    assert list_exposed_values() == []
    assert "Zelda" not in json.dumps(get_widget_states())
    view = panel.open_view("Explain")
    view.row_input.value = "0"
    assert list_exposed_values() == secrets
    assert isinstance(find_editor(panel, "note"), widgets.Textarea)
    view.hide_button.click()
    assert list_exposed_values() == []


@pytest.mark.parametrize(("is_timedelta", "expected"), [(True, "01:38:00"), (False, "1h 38m")])
def test_duration_is_shown_as_entered(
    open_panel, rng, get_text, find_editor, is_timedelta, expected
):
    minutes = pd.Series([98, *rng.integers(61, 300, 199)])
    durations = (
        pd.to_timedelta(minutes, "min")
        if is_timedelta
        else minutes.map(lambda x: f"{x // 60}h {x % 60}m")
    )
    frame = pd.DataFrame(
        {"wait": durations, "hours": minutes.sample(frac=1, random_state=0).array / 60}
    )
    frame.loc[0, "hours"], frame["y"] = 98 / 60, rng.normal(minutes, 60) > 180
    panel = open_panel(nbmagic.compare(frame, "y", cv=2, max_pairs=0))
    view = panel.open_view("Explain")
    view.variant_dropdown.value, view.row_input.value = "joint", "0"
    assert [find_editor(panel, name).value for name in ("wait", "hours")] == [expected, "1.633333"]
    assert f"wait {expected}" in get_text(view.explanation_pane)
    assert "Predicted: False" in get_text(view.explanation_pane)
    find_editor(panel, "wait").value = "4h 50m"
    assert "Predicted: True" in get_text(view.explanation_pane)
