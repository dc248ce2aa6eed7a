"""The prior and likelihood tables of a naive Bayes model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.packed_terms import compute_softmax
from nbmagic.model.terms import MISSING_LABEL, NumericTerm, TableTerm, Term, TextTerm
from nbmagic.parsing.values import to_object_array

PRIOR_NAME = "(prior)"
# With alpha=0, zero counts are floored below this value; they are displayed as 0
MIN_LIKELIHOOD = 1e-9


def build_likelihood_table(model: FittedModel) -> pd.DataFrame:
    """Return the columns column, value, class and likelihood."""
    if model.metadata.edits:
        raise NbmagicError("An edited model has no likelihoods. Call terms() instead.")
    if model.variant == "column_stacked":
        raise NbmagicError(
            "likelihoods() requires a naive Bayes variant, such as 'joint'; got "
            "'column_stacked', which is not a product of likelihoods. Call terms() instead."
        )
    variant, heads, decision_rule = model.variant, model.compacted.heads, model.decision_rule
    outcome, labels, frames = decision_rule.outcome, decision_rule.outcome.classes.tolist(), []
    head_priors = [
        compute_softmax(next(iter(head.families.values())).intercept[:, None]) for head in heads
    ]
    priors = decision_rule.apply_prior_correction(outcome.assemble_proba(head_priors))[0]
    for head_index, head in enumerate(heads):
        classes = (
            [f"not {labels[head_index]}", labels[head_index]] if outcome.is_multilabel else labels
        )
        class_priors = (
            np.array([1 - priors[head_index], priors[head_index]])
            if outcome.is_multilabel
            else priors
        )
        frames.append(_build_long_frame(PRIOR_NAME, [None], classes, class_priors[None]))
        for name, family in head.families.items():
            for term in family.terms:
                for values, table in _iter_likelihood_tables(
                    term, is_multinomial=(name or variant) == "multinomial"
                ):
                    (feature,) = term.features
                    column = feature.column if feature.name == str(feature.column) else feature.name
                    frames.append(_build_long_frame(column, values, classes, table))
    return pd.concat(frames, ignore_index=True).infer_objects()


def _build_long_frame(
    column: Any, values: list[Any], classes: list[Any], table: Array
) -> pd.DataFrame:
    """Return one row per value and class from `table` of shape (n_values, n_classes)."""
    columns = {
        "column": to_object_array([column]).repeat(table.size),
        "value": to_object_array(values).repeat(len(classes)),
        "class": np.tile(to_object_array(classes), len(values)),
    }
    return pd.DataFrame(columns, dtype=object).assign(likelihood=table.ravel())


def _iter_likelihood_tables(
    term: Term, *, is_multinomial: bool
) -> Iterator[tuple[list[Any], Array]]:
    """Yield values and their likelihoods, of shape (n_values, n_classes)."""
    if isinstance(term, TableTerm):
        values, _, log_likelihoods, *_ = term.to_listing()
        yield _drop_uninformative_values(values, log_likelihoods, np.exp(log_likelihoods))
    elif isinstance(term, TextTerm):
        ((transform, table),) = term.weights.items()
        exp_weights = np.exp(table[:-1])
        likelihoods = exp_weights / (1 + exp_weights) if transform == "presence" else exp_weights
        yield _drop_uninformative_values(list(term.features[0].words), table[:-1], likelihoods)
    elif isinstance(term, NumericTerm):
        yield from _iter_numeric_tables(term, is_multinomial)


def _iter_numeric_tables(
    term: NumericTerm, is_multinomial: bool
) -> Iterator[tuple[list[Any], Array]]:
    """Yield the bin likelihoods or distribution parameters of a numeric term."""
    binning, coefficients = term.features[0].binning, term.coefficients
    if coefficients is None:
        values, _, log_likelihoods, *_ = term.to_listing()
        yield _drop_uninformative_values(values, log_likelihoods, np.exp(log_likelihoods))
        return
    if len(coefficients) > 2 and coefficients[2].any():
        variances = -0.5 / coefficients[2]
        mean = binning.mean + binning.std * coefficients[1] * variances
        std = binning.std * variances**0.5
        yield ["mean", "std"], np.array([mean, std])
    else:
        yield ["share" if is_multinomial else "rate"], np.exp(coefficients[1:2] / binning.std)
    if term.bin_scores is not None:
        yield [MISSING_LABEL], np.exp(term.bin_scores[-2:-1])


def _drop_uninformative_values(
    values: list[Any], log_likelihoods: Array, likelihoods: Array
) -> tuple[list[Any], Array]:
    """Drop the values whose log-likelihoods are all zero, such as the missing value."""
    indices = np.flatnonzero(log_likelihoods.any(axis=1))
    return [values[index] for index in indices], np.where(
        likelihoods[indices] < MIN_LIKELIHOOD, 0, likelihoods[indices]
    )
