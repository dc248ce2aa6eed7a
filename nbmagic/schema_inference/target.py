"""Inference of the target's classes or labels at fit, and rejection of invalid targets."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.findings import Finding, sort_findings
from nbmagic.options import Options
from nbmagic.parsing.dates import is_date_like
from nbmagic.parsing.numbers import NumberFormat, is_digit_code_column
from nbmagic.parsing.values import (
    UniqueValues,
    canonicalize_value,
    convert_ordered_dictionary,
    get_natural_sort_key,
    sample_evenly,
    to_object_array,
)
from nbmagic.preprocessing import multilabel
from nbmagic.preprocessing.categories import (
    MISSING,
    UNSEEN,
    CategoryMapping,
    MergedCategories,
    merge_categories,
)
from nbmagic.preprocessing.class_order import reorder_classes, sort_label_indices
from nbmagic.preprocessing.target import (
    EncodedRows,
    Target,
    factorize_labels,
    flatten_single_column,
)
from nbmagic.schema_inference.column_findings import build_column_findings

# Every table has a class axis, and every label needs its own model.
MAX_CLASSES, MAX_LABELS = 1_000, 250
MAX_COUNT_BY_KIND = {"classes": MAX_CLASSES, "labels": MAX_LABELS}
# Allows half-star ratings. A target with more non-integer values is continuous.
MAX_FRACTIONAL_CLASSES = 20
# Fitting more combinations as classes would take minutes before a finding could report them.
MAX_LABEL_COMBINATIONS = 100
# A target with more unique integers than this, mostly unrepeated, is continuous.
MAX_SPARSE_INTEGER_CLASSES = 30
# Above this, merging equivalent values cannot bring the target under `MAX_CLASSES`.
MAX_UNIQUE_TARGET_VALUES = 20 * MAX_CLASSES


def parse_target(values: pd.Series | pd.DataFrame, options: Options) -> Target:
    """Parse a column of classes or label lists, or a frame of 0/1 indicator columns."""
    values = flatten_single_column(values)
    if values.empty:
        raise NbmagicError("The table has no rows. Fitting requires labeled rows.")
    if isinstance(values, pd.DataFrame):
        names, (target, encoded) = tuple(values.columns), _parse_indicator_columns(values, options)
    else:
        values = convert_ordered_dictionary(values)
        names, unique_values = (
            ("target" if values.name is None else values.name,),
            factorize_labels(values),
        )
        if options.label_separator or multilabel.contains_lists(unique_values.values):
            target, encoded = _parse_label_lists(names[0], unique_values, options)
        else:
            target, encoded = _parse_classes(names[0], unique_values, values.dtype, options)
    codes, is_labeled, n_present = encoded
    if not len(codes):
        raise NbmagicError(f"No row has a label in {quote_names(names)}.")
    if n_present < len(values):
        target = replace(
            target, missing_tokens=_find_missing_tokens(pd.DataFrame(values)[~is_labeled], target)
        )
    row_findings = report_dropped_rows(
        target, names, len(values), len(values) - n_present, n_present - len(codes)
    )
    findings = sort_findings([*target.findings, *row_findings])
    target = replace(target, codes=codes, is_labeled=is_labeled, findings=findings)
    return reorder_classes(target, options.ordered)


def _parse_classes(
    name: Hashable, unique_values: UniqueValues, dtype: Any, options: Options
) -> tuple[Target, EncodedRows]:
    counts, separator = (
        unique_values.count_rows(),
        multilabel.infer_label_separator(unique_values.values),
    )
    is_declared = isinstance(dtype, pd.CategoricalDtype) or name in options.categorical
    if not is_declared:
        _reject_continuous_target(name, unique_values.values, counts, options)
    if len(counts) > MAX_UNIQUE_TARGET_VALUES and not options.top_labels:
        raise _build_limit_error(name, len(counts), "classes", separator)
    if (
        separator
        and len(counts) > MAX_LABEL_COMBINATIONS
        and not (is_declared or options.top_labels)
    ):
        _reject_label_combinations(name, unique_values.values, separator)
    categories = merge_categories(
        unique_values.values, counts, is_declared=is_declared, is_target=True
    )
    target, class_indices = _build_target(name, categories, options, "classes", separator)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        target = replace(target, classes=target.classes.astype(dtype))
    if separator:
        finding = Finding(
            "delimited_target", (name,), {"separator": separator}, ("label_separator", separator)
        )
        target = replace(target, findings=(*target.findings, finding))
    codes, is_labeled = target.encode_classes(
        unique_values, np.append(class_indices, MISSING)[categories.codes]
    )
    return replace(target, dtype=dtype), (codes, is_labeled, categories.counts.sum())


def _parse_label_lists(
    name: Hashable, unique_values: UniqueValues, options: Options
) -> tuple[Target, EncodedRows]:
    label_lists = [
        multilabel.parse_labels(raw_value, options.label_separator)
        for raw_value in unique_values.values
    ]
    label_counts: Counter[Any] = Counter()
    for items, n_rows in zip(label_lists, unique_values.count_rows().tolist(), strict=True):
        label_counts.update(dict.fromkeys(items or (), n_rows))
    target, _ = _build_target(
        name,
        merge_categories(
            to_object_array([*label_counts]), np.array([*label_counts.values()]), is_target=True
        ),
        options,
    )
    return replace(target, separator=options.label_separator), target.encode_lists(
        unique_values, label_lists
    )


def _parse_indicator_columns(frame: pd.DataFrame, options: Options) -> tuple[Target, EncodedRows]:
    names = frame.columns.tolist()
    if len(names) > MAX_COUNT_BY_KIND["labels"] and not options.top_labels:
        raise _build_limit_error("labels", len(names), "labels")
    indicators = multilabel.to_indicator_matrix(frame, names)
    mapping = CategoryMapping(
        {canonicalize_value(name): index for index, name in enumerate(names)}, {}
    )
    categories = MergedCategories(
        mapping, np.arange(len(names)), names, (indicators == multilabel.INDICATOR_TRUE).sum(0)
    )
    target, class_indices = _build_target("labels", categories, options)
    target = replace(
        target,
        blank_as_false_columns=tuple(
            compress(names, ~(indicators == multilabel.INDICATOR_FALSE).any(axis=0))
        ),
    )
    return target, target.encode_indicators(
        indicators[:, np.argsort(class_indices)[-len(target.classes) :]]
    )


def _build_target(
    name: Hashable,
    categories: MergedCategories,
    options: Options,
    kind: str = "labels",
    separator: str = "",
) -> tuple[Target, Array]:
    """Return the target without rows, and the class index of each of `categories`."""
    representatives = [
        value.item() if isinstance(value, np.generic) else value
        for value in categories.representatives
    ]
    natural_order = sorted(
        range(len(representatives)),
        key=lambda code: get_natural_sort_key(canonicalize_value(representatives[code])),
    )
    is_multilabel = kind == "labels"
    kept_codes = sorted(natural_order, key=lambda code: -categories.counts[code])[
        : options.top_labels
    ]
    if len(kept_codes) > MAX_COUNT_BY_KIND[kind]:
        raise _build_limit_error(name, len(kept_codes), kind, separator)
    if not kept_codes:
        raise NbmagicError(f"The target {quote_names([name])} is missing in every row.")
    if len(kept_codes) == 1 and not is_multilabel:
        hint = "Add rows of another class or, if missing means negative, fill it with fillna."
        if len(representatives) > 1:
            hint = "Increase top_labels."
        raise NbmagicError(
            f"The target {quote_names([name])} has only one class; at least two are required. "
            + hint
        )
    kept_codes = [
        kept_codes[index]
        for index in sort_label_indices([representatives[code] for code in kept_codes])
    ]
    class_indices = np.full(len(representatives), UNSEEN)
    class_indices[kept_codes] = np.arange(len(kept_codes))
    classes = to_object_array([representatives[code] for code in kept_codes])
    if {type(label) for label in classes} in ({bool}, {int}, {float}, {int, float}):
        typed_classes = np.array(classes.tolist())
        # NumPy would round very large integers.
        classes = typed_classes if typed_classes.tolist() == classes.tolist() else classes
    notices = {kind: quotes for kind, quotes in categories.notices.items() if kind != "markers"}
    findings = build_column_findings({name: notices}, {name: [*map(str, representatives)]})
    mapping = categories.mapping.map_codes(class_indices)
    empty_arrays = np.empty(0, np.uint8), np.empty(0, bool)
    target = Target(str(name), classes, *empty_arrays, is_multilabel, findings, mapping)
    return replace(target, requires_label=options.top_labels is not None), class_indices


def report_dropped_rows(
    target: Target, names: tuple[Hashable, ...], n_rows: int, n_missing: int, n_dropped: int
) -> list[Finding]:
    """Return the findings for rows dropped for a missing label or by `top_labels`."""
    findings = []
    if n_missing:
        tokens = target.missing_tokens
        parameters = {"n_dropped": int(n_missing), "n_rows": n_rows, "missing_tokens": tokens}
        can_keep_tokens = tokens and not target.is_multilabel
        suggested_option = ("categorical", list(names)) if can_keep_tokens else None
        findings.append(Finding("missing_labels", names, parameters, suggested_option))
    if n_dropped:
        counts = {"n_dropped": int(n_dropped), "n_rows": n_rows, "n_labels": len(target.classes)}
        findings.append(Finding("dropped_labels", names, counts))
    return findings


def _find_missing_tokens(unlabeled: pd.DataFrame, target: Target) -> tuple[str, ...]:
    raw_values = UniqueValues.from_values(unlabeled.to_numpy(object).ravel()).values
    texts = (
        canonicalize_value(raw_value)
        for raw_value in raw_values
        if target.mapping.get_code(raw_value) == MISSING
    )
    return tuple(sorted(set(filter(None, texts))))


def _reject_continuous_target(
    name: Hashable, raw_values: Array, counts: Array, options: Options
) -> None:
    sample = [
        value for value in map(canonicalize_value, sample_evenly(raw_values)) if value is not None
    ]
    if len(sample) <= 2 or options.top_labels or is_digit_code_column(sample):
        return
    numbers = NumberFormat.from_values(sample).parse_values(sample, allow_bounds=False)
    is_date = sum(map(is_date_like, sample)) > 0.9 * len(sample)
    if np.isnan(numbers).mean() > 0.1 and not is_date:
        return
    is_mostly_unique = len(raw_values) > counts.sum() / 2
    if (np.floor(numbers) < numbers).any():
        is_continuous = is_mostly_unique or len(raw_values) > MAX_FRACTIONAL_CLASSES
    else:
        is_continuous = len(raw_values) > (
            MAX_SPARSE_INTEGER_CLASSES if is_mostly_unique else MAX_CLASSES
        )
    if is_continuous:
        column = f"frame[{name!r}]"
        raise NbmagicError(
            f"The target {quote_names([name])} is continuous, with {len(raw_values):,} unique "
            "values, and the task is classification. To predict numbers, use MixedNBRegressor, "
            f"or task = 'regression' in compare. For classes, bin it first: {column} = "
            f"pd.qcut({column}, 4, duplicates='drop'). If the values are classes, the limit is "
            f"{MAX_CLASSES:,}: pass top_labels to compare to keep the most frequent."
        )


def _reject_label_combinations(name: Hashable, raw_values: Array, separator: str) -> None:
    n_labels = len(
        {
            item
            for raw_value in raw_values
            for item in multilabel.parse_labels(raw_value, separator) or ()
        }
    )
    if len(raw_values) > 2 * n_labels:
        raise NbmagicError(
            f"The target {quote_names([name])} appears to be multilabel, joined by {separator!r}: "
            f"it has {len(raw_values):,} combinations of {n_labels:,} labels. Add "
            f"label_separator = {separator!r} or, to treat each combination as one class, "
            f"categorical = {[name]!r}."
        )


def _build_limit_error(name: Hashable, count: int, kind: str, separator: str = "") -> NbmagicError:
    separator_hint = f"It appears to be multilabel: add label_separator = {separator!r}. Or: "
    return NbmagicError(
        f"The target {quote_names([name])} has {count:,} {kind}, and the limit is "
        f"{MAX_COUNT_BY_KIND[kind]:,}. {separator_hint if separator else ''}"
        f"Merge {kind}, or pass top_labels = 20 to compare."
    )
