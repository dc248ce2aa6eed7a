"""Class lookup by label, and the order of ordinal classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from nbmagic.exceptions import NbmagicError, make_unknown_name_error, quote_names
from nbmagic.parsing.values import canonicalize_value, get_natural_sort_key
from nbmagic.preprocessing.categories import MISSING, UNSEEN
from nbmagic.preprocessing.target import Target


def get_class_index(target: Target, label: Any, option: str) -> int:
    """Return the index of the class `label`, normalized like a raw value. Errors name `option`."""
    index = target.mapping.get_code(label)
    if index < 0:
        error = make_unknown_name_error(
            "label" if target.is_multilabel else "class", label, target.classes.tolist()
        )
        raise NbmagicError(f"In {option}: {error}{_describe_label_encoding(target)}")
    return index


def _describe_label_encoding(target: Target) -> str:
    """Return a hint if the classes are 0 to n - 1, as after scikit-learn's `LabelEncoder`."""
    if target.classes.dtype.kind not in "iu" or (
        sorted(target.classes.tolist()) != [*range(len(target.classes))]
    ):
        return ""
    return (
        " Note that cross_val_predict(method='predict_proba') and scikit-learn's voting and "
        "stacking ensembles replace each label with its index among the sorted labels. There, "
        "name the class by that index: sorted(set(y)).index(label)."
    )


def sort_label_indices(labels: list[Any]) -> list[int]:
    try:
        return sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:  # Numbers mixed with strings.
        return sorted(
            range(len(labels)),
            key=lambda index: get_natural_sort_key(canonicalize_value(labels[index])),
        )


def is_ordinal(target: Target, ordered: Any) -> bool:
    return bool(getattr(target.dtype, "ordered", False) if ordered is None else ordered)


def reorder_classes(target: Target, ordered: Any) -> Target:
    """Return the target with its classes in the order of `ordered`, or else of its dtype."""
    if not is_ordinal(target, ordered):
        return target
    if target.is_multilabel:
        raise NbmagicError("ordered does not apply to a multilabel target. Remove ordered.")
    if ordered is None or (ordered is True and is_ordinal(target, None)):
        ordered = target.dtype.categories
    elif ordered is True:
        ordered = sorted(
            target.classes.tolist(),
            key=lambda label: get_natural_sort_key(canonicalize_value(label)),
        )
    # `ordered` may list classes that no row has.
    order = list(dict.fromkeys(code for code in map(target.mapping.get_code, ordered) if code >= 0))
    if len(order) < len(target.classes):
        missing_classes = np.delete(target.classes, order).tolist()
        raise NbmagicError(
            f"ordered must list every class, lowest first; missing {quote_names(missing_classes)}."
            f"{'' if order else _describe_label_encoding(target)}"
        )
    new_indices = np.argsort(order)
    return replace(
        target,
        classes=target.classes[order],
        codes=new_indices.astype(target.codes.dtype)[target.codes],
        mapping=target.mapping.map_codes(np.append(new_indices, [UNSEEN, MISSING])),
    )
