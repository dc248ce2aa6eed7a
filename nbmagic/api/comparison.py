"""`compare` and `Comparison`: the facade over model selection, the report and the panel."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nbmagic.api.model import Model
from nbmagic.api.variant_methods import VariantMethodsMixin, copy_model_docstring
from nbmagic.exceptions import NbmagicError
from nbmagic.findings.rendering import render_message
from nbmagic.model_selection.breakdowns import (
    average_proba_by_row,
    compute_gains,
    compute_group_scores,
)
from nbmagic.options import Options, copy_signature
from nbmagic.preprocessing.frames import require_columns
from nbmagic.summary.pipeline import copy_frame, summarize_frame
from nbmagic.summary.summary import Summary

if TYPE_CHECKING:
    from nbmagic.api.base_estimator import BaseMixedNB
    from nbmagic.notebook.panel.session import PanelSource


@dataclass(frozen=True)
class _CompareSignature(Options):
    frame: Any
    target: Any


@copy_signature(_CompareSignature)
def compare(frame: Any, target: Any, **options: Any) -> "Comparison":
    """Fit every naive Bayes variant on a raw table, and cross-validate them.

    Parameters
    ----------
    frame : DataFrame
        A pandas, Polars or Dask frame, or an Arrow table. It is not modified.
    target : column name, or list of the names of 0/1 columns
        The column or columns to predict.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import nbmagic
    >>> result = nbmagic.compare(nbmagic.datasets.make_phones(500), "price_range")
    >>> result.best
    'column_stacked'
    """
    validated_options, frame = Options.from_mapping(options), copy_frame(frame)
    if validated_options.test is not None:
        validated_options = replace(
            validated_options, test=copy_frame(validated_options.test, "In the test frame: ")
        )
    summary, rows = summarize_frame(frame, target, validated_options)
    return Comparison(summary, _InputData(frame, rows, validated_options.test))


@dataclass(frozen=True, eq=False)
class _InputData:
    """A snapshot of the data passed to `compare`. It is not pickled."""

    frame: Any
    rows: pd.DataFrame  # in memory; a sample for a large Dask DataFrame
    test: Any


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(VariantMethodsMixin):
    """The immutable result of `compare`: scores, fitted models and the report.

    A pickled `Comparison` stores no rows of the input, so it has no panel.
    """

    summary: Summary
    _input_data: _InputData | None = None
    shows_panel: bool = True  # whether the panel is displayed below the report
    cell_flags: tuple[str, ...] = ()  # the magic's --as, --export and --save, for "Copy as cell"

    @property
    def best(self) -> str:
        """The recommended variant: the simplest that scores as the top one does, never a rival."""
        return self.summary.best

    @property
    def metric(self) -> str:
        """The metric that orders the leaderboard."""
        return self.summary.metric

    @property
    def options(self) -> Options:
        """The options that were passed to `compare`."""
        return replace(self.summary.options, test=self._input_data and self._input_data.test)

    @property
    def leaderboard(self) -> pd.DataFrame:
        """One row per variant, best first: each metric, its 95% interval, and `tied`."""
        return self.summary.leaderboard.copy()

    @property
    def test_scores(self) -> pd.DataFrame | None:
        """The test set scores in leaderboard order, or None without a test set."""
        scores = self.summary.test_scores
        return None if scores is None else scores.copy()

    @property
    def columns(self) -> pd.DataFrame:
        """One row per column: family, distribution, reason, missing rate and importance."""
        return self.summary.columns

    @property
    def findings(self) -> pd.DataFrame:
        """Excluded columns and suspected problems, most severe first: code, columns, message."""
        rows = [
            (finding.code, list(finding.columns), render_message(finding))
            for finding in self.summary.findings
        ]
        return pd.DataFrame(rows, columns=["code", "columns", "message"])

    @property
    def models(self) -> "dict[str, BaseMixedNB]":
        """A new estimator per variant, fitted on all labeled rows outside the test set."""
        from nbmagic.estimator import build_fitted_estimator

        summary = self.summary
        return {
            variant: build_fitted_estimator(model, summary.options)
            for variant, model in summary.models.items()
        }

    @property
    def absent(self) -> dict[str, str]:
        """The variants that cannot be fitted on this table, mapped to the reason."""
        return dict(self.summary.absent)

    @copy_model_docstring(Model.refit)
    def refit(
        self, rows: Any, variant: str | None = None, *, target: Any = None, **options: Any
    ) -> "Comparison":
        # Unlike a model, a Comparison retains a splitter and rival estimators.
        retained_options = {"rivals": self.options.rivals}
        if not isinstance(self.options.cv, tuple):
            retained_options["cv"] = self.options.cv
        return self._get_model(variant).refit(rows, target, **retained_options | options)

    def out_of_fold(self, variant: str | None = None) -> pd.DataFrame:
        """Return the out-of-fold probabilities of each row.

        Parameters
        ----------
        variant : str, default `best`
            A variant, or the name of one of `rivals`.

        Returns
        -------
        DataFrame
            One column per class, with the index of the input frame. Unscored rows are NaN.
            A regression has the columns `prediction` and `residual` (actual minus predicted).
        """
        summary, rows = self.summary, self._require_input_data("out_of_fold").rows
        proba = average_proba_by_row(
            summary.cv_predictions, summary.resolve_model_name(variant), summary.outcome
        )
        return proba.reindex(range(len(rows))).set_axis(rows.index)

    def gains(self, variant: str | None = None) -> pd.DataFrame:
        """Return the out-of-fold cumulative gains table.

        Parameters
        ----------
        variant : str, default `best`
            A variant, or the name of one of `rivals`.

        Returns
        -------
        DataFrame
            Indexed by the `share` of top-ranked rows: their recall (`found`), `precision`, `lift`
            and minimum probability (`chance`).
        """
        return compute_gains(
            self.summary.cv_predictions,
            self.summary.resolve_model_name(variant),
            self.summary.outcome,
        )

    def scores_by(self, column: Hashable, variant: str | None = None) -> pd.DataFrame:
        """Return the out-of-fold scores for each value of a column.

        Parameters
        ----------
        column : column name
            Any column of the frame. Values with fewer than five groups are pooled.
        variant : str, default `best`
            A variant, or the name of one of `rivals`.

        Returns
        -------
        DataFrame
            Per value: `rows`, the leaderboard's scores and intervals, and the rates
            `predicted_positive` and `positive`; for regression, `mean_predicted` and `mean_actual`.
        """
        summary, name = self.summary, self.summary.resolve_model_name(variant)
        if name == self.best and isinstance(column, Hashable) and column in summary.scores_by_group:
            return summary.scores_by_group[column].copy()
        require_columns(rows := self._require_input_data("scores_by").rows, [column])
        return compute_group_scores(
            summary.cv_predictions, name, summary.outcome, rows[column], summary.group_ids
        )

    def plot_curve(self, kind: str, ax: Any = None, variant: str | None = None) -> Any:
        """Plot a curve of the out-of-fold predictions.

        Parameters
        ----------
        kind : {"gains", "roc", "precision_recall", "calibration"}
        ax : matplotlib Axes, default those of a new figure
        variant : str, default `best`
            A variant, or the name of one of `rivals`.

        Returns
        -------
        matplotlib Axes
        """
        from nbmagic.report.plot_data import draw_curve
        from nbmagic.report.plots import plot_canvas

        name = self.summary.resolve_model_name(variant)
        return plot_canvas(draw_curve(self.summary, kind, name), ax)

    def to_html(self, sections: Iterable[str] | None = None) -> str:
        """Return the report as a standalone HTML document.

        Parameters
        ----------
        sections : list of str, default every section
            The sections to include, such as `["summary"]` for only the first page.

        Returns
        -------
        str
        """
        from nbmagic.report import render_standalone

        return render_standalone(self.summary, sections)

    def export(self, path: str | Path, sections: Iterable[str] | None = None) -> Path:
        """Write the report atomically as an HTML file.

        Parameters
        ----------
        path : str or Path
            The parent directory must exist. Only an HTML file can be overwritten.
        sections : list of str, default every section
            The sections to include, such as `["summary"]` for only the first page.

        Returns
        -------
        Path
        """
        from nbmagic.report import export_report

        return export_report(self.summary, path, sections)

    def panel(self) -> Any:
        """Return the widget panel."""
        from nbmagic.notebook.outputs import create_panel

        return create_panel(self._build_panel_source(), self.summary)

    def _require_input_data(self, method_name: str) -> _InputData:
        if self._input_data is None:
            raise NbmagicError(
                f"{method_name}() requires the training data, which an unpickled Comparison does "
                "not store. Call compare() again."
            )
        return self._input_data

    def _build_panel_source(self) -> "PanelSource":
        from nbmagic.notebook.panel.session import PanelSource

        input_data = self._require_input_data("panel")
        return PanelSource(
            input_data.rows,
            self.options,
            partial(summarize_frame, input_data.frame),
            self.cell_flags,
        )

    def _ipython_display_(self) -> None:
        from nbmagic.notebook.outputs import display_result

        has_panel = self.shows_panel and self._input_data is not None
        display_result(self.summary, self._build_panel_source() if has_panel else None, self)

    def _repr_html_(self) -> str:
        """Return inline HTML for hosts other than IPython, such as marimo."""
        from nbmagic.report import render_inline

        return render_inline(self.summary)

    def __reduce__(self) -> tuple[type, tuple[Summary]]:
        return Comparison, (self.summary,)

    def __repr__(self) -> str:
        return repr(self.summary)
