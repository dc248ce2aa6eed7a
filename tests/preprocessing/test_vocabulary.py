import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from nbmagic import NbmagicError
from nbmagic.datasets import make_books
from nbmagic.options import Options
from nbmagic.parsing import tokenizer
from nbmagic.parsing.stop_words import get_negations
from nbmagic.preprocessing import vocabulary
from nbmagic.preprocessing import vocabulary as vocabulary_module
from nbmagic.preprocessing.vocabulary import LANGUAGES, Vocabulary, validate_language
from nbmagic.schema_inference import encoder_builder
from nbmagic.schema_inference.table import infer_schema


def count_words(text, language="english"):
    vocabulary, counts = Vocabulary.fit_transform([text], np.ones(1), language)
    return dict(zip(vocabulary.words, counts.toarray()[0].tolist(), strict=True))


def test_stems_are_labeled_by_most_frequent_surface_form():
    assert count_words("The ponies, THE PONIES and a pony's running") == {"ponies": 3, "running": 1}


@pytest.mark.parametrize(
    ("text", "language", "expected_words"),
    [
        ("it is not good", "english", {"not", "good"}),
        ("I don't, can’t, won't, cannot", "english", {"not"}),
        ("no, never call for free", "english", {"no", "never", "call", "free"}),
        ("das ist nicht gut", "german", {"nicht", "gut"}),
        ("ce n'est pas bon", "french", {"n", "pas"}),
        ("это не плохо", "russian", {"не", "плохо"}),
        ("vitamin C, type 2", "english", {"vitamin", "c", "type", "2"}),
        ("Cafe\u0301 CAFÉ—naïve", None, {"café", "naïve"}),
        ("the cats", None, {"the", "cats"}),
        ("我爱猫", None, {"我", "爱", "猫", "我爱", "爱猫"}),
        ("किताब अच्छी", None, {"किताब", "अच्छी"}),
        ("win £5👍", None, {"win", "£", "5", "👍"}),
    ],
)
def test_tokenization_by_language(text, language, expected_words):
    assert set(count_words(text, language)) == expected_words


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_snowball_language_is_supported(language):
    assert count_words("zzyzx zzyzx", language) == {"zzyzx": 2}


def test_counts_match_count_vectorizer(monkeypatch):
    monkeypatch.setattr(tokenizer, "DOCUMENT_BATCH_SIZE", 7)
    documents = [*make_books(50)["description"], ""]
    oracle = CountVectorizer(token_pattern=r"\w+")
    vocabulary, counts = Vocabulary.fit_transform(documents, np.ones(51), None)
    np.testing.assert_array_equal(counts.toarray(), oracle.fit_transform(documents).toarray())
    assert vocabulary.words == tuple(oracle.get_feature_names_out())
    assert counts.dtype == np.float32


