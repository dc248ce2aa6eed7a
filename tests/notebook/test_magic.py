import pickle
import subprocess
import sys
import threading

import pandas as pd
import polars as pl
import pytest
from IPython.core.error import UsageError
from IPython.utils.capture import capture_output
from threadpoolctl import threadpool_limits

import nbmagic
from nbmagic import progress
from nbmagic.notebook.arguments import FLAGS, MagicArguments
from nbmagic.options import OPTION_DESCRIPTIONS
from nbmagic.report import is_inline_report

pytestmark = pytest.mark.slow
FAST_BODY = "cv = 2\nmax_pairs = 0\n"


def test_magic_with_empty_body_matches_compare(shell, capsys):
    execution = shell.run_cell("%%mixednb pets --target y --as result")
    assert execution.result is shell.user_ns["result"]
    assert execution.result.summary.frame_name == "pets"
    expected = nbmagic.compare(shell.user_ns["pets"], "y")
    pd.testing.assert_frame_equal(execution.result.leaderboard, expected.leaderboard)
    output = capsys.readouterr().out
    assert repr(expected) in output
    assert "<" not in output


@pytest.mark.parametrize(
    ("cell", "is_rejected"),
    [
        ("%mixednb pets -t y --as result\nignore = ['town']", True),
        ("import os\n%mixednb pets -t y --as result\n\n# Faster\n_n = 2\ncv = _n", True),
        ("cv = 2\n%mixednb pets -t y --as result\ntest = pets[:5]\nresult.predict(test)", False),
    ],
)
def test_line_magic_rejects_unused_options_below_it(shell, capsys, cell, is_rejected):
    assert shell.run_cell(cell).success is not is_rejected
    assert ("Write %%mixednb" in capsys.readouterr().err) is is_rejected
    assert ("result" in shell.user_ns) is not is_rejected


def test_magic_body_sets_max_bins_and_bins(shell):
    edge = round(shell.user_ns["pets"]["height"].median())
    body = f"cv = 2\nmax_bins = 2\nbins = {{'height': [{edge}]}}"
    result = shell.run_cell(f"%%mixednb pets -t y\n{body}").result
    numeric_bins = result.terms().dropna(subset="lower").drop_duplicates(["term", "lower"])
    assert numeric_bins.query("term == 'height'")["upper"].tolist() == [edge, float("inf")]
    assert numeric_bins["term"].value_counts().max() == 2


def test_line_magic_reads_local_variables(shell):
    shell.run_cell("def f(mine):\n    found = %mixednb mine -t y\n    return found").raise_error()
    assert shell.user_ns["f"](shell.user_ns["pets"].head(40)).summary.row_counts.n_input == 40


def test_magic_evaluates_frame_without_variable_expansion(shell):
    shell.user_ns.update(USD="oops", odd=shell.user_ns["pets"].rename(columns={"y": "it's $USD"}))
    result = shell.run_cell(
        f"""%%mixednb "odd[odd.width > 7]" -t "it's $USD"\n{FAST_BODY}"""
    ).result
    assert result.summary.target == "it's $USD"
    assert result.summary.row_counts.n_input == (shell.user_ns["odd"].width > 7).sum()


def test_magic_accepts_integer_target_name(shell):
    shell.user_ns["bare"] = shell.user_ns["pets"].set_axis(range(9), axis=1)
    assert shell.run_cell_magic("mixednb", "bare -t 8", FAST_BODY).summary.target == 8
    assert MagicArguments.parse("df -t 8").resolve_target([8, "8"]) == "8"


@pytest.mark.parametrize(
    ("line", "body"), [("pets -t flag member", ""), ("pets", "target = ['flag', 'member']")]
)
def test_magic_accepts_indicator_column_targets(shell, line, body):
    result = shell.run_cell_magic("mixednb", line, FAST_BODY + body)
    assert list(result.predict_proba(shell.user_ns["pets"]).columns) == ["flag", "member"]


def test_magic_accepts_polars_frame(shell):
    shell.user_ns["other"] = pl.DataFrame(shell.user_ns["pets"].to_dict("list"))
    assert shell.run_cell_magic("mixednb", "other -t y", FAST_BODY).summary.row_counts.n_input == 80


