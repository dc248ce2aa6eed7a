from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from nbmagic.preprocessing.encoders import MultiSelectParser


def join_combinations(choices, separator, sizes=(1, 2, 3)):
    return [
        separator.join(combination) for size in sizes for combination in combinations(choices, size)
    ]


@pytest.mark.parametrize(
    ("choices", "separator", "sizes"),
    [
        (["App", "Chat", "Email", "Post"], ", ", (1, 2, 3)),
        (["App", "Chat"], ";", (1, 2)),
        (["I like the price of it", "It is near to my home", "My friends go"], "|", (1, 2, 3)),
        (["1", "2", "3", "4"], ",", (1, 2, 3)),
        (["1", "2", "3", "4", "5"], ",", (1, 2)),
        (["1", "2", "3"], " ", (1, 2, 3)),
        (["App", "Chat", "Email"], "\n", (1, 2)),
        (["a", "b", "c", "d", "e"], " / ", (2,)),
    ],
)
def test_multi_select_yields_one_binary_feature_per_choice(fit_schema, choices, separator, sizes):
    raw_values = join_combinations(choices, separator, sizes)
    schema, values = fit_schema([*raw_values * 3, None])
    assert [feature.name for feature in schema.features] == [f"x ({choice})" for choice in choices]
    for choice, codes in zip(choices, values, strict=True):
        assert codes.tolist() == [
            *[choice in raw_value.split(separator) for raw_value in raw_values] * 3,
            2,
        ]
    assert [finding.code for finding in schema.findings] == ["answer_sets"]


def test_multi_select_encodes_unseen_combinations_and_choices(fit_schema):
    schema, _ = fit_schema(join_combinations("abcd", ",") * 3)
    values = schema.transform(pd.DataFrame({"x": ["D, c,b,a", "a,z", "z", "?"]}))
    assert np.transpose(values).tolist() == [[1] * 4, [1, 0, 0, 0], [3] * 4, [2] * 4]


@pytest.mark.parametrize(
    "raw_values",
    [
        ["Salem, OR", "Bend, OR", "Salem, MA", "Bend, MA", "Reno, OR", "Reno, MA", "Reno, NV"],
        [f"{integer},{tenth}" for integer in range(1, 5) for tenth in range(10)],
        ["1", "1,5", "2", "2,5", "3", "3,5", "4", "4,5", "5"],
        [f"{a}/{b}" for a in "ABCD" for b in "ABCD" if a != b],
        ["1,000", "2,000", "1,000,000", "2,000,000", "1", "2"],
    ],
)
def test_other_values_with_separators_are_not_multi_select(fit_schema, raw_values):
    assert not isinstance(fit_schema(raw_values * 3)[0].columns[0].parser, MultiSelectParser)
