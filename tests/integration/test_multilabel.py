import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

from nbmagic import MixedNB, compare
from nbmagic.datasets import make_books

pytestmark = pytest.mark.slow
LABELS = ["crime", "drama", "saga"]
LABEL_FORMATS = {
    "sets": set,
    "tuples": tuple,
    "arrays": np.array,
    "repr": repr,
    "joined": "|".join,
}


@pytest.fixture(scope="module")
def multilabel_data():
    rng = np.random.default_rng(0)
    indicator_matrix = rng.random((150, 3)) < 0.4
    indicator_matrix[~indicator_matrix.any(axis=1), 1] = True
    rows = pd.DataFrame(indicator_matrix * 2 + rng.normal(size=(150, 3)), columns=list("abc"))
    label_lists = pd.Series([np.array(LABELS)[row].tolist() for row in indicator_matrix])
    return rows, indicator_matrix, label_lists, compare(rows.assign(y=label_lists), "y", cv=2)


@pytest.mark.parametrize("label_format", [*LABEL_FORMATS, "columns"])
def test_multilabel_formats_give_same_result(multilabel_data, label_format):
    rows, indicator_matrix, label_lists, expected = multilabel_data
    if label_format == "columns":
        result = compare(
            rows.join(pd.DataFrame(indicator_matrix * 1, columns=LABELS)), LABELS, cv=2
        )
    else:
        separator = "|" if label_format == "joined" else None
        frame = rows.assign(
            y=pd.Series([LABEL_FORMATS[label_format](x) for x in label_lists], dtype=object)
        )
        result = compare(frame, "y", cv=2, label_separator=separator)
    assert result.leaderboard.equals(expected.leaderboard)
    assert result.predict_proba(rows).equals(expected.predict_proba(rows))
    assert result.predict(rows).tolist() == expected.predict(rows).tolist()


def test_mixednb_accepts_multilabel_formats(multilabel_data):
    rows, indicator_matrix, label_lists, result = multilabel_data
    expected = result.predict_proba(rows, "column_stacked")
    y_pred = result.predict(rows, "column_stacked").tolist()
    for labels in (label_lists.tolist(), label_lists.map(set), label_lists.map(repr)):
        model = MixedNB().fit(rows, labels)
        assert_allclose(model.predict_proba(rows), expected)
        assert model.predict(rows).tolist() == y_pred
    for labels in (
        indicator_matrix,
        sparse.csr_array(indicator_matrix * 1),
        pd.DataFrame(indicator_matrix, None, LABELS),
    ):
        model = MixedNB().fit(rows, labels)
        assert_array_equal(model.predict(rows), [np.isin(LABELS, row) for row in y_pred])
        jaccard = metrics.jaccard_score(indicator_matrix, model.predict(rows), average="samples")
        assert model.score(rows, labels) == pytest.approx(jaccard)


def test_multilabel_scores_are_sample_averages(multilabel_data):
    rows, indicator_matrix, label_lists, _ = multilabel_data
    frame = rows.assign(y=label_lists)
    result = compare(
        frame[:90], "y", cv=2, test=frame[90:], rivals={"forest": RandomForestClassifier(10)}
    )
    assert result.metric == "f1"
    assert result.test_scores.loc["forest", "f1"] > result.test_scores.loc["baseline", "f1"]
    scorers = {
        "accuracy": metrics.jaccard_score,
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
        "f1": metrics.f1_score,
    }
    for variant in result.models:
        y_pred = [np.isin(LABELS, row) for row in result.predict(frame[90:], variant)]
        for metric, scorer in scorers.items():
            expected = scorer(indicator_matrix[90:], np.array(y_pred), average="samples")
            assert result.test_scores.loc[variant, metric] == pytest.approx(expected)


def test_delimited_target_is_reported(multilabel_data):
    rows, _, label_lists, _ = multilabel_data
    finding = compare(rows.assign(y=label_lists.map("|".join)), "y", cv=2).findings.iloc[0]
    assert finding["code"] == "delimited_target"
    assert "label_separator = '|'" in finding["message"]


def test_top_labels_selects_most_frequent_genres():
    books = make_books(500)
    result = compare(books, "genres", top_labels=6, test_size=0.2, cv=2)
    top_genres = books["genres"].explode().value_counts().index[:6]
    assert set(result.predict_proba(books.head(1)).columns) == set(top_genres)
    n_unlabeled = sum(set(top_genres).isdisjoint(genres) for genres in books["genres"])
    assert f"Dropped {n_unlabeled} of 500" in " ".join(result.findings["message"])
    assert result.columns.loc["description", "family"] == "text"
    scores = result.test_scores["f1"]
    assert scores[result.best] > scores["baseline"] + 0.2


def test_multilabel_frame_preserves_column_order(rng):
    rows = pd.DataFrame(rng.normal(size=(200, 3)), columns=[*"zab"])
    labels = (rows > 0).astype(int).add_prefix("is_")
    assert cross_val_score(MixedNB("gaussian"), rows, labels, cv=2, scoring="f1_micro").min() > 0.85
    model = MixedNB("gaussian").fit(rows, labels)
    assert model.classes_.tolist() == list(labels)
    assert ((model.predict_proba(rows) > 0.5) == labels).mean(axis=None) > 0.9
