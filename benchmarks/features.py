"""Time optional features relative to a plain call on the same table, in the same run.

    python benchmarks/features.py [SHAPE ...] [--cpu] [--scale FRACTION]

The shapes are small (2,000 x 20), tall (200,000 x 10) and wide (1,000 x 500). A ratio is the
feature's time over its reference's, so lower is better.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import nbmagic
from nbmagic.privacy.classifier import classify_column_pii

SHAPES = {"small": (2_000, 20), "tall": (200_000, 10), "wide": (1_000, 500)}
WARM_UP_SHAPE = (200, 10)
MAX_BINS = 6
MAX_REPEATS, MAX_REPEAT_SECONDS = 3, 2.0  # A job is not repeated once it has taken this long.
LANGUAGES = ("de", "zh")
GIVEN_NAMES = ("Maria", "Wei", "Amara", "John", "Priya", "Lars")
SURNAMES = ("Okafor", "Zhang", "Garcia", "Smith", "Patel")
CATEGORIES = ("basic", "standard", "premium", "trial", "legacy", "student")
Clock = Callable[[], float]
Timing = tuple[str, str, float]  # The job, its reference ("" for none) and its seconds.


def simulate_mixed_table(n_rows: int, n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return floats, counts, flags and categories, and a noisy score of the first ten columns."""
    rng, columns = np.random.default_rng(0), {}
    latent = rng.normal(size=(n_columns, n_rows))
    column_builders = {
        "size": lambda x: (50 + 10 * x).round(2),
        "visits": lambda x: rng.poisson(np.exp(1 + x / 2)),
        "plan": lambda x: np.array(CATEGORIES)[np.digitize(x, [-1, -0.4, 0, 0.4, 1])],
        "amount": lambda x: np.where(rng.random(n_rows) < 0.05, np.nan, np.exp(4 + x).round(2)),
        "active": lambda x: np.where(x > 0, "yes", "no"),
    }
    kinds = list(column_builders)
    for index, values in enumerate(latent):
        kind = kinds[index % len(kinds)]
        columns[f"{kind}_{index}"] = column_builders[kind](values)
    score = np.linspace(1, 0.1, 10) @ latent[:10] + latent[0] * latent[1] / 2
    return pd.DataFrame(columns), score + rng.normal(size=n_rows)


def add_personal_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Replace the last three columns with names, e-mail addresses and phone numbers."""
    rng, n_rows = np.random.default_rng(1), len(frame)
    names = [f"{given_name} {surname}" for given_name in GIVEN_NAMES for surname in SURNAMES]
    return frame.iloc[:, :-3].assign(
        agent=rng.choice(names, n_rows),
        email=[f"user{x}@example.com" for x in rng.permutation(n_rows)],
        phone=[f"+44 20 {x // 10_000} {x % 10_000:04}" for x in rng.integers(10**7, 10**8, n_rows)],
    )


def classify_columns(frame: pd.DataFrame) -> None:
    for name, column in frame.select_dtypes(exclude="number").items():
        classify_column_pii(name, column.unique().tolist())


def time_features(n_rows: int, n_columns: int, clock: Clock) -> list[Timing]:
    timings = []

    def run_job(name: str, reference: str, job: Callable[[], Any]) -> Any:
        durations: list[float] = []
        while len(durations) < MAX_REPEATS and sum(durations) < MAX_REPEAT_SECONDS:
            start = clock()
            result = job()
            durations.append(clock() - start)
        timings.append((name, reference, min(durations)))
        return result

    frame, score = simulate_mixed_table(n_rows, n_columns)
    labels, amounts = np.where(score > 0.5, "left", "stayed"), (500 + 40 * score).round(2)
    table, personal_frame = frame.assign(y=labels), add_personal_columns(frame)
    compare = partial(nbmagic.compare, target="y")

    result = run_job("compare", "", partial(compare, table))
    regression = run_job(
        "compare, regression", "compare", partial(compare, frame.assign(y=amounts))
    )
    binned = run_job("compare, max_bins", "compare", partial(compare, table, max_bins=MAX_BINS))
    run_job("refit", "compare", partial(result.refit, table))
    personal_table = personal_frame.assign(y=labels)
    run_job("compare, personal columns", "compare", partial(compare, personal_table))
    run_job("privacy classifier", "compare", partial(classify_columns, personal_frame))

    plain_model = run_job("fit", "", partial(nbmagic.MixedNB().fit, frame, labels)).model_
    run_job("fit, regression", "fit", partial(nbmagic.MixedNBRegressor().fit, frame, amounts))
    binned_estimator = nbmagic.MixedNB(max_bins=MAX_BINS, positive="left")
    model = run_job("fit, max_bins", "fit", partial(binned_estimator.fit, frame, labels)).model_
    run_job("build_scorecard", "fit", model.build_scorecard)
    run_job("predict_proba", "", partial(plain_model.predict_proba, frame))
    run_job("predict_points", "predict_proba", partial(model.predict_points, frame))

    run_job("page", "", result.to_html)
    run_job("page, regression", "page", regression.to_html)
    run_job("page, max_bins", "page", binned.to_html)
    for language in LANGUAGES:
        options = replace(result.summary.options, report_language=language)
        translated = replace(result, summary=replace(result.summary, options=options))
        run_job(f"page, {language}", "page", translated.to_html)
    return timings


def format_timings(timings: list[Timing]) -> Iterator[str]:
    seconds_by_job = {name: seconds for name, _, seconds in timings}
    for name, reference, seconds in timings:
        ratio = f"  {seconds / seconds_by_job[reference]:5.2f}x {reference}" if reference else ""
        yield f"  {name:<26}{seconds:8.3f} s{ratio}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    parser.add_argument("--scale", type=float, default=1, help="a factor for the row counts")
    arguments = parser.parse_intermixed_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    time_features(*WARM_UP_SHAPE, clock)  # Loads the modules, templates, catalogs and lexicon.
    for shape in arguments.shapes or SHAPES:
        n_rows, n_columns = round(SHAPES[shape][0] * arguments.scale), SHAPES[shape][1]
        lines = format_timings(time_features(n_rows, n_columns, clock))
        print(f"{shape}, {n_rows:,} x {n_columns:,}", *lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