@pytest.mark.parametrize(
    ("line", "body", "message"),
    [
        ("", "", "Missing argument FRAME, such as pets"),
        ("pest -t y", "", "no frame 'pest'. Did you mean 'pets'"),
        ("pets.y -t y", "", "not Series"),
        ("pets.haed() -t y", "", "In the frame pets.haed(): AttributeError"),
        ("pets -t color", "", "Did you mean 'colour'"),
        ("pets --tagret y", "", "Did you mean '--target'"),
        ("pets y", "", "Unexpected arguments: 'y'"),
        ("pets -t", "", "expected at least one argument"),
        ('pets -t "y', "", "Unterminated quote"),
        ("pets", "", "--target is required"),
        ("pets -t y --as 1st", "", "must be a valid variable name"),
        ("pets -t y --as pets", "", "would overwrite a data frame"),
        ("pets -t y --export no/such/r.html", "", "its directory does not exist"),
        ("pets -t y --save no/such/m.json", "alpha = -1", "its directory does not exist"),
        ("pets -t y --export .", "", "is a directory"),
        ("pets -t y", "target = 'y'", "both by --target and in the cell body"),
        ("pets -t y", "alhpa = 1", "Did you mean 'alpha'"),
        ("pets -t y", "drop = ['town']", "Did you mean 'ignore'"),
        ("pets -t y", "folds = 3", "Did you mean 'cv'"),
        ("pets -t y", "seed = 1", "Did you mean 'random_state'"),
        ("pets -t y", "interactions = 0", "Did you mean 'max_pairs'"),
        ("pets -t y", "class_weight = 'balanced'", "Did you mean 'balance'"),
        ("pets -t y", "Drop_Columns = ['town']", "Did you mean 'ignore'"),
        ("pets -t y", "loops = 3", "Choose from"),
        ("pets -t y", "alpha = -1", "alpha must be a number >= 0"),
        ("pets -t y", "ignore = ['twon']", "Did you mean 'town'"),
        ("pets -t y", "cv = 2\nignore = [town]", "line 2: There is no variable 'town'"),
        ("pets -t y", "cv = 2\nignore = [", "line 2: Invalid Python syntax"),
        ("pets -t y", "alpha = 1 / 0", "line 1: ZeroDivisionError"),
        (
            "pets -t y",
            'ignore: ["town"]',
            "line 1: The statement has no effect. Write: ignore = ['town']",
        ),
        (
            "pets -t y",
            "if True:\n    cv == 3",
            "line 2: The statement has no effect. Write: cv = 3",
        ),
        ("pets -t y", "balance", "Write: balance = True"),
        ("pets -t y", "cv <- 3", "Write: cv = 3"),
        ("pets -t y", "{'cv': 3}", "Write: cv = 3"),
        ("pets -t y", "ignore ['town']", "Write: ignore = ['town']"),
        ("pets -t y", '"cv": 3,', "Write: cv = 3"),
        ("pets -t y", "--cv 3", "Write: cv = 3"),
        ("pets -t y", "ignore('town')", "Write: ignore = ..."),
        ("pets -t y", "balance = true", "the Python constant is True."),
        ("pets -t y", "language = NULL", "the Python constant is None."),
        ("pets -t y", "metric = accuracy", 'must be quoted: "accuracy"'),
        ("pets", "taget = 'y'", "Did you mean 'target'"),
        ("pets", "taget = y", "Did you mean 'target'"),
        ("pets -t y", "export = 'r.html'", "write --export on the %%mixednb line"),
        ("pets -t y --ignore town flag --as r", "", 'write: ignore = ["town", "flag"]'),
        ("pets --test-size=0.2 -t y", "", "write: test_size = 0.2"),
        ("pets -t y --balance", "", "write: balance = True"),
        ("pets -t y metric=f1", "", 'write: metric = "f1"'),
        ("pets target=y", "", "--target y"),
        ("pets.csv -t y", "", "df = pd.read_csv('pets.csv')"),
        ('"my data/2024.csv.gz" -t y', "", "df = pd.read_csv('my data/2024.csv.gz')"),
        ("~/Sales.XLSX -t y", "", "df = pd.read_excel('~/Sales.XLSX')"),
        ("str('a.parquet') -t y", "", "df = pd.read_parquet('a.parquet')"),
    ],
)
def test_invalid_input_raises_one_line_usage_error(shell, capsys, line, body, message):
    error = shell.run_cell(f"%%mixednb {line}\n{body}").error_in_exec
    output = capsys.readouterr()
    assert type(error) is UsageError
    assert message in output.err
    assert (output.out + output.err).count("\n") == 1


