"""What `MixedNB` and `MixedNBRegressor` share: fitting, input validation and pickling."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nbmagic.api.inputs import transform_and_validate
from nbmagic.api.model import Model
from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.export.serialization import deserialize_model, serialize_model
from nbmagic.export.training_run import record_training_run
from nbmagic.model.dask_prediction import is_dask
from nbmagic.model.fitted_model import FittedModel
from nbmagic.options import (
    ESTIMATOR_OPTIONS,
    FAMILIES,
    EstimatorOptions,
)
from nbmagic.parallel import limit_blas_threads
from nbmagic.preprocessing.schema import Schema
from nbmagic.progress import track_progress
from nbmagic.schema_inference.families import replace_family
from nbmagic.training.input_validation import (
    coerce_features,
    is_frame,
    load_fit_inputs,
)
from nbmagic.training.trainer import Trainer
from nbmagic.training.variants import list_families


class BaseMixedNB(BaseEstimator):
    """One variant as a scikit-learn estimator that accepts raw DataFrames."""

    variant: str
    _is_positional = False  # True if fitted on an array, whose columns have no names.

    def explain(self, X: Any) -> pd.DataFrame:
        """Return the contribution of each term to the prediction for each row.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix

        Returns
        -------
        DataFrame
            See `Model.explain`.
        """
        rows = X if is_dask(X) and hasattr(self, "model_") else self._validate_rows(X)
        return self.model_.explain(rows)

    def _fit_model(self, X: Any, y: Any, sample_weight: Any, groups: Any, task: str) -> FittedModel:
        """Fit the variant, set the fitted attributes and return the model."""
        names = (*ESTIMATOR_OPTIONS, "variant", "families")
        parameters = {name: getattr(self, name) for name in names if hasattr(self, name)}
        options = EstimatorOptions(task=task, **parameters)
        with limit_blas_threads():
            rows, dataset = load_fit_inputs(X, y, sample_weight, groups, self.variant, options)
            if sparse.issparse(rows) and self.variant in ("bernoulli", "text"):
                (counts,) = dataset.schema.columns
                dataset = dataset.replace_schema(Schema((replace_family(counts, self.variant),)))
            if is_frame(X):
                dataset.require_usable_column("its family, as in categorical=[...]")
            if self.variant in FAMILIES and self.variant not in list_families(dataset.batch.layout):
                raise NbmagicError(
                    f"variant={self.variant!r} requires a column of that family, and X has none. "
                    f"Declare its columns with {self.variant}=[...], or choose another variant."
                )
            with track_progress(1 + dataset.n_heads, "Fitting") as advance:
                trainer = Trainer(dataset, dataset.build_training_set([self.variant]))
                advance()
                model = trainer.fit_model(self.variant, advance)
                attach = (
                    trainer.attach_error_model
                    if options.is_regression
                    else trainer.attach_risk_coverage
                )
                model = attach(model)
        weight_column, group_column = (
            value if isinstance(value, str) else None for value in (sample_weight, groups)
        )
        target = y if isinstance(y, str) else model.outcome.default_target
        columns = [column.name for column in model.schema.columns]
        compare_options = _to_compare_options(options, sample_weight=sample_weight, groups=groups)
        metadata = replace(
            model.metadata,
            weight_column=weight_column,
            group_column=group_column,
            training_run=record_training_run(compare_options, target, columns),
        )
        model = replace(model, metadata=metadata)
        # Attributes are set last, so that an interrupted fit leaves the estimator unchanged.
        self._set_fitted_attributes(model, None if sparse.issparse(rows) else rows.columns.tolist())
        self.n_features_in_, self._is_positional = rows.shape[1], not is_frame(X)
        return model

    def _set_fitted_attributes(
        self, model: FittedModel, column_names: list[Hashable] | None
    ) -> None:
        self.model_, self._column_names = Model(model.pruned), column_names
        self.families_ = {column.name: column.family for column in model.schema.columns}
        if column_names is not None and all(isinstance(name, str) for name in column_names):
            self.feature_names_in_ = np.array(column_names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _predict_unordered_proba(self, X: Any) -> Array:
        """Return probabilities in the model's class order, which can differ from `classes_`."""
        rows, model = self._validate_rows(X), self.model_.fitted_model
        return model.predict_batch_proba(transform_and_validate(model, rows, raise_if_broken=False))

    def _predict_encoded(self, X: Any) -> Array:
        proba = self._predict_unordered_proba(X)
        return self.model_.fitted_model.decision_rule.predict(proba)

    def _validate_rows(self, X: Any) -> Any:
        """Validate `X`, and return it with the column names seen in `fit`."""
        if not hasattr(self, "model_"):
            check_is_fitted(self, "model_")
        rows = coerce_features(X)
        if is_frame(X) and not self._is_positional:
            return rows
        if rows.shape[1] != self.n_features_in_:
            raise NbmagicError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if self._column_names is None:
            return rows
        dense = pd.DataFrame(rows.toarray()) if sparse.issparse(rows) else rows
        return dense.set_axis(pd.Index(self._column_names, tupleize_cols=False), axis=1)

    def __getstate__(self) -> dict[str, Any]:
        """Serialize `model_` as JSON text, so that skops must trust only this class."""
        state = super().__getstate__()
        state = {name: x.tolist() if isinstance(x, pd.Index) else x for name, x in state.items()}
        if "model_" in state:
            with suppress(NbmagicError):  # pickle supports label types that the model file does not
                state["model_"] = serialize_model(self.model_.fitted_model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("model_"), str):
            state = state | {"model_": Model(deserialize_model(state["model_"]))}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


def _to_compare_options(options: EstimatorOptions, **roles: Any) -> dict[str, Any]:
    """Return the equivalent options of `compare`. Each of `roles` is a column, an array or None."""
    values = options.get_non_defaults()
    del values["variant"], values["families"]
    if options.families:
        families = options.get_declared_families() | dict(options.families)
        for family in (*FAMILIES, "ignore"):
            values.pop(family, None)
            if columns := [name for name in families if families[name] == family]:
                values[family] = columns
    # An array describes individual rows, so it is replaced by a value that no file stores.
    return values | {
        name: role if isinstance(role, str) else ...
        for name, role in roles.items()
        if role is not None
    }
