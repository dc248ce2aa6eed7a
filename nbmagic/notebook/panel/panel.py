"""`Panel`: the header and views. Each action edits the session and then redraws from it."""

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from nbmagic.notebook.panel.controls import (
    WidgetFactory,
    format_label,
    render_macro,
    render_style_sheet,
    set_options,
    set_visible,
)
from nbmagic.notebook.panel.header import PanelHeader
from nbmagic.notebook.panel.refit import RefitTask, format_error
from nbmagic.notebook.panel.report_output import ReportOutput
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.notebook.panel.views.cell import CellView
from nbmagic.notebook.panel.views.columns import ColumnsView
from nbmagic.notebook.panel.views.compare import CompareView
from nbmagic.notebook.panel.views.decide import DecideView
from nbmagic.notebook.panel.views.explain import ExplainView
from nbmagic.notebook.panel.views.export import ExportView
from nbmagic.notebook.panel.views.findings import FindingsView
from nbmagic.notebook.panel.views.scorecard import ScorecardPanelView
from nbmagic.notebook.panel.views.sentence import SentenceView, list_text_columns
from nbmagic.report import fragments

VIEWS: dict[str, Callable[[WidgetFactory, PanelSession], Any]] = {
    "Columns": ColumnsView,
    "Compare": CompareView,
    "Decide": DecideView,
    "Explain": ExplainView,
    "Scorecard": ScorecardPanelView,
    "Try a sentence": SentenceView,
    "Findings": FindingsView,
    "Export": ExportView,
    "Copy as cell": CellView,
}
# The other views depend on the fitted target, and are hidden while it or `task` is edited.
TARGET_INDEPENDENT_VIEWS = (ColumnsView, CellView)
# Widget callbacks and refit completions run on different threads.
_panel_lock = threading.RLock()


