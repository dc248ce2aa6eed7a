"""The warning and error text for data quality issues."""

import re

import numpy as np

from nbmagic.exceptions import quote_names
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.formatting import format_number, format_percent
from nbmagic.monitoring.column_profile import MonitoredColumn
from nbmagic.monitoring.data_quality import DataQualityIssue
from nbmagic.parsing.values import UniqueValues, to_label
from nbmagic.preprocessing.encoders import DateParser, MultiSelectParser
from nbmagic.preprocessing.features import CategoricalFeature, NumericFeature, TextFeature, to_date
from nbmagic.privacy.classifier import is_pii_value

MAX_REPORTED_ISSUES, MAX_QUOTED_CATEGORIES = 5, 4
# Shorter than a phone number with its area code, or a sentinel of one repeated digit.
_SHORT_NUMBER = re.compile(r"-?(\d{1,8}(\.\d+)?|(\d)\3+)")
_PROBLEMS = {
    "missing": "are missing",
    "outliers": "are far outside the training range",
    "sentinel": "look like a new sentinel",
    "fractions": "are fractions of 1 (as 70% may have become 0.7)",
}
_FIELD_ORDER_DESCRIPTIONS = {
    "dmy": "The model parses dates day first, as in training",
    "mdy": "The model parses dates month first, as in training",
    "ymd": "The model parses dates year first, as in training",
    "": "No training date determined whether the day or the month comes first",
}


def format_issues(issues: list[DataQualityIssue]) -> str:
    messages = [*map(_format_issue, issues[:MAX_REPORTED_ISSUES])]
    if other_columns := [issue.column.encoder.name for issue in issues[MAX_REPORTED_ISSUES:]]:
        messages.append(f"Also affected: {quote_names(other_columns)}.")
    return " ".join(messages)


def _format_issue(issue: DataQualityIssue) -> str:
    """Describe `issue`, quoting the most frequent of the affected new values."""
    column = issue.column
    problem = _PROBLEMS.get(issue.code) or _describe_unrecognized_values(column)
    text = (
        f"In column {quote_names([column.encoder.name])}, "
        f"{format_percent(issue.rate)} of the values {problem}"
    )
    if issue.code == "missing":
        return f"{text}, against {format_percent(column.encoder.missing_rate)} in training."
    unique_values = UniqueValues.from_values(column.raw_values[issue.row_mask])
    value = unique_values.values[unique_values.count_rows().argmax()]
    example = f"{value:.10g}" if isinstance(value, float) else to_label(value)
    text += f", such as {quote_names([example])}." if _can_quote(column, example) else "."
    if issue.is_date_order_conflict and isinstance(parser := column.encoder.parser, DateParser):
        order = _FIELD_ORDER_DESCRIPTIONS[parser.date_format.field_order]
        return f"{text} {order}. Convert the column with pd.to_datetime(..., format=...)."
    training_values = _describe_training_values(column)
    return f"{text} Training had {training_values}." if training_values else text


def _can_quote(column: MonitoredColumn, example: str) -> bool:
    """Return whether the disclosure policy allows `example`. Scheduled jobs log these messages."""
    feature = column.feature
    if column.encoder.name in column.model.metadata.revealed_columns:
        return True
    if isinstance(feature, TextFeature) or column.is_hidden:
        return False
    if isinstance(feature, NumericFeature):
        # Without the column's name, which describes numbers and not the text among them.
        return _SHORT_NUMBER.fullmatch(example) is not None or not is_pii_value(example)
    return bool(
        column.mark_disclosable(feature.labels).any()
        and column.mark_disclosable([*feature.labels, example])[-1]
    )


def _describe_unrecognized_values(column: MonitoredColumn) -> str:
    if isinstance(feature := column.feature, NumericFeature):
        return f"cannot be parsed as {'dates' if feature.is_date else 'numbers'}"
    is_categorical = isinstance(feature, CategoricalFeature)
    return "were not seen in training" if is_categorical else "have no known word"


def _describe_training_values(column: MonitoredColumn) -> str | None:
    """Return None for free text, and for values that the disclosure policy hides."""
    feature, parser = column.feature, column.encoder.parser
    if isinstance(parser, MultiSelectParser):
        return f"multi-select lists, separated by {parser.separator!r}"
    if isinstance(feature, NumericFeature) and not column.is_hidden:
        bounds = feature.binning.minimum, feature.binning.maximum
        if feature.is_date:
            return "dates from {} to {}".format(*map(to_date, bounds))
        return "numbers from {} to {}".format(*(format_number(float(f"{x:.6g}")) for x in bounds))
    if not isinstance(feature, CategoricalFeature):
        return None
    counts = feature.frequencies[: feature.n_value_codes] * column.n_training_rows
    is_quotable = column.mark_disclosable(feature.labels) & (counts.round() >= MIN_ROWS_TO_DISCLOSE)
    codes = [code for code in np.argsort(-counts, kind="stable") if is_quotable[code]]
    labels = [feature.labels[code] for code in codes[:MAX_QUOTED_CATEGORIES]]
    prefix = f"{len(counts):,} values, such as " if len(labels) < len(counts) else ""
    return prefix + quote_names(labels) if labels else None
