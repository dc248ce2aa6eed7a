import datetime as dt
import os
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlglot
from sqlglot import exp

from nbmagic import MixedNB, NbmagicError, load
from nbmagic.export.sql import dialects

ENGINES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "engines.py"))
# benchmarks/spark.py sets the variable.
ENGINE_NAMES = os.environ.get("NBMAGIC_SQL_ENGINES", "duckdb sqlite postgres mysql").split()
DIALECTS = [*dialects.DIALECTS]
INJECTION_STRINGS = [
    "x'); DROP TABLE t; --",
    'say "hi"',
    "back\\",
    "100%s ?",
    "a */ b /*",
    "$$ {x} :y",
    "x",
]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=ENGINE_NAMES)
def engine(request):
    """The dialect name, and a function that runs SQL on a frame."""
    name = request.param
    if name in ("duckdb", "sqlite"):
        yield name, ENGINES[f"query_{name}"]
        return
    if name == "postgres" and not ENGINES["find_postgres_binaries"]():
        pytest.skip("no PostgreSQL server in /usr/lib/postgresql; install Debian's postgresql")
    if name == "mysql" and not ENGINES["find_mariadb_server"]():
        pytest.skip("no MariaDB server in /usr/sbin; install Debian's mariadb-server")
    with ENGINES[f"start_{name}"]() as run:
        yield name, run


def score_with_sql(model, rows, engine, table="t"):
    dialect, run = engine
    return run(rows, table, model.to_sql(table, dialect))


def assert_sql_matches_model(model, rows, engine, table="t"):
    result, proba = (
        score_with_sql(model, rows, engine, table),
        model.predict_proba(rows, check=False),
    )
    assert result.columns.tolist() == [*rows.columns, *map(str, proba.columns), "prediction"]
    np.testing.assert_allclose(result.iloc[:, rows.shape[1] : -1].astype(float), proba, atol=1e-6)
    y_pred = model.predict(rows, check=False)
    y_pred = y_pred.map(", ".join) if model.fitted_model.outcome.is_multilabel else y_pred
    assert result["prediction"].tolist() == y_pred.tolist()


def fit_model(rows, y, variant="joint", **options):
    return MixedNB(variant, **options).fit(rows, y).model_


@pytest.mark.parametrize("variant", ["baseline", "joint", "weighted", "stacked", "column_stacked"])
def test_sql_matches_model(comparison, new_rows, engine, variant):
    assert_sql_matches_model(comparison.models[variant].model_, new_rows.head(60), engine)


def test_sql_matches_interactions(rng, engine):
    rows = pd.DataFrame({"a": rng.normal(size=600), "b": rng.choice(list("pqr"), 600)})
    model = fit_model(rows, (rows["a"] > 0) ^ (rows["b"] == "p"), "column_stacked")
    assert "a × b" in set(model.terms()["term"]) or "b × a" in set(model.terms()["term"])
    assert_sql_matches_model(
        model, rows.mask(rng.random(rows.shape) < 0.1).replace("q", "new"), engine
    )


def test_sql_matches_case_whitespace_missing_and_unseen_values(comparison, new_rows, engine):
    cities = ["  SÃO   PAULO ", "köln.", "МОСКВА", "'new york'", "New\xa0York\t", "Ko\u0308ln"]
    rows = new_rows.head(12).assign(
        city=[*cities, "Lima", "", "N/A", None, "?", "\ufeffKöln"],
        gender=["MALE", " female", "m", "null"] * 3,
        flag=["1", "0.0", "2", "maybe", None, " 1 "] * 2,
        paperless=["TRUE", "no", "1", "-"] * 3,
        charge=["12.5", " 80 ", "", "n/a", "1e2", "#DIV/0!"] * 2,
        usage=[np.inf, -1e300, 1e12, np.nan] * 3,
        visits=[-1, 0, 400] * 4,
        age=["18-24", " 50+", None] * 4,
        extras=["tv,PHONE", "Radio", "", None, "Wi-Fi , Radio", "['TV', 'Phone']"] * 2,
        joined=["1969-12-31 23:30:00", "2024-02-29", "2022-03-01T05:06:07.5", "20220301", "", None]
        * 2,
    )
    assert_sql_matches_model(comparison.models["joint"].model_, rows, engine)


