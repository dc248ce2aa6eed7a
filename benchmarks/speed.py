"""Time nbmagic against its peers, in one process with the same thread settings.

python benchmarks/speed.py [--data DIRECTORY] [CASE ...]
"""

import argparse
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import Stemmer
import tables
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import nbmagic
from nbmagic import MixedNB

MILLION = 1_000_000
Lines = Iterator[str]


class Timer:
    now = time.perf_counter


def measure_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the minimum duration of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = Timer.now()
        function()
        times.append(Timer.now() - start)
    return min(times)


def format_ratio(task_name: str, peer_seconds: float, nbmagic_seconds: float) -> str:
    return (
        f"{task_name:<58} peer {peer_seconds:8.4f} s  "
        f"ours {nbmagic_seconds:8.4f} s  {peer_seconds / nbmagic_seconds:5.1f}x"
    )


def time_comparison(frame: pd.DataFrame, labels: np.ndarray) -> tuple[float, float]:
    """Return the seconds of `compare` alone, and of `compare` plus the report, from one run."""
    start = Timer.now()
    result = nbmagic.compare(frame.assign(band=labels), "band")
    compare_seconds = Timer.now() - start
    result.to_html()
    return compare_seconds, Timer.now() - start


def time_notebook(data_directory: Path | None) -> Lines:
    for n_rows, repeats in ((2_000, 3), (MILLION, 1)):
        table = tables.simulate_table(n_rows)
        ours = min((time_comparison(*table) for _ in range(3)), key=max)
        for report in (False, True):
            peer = measure_seconds(
                partial(peers.run_manual_notebook, *table, plots=report), repeats
            )
            yield format_ratio(
                f"compare{' + report' * report}, {n_rows:,} x 20", peer, ours[report]
            )


def time_averaged(data_directory: Path | None) -> Lines:
    for kind in ("integers", "floats"):
        frame, labels = tables.simulate_table(MILLION, floats=kind == "floats")
        model = MixedNB("averaged", alpha=1)
        fits = partial(peers.fit_families, frame, labels), partial(model.fit, frame, labels)
        yield format_ratio(
            f"averaged fit, 1,000,000 x 20, {kind}", *(measure_seconds(x, 5) for x in fits)
        )
        peer_predict = partial(peers.predict_family_proba, peers.fit_families(frame, labels), frame)
        times = (measure_seconds(x, 5) for x in (peer_predict, partial(model.predict_proba, frame)))
        yield format_ratio(f"averaged predict, 1,000,000 x 20, {kind}", *times)


def fit_and_predict(model: object, frame: pd.DataFrame, labels: np.ndarray) -> tuple[float, float]:
    """Return the seconds and the accuracy on one 80/20 split."""
    train, test = tables.make_splits(labels)[0]
    train_frame, test_frame = frame.iloc[train], frame.iloc[test]
    start = Timer.now()
    proba = model.fit(train_frame, labels[train]).predict_proba(test_frame)
    return Timer.now() - start, (proba.argmax(axis=1) == labels[test]).mean()


def time_boosting(data_directory: Path | None) -> Lines:
    runs = {"1,000,000 x 20": [("", *tables.simulate_table(MILLION, floats=True))]}
    if data_directory:
        runs["all the real tables"] = list(tables.load_real_tables(data_directory))
    for name, group in runs.items():
        model = HistGradientBoostingClassifier(random_state=0)
        peer = np.array([fit_and_predict(model, peers.clean_frame(x), y) for _, x, y in group])
        ours = np.array([fit_and_predict(MixedNB(), x, y) for _, x, y in group])
        line = format_ratio(
            f"column_stacked fit + predict, {name}", peer[:, 0].sum(), ours[:, 0].sum()
        )
        yield f"{line}  (accuracy {peer[:, 1].mean():.4f} and {ours[:, 1].mean():.4f})"


def time_one_row(data_directory: Path | None) -> Lines:
    frame, labels = tables.simulate_table(2_000, floats=True)
    frame["flag0"] = frame["flag0"].map({0: "no", 1: "yes"})
    frame["count3"] = "shop " + frame["count3"].astype(str)
    models = (model.fit(frame, labels) for model in (peers.make_logistic_pipeline(), MixedNB()))
    times = (measure_seconds(partial(model.predict_proba, frame.head(1)), 200) for model in models)
    yield format_ratio("one row's predict_proba", *times)


