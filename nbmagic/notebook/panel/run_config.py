"""`RunConfig`: the target and options that the panel edits and that a generated cell specifies."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nbmagic.metrics.scores import REGRESSION_METRICS
from nbmagic.options import (
    CLASSIFICATION_OPTIONS,
    COLUMN_LIST_OPTIONS,
    FAMILIES,
    OPTION_DESCRIPTIONS,
    Options,
)

# Affect only the report's text, not any score.
DISPLAY_OPTIONS = ("title", "notes", "class_names", "column_names", "report_language")
# Tuning these against the displayed scores makes the scores optimistically biased.
TUNABLE_OPTIONS = ("threshold", "family_weights")
# Chosen for one target, and silently misleading if carried over to another.
TARGET_SPECIFIC_OPTIONS = (
    *("title", "notes", "class_names"),
    *TUNABLE_OPTIONS,
    *("positive", "costs", "priors", "balance", "ordered", "monotone"),
    *("keep", "label_separator", "top_labels", "metric", "task"),
)
# Mutually exclusive for a column.
FAMILY_OPTIONS = (*FAMILIES, "ignore")
ROLE_OPTIONS = ("groups", "time", "sample_weight")
NON_FEATURE_ROLES = ("groups", "sample_weight")  # A `time` column can also be a feature.
# Options keyed by column, mapped to the families that support them.
COLUMN_MAPPING_OPTIONS = {
    "distributions": ("gaussian", "multinomial"),
    "monotone": ("gaussian", "multinomial", "bernoulli", "categorical"),
    "bins": ("gaussian", "multinomial"),
}
FEATURE_OPTIONS = (*FAMILIES, "keep", *COLUMN_MAPPING_OPTIONS)
COLUMN_SET_OPTIONS = (*COLUMN_LIST_OPTIONS, "by", "reveal", "hide")
OPPOSITE_OPTIONS = {"hide": "reveal", "reveal": "hide"}


@dataclass(frozen=True, eq=False)
class RunConfig:
    """An immutable target and its options. Methods that edit it return a modified copy."""

    target: Any  # A column, a list of indicator columns, or None.
    # An edit never deletes a conflicting option. That one stays here, inactive, and applies again
    # once the conflict ends.
    requested_options: Mapping[str, Any]
    threshold_class: Any = None  # The class that `threshold` was chosen for.

    @cached_property
    def effective_options(self) -> dict[str, Any]:
        """The active options with non-default values, in documentation order."""
        options = dict(self.requested_options)
        for column, option_names in self._list_column_conflicts():
            options = _remove_column(options, column, option_names)
        if "threshold" in options and self.threshold_class is not None:
            options.setdefault("positive", self.threshold_class)
        inactive_names = self._list_inactive_options(options)
        return {
            name: options[name]
            for name in OPTION_DESCRIPTIONS
            if name in options and name not in inactive_names
        }

    def _list_column_conflicts(self) -> list[tuple[Hashable, tuple[str, ...]]]:
        """Return (column, the options that do not apply to it, given its role or family)."""
        options = self.requested_options
        targets = self.target if isinstance(self.target, list) else [self.target]
        conflicts: list[tuple[Hashable, tuple[str, ...]]] = [
            (name, (*FEATURE_OPTIONS, "ignore", "by", *ROLE_OPTIONS)) for name in targets
        ]
        conflicts += [
            (options[role], FEATURE_OPTIONS)
            for role in NON_FEATURE_ROLES
            if options.get(role, False) is not False
        ]
        for family in FAMILY_OPTIONS:
            unsupported = [x for x, valid in COLUMN_MAPPING_OPTIONS.items() if family not in valid]
            unsupported += ["keep"] * (family == "ignore")
            conflicts += [(name, tuple(unsupported)) for name in options.get(family, ())]
        return conflicts

    def _list_inactive_options(self, options: Mapping[str, Any]) -> list[str]:
        """Return the names of the options that another of `options` overrides."""
        task, metric = options.get("task"), options.get("metric")
        names = [*CLASSIFICATION_OPTIONS] if task == "regression" else []
        if "max_bins" in options:
            names += ["distributions", "family_weights"]
        if options.get("balance"):
            names.append("priors")
        if self.threshold_class not in (None, options.get("positive")):
            names.append("threshold")
        is_other_task_metric = task and (metric in REGRESSION_METRICS) != (task == "regression")
        if is_other_task_metric or (metric == "cost" and "costs" not in options):
            names.append("metric")
        return names

    @cached_property
    def options(self) -> Options:
        return Options(**self.effective_options)

    def set_options(self, **options: Any) -> "RunConfig":
        """Return a copy with `options` set. None resets an option to its default."""
        requested_options = {**self.requested_options, **options}
        unset_names = [name for name, value in options.items() if _is_unset(name, value)]
        return replace(
            self,
            requested_options={k: v for k, v in requested_options.items() if k not in unset_names},
        )

    def set_target(self, target: Any, previous_config: "RunConfig | None") -> "RunConfig":
        """Return a copy for `target`, taking `TARGET_SPECIFIC_OPTIONS` from `previous_config`."""
        shared_options = {
            k: v for k, v in self.requested_options.items() if k not in TARGET_SPECIFIC_OPTIONS
        }
        target_options = {
            k: v
            for k, v in (previous_config.requested_options if previous_config else {}).items()
            if k in TARGET_SPECIFIC_OPTIONS
        }
        return RunConfig(
            target,
            shared_options | target_options,
            previous_config and previous_config.threshold_class,
        )

    def set_threshold(self, threshold: float, positive: Any) -> "RunConfig":
        return replace(self, threshold_class=positive).set_options(threshold=threshold)

    def set_family(self, column: Hashable, family: str | None) -> "RunConfig":
        """Return a copy with `column` assigned to `family`. None restores inference."""
        run_config = replace(
            self, requested_options=_remove_column(self.requested_options, column, FAMILY_OPTIONS)
        )
        return run_config if family is None else run_config.set_membership(family, column, True)

    def set_membership(self, option: str, column: Hashable, is_member: bool) -> "RunConfig":
        """Return a copy with `column` added to, or removed from, the list-valued `option`."""
        opposite = OPPOSITE_OPTIONS.get(option, "")
        if is_member and column in self.requested_options.get(opposite, ()):
            return self.set_membership(opposite, column, False).set_membership(option, column, True)
        other_columns = tuple(
            item for item in self.requested_options.get(option, ()) if item != column
        )
        return self.set_options(
            **{option: (*other_columns, column) if is_member else other_columns}
        )

    def set_entry(self, option: str, key: Hashable, value: Any) -> "RunConfig":
        """Return a copy with `key` set in the dict-valued `option`.

        A `value` of None removes `key`.
        """
        entries = {**self.requested_options.get(option, {}), key: value}
        return self.set_options(**{option: {k: v for k, v in entries.items() if v is not None}})

    def has_fix(self, option: str, value: Any) -> bool:
        """Return whether a finding's suggested option is in effect."""
        return contains_fix(self.effective_options, option, value)

    def apply_fix(self, option: str, value: Any) -> "RunConfig":
        """Return a copy with a finding's suggested option applied."""
        if option not in COLUMN_SET_OPTIONS:
            return self.set_options(**{option: value})
        run_config = self
        for column in value:
            if option in FAMILY_OPTIONS:
                run_config = run_config.set_family(column, option)
            else:
                run_config = run_config.set_membership(option, column, True)
        return run_config

    def undo_fix(self, option: str, value: Any, unfixed_config: "RunConfig") -> "RunConfig":
        """Return a copy in which only what the fix replaced is restored from `unfixed_config`."""
        old_options = unfixed_config.requested_options
        if option not in COLUMN_SET_OPTIONS:
            return self.set_options(**{option: old_options.get(option)})
        run_config = self
        for column in value:
            for name in FAMILY_OPTIONS if option in FAMILY_OPTIONS else [option]:
                was_member = column in old_options.get(name, ())
                run_config = run_config.set_membership(name, column, was_member)
        return run_config

    def list_differences(self, other: "RunConfig") -> list[str]:
        """Return the names of the effective options that differ, and "target" if it differs."""
        left_options, right_options = self.effective_options, other.effective_options
        return ["target"] * (self.target != other.target) + [
            name
            for name in OPTION_DESCRIPTIONS
            if (name in left_options) != (name in right_options)
            or (
                name in left_options
                and not _is_same_value(name, left_options[name], right_options[name])
            )
        ]

    def list_fit_differences(self, other: "RunConfig") -> list[str]:
        """Return the differences that require a refit, which excludes `DISPLAY_OPTIONS`."""
        return [name for name in self.list_differences(other) if name not in DISPLAY_OPTIONS]