def test_sql_returns_null_for_unparseable_value(comparison, new_rows, engine):
    rows = new_rows.head(3).assign(
        charge=["1.2k", "12", "12"], joined=["2022-01-31"] * 2 + ["01/02/03"]
    )
    # "joint" uses every column.
    result = score_with_sql(comparison.models["joint"].model_, rows, engine)
    assert result[["No", "Yes", "prediction"]].isna().sum(axis=1).tolist() == [3, 0, 3]


@pytest.fixture(scope="module")
def time_zone_case():
    instants = pd.Series(pd.date_range("2021-01-01", periods=120, freq="173h", tz="UTC"))
    zones = ["UTC", "UTC+05:30", "America/New_York", "CET", "Australia/Lord_Howe"]
    rows = pd.DataFrame({f"time_{i}": instants.dt.tz_convert(x) for i, x in enumerate(zones)})
    model = fit_model(rows, instants.dt.hour < 12)
    # Either side of a daylight saving transition, and years outside the training range.
    instants[:4] = pd.to_datetime(
        [
            "2022-03-27 00:59:59",
            "2022-03-27 01:00:00",
            "1975-07-01 12:00:00",
            "2035-07-01 12:00:00",
        ],
        utc=True,
    )
    instants[4] = pd.NaT
    return pd.DataFrame(dict.fromkeys(rows, instants.dt.tz_convert("Asia/Tokyo"))), model


def test_sql_uses_training_time_zone(time_zone_case, engine):
    assert_sql_matches_model(*time_zone_case[::-1], engine)


def test_sql_parses_utc_offset_after_naive_training(engine):
    rows = pd.DataFrame({"created": pd.date_range("2021-01-01", periods=80, freq="173h")})
    model = fit_model(rows, rows["created"].dt.hour < 12)
    texts = rows["created"].dt.strftime("%Y-%m-%d %H:%M:%S+02:00")
    assert_sql_matches_model(model, rows.assign(created=texts), engine)
    # An instant has the time of day at which the session displays it.
    result = score_with_sql(model, rows.apply(lambda x: x.dt.tz_localize("UTC")), engine)
    assert result["prediction"].notna().all()


def test_sql_matches_timestamp_categories(engine):
    texts = ["2024-02-03 00:00", "2024-03-02 00:00", "2024-03-02 10:30"] * 20
    rows = pd.DataFrame({"release": pd.to_datetime(texts)})
    model = fit_model(rows, ["a", "b", "c"] * 20, categorical=["release"])
    assert_sql_matches_model(model, rows, engine)


def test_sql_keeps_training_date_order(engine):
    days = pd.date_range("2022-01-01", periods=120, freq="3D")
    model = fit_model(pd.DataFrame({"day": days.strftime("%m/%d/%Y")}), days.month > 6)
    rows = pd.DataFrame({"day": ["02/11/2022", "25/10/2022", "10/25/2022", None]})
    assert_sql_matches_model(model, rows, engine)


def test_sql_rejects_engine_specific_number_syntax(rng, engine):
    amounts = rng.normal(50, 20, 60)
    model = fit_model(pd.DataFrame({"amount": amounts}), amounts > 50)
    rows = pd.DataFrame({"amount": ["12d", "90F", "0x1p3", "1_000", " 12 ", " "]})
    is_null = score_with_sql(model, rows, engine)["prediction"].isna()
    assert is_null.tolist() == [True] * 4 + [False] * 2


def test_sql_matches_booleans_and_number_like_categories(engine):
    rows = pd.DataFrame({"size": ["12", "90", "10", "XL"] * 15, "flag": [True, False, True] * 20})
    rows["numeric_flag"] = rows["flag"]
    model = fit_model(
        rows, [0, 1, 1, 0, 1, 1] * 10, gaussian=["numeric_flag"], categorical=["size"]
    )
    new_rows = rows.head(5).assign(size=["12d", "90F", "1_0", "12.0", "xl"])
    assert_sql_matches_model(model, new_rows, engine)


