"""The encoded target: the classes as the user's original labels, and each labeled row's code."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.findings import Finding
from nbmagic.parsing.values import (
    UniqueValues,
    get_code_dtype,
    get_raw_values,
    sample_evenly,
    to_object_array,
)
from nbmagic.preprocessing import multilabel
from nbmagic.preprocessing.categories import (
    MISSING,
    UNSEEN,
    CategoryMapping,
)
from nbmagic.preprocessing.frames import require_columns

# Larger consecutive integer labels are factorized like any other values.
MAX_INTEGER_LABEL_OFFSET = 20_000

EncodedRows = tuple[Array, Array, int]  # (codes, is_labeled, number of non-missing rows).


@dataclass(frozen=True, eq=False)
class Target:
    """The classes and the encoded labels of a target.

    `is_labeled` has shape (n_rows,). `codes` holds class indices of shape (n_labeled,), or for a
    multilabel target an indicator matrix of shape (n_labeled, n_labels).
    """

    name: str
    classes: Array
    codes: Array
    is_labeled: Array
    is_multilabel: bool
    findings: tuple[Finding, ...]
    mapping: CategoryMapping
    dtype: Any = object
    separator: str | None = None
    # Indicator columns that contain no explicit false.
    blank_as_false_columns: tuple[Hashable, ...] = ()
    requires_label: bool = False  # If true, a row with none of the labels is dropped.
    # Strings, such as "?", that were parsed as a missing label.
    missing_tokens: tuple[str, ...] = ()

    @property
    def y_true(self) -> Array:
        """The values that predictions are scored against."""
        return self.codes

    def to_codes(self, y_true: Array) -> Array:
        """Return the class codes of `y_true`, as returned by `encode`."""
        return y_true

    def replace_rows(self, y_true: Array, is_labeled: Array) -> Self:
        """Return the same encoding for other rows, given the result of `encode`."""
        return replace(self, codes=y_true, is_labeled=is_labeled)

    def select_rows(self, row_indices: Array) -> Self:
        """Return the target of the labeled rows at `row_indices`."""
        is_labeled = np.ones(len(row_indices), bool)
        return replace(self, codes=self.codes[row_indices], is_labeled=is_labeled)

    def drop_rows(self) -> Self:
        return self.select_rows(np.empty(0, np.intp))

    def decode(self, codes: Array, index: Any = None) -> pd.Series:
        """Convert codes to the original labels; for a multilabel target, to one list per row."""
        if self.is_multilabel:
            classes = self.classes.tolist()
            raw_values = to_object_array(
                [list(compress(classes, row)) for row in np.asarray(codes).tolist()]
            )
        else:
            raw_values = pd.Series(self.classes, dtype=self.dtype).array.take(
                np.asarray(codes, np.intp)
            )
        return pd.Series(raw_values, index=index, name=self.name, dtype=self.dtype)

    def encode(self, values: pd.Series | pd.DataFrame) -> tuple[Array, Array]:
        """Return `codes` and `is_labeled` for new labels. An unseen label counts as missing."""
        values = flatten_single_column(values)
        if isinstance(values, pd.DataFrame):
            require_columns(values, self.classes.tolist())
            return self.encode_indicators(
                multilabel.to_indicator_matrix(values, self.classes.tolist())
            )[:2]
        unique_values = factorize_labels(values)
        if self.is_multilabel:
            label_lists = [
                multilabel.parse_labels(raw_value, self.separator)
                for raw_value in unique_values.values
            ]
            return self.encode_lists(unique_values, label_lists)[:2]
        return self.encode_classes(unique_values, self.mapping.get_codes(unique_values.values))

    def encode_classes(self, unique_values: UniqueValues, codes: Array) -> tuple[Array, Array]:
        """Return the row codes and `is_labeled`, given the code of each unique value."""
        unlabeled_code = len(self.classes)
        row_codes = unique_values.broadcast_to_rows(
            np.where(codes < 0, unlabeled_code, codes).astype(get_code_dtype(unlabeled_code + 1)),
            unlabeled_code,
        )
        is_labeled = row_codes != unlabeled_code
        row_codes = row_codes if is_labeled.all() else row_codes[is_labeled]
        return row_codes.astype(get_code_dtype(unlabeled_code), copy=False), is_labeled

    def encode_lists(self, unique_values: UniqueValues, label_lists: list[Any]) -> EncodedRows:
        """Encode a multilabel column, given the labels of each unique value."""
        items = UniqueValues.from_values(
            to_object_array([item for row_labels in label_lists for item in row_labels or ()])
        )
        codes = items.broadcast_to_rows(self.mapping.get_codes(items.values), MISSING)
        list_indices = np.repeat(
            np.arange(len(label_lists)), [len(row_labels or ()) for row_labels in label_lists]
        )
        indicators = np.zeros((len(label_lists), len(self.classes)), bool)
        indicators[list_indices[codes >= 0], codes[codes >= 0]] = True
        is_present = np.array([row_labels is not None for row_labels in label_lists], dtype=bool)
        allows_no_labels = is_present & (not self.requires_label)
        allows_no_labels[list_indices[codes == UNSEEN]] = False
        is_labeled = unique_values.broadcast_to_rows(
            indicators.any(axis=1) | allows_no_labels, False
        )
        return (
            indicators[unique_values.inverse[is_labeled]],
            is_labeled,
            unique_values.count_rows()[is_present].sum(),
        )

    def encode_indicators(self, indicators: Array) -> EncodedRows:
        """Encode `INDICATOR_*` codes of shape (n_rows, n_labels)."""
        is_blank_missing = [
            name not in self.blank_as_false_columns for name in self.classes.tolist()
        ]
        is_present = ~(indicators[:, is_blank_missing] == multilabel.INDICATOR_MISSING).any(axis=1)
        is_true = indicators == multilabel.INDICATOR_TRUE
        is_labeled = is_present & is_true.any(axis=1) if self.requires_label else is_present
        return np.ascontiguousarray(is_true[is_labeled]), is_labeled, is_present.sum()


def flatten_single_column(values: Any) -> pd.Series | pd.DataFrame:
    return values.iloc[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


def factorize_labels(column: pd.Series) -> UniqueValues:
    values = get_raw_values(column)
    if isinstance(values, np.ndarray) and values.dtype.kind in "bif" and len(values):
        # Consecutive integer labels are their own indices, which avoids hashing every row.
        sampled_values = np.unique(sample_evenly(values))
        low, high = float(values.min()), float(values.max())
        if (
            high - low == len(sampled_values) - 1
            and abs(low) < MAX_INTEGER_LABEL_OFFSET
            and (sampled_values % 1 == 0).all()
        ):
            inverse = values.astype(np.intp, copy=False)
            if values.dtype.kind != "f" or (inverse == values).all():
                return UniqueValues(
                    sampled_values.astype(object), inverse - int(low) if low else inverse
                )
    return UniqueValues.from_values(values)
