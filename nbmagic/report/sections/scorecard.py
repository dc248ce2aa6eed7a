"""The scorecard of a two-class model that was fitted with `max_bins` or `bins`."""

import math
from typing import NamedTuple

import numpy as np

from nbmagic import formatting
from nbmagic.export.scorecard import FeaturePoints, PointScale, Scorecard, find_scorecard_obstacle
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.model.terms import MISSING_LABEL
from nbmagic.preprocessing.features import CategoricalFeature
from nbmagic.report.context import ReportContext
from nbmagic.summary.profiles import FeatureProfile

MAX_LISTED_CATEGORIES = 30  # Per bin.
ODDS_DOUBLINGS = range(-8, 3, 2)  # Relative to `base_odds`; the rows of the conversion table.


class ScorecardLine(NamedTuple):
    label: str
    points: int
    statistics: tuple[str, str, str]  # The row count, event rate and WoE; blank if suppressed.


class ScorecardTable(NamedTuple):
    name: str
    information_value: float
    lines: list[ScorecardLine]


class ScorecardView(NamedTuple):
    scale: PointScale
    base_points: int
    tables: list[ScorecardTable]  # By descending information value.
    probabilities: list[tuple[int, float]]  # (total points, probability of the positive class)


def build_scorecard_view(context: ReportContext) -> ScorecardView | None:
    model, scale = context.summary.get_model(), PointScale()
    if not (context.summary.options.has_bins and context.is_explainable):
        return None
    if find_scorecard_obstacle(model):
        return None
    scorecard = Scorecard(model, scale)
    tables = [
        _build_table(context, scorecard, points, number)
        for number, points in enumerate(scorecard.features, 1)
    ]
    return ScorecardView(
        scale,
        scorecard.base_points,
        sorted(tables, key=lambda table: -table.information_value),
        [
            (round(scale.base_points + x * scale.pdo), 1 / (1 + scale.base_odds * 2.0**x))
            for x in ODDS_DOUBLINGS
        ],
    )


def _build_table(
    context: ReportContext, scorecard: Scorecard, points: FeaturePoints, number: int
) -> ScorecardTable:
    feature = points.feature
    column_profile = context.summary.profiles[feature.column]
    profiles = {x.feature: x for x in (column_profile, *column_profile.derived_profiles)}
    labels = _format_labels(points, profiles[feature])
    if points.special_term:
        special_profile = profiles[points.special_term.features[0]]
        special_labels = points.labels[len(labels) :]
        labels += [
            formatting.format_name(label) if special_profile.display_bins[code] >= 0 else ""
            for code, label in enumerate(special_labels, 1)
        ]
    statistics, lines = scorecard.compute_statistics(points.class_frequencies), []
    for index, label in enumerate(labels):
        row_count, event_rate, woe, _ = (values[index] for values in statistics.values())
        texts = "", "", ""
        if row_count >= MIN_ROWS_TO_DISCLOSE and label:
            texts = (
                formatting.format_count(row_count),
                formatting.format_percent(event_rate),
                f"{woe:.2f}",
            )
        lines.append(
            ScorecardLine(label or f"Hidden bin {index + 1}", int(points.points[index]), texts)
        )
    # The name of a multi-select feature contains its choice.
    is_name_visible = not feature.suffix or (profiles[feature].display_bins >= 0).any()
    name = (
        context.get_feature_name(feature)
        if is_name_visible
        else f"{context.get_column_name(feature.column)} (hidden {number})"
    )
    return ScorecardTable(name, float(statistics["iv"].sum()), lines)


def _format_labels(points: FeaturePoints, profile: FeatureProfile) -> list[str]:
    """Return a label for each index of the term, which is empty if it must be suppressed."""
    feature, (index_by_code,) = points.feature, points.term.index_by_code
    is_visible = profile.display_bins[: feature.n_value_codes] >= 0
    labels = []
    for index, label in enumerate(points.labels[: len(points.term.scores)]):
        codes = np.flatnonzero(index_by_code[: feature.n_value_codes] == index)
        if not len(codes):
            labels.append("Missing" if label == MISSING_LABEL else "Any other")
        elif not is_visible[codes].any():
            labels.append("")
        elif isinstance(feature, CategoricalFeature):
            listed_codes = codes[is_visible[codes]][:MAX_LISTED_CATEGORIES]
            names = ", ".join(formatting.format_name(feature.labels[x]) for x in listed_codes)
            n_unlisted = len(codes) - len(listed_codes)
            labels.append(names + f" and {n_unlisted:,} more" * bool(n_unlisted))
        else:
            labels.append(
                label if feature.range_labels else _format_interval(*points.bounds[index])
            )
    return labels


def _format_interval(lower: object, upper: object) -> str:
    lower_text, upper_text = (str(bound).removesuffix(".0") for bound in (lower, upper))
    if lower == -math.inf:
        return "Any value" if upper == math.inf else f"< {upper_text}"
    return f"≥ {lower_text}" if upper == math.inf else f"{lower_text} to < {upper_text}"
