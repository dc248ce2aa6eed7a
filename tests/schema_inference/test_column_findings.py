"""No value is merged with another or parsed as missing unless a finding quotes it."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from nbmagic.findings.rendering import render_message
from nbmagic.options import Options
from nbmagic.parsing.values import normalize_whitespace
from nbmagic.privacy.quoted_values import remove_pii_values
from nbmagic.schema_inference.target import parse_target

VALUE_POOLS = [
    ["yes", "Y", "no", "N", "T", "F", "true", "False", "1", "0", "n"],
    ["Co", "CO", "co", "a", "A", "mW", "MW", "NA", "Na", "EMEA", "emea", "Emea."],
    [
        "3.1",
        "3.10",
        "3",
        "3.0",
        "03",
        "+3",
        "3,1",
        "$3",
        "€3",
        "3 kg",
        "3000 g",
        "<3",
        "3+",
        "4",
        "5",
    ],
    ["missing", "?", "-", "+", "null", "none", "N/A", "unknown", "red", "Red", "'red'", "rosé"],
    [
        "1-2",
        "1 - 2",
        "3-4",
        "5+",
        "1,2",
        "2,1",
        "1;3",
        "2000-01",
        "2000/01",
        "2000-01-01",
        "1/1/2000",
    ],
]
PADDING_VALUES = [
    [],
    [],
    [f"{x / 4}" for x in range(40, 90)],
    [f"2021-03-{day:02}" for day in range(1, 29)],
]


def make_random_column(seed):
    rng = np.random.default_rng(seed)
    pool = [
        *VALUE_POOLS[seed % len(VALUE_POOLS)],
        *VALUE_POOLS[rng.integers(len(VALUE_POOLS))][:: rng.integers(1, 9)],
    ]
    values = rng.choice(sorted(set(pool)), rng.integers(2, 8), replace=False).tolist()
    rows = [value for value in values for _ in range(rng.choice([1, 2, 6, 30]))]
    return rows + PADDING_VALUES[rng.integers(len(PADDING_VALUES))] * 2


def assert_losses_are_reported(raw_values, parsed_values, missing_value, findings):
    parsed_by_value, messages = (
        dict(zip(raw_values, parsed_values, strict=True)),
        [render_message(finding) for finding in findings],
    )
    missing_values = [
        raw_value for raw_value, parsed in parsed_by_value.items() if parsed == missing_value
    ]
    for first, second in combinations(parsed_by_value.keys() - set(missing_values), 2):
        if parsed_by_value[first] == parsed_by_value[second] and normalize_whitespace(
            first
        ) != normalize_whitespace(second):
            assert any(repr(first) in text and repr(second) in text for text in messages), (
                first,
                second,
            )
    assert all(any(repr(raw_value) in text for text in messages) for raw_value in missing_values), (
        missing_values,
        messages,
    )
    counts = re.findall(
        r"(\d+) (?:values? in|of \d+ rows)",
        " ".join(
            render_message(finding)
            for finding in findings
            if finding.code.startswith(("missing", "mixed", "placeh"))
        ),
    )
    assert sum(map(int, counts)) >= sum(map(raw_values.count, missing_values))


@pytest.mark.slow
def test_merged_or_dropped_values_are_reported(fit_schema):
    for seed in range(150):
        raw_values = make_random_column(seed)
        schema, values = fit_schema(raw_values)
        if schema.features:
            display_values = [
                feature.to_display_values(feature_values)
                for feature, feature_values in zip(schema.features, values, strict=True)
            ]
            parsed_columns = [
                [None if label in ("(none)", "(blank)") else label for label in labels]
                for labels in display_values
            ]
            assert_losses_are_reported(
                raw_values,
                [*zip(*parsed_columns, strict=True)],
                (None,) * len(display_values),
                schema.findings,
            )


@pytest.mark.slow
def test_merged_or_dropped_classes_are_reported():
    for seed in range(150):
        raw_values = [
            *(
                x
                for x in make_random_column(seed)
                if x not in PADDING_VALUES[2] + PADDING_VALUES[3]
            ),
            *["ant", "bee"] * (seed % 2),
        ]
        try:
            target = parse_target(pd.Series(raw_values, name="y"), Options())
        except ValueError as error:
            assert re.search("one class|continuous|every row", str(error))  # noqa: PT017
            continue
        codes = np.full(len(raw_values), -1)
        codes[target.is_labeled] = target.codes
        assert_losses_are_reported(raw_values, codes.tolist(), -1, target.findings)


def test_finding_does_not_quote_person_names(fit_schema):
    names = ["Maria Okafor", "John Kowalski", "Priya Nguyen", "Ahmed Schmidt"]
    schema, _ = fit_schema([*names * 9, *[name.upper() for name in names] * 6])
    (finding,) = remove_pii_values(schema.findings)
    assert "4 values" in render_message(finding)
    assert "kafor" not in repr(finding).lower()
