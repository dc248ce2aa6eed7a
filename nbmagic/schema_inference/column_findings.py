"""Conversion of column notices to findings: one finding for all columns with the same notice."""

from collections.abc import Hashable, Mapping, Sequence

from nbmagic.exceptions import MAX_LISTED_NAMES
from nbmagic.findings import AffectedValues, Finding, QuotedValue, ValueGroup, sort_findings
from nbmagic.parsing.sentinels import is_sentinel_text
from nbmagic.parsing.values import NUMERIC_MISSING_TOKENS, canonicalize_value, normalize_value
from nbmagic.preprocessing.categories import MAX_WORD_ENTRIES, ValueNotices

MAX_QUOTED_MERGES = 20  # Per column.
# These notices hold groups of equivalent values. The others hold unrelated values.
_MERGE_NOTICES = ("spellings", "letter_case")
# Notice -> (finding code, reason, the option that reverts the decision).
FINDING_TYPES = {
    "identifier": ("identifier", "identifier", "keep"),
    "constant": ("constant", "constant", None),
    "empty": ("constant", "empty", None),
    "only_stop_words": ("unusable", "only_stop_words", "language"),
    "compound": ("unusable", "compound", None),
    "nested": ("unusable", "nested", None),
    "mixed_date_orders": ("unusable", "mixed_date_orders", None),
    "decimal_point": ("ambiguous_number", "decimal_point", None),
    "decimal_comma": ("ambiguous_number", "decimal_comma", None),
    "minutes": ("ambiguous_number", "minutes", None),
    "hours": ("ambiguous_number", "hours", None),
    "other_units": ("mixed_units", "other_units", None),
    "converted": ("mixed_units", "converted", None),
    "day_first": ("ambiguous_date", "day_first", None),
    "month_first": ("ambiguous_date", "month_first", None),
    "serial_dates": ("ambiguous_date", "serial_dates", None),
    "sentinels": ("placeholders", "sentinels", "gaussian"),
    "outliers": ("placeholders", "outliers", "gaussian"),
    "special_values": ("other_values", "special_values", None),
    "multi_select": ("answer_sets", "multi_select", "categorical"),
    "pooled": ("pooled", "rare_categories", "text"),
    "pooled_answers": ("pooled", "rare_answers", None),
    "rare_words": ("pooled", "rare_words", None),
    "spellings": ("spellings", "spellings", "categorical"),
    "letter_case": ("letter_case", "letter_case", None),
    "markers": ("missing_markers", "missing_tokens", "categorical"),
    "unparseable": ("missing_markers", "unparseable", "categorical"),
    "numbers_as_text": ("numbers_as_text", "numbers_as_text", "categorical"),
}


def build_column_findings(
    notices: Mapping[Hashable, ValueNotices], categories: Mapping[Hashable, Sequence[str]]
) -> tuple[Finding, ...]:
    """Return one finding per notice, sorted by severity.

    The findings may hold PII until `privacy.quoted_values.remove_pii_values` is applied.
    """
    findings = []
    for notice, (code, reason, option) in FINDING_TYPES.items():
        if not (names := [name for name in notices if notice in notices[name]]):
            continue
        # The columns beyond the listed ones are summarized together.
        column_sets = [[name] for name in names[:MAX_LISTED_NAMES]] + [names[MAX_LISTED_NAMES:]]
        affected_values = tuple(
            _summarize_values({name: notices[name][notice] for name in column_set}, notice)
            for column_set in filter(None, column_sets)
        )
        parameters: dict[str, object] = {"reason": reason, "affected_values": affected_values}
        if notice in _MERGE_NOTICES:
            parameters["categories"] = {
                name: categories[name] for name in names if categories[name]
            }
        if notice == "rare_words":
            parameters["max_word_entries"] = MAX_WORD_ENTRIES
        suggested_option = (option, None if option == "language" else names) if option else None
        findings.append(Finding(code, tuple(names), parameters, suggested_option))
    return sort_findings(findings)


def _summarize_values(
    groups_by_column: Mapping[Hashable, list[dict[str, int]]], notice: str
) -> AffectedValues:
    """Count the affected rows, and retain only the values that a message can list."""
    groups = [
        [QuotedValue(name, text, n_rows, _is_missing_token(text)) for text, n_rows in group.items()]
        for name, column_groups in groups_by_column.items()
        for group in column_groups
    ]
    values = [value for group in groups for value in group]
    if notice in _MERGE_NOTICES:
        listed_groups = [group for group in groups if len(group) > 1][:MAX_QUOTED_MERGES]
    else:
        listed_groups = [list({value.text: value for value in values}.values())]
    n_rows = sum(value.n_rows for value in values)
    return AffectedValues(
        tuple(groups_by_column), n_rows, len(groups), tuple(map(_truncate_group, listed_groups))
    )


def _truncate_group(values: list[QuotedValue]) -> ValueGroup:
    # Later public values are retained, so that a redacted message can list them.
    retained = tuple(
        value for index, value in enumerate(values) if index < MAX_LISTED_NAMES or value.is_public
    )
    return ValueGroup(retained, len(values) - len(retained))


def _is_missing_token(text: str) -> bool:
    """Return whether `text` is a standard missing-value token or sentinel, which is never PII."""
    normalized_text = normalize_value(canonicalize_value(text))
    return normalized_text in NUMERIC_MISSING_TOKENS or is_sentinel_text(text)
