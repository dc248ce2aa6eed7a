"""Verify the model file, the SQL and the input checks on every table of a directory.

python benchmarks/production.py DIRECTORY MODELS [--only file sql valid corrupted] [--python OTHER]

Each table is fitted once. Its variants are saved under MODELS, and every sweep loads them there.
"""

import argparse
import json
import subprocess
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from engines import Engine, query_duckdb, query_sqlite, start_mysql, start_postgres
from tables import iter_entries

import nbmagic

MAX_ROWS, MAX_SQL_ROWS, MAX_BATCHES, MAX_SEGMENTS = 8_000, 300, 100, 60
N_LABELS = 10
# A corruption that changes fewer parsed values, such as Y for Yes, is not counted.
BATCH_SIZE, MIN_CHANGED_VALUES = 50, 7
# Prints the largest absolute differences from the fitted models' probabilities.
RESCORE_SCRIPT = """
import json, pathlib, sys, numpy, pandas, nbmagic
differences = {}
for directory in map(pathlib.Path, sys.argv[1:]):
    metadata = json.loads((directory / "metadata").read_text())
    # By default, pandas 2 parses the last digit of a float wrongly.
    csv_options = {"float_precision": "round_trip"} if pandas.__version__ < "3" else {}
    rows = pandas.read_csv(metadata["source"], low_memory=False, **csv_options)
    rows = rows.loc[metadata["test_index"]]
    for path in directory.glob("*.json"):
        proba = nbmagic.load(path).predict_proba(rows).to_numpy()
        difference = abs(proba - numpy.load(path.with_suffix(".npy"))).max()
        differences[f"{directory.name} {path.stem}"] = numpy.nan_to_num(difference, nan=1)
heavy = {"sklearn", "matplotlib", "IPython"} & set(sys.modules)
print(f"pandas {pandas.__version__}: {len(differences)} files; imported {[*heavy]}")
print(pandas.Series(differences).nlargest(3).to_string())
"""


