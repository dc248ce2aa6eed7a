"""Time a loaded model's predictions against early-stopped LightGBM, with and without input checks.

python benchmarks/scoring.py DIRECTORY [TABLE ...]

Times are CPU time on one thread, the minimum of several runs. Requires LightGBM.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from tables import iter_entries, simulate_table
from threadpoolctl import threadpool_limits

import nbmagic

N_ROWS = 1_000_000
LIGHTGBM_ROWS = 200_000  # its time is linear in the rows, and a million can take a minute
TABLES = ("telco_churn", "adult", "credit_default", "dry_bean")


def measure_min_seconds(function: Callable[[], object], n_runs: int) -> float:
    times = []
    for _ in range(n_runs):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def measure_table(name: str, frame: pd.DataFrame, labels: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as directory:
        model = nbmagic.load(nbmagic.MixedNB().fit(frame, labels).model_.save(Path(directory, "m")))
    frame = frame[list(model.fitted_model.schema.used_columns)]
    for feature in model.fitted_model.schema.features:  # LightGBM cannot parse numeric strings
        if feature.family == "gaussian":
            frame[feature.column] = pd.to_numeric(frame[feature.column], errors="coerce")
    texts = frame.select_dtypes(exclude=["number", "bool"])
    dtypes = texts.astype("category").dtypes.to_dict()
    typed_frame, is_validation = (
        frame.astype(dtypes),
        np.random.default_rng(0).random(len(frame)) < 0.2,
    )
    booster = lightgbm.train(
        {"objective": "binary"} | {"verbose": -1}
        if labels.max() == 1
        else {"objective": "multiclass", "num_class": labels.max() + 1, "verbose": -1},
        train := lightgbm.Dataset(typed_frame[~is_validation], labels[~is_validation]),
        num_boost_round=2_000,
        valid_sets=[train.create_valid(typed_frame[is_validation], labels[is_validation])],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    row_indices = np.random.default_rng(0).integers(len(frame), size=N_ROWS)
    lines = [f"{name} ({booster.num_trees()} trees)"]
    for kind, table in (
        {"categories": typed_frame, "text": frame}.items() if dtypes else [("", frame)]
    ):
        rows = table.iloc[row_indices].reset_index(drop=True)
        lightgbm_rows = rows[:LIGHTGBM_ROWS]
        lightgbm_seconds = (
            measure_min_seconds(lambda x=lightgbm_rows: booster.predict(x.astype(dtypes)), 2)
            * N_ROWS
            / len(lightgbm_rows)
        )
        nbmagic_seconds = measure_min_seconds(lambda x=rows: model.predict_proba(x), 5)
        unchecked_seconds = measure_min_seconds(
            lambda x=rows: model.predict_proba(x, check=False), 5
        )
        lines.append(
            f"a million rows {kind}: {nbmagic_seconds:.3f} s, "
            f"LightGBM {lightgbm_seconds:.2f} s, {lightgbm_seconds / nbmagic_seconds:.1f}x; "
            f"the checks add {nbmagic_seconds / unchecked_seconds - 1:.0%}"
        )
    row = frame.iloc[:1].to_dict("records")[0]
    nbmagic_seconds = measure_min_seconds(lambda: model.predict_proba(row), 200)
    lightgbm_seconds = measure_min_seconds(
        lambda: booster.predict(pd.DataFrame([row]).astype(dtypes)), 200
    )
    encoded_row = (
        typed_frame[:1].assign(**{x: typed_frame[x][:1].cat.codes for x in dtypes}).to_numpy(float)
    )
    encoded_seconds = measure_min_seconds(lambda: booster.predict(encoded_row), 200)
    lines.append(
        f"a dict: {nbmagic_seconds * 1e6:.0f} us, LightGBM {lightgbm_seconds * 1e6:.0f} us, "
        f"{lightgbm_seconds / nbmagic_seconds:.1f}x "
        f"(LightGBM on a row that is coded already: {encoded_seconds * 1e6:.0f} us)"
    )
    print(*lines, sep="\n  ", flush=True)


def main() -> None:
    names = sys.argv[2:] or ("simulated", *TABLES)
    with threadpool_limits(1):
        if "simulated" in names:
            measure_table("simulated", *simulate_table(50_000))
        for entry, frame in iter_entries(Path(sys.argv[1]), "tabular"):
            if entry["name"] in names:
                labels = pd.factorize(frame.pop(entry["target"]), sort=True)[0]
                measure_table(entry["name"], frame.drop(columns=entry["leaks"]), labels)


if __name__ == "__main__":
    main()
