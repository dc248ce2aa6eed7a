"""Bar chart data for one row: predicted label, class probabilities and term contributions."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nbmagic import formatting
from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.heads import AdditiveHead, MixtureHead
from nbmagic.model.inspection.explanations import INTERCEPT_NAME
from nbmagic.model.terms import ABSENT_WORDS_LABEL
from nbmagic.parsing.values import to_label
from nbmagic.preprocessing.encoders import CategoryParser, NumberParser, TextParser
from nbmagic.preprocessing.features import TextFeature
from nbmagic.preprocessing.vocabulary import to_document, tokenize_text
from nbmagic.report.context import PALETTE, DisplayClass, ReportContext
from nbmagic.report.sections.residuals import DEFAULT_COVERAGE

# These limits keep an explanation within about one screen.
MAX_TERMS = 12
MAX_PROBABILITY_BARS = 8
MAX_LABELS_EXPLAINED = 4
MIN_TERMS = 5  # The number of families.
MIN_CONTRIBUTION = 0.05  # In log-odds. Smaller values would be formatted as a factor of 1.0.
ROUNDING_ERROR_FRACTION = 2e-6  # Of the smallest contribution that has a bar of its own.
MAX_VALUE_LENGTH = 30
SIGNIFICANT_DIGITS = 7  # Of a float in an input field, which also keeps two decimals.
# In log-odds. Prevents overflow in exp; the factor is formatted as "100+" well below it.
MAX_CONTRIBUTION = 10
MISSING_VALUE_TEXT = "missing or unseen"
# The two sides of a regression's chart.
HIGHER, LOWER = (
    DisplayClass(index, name, phrase=name, color=PALETTE[index], frequency=0)
    for index, name in enumerate(("higher", "lower"))
)


@dataclass(frozen=True)
class ProbabilityBar:
    class_info: DisplayClass
    probability: float
    is_predicted: bool
    threshold: float | None


@dataclass(frozen=True)
class ContributionBar:
    term: str
    value: str
    kind: str  # "word", "missing" or "value".
    text: str
    relative_length: float  # Fraction of the longest bar.
    is_positive: bool


@dataclass(frozen=True)
class ContributionChart:
    explained_class: DisplayClass
    # None if multilabel, where the reference is the label's absence.
    reference_class: DisplayClass | None
    title: str
    bars: tuple[ContributionBar, ...]


@dataclass(frozen=True)
class RowExplanation:
    predicted_label: str
    # The threshold, costs or prediction interval. Empty for simply the most probable class.
    rule_description: str
    probability_bars: tuple[ProbabilityBar, ...]
    contribution_charts: tuple[ContributionChart, ...]
    # Text columns whose value contains no word of the vocabulary.
    out_of_vocabulary_columns: tuple[str, ...]


def explain_row(context: ReportContext, model: FittedModel, row: pd.DataFrame) -> RowExplanation:
    """Explain the predicted class against the runner-up or, if multilabel, each predicted label."""
    batch, is_multilabel = model.transform(row), context.outcome.is_multilabel
    if context.outcome.is_regression:
        return _explain_regression_row(context, model, row, batch)
    proba = model.predict_batch_proba(batch)
    y_pred, proba = model.decision_rule.predict(proba)[0], proba[0]
    is_predicted = y_pred if is_multilabel else np.arange(len(proba)) == y_pred
    order = np.lexsort((-proba, ~is_predicted)).tolist()
    terms = _restore_entered_values(model, model.explain(row), row)
    terms_by_class = [
        terms[terms["class"] == label]
        for label in context.outcome.class_index[order[:MAX_PROBABILITY_BARS]]
    ]
    classes = [context.classes[index] for index in order]
    if is_multilabel:
        n_charts = min(max(is_predicted.sum(), 1), MAX_LABELS_EXPLAINED)
        charts = [
            _build_contribution_chart(model, terms_by_class[index], classes[index])
            for index in range(n_charts)
        ]
    else:
        margin = terms_by_class[0]["contribution"] - terms_by_class[1]["contribution"].to_numpy()
        charts = [
            _build_contribution_chart(
                model, terms_by_class[0].assign(contribution=margin), *classes[:2]
            )
        ]
    thresholds = _get_thresholds(model)
    return RowExplanation(
        predicted_label=format_class_label(context, y_pred),
        rule_description=_describe_decision_rule(context, model, proba, is_predicted),
        probability_bars=tuple(
            ProbabilityBar(
                context.classes[index],
                proba[index],
                bool(is_predicted[index]),
                thresholds.get(index),
            )
            for index in sorted(
                order[: max(MAX_PROBABILITY_BARS, is_predicted.sum())], key=lambda i: -proba[i]
            )
        ),
        contribution_charts=tuple(chart for chart in charts if chart.bars),
        out_of_vocabulary_columns=_list_out_of_vocabulary_columns(batch, row),
    )


def _explain_regression_row(
    context: ReportContext, model: FittedModel, row: pd.DataFrame, batch: FeatureBatch
) -> RowExplanation:
    """Explain the prediction as the base value plus each term, in the target's units."""
    profile, y_pred = context.target_profile, model.predict_batch_proba(batch)[:, 0]
    interval_text = ""
    if model.error_model:
        bounds = model.error_model.predict_interval(batch, y_pred, DEFAULT_COVERAGE)[0]
        lower, upper = map(profile.format_value, bounds)
        interval_text = f"{DEFAULT_COVERAGE:.0%} prediction interval: {lower} to {upper}."
    terms = _restore_entered_values(model, model.explain(row), row)
    is_base = terms["term"] == INTERCEPT_NAME
    base_text = profile.format_value(terms.loc[is_base, "contribution"].sum())
    format_contribution = partial(profile.format_difference, plus_sign="+")
    bars = _build_bars(model, terms[~is_base], format_contribution, profile.rounding_step)
    title = f"What each term adds to the base value of {base_text}"
    return RowExplanation(
        predicted_label=profile.format_value(y_pred[0]),
        rule_description=interval_text,
        probability_bars=(),
        contribution_charts=(ContributionChart(HIGHER, LOWER, title, bars),) if bars else (),
        out_of_vocabulary_columns=_list_out_of_vocabulary_columns(batch, row),
    )


