import base64
import re

import pandas as pd
import pytest

import nbmagic

pytestmark = pytest.mark.slow


def test_save_requires_overwrite_confirmation(panel, tmp_path):
    view, path = panel.open_view("Export"), tmp_path / "pets.html"
    path.write_text("old")
    (
        view.title_input.value,
        view.class_name_inputs.widgets_by_key[0].value,
        view.report_path_input.value,
    ) = "Pet shop", "Emmets", str(path)
    assert panel.session.state.pending_edits == []
    view.save_report_button.click()
    view.cancel_button.click()
    view.overwrite_button.click()
    assert path.read_text() == "old"
    view.save_report_button.click()
    view.overwrite_button.click()
    page = path.read_text(encoding="utf-8")
    assert "Pet shop" in page
    assert "Emmets" in page
    view.report_path_input.value = str(tmp_path / "no" / "pets.html")
    view.save_report_button.click()
    assert "directory does not exist" in panel.error_message
    assert view.result_pane.value == ""


def test_saved_model_matches_displayed_fit(panel, pets, tmp_path, get_text, find_column_row, refit):
    find_column_row(panel, "height")[1].value = "ignore"
    refit(panel)
    view, path = panel.open_view("Export"), tmp_path / "pets.json"
    view.model_path_input.value = str(path)
    view.save_model_button.click()
    expected_proba = nbmagic.Model(panel.session.summary.get_model()).predict_proba(pets)
    pd.testing.assert_frame_equal(nbmagic.load(path).predict_proba(pets), expected_proba)
    view.save_model_button.click()
    assert "already exists" in get_text(view.confirmation_box.children[0])


def test_download_link_clears_when_report_changes(panel, pets_result):
    view = panel.open_view("Export")
    view.download_button.click()
    page = base64.b64decode(re.search(r'base64,([^"]*)', view.result_pane.value)[1]).decode()
    assert page == pets_result.to_html()
    view.title_input.value = "Another"
    assert view.result_pane.value == ""


def test_column_switches_set_hide_and_reveal(open_panel, rng):
    y = rng.random(200) < 0.5
    is_flipped = y ^ (rng.random((2, 200)) < 0.2)
    frame = pd.DataFrame({"y": y, "x": rng.normal(y)})
    frame["plan"] = pd.Series(is_flipped[0]).map({True: "platinum", False: "starter"})
    frame["seller"] = pd.Series(is_flipped[1]).map({True: "Maria Okafor", False: "Wei Zhang"})
    panel = open_panel(nbmagic.compare(frame, "y", cv=2))
    rows = panel.open_view("Export").column_rows.widgets_by_key
    switches = {name: row.children[1] for name, row in rows.items()}
    assert [name for name, switch in switches.items() if not switch.value] == ["seller"]
    for name in ("plan", "seller"):
        switches[name].value = not switches[name].value
        panel.wait()
    options = panel.session.summary.options
    assert (options.hide, options.reveal) == (("plan",), ("seller",))
    switches["seller"].value = False
    panel.wait()
    assert set(panel.session.summary.disclosure.hidden_columns) == {"plan", "seller"}


def test_report_is_not_saved_while_hide_is_pending(panel, tmp_path):
    view = panel.open_view("Export")
    view.report_path_input.value = str(tmp_path / "pets.html")
    panel.session.edit(panel.session.run_config.set_membership("hide", "height", True))
    view.save_report_button.click()
    assert "Refit first" in panel.error_message
    assert not (tmp_path / "pets.html").exists()


def test_display_options_and_one_page_export_match_compare(panel, pets, tmp_path):
    view, path = panel.open_view("Export"), tmp_path / "page.html"
    view.notes_input.value, view.language_dropdown.value = "For <the> board", "de"
    view.column_rows.widgets_by_key["height"].children[0].value = "Höhe"
    view.pages_dropdown.label, view.report_path_input.value = "one-page summary", str(path)
    view.save_report_button.click()
    assert panel.session.state.pending_edits == []
    options = {
        "notes": "For <the> board",
        "report_language": "de",
        "column_names": {"height": "Höhe"},
    }
    expected = nbmagic.compare(pets, "y", cv=2, max_pairs=0, **options).to_html(
        sections=["summary"]
    )
    assert path.read_text(encoding="utf-8") == expected
    view.download_button.click()
    assert base64.b64encode(expected.encode()).decode() in view.result_pane.value
