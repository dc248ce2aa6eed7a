import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nbmagic
from nbmagic import MixedNB, NbmagicError


def save_and_load(model, tmp_path):
    return nbmagic.load(model.save(tmp_path / "model.json"))


def predict_array_proba(model, rows):
    return model.fitted_model.predict_batch_proba(model.fitted_model.transform(rows))


def assert_same_predictions(model, loaded, rows):
    np.testing.assert_allclose(loaded.predict_proba(rows), model.predict_proba(rows), atol=1e-12)
    pd.testing.assert_series_equal(loaded.predict(rows), model.predict(rows))


@pytest.fixture
def model_path(model, tmp_path):
    return model.save(tmp_path / "model.json")


@pytest.mark.slow
def test_round_trip_preserves_every_variant(comparison, new_rows, tmp_path):
    for variant, estimator in comparison.models.items():
        model = estimator.model_
        loaded = nbmagic.load(comparison.save(tmp_path / "model.json", variant))
        assert_same_predictions(model, loaded, new_rows)
        assert (
            loaded.save(tmp_path / "again.json").read_text()
            == (tmp_path / "model.json").read_text()
        )


@pytest.mark.slow
def test_round_trip_preserves_all_methods(model, new_rows, tmp_path):
    loaded = save_and_load(model, tmp_path)
    for method in ("explain", "rank", "check"):
        pd.testing.assert_frame_equal(
            getattr(loaded, method)(new_rows), getattr(model, method)(new_rows)
        )
    pd.testing.assert_frame_equal(loaded.terms(), model.terms())
    assert loaded.predict(new_rows, min_accuracy=0.8).equals(
        model.predict(new_rows, min_accuracy=0.8)
    )
    assert loaded.evaluate(new_rows).to_html() == model.evaluate(new_rows).to_html()
    assert loaded.to_sql("t") == model.to_sql("t")


def test_round_trip_preserves_text_and_count_models(rng, tmp_path):
    words = np.array(["late", "parcels", "great", "services", "refund", "the", "naïve", "not"])
    rows = pd.DataFrame({"note": [" ".join(rng.choice(words, 7)) for _ in range(80)]})
    y = rows["note"].str.contains("late")
    model = MixedNB("text").fit(rows, y).model_
    assert_same_predictions(model, save_and_load(model, tmp_path), rows)
    counts = sparse.csr_matrix(rng.poisson(1, (80, 5)))
    model = MixedNB("multinomial").fit(counts, y).model_
    loaded = save_and_load(model, tmp_path)
    assert (predict_array_proba(loaded, counts) == predict_array_proba(model, counts)).all()


def test_save_omits_raw_rows_and_excluded_columns(rng, tmp_path):
    salaries = rng.normal(50_000, 9_000, 60).round(2) + 0.001
    rows = pd.DataFrame({"salary": salaries, "ward": "Okonkwo", "secret": ["Zebra", "Yak"] * 30})
    rows["email"] = [f"person{x}@example.com" for x in range(60)]
    tags = [["common", f"rare{x}"] if x % 2 else ["usual"] for x in range(60)]
    result = nbmagic.compare(rows.assign(tags=tags), "tags", ignore=["secret"], top_labels=2, cv=2)
    text = result.save(tmp_path / "model.json", "gaussian").read_text()
    assert not [x for x in ("Okonkwo", "Zebra", "example.com", "rare1") if x in text]
    assert not [x for x in salaries if f"{x:.3f}"[:-2] in text]
    columns = json.loads(text)["model"]["columns"]
    assert min(columns[0]["features"][0]["grid"]["shares"]) * 60 > 4.9


