"""The results of the diagnostics, and their conversion to findings."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

from nbmagic.findings import Finding

ColumnNames = tuple[Hashable, ...]
MetricScores = dict[str, float]  # Each metric and its confidence bounds.
# How a column determines the target. A group key also fits "high_cardinality".
LeakMechanism = Literal[
    "values", "high_cardinality", "missingness", "equality", "target_ranges", "formula"
]


@dataclass(frozen=True)
class SplitCheckResult:
    """The scores under grouped or forward-in-time splits, and those they are compared with."""

    column: Hashable
    is_detected: bool  # False if the user specified the column.
    is_applied: bool  # False if the user's optimistically biased `cv` was left unchanged.
    n_unique_values: int
    strict_scores: MetricScores  # On new groups or later rows.
    # On random folds (measured only if `is_detected`), or on the earlier periods.
    control_scores: MetricScores | None
    extra_columns: ColumnNames = ()  # The other columns of a composite key or date.
    is_prefix: bool = False  # The key is a prefix of the column's values.
    # Set if `strict_scores` covers only a subset of the validation rows.
    baseline_scores: MetricScores | None = None


@dataclass(frozen=True)
class TargetLeak:
    """Columns that leak the target by one mechanism."""

    columns: ColumnNames
    excluded_columns: ColumnNames  # Empty if `is_kept`, or if no other column is usable.
    is_kept: bool = False  # The user requested the column.
    mechanism: LeakMechanism = "values"


@dataclass(frozen=True)
class DominantFeatures:
    """Columns on which the score depends, with the scores with and without them."""

    columns: ColumnNames
    scores: MetricScores
    ablated_scores: MetricScores
    has_follow_up_time: bool = False  # One is named like the time until an event or censoring.


@dataclass(frozen=True)
class DiagnosticResults:
    """The results of all diagnostics for one comparison."""

    group_check: SplitCheckResult | None = None
    time_check: SplitCheckResult | None = None
    leaks: tuple[TargetLeak, ...] = ()
    # Set if the last forward fold is worse than the earlier ones.
    recent_change: SplitCheckResult | None = None
    dominant_features: DominantFeatures | None = None
    has_skill: bool = True  # Whether any variant significantly beats the baseline.
    n_keyless_rows: int = 0  # Rows with a blank group key, which are not scored.

    @property
    def used_leak_columns(self) -> list[Hashable]:
        """The leaking columns that the models still use."""
        return [name for leak in self.leaks if not leak.excluded_columns for name in leak.columns]

    def iter_findings(self) -> Iterator[Finding]:
        for leak in sorted(self.leaks, key=lambda leak: bool(leak.excluded_columns)):
            yield _build_leak_finding(leak)
        if (check := self.group_check) and check.control_scores:
            yield _build_split_finding("repeated_subjects", check, _suggest_groups_option(check))
        if check and self.n_keyless_rows:
            yield Finding("keyless_rows", (check.column,), {"n_rows": self.n_keyless_rows})
        if (check := self.time_check) and check.control_scores:
            suggested_option = ("time", False) if check.is_applied else None
            yield _build_split_finding("time_order", check, suggested_option)
        if (check := self.recent_change) and check.control_scores:
            yield _build_split_finding("recent_change", check, None)
        dominant = self.dominant_features
        if dominant and set(dominant.columns).isdisjoint(self.used_leak_columns):
            parameters = {
                "scores": dominant.scores,
                "ablated_scores": dominant.ablated_scores,
                "has_follow_up_time": dominant.has_follow_up_time,
            }
            yield Finding("rests_on", dominant.columns, parameters, ("ignore", [*dominant.columns]))


def _build_leak_finding(leak: TargetLeak) -> Finding:
    parameters = {
        "mechanism": leak.mechanism,
        "excluded_columns": leak.excluded_columns,
        "is_kept": leak.is_kept,
    }
    suggested_option = ("keep", [*leak.excluded_columns]) if leak.excluded_columns else None
    return Finding("leak", leak.columns, parameters, suggested_option)


def _build_split_finding(
    code: str, check: SplitCheckResult, suggested_option: tuple[str, object] | None
) -> Finding:
    parameters = {
        "n_unique_values": check.n_unique_values,
        "is_prefix": check.is_prefix,
        "is_applied": check.is_applied,
        "strict_scores": check.strict_scores,
        "control_scores": check.control_scores,
    }
    return Finding(code, (check.column, *check.extra_columns), parameters, suggested_option)


def _suggest_groups_option(check: SplitCheckResult) -> tuple[str, object] | None:
    if check.is_applied:
        return "groups", False
    # The option can name only one whole column.
    return None if check.extra_columns or check.is_prefix else ("groups", check.column)
