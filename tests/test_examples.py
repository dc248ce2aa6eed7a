"""Run each example notebook in a temporary directory, in one kernel that is reset each time."""

import json
import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

pytestmark = pytest.mark.slow
EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "examples"
CELL_TIMEOUT_SECONDS = 600
# Removes every variable and the magic, so that an example fails if it relies on an earlier one.
RESET_CODE = """import os
os.chdir({directory!r})
get_ipython().extension_manager.loaded.discard("nbmagic")
for magics in get_ipython().magics_manager.magics.values():
    magics.pop("mixednb", None)
%reset -f"""


@pytest.fixture(scope="module")
def execute_cells(tmp_path_factory):
    """Return a function that executes a notebook's cells in the module's kernel."""
    client = NotebookClient(nbformat.v4.new_notebook(), timeout=CELL_TIMEOUT_SECONDS)

    def execute_cells(notebook):
        client.nb = notebook
        client.reset_execution_trackers()
        for index, cell in enumerate(notebook.cells):
            client.execute_cell(cell, index)

    with client.setup_kernel(env=os.environ | {"IPYTHONDIR": str(tmp_path_factory.mktemp("ip"))}):
        yield execute_cells


@pytest.fixture
def run_example(execute_cells, tmp_path):
    """Return a function that runs an example, and returns its text and an expression's value."""
    reset_cell = nbformat.v4.new_code_cell(RESET_CODE.format(directory=str(tmp_path)))
    execute_cells(nbformat.v4.new_notebook(cells=[reset_cell]))

    def run_example(name, expression):
        notebook = nbformat.read(EXAMPLES_DIRECTORY / f"{name}.ipynb", 4)
        probe_cell = nbformat.v4.new_code_cell(f"import json; print(json.dumps({expression}))")
        notebook.cells.append(probe_cell)
        execute_cells(notebook)
        outputs = [output for cell in notebook.cells[:-1] for output in cell.get("outputs", ())]
        stderr_texts = [output.text for output in outputs if output.get("name") == "stderr"]
        assert not [text for text in stderr_texts if re.search("Warning|Error", text)]
        texts = (output.get("text") or output.data.get("text/plain", "") for output in outputs)
        return "\n".join(texts), json.loads(probe_cell.outputs[0].text)

    return run_example


def test_every_example_has_a_test_and_no_stored_outputs():
    paths = sorted(EXAMPLES_DIRECTORY.glob("*.ipynb"))
    assert paths
    for path in paths:
        assert f"test_{path.stem}" in globals()
        notebook = nbformat.read(path, 4)
        nbformat.validate(notebook)
        assert notebook.metadata.kernelspec.name == "python3"
        assert "widgets" not in notebook.metadata
        assert not any(
            cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells
        )


@pytest.mark.usefixtures("run_example")
@pytest.mark.parametrize("source", ["result", "%mixednb --help"])
def test_reset_removes_variables_and_magic(execute_cells, source):
    sources = ["%load_ext nbmagic\nresult = 1", source, RESET_CODE.format(directory="."), source]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    with pytest.raises(CellExecutionError, match=r"not defined|not found"):
        execute_cells(notebook)
    assert notebook.cells[2].execution_count


def test_quickstart(run_example, tmp_path):
    text, accuracy = run_example("quickstart", "result.leaderboard.accuracy[result.best]")
    assert accuracy > 0.8
    assert "Comparison for 'price_range'" in text
    page = (tmp_path / "phones.html").read_text(encoding="utf-8")
    assert "Price bands of simulated phones" in page
    assert "flagship" in page


def test_churn(run_example):
    probe = "[*result.leaderboard.cost[[result.best, 'baseline']], calls.reason_1.iloc[0]]"
    _, (cost, constant, reason) = run_example("churn", probe)
    assert cost < 0.92 * constant
    assert re.fullmatch(r"(months|support_calls|contract|monthly_fee) is .+", reason)


def test_houses(run_example):
    probe = "[result.leaderboard.r2[result.best], result.findings.code[0], statuses]"
    _, (r2, first_finding, statuses) = run_example("houses", probe)
    assert 0.65 < r2 < 0.9
    assert (first_finding, statuses) == ("leak", ["stable", "degraded"])


def test_textbook(run_example):
    probe = "[by_hand['no'], at_19['no'], curves.predict_proba({'degrees': 19})['no'].item()]"
    _, (no_tennis, by_hand, predicted) = run_example("textbook", probe)
    assert no_tennis == pytest.approx(0.795, abs=5e-4)
    assert by_hand == pytest.approx(predicted)


def test_penguins(run_example):
    probe = "[by_body.leaderboard.accuracy[by_body.best], by_body.predict(bird).item()]"
    text, (accuracy, species) = run_example("penguins", probe)
    assert accuracy > 0.95
    assert species == "Gentoo"
    assert "the body alone" in text


def test_families(run_example):
    probe = "[{name: x.tolist() for name, x in said.items()}, [*chance_of_rain.values()]]"
    text, (predictions, rain) = run_example("families", probe)
    assert "6 of 150 wrong" in text
    assert "P(y = -1 | a = 2, b = S) = 0.64" in text
    assert predictions == {
        "multinomial": ["spam", "ham", "spam"],
        "bernoulli": ["spam", "ham", "ham"],
    }
    assert rain[0] < 0.001
    assert rain[2] > 0.55
    assert rain[-1] == pytest.approx(0.5, abs=0.01)


def test_books(run_example):
    probe = "[result.test_scores.f1[result.best], result.predict(book).item()]"
    text, (f1, genres) = run_example("books", probe)
    assert f1 > 0.75
    assert genres == ["Mystery", "Science Fiction"]
    assert re.search(r"Mystery +description +(detective|clue|murder)", text)


def test_large(run_example):
    pytest.importorskip("pyarrow")
    pytest.importorskip("dask.dataframe")
    probe = "[[x.summary.row_counts.n_train, x.leaderboard.accuracy.max()] for x in fits.values()]"
    text, (in_memory, from_files) = run_example("large", probe)
    assert in_memory[0] == from_files[0] == 1_000_000
    assert in_memory[1] > 0.85
    assert from_files[1] == pytest.approx(in_memory[1], abs=0.01)
    counts = re.findall(r"^[0-3] +(\d{6})$", text, re.M)
    assert sum(map(int, counts)) == 1_000_000


def test_production(run_example, tmp_path):
    probe = "float(abs(scored.churned - model.predict_proba(next_month).churned).max())"
    text, difference = run_example("production", probe)
    assert difference < 1e-6
    assert "cannot be parsed as numbers" in text
    assert "The model still holds" in text
    assert "nbm-status-banner nbm-status-no_skill" in (tmp_path / "next_month.html").read_text(
        encoding="utf-8"
    )


def test_credit(run_example):
    _, (status, winner) = run_example("credit", "[january_status, winner]")
    assert (status, winner) == ("degraded", "model")
