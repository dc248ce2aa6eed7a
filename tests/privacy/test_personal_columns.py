import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB
from nbmagic.options import Options
from nbmagic.privacy.personal_columns import exclude_personal_values
from nbmagic.schema_inference.table import infer_schema

N_ROWS = 240
GIVEN_NAMES = "Maria John Priya Ahmed Olga Chen Sofia David Fatima Lukas Yuki Carlos Anna Omar Emma"
SURNAMES = "Okafor Schmidt Garcia Nguyen Kowalski Rossi Patel Johnson Dubois Tanaka Silva Ivanov"
FULL_NAMES = [f"{x} {y}" for y in SURNAMES.split() for x in GIVEN_NAMES.split()]


def infer_without_personal_values(name, make_value, n_values, **options):
    indices = np.random.default_rng(0).permutation(N_ROWS) % n_values
    frame = pd.DataFrame({name: [make_value(x) for x in indices.tolist()], "x": indices % 7 / 3})
    schema, values = infer_schema(frame, Options(**options))
    assert name in schema.used_columns
    return exclude_personal_values(schema, values, frame, Options(**options))[0]


@pytest.mark.parametrize(
    ("name", "make_value", "n_values", "reason"),
    [
        ("c", lambda x: f"user{x}@example.org", 200, "contact"),
        ("c", lambda x: f"user{x}@example.org", 3, "contact"),
        ("c", lambda x: f"a{x % 7}@example.org; b{x % 5}@example.org", 35, "contact"),
        ("c", lambda x: f"(415) 555-{1001 + 37 * x}", 20, "contact"),
        ("c", lambda x: f"+4917055{10001 + 37 * x}", 20, "contact"),
        ("c", lambda x: f"DE89 3704 0044 0532 {1001 + x} 00", 20, "contact"),
        ("c", lambda x: 4155550101 + 7919 * x, 150, "contact"),
        ("Telefonnummer", lambda x: float(5550101 + 7919 * x), 20, "contact"),
        ("c", FULL_NAMES.__getitem__, 150, "people"),
        ("c", lambda x: FULL_NAMES[x].lower(), 150, "people"),
    ],
)
def test_personal_column_is_excluded_unless_kept(name, make_value, n_values, reason):
    schema = infer_without_personal_values(name, make_value, n_values)
    assert schema.used_columns == ("x",)
    (finding,) = (x for x in schema.findings if name in x.columns)
    assert (finding.parameters["reason"], finding.suggested_option) == (reason, ("keep", [name]))
    kept_schema = infer_without_personal_values(name, make_value, n_values, keep=[name])
    assert name in kept_schema.used_columns


@pytest.mark.parametrize(
    ("name", "make_value", "n_values"),
    [
        ("agent", lambda x: FULL_NAMES[x * 13], 12),
        ("author", lambda x: FULL_NAMES[x if x > 30 else x % 2], 180),
        ("account_balance", lambda x: 4155550101 + 7919 * x, 150),
        ("c", lambda x: 1_700_000_001 + 7919 * x, 150),
        ("c", lambda x: 1_234_567 * (x + 1), 150),
        ("drug", lambda x: f"0002-{1433 + x}-80", 20),
        ("c", lambda x: f"{2000 + x % 20}-{1 + x % 12:02}-{1 + x % 28:02}", 150),
        ("note", lambda x: f"please write to user{x}@example.org about the late parcel", 150),
    ],
)
def test_other_column_stays(name, make_value, n_values):
    assert name in infer_without_personal_values(name, make_value, n_values).used_columns


def test_contact_details_among_categories_count_as_unseen():
    sources = [f"u{x}@example.org" if x % 4 == 0 else ["web", "shop"][x % 2] for x in range(N_ROWS)]
    rows = pd.DataFrame({"source": sources})
    model = MixedNB("joint").fit(rows, np.arange(N_ROWS) % 2).model_
    (feature,) = model.fitted_model.schema.features
    assert feature.labels == ("shop", "web")
    assert feature.frequencies.tolist() == pytest.approx([0.5, 0.25, 0, 0.25])
    assert "example" not in repr(model.fitted_model.schema.columns)
    assert model.predict(rows[1:4]).tolist() == [1, 0, 1]
    assert model.check(rows)["verdict"].tolist() == ["ok"]
