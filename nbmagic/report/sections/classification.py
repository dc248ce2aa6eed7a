"""One variant's per-class scores, confusion matrix, and ROC and precision-recall curves."""

from typing import NamedTuple

import numpy as np

from nbmagic import formatting
from nbmagic.arrays import Array
from nbmagic.metrics.scores import EvaluationSet
from nbmagic.model_selection.leaderboard import Prediction, ScoredPredictions
from nbmagic.report.charts import SQUARE_SIZE, Canvas, Chart, ChartAxis
from nbmagic.report.context import DisplayClass, ReportContext
from nbmagic.report.sections.leaderboard import REFERENCE_MODEL_DESCRIPTION, VARIANT_DESCRIPTIONS

MAX_CLASSES_WITH_COUNTS = 8  # A wider confusion matrix fits only two digits per cell.
PAGE_WIDTH_CHARS = 84
MAX_HALF_WIDTH_WORD_LENGTH = 12  # A longer word in a class name needs a full-width table.
N_SCORE_BINS = 4_096
N_CURVE_POINTS = 40
MAX_OPACITY = 0.5  # Keeps the text legible in both themes.
MIN_PROBABILITY = 1e-15


class ClassScoreRow(NamedTuple):
    display_class: DisplayClass
    precision: float
    recall: float
    f1: float
    support: float
    # True positives, false negatives, false positives and true negatives.
    confusion_counts: tuple[float, float, float, float]


class ConfusionMatrixView(NamedTuple):
    classes: tuple[DisplayClass, ...]
    rows: tuple[tuple[DisplayClass, list[tuple[str, float]]], ...]  # Each cell is (text, opacity).
    is_dense: bool
    has_numbered_headers: bool  # The class names are too long for the column headers.
    is_full_width: bool
    most_frequent_error: tuple[DisplayClass, DisplayClass] | None  # (true class, predicted class)
    is_weighted: bool  # The cells are sums of weights, not row counts.


class ClassificationView(NamedTuple):
    name: str
    description: str
    class_noun: str
    scores: tuple[ClassScoreRow, ...]
    confusion: ConfusionMatrixView | None
    curves: tuple[Chart, ...]
    curve_classes: tuple[DisplayClass, ...]
    note: str

    @property
    def is_full_width(self) -> bool:
        """Whether each table needs the full page width."""
        has_long_names = (
            max(formatting.measure_longest_word(row.display_class.name) for row in self.scores)
            > MAX_HALF_WIDTH_WORD_LENGTH
        )
        return has_long_names or self.confusion is None or self.confusion.is_full_width


def build_classification(
    context: ReportContext,
    name: str,
    scored_predictions: ScoredPredictions,
    prediction: Prediction | None = None,
    *,
    include_curves: bool = True,
) -> ClassificationView:
    """Build the view for the variant `name`, or for `prediction` on the same rows."""
    evaluation_set, n_classes, prediction = (
        scored_predictions.evaluation_set,
        len(context.classes),
        prediction or scored_predictions.predictions[name],
    )
    confusion = None
    if context.outcome.is_multilabel:
        y_pred, y_true = prediction.y_pred.astype(bool), evaluation_set.y_true.astype(bool)
        n_correct, n_true, n_predicted = (
            _sum_weights_by_label(evaluation_set.weights, indicators)
            for indicators in (y_pred & y_true, y_true, y_pred)
        )
    else:
        cell_indices = evaluation_set.y_true.astype(np.intp) * n_classes + prediction.y_pred
        matrix = np.bincount(cell_indices, evaluation_set.weights, n_classes**2).reshape(
            n_classes, n_classes
        )
        n_correct, n_true, n_predicted = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
        confusion = _build_confusion_matrix(context, matrix)
    n_true_negatives = evaluation_set.weights.sum() - n_true - n_predicted + n_correct
    confusion_counts = (
        np.column_stack([n_correct, n_true - n_correct, n_predicted - n_correct, n_true_negatives])
        .round(9)
        .clip(0)
    )
    with np.errstate(invalid="ignore"):
        table = np.column_stack(
            [n_correct / n_predicted, n_correct / n_true, 2 * n_correct / (n_true + n_predicted)]
        )
    scores = []
    is_described = _find_described_classes(context)
    for class_ in (x for x in context.listed_classes if is_described[x.index]):
        precision, recall, f1 = table[class_.index]
        counts = tuple(confusion_counts[class_.index])
        scores.append(ClassScoreRow(class_, precision, recall, f1, n_true[class_.index], counts))
    noun = context.outcome.plural_noun
    truncation_note = f"Tables list {len(scores)} of the {n_classes:,} {noun}, the largest ones."
    return ClassificationView(
        name=formatting.format_name(name),
        description=VARIANT_DESCRIPTIONS.get(name, REFERENCE_MODEL_DESCRIPTION),
        class_noun=context.outcome.noun,
        scores=tuple(scores),
        confusion=confusion,
        curves=_plot_curves(context, name, evaluation_set, prediction) if include_curves else (),
        curve_classes=context.curve_classes,
        note=truncation_note * (len(scores) < n_classes),
    )


