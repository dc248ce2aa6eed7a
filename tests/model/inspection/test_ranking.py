import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from nbmagic import MixedNB, MixedNBRegressor, NbmagicError, compare
from nbmagic.datasets import make_books, make_customers


@pytest.fixture(scope="module")
def result():
    return compare(make_customers(1_500), "status", cv=2)


@pytest.fixture(scope="module")
def new_customers():
    return make_customers(3_000, random_state=1).set_index("customer_id")


def test_rank_sorts_by_probability_with_reasons(result, new_customers):
    ranked = result.rank(new_customers, top=50, reasons=2)
    assert ranked.columns.tolist() == ["chance", "reason_1", "reason_2"]
    expected = result.predict_proba(new_customers)["churned"].nlargest(50)
    assert ranked["chance"].to_dict() == expected.to_dict()
    for name, reason in ranked["reason_1"].items():
        column, value = reason.split(" is ")
        assert value in (
            str(new_customers.loc[name, column]),
            str(new_customers.loc[name, column]).removesuffix(".0"),
        )


@pytest.mark.parametrize("variant", ["joint", "column_stacked"])
def test_rank_reasons_match_explain(rng, variant):
    frame = pd.DataFrame(rng.integers(3, size=(1_500, 3)), columns=list("abc")).astype(str) + "x"
    score = 3 * (frame["a"] == frame["b"]) + 2 * (frame["c"] == "1x") + (frame["a"] == "0x") - 2
    model = MixedNB(variant).fit(frame, score + rng.logistic(size=1_500) > 0).model_
    rows = frame.head(60)
    terms = model.explain(rows).query("`class` and term != '(base)'")
    assert ("a × b" in set(terms["term"])) == (variant == "column_stacked")
    terms = terms.assign(column=terms["term"].str.split(" × "))
    terms["contribution"] /= terms["column"].str.len()
    by_column = terms.explode("column").groupby(["row", "column"])["contribution"].sum()
    for row, reasons in model.rank(rows).drop(columns="chance").iterrows():
        log_odds = 2 * by_column[row].sort_values(ascending=False)
        contributions = log_odds[log_odds >= 0.05 * max(log_odds.max(), 1)]
        assert reasons.dropna().tolist() == [
            f"{x} is {rows.loc[row, x]}" for x in contributions.index
        ]


@pytest.mark.parametrize("variant", ["weighted", "stacked"])
def test_rank_ensemble_reasons_are_columns(result, new_customers, variant):
    row = new_customers.head(1).assign(
        contract="two years", months=70, support_calls=8, autopay="yes"
    )
    assert result.rank(row, variant=variant)["reason_1"].item() == "support_calls is 8"


def test_rank_multilabel_requires_positive_and_quotes_words():
    books = make_books(300)[["description", "genres"]]
    model = MixedNB("text", positive="Fantasy").fit(books, "genres").model_
    ranked = model.rank({"description": ["a clue", "the dragon", "zzqx"]}, reasons=1)
    assert ranked.index[0] == 1
    assert ranked["reason_1"].dropna().tolist() == ['description mentions "dragon"']
    with pytest.raises(NbmagicError, match="Fit again with positive"):
        MixedNB("text").fit(books, "genres").model_.rank(books)


def test_rank_handles_missing_values_empty_input_and_invalid_top(rng):
    labels = rng.integers(2, size=300)
    frame = pd.DataFrame(
        {"pay": np.where(rng.random(300) < 0.1 + 0.6 * labels, np.nan, rng.random(300))}
    )
    model = MixedNB("joint").fit(frame, labels).model_
    assert model.rank(frame, top=1)["reason_1"].item() == "pay is missing"
    assert model.rank(frame.head(0)).shape == (0, 4)
    with pytest.raises(NbmagicError, match="top must be an integer"):
        model.rank(frame, top=0.1)


@pytest.fixture(scope="module")
def tickets():
    """Twenty queues. `product` determines the queue, `region` barely differs between queues."""
    rng = np.random.default_rng(0)
    queues = np.repeat(np.arange(20), 40)
    products = np.where(rng.random(800) < 0.8, queues, rng.integers(20, size=800))
    regions = np.where(np.arange(800) % 40 < 20 + queues % 2, "north", "south")
    frame = pd.DataFrame({"product": [f"kit {x}" for x in products], "region": regions})
    return frame.assign(queue=pd.Categorical([f"queue {x}" for x in queues])).set_axis(queues)


