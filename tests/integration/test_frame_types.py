"""Column names, indexes, and frames from other libraries."""

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from nbmagic import MixedNB, NbmagicError, compare

pytestmark = pytest.mark.slow


def fit_predict_proba(frame, rows):
    return MixedNB("joint").fit(frame, "y").predict_proba(rows)


def test_columns_are_matched_by_name(mixed, clean_result):
    rows = mixed.iloc[:, ::-1].assign(extra=1)
    assert clean_result.predict_proba(rows).equals(clean_result.predict_proba(mixed))
    with pytest.raises(NbmagicError, match="'height' and 'town'"):
        clean_result.predict(mixed.drop(columns=["height", "town"]))


@pytest.mark.parametrize(
    "names",
    [
        list(range(9)),
        pd.MultiIndex.from_product([list("abc"), list("xyz")]),
        pd.Index(
            [("a", 1), ("a", 2), 1, "1", 2.5, "index", "row", "", ("y",)], tupleize_cols=False
        ),
    ],
)
@pytest.mark.parametrize(
    "index", [pd.Index(["a", "b"] * 120), pd.MultiIndex.from_product([range(120), [0, 1]])]
)
def test_compare_accepts_any_column_names_and_index(mixed, clean_result, names, index):
    frame = mixed.set_axis(names, axis=1).set_axis(index)
    original = frame.copy()
    result = compare(frame, names[-1], cv=2)
    assert frame.equals(original)
    assert result.columns.index.tolist() == list(names)[:-1]
    assert result.predict(frame).index.equals(index)
    proba = result.predict_proba(frame, "stacked")
    assert proba.index.equals(index)
    assert_allclose(proba, clean_result.predict_proba(mixed, "stacked"), atol=1e-9)
    assert set(result.explain(frame.head(2))["row"]) == set(index[:2])


def test_polars_frame_matches_pandas(mixed, clean_result):
    frame = pl.DataFrame(mixed.to_dict("list")).with_columns(pl.col("town").cast(pl.Categorical))
    result = compare(frame, "y", cv=2)
    pd.testing.assert_frame_equal(result.leaderboard, clean_result.leaderboard)
    assert result.predict(frame).tolist() == clean_result.predict(mixed).tolist()
    model = MixedNB().fit(frame.drop("y"), frame["y"])
    assert_allclose(model.predict_proba(frame), clean_result.predict_proba(mixed, "column_stacked"))


def test_arrow_tables_and_dtypes_match_pandas(mixed, clean_result):
    table = pytest.importorskip("pyarrow").table(mixed)
    for frame in (table, table.to_pandas(types_mapper=pd.ArrowDtype), mixed.convert_dtypes()):
        result = compare(frame, "y", cv=2)
        pd.testing.assert_frame_equal(result.leaderboard, clean_result.leaderboard)
        assert result.predict(frame).tolist() == clean_result.predict(mixed).tolist()
    model = MixedNB().fit(table.drop(["y"]), table["y"])
    assert_allclose(model.predict_proba(table), clean_result.predict_proba(mixed, "column_stacked"))


@pytest.mark.parametrize("kind", ["lazy", "duckdb", "int128", "dictionary", "arrow dtype"])
def test_other_table_types_match_pandas(mixed, kind):
    pa = pytest.importorskip("pyarrow")
    mixed.loc[3, "town"] = None
    table = pa.table(mixed)
    towns = table["town"].dictionary_encode().cast(pa.dictionary(pa.uint8(), pa.string()))
    dictionary_table = table.drop(["town"]).append_column("town", towns)
    converted = {
        "lazy": lambda: pl.from_pandas(mixed).lazy(),
        "duckdb": lambda: pytest.importorskip("duckdb").from_arrow(table),
        "int128": lambda: pl.from_pandas(mixed).cast({"visits": pl.Int128}),
        "dictionary": lambda: dictionary_table,
        "arrow dtype": lambda: dictionary_table.to_pandas(types_mapper=pd.ArrowDtype),
    }[kind]()
    assert_allclose(fit_predict_proba(converted, converted), fit_predict_proba(mixed, mixed))


def test_arrow_reader_error_suggests_read_all(mixed):
    reader = pytest.importorskip("pyarrow").table(mixed).to_reader()
    for call in (compare, MixedNB().fit):
        with pytest.raises(NbmagicError, match=r"read_all\(\)"):
            call(reader, "y")
    assert len(reader.read_all()) == len(mixed)


def test_polars_nullable_long_integers_stay_distinct():
    frame = pl.DataFrame({"x": [10**17 + 1, 10**17 + 2, None] * 9, "y": [0, 1, 1] * 9})
    assert MixedNB("bernoulli").fit(frame, "y").predict(frame[:2]).tolist() == [0, 1]


def test_dask_explanation_writes_to_parquet(mixed, tmp_path):
    frame = pytest.importorskip("dask.dataframe").from_pandas(mixed, npartitions=2)
    model = MixedNB("joint").fit(mixed, "y")
    model.explain(frame).to_parquet(tmp_path)
    saved = pd.read_parquet(tmp_path)
    assert_allclose(saved["contribution"], model.explain(mixed)["contribution"])
    assert {"Oslo", str(mixed["visits"][0])} <= set(saved["value"])
