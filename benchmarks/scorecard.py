"""Scorecards of at most six bins per column, beside optbinning's on the same splits:
python benchmarks/scorecard.py DIRECTORY

It needs `pip install optbinning`. Times are CPU seconds per fit, after one warm-up fit.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import tables
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import nbmagic

MAX_BINS = 6
TABLE_NAMES = (
    *("german_credit", "credit_approval", "credit_default"),
    *("bank_marketing", "telco_churn", "adult"),
)


def fit_nbmagic(frame: pd.DataFrame, labels: np.ndarray) -> tuple[Callable, int]:
    """Return a function from rows to points, and the number of lines."""
    model = nbmagic.MixedNB(max_bins=MAX_BINS, positive=1).fit(frame, labels).model_
    return model.predict_points, len(model.build_scorecard())


def fit_optbinning(frame: pd.DataFrame, labels: np.ndarray) -> tuple[Callable, int]:
    """As `fit_nbmagic`. Text is converted to numbers and IDs are dropped, as an analyst would."""
    text_columns = frame.select_dtypes(exclude="number")
    numbers = [x for x in text_columns if pd.to_numeric(frame[x], "coerce").notna().mean() > 0.9]
    categories = [x for x in text_columns if x not in numbers and not frame[x].is_unique]
    columns = [x for x in frame if x not in text_columns or x in (*numbers, *categories)]

    def prepare_rows(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[columns].astype(dict.fromkeys(categories, object))
        return rows.assign(**{name: pd.to_numeric(rows[name], "coerce") for name in numbers})

    scorecard = Scorecard(
        BinningProcess(columns, categorical_variables=categories, max_n_bins=MAX_BINS),
        LogisticRegression(max_iter=1_000),
        scaling_method="pdo_odds",
        scaling_method_params={"pdo": 20, "odds": 50, "scorecard_points": 600},
    ).fit(prepare_rows(frame), labels, metric_missing="empirical")
    return lambda rows: scorecard.score(prepare_rows(rows)), len(scorecard.table())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    warnings.simplefilter("ignore")
    fit_functions, records = {"nbmagic": fit_nbmagic, "optbinning": fit_optbinning}, []
    for name, frame, labels in tables.load_real_tables(parser.parse_args().directory):
        for library, fit_scorecard in fit_functions.items() if name in TABLE_NAMES else ():
            if all(x[1] != library for x in records):
                fit_scorecard(frame.head(500), labels[:500])
            for train, test in tables.make_splits(labels):
                start = time.process_time()
                predict_points, n_lines = fit_scorecard(frame.iloc[train], labels[train])
                seconds = time.process_time() - start
                auc = roc_auc_score(labels[test], -np.asarray(predict_points(frame.iloc[test])))
                records.append((name, library, auc, seconds, n_lines))
    scores = pd.DataFrame(records, columns=["table", "library", "auc", "seconds", "lines"])
    table = scores.groupby(["table", "library"]).mean().unstack()
    table.loc["mean"] = table.mean()
    print(table.round(4).to_string())


if __name__ == "__main__":
    main()