def _list_out_of_vocabulary_columns(batch: FeatureBatch, row: pd.DataFrame) -> tuple[str, ...]:
    return tuple(
        formatting.format_name(feature.column)
        for feature, counts in batch.values.items()
        if isinstance(feature, TextFeature)
        and not counts.nnz
        and pd.notna(row[feature.column]).all()
    )


def format_class_label(context: ReportContext, label: Any) -> str:
    """Return the display name for a class index, a row of an indicator matrix or a number."""
    if context.outcome.is_regression:
        return context.target_profile.format_value(label)
    if np.ndim(label) == 0:
        return context.classes[label].name
    return ", ".join(context.classes[index].name for index in np.flatnonzero(label)) or "no label"


def format_raw_value(value: Any) -> str:
    """Return the text of a raw value for an input field, or "" if it is missing."""
    if np.ndim(value) == 0 and pd.isna(value):
        return ""
    if isinstance(value, timedelta | np.timedelta64):
        return str(pd.Timedelta(value)).removeprefix("0 days ")
    if isinstance(value, float) and not value.is_integer():
        return to_label(float(f"{value:.{max(SIGNIFICANT_DIGITS, len(f'{value:.0f}') + 2)}g}"))
    return to_label(value)


def _restore_entered_values(
    model: FittedModel, terms: pd.DataFrame, row: pd.DataFrame
) -> pd.DataFrame:
    """Replace the parsed numbers and the vocabulary's words in `terms` by their forms in `row`."""
    entered_texts: dict[str, str] = {}  # By feature name.
    entered_words: dict[str, dict[str, str]] = {}  # By feature name, then by vocabulary word.
    for encoder in model.schema.columns:
        if not encoder.features:
            continue
        parser, name, raw_value = (
            encoder.parser,
            encoder.features[0].name,
            row[encoder.name].iloc[0],
        )
        if isinstance(parser, TextParser):
            entered_words[name] = _map_entered_words(parser, to_document(raw_value))
        elif (
            isinstance(parser, NumberParser | CategoryParser)
            and isinstance(raw_value, str | timedelta | np.timedelta64)
            and (parser.number_format or not isinstance(raw_value, str))
        ):
            entered_texts[name] = format_raw_value(raw_value)
    feature_names = {
        term.name: [feature.name for feature in term.features]
        for term in getattr(model.heads[0], "terms", ())
    }

    def restore_value(name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(restore_value, feature_names.get(name, [name] * len(value)), value))
        if pd.isna(value) or value == ABSENT_WORDS_LABEL:
            return value
        if name in entered_words and isinstance(value, str):
            return " ".join(entered_words[name].get(word, word) for word in value.split(" "))
        return entered_texts.get(name, value)

    values = [*map(restore_value, terms["term"], terms["value"])]
    return terms.assign(value=pd.Series(values, terms.index, dtype=object))


def _map_entered_words(parser: TextParser, text: str) -> dict[str, str]:
    """Map each vocabulary word to the first word of `text` that has the same stem."""
    vocabulary = parser.vocabulary
    words = list(tokenize_text(text, vocabulary.language))[::-1]
    word_indices, vocabulary_indices = vocabulary.transform(words or [""]).nonzero()
    return {
        vocabulary.words[vocabulary_index]: words[word_index]
        for word_index, vocabulary_index in zip(word_indices, vocabulary_indices, strict=True)
        if words
    }


def _get_thresholds(model: FittedModel) -> dict[int, float]:
    """Return the decision threshold by class index, for the classes that have one."""
    decision_rule = model.decision_rule
    if model.outcome.is_multilabel:
        return dict.fromkeys(range(model.outcome.n_classes), decision_rule.threshold or 0.5)
    return (
        {}
        if decision_rule.threshold is None
        else {model.outcome.get_ranking_class(): decision_rule.threshold}
    )