def describe_classification(context: ReportContext, view: ClassificationView) -> list[str]:
    """Return sentences on the best and worst recall and the most frequent error."""
    rows = sorted((row for row in view.scores if row.support), key=lambda row: row.recall)
    if not rows:
        return []
    worst, best = rows[0], rows[-1]
    low, high = (formatting.format_percent(row.recall) for row in (worst, best))
    noun = f"listed {context.outcome.noun}" if view.note else context.outcome.noun
    sentences = [
        f"Recall is {high} for each {noun}."
        if low == high
        else f"Recall ranges from {low} for {worst.display_class.phrase} to {high} for "
        f"{best.display_class.phrase}."
    ]
    if view.confusion and view.confusion.most_frequent_error:
        true_class, predicted_class = view.confusion.most_frequent_error
        sentences.append(
            f"The most frequent error is {true_class.phrase} predicted as {predicted_class.phrase}."
        )
    return sentences


def compute_curve_points(
    proba: Array, is_positive: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """Return the false positive rate, recall and precision at decreasing thresholds.

    Scores are binned to avoid a sort.
    """
    scores = np.log((1 - proba + MIN_PROBABILITY) / (proba + MIN_PROBABILITY))
    scores -= scores.min()
    bins = (scores * ((N_SCORE_BINS - 1) / max(scores.max(), 1e-9))).astype(np.intp)
    counts = np.bincount(bins + N_SCORE_BINS * is_positive, weights, 2 * N_SCORE_BINS)
    counts = counts.reshape(2, -1)
    false_positives, true_positives = counts.compress(counts[0] + counts[1] > 0, 1).cumsum(axis=1)
    return (
        false_positives / false_positives[-1],
        true_positives / true_positives[-1],
        true_positives / (true_positives + false_positives),
    )


def _find_described_classes(context: ReportContext) -> Array:
    """Return a mask of the classes whose predictions are shown: those of five subjects, if any."""
    is_profiled = context.summary.disclosure.is_class_profiled
    return is_profiled if is_profiled.any() else ~is_profiled


def _sum_weights_by_label(weights: Array, indicators: Array) -> Array:
    return np.einsum("n,nk->k", weights, indicators)


def _build_confusion_matrix(context: ReportContext, matrix: Array) -> ConfusionMatrixView:
    is_described = _find_described_classes(context)
    matrix = matrix * is_described[:, None]
    row_rates = matrix / matrix.sum(axis=1, keepdims=True).clip(1e-300)
    listed_indices = np.ix_(*[[class_.index for class_ in context.listed_classes]] * 2)
    is_dense = len(context.listed_classes) > MAX_CLASSES_WITH_COUNTS
    rows = []
    for class_, counts, rates in zip(
        context.listed_classes,
        matrix[listed_indices].tolist(),
        row_rates[listed_indices].tolist(),
        strict=True,
    ):
        texts = (
            [f"{rate * 100:.0f}" if rate > 0.005 else "" for rate in rates]
            if is_dense
            else map(formatting.format_count, counts)
        )
        if not is_described[class_.index]:
            texts = [""] * len(counts)
        opacities = [round(MAX_OPACITY * rate**0.7, 2) for rate in rates]
        rows.append((class_, list(zip(texts, opacities, strict=True))))
    errors = matrix - np.diag(matrix.diagonal())
    true_index, predicted_index = divmod(int(errors.argmax()), len(matrix))
    top_error = (context.classes[true_index], context.classes[predicted_index])
    max_word_length = max(
        formatting.measure_longest_word(class_.name) for class_ in context.listed_classes
    )
    n_chars = (max_word_length + 2) * (len(context.listed_classes) + 1)
    has_numbered_headers = n_chars > PAGE_WIDTH_CHARS and max_word_length > 2
    is_full_width = n_chars > PAGE_WIDTH_CHARS / 2 or is_dense
    options, most_frequent_error = context.summary.options, top_error if errors.any() else None
    is_weighted = options.sample_weight is not None or bool(options.priors)
    return ConfusionMatrixView(
        context.listed_classes,
        tuple(rows),
        is_dense,
        has_numbered_headers,
        is_full_width,
        most_frequent_error,
        is_weighted,
    )


def draw_threshold_curves(
    context: ReportContext,
    name: str,
    evaluation_set: EvaluationSet,
    prediction: Prediction,
    max_points: int = N_CURVE_POINTS,
) -> tuple[Canvas, Canvas]:
    """Return the ROC and precision-recall curves of each class that has both outcomes."""
    roc_canvas, precision_canvas = (
        Canvas(
            ChartAxis.from_probability(x_title, max_intervals=2),
            ChartAxis.from_probability(y_title, max_intervals=2),
            SQUARE_SIZE,
        )
        for x_title, y_title in (
            ("False positive rate", "ROC: true positive rate"),
            ("Recall", "Precision"),
        )
    )
    roc_canvas.draw_reference_line([0, 1], [0, 1])
    for class_ in context.curve_classes:
        is_positive = context.outcome.get_class_mask(evaluation_set.y_true, class_.index)
        if is_positive.all() or not is_positive.any():
            continue
        proba = prediction.proba[:, class_.index].clip(0, 1)
        if name == "baseline":  # Baseline probabilities vary only by fold, which is not a ranking.
            proba = np.zeros_like(proba)
        fpr, recall, precision = compute_curve_points(proba, is_positive, evaluation_set.weights)
        fpr, recall = np.concatenate([[0], fpr]), np.concatenate([[0], recall])
        average_precision = (recall[1:] - recall[:-1]) @ precision
        precision = np.concatenate([precision[:1], precision])
        roc_canvas.draw_line(
            *_sample_curve(fpr, recall, max_points),
            class_.color,
            label=f"{class_.legend_name} (AUC {np.trapezoid(recall, fpr):.2f})",
        )
        precision_canvas.draw_line(
            *_sample_curve(recall, precision, max_points),
            class_.color,
            label=f"{class_.legend_name} (average precision {average_precision:.2f})",
        )
    return roc_canvas, precision_canvas


def _plot_curves(
    context: ReportContext, name: str, evaluation_set: EvaluationSet, prediction: Prediction
) -> tuple[Chart, ...]:
    canvases = draw_threshold_curves(context, name, evaluation_set, prediction)
    return tuple(
        canvas.to_chart(f"{title} curves of {formatting.format_name(name)}: {labels}.")
        for title, canvas in zip(("ROC", "Precision-recall"), canvases, strict=True)
        if (labels := ", ".join(mark.label for mark in canvas.marks if mark.label))
    )


def _sample_curve(x: Array, y: Array, max_points: int) -> tuple[Array, Array]:
    """Return at most `max_points` points, evenly spaced by arc length."""
    steps = np.sqrt((x[1:] - x[:-1]) ** 2 + (y[1:] - y[:-1]) ** 2)
    arc_lengths = np.concatenate([[0], steps.cumsum()])
    positions = np.linspace(0, arc_lengths[-1], max_points)
    indices = sorted({*arc_lengths.searchsorted(positions).tolist()})
    return x[indices], y[indices]
