import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nbmagic.options import Options
from nbmagic.preprocessing.categories import BASE_CATEGORY_LIMIT, UNSEEN, merge_categories
from nbmagic.preprocessing.features import CategoricalFeature
from nbmagic.schema_inference.target import parse_target


def get_labels(schema):
    return schema.features[0].labels


def test_variants_merge_under_most_frequent_label(fit_schema):
    cafe = unicodedata.normalize("NFD", "Café")
    values = [
        "Café",
        "Café",
        cafe,
        " CAFÉ",
        "tea bar",
        "tea bar",
        "Tea\xa0 Bar\t",
        "\ufeffpub",
        "pub",
    ]
    schema, (codes,) = fit_schema(values * 3)
    assert get_labels(schema) == ("Café", "pub", "tea bar")
    assert codes[:9].tolist() == [0, 0, 0, 0, 2, 2, 2, 1, 1]
    assert codes.dtype == np.uint8
    assert [finding.code for finding in schema.findings] == ["spellings"]


@pytest.mark.parametrize(
    ("values", "n_categories"),
    [
        (["a", "A", "b", "B"] * 9, 4),
        (["AA", "Aa", "aa"] * 9, 3),
        (["01", "001", "02"] * 9, 3),
        (["A", "B", "C"] * 20 + ["a"], 3),
        (["y", "Y", "n", "N", "Yes", "no"] * 9, 2),
        (["N", "n", "S", "s", "NNW", "nnw"] * 9, 3),
        (["ja", "Ja", "nein"] * 9, 2),
        (["No", "NO", "Yes", "Maybe"] * 9, 3),
        (["m", "M", "f", "F"] * 9, 2),
        (["NY", "ny", "CA", "ca", "TX"] * 9, 3),
    ],
)
def test_case_is_significant_only_for_frequent_short_code_variants(
    fit_schema, values, n_categories
):
    assert len(get_labels(fit_schema(values)[0])) == n_categories


def test_case_sensitive_codes_are_reported(fit_schema):
    assert [finding.code for finding in fit_schema(["a", "A", "b"] * 9)[0].findings] == [
        "letter_case"
    ]


BINARY_COLUMNS = [
    pd.Series([0, 1]),
    pd.Series([0.0, 1.0]),
    pd.Series([False, True]),
    pd.Series([False, True], dtype="boolean"),
    pd.Series([False, True], dtype=object),
    pd.Series(["no", "yes"]),
    pd.Series(["FALSE", "True"]),
    pd.Series(["0", "1"], dtype="category"),
    pd.Series([0, "yes"]),
]


@pytest.mark.parametrize("column", BINARY_COLUMNS)
def test_binary_column_encodes_any_boolean_format(fit_schema, transform_new_values, column):
    schema, (codes,) = fit_schema(pd.concat([column] * 20))
    assert schema.features[0].family == "bernoulli"
    assert codes.tolist() == [0, 1] * 20
    for new_column in BINARY_COLUMNS:
        assert transform_new_values(schema, new_column) == [0, 1]


def test_missing_and_unseen_get_reserved_codes(fit_schema, transform_new_values):
    schema, _ = fit_schema(["red", "green", "blue"] * 9)
    assert transform_new_values(schema, ["RED ", None, "?", "", "mauve", 3]) == [2, 3, 3, 3, 4, 4]
    schema, _ = fit_schema([1, 2] * 9)
    assert transform_new_values(schema, [2, 1, np.nan, 7]) == [1, 0, 2, 3]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["cat", "dog", "?", "N/A", "-"], ("cat", "dog")),
        (["none", "some", "unknown"], ("none", "some", "unknown")),
        (["+", "-"], ("+", "-")),
        (["NA", "EU", "AS"], ("AS", "EU", "NA")),
        (["size 10", "size 2", "Size 1"], ("Size 1", "size 2", "size 10")),
    ],
)
def test_labels_exclude_missing_tokens_and_sort_naturally(fit_schema, values, expected):
    assert get_labels(fit_schema(values * 9)[0]) == expected


def test_categorical_dtype_of_integers_stays_categorical(fit_schema, transform_new_values):
    schema, _ = fit_schema(pd.Series([10, 2, 33] * 9, dtype="category"))
    assert get_labels(schema) == ("2", "10", "33")
    assert transform_new_values(schema, ["10", 33.0], object) == [1, 2]


def test_zero_padded_codes_match_integers(fit_schema, transform_new_values):
    assert transform_new_values(fit_schema(["00501", "02134", "10001"] * 9)[0], [2134, 501]) == [
        1,
        0,
    ]


