import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from nbmagic import Comparison, MixedNB, Model, NbmagicError, compare
from nbmagic.options import OPTION_DESCRIPTIONS

pytestmark = pytest.mark.slow


@pytest.fixture
def sensitive_frame(mixed):
    return mixed.assign(
        id=[f"PATIENT-{n}" for n in range(len(mixed))],
        answer="SECRET " + mixed["y"],
        unwanted="HIDDEN " + mixed["town"],
    )


def test_comparison_is_isolated_from_input_mutation(mixed):
    test = mixed.head(50).assign(height=0.5)
    result = compare(mixed, "y", cv=2, test=test)
    html, leaderboard = result.to_html(), result.leaderboard
    for frame in (mixed, test):
        frame.loc[:, "height"] = 0.0
        frame.iloc[::2, -1] = "ant"
    assert result.to_html() == html
    refitted, _ = result._build_panel_source().refit("y", result.options)
    assert refitted.leaderboard.equals(leaderboard)
    assert refitted.test_scores.equals(result.test_scores)


def test_comparison_is_isolated_from_output_mutation(mixed):
    result = compare(mixed, "y", cv=2, class_names={"ant": "Ants"}, family_weights={"gaussian": 1})
    html, y_pred = result.to_html(), result.predict(mixed)
    model = result.models[result.best]
    model.classes_[:] = "eel"
    model.family_weights.clear()
    result.options.class_names.clear()
    assert result.predict(mixed).equals(y_pred)
    assert result.models[result.best].predict(mixed).tolist() == y_pred.tolist()
    assert result.to_html() == html


def test_pickle_omits_rows_and_excluded_values(sensitive_frame):
    frame = sensitive_frame.set_axis(sensitive_frame["id"].rename(None))
    result = compare(frame, "y", cv=2, ignore=["unwanted"], test=frame.head(20))
    pickled = pickle.dumps(result)
    for secret in (b"PATIENT", b"SECRET", b"HIDDEN"):
        assert secret not in pickled
    heights = frame["height"].to_numpy()
    assert not any(heights[start : start + 3].tobytes() in pickled for start in range(0, 237, 3))
    restored = pickle.loads(pickled)
    assert restored.to_html() == result.to_html()
    assert restored.predict_proba(frame).equals(result.predict_proba(frame))
    with pytest.raises(NbmagicError, match="requires the training data"):
        restored.panel()


@pytest.mark.parametrize("variant", ["joint", "column_stacked"])
def test_cloned_estimator_refits_same_model(sensitive_frame, variant):
    frame = sensitive_frame.assign(serial=np.arange(240), day=20240101 + np.arange(240) % 28)
    model = compare(frame, "y", cv=2, keep=["serial"], ignore=["unwanted"]).models[variant]
    assert (model.families_["answer"], model.families_["serial"]) == ("ignore", "gaussian")
    labels = frame.pop("y")
    for rows in (frame, frame.drop(columns=["answer", "unwanted"])):
        refitted = clone(model).fit(rows, labels)
        assert refitted.families_.items() <= model.families_.items()
        assert_allclose(refitted.predict_proba(rows), model.predict_proba(rows), atol=1e-9)


def test_compare_docstring_describes_every_option():
    assert list(inspect.signature(compare).parameters) == ["frame", "target", *OPTION_DESCRIPTIONS]
    for name, description in OPTION_DESCRIPTIONS.items():
        assert f"\n{name} : default" in compare.__doc__
        assert description in compare.__doc__


@pytest.mark.parametrize("public_class", [Comparison, MixedNB, Model])
def test_public_methods_have_numpydoc_docstrings(public_class):
    members = inspect.getmembers(public_class, inspect.isfunction)
    methods = [method for name, method in members if name[0] != "_"]
    assert all(method.__doc__ for method in methods if method.__module__.startswith("nbmagic"))
    for name in ("predict", "predict_proba", "explain"):
        assert {"Parameters", "Returns"} <= set(getattr(public_class, name).__doc__.split())


def test_mypy_checks_compare_options(tmp_path, pytestconfig):
    pytest.importorskip("mypy")
    call = "nbmagic.compare(None, target='y', {})\n".format
    code = "import nbmagic\n" + call("ignore=['id'], alpha=1") + call("alpah=1") + call("balance=3")
    arguments = ["--follow-imports=silent", "--no-site-packages", f"--cache-dir={tmp_path}"]
    process = subprocess.run(
        [sys.executable, "-m", "mypy", *arguments, "--config-file=", "-c", code],
        capture_output=True,
        text=True,
        cwd=pytestconfig.rootpath,
    )
    assert [line.split(":")[1] for line in process.stdout.splitlines() if "error:" in line] == [
        "3",
        "4",
    ]
    assert 'did you mean "alpha"' in process.stdout


def test_comparison_extends_every_model_method_with_variant():
    names = [name for name, _ in inspect.getmembers(Model, inspect.isfunction) if name[0] != "_"]
    assert "predict" in names
    for name in names:
        method, model_method = getattr(Comparison, name), getattr(Model, name)
        expected_parameters = {*inspect.signature(model_method).parameters, "variant"}
        assert set(inspect.signature(method).parameters) == expected_parameters
        assert set(inspect.getdoc(model_method).splitlines()) < set(method.__doc__.splitlines())
        assert "\nvariant : " in method.__doc__


def test_baseline_is_exported_only_by_name(rng, tmp_path):
    frame = pd.DataFrame({"x": rng.normal(size=100), "y": rng.integers(2, size=100)})
    result, path = compare(frame, "y", cv=2), tmp_path / "model.json"
    assert result.best == "baseline"
    for export in (result.save, result.to_sql):
        with pytest.raises(NbmagicError, match='variant="baseline"'):
            export(str(path))
    assert not path.exists()
    assert result.save(path, "baseline").exists()
    assert "SELECT" in result.to_sql("rows", variant="baseline")
