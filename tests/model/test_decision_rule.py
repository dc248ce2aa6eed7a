import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from nbmagic import MixedNB, NbmagicError, compare, load
from nbmagic.datasets import make_books, make_customers

ORDERED_CLASSES = ["low", "medium", "high"]


@pytest.fixture(scope="module")
def customers():
    return make_customers(600)


@pytest.fixture
def ordinal_frame(rng):
    x = rng.normal(size=300)
    return pd.DataFrame(
        {"x": x, "y": np.take(ORDERED_CLASSES, np.digitize(x + rng.normal(size=300), [-1, 1]))}
    )


def fit_model(frame, target="status", variant="joint", **options):
    return MixedNB(variant, **options).fit(frame, target).model_


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        ("stayed", "churned", "churned"),
        ("Yes", "No", "Yes"),
        (1, 0, 1),
        (True, False, True),
        (1, 2, 2),
        (2, 1, 1),
        ("spam", "not spam", "spam"),
        ("F", "M", "M"),
        ("M", "F", "F"),
    ],
)
def test_default_positive_class_is_affirmative_or_minority(rng, common, rare, positive):
    frame = pd.DataFrame({"x": rng.normal(size=30), "y": [common] * 20 + [rare] * 10})
    outcome = fit_model(frame, "y").fitted_model.outcome
    assert outcome.classes[outcome.positive] == positive


def test_threshold_applies_to_positive_class(customers):
    for positive, label in ((None, "churned"), ("churned", "churned"), ("stayed", "stayed")):
        model = fit_model(customers, threshold=0.2, positive=positive)
        is_predicted = model.predict(customers) == label
        assert is_predicted.equals(model.predict_proba(customers)[label].rename("status") >= 0.2)


def test_multiclass_threshold_falls_back_to_argmax_of_other_classes(ordinal_frame):
    model = fit_model(ordinal_frame, "y", positive="medium", threshold=0.55)
    proba = model.predict_proba(ordinal_frame)
    expected = proba[["low", "high"]].idxmax(axis=1).mask(proba["medium"] >= 0.55, "medium")
    assert model.predict(ordinal_frame).tolist() == expected.tolist()


def test_costs_minimize_expected_cost(ordinal_frame):
    cost_matrix = pd.DataFrame([[0, 1, 9], [2, 1, 2], [30, 4, 0]], ORDERED_CLASSES, ORDERED_CLASSES)
    model = fit_model(ordinal_frame, "y", costs=cost_matrix[ORDERED_CLASSES[::-1]])
    expected = (model.predict_proba(ordinal_frame) @ cost_matrix).idxmin(axis=1)
    assert model.predict(ordinal_frame).tolist() == expected.tolist()
    assert expected.nunique() == 3


def test_binary_cost_is_equivalent_to_threshold(customers):
    by_cost, by_threshold = (
        fit_model(customers, positive="churned", **options).predict(customers)
        for options in ({"costs": {"churned": 4}}, {"threshold": 0.2})
    )
    assert by_cost.equals(by_threshold)


def test_threshold_decides_and_costs_score(customers, tmp_path):
    options = {"threshold": 0.6, "cv": 2, "max_pairs": 0}
    unpriced = compare(customers, "status", **options)
    result = compare(customers, "status", costs={"churned": 4}, **options)
    assert (result.best, result.summary.metric) == (unpriced.best, "log_loss")
    loaded = load(result.save(tmp_path / "model.json"))
    assert loaded.predict(customers).equals(unpriced.predict(customers))
    is_predicted, is_actual = result.out_of_fold().churned >= 0.6, customers.status == "churned"
    expected_cost = (4 * (is_actual & ~is_predicted) + (is_predicted & ~is_actual)).mean()
    assert result.leaderboard.cost[result.best] == pytest.approx(expected_cost)


def test_costs_rank_leaderboard_with_minimum_cost_baseline(customers):
    result = compare(customers, "status", costs={"churned": 10}, cv=2)
    assert result.metric == "cost"
    assert result.leaderboard["cost"].round(9).is_monotonic_increasing
    stayed = (customers["status"] == "stayed").mean()
    assert result.leaderboard.loc["baseline", "cost"] == pytest.approx(stayed)
    is_predicted = result.out_of_fold()["churned"] * 10 > result.out_of_fold()["stayed"]
    churned = customers["status"] == "churned"
    cost = (10 * (churned & ~is_predicted) + (is_predicted & ~churned)).mean()
    assert result.leaderboard.loc[result.best, "cost"] == pytest.approx(cost)


@pytest.mark.parametrize("options", [{"threshold": 0.1, "positive": "churned"}, {"balance": True}])
def test_baseline_ignores_threshold_and_balance(customers, options):
    result = compare(customers, "status", cv=2, **options)
    stayed = (customers["status"] == "stayed").mean()
    assert result.leaderboard.loc["baseline", "accuracy"] == pytest.approx(stayed)


