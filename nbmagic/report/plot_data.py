"""The canvases of `plot_column` and `plot_curve`."""

from collections.abc import Hashable
from typing import Any, NamedTuple, cast

import numpy as np

from nbmagic import formatting
from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, make_unknown_name_error
from nbmagic.export.personal_data import hash_personal_words
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.regression import make_classes_only_error
from nbmagic.model.terms import MISSING_LABEL, Term
from nbmagic.model_selection.breakdowns import compute_gains
from nbmagic.parsing.dates import SECONDS_PER_DAY
from nbmagic.preprocessing.encoders import MultiSelectParser
from nbmagic.preprocessing.features import (
    CategoricalFeature,
    Feature,
    NumericFeature,
    TextFeature,
    to_date,
)
from nbmagic.preprocessing.vocabulary import HASHED_WORD_LABEL
from nbmagic.report.charts import Canvas, ChartAxis, Mark
from nbmagic.report.context import PALETTE, ReportContext
from nbmagic.report.sections import calibration
from nbmagic.report.sections.classification import N_SCORE_BINS, draw_threshold_curves
from nbmagic.report.sections.gains import draw_gains
from nbmagic.summary.profiles import TAIL_PROPORTION, compute_quantiles
from nbmagic.summary.summary import Summary

CURVE_KINDS = ("gains", "roc", "precision_recall", "calibration")
N_TERM_POINTS = 400  # Enough for a step to look vertical.
MAX_BARS = 20
BAR_GROUP_HEIGHT = 0.8  # Fraction of the distance between two categories.


def draw_curve(summary: Summary, kind: Any, variant: str) -> Canvas:
    """Return the report's curve `kind`, for the out-of-fold predictions of `variant`."""
    if not isinstance(kind, str) or kind not in CURVE_KINDS:
        raise make_unknown_name_error("curve", kind, CURVE_KINDS)
    if summary.outcome.is_regression:
        raise make_classes_only_error("plot_curve", "Plot out_of_fold() instead.")
    context, scored = ReportContext(summary), summary.cv_predictions
    if kind == "gains":
        table = compute_gains(scored, variant, summary.outcome)
        return draw_gains(table, context.classes[summary.outcome.get_ranking_class()])
    if kind == "calibration":
        inputs = calibration.get_calibration_inputs(context, scored, variant)
        expected, observed, _, row_counts = calibration.bin_probabilities(*inputs)
        return calibration.draw_calibration(context, expected, observed, row_counts)
    roc_canvas, precision_canvas = draw_threshold_curves(
        context, variant, scored.evaluation_set, scored.predictions[variant], N_SCORE_BINS
    )
    return roc_canvas if kind == "roc" else precision_canvas


def draw_column_term(model: FittedModel, column: Any) -> Canvas:
    """Return the main effect of `column`, or of the derived feature of that name."""
    model = hash_personal_words(model)
    features = _find_features(model, column)
    column, metadata = features[0].column, model.metadata
    if column in metadata.hidden_columns:
        raise NbmagicError(f"{formatting.quote_name(column)} is listed in hide, so it has no plot.")
    effects = _MainEffects(model)
    if not (features := [feature for feature in features if feature in effects.used_features]):
        raise NbmagicError(
            f"The {model.variant} model has no term for {formatting.quote_name(column)}, so the "
            "column does not affect its predictions."
        )
    title = formatting.format_name(dict(metadata.column_names).get(str(column), column))
    (encoder,) = (x for x in model.schema.columns if x.name == column)
    if isinstance(encoder.parser, MultiSelectParser):
        # One bar per choice: its effect when selected, relative to not selected.
        labels = [x.name.removeprefix(f"{column} (").removesuffix(")") for x in features]
        scores = np.vstack([np.diff(effects.evaluate(x, np.arange(2)), axis=0) for x in features])
        frequencies = np.array([feature.frequencies[1] for feature in features])
        return effects.draw_bars(features[0], title, labels, scores, frequencies)
    feature = max(features, key=effects.compute_variance)
    title += formatting.replace_unprintable(feature.name.removeprefix(str(column)))
    if isinstance(feature, NumericFeature) and not feature.range_labels:
        return effects.draw_lines(feature, title)
    return effects.draw_bars(feature, title, *effects.build_table(feature))


