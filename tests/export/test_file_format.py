import dataclasses
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nbmagic
from nbmagic.export import codecs, file_format
from nbmagic.preprocessing.schema import Schema

SAMPLES_DIRECTORY = Path(__file__).parent / "samples"
FORMAT_DOCUMENT = Path(__file__).parents[2] / "docs" / "model-file.md"


def predict_array_proba(model, rows):
    return model.fitted_model.predict_batch_proba(model.fitted_model.transform(rows))


@pytest.mark.parametrize(
    "path",
    sorted(SAMPLES_DIRECTORY.glob("v*/*.model.json")),
    ids=lambda x: f"{x.parent.name}/{x.stem}",
)
@pytest.mark.parametrize("is_reformatted", [False, True])
def test_released_file_predictions_are_unchanged(path, is_reformatted, tmp_path):
    fixture_data = json.loads(path.with_name("expected.json").read_text())
    if is_reformatted:  # As by jq, which writes 1.0 as 1 and -0.0 as -0.
        text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
        path = tmp_path / path.name
        path.write_text(re.sub(r"(?<=\d)\.0(?=,?\n)", "", text))
    rows, model = pd.DataFrame(fixture_data["rows"]), nbmagic.load(path)
    expected_proba, expected_labels = fixture_data["expected"][path.name.partition(".")[0]]
    if path.name.startswith("matrix"):
        rows = sparse.csr_matrix(rows[["calls", "visits"]])
    if expected_labels is not None:
        assert model.predict(rows).tolist() == expected_labels
    np.testing.assert_allclose(predict_array_proba(model, rows), expected_proba, rtol=0, atol=1e-12)


def test_samples_cover_all_kinds_and_keys(tmp_path):
    directory = SAMPLES_DIRECTORY / f"v{file_format.FORMAT_VERSION}"
    if not directory.exists():  # The samples of a format are committed when it is released.
        directory = tmp_path / directory.name
        runpy.run_path(str(SAMPLES_DIRECTORY / "make.py"))["write_samples"](directory)
    text = "".join(x.read_text() for x in directory.glob("*.model.json"))
    kinds = {
        *file_format.PARSERS,
        *file_format.FEATURES,
        *file_format.OUTCOMES,
        "amounts",
        "ranges",
    }
    kinds |= {*file_format.build_term_codecs([]), *file_format.build_head_codecs([])}
    assert {kind for kind in kinds if f'"kind":"{kind}"' not in text} == set()
    assert {
        key for x in list_dataclass_codecs() for key in x.keys if f'"{key}":' not in text
    } == set()


def list_dataclass_codecs():
    groups = [vars(file_format), file_format.PARSERS, file_format.FEATURES, file_format.OUTCOMES]
    groups += [file_format.build_term_codecs([]), file_format.build_head_codecs([])]
    groups += [{"model": file_format.build_model_codec(Schema(()))}]
    return [x for group in groups for x in group.values() if isinstance(x, codecs.DataclassCodec)]


def test_every_field_is_saved_or_explicitly_omitted():
    for codec in list_dataclass_codecs():
        known = {name for name, _ in codec.fields.values()} | set(codec.omitted_fields)
        assert known == {field.name for field in dataclasses.fields(codec.cls)}, codec.cls


def test_every_key_is_documented():
    keys = {key for codec in list_dataclass_codecs() for key in codec.keys}
    assert {
        key for key in keys if f"`{key}`" not in FORMAT_DOCUMENT.read_text(encoding="utf-8")
    } == set()
