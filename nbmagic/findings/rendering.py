"""Rendering of a finding as a message: the last step, after names and privacy are known."""

from collections.abc import Callable

from nbmagic.findings import Finding, column_messages, row_messages, score_messages
from nbmagic.findings.context import MessageContext

RENDERERS: dict[str, Callable[[Finding, MessageContext], str]] = {
    "leak": score_messages.render_leak,
    "repeated_subjects": score_messages.render_group_leakage,
    "recent_change": score_messages.render_recent_change,
    "time_order": score_messages.render_temporal_drift,
    "rests_on": score_messages.render_dominant_features,
    "against_monotone": score_messages.render_contradicted_constraint,
    "test_overlap": score_messages.render_test_overlap,
    "test_broken": score_messages.render_broken_test_columns,
    "test_shifted": score_messages.render_shifted_test_columns,
    "unscored_test_rows": score_messages.render_unscored_test_rows,
    "misread_file": row_messages.render_shifted_columns,
    "inferred_task": row_messages.render_inferred_task,
    "target_outliers": row_messages.render_target_outliers,
    "delimited_target": row_messages.render_delimited_target,
    "keyless_rows": row_messages.render_keyless_rows,
    "copied_rows": row_messages.render_duplicate_rows,
    "imbalance": row_messages.render_imbalance,
    "tiny_class": row_messages.render_tiny_classes,
    "stray_rows": row_messages.render_non_data_rows,
    "missing_labels": row_messages.render_missing_labels,
    "dropped_labels": row_messages.render_dropped_labels,
    "frequency_table": row_messages.render_frequency_table,
    "twin_columns": column_messages.render_collinear_columns,
    **dict.fromkeys(column_messages.TEMPLATES, column_messages.render_from_template),
}


def render_message(finding: Finding, context: MessageContext | None = None) -> str:
    """Return the message of `finding`. Unless `context` allows all its values, none is quoted."""
    context = context or MessageContext()
    if not all(map(context.can_quote, finding.quoted_values)):
        finding = finding.redact()
    return RENDERERS[finding.code](finding, context)