def _find_features(model: FittedModel, column: Any) -> list[Feature]:
    encoders = {encoder.name: encoder for encoder in model.schema.columns}
    if isinstance(column, Hashable) and column in encoders:
        if not encoders[column].features:
            raise NbmagicError(
                f"The {model.variant} model has no term for {formatting.quote_name(column)}: "
                f"{encoders[column].reason}."
            )
        return list(encoders[column].features)
    if features := [
        x for x in model.schema.features if isinstance(column, str) and x.name == column
    ]:
        return features
    raise make_unknown_name_error("column", column, encoders)


class _EffectTable(NamedTuple):
    labels: list[str]
    scores: Array  # Shape (n_values, n_series).
    frequencies: Array


class _MainEffects:
    """A model's one-feature terms, with one series per plotted class or label."""

    def __init__(self, model: FittedModel) -> None:
        self._model, outcome = model, model.outcome
        priorities = np.resize(model.metadata.class_frequencies or 0.0, outcome.n_outputs)
        priorities = priorities + (np.arange(outcome.n_outputs) == outcome.positive)
        n_series = 1 if outcome.is_binary else len(PALETTE)
        self._outputs = sorted(np.argsort(-priorities, kind="stable")[:n_series].tolist())
        self._terms: dict[Feature, list[tuple[int, Term]]] = {}
        self.used_features: set[Feature] = set()
        for head_index, head in enumerate(model.heads):
            for family_name, family in head.families.items():
                if family_name and outcome.is_regression:
                    raise NbmagicError(
                        f"The {model.variant} regression is not a sum of one term per column. "
                        'Plot the variant "column_stacked".'
                    )
                for term in family.terms:
                    self.used_features.update(term.features)
                    if len(term.features) == 1:
                        self._terms.setdefault(term.features[0], []).append((head_index, term))

    def evaluate(self, feature: Feature, values: Array) -> Array:
        """Return shape (len(values), n_series). The values of a text feature are word indices."""
        outcome = self._model.outcome
        scores = np.zeros((len(values), outcome.n_outputs))
        for head_index, term in self._terms.get(feature, ()):
            contributions = outcome.center_contributions(
                term.to_listing().contributions[values]
                if isinstance(feature, TextFeature)
                else term.compute_contributions({feature: values})
            )
            scores[:, head_index : head_index + contributions.shape[1]] += contributions
        if outcome.is_binary:
            scores = scores - scores[:, ::-1]
        return scores[:, self._outputs]

    def build_table(self, feature: Feature) -> _EffectTable:
        if isinstance(feature, TextFeature):
            values, labels = np.arange(len(feature.words)), list(feature.words)
        else:
            if isinstance(feature, NumericFeature):
                values = np.append(feature.binning.bin_means, np.nan)
            else:
                values = np.arange(cast(CategoricalFeature, feature).n_value_codes + 1)
            labels = [*map(str, feature.to_display_values(values[:-1])), MISSING_LABEL]
        return _EffectTable(
            labels, self.evaluate(feature, values), feature.frequencies[: len(values)]
        )

    def compute_variance(self, feature: Feature) -> float:
        _, scores, frequencies = self.build_table(feature)
        return float((frequencies @ (scores - np.average(scores, 0, frequencies)) ** 2).sum())

    def draw_lines(self, feature: NumericFeature, title: str) -> Canvas:
        """Draw the term between its outer quantiles, as an extreme value can identify a person."""
        binning = feature.binning
        tail = min(max(TAIL_PROPORTION, self._min_frequency), 0.25)
        low, high = compute_quantiles(feature, binning.frequencies, np.array([tail, 1 - tail]))
        if low == high:
            low, high = binning.minimum, binning.maximum
        x_values = np.linspace(low, high, N_TERM_POINTS)
        scores = self.evaluate(feature, x_values)
        ticks: tuple[tuple[float, str], ...] = ()
        if feature.is_date:
            date_format = "%Y-%m-%d" if high - low > 4 * SECONDS_PER_DAY else "%m-%d %H:%M"
            ticks = tuple((x, to_date(x).strftime(date_format)) for x in np.linspace(low, high, 4))
        canvas = Canvas(ChartAxis(low, high, ticks, title), self._build_score_axis(feature, scores))
        canvas.draw_reference_line([low, high], [0, 0])
        for series, color, label in zip(scores.T, PALETTE, self._legend_labels, strict=False):
            canvas.draw_line(x_values, series, color, width=7, label=label)
        return canvas

    def draw_bars(
        self, feature: Feature, title: str, labels: list[str], scores: Array, frequencies: Array
    ) -> Canvas:
        """Draw the disclosable values with the largest effects on the training rows."""
        is_visible = frequencies >= self._min_frequency * (1 - 1e-6)
        if isinstance(feature, TextFeature):
            is_visible &= [HASHED_WORD_LABEL not in label for label in labels]
        else:
            is_visible &= self._model.metadata.value_policy.mark_values(feature.column, labels)
        if not is_visible.any():
            raise NbmagicError(
                f"Every value of {formatting.quote_name(feature.column)} has fewer than "
                f"{MIN_ROWS_TO_DISCLOSE} rows or could identify a person. terms() lists them; "
                "reveal allows personal values in plots."
            )
        order = np.argsort(-abs(scores).max(axis=1) * np.sqrt(frequencies), kind="stable")
        indices = np.sort(order[is_visible[order]][:MAX_BARS])
        if not isinstance(feature, NumericFeature):
            indices = indices[np.argsort(-scores[indices, 0], kind="stable")]
        scores, positions = scores[indices], -np.arange(len(indices))
        names = formatting.format_unique_names(labels[index] for index in indices)
        y_axis = ChartAxis(
            positions[-1] - 0.5, 0.5, tuple(zip(positions.tolist(), names, strict=True)), title
        )
        canvas = Canvas(self._build_score_axis(feature, scores), y_axis)
        canvas.draw_reference_line([0, 0], [y_axis.low, y_axis.high])
        bar_height = BAR_GROUP_HEIGHT / scores.shape[1]
        for index, (color, label) in enumerate(zip(PALETTE, self._legend_labels, strict=False)):
            tops = positions + BAR_GROUP_HEIGHT / 2 - index * bar_height
            outline_x = np.outer(scores[:, index], [0, 1, 1, 0]).ravel()
            outline_y = np.subtract.outer(tops, [0, 0, bar_height, bar_height]).ravel()
            canvas.marks.append(Mark("area", outline_x, outline_y, color, width=0, label=label))
        return canvas

    @property
    def _min_frequency(self) -> float:
        return MIN_ROWS_TO_DISCLOSE / (self._model.metadata.n_rows or np.inf)

    @property
    def _class_names(self) -> list[str]:
        metadata, outcome = self._model.metadata, self._model.outcome
        labels, custom_names = [*map(str, outcome.classes.tolist())], dict(metadata.class_names)
        is_visible = metadata.value_policy.mark_classes(outcome.target.name, labels)
        return formatting.format_unique_names(
            custom_names.get(labels[x], labels[x] if is_visible[x] else f"Hidden class {x + 1}")
            for x in self._outputs
        )

    @property
    def _legend_labels(self) -> list[str]:
        return self._class_names if len(self._outputs) > 1 else [""]

    def _build_score_axis(self, feature: Feature, scores: Array) -> ChartAxis:
        outcome, head = self._model.outcome, self._model.heads[0]
        if outcome.is_regression:
            subject = formatting.format_name(outcome.target.name)
            subject = f"log({subject})" if getattr(head, "is_multiplicative", False) else subject
        elif len(self._outputs) == 1:
            subject = f"the log-odds of “{self._class_names[0]}”"
        else:
            subject = "the log-odds" if outcome.is_multilabel else "the class score"
        scope = "" if "" in head.families else f", in the {feature.family} family"
        low, high = scores.min(initial=0), scores.max(initial=0)
        return ChartAxis(low, high if high > low else 1, title=f"Contribution to {subject}{scope}")
