"""Measure the error rates of the checks on numeric targets, where the truth is known.

    python benchmarks/regression_diagnostics.py DIRECTORY [--trials N] [--seed N] [SCENARIO ...]

Each trial takes real columns from a table in DIRECTORY (see accuracy.py) and simulates a normal,
skewed or zero-heavy target. Every figure is a rate over the trials, and lower is better.

noise_selected      the target is random, and `best` is not the baseline
dead_model_stable   the new targets are random, and `status` is "stable"
false_exclusion     rows are independent, and a leak, group, time or outlier finding is raised
false_tie           a `tied` variant's squared error on new rows is 25% above the lowest
false_degraded      new rows follow the training distribution, and `status` is not "stable"
leak_missed         injected columns were computed from the target, and no finding names them
group_optimism      rows repeat by subject, and the R² interval lies 0.03 above new subjects' R²
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import mean_squared_error, r2_score
from tables import load_real_tables

from nbmagic import Comparison, compare

Outcomes = dict[str, bool]
MIN_TABLE_ROWS, MAX_COLUMNS, N_NEW_ROWS = 4_000, 10, 2_000


def load_feature_tables(data_directory: Path) -> list[pd.DataFrame]:
    """Return each large table's numeric and low-cardinality columns, under neutral names."""
    tables = []
    for _, frame, _ in load_real_tables(data_directory):
        n_unique, is_numeric = frame.nunique(), frame.dtypes.map(pd.api.types.is_numeric_dtype)
        is_usable = n_unique.between(2, 30) | (is_numeric & n_unique.between(2, 0.9 * len(frame)))
        if len(frame) >= MIN_TABLE_ROWS and is_usable.sum() >= 5:
            names = [f"x{index}" for index in range(is_usable.sum())]
            tables.append(frame.loc[:, is_usable].set_axis(names, axis=1))
    return tables


