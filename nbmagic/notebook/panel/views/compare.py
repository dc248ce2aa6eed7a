"""The Compare view: the leaderboard, sliders that need no refit, and two variants side by side."""

from functools import partial

from nbmagic import formatting
from nbmagic.metrics.scores import POSITIVE_CLASS_METRICS
from nbmagic.model_selection.leaderboard import Prediction
from nbmagic.notebook.panel.controls import (
    WidgetCache,
    WidgetFactory,
    render_macro,
    set_options,
    set_slider_value,
    set_visible,
)
from nbmagic.notebook.panel.preview import ScorePreview, get_fitted_weights, make_zero_weights_error
from nbmagic.notebook.panel.run_config import TUNABLE_OPTIONS
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.notebook.panel.views.threshold import ThresholdControl
from nbmagic.report import fragments
from nbmagic.report.sections.leaderboard import format_metric_heading, format_metric_value
from nbmagic.summary.summary import Summary


class CompareView:
    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._session = session
        self._selected_variants = ["", ""]
        self.metric_dropdown = factory.create_dropdown("Rank by", self._set_metric)
        self.leaderboard_pane, self.caveat_pane = (
            factory.create_pane("leaderboard"),
            factory.create_pane(),
        )
        self.weight_sliders: WidgetCache[str] = WidgetCache(
            factory.create_row(css_classes="grid"),
            lambda family: factory.create_slider(
                family, partial(self._set_weight, family), range(101), ".2f"
            ),
        )
        self.threshold_control = ThresholdControl(factory, session)
        self.reset_button = factory.create_button("Reset sliders", self._reset_sliders)
        self.variant_dropdowns = [
            factory.create_dropdown(label, partial(self._select_variant, pane_index))
            for pane_index, label in enumerate(("Left", "Right"))
        ]
        self.variant_panes = [
            factory.create_pane("variant-pane"),
            factory.create_pane("variant-pane"),
        ]
        self._weights_note = factory.create_note("Family weights, for the weighted variant")
        self._tuning_box = factory.create_column(
            self._weights_note,
            self.weight_sliders.box,
            self.threshold_control.box,
            self.reset_button,
            css_classes="card",
        )
        pairs = zip(self.variant_dropdowns, self.variant_panes, strict=True)
        variant_row = factory.create_row(
            *(factory.create_column(*pair) for pair in pairs), css_classes="grid"
        )
        self.box = factory.create_column(
            self.metric_dropdown,
            self.leaderboard_pane,
            self._tuning_box,
            self.caveat_pane,
            variant_row,
            css_classes="view compare",
        )

    def draw(self) -> None:
        session = self._session
        summary, preview = session.summary, session.preview
        set_options(
            self.metric_dropdown,
            [(format_metric_heading(summary.outcome, x), x) for x in preview.scored.metrics],
            preview.metric,
        )
        self.leaderboard_pane.update_html(
            (preview,), partial(_render_leaderboard, summary, preview)
        )
        self.caveat_pane.value = render_macro("caveats", session.caveats)
        self._draw_sliders()
        names = list(summary.leaderboard.index)
        second_variant = next(
            variant
            for variant in ("weighted", *names)
            if variant in names and variant != summary.best
        )
        for pane_index, default in enumerate((summary.best, second_variant)):
            name = (
                self._selected_variants[pane_index]
                if self._selected_variants[pane_index] in names
                else default
            )
            set_options(
                self.variant_dropdowns[pane_index], [(variant, variant) for variant in names], name
            )
            prediction = preview.scored.predictions[name]
            self.variant_panes[pane_index].update_html(
                (summary, prediction), partial(_render_variant, summary, name, prediction)
            )

    def _draw_sliders(self) -> None:
        effective_options, weights = (
            self._session.run_config.effective_options,
            self._get_slider_weights(),
        )
        for family, slider in self.weight_sliders.show(weights):
            set_slider_value(slider, weights[family])
        set_visible(self._weights_note, bool(weights))
        set_visible(self._tuning_box, self.threshold_control.draw() or bool(weights))
        self.reset_button.disabled = not effective_options.keys() & TUNABLE_OPTIONS

    def _get_slider_weights(self) -> dict[str, float]:
        """Return the family weights, scaled to [0, 1] and rounded to the sliders' step."""
        fitted_family_weights = get_fitted_weights(self._session.summary)
        weights = self._session.run_config.effective_options.get(
            "family_weights", fitted_family_weights
        )
        scale = max([1, *weights.values()])
        return {
            family: round(weights.get(family, 0) / scale, 2) for family in fitted_family_weights
        }

    def _set_metric(self, metric: str) -> None:
        session, fit = self._session, self._session.fit
        # Selecting the fit's metric restores the fit's option, so no edit remains pending.
        metric_option = (
            fit.run_config.effective_options.get("metric")
            if metric == fit.summary.metric
            else metric
        )
        session.edit(session.run_config.set_options(metric=metric_option))

    def _select_variant(self, pane_index: int, name: str) -> None:
        self._selected_variants[pane_index] = name

    def _set_weight(self, family: str, weight: float) -> None:
        weights = self._get_slider_weights() | {family: weight}
        if not any(weights.values()):
            raise make_zero_weights_error(self._session.summary)
        self._session.edit(self._session.run_config.set_options(family_weights=weights), family)
        if "weighted" not in [dropdown.value for dropdown in self.variant_dropdowns]:
            self._selected_variants[1] = "weighted"

    def _reset_sliders(self) -> None:
        session = self._session
        session.edit(session.run_config.set_options(**dict.fromkeys(TUNABLE_OPTIONS)))
        # Only a refit can learn the weights again.
        if "family_weights" in session.state.pending_edits:
            session.schedule_refit()


def _render_variant(summary: Summary, name: str, prediction: Prediction) -> str:
    """Render one variant. A previewed `prediction` omits the curves, which are slow to draw."""
    is_fitted = prediction is summary.cv_predictions.predictions[name]
    return render_macro(
        "fragment", fragments.render_variant(summary, name, prediction, include_curves=is_fitted)
    )


def _render_leaderboard(summary: Summary, preview: ScorePreview) -> str:
    format_value = partial(format_metric_value, target=summary.target_profile)
    leaderboard, ranking_metric = preview.leaderboard, preview.metric
    metrics = [
        ranking_metric,
        *(metric for metric in preview.scored.metrics if metric != ranking_metric),
    ]
    has_single_best = leaderboard["tied"].sum() == 1
    rows = [
        (
            formatting.format_name(name),
            "best"
            if name == preview.best
            else "tied"
            if row["tied"] and not has_single_best
            else "",
            " to ".join(
                format_value(ranking_metric, row[f"{ranking_metric}_{end}"])
                for end in ("low", "high")
            ),
            [format_value(metric, row[metric]) for metric in metrics],
        )
        for name, row in leaderboard.iterrows()
    ]
    headings = [format_metric_heading(summary.outcome, metric) for metric in metrics]
    positive_class = None
    if not summary.outcome.is_multilabel and set(metrics) & set(POSITIVE_CLASS_METRICS):
        positive_class = fragments.get_class_names(summary)[summary.outcome.get_ranking_class()]
    return render_macro("leaderboard", headings, rows, positive_class)
