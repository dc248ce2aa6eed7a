"""Term contributions as long-format DataFrames, for given rows or for the whole model."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import exprel

from nbmagic.arrays import Array
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.heads import AdditiveHead, Head, MixtureHead, StackingHead, predict_family_proba
from nbmagic.model.regression import RegressionHead
from nbmagic.model.terms import NO_BOUNDS
from nbmagic.parsing.values import to_object_array

INTERCEPT_NAME, WEIGHT_NAME = "(base)", "(weight)"
EXPLANATION_COLUMNS = ("row", "class", "term", "value", "contribution", "factor")

# The term name, then per entry: a row index or frequency, a value, and contributions by class.
TermEntries = tuple[str, Array, list[Any], Array]


def explain_rows(
    heads: Sequence[Head], decision_rule: DecisionRule, batch: FeatureBatch, index: pd.Index
) -> pd.DataFrame:
    """Return the columns row, class, term, value and contribution, sorted by row and class."""
    entries_by_head = [
        _iter_row_entries(head, decision_rule, head_index, batch)
        for head_index, head in enumerate(heads)
    ]
    frame = _build_long_frame(entries_by_head, decision_rule, "row", sort_by_key=True)
    if _is_multiplicative(heads[0]):
        frame = _convert_row_factors(frame)
    frame["row"] = index.to_flat_index().take(frame["row"])
    return frame[[name for name in EXPLANATION_COLUMNS if name in frame]]


def list_terms(heads: Sequence[Head], decision_rule: DecisionRule) -> pd.DataFrame:
    """Return the columns term, value, class, share, contribution, lower and upper."""
    entries_by_head = [
        _iter_model_entries(head, decision_rule, head_index)
        for head_index, head in enumerate(heads)
    ]
    frame = _build_long_frame(entries_by_head, decision_rule, "share", sort_by_key=False)
    values, bounds = zip(*frame["value"], strict=True)
    frame["value"] = pd.Series(to_object_array([*values]), dtype=object)
    frame = frame.assign(**build_bound_columns(bounds))
    if not _is_multiplicative(heads[0]):
        return frame
    factors = np.exp(frame["contribution"].to_numpy())
    # The effect on the base prediction, which is the first entry.
    contributions = np.append(factors[0], factors[0] * (factors[1:] - 1))
    return frame.assign(contribution=contributions, factor=factors)


def build_bound_columns(bounds: Sequence[tuple[Any, Any]]) -> dict[str, pd.Series]:
    """Return the columns `lower` and `upper`, which are floats unless a bound is a date."""
    return {
        name: pd.Series([pd.Timestamp(x) if isinstance(x, date) else x for x in values])
        for name, values in zip(("lower", "upper"), zip(*bounds, strict=True), strict=True)
    }


def _is_multiplicative(head: Head) -> bool:
    return isinstance(head, RegressionHead) and head.is_multiplicative


def _convert_row_factors(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert log factors to `factor`, and to a `contribution` in the target's units.

    A row's distance from the base is divided among its terms in proportion to their log factors.
    """
    log_factors, rows = frame["contribution"].to_numpy(), frame["row"].to_numpy()
    is_intercept = np.diff(rows, prepend=-1) > 0
    log_ratios = np.bincount(rows, log_factors * ~is_intercept)[rows]
    base = np.exp(log_factors[is_intercept])[rows]
    contributions = np.where(is_intercept, base, base * exprel(log_ratios) * log_factors)
    return frame.assign(contribution=contributions, factor=np.exp(log_factors))


def _get_display_intercept(
    head: AdditiveHead | StackingHead, decision_rule: DecisionRule, head_index: int
) -> Array:
    """Return the intercept of `head` as displayed, including the prior correction."""
    outcome = decision_rule.outcome
    intercept = (
        outcome.center_contributions(head.intercept) if outcome.is_multilabel else head.intercept
    )
    return (
        intercept
        if decision_rule.prior_correction is None
        else intercept + decision_rule.prior_correction[head_index : head_index + len(intercept)]
    )


