"""`MixedNB` and `MixedNBRegressor`: scikit-learn estimators that accept raw DataFrames."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy, deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score

from nbmagic.api.base_estimator import BaseMixedNB
from nbmagic.api.inputs import transform_and_validate
from nbmagic.arrays import Array
from nbmagic.model.dask_prediction import is_dask, map_partitions
from nbmagic.model.fitted_model import FittedModel
from nbmagic.options import (
    ESTIMATOR_OPTIONS,
    Options,
)
from nbmagic.preprocessing.class_order import sort_label_indices
from nbmagic.preprocessing.frames import find_empty_rows
from nbmagic.training.input_validation import (
    coerce_labels,
)

ColumnNames = Sequence[Hashable] | None


class MixedNB(ClassifierMixin, BaseMixedNB):
    """Naive Bayes classifier for raw tables of numeric, categorical, date and text columns.

    Parameters
    ----------
    variant : str, default "column_stacked"
        Any variant of the leaderboard.
    gaussian, bernoulli, multinomial, categorical, text, ignore : list of column names
        Columns whose family is fixed. The others are inferred.
    distributions, alpha, family_weights, max_pairs, max_bins, bins, monotone
        See `nbmagic.compare`.
    language, random_state
        See `nbmagic.compare`.
    balance, positive, threshold, costs, priors, ordered
        See `nbmagic.compare`.
    families : dict, optional
        The `families_` of another fit, to reuse. Unlike the lists above, it keeps the default
        preprocessing of each column, and may name columns that are not in `X`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`. They are sorted even if they
        are `ordered`, as scikit-learn's scorers assume.
    families_ : dict
        Each column's family, or "ignore".
    model_ : nbmagic.Model
        The fitted model, whose methods take and return DataFrames.

    Examples
    --------
    >>> import nbmagic
    >>> phones = nbmagic.datasets.make_phones(500)
    >>> bands = phones.pop("price_range")
    >>> nbmagic.MixedNB().fit(phones, bands).predict_proba(phones.head(2)).shape
    (2, 4)
    """

    def __init__(
        self,
        variant: str = "column_stacked",
        *,
        gaussian: ColumnNames = (),
        bernoulli: ColumnNames = (),
        multinomial: ColumnNames = (),
        categorical: ColumnNames = (),
        text: ColumnNames = (),
        ignore: ColumnNames = (),
        distributions: Mapping[Hashable, str] | None = None,
        alpha: float | str = "auto",
        family_weights: Mapping[str, float] | None = None,
        balance: bool = False,
        positive: Any = None,
        threshold: float | None = None,
        costs: Any = None,
        priors: Mapping[Any, float] | None = None,
        ordered: Sequence[Any] | bool | None = None,
        monotone: Mapping[Any, int] | None = None,
        max_pairs: int | None = None,
        max_bins: int | None = None,
        bins: Mapping[Any, Sequence[Any]] | None = None,
        language: str | None = "english",
        random_state: int | None = 0,
        families: Mapping[Hashable, str] | None = None,
    ) -> None:
        self.variant = variant
        self.gaussian = gaussian
        self.bernoulli = bernoulli
        self.multinomial = multinomial
        self.categorical = categorical
        self.text = text
        self.ignore = ignore
        self.distributions = distributions
        self.alpha = alpha
        self.family_weights = family_weights
        self.balance = balance
        self.positive = positive
        self.threshold = threshold
        self.costs = costs
        self.priors = priors
        self.ordered = ordered
        self.monotone = monotone
        self.max_pairs = max_pairs
        self.max_bins = max_bins
        self.bins = bins
        self.language = language
        self.random_state = random_state
        self.families = families

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on a frame, an array or a sparse matrix of counts.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        y : array, DataFrame or column name
            One label per row; or, for multilabel, lists of labels or 0/1 columns.
        sample_weight, groups : array or column name, optional
            A column that is named is not used as a feature. With a Dask frame, these and `y` are
            names or Dask series.

        Returns
        -------
        MixedNB
        """
        model = self._fit_model(X, y, sample_weight, groups, "classification")
        is_multilabel_array = model.outcome.is_multilabel and not (isinstance(y, str) or is_dask(y))
        if is_multilabel_array and (labels := coerce_labels(y)).ndim == 2 and labels.shape[1] > 1:
            # scikit-learn's metrics match indicator columns by position.
            self._class_order = model.outcome.class_index.get_indexer(labels.columns).tolist()
            self.classes_ = model.outcome.classes[self._class_order]
        return self

    def _set_fitted_attributes(
        self, model: FittedModel, column_names: list[Hashable] | None
    ) -> None:
        classes = model.outcome.classes
        self._class_order = None if model.outcome.is_multilabel else _find_sort_order(classes)
        self.classes_ = classes if self._class_order is None else classes[self._class_order]
        super()._set_fitted_attributes(model, column_names)

    def predict_proba(self, X: Any) -> Array:
        """Predict the probability of each class or label.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix

        Returns
        -------
        ndarray
            Shape (n_rows, n_classes), in the order of `classes_`.
        """
        if is_dask(X):
            # The copy is unaffected by a later fit
            return map_partitions(copy(self).predict_proba, X)
        proba = self._predict_unordered_proba(X)
        return proba if self._class_order is None else proba[:, self._class_order]

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X).clip(np.finfo(float).tiny))

    def predict(self, X: Any) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix

        Returns
        -------
        ndarray
            For multilabel, a list per row, or an indicator matrix if `y` was one.
        """
        if is_dask(X):
            return map_partitions(copy(self).predict, X)
        y_pred = self._predict_encoded(X)
        if not (outcome := self.model_.fitted_model.outcome).is_multilabel:
            return outcome.classes[y_pred]
        if self._class_order is not None:  # y was an indicator matrix
            return y_pred[:, self._class_order].astype(int)
        return outcome.target.decode(y_pred).to_numpy()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, or the mean Jaccard index for a multilabel target.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`, but not column names. Unlabeled rows are excluded.

        Returns
        -------
        float
        """
        y_pred, labels = self._predict_encoded(X), coerce_labels(y)
        outcome = self.model_.fitted_model.outcome
        y_true, is_known_label = outcome.target.encode(labels)
        row_scores = np.zeros(len(is_known_label))
        row_scores[is_known_label] = outcome.score_rows(y_true, y_pred[is_known_label])
        # An unseen label counts as an error
        is_scored = is_known_label | ~find_empty_rows(pd.DataFrame(labels))
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_scored]
        return float(np.average(row_scores[is_scored], weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.poor_score = self.variant == "baseline"
        return tags


class MixedNBRegressor(RegressorMixin, BaseMixedNB):
    """Regressor for raw tables of numeric, categorical, date and text columns.

    Parameters
    ----------
    variant : str, default "column_stacked"
        Any variant of the leaderboard. `column_stacked` is a sum, or a product, of one term per
        column and interaction. The others are naive Bayes over quantile bands of the target.
    gaussian, bernoulli, multinomial, categorical, text, ignore, families
        See `MixedNB`.
    distributions, alpha, family_weights, max_pairs, max_bins, bins, monotone
        See `nbmagic.compare`.
    language, random_state
        See `nbmagic.compare`.

    Attributes
    ----------
    families_ : dict
        Each column's family, or "ignore".
    model_ : nbmagic.Model
        The fitted model, whose methods take and return DataFrames.

    Examples
    --------
    >>> import nbmagic
    >>> phones = nbmagic.datasets.make_phones(500)
    >>> model = nbmagic.MixedNBRegressor().fit(phones, "ram")
    >>> model.predict_interval(phones.head(2)).columns.tolist()
    ['lower', 'upper']
    """

    def __init__(
        self,
        variant: str = "column_stacked",
        *,
        gaussian: ColumnNames = (),
        bernoulli: ColumnNames = (),
        multinomial: ColumnNames = (),
        categorical: ColumnNames = (),
        text: ColumnNames = (),
        ignore: ColumnNames = (),
        distributions: Mapping[Hashable, str] | None = None,
        alpha: float | str = "auto",
        family_weights: Mapping[str, float] | None = None,
        monotone: Mapping[Any, int] | None = None,
        max_pairs: int | None = None,
        max_bins: int | None = None,
        bins: Mapping[Any, Sequence[Any]] | None = None,
        language: str | None = "english",
        random_state: int | None = 0,
        families: Mapping[Hashable, str] | None = None,
    ) -> None:
        self.variant = variant
        self.gaussian = gaussian
        self.bernoulli = bernoulli
        self.multinomial = multinomial
        self.categorical = categorical
        self.text = text
        self.ignore = ignore
        self.distributions = distributions
        self.alpha = alpha
        self.family_weights = family_weights
        self.monotone = monotone
        self.max_pairs = max_pairs
        self.max_bins = max_bins
        self.bins = bins
        self.language = language
        self.random_state = random_state
        self.families = families

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on a frame, an array or a sparse matrix of counts.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        y : array or column name
            Numbers, or amounts as text. Rows where it is missing are dropped.
        sample_weight, groups : array or column name, optional
            See `MixedNB.fit`.

        Returns
        -------
        MixedNBRegressor
        """
        self._fit_model(X, y, sample_weight, groups, "regression")
        return self

    def predict(self, X: Any) -> Array:
        """Predict the expected target of each row.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix

        Returns
        -------
        ndarray
        """
        return map_partitions(copy(self).predict, X) if is_dask(X) else self._predict_encoded(X)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> pd.DataFrame:
        """Predict a range that holds the target with the probability `coverage`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        coverage : float, default 0.9

        Returns
        -------
        DataFrame
            `lower` and `upper`.
        """
        if is_dask(X):
            return map_partitions(partial(copy(self).predict_interval, coverage=coverage), X)
        rows, model = self._validate_rows(X), self.model_.fitted_model
        batch = transform_and_validate(model, rows, raise_if_broken=False)
        return model.predict_interval(batch, coverage, getattr(rows, "index", None))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R².

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`, but not column names. Unlabeled rows are excluded.

        Returns
        -------
        float
        """
        y_pred = self._predict_encoded(X)
        y_true, is_labeled = self.model_.fitted_model.outcome.target.encode(coerce_labels(y))
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_labeled]
        return float(r2_score(y_true, y_pred[is_labeled], sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = self.variant == "baseline"
        return tags


def build_fitted_estimator(model: FittedModel, options: Options) -> BaseMixedNB:
    """Wrap a model fitted by `compare` in an estimator whose clone refits the same model."""
    role_columns = [
        name for name in (options.sample_weight, options.groups_column) if name is not None
    ]
    families = {column.name: column.family for column in model.schema.columns}
    estimator = MixedNBRegressor() if model.outcome.is_regression else MixedNB()
    names = estimator.get_params().keys() & set(ESTIMATOR_OPTIONS)
    parameters = deepcopy({name: getattr(options, name) for name in names})
    parameters["ignore"] = ()  # `families` pins them, so a clone's input may omit them
    estimator.set_params(
        variant=model.variant,
        families=dict.fromkeys(role_columns, "ignore") | families,
        **parameters,
    )
    estimator._set_fitted_attributes(model, list(families))
    estimator.n_features_in_ = len(families)
    return estimator


def _find_sort_order(classes: Array) -> list[int] | None:
    """Return the permutation that sorts `classes`, or None if they are already sorted."""
    order = sort_label_indices(classes.tolist())
    return None if order == sorted(order) else order
