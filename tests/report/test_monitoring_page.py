import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic import MixedNB
from nbmagic.monitoring.performance import evaluate_model
from nbmagic.report.monitoring_claims import MonitoringSummary
from nbmagic.report.monitoring_page import build_monitoring_page


def summarize(model, rows):
    return MonitoringSummary(evaluate_model(model.fitted_model, rows, None))


def test_page_describes_changes_without_raw_values(model, new_rows):
    rows = new_rows.assign(tenure="Ann Okafor", charge=new_rows["charge"] * 1.8, visits=900)
    summary = summarize(model, rows)
    claims = {x.profile.encoder.name: summary.describe_column(x) for x in summary.columns}
    assert {name: claim.code for name, claim in claims.items() if claim} == {
        "tenure": "issue_unrecognized",
        "visits": "issue_outliers",
        "charge": "numeric_drift",
    }
    threshold, current_rate = (claims["charge"].parameters[x] for x in ("threshold", "after"))
    assert current_rate == pytest.approx((rows["charge"] > threshold).mean(), abs=0.03)
    page = model.evaluate(rows).to_html()
    assert "Okafor" not in page
    assert "<script" not in page


def test_page_hides_pii_and_escapes_html(rng):
    doctors = ["Maria Okafor", "James Whitfield", "Priya Raman"]
    rows = pd.DataFrame({"doctor": rng.choice(doctors, 300), "<b>": rng.normal(size=300)})
    rows["y"] = np.where(rows["<b>"] > (rows["doctor"] == doctors[0]), "<i>", "low")
    model = MixedNB("joint", categorical=["doctor"]).fit(rows, "y").model_
    page = model.evaluate(rows[(rows["doctor"] == doctors[0]) & (rows["<b>"] > -0.5)]).to_html()
    assert "One value went from" in page
    assert "&lt;b&gt;" in page
    assert not [x for x in (*doctors, "<i>") if x in page]


def test_page_describes_no_fewer_than_five_rows(model, new_rows):
    assert (
        build_monitoring_page(evaluate_model(model.fitted_model, new_rows[:4], None)).scores == []
    )
    rows = new_rows.sort_values("left")[: (new_rows["left"] == "No").sum() + 4]
    rows = pd.concat([rows, new_rows[:4].assign(left="Deceased")])
    summary = summarize(model, rows)
    assert "recall" not in summary.scores.index
    claims = [*summary.iter_calibration_claims(), *summary.iter_label_claims()]
    assert not [claim for claim in claims if claim.parameters]


def test_page_names_label_that_every_row_gains(make_mixed):
    rows = (
        make_mixed()
        .assign(y=lambda x: x[["y", "colour"]].to_numpy().tolist())
        .drop(columns="colour")
    )
    model = MixedNB("joint").fit(rows, "y").model_
    claims = summarize(
        model, rows.assign(y=[[*x, "urgent"] for x in rows["y"]])
    ).iter_label_claims()
    assert [claim.parameters for claim in claims] == [{"count": 240}, {"values": ["urgent"]}]


@pytest.mark.slow
def test_saved_model_keeps_display_options(make_customers, new_rows, tmp_path):
    result = nbmagic.compare(
        make_customers()[["tenure", "joined", "left"]],
        "left",
        cv=2,
        class_names={"Yes": "Gekündigt"},
        column_names={"tenure": "Vertragsdauer"},
        report_language="de",
    )
    page = nbmagic.load(result.save(tmp_path / "model.json")).evaluate(new_rows).to_html()
    start = new_rows["joined"].nsmallest(5).max().strftime("%d.%m.%Y")
    assert not [x for x in ("Gekündigt", "Vertragsdauer", "Erwartet", start) if x not in page]


def test_page_fits_phone(browser, comparison, model, new_rows):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.set_content(model.evaluate(new_rows.assign(visits=900), reference=comparison).to_html())
    script = (
        "[...document.querySelectorAll('html, td, th')].some(x => x.scrollWidth > x.clientWidth)"
    )
    assert not page.evaluate(script)


def test_saved_model_keeps_hide_for_page_and_errors(rng, tmp_path):
    rows = pd.DataFrame(
        {"plan": rng.choice(["platinum", "starter"], 400), "x": rng.normal(size=400)}
    )
    rows["y"] = rows["x"] + rng.normal(size=400) > 2 * (rows["plan"] == "starter")
    drifted_rows = rows.drop(rows.index[rows["plan"] == "starter"][20:])
    for hide in ([], ["plan"]):
        model = nbmagic.load(nbmagic.compare(rows, "y", cv=2, hide=hide).save(tmp_path / "m.json"))
        with pytest.raises(nbmagic.NbmagicError) as error:
            model.predict(rows.assign(plan="other"))
        for text in (model.evaluate(drifted_rows).to_html(), str(error.value)):
            assert ("platinum" in text or "starter" in text) == (not hide)


def test_page_of_regression_states_bias_and_coverage():
    model = nbmagic.MixedNBRegressor().fit(nbmagic.datasets.make_houses(400), "price").model_
    rows = nbmagic.datasets.make_houses(400, random_state=1)
    rows["price"] *= 1.3
    summary = summarize(model, rows)
    claims = {claim.code: claim.parameters for claim in summary.iter_calibration_claims()}
    bounds = model.predict_interval(rows)
    assert summary.list_headline_codes()[-1] == "underprediction"
    assert claims["changed_mean"]["observed_mean"] == pytest.approx(rows["price"].mean())
    assert claims["predicted_mean"]["predicted_mean"] == pytest.approx(model.predict(rows).mean())
    assert claims["interval_coverage"]["coverage"] == pytest.approx(
        rows["price"].between(bounds["lower"], bounds["upper"]).mean()
    )
    page = build_monitoring_page(evaluate_model(model.fitted_model, rows, None))
    assert float(page.headline_score.current.value.replace(",", "")) == pytest.approx(
        (rows["price"] - model.predict(rows)).abs().mean(), rel=1e-3
    )
    assert not list(summarize(model, rows[:4]).iter_calibration_claims())


@pytest.mark.parametrize("costs", [None, {"Yes": 5}])
def test_page_states_baseline_rule_only_with_costs(make_customers, new_rows, costs):
    model = MixedNB("joint", costs=costs).fit(make_customers(), "left").model_
    codes = [claim.code for claim in summarize(model, new_rows).iter_score_claims()]
    assert ("cost_baseline" in codes) == (costs is not None)
