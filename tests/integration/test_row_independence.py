"""Property test: a prediction is a function of one row and the model file."""

import datetime as dt
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import nbmagic

N_TRAINING_ROWS, N_NEW_ROWS, N_COLUMNS = 300, 40, 6
NEW_VALUE_RATE = 0.3
VARIANTS = ["joint", "column_stacked", "averaged"]
WORDS = ["good", "not", "bad", "very", "Café", "don't", "the", "running", "猫", "7", "slow", "late"]


class ColumnType(NamedTuple):
    format_value: object  # Maps an integer from 0 to 999 to a raw value.
    new_values: list  # Absent from the training rows, and possibly unparseable.
    is_sql_compatible: bool = True


def to_timestamp(number):
    return pd.Timestamp("2021-01-01") + pd.Timedelta(minutes=1_019 * number)


def make_date_formatter(date_format):
    return lambda number: to_timestamp(number).strftime(date_format)


NOON = pd.Timestamp("2021-06-01 12:00", tz="UTC")
COLUMN_TYPES = {
    "month_first": ColumnType(make_date_formatter("%m/%d/%Y"), ["25/10/2021", "02/11/2021"]),
    "day_first": ColumnType(make_date_formatter("%d.%m.%y"), ["10.25.21", "02.11.68", "31.02.21"]),
    "iso": ColumnType(make_date_formatter("%Y-%m-%d %H:%M"), ["2021-13-01 10:00", "unknown"]),
    "timestamp": ColumnType(to_timestamp, [pd.Timestamp("1999-12-31")]),
    "zoned": ColumnType(
        lambda x: to_timestamp(x).tz_localize("UTC").tz_convert("Europe/Paris"),
        [NOON, NOON.tz_convert("Asia/Tokyo"), "2021-06-01T12:00:00-07:00"],
        is_sql_compatible=False,
    ),
    "naive": ColumnType(
        lambda x: to_timestamp(x).to_pydatetime(),
        [NOON, NOON.tz_convert("Asia/Tokyo"), "25/10/2021", "01/02/2021", dt.date(2021, 3, 1)],
        is_sql_compatible=False,
    ),
    "time_of_day": ColumnType(lambda x: f"{x // 42:02}:{x % 12 + 1:02}:00", ["23:59:59"]),
    "duration": ColumnType(lambda x: f"{x // 60}h{x % 60}m".removeprefix("0h"), ["23h5m"]),
    "timedelta": ColumnType(
        lambda x: dt.timedelta(minutes=x), ["04:30:00", 0.5], is_sql_compatible=False
    ),
    "decimal_comma": ColumnType(lambda x: f"{x / 4:.2f}".replace(".", ","), ["1.234,50", "?"]),
    "grouped": ColumnType(lambda x: f"{x * 250:,} km".replace(",", "."), ["1.000.000 km"]),
    "units": ColumnType(lambda x: f"{x} kg " if x % 5 else f"{x * 2} lb", ["1000 kg", "n/a"]),
    "percent": ColumnType(
        lambda x: f"{x // 10}%" if x % 4 else x / 1000, [1, True, "1", "1%"], False
    ),
    "sentinel": ColumnType(lambda x: x / 7 if x % 9 else -999.0, [1e9, -998.0]),
    "count": ColumnType(lambda x: x // 150, [-1, 40]),
    "binary": ColumnType(lambda x: x // 500, [2]),
    "category": ColumnType(lambda x: ["red", "Köln", "NA", "b"][x // 250], [" RED", "new", "?"]),
    "boolean_text": ColumnType(
        lambda x: ["True", "False", "Maybe"][x // 334], [True, 1, 1.0, 0, False], False
    ),
    "long_code": ColumnType(lambda x: 2**60 + x // 200, [2**60 + 9], is_sql_compatible=False),
    "range": ColumnType(lambda x: ["18-24", "25-34", "35-49", "50+"][x // 250], ["unknown"]),
    "multi_select": ColumnType(
        lambda x: ", ".join(np.compress([x > 500, x % 2, x % 3 == 0], ["TV", "Fax", "Web"])),
        ["Web, TV", "Radio"],
    ),
    "text": ColumnType(
        lambda x: " ".join([WORDS[x // 84], *np.random.default_rng(x).choice(WORDS, 7), "not"]),
        ["", "good", "zebra", "“Not” good…", True, 1],
        is_sql_compatible=False,
    ),
}

pytestmark = pytest.mark.slow


def generate_frame(rng, column_names, n_rows, new_value_rate):
    """Return messy rows in which every column predicts y."""
    y, columns = rng.integers(2, size=n_rows), {}
    for name in column_names:
        column_type = COLUMN_TYPES[name]
        values = [
            *map(column_type.format_value, (rng.integers(850, size=n_rows) + 150 * y).tolist())
        ]
        for row_index in np.flatnonzero(rng.random(n_rows) < new_value_rate):
            values[row_index] = column_type.new_values[rng.integers(len(column_type.new_values))]
        for row_index in np.flatnonzero(rng.random(n_rows) < 0.05):
            values[row_index] = None
        columns[name] = pd.Series(values, dtype=object if name == "long_code" else None)
    return pd.DataFrame(columns), y


class Case(NamedTuple):
    model: nbmagic.Model
    rows: pd.DataFrame
    expected: np.ndarray  # The probabilities of each row when it is scored alone.

    def predict(self, rows):
        return self.model.predict_proba(rows, check=False)

    def assert_matches(self, proba, row_indices=slice(None)):
        np.testing.assert_allclose(np.asarray(proba, float), self.expected[row_indices], rtol=1e-5)


@pytest.fixture(scope="module", params=range(8))
def case(request):
    """Each seed takes the next types of a list that alternates with and without SQL support."""
    seed, rng = request.param, np.random.default_rng(request.param)
    names = [name for name, x in COLUMN_TYPES.items() if x.is_sql_compatible or seed % 2]
    column_names = np.roll(names, -N_COLUMNS * (seed // 2))[:N_COLUMNS].tolist()
    training_rows, y = generate_frame(rng, column_names, N_TRAINING_ROWS, new_value_rate=0)
    model = nbmagic.MixedNB(VARIANTS[seed % len(VARIANTS)]).fit(training_rows, y).model_
    rows, _ = generate_frame(rng, column_names, N_NEW_ROWS, NEW_VALUE_RATE)
    expected = np.vstack(
        [model.predict_proba(rows.iloc[[index]], check=False) for index in range(len(rows))]
    )
    assert len(np.unique(expected[:, 0].round(4))) > N_NEW_ROWS / 2
    return Case(model, rows, expected)


@pytest.mark.parametrize("batch_size", [2, 7, 17, 100, 20_000])
def test_batch_size_and_order_do_not_change_proba(case, batch_size):
    row_indices = np.random.default_rng(batch_size).integers(N_NEW_ROWS, size=batch_size)
    case.assert_matches(case.predict(case.rows.iloc[row_indices]), row_indices)


def test_dicts_match_frame(case):
    records = case.rows.to_dict("records")
    case.assert_matches(np.vstack([*map(case.predict, records)]))
    case.assert_matches(case.predict(records))
    case.assert_matches(case.predict(case.rows.to_dict("list")))


@pytest.mark.parametrize("n_partitions", [2, 7])
def test_dask_partitioning_does_not_change_proba(case, n_partitions):
    dask, dask_dataframe = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    # By default Dask replaces the values of object columns with their text.
    with dask.config.set({"dataframe.convert-string": False, "scheduler": "synchronous"}):
        case.assert_matches(
            case.predict(dask_dataframe.from_pandas(case.rows, n_partitions)).compute()
        )


def test_loaded_model_matches(case, tmp_path):
    case.model.save(path := tmp_path / "model.json", include_personal=True)
    case.assert_matches(nbmagic.load(path).predict_proba(case.rows, check=False))


@pytest.mark.parametrize("case", range(0, 8, 2), indirect=True)
def test_duckdb_matches(case):
    with pytest.importorskip("duckdb").connect(config={"threads": 1}) as connection:
        connection.register("new_rows", case.rows)
        result = connection.execute(case.model.to_sql("new_rows", "duckdb")).df()
    case.assert_matches(result.iloc[:, N_COLUMNS:-1])
