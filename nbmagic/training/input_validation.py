"""Validation and conversion of the inputs of `compare` and `MixedNB.fit` to a `Dataset`."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.model.dask_prediction import is_dask
from nbmagic.options import COLUMN_LIST_OPTIONS, VARIANTS, Options
from nbmagic.parsing.values import to_object_array
from nbmagic.preprocessing.frames import require_columns, to_pandas_frame
from nbmagic.preprocessing.roles import ColumnRoles, add_index_columns, find_label_columns
from nbmagic.schema_inference.csv_errors import find_csv_warnings, validate_csv_parsing
from nbmagic.schema_inference.task import infer_task
from nbmagic.training.dataset import Dataset

DASK_HEAD_ROWS = 500  # sufficient to detect CSV parsing errors


def load_compare_inputs(
    frame: Any, target: Any, options: Options
) -> tuple[pd.DataFrame, list[Hashable], Dataset]:
    """Return the in-memory rows (a sample for large Dask input), target columns and dataset."""
    head = get_preview_rows(frame)
    target_columns = resolve_target_columns(head, target)
    roles = ColumnRoles(
        {name: name for name in target_columns}, options.sample_weight, options.groups_column
    )
    _validate_roles(head, roles, options)
    if options.time_column is not None:
        require_columns(add_index_columns(head), [options.time])
        if options.time in target_columns:
            raise NbmagicError(
                f"time must not be the target column; got {quote_names([options.time])}."
            )
    rows, dataset = _build_dataset(frame if is_dask(frame) else head, roles, VARIANTS, options)
    if target_columns[0] in options.keep and not dataset.options.is_regression:
        raise NbmagicError(
            f"{quote_names(target_columns)} is the target, so it cannot be a feature. Remove it "
            "from keep."
        )
    return rows, target_columns, dataset


def load_fit_inputs(
    X: Any, y: Any, weights: Any, groups: Any, variant: str, options: Options
) -> tuple[Any, Dataset]:
    """Return the feature columns and the dataset for `MixedNB.fit`.

    Each of `y`, `weights` and `groups` is an array or a column name.
    """
    role_values = {"labels": y, "weights": weights, "groups": groups}
    rows = get_preview_rows(X) if is_frame(X) else coerce_features(X)
    role_columns = {
        role: x for role, x in role_values.items() if isinstance(x, str) and is_frame(X)
    }
    if is_frame(X):
        validate_csv_parsing(rows, role_columns.get("labels"))
        require_columns(rows, role_columns.values())
    if is_dask(X):
        from nbmagic.training.dask.partitions import assemble_frame

        frame, roles = assemble_frame(X, y, weights, groups)
        rows, dataset = _build_dataset(frame, roles, [variant], options)
        return rows[[name for name in X.columns if name not in roles.names]], dataset
    if y is None:
        raise NbmagicError("MixedNB requires y to be passed, but the target y is None.")
    role_values |= {role: rows[name] for role, name in role_columns.items()}
    labels = role_values["labels"] = coerce_labels(role_values["labels"])
    if rows.shape[0] != len(labels):
        raise NbmagicError(f"X has {rows.shape[0]:,} rows, but y has {len(labels):,}.")
    # In fit(frame, frame["y"]), the target column must be excluded from the features.
    target = {name: name for name in find_label_columns(rows, labels)} if is_frame(X) else {}
    target |= {y: y} if "labels" in role_columns else {}
    roles = ColumnRoles(target, role_columns.get("weights"), role_columns.get("groups"))
    rows, dataset = _build_dataset(rows, roles, [variant], options, role_values)
    return roles.select_features(rows) if roles.names else rows, dataset


def _build_dataset(
    frame: Any,
    roles: ColumnRoles,
    variants: Collection[str],
    options: Options,
    role_values: Any = None,
) -> tuple[Any, Dataset]:
    """Return the rows and the dataset. `role_values` overrides the labels, weights and groups."""
    options = replace(options, ignore=tuple(x for x in options.ignore if x not in roles.names))
    if is_dask(frame):
        from nbmagic.training.dask.loading import load_dask_dataset

        if dask_result := load_dask_dataset(frame, roles, variants, options):
            return dask_result
        frame = frame.compute()
    features = roles.select_features(frame) if roles.names else frame
    role_values = role_values or roles.get_role_values(frame)
    task, task_findings = infer_task(features, role_values["labels"], options)
    dataset = Dataset.from_data(features, options=replace(options, task=task), **role_values)
    if task_findings:
        target = replace(dataset.target, findings=(*task_findings, *dataset.target.findings))
        dataset = replace(dataset, target=target)
    if is_frame(frame) and (findings := find_csv_warnings(frame)):
        schema = replace(dataset.schema, findings=(*findings, *dataset.schema.findings))
        dataset = dataset.replace_schema(schema)
    return frame, dataset


def get_preview_rows(frame: Any) -> pd.DataFrame:
    """Return an in-memory frame as a pandas DataFrame, or the head of a Dask DataFrame."""
    if not is_dask(frame):
        return to_pandas_frame(frame).copy(deep=False)
    if frame.ndim == 2:
        frame = frame.partitions[0].map_partitions(pd.DataFrame.head, DASK_HEAD_ROWS).compute()
    return to_pandas_frame(frame)


def resolve_target_columns(frame: pd.DataFrame, target: Any) -> list[Hashable]:
    """Return the name of the target column, or the names of its indicator columns."""
    if target is None or (hasattr(target, "dtype") and not isinstance(target, Hashable | pd.Index)):
        raise NbmagicError(
            "target must be the name of a column, or a list of 0/1 columns; "
            f"got {type(target).__name__}."
        )
    is_single_column = isinstance(target, Hashable) and (
        not isinstance(target, tuple) or target in frame.columns
    )
    names = [target] if is_single_column else list(target)
    if not names:
        raise NbmagicError("target must name at least one column; got an empty list.")
    validate_csv_parsing(frame, names[0])
    require_columns(frame, names)
    return names


def select_labels(frame: pd.DataFrame, names: list[Hashable]) -> pd.Series | pd.DataFrame:
    return frame[names[0]] if len(names) == 1 else frame[names]


def _validate_roles(frame: pd.DataFrame, roles: ColumnRoles, options: Options) -> None:
    """Raise if a target, weight or group column is absent or also has another role."""
    require_columns(frame, roles.names)
    role_descriptions = dict.fromkeys(roles.labels, "the target")
    for role, name in (("sample_weight", roles.weights), ("groups", roles.groups)):
        if name in roles.labels:
            raise NbmagicError(f"{role} must not be the target column; got {quote_names([name])}.")
        role_descriptions[name] = role
    for option in set(COLUMN_LIST_OPTIONS) - {"ignore"}:
        # Under keep, a numeric target retains its outliers.
        may_list_target = option == "categorical" or (option == "keep" and len(roles.labels) == 1)
        allowed_columns = roles.labels if may_list_target else ()
        for name in (
            set(roles.names).difference(allowed_columns).intersection(getattr(options, option))
        ):
            raise NbmagicError(
                f"{quote_names([name])} is {role_descriptions[name]}, so it cannot be a feature. "
                f"Remove it from {option}."
            )


def is_frame(data: Any) -> bool:
    """Return whether `data` is a frame, by its type: accessing lazy `columns` triggers work."""
    return hasattr(type(data), "columns") or hasattr(type(data), "read_all")


def coerce_features(X: Any) -> Any:
    """Convert `X` to a pandas DataFrame or a CSR matrix."""
    if is_frame(X) or hasattr(X, "to_frame"):  # a Series raises an error that suggests to_frame()
        return to_pandas_frame(X)
    from sklearn.utils.validation import check_array  # slow to import; not needed for frames

    if isinstance(X, list) and any(
        isinstance(value, str) for value in np.array(X[:1], object).flat
    ):
        X = np.array(X, dtype=object)  # otherwise NumPy casts the numbers to strings
    array = check_array(X, dtype=None, ensure_all_finite=False, accept_sparse="csr")
    return array if sparse.issparse(array) else to_pandas_frame(pd.DataFrame(array, copy=False))


def coerce_labels(y: Any) -> pd.Series | pd.DataFrame:
    """Convert `y` to a Series, or to a DataFrame of indicator columns."""
    if is_dask(y):
        raise NbmagicError("y is a Dask collection, and X is not. Call y.compute().")
    if is_frame(y) and not isinstance(y, pd.Series):
        return to_pandas_frame(y)
    if isinstance(y, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(y, copy=False)
    if hasattr(y, "to_frame"):  # a Polars Series
        return to_pandas_frame(y.to_frame()).iloc[:, 0]
    if isinstance(y, list | tuple):
        values = to_object_array(list(y))
        sequences = [value for value in values if isinstance(value, list | tuple | np.ndarray)]
        if not (
            sequences and all(len(x) == len(sequences[0]) and {*x} <= {0, 1} for x in sequences)
        ):
            return pd.Series(values).infer_objects()
    array = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if array.ndim == 2 and array.shape[1] > 1:
        return pd.DataFrame(array)
    from sklearn.utils.validation import column_or_1d

    return pd.Series(column_or_1d(array, warn=True), copy=False)
