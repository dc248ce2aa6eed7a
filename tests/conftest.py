import gc
import html
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import nbmagic
from nbmagic.options import Options
from nbmagic.schema_inference.table import infer_schema

REAL_TABLES_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
# In order of preference: the headless shell has no browser UI to start and draw.
CHROMIUM_NAMES = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
)
CHROMIUM_FLAGS = [
    # Blocks other hosts. Unlike a Playwright route, it leaves the HTTP cache enabled.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-gpu",  # An emulated GPU is slower than software compositing.
]
# These start first, so that no worker is left alone with a long module at the end.
SLOWEST_MODULES = (
    *("test_jupyterlab", "test_examples", "test_sql", "test_dask", "test_docs", "test_overview"),
    *("test_leaderboard", "test_browser", "test_estimator", "test_random_frames", "test_panel"),
)
STUB_DIRECTORY = str(Path(__file__).with_name("stubs"))
SLOW_FIXTURES = {"browser", "client", "kernel", "real_table"}
# Waiting OpenMP threads spin, which slows workers that share cores. Threading tests override this.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Without cached bytecode, each of about 30 kernels and subprocesses would compile the package.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.path.insert(0, STUB_DIRECTORY)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STUB_DIRECTORY, os.getenv("PYTHONPATH")]))


@pytest.hookimpl(tryfirst=True)  # xdist 3.8 reads the groups in this hook too.
def pytest_collection_modifyitems(items):
    ranks = {name: index - len(SLOWEST_MODULES) for index, name in enumerate(SLOWEST_MODULES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, 0))
    for item in items:
        # One worker runs a whole module, so that its fixtures are computed once.
        item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="module", autouse=True)
def _freeze_surviving_objects():
    """Exempt the libraries, caches and session fixtures so far from garbage collection.

    IPython's reset runs the collector in every test, and traversing them would take 0.3 s.
    """
    gc.collect()
    gc.freeze()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def make_mixed():
    """Return a factory for frames with two predictive columns of each family except text."""

    def make_mixed(n_rows=240, n_classes=3, seed=0):
        rng = np.random.default_rng([seed, 1])  # Independent of the `rng` fixture's stream.
        y = rng.integers(n_classes, size=n_rows)

        def sample_correlated(signal_rate, values):
            indices = np.where(rng.random(n_rows) < signal_rate, y, rng.integers(60, size=n_rows))
            return np.array(values)[indices % len(values)]

        return pd.DataFrame(
            {
                "height": rng.normal(y, 1).round(3),
                "width": rng.normal(10 - y, 2).round(3),
                "member": sample_correlated(0.3, ["no", "yes"]),
                "flag": sample_correlated(0.2, [0, 1]),
                "visits": rng.poisson(1 + y),
                "calls": rng.poisson(3 / (1 + y)),
                "colour": sample_correlated(0.4, ["red", "green", "blue"]),
                "town": sample_correlated(0.2, ["Oslo", "Lima", "Pune", "Graz"]),
                "y": np.array(["ant", "bee", "cat", "dog"])[y],
            }
        )

    return make_mixed


@pytest.fixture
def mixed(make_mixed):
    return make_mixed()


@pytest.fixture(scope="session")
def compare_clean_frame():
    """Return `compare(frame, "y", cv=2)`, cached: many tests share their reference frame."""
    cache = []

    def compare_clean_frame(frame):
        for cached_frame, result in cache:
            if cached_frame.equals(frame):
                return result
        cache.append((frame.copy(), nbmagic.compare(frame, "y", cv=2)))
        return cache[-1][1]

    return compare_clean_frame


@pytest.fixture(scope="session")
def fit_schema():
    """Return a function that infers a schema and checks its replay on batches and single rows."""

    def to_dense(feature_values):
        return feature_values.toarray() if hasattr(feature_values, "toarray") else feature_values

    def fit_schema(data, weights=None, **options):
        frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame({"x": data})
        schema, feature_values = infer_schema(frame, Options(**options), weights)
        for rows in (slice(None), slice(1), slice(-2, None)):
            for fitted, replayed in zip(
                feature_values, schema.transform(frame.iloc[rows]), strict=True
            ):
                np.testing.assert_array_equal(to_dense(replayed), to_dense(fitted[rows]))
        return schema, feature_values

    return fit_schema


@pytest.fixture
def transform_new_values():
    """Return a function that transforms column x and checks single rows against a batch."""

    def transform_new_values(schema, values, dtype=None):
        frame = pd.DataFrame({"x": pd.Series(values, dtype=dtype)})
        batch = schema.transform(pd.concat([frame] * 20))[0][: len(frame)]
        single_rows = [schema.transform(frame.iloc[[row]])[0][0] for row in range(len(frame))]
        np.testing.assert_array_equal(single_rows, batch)
        return batch.tolist()

    return transform_new_values


