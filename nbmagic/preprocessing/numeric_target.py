"""A numeric target: its values, and the quantile bands that stand in for classes."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.values import UniqueValues, to_object_array
from nbmagic.preprocessing.categories import CategoryMapping
from nbmagic.preprocessing.target import Target, flatten_single_column

MAX_BANDS = 10
MIN_BAND_ROWS = 15
EDGE_DIGITS = 3  # Significant digits, relative to the distance between the outer edges.


@dataclass(frozen=True, eq=False, kw_only=True)
class NumericTarget(Target):
    """A regression target.

    `classes` name the quantile bands, and `codes` index them. Naive Bayes, stratified folds and
    the column profiles use the bands; losses and scores use `values`.
    """

    values: Array  # Shape (n_labeled,).
    edges: Array  # Shape (n_bands - 1,); each band is closed on the left.
    number_format: NumberFormat
    sentinels: tuple[float, ...] = ()  # Values such as -999 that parse as missing.

    @classmethod
    def from_numbers(
        cls, name: str, numbers: Array, number_format: NumberFormat
    ) -> "NumericTarget":
        """Build the target of `numbers`, which are NaN in unlabeled rows and not all equal."""
        is_labeled = ~np.isnan(numbers)
        values = numbers[is_labeled]
        edges = _find_band_edges(values)
        return cls(
            name,
            _format_bands(edges),
            edges.searchsorted(values, "right").astype(np.uint8),
            is_labeled,
            False,
            (),
            CategoryMapping({}, {}),
            np.dtype(float),
            values=values,
            edges=edges,
            number_format=number_format,
        )

    @property
    def y_true(self) -> Array:
        return self.values

    def to_codes(self, y_true: Array) -> Array:
        return self.edges.searchsorted(y_true, "right").astype(np.uint8)

    def replace_rows(self, y_true: Array, is_labeled: Array) -> "NumericTarget":
        return replace(self, codes=self.to_codes(y_true), is_labeled=is_labeled, values=y_true)

    def select_rows(self, row_indices: Array) -> "NumericTarget":
        return replace(super().select_rows(row_indices), values=self.values[row_indices])

    def decode(self, codes: Array, index: object = None) -> pd.Series:
        """Return the predicted values `codes` as a Series."""
        return pd.Series(codes, index=index, name=self.name, dtype=float)

    def encode(self, values: pd.Series | pd.DataFrame) -> tuple[Array, Array]:
        """Return the finite numbers among new target values, and the mask of their rows."""
        numbers = parse_numbers(flatten_single_column(values), self.number_format)
        is_labeled = np.isfinite(numbers) & ~np.isin(numbers, self.sentinels)
        return numbers[is_labeled], is_labeled


def parse_numbers(values: pd.Series, number_format: NumberFormat) -> Array:
    """Return `values` as floats, with NaN where a value is missing or unparseable."""
    if values.dtype.kind in "biuf":
        return values.to_numpy(float, na_value=np.nan)
    unique_values = UniqueValues.from_values(values.to_numpy(object))
    numbers = number_format.parse_values(unique_values.values, allow_bounds=False)
    return unique_values.broadcast_to_rows(numbers, np.nan)


def _find_band_edges(values: Array) -> Array:
    """Return rounded quantiles of `values` that leave no band empty."""
    n_bands = int(np.clip(len(values) // MIN_BAND_ROWS, 2, MAX_BANDS))
    ordered = np.sort(values)
    if len(unique_values := np.unique(ordered)) <= MAX_BANDS:
        return unique_values[1:]
    edges = ordered[np.arange(1, n_bands) * len(values) // n_bands]
    # A frequent minimum, such as 0, gets a band of its own.
    edges = np.unique(edges.clip(unique_values[1]))
    n_decimals = EDGE_DIGITS - 1 - int(np.floor(np.log10(edges[-1] - ordered[0])))
    rounded = edges.round(n_decimals)
    edges = np.where((ordered[0] < rounded) & (rounded <= ordered[-1]), rounded, edges)
    return edges[np.unique(ordered.searchsorted(edges), return_index=True)[1]]


def _format_bands(edges: Array) -> Array:
    texts = [f"{edge:,.12g}" for edge in edges]
    inner_bands = (f"{lower} to {upper}" for lower, upper in pairwise(texts))
    return to_object_array([f"< {texts[0]}", *inner_bands, f"≥ {texts[-1]}"])
