"""Score the text models against scikit-learn's on five folds: python benchmarks/text.py
DIRECTORY
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import tables
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import nbmagic

TOP_LABELS = 6


def to_documents(frame: pd.DataFrame) -> np.ndarray:
    return frame.iloc[:, 0].fillna("").to_numpy()


def make_reference_models(*, is_multilabel: bool) -> dict:
    models = {
        "MultinomialNB": (CountVectorizer, MultinomialNB()),
        "tfidf_logistic": (TfidfVectorizer, LogisticRegression(C=10, max_iter=1_000)),
    }
    return {
        name: make_pipeline(
            FunctionTransformer(to_documents),
            vectorizer(stop_words="english"),
            OneVsRestClassifier(model) if is_multilabel else model,
        )
        for name, (vectorizer, model) in models.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    scores = {}
    for entry, frame in tables.iter_entries(
        parser.parse_args().data_directory, "text", "multilabel"
    ):
        target, is_multilabel = entry["target"], entry["kind"] == "multilabel"
        metric = "f1" if is_multilabel else "accuracy"
        options = {"cv": KFold(5, shuffle=True, random_state=0)}
        if is_multilabel:
            options |= {"top_labels": TOP_LABELS, "label_separator": entry.get("label_separator")}
        text = entry["text_columns"][0]
        text_result = nbmagic.compare(
            frame[[text, target]],
            target,
            text=[text],
            rivals=make_reference_models(is_multilabel=is_multilabel),
            **options,
        )
        all_columns_result = nbmagic.compare(frame, target, **options)
        scores[entry["name"], metric] = {
            **text_result.leaderboard.loc[["MultinomialNB", "tfidf_logistic", "text"], metric],
            "column_stacked": text_result.leaderboard.loc["column_stacked", metric],
            "with all columns": all_columns_result.leaderboard.loc["column_stacked", metric],
        }
    print(pd.DataFrame(scores).T.round(4).to_string())


if __name__ == "__main__":
    main()
