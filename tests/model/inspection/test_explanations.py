import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from nbmagic import MixedNB, compare
from nbmagic.datasets import make_books
from nbmagic.options import VARIANTS

MIXTURES = ("averaged", "weighted")


def sum_contributions(result, rows, variant):
    terms = result.explain(rows, variant)
    assert terms.columns.tolist() == ["row", "class", "term", "value", "contribution"]
    return terms.groupby(["row", "class"])["contribution"].sum().unstack().loc[rows.index]


@pytest.fixture(scope="module", params=[2, 3])
def result_and_rows(request, make_mixed):
    rng, frame = np.random.default_rng(0), make_mixed(n_classes=request.param)
    words = np.array(["slow", "quick", "sweet", "sting", "purr", "hill", "hive", "milk"])
    frame["note"] = [" ".join([*rng.choice(words, 7), y * rng.integers(2)]) for y in frame["y"]]
    frame["when"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=240), "D")
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    rows = frame.head(30).set_axis(range(130, 100, -1))
    rows.loc[130, ["town", "height", "note"]] = ["Atlantis", 1e4, "unheard of"]
    return compare(frame, "y", cv=2, balance=request.param == 2), rows


@pytest.mark.parametrize("variant", VARIANTS)
def test_contributions_reproduce_probabilities(result_and_rows, variant):
    result, rows = result_and_rows
    total = sum_contributions(result, rows, variant)
    proba = total if variant in MIXTURES else softmax(total, axis=1)
    assert_allclose(proba, result.predict_proba(rows, variant, check=False), atol=1e-6)


def test_multilabel_contributions_sum_to_log_odds():
    books = make_books(200)
    result, rows = compare(books, "genres", cv=2, top_labels=3), books.head(10)
    for variant in result.models:
        total = sum_contributions(result, rows, variant)
        proba = total if variant in MIXTURES else expit(total)
        assert_allclose(proba, result.predict_proba(rows, variant), atol=1e-6)


def test_explain_displays_raw_values(mixed):
    model = MixedNB("joint").fit(mixed.drop(columns="y"), mixed["y"])
    values = model.explain(mixed.head(1)).groupby("term")["value"].first()
    assert values.drop("(base)").map(str).to_dict() == mixed.iloc[0].drop("y").map(str).to_dict()


def test_interaction_term_explains_xor(rng):
    rows = pd.DataFrame(rng.integers(2, size=(400, 3)), columns=["a", "b", "c"])
    labels = rows["a"] ^ rows["b"]
    model = MixedNB().fit(rows, labels)
    assert model.score(rows, labels) == 1
    terms = model.explain(rows.head(1))
    largest = terms.loc[terms["contribution"].idxmax()]
    assert (largest["term"], largest["value"]) == ("a × b", tuple(rows.iloc[0, :2].map(str)))
    assert MixedNB(max_pairs=0).fit(rows, labels).score(rows, labels) < 0.8


def test_empty_input_returns_empty_output(result_and_rows):
    result, rows = result_and_rows
    for variant in VARIANTS:
        for method in (result.predict, result.predict_proba, result.explain):
            assert len(method(rows.head(0), variant)) == 0
