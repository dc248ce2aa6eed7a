"""Conversion, validation and encoding of the rows that a fitted model is applied to."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from nbmagic.model.dask_prediction import is_dask, map_partitions, validate_lazily
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel
from nbmagic.monitoring.validation import RowValidator
from nbmagic.parsing.values import to_object_array
from nbmagic.preprocessing.frames import build_frame_from_objects, to_pandas_frame

# Maps a model, the encoded rows, and the DataFrame or sparse matrix that they encode, to a result.
Predictor = Callable[[FittedModel, FeatureBatch, Any], Any]


def apply_predictor(predictor: Predictor, model: FittedModel, rows: Any, *, check: bool) -> Any:
    """Encode `rows` and call `predictor`; for a Dask frame, lazily on each partition."""
    if is_dask(rows):
        if check:  # The frame is validated as a whole, not by partition.
            rows = validate_lazily(partial(transform_and_validate, model), rows)
        return map_partitions(partial(apply_predictor, predictor, model, check=False), rows)
    rows = coerce_rows(rows)
    if check:
        return predictor(model, transform_and_validate(model, rows, raise_if_broken=True), rows)
    return predictor(model, model.transform(rows), rows)


def transform_and_validate(model: FittedModel, rows: Any, *, raise_if_broken: bool) -> FeatureBatch:
    """Encode `rows`, and warn about data quality issues or raise for a broken column."""
    batch = model.transform(rows)
    RowValidator(model, rows, batch).validate(raise_if_broken=raise_if_broken)
    return batch


def coerce_rows(rows: Any) -> Any:
    """Convert a Series, a dict or a list of dicts to a DataFrame; sparse matrices pass through."""
    if isinstance(rows, pd.Series):
        return rows.to_frame().T
    if isinstance(rows, dict):
        if all(map(pd.api.types.is_list_like, rows.values())):
            return build_frame_from_objects(rows)
        # dtype=object disables type inference
        names = pd.Index(to_object_array([*rows]), object, tupleize_cols=False)
        return pd.DataFrame(to_object_array([*rows.values()])[None], columns=names, dtype=object)
    if isinstance(rows, list):
        return build_frame_from_objects(rows)
    return rows if hasattr(rows, "tocsr") else to_pandas_frame(rows)