@pytest.fixture(scope="module")
def routing_model(tickets):
    return MixedNB("joint").fit(tickets, "queue").model_


def test_predict_top_k_returns_sorted_classes_and_probabilities(routing_model, tickets):
    top, proba = routing_model.predict_top_k(tickets, 3, 1), routing_model.predict_proba(tickets)
    assert top.columns.tolist() == [
        *(f"{name}_{rank}" for rank in (1, 2, 3) for name in ("class", "probability")),
        "reason_1",
    ]
    pd.testing.assert_series_equal(top["class_1"], routing_model.predict(tickets).rename("class_1"))
    np.testing.assert_array_equal(top.filter(like="probability"), -np.sort(-proba, axis=1)[:, :3])
    second_proba = proba.to_numpy()[np.arange(800), proba.columns.get_indexer(top["class_2"])]
    np.testing.assert_array_equal(top["probability_2"], second_proba)


def test_predict_top_k_omits_small_contributions(routing_model, tickets):
    top = routing_model.predict_top_k(tickets)
    assert top["reason_1"].tolist() == ("product is " + tickets["product"]).tolist()
    assert top[["reason_2", "reason_3"]].isna().all(axis=None)


@pytest.mark.parametrize("variant", ["column_stacked", "weighted", "stacked"])
def test_predict_top_k_reasons_are_for_the_first_class(result, new_customers, variant):
    rows = new_customers.head(300)
    top = result.predict_top_k(rows, variant=variant).filter(regex="class_1|reason")
    positive_reasons = result.rank(rows, variant=variant).drop(columns="chance").loc[rows.index]
    is_positive = top.pop("class_1") == "churned"
    assert 0 < is_positive.sum() < len(rows)
    pd.testing.assert_frame_equal(top[is_positive], positive_reasons[is_positive])
    assert not (top["reason_1"] == positive_reasons["reason_1"])[~is_positive].any()


def test_predict_top_k_multilabel_uses_column_names():
    books = make_books(200)[["description", "genres"]]
    result = compare(books, "genres", cv=2, column_names={"description": "Blurb"})
    top = result.predict_top_k({"description": "the dragon"}, variant="text").iloc[0]
    assert (top["class_1"], top["reason_1"]) == ("Fantasy", 'Blurb mentions "dragon"')


def test_predict_top_k_on_dask_equals_pandas(routing_model, tickets):
    partitioned = pytest.importorskip("dask.dataframe").from_pandas(tickets, npartitions=3)
    top = routing_model.predict_top_k(partitioned).compute()
    pd.testing.assert_frame_equal(top, routing_model.predict_top_k(tickets))


@pytest.mark.parametrize("arguments", [{"k": 0}, {"k": 21}, {"k": 1.5}, {"reasons": -1}])
def test_predict_top_k_rejects_invalid_counts(routing_model, tickets, arguments):
    with pytest.raises(NbmagicError, match=f"^{next(iter(arguments))} must be an integer"):
        routing_model.predict_top_k(tickets, **arguments)


def test_predict_top_k_rejects_regression(rng):
    frame = pd.DataFrame(rng.normal(size=(100, 2)), columns=["size", "price"])
    with pytest.raises(NbmagicError, match="only to classes"):
        MixedNBRegressor("joint").fit(frame, "price").model_.predict_top_k(frame)


@pytest.mark.parametrize("variant", ["multinomial", "bernoulli", "text", "column_stacked"])
@pytest.mark.parametrize("to_sparse", [sparse.csr_matrix, sparse.coo_array])
def test_rank_and_predict_top_k_accept_sparse_matrix(rng, variant, to_sparse):
    labels = np.arange(200) % 2
    counts = rng.poisson(0.5, (200, 6))
    counts[:, 4] = 3 * labels
    matrix = to_sparse(counts)
    model = MixedNB(variant, positive=1).fit(matrix, labels).model_
    proba = model.predict_proba(matrix)
    ranked, top_classes = model.rank(matrix, top=20), model.predict_top_k(matrix)
    assert ranked["chance"].tolist() == proba[1].nlargest(20).tolist()
    assert ranked["chance"].tolist() == proba.loc[ranked.index, 1].tolist()
    assert ranked["reason_1"].str.contains('mentions "x4"').all()
    assert top_classes["class_1"].tolist() == labels.tolist()
    assert top_classes.loc[ranked.index, "reason_1"].equals(ranked["reason_1"])