def test_sql_keeps_variable_syntax_as_text(engine):
    categories = ["${spark.app.name}", "\\${x}", "${java:java.version}", "plain"]
    rows = pd.DataFrame({"template": categories * 15})
    model = fit_model(rows, [f"{x}!" for x in rows["template"]], categorical=["template"])
    result = score_with_sql(model, rows, engine)
    assert result["prediction"].tolist() == (rows["template"] + "!").tolist()
    assert "${" not in model.to_sql("t", "databricks")


CASE_VARIANTS = {
    "GROSSKUNDE": ["Großkunde", "GROẞKUNDE"],
    "Straße": ["STRASSE"],
    "ΒΟΛΟΣ": ["Βολος", "βολοσ"],
    "İZMİR": ["İzmir", "izmir", "IZMIR", "I\u0307zmir"],
    "KADIN": ["Kadın", "kadın."],
    "Iğdır": ["IĞDIR", "ığdır"],
    "kır": ["Kır"],
    "kir": ["Kir"],
    "OFFICE": ["Oﬃce", "ＯＦＦＩＣＥ"],
    "5 μm": ["5 µM"],
    "L'ÉTÉ": ["l’e\u0301té"],
    "ǄEP": ["ǅep"],
}


def test_sql_and_python_fold_case_alike(engine, tmp_path):
    rows = pd.DataFrame({"segment": [*CASE_VARIANTS] * 6})
    model = fit_model(rows, [*range(len(CASE_VARIANTS))] * 6, categorical=["segment"])
    model = load(model.save(tmp_path / "model.json", include_personal=True))
    new_rows = pd.DataFrame(
        {"segment": [x for variants in CASE_VARIANTS.values() for x in variants]}
    )
    expected = [index for index, variants in enumerate(CASE_VARIANTS.values()) for _ in variants]
    assert model.predict(new_rows, check=False).tolist() == expected
    assert_sql_matches_model(model, pd.concat([new_rows, rows]), engine)


def test_sql_folds_case_of_multi_select_choices(engine):
    tags = ["KADIN;GROSS", "KADIN", "GROSS;İZMİR", "GROSS", "İZMİR;KADIN", "İZMİR"]
    rows = pd.DataFrame({"tags": tags * 10})
    model = fit_model(rows, [0, 0, 1, 1, 1, 1] * 10)
    new_rows = pd.DataFrame({"tags": ["Groß;Kadın", "Kadın", "İzmir; groß", "Groß"]})
    np.testing.assert_allclose(model.predict_proba(new_rows), model.predict_proba(rows.head(4)))
    assert_sql_matches_model(model, new_rows, engine)


def test_sql_keeps_long_class_names_distinct(mixed, engine):
    y = "Kündigung wegen " * 4 + mixed.pop("y")
    model = fit_model(mixed, y)
    result = score_with_sql(model, mixed.head(5), engine)
    assert result.columns.is_unique
    np.testing.assert_allclose(result.iloc[:, -4:-1], model.predict_proba(mixed.head(5)), atol=1e-6)
    assert result["prediction"].tolist() == model.predict(mixed.head(5)).tolist()


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ([0.0, 1.0], ["0_0", "1_0"]),
        (["Churned (paid)", "Churned/paid"], ["Churned_paid", "Churned_paid_chance"]),
        (["<=50K", "é €5"], ["<=50K", "é_5"]),
        (["?", "_TABLE_a"], ["_chance", "TABLE_a"]),
    ],
)
def test_bigquery_output_names_are_valid(classes, expected):
    model = fit_model(pd.DataFrame({"a": ["p", "q"] * 10}), classes * 10)
    select = sqlglot.parse_one(model.to_sql("t", "bigquery"), read="bigquery")
    assert set(select.named_selects[1:-1]) == set(expected)