@pytest.fixture(scope="session")
def make_customers():
    """Return a factory of frames with one predictive column of each SQL-supported type."""

    def make_customers(n_rows=400, seed=0):
        rng = np.random.default_rng([seed, 2])
        y = (rng.random(n_rows) < 0.4).astype(int)

        def draw_predictive(values, signal_rate=0.3):
            indices = np.where(rng.random(n_rows) < signal_rate, y, rng.integers(60, size=n_rows))
            return np.array(values, object)[indices % len(values)]

        def add_missing(values, missing_rate=0.05, missing_value=np.nan):
            return np.where(rng.random(n_rows) < missing_rate, missing_value, values)

        hours = rng.integers(0, 600 * 24, n_rows) + 2_400 * y
        extras = [
            ", ".join(rng.permutation(["TV", "Phone", "Wi-Fi"])[: 1 + x])
            for x in draw_predictive([0, 1, 2])
        ]
        return pd.DataFrame(
            {
                "account": [f"AC-{seed}{x:05}" for x in rng.permutation(n_rows)],
                "tenure": (rng.integers(0, 50, n_rows) + 22 * (1 - y) * rng.random(n_rows)) // 1,
                "charge": add_missing(rng.lognormal(4 + y / 3, 0.5).round(2)),
                "usage": (rng.beta(3 + y, 3, n_rows) * 100).round(1),
                "score": np.where(
                    draw_predictive([0, 1, 0, 0, 0]), -999, rng.normal(50, 5, n_rows).round(1)
                ),
                "visits": rng.poisson(1 + y),
                "calls": rng.poisson(3 / (1 + y)),
                "gender": draw_predictive(["Female", "Male"]),
                "flag": draw_predictive([0, 1]).astype(int),
                "paperless": draw_predictive([False, True]).astype(bool),
                "city": add_missing(
                    draw_predictive(["São Paulo", "Köln", "Москва", "New York"]), missing_value=None
                ),
                "age": draw_predictive(["18-24", "25-34", "35-49", "50+"]),
                "extras": extras,
                "joined": pd.Timestamp("2021-01-01") + pd.to_timedelta(hours, "h"),
                "left": np.array(["No", "Yes"])[y],
            }
        )

    return make_customers


@pytest.fixture(scope="session")
def comparison(make_customers):
    return nbmagic.compare(make_customers(), "left", cv=2, time=False)


@pytest.fixture(scope="session")
def model(comparison):
    return comparison.models["column_stacked"].model_


@pytest.fixture
def new_rows(make_customers):
    return make_customers(300, seed=1)


@pytest.fixture(scope="session")
def real_table():
    """Return a function that loads a public data set from `REAL_TABLES_DIRECTORY`."""

    def load_table(name):
        if not REAL_TABLES_DIRECTORY.is_dir():
            pytest.skip("the real tables are not at ../shared/data")
        return pd.read_csv(REAL_TABLES_DIRECTORY / f"{name}.csv.gz", low_memory=False)

    return load_table


# Module scope, because Playwright's running event loop would break the tests of other modules.
@pytest.fixture(scope="module")
def browser():
    """Launch Chromium from NBMAGIC_CHROMIUM or the PATH."""
    path = os.environ.get("NBMAGIC_CHROMIUM") or next(
        filter(None, map(shutil.which, CHROMIUM_NAMES)), None
    )
    if not path:
        reason = "no Chromium on the PATH; install it, or set NBMAGIC_CHROMIUM to its program"
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def tab(browser):
    """One page per module: opening it takes longer than most tests."""
    return browser.new_page()


@pytest.fixture
def page(tab):
    """The module's page, blank and at desktop size. A script error fails the test."""
    errors = []
    tab.goto("about:blank")
    tab.on("pageerror", record_error := lambda error: errors.append(error))
    tab.emulate_media(media="null", color_scheme="light")
    tab.set_viewport_size({"width": 1280, "height": 800})
    yield tab
    tab.remove_listener("pageerror", record_error)
    assert not errors


@pytest.fixture(scope="session")
def phones():
    return nbmagic.compare(nbmagic.datasets.make_phones(600), "price_range")


@pytest.fixture(scope="session")
def books():
    frame = nbmagic.datasets.make_books(500)
    return nbmagic.compare(frame, "genres", top_labels=3, test_size=0.2, cv=2)


@pytest.fixture(scope="session")
def extract_text():
    """A function that returns the visible text of an HTML string on one line."""

    def extract_text(page):
        page = re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.S).replace("<wbr>", "")
        return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())

    return extract_text