def time_text(data_directory: Path | None) -> Lines:
    books = nbmagic.datasets.make_books(10_000)
    source, documents = "simulated", books["description"]
    if data_directory:
        entry, frame = next(tables.iter_entries(data_directory, "multilabel"))
        source, documents = entry["name"], frame[entry["text_columns"][0]].dropna()
    split = CountVectorizer(stop_words="english").build_analyzer()

    def fit_peer(frame: pd.DataFrame, labels: np.ndarray) -> None:
        stem = cache(Stemmer.Stemmer("english").stemWord)
        counter = CountVectorizer(analyzer=lambda text: [stem(word) for word in split(text)])
        make_pipeline(counter, MultinomialNB()).fit(frame["text"], labels)

    for n_rows in (10_000, 200_000):
        # Concatenate halves of two documents, so that no rows are duplicates.
        halves = np.random.default_rng(0).choice(documents.to_numpy(), (n_rows, 2))
        frame = pd.DataFrame({"text": [a[: len(a) // 2] + b[len(b) // 2 :] for a, b in halves]})
        labels = frame["text"].str.contains("love").to_numpy()
        functions = (partial(fit, frame, labels) for fit in (fit_peer, MixedNB("text").fit))
        times = (measure_seconds(function, 3 if n_rows < 100_000 else 1) for function in functions)
        yield format_ratio(f"text to a fitted model, {n_rows:,} from {source}", *times)


def time_growth(data_directory: Path | None) -> Lines:
    def make_table(n_rows: int) -> pd.DataFrame:
        frame, labels = tables.simulate_table(n_rows)
        return frame.assign(band=labels)

    frame = make_table(MILLION)
    small = measure_seconds(partial(nbmagic.compare, frame, "band"))
    tracemalloc.start()
    nbmagic.compare(frame, "band")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield f"compare's peak memory at 1,000,000 rows: {peak / frame.memory_usage().sum():.2f} frames"
    large = measure_seconds(partial(nbmagic.compare, make_table(10 * MILLION), "band"), 1)
    yield f"compare at 10,000,000 rows: {large:.1f} s, {large / small:.1f}x that at 1,000,000"


def time_interfaces(data_directory: Path | None) -> Lines:
    """Time nbmagic alone, on shapes without a peer."""
    frame, labels = tables.simulate_table(20_000, floats=True)
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(2_000, 2_000))).add_prefix("x")
    for shape, table in {
        "20,000 x 20": frame.assign(y=labels),
        "20,000 x 20 with NaN": frame.mask(rng.random(frame.shape) < 0.1).assign(y=labels),
        "20,000 x 20 strings": ("v" + (frame % 30).astype(int).astype(str)).assign(y=labels),
        "20,000 x 20, 100 classes": frame.assign(y=tables.simulate_table(20_000, n_classes=100)[1]),
        "2,000 x 2,000": wide.assign(y=wide["x0"] + wide["x1"] > 0),
        "5,000 books, multilabel": nbmagic.datasets.make_books(5_000).rename(
            columns={"genres": "y"}
        ),
    }.items():
        start = Timer.now()
        result = nbmagic.compare(table, "y")
        yield (
            f"{shape:<28} compare {Timer.now() - start:6.2f} s"
            f"  report {measure_seconds(result.to_html, 1):5.2f} s"
            f"  predict {measure_seconds(partial(result.predict, table), 1):5.2f} s"
            f"  explain 100 rows "
            f"{measure_seconds(partial(result.explain, table.head(100)), 1):5.2f} s"
        )
    load = "import time; t = time.time(); get_ipython().run_line_magic('load_ext', 'nbmagic')"
    command = [sys.executable, "-m", "IPython", "-c", f"{load}; print(time.time() - t)"]
    seconds = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1]
    yield f"%load_ext nbmagic: {float(seconds):.3f} s"


def make_mixed_frame(
    n_rows: int,
    n_columns: int,
    n_categories: int,
    n_words: int,
    n_classes: int = 2,
    n_labels: int = 0,
) -> pd.DataFrame:
    """Return numeric, categorical and text columns that are each weakly predictive of `y`."""
    rng = np.random.default_rng(0)
    latent_class = rng.integers(n_labels or n_classes, size=n_rows)

    def draw_codes(count: int, width: int) -> np.ndarray:
        is_informative = rng.random((width, n_rows)) < 0.2
        return np.where(
            is_informative, latent_class % count, rng.integers(count, size=(width, n_rows))
        )

    numbers = draw_codes(100, n_columns // 2) + rng.normal(size=(n_columns // 2, n_rows))
    categories = np.char.add("kind ", draw_codes(n_categories, n_columns // 2).astype(str))
    frame = pd.DataFrame(dict(enumerate([*numbers, *categories]))).add_prefix("x")
    frame["text"] = [" ".join(f"w{word}x" for word in row) for row in draw_codes(n_words, 8).T]
    if not n_labels:
        return frame.assign(y=latent_class)
    pairs = zip(latent_class, rng.integers(n_labels, size=n_rows), strict=True)
    return frame.assign(y=[[f"label {label}" for label in {*pair}] for pair in pairs])


def time_dimensions(data_directory: Path | None) -> Lines:
    """Time `compare` with one or two dimensions scaled by ten."""
    small = {"rows": 1_000, "columns": 6, "categories": 10, "words": 300, "classes": 3, "labels": 3}

    def time_compare(*scaled_dimensions: str, is_multilabel: bool) -> float:
        sizes = {
            f"n_{name}": size * (10 if name in scaled_dimensions else 1)
            for name, size in small.items()
        }
        del sizes["n_classes" if is_multilabel else "n_labels"]
        return measure_seconds(
            partial(nbmagic.compare, make_mixed_frame(**sizes), "y", cv=2),
            1 if scaled_dimensions else 2,
        )

    base_seconds = {
        is_multilabel: time_compare(is_multilabel=is_multilabel) for is_multilabel in (False, True)
    }
    for scaled_dimensions in (*combinations(small, 1), *combinations(small, 2)):
        if scaled_dimensions != ("classes", "labels"):
            is_multilabel = "labels" in scaled_dimensions
            seconds = time_compare(*scaled_dimensions, is_multilabel=is_multilabel)
            yield (
                f"10x {' and '.join(scaled_dimensions):<20} {seconds:6.2f} s"
                f"  {seconds / base_seconds[is_multilabel]:5.1f}x"
            )


def time_production(data_directory: Path | None) -> Lines:
    """Time the methods of a fitted comparison on all rows."""
    for rows, columns in ((1_000, 10), (200_000, 10), (1_000, 1_000)):
        frame = make_mixed_frame(rows, columns, n_categories=10, n_words=300).drop(columns="text")
        result = nbmagic.compare(frame, "y", cv=2)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "model.json")
            functions = {
                "predict": partial(result.predict, frame),
                "rank": partial(result.rank, frame),
                "rank top 100": partial(result.rank, frame, top=100),
                "check": partial(result.check, frame),
                "save": partial(result.save, path),
                "load": partial(nbmagic.load, path),
                "to_sql": partial(result.to_sql, "rows"),
                "evaluate": partial(result.evaluate, frame),
                "out_of_fold": result.out_of_fold,
            }
            times = (
                f"{name} {measure_seconds(function, 1):.2f} s"
                for name, function in functions.items()
            )
            yield f"{rows:,} x {columns:,}, {result.best}: {', '.join(times)}"


PEER_CASES = (time_notebook, time_averaged, time_boosting, time_one_row, time_text)
CASES = {
    x.__name__.removeprefix("time_"): x
    for x in (*PEER_CASES, time_growth, time_dimensions, time_interfaces, time_production)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--data", type=Path, help="a directory of real tables; see accuracy.py")
    parser.add_argument(
        "--cpu", action="store_true", help="CPU time, for one thread on a busy machine"
    )
    arguments = parser.parse_args()
    Timer.now = time.process_time if arguments.cpu else time.perf_counter
    for name in arguments.cases or CASES:
        for line in CASES[name](arguments.data):
            print(line, flush=True)


if __name__ == "__main__":
    main()
