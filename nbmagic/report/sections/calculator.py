"""The what-if calculator. Contributions are precomputed, so that its script only sums them."""

import json
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from nbmagic import formatting
from nbmagic.arrays import Array
from nbmagic.model.heads import AdditiveHead, Head, MixtureHead
from nbmagic.report.context import DisplayClass, ReportContext
from nbmagic.report.what_if import WhatIfInputs

MAX_CONTROLS = 12
MAX_DATA_VALUES = 12_000  # Bounds the size of the JSON embedded in the page.
MAX_VISIBLE_CLASSES = 8
MAX_LISTED_COLUMNS = 60
DECIMALS = 6
SIGNIFICANT_DIGITS = 9  # For a numeric target, whose scale is arbitrary.
MAX_LABELS = 100  # Each label of a multilabel target needs separate tables.


class CalculatorControl(NamedTuple):
    name: str
    labels: tuple[str, ...]
    default_index: int


class CalculatorView(NamedTuple):
    controls: tuple[CalculatorControl, ...]
    probabilities: tuple[tuple[DisplayClass, float], ...]
    default_prediction: str  # Of a numeric target, which has no `probabilities`.
    data: str
    note: str
    # All classes are in the page, and the script shows the most probable ones.
    max_visible_classes: int = MAX_VISIBLE_CLASSES


def build_calculator(context: ReportContext, what_if: WhatIfInputs) -> CalculatorView | None:
    """Return the view, or None if no input column of the recommended model has choices."""
    if context.outcome.is_regression:
        return _build_regression_calculator(context, what_if)
    model = what_if.model
    is_multilabel = context.outcome.is_multilabel
    classes = context.profiled_classes
    if is_multilabel and len(classes) > MAX_LABELS:
        proba = what_if.default_proba
        classes = tuple(sorted(classes, key=lambda class_: -proba[class_.index])[:MAX_LABELS])
    heads = [model.heads[class_.index] for class_ in classes] if is_multilabel else model.heads
    # The terms of an unprofiled class could identify people, and only an additive head can omit
    # them.
    if (
        not is_multilabel
        and len(classes) < len(context.classes)
        and not isinstance(heads[0], AdditiveHead)
    ):
        return None
    class_indices = [0, 1] if is_multilabel else [class_.index for class_ in classes]
    families = [family for head in heads for family in head.families.values()]
    term_columns = {frozenset(term.columns) for family in families for term in family.terms}
    max_rows = MAX_DATA_VALUES // (len(families) * len(families[0].intercept))
    names, table_controls = _select_controls(context, what_if, term_columns, max_rows)
    if not names:
        return None
    shift = model.decision_rule.prior_correction
    shift = np.zeros(len(context.classes)) if shift is None else shift
    shifts = (
        [np.array([0, shift[class_.index]]) for class_ in classes]
        if is_multilabel
        else [shift[class_indices]]
    )
    data = {
        "sizes": [len(what_if.fields[name].choices) for name in names],
        "terms": table_controls,
        "isMultilabel": is_multilabel,
        "classes": [class_.index for class_ in classes],
        "heads": [
            _serialize_head(head, class_indices, what_if, names, table_controls)
            | {"priorCorrection": _to_rounded_list(head_shift)}
            for head, head_shift in zip(heads, shifts, strict=True)
        ],
    }
    proba = what_if.default_proba
    return CalculatorView(
        controls=_build_controls(context, what_if, names),
        default_prediction="",
        probabilities=tuple(
            _sort_if_truncated([(class_, float(proba[class_.index])) for class_ in classes])
        ),
        data=json.dumps(data, separators=(",", ":")),
        note=_describe_fixed_inputs(context, what_if, names)
        + f" Only the {MAX_LABELS} labels most probable at the start are computed."
        * (len(classes) < len(context.profiled_classes)),
    )


def _build_regression_calculator(
    context: ReportContext, what_if: WhatIfInputs
) -> CalculatorView | None:
    """Return the view of an additive model, or None if the script cannot format the target."""
    (head,), profile = what_if.model.heads, context.target_profile
    display_format = profile.display_format
    if not isinstance(head, AdditiveHead) or profile.is_hidden or display_format.is_sexagesimal:
        return None
    term_columns = {frozenset(term.columns) for term in head.terms}
    names, table_controls = _select_controls(context, what_if, term_columns, MAX_DATA_VALUES)
    if not names:
        return None
    tables = {
        controls: [float(f"{score:.{SIGNIFICANT_DIGITS}g}") for score in scores[:, 0]]
        for controls, scores in _sum_terms(head, what_if, names).items()
    }
    data = {
        "sizes": [len(what_if.fields[name].choices) for name in names],
        "terms": table_controls,
        "regression": {
            "intercept": tables[()],
            "tables": [tables.get(controls, 0) for controls in table_controls],
            "isMultiplicative": context.is_multiplicative,
            "step": profile.rounding_step,
            "scale": display_format.scale,
            "prefix": display_format.prefix,
            "suffix": display_format.suffix,
            "useGrouping": display_format.is_grouped,
        },
    }
    return CalculatorView(
        controls=_build_controls(context, what_if, names),
        probabilities=(),
        default_prediction=profile.format_value(what_if.default_proba[0]),
        data=json.dumps(data, separators=(",", ":")),
        note=_describe_fixed_inputs(context, what_if, names),
    )


def _build_controls(
    context: ReportContext, what_if: WhatIfInputs, names: list[Hashable]
) -> tuple[CalculatorControl, ...]:
    return tuple(
        CalculatorControl(
            context.get_column_name(name),
            tuple(choice.label for choice in what_if.fields[name].choices),
            what_if.fields[name].default_index,
        )
        for name in names
    )


