"""Time this checkout against an earlier one on small, wide and many-class tables.

    git worktree add ../release 94e67d4
    python benchmarks/against_release.py ../release --data DIRECTORY [CASE ...]

Each case runs in a new process per checkout. A ratio is the earlier checkout's time over this
one's. Wall times need an idle machine.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
MAX_MEMORY_BYTES = 8 * 2**30  # terminates a case with unbounded memory growth
N_REPEATS = 3
CLOCKS = {"wall": time.perf_counter, "CPU": time.process_time}
Job = Callable[[], object]
Case = Callable[[Path], Job | dict[str, Job]]  # A dict has one job per table.
Jobs = TypeVar("Jobs", Job, dict[str, Job])


@dataclass(frozen=True)
class Measurement:
    seconds: dict[str, dict[str, float]]  # By clock, then by table.
    peak_megabytes: float
    outcome: str


def compare(frame: pd.DataFrame, target: str, **options: Any) -> Any:
    import nbmagic

    return nbmagic.compare(frame, target, **options)


def run_imports_before(job: Jobs) -> Jobs:
    """Run a small comparison, so that `job` is timed without imports, and return `job`."""
    from nbmagic.datasets import make_books

    compare(make_books(60), "genres", cv=2).to_html()
    return job


def prepare_first_cell(data_directory: Path) -> Job:
    """The first cell in a new kernel, with the report."""
    from IPython.core.interactiveshell import InteractiveShell

    rng, shell = np.random.default_rng(0), InteractiveShell.instance()
    frame = pd.DataFrame(np.hstack([rng.normal(size=(2_000, 10)), rng.poisson(2, (2_000, 10))]))
    shell.user_ns["frame"] = frame.assign(
        y=pd.qcut(frame[0] + frame[1] + frame[10] / 3, 4, labels=False)
    )
    shell.run_line_magic("config", "HistoryManager.enabled = False")

    def run_cell() -> None:
        shell.run_line_magic("load_ext", "nbmagic")
        shell.run_line_magic("mixednb", "frame -t y").to_html()

    return run_cell


def _make_wide_frame(size: int = 2_000) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(size=(size, size + 1))
    return pd.DataFrame(values[:, 1:]).add_prefix("x").assign(y=values[:, :9].sum(axis=1) > 0)


def prepare_wide(data_directory: Path) -> Job:
    """compare, 1,500 x 1,500."""
    return run_imports_before(partial(compare, _make_wide_frame(1_500), "y"))


def prepare_wide_gaussian(data_directory: Path) -> Job:
    """A gaussian fit, 2,000 x 2,000."""
    from nbmagic import MixedNB

    frame = _make_wide_frame()
    labels = frame.pop("y")
    return run_imports_before(partial(MixedNB("gaussian").fit, frame, labels))


def prepare_wide_scikit_learn(data_directory: Path) -> Job:
    """GaussianNB on the same table."""
    from sklearn.naive_bayes import GaussianNB

    frame = _make_wide_frame()
    labels = frame.pop("y")
    return run_imports_before(partial(GaussianNB().fit, frame, labels))


def _load_table(data_directory: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(next(data_directory.glob(f"{name}.csv*")), low_memory=False)


def prepare_letter(data_directory: Path) -> Job:
    """compare on letter, 26 classes."""
    import tables

    entry, frame = next(
        x for x in tables.iter_entries(data_directory, "tabular") if x[0]["name"] == "letter"
    )
    return run_imports_before(partial(compare, frame, entry["target"]))


def prepare_goodreads(data_directory: Path) -> Job:
    """compare on Goodreads, 6 labels."""
    return run_imports_before(
        partial(compare, _load_table(data_directory, "books_goodreads"), "genres", top_labels=6)
    )


def prepare_all_tables(data_directory: Path) -> dict[str, Job]:
    """compare and the report, on every tabular table."""
    import tables

    def render_report(frame: pd.DataFrame, target: str) -> str:
        return compare(frame, target).to_html()

    entries = tables.iter_entries(data_directory, "tabular")
    return run_imports_before(
        {entry["name"]: partial(render_report, frame, entry["target"]) for entry, frame in entries}
    )


REPEATED_CASES = (prepare_first_cell, prepare_wide_gaussian, prepare_wide_scikit_learn)
CASES = (
    *REPEATED_CASES,
    prepare_wide,
    prepare_letter,
    prepare_goodreads,
    prepare_all_tables,
)


def get_case_name(case: Case) -> str:
    return case.__name__.removeprefix("prepare_")


def run_in_process(case: Case, data_directory: Path) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    jobs, outcome = case(data_directory), "done"
    seconds: dict[str, dict[str, float]] = {clock: {} for clock in CLOCKS}
    for table, job in (jobs if isinstance(jobs, dict) else {"": jobs}).items():
        starts = {clock: get_time() for clock, get_time in CLOCKS.items()}
        try:
            job()
        except (MemoryError, ValueError) as error:
            outcome = type(error).__name__
        for clock, get_time in CLOCKS.items():
            seconds[clock][table] = get_time() - starts[clock]
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(json.dumps(asdict(Measurement(seconds, megabytes, outcome))))


def measure_case(checkout: Path, case: Case, data_directory: Path) -> Measurement:
    """Return the run with the least wall time."""
    with tempfile.TemporaryDirectory() as link_directory:
        Path(link_directory, "nbmagic_templates").symlink_to(checkout / "templates")
        command = [
            sys.executable,
            __file__,
            "-",
            get_case_name(case),
            "--data",
            str(data_directory),
        ]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout), link_directory])}
        # Cache bytecode, as an installed package does.
        if case is prepare_first_cell:
            environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": link_directory}
        runs = [
            subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
            for _ in range(N_REPEATS if case in REPEATED_CASES else 1)
        ]
    measurements = (Measurement(**json.loads(run.stdout.splitlines()[-1])) for run in runs)
    return min(measurements, key=lambda x: sum(x.seconds["wall"].values()))


def print_ratios(release: Measurement, current: Measurement) -> None:
    tables_by_clock = {}
    for clock in CLOCKS:
        table = pd.DataFrame({"release": release.seconds[clock], "current": current.seconds[clock]})
        release_seconds, current_seconds = table.sum()
        table["ratio"] = table["release"] / table["current"]
        tables_by_clock[clock] = table
        print(
            f"  {clock:<5}{release_seconds:8.3f} s -> {current_seconds:8.3f} s"
            f"  {release_seconds / current_seconds:5.2f}x",
            f" mean of the tables' ratios {table['ratio'].mean():.2f}x" * (len(table) > 1),
        )
    memory_texts = (f"{x.peak_megabytes:,.0f} MB, {x.outcome}" for x in (release, current))
    print("  peak ", " -> ".join(memory_texts), flush=True)
    if len(tables := pd.concat(tables_by_clock, axis=1)) > 1:
        print(tables.round(2).to_string(), flush=True)


def main() -> None:
    cases_by_name = {get_case_name(case): case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the earlier checkout")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases_by_name))
    parser.add_argument("--data", type=Path, required=True, help="real tables; see accuracy.py")
    args = parser.parse_intermixed_args()
    for case in map(cases_by_name.__getitem__, args.cases or cases_by_name):
        if str(args.release) == "-":
            run_in_process(case, args.data)
            continue
        print(case.__doc__)
        checkouts = (args.release.resolve(), BENCHMARK_DIRECTORY.parent)
        print_ratios(*(measure_case(checkout, case, args.data) for checkout in checkouts))


if __name__ == "__main__":
    main()