def sample_features(rng: np.random.Generator, table: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    columns = rng.permutation(table.columns)[:MAX_COLUMNS]
    return table[columns].sample(n_rows, random_state=rng, ignore_index=True)


def simulate_signal(rng: np.random.Generator, X: pd.DataFrame, std: float) -> np.ndarray:
    """Return a sum of effects of the first three columns, with standard deviation `std`."""
    signal = np.zeros(len(X))
    for name in X.columns[:3]:
        codes, categories = pd.factorize(X[name], sort=True, use_na_sentinel=False)
        is_ordered = pd.api.types.is_numeric_dtype(X[name])
        effect = pd.Series(codes).rank() if is_ordered else rng.normal(size=len(categories))[codes]
        signal += (effect - np.mean(effect)) / (np.std(effect) + 1e-9)
    return std * np.asarray(signal) / (signal.std() + 1e-9)


def add_target(rng: np.random.Generator, X: pd.DataFrame, signal: np.ndarray) -> pd.DataFrame:
    latent = signal + rng.normal(size=len(X))
    latent /= latent.std()
    targets = [100 + 15 * latent, 1e5 * np.exp(0.7 * latent), rng.poisson(np.exp(1.2 * latent))]
    return X.assign(y=targets[rng.integers(len(targets))])


def compare_regression(frame: pd.DataFrame) -> Comparison:
    return compare(frame, "y", task="regression")


def run_noise_trial(rng: np.random.Generator, table: pd.DataFrame) -> Outcomes:
    n_train = int(rng.choice([150, 600, 2_000]))
    X = sample_features(rng, table, n_train + N_NEW_ROWS)
    frame = add_target(rng, X, np.zeros(len(X)))
    result = compare_regression(frame[:n_train])
    return {
        "noise_selected": result.best != "baseline",
        "dead_model_stable": result.evaluate(frame[n_train:]).status == "stable",
    }


def run_independent_trial(rng: np.random.Generator, table: pd.DataFrame) -> Outcomes:
    n_train = int(rng.choice([800, 2_000]))
    X = sample_features(rng, table, n_train + N_NEW_ROWS)
    frame = add_target(rng, X, simulate_signal(rng, X, rng.uniform(0.5, 3)))
    result, new_rows = compare_regression(frame[:n_train]), frame[n_train:]
    tied_errors = [
        mean_squared_error(new_rows["y"], result.predict(new_rows, variant, check=False))
        for variant in result.leaderboard.query("tied").index
    ]
    exclusion_codes = {"leak", "repeated_subjects", "time_order", "target_outliers"}
    permuted_rows = new_rows.assign(y=rng.permutation(new_rows["y"].to_numpy()))
    return {
        "false_exclusion": bool(exclusion_codes & set(result.findings["code"])),
        "false_tie": max(tied_errors) > 1.25 * min(tied_errors),
        "false_degraded": result.evaluate(new_rows).status != "stable",
        "dead_model_stable": result.evaluate(permuted_rows).status == "stable",
    }


def run_leak_trial(rng: np.random.Generator, table: pd.DataFrame) -> Outcomes:
    X = sample_features(rng, table, int(rng.choice([100, 180, 600, 2_000])))
    frame = add_target(rng, X, simulate_signal(rng, X, rng.uniform(0.5, 1.5)))
    y, n_rows = frame["y"].to_numpy(float), len(frame)
    noisy_copy = y + rng.uniform(0.05, 0.25) * y.std() * rng.normal(size=n_rows)
    bands = pd.qcut(y, 5, labels=False, duplicates="drop")
    bands = np.where(rng.random(n_rows) < 0.04, rng.permutation(bands), bands)
    size, fee = rng.lognormal(4, 0.5, n_rows), y.std() * rng.lognormal(0, 0.5, n_rows)
    leaks = [
        {"z0": noisy_copy},
        {"z0": noisy_copy, "z1": noisy_copy / rng.uniform(2, 3, n_rows)},
        {"z0": np.where(rng.random(n_rows) < 0.05, np.nan, np.log1p(y).round(2))},
        {"z0": np.char.add("band ", bands.astype(str))},
        {"z0": size.round(), "z1": y / size},
        {"z0": fee.round(2), "z1": (y + fee).round(2)},
    ]
    columns = leaks[rng.integers(len(leaks))]
    findings = compare_regression(frame.assign(**columns)).findings
    flagged = findings.query("code in ['leak', 'rests_on']")["columns"].explode()
    return {"leak_missed": not flagged.isin(list(columns)).any()}


def run_group_trial(rng: np.random.Generator, table: pd.DataFrame) -> Outcomes:
    n_subjects, rows_per_subject = int(rng.choice([80, 200])), int(rng.choice([5, 10]))
    subjects = np.repeat(np.arange(3 * n_subjects), rows_per_subject)
    pool = sample_features(rng, table, int(rng.choice([150, 3_000])))
    X = pool.sample(len(subjects), replace=True, random_state=rng, ignore_index=True)
    signal = simulate_signal(rng, X, 1.0) + rng.normal(0, 2, subjects.max() + 1)[subjects]
    frame = add_target(rng, X.assign(id=subjects + 1), signal)
    result = compare_regression(frame[subjects < n_subjects])
    new_rows = frame[subjects >= n_subjects]
    new_r2 = r2_score(new_rows["y"], result.predict(new_rows, check=False))
    return {"group_optimism": result.leaderboard.loc[result.best, "r2_low"] > new_r2 + 0.03}


SCENARIOS = {
    "noise": run_noise_trial,
    "independent": run_independent_trial,
    "leak": run_leak_trial,
    "group": run_group_trial,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data_directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=60)
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")  # Small samples of real columns trigger drift warnings.
    tables = load_feature_tables(arguments.data_directory)
    for scenario_index, (scenario, run_trial) in enumerate(SCENARIOS.items()):
        if scenario not in (arguments.scenarios or SCENARIOS):
            continue
        outcomes = pd.DataFrame(
            run_trial(
                np.random.default_rng([arguments.seed, scenario_index, trial]),
                tables[trial % len(tables)],
            )
            for trial in range(arguments.trials)
        )
        for figure, is_failed in outcomes.items():
            failed_trials = np.flatnonzero(is_failed).tolist()
            print(f"{scenario:12} {figure:18} {is_failed.mean():.3f}  {failed_trials or ''}")


if __name__ == "__main__":
    main()
