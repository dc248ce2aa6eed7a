import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from nbmagic import MixedNB

pytestmark = pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")


@pytest.fixture(scope="module")
def reviews():
    rng, n_rows = np.random.default_rng(0), 1_000
    words = ["good", "great", "lovely", "fine", "bad", "awful"]
    word_indices, is_negated = rng.integers(6, size=n_rows), rng.random(n_rows) < 0.25
    nouns = rng.choice([f"item{index}" for index in range(60)], n_rows)
    verbs = np.where(is_negated, "was not", "was")
    texts = [
        " ".join(tokens) for tokens in zip(nouns, verbs, np.take(words, word_indices), strict=True)
    ]
    labels = rng.random(n_rows) < expit(np.where((word_indices < 4) != is_negated, 3, -3))
    return pd.DataFrame({"review": texts}), labels


def test_text_negation_reverses_effect_and_unknown_text_gets_class_prior(reviews):
    frame, labels = reviews
    model = MixedNB(text=["review"]).fit(frame, labels)
    texts = pd.DataFrame({"review": ["good", "isn't bad", "not good", "bad", "zebra", None]})
    proba = model.predict_proba(texts)[:, 1]
    assert proba[:2].min() > 0.8
    assert proba[2:4].max() < 0.2
    assert proba[4:] == pytest.approx(labels.mean())


def test_blank_text_has_an_effect_when_frequent(reviews, rng):
    frame, labels = reviews
    is_blank = labels & (rng.random(len(labels)) < 0.5)
    model = MixedNB(text=["review"]).fit(frame.mask(is_blank[:, None]), labels)
    proba = model.predict_proba(pd.DataFrame({"review": [None, "zebra crossing"]}))[:, 1]
    assert proba[0] > 0.95
    assert proba[1] == pytest.approx(labels.mean())
    contributions = (
        model.explain(pd.DataFrame({"review": [None]})).groupby("class")["contribution"].sum()
    )
    assert expit(contributions[True] - contributions[False]) == pytest.approx(proba[0])


@pytest.mark.slow
def test_text_effects_on_real_messages_and_reviews(real_table):
    sms, alexa = real_table("sms_spam"), real_table("alexa_reviews")
    model = MixedNB().fit(sms, "label")
    spam = model.predict_proba(pd.DataFrame({"message": ["How are you?", "qzx", "Call now"]}))[:, 1]
    assert spam[0] <= spam[1] == pytest.approx((sms["label"] == "spam").mean())
    model = MixedNB().fit(alexa[["verified_reviews"]], alexa["feedback"])
    good, not_good = model.predict_proba(pd.DataFrame({"verified_reviews": ["good", "not good"]}))
    assert not_good[1] < 0.6 < alexa["feedback"].mean() < good[1]
