"""The data source and current state of one panel, independent of widgets."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from nbmagic.exceptions import NbmagicError
from nbmagic.notebook.panel.preview import ScorePreview
from nbmagic.notebook.panel.run_config import RunConfig
from nbmagic.notebook.panel.state import FitResult, HistoryEntry, PanelState
from nbmagic.options import Options
from nbmagic.summary.summary import Summary


@dataclass(frozen=True, eq=False)
class PanelSource:
    """The data and refit function that a panel needs in addition to a `Summary`."""

    rows: Any
    options: Options  # Includes the `test` frame, which a summary does not store.
    refit: Callable[[Any, Options], tuple[Summary, pd.DataFrame]]  # Called with (target, options).
    output_flags: tuple[str, ...] = ()  # The cell's --as, --export and --save arguments.


@dataclass(frozen=True)
class PreviewCaveats:
    """The names of the options that qualify the previewed scores."""

    previewed_edits: tuple[str, ...]
    unpreviewed_edits: tuple[str, ...]  # Not reflected in the scores until a refit.
    tuned_options: tuple[str, ...]  # Tuned against the scores, which biases them optimistically.


@dataclass(eq=False)
class PanelSession:
    """Holds the current `PanelState` and applies user actions to it."""

    source: PanelSource
    frame_name: str
    cell_body: str
    state: PanelState
    is_refit_requested: bool = False
    # The number of pointer and key presses on sliders that the front end has reported.
    slider_press_count: int = 0
    _preview_cache: tuple[FitResult, RunConfig, ScorePreview] | None = None

    @classmethod
    def from_summary(cls, source: PanelSource, summary: Summary) -> "PanelSession":
        run_config = RunConfig(summary.target, source.options.get_non_defaults())
        state = PanelState(
            (HistoryEntry(run_config),), (FitResult(run_config, summary, source.rows),)
        )
        return cls(source, summary.frame_name, summary.cell_body, state)

    @classmethod
    def from_source(cls, source: PanelSource, frame_name: str, cell_body: str) -> "PanelSession":
        """Create a session that has no target and no fit yet."""
        state = PanelState((HistoryEntry(RunConfig(None, source.options.get_non_defaults())),))
        return cls(source, frame_name, cell_body, state)

    @property
    def run_config(self) -> RunConfig:
        return self.state.run_config

    @property
    def fit(self) -> FitResult:
        assert self.state.fit is not None, "the views are drawn only once there is a fit"
        return self.state.fit

    @property
    def summary(self) -> Summary:
        return self.fit.summary

    @property
    def preview(self) -> ScorePreview:
        if self._preview_cache is None or self._preview_cache[:2] != (self.fit, self.run_config):
            self._preview_cache = (
                self.fit,
                self.run_config,
                ScorePreview.from_fit(self.fit, self.run_config),
            )
        return self._preview_cache[2]

    @property
    def caveats(self) -> PreviewCaveats:
        preview = self.preview
        return PreviewCaveats(
            previewed_edits=preview.edits,
            unpreviewed_edits=tuple(self.run_config.list_fit_differences(preview.run_config)),
            tuned_options=self.state.list_tuned_options(preview.run_config),
        )

    def edit(self, run_config: RunConfig, slider_name: Hashable = None) -> None:
        """Make `run_config` current. The edits during one press of a slider are one undo step."""
        is_drag = slider_name is not None and self.slider_press_count
        drag_id = (slider_name, self.slider_press_count) if is_drag else None
        self.state = self.state.apply_edit(run_config, drag_id)

    def count_slider_press(self) -> None:
        self.slider_press_count += 1

    def set_positive(self, label: Any) -> None:
        """Set or remove `positive`. A threshold stays with the class that it was chosen for."""
        run_config, outcome = self.run_config, self.summary.outcome
        if "threshold" in run_config.effective_options and not outcome.is_multilabel:
            if label is None:
                raise NbmagicError("threshold applies to positive. Remove threshold first.")
            positive_index = self.preview.decision_rule.outcome.positive
            run_config = replace(
                run_config, threshold_class=outcome.classes.tolist()[positive_index]
            )
        self.edit(run_config.set_options(positive=label))

    def remove_option(self, option: str) -> None:
        if option == "positive" and self.state.fit:
            self.set_positive(None)
        else:
            self.edit(self.run_config.set_options(**{option: None}))

    def edit_and_refit(self, run_config: RunConfig) -> None:
        previous_state = self.state
        self.edit(run_config)
        self.is_refit_requested |= self.state is not previous_state and bool(
            self.state.pending_edits
        )

    def set_target(self, target: Any) -> None:
        self.state = self.state.set_target(target)
        self.is_refit_requested |= self.state.fit is None

    def undo(self) -> None:
        self.state = self.state.undo()

    def schedule_refit(self) -> None:
        self.is_refit_requested = self.run_config.target is not None

    def run_fit(self, run_config: RunConfig) -> FitResult:
        """Fit `run_config` without modifying the session, so a failed fit has no effect."""
        summary, rows = self.source.refit(run_config.target, run_config.options)
        annotated_summary = replace(summary, frame_name=self.frame_name, cell_body=self.cell_body)
        return FitResult(
            run_config,
            replace(annotated_summary, tuned_options=self.state.list_tuned_options(run_config)),
            rows,
        )