@dataclass
class BenchmarkTable:
    entry: dict
    frame: pd.DataFrame
    directory: Path

    @property
    def train(self) -> pd.DataFrame:
        return self.frame.iloc[len(self.frame) // 4 :]

    @property
    def test(self) -> pd.DataFrame:
        return self.frame.iloc[: len(self.frame) // 4]

    @cached_property
    def best(self) -> nbmagic.Model:
        metadata = json.loads((self.directory / "metadata").read_text())
        return nbmagic.load(self.directory / f"{metadata['best']}.json")

    def fit(self, source: Path) -> None:
        target, options = self.entry["target"], {"cv": 2, "ignore": self.entry["leaks"]}
        if self.entry["kind"] == "multilabel":
            options["top_labels"], labels = N_LABELS, self.frame[target].dropna()
            if not labels.iloc[0].startswith("["):
                options["label_separator"] = "|" if "|" in "".join(labels[:9]) else ","
        result = nbmagic.compare(self.train, target, **options)
        self.directory.mkdir(parents=True, exist_ok=True)
        for variant in result.models:
            result.save(self.directory / f"{variant}.json", variant, include_personal=True)
            np.save(self.directory / variant, result.predict_proba(self.test, variant, check=False))
        metadata = {
            "source": str(source),
            "test_index": self.test.index.tolist(),
            "best": result.best,
        }
        (self.directory / "metadata").write_text(json.dumps(metadata))


def verify_sql(
    table: BenchmarkTable, engines: dict[str, Engine], variants: list[str] | None
) -> Iterator[str]:
    """Yield each engine's largest probability difference on raw training and test rows."""
    rows = pd.concat(frame[: MAX_SQL_ROWS // 2] for frame in (table.train, table.test))
    paths = sorted(table.directory.glob("*.json"))
    models = [nbmagic.load(path) for path in paths if not variants or path.stem in variants]
    for dialect, engine in engines.items():
        differences, n_mismatches, errors = [], 0, set()
        for model in models:
            try:
                result = engine(rows, "rows", model.to_sql("rows", dialect))
            except nbmagic.NbmagicError as error:
                errors.add("free text" if "free text" in str(error) else str(error))
                continue
            sql_proba = result.iloc[:, rows.shape[1] : -1].to_numpy(float)
            differences.append(abs(sql_proba - model.predict_proba(rows).to_numpy()).max())
            if not model.fitted_model.outcome.is_multilabel:
                n_mismatches += (
                    result.iloc[:, -1].to_numpy() != model.predict(rows).to_numpy()
                ).sum()
        yield (
            f"{dialect} {np.max(differences, initial=0):.0e}, "
            f"{len(differences)} of {len(models)} variants, "
            f"{n_mismatches} labels differ{''.join(f'; unsupported: {x}' for x in errors)}"
        )


def get_prediction_alarm(model: nbmagic.Model, rows: pd.DataFrame) -> Exception | None:
    with warnings.catch_warnings(action="error"):
        try:
            model.predict(rows)
        except (nbmagic.NbmagicError, nbmagic.ShiftWarning) as alarm:
            return alarm
    return None


def summarize_alarms(model: nbmagic.Model, batches: Iterable[tuple[object, pd.DataFrame]]) -> str:
    outcomes = [(name, len(rows), get_prediction_alarm(model, rows)) for name, rows in batches]
    raised = [f"\n    {name} ({size}): {alarm}" for name, size, alarm in outcomes if alarm]
    return f"{len(raised)} alarms in {len(outcomes)} batches{''.join(raised[:4])}"


def check_valid_rows(table: BenchmarkTable) -> Iterator[str]:
    test, frame, model = table.test, table.frame, table.best
    for size in (1, 10, 1_000):
        starts = range(0, min(len(test), size * MAX_BATCHES), size)
        batches = ((start, test[start : start + size]) for start in starts)
        yield f"of {size}: {summarize_alarms(model, batches)}"
    names = test.columns[test.nunique() <= MAX_SEGMENTS]
    segments = ((f"{name} = {x}", rows) for name in names for x, rows in test.groupby(name))
    yield f"segments: {summarize_alarms(model, segments)}"
    if table.entry["kind"] == "multilabel":
        return
    # For each date column, fit on the earlier rows and score the later ones by month.
    for feature in (x for x in model.fitted_model.schema.features if getattr(x, "is_date", False)):
        seconds = pd.Series(model.fitted_model.transform(frame).values[feature], frame.index)
        is_early = seconds <= seconds.quantile(0.7)
        fitted = nbmagic.MixedNB("joint", ignore=table.entry["leaks"])
        fitted.fit(frame[is_early], table.entry["target"])
        months = frame[~is_early].groupby(seconds[~is_early] // (30 * 86_400))
        yield f"later {feature.name}: {summarize_alarms(fitted.model_, months)}"


def iter_corruptions(
    raw_values: pd.Series, train_values: pd.Series, missing_rate: float
) -> Iterator[tuple[str, pd.Series]]:
    if raw_values.dtype.kind in "if" and train_values.nunique() > 2:
        yield "times 30", raw_values * 30
        yield "with a unit", raw_values.map("{:g} months".format, na_action="ignore")
        yield "negated", -raw_values
        yield "-999 in a seventh", raw_values.mask(np.arange(len(raw_values)) % 7 == 1, -999)
        if train_values.min() >= 0 and 50 < train_values.max() <= 100:
            yield "percent as a fraction", raw_values / 100
    elif raw_values.dtype.kind == "O" and train_values.nunique() <= MAX_SEGMENTS:
        yield "initials", raw_values.map(lambda x: str(x).strip()[:1], na_action="ignore")
    if not missing_rate:
        yield "empty", raw_values.mask(raw_values.notna())


def check_corrupted_rows(table: BenchmarkTable, tried: Counter, caught: Counter) -> Iterator[str]:
    rows = table.test[:BATCH_SIZE]
    for column in (x for x in table.best.fitted_model.schema.columns if x.features):
        name, values = column.name, column.parser.transform(rows[column.name].to_numpy())[0]
        for corruption, raw_values in iter_corruptions(
            rows[name], table.train[name], column.missing_rate
        ):
            corrupted_values = column.parser.transform(raw_values.to_numpy())[0]
            if (
                column.family == "text"
                or np.sum((corrupted_values != values) & pd.notna(values)) >= MIN_CHANGED_VALUES
            ):
                alarm = get_prediction_alarm(table.best, rows.assign(**{name: raw_values}))
                tried[corruption] += 1
                caught[corruption] += repr(name) in str(alarm)
                if repr(name) not in str(alarm):
                    yield f"missed in {name}: {corruption}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--only", nargs="*", default=["file", "sql", "valid", "corrupted"])
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--sql-variants", nargs="+", help="default: all, which is slow")
    parser.add_argument("--python", nargs="+", default=[], help="others that load the files")
    arguments, tables = parser.parse_args(), []
    for entry, frame in iter_entries(arguments.data_directory, "tabular", "text", "multilabel"):
        if entry["name"] in (arguments.tables or [entry["name"]]):
            frame = frame.sample(min(len(frame), MAX_ROWS), random_state=0)
            tables.append(table := BenchmarkTable(entry, frame, arguments.models / entry["name"]))
            if not (table.directory / "metadata").exists():
                table.fit(next(arguments.data_directory.resolve().glob(f"{entry['name']}.csv*")))

    def run_sweep(iter_lines: Callable[..., Iterator[str]], *extra_arguments: object) -> None:
        for table in tables:
            print(table.entry["name"], *iter_lines(table, *extra_arguments), sep="\n  ", flush=True)

    for python in [sys.executable, *arguments.python] if "file" in arguments.only else ():
        subprocess.run([python, "-c", RESCORE_SCRIPT, *(x.directory for x in tables)], check=True)
    if "valid" in arguments.only:
        run_sweep(check_valid_rows)
    if "corrupted" in arguments.only:
        run_sweep(check_corrupted_rows, tried := Counter(), caught := Counter())
        print(*(f"{x}: caught in {caught[x]} of {tried[x]} columns" for x in tried), sep="\n")
    if "sql" in arguments.only:
        with start_postgres() as query_postgres, start_mysql() as query_mysql:
            run_sweep(
                verify_sql,
                {
                    "duckdb": query_duckdb,
                    "sqlite": query_sqlite,
                    "postgres": query_postgres,
                    "mysql": query_mysql,
                },
                arguments.sql_variants,
            )


if __name__ == "__main__":
    main()
