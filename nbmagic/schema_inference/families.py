"""Family overrides from `MixedNB`: its `families` parameter, and single-family variants."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import pandas as pd

from nbmagic.arrays import Array
from nbmagic.options import FAMILIES, EstimatorOptions, Options
from nbmagic.preprocessing.encoders import ColumnEncoder, NumberParser
from nbmagic.preprocessing.features import CategoricalFeature, FeatureValues, NumericFeature
from nbmagic.preprocessing.schema import Schema
from nbmagic.schema_inference.numeric.numeric_types import is_integer_valued
from nbmagic.schema_inference.table import infer_schema

# Covers ratings and months. More unique values are modeled better as numeric.
MAX_NUMERIC_CATEGORIES = 12


def infer_schema_with_overrides(
    frame: pd.DataFrame, options: Options, weights: Array | None, labels: Array | None
) -> tuple[Schema, list[FeatureValues]]:
    """Infer the schema, then apply the estimator's family overrides.

    Inference is repeated only if an override needs a different feature type for some column.
    """
    schema, values = infer_schema(frame, options, weights, labels)
    if not isinstance(options, EstimatorOptions):
        return schema, values
    # An explicit column list for the variant's family disables automatic assignment.
    is_single_family = options.variant in FAMILIES and not getattr(options, options.variant)
    overrides: dict[Hashable, str] = {}
    declared: dict[str, Any] = {}
    values_by_feature = dict(zip(schema.features, values, strict=True))
    for column in (encoder for encoder in schema.columns if not encoder.is_declared):
        feature_values = values_by_feature[column.features[0]] if column.features else None
        is_unconstrained = is_single_family and column.name not in (options.distributions or ())
        uses_variant_family = is_unconstrained and _can_model(
            options.variant, column, feature_values
        )
        family = (options.families or {}).get(
            column.name, options.variant if uses_variant_family else None
        )
        if family is None or family == column.family:
            continue
        if _is_compatible(family, column, feature_values):
            overrides[column.name] = family
        else:
            declared.setdefault(family, list(getattr(options, family))).append(column.name)
    if declared:
        schema, values = infer_schema(frame, replace(options, **declared), weights, labels)
    columns = tuple(
        replace_family(x, overrides[x.name]) if x.name in overrides else x for x in schema.columns
    )
    return replace(schema, columns=columns) if overrides else schema, values


def replace_family(column: ColumnEncoder, family: str) -> ColumnEncoder:
    """Return `column` with another family that accepts the same feature values."""
    first, *other_features = column.features
    parser = column.parser
    if isinstance(parser, NumberParser):
        parser = replace(parser, is_count=family == "multinomial")
    features = (replace(first, family=family), *other_features)
    return replace(column, family=family, features=features, parser=parser, is_declared=True)


def _is_compatible(family: str, column: ColumnEncoder, values: FeatureValues) -> bool:
    """Return whether `family` accepts the column's existing feature without re-encoding."""
    feature = next(iter(column.features), None)
    if isinstance(feature, NumericFeature):
        return family == "gaussian" or (
            family == "multinomial" and _is_count_feature(feature, values)
        )
    return isinstance(feature, CategoricalFeature) and family == "categorical"


def _can_model(family: str, column: ColumnEncoder, values: FeatureValues) -> bool:
    """Return whether the single-family variant `family` should include the column."""
    feature = next(iter(column.features), None)
    binary_values = getattr(column.parser, "binary_values", None)
    if isinstance(feature, CategoricalFeature):
        accepts_binary = {
            "gaussian": binary_values is not None,
            "multinomial": binary_values == (0, 1),
        }
        return accepts_binary.get(family, family == "categorical")
    if not isinstance(feature, NumericFeature) or feature.is_date:
        return False
    if family == "categorical":
        return feature.n_value_codes <= MAX_NUMERIC_CATEGORIES and is_integer_valued(values)
    return _is_compatible(family, column, values)


def _is_count_feature(feature: NumericFeature, values: Array) -> bool:
    return feature.binning.minimum >= 0 and not feature.is_date and is_integer_valued(values)
