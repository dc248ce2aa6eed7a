"""Exclusion of contact details, account numbers and rarely repeated names from the features."""

import re
from collections.abc import Hashable
from dataclasses import replace
from statistics import fmean

import numpy as np
import pandas as pd

from nbmagic.findings import MIN_ROWS_TO_DISCLOSE, Finding
from nbmagic.options import Options
from nbmagic.parsing.personal_shapes import find_shape, replace_shapes
from nbmagic.parsing.values import UniqueValues, get_raw_values, sample_evenly, to_label
from nbmagic.preprocessing.category_removal import remove_categories
from nbmagic.preprocessing.encoders import CategoryParser, ColumnEncoder
from nbmagic.preprocessing.features import FeatureValues, NumericFeature, TextFeature
from nbmagic.preprocessing.schema import Schema
from nbmagic.preprocessing.vocabulary import to_document
from nbmagic.privacy.classifier import classify_column_pii, classify_text_pii
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.schema_inference.identifiers import MIN_KEYS
from nbmagic.schema_inference.text_types import MAX_PERSON_NAME_WORDS

SAMPLE_SIZE = 40  # Rows; enough to tell whether most values have a shape.
MIN_PERSONAL_NUMBER = 10**6  # The smallest with as many digits as a local phone number.
MIN_UNNAMED_NUMBER_DIGITS = 10  # As in a phone number with its area code.
# If this fraction of rows have a value with this many rows, as prolific authors do, the effects of
# those values generalize to new rows.
MIN_FREQUENT_FRACTION, MIN_FREQUENT_ROWS = 0.02, 10
EXCLUSION_DESCRIPTIONS = {
    "contact": "holds contact details or account numbers",
    "people": "holds names of people with few rows each",
}
# Matches the end of a column's name: mobile, Telefonnummer and card_no, but not card_limit.
_NUMBER_COLUMN_NAME = re.compile(
    r"(phone|\btel|telefon[eo]?|mobile?|movil|\bcell|celular|handy|fax|msisdn|contact|iban|\bssn"
    r"|\bcard|account|acct|konto|cuenta|compte|conto|电话|手机|電話|телефон)"
    r" ?(n[or]|num|number|nummer|id|#|号码?|番号)?$"
)


def exclude_personal_values(
    schema: Schema, values: list[FeatureValues], frame: pd.DataFrame, options: Options
) -> tuple[Schema, list[FeatureValues]]:
    """Return `schema` and its features' values without the personal columns of `frame`.

    Contact details among other categories become unseen. Columns that `options` list stay as is.
    """
    requested_columns = {
        *options.protected_columns,
        *options.get_declared_families(),
        *(options.distributions or ()),
        *(options.monotone or ()),
        *(options.bins or ()),
    }
    values_by_feature = dict(zip(schema.features, values, strict=True))
    columns = list(schema.columns)
    names_by_reason: dict[str, list[Hashable]] = {}
    for index, column in enumerate(columns):
        if not column.features or column.name in requested_columns:
            continue
        if reason := _find_exclusion_reason(column, frame):
            names_by_reason.setdefault(reason, []).append(column.name)
        elif isinstance(parser := column.parser, CategoryParser):
            is_contact = np.zeros(parser.n_categories, bool)
            for value, code in parser.mapping.by_canonical_value.items():
                if isinstance(value, str) and find_shape(value):
                    is_contact[code] = True
            columns[index], old_codes = remove_categories(column, is_contact)
            if columns[index] is not column:
                codes = values_by_feature[column.features[0]]
                new_codes = np.full(len(column.features[0].frequencies), len(old_codes) - 1)
                new_codes[old_codes] = np.arange(len(old_codes))
                values_by_feature[columns[index].features[0]] = new_codes.astype(codes.dtype)[codes]
    schema = replace(schema, columns=tuple(columns))
    for reason, names in names_by_reason.items():
        schema = schema.exclude_columns(names, EXCLUSION_DESCRIPTIONS[reason])
        parameters = {"reason": reason, "affected_values": ()}
        finding = Finding("identifier", tuple(names), parameters, ("keep", names))
        other_findings = (x for x in schema.findings if not set(x.columns) <= set(names))
        schema = replace(schema, findings=(finding, *other_findings))
    return schema, [values_by_feature[feature] for feature in schema.features]


def _find_exclusion_reason(column: ColumnEncoder, frame: pd.DataFrame) -> str | None:
    """Return a key of `EXCLUSION_DESCRIPTIONS`, or None if the column may be a feature."""
    feature = column.features[0]
    is_numeric = isinstance(feature, NumericFeature)
    if isinstance(feature, NumericFeature) and (
        feature.is_date or feature.binning.mean < MIN_PERSONAL_NUMBER
    ):
        return None
    if isinstance(parser := column.parser, CategoryParser) and parser.n_categories < MIN_KEYS:
        labels = map(to_label, parser.mapping.by_canonical_value)
        if not any(find_shape(label, allow_ambiguous=True) for label in labels):
            return None  # Avoids reading the column, which is slow in a wide table.
    values = frame[column.name]
    sample = [*filter(None, map(to_document, sample_evenly(values.dropna().array, SAMPLE_SIZE)))]
    matches = [x for x in sample if len(replace_shapes(x, lambda _: "")) <= len(x) / 2]
    if len(matches) > len(sample) / 2:
        hint = ColumnNameHint.from_name(column.name)
        if fmean(find_shape(x) is not None for x in matches) > 0.5 or _NUMBER_COLUMN_NAME.search(
            " ".join(hint.words)
        ):
            return "contact"
        may_be_key = not is_numeric or (
            not (hint.is_quantity or hint.is_timestamp) and _has_key_length(matches)
        )
        return "contact" if may_be_key and _list_rarely_repeated_values(values) else None
    if is_numeric or fmean([len(x.split()) for x in sample] or [0]) > MAX_PERSON_NAME_WORDS:
        return None
    texts = _list_rarely_repeated_values(values)
    classify = classify_text_pii if isinstance(feature, TextFeature) else classify_column_pii
    pii_type = classify(column.name, texts) if texts else None
    return pii_type if pii_type in EXCLUSION_DESCRIPTIONS else None


def _has_key_length(numbers: list[str]) -> bool:
    """Return whether all `numbers` have one, large digit count, and are not Unix times."""
    lengths = {len(number) for number in numbers}
    is_unix_time = lengths <= {10, 13, 16, 19} and all(x.startswith("1") for x in numbers)
    return len(lengths) == 1 and min(lengths) >= MIN_UNNAMED_NUMBER_DIGITS and not is_unix_time


def _list_rarely_repeated_values(values: pd.Series) -> list[str]:
    """Return a sample of the unique values if they have few rows each, else an empty list."""
    unique_values = UniqueValues.from_values(get_raw_values(values))
    row_counts = unique_values.count_rows()
    rare_row_count = row_counts[row_counts < MIN_ROWS_TO_DISCLOSE].sum()
    frequent_row_count = row_counts[row_counts >= MIN_FREQUENT_ROWS].sum()
    if (
        len(row_counts) < MIN_KEYS
        or rare_row_count <= row_counts.sum() / 2
        or frequent_row_count >= MIN_FREQUENT_FRACTION * row_counts.sum()
    ):
        return []
    return [*map(to_label, sample_evenly(unique_values.values))]
