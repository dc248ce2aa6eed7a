"""Each message states its claim's numbers in every language, and the page stays within limits."""

import datetime as dt
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import nbmagic
from nbmagic.report import render_inline, render_standalone
from nbmagic.report.context import ReportContext
from nbmagic.report.overview import build_overview
from nbmagic.report.overview.claim import Claim
from nbmagic.report.overview_text import MAX_WORDS, render_overview
from nbmagic.report.overview_text.messages import MESSAGES
from nbmagic.report.overview_text.parameters import ClaimRenderer
from nbmagic.report.reported_scores import ScoreInterval
from nbmagic.report.translation import load_translator

LANGUAGES = ("en", "de", "es", "fr", "zh")
# All values differ, so a message that prints the wrong parameter fails.
PROPORTION_NAMES = (
    *("score", "baseline", "recall", "precision", "false_alarm_rate", "miss_rate", "top_recall"),
    *("top_precision", "base_rate", "min_recall", "max_recall", "high_rate", "low_rate", "rate"),
    *("coverage", "covered_accuracy", "ablated_score", "cv_score", "test_score", "earlier_score"),
    *("latest_score", "worst_score", "best_score", "predicted_rate", "observed_rate", "threshold"),
)
# Parameter -> its value, and the digits that its text must contain.
PARAMETERS = {name: (index / 100, [index]) for index, name in enumerate(PROPORTION_NAMES, 11)} | {
    "interval": (ScoreInterval(0.81, 0.77, 0.85), [77, 85]),
    "cost": (2.0, [2]),
    "baseline_cost": (7.0, [7]),
    "saving": (500.0, [500]),
    "n_rows": (350, [350]),
    "count": (48, [48]),
    "first_month": (dt.date(2021, 1, 1), [2021]),
    "last_month": (dt.date(2023, 5, 1), [2023]),
    "class_index": (0, []),
    "classes": ((0, 1), []),
    "column": ("site", []),
    "columns": (("site", "plan"), []),
    "metric": ("accuracy", []),
    "model_name": ("forest", []),
    "worst_group": ("south", []),
    "best_group": ("north", []),
}


@pytest.fixture(scope="module")
def summary():
    """A table with no Latin letter, so that any on a Chinese page is untranslated text."""
    rng, n_rows = np.random.default_rng(0), 900
    dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(700, size=n_rows), "D")
    amounts, has_choice = rng.lognormal(10, 0.5, n_rows), rng.random(n_rows) < 0.5
    logits = 2.5 * (dates.day_of_week > 4) + 2 * np.log(amounts / 30_000) + 2 * has_choice - 1.5
    columns = {
        "日期": dates,
        "金额": np.where(rng.random(n_rows) < 0.1, np.nan, amounts),
        "选项": [["1", "2"] if x else ["2", "3"] for x in has_choice],
        "结果": logits + rng.logistic(size=n_rows) > 0,
    }
    frame = pd.DataFrame(columns).astype({"结果": int})
    return nbmagic.compare(frame, "结果", cv=2, max_pairs=0, time=False, test_size=0.2).summary


def set_options(summary, **options):
    return replace(summary, options=replace(summary.options, **options))


def parse_first_page(html):
    return BeautifulSoup(html.replace("<wbr>", ""), "html.parser").select_one(".nbm-overview")


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_message_states_its_parameters(summary, language):
    context = ReportContext(summary)
    renderer = ClaimRenderer(context, load_translator(language))
    bins = build_overview(context).top_features[0].rates.bins
    parameters = PARAMETERS | {"high_bin": (bins[0], []), "low_bin": (bins[-1], [])}
    for code, message in MESSAGES.items():
        names = re.findall(r"%\((\w+)\)s", message.replace("class_name", "class_index"))
        text = renderer.render_claim(Claim(code, {name: parameters[name][0] for name in names}))
        text = re.sub(r"[“„«].*?[”“»]|\d+月", "", text)
        expected = [number for name in names for number in parameters[name][1]]
        if (language, code) == ("zh", "cost_saving"):  # Chinese says "per N cases" first.
            expected.reverse()
        assert [*map(int, re.findall(r"\d+", text))] == expected, code


def test_chinese_page_has_no_english(summary):
    html = render_standalone(set_options(summary, report_language="zh"), ["summary"])
    page = parse_first_page(html)
    assert len(page.select(".nbm-figure-bars")) == 3
    texts = [page.get_text(" "), page.img["alt"], re.search("<title>(.*)</title>", html)[1]]
    assert re.findall("[A-Za-z]+", " ".join(texts)) == []
    assert page["lang"] == "zh"


def test_german_page_uses_locale_formats(summary):
    text = parse_first_page(render_inline(set_options(summary, report_language="de"))).get_text()
    assert "Januar 2021" in text
    assert "Samstag" in text
    assert re.search(r"≥\d\d\.\d00", text)
    assert not re.search(r"\d%", text)


def test_user_text_stays_text(summary):
    text = "<mark>%(count)s {{ 1 }} $x$ &amp;</mark>"
    options = {
        "title": text,
        "notes": f"{text}\nsecond line",
        "column_names": {"金额": text, "结果": "outcome"},
        "class_names": {1: text},
        "report_language": "fr",
    }
    html = render_standalone(set_options(summary, **options))
    page = parse_first_page(html)
    assert "<mark>" not in html
    assert page.h1.get_text() == text
    assert page.select_one(".nbm-analyst-notes").get_text() == options["notes"]
    assert text in [title.get_text() for title in page.select(".nbm-figure-title b")]
    assert text in page.select_one(".nbm-actions").get_text()
    document = BeautifulSoup(html, "html.parser")
    document.select_one(".nbm-cell-source").decompose()  # Code needs the real names.
    assert not re.search("金额|结果", document.get_text())


def test_page_omits_minor_claims_to_stay_within_word_limit(summary):
    long_names = {
        "class_names": {1: "left the firm within the first year"},
        "title": "Who is likely to leave us soon",
    }
    summary = replace(set_options(summary, **long_names), tuned_options=("threshold",))
    n_words = len(parse_first_page(render_standalone(summary, ["summary"])).get_text(" ").split())
    assert MAX_WORDS - 15 < n_words <= MAX_WORDS
    views = [
        render_overview(context, build_overview(context))
        for context in (ReportContext(set_options(summary, report_language=x)) for x in LANGUAGES)
    ]
    overview = build_overview(ReportContext(summary))
    n_claims = sum(map(len, (overview.actions, overview.sample, overview.scope_details)))
    assert len(views[0].actions + views[0].scope) < n_claims
    assert "tuned" in " ".join(views[0].caveats)
    assert len({(len(view.caveats), len(view.actions), view.minor_caveats) for view in views}) == 1