@pytest.mark.parametrize(
    ("dialect", "columns", "message"),
    [
        ("bigquery", ["length (mm)"], "does not allow"),
        ("spark", ["${a}"], "does not allow"),
        ("postgres", ["é" * 32 + "a", "é" * 32 + "b"], "cannot distinguish"),
        ("mysql", ["a", "A"], "cannot distinguish"),
    ],
)
def test_to_sql_rejects_invalid_column_names(rng, dialect, columns, message):
    rows = pd.DataFrame(rng.normal(size=(20, len(columns))), columns=columns)
    with pytest.raises(NbmagicError, match=message):
        fit_model(rows, [0, 1] * 10).to_sql("t", dialect)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_input_columns_are_cast_to_number_only_from_text(comparison, dialect):
    query = comparison.models["joint"].model_.to_sql("t", dialect)
    casts = [
        cast
        for cast in sqlglot.parse_one(query, read=dialect).find_all(exp.Cast)
        if cast.to.is_type("double") and any(x.table for x in cast.find_all(exp.Column))
    ]
    assert casts
    for cast in casts:
        assert isinstance(cast, exp.TryCast)
        assert cast.this.to.is_type(*exp.DataType.TEXT_TYPES)


def test_snowflake_removes_collation_from_text_columns(comparison):
    query = comparison.models["joint"].model_.to_sql("t", "snowflake")
    columns = [
        column
        for call in sqlglot.parse_one(query, read="snowflake").find_all(exp.RegexpReplace)
        for column in call.find_all(exp.Column)
    ]
    assert columns
    for column in columns:
        assert column.find_ancestor(exp.Collate, exp.Anonymous).expression.name == ""


@pytest.mark.parametrize("instant", ["0000-12-31T19", "1969-12-31", "2024-02-29", "10000-01-01"])
def test_bigquery_month_is_extracted_within_timestamp_range(instant):
    dialect, instant = dialects.DIALECTS["bigquery"], np.datetime64(instant, "s")
    month = dialect.render(dialect.extract_month, exp.convert(int(instant.astype(int))))
    timestamp = month.find(exp.UnixToTime).sql("duckdb")
    query = f"SELECT CAST(EPOCH({timestamp}) AS BIGINT) AS seconds FROM t"
    seconds = ENGINES["query_duckdb"](pd.DataFrame({"a": [0]}), "t", query).iloc[0, 0]
    actual = dt.datetime(1970, 1, 1) + dt.timedelta(seconds=int(seconds))  # Years 1 to 9999.
    assert actual.month == instant.astype("M8[M]").astype(int) % 12 + 1


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.2, "positive": "bee"},
        {"costs": {"ant": 5, "bee": 1, "cat": 2}},
        {"positive": "bee", "threshold": 0.2, "costs": {"ant": 5}},
        {"priors": {"ant": 0.8, "bee": 0.1, "cat": 0.1}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_sql_applies_decision_rule(mixed, engine, options):
    y = mixed.pop("y")
    model = fit_model(mixed, y, **options)
    assert not model.predict(mixed).equals(fit_model(mixed, y).predict(mixed))
    assert_sql_matches_model(model, mixed, engine)


def test_sql_joins_multilabel_predictions(mixed, engine):
    y = [
        [x, "tall"] if height > 1 else [x]
        for x, height in zip(mixed.pop("y"), mixed["width"] - 8, strict=True)
    ]
    assert_sql_matches_model(fit_model(mixed, y, "averaged", balance=True), mixed, engine)


@pytest.fixture(scope="module")
def injection_case():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            name: rng.choice([f"~{x}" for x in INJECTION_STRINGS], 80)
            for name in [*INJECTION_STRINGS, "nb_1", "a\nb"]
        }
    )
    return rows, fit_model(rows, [f"{x}!" for x in rows["x"]], categorical=list(rows))


def test_sql_escapes_names_and_values(injection_case, engine):
    rows, model = injection_case
    assert_sql_matches_model(model, rows, engine, table="t; DROP TABLE t --'")


