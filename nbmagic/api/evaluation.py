"""The public result of `Model.evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nbmagic.exceptions import NbmagicError
from nbmagic.files import REPORT_FILE
from nbmagic.model.fitted_model import FittedModel
from nbmagic.monitoring.performance import PerformanceResult

if TYPE_CHECKING:
    from nbmagic.report.monitoring_page import MonitoringPage


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of `Model.evaluate`. It stores no rows, and a notebook displays it as a report.

    Attributes
    ----------
    status : {"stable", "degraded", "no_skill", "inconclusive"}
        "no_skill" if the rows show that the model does not beat the baseline; "degraded" if it is
        worse than its reference scores or is miscalibrated; "stable" if it beats the baseline and
        is neither; "inconclusive" if the rows cannot tell.
    scores : DataFrame
        One row per metric: the reference score `promised` and the current score `now`, each with
        its 95% interval; `guessing`, the score of the leaderboard's baseline on these rows;
        and `verdict`: "holds", or significantly "better" or "worse". The verdict is "unknown" if
        there is no reference score, or the rows are too few or too uniform to decide. With a
        `reference` model, also its score, the paired `difference` (`now - reference`) with its
        interval, and `winner`: "model", "reference", "equivalent" or "inconclusive".
    check : DataFrame
        The result of `Model.check`.
    """

    status: str
    scores: pd.DataFrame
    check: pd.DataFrame
    _page: "MonitoringPage"

    def to_html(self) -> str:
        """Return the one-page report as a standalone HTML document."""
        return self._page.render_standalone()

    def export(self, path: str | Path) -> Path:
        """Write the report atomically.

        Parameters
        ----------
        path : str or Path
            Its directory must exist. An existing file is replaced only if it is HTML.

        Returns
        -------
        Path
        """
        return REPORT_FILE.write(path, self.to_html())

    def _repr_html_(self) -> str:
        return self._page.render_inline()

    def __repr__(self) -> str:
        return f"{self._page.headline}\n{self.scores[['promised', 'now', 'verdict']].round(3)}"


def build_evaluation(result: PerformanceResult) -> Evaluation:
    """Reduce `result` to its tables and view data, so that no rows are retained."""
    # Imported here so that loading a model and predicting do not import Jinja.
    from nbmagic.report.monitoring_page import build_monitoring_page

    return Evaluation(
        result.status, result.scores, result.validator.to_frame(), build_monitoring_page(result)
    )


def get_reference_model(reference: Any) -> FittedModel:
    """Return the model of a `Model`, a fitted estimator, or the `best` of a `Comparison`."""
    if hasattr(reference, "best"):
        return reference.summary.get_model().pruned
    model = getattr(getattr(reference, "model_", reference), "fitted_model", None)
    if not isinstance(model, FittedModel):
        raise NbmagicError(
            "reference must be a Model, such as nbmagic.load(path), a Comparison or a fitted "
            f"estimator; got {type(reference).__name__}."
        )
    return model
