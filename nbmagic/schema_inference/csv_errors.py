"""Detection of wrong `read_csv` arguments, with the arguments that correct them."""

import math
import re
from collections import Counter
from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.findings import Finding
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.values import MISSING_TOKENS, canonicalize_value, normalize_value
from nbmagic.preprocessing.frames import SEPARATOR_NAMES

# A parsing error is visible in the first rows and columns.
MAX_INSPECTED_ROWS, MAX_INSPECTED_COLUMNS = 30, 60
MAX_TITLE_ROWS = MAX_INSPECTED_ROWS // 2
MAX_HEADER_SEARCH_ROWS = 500  # Rows searched for a category that was parsed as a column name.
# Fraction of lines or columns. Some always have missing values or quoted separators.
MIN_AGREEMENT = 0.7
MAX_HEADER_LENGTH = 60  # In characters. A longer header is a sentence.

_UNNAMED = re.compile(r"Unnamed: \d+|_duplicated_\d+|")
_SEP_DIRECTIVE = re.compile(r"\W*sep=(.?)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"(?<![\d,])\d+,\d+(?![\d,])")
_DUPLICATE_SUFFIX = re.compile(r"\.\d+$")  # The suffix with which pandas deduplicates column names.
_ALPHANUMERIC_RUN = re.compile(r"[^\W_]+")
_QUOTED = re.compile(r'"[^"]*"')


def validate_csv_parsing(frame: pd.DataFrame, target: Any = None) -> None:
    """Raise `NbmagicError` if `frame` appears to come from `read_csv` with wrong arguments."""
    names = frame.columns.tolist()
    if frame.empty:
        return
    targets = target if isinstance(target, list) else [] if target is None else [target]
    has_target = any(
        isinstance(target_name, Hashable) and target_name in names for target_name in targets
    )
    _reject_repeated_header(frame)
    diagnosis = _detect_shifted_columns(frame) if names[-1] in targets else None
    # A header that contains the target has the right separator, but may still be a data row.
    if has_target:
        diagnosis = diagnosis or _detect_missing_header(frame, targets)
    else:
        rows = _get_first_rows(frame)
        diagnosis = (
            _detect_sep_directive(names)
            or _detect_wrong_separator(names, rows)
            or _detect_title_row(names, rows, targets)
            or _detect_missing_header(frame, targets)
        )
    if diagnosis:
        cause, arguments = diagnosis
        raise NbmagicError(f"{cause}. Read the file again with pd.read_csv(..., {arguments}).")


CsvDiagnosis = tuple[str, str] | None


def _get_first_rows(frame: pd.DataFrame) -> list[list[Any]]:
    """Return the first rows, including the index, where pandas stores fields without a header."""
    head = frame.iloc[:MAX_INSPECTED_ROWS, :MAX_INSPECTED_COLUMNS]
    rows = head.to_numpy(dtype=object).tolist()
    if head.index.dtype.kind != "O" or any(name is not None for name in head.index.names):
        return rows
    keys = (key if isinstance(key, tuple) else (key,) for key in head.index)
    return [[*key, *row] for key, row in zip(keys, rows, strict=True)]


def _detect_sep_directive(names: list[Any]) -> CsvDiagnosis:
    """Return the cause and `read_csv` arguments if the header is an Excel "sep=" line."""
    directive = _SEP_DIRECTIVE.match(str(names[0]))
    if not directive:
        return None
    cause = "The file's first line is a 'sep=' directive for Excel, and it was parsed as the header"
    return cause, f"sep={directive[1] or ','!r}, skiprows=1"


def _detect_wrong_separator(names: list[Any], rows: list[list[Any]]) -> CsvDiagnosis:
    """Return the cause and `read_csv` arguments if the file has another separator."""
    header = ",".join(map(str, names))
    if len(names) > 1 and all(header.count(x) < len(names) for x in SEPARATOR_NAMES):
        return None  # Formatting the rows of a wide table is slow.
    lines = [
        ",".join(str(value) for value in row if canonicalize_value(value) is not None)
        for row in rows
    ]
    lines = [_QUOTED.sub("", line) for line in lines]
    for separator, separator_name in SEPARATOR_NAMES.items():
        if separator == "," and len(rows[0]) > 1:
            continue
        counts = [line.count(separator) for line in lines]
        modal_count, n_agreeing = Counter(counts).most_common(1)[0]
        header_count = header.count(separator)
        matches_header = sum(count >= header_count for count in counts) >= MIN_AGREEMENT * len(
            lines
        )
        arguments = f"sep={separator!r}"
        if separator != "," and any(map(_DECIMAL_COMMA.search, lines)):
            arguments += ", decimal=','"
        cause = (
            f"The file's columns are separated by {separator_name}, "
            "but it was read with another separator"
        )
        if separator == ",":
            cause += ", or each line is wrapped in quotes (then add quoting=3)"
        fields = header.split(separator)
        is_title = sum(not field.strip() for field in fields) >= max(2, len(fields) / 2)
        if header_count >= len(names) and matches_header and not is_title:
            return cause, arguments
        if len(names) == 1 and modal_count > 1 and n_agreeing >= MIN_AGREEMENT * len(lines):
            header_indices = (
                line_index
                for line_index, line in enumerate(lines)
                if counts[line_index] == modal_count and _is_header(line.split(separator))
            )
            row_index = next(header_indices, MAX_TITLE_ROWS)
            if row_index < MAX_TITLE_ROWS and (is_title or _has_digits(lines[row_index + 1 :])):
                return (
                    f"{cause}, and a title was parsed as its header",
                    f"{arguments}, {_format_header_argument(row_index)}",
                )
    n_fields = len(header.split())
    has_equal_field_counts = all(len(line.split()) == n_fields for line in lines)
    if (
        len(names) == 1
        and len(rows[0]) == 1
        and n_fields > 2
        and has_equal_field_counts
        and _has_digits(lines)
    ):
        return "The file's columns are separated by spaces, and were read as one", r"sep=r'\s+'"
    return None


def _detect_title_row(names: list[Any], rows: list[list[Any]], targets: list[Any]) -> CsvDiagnosis:
    """Return the cause and `read_csv` arguments if the real header is among the first rows."""
    n_in_index = len(rows[0]) - len(names[:MAX_INSPECTED_COLUMNS])
    headers = [""] * n_in_index + [str(name) for name in names[:MAX_INSPECTED_COLUMNS]]
    columns = [
        [canonicalize_value(value) for value in column] for column in zip(*rows, strict=True)
    ]
    # Skip empty columns, which are uninformative, and a saved index, which never has a name.
    informative_columns = [
        (header, column)
        for header, column in zip(headers, columns, strict=True)
        if header != "Unnamed: 0" and any(value is not None for value in column)
    ]
    n_unnamed = sum(bool(_UNNAMED.fullmatch(header)) for header, _ in informative_columns)
    for row_index in range(min(len(rows), MAX_TITLE_ROWS)):
        values = [column[row_index] for _, column in informative_columns]
        values_below = [column[row_index + 1 :] for _, column in informative_columns]
        if values and values[0] is None:
            values, values_below = values[1:], values_below[1:]
        if not _is_header(values) or any(map(list.__contains__, values_below, values)):
            continue
        is_header_suspect = (
            n_unnamed > n_in_index or n_in_index > 1 or any(map(_is_mostly_numeric, values_below))
        )
        if any(value in targets for value in values) or (
            n_unnamed >= len(informative_columns) / 2 and is_header_suspect
        ):
            if all(isinstance(name, int) for name in names):
                return "The file's header was read as a row of data", f"header={row_index}"
            return "A title above the table was parsed as its header", _format_header_argument(
                row_index
            )
    return None


def _detect_missing_header(frame: pd.DataFrame, targets: list[Any]) -> CsvDiagnosis:
    """Return the cause and `read_csv` arguments if most column names resemble their values."""
    head = frame.iloc[:MAX_HEADER_SEARCH_ROWS, :MAX_INSPECTED_COLUMNS]
    names = head.columns.tolist()
    if not targets or len(names) < 2 or not all(isinstance(name, str) for name in names):
        return None
    # If so, there is an error in any case.
    is_target_absent = targets[0] not in frame.columns.tolist()
    if not (
        is_target_absent
        or _is_like_column_values(targets[0], frame[targets[0]].head(len(head)), is_target_absent)
    ):
        return None
    data_like_names = [
        name
        for name, column in head.items()
        if _is_like_column_values(str(name), column, is_target_absent)
    ]
    numbers = [
        _parse_header_number(name) for name in data_like_names if head[name].dtype.kind in "iuf"
    ]
    if len(numbers) == len(data_like_names):
        # Years, wavelengths and positions are valid names. They are sorted, or all integers.
        step_signs = {np.sign(after - before) for before, after in pairwise(numbers)}
        are_unique_integers = all(x.is_integer() for x in numbers) and len(set(numbers)) == len(
            numbers
        )
        if (
            step_signs <= {1}
            or step_signs == {-1}
            or (are_unique_integers and not is_target_absent)
        ):
            return None
    # Checkbox columns contain their column name and at most one other value.
    if len(data_like_names) <= len(names) / 2 or not (
        is_target_absent or head[data_like_names].astype(str).nunique().max() > 2
    ):
        return None
    cause = "The file has no header, so its first row of data was parsed as the column names"
    return cause, "header=None, names=[...]"


def _is_like_column_values(name: Any, column: pd.Series, is_target_absent: bool) -> bool:
    """Return whether `name` could be one of the values of `column`."""
    name = str(name)
    if column.dtype.kind in "iuf":
        if math.isnan(number := _parse_header_number(name)):
            return False
        values = column.astype(np.float64)
        values = values[np.isfinite(values)]
        low, high = float(values.min()), float(values.max())
        return is_target_absent or 2 * low - high <= number <= 2 * high - low
    values = {value for value in column.tolist() if isinstance(value, str)}
    if not values.isdisjoint((name, _DUPLICATE_SUFFIX.sub("", name))) or (
        is_target_absent and len(name) > MAX_HEADER_LENGTH
    ):
        return True
    # Dates and addresses have a fixed pattern: digits between the same punctuation.
    shape = _ALPHANUMERIC_RUN.sub("0", name)
    is_structured = shape.count("0") > 2 and _has_digits([name])
    return is_structured and any(_ALPHANUMERIC_RUN.sub("0", value) == shape for value in values)


def _parse_header_number(name: str) -> float:
    parsed = NumberFormat().parse_values(
        (name, _DUPLICATE_SUFFIX.sub("", name)), allow_bounds=False
    )
    return float(parsed[1] if np.isnan(parsed[0]) else parsed[0])


def _detect_shifted_columns(frame: pd.DataFrame) -> CsvDiagnosis:
    """Detect a trailing separator in the rows but not the header, which shifts every column."""
    index, last = frame.index, frame.columns[-1]
    if isinstance(index, pd.RangeIndex) or index.nlevels > 1 or index.name is not None:
        return None
    if _UNNAMED.fullmatch(str(last)) or frame.iloc[:, -1].notna().any():
        return None
    cause = (
        "The last column is empty and the index holds data, as when each row ends in a separator"
    )
    return cause, "index_col=False"


def find_csv_warnings(frame: pd.DataFrame) -> list[Finding]:
    """Return findings for symptoms that a valid frame can also have, and that are not errors."""
    index = frame.index
    if frame.empty or not _detect_shifted_columns(frame) or index.dtype.kind == "M":
        return []
    # Sampling and pd.concat leave row numbers in the index.
    if index.dtype.kind in "iu" and (index.is_unique or _is_zero_based_range(index.to_numpy())):
        return []
    return [Finding("misread_file", (frame.columns[-1],))]


def _is_zero_based_range(numbers: Array) -> bool:
    is_consecutive = ((numbers[1:] == numbers[:-1] + 1) | (numbers[1:] == 0)).all()
    return bool(numbers.min() == 0 and (is_consecutive or numbers.max() > 2))


def _reject_repeated_header(frame: pd.DataFrame) -> None:
    """Raise `NbmagicError` if a data row equals the header, as in concatenated files."""
    if frame.shape[1] < 3 or any(dtype.kind not in "OU" for dtype in frame.dtypes):
        return
    rows = frame
    for column_index, name in enumerate(frame.columns):
        rows = rows[(rows.iloc[:, column_index].astype(str) == str(name)).to_numpy(dtype=bool)]
        if rows.empty:
            return
    name_counts = ((column.astype(str) == str(name)).sum() for name, column in frame.items())
    if min(name_counts) > len(rows):  # Checkbox columns contain their column name.
        return
    raise NbmagicError(
        "The header is repeated in the data rows, as when files are concatenated. Read each "
        "file with pd.read_csv and combine them with pd.concat, or pass skiprows=[...]."
    )


def _is_header(values: list[Any]) -> bool:
    """Return whether `values` could be column names: short, mostly unique, non-numeric strings."""
    if not all(isinstance(value, str) and len(value) <= MAX_HEADER_LENGTH for value in values):
        return False
    words = [
        value
        for value in values
        if normalize_value(value) not in MISSING_TOKENS
        and math.isnan(NumberFormat().parse_value(value))
    ]
    return len(set(words)) > max(1, len(values) / 2)


def _is_mostly_numeric(values: list[Any]) -> bool:
    return bool(values) and np.isnan(NumberFormat().parse_values(values)).mean() < 1 - MIN_AGREEMENT


def _has_digits(texts: list[str]) -> bool:
    return any(map(str.isdigit, "".join(texts)))


def _format_header_argument(row_index: int) -> str:
    # Not `skiprows`, which also counts the blank lines that `read_csv` has dropped.
    return f"header={row_index + 1}"
