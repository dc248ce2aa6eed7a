import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from nbmagic import MixedNB, Model
from nbmagic.datasets import make_books


@pytest.fixture(scope="module")
def discrete_data():
    """Return data with so few distinct values that `terms()` lists each one."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": rng.integers(20, 26, 900) / 2,
            "member": rng.choice(["no", "yes"], 900),
            "town": rng.choice(["Oslo", "Lima", "Pune"], 900, p=[0.5, 0.3, 0.2]),
        }
    )
    score = frame["size"] - 11 + 3 * ((frame["town"] == "Oslo") ^ (frame["member"] == "yes")) - 1.5
    return frame, np.digitize(score + rng.logistic(size=900), [-1, 1])


@pytest.mark.parametrize("variant", ["joint", "column_stacked"])
@pytest.mark.parametrize("balance", [False, True])
def test_terms_reproduce_probabilities(discrete_data, variant, balance):
    frame, labels = discrete_data
    model = MixedNB(variant, balance=balance).fit(frame, labels).model_
    assert isinstance(model, Model)
    terms, rows = model.terms(), frame.head(40)
    assert ("member × town" in set(terms["term"])) == (variant == "column_stacked")
    scores = np.zeros((40, 3))
    for name, term_rows in terms.groupby("term"):
        for row_index, row in rows.iterrows():
            if name == "(base)":
                matching_rows = term_rows
            elif " × " in name:
                value = tuple(f"{row[x]:g}" if x == "size" else row[x] for x in name.split(" × "))
                matching_rows = term_rows[term_rows["value"] == value]
            else:
                matching_rows = term_rows[term_rows["value"] == row[name]]
            scores[row_index] += matching_rows["contribution"].to_numpy()
    assert_allclose(softmax(scores, axis=1), model.predict_proba(rows), atol=1e-9)


def test_terms_share_column_is_training_frequency(discrete_data):
    frame, labels = discrete_data
    terms = MixedNB().fit(frame, labels).model_.terms().query("`class` == 0")
    frequencies = terms.set_index(["term", "value"])["share"]
    assert frequencies["town"]["Lima"] == pytest.approx((frame["town"] == "Lima").mean())
    is_match = (frame["town"] == "Pune") & (frame["member"] == "no")
    assert frequencies["member × town"].to_dict()["no", "Pune"] == pytest.approx(is_match.mean())
    assert_allclose(terms.groupby("term")["share"].sum(), 1)


def test_ensemble_terms_list_families_and_weights(discrete_data):
    weights = {"gaussian": 3, "bernoulli": 1}
    terms = MixedNB("weighted", family_weights=weights).fit(*discrete_data).model_.terms()
    by_name = terms.groupby("term")["contribution"].first()
    assert by_name[["gaussian", "bernoulli", "categorical"]].tolist() == [0.75, 0.25, 0]
    assert {"gaussian: size", "bernoulli: member", "categorical: (base)"} < set(by_name.index)
    assert "categorical: town" not in by_name.index  # Its family has weight 0.


def test_word_terms_reproduce_single_word_document():
    books = make_books(200)
    model = MixedNB("text").fit(books[["description"]], books["genres"]).model_
    terms = model.terms()
    term_rows = terms[terms["value"].isin([None, "dragon", "(words not used)"])]
    log_odds = term_rows.groupby("class")["contribution"].sum()
    assert_allclose(expit(log_odds), model.predict_proba({"description": "dragon"}).iloc[0])
