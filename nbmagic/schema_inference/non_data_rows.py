"""Detection of non-data rows: additional header rows, and total rows."""

import re
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.findings import Finding
from nbmagic.parsing.dates import is_date_like
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.values import (
    RawValues,
    UniqueValues,
    canonicalize_value,
    get_raw_values,
    is_missing_value,
    sample_evenly,
)
from nbmagic.preprocessing.encoders import to_numeric_array
from nbmagic.schema_inference.csv_errors import MAX_INSPECTED_COLUMNS, MIN_AGREEMENT

# Qualtrics writes two additional headers. A total may be followed by a mean and a note.
N_EDGE_ROWS = 4
MIN_DATA_ROWS = 10  # With fewer rows, any row may look anomalous.
TOTAL_RELATIVE_TOLERANCE = 1e-3  # Allows for a total of rounded values.

_TOTAL = re.compile(
    r"\W*(grand )?(totals?|sum|all|average|mean|summe|gesamt|totaal|totale)\b.{0,20}"
)


def find_non_data_rows(features: Any, labels: Any) -> tuple[Array, list[Finding]]:
    """Return a mask of the non-data rows, shape (n_rows,), and the findings that report them."""
    is_non_data, findings = np.zeros(len(labels), bool), list[Finding]()
    if len(labels) < MIN_DATA_ROWS + N_EDGE_ROWS or not isinstance(features, pd.DataFrame):
        return is_non_data, findings
    parts = pd.DataFrame(labels).iloc[:, :1], features.iloc[:, :MAX_INSPECTED_COLUMNS]
    columns = [get_raw_values(column) for part in parts for _, column in part.items()]
    n_headers = next(
        (row_index for row_index in range(N_EDGE_ROWS) if not _is_header_row(columns, row_index)),
        N_EDGE_ROWS,
    )
    if n_headers:
        is_non_data[:n_headers] = True
        findings.append(Finding("stray_rows", (), {"n_header_rows": n_headers}))
    if totals := _find_total_rows(columns, features.index, ~is_non_data):
        is_non_data[list(totals)] = True
        parameters = {
            "total_row_indices": list(totals),
            "keywords": list(filter(None, totals.values())),
            "n_rows": len(labels),
        }
        findings.append(Finding("stray_rows", (), parameters))
    return is_non_data, findings


def _is_header_row(columns: list[RawValues], row_index: int) -> bool:
    """Return whether the row has text in numeric and date columns, and new values in categorical
    ones.
    """
    non_missing_columns = []
    for raw_values in columns:
        if not is_missing_value(value := raw_values[row_index]):
            if not isinstance(value, str):
                return False
            non_missing_columns.append(raw_values)
    n_informative = n_above_numbers = n_unseen_categories = 0
    for raw_values in non_missing_columns:
        value, body = raw_values[row_index], raw_values[N_EDGE_ROWS:]
        body_sample = [
            canonicalize_value(body_value)
            for body_value in np.asarray(sample_evenly(body, 100), object)
            if not is_missing_value(body_value)
        ]
        if (
            body_sample
            and np.mean([*map(_is_number_or_date, body_sample[:MIN_DATA_ROWS])]) > MIN_AGREEMENT
        ):
            n_informative += 1
            n_above_numbers += not _is_number_or_date(value)
        elif 0 < len(set(body_sample)) <= len(body_sample) / 4:
            n_informative += 1
            n_unseen_categories += (
                canonicalize_value(value) not in body_sample
                and value not in UniqueValues.from_values(body).values
            )
    n_votes = n_above_numbers + n_unseen_categories
    return n_votes >= (2 if n_above_numbers else 3) and n_votes > MIN_AGREEMENT * n_informative


def _is_number_or_date(value: Any) -> bool:
    return not np.isnan(NumberFormat().parse_value(value)) or is_date_like(value)


def _find_total_rows(
    columns: list[RawValues], index: pd.Index, is_data_row: Array
) -> dict[int, str]:
    """Map the index of each row of sums or means to its keyword, such as "Total", or to ""."""
    edge_indices = np.array([0, *range(len(is_data_row) - N_EDGE_ROWS, len(is_data_row))])
    text_columns = [index, *(raw_values for raw_values in columns if raw_values.dtype.kind in "OU")]
    keywords = {
        int(row_index): keyword_match[0].strip()
        for raw_values in text_columns
        for row_index, value in zip(
            edge_indices, raw_values.take(edge_indices).tolist(), strict=True
        )
        if isinstance(value, str)
        and _TOTAL.fullmatch(value.lower())
        and (keyword_match := re.match(r"\W*(?i:grand )?\w+", value))
        and value not in list(sample_evenly(raw_values[1:-N_EDGE_ROWS], 100))
    }
    numeric_columns = [
        x
        for raw_values in columns
        if (x := _parse_numeric_column(raw_values, bool(keywords))) is not None
    ]
    candidates = set(keywords)
    for column in numeric_columns:
        typical_max = np.fmax.reduce(
            abs(sample_evenly(column[1:-N_EDGE_ROWS], 100).astype(np.float64))
        )
        magnitudes = abs(column[edge_indices].astype(np.float64))
        candidates.update(edge_indices[magnitudes / (MIN_DATA_ROWS / 2) > typical_max].tolist())
    is_data_row, totals = is_data_row.copy(), {}
    is_data_row[list(candidates)] = False
    for row_index in sorted(candidates):
        n_sums = sum(
            _is_aggregate(float(column[row_index]), column[is_data_row], row_index in keywords)
            for column in numeric_columns
        )
        if n_sums >= (1 if row_index in keywords else 2):
            totals[row_index] = keywords.get(row_index, "")
    return totals


def _parse_numeric_column(raw_values: RawValues, parse_text: bool) -> Array | None:
    if (numbers := to_numeric_array(raw_values)) is not None or not parse_text:
        return numbers
    unique_values = UniqueValues.from_values(raw_values)
    return unique_values.broadcast_to_rows(
        NumberFormat.from_values(sample_evenly(unique_values.values)).parse_values(
            unique_values.values
        ),
        np.nan,
    )


def _is_aggregate(value: float, data_values: Array, allow_mean: bool) -> bool:
    """Return whether `value` is the sum of `data_values`, or their mean if `allow_mean`."""
    data_values = data_values[np.isfinite(data_values)].astype(np.float64)
    if np.count_nonzero(data_values) < 3 or data_values.min() == data_values.max() == value:
        return False
    with np.errstate(over="ignore"):
        aggregates = [data_values.sum(), data_values.mean()][: 1 + allow_mean]
    return any(
        abs(value - aggregate) <= TOTAL_RELATIVE_TOLERANCE * abs(aggregate) < np.inf
        for aggregate in aggregates
    )
