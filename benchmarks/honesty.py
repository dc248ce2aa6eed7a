"""Measure the error rates of `best` and of the intervals, and the cost of the diagnostics.

python benchmarks/honesty.py [skill] [coverage] [checks] [--seeds 100] [--data DIRECTORY]

`skill` and `coverage` use simulated tables with a known ground truth; `checks` uses real tables.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from tables import iter_entries

import nbmagic
from nbmagic.metrics.scores import EvaluationSet
from nbmagic.summary import pipeline

METRICS = ("log_loss", "accuracy", "balanced_accuracy", "f1", "roc_auc")
CHECKS = ("apply_safeguards", "find_dominant_features")
CODES = ("leak", "repeated_subjects", "time_order", "rests_on")


def make_shifted_frame(seed: int, n_rows: int, n_positive: int, shift: float) -> pd.DataFrame:
    """Return a frame whose column `a` is shifted in the positive rows; seven columns are noise."""
    rng = np.random.default_rng([seed, n_rows])
    labels = rng.permutation(n_rows) < n_positive
    frame = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    return frame.assign(
        a=frame["a"] + shift * labels,
        flag=rng.integers(2, size=n_rows),
        visits=rng.poisson(2, n_rows),
        calls=rng.poisson(1, n_rows),
        town=rng.choice(list("vwxyz"), n_rows),
        y=labels.astype(int),
    )


def measure_skill(n_seeds: int) -> None:
    for name, n_rows, n_positive, shift in (
        ("weak signal", 400, 60, 0.7),
        ("noise, 15% positive", 400, 60, 0),
        ("noise, even classes", 300, 150, 0),
        ("noise, 60 rows", 60, 30, 0),
    ):
        best_counts: Counter[str] = Counter()
        for seed in range(n_seeds):
            frame = make_shifted_frame(seed, n_rows, n_positive, shift)
            # Skill detection does not depend on the metric, so the seeds cycle through the metrics.
            result = nbmagic.compare(frame, "y", metric=METRICS[seed % len(METRICS)])
            best_counts[result.best] += 1
        print(
            f"{name}: a model in {n_seeds - best_counts['baseline']} of {n_seeds}",
            dict(best_counts),
        )


def measure_coverage(n_seeds: int, shifts: list[float]) -> None:
    for shift in shifts:
        for n_positive in (5, 10, 20, 50):
            # Balanced classes, reweighted to the prior: few positives would make the true scores
            # noisy.
            test_frame, records = make_shifted_frame(n_seeds, 20_000, 10_000, shift), []
            labels, row_indices = test_frame["y"].to_numpy(), np.arange(len(test_frame))
            weights = np.where(labels, n_positive, 1_000 - n_positive).astype(float)
            evaluation_set = EvaluationSet(labels, weights, 0 * row_indices, row_indices)
            for seed in range(n_seeds):
                result = nbmagic.compare(make_shifted_frame(seed, 1_000, n_positive, shift), "y")
                for variant in ("gaussian", "column_stacked"):
                    proba = result.predict_proba(test_frame, variant, check=False).to_numpy()
                    row = result.leaderboard.loc[variant]
                    true_scores = {
                        x: evaluation_set.estimate_score(x, proba, proba.argmax(1)).value
                        for x in METRICS
                    }
                    is_covered = {
                        x: row[f"{x}_low"] <= true_scores[x] <= row[f"{x}_high"] for x in METRICS
                    }
                    records.append({"variant": variant, **is_covered})
            coverage = pd.DataFrame(records).groupby("variant").mean()
            print(f"shift {shift}, {n_positive} positives in 1,000 rows\n{coverage.round(2)}")


def measure_checks(data_directory: Path) -> None:
    """Print the CPU time of the leakage, group and time checks relative to the rest of
    `compare`.
    """
    durations: list[float] = []

    def wrap_with_timer(function: Callable) -> Callable:
        def call(*arguments: object, **options: object) -> object:
            start = time.process_time()
            result = function(*arguments, **options)
            durations.append(time.process_time() - start)
            return result

        return call

    nbmagic.compare(make_shifted_frame(0, 100, 50, 1), "y")  # warm up the imports
    times = {}
    with patch.multiple(
        pipeline, **{name: wrap_with_timer(getattr(pipeline, name)) for name in CHECKS}
    ):
        for entry, frame in iter_entries(data_directory, "tabular", "text", "multilabel"):
            multilabel_options = {"label_separator": entry.get("label_separator"), "top_labels": 10}
            options = multilabel_options if entry["kind"] == "multilabel" else {}
            durations.clear()
            findings = wrap_with_timer(nbmagic.compare)(frame, entry["target"], **options).findings
            *check_seconds, total_seconds = durations
            times[entry["name"]] = added, rest = (
                sum(check_seconds),
                total_seconds - sum(check_seconds),
            )
            flagged = findings.loc[findings["code"].isin(CODES), ["code", "columns"]]
            print(
                f"{entry['name']}: {rest:.2f} s + {added / rest:.0%}", *flagged.to_numpy().tolist()
            )
    added, rest = np.transpose(list(times.values()))
    print(
        f"The checks add {added.sum() / rest.sum():.0%} in all, {np.mean(added / rest):.0%} to the "
        f"mean table, and over a third to {np.count_nonzero(3 * added > rest)} of {len(rest)}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["skill", "coverage"])
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--shifts", type=float, nargs="+", default=[1.0, 2.0], help="for coverage")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    arguments = parser.parse_args()
    if unknown_studies := set(arguments.studies) - {"skill", "coverage", "checks"}:
        parser.error(f"unknown studies: {sorted(unknown_studies)}")
    for study in arguments.studies:
        if study == "checks":
            measure_checks(arguments.data)
        elif study == "coverage":
            measure_coverage(arguments.seeds, arguments.shifts)
        else:
            measure_skill(arguments.seeds)
