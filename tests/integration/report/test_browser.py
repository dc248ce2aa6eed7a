import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe

import nbmagic
from nbmagic import report
from nbmagic.report import fragments
from nbmagic.report.context import ReportContext
from nbmagic.report.sections import calculator
from nbmagic.report.what_if import WhatIfInputs

AUDIT_SCRIPT = Path(__file__).with_name("layout.js").read_text(encoding="utf-8")
# The checks are slow, and these cards repeat the markup of those before them.
REMOVE_REPEATED_CARDS_SCRIPT = """document.querySelectorAll(
    '.nbm-variant-card ~ .nbm-variant-card, .nbm-column-card:nth-child(n + 4)')
    .forEach(element => element.remove())"""
SELECT_OPTIONS_SCRIPT = """(root, indices) => {
    root.querySelectorAll('select').forEach((select, i) => { select.selectedIndex = indices[i]; });
    root.dispatchEvent(new Event('change'));
    return Object.fromEntries([...root.querySelectorAll('tr')].map(
        row => [row.dataset.class, +row.dataset.probability]));
}"""


def replace_best_variant(result, variant):
    term_importances = {
        (feature.name,): 0.1 for feature in result.summary.get_variant_encoders(variant)
    }
    return replace(
        result, summary=replace(result.summary, best=variant, term_importances=term_importances)
    )


def assert_calculator_agrees(page, result, n_tries=4):
    html = result.to_html(sections=["calculator"])
    page.set_content(re.search(r'(?s)<div class="nbm-calculator-form.*?</script>', html)[0])
    root, rng = page.locator(".nbm-calculator-form"), np.random.default_rng(0)
    fields = WhatIfInputs(ReportContext(result.summary)).fields
    names = root.locator("label > span").all_text_contents()
    assert names
    for _ in range(n_tries):
        option_indices = [int(rng.integers(len(fields[name].choices))) for name in names]
        row = {name: field.choices[field.default_index].raw_value for name, field in fields.items()}
        row |= {
            x: fields[x].choices[index].raw_value
            for x, index in zip(names, option_indices, strict=True)
        }
        page_proba = root.evaluate(SELECT_OPTIONS_SCRIPT, option_indices)
        expected = result.predict_proba(row).iloc[0].to_numpy()
        np.testing.assert_allclose(
            [page_proba[str(k)] for k in range(len(expected))], expected, atol=2e-5
        )


@pytest.fixture(scope="module")
def interaction_result(make_mixed):
    """A result with an interaction, dates, missing values and text."""
    frame, rng = make_mixed(600), np.random.default_rng(1)
    is_xnor = (frame["height"] > 1) == (frame["member"] == "yes")
    frame["y"] = frame["y"].where(is_xnor | (rng.random(600) < 0.4), "ant")
    frame["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=600), "D")
    frame["width"] = frame["width"].mask(rng.random(600) < 0.1)
    frame["note"] = [" ".join(rng.choice(["red", "fox", "sun", "owl", y], 2)) for y in frame["y"]]
    return nbmagic.compare(frame, "y", text=["note"], keep=["note"], cv=2)


@pytest.mark.parametrize(
    "variant", ["column_stacked", "stacked", "weighted", "joint", "gaussian", "multinomial"]
)
def test_calculator_equals_predict_proba(page, interaction_result, variant):
    assert_calculator_agrees(page, replace_best_variant(interaction_result, variant))


def test_calculator_adds_interactions_and_fixes_extra_columns(page, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(800, 4)), columns=list("abcd"))
    frame["y"] = frame["a"] * frame["b"] + frame["c"] * frame["d"] + frame["a"] > 0
    result = nbmagic.compare(frame, "y", cv=2)
    assert {("a", "b"), ("c", "d")} <= set(result.summary.term_importances)
    monkeypatch.setattr(calculator, "MAX_CONTROLS", 3)
    assert_calculator_agrees(page, result)
    assert "Held at typical values" in page.inner_text(".nbm-calculator-form")


@pytest.mark.parametrize("variant", ["column_stacked", "stacked", "averaged"])
def test_calculator_multilabel(page, make_mixed, variant):
    frame = make_mixed(200)
    frame["y"] = [[y, "tall"] if h > 1 else [y] for y, h in frame[["y", "height"]].to_numpy()]
    assert_calculator_agrees(
        page, replace_best_variant(nbmagic.compare(frame, "y", cv=2), variant), 2
    )


