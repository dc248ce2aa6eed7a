"""Inference of a training table's schema and feature values."""

from dataclasses import replace
from typing import Any

import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.options import Options
from nbmagic.parsing.values import BOOLEAN_TOKENS, iter_raw_columns, normalize_value
from nbmagic.preprocessing.binning import choose_bin_count
from nbmagic.preprocessing.encoders import (
    CategoryParser,
    ColumnEncoder,
    CountMatrixParser,
    SpecialValues,
    to_count_matrix,
)
from nbmagic.preprocessing.features import FeatureValues, NumericFeature, TextFeature
from nbmagic.preprocessing.frames import require_columns
from nbmagic.preprocessing.roles import filter_rows
from nbmagic.preprocessing.schema import Schema, convert_single_count_column
from nbmagic.preprocessing.vocabulary import validate_language
from nbmagic.schema_inference.column_findings import build_column_findings
from nbmagic.schema_inference.column_types import infer_column
from nbmagic.schema_inference.encoder_builder import EncoderBuilder, compute_document_frequencies
from nbmagic.schema_inference.numeric.continuous_columns import infer_continuous_columns


def infer_schema(
    frame: pd.DataFrame, options: Options, weights: Array | None = None, labels: Array | None = None
) -> tuple[Schema, list[FeatureValues]]:
    """Return the schema of the feature columns in `frame`, and the values of each feature.

    `labels` holds the encoded target, shape (n_rows,) or (n_rows, n_labels).
    """
    if weights is not None and weights.any() and not weights.all():
        has_weight = weights > 0
        schema, _ = infer_schema(
            frame[has_weight], options, weights[has_weight], filter_rows(labels, has_weight)
        )
        return schema, schema.transform(frame)
    declared_families, distributions = options.get_declared_families(), options.distributions or {}
    # Column -> the option that needs its values in order.
    ordering_options = dict.fromkeys(options.monotone or (), "monotone")
    ordering_options |= dict.fromkeys(options.bins or (), "bins")
    declared_names = [*declared_families, *options.keep, *distributions, *ordering_options]
    require_columns(frame, declared_names)
    language, keep = validate_language(options.language), set(options.keep)
    n_classes = 1 if labels is None else _count_classes(labels)
    # These variants model every number as a number, as scikit-learn's estimators do.
    detect_codes = getattr(options, "variant", None) not in ("gaussian", "multinomial")
    raw_columns = dict(zip(frame.columns.tolist(), iter_raw_columns(frame), strict=True))
    continuous_columns = {}
    if weights is None and raw_columns:
        excluded_names = set(declared_names)
        continuous_columns = infer_continuous_columns(
            {name: x for name, x in raw_columns.items() if name not in excluded_names},
            choose_bin_count(frame.shape, n_classes),
        )
    columns, values, notices, categories = [], [], {}, {}
    for name, raw_values in raw_columns.items():
        if name in continuous_columns:
            columns.append(continuous_columns[name])
            values.append(raw_values)
            continue
        column_options = (
            declared_families.get(name),
            name in keep,
            distributions.get(name),
            language,
        )
        builder = EncoderBuilder(
            name,
            raw_values,
            frame,
            weights,
            labels,
            n_classes,
            *column_options,
            keeps_outliers=bool(options.max_bins) and name not in declared_families,
            detect_codes=detect_codes and name not in ordering_options,
        )
        columns.append(infer_column(builder))
        if name in ordering_options and columns[-1].features:
            builder, columns[-1] = _rebuild_as_ordered(builder, columns[-1], ordering_options[name])
        values += builder.values
        # Empty columns from a spreadsheet's trailing separators do not need a finding.
        if not ("empty" in builder.notices and str(name).startswith("Unnamed: ")):
            notices[name] = builder.notices
            categories[name] = builder.category_names
    schema = Schema(
        convert_single_count_column(_deduplicate_feature_names(columns)),
        build_column_findings(notices, categories),
    )
    return schema, schema.reorder_by_feature(values)


def infer_count_matrix_schema(matrix: Any) -> tuple[Schema, list[FeatureValues]]:
    """Return the schema and values of a sparse count matrix, such as `CountVectorizer` output."""
    counts = to_count_matrix(matrix)
    words = tuple(f"x{index}" for index in range(counts.shape[1]))
    features = (
        TextFeature("counts", "counts", "multinomial", compute_document_frequencies(counts), words),
    )
    parser = CountMatrixParser(len(words))
    column = ColumnEncoder("counts", "multinomial", "a sparse matrix of counts", features, parser)
    return Schema((column,)), [counts]


def _count_classes(labels: Array) -> int:
    return 2 * labels.shape[1] if labels.ndim == 2 else int(labels.max(initial=0)) + 1


def _rebuild_as_ordered(
    builder: EncoderBuilder, column: ColumnEncoder, option: str
) -> tuple[EncoderBuilder, ColumnEncoder]:
    """Re-encode a column listed under `option` so that all values, unseen too, are ordered."""
    first_feature, parser = column.features[0], column.parser
    is_numeric = isinstance(first_feature, NumericFeature)
    is_convertible = isinstance(parser, CategoryParser) and parser.number_format
    if option == "bins" and not (is_numeric or (is_convertible and builder.family is None)):
        raise NbmagicError(
            f"Column {quote_names([builder.name])} is listed under bins, which needs numbers or "
            f"dates, but its family is {column.family}. Remove it from bins."
        )
    if isinstance(parser, CategoryParser) and option == "monotone":
        booleans = [BOOLEAN_TOKENS.get(normalize_value(label)) for label in builder.category_names]
        if getattr(builder.raw_values, "ordered", False) or (
            booleans == [False, True] and not parser.number_format
        ):
            return builder, column
    if not (is_numeric or is_convertible):
        raise NbmagicError(
            f"Column {quote_names([builder.name])} is listed under monotone, but its values have "
            "no order. Convert it to an ordered Categorical, or remove it from monotone."
        )
    if builder.family is not None:
        return builder, column
    # As categories or counts, or with outliers removed, some numbers would contribute nothing.
    builder = replace(
        builder,
        family="gaussian",
        notices={},
        special_values=SpecialValues(),
        features=[],
        values=[],
    )
    builder.category_names, builder.keeps_outliers = [], True
    return builder, replace(
        infer_column(builder), reason=f"listed under {option}", is_declared=False
    )


def _deduplicate_feature_names(columns: list[ColumnEncoder]) -> list[ColumnEncoder]:
    """Make feature names unique, as for columns 1 and "1", or "when" and "when (month)"."""
    features = [item for column in columns for item in column.features]
    if len({item.name for item in features}) == len(features):
        return columns
    used_names, renamed = set(), {}
    for feature in sorted(features, key=lambda item: (item.name != item.column, repr(item.column))):
        name = feature.name
        while name in used_names:
            name += "'"
        used_names.add(name)
        renamed[feature] = replace(feature, name=name)
    return [replace(x, features=tuple(renamed[item] for item in x.features)) for x in columns]
