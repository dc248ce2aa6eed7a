"""Compare the standard naive Bayes variants with scikit-learn and with textbook examples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

from nbmagic import MixedNB, compare
from nbmagic.options import Options
from nbmagic.training.dataset import Dataset

COLUMNS = {
    "gaussian": ["height", "width"],
    "bernoulli": ["member", "flag"],
    "multinomial": ["visits", "calls"],
    "categorical": ["colour", "town"],
}


def predict_sklearn_proba(family, frame, alpha, train=slice(None), weights=None):
    """Return scikit-learn's probabilities for all rows, fitted on the rows in `train`."""
    columns = frame[COLUMNS[family]]
    if family in ("bernoulli", "categorical"):
        columns = columns.apply(lambda column: pd.factorize(column)[0])
    model = {
        "gaussian": GaussianNB(var_smoothing=0),
        "bernoulli": BernoulliNB(alpha=alpha),
        "multinomial": MultinomialNB(alpha=alpha),
        "categorical": CategoricalNB(alpha=alpha),
    }[family]
    return model.fit(columns[train], frame["y"][train], weights).predict_proba(columns)


def predict_nbmagic_proba(frame, variant, weights=None, **options):
    model = MixedNB(variant, **options).fit(frame.drop(columns="y"), frame["y"], weights)
    return model.predict_proba(frame)


def make_documents(rng, n_rows=150):
    """Return synthetic documents and labels, which stop words and stemming do not affect."""
    words = np.array([f"w{first}{second}" for first in "abcdef" for second in "uvwxyz"])
    labels = rng.integers(3, size=n_rows)
    word_proba = rng.dirichlet(np.full(len(words), 2), 3)
    return [
        " ".join(rng.choice(words, rng.integers(8, 20), p=word_proba[y])) for y in labels
    ], labels


@pytest.mark.parametrize("family", COLUMNS)
@pytest.mark.parametrize(("n_classes", "alpha"), [(2, 1), (4, 0.25)])
@pytest.mark.parametrize("weighted", [False, True])
def test_family_matches_sklearn(make_mixed, rng, family, n_classes, alpha, weighted):
    frame = make_mixed(n_classes=n_classes)
    weights = rng.uniform(0.2, 3, len(frame)) if weighted else None
    expected = predict_sklearn_proba(family, frame, alpha, weights=weights)
    family_frame = frame[[*COLUMNS[family], "y"]]
    assert_allclose(
        predict_nbmagic_proba(family_frame, family, weights, alpha=alpha), expected, atol=1e-6
    )


def test_averaged_and_weighted_are_family_means(mixed):
    family_proba = [predict_sklearn_proba(family, mixed, 1) for family in COLUMNS]
    assert_allclose(
        predict_nbmagic_proba(mixed, "averaged", alpha=1), np.mean(family_proba, axis=0), atol=1e-6
    )
    weighted = predict_nbmagic_proba(
        mixed, "weighted", alpha=1, family_weights={"gaussian": 3, "bernoulli": 1}
    )
    assert_allclose(weighted, 0.75 * family_proba[0] + 0.25 * family_proba[1], atol=1e-6)


def test_joint_applies_prior_once(mixed):
    families = ["gaussian", "bernoulli", "categorical"]
    prior = mixed["y"].value_counts().sort_index().to_numpy()
    product = (
        np.prod([predict_sklearn_proba(family, mixed, 1) for family in families], axis=0) / prior**2
    )
    normal = dict.fromkeys(COLUMNS["gaussian"], "normal")
    joint = predict_nbmagic_proba(
        mixed, "joint", alpha=1, ignore=COLUMNS["multinomial"], distributions=normal
    )
    assert_allclose(joint, product / product.sum(axis=1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_stacked_is_logistic_regression_on_out_of_fold_probabilities(make_mixed, n_classes):
    frame = make_mixed(n_classes=n_classes)
    folds = Dataset.from_data(frame.drop(columns="y"), frame["y"], Options()).assign_folds(
        slice(None), 5
    )

    def build_meta_features(train):  # for two classes, one probability is redundant
        return np.hstack(
            [predict_sklearn_proba(x, frame, 1, train)[:, int(n_classes == 2) :] for x in COLUMNS]
        )

    out_of_fold = sum(
        build_meta_features(folds != fold) * (folds == fold)[:, None] for fold in range(5)
    )
    meta_learner = LogisticRegression(solver="newton-cg", tol=1e-12).fit(out_of_fold, frame["y"])
    expected = meta_learner.predict_proba(build_meta_features(slice(None)))
    assert_allclose(predict_nbmagic_proba(frame, "stacked", alpha=1), expected, atol=1e-6)


def test_gaussian_misclassifies_6_of_150_iris_rows():
    rows, species = load_iris(return_X_y=True)
    assert (MixedNB("gaussian").fit(rows, species).predict(rows) != species).sum() == 6


def test_categorical_matches_15_row_textbook_example():
    frame = pd.DataFrame(
        {
            "a": np.repeat([1, 2, 3], 5),
            "b": list("SMMSSSMMLLLMMLL"),
            "y": [-1, -1, 1, 1, -1, -1, -1, 1, 1, 1, 1, 1, 1, 1, -1],
        }
    )
    options, row = {"categorical": ["a", "b"], "alpha": 1}, pd.DataFrame({"a": [2], "b": ["S"]})
    model = MixedNB("categorical", **options).fit(frame[["a", "b"]], frame["y"])
    assert model.predict_proba(row)[0, 0] == pytest.approx(0.64)
    result = compare(frame, "y", **options)
    assert result.predict_proba(row, "categorical").loc[0, -1] == pytest.approx(0.64)
    assert {"stacked", "column_stacked"} <= result.absent.keys()


@pytest.mark.parametrize("variant", ["multinomial", "column_stacked"])
def test_count_matrix_with_one_row_per_class_is_memorized(variant):
    counts, labels = np.random.default_rng(1).integers(5, size=(6, 100)), np.arange(1, 7)
    assert MixedNB(variant).fit(counts, labels).predict(counts).tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("variant", "sklearn_class"), [("multinomial", MultinomialNB), ("bernoulli", BernoulliNB)]
)
def test_text_variants_match_sklearn_after_count_vectorizer(rng, variant, sklearn_class):
    texts, labels = make_documents(rng)
    actual, expected = (
        make_pipeline(CountVectorizer(), model).fit(texts[:100], labels[:100]).predict_proba(texts)
        for model in (MixedNB(variant, alpha=0.5), sklearn_class(alpha=0.5))
    )
    assert_allclose(actual, expected, atol=1e-6)


def test_text_variant_matches_multinomial_or_bernoulli(rng):
    texts, labels = make_documents(rng)
    actual = predict_nbmagic_proba(
        pd.DataFrame({"note": texts, "y": labels}), "text", alpha=1, language=None
    )
    counts = CountVectorizer().fit_transform(texts)
    expected = [
        sklearn_class().fit(counts, labels).predict_proba(counts)
        for sklearn_class in (MultinomialNB, BernoulliNB)
    ]
    assert min(abs(actual - proba).max() for proba in expected) < 1e-6
