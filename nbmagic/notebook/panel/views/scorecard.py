"""The Scorecard view: the points of the recommended model, or a button that fits one with bins."""

from nbmagic.export.scorecard import find_scorecard_obstacle
from nbmagic.notebook.panel.controls import WidgetFactory, render_macro, set_visible
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.report import fragments
from nbmagic.summary.summary import Summary

SUGGESTED_MAX_BINS = 6


class ScorecardPanelView:
    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._session = session
        self.scorecard_pane = factory.create_pane()
        self.fit_button = factory.create_button(
            f"Refit with max_bins = {SUGGESTED_MAX_BINS}", self._fit_with_bins, "primary"
        )
        self.box = factory.create_column(
            self.scorecard_pane, self.fit_button, css_classes="view scorecard"
        )

    def draw(self) -> None:
        summary = self._session.summary
        self.scorecard_pane.update_html((summary,), lambda: _render_scorecard(summary))
        set_visible(self.fit_button, self._session.run_config.options.max_bins is None)

    def _fit_with_bins(self) -> None:
        session = self._session
        session.edit_and_refit(session.run_config.set_options(max_bins=SUGGESTED_MAX_BINS))


def _render_scorecard(summary: Summary) -> str:
    if html := fragments.render_scorecard(summary):
        return render_macro("fragment", html)
    if not summary.options.has_bins:
        return render_macro(
            "note", "A scorecard gives points to each bin, so it requires max_bins."
        )
    requirement = find_scorecard_obstacle(summary.get_model()) or "a model that beats the baseline"
    return render_macro("note", f"A scorecard requires {requirement}.")