def test_export_flag_writes_report(shell, tmp_path):
    path = tmp_path / "my report.html"
    shell.run_cell_magic(
        "mixednb", f'pets -t y --export "{path}"', FAST_BODY + "title = 'Pet shop'"
    )
    assert "Pet shop" in path.read_text(encoding="utf-8")


def test_save_flag_writes_model(shell, tmp_path):
    path, pets = tmp_path / "pets.json", shell.user_ns["pets"]
    result = shell.run_cell_magic("mixednb", f'pets -t y --save "{path}"', FAST_BODY)
    pd.testing.assert_series_equal(nbmagic.load(path).predict(pets), result.predict(pets))


def test_interrupt_preserves_variable_and_file(shell, tmp_path):
    def raise_interrupt(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    path = tmp_path / "report.html"
    path.write_text("old")
    shell.user_ns["result"] = "old"
    with progress.send_progress_to(raise_interrupt), pytest.raises(KeyboardInterrupt):
        shell.run_cell_magic("mixednb", f'pets -t y --as result --export "{path}"', FAST_BODY)
    assert (shell.user_ns["result"], path.read_text()) == ("old", "old")
    assert list(tmp_path.iterdir()) == [path]


def test_interrupt_has_no_traceback(shell, capsys):
    def raise_interrupt(fraction):
        raise KeyboardInterrupt

    with progress.send_progress_to(raise_interrupt):
        assert not shell.run_cell("%%mixednb pets -t y").success
    assert "".join(capsys.readouterr()).strip() == "Interrupted. Run the cell to start again."


@pytest.mark.parametrize("leading_comments", ["# the model\n", "#| echo: false\n\n  # more\n"])
def test_magic_allows_leading_comments(shell, capsys, leading_comments):
    shell.run_cell(f"{leading_comments}%%mixednb --help").raise_error()
    assert "--target" in capsys.readouterr().out
    shell.run_cell(f"{leading_comments}%%mixednb pets -t y\ncv = 2\nalpha = 1 / 0")
    assert "In the body, line 2" in capsys.readouterr().err


def test_magic_rejects_leading_code(shell, capsys):
    shell.run_cell("x = 1\n%%mixednb pets -t y")
    assert "must start its cell" in capsys.readouterr().err


def test_magic_without_threads_or_parent_request(shell, monkeypatch):
    """Simulate JupyterLite, which has no threads and no parent request."""

    def raise_thread_error(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(shell, "kernel", None, raising=False)
    monkeypatch.setattr(threading.Thread, "start", raise_thread_error)
    with threadpool_limits(2), capture_output() as captured:
        shell.run_cell(f"%%mixednb pets -t y\n{FAST_BODY}").raise_error()
    report, panel = (output.data for output in captured.outputs)
    assert "column_stacked" in report["text/html"]
    assert "The nbmagic panel" in panel["text/plain"]


def test_repr_html_returns_report(pets_result):
    assert is_inline_report(pets_result._repr_html_())
    assert pickle.loads(pickle.dumps(pets_result))._repr_html_() == pets_result._repr_html_()


def test_help_lists_all_flags_and_options(shell, capsys):
    shell.run_cell("%mixednb --help").raise_error()
    output = capsys.readouterr().out
    assert all(f"  {name} " in output for name in [*FLAGS, *OPTION_DESCRIPTIONS])


def test_reload_extension_is_idempotent(shell):
    before = list(shell.input_transformers_cleanup), list(shell.Completer.custom_matchers)
    shell.run_line_magic("reload_ext", "nbmagic")
    assert (shell.input_transformers_cleanup, shell.Completer.custom_matchers) == before


def test_load_extension_defers_slow_imports(tmp_path):
    code = (
        "import sys, IPython\n"
        "shell = IPython.InteractiveShell.instance(ipython_dir='.')\n"
        "shell.run_line_magic('load_ext', 'nbmagic')\n"
        "print('mixednb' in shell.magics_manager.magics['cell'],"
        " {'sklearn', 'matplotlib', 'pandas', 'ipywidgets'} & set(sys.modules))"
    )
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.stdout.strip() == "True set()", process.stderr