def test_vocabulary_limit_keeps_most_frequent_words(monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_VOCABULARY_SIZE", 2)
    assert count_words("cat cat cat emu dog dog") == {"cat": 3, "dog": 2}


@pytest.mark.parametrize(
    ("labels", "expected_words"),
    [
        (np.arange(120) % 2, ("cat", "dog", "emu", "cat dog")),
        (np.arange(120) % 4, ("cat", "dog")),
        (np.ones((120, 2), bool), ("cat", "dog")),
    ],
)
def test_vocabulary_size_is_limited_by_class_count(monkeypatch, labels, expected_words):
    monkeypatch.setattr(encoder_builder, "MAX_WORD_ENTRIES", 8)
    frame = pd.DataFrame({"x": ["cat dog emu", "emu cat dog", "cat dog", "dog cat dog"] * 30})
    frame["x"] += [f" {'.' * row}" for row in range(120)]
    schema, (counts,) = infer_schema(frame, Options(text=["x"]), labels=labels)
    assert schema.features[0].words == expected_words
    assert counts.shape == (120, len(expected_words))
    assert [finding.code for finding in schema.findings] == ["pooled"]


def test_empty_documents_have_no_counts(fit_schema):
    schema, (counts,) = fit_schema(["red fox", None, np.nan, "", "N/A", "the of and"], text=["x"])
    assert schema.features[0].to_display_values(counts) == ["fox red", *[None] * 5]
    assert schema.transform(pd.DataFrame({"x": [np.nan, "unheard"]}))[0].nnz == 0


def test_column_of_only_stop_words_is_excluded(fit_schema):
    schema, _ = fit_schema(["the", "of the"], text=["x"])
    assert [finding.code for finding in schema.findings] == ["unusable"]


def test_free_text_columns_are_detected(fit_schema, rng):
    frame = make_books(200).assign(
        chinese=["".join(rng.choice(list("我爱猫狗天气很好不坏书"), 14)) for _ in range(200)],
        answer=["I agree with most of what was said", "I agree with none of it", "Unsure"] * 66
        + [None] * 2,
    )
    assert {column.name: column.family for column in fit_schema(frame)[0].columns} == {
        **dict.fromkeys(["title", "description", "genres", "chinese"], "text"),
        "pages": "gaussian",
        "answer": "categorical",
    }


def test_words_with_common_prefix_are_distinct():
    similar_words = [
        start + end for start in ("a" * n for n in range(6, 20)) for end in ("", "b", "c")
    ]
    assert count_words(" ".join(similar_words * 2), None) == dict.fromkeys(similar_words, 2)


def test_bigrams_are_counted_and_replace_negated_words():
    texts = ["hot dog", "the hot dogs", "a hot dog, not good", "dog hot", "good", "not", "good dog"]
    vocabulary, counts = Vocabulary.fit_transform(texts, np.full(len(texts), 20), "english")
    assert [word for word in vocabulary.words if " " in word] == ["hot dog", "not good"]
    assert (counts != vocabulary.transform(texts)).nnz == 0

    def get_word_sets(*texts):
        rows = vocabulary.transform(texts).toarray()
        return [{vocabulary.words[index] for index in np.flatnonzero(row)} for row in rows]

    assert get_word_sets("isn't good", "hot, the dog") == [
        {"not", "not good"},
        {"hot", "dog", "hot dog"},
    ]
    assert get_word_sets("hot unheard dog", "not hot dog") == [{"hot", "dog"}, {"not", "dog"}]
    assert get_word_sets("not", "good hot", "dog", "") == [{"not"}, {"good", "hot"}, {"dog"}, set()]
    assert get_word_sets("not very good", "not at all good", "not very", "very good") == [
        {"not", "not good"},
        {"not", "not good"},
        {"not"},
        {"good"},
    ]


def test_contact_details_become_one_token_per_shape():
    text = "mail ann@example.org or bo@example.org, call +1 415 555 0123, card 4111111111111111"
    vocabulary, counts = Vocabulary.fit_transform([text], np.ones(1), "english")
    assert vocabulary.words[:3] == ("(account)", "(email)", "(phone)")
    assert set(vocabulary.index_by_word) - get_negations("english") == {*vocabulary.words}
    assert counts.toarray().tolist() == [[1, 2, 1, 1, 1, 1]]
    new_counts = vocabulary.transform(["DE89 3704 0044 0532 0130 00 new@example.com 030/5550123"])
    assert new_counts.toarray().tolist() == [[1, 1, 1, 0, 0, 0]]


def test_vocabulary_without_shape_tokens_counts_the_parts():
    text = "ann@example.org 4155550123"
    vocabulary, _ = Vocabulary.fit_transform([text], np.ones(1), None, has_shape_tokens=False)
    assert vocabulary.words == ("4155550123", "ann", "example", "org")
    assert vocabulary.transform([text]).sum() == 4


@pytest.mark.parametrize("max_size", [3, 100])
def test_training_words_do_not_depend_on_installed_libraries(max_size, monkeypatch):
    texts = ["nicht sehr gute Häuser", "kein gutes Haus", "gute Häuser sind sehr alt", "Hausarzt"]
    vocabulary, counts = Vocabulary.fit_transform(texts, np.full(4, 50), "german", None, max_size)
    monkeypatch.setattr(vocabulary_module, "_stem_words", lambda words, _: ["haus"] * len(words))
    monkeypatch.setattr(vocabulary_module, "get_filler_words", lambda _: frozenset({"gute"}))
    assert (replace(vocabulary).transform(texts) != counts).nnz == 0


def test_missing_stemmer_raises_error_that_names_language():
    vocabulary, _ = Vocabulary.fit_transform(["good"], np.ones(1), "english")
    with pytest.raises(NbmagicError, match=r"'klingon'.*PyStemmer"):
        replace(vocabulary, language="klingon").transform(["good"])


@pytest.mark.parametrize("language", ["english", None])
def test_hash_words_removes_words_and_preserves_counts(language):
    texts = [f"{x} Mark Baker and Ngozi Jones, not Jones" for x in ("ask", "thank", "tell")]
    vocabulary, _ = Vocabulary.fit_transform(texts, np.full(3, 50), language)
    hashed = vocabulary.hash_words({"ngozi", "jones", "mark baker"})
    assert "mark baker" in vocabulary.words
    assert not re.search("ngozi|jone|mark baker", repr(hashed))
    texts.append("thanked Ngozis and jone")
    assert (hashed.transform(texts) != vocabulary.transform(texts)).nnz == 0


@pytest.mark.parametrize(
    ("code", "expected"),
    [("de", "german"), ("EN", "english"), ("pt-BR", "portuguese"), ("nb", "norwegian")],
)
def test_validate_language_accepts_codes(code, expected):
    assert validate_language(code) == expected
