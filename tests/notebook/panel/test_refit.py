import threading
from dataclasses import replace

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def fit_gate(panel):
    """An event that blocks the panel's fits until set. `finished` records the completed fits."""
    event, source = threading.Event(), panel.session.source
    event.finished = []

    def wait_and_fit(target, options):
        event.wait()
        result = source.refit(target, options)
        event.finished.append(options.ignore)
        return result

    panel.session.source = replace(source, refit=wait_and_fit)
    yield event
    event.set()


def test_refit_error_persists_until_options_change(
    panel, pets_result, get_text, find_column_row, refit
):
    family = find_column_row(panel, "town")[1]
    family.value = "bernoulli"
    refit(panel)
    panel.open_view("Compare")
    assert "'town' is listed under bernoulli" in get_text(panel.header.error_pane)
    assert panel.session.summary is pets_result.summary
    panel.header.undo_button.click()
    assert panel.error_message == ""


def test_canceled_refit_preserves_state(panel, pets_result, fit_gate, get_text, find_column_row):
    find_column_row(panel, "town")[1].value = "ignore"
    panel.header.refit_button.click()
    assert "Fitting" in get_text(panel.header.status_pane)
    panel.header.stop_button.click()
    fit_gate.set()
    panel.wait()
    assert not fit_gate.finished
    assert "was stopped" in panel.error_message
    assert (panel.session.summary, panel.session.state.pending_edits) == (
        pets_result.summary,
        ["ignore"],
    )


def test_new_refit_cancels_running_refit(panel, fit_gate, find_column_row):
    for name in ("town", "colour"):
        find_column_row(panel, name)[1].value = "ignore"
        panel.header.refit_button.click()
        panel.header.refit_button.click()
    fit_gate.set()
    panel.wait()
    assert fit_gate.finished == [("town", "colour")]
    assert (panel.error_message, panel.session.state.pending_edits) == ("", [])


def test_refit_without_threads(panel, monkeypatch, iter_visible_widgets, find_column_row):
    def raise_thread_error(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", raise_thread_error)
    find_column_row(panel, "town")[1].value = "ignore"
    panel.header.refit_button.click()
    assert panel.session.summary.columns.family["town"] == "ignore"
    assert panel.header.stop_button not in iter_visible_widgets(panel)


def test_refit_on_dask_frame(shell, open_panel, find_column_row, refit):
    dd = pytest.importorskip("dask.dataframe")
    shell.user_ns["parts"] = dd.from_pandas(shell.user_ns["pets"], npartitions=2)
    panel = open_panel(shell.run_cell_magic("mixednb", "parts -t y", "cv = 2\nmax_pairs = 0"))
    find_column_row(panel, "town")[1].value = "ignore"
    refit(panel)
    panel.open_view("Explain").misclassified_dropdown.index = 1
    assert panel.error_message == ""
    assert panel.session.summary.columns.family["town"] == "ignore"
