"""Measure `costs` and `min_accuracy` on test rows.

python benchmarks/decisions.py DIRECTORY [costs] [min_accuracy] [--splits N]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import tables
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split

import nbmagic

COST_TABLES = ("telco_churn", "german_credit", "bank_marketing", "credit_default", "hr_attrition")
MIN_ACCURACY_TABLES = ("adult", "sms_spam", "dry_bean")


def load_table(data_directory: Path, name: str) -> tuple[pd.DataFrame, str]:
    entry, frame = next(
        x for x in tables.iter_entries(data_directory, "tabular", "text") if x[0]["name"] == name
    )
    return frame.drop(columns=entry["leaks"]).dropna(subset=entry["target"]), entry["target"]


def compute_mean_cost(y_true: np.ndarray, y_pred: np.ndarray, ratio: float) -> float:
    return float(np.mean(ratio * (y_true > y_pred) + (y_pred > y_true)))


def measure_costs(data_directory: Path, n_splits: int = 3) -> pd.DataFrame:
    """Return the mean cost per test row over the splits. A false negative costs `ratio`."""
    records = []
    for name in COST_TABLES:
        frame, target = load_table(data_directory, name)
        minority_class = frame[target].value_counts().index[-1]
        y_true, cleaned_frame = (
            (frame[target] == minority_class).to_numpy(int),
            peers.clean_frame(frame.drop(columns=target)),
        )
        for seed in range(n_splits):
            rows = np.arange(len(frame))
            train, test = train_test_split(rows, test_size=0.3, stratify=y_true, random_state=seed)
            for ratio in (3, 10):
                result = nbmagic.compare(frame.iloc[train], target, costs={minority_class: ratio})
                nbmagic_pred = (result.predict(frame.iloc[test]) == minority_class).to_numpy(int)
                peer = TunedThresholdClassifierCV(
                    HistGradientBoostingClassifier(random_state=seed),
                    scoring=make_scorer(compute_mean_cost, greater_is_better=False, ratio=ratio),
                ).fit(cleaned_frame.iloc[train], y_true[train])
                predictions = (nbmagic_pred, peer.predict(cleaned_frame.iloc[test]))
                records.append(
                    (ratio, name, *(compute_mean_cost(y_true[test], x, ratio) for x in predictions))
                )
    table = pd.DataFrame(records, columns=["ratio", "table", "nbmagic", "tuned boosting"])
    means = table.assign(table="mean")
    return pd.concat([table, means]).groupby(["ratio", "table"], sort=False).mean().sort_index()


def measure_min_accuracy(data_directory: Path, n_splits: int = 10) -> pd.DataFrame:
    """Return how many of the splits reach `min_accuracy`, and the mean coverage."""
    records = []
    for name in MIN_ACCURACY_TABLES:
        frame, target = load_table(data_directory, name)
        for seed in range(n_splits):
            train, test = train_test_split(frame, test_size=0.2, random_state=seed)
            result = nbmagic.compare(train, target, random_state=seed)
            y_true = result.summary.outcome.target.decode(
                result.summary.outcome.target.encode(test[target])[0], test.index
            )
            for accuracy in (0.95, 0.99):
                y_pred = result.predict(test, min_accuracy=accuracy).dropna()
                n_correct = (y_pred == y_true[y_pred.index]).sum()
                is_reached = n_correct >= accuracy * len(y_pred)
                records.append((name, accuracy, is_reached, len(y_pred) / len(test)))
    table = pd.DataFrame(records, columns=["table", "min_accuracy", "reached", "coverage"])
    return table.groupby(["table", "min_accuracy"]).agg({"reached": "sum", "coverage": "mean"})


def main() -> None:
    cases = {"costs": measure_costs, "min_accuracy": measure_min_accuracy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="real tables; see accuracy.py")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--splits", type=int, help="default: 3 for costs, 10 for min_accuracy")
    args = parser.parse_intermixed_args()
    options = {"n_splits": args.splits} if args.splits else {}
    for name in args.cases or cases:
        print(cases[name](args.data_directory, **options).round(3), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