def contains_fix(options: Mapping[str, Any], option: str, value: Any) -> bool:
    """Return whether `option` in `options` is `value` or, for a list of columns, includes it."""
    if option in COLUMN_SET_OPTIONS:
        return set(value) <= set(options.get(option, ()))
    return option in options and _is_same_value(option, options[option], value)


def _is_unset(name: str, value: Any) -> bool:
    default = getattr(Options, name)
    if isinstance(value, tuple | list | dict):
        return not value
    return value is None or (default is not None and value == default)


def _remove_column(
    requested_options: Mapping[str, Any], column: Hashable, option_names: tuple[str, ...]
) -> dict[str, Any]:
    """Return a copy of `requested_options` with `column` removed from each of `option_names`."""
    remaining_options = dict(requested_options)
    for name in requested_options.keys() & option_names:
        value = requested_options[name]
        if name in ROLE_OPTIONS:
            if value is not False and value == column:
                del remaining_options[name]
        elif column in value:
            other_columns = [item for item in value if item != column]
            remaining_options[name] = (
                {key: value[key] for key in other_columns}
                if name in COLUMN_MAPPING_OPTIONS
                else tuple(other_columns)
            )
            if not other_columns:
                del remaining_options[name]
    return remaining_options


def _is_same_value(name: str, left: Any, right: Any) -> bool:
    """Compare two values of option `name`. Arrays and frames are compared by identity."""
    if name in COLUMN_SET_OPTIONS:
        return set(left) == set(right)
    if left is right or any(getattr(item, "ndim", None) for item in (left, right)):
        return left is right
    # False must not equal the column named 0.
    return (left is False) == (right is False) and bool(left == right)
