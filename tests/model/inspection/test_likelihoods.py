import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

from nbmagic import MixedNB, NbmagicError, compare

TENNIS = pd.DataFrame(
    {
        "outlook": [{"s": "sunny", "o": "overcast", "r": "rain"}[x] for x in "ssorrrossrsoor"],
        "temperature": [{"h": "hot", "m": "mild", "c": "cool"}[x] for x in "hhhmcccmcmmmhm"],
        "humidity": [{"h": "high", "n": "normal"}[x] for x in "hhhhnnnhnnnhnh"],
        "wind": [{"w": "weak", "s": "strong"}[x] for x in "wswwwsswwwssws"],
        "play": [{"n": "No", "y": "Yes"}[x] for x in "nnyyynynyyyyyn"],
    }
)


def get_likelihood_table(model):
    likelihoods = model.likelihoods().fillna({"value": ""})
    return likelihoods.pivot(index=["column", "value"], columns="class", values="likelihood")


def test_likelihoods_match_play_tennis_example():
    model = MixedNB("categorical", alpha=0).fit(TENNIS, "play").model_
    day = {"outlook": "sunny", "temperature": "cool", "humidity": "high", "wind": "strong"}
    assert model.predict_proba(day).loc[0, "No"] == pytest.approx(0.795, abs=5e-4)
    table = get_likelihood_table(model)
    assert_allclose(table.loc[("(prior)", "")], [5 / 14, 9 / 14])
    assert_allclose(table.loc[("wind", "strong")], [3 / 5, 3 / 9])
    assert table.loc[("outlook", "overcast"), "No"] == 0
    assert np.isfinite(model.explain(TENNIS)["contribution"]).all()


def test_gaussian_variant_matches_sklearn_on_all_numeric_columns(mixed):
    numbers = mixed.select_dtypes("number")
    model, oracle = MixedNB("gaussian").fit(mixed, "y"), GaussianNB().fit(numbers, mixed["y"])
    assert_allclose(model.predict_proba(mixed), oracle.predict_proba(numbers), atol=1e-6)
    table = get_likelihood_table(model.model_)
    assert_allclose(table.xs("mean", level="value").loc[numbers.columns], oracle.theta_.T)
    assert_allclose(table.xs("std", level="value").loc[numbers.columns], oracle.var_.T**0.5, 1e-6)


def test_multinomial_variant_uses_undeclared_integer_columns(mixed, rng):
    mixed["pages"], mixed["age"] = rng.poisson(300, len(mixed)), rng.integers(18, 80, len(mixed))
    counts = mixed[["flag", "visits", "calls", "pages"]]
    model = MixedNB("multinomial", alpha=1, gaussian=["age"]).fit(mixed, "y")
    oracle = MultinomialNB().fit(counts, mixed["y"])
    assert_allclose(model.predict_proba(mixed), oracle.predict_proba(counts), atol=1e-6)
    frequencies = get_likelihood_table(model.model_).xs("share", level="value").loc[counts.columns]
    assert_allclose(frequencies, np.exp(oracle.feature_log_prob_.T))


def test_categorical_variant_uses_low_cardinality_integers(rng):
    frame = pd.DataFrame({"grade": rng.integers(1, 4, 60), "pay": rng.normal(size=60)})
    model = MixedNB("categorical").fit(frame, np.arange(60) % 2)
    assert model.families_ == {"grade": "categorical", "pay": "gaussian"}


@pytest.mark.parametrize(
    ("family", "oracle"), [("multinomial", MultinomialNB), ("bernoulli", BernoulliNB)]
)
def test_word_likelihoods_match_sklearn(family, oracle):
    counts = CountVectorizer().fit_transform(["aa bb aa", "bb cc", "aa cc dd", "dd dd", "cc"])
    model = MixedNB(family, alpha=1).fit(counts, [0, 0, 1, 1, 1]).model_
    expected = np.exp(oracle().fit(counts, [0, 0, 1, 1, 1]).feature_log_prob_.T)
    assert_allclose(get_likelihood_table(model).loc["counts"], expected)


def test_joint_likelihoods_reproduce_probabilities(mixed):
    distributions = {"height": "normal", "visits": "poisson", "calls": "histogram"}
    frame = mixed[[*distributions, "town", "y"]]
    result = compare(frame, "y", cv=2, distributions=distributions, priors={"ant": 0.8})
    table = get_likelihood_table(result.models["joint"].model_)
    mean, std, rate = table.loc[[("height", "mean"), ("height", "std"), ("visits", "rate")]].values
    product = table.loc[[("(prior)", ""), ("town", "Oslo"), ("calls", 2)]].prod()
    product *= np.exp(-(((0.5 - mean) / std) ** 2) / 2) / std * rate**3 * np.exp(-rate)
    row = {"height": 0.5, "visits": 3, "calls": 2, "town": "Oslo"}
    assert_allclose(product / product.sum(), result.predict_proba(row, "joint").iloc[0])
    with pytest.raises(NbmagicError, match=r"Call terms\(\)"):
        result.likelihoods("column_stacked")