def _sort_if_truncated(
    probabilities: list[tuple[DisplayClass, float]],
) -> list[tuple[DisplayClass, float]]:
    return (
        probabilities
        if len(probabilities) <= MAX_VISIBLE_CLASSES
        else sorted(probabilities, key=lambda item: -item[1])
    )


def _select_controls(
    context: ReportContext,
    what_if: WhatIfInputs,
    term_columns: set[frozenset[Hashable]],
    max_rows: int,
) -> tuple[list[Hashable], list[tuple[int, ...]]]:
    """Return the most important columns that fit `max_rows`, and each table's control indices."""
    names: list[Hashable] = []
    terms: list[tuple[int, ...]] = []
    n_rows = 0
    for name in context.summary.nonzero_importance:
        n_choices = len(what_if.fields[name].choices)
        if n_choices < 2:
            continue
        partners = [
            index for index, other in enumerate(names) if frozenset((name, other)) in term_columns
        ]
        n_rows += n_choices * (
            1 + sum(len(what_if.fields[names[index]].choices) for index in partners)
        )
        if names and (n_rows > max_rows or len(names) == MAX_CONTROLS):
            break
        terms += [(len(names),), *((index, len(names)) for index in partners)]
        names.append(name)
    return names, terms


def _serialize_head(
    head: Head,
    class_indices: list[int],
    what_if: WhatIfInputs,
    names: list[Hashable],
    table_controls: list[tuple[int, ...]],
) -> dict[str, Any]:
    serialized = {
        "families": [
            _serialize_family(family, class_indices, what_if, names, table_controls)
            for family in head.families.values()
        ]
    }
    if isinstance(head, AdditiveHead):
        return serialized
    if isinstance(head, MixtureHead):
        return serialized | {"weights": list(head.weights.values())}
    # With many classes, each family's coefficient matrix is diagonal.
    matrices = head.coefficients.values()
    coefficients = [
        _to_rounded_list(
            matrix.diagonal() if np.array_equal(matrix, np.diag(matrix.diagonal())) else matrix
        )
        for matrix in matrices
    ]
    return serialized | {
        "intercept": _to_rounded_list(head.intercept),
        "coefficients": coefficients,
    }


def _sum_terms(
    family: AdditiveHead, what_if: WhatIfInputs, names: list[Hashable]
) -> dict[tuple[int, ...], Array]:
    """Sum each term into the table of the controls it uses. The key () has the intercept."""
    sums: dict[tuple[int, ...], Array] = {(): family.intercept[None]}
    for term in family.terms:
        controls = tuple(index for index, name in enumerate(names) if name in term.columns)
        sizes = [len(what_if.fields[names[index]].choices) for index in controls]
        n_combinations = math.prod(sizes)
        choice_indices = zip(
            controls, np.indices(sizes).reshape(len(sizes), n_combinations), strict=True
        )
        contributions = what_if.compute_contributions(
            term, {names[index]: indices for index, indices in choice_indices}, n_combinations
        )
        sums[controls] = sums.get(controls, 0) + contributions
    return sums


def _serialize_family(
    family: AdditiveHead,
    class_indices: list[int],
    what_if: WhatIfInputs,
    names: list[Hashable],
    table_controls: list[tuple[int, ...]],
) -> dict[str, Any]:
    # Subtracting the first class's score leaves the softmax unchanged and shortens the JSON.
    serialized = {
        controls: _to_rounded_list(
            (scores - scores[:, class_indices[:1]])[:, class_indices].ravel()
        )
        for controls, scores in _sum_terms(family, what_if, names).items()
    }
    return {
        "intercept": serialized[()],
        "tables": [serialized.get(controls, 0) for controls in table_controls],
    }


def _to_rounded_list(values: Array) -> list[Any]:
    if values.ndim > 1:
        return [_to_rounded_list(row) for row in values]
    return [value or 0 for value in values.round(DECIMALS).tolist()]


def _describe_fixed_inputs(
    context: ReportContext, what_if: WhatIfInputs, names: list[Hashable]
) -> str:
    fixed_encoders = [
        encoder
        for encoder in context.summary.get_variant_encoders(context.best_variant)
        if encoder.name not in names
    ]
    text_columns = [encoder.name for encoder in fixed_encoders if encoder.family == "text"]
    fixed_values, missing_columns = [], []
    for encoder in fixed_encoders:
        field = what_if.fields[encoder.name]
        name, choice = context.get_column_name(encoder.name), field.choices[field.default_index]
        if choice.raw_value is not None:
            fixed_values.append(f"{name} = {choice.label}")
        elif encoder.family != "text":
            missing_columns.append(name)
    sentences = [f"The probabilities are shifted, {context.prior_correction_text}."] * bool(
        context.prior_correction_text
    )
    n_unprofiled = len(context.classes) - len(context.profiled_classes)
    if n_unprofiled and not context.outcome.is_regression:
        class_text = formatting.format_plural(
            n_unprofiled, context.outcome.noun, context.outcome.plural_noun
        )
        sentences.append(f"The probabilities leave out {class_text} of fewer than five subjects.")
    if fixed_values:
        sentences.append(
            f"Held at typical values: {formatting.join_items(fixed_values, MAX_LISTED_COLUMNS)}."
        )
    if missing_columns:
        sentences.append(
            f"Left blank: {formatting.join_items(missing_columns, MAX_LISTED_COLUMNS)}."
        )
    if text_columns:
        sentences.append(
            f"Free text is left out, and counts as empty: {context.quote_columns(text_columns)}."
        )
    return " ".join(sentences)
