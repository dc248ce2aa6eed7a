"""Removal of categories from a fitted encoder, after which their values count as unseen."""

from dataclasses import replace
from itertools import compress

import numpy as np

from nbmagic.arrays import Array
from nbmagic.preprocessing.categories import UNSEEN
from nbmagic.preprocessing.encoders import CategoryParser, ColumnEncoder
from nbmagic.preprocessing.features import N_RESERVED_CODES, CategoricalFeature

MIN_CATEGORIES = 2


def remove_categories(column: ColumnEncoder, is_removed: Array) -> tuple[ColumnEncoder, Array]:
    """Return `column` without the categories in the mask, and the old code of each new code.

    Their training frequency is added to that of the unseen code. `column` is returned unchanged if
    fewer than `MIN_CATEGORIES` would remain.
    """
    parser, feature = column.parser, column.features[0]
    assert isinstance(parser, CategoryParser)
    assert isinstance(feature, CategoricalFeature)
    is_kept = ~is_removed
    while not is_kept.all() and is_kept.sum() >= MIN_CATEGORIES:
        mapping = parser.mapping.map_codes(np.where(is_kept, is_kept.cumsum() - 1, UNSEEN))
        mapping = replace(
            mapping,
            by_canonical_value={k: x for k, x in mapping.by_canonical_value.items() if x >= 0},
            by_normalized_value={k: x for k, x in mapping.by_normalized_value.items() if x >= 0},
        )
        # A category stays if its value would otherwise match another, as "aa" does "AA".
        required_codes = [
            code
            for value, code in parser.mapping.by_canonical_value.items()
            if not is_kept[code] and mapping.get_code(value) != UNSEEN
        ]
        if required_codes:
            is_kept[required_codes] = True
            continue
        old_codes = np.flatnonzero(np.append(is_kept, [True] * N_RESERVED_CODES))
        new_codes = np.full(len(feature.frequencies), len(old_codes) - 1)
        new_codes[old_codes] = np.arange(len(old_codes))
        labels = tuple(compress(feature.labels, is_kept))
        literals = tuple(x for x in column.patterns.parseable if mapping.get_code(x) != UNSEEN)
        return replace(
            column,
            features=(replace(feature.merge_codes(new_codes), labels=labels),),
            parser=replace(parser, mapping=mapping, n_categories=len(labels)),
            patterns=replace(column.patterns, parseable=literals),
        ), old_codes
    return column, np.arange(len(feature.frequencies))
