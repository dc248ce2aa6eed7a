"""Findings as data: excluded columns, parsing decisions and suspect rows. See `rendering`."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

# A value that occurs in fewer rows could identify a person.
MIN_ROWS_TO_DISCLOSE = 5
# In descending severity. The codes are public API.
FINDING_CODES = (
    "misread_file",
    "leak",
    "repeated_subjects",
    "recent_change",
    "time_order",
    "rests_on",
    "against_monotone",
    "test_overlap",
    "test_broken",
    "inferred_task",
    "target_outliers",
    "delimited_target",
    "keyless_rows",
    "copied_rows",
    "imbalance",
    "tiny_class",
    "test_shifted",
    "stray_rows",
    "mixed_units",
    "ambiguous_number",
    "ambiguous_date",
    "letter_case",
    "placeholders",
    "missing_labels",
    "dropped_labels",
    "unscored_test_rows",
    "identifier",
    "twin_columns",
    "unusable",
    "constant",
    "frequency_table",
    "pooled",
    "answer_sets",
    "other_values",
    "spellings",
    "missing_markers",
    "numbers_as_text",
)


class QuotedValue(NamedTuple):
    """A raw value that a finding may quote, with its row count."""

    column: Hashable
    text: str
    n_rows: int
    is_public: bool = False  # A standard missing-value token or sentinel, which is never redacted.


class ValueGroup(NamedTuple):
    """Values that a message lists together."""

    values: tuple[QuotedValue, ...]
    n_omitted: int = 0  # Further values, which are only counted.


@dataclass(frozen=True)
class AffectedValues:
    """The raw values that a parsing decision affected in some columns."""

    columns: tuple[Hashable, ...]
    n_rows: int
    n_groups: int  # Including the groups that are not in `groups`.
    groups: tuple[ValueGroup, ...]

    def filter_values(self, is_retained: Callable[[QuotedValue], bool]) -> "AffectedValues":
        groups = []
        for group in self.groups:
            values = tuple(value for value in group.values if value.is_public or is_retained(value))
            groups.append(group if values == group.values else ValueGroup(values))
        return replace(self, groups=tuple(groups))


@dataclass(frozen=True)
class Finding:
    """One diagnostic. It holds no text: `rendering.render_message` produces that."""

    code: str
    columns: tuple[Hashable, ...]
    # The inputs of the code's renderer. Raw values belong under "affected_values", which is
    # the only parameter that is redacted.
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # The option and value that revert or fix the finding, if any, such as ("keep", ["id"]).
    suggested_option: tuple[str, object] | None = None

    @property
    def quoted_values(self) -> list[QuotedValue]:
        """The values that are subject to the disclosure policy."""
        return [
            value
            for affected in self.parameters.get("affected_values", ())
            for group in affected.groups
            for value in group.values
            if not value.is_public
        ]

    def filter_values(self, is_retained: Callable[[QuotedValue], bool]) -> "Finding":
        """Return a copy without the non-public values that `is_retained` rejects."""
        if "affected_values" not in self.parameters:
            return self
        affected_values = tuple(
            affected.filter_values(is_retained) for affected in self.parameters["affected_values"]
        )
        return replace(self, parameters={**self.parameters, "affected_values": affected_values})

    def redact(self) -> "Finding":
        """Return a copy without any non-public value."""
        parameters = {key: item for key, item in self.parameters.items() if key != "categories"}
        return replace(self, parameters=parameters).filter_values(lambda _: False)


def sort_findings(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Return `findings` in descending severity."""
    return tuple(sorted(findings, key=lambda finding: FINDING_CODES.index(finding.code)))