class Panel(widgets.Box):
    """The interactive panel. It keeps `report`, the optional output above it, up to date."""

    def __init__(self, session: PanelSession, report: ReportOutput | None = None) -> None:
        self.factory = factory = WidgetFactory(self._dispatch)
        self.session, self._report = session, report
        self._is_dispatching, self._is_closed = True, False
        self._running_task: RefitTask | None = None
        self._failed_task: RefitTask | None = None
        self.error_message = ""
        self.header = PanelHeader(factory, session, self._cancel_refit)
        # Views are created lazily, because every widget is saved with the notebook.
        self.views: dict[str, Any] = {}
        self.tabs = factory.create_widget(widgets.ToggleButtons, "tabs", lambda _: None)
        self._placeholder = factory.create_pane()  # Displayed when no view is.
        # panel.js clicks this hidden button at the start of each slider drag.
        self.slider_press_button = factory.create_widget(widgets.Button, "hidden slider-press")
        self.slider_press_button.on_click(lambda _: session.count_slider_press())
        self._body = factory.create_column(self.slider_press_button, self._placeholder)
        self._report_pane = factory.create_pane("report-pane")
        self._report_pane.value = render_macro(
            "report_support", report, "" if report else fragments.render_styles()
        )
        content = factory.create_column(
            *self.header.boxes, self.tabs, self._body, css_classes="panel"
        )
        self._style_sheet = factory.create_widget(
            widgets.HTML, "hidden", value=render_style_sheet("panel")
        )
        super().__init__([self._style_sheet, self._report_pane, content], layout=factory.layout)
        with self.hold_sync():
            for name in ("nbp", "mathjax_ignore", "tex2jax_ignore"):
                self.add_class(name)
        self._is_dispatching = False
        try:
            self._dispatch(lambda: None)
        except KeyboardInterrupt:
            self.close()
            raise

    def open_view(self, name: str) -> Any:
        """Select the tab `name` and return its view."""
        self.tabs.value = name
        return self.views[name]

    def wait(self) -> None:
        """Block until no refit is running and the last result is drawn."""
        while True:
            with _panel_lock:
                running_task = self._running_task
            if running_task is None:
                return
            running_task.done_event.wait()

    def close(self) -> None:
        with _panel_lock:
            self._is_closed = True
            self._cancel_refit()
            self._running_task = None
            self.factory.close()
        super().close()

    def __repr__(self) -> str:
        return "The nbmagic panel needs a running kernel. Run the cell to open it."

    def _cancel_refit(self) -> None:
        self.session.is_refit_requested = False
        if self._running_task:
            self._running_task.cancel_event.set()

    def _finalize_refit(self) -> None:
        finished_task, self._running_task = self._running_task, None
        if finished_task and finished_task.fit:
            self.session.state = self.session.state.add_fit(finished_task.fit)
        elif not self.session.is_refit_requested:
            self._failed_task = finished_task

    def _dispatch(self, action: Callable[[], object]) -> None:
        """Run `action` and redraw.

        Errors go to the header, since widget callbacks would hide them.
        """
        with _panel_lock:
            # Drawing also sets widget values, which must not count as user actions.
            if self._is_dispatching or self._is_closed:
                return
            self._is_dispatching, self.error_message, running_task = True, "", self._running_task
            try:
                for step in (action, self._schedule_refit, self._draw_view, self._draw_report):
                    try:
                        step()
                    except Exception as error:
                        self.error_message = self.error_message or format_error(error)
                self.error_message = self.error_message or self._get_refit_error()
                self.header.draw(self._running_task is not None, self.error_message)
            finally:
                self._is_dispatching = False
            if self._running_task and self._running_task is not running_task:
                self._running_task.start(lambda: self._dispatch(self._finalize_refit))

    def _schedule_refit(self) -> None:
        """Create the requested refit, first canceling a running one that has other options."""
        session, running_task = self.session, self._running_task
        if not session.is_refit_requested:
            return
        if running_task is None:
            session.is_refit_requested, self._failed_task = False, None
            self.header.set_progress(0)
            self._running_task = RefitTask(session, self.header.set_progress)
        elif running_task.cancel_event.is_set() or running_task.run_config.list_fit_differences(
            session.run_config
        ):
            running_task.cancel_event.set()
        else:
            session.is_refit_requested = False

    def _get_refit_error(self) -> str:
        """Return the last refit's error message while its options are still current, else ""."""
        if self._failed_task is None or self._failed_task.run_config.list_fit_differences(
            self.session.run_config
        ):
            return ""
        suffix = " The last good result is still shown." if self.session.state.fit else ""
        return self._failed_task.error_message + suffix

    def _draw_view(self) -> None:
        session, state = self.session, self.session.state
        set_visible(self.tabs, state.fit is not None)
        if state.fit is None:
            return
        is_applicable: dict[object, bool] = {
            SentenceView: bool(list_text_columns(session.summary)),
            ScorecardPanelView: session.summary.outcome.is_binary,
            DecideView: not session.summary.outcome.is_regression,
        }
        names = [name for name, view_type in VIEWS.items() if is_applicable.get(view_type, True)]
        selected_name = self.tabs.value if self.tabs.value in names else None
        set_options(self.tabs, [(name, name) for name in names], selected_name)
        if selected_name and not self.views:
            self._style_sheet.value += render_style_sheet("views")
        if selected_name and selected_name not in self.views:
            self.views[selected_name] = VIEWS[selected_name](self.factory, session)
            self._body.children = (*self._body.children, self.views[selected_name].box)
        view = self.views[selected_name] if selected_name else None
        if view is None:
            self._placeholder.value = render_macro("view_menu", names)
        elif {"target", "task"} & {*state.pending_edits} and not isinstance(
            view, TARGET_INDEPENDENT_VIEWS
        ):
            view, self._placeholder.value = (
                None,
                render_macro("refit_prompt", format_label(state.run_config.target)),
            )
        else:
            self._placeholder.value = ""
        for cached_view in self.views.values():
            set_visible(cached_view.box, cached_view is view)
        if view:
            view.draw()

    def _draw_report(self) -> None:
        fit = self.session.state.fit
        if self._report and fit and fit.summary is not self._report.summary:
            self._report_pane.value = render_macro(
                "report_support", self._report, self._report.update(fit.summary)
            )