def test_calculator_shows_top_classes(page):
    rng = np.random.default_rng(0)
    y = np.arange(900) % 30
    frame = pd.DataFrame({"x": rng.normal(y, 3), "odd": (y + (rng.random(900) < 0.2)) % 2, "y": y})
    result = nbmagic.compare(
        frame.astype({"y": str}).assign(y="c" + frame["y"].astype(str)), "y", cv=2
    )
    assert_calculator_agrees(page, replace_best_variant(result, "stacked"), 2)
    assert page.locator(".nbm-calculator-form tr:visible").count() == calculator.MAX_VISIBLE_CLASSES


def test_calculator_labels_reproduce_displayed_probability(page, phones):
    page.set_content(phones.to_html())
    page.locator(".nbm-calculator-form select").first.select_option(index=1)
    row = {
        name: field.choices[field.default_index].label
        for name, field in WhatIfInputs(ReportContext(phones.summary)).fields.items()
    }
    for label in page.locator(".nbm-calculator-form label").all():
        row[label.locator("span").inner_text()] = label.locator("select").input_value()
    proba = phones.predict_proba(row).iloc[0].to_numpy()
    percentages = page.locator(".nbm-calculator-form .nbm-value").all_inner_texts()
    np.testing.assert_allclose([float(x.strip("<>%")) for x in percentages], 100 * proba, atol=0.51)


def test_report_is_offline_and_readable_without_javascript(browser, phones, tmp_path):
    page, requests = browser.new_page(java_script_enabled=False), []
    page.on("request", lambda request: requests.append(request.url))
    path = phones.export(tmp_path / "report.html")
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.locator("h2:visible").count() == 13
    assert "needs JavaScript" in page.inner_text(".nbm-calculator-form")
    assert page.evaluate(
        "[...document.images].every(element => element.naturalWidth && element.alt)"
    )
    page.close()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_report_has_no_serious_accessibility_violation(page, phones, books, scheme):
    page.emulate_media(color_scheme=scheme)
    page.set_content((phones if scheme == "light" else books).to_html())
    page.evaluate(REMOVE_REPEATED_CARDS_SCRIPT)
    page.evaluate("document.querySelectorAll('details').forEach(x => { x.open = true; })")
    violations = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    serious = [
        violation for violation in violations if violation["impact"] in ("serious", "critical")
    ]
    assert [(violation["id"], violation["nodes"][0]["html"]) for violation in serious] == []