def test_decimals_match_after_float32_round_trip(fit_schema, transform_new_values):
    schema, _ = fit_schema(np.float32([0.1, 0.2, 0.7] * 9), categorical=["x"])
    assert get_labels(schema) == ("0.1", "0.2", "0.7")
    assert transform_new_values(schema, [0.7, 0.1]) == [2, 0]


def test_rare_categories_are_pooled_above_limit(fit_schema, transform_new_values, monkeypatch):
    monkeypatch.setattr(
        "nbmagic.schema_inference.encoder_builder.MAX_CATEGORIES", BASE_CATEGORY_LIMIT
    )
    schema, _ = fit_schema([f"c{i}" for i in range(1500)] * 3 + ["c1499"] * 9)
    assert len(get_labels(schema)) == BASE_CATEGORY_LIMIT
    assert get_labels(schema)[-2:] == ("c1499", "(other)")
    assert transform_new_values(schema, ["c1400", "new"]) == [
        BASE_CATEGORY_LIMIT - 1,
        BASE_CATEGORY_LIMIT + 1,
    ]
    assert [finding.code for finding in schema.findings] == ["pooled"]


DISTINCT_VALUE_SETS = [
    ["3.1", "3.10", "3.2"],
    ["1.1", "1.10", "1.2", "1.20", "2.0"],
    ["CO", "Co", "Fe"],
    ["MW", "kW", "mW"],
    ["1", "01", "001"],
    ["T", "Y"],
    ["F", "N"],
    ["F", "N", "T"],
    ["N", "T", "Y"],
    ["1", "2", "true"],
    ["APAC", "EMEA", "LATAM", "NA"],
    ["1", "2", "3", "anaplastic"],
    ["2000-01", "2001-02", "2011-12"],
    [f"{year}-{year % 100 + 1:02}" for year in range(2000, 2014)],
    ["2018/19", "2019/20", "2020/21"],
    ["2018-2019", "2019-2020", "2020-2021"],
    ["$5", "£5", "€5"],
    [10**17 + 1, 10**17 + 2, 10**17 + 3, 10**17 + 4],
    [2**63 + 1, 2**63 + 2],
    [10**30 + 1, 10**30 + 2, 10**30 + 3],
]


@pytest.mark.parametrize("values", DISTINCT_VALUE_SETS, ids=str)
def test_distinct_values_are_not_merged_as_categories_or_classes(fit_schema, values):
    (feature,) = fit_schema(values * 9)[0].features
    assert sorted(feature.labels) == sorted(map(str, values))
    target = parse_target(pd.Series(values * 9), Options())
    assert sorted(target.classes.tolist()) == sorted(values)


def test_declared_categorical_column_is_not_normalized(fit_schema, transform_new_values):
    values = ["3.1", "3.10", "?", "Male", "male", "NA", "Y", "yes", "1", "1.0"]
    schema, _ = fit_schema([*values, " male", ""] * 3, categorical=["x"])
    assert sorted(schema.features[0].labels) == sorted(values)
    assert (
        schema.features[0].to_display_values(np.array(transform_new_values(schema, values)))
        == values
    )


def test_unseen_code_does_not_match_equal_number(fit_schema, transform_new_values):
    schema, _ = fit_schema(["3.1", "3.2", "beta"] * 9)
    assert transform_new_values(schema, ["3.10", 3.1], object) == [4, 0]


def test_numbers_mixed_with_letter_codes_are_categorical(fit_schema):
    codes = [*(f"{x / 10}" for x in range(4010, 4060)), "V45.81", "E880.9"]
    (feature,) = fit_schema(codes * 4)[0].features
    assert isinstance(feature, CategoricalFeature)
    assert sorted(feature.labels) == sorted(codes)


def test_turkish_case_variants_merge_and_distinct_words_do_not():
    groups = [["KADIN", "Kadın"], ["İZMİR", "İzmir", "izmir"], ["PARIS", "Paris"], ["kır"], ["kir"]]
    values = np.array([value for group in groups for value in group], object)
    mapping = merge_categories(values, np.ones(len(values))).mapping
    codes_by_group = [set(mapping.get_codes(group)) for group in groups]
    assert sorted(map(list, codes_by_group)) == [[0], [1], [2], [3], [4]]


def test_dotted_i_matches_only_if_mapping_folds_it():
    mapping = merge_categories(np.array(["ERKEK", "KADIN"], object), np.ones(2)).mapping
    assert mapping.map_codes(np.array([1, 0])).get_code("Kadın") == 0
    assert replace(mapping, folds_dotted_i=False).get_code("Kadın") == UNSEEN
