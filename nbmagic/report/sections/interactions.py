"""Heat maps of the strongest interaction terms, excluding the main effects."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from nbmagic import formatting
from nbmagic.arrays import Array
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.model.terms import TableTerm
from nbmagic.report.context import DisplayClass, ReportContext
from nbmagic.report.feature_effects import DisplayBin, build_display_bins

MAX_HEAT_MAPS = 4
MAX_ROW_BINS, MAX_COLUMN_BINS = 6, 4
MAX_OPACITY = 0.5  # Keeps the text legible in both themes.
CARD_WIDTH_CHARS = 42
# The smallest odds ratios for which a cell is labeled and a heat map is drawn.
MIN_CELL_RATIO, MIN_HEAT_MAP_RATIO = 1.05, 1.15
MIN_CELL_FRACTION = 0.05  # Of the largest effect on a numeric target; a smaller one is unlabeled.


class HeatMap(NamedTuple):
    row_feature: str
    column_feature: str
    display_class: DisplayClass | None  # None for a numeric target.
    headings: tuple[str, ...]
    # Each cell is (text, opacity, whether it increases the class's score).
    rows: tuple[tuple[str, list[tuple[str, float, bool]]], ...]

    @property
    def is_full_width(self) -> bool:
        """Whether the table needs the full page width."""
        names = (
            max((name for name, _ in self.rows), key=formatting.measure_longest_word),
            *self.headings,
        )
        cell_width = max(4, *(len(text) for _, cells in self.rows for text, _, _ in cells))
        return (
            sum(max(formatting.measure_longest_word(name), cell_width) + 1 for name in names)
            > CARD_WIDTH_CHARS
        )


def build_heat_maps(
    context: ReportContext, interactions: Sequence[tuple[Hashable, ...]]
) -> tuple[HeatMap, ...]:
    is_multilabel = context.outcome.is_multilabel
    head = context.summary.get_model().heads[context.focus_class.index if is_multilabel else 0]
    terms = [
        term
        for family in head.families.values()
        for term in family.terms
        if isinstance(term, TableTerm)
    ]
    maps = (
        _build_heat_map(context, term)
        for columns in interactions
        for term in terms
        if term.columns == columns
    )
    return tuple(filter(None, maps))[:MAX_HEAT_MAPS]


def _build_heat_map(context: ReportContext, term: TableTerm) -> HeatMap | None:
    main_profiles = [context.summary.profiles[feature.column] for feature in term.features]
    profiles = {
        profile.feature: profile
        for main_profile in main_profiles
        for profile in (main_profile, *main_profile.derived_profiles)
    }
    axis_bins = [
        build_display_bins(context, profiles[feature], MAX_ROW_BINS) for feature in term.features
    ]
    # Row labels have more space than column headers.
    row_axis, column_axis = sorted(
        (0, 1), key=lambda axis: -sum(len(bin_.label) for bin_ in axis_bins[axis])
    )
    axis_bins[column_axis] = build_display_bins(
        context, profiles[term.features[column_axis]], MAX_COLUMN_BINS
    )
    if min(map(len, axis_bins)) < 2:
        return None
    overlaps = [_compute_bin_overlap(term, axis, axis_bins[axis]) for axis in (0, 1)]
    frequencies = overlaps[0] @ term.frequencies @ overlaps[1].T
    weighted_sums = np.einsum(
        "ap,pq,pqk,bq->abk", overlaps[0], term.frequencies, term.scores, overlaps[1]
    )
    scores = weighted_sums / frequencies.clip(1e-300)[..., None]
    scores -= np.tensordot(frequencies / frequencies.sum(), scores, 2)
    is_regression = context.outcome.is_regression
    class_, effects = (
        (None, scores[..., 0])
        if is_regression
        else _compute_log_ratios(context, scores, frequencies)
    )
    if row_axis:
        effects, frequencies = effects.T, frequencies.T
    n_groups = context.summary.disclosure.n_groups or context.summary.row_counts.n_train
    effects = np.where(frequencies * n_groups >= MIN_ROWS_TO_DISCLOSE, effects, np.nan)
    max_effect = float(abs(np.nan_to_num(effects)).max())
    if max_effect <= (0 if is_regression else np.log(MIN_HEAT_MAP_RATIO)):
        return None

    def format_cell(effect: float) -> tuple[str, float, bool]:
        if np.isnan(effect):
            return "", 0, False
        if is_regression:
            return _format_target_cell(context, effect, max_effect)
        return _format_odds_cell(effect, max(max_effect, np.log(2)))

    return HeatMap(
        row_feature=context.get_feature_name(term.features[row_axis]),
        column_feature=context.get_feature_name(term.features[column_axis]),
        display_class=class_,
        headings=tuple(bin_.label for bin_ in axis_bins[column_axis]),
        rows=tuple(
            (bin_.label, [*map(format_cell, row)])
            for bin_, row in zip(axis_bins[row_axis], effects.tolist(), strict=True)
        ),
    )


def _compute_bin_overlap(term: TableTerm, axis: int, bins: list[DisplayBin]) -> Array:
    """Return the fraction of each term bin in each display bin, shape (len(bins), n_term_bins)."""
    bin_indices, n_term_bins = term.index_by_code[axis], term.frequencies.shape[axis]
    frequencies = term.features[axis].frequencies[: len(bin_indices)]
    overlaps = [
        np.bincount(bin_indices[bin_.codes], frequencies[bin_.codes], n_term_bins) for bin_ in bins
    ]
    return np.array(overlaps) / np.bincount(bin_indices, frequencies, n_term_bins).clip(1e-300)


def _compute_log_ratios(
    context: ReportContext, scores: Array, frequencies: Array
) -> tuple[DisplayClass, Array]:
    """Select a class, and return it with each cell's score relative to the other classes."""
    if context.outcome.is_multilabel:
        return context.focus_class, scores[..., 1] - scores[..., 0]
    scores = scores[..., [class_.index for class_ in context.profiled_classes]]
    priors = np.array([class_.frequency for class_ in context.profiled_classes])
    other_scores = ((scores @ priors)[..., None] - scores * priors) / (priors.sum() - priors)
    log_ratios = scores - other_scores
    index = int((np.tensordot(frequencies, abs(log_ratios), 2) * priors).argmax())
    index = (
        context.profiled_classes.index(context.focus_class)
        if context.positive_class is context.focus_class
        else index
    )
    return context.profiled_classes[index], log_ratios[..., index]


def _format_target_cell(
    context: ReportContext, effect: float, max_effect: float
) -> tuple[str, float, bool]:
    """Format `effect`, which is in the target's units or, if multiplicative, a log factor."""
    if abs(effect) < MIN_CELL_FRACTION * max_effect:
        text = "–"
    elif context.is_multiplicative:
        text = formatting.format_relative_change(np.expm1(effect))
    else:
        text = context.target_profile.format_difference(effect, n_digits=2, plus_sign="+")
    return text, round(MAX_OPACITY * abs(effect) / max_effect, 2), effect > 0


def _format_odds_cell(log_ratio: float, max_log_ratio: float) -> tuple[str, float, bool]:
    ratio = float(np.exp(min(abs(log_ratio), 10)))
    text = (
        "–"
        if ratio < MIN_CELL_RATIO
        else ("×" if log_ratio > 0 else "÷") + formatting.format_ratio(ratio)
    )
    return text, round(MAX_OPACITY * abs(log_ratio) / max_log_ratio, 2), log_ratio > 0
