"""`Model` and `load`: the facade over a fitted model, its monitoring and its export."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nbmagic.api import predictors
from nbmagic.api.evaluation import Evaluation, build_evaluation, get_reference_model
from nbmagic.api.inputs import apply_predictor, coerce_rows
from nbmagic.api.refit import refit_model
from nbmagic.export.personal_data import hash_personal_words, reject_personal_columns
from nbmagic.export.scorecard import PointScale, Scorecard
from nbmagic.export.serialization import read_model_file, serialize_model
from nbmagic.files import MODEL_FILE
from nbmagic.model.dask_prediction import compute_sample, is_dask, map_partitions
from nbmagic.model.editing import edit_terms
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.inspection.explanations import list_terms
from nbmagic.model.inspection.likelihoods import build_likelihood_table
from nbmagic.model.inspection.ranking import rank_classes, rank_rows, validate_count
from nbmagic.model.metadata import TrainingRun
from nbmagic.monitoring.performance import evaluate_model
from nbmagic.monitoring.validation import RowValidator
from nbmagic.preprocessing.frames import to_pandas_frame

if TYPE_CHECKING:
    from nbmagic.api.comparison import Comparison


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """One fitted variant, which predicts, explains, monitors new rows, and is saved or exported.

    Methods accept rows as a pandas, Polars or Arrow frame, a dict, a Series or a list of dicts, and
    match columns by name. They are lazy on a Dask DataFrame.

    Examples
    --------
    >>> import nbmagic
    >>> phones = nbmagic.datasets.make_phones(500)
    >>> model = nbmagic.MixedNB("joint").fit(phones, "price_range").model_
    >>> model.terms().columns.tolist()
    ['term', 'value', 'class', 'share', 'contribution', 'lower', 'upper']
    """

    fitted_model: FittedModel

    @property
    def variant(self) -> str:
        """The name of the variant."""
        return self.fitted_model.variant

    @property
    def training_run(self) -> TrainingRun | None:
        """The fit's `options`, `library_version` and training `period`; None for format 1."""
        return self.fitted_model.metadata.training_run

    def predict(
        self, rows: Any, min_accuracy: float | None = None, *, check: bool = True
    ) -> pd.Series:
        """Predict the class, the list of labels, or the numeric target of each row.

        Parameters
        ----------
        rows : DataFrame, dict, Series or list of dicts
        min_accuracy : float, optional
            Predict only the rows whose confidence is high enough to attain this accuracy. The
            other rows get NA, as do texts with far more unknown words than in training.
        check : bool, default True
            Validate the columns: raise for a broken one, and warn for a suspicious one.

        Returns
        -------
        Series
            The original labels, with the index of `rows`.
        """
        threshold = predictors.find_confidence_threshold(self.fitted_model, min_accuracy)
        predictor = partial(predictors.predict_targets, confidence_threshold=threshold)
        return apply_predictor(predictor, self.fitted_model, rows, check=check)

    def predict_proba(self, rows: Any, *, check: bool = True) -> pd.DataFrame:
        """Predict the probability of each class or label.

        Parameters
        ----------
        rows : DataFrame, dict, Series or list of dicts
        check : bool, default True
            Validate the columns: raise for a broken one, and warn for a suspicious one.

        Returns
        -------
        DataFrame
            One column per class, with the index of `rows`.
        """
        predictors.require_classes(self.fitted_model, "predict_proba")
        return apply_predictor(predictors.predict_proba, self.fitted_model, rows, check=check)

    def predict_top_k(
        self, rows: Any, k: int = 2, reasons: int = 3, *, check: bool = True
    ) -> pd.DataFrame:
        """Predict the `k` most probable classes or labels of each row, with reason codes.

        Parameters
        ----------
        rows : DataFrame, dict, Series or list of dicts
        k : int, default 2
        reasons : int, default 3
            The maximum number of reasons for `class_1`, worded as in `rank`.
        check : bool, default True
            Validate the columns: raise for a broken one, and warn for a suspicious one.

        Returns
        -------
        DataFrame
            `class_1`, `probability_1`, `class_2` and so on, then `reason_1` and so on, with the
            index of `rows`. `threshold` and `costs` do not affect the order.
        """
        validate_count("reasons", reasons)
        predictor = partial(rank_classes, k=k, n_reasons=reasons)
        return apply_predictor(predictor, self.fitted_model, rows, check=check)

    def predict_interval(
        self, rows: Any, coverage: float = 0.9, *, check: bool = True
    ) -> pd.DataFrame:
        """Predict a range that holds a numeric target with the probability `coverage`.

        Parameters
        ----------
        rows : DataFrame, dict, Series or list of dicts
        coverage : float, default 0.9
        check : bool, default True
            Validate the columns: raise for a broken one, and warn for a suspicious one.

        Returns
        -------
        DataFrame
            `lower` and `upper`, with the index of `rows`.
        """
        predictor = partial(predictors.predict_interval, coverage=coverage)
        return apply_predictor(predictor, self.fitted_model, rows, check=check)

    def explain(self, rows: Any) -> pd.DataFrame:
        """Return the contribution of each term to the prediction for each row.

        Parameters
        ----------
        rows : DataFrame, dict, Series or list of dicts

        Returns
        -------
        DataFrame
            `row`, `class`, `term`, `value` and `contribution`. For one row and class the
            contributions sum to the log score, whose softmax is `predict_proba`. They sum to the
            log-odds for a multilabel target, and to the probability for averaged and weighted.
        """
        if is_dask(rows):
            return map_partitions(self._explain_as_strings, rows)
        return self.fitted_model.explain(coerce_rows(rows))

    def terms(self) -> pd.DataFrame:
        """Return the contribution of every value of every term to each class.

        Returns
        -------
        DataFrame
            `term`, `value`, `class`, `share` (of the training rows) and `contribution`. A numeric
            line holds the values from `lower` up to, but not including, `upper`; a curve is
            evaluated at `value`. An ensemble lists each family's terms as "family: term", and the
            family's weight under the family's name.
        """
        model = self.fitted_model
        return list_terms(model.tabulated.heads, model.decision_rule)

    def edit_terms(self, edited_terms: pd.DataFrame, reason: str) -> "Model":
        """Return a new model with the contributions in an edited copy of `terms()`.

        Parameters
        ----------
        edited_terms : DataFrame
            `terms()` with some `contribution` changed, or some lines dropped, which sets them to 0.
            An edited curve becomes the step function that its lines describe.
        reason : str
            Why. The model file and the monitoring page record it with the edit.

        Returns
        -------
        Model
            It has no reference scores, because those of the unedited model do not apply.
        """
        return Model(edit_terms(self.fitted_model, edited_terms, reason))

    def build_scorecard(
        self, base_points: float = 600, base_odds: float = 50, pdo: float = 20
    ) -> pd.DataFrame:
        """Return the integer points of each bin, for two classes and a fit with `max_bins`.

        Parameters
        ----------
        base_points : float, default 600
            The total at which the odds against the `positive` class are `base_odds` to 1.
        base_odds : float, default 50
        pdo : float, default 20
            The points that double those odds.

        Returns
        -------
        DataFrame
            `column`, `bin`, `lower`, `upper`, `row_count`, `event_rate`, `woe`, `iv` and `points`.
            A row's total is the points of `(base)` plus those of one bin per column.
        """
        return Scorecard(self.fitted_model, PointScale(base_points, base_odds, pdo)).to_frame()

    def predict_points(
        self,
        rows: Any,
        base_points: float = 600,
        base_odds: float = 50,
        pdo: float = 20,
        *,
        check: bool = True,
    ) -> pd.Series:
        """Return the sum of each row's points on the scorecard.

        Parameters
        ----------
        rows : DataFrame, dict, Series or list of dicts
        base_points, base_odds, pdo : float
            See `build_scorecard`.
        check : bool, default True
            Validate the columns: raise for a broken one, and warn for a suspicious one.

        Returns
        -------
        Series
            Integers, with the index of `rows`. More points mean lower odds of `positive`.
        """
        scorecard = Scorecard(self.fitted_model, PointScale(base_points, base_odds, pdo))
        predictor = partial(predictors.predict_points, scorecard=scorecard)
        return apply_predictor(predictor, self.fitted_model, rows, check=check)

    def rank(
        self, rows: Any, top: int | None = None, reasons: int = 3, *, check: bool = True
    ) -> pd.DataFrame:
        """Sort rows by the probability of the `positive` class, with reason codes.

        Parameters
        ----------
        rows : DataFrame, dict, Series or list of dicts
        top : int, optional
            The number of rows to return.
        reasons : int, default 3
            The maximum number of reasons per row.
        check : bool, default True
            Validate the columns: raise for a broken one, and warn for a suspicious one.

        Returns
        -------
        DataFrame
            `chance`, `reason_1`, `reason_2` and so on, with the index of `rows`. A reason is a
            column that increases the probability, with its value: "Contract is Month-to-month".
        """
        self.fitted_model.outcome.get_ranking_class()  # Raises before the rows are validated.
        validate_count("top", 0 if top is None else top)
        validate_count("reasons", reasons)
        predictor = partial(rank_rows, top=top, n_reasons=reasons)
        ranked = apply_predictor(predictor, self.fitted_model, rows, check=check)
        if not is_dask(rows):
            return ranked
        if top is None:
            return ranked.sort_values("chance", ascending=False)
        return ranked.nlargest(top, "chance")

    def plot_column(self, column: Any, ax: Any = None) -> Any:
        """Plot a column's term: its contribution to the scores, without interactions.

        Parameters
        ----------
        column : column name
            Or the name of a derived feature, such as "joined (weekday)".
        ax : matplotlib Axes, default those of a new figure

        Returns
        -------
        matplotlib Axes
        """
        from nbmagic.report.plot_data import draw_column_term
        from nbmagic.report.plots import plot_canvas

        return plot_canvas(draw_column_term(self.fitted_model, column), ax)

    def likelihoods(self) -> pd.DataFrame:
        """Return the priors and likelihoods of a naive Bayes model.

        Returns
        -------
        DataFrame
            `column`, `value`, `class` and `likelihood`: P(value | class) for categories and words,
            the `mean` and `std` of a normal density, and the priors under the column `(prior)`.
        """
        return build_likelihood_table(self.fitted_model)

    def check(self, rows: Any) -> pd.DataFrame:
        """Compare the distribution of each column in `rows` with the training data.

        Parameters
        ----------
        rows : DataFrame, dict, Series or list of dicts
            A Dask DataFrame is sampled.

        Returns
        -------
        DataFrame
            Per column: the rates `missing`, `unreadable`, `unseen` and `outside` the training
            range; `shift`, the population stability index; and `verdict`: "broken", "shifted"
            for a significant change that moves the predictions, or "ok".
        """
        model, rows = self.fitted_model.compacted, coerce_rows(compute_sample(rows))
        return RowValidator(model, rows, model.transform(rows)).to_frame()

    def evaluate(self, rows: Any, target: Any = None, *, reference: Any = None) -> Evaluation:
        """Score the model on new labeled rows, and compare with its reference scores.

        Parameters
        ----------
        rows : DataFrame
            Must include the labels. A Dask DataFrame is sampled.
        target : column name, or list of the names of 0/1 columns, optional
            The label columns, if their names differ from those in training.
        reference : Model or Comparison, optional
            Another model, to compare with on the same rows by a paired test.

        Returns
        -------
        Evaluation
            With `status`, `scores`, `check`, `to_html()` and `export(path)`.
        """
        frame = to_pandas_frame(coerce_rows(compute_sample(rows)))
        reference_model = None if reference is None else get_reference_model(reference)
        return build_evaluation(
            evaluate_model(self.fitted_model.compacted, frame, target, reference_model)
        )

    def refit(self, rows: Any, target: Any = None, **options: Any) -> "Comparison":
        """Run `compare` on new rows, with the options that the model was fitted with.

        Parameters
        ----------
        rows : DataFrame
            The whole new training table. Columns that the old one lacked are ignored, unless
            `options` has `ignore`, or lists them under `keep` or a family.
        target : column name, or list of the names of 0/1 columns, optional
            The label columns, if their names differ from those in training.
        **options
            Options of `compare` that replace the recorded ones.

        Returns
        -------
        Comparison
        """
        from nbmagic.api.comparison import compare

        return refit_model(compare, self.fitted_model, rows, target, options)

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: str = "duckdb",
        *,
        prefix: str = "",
        coverage: float | None = None,
        include_personal: bool = False,
    ) -> str:
        """Return a SELECT statement that scores a database table.

        Parameters
        ----------
        table : str or list of str
            The table name, such as "customers" or "crm.customers", or its components.
        dialect : str, default "duckdb"
            Or "sqlite", "postgres", "mysql", "bigquery", "snowflake", "spark" or "databricks".
        prefix : str, optional
            A prefix for the output column names, to avoid collisions with existing columns.
        coverage : float, optional
            For regression, also select the bounds `lower` and `upper` of `predict_interval`.
        include_personal : bool, default False
            Allow the query to contain the names in a column of people that the model uses.

        Returns
        -------
        str
            A query for the table's columns, one probability column per class, and `prediction`.
        """
        from nbmagic.export.sql import to_sql  # sqlglot is slow to import

        if not include_personal:
            reject_personal_columns(self.fitted_model.pruned, "to_sql")
        return to_sql(self.fitted_model.pruned, table, dialect, prefix, coverage)

    def save(self, path: str | Path, *, include_personal: bool = False) -> Path:
        """Write the model atomically as a JSON file that `nbmagic.load` reads.

        Parameters
        ----------
        path : str or Path
            The parent directory must exist. Only a model file can be overwritten.
        include_personal : bool, default False
            Allow the file to contain the names in a column of people that the model uses, and
            store the names in free text as written instead of as digests.

        Returns
        -------
        Path
        """
        model = self.fitted_model.pruned
        if not include_personal:
            reject_personal_columns(model, "save")
            model = hash_personal_words(model)
        return MODEL_FILE.write(path, serialize_model(model))

    def _explain_as_strings(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `explain` with string values, since Parquet rejects mixed-type columns."""
        return self.explain(rows).astype({"value": "string"})

    def __repr__(self) -> str:
        target_name = self.fitted_model.outcome.target.name
        return f"<nbmagic.Model: {self.variant}, predicting {target_name!r}>"


def load(path: str | Path) -> Model:
    """Load a model from a file written by `save`.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Model
        It predicts the same probabilities as the model that was saved.

    Examples
    --------
    >>> import nbmagic, pathlib, tempfile
    >>> phones = nbmagic.datasets.make_phones(500)
    >>> model = nbmagic.MixedNB("joint").fit(phones, "price_range").model_
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     nbmagic.load(model.save(pathlib.Path(directory, "phones.json")))
    <nbmagic.Model: joint, predicting 'price_range'>
    """
    return Model(read_model_file(path))
