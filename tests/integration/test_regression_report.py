"""The report of a numeric target states what the simulation put in, and discloses no row."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import nbmagic
from nbmagic.report import render_standalone
from nbmagic.report.context import ReportContext
from nbmagic.report.overview import build_overview
from nbmagic.report.overview.claim import Claim
from nbmagic.report.overview.effects import fit_linear_slope
from nbmagic.report.overview_text import MAX_WORDS
from nbmagic.report.overview_text.messages import REGRESSION_MESSAGES
from nbmagic.report.overview_text.parameters import ClaimRenderer
from nbmagic.report.page import ReportView
from nbmagic.report.reported_scores import ScoreInterval
from nbmagic.report.sections.partial_dependence import list_dependences
from nbmagic.report.sections.residuals import bin_predictions, compute_residual_histogram
from nbmagic.report.translation import load_translator
from nbmagic.summary.display_format import DisplayFormat

LANGUAGES = ("en", "de", "es", "fr", "zh")


def make_houses(n_rows=700, seed=0):
    """Return prices as text. The effect of `rooms` is linear, and that of `age` U-shaped."""
    rng = np.random.default_rng(seed)
    rooms, age = rng.integers(1, 8, n_rows), rng.uniform(0, 80, n_rows)
    is_harbor = rng.random(n_rows) < 0.5
    noise = rng.normal(0, 10_000 + 10_000 * is_harbor)
    prices = 150_000 + 12_000 * rooms + 40 * (age - 40) ** 2 + 40_000 * is_harbor + noise
    columns = {"rooms": rooms, "age": age, "area": np.where(is_harbor, "harbor", "suburb")}
    return pd.DataFrame(columns | {"price": [f"${price:,.0f}" for price in prices]})


def parse_prices(houses):
    return houses["price"].str.replace("[$,]", "", regex=True).astype(float)


def get_feature_claims(result):
    features = build_overview(ReportContext(result.summary)).top_features
    return {feature.column: feature.claim for feature in features}


def get_caveats(result):
    caveats = build_overview(ReportContext(result.summary)).caveats
    return {caveat.claim.code: caveat.claim.parameters for caveat in caveats}


@pytest.fixture(scope="module")
def result():
    return nbmagic.compare(make_houses(), "price", cv=2, by=["area"])


@pytest.fixture(scope="module")
def count_result():
    rng, n_rows = np.random.default_rng(0), 1_500
    frame = pd.DataFrame({"age": rng.integers(18, 80, n_rows), "zone": rng.choice([*"AB"], n_rows)})
    frame["claims"] = rng.poisson(np.exp(-0.03 * frame["age"] + 0.7 * (frame["zone"] == "A")))
    frame.loc[0, "claims"] = 9
    return nbmagic.compare(frame, "claims", task="regression", cv=2)


def test_headline_compares_out_of_fold_mae_with_mean_prediction(result):
    overview, prices = build_overview(ReportContext(result.summary)), parse_prices(make_houses())
    expected = {
        "score": result.out_of_fold()["residual"].abs().mean(),
        "baseline": (prices - prices.mean()).abs().mean(),
    }
    assert overview.headline.code == "typical_error"
    assert overview.headline.parameters == pytest.approx(expected, rel=0.01)
    assert overview.actions[-1].parameters["width"] == pytest.approx(
        np.diff(result.predict_interval(make_houses())).mean(), rel=0.15
    )


def test_top_features_state_slope_only_for_linear_effect(result):
    claims = get_feature_claims(result)
    assert claims["rooms"].code == "positive_slope"
    assert claims["rooms"].parameters["step"][1] == 1
    assert claims["rooms"].parameters["effect"] == pytest.approx(12_000, rel=0.1)
    assert claims["area"].parameters["effect"] == pytest.approx(40_000, rel=0.1)
    assert claims["age"].code == "effect_contrast"


def test_top_features_of_multiplicative_model_are_relative(rng):
    frame = pd.DataFrame({"size": rng.lognormal(4, 0.7, 900), "age": rng.uniform(0, 50, 900)})
    noise = rng.lognormal(0, 0.15, len(frame))
    frame["value"] = frame["size"] ** 0.5 * np.exp(-0.03 * frame["age"]) * noise
    claims = get_feature_claims(nbmagic.compare(frame, "value", cv=2, max_pairs=0))
    assert (claims["age"].code, claims["age"].parameters["step"][1]) == ("negative_slope", 10)
    assert claims["age"].parameters["relative_effect"] == pytest.approx(1 - np.exp(-0.3), rel=0.1)
    expected = {"relative_step": 0.1, "relative_effect": 1.1**0.5 - 1}
    assert claims["size"].parameters == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(
    "curve", [np.sqrt, np.square, np.zeros_like, lambda x: x.clip(max=0.7), lambda x: x.round()]
)
def test_fit_linear_slope_rejects_curves(curve):
    x, weights = np.linspace(0, 1, 40), np.ones(40)
    assert fit_linear_slope(x, curve(x), weights) is None
    assert fit_linear_slope(x, 5 - 3 * x, weights) == pytest.approx(-3)


def test_caveats_name_group_with_larger_error(result):
    assert get_caveats(result)["group_disparity"]["worst_group"] == "harbor"
    assert "median_has_lower_error" not in get_caveats(result)


def test_caveats_compare_with_median_on_zero_heavy_count(count_result):
    y_true = count_result.summary.cv_predictions.evaluation_set.y_true
    assert get_caveats(count_result)["median_has_lower_error"] == pytest.approx(
        {"error": y_true.mean()}
    )


def test_caveats_report_bias_and_undercoverage_on_shifted_test_set():
    test = make_houses(300, seed=1)
    test["price"] = parse_prices(test) + 25_000
    caveats = get_caveats(nbmagic.compare(make_houses(400), "price", cv=2, test=test))
    assert caveats["underprediction"]["error"] == pytest.approx(25_000, rel=0.15)
    assert caveats["undercoverage"]["coverage"] < 0.8
    assert caveats["worse_on_test_set"]["test_score"] > caveats["worse_on_test_set"]["cv_score"]


def test_report_of_noise_explains_nothing(rng):
    frame = pd.DataFrame(rng.normal(size=(200, 3)), columns=[*"aby"])
    noise_result = nbmagic.compare(frame, "y", cv=2)
    overview = build_overview(ReportContext(noise_result.summary))
    assert (overview.top_features, overview.actions) == ((), (Claim("do_not_use"),))
    assert 'id="partial_dependence"' not in noise_result.to_html()


@pytest.mark.parametrize("language", LANGUAGES)
def test_messages_state_their_numbers_in_order(result, language):
    context = ReportContext(result.summary)
    renderer = ClaimRenderer(context, load_translator(language))
    bins = next(x for x in build_overview(context).top_features if x.column == "area").effects.bins
    amount_names = ("score", "baseline", "effect", "error", "width", "low_end_error")
    amount_names += ("high_end_error", "ablated_score", "cv_score", "test_score", "latest_score")
    amount_names += ("earlier_score", "worst_score", "best_score")
    parameters = {name: (float(x), [x]) for x, name in enumerate(amount_names, 11)} | {
        "level": (0.9, [90]),
        "coverage": (0.8, [80]),
        "rate": (0.7, [70]),
        "count": (48, [48]),
        "n_rows": (350, [350]),
        "step": ((DisplayFormat(), 5), [5]),
        "interval": (ScoreInterval(81, 77, 85), [77, 85]),
        "high_bin": (bins[0], []),
        "low_bin": (bins[1], []),
        "columns": (("age",), []),
        **dict.fromkeys(("column", "worst_group", "best_group"), ("area", [])),
    }
    for code, message in REGRESSION_MESSAGES.items():
        names = re.findall(r"%\((\w+)\)s", message)
        text = renderer.render_claim(Claim(code, {name: parameters[name][0] for name in names}))
        expected = [number for name in names for number in parameters[name][1]]
        assert [*map(int, re.findall(r"\d+", text))] == expected, code
        assert all(f"${parameters[name][1][0]}" in text for name in {*names} & {*amount_names})


@pytest.mark.parametrize("language", LANGUAGES)
def test_first_page_fits_one_sheet(result, page, language):
    summary = result.summary
    summary = replace(summary, options=replace(summary.options, report_language=language))
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(render_standalone(summary, ["summary"]))
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.eval_on_selector_all(
        ".nbm-metric-tile b", "values => values.every(x => x.getClientRects().length == 1)"
    )
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) == 1
    assert language != "en" or len(page.inner_text(".nbm-overview").split()) <= MAX_WORDS


@pytest.mark.parametrize(
    ("display_format", "difference", "expected"),
    [
        (DisplayFormat(prefix="$"), -12_345.0, "−$12,300"),
        (DisplayFormat(suffix="%"), 2.5, "2.5 pp"),
        (DisplayFormat(is_sexagesimal=True, is_time_of_day=True, is_12_hour=True), 0.5, "0:30"),
    ],
)
def test_difference_has_unit_of_target(result, display_format, difference, expected):
    profile = replace(result.summary.target_profile, display_format=display_format)
    assert profile.format_difference(difference) == expected


def test_calculator_matches_predict(result, page):
    row = {"rooms": "6", "area": "suburb"}
    page.set_content(result.to_html(sections=["calculator"]))
    default_text = page.inner_text(".nbm-prediction")
    for name, value in row.items():
        page.locator("label", has_text=name).locator("select").select_option(value)
    row["age"] = page.locator("label", has_text="age").locator("select").input_value()
    value = float(page.get_attribute(".nbm-prediction", "data-value"))
    assert value == pytest.approx(result.predict(pd.DataFrame([row])).item())
    assert default_text == ReportView.from_summary(result.summary).calculator.default_prediction


def test_partial_dependence_has_observed_means(result):
    dependences = list_dependences(ReportContext(result.summary))
    (dependence,) = (x for x in dependences if x.profile.feature.column == "area")
    expected = parse_prices(make_houses()).groupby(make_houses()["area"]).mean()
    labels = [bin_.label for bin_ in dependence.bins]
    assert dependence.observed_rates[:, 0] == pytest.approx(expected[labels].to_numpy())


def test_charts_merge_or_omit_bins_of_few_groups(result):
    scored = result.summary.cv_predictions
    prediction = scored.predictions[result.best]
    # One group has the 30% of the rows with the highest predictions.
    is_shared = prediction.y_pred > np.quantile(prediction.y_pred, 0.7)
    group_ids = np.where(is_shared, 0, 1 + np.arange(len(is_shared)))
    context = ReportContext(replace(result.summary, group_ids=group_ids))
    bins = bin_predictions(context, scored, prediction)
    assert len(bins.predicted) == 7
    assert bins.predicted[-1] < prediction.y_pred[is_shared].mean()

    context = ReportContext(replace(result.summary, group_ids=np.arange(len(is_shared)) % 4))
    assert bin_predictions(context, scored, prediction) is None
    assert not compute_residual_histogram(context, scored, prediction)[1].any()


def test_band_names_omit_rare_value(count_result):
    context = ReportContext(count_result.summary)
    assert context.outcome.target.edges[-1] == 9
    assert not [band.name for band in context.classes if "9" in band.name.removeprefix("Band 9")]


def test_hidden_target_has_errors_but_no_values():
    hidden_result = nbmagic.compare(make_houses(300), "price", cv=2, hide=["price"], by=["area"])
    text = BeautifulSoup(hidden_result.to_html(), "html.parser").get_text(" ")
    amounts = [int(x.replace(",", "")) for x in re.findall(r"\$([\d,]+\d)", text)]
    assert 0 < max(amounts) < parse_prices(make_houses(300)).min()
    assert not re.search(r"\b[1-3]\d\dk\b", text)


@pytest.mark.parametrize("options", [{}, {"time": "date"}], ids=["detected", "declared"])
def test_reported_scores_under_trend_match_later_rows(options):
    rng, days = np.random.default_rng(0), np.arange(800)
    frame = pd.DataFrame({"date": pd.date_range("2022-01-01", periods=800)})
    frame["area"] = rng.normal(100, 25, 800)
    frame["revenue"] = 3 * days + 5 * frame["area"] + rng.normal(1_000, 80, 800)
    result, later_rows = nbmagic.compare(frame[:600], "revenue", cv=2, **options), frame[600:]
    later_mae = abs(result.predict(later_rows) - later_rows["revenue"]).mean()
    assert later_mae < 400  # About 1,200 without the date.
    assert result.leaderboard.at[result.best, "mae"] == pytest.approx(later_mae, rel=0.2)
    assert get_caveats(result)["undercoverage"]["coverage"] < 0.5


def test_actions_do_not_question_availability_of_time_column():
    rng, days = np.random.default_rng(0), np.arange(300)
    frame = pd.DataFrame({"date": pd.date_range("2022-01-01", periods=300)})
    frame["area"] = rng.normal(size=300)
    frame["revenue"] = 100 * (days % 7 == 0) + 20 * (days % 7) + rng.normal(500, 5, 300)
    result = nbmagic.compare(frame, "revenue", cv=2, time="date")
    assert result.summary.diagnostics.dominant_features.columns == ("date",)
    actions = build_overview(ReportContext(result.summary)).actions
    assert "verify_availability" not in {action.code for action in actions}


def test_leaderboard_counts_only_columns_that_best_variant_uses():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 20))).add_prefix("x")
    result = nbmagic.compare(frame.assign(y=frame["x0"] + rng.normal(size=400)), "y", cv=2)
    n_used_columns = (result.columns["importance"] > 0).sum()
    rows = ReportView.from_summary(result.summary).leaderboard.rows
    (best_row,) = (row for row in rows if row.badge == "best")
    assert re.findall(r"\d+", best_row.input_columns) == [str(n_used_columns), "20"]
