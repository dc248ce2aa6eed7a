"""Benchmark tables: simulated ones of any size, and real ones from a directory."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

CONTINUOUS = [f"size{index}" for index in range(10)]
BINARY = [f"flag{index}" for index in range(6)]
COUNTS = [f"count{index}" for index in range(4)]
MAX_ROWS = 20_000
MIN_CLASS_SIZE = 10


def simulate_table(
    n_rows: int, *, floats: bool = False, n_classes: int = 4, seed: int = 7
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return 20 columns of three types, and labels binned from a noisy sum with one interaction."""
    rng = np.random.default_rng(seed)
    sizes = rng.normal(size=(len(CONTINUOUS), n_rows))
    flags = rng.integers(0, 2, (len(BINARY), n_rows))
    counts = rng.poisson(4, (len(COUNTS), n_rows))
    score = 2 * sizes[0] + sizes[1] + sizes[2] * sizes[3] / 2 + abs(sizes[4]) + flags[0]
    score += (counts[0] - counts[1]) / 4 + rng.normal(size=n_rows) / 2
    sizes = 2_000 + 300 * sizes
    columns = [*(sizes if floats else sizes.astype(int)), *flags, *counts]
    frame = pd.DataFrame(dict(zip(CONTINUOUS + BINARY + COUNTS, columns, strict=True)))
    return frame.astype(float) if floats else frame, pd.qcut(score, n_classes, labels=False)


def iter_entries(data_directory: Path, *kinds: str) -> Iterator[tuple[dict, pd.DataFrame]]:
    """Yield the index.json entry (name, target, kind, leaks) and the frame of each table of
    `kinds`.
    """
    for entry in json.loads((data_directory / "index.json").read_text(encoding="utf-8")):
        if entry.get("kind", "tabular") in kinds:
            path = next(data_directory.glob(f"{entry['name']}.csv*"))
            yield entry, pd.read_csv(path, low_memory=False)


def load_real_tables(data_directory: Path) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    """Yield the raw tables without known leaks, unlabeled rows and rare classes."""
    for entry, frame in iter_entries(data_directory, "tabular"):
        frame = frame.drop(columns=entry.get("leaks", []))
        sizes = frame.groupby(entry["target"])[entry["target"]].transform("size")
        frame = frame[sizes >= MIN_CLASS_SIZE]
        if len(frame) > MAX_ROWS:
            frame = frame.sample(MAX_ROWS, random_state=0)
        labels = pd.factorize(frame.pop(entry["target"]), sort=True)[0]
        yield entry["name"], frame.reset_index(drop=True), labels


def make_splits(labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return five, two or one of five stratified splits, depending on the row count."""
    count = 5 if len(labels) < 3_000 else 2 if len(labels) < 10_000 else 1
    return list(StratifiedKFold(5, shuffle=True, random_state=0).split(labels, labels))[:count]
