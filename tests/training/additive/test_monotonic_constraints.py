import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score

from nbmagic import MixedNB, NbmagicError, compare

pytestmark = pytest.mark.filterwarnings("ignore::nbmagic.ShiftWarning")
GRADES = pd.CategoricalDtype(["poor", "fair", "good", "best"], ordered=True)
DIRECTIONS = {"debt": 1, "income": -1, "late": 1, "grade": -1, "owner": -1, "opened": 1}


@pytest.fixture(scope="module")
def loans():
    """Data in which every column is non-monotonic, in its main effect or in an interaction."""
    rng, n_rows = np.random.default_rng(0), 2_500
    debt, income, other, days = rng.normal(size=(4, n_rows))
    late, grade, owner = (rng.integers(size, size=n_rows) for size in (5, 4, 2))
    opened = pd.Timestamp("2020") + pd.to_timedelta((400 * days).round(), "D")
    score = debt + np.sin(3 * debt) - income + 1.5 * debt * income + 1.5 * debt * other
    score += np.array([0, 2, 0, 2, 3])[late] + (np.array([1, -1, 1, -2])[grade] - owner) * (
        1 + other
    )
    score += days + 2 * (opened.day_of_week == 2) + rng.logistic(size=n_rows)
    frame = pd.DataFrame(
        {
            "debt": debt,
            "income": np.where(rng.random(n_rows) < 0.1, np.nan, income),
            "other": other,
            "late": late,
            "grade": pd.Categorical.from_codes(grade, dtype=GRADES),
            "owner": np.array(["no", "yes"])[owner],
            "opened": opened,
        }
    )
    return frame, np.asarray(score)


def compute_max_violation(predict_proba, frame, directions):
    """Return the largest change against `directions`, over 25 rows and a grid with unseen
    values.
    """
    grids = {
        "late": np.arange(-2, 8),
        "grade": GRADES.categories,
        "owner": ["no", "yes"],
        "opened": pd.date_range("2015", "2025", periods=150).round("D"),
    }
    violations = []
    for name, sign in directions.items():
        grid = grids.get(name, np.r_[-1e6, np.linspace(-5, 5, 600), 1e6])
        rows = frame.iloc[np.repeat(np.arange(25), len(grid))].assign(**{name: np.tile(grid, 25)})
        violations.append(
            (-sign * np.diff(predict_proba(rows).reshape(25, len(grid), -1), axis=1)).max()
        )
    return max(violations)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "options", "class_selector"),
    [
        ("ab", {"positive": "b"}, [[0], [1]]),
        ("ab", {"positive": "a"}, [[1], [0]]),
        ("cab", {"ordered": list("cab")}, [[1, 0], [1, 1], [0, 0]]),
        ("abc", {"positive": "b"}, [[0], [1], [0]]),
    ],
)
def test_monotone_holds_for_every_row_and_value(loans, classes, options, class_selector):
    frame, score = loans
    labels = np.array(list(classes))[pd.qcut(score, len(classes), labels=False)]
    unconstrained, constrained = (
        MixedNB(**options, monotone=directions).fit(frame, labels)
        for directions in (None, DIRECTIONS)
    )
    assert (
        compute_max_violation(
            lambda rows: unconstrained.predict_proba(rows) @ class_selector, frame, DIRECTIONS
        )
        > 0.1
    )
    assert (
        compute_max_violation(
            lambda rows: constrained.predict_proba(rows) @ class_selector, frame, DIRECTIONS
        )
        < 1e-12
    )
    assert any(" × " in term and "debt" in term for term in constrained.explain(frame[:1])["term"])


@pytest.mark.slow
def test_monotone_constrains_only_the_positive_label_if_multilabel(loans):
    frame, score = loans
    labels = pd.DataFrame({"high": score > 2, "low": score < 0}).astype(int)
    model = MixedNB(positive="high", monotone={"debt": 1}).fit(frame, labels)
    assert (
        compute_max_violation(lambda rows: model.predict_proba(rows)[:, 0], frame, {"debt": 1})
        < 1e-12
    )
    assert (
        compute_max_violation(lambda rows: model.predict_proba(rows)[:, 1], frame, {"debt": 1})
        > 0.1
    )


def test_monotone_with_flattened_column_matches_ignoring_it(rng):
    size = rng.normal(size=3_000)
    frame = pd.DataFrame({"size": size, "correlated": size + 0.5 * rng.normal(size=3_000)})
    labels = 3 * size - 2 * frame["correlated"] + rng.logistic(size=3_000) > 0

    def compute_loss(**options):
        model = MixedNB(**options).fit(frame[:1_500], labels[:1_500])
        return log_loss(labels[1_500:], model.predict_proba(frame[1_500:]))

    assert compute_loss(monotone={"correlated": 1}) == pytest.approx(
        compute_loss(ignore=["correlated"]), abs=0.01
    )


@pytest.mark.slow
def test_monotone_excludes_unconstrainable_variants(loans):
    frame, score = loans
    frame = frame[["debt", "owner"]].assign(y=score > 1)[:400]
    result = compare(frame, "y", monotone={"debt": 1}, cv=2)
    assert set(result.models) == {"baseline", "bernoulli", "column_stacked"}
    assert "'debt' monotone" in result.absent["joint"]
    assert "monotone" in result.to_html()
    with pytest.raises(NbmagicError, match="only column_stacked can"):
        MixedNB("gaussian", monotone={"debt": 1}).fit(frame, "y")


def test_monotone_holds_without_inner_folds():
    frame = pd.DataFrame({"debt": np.linspace(-2, 2, 12), "other": np.arange(12.0) % 5})
    model = MixedNB(monotone={"debt": 1}).fit(frame, abs(frame["debt"]) < 1)
    assert (
        compute_max_violation(
            lambda rows: model.predict_proba(rows)[:, 1], pd.concat([frame] * 3), {"debt": 1}
        )
        <= 0
    )


@pytest.mark.slow
def test_monotone_preserves_auc_on_credit_default(real_table):
    frame = real_table("credit_default")
    labels = frame.pop("default.payment.next.month")
    directions = {f"PAY_{month}": 1 for month in (0, 2, 3, 4, 5, 6)} | {"LIMIT_BAL": -1}
    folds = StratifiedKFold(2, shuffle=True, random_state=1)
    unconstrained_auc, constrained_auc = (
        cross_val_score(
            MixedNB(monotone=monotone), frame, labels, cv=folds, scoring="roc_auc"
        ).mean()
        for monotone in (None, directions)
    )
    assert constrained_auc > unconstrained_auc - 0.003


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extreme_value", "is_constrained"), [(999, False), (-999, False), (5_000, True)]
)
def test_monotone_exempts_sentinels_but_not_outliers(rng, extreme_value, is_constrained):
    days = rng.integers(0, 121, 1_500)
    late = days / 30 - 3 + rng.logistic(size=1_500) > 0
    frame = pd.DataFrame({"days": days, "y": late})
    frame.loc[:99, ["days", "y"]] = extreme_value, extreme_value < 0
    result = compare(frame, "y", monotone={"days": 1}, cv=2)
    assert ("placeholders" in set(result.findings["code"])) != is_constrained
    proba_at_0, proba_at_120, proba_at_extreme = result.predict_proba(
        {"days": [0, 120, extreme_value]}, check=False
    )[True]
    if is_constrained:
        assert proba_at_0 <= proba_at_120 <= proba_at_extreme
    else:
        assert proba_at_0 < 0.15 < 0.6 < proba_at_120
        assert proba_at_extreme == pytest.approx(float(extreme_value < 0), abs=0.1)
