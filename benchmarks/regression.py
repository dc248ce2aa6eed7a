"""Score and time `MixedNBRegressor` beside LightGBM and ridge regression, on the same splits.

    python benchmarks/regression.py DIRECTORY [TABLE ...]

DIRECTORY holds NAME.csv.gz for each entry of its regression.json, a list of objects with `name`,
`target` and `drop`, the columns to omit. Times are CPU seconds on one thread, for a fit and its
predictions.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import KFold
from tables import MAX_ROWS
from threadpoolctl import threadpool_limits

from nbmagic import MixedNBRegressor

MAX_DUMMY_CATEGORIES = 100


def load_tasks(data_directory: Path) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    for task in json.loads((data_directory / "regression.json").read_text(encoding="utf-8")):
        frame = pd.read_csv(data_directory / f"{task['name']}.csv.gz", low_memory=False)
        frame = frame.dropna(subset=task["target"]).drop(columns=task["drop"])
        if len(frame) > MAX_ROWS:
            frame = frame.sample(MAX_ROWS, random_state=0)
        y = frame.pop(task["target"]).to_numpy(float)
        yield task["name"], frame.reset_index(drop=True), y


def make_splits(n_rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return five, two or one of five splits, depending on the row count."""
    splits = list(KFold(5, shuffle=True, random_state=0).split(np.arange(n_rows)))
    return splits[: 5 if n_rows < 3_000 else 2 if n_rows < 10_000 else 1]


def convert_to_categories(X: pd.DataFrame) -> pd.DataFrame:
    """Return `X` with categorical dtypes for text, and column names that LightGBM accepts."""
    X = X.set_axis([f"x{index}" for index in range(X.shape[1])], axis=1)
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def predict_lightgbm(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
    """Return the mean prediction of five early-stopped fold models."""
    parameters = {
        "objective": "regression",
        "learning_rate": 0.05,
        "feature_fraction": 0.6,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "num_threads": 1,
        "verbose": -1,
    }
    predictions = []
    for train, validation in KFold(5, shuffle=True, random_state=0).split(X):
        model = lightgbm.train(
            parameters,
            lightgbm.Dataset(X.iloc[train], y[train]),
            num_boost_round=2_000,
            valid_sets=[lightgbm.Dataset(X.iloc[validation], y[validation])],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        predictions.append(model.predict(X_test, num_threads=1))
    return np.mean(predictions, axis=0)


def predict_ridge(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
    names = [x for x in X if X[x].dtype != "category" or X[x].nunique() <= MAX_DUMMY_CATEGORIES]
    X, X_test = (pd.get_dummies(frame[names], dtype=float) for frame in (X, X_test))
    train, test = (((frame - X.mean()) / X.std().replace(0, 1)).fillna(0) for frame in (X, X_test))
    return RidgeCV(np.logspace(-1, 4, 6)).fit(train, y).predict(test)


def score_task(X: pd.DataFrame, y: np.ndarray) -> Iterator[dict]:
    """Yield one record per model and split."""
    peer_X = convert_to_categories(X)
    for train, test in make_splits(len(y)):
        regressor = MixedNBRegressor()
        for name, predict in (
            ("column_stacked", lambda X, y, X_test, x=regressor: x.fit(X, y).predict(X_test)),
            ("lightgbm", predict_lightgbm),
            ("ridge", predict_ridge),
        ):
            inputs, start = X if name == "column_stacked" else peer_X, time.process_time()
            y_pred = predict(inputs.iloc[train], y[train], inputs.iloc[test])
            record = {"model": name, "seconds": time.process_time() - start}
            record |= {"r2": r2_score(y[test], y_pred), "mae": mean_absolute_error(y[test], y_pred)}
            if name == "column_stacked":
                lower, upper = regressor.predict_interval(X.iloc[test], 0.9).to_numpy().T
                record["coverage"] = np.mean((lower <= y[test]) & (y[test] <= upper))
            yield record


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data_directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("tables", nargs="*", metavar="TABLE")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        records = [
            record | {"table": name}
            for name, X, y in load_tasks(arguments.data_directory)
            if not arguments.tables or name in arguments.tables
            for record in score_task(X, y)
        ]
    scores = pd.DataFrame(records).groupby(["table", "model"]).mean().unstack()
    coverage = scores["coverage", "column_stacked"].rename("coverage")
    print(scores["r2"].join(coverage).round(3).to_string(), end="\n\n")
    mae_ratios = scores["mae"].div(scores["mae", "lightgbm"], axis=0)
    summary = {
        "r2": scores["r2"].mean(),
        "mae_over_lightgbm": np.exp(np.log(mae_ratios).mean()),
        "seconds": scores["seconds"].mean(),
    }
    print(pd.DataFrame(summary).round(3).to_string())
    print(f"90% interval: mean coverage {coverage.mean():.3f}, lowest {coverage.min():.3f}")


if __name__ == "__main__":
    main()
