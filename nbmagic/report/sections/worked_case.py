"""A synthetic row that is changed one column at a time, with the model's probability at each."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from nbmagic.arrays import Array
from nbmagic.report.context import DisplayClass, ReportContext
from nbmagic.report.what_if import InputChoice, WhatIfInputs

MAX_COLUMNS = 5
BEAM_WIDTH = 20
MIN_CHANGE = 0.01  # The least change in probability that a step may show.
# A larger change is penalized and a larger probability earns no more, which avoids saturation.
MAX_REWARDED_CHANGE, MAX_REWARDED_PROBABILITY = 0.15, 0.85


class WorkedStep(NamedTuple):
    text: str
    probability: float
    change: str


class WorkedCase(NamedTuple):
    focus_class: DisplayClass
    steps: tuple[WorkedStep, ...]
    is_focus_predicted: bool  # For the final row.


def build_worked_case(context: ReportContext, what_if: WhatIfInputs) -> WorkedCase | None:
    """Return the case, or None if no choice changes the focus class's probability visibly."""
    focus_class, fields = context.focus_class, what_if.fields
    names = [name for name in context.summary.nonzero_importance if len(fields[name].choices) > 1]
    names = names[:MAX_COLUMNS]
    choice_indices, proba = _search_choices(what_if, names, focus_class)
    probabilities = proba[:, focus_class.index].tolist()
    steps = [WorkedStep("Start: each column at its median or mode", probabilities[0], change="")]
    for name, index, probability in zip(names, choice_indices, probabilities[1:], strict=True):
        field = fields[name]
        if index != field.default_index:
            old, new = (_format_choice(field.choices[x]) for x in (field.default_index, index))
            text = f"{context.get_column_name(name)}: {old} → {new}"
            change = _format_change(steps[-1].probability, probability)
            steps.append(WorkedStep(text, probability, change))
    if len(steps) == 1:
        return None
    y_pred = context.decision_rule.predict(proba[-1:])
    is_predicted = context.outcome.get_class_mask(y_pred, focus_class.index)[0]
    return WorkedCase(focus_class, tuple(steps), bool(is_predicted))


def _search_choices(
    what_if: WhatIfInputs, names: list[Hashable], class_: DisplayClass
) -> tuple[list[int], Array]:
    """Return a choice index per name, and probabilities of shape (len(names) + 1, n_classes).

    A beam search prefers many visible steps that end at a high probability of `class_`.
    """
    paths = np.empty((1, 0), np.intp)  # Shape (n_paths, n_steps).
    proba, step_rewards = what_if.default_proba[None, None], np.zeros(1)
    for name in names:
        field = what_if.fields[name]
        parents, choices = np.indices((len(paths), len(field.choices))).reshape(2, -1)
        paths = np.column_stack([paths[parents], choices])
        step_proba = what_if.predict_proba(dict(zip(names, paths.T, strict=False)), len(paths))
        proba = np.concatenate([proba[parents], step_proba[:, None]], axis=1)
        before, after = proba[:, -2:, class_.index].T
        changes = abs(after - before)
        step_rewards = step_rewards[parents] + np.sqrt(changes.clip(max=MAX_REWARDED_CHANGE))
        step_rewards -= (changes - MAX_REWARDED_CHANGE).clip(0) / 2
        rewards = step_rewards + 2 * np.sqrt(after.clip(max=MAX_REWARDED_PROBABILITY))
        is_visible = changes >= min(MIN_CHANGE, class_.frequency)
        candidates = np.flatnonzero(is_visible | (choices == field.default_index))
        # Among equal rewards, prefer the smaller last change.
        order = np.lexsort((changes[candidates], -rewards[candidates].round(6)))
        kept = candidates[order[:BEAM_WIDTH]]
        paths, proba, step_rewards = paths[kept], proba[kept], step_rewards[kept]
    return paths[0].tolist(), proba[0]


def _format_choice(choice: InputChoice) -> str:
    if choice.raw_value is None:
        return choice.label.strip("()")
    is_number = choice.numeric_value is not None or choice.label.isdigit()
    return choice.label if is_number else f"“{choice.label}”"


def _format_change(before: float, after: float) -> str:
    """Format percentage points, as the difference of the rounded percentages if that is not 0."""
    points = round(after * 100) - round(before * 100)
    return (f"{points:+d}" if points else f"{(after - before) * 100:+.1g}").replace("-", "−")
