"""A two-class model of step functions as a scorecard: integer points for each bin."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.heads import AdditiveHead
from nbmagic.model.inspection.explanations import INTERCEPT_NAME, build_bound_columns
from nbmagic.model.terms import TableTerm, TextTerm, format_axis_labels, get_axis_bounds
from nbmagic.options import is_between
from nbmagic.preprocessing.features import DiscreteFeature

MAX_POINTS = 1e12  # Keeps every sum of points exact in float64.
EMPTY_CLASS_ROWS = 0.5  # Replaces a count of 0 in a bin, so that its `woe` is finite.


@dataclass(frozen=True)
class PointScale:
    """`base_points` at odds of `base_odds` to 1 against the positive class; `pdo` doubles them."""

    base_points: float = 600
    base_odds: float = 50
    pdo: float = 20

    def __post_init__(self) -> None:
        for name, minimum in (("base_points", -MAX_POINTS), ("base_odds", 0), ("pdo", 0)):
            if not is_between(value := getattr(self, name), minimum, MAX_POINTS):
                raise NbmagicError(
                    f"{name} must be a number between {minimum:g} and {MAX_POINTS:g}; "
                    f"got {value!r}."
                )

    @property
    def points_per_log_odds(self) -> float:
        return self.pdo / math.log(2)


@dataclass(frozen=True, eq=False)
class FeaturePoints:
    """The lines of one feature: one per index of `term`, then one per special value."""

    term: TableTerm
    special_term: TableTerm | None
    labels: list[str]
    bounds: list[tuple[Any, Any]]
    points: Array
    class_frequencies: Array  # Shape (n_lines, 2); NaN unless fitted with `max_bins` or `bins`.

    @property
    def feature(self) -> DiscreteFeature:
        return self.term.features[0]

    def assign_lines(self, batch: FeatureBatch) -> Array:
        lines = self.term.index_by_code[0][self.feature.to_codes(batch.values[self.feature])]
        if self.special_term is None:
            return lines
        codes = batch.values[self.special_term.features[0]].astype(np.intp)
        return np.where(codes > 0, len(self.term.scores) - 1 + codes, lines)


class Scorecard:
    """The points of a model. More points mean lower odds of the positive class."""

    def __init__(self, model: FittedModel, scale: PointScale) -> None:
        if reason := find_scorecard_obstacle(model):
            raise NbmagicError(f"A scorecard requires {reason}.")
        (head,) = model.heads
        assert isinstance(head, AdditiveHead)
        self.model, self.scale, self.positive = model, scale, model.outcome.get_ranking_class()
        prior_correction = model.decision_rule.prior_correction
        intercept = head.intercept + (0 if prior_correction is None else prior_correction)
        offset = scale.base_points - scale.points_per_log_odds * math.log(scale.base_odds)
        self.base_points = round(offset + float(self._convert_to_points(intercept)))
        terms = {x.features[0]: x for x in head.terms if isinstance(x, TableTerm)}
        self.features = list(self._iter_feature_points(terms))

    def predict_points(self, batch: FeatureBatch) -> Array:
        """Return the sum of the base and of each feature's points, with shape (n_rows,)."""
        base_points = np.full(batch.n_rows, self.base_points, np.int64)
        return sum((x.points[x.assign_lines(batch)] for x in self.features), base_points)

    def compute_statistics(self, class_frequencies: Array) -> dict[str, Array]:
        """Return `row_count`, `event_rate`, `woe` and `iv` of lines, given shape (n_lines, 2)."""
        metadata = self.model.metadata
        counts = (class_frequencies * metadata.n_rows).round(6)
        row_counts, totals = (
            counts.sum(axis=1),
            np.multiply(metadata.class_frequencies, metadata.n_rows),
        )
        proportions = np.where(counts == 0, EMPTY_CLASS_ROWS, counts) / totals.clip(
            EMPTY_CLASS_ROWS
        )
        events, non_events = proportions[:, self.positive], proportions[:, 1 - self.positive]
        woe = np.where(row_counts == 0, 0, np.log(non_events / events))
        return {
            "row_count": row_counts.round(),
            "event_rate": counts[:, self.positive] / np.where(row_counts > 0, row_counts, np.nan),
            "woe": woe,
            "iv": (non_events - events) * woe + 0.0,
        }

    def to_frame(self) -> pd.DataFrame:
        features = self.features
        class_frequencies = [self.model.metadata.class_frequencies]
        statistics = self.compute_statistics(
            np.vstack([class_frequencies, *(x.class_frequencies for x in features)])
        )
        if not np.isnan(statistics["row_count"]).any():
            statistics["row_count"] = statistics["row_count"].astype(np.int64)
        names = (x.feature.name for x in features for _ in x.labels)
        bounds = [(np.nan, np.nan), *(pair for x in features for pair in x.bounds)]
        return pd.DataFrame(
            {
                "column": [INTERCEPT_NAME, *names],
                "bin": [INTERCEPT_NAME, *(label for x in features for label in x.labels)],
                **build_bound_columns(bounds),
                **statistics,
                "points": np.concatenate([[self.base_points], *(x.points for x in features)]),
            }
        )

    def _convert_to_points(self, scores: Array) -> Array:
        """Return the unrounded points of `scores`, whose last axis has the two classes."""
        log_odds = scores[..., 1 - self.positive] - scores[..., self.positive]
        return self.scale.points_per_log_odds * log_odds

    def _iter_feature_points(self, terms: dict[Any, TableTerm]) -> Iterator[FeaturePoints]:
        for column in self.model.schema.columns:
            has_both_terms = column.special_feature in terms and column.features[0] in terms
            special_term = terms.pop(column.special_feature) if has_both_terms else None
            for index, feature in enumerate(column.features):
                if feature in terms:
                    yield self._build_lines(terms[feature], None if index else special_term)

    def _build_lines(self, term: TableTerm, special_term: TableTerm | None) -> FeaturePoints:
        """Return the lines of `term`. A special value scores as missing plus its own entry."""
        (feature,), (index_by_code,) = term.features, term.index_by_code
        labels = format_axis_labels(feature, index_by_code)
        bounds = get_axis_bounds(feature, index_by_code)
        scores, frequencies = term.scores, _get_class_frequencies(term)
        if special_term is not None:
            (special_feature,), (indices,) = special_term.features, special_term.index_by_code
            codes = np.arange(1, special_feature.n_value_codes)
            missing_index = index_by_code[feature.n_value_codes]
            special_scores = scores[missing_index] + special_term.scores[indices[codes]]
            scores = np.vstack([scores + special_term.scores[indices[0]], special_scores])
            special_frequencies = _get_class_frequencies(special_term)[indices[codes]]
            frequencies = np.vstack([frequencies, special_frequencies])
            frequencies[missing_index] -= special_frequencies.sum(axis=0)
            labels += special_feature.to_display_values(codes)
            bounds += [(np.nan, np.nan)] * len(codes)
        points = self._convert_to_points(scores).round().astype(np.int64)
        return FeaturePoints(term, special_term, labels, bounds, points, frequencies.clip(0))


def find_scorecard_obstacle(model: FittedModel) -> str | None:
    """Return what a scorecard requires and `model` lacks, with the options to set, or None."""
    outcome, head = model.outcome, model.heads[0]
    if not outcome.is_binary:
        target = f"has {outcome.n_classes} {outcome.plural_noun}"
        return (
            f"two classes; the target {'is numeric' if outcome.is_regression else target}. Fit "
            "again on a two-class target with max_bins=6, or call terms()"
        )
    if not isinstance(head, AdditiveHead):
        return f"a sum of step functions, unlike {model.variant!r}. Fit again with max_bins=6"
    if names := [x.name for x in head.terms if not isinstance(x, TableTerm) or len(x.features) > 1]:
        options = "max_bins=6" + " and max_pairs=0" * any(len(x.features) > 1 for x in head.terms)
        has_text = any(isinstance(x, TextTerm) for x in head.terms)
        return (
            f"one step function per column, unlike {quote_names(names)}. Fit again with {options}"
            + ", which leaves out free text" * has_text
        )
    return None


def _get_class_frequencies(term: TableTerm) -> Array:
    if term.class_frequencies is None:
        return np.full(term.scores.shape, np.nan)
    return term.class_frequencies