# sqlglot cannot parse a collation inside JSON_TABLE.
@pytest.mark.parametrize("dialect", [name for name in DIALECTS if name != "mysql"])
def test_every_dialect_parses_as_one_select(model, injection_case, dialect):
    (select,) = sqlglot.parse(model.to_sql("crm.customers", dialect), read=dialect)
    assert select.named_selects[-3:] == ["No", "Yes", "prediction"]
    assert ("crm", "customers") in {(x.db, x.name) for x in select.find_all(exp.Table)}
    rows, injection_model = injection_case
    if dialect == "bigquery":
        with pytest.raises(NbmagicError, match="does not allow"):
            injection_model.to_sql("t", dialect)
        rows = rows.set_axis([*(f"it's {index}" for index in range(8)), "x"], axis=1)
        injection_model = fit_model(rows, [0, 1] * 40, categorical=list(rows))
    (select,) = sqlglot.parse(injection_model.to_sql('a"b', dialect), read=dialect)
    assert {f"~{x.lower()}" for x in INJECTION_STRINGS} <= {
        x.this for x in select.find_all(exp.Literal)
    }
    assert {*rows.columns, 'a"b'} <= {x.this for x in select.find_all(exp.Identifier)}


def test_sql_suffixes_class_that_collides_with_column(mixed, engine):
    y = mixed.pop("y").map({"ant": "Town", "bee": "prediction", "cat": "cat"})
    names = score_with_sql(fit_model(mixed, y), mixed, engine).columns.tolist()
    assert names[-4:] == ["Town_chance", "cat", "prediction_chance", "prediction"]


@pytest.fixture(scope="module")
def wide_case():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 1_050))).add_prefix("c")
    return rows.head(3).mask(rows > 1), fit_model(rows, [0, 1] * 20, "gaussian")


def test_wide_model_respects_expression_depth_limit(wide_case, engine):
    rows, model = wide_case
    assert_sql_matches_model(model, rows, engine)


def test_to_sql_rejects_text_column_and_suggests_ignore(mixed, rng):
    words = ["late", "parcel", "great", "service", "refund", "broken", "quick", "thanks"]
    mixed["note"] = [" ".join(rng.choice(words, 7)) for _ in range(len(mixed))]
    with pytest.raises(NbmagicError, match=r"'note': it is free text.*ignore = \['note'\]"):
        fit_model(mixed, "y").to_sql("t")
    assert "note" not in fit_model(mixed, "y", "gaussian").to_sql("t")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("t", "postgresql"), "Did you mean 'postgres'"),
        (("",), "table must be"),
        ((3,), "table must be"),
        (("a\0",), "null"),
    ],
)
def test_to_sql_rejects_invalid_arguments(model, arguments, message):
    with pytest.raises(NbmagicError, match=message):
        model.to_sql(*arguments)


def test_sql_accepts_keyword_column_names(rng, engine):
    rows = pd.DataFrame(rng.normal(size=(40, 5)), columns=["value", "key", "json", "y", "select"])
    assert_sql_matches_model(fit_model(rows, rows["value"] > 0), rows, engine)


def _combine_formats(*formatters):
    return lambda x: formatters[x % len(formatters)](x)


def _make_timestamp(x):
    return pd.Timestamp("2019-11-01") + pd.Timedelta(minutes=x * 437)


def _swap_decimal_separators(text):
    return text.translate(str.maketrans(",.", ".,"))


def _make_date_formatter(template):
    return lambda x: template.format(_make_timestamp(x))


