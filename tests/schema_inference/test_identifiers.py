import numpy as np
import pandas as pd
import pytest

N_ROWS = 300
_rng = np.random.default_rng(1)
_WORDS = ["".join(_rng.choice(list("abcdefghij"), 6)) for _ in range(2 * N_ROWS)]
IDENTIFIERS = {
    "Unnamed: 0": np.arange(N_ROWS) % 100,
    "n": np.arange(N_ROWS) + 5000,
    "PassengerId": np.arange(N_ROWS) * 1.0,
    "EmployeeNumber": np.cumsum(_rng.integers(1, 40, N_ROWS)),
    "id": _rng.choice(10**9, N_ROWS, replace=False),
    "CLIENTNUM": _rng.choice(10**8, N_ROWS, replace=False) + 7 * 10**8,
    "card": _rng.choice(10**8, N_ROWS, replace=False) + 4 * 10**8,
    "sampled": np.sort(_rng.choice(5 * N_ROWS, N_ROWS, replace=False)),
    "reference": [f"AB-{i:05}" for i in range(N_ROWS)],
    "padded": [f"{i * 7:06}" for i in range(N_ROWS)],
    "email": [f"{word}@example.org" if i % 3 else "?" for i, word in enumerate(_WORDS[:N_ROWS])],
    "passenger": [
        f"{a}, Mr. {b}".title() for a, b in zip(_WORDS[:N_ROWS], _WORDS[N_ROWS:], strict=True)
    ],
    "full name": [f"{a} {b}" for a, b in zip(_WORDS[:N_ROWS], _WORDS[N_ROWS:], strict=True)],
}
MEASUREMENTS = {
    "price": _rng.permutation(N_ROWS) + 100,
    "x": _rng.choice(np.arange(20_000, 200_000), N_ROWS, replace=False),
    **{x: _rng.choice(10**5, N_ROWS, replace=False) for x in ("fluid", "lipid", "uric_acid")},
    "seen": _rng.choice(10**8, N_ROWS, replace=False) + 16 * 10**8,
    "position": np.linspace(0, 1, N_ROWS),
    "store_id": _rng.integers(100, 110, N_ROWS),
    "number_of_rooms": _rng.integers(1, 9, N_ROWS),
}
FRAME = pd.DataFrame(IDENTIFIERS | MEASUREMENTS)


@pytest.mark.parametrize(
    "row_indices",
    [
        np.arange(N_ROWS),
        _rng.permutation(N_ROWS)[: N_ROWS // 2],
        np.repeat(np.arange(N_ROWS), _rng.integers(1, 5, N_ROWS)),
        np.tile(np.arange(N_ROWS), 10),
    ],
    ids=["all", "fold", "weighted", "copied"],
)
def test_identifiers_are_excluded_and_measurements_are_used(fit_schema, row_indices):
    schema, _ = fit_schema(FRAME.iloc[row_indices])
    assert schema.used_columns == tuple(MEASUREMENTS)
    (finding,) = schema.findings
    assert (finding.code, finding.suggested_option) == ("identifier", ("keep", list(IDENTIFIERS)))


def test_keep_option_retains_identifiers(fit_schema):
    schema, _ = fit_schema(FRAME, keep=list(IDENTIFIERS))
    assert schema.used_columns == tuple(FRAME.columns)


def test_identifier_is_detected_in_large_table(fit_schema, rng):
    n_rows = 100_000
    frame = pd.DataFrame({"a": rng.permutation(n_rows), "b": rng.integers(0, 3 * n_rows, n_rows)})
    assert fit_schema(frame)[0].used_columns == ("b",)


def test_small_unique_sample_is_not_identifier(fit_schema, rng):
    assert fit_schema(rng.choice(np.arange(50, 100), 15, replace=False))[0].used_columns == ("x",)


def test_sparse_sorted_row_numbers_are_identifier(fit_schema, rng):
    frame = pd.DataFrame(
        {"a": rng.choice(10**5, 100, replace=False), "b": rng.normal(5e4, 1e4, 100)}
    )
    assert fit_schema(frame.round().apply(np.sort))[0].used_columns == ("b",)