def _describe_decision_rule(
    context: ReportContext, model: FittedModel, proba: Array, is_predicted: Array
) -> str:
    """Describe the threshold or costs behind a prediction. `proba` has shape (n_classes,)."""
    for index, threshold in _get_thresholds(model).items():
        threshold_text = f"{formatting.format_percent(threshold)}, the line on the bars"
        if not context.outcome.is_multilabel:
            return f"The threshold for {context.classes[index].phrase} is {threshold_text}."
        if is_predicted.any() and proba.max() < threshold:
            return (
                f"No probability reaches {threshold_text}. "
                "Every training row has a label, so the most probable one is predicted."
            )
        return f"The threshold for each label is {threshold_text}."
    if model.decision_rule.costs is not None and proba[is_predicted][0] < proba.max():
        return "This class has the least expected cost, although another is more probable."
    return ""


def _build_contribution_chart(
    model: FittedModel,
    terms: pd.DataFrame,
    explained_class: DisplayClass,
    reference_class: DisplayClass | None = None,
) -> ContributionChart:
    head = model.heads[0]
    is_additive, is_mixture = isinstance(head, AdditiveHead), isinstance(head, MixtureHead)
    format_contribution = partial(_format_contribution, is_mixture=is_mixture)
    bars = _build_bars(model, terms, format_contribution, MIN_CONTRIBUTION)
    if is_mixture:
        quantity = "lead" if reference_class else "probability"
        title = f"What each family adds to the {quantity} of {explained_class.phrase}"
    else:
        reference_name = reference_class.phrase if reference_class else "its absence"
        unit = "term" if is_additive else "family"
        title = f"Odds factor of each {unit} for {explained_class.phrase} against {reference_name}"
    return ContributionChart(explained_class, reference_class, title, bars)


def _build_bars(
    model: FittedModel,
    terms: pd.DataFrame,
    format_contribution: Callable[[float], str],
    min_contribution: float,
) -> tuple[ContributionBar, ...]:
    """Return one bar per term, largest first, with the smallest terms summed into one bar."""
    is_additive = isinstance(model.heads[0], AdditiveHead)
    text_feature_names = {
        feature.name for feature in model.schema.features if isinstance(feature, TextFeature)
    }
    rows = terms[["term", "value", "contribution"]].itertuples(index=False)
    entries = [
        (*_describe_term(term, value, is_additive, text_feature_names), contribution)
        for term, value, contribution in rows
        if abs(contribution) > ROUNDING_ERROR_FRACTION * min_contribution
    ]
    entries.sort(key=lambda entry: -abs(entry[-1]))
    n_bars = min(
        MAX_TERMS, max(sum(abs(entry[-1]) >= min_contribution for entry in entries), MIN_TERMS)
    )
    if len(entries) > n_bars + 1:
        remainder = entries[n_bars:]
        total = sum(entry[-1] for entry in remainder)
        entries[n_bars:] = [(f"{len(remainder):,} smaller terms", "", "value", total)]
    max_magnitude = max((abs(entry[-1]) for entry in entries), default=1)
    return tuple(
        ContributionBar(
            term,
            value,
            kind,
            format_contribution(contribution),
            abs(contribution) / max_magnitude,
            contribution > 0,
        )
        for term, value, kind, contribution in entries
    )


def _describe_term(
    term: str, value: Any, is_additive: bool, text_feature_names: set[str]
) -> tuple[str, str, str]:
    """Return (display name, formatted value, kind) for one term."""
    if term == INTERCEPT_NAME:
        return "intercept", "", "value"
    name = formatting.format_name(term)
    if not is_additive:
        return name, "", "value"
    if term in text_feature_names:
        return (
            (name, "absent words", "missing")
            if value == ABSENT_WORDS_LABEL
            else (name, value, "word")
        )
    formatted_values = [
        _format_value(component) for component in (value if isinstance(value, tuple) else [value])
    ]
    return (
        name,
        ", ".join(formatted_values),
        "missing" if set(formatted_values) == {MISSING_VALUE_TEXT} else "value",
    )


def _format_contribution(contribution: float, is_mixture: bool) -> str:
    """Format `contribution` as a probability difference if `is_mixture`, else as an odds factor."""
    if is_mixture:
        return ("+" if contribution > 0 else "−") + formatting.format_percent(abs(contribution))
    factor = np.exp(min(abs(contribution), MAX_CONTRIBUTION))
    return f"{'×' if contribution > 0 else '÷'} {formatting.format_ratio(factor)}"


def _format_value(value: Any) -> str:
    if pd.isna(value):
        return MISSING_VALUE_TEXT
    return (
        f"{value:.6g}"
        if isinstance(value, float)
        else formatting.format_name(value, MAX_VALUE_LENGTH)
    )