VALUE_FORMATS = {
    "dollars": lambda x: f"${x * 1.37:,.2f}",
    "euros": lambda x: _swap_decimal_separators(f"{x * 1.37:,.2f} €"),
    "french": lambda x: f"{x * 1.37:,.1f}\xa0€".replace(",", "\u202f").replace(".", ","),
    "comma or zero": _combine_formats(
        lambda x: f"{x:,}", lambda x: f"0,{x % 1_000:03}", "{:,}.5".format
    ),
    "brackets": _combine_formats("({:,.2f})".format, "{:,.2f}".format, "{}-".format),
    "bounds": _combine_formats(*[lambda x: str(x / 10)] * 5, lambda x: "<0.5", lambda x: ">= 500"),
    "multiples": _combine_formats(lambda x: f"${x / 100}M", "${}k".format, "${:,}".format),
    "units": _combine_formats(*["{} KG".format] * 3, "{} lb".format, "{}g".format),
    "percent": _combine_formats(*[lambda x: f"{x % 100}%"] * 2, lambda x: str(x % 100 / 100)),
    "unparseable": lambda x: {0: "12A", 1: "about 3", 2: "n/a", 3: "refused"}.get(
        x % 41, f"{x} kg"
    ),
    "sentinel": lambda x: f"{x % 90 if x % 7 else -999} kg",
    "two amounts": lambda x: [" 36 months", " 60 months"][x % 2],
    "ranges": lambda x: ["<1,5", "1,5-3", "1,5 - 3", "3 to 10", "10+", None][x % 6],
    "bands": lambda x: ["Under $10k", "$10k-$20k", "$20,000 - $50,000", "$50k or more"][x % 4],
    "time of day": lambda x: f"{x % 24}:{x % 60:02}" if x % 37 else "14:75",
    "am and pm": _make_date_formatter("{:%I:%M %p}"),
    "hour": lambda x: f"{x % 12 + 1}{['am', 'pm', ' PM', ':30pm', ':45 am'][x % 5]}",
    "utc time": _make_date_formatter("{:%H:%M:%S}Z"),
    "stopwatch": lambda x: f"{x % 59:02}:{x % 60:02}.{x % 100:02}",
    "duration": lambda x: str(pd.Timedelta(minutes=x * 7 - 900)),
    "compact duration": lambda x: f"{x % 9}h{x % 60}m" if x % 5 else f"{x % 60}m",
    "duration in words": lambda x: f"{x % 12} horas {x % 60} minutos",
    "iso duration": lambda x: f"PT{x % 9}H{x % 60}M{x % 7}S",
    "time object": lambda x: dt.time(x % 24, x % 12 + 1),
    "grouped unit": lambda x: f"{x * 50:,} km".replace(",", ".") if x % 9 else "900 km",
    "month": _make_date_formatter("{:%Y-%m}"),
    "named month": _make_date_formatter("{:%B %Y}"),
    "short year": _make_date_formatter("{0.day}-{0:%b-%y}"),
    "dotted": _make_date_formatter("{0.day}.{0.month}.{0.year}"),
    "american": _make_date_formatter("{0.month}/{0.day}/{0:%y %I:%M:%S %p}"),
    "both orders": lambda x: f"{_make_timestamp(x):{'%d/%m/%Y' if x % 41 else '%m/%d/%Y'}}",
    "year first": _make_date_formatter("{:%Y/%m/%d %H:%M}"),
    "mail": _make_date_formatter("{:%a, %d %b %Y %H:%M:%S} -0330"),
    "packed": _make_date_formatter("{:%Y%m%dT%H%M%S}"),
    "number": lambda x: int(f"{_make_timestamp(x):%Y%m%d}"),
    "iso": _combine_formats(
        _make_date_formatter("{:%Y-%m-%dT%H:%M:%S}.25Z"), _make_date_formatter("{:%Y-%m-%d %H:%M}")
    ),
    "no such day": lambda x: {0: "2021-02-29", 1: "0000-00-00"}.get(
        x % 97, f"{_make_timestamp(x):%Y-%m-%d}"
    ),
}


@pytest.fixture(scope="module")
def formatted_case():
    rng = np.random.default_rng(0)
    seeds = (rng.integers(1, 5_000, 120).tolist() for _ in VALUE_FORMATS)
    rows = pd.DataFrame(
        {
            name: [*map(VALUE_FORMATS[name], column_seeds)]
            for name, column_seeds in zip(VALUE_FORMATS, seeds, strict=True)
        }
    )
    return rows, fit_model(rows, [0, 1] * 60)


def test_sql_parses_training_formats(formatted_case, engine):
    rows, model = formatted_case
    families = {column.name: column.family for column in model.fitted_model.schema.columns}
    assert families == dict.fromkeys(rows, "gaussian") | {"two amounts": "bernoulli"}
    assert_sql_matches_model(model, rows, engine)


def test_sql_matches_unicode_categories(rng, engine):
    categories = ["a\x0bb", "c\u2003", "d\u2060e", "ｶﾞ", "\u1107\u116e", '"Straße"', "İzmir", "f."]
    rows = pd.DataFrame({"a": categories * 10, "b": ["x;\u2009y", "y", "x", "z;y", "z\x85"] * 16})
    assert_sql_matches_model(fit_model(rows, rng.integers(2, size=80)), rows, engine)


