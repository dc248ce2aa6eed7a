"""Tests for temporal drift detection and forward-in-time splits."""

import numpy as np
import pandas as pd
import pytest

from nbmagic import NbmagicError, compare

pytestmark = pytest.mark.slow
TIME_FORMATS = {
    "dates": lambda day: day,
    "text": lambda day: day.dt.strftime("%d/%m/%Y"),
    "a counter": lambda day: np.arange(len(day)),
    "seconds": lambda day: 1_600_000_000 + 86_400 * np.arange(len(day)),
    "months over decades": lambda day: pd.date_range("1930", periods=len(day), freq="MS"),
}


def make_daily_frame(n_rows=1_000, seed=0):
    """Return a frame with autocorrelated labels and an independent random walk."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "day": pd.date_range("2021-01-01", periods=n_rows),
            "level": rng.normal(size=n_rows).cumsum(),
            "noise": rng.normal(size=n_rows),
            "y": (rng.random(n_rows) < 0.05).cumsum() % 2,
        }
    )


def get_fold_time_ranges(result, times):
    scored = result.summary.cv_predictions
    return (
        pd.Series(np.asarray(times)[scored.row_indices])
        .groupby(scored.evaluation_set.folds)
        .agg(["min", "max"])
    )


def make_dated_frame(rng, years, n_rows=1_200):
    days = rng.integers(365 * years, size=n_rows)
    frame = pd.DataFrame({"d": pd.Timestamp("2020") - pd.to_timedelta(days, "D")})
    return frame.assign(x=rng.normal(size=n_rows)), days / 365


@pytest.mark.parametrize("case", TIME_FORMATS)
def test_label_autocorrelation_is_detected_in_shuffled_frame(case):
    frame = (
        make_daily_frame()
        .assign(day=lambda x: TIME_FORMATS[case](x["day"]))
        .sample(frac=1, random_state=0)
    )
    result = compare(frame, "y", cv=3)
    assert result.findings.loc[0, ["code", "columns"]].tolist() == ["time_order", ["day"]]
    assert result.best == "baseline"
    assert result.columns.loc["day", "family"] == "ignore"
    time_check = result.summary.diagnostics.time_check
    assert time_check.control_scores["roc_auc"] > time_check.strict_scores["roc_auc"] + 0.1
    time_ranges = get_fold_time_ranges(result, frame.index)
    assert (time_ranges["min"].to_numpy() == [250, 500, 750]).all()


def test_index_can_be_time_column():
    frame = make_daily_frame().set_index("day")
    assert (
        compare(frame.rename_axis(None), "y", cv=2).summary.diagnostics.time_check.column
        == "(index)"
    )
    assert compare(frame, "y", cv=2, time="day").summary.cv_predictions.row_indices.min() == 333


def test_time_column_is_retained_if_only_column():
    result = compare(make_daily_frame()[["day", "y"]], "y", cv=3)
    assert result.findings["code"].tolist() == ["time_order"]
    assert result.leaderboard["accuracy"].max() < 0.7


def test_drift_is_detected_along_text_quarters(rng):
    frame, age = make_dated_frame(rng, 3)
    frame["y"] = rng.logistic(3 * frame["x"] * np.where(age < 1.2, 1, -1)) > 0
    frame["d"] = frame["d"].dt.to_period("Q").astype(str)
    assert compare(frame, "y", cv=2).summary.diagnostics.time_check.is_detected


@pytest.mark.parametrize(
    "parts",
    [
        {"sale_year": "%Y", "sale_month": "%B", "sale_day_of_month": "%d"},
        {"YrSold": "%Y", "MoSold": "%m"},
        {"year": "%G", "week": "%V"},
    ],
)
def test_date_parts_form_one_time_column(parts):
    frame = make_daily_frame()
    day = frame.pop("day")
    for name, date_format in parts.items():
        frame[name] = day.dt.strftime(date_format).astype(str if date_format == "%B" else int)
    result = compare(frame.sample(frac=1, random_state=0), "y", cv=3)
    assert result.findings.loc[0, ["code", "columns"]].tolist() == ["time_order", list(parts)]
    starts = get_fold_time_ranges(result, frame.sample(frac=1, random_state=0).index)["min"]
    assert starts.tolist() == pytest.approx([250, 500, 750], abs=16)


def test_time_false_disables_detection_but_ignore_does_not():
    assert compare(make_daily_frame(), "y", cv=3, time=False).leaderboard["accuracy"].max() > 0.8
    assert (
        compare(make_daily_frame(), "y", cv=3, ignore=["day"]).summary.diagnostics.time_check.column
        == "day"
    )


def test_reversed_effect_is_detected_as_drift(rng):
    frame, age = make_dated_frame(rng, 3)
    frame["y"] = rng.logistic(3 * frame["x"] * np.where(age < 1.2, 1, -1)) > 0
    assert compare(frame, "y", cv=2).summary.diagnostics.time_check.is_detected


def test_recent_change_leads_report(rng):
    frame, age = make_dated_frame(rng, 3)
    frame["y"] = rng.logistic(2 * frame["x"] * np.where(age < 0.5, -1, 1)) > 0
    result = compare(frame, "y", time="d")
    recent_change, page = result.summary.diagnostics.recent_change, result.to_html()
    assert result.findings["code"].tolist() == ["recent_change"]
    assert (
        recent_change.strict_scores["accuracy"]
        < 0.35
        < 0.7
        < recent_change.control_scores["accuracy"]
    )
    percent_correct = round(100 * recent_change.strict_scores["accuracy"])
    assert "Measured on the latest period." in page
    assert f"right in {percent_correct}% of cases" in page
    assert "Find out what changed" in page


@pytest.mark.parametrize(("name", "years"), [("d", 60), ("date_of_birth", 6)])
def test_birth_date_is_not_time_column(rng, name, years):
    frame, age = make_dated_frame(rng, years)
    frame["y"] = rng.logistic(frame["x"] + 8 * (age / years - 0.5)) > 0
    result = compare(frame.rename(columns={"d": name}).sort_values(name), "y", cv=2)
    assert result.summary.diagnostics.time_check is None
    assert result.columns["importance"].idxmax() == name


def test_date_without_drift_keeps_random_folds(rng):
    frame, _ = make_dated_frame(rng, 3)
    assert compare(frame.assign(y=rng.logistic(frame["x"]) > 0), "y", cv=2).findings.empty


def test_declared_time_holds_out_last_rows_and_keeps_weekday(rng):
    frame, _ = make_dated_frame(rng, 2)
    frame["y"] = rng.logistic(3 * (frame["d"].dt.day_of_week > 4) - 1) > 0
    result = compare(frame, "y", cv=3, time="d", test_size=0.2)
    time_ranges, test_dates = (
        get_fold_time_ranges(result, frame["d"]),
        frame["d"][result.summary.test_predictions.row_indices],
    )
    assert (time_ranges["max"] < [*time_ranges["min"][1:], test_dates.min()]).all()
    assert len(test_dates) == pytest.approx(240, abs=5)
    assert result.test_scores.loc[result.best, "roc_auc"] > 0.7
    assert result.findings.empty


def test_panel_validation_rows_are_later_and_from_new_groups(rng):
    firm, year = np.divmod(np.arange(90 * 8), 8)
    frame = pd.DataFrame({"firm": firm, "year": pd.period_range("2010", periods=8, freq="Y")[year]})
    frame["size"] = rng.normal(size=90)[firm] + rng.normal(size=720) / 100
    frame["y"] = rng.integers(2, size=90)[firm]
    result = compare(frame, "y", cv=3, time="year", groups="firm")
    assert result.leaderboard["accuracy"].max() < 0.65
    assert get_fold_time_ranges(result, year)["min"].tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("dya", "Did you mean 'day'"),
        ("y", "time must not be the target"),
        ("town", "dates, periods or numbers"),
        (True, "or False"),
    ],
)
def test_compare_rejects_invalid_time(time, message):
    with pytest.raises(NbmagicError, match=message):
        compare(make_daily_frame(100).assign(town=["Oslo", "Lima"] * 50), "y", time=time)


@pytest.mark.parametrize("n_rows", [8, 24])
def test_tiny_dated_table_keeps_random_folds(n_rows):
    frame = make_daily_frame(n_rows).assign(y=np.arange(n_rows) % 2)
    assert compare(frame, "y", cv=2).summary.diagnostics.time_check is None
