"""Removal of PII from the raw values that findings quote."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from nbmagic.findings import MIN_ROWS_TO_DISCLOSE, Finding, QuotedValue
from nbmagic.privacy.classifier import classify_column_pii, has_contact_shape, is_pii_value


def remove_pii_values(
    findings: Sequence[Finding], hidden_columns: Collection[Hashable] = ()
) -> tuple[Finding, ...]:
    """Return `findings` without PII values, or any value of PII columns and `hidden_columns`.

    The "categories" parameter, by which such a column is recognized, is removed too.
    """
    pii_columns = set(hidden_columns) | {
        name
        for finding in findings
        for name, labels in finding.parameters.get("categories", {}).items()
        if classify_column_pii(name, labels)
    }

    def clean_finding(finding: Finding) -> Finding:
        parameters = {key: item for key, item in finding.parameters.items() if key != "categories"}
        is_unparseable = parameters.get("reason") == "unparseable"
        return replace(finding, parameters=parameters).filter_values(
            lambda value: not (value.column in pii_columns or _is_pii(value, is_unparseable))
        )

    return tuple(map(clean_finding, findings))


def _is_pii(value: QuotedValue, is_unparseable: bool) -> bool:
    """Return whether `value` is PII. An unparseable value may be a phone number; 9999999 is not."""
    text = value.text
    may_identify = any(map(str.isalpha, text)) or (is_unparseable and len(set(text)) > 3)
    if not may_identify or value.n_rows >= MIN_ROWS_TO_DISCLOSE:
        return "@" in text and has_contact_shape(text)
    return is_pii_value(text)