@pytest.mark.parametrize("variant", ["averaged", "stacked", "column_stacked"])
def test_priors_rescale_odds(customers, variant):
    default_proba, corrected_proba = (
        fit_model(customers, variant=variant, priors=priors).predict_proba(customers)["churned"]
        for priors in (None, {"churned": 0.02})
    )
    frequency = (customers["status"] == "churned").mean()
    assert_allclose(
        corrected_proba / (1 - corrected_proba),
        default_proba / (1 - default_proba) * (0.02 / 0.98) / (frequency / (1 - frequency)),
    )


def test_scores_are_reweighted_to_priors(customers):
    result = compare(customers, "status", priors={"churned": 0.02}, cv=2, test=customers)
    assert result.leaderboard.loc["baseline", "accuracy"] == pytest.approx(0.98)
    assert result.test_scores.loc["baseline", "accuracy"] == pytest.approx(0.98)
    assert result.gains().loc[1.0, "precision"] == pytest.approx(0.02)


def test_multilabel_prior_affects_only_its_label():
    books = make_books(150)[["pages", "genres"]]
    default_model, corrected_model = (
        fit_model(books, "genres", priors=priors) for priors in (None, {"Poetry": 0.5})
    )
    change = corrected_model.predict_proba(books) - default_model.predict_proba(books)
    assert (change.pop("Poetry") > 0).all()
    assert_allclose(change, 0, atol=1e-12)


@pytest.mark.parametrize("order_source", ["list", "dtype"])
def test_ordinal_target_keeps_order_and_adds_ordinal_metrics(ordinal_frame, order_source):
    options = {"ordered": ["none", *ORDERED_CLASSES]} if order_source == "list" else {}
    if order_source == "dtype":
        ordinal_frame["y"] = pd.Categorical(ordinal_frame["y"], ORDERED_CLASSES, ordered=True)
    result = compare(ordinal_frame, "y", cv=2, **options)
    assert result.predict_proba(ordinal_frame).columns.tolist() == ORDERED_CLASSES
    rank_errors = abs(
        result.out_of_fold().to_numpy().argmax(axis=1)
        - ordinal_frame["y"].map(ORDERED_CLASSES.index).astype(int)
    )
    scores = result.leaderboard.loc[result.best]
    assert scores["steps_off"] == pytest.approx(rank_errors.mean())
    assert scores["within_one"] == pytest.approx((rank_errors <= 1).mean())
    assert "within_one" not in compare(ordinal_frame, "y", cv=2, ordered=False).leaderboard


def test_sklearn_scorers_align_ordinal_classes(ordinal_frame):
    model, rows = MixedNB("joint", ordered=ORDERED_CLASSES), ordinal_frame[["x"]]
    splits = [(np.arange(150), np.arange(150, 300))]
    (score,) = cross_val_score(model, rows, ordinal_frame["y"], cv=splits, scoring="neg_log_loss")
    model.fit(rows[:150], ordinal_frame["y"][:150])
    proba = model.model_.predict_proba(rows[150:])
    assert -score == pytest.approx(
        log_loss(ordinal_frame["y"][150:], proba[sorted(ORDERED_CLASSES)])
    )
    assert_array_equal(model.predict(rows), model.model_.predict(rows))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "hihg"}, "In positive: There is no class 'hihg'. Did you mean 'high'"),
        ({"costs": {"huge": 2}}, "In costs: There is no class"),
        ({"costs": {"low": -1}}, "costs must be"),
        ({"costs": {"low": 0, "medium": 0, "high": 0}}, "costs must be"),
        ({"costs": [1, 2]}, "costs must be"),
        ({"costs": pd.DataFrame([[0, 1]], ["low"], ["low", "high"])}, "a row .* for each of"),
        ({"costs": {"low": 2, "Low": 3}}, "twice"),
        ({"priors": {"big": 0.5}}, "In priors: There is no class"),
        ({"priors": {"low": 0.5, "high": 0.5}}, "leaves nothing for 'medium'"),
        ({"priors": dict.fromkeys(ORDERED_CLASSES, 0.5)}, "add up to 1.5"),
        ({"priors": {"low": 20}}, "priors must be"),
        ({"priors": {"low": 0.2}, "balance": True}, "either priors or balance"),
        ({"ordered": ["low", "high"]}, "every class.*missing 'medium'"),
        ({"ordered": "low"}, "ordered must be"),
        ({"threshold": 0.2}, "Name the class .* with positive"),
        ({"by": ["z"]}, "no column 'z'"),
        ({"by": ["y"]}, "is the target"),
        ({"metric": "cost"}, "costs"),
    ],
)
def test_invalid_decision_option_raises_single_line_error(ordinal_frame, options, message):
    with pytest.raises(NbmagicError, match=message) as exc_info:
        compare(ordinal_frame, "y", cv=2, **options)
    assert "\n" not in str(exc_info.value)
