"""Text columns: the most discriminative words, and both text models at each `alpha`."""

from typing import NamedTuple

import numpy as np

from nbmagic import formatting
from nbmagic.report.charts import Canvas, Chart, ChartAxis
from nbmagic.report.context import GRAY, DisplayClass, ReportContext

# These colors are outside the class palette, which is reserved for classes.
TEXT_MODEL_STYLES = {
    "counts": ("Word counts (multinomial)", "#8b6fd8"),
    "presence": ("Word presence (Bernoulli)", GRAY),
}


class TopWordsView(NamedTuple):
    column: str
    # Each word is paired with its frequency ratio between the class and the other rows.
    words_by_class: tuple[tuple[DisplayClass, list[tuple[str, str]]], ...]


class TextModelRow(NamedTuple):
    name: str
    color: str
    alpha: str
    accuracy: str
    brier: float
    selection_text: str


class SmoothingView(NamedTuple):
    models: tuple[TextModelRow, ...]
    chart: Chart | None


def build_top_words(context: ReportContext) -> tuple[TopWordsView, ...]:
    return tuple(
        TopWordsView(
            context.get_column_name(name),
            tuple(
                (
                    context.classes[index],
                    [(word or "(hidden)", formatting.format_ratio(ratio)) for word, ratio in words],
                )
                for index, words in words_by_class.items()
            ),
        )
        for name, words_by_class in context.summary.top_words.items()
        if words_by_class
    )


def build_smoothing(context: ReportContext) -> SmoothingView | None:
    """Build the validation curve over `alpha`. Multilabel scores are averaged over the labels."""
    trials_by_head = context.summary.text_model_trials
    if not trials_by_head:
        return None
    trials = trials_by_head[0]
    scores = np.mean(
        [
            [(trial.accuracy, trial.brier) for trial in head_trials]
            for head_trials in trials_by_head
        ],
        axis=0,
    )
    alphas = np.array([trial.alpha for trial in trials])
    log_alphas, brier_scores = np.log10(alphas), scores[:, 1]
    margin = max(np.ptp(brier_scores) * 0.08, 1e-3)
    ticks = tuple(
        (float(np.log10(value)), f"{float(f'{value:.2g}'):g}") for value in np.unique(alphas)
    )
    canvas = Canvas(
        ChartAxis(log_alphas.min() - 0.1, log_alphas.max() + 0.1, ticks, "Smoothing (alpha)"),
        ChartAxis.from_range(
            max(brier_scores.min() - margin, 0), brier_scores.max() + margin, "Brier score"
        ),
    )
    models = []
    for form, (name, color) in TEXT_MODEL_STYLES.items():
        trial_indices = np.flatnonzero([trial.form == form for trial in trials])
        trial_indices = trial_indices[alphas[trial_indices].argsort()]
        best_index = trial_indices[brier_scores[trial_indices].argmin()]
        canvas.draw_line(log_alphas[trial_indices], brier_scores[trial_indices], color)
        canvas.draw_points(log_alphas[trial_indices], brier_scores[trial_indices], color)
        canvas.draw_points(log_alphas[[best_index]], brier_scores[[best_index]], color, 26)
        n_selected = sum(
            trial.chosen and trial.form == form
            for head_trials in trials_by_head
            for trial in head_trials
        )
        selection_text = (
            f"for {formatting.format_plural(n_selected, 'label')}"
            if context.outcome.is_multilabel
            else "yes"
        )
        alpha, accuracy = f"{float(f'{alphas[best_index]:.2g}'):g}", f"{scores[best_index, 0]:.1%}"
        models.append(
            TextModelRow(
                name,
                color,
                alpha,
                accuracy,
                brier_scores[best_index],
                selection_text if n_selected else "no",
            )
        )
    alt = "Smoothing curve. " + " ".join(
        f"{model.name} is best at alpha {model.alpha}." for model in models
    )
    return SmoothingView(tuple(models), canvas.to_chart(alt) if len(ticks) > 1 else None)
