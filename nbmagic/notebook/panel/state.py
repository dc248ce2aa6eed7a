"""The panel's immutable state. Each action returns a new state, from which the views are drawn."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from nbmagic.notebook.panel.run_config import (
    DISPLAY_OPTIONS,
    TUNABLE_OPTIONS,
    RunConfig,
    contains_fix,
)
from nbmagic.summary.model_metadata import attach_options
from nbmagic.summary.summary import Summary

# In addition to the cell's initial fit. Each stores out-of-fold probabilities, and lets undo skip a
# refit.
MAX_CACHED_FITS = 4


@dataclass(frozen=True, eq=False)
class FitResult:
    """A summary, the configuration that produced it, and the rows that it indexes."""

    run_config: RunConfig
    summary: Summary
    rows: pd.DataFrame
    estimate_cache: dict[Any, Any] = field(default_factory=dict)  # Used by previews.

    def apply_display_options(self, run_config: RunConfig) -> "FitResult":
        """Return a copy with the `DISPLAY_OPTIONS` of `run_config`, which require no refit."""
        differences = run_config.list_differences(self.run_config)
        if "target" in differences or not set(differences) & set(DISPLAY_OPTIONS):
            return self
        display_options = {name: getattr(run_config.options, name) for name in DISPLAY_OPTIONS}
        summary = replace(self.summary, options=replace(self.summary.options, **display_options))
        summary = attach_options(summary, self.rows.columns)
        return FitResult(self.run_config.set_options(**display_options), summary, self.rows)


@dataclass(frozen=True, eq=False)
class HistoryEntry:
    run_config: RunConfig
    # The consecutive edits of one slider drag share an entry.
    drag_id: Hashable = None


@dataclass(frozen=True, eq=False)
class PanelState:
    history: tuple[HistoryEntry, ...]  # The first entry is the cell's; the last is current.
    fits: tuple[FitResult, ...] = ()  # The last is displayed.

    @property
    def run_config(self) -> RunConfig:
        return self.history[-1].run_config

    @property
    def initial_config(self) -> RunConfig:
        return self.history[0].run_config

    @property
    def fit(self) -> FitResult | None:
        return self.fits[-1] if self.fits else None

    @property
    def previous_fit(self) -> FitResult | None:
        """The fit that precedes the displayed one in the history, which omits undone edits."""
        history_fits = [
            fit
            for entry in self.history
            for fit in self.fits
            if not fit.run_config.list_fit_differences(entry.run_config)
        ]
        if not history_fits or history_fits[-1] is not self.fit:
            return None
        return next((fit for fit in reversed(history_fits) if fit is not self.fit), None)

    @property
    def can_undo(self) -> bool:
        return len(self.history) > 1

    @property
    def pending_edits(self) -> list[str]:
        """The names of the options edited since the displayed fit."""
        return self.run_config.list_fit_differences(self.fit.run_config) if self.fit else []

    def get_initial_target_config(self) -> RunConfig:
        """Return the first configuration in the history that has the current target."""
        return next(
            entry.run_config
            for entry in self.history
            if entry.run_config.target == self.run_config.target
        )

    def get_unfixed_config(self, option: str, value: Any) -> RunConfig:
        """Return the current target's configuration from just before `option` got `value`."""
        target = self.run_config.target
        configs = (entry.run_config for entry in reversed(self.history))
        return next(
            (
                x
                for x in configs
                if x.target == target and not contains_fix(x.requested_options, option, value)
            ),
            RunConfig(target, {}),
        )

    def list_tuned_options(self, run_config: RunConfig) -> tuple[str, ...]:
        """Return the options tuned against the scores, in this panel or in the cell."""
        initial_fits = (
            cached_fit
            for cached_fit in self.fits
            if not cached_fit.run_config.list_fit_differences(self.initial_config)
        )
        changed_options = [
            *run_config.list_differences(self.initial_config),
            *(option for fit in initial_fits for option in fit.summary.tuned_options),
        ]
        return tuple(
            option
            for option in TUNABLE_OPTIONS
            if option in run_config.effective_options and {option, "target"} & {*changed_options}
        )

    def apply_edit(self, run_config: RunConfig, drag_id: Hashable = None) -> "PanelState":
        """Return a state with `run_config` as current. Raises if its options are invalid."""
        _ = run_config.options
        history = self.history
        if not run_config.list_differences(self.run_config):
            return self
        if drag_id is not None and history[-1].drag_id == drag_id:
            history = history[:-1]
        if run_config.list_differences(history[-1].run_config):
            history += (HistoryEntry(run_config, drag_id),)
        return PanelState(history, self.fits)._select_current_fit()

    def set_target(self, target: Any) -> "PanelState":
        """Return a state for `target`, restoring the options that it last had."""
        if self.fit is None:  # The cell named no target, so its options apply to the one selected.
            return PanelState((HistoryEntry(replace(self.run_config, target=target)),))
        previous_configs = (
            entry.run_config
            for entry in reversed(self.history)
            if entry.run_config.target == target
        )
        return self.apply_edit(self.run_config.set_target(target, next(previous_configs, None)))

    def undo(self) -> "PanelState":
        return (
            PanelState(_finalize_last_entry(self.history[:-1]), self.fits)._select_current_fit()
            if self.can_undo
            else self
        )

    def add_fit(self, fit: FitResult) -> "PanelState":
        """Return a state that caches `fit`, evicting the oldest fits other than the initial one."""
        other_fits = [
            cached_fit
            for cached_fit in self.fits
            if cached_fit.run_config.list_fit_differences(fit.run_config)
        ]
        initial_fits = [
            cached_fit
            for cached_fit in other_fits[:-MAX_CACHED_FITS]
            if not cached_fit.run_config.list_fit_differences(self.initial_config)
        ]
        return PanelState(
            _finalize_last_entry(self.history), (*initial_fits, *other_fits[-MAX_CACHED_FITS:], fit)
        )._select_current_fit()

    def _select_current_fit(self) -> "PanelState":
        """Display the cached fit that matches `run_config`, with the current display options."""
        fits = sorted(
            self.fits, key=lambda fit: not fit.run_config.list_fit_differences(self.run_config)
        )
        return PanelState(
            self.history,
            (*fits[:-1], *(fit.apply_display_options(self.run_config) for fit in fits[-1:])),
        )


def _finalize_last_entry(history: tuple[HistoryEntry, ...]) -> tuple[HistoryEntry, ...]:
    """Clear the last entry's `drag_id`, so that the next edit starts a new entry."""
    return (*history[:-1], HistoryEntry(history[-1].run_config))
