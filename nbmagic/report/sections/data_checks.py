"""Findings, excluded columns and hidden values, each with its suggested option as code."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from nbmagic.findings import Finding, QuotedValue
from nbmagic.findings.context import MessageContext
from nbmagic.findings.rendering import render_message
from nbmagic.formatting import join_items
from nbmagic.options import Options
from nbmagic.report.cell_source import format_assignment
from nbmagic.report.context import ReportContext
from nbmagic.report.sections.distributions import HIDDEN_REASONS

FINDING_HEADINGS = {
    "leak": "Target leakage",
    "rests_on": "Dominant feature",
    "recent_change": "Recent change",
    "against_monotone": "Against monotone",
    "time_order": "Time order",
    "test_overlap": "Train-test overlap",
    "test_broken": "Unparseable test column",
    "test_shifted": "Test set drift",
    "misread_file": "File misread",
    "delimited_target": "Several labels?",
    "imbalance": "Class imbalance",
    "identifier": "ID or name",
    "pooled": "High cardinality",
    "missing_markers": "Missing values",
}
SUGGESTION_PROMPT = "add this to the cell:"
REVEAL_PROMPT = f"To show them, {SUGGESTION_PROMPT}"


class DataCheckItem(NamedTuple):
    heading: str
    text: str
    suggested_line: str = ""  # An option assignment for the cell body.


class DataChecksView(NamedTuple):
    column_usage: str
    items: tuple[DataCheckItem, ...]
    n_findings: int


class ReportMessageContext(MessageContext):
    """Renders findings with the report's display names and disclosure policy."""

    def __init__(self, context: ReportContext) -> None:
        self._context = context
        labels = context.outcome.classes.tolist()
        self._class_names = {
            label: f"“{class_.name}”" for label, class_ in zip(labels, context.classes, strict=True)
        }

    def format_columns(self, names: Iterable[Hashable]) -> str:
        return self._context.quote_columns(names)

    def format_classes(self, labels: Iterable[Hashable]) -> str:
        return join_items(self._class_names[label] for label in labels)

    def format_value(self, value: QuotedValue) -> str:
        # A value of the target may be a class that is renamed or hidden.
        if value.column not in self._context.summary.encoders and value.text in self._class_names:
            return self._class_names[value.text]
        return super().format_value(value)

    def format_target_amount(self, amount: float) -> str:
        return self._context.target_profile.format_difference(amount)

    def can_quote(self, value: QuotedValue) -> bool:
        return value in self._context.summary.disclosure.visible_quotes

    def format_option(self, option: str, value: object) -> str:
        return SUGGESTION_PROMPT  # The assignment follows as a separate code element.


def build_data_checks(context: ReportContext) -> DataChecksView:
    message_context = ReportMessageContext(context)
    findings = [
        _build_finding_item(finding, context.summary.options, message_context)
        for finding in context.summary.findings
    ]
    items = (*findings, *_build_excluded_items(context), *_build_hidden_items(context))
    return DataChecksView(_describe_column_usage(context), items, len(findings))


def _describe_column_usage(context: ReportContext) -> str:
    summary = context.summary
    n_candidates, n_columns = len(summary.profiles), len(summary.encoders)
    used_columns = summary.nonzero_importance
    subject = f"{n_candidates:,} of the {n_columns:,} columns "
    subject += "was" if n_candidates == 1 else "were"
    if n_candidates == n_columns:
        subject = "Every column was"
    if not summary.beats_baseline:
        return f"{subject} tried."
    if len(used_columns) == n_candidates:
        return f"{subject} used."
    return (
        f"{subject} tried. The recommended model, {context.best_variant}, uses only "
        f"{context.quote_columns(used_columns)}."
    )


def _build_finding_item(
    finding: Finding, options: Options, message_context: MessageContext
) -> DataCheckItem:
    heading = FINDING_HEADINGS.get(finding.code, finding.code.replace("_", " ").capitalize())
    text = render_message(finding, message_context)
    if not finding.suggested_option:
        return DataCheckItem(heading, text)
    # The line replaces the cell's existing assignment, so it includes the current values.
    option, value = finding.suggested_option
    current_value = getattr(options, option, None)
    if isinstance(value, list) and isinstance(current_value, tuple):
        value = list(dict.fromkeys([*current_value, *value]))
    return DataCheckItem(heading, text, format_assignment(option, value))


def _build_excluded_items(context: ReportContext) -> list[DataCheckItem]:
    """Return items for the excluded columns that have no finding, such as those in `ignore`."""
    reported_columns = {name for finding in context.summary.findings for name in finding.columns}
    columns_by_reason: dict[str, list[object]] = {}
    for name, encoder in context.summary.encoders.items():
        if not encoder.features and name not in reported_columns:
            columns_by_reason.setdefault(encoder.reason, []).append(name)
    return [
        DataCheckItem("Excluded", f"{context.quote_columns(names, 20)}: {reason}.")
        for reason, names in columns_by_reason.items()
    ]


def _build_hidden_items(context: ReportContext) -> list[DataCheckItem]:
    summary = context.summary
    disclosure, revealed = summary.disclosure, summary.options.reveal
    items = []

    def add_item(heading: str, text: str, columns: Iterable[object]) -> None:
        columns = [name for name in columns if name not in summary.options.hide]
        if not columns:
            items.append(DataCheckItem(heading, text))
            return
        suggested_line = format_assignment("reveal", [*revealed, *columns])
        items.append(DataCheckItem(heading, f"{text} {REVEAL_PROMPT}", suggested_line))

    hidden_columns = disclosure.hidden_columns
    for pii_type, description in HIDDEN_REASONS.items():
        if names := [name for name in hidden_columns if hidden_columns[name] == pii_type]:
            text = f"The values of {context.quote_columns(names)} {description}, so none is shown."
            add_item("Values hidden", text, names)
    if names := list(disclosure.partly_hidden_columns):
        columns = context.quote_columns(names)
        text = f"Some values of {columns} could name a person, and are left out."
        add_item("Values hidden", text, names)
    if not all(disclosure.is_class_name_visible):
        text = f"The {context.outcome.plural_noun} whose names could be people’s are numbered."
        if summary.target in summary.options.hide:
            text = f"The {context.outcome.plural_noun} are numbered, as hide lists the target."
        add_item("Values hidden", text, [summary.target])
    if names := [name for name in summary.top_words if name not in {*revealed, *hidden_columns}]:
        text = (
            f"Of {context.quote_columns(names)}, this page leaves out any word that is used like "
            "a name, a signature or a key."
        )
        add_item("Words hidden", text, names)
    return items