@pytest.fixture(scope="module")
def long_names_result():
    """Seven long class names, and column names that differ only in the middle."""
    rng = np.random.default_rng(0)
    y = rng.integers(7, size=350)
    kinds = np.array(
        ["Insufficient_Weight", "Normal_Weight", *(f"Overweight_Level_{n}" for n in range(5))]
    )
    question = "Thinking about the last twelve months, was the {} of what you bought from us good?"
    answers = np.array(["Neither satisfied nor dissatisfied", "Very satisfied", "Unsatisfactory"])
    frame = pd.DataFrame(
        {
            question.format(x): answers[(y + rng.integers(2, size=350)) // n % 3]
            for n, x in enumerate(["price", "speed"], 1)
        }
    )
    frame["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.normal(y, 3) * 99, "D").round(
        "D"
    )
    frame["YearsWithCurrentManager"] = rng.normal(y) * 1e5
    return nbmagic.compare(
        frame.assign(y=kinds[y]), "y", cv=2, time=False, by=question.format("price")
    )


@pytest.mark.parametrize("name", ["books", "injection_result", "long_names_result"])
def test_report_layout_fits_desktop_phone_and_a4(page, request, name):
    page.set_content(request.getfixturevalue(name).to_html())
    page.evaluate(REMOVE_REPEATED_CARDS_SCRIPT)
    for media, width, page_height in (
        ("screen", 1280, 0),
        ("screen", 390, 0),
        ("print", 703, 1024),
    ):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert (
            page.evaluate(AUDIT_SCRIPT, {"isNarrow": width == 390, "pageHeight": page_height}) == []
        )


@pytest.fixture(scope="module")
def injection_result():
    """A comparison in which every name, value and label contains markup."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=240)
    markup = "<img src=x onerror=alert(1)>"
    values = np.array(["</script><script>alert(1)</script>", "$5_$10 {{ 7*7 }}", "שלום\x07\"'"])
    frame = pd.DataFrame(
        {
            markup: rng.normal(y),
            "名前 " + "long" * 125: rng.normal(y),
            "</select>": values[np.where(rng.random(240) < 0.6, y, rng.integers(3, size=240))],
            "<i>y</i>": np.array(["<u>a</u>", "_b$", "c" * 500])[y],
        }
    )
    return nbmagic.compare(frame, "<i>y</i>", title="</title><u>t</u>", reveal="</select>", cv=2)


def test_report_escapes_user_text(page, injection_result):
    page.set_content(injection_result.to_html())
    page.evaluate("document.querySelectorAll('details').forEach(x => { x.open = true; })")
    assert page.locator("u, img[src=x]").count() == 0
    assert page.locator("script").count() == 1
    assert page.title() == "</title><u>t</u>"
    for text in ("<img src=x onerror=alert(1)>", "$5_$10 {{ 7*7 }}", "<u>a</u>", "名前", "שלום"):
        assert text in page.inner_text("body")


def test_report_layout_without_style_and_script(page, phones):
    """An untrusted notebook removes both."""
    page.set_content(
        report.expand_sections(
            re.sub(r"(?s)<(style|script)>.*?</\1>", "", report.render_inline(phones.summary))
        )
    )
    bars = page.locator(".nbm-classification .nbm-bar > div")
    assert min(element.bounding_box()["width"] for element in bars.all()) > 50
    dots = [
        element.bounding_box()["x"]
        for element in page.locator("td:last-child .nbm-track > :last-child").all()
    ]
    assert dots == sorted(dots, reverse=True)
    assert dots[0] - dots[-1] > 50


def test_two_reports_on_one_page_are_isolated(page, phones, interaction_result):
    host = "<h2>h</h2><p><b>b</b><small>s</small></p><table><td>d</table><select></select>"
    styles = """() => [...document.querySelectorAll('html, body, #host *')].map(element => {
        const style = getComputedStyle(element);
        return [style.color, style.font, style.margin, style.padding, style.boxSizing];
    })"""
    page.set_content(f"<div id=host>{host}</div>")
    before = page.evaluate(styles)
    reports = report.render_inline(phones.summary) + report.render_inline(
        replace_best_variant(interaction_result, "joint").summary
    )
    page.set_content(f"<div id=host>{host}</div>{reports}")
    assert page.evaluate(styles) == before
    assert page.locator("[id]").count() == 1
    assert page.locator("details[open] > summary").all_inner_texts() == ["Model comparison"] * 2
    page.evaluate("document.querySelectorAll('details').forEach(x => { x.open = true; })")
    first, second = page.locator(".nbm-calculator-form .nbm-probabilities").all()
    initial_texts = first.inner_text(), second.inner_text()
    page.locator(".nbm-calculator-form select").first.select_option(index=0)
    assert first.inner_text() != initial_texts[0]
    assert second.inner_text() == initial_texts[1]


def test_overview_with_three_caveats_fits_a4(page, rng, monkeypatch):
    # With these long names, the word limit would leave one caveat.
    monkeypatch.setattr("nbmagic.report.overview_text.MAX_WORDS", 400)

    def make_frame(n_rows, drift):
        y = rng.random(n_rows) < 0.1
        names = [f"Amount of the customer’s {x} in the last financial year" for x in "abc"]
        frame = pd.DataFrame({x: rng.normal(y * 1.0 * (not drift) + drift) for x in names})
        frame["Sales region"] = rng.choice(["North and islands", "South and coast"], n_rows)
        frame[names[0]] += y * drift
        return frame.assign(y=np.where(y, "Left within the first year", "Stayed with the firm"))

    options = {"costs": {"Left within the first year": 9}, "by": "Sales region", "balance": True}
    result = nbmagic.compare(make_frame(400, 0), "y", cv=2, test=make_frame(300, 2), **options)
    page.set_content(
        report.render_standalone(replace(result.summary, tuned_options=("threshold",)))
    )
    page.evaluate("document.querySelectorAll('details').forEach(element => element.remove())")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 800})
    assert page.locator(".nbm-caveats li").count() == 3
    assert page.evaluate(AUDIT_SCRIPT, {"isNarrow": False, "pageHeight": 1024}) == []


def test_panel_scorecard_tables_are_side_by_side(page, make_customers):
    summary = nbmagic.compare(make_customers(), "left", cv=2, time=False, max_bins=4).summary
    page.set_content(fragments.render_styles() + fragments.render_scorecard(summary))
    tables = page.locator(".nbm-scorecard-tables > table")
    first, second = (tables.nth(index).bounding_box() for index in range(2))
    assert second["y"] == first["y"]
    assert second["x"] > first["x"] + first["width"]
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