def test_load_accepts_reformatted_strict_json(model_path, model, new_rows):
    document = json.loads(model_path.read_text(), parse_constant=pytest.fail)
    assert (document["format"], document["version"]) == ("nbmagic.model", 2)
    model_path.write_text(
        json.dumps(document, indent=2, sort_keys=True), "utf-8-sig", newline="\r\n"
    )
    assert_same_predictions(model, nbmagic.load(model_path), new_rows)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda x: x[: len(x) // 2], "truncated"),
        (lambda x: x[:-3], "truncated"),
        (lambda x: x[:9], "truncated"),
        (lambda x: "", "truncated"),
        (lambda x: x.replace('"Female"', '"Woman"'), "edited"),
        (lambda x: x.replace('"sha256"', '"sum"'), "edited"),
        (lambda x: x.replace('"version":2', '"version":"2"'), "edited"),
        (lambda x: x.replace('"version":2', '"version":3'), "newer nbmagic.*Upgrade"),
        (lambda x: '{"cells": []}', "not a model file"),
        (lambda x: "a,b\n1,2", "not a model file"),
    ],
)
def test_load_rejects_corrupted_file(model_path, corrupt, message):
    model_path.write_text(corrupt(model_path.read_text()))
    with pytest.raises(NbmagicError, match=f"model.json.*{message}"):
        nbmagic.load(model_path)


def test_load_rejects_edited_file_of_format_1(tmp_path):
    text = (Path(__file__).parent / "samples/v1/joint.model.json").read_text()
    (path := tmp_path / "model.json").write_text(text.replace("-999.0", "-998"))
    with pytest.raises(NbmagicError, match="edited"):
        nbmagic.load(path)


def test_load_rejects_malformed_model_with_valid_checksum(model_path):
    document = json.loads(model_path.read_text())
    document["model"]["heads"][0]["terms"][0]["kind"] = "os.system"
    body = json.loads(
        json.dumps(document["model"]), parse_int=float, parse_float=lambda x: float(x) or 0.0
    )
    text = json.dumps(body, separators=(",", ":"), sort_keys=True)
    model_path.write_text(
        json.dumps(document | {"sha256": hashlib.sha256(text.encode()).hexdigest()})
    )
    with pytest.raises(NbmagicError, match="not a valid model"):
        nbmagic.load(model_path)


@pytest.mark.parametrize("path", ["absent.json", ".", None])
def test_load_rejects_invalid_path(path):
    with pytest.raises(NbmagicError, match="model file"):
        nbmagic.load(path)


def test_failed_save_keeps_existing_file(model_path, comparison, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    original_bytes = model_path.read_bytes()
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(NbmagicError, match="No space left"):
        comparison.save(model_path, "joint")
    assert model_path.read_bytes() == original_bytes
    assert os.listdir(model_path.parent) == [model_path.name]


def test_save_does_not_overwrite_other_json(model, tmp_path):
    path = tmp_path / "customers.json"
    path.write_text('[{"tenure": 3}]')
    with pytest.raises(NbmagicError, match="is not a model"):
        model.save(path)
    assert path.read_text() == '[{"tenure": 3}]'


@pytest.mark.slow
def test_load_and_predict_skip_heavy_imports(model_path, new_rows):
    new_rows.to_csv(rows := model_path.with_name("rows.csv"))
    code = (
        "import sys, nbmagic, pandas\n"
        "nbmagic.load(sys.argv[1]).predict(pandas.read_csv(sys.argv[2]))\n"
        "print({'sklearn', 'matplotlib', 'IPython', 'sqlglot', 'jinja2'} & set(sys.modules))"
    )
    process = subprocess.run(
        [sys.executable, "-c", code, model_path, rows], capture_output=True, text=True
    )
    assert process.stdout.strip() == "set()", process.stderr


@pytest.mark.slow
def test_estimator_round_trips_through_skops(new_rows):
    import skops.io

    estimator = MixedNB(ignore=new_rows.columns[:2]).fit(
        new_rows, new_rows.pop("left").astype("category")
    )
    data = skops.io.dumps(estimator)
    assert skops.io.get_untrusted_types(data=data) == ["nbmagic.estimator.MixedNB"]
    loaded = skops.io.loads(data, trusted=["nbmagic.estimator.MixedNB"])
    assert (loaded.predict_proba(new_rows) == estimator.predict_proba(new_rows)).all()
    assert (loaded.predict(new_rows) == estimator.predict(new_rows)).all()
