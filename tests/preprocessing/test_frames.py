import datetime as dt
import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB
from nbmagic.exceptions import NbmagicError
from nbmagic.preprocessing.frames import (
    MAX_COLUMNS,
    build_frame_from_objects,
    find_empty_rows,
    require_columns,
    to_pandas_frame,
)

TABLE = {
    "number": [1.5, None, 3.5, 4.5],
    "word": ["a", "b", None, "c"],
    "flag": [True, None, False, True],
    "day": [dt.date(2020, month, 5) for month in range(1, 5)],
    "tags": [["red"], ["red", "blue"], [], None],
}


def get_display_values(fit, frame):
    schema, feature_values = fit(frame)
    return [
        feature.to_display_values(values)
        for feature, values in zip(schema.features, feature_values, strict=True)
    ]


def test_to_pandas_frame_returns_pandas_input_unchanged():
    frame = pd.DataFrame(TABLE)
    assert to_pandas_frame(frame) is frame


@pytest.mark.parametrize("with_pyarrow", [True, False])
def test_polars_input_matches_pandas(fit_schema, monkeypatch, with_pyarrow):
    polars = pytest.importorskip("polars")

    def raise_import_error(_):
        raise ModuleNotFoundError("pyarrow")

    if not with_pyarrow:
        monkeypatch.setattr(polars.DataFrame, "to_pandas", raise_import_error)
    assert get_display_values(
        fit_schema, to_pandas_frame(polars.DataFrame(TABLE))
    ) == get_display_values(fit_schema, pd.DataFrame(TABLE))


def test_arrow_input_matches_pandas(fit_schema):
    table = pytest.importorskip("pyarrow").table(
        {name: values * 9 for name, values in TABLE.items()}
    )
    expected = get_display_values(fit_schema, pd.concat([pd.DataFrame(TABLE)] * 9))
    assert get_display_values(fit_schema, to_pandas_frame(table)) == expected
    assert get_display_values(fit_schema, table.to_pandas(types_mapper=pd.ArrowDtype)) == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("phones.csv", "not str.*read_csv"),
        (pd.Series([1]), "to_frame"),
        (pd.DataFrame([[1, 2, 3]], columns=["a", "b", "a"]), "called 'a'"),
        (pd.DataFrame(np.zeros((1, MAX_COLUMNS + 1))), "10,001 columns.*limit is 10,000"),
    ],
)
def test_to_pandas_frame_rejects_invalid_input(data, message):
    with pytest.raises(NbmagicError, match=message):
        to_pandas_frame(data)


def test_require_columns_suggests_closest_name():
    with pytest.raises(NbmagicError, match="Did you mean 'number'"):
        require_columns(pd.DataFrame(TABLE), ["word", "numbr"])


def test_find_empty_rows_matches_missing_and_whitespace():
    frame = pd.DataFrame({"a": ["x", " ", None, None], "b": [None, None, None, 2.0]}, index=[7] * 4)
    assert find_empty_rows(frame).tolist() == [False, True, True, False]


def test_import_skips_heavy_libraries_and_schema_inference():
    script = (
        "import sys, nbmagic.preprocessing.schema, nbmagic.preprocessing.target;"
        "print(*{'scipy', 'sklearn', 'matplotlib'} & set(sys.modules));"
        "print(*(name for name in sys.modules if 'schema_inference' in name))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


@pytest.mark.parametrize("library", ["polars", "arrow", "pandas_arrow"])
def test_ordered_dictionary_keeps_order(library):
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    sizes = ["small", "medium", "large"]
    values = [sizes[index] for index in np.random.default_rng(0).integers(3, size=60)]
    frame = pd.DataFrame(dict.fromkeys("xy", pd.Categorical(values, sizes, ordered=True)))
    frame["y"] = frame["y"].array[::-1]
    table = {
        "polars": pl.DataFrame(frame.to_dict("list"), dict.fromkeys("xy", pl.Enum(sizes))),
        "arrow": pa.table(frame),
        "pandas_arrow": pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    }[library]
    expected, actual = (
        MixedNB(monotone={"x": 1}).fit(rows, "y").model_.predict_proba(rows)
        for rows in (frame, table)
    )
    assert actual.columns.tolist() == sizes
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("method", ["predict", "check", "evaluate"])
@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_new_rows_read_with_wrong_separator_name_it(model, new_rows, separator, method):
    rows = pd.read_csv(io.StringIO(new_rows.drop(columns="extras").to_csv(sep=separator)))
    with pytest.raises(NbmagicError, match=re.escape(f"sep={separator!r}")):
        getattr(model, method)(rows)


def test_missing_value_does_not_round_long_code_in_other_row():
    frame = build_frame_from_objects([{"code": 2**60 + 1, "x": 0.5}, {"code": None}])
    assert frame["code"][0] == 2**60 + 1
    assert frame["x"].dtype == np.float64
