"""Building a `DecisionRule` from the options: positive class, threshold, costs and priors."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model.outcome import Outcome
from nbmagic.model.regression import RegressionOutcome
from nbmagic.options import Options
from nbmagic.parsing.values import canonicalize_value, normalize_value
from nbmagic.preprocessing.class_order import get_class_index, is_ordinal
from nbmagic.preprocessing.target import Target
from nbmagic.training.naive_bayes.families import compute_log_prior

POSITIVE_LABEL_PATTERN = re.compile(r"yes|true|pos|positive|\+")
NEGATIVE_LABEL_PATTERN = re.compile(
    r"0(\.0)?|-1(\.0)?|no|false|neg|negative|none|-|(no|not|non)[ _-].+"
)
BOOLEAN_LETTER_PAIRS = {
    frozenset(pair): dict(zip(pair, ("yes", "no"), strict=True)) for pair in ("yn", "tf")
}
PRIORS_SUM_TOLERANCE = 0.011  # Accepts three priors of 0.33.


def build_outcome(target: Target, weights: Array | None, options: Options) -> Outcome:
    """Build the outcome from all labeled rows, so that every split has the same positive class."""
    if options.is_regression:
        return RegressionOutcome(target.drop_rows())
    outcome = Outcome.from_target(target)
    is_ordered = is_ordinal(target, options.ordered)
    outcome = replace(outcome, is_ordinal=is_ordered and outcome.n_classes > 2)
    if options.positive is not None:
        return set_positive_class(outcome, options.positive)
    if not outcome.is_binary:
        return outcome
    class_weights = np.bincount(target.codes, weights, outcome.n_classes)
    return replace(outcome, positive=infer_positive_class(target, class_weights))


def set_positive_class(outcome: Outcome, label: Any) -> Outcome:
    return replace(outcome, positive=get_class_index(outcome.target, label, "positive"))


def build_decision_rule(
    outcome: Outcome, options: Options, class_frequencies: Array
) -> DecisionRule:
    """Build the decision rule. `class_frequencies` are per class or label, in the training rows."""
    if outcome.is_regression:
        return DecisionRule(outcome)
    threshold = options.threshold
    if threshold is not None and not outcome.is_multilabel and outcome.positive is None:
        raise NbmagicError(
            f"threshold needs two classes; got threshold = {threshold} with "
            f"{outcome.n_classes} classes. Name the class to threshold with positive, or "
            "remove threshold."
        )
    costs = None if options.costs is None else _build_cost_matrix(outcome, options.costs)
    if costs is not None and not costs.any():
        raise NbmagicError(
            "costs must be > 0 for at least one misclassification; got all zeros. Increase a "
            "cost, or remove costs."
        )
    priors = _resolve_priors(outcome, options, class_frequencies)
    prior_correction = (
        None if priors is None else _compute_prior_correction(outcome, priors, class_frequencies)
    )
    return DecisionRule(outcome, threshold, prior_correction, costs=costs, priors=priors)


def build_baseline_rule(
    decision_rule: DecisionRule, options: Options, class_frequencies: Array
) -> DecisionRule:
    """Return a rule that always predicts the minimum-cost class, or else the majority class."""
    if decision_rule.outcome.is_multilabel:
        return replace(decision_rule, threshold=None)
    if options.priors or (options.balance and options.costs is not None):
        class_frequencies = np.asarray(decision_rule.priors)
    class_index = replace(decision_rule, threshold=None).predict(class_frequencies[None])[0]
    return replace(decision_rule, constant_class=int(class_index))


def infer_positive_class(target: Target, class_weights: Array) -> int:
    """Return the index of the class with an affirmative label, or else the minority class."""
    words = [str(normalize_value(canonicalize_value(label))) for label in target.classes.tolist()]
    # A letter is Boolean only together with its opposite: F can mean female, and N north.
    words = [BOOLEAN_LETTER_PAIRS.get(frozenset(words), {}).get(word, word) for word in words]
    first, second = (
        bool(POSITIVE_LABEL_PATTERN.fullmatch(word)) - bool(NEGATIVE_LABEL_PATTERN.fullmatch(word))
        for word in words
    )
    if first == second:
        second, first = class_weights
    return int(second >= first)


def _build_cost_matrix(outcome: Outcome, costs: Any) -> Array:
    """Return costs of shape (n_classes, n_classes), indexed by true and predicted class."""
    if outcome.is_multilabel:
        raise NbmagicError(
            "costs is not supported for a multilabel target. Set threshold, or use the 0/1 "
            "column of one label as the target."
        )
    n_classes = outcome.n_classes
    if isinstance(costs, Mapping):
        error_costs = _convert_to_class_array(outcome, costs, "costs")
        return np.nan_to_num(error_costs, nan=1.0)[:, None] * (1 - np.eye(n_classes))
    frame: pd.DataFrame = costs
    matrix = np.full((n_classes, n_classes), np.nan)
    true_indices, predicted_indices = (
        [get_class_index(outcome.target, label, "costs") for label in axis] for axis in frame.axes
    )
    matrix[np.ix_(true_indices, predicted_indices)] = frame.to_numpy(float)
    if np.isnan(matrix).any():
        raise NbmagicError(
            "A costs DataFrame needs a row (true class) and a column (predicted class) for each "
            f"of {quote_names(outcome.classes.tolist())}; got shape {frame.shape} with "
            f"{np.isnan(matrix).sum()} costs missing."
        )
    return matrix


def _resolve_priors(outcome: Outcome, options: Options, class_frequencies: Array) -> Array | None:
    """Return the requested class priors, or None if there are none.

    Unspecified classes divide the remaining probability in proportion to `class_frequencies`.
    """
    if options.balance:
        return np.full(
            len(class_frequencies), 0.5 if outcome.is_multilabel else 1 / len(class_frequencies)
        )
    if not options.priors:
        return None
    priors = _convert_to_class_array(outcome, options.priors, "priors")
    is_unspecified, specified_sum = np.isnan(priors), np.nansum(priors)
    if outcome.is_multilabel:
        return np.where(is_unspecified, class_frequencies, priors)
    if (
        specified_sum >= 1
        if is_unspecified.any()
        else abs(specified_sum - 1) > PRIORS_SUM_TOLERANCE
    ):
        detail = (
            f", which leaves nothing for {quote_names(outcome.classes[is_unspecified].tolist())}"
        )
        raise NbmagicError(
            f"priors add up to {specified_sum:.3g}{detail * is_unspecified.any().item()}. "
            "The priors of all classes must sum to 1."
        )
    unspecified_priors = np.exp(compute_log_prior(class_frequencies)) * is_unspecified
    priors = np.where(
        is_unspecified,
        (1 - specified_sum) * unspecified_priors / max(unspecified_priors.sum(), 1e-300),
        priors,
    )
    return priors / priors.sum()


def _compute_prior_correction(outcome: Outcome, priors: Array, class_frequencies: Array) -> Array:
    """Return the score offsets that move `class_frequencies` to `priors`.

    A class with no training rows gets the mean offset; a full correction would make it dominate.
    """
    if outcome.is_multilabel:
        is_observed = (class_frequencies > 0) & (class_frequencies < 1)
        odds = [
            proba[is_observed] / (1 - proba[is_observed]) for proba in (priors, class_frequencies)
        ]
        correction = np.zeros(len(class_frequencies))
        correction[is_observed] = np.log(odds[0] / odds[1])
        return correction
    correction = np.log(priors) - compute_log_prior(class_frequencies)
    return np.where(class_frequencies > 0, correction, correction[class_frequencies > 0].mean())


def _convert_to_class_array(
    outcome: Outcome, values_by_label: Mapping[Any, float], option: str
) -> Array:
    """Convert the mapping from label to value into shape (n_classes,), with NaN if unspecified."""
    values = np.full(outcome.n_classes, np.nan)
    for label, value in values_by_label.items():
        class_index = get_class_index(outcome.target, label, option)
        if not np.isnan(values[class_index]):
            raise NbmagicError(
                f"{option} lists the class {quote_names([label])} twice. Remove one of the keys."
            )
        values[class_index] = value
    return values