def _iter_row_entries(
    head: Head, decision_rule: DecisionRule, head_index: int, batch: FeatureBatch
) -> Iterator[TermEntries]:
    """Yield the contributions of the intercept and of each term or family to `batch`."""
    outcome = decision_rule.outcome
    row_indices = np.arange(batch.n_rows)
    no_values = [None] * batch.n_rows
    if isinstance(head, MixtureHead):
        family_contributions = {
            name: contribution.T
            for name, contribution in head.compute_family_contributions(
                predict_family_proba(head, batch)
            ).items()
        }
        # A multilabel head displays only its positive class
        displayed_classes = slice(outcome.is_multilabel, None)
        scale = np.ones(next(iter(family_contributions.values())).shape[1])
        if decision_rule.prior_correction is not None:
            scale[displayed_classes] = np.exp(
                decision_rule.prior_correction[
                    head_index : head_index + len(scale[displayed_classes])
                ]
            )
        scale = scale / (sum(family_contributions.values()) @ scale)[:, None]
        yield INTERCEPT_NAME, row_indices, no_values, 0 * scale[:, displayed_classes]
        yield from (
            (name, row_indices, no_values, (contribution * scale)[:, displayed_classes])
            for name, contribution in family_contributions.items()
        )
        return
    yield (
        INTERCEPT_NAME,
        row_indices,
        no_values,
        np.tile(_get_display_intercept(head, decision_rule, head_index), (batch.n_rows, 1)),
    )
    if isinstance(head, StackingHead):
        for name, contribution in head.compute_family_contributions(
            predict_family_proba(head, batch)
        ).items():
            yield name, row_indices, no_values, outcome.center_contributions(contribution.T)
        return
    for term in head.terms:
        entry_rows, values, contributions = term.explain_rows(batch.values)
        yield term.name, entry_rows, values, outcome.center_contributions(contributions)


def _iter_model_entries(
    head: Head, decision_rule: DecisionRule, head_index: int
) -> Iterator[TermEntries]:
    """Yield the intercepts, family weights and term listings of `head`.

    Each value is a pair: the displayed value, and its (lower, upper).
    """
    outcome, full_frequency = decision_rule.outcome, np.ones(1)
    if not isinstance(head, MixtureHead):
        yield (
            INTERCEPT_NAME,
            full_frequency,
            [(None, NO_BOUNDS)],
            _get_display_intercept(head, decision_rule, head_index)[None],
        )
    for name, family in head.families.items():
        intercept = outcome.center_contributions(family.intercept[None])
        if isinstance(head, MixtureHead):
            yield (
                name,
                full_frequency,
                [(WEIGHT_NAME, NO_BOUNDS)],
                np.full_like(intercept, head.weights[name]),
            )
        elif isinstance(head, StackingHead):
            values = [False, True] if outcome.is_multilabel else outcome.classes.tolist()
            yield (
                name,
                np.ones(len(values)),
                [(value, NO_BOUNDS) for value in values],
                outcome.center_contributions(head.coefficients[name].T),
            )
        if name and outcome.is_regression:
            continue  # A family's terms are log-likelihoods of bands, not parts of the prediction.
        if name:
            yield f"{name}: {INTERCEPT_NAME}", full_frequency, [(None, NO_BOUNDS)], intercept
        for term in family.terms:
            line_values, frequencies, contributions, bounds, _ = term.list_lines()
            values = [*zip(line_values, bounds, strict=True)]
            title = f"{name}: {term.name}" if name else term.name
            yield title, frequencies, values, outcome.center_contributions(contributions)


def _build_long_frame(
    entries_by_head: Sequence[Iterator[TermEntries]],
    decision_rule: DecisionRule,
    key: str,
    *,
    sort_by_key: bool,
) -> pd.DataFrame:
    """Return one row per entry and class. `sort_by_key` sorts by `key`, then by class."""
    term_codes: dict[str, int] = {}
    chunks = []
    for head_index, entries in enumerate(entries_by_head):
        for name, keys, values, contributions in entries:
            n_classes = contributions.shape[1]
            chunks.append(
                (
                    np.full(contributions.size, term_codes.setdefault(name, len(term_codes))),
                    to_object_array(values).repeat(n_classes),
                    np.tile(np.arange(n_classes) + head_index, len(keys)),
                    keys.repeat(n_classes),
                    contributions.ravel(),
                )
            )
    terms, all_values, classes, keys, contributions = map(np.concatenate, zip(*chunks, strict=True))
    order = np.lexsort((classes, keys)) if sort_by_key else slice(None)
    frame = pd.DataFrame(
        {
            "term": pd.Index(list(term_codes)).take(terms[order]),
            "value": pd.Series(all_values[order], dtype=object),
            "class": decision_rule.outcome.class_index.take(classes[order]),
            key: keys[order],
            "contribution": contributions[order],
        }
    )
    return frame.drop(columns="class") if decision_rule.outcome.is_regression else frame
