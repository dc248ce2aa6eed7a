"""The methods of `Model` with a `variant` parameter, which `Comparison` inherits."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from nbmagic.api.evaluation import Evaluation
from nbmagic.api.model import Model
from nbmagic.summary.summary import Summary

Method = TypeVar("Method", bound=Callable[..., Any])
VARIANT_PARAMETER_DOC = "variant : str, default `best`\n    The variant to use."


def copy_model_docstring(model_method: Callable[..., Any]) -> Callable[[Method], Method]:
    """Return a decorator that copies the docstring of `model_method`, and adds `variant`."""
    before, separator, returns = (inspect.getdoc(model_method) or "").partition("\n\nReturns\n")
    if "\nParameters\n" not in before:
        before += "\n\nParameters\n----------"

    def set_docstring(method: Method) -> Method:
        method.__doc__ = f"{before}\n{VARIANT_PARAMETER_DOC}{separator}{returns}"
        return method

    return set_docstring


class VariantMethodsMixin:
    """Delegates each method to the `Model` of one variant of `summary`."""

    summary: Summary

    @copy_model_docstring(Model.predict)
    def predict(
        self,
        rows: Any,
        variant: str | None = None,
        min_accuracy: float | None = None,
        *,
        check: bool = True,
    ) -> pd.Series:
        return self._get_model(variant).predict(rows, min_accuracy, check=check)

    @copy_model_docstring(Model.predict_proba)
    def predict_proba(
        self, rows: Any, variant: str | None = None, *, check: bool = True
    ) -> pd.DataFrame:
        return self._get_model(variant).predict_proba(rows, check=check)

    @copy_model_docstring(Model.predict_top_k)
    def predict_top_k(
        self,
        rows: Any,
        k: int = 2,
        reasons: int = 3,
        variant: str | None = None,
        *,
        check: bool = True,
    ) -> pd.DataFrame:
        return self._get_model(variant).predict_top_k(rows, k, reasons, check=check)

    @copy_model_docstring(Model.predict_interval)
    def predict_interval(
        self, rows: Any, coverage: float = 0.9, variant: str | None = None, *, check: bool = True
    ) -> pd.DataFrame:
        return self._get_model(variant).predict_interval(rows, coverage, check=check)

    @copy_model_docstring(Model.explain)
    def explain(self, rows: Any, variant: str | None = None) -> pd.DataFrame:
        return self._get_model(variant).explain(rows)

    @copy_model_docstring(Model.terms)
    def terms(self, variant: str | None = None) -> pd.DataFrame:
        return self._get_model(variant).terms()

    @copy_model_docstring(Model.edit_terms)
    def edit_terms(
        self, edited_terms: pd.DataFrame, reason: str, variant: str | None = None
    ) -> Model:
        return self._get_model(variant).edit_terms(edited_terms, reason)

    @copy_model_docstring(Model.build_scorecard)
    def build_scorecard(
        self,
        base_points: float = 600,
        base_odds: float = 50,
        pdo: float = 20,
        variant: str | None = None,
    ) -> pd.DataFrame:
        return self._get_model(variant).build_scorecard(base_points, base_odds, pdo)

    @copy_model_docstring(Model.predict_points)
    def predict_points(
        self,
        rows: Any,
        base_points: float = 600,
        base_odds: float = 50,
        pdo: float = 20,
        variant: str | None = None,
        *,
        check: bool = True,
    ) -> pd.Series:
        model = self._get_model(variant)
        return model.predict_points(rows, base_points, base_odds, pdo, check=check)

    @copy_model_docstring(Model.rank)
    def rank(
        self,
        rows: Any,
        top: int | None = None,
        reasons: int = 3,
        variant: str | None = None,
        *,
        check: bool = True,
    ) -> pd.DataFrame:
        return self._get_model(variant).rank(rows, top, reasons, check=check)

    @copy_model_docstring(Model.likelihoods)
    def likelihoods(self, variant: str | None = None) -> pd.DataFrame:
        return self._get_model(variant).likelihoods()

    @copy_model_docstring(Model.check)
    def check(self, rows: Any, variant: str | None = None) -> pd.DataFrame:
        return self._get_model(variant).check(rows)

    @copy_model_docstring(Model.evaluate)
    def evaluate(
        self, rows: Any, variant: str | None = None, *, target: Any = None, reference: Any = None
    ) -> Evaluation:
        return self._get_model(variant).evaluate(rows, target, reference=reference)

    @copy_model_docstring(Model.plot_column)
    def plot_column(self, column: Any, ax: Any = None, variant: str | None = None) -> Any:
        return Model(self.summary.get_model(variant)).plot_column(column, ax)

    @copy_model_docstring(Model.to_sql)
    def to_sql(
        self,
        table: Any,
        dialect: str = "duckdb",
        variant: str | None = None,
        *,
        prefix: str = "",
        coverage: float | None = None,
        include_personal: bool = False,
    ) -> str:
        return Model(self.summary.get_deployable_model(variant)).to_sql(
            table, dialect, prefix=prefix, coverage=coverage, include_personal=include_personal
        )

    @copy_model_docstring(Model.save)
    def save(
        self, path: str | Path, variant: str | None = None, *, include_personal: bool = False
    ) -> Path:
        return Model(self.summary.get_deployable_model(variant)).save(
            path, include_personal=include_personal
        )

    def _get_model(self, variant: str | None) -> Model:
        return Model(self.summary.get_model(variant).pruned)
