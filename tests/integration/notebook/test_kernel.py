"""Tests of the magic in a real kernel."""

import json

import pytest

SETUP_CELL = "import nbmagic\nphones = nbmagic.datasets.make_phones(40)[['five_g', 'price_range']]"
FAST_CELL = '%%mixednb "phones.copy()" -t price_range\ncv = 2\nmax_pairs = 0\nalpha = 1'


def get_display_data(messages):
    return [
        message["content"]["data"] for message in messages if message["msg_type"] == "display_data"
    ]


@pytest.fixture
def load_table(kernel, real_table, tmp_path):
    def load(name):
        real_table(name).to_pickle(tmp_path / "table")
        kernel(f"import pandas as pd\ntable = pd.read_pickle({str(tmp_path / 'table')!r})")

    return load


def test_magic_matches_reference_accuracy_on_mobile_price(kernel, load_table):
    load_table("mobile_price")
    cell = '%%mixednb table -t price_range --as r\nmultinomial = ["fc", "pc", "sc_h", "sc_w"]'
    report, panel = get_display_data(kernel(cell))
    accuracy = kernel.evaluate("r.leaderboard.accuracy.to_dict()")
    assert [accuracy["gaussian"], accuracy["stacked"]] == pytest.approx([0.80, 0.80], abs=0.03)
    assert [accuracy["bernoulli"], accuracy["multinomial"]] == pytest.approx([0.25] * 2, abs=0.04)
    sentences = [
        sentence for sentence in report["text/html"].split(".") if "add little" in sentence
    ]
    assert any("bernoulli" in sentence and "multinomial" in sentence for sentence in sentences)
    assert "application/vnd.jupyter.widget-view+json" in panel


@pytest.mark.parametrize(
    ("table", "target", "min_accuracy"),
    [
        ("titanic", "Survived", 0.77),
        ("adult", "income", 0.85),
        ("mushroom", "type", 0.99),
        ("penguins", "species", 0.97),
    ],
)
def test_magic_with_empty_body_on_real_table(kernel, load_table, table, target, min_accuracy):
    load_table(table)
    messages = kernel(f"%%mixednb table --target {target} --as r")
    report, _ = get_display_data(messages)
    assert kernel.evaluate("r.leaderboard.accuracy[r.best]") > min_accuracy
    assert kernel.evaluate("r.best") in report["text/html"]
    kernel("from nbmagic.notebook import outputs")
    assert kernel.evaluate("outputs._live_outputs[-1].panel.error_message") == ""


def test_no_panel_flag_displays_only_report(kernel):
    kernel(SETUP_CELL)
    (report,) = get_display_data(kernel("%%mixednb phones -t price_range --no-panel"))
    assert set(report) == {"text/html", "text/plain"}


def test_repeated_execution_does_not_leak_objects(kernel):
    kernel(SETUP_CELL + "\nimport gc, ipywidgets, pandas")
    tracked_types = "(ipywidgets.Widget, pandas.DataFrame, nbmagic.Comparison)"
    count_expression = (
        "(gc.collect(), [sum(issubclass(type(x), kind) for x in gc.get_objects())"
        f" for kind in {tracked_types}])[1]"
    )
    for metadata in ({"cellId": "one"}, {}):
        counts = []
        for n_runs in (6, 3):  # IPython's _, __ and ___ retain the last three results.
            for _ in range(n_runs):
                kernel(FAST_CELL, **metadata)
            counts.append(kernel.evaluate(count_expression))
        assert all(
            0 < second_count <= first_count
            for first_count, second_count in zip(*counts, strict=True)
        ), counts


def test_previous_panel_closes_only_with_cell_id(kernel):
    def is_panel_closed_on_rerun(**metadata):
        cell = f"{FAST_CELL}\n# {metadata}"
        kernel(cell, **metadata)
        return any(message["msg_type"] == "comm_close" for message in kernel(cell, **metadata))

    kernel(SETUP_CELL)
    assert is_panel_closed_on_rerun(cellId="two")
    assert not is_panel_closed_on_rerun()


def test_unused_panel_saved_size_is_bounded(kernel):
    kernel("import nbmagic\nphones = nbmagic.datasets.make_phones(60)")
    sizes = []
    for cell in (FAST_CELL, FAST_CELL.replace(" -t", " --no-panel -t")):
        state, outputs = {}, []
        for message in kernel(cell):  # Collect state and outputs as nbclient does.
            content = message["content"]
            if message["msg_type"] in ("comm_open", "comm_msg"):
                state.setdefault(content["comm_id"], {}).update(content["data"].get("state", {}))
            elif message["msg_type"] == "display_data":
                outputs.append(content["data"])
        widgets = {name: {"state": widget_state} for name, widget_state in state.items()}
        notebook = {"metadata": {"widgets": {"kind": {"state": widgets}}}, "outputs": outputs}
        sizes.append(len(json.dumps(notebook, indent=1)))
    assert 10_000 < sizes[0] - sizes[1] < 45_000  # nbclient also adds a header per widget.


def test_interrupt_in_kernel_has_no_traceback(kernel):
    kernel(SETUP_CELL + "\ndef stop(): raise KeyboardInterrupt")
    reply = kernel.client.execute_interactive(FAST_CELL + "\nstop()", output_hook=lambda _: None)
    assert reply["content"]["traceback"] == ["Interrupted. Run the cell to start again."]
