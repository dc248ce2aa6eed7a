"""The column encoders of a frame, which transform new rows into feature values."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nbmagic.exceptions import NbmagicError, find_closest_names, quote_names
from nbmagic.findings import Finding
from nbmagic.parsing.values import RawValues, get_raw_values
from nbmagic.preprocessing.encoders import (
    MAX_UNFACTORIZED_ROWS,
    ColumnEncoder,
    CountMatrixParser,
    NumberParser,
)
from nbmagic.preprocessing.features import Feature, FeatureValues
from nbmagic.preprocessing.frames import reject_unsplit_header, to_pandas_frame


@dataclass(frozen=True, eq=False)
class Schema:
    """One encoder per column of the training frame, in order, and the column findings."""

    columns: tuple[ColumnEncoder, ...]
    findings: tuple[Finding, ...] = ()

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """All features sorted by name, so that results do not depend on column order."""
        features = (feature for column in self.columns for feature in column.features)
        return tuple(sorted(features, key=lambda feature: feature.name))

    @cached_property
    def used_columns(self) -> tuple[Hashable, ...]:
        return tuple(column.name for column in self.columns if column.features)

    def transform(self, frame: Any) -> list[FeatureValues]:
        """Return the values of each of `features`."""
        parsers = [column.parser for column in self.columns if column.parser]
        if parsers and isinstance(parsers[0], CountMatrixParser):
            return parsers[0].transform(frame)
        parsers_and_columns = zip(parsers, self.get_raw_columns(frame), strict=True)
        return self.reorder_by_feature(
            values
            for parser, raw_values in parsers_and_columns
            for values in parser.transform(raw_values)
        )

    def get_raw_columns(self, frame: Any) -> list[RawValues]:
        """Return the raw values of each of `used_columns`."""
        frame = to_pandas_frame(frame)
        column_indices = {name: index for index, name in enumerate(frame.columns.tolist())}
        if missing_names := [name for name in self.used_columns if name not in column_indices]:
            reject_unsplit_header([*column_indices], missing_names[0])
            extra_names = column_indices.keys() - {column.name for column in self.columns}
            hint = "Add each, with NaN if unknown."
            if closest_names := find_closest_names(missing_names[0], extra_names):
                hint = f"Did you mean {closest_names[0]!r}? Rename it."
            raise NbmagicError(
                f"The rows lack {quote_names(missing_names)}, which the model was fitted on. {hint}"
            )
        if len(frame) <= MAX_UNFACTORIZED_ROWS:
            # One conversion is cheaper than extracting even two or three columns.
            table = frame.to_numpy(dtype=object)
            return [table[:, column_indices[name]] for name in self.used_columns]
        return [get_raw_values(frame[name]) for name in self.used_columns]

    def reorder_by_feature(self, items: Iterable[Any]) -> list[Any]:
        """Reorder one item per feature from column order to the order of `features`."""
        features = (feature for column in self.columns for feature in column.features)
        return [*map(dict(zip(features, items, strict=True)).get, self.features)]

    def exclude_columns(self, names: Iterable[Hashable], reason: str) -> "Schema":
        """Return a copy in which the columns `names` produce no features."""
        names = set(names)
        columns = [
            ColumnEncoder(column.name, "ignore", reason, missing_rate=column.missing_rate)
            if column.name in names
            else column
            for column in self.columns
        ]
        findings = (_remove_column_values(finding, names) for finding in self.findings)
        return Schema(convert_single_count_column(columns), tuple(findings))


def convert_single_count_column(columns: list[ColumnEncoder]) -> tuple[ColumnEncoder, ...]:
    """Make a single multinomial column Gaussian, since multinomial needs two counts to compare."""
    count_columns = [column for column in columns if column.family == "multinomial"]
    if (
        len(count_columns) != 1
        or (count_column := count_columns[0]).is_declared
        or not isinstance(count_column.parser, NumberParser)
    ):
        return tuple(columns)
    converted = replace(
        count_column,
        family="gaussian",
        reason="small counts, but the only such column, and multinomial needs two",
        features=(replace(count_column.features[0], family="gaussian"), *count_column.features[1:]),
        parser=replace(count_column.parser, is_count=False),
    )
    return tuple(converted if column is count_column else column for column in columns)


def _remove_column_values(finding: Finding, names: set[Hashable]) -> Finding:
    """Return `finding` without any raw value or category label of the columns `names`."""
    if categories := finding.parameters.get("categories"):
        remaining = {name: labels for name, labels in categories.items() if name not in names}
        finding = replace(finding, parameters={**finding.parameters, "categories": remaining})
    is_quoted = any(quote.column in names for quote in finding.quoted_values)
    return finding.redact() if is_quoted else finding