def test_sql_matches_high_cardinality_categories(rng, engine):
    codes = np.arange(350).repeat(2)
    shops = [f"Shop {INJECTION_STRINGS[x % len(INJECTION_STRINGS)]} é{x}" for x in codes]
    rows = pd.DataFrame({"shop": shops, "zip": np.where(codes % 50, codes, codes + 0.5)})
    model = fit_model(rows, rng.integers(2, size=700), categorical=list(rows))
    assert_sql_matches_model(
        model, pd.concat([rows[::9], rows[:1].assign(shop="new", zip=999)]), engine
    )


def test_sql_parses_duration_wider_than_in_training(engine):
    texts = [f"{x % 9}h{x % 60}m" for x in range(120)]
    rows = pd.DataFrame({"a": texts, "b": [f"{x % 50}:{x % 60:02}" for x in range(120)]})
    new_rows = pd.DataFrame({"a": ["100h5m", "1200h15m"], "b": ["125:30", "7:05"]})
    assert_sql_matches_model(fit_model(rows, [0, 1] * 60), new_rows, engine)


def test_sql_parses_new_magnitudes_months_and_dtypes(engine):
    def make_rows(seeds):
        names = ["dollars", "euros", "short year", "dotted"]
        return pd.DataFrame({name: [*map(VALUE_FORMATS[name], seeds)] for name in names})

    model = fit_model(make_rows(range(40, 180)), [0, 1] * 70)
    new_rows = make_rows([1, 230, 810, 12_345])
    assert_sql_matches_model(model, new_rows, engine)
    assert_sql_matches_model(
        model, new_rows.assign(dollars=7, euros=1.251, dotted=_make_timestamp(9)), engine
    )
    unseen_format_rows = new_rows.assign(dollars=["€5.00", "5 lb", "$1.2k", "$5.00"])
    assert score_with_sql(model, unseen_format_rows, engine)["prediction"].isna().tolist() == [
        True
    ] * 3 + [False]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.to_timedelta(range(60), "h"), "durations.*to days"),
        ([f"{x}e3 kg" for x in range(60)], "in the format '99?e9 kg'.*plain numbers"),
        ([*map(str, range(0, 590, 10)), "ask Ann Okafor on 555"], "too many formats"),
    ],
)
def test_to_sql_rejects_unsupported_format_and_suggests_fix(values, message):
    model = fit_model(pd.DataFrame({"a": values}), [0, 1] * 30, gaussian=["a"])
    with pytest.raises(NbmagicError, match=rf"column 'a'.*{message}.*ignore = \['a'\]"):
        model.to_sql("t")
    assert "Okafor" not in repr(model.fitted_model.schema.columns[0].patterns)


def test_output_names_avoid_training_columns(mixed, engine):
    y = mixed.pop("y")
    rows = mixed.assign(Prediction=1, ant=y == "ant", cat=y == "cat")
    model = fit_model(rows.drop(columns=["ant", "cat"]), rows[["ant", "cat"]])
    names = score_with_sql(model, rows, engine).columns.tolist()
    assert names == [*rows, "ant_chance", "cat_chance", "prediction_new"]
    result = engine[1](rows, "t", model.to_sql("t", engine[0], prefix="p_"))
    assert result.columns.tolist() == [*rows, "p_ant", "p_cat", "p_prediction"]


@pytest.mark.parametrize(
    ("dialect", "limit"),
    [("postgres", "max_columns"), ("bigquery", "max_query_bytes"), ("mysql", "max_steps")],
)
def test_to_sql_rejects_model_above_limit(model, monkeypatch, dialect, limit):
    limited_dialect = replace(dialects.DIALECTS[dialect], **{limit: 5})
    monkeypatch.setitem(dialects.DIALECTS, dialect, limited_dialect)
    with pytest.raises(NbmagicError, match=rf"{dialect} allows 5\. Fit on fewer columns"):
        model.to_sql("t", dialect)
