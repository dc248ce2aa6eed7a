"""The first page of a regression report states only what the scored rows support."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.report.context import ReportContext
from nbmagic.report.overview import build_overview
from nbmagic.report.overview_text.figures import render_top_features
from nbmagic.report.overview_text.parameters import ClaimRenderer
from nbmagic.report.reported_scores import ScoreInterval
from nbmagic.report.translation import load_translator
from nbmagic.summary.display_format import DisplayFormat


def make_zero_inflated_context(seed):
    rng, n_rows = np.random.default_rng(seed), 1_500
    frame = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["signal", "noise_1", "noise_2"])
    frame["noise_3"] = rng.choice([*"ABCDEF"], n_rows)
    is_nonzero = rng.random(n_rows) < 0.1 * np.exp(0.4 * frame["signal"])
    frame["y"] = is_nonzero * rng.lognormal(6, 0.8, n_rows)
    return ReportContext(nbmagic.compare(frame, "y", task="regression", cv=2).summary)


def make_linear_context(scale):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    frame = pd.DataFrame({"x": x, "y": scale * (x + rng.normal(0, 0.55, len(x)))})
    return ReportContext(nbmagic.compare(frame, "y", task="regression", cv=2).summary)


@pytest.fixture(scope="module")
def weak_contexts():
    return [make_zero_inflated_context(seed) for seed in range(6)]


def test_top_features_state_no_effect_for_noise_columns(weak_contexts):
    features = [x for context in weak_contexts for x in build_overview(context).top_features]
    assert {x.column for x in features if x.effects} == {"signal"}
    assert {x.claim.code for x in features if x.column != "signal"} == {"no_clear_pattern"}


def test_actions_omit_intervals_without_mae_gain(weak_contexts):
    overviews = [
        build_overview(x) for x in weak_contexts if x.reported_scores.compare_to_baseline() <= 0
    ]
    assert any(overview.is_usable for overview in overviews)
    assert "use_intervals" not in {x.code for overview in overviews for x in overview.actions}


@pytest.mark.parametrize("scale", [1e-9, 1e-13])
def test_verdicts_do_not_depend_on_target_scale(scale):
    context, expected = make_linear_context(scale), make_linear_context(1)
    assert context.reported_scores.compare_to_baseline() == 1
    assert context.summary.best == expected.summary.best
    assert context.summary.leaderboard["tied"].equals(expected.summary.leaderboard["tied"])


def test_effect_that_rounds_to_zero_has_no_sign():
    summary = make_linear_context(1e-4).summary
    profile = replace(summary.target_profile, display_format=DisplayFormat(is_sexagesimal=True))
    context = ReportContext(replace(summary, target_profile=profile))
    renderer = ClaimRenderer(context, load_translator("en"))
    (figure,) = render_top_features(renderer, build_overview(context).top_features)
    assert {bar.value for bar in figure.bars} == {profile.format_difference(-1e-4)} == {"0:00"}


def test_narrow_interval_is_rounded_outward(weak_contexts):
    renderer = ClaimRenderer(weak_contexts[0], load_translator("en"))
    interval = ScoreInterval(0.9992, 0.9991, 0.9993)
    assert renderer.format_parameter("proportion_interval", interval) == "99.9–100.0%"


def test_multiplicative_bars_and_sentences_are_in_percent(rng):
    frame = pd.DataFrame({"size": rng.uniform(1, 9, 900), "zone": np.tile(["A", "B"], 450)})
    noise = rng.lognormal(0, 0.1, len(frame))
    frame["y"] = 1_000 * (frame["size"] + 0.5) * np.where(frame["zone"] == "A", 3, 1) * noise
    context = ReportContext(nbmagic.compare(frame, "y", cv=2, max_pairs=0).summary)
    assert context.is_multiplicative
    renderer = ClaimRenderer(context, load_translator("en"))
    features = build_overview(context).top_features
    figures = {figure.title: figure for figure in render_top_features(renderer, features)}
    assert all("relative_effect" in feature.claim.parameters for feature in features)
    assert all(re.fullmatch(r"[+−][\d.]+%", bar.value) for bar in figures["size"].bars)
    percentages = [float(bar.value.replace("−", "-")[:-1]) for bar in figures["zone"].bars]
    assert percentages == pytest.approx([50, -50], abs=2)


@pytest.mark.parametrize(("language", "expected"), [("en", "3,630"), ("de", "3.630")])
def test_target_difference_has_thousands_separator(weak_contexts, language, expected):
    renderer = ClaimRenderer(weak_contexts[0], load_translator(language))
    assert renderer.format_parameter("baseline", 3_630.0) == expected


@pytest.mark.parametrize(("std", "expected"), [(900, "2,000"), (10, "2000")])
def test_target_value_has_thousands_separator_unless_year(rng, std, expected):
    x = rng.normal(size=100)
    frame = pd.DataFrame({"x": x, "y": (2_000 + std * (x + rng.normal(size=100))).round()})
    summary = nbmagic.compare(frame, "y", task="regression", cv=2, max_pairs=0).summary
    assert summary.target_profile.format_value(2_000) == expected
