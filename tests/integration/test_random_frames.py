"""Property tests: any frame gives a report, and an unusable frame raises `NbmagicError`."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from nbmagic import MixedNB, NbmagicError, compare
from nbmagic.options import FAMILIES, VARIANTS

AMBIGUOUS_TEXT = [
    "",
    " ",
    "?",
    "N/A",
    "1,234",
    "3,5",
    "$12",
    "45%",
    "007",
    "1e999",
    "01/02/2024",
    "Yes",
]
HOSTILE_TEXT = ["<script>", "{{ x }}", "$5_$10", "'\"", "漢字", "שלום", "x" * 500]
WORDS = st.sampled_from(["the", "not", "good", "cat", "é", "猫", "7"])
VALUE_STRATEGIES = [
    st.floats(),
    st.floats(-10, 10, width=32),
    st.integers(0, 6),
    st.integers(-(2**70), 2**70),
    st.booleans(),
    st.sampled_from(AMBIGUOUS_TEXT + HOSTILE_TEXT),
    st.text(st.characters(codec="utf-8"), max_size=6),
    st.lists(WORDS, max_size=12).map(" ".join),
    st.floats(-1e4, 1e4).map("{:,.2f}".format),
    st.dates().map(str),
    st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)),
    st.timedeltas(datetime.timedelta(-999), datetime.timedelta(999)),
    st.times(),
    st.integers(-999, 999).map(lambda x: Decimal(x) / 10),
    st.lists(WORDS, max_size=3),
    st.dictionaries(WORDS, st.integers(), max_size=2),
]
MISSING_VALUES = st.lists(st.sampled_from([None, np.nan, pd.NA, pd.NaT, "", "?"]), max_size=1)
VALUE_POOLS = st.one_of(
    [
        st.lists(kind, min_size=1, max_size=25)
        for kind in [*VALUE_STRATEGIES, st.one_of(VALUE_STRATEGIES)]
    ]
)
LABELS = [
    [0, 1],
    [True, False],
    ["a", "b", "c"],
    ["yes", "Yes ", "no", None],
    [1, "1.5", "x"],
    HOSTILE_TEXT,
    [["a"], ["a", "b"], [], ["c"]],
]
OPTIONS = st.fixed_dictionaries(
    {"cv": st.just(2)},
    optional={
        "balance": st.booleans(),
        "alpha": st.sampled_from([1e-6, 1, 1e3]),
        "test_size": st.just(0.3),
        "keep": st.just(["c0"]),
        "metric": st.sampled_from(["accuracy", "roc_auc", "f1"]),
    },
)
DETERMINISTIC_SETTINGS = settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],  # Shrinking a failure would refit for minutes.
)


@st.composite
def generate_frames(draw, n_columns=None):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    n_rows = draw(st.sampled_from([60, 250, 25, 14]))

    def sample_column(pool):
        values = pd.Series([pool[x] for x in rng.integers(len(pool), size=n_rows)], dtype=object)
        fits_int64 = all(abs(x) < 2**63 for x in pool if isinstance(x, int))
        return values.infer_objects() if fits_int64 and rng.random() < 0.7 else values

    n_columns = n_columns or draw(st.integers(1, 5))
    columns = {
        f"c{index}": sample_column(draw(VALUE_POOLS) + draw(MISSING_VALUES))
        for index in range(n_columns)
    }
    labels = draw(st.sampled_from(LABELS))
    y = pd.Series([labels[x % len(labels)] for x in rng.permutation(n_rows)])
    # One usable column and all labels guarantee that the frame is accepted.
    return pd.DataFrame(columns | {"usable": rng.normal(size=n_rows), "y": y})


def assert_valid_proba(proba, is_multilabel):
    assert ((proba >= 0) & (proba <= 1 + 1e-9)).all()
    assert is_multilabel or np.allclose(proba.sum(axis=1), 1)


@pytest.mark.slow
@settings(DETERMINISTIC_SETTINGS, max_examples=50)
@given(generate_frames(), OPTIONS)
def test_compare_returns_valid_proba_for_any_frame(frame, options):
    original = frame.copy()
    result = compare(frame, "y", **options)
    assert frame.equals(original)
    assert result.leaderboard[["accuracy", "log_loss"]].notna().all(axis=None)
    for variant, model in result.models.items():
        assert_valid_proba(
            result.predict_proba(frame, variant).to_numpy(),
            model.model_.fitted_model.outcome.is_multilabel,
        )
        assert np.isfinite(result.explain(frame.head(3), variant)["contribution"]).all()


@pytest.mark.slow
@settings(DETERMINISTIC_SETTINGS, max_examples=12)
@given(generate_frames(), OPTIONS, st.sampled_from(HOSTILE_TEXT))
def test_to_html_renders_any_comparison(frame, options, name):
    result = compare(frame.rename(columns={"c1": name}), "y", **options)
    page = result.to_html()
    assert result.best in page
    # An unescaped hostile name would add an opening tag.
    assert page.count("<script") == page.count("</script>")


@pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")
@pytest.mark.slow
@settings(DETERMINISTIC_SETTINGS, max_examples=50)
@given(generate_frames(3), generate_frames(3), st.sampled_from(VARIANTS[::-1]))
def test_predict_proba_accepts_any_values(frame, later, variant):
    X, y = frame.drop(columns="y"), frame["y"]
    if variant in FAMILIES:  # Use a family that the frame has.
        families = MixedNB("baseline").fit(X, y).families_.values()
        variant = variant if variant in families else next(x for x in families if x != "ignore")
    model = MixedNB(variant).fit(X, y)
    assert_valid_proba(model.predict_proba(later), isinstance(y[0], list))


@pytest.mark.slow
@settings(DETERMINISTIC_SETTINGS, max_examples=20)
@given(generate_frames())
def test_compare_rejects_single_row_and_no_usable_column(frame):
    # A single label "1.5" is a numeric target, which is rejected as constant.
    pattern = "only one class|'y' is constant|missing in every|no usable column"
    with pytest.raises(NbmagicError, match=pattern):
        compare(frame.head(1), "y")
    with pytest.raises(NbmagicError, match="no usable column"):
        compare(frame[["y"]].assign(same=[frame["c0"][0]] * len(frame)), "y")
