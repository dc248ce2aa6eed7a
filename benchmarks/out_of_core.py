"""Run `compare` on Parquet data three times the workers' memory, then again with a worker killed.

Run it with `python benchmarks/out_of_core.py`. It writes about 3 GB to a temporary directory.
"""

import argparse
import os
import signal
import tempfile
import time
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, SchedulerPlugin

import nbmagic

N_WORKERS = 2
DATA_TO_MEMORY_RATIO = 3
ROWS_PER_FILE = 100_000
N_COLUMNS = 20
N_CLASSES = 4


def write_files(directory: Path, min_bytes: int) -> int:
    """Write Parquet files of simulated rows, one class per file, and return their size in bytes."""
    class_means = np.random.default_rng(0).normal(0, 0.3, (N_CLASSES, N_COLUMNS))
    n_bytes = file_index = 0
    while n_bytes < min_bytes:
        rng, label = np.random.default_rng([1, file_index]), file_index % N_CLASSES
        rows = pd.DataFrame(
            rng.normal(class_means[label], 1, (ROWS_PER_FILE, N_COLUMNS))
        ).add_prefix("x")
        rows["x0"] = np.digitize(rows["x0"], [-1, 0, 1])
        rows["x1"] = pd.Categorical.from_codes((rows["x1"] > 0).astype(int), ["no", "yes"])
        path = directory / f"{file_index:05}.parquet"
        rows.assign(label=label).to_parquet(path, index=False, use_dictionary=["x0", "x1", "label"])
        n_bytes, file_index = n_bytes + path.stat().st_size, file_index + 1
    return n_bytes


class WorkerMonitor(SchedulerPlugin):
    """Counts aggregated partitions and lost workers; kills the worker of partition
    `kill_at_count`.
    """

    def __init__(self, pids: dict[str, int], kill_at_count: int | None) -> None:
        self.pids, self.kill_at_count = pids, kill_at_count
        self.n_aggregated = self.n_lost = 0

    def transition(self, key: Any, start: str, finish: str, *args: Any, **details: Any) -> None:
        if (start, finish) == ("processing", "memory") and key[0].startswith("tally-"):
            self.n_aggregated += 1
            if self.n_aggregated == self.kill_at_count:
                os.kill(self.pids[details["worker"]], signal.SIGKILL)

    def remove_worker(self, *args: Any, **details: Any) -> None:
        self.n_lost += 1


def get_peak_memory(dask_worker: Any) -> int:
    return max(dask_worker.monitor.quantities["memory"])


def run_comparison(
    client: Client, frame: Any, kill_at_count: int | None
) -> tuple[nbmagic.Comparison, WorkerMonitor]:
    monitor = WorkerMonitor(client.run(os.getpid), kill_at_count)
    client.cluster.scheduler.add_plugin(monitor, name=f"watcher-{kill_at_count}")
    start = time.perf_counter()
    result = nbmagic.compare(frame, "label")
    seconds, peak = time.perf_counter() - start, max(client.run(get_peak_memory).values())
    print(
        f"{seconds:.0f} s, {monitor.n_aggregated} partitions aggregated, {monitor.n_lost} workers "
        f"lost, highest memory seen in a worker {peak / 1e6:.0f} MB"
    )
    return result, monitor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker-megabytes", type=int, default=500)
    limit = parser.parse_args().worker_megabytes * 10**6
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(
            n_workers=N_WORKERS,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        n_bytes = write_files(Path(directory), DATA_TO_MEMORY_RATIO * N_WORKERS * limit)
        frame = dd.read_parquet(directory)
        print(
            f"{n_bytes / 1e6:,.0f} MB of Parquet in {frame.npartitions} partitions: "
            f"{n_bytes / (N_WORKERS * limit):.2f} times {N_WORKERS} workers of {limit / 1e6:.0f} MB"
        )
        uninterrupted, _ = run_comparison(client, frame, None)
        interrupted, monitor = run_comparison(client, frame, frame.npartitions // 2)
        rows = frame.head(10_000)

    print(uninterrupted, uninterrupted.summary.row_counts, sep="\n")
    is_identical = uninterrupted.leaderboard.equals(interrupted.leaderboard) and all(
        uninterrupted.predict_proba(rows, name).equals(interrupted.predict_proba(rows, name))
        for name in uninterrupted.models
    )
    print(f"Leaderboard and probabilities the same to the last bit: {is_identical}")
    if not (is_identical and monitor.n_lost):
        raise SystemExit("The results differ, or no worker was lost.")


if __name__ == "__main__":
    main()
