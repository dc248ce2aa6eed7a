"""The panel's header: target selector, fit status, headline and effective options."""

import reprlib
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets

from nbmagic import formatting
from nbmagic.notebook.namespace import get_column_names
from nbmagic.notebook.panel.controls import (
    WidgetCache,
    WidgetFactory,
    format_label,
    format_labels,
    render_macro,
    set_options,
    set_visible,
    toggle_class,
)
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.notebook.panel.state import FitResult
from nbmagic.report import fragments
from nbmagic.report.sections.leaderboard import format_metric_value

NO_TARGET = -1
MAX_LISTED_CHANGES = 12


class PanelHeader:
    def __init__(
        self, factory: WidgetFactory, session: PanelSession, on_stop: Callable[[], None]
    ) -> None:
        self._session = session
        self._targets: list[Any] = get_column_names(session.source.rows)
        self._choices = [(name, index) for index, name in enumerate(format_labels(self._targets))]
        target = session.run_config.target
        # A multilabel target: a list of indicator columns.
        if target is not None and target not in self._targets:
            self._choices.insert(0, (format_label(target), len(self._targets)))
            self._targets.append(target)
        self.target_dropdown = factory.create_dropdown(
            "Target", lambda index: session.set_target(self._targets[index])
        )
        self.refit_button = factory.create_button("Refit", session.schedule_refit)
        self.undo_button = factory.create_button("Undo", session.undo, "repeatable")
        self.stop_button = factory.create_button("Stop", on_stop)
        self.status_pane, self.error_pane = (
            factory.create_pane("status"),
            factory.create_pane("error-pane"),
        )
        self.headline_pane = factory.create_pane("headline-pane")
        self.option_buttons: WidgetCache[str] = WidgetCache(
            factory.create_row(css_classes="options"),
            lambda name: factory.create_button("", partial(session.remove_option, name), "option"),
        )
        self._progress_bar = factory.create_widget(widgets.FloatProgress, "progress", max=1.0)
        toolbar_widgets = (
            self.target_dropdown,
            self.refit_button,
            self.undo_button,
            self.stop_button,
            self._progress_bar,
        )
        toolbar = factory.create_row(
            *toolbar_widgets, self.status_pane, self.error_pane, css_classes="toolbar"
        )
        self.boxes = (toolbar, self.headline_pane, self.option_buttons.box)

    def set_progress(self, fraction: float) -> None:
        self._progress_bar.value = round(fraction, 2)

    def draw(self, is_fitting: bool, error_message: str) -> None:
        state = self._session.state
        fit, previous_fit = state.fit, state.previous_fit
        target, pending_edits = state.run_config.target, state.pending_edits
        if target is None:
            set_options(
                self.target_dropdown, [("Choose a column…", NO_TARGET), *self._choices], NO_TARGET
            )
        else:
            set_options(self.target_dropdown, self._choices, self._targets.index(target))
        self.refit_button.disabled, self.undo_button.disabled = target is None, not state.can_undo
        toggle_class(self.refit_button, "primary", bool(pending_edits) and not is_fitting)
        set_visible(self.stop_button, is_fitting)
        set_visible(self._progress_bar, is_fitting)
        self.status_pane.value = render_macro(
            "status", fit and len(fit.summary.findings), is_fitting, pending_edits
        )
        self.error_pane.value = render_macro("error", error_message) if error_message else ""
        self.headline_pane.update_html(
            (fit, previous_fit, bool(pending_edits)),
            lambda: _render_headline(fit, previous_fit, bool(pending_edits)),
        )
        effective_options, edited_options = state.run_config.effective_options, set(pending_edits)
        for name, button in self.option_buttons.show(effective_options):
            button.description = f"{_format_option(name, effective_options[name])}  ✕"
            button.tooltip = f"Remove {name}"
            toggle_class(button, "edited", name in edited_options)


def _format_option(name: str, value: Any) -> str:
    """Format an option as `name = value`, omitting frames and splits, which would disclose rows."""
    if getattr(value, "ndim", 0) or (name == "cv" and not isinstance(value, int)):
        return name
    display_value = list(value) if name == "rivals" or isinstance(value, tuple) else value
    return formatting.replace_unprintable(f"{name} = {reprlib.repr(display_value)}")


def _render_headline(fit: FitResult | None, previous_fit: FitResult | None, is_stale: bool) -> str:
    """Render the headline of `fit`, followed by its changes from `previous_fit`."""
    if fit is None:
        return render_macro("note", "Choose the column to predict. The result will appear here.")
    summary = fit.summary
    is_tuned = any(
        option != "family_weights" or summary.best == "weighted" for option in summary.tuned_options
    )
    has_leakage = bool(summary.diagnostics.used_leak_columns)
    headline = fragments.get_headline(summary)
    html = render_macro(
        "headline", format_label(fit.run_config.target), headline, is_stale, is_tuned, has_leakage
    )
    return html + (_render_changes(previous_fit, fit) if previous_fit else "")


def _render_changes(previous_fit: FitResult, fit: FitResult) -> str:
    """Render the changes in options, column families and scores since `previous_fit`."""
    old_summary, new_summary = previous_fit.summary, fit.summary
    edits = fit.run_config.list_fit_differences(previous_fit.run_config)
    if "target" in edits:
        return ""
    old_families, new_families = (
        {encoder.name: encoder.family for encoder in summary.encoders.values()}
        for summary in (old_summary, new_summary)
    )
    family_changes = [
        (format_label(name), old_families[name], new_families[name])
        for name in new_families
        if old_families.get(name, new_families[name]) != new_families[name]
    ]
    scores = []
    if new_summary.metric in old_summary.leaderboard:
        old_scores, new_scores = (
            summary.leaderboard[new_summary.metric].to_dict()
            for summary in (old_summary, new_summary)
        )
        scores = [
            (
                name,
                old_scores.get(name),
                score,
                score - old_scores[name] if name in old_scores else None,
            )
            for name, score in new_scores.items()
        ]
    format_score: Callable[[float], str] = formatting.format_score
    if target := new_summary.target_profile:
        format_score = partial(format_metric_value, new_summary.metric, target=target)
    return render_macro(
        "changes",
        edits=edits,
        family_changes=family_changes[:MAX_LISTED_CHANGES],
        n_omitted=len(family_changes[MAX_LISTED_CHANGES:]),
        metric=new_summary.metric,
        best=[
            (summary.best, summary.leaderboard[summary.metric][summary.best])
            for summary in (old_summary, new_summary)
        ],
        is_comparable=bool(scores) and old_summary.metric == new_summary.metric,
        scores=scores,
        format_score=format_score,
    )
