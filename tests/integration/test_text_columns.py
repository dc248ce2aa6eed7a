import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB, compare

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reviews():
    rng = np.random.default_rng(0)
    products = ["phone", "battery", "screen", "camera", "speaker", "case", "cable", "charger"]
    is_liked = rng.random(200) < 0.5
    texts = [
        f"The {rng.choice(products)} {'is' if is_positive else rng.choice(['is not', 'isn’t'])} "
        f"working with my {rng.choice(products)} and {rng.choice(products)}"
        for is_positive in is_liked
    ]
    return pd.DataFrame({"review": texts, "liked": is_liked})


def test_negation_is_retained_and_explained(reviews):
    result = compare(reviews, "liked", cv=2)
    assert result.leaderboard.loc["text", "accuracy"] > 0.95
    for variant in ("text", "joint", "column_stacked"):
        terms = result.explain({"review": "The screens aren't working"}, variant)
        terms = terms[~terms["class"].astype(bool)].set_index("value")["contribution"]
        assert terms.idxmax() == "not"
        assert {"screen", "not working"} <= set(terms.index)  # Surface forms, not stems.


@pytest.mark.parametrize("document", ["", "  ", None, np.nan, "the and of", "zzz unheard"])
def test_document_without_known_words_predicts_prior(reviews, document):
    texts = reviews["review"].mask(reviews.index % 10 == 0)
    model = MixedNB("text").fit(texts.to_frame(), reviews["liked"])
    row = pd.DataFrame({"review": [document]})
    assert model.predict_proba(row)[0, 1] == pytest.approx(reviews["liked"].mean())
    assert "nan" not in set(model.explain(texts.to_frame())["value"])


@pytest.mark.parametrize(
    "class_tokens",
    [("x ", "z "), ("côté ", "cote "), ("非常喜欢", "非常失望"), ("ชอบมาก", "แย่มาก")],
)
def test_short_accented_and_unspaced_tokens_are_predictive(rng, class_tokens):
    labels = rng.integers(2, size=100)
    filler = list("这个手机电池屏幕相声音")
    texts = [class_tokens[y] + "".join(rng.choice(filler, 14)) for y in labels]
    result = compare(pd.DataFrame({"note": texts, "y": labels}), "y", cv=2)
    assert result.leaderboard.loc["text", "accuracy"] > 0.85


@pytest.mark.parametrize(
    ("language", "positive_word", "negative_word", "filler"),
    [
        ("persian", "خوب", "بد", "این کتاب بود"),
        ("hungarian", "jó", "", "ez a könyv volt"),
        ("romanian", "bine", "", "cartea este scrisă"),
        ("english", "up", "down", "the shares are"),
    ],
)
def test_discriminative_stop_word_is_retained(language, positive_word, negative_word, filler):
    frame = pd.DataFrame(
        {
            "x": [f"{filler} {word}" for word in (positive_word, negative_word)] * 12,
            "y": [1, 0] * 12,
        }
    )
    model = MixedNB("text", text=["x"], language=language).fit(frame, "y")
    assert model.score(frame, frame["y"]) == 1
    assert {positive_word} <= set(words := model.model_.fitted_model.schema.features[0].words)
    assert not {*filler.split()} <= set(words)


def test_repeated_word_lists_are_not_duplicate_rows(rng):
    is_first = rng.random(300) < 0.5
    frame = pd.DataFrame(
        {"tags": [["pear", "quince"] if x else ["quince", "rye"] for x in is_first]}
    )
    frame["town"] = rng.choice(["Oslo", "Lima", "Pune"], 300)
    frame["y"] = is_first ^ (rng.random(300) < 0.1)
    result = compare(frame, "y", cv=2)
    assert result.best != "baseline"
    assert "copied_rows" not in set(result.findings["code"])
