"""Compare accuracy, log loss and CPU time with boosting and logistic regression on the same folds.

    pip install lightgbm catboost
    python benchmarks/accuracy.py DIRECTORY [MODEL ...]

DIRECTORY holds NAME.csv or NAME.csv.gz files, and an index.json such as
[{"name": "titanic", "target": "Survived", "leaks": []}].
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import tables
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import nbmagic

MODELS = {
    "column_stacked": lambda: nbmagic.MixedNB(),
    "lightgbm": peers.EarlyStoppedLightGBM,
    "catboost": peers.DefaultCatBoost,
    "boosting": lambda: HistGradientBoostingClassifier(random_state=0),
    "logistic": peers.make_logistic_pipeline,
}


def iter_fold_scores(
    name: str, raw_frame: pd.DataFrame, labels: np.ndarray
) -> Iterator[dict[str, float]]:
    frame = raw_frame if name == "column_stacked" else peers.clean_frame(raw_frame)
    for train, test in tables.make_splits(labels):
        model, start = MODELS[name](), time.process_time()
        proba = model.fit(frame.iloc[train], labels[train]).predict_proba(frame.iloc[test])
        yield {
            "cpu_seconds": time.process_time() - start,
            "accuracy": (proba.argmax(axis=1) == labels[test]).mean(),
            "log_loss": log_loss(labels[test], proba, labels=np.unique(labels)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    arguments = parser.parse_args()
    scores = {}
    for table, raw_frame, labels in tables.load_real_tables(arguments.data_directory):
        for name in arguments.models or MODELS:
            mean = scores[table, name] = pd.DataFrame(
                iter_fold_scores(name, raw_frame, labels)
            ).mean()
            print(f"{table:<20}{name:<16}", *(f"{x} {mean[x]:.4f}" for x in mean.index), flush=True)
    print(pd.DataFrame(scores).T.groupby(level=1, sort=False).mean().round(4).to_string())


if __name__ == "__main__":
    main()
