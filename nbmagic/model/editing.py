"""`edit_terms`: a new model from an edited copy of the table that `terms()` returns."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.model.compaction import MIN_BIN_ROWS
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.heads import AdditiveHead
from nbmagic.model.inspection.explanations import INTERCEPT_NAME, list_terms
from nbmagic.model.metadata import LineChange, ModelEdit, ModelMetadata
from nbmagic.model.terms import NumericTerm, TableTerm, Term, TextTerm
from nbmagic.preprocessing.features import CategoricalFeature

HIDDEN_VALUE = "(hidden)"
KEY_COLUMNS, BOUND_COLUMNS = ("term", "value", "class"), ("lower", "upper")
# A smaller relative difference is the rounding of a spreadsheet or CSV file, and is no edit.
ROUNDING_TOLERANCE = 1e-9


def edit_terms(model: FittedModel, edited: Any, reason: Any) -> FittedModel:
    """Return `model` with the contributions in `edited`. A line that it lacks contributes 0."""
    if not isinstance(reason, str) or not reason.strip():
        raise NbmagicError(f"reason must be a text that says why the terms change; got {reason!r}.")
    model = model.tabulated
    heads = [head for head in model.heads if isinstance(head, AdditiveHead)]
    if len(heads) < len(model.heads):
        raise NbmagicError(
            f"edit_terms requires a sum of terms, such as column_stacked; got {model.variant!r}."
        )
    original = list_terms(model.heads, model.decision_rule)
    before, after = _read_scores(original, _match_lines(original, edited))
    is_changed = ~np.isclose(after, before, ROUNDING_TOLERANCE, 1e-14)
    if not is_changed.any():
        raise NbmagicError("edited_terms equals terms(). Change a contribution, or drop a line.")
    after = np.where(is_changed, after, before)
    new_heads, changes, stop = [], list[LineChange](), 0
    for head in heads:
        n_outputs = 1 if model.outcome.is_multilabel else len(head.intercept)
        start, stop = stop, stop + n_outputs
        intercept = head.intercept.copy()
        intercept[-n_outputs:] += (after - before)[start:stop]
        terms, term_by_line = [], dict[int, Term | None].fromkeys(range(start, stop))
        for term in head.terms:
            line_indices = term.list_lines().score_indices
            start, stop = stop, stop + len(line_indices) * n_outputs
            term_by_line |= dict.fromkeys(range(start, stop), term)
            new_scores = after[start:stop].reshape(-1, n_outputs)
            changed_lines = np.flatnonzero(
                is_changed[start:stop].reshape(-1, n_outputs).any(axis=1)
            )
            # A label's contribution is the score of its class 1, with 0 for its class 0.
            new_scores = np.pad(new_scores, [(0, 0), (len(intercept) - n_outputs, 0)])
            if not len(changed_lines):
                terms.append(term)
            elif new_scores.any():
                updates = [(line_indices[int(line)], new_scores[line]) for line in changed_lines]
                terms.append(_replace_scores(term, updates))
        new_heads.append(replace(head, intercept=intercept, terms=tuple(terms)))
        changed_terms = {line: term for line, term in term_by_line.items() if is_changed[line]}
        changes += _record_changes(original, changed_terms, before, after, model.metadata)
    edits = (*model.metadata.edits, ModelEdit(reason, tuple(changes)))
    return replace(
        model,
        heads=tuple(new_heads),
        risk_coverage=None,
        error_model=None,
        metadata=replace(model.metadata, reference_scores=None, edits=edits),
    ).compacted.pruned


def _match_lines(original: pd.DataFrame, edited: Any) -> pd.DataFrame:
    """Validate `edited`, and return it indexed by the position of each line in `original`."""
    if not isinstance(edited, pd.DataFrame):
        raise NbmagicError(
            f"edited_terms must be a pandas DataFrame from terms(); got {type(edited).__name__}."
        )
    key_columns = [name for name in KEY_COLUMNS if name in original]
    if absent := [x for x in (*key_columns, "contribution") if [*edited.columns].count(x) != 1]:
        raise NbmagicError(f"edited_terms needs exactly one column named {quote_names(absent)}.")
    original_keys = _build_keys(original[key_columns])
    position_by_key = {key: position for position, key in enumerate(original_keys)}
    positions = np.array(
        [position_by_key.get(x, -1) for x in _build_keys(edited[key_columns])], int
    )

    def reject_lines(is_invalid: Any, problem: str) -> None:
        for index in np.flatnonzero(is_invalid)[:1]:
            line = _describe_line(edited.iloc[index])
            raise NbmagicError(f"Line {edited.index[index]} of edited_terms ({line}) {problem}.")

    reject_lines(positions < 0, "is not in this model's terms(), or repeats a line")
    for name in (x for x in BOUND_COLUMNS if x in edited):
        pairs = zip(edited[name], original[name].iloc[positions], strict=True)
        reject_lines(
            [_format_key(new) != _format_key(old) for new, old in pairs],
            f"has another {name} than in terms(). To move an edge, fit again with bins",
        )
    numbers = {}
    for name in (x for x in ("contribution", "factor") if x in edited and x in original):
        numbers[name] = pd.to_numeric(edited[name], "coerce").to_numpy(float, na_value=np.nan)
        reject_lines(~np.isfinite(numbers[name]), f"has a {name} that is not a finite number")
    is_base = (original["term"] == INTERCEPT_NAME) & original["value"].isna()
    for position in np.setdiff1d(np.flatnonzero(is_base), positions)[:1]:
        raise NbmagicError(
            f"edited_terms lacks line {position} ({_describe_line(original.iloc[position])}). "
            "Pass the whole table: any other line that it lacks contributes 0."
        )
    matched = pd.DataFrame(numbers, positions)
    if "factor" in original:
        matched["factor"] = _resolve_factors(original, matched)
        reject_lines(matched["factor"] <= 0, "implies a factor <= 0")
    return matched


def _resolve_factors(original: pd.DataFrame, matched: pd.DataFrame) -> Array:
    """Return each line's edited `factor`, or else the factor that its `contribution` implies."""
    base, contributions = original["factor"].iloc[0], matched["contribution"].to_numpy()
    implied = np.where(matched.index == 0, contributions, 1 + contributions / base)
    old_factors = original["factor"].to_numpy()[matched.index]
    factors = np.asarray(matched.get("factor", old_factors))
    return np.where(np.isclose(factors, old_factors, ROUNDING_TOLERANCE, 0), implied, factors)


def _read_scores(original: pd.DataFrame, matched: pd.DataFrame) -> tuple[Array, Array]:
    """Return the old and the new additive score of each line of `original`."""
    before, edited_scores = (
        np.log(x["factor"].to_numpy()) if "factor" in x else x["contribution"].to_numpy()
        for x in (original, matched)
    )
    after = np.zeros(len(before))
    after[matched.index] = edited_scores
    return before, after


def _build_keys(key_frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Yield each line's key, then the count of earlier lines with that key."""
    counts: dict[tuple[str, ...], int] = {}
    for line in key_frame.itertuples(index=False):
        key = tuple(map(_format_key, line))
        counts[key] = counts.get(key, -1) + 1
        yield *key, counts[key]


def _format_key(value: Any) -> str:
    """Return a text for `value` that writing and reading a CSV file preserves."""
    text = "nan" if value is None or value is pd.NA or value is pd.NaT else str(value)
    try:
        return f"{float(text):.14g}"
    except ValueError:
        return text


def _describe_line(line: pd.Series) -> str:
    return ", ".join(f"{name} {quote_names([line[name]])}" for name in KEY_COLUMNS if name in line)


def _replace_scores(term: Term, updates: list[tuple[Array, Array]]) -> Term:
    """Return `term` with each (score indices, scores) of `updates`. A curve becomes steps."""
    if isinstance(term, TextTerm):
        weights = {transform: table.copy() for transform, table in term.weights.items()}
        edited_transform = "presence" if "presence" in weights else next(iter(weights))
        for indices, scores in updates:
            for transform, table in weights.items():
                table[indices] = scores if transform == edited_transform else 0
        return replace(term, weights=weights)
    table_term = term.to_steps() if isinstance(term, NumericTerm) else term
    assert isinstance(table_term, TableTerm)
    table = table_term.scores.reshape(-1, table_term.scores.shape[-1]).copy()
    for indices, scores in updates:
        table[indices] = scores
    return replace(table_term, scores=table.reshape(table_term.scores.shape))


def _record_changes(
    original: pd.DataFrame,
    term_by_line: Mapping[int, Term | None],
    before: Array,
    after: Array,
    metadata: ModelMetadata,
) -> Iterator[LineChange]:
    """Yield the changed lines, without any word, rare category or personal value."""
    lines = original.iloc[list(term_by_line)].to_dict("records")
    for line, (position, term) in zip(lines, term_by_line.items(), strict=True):
        value = "" if term is None else str(line["value"])
        if term and not _can_record_value(term, line["share"], metadata):
            value = HIDDEN_VALUE
        class_name = str(line.get("class", ""))
        yield LineChange(line["term"], value, class_name, before[position], after[position])


def _can_record_value(term: Term, frequency: float, metadata: ModelMetadata) -> bool:
    if isinstance(term, TextTerm) or set(term.columns) & set(metadata.hidden_columns):
        return False
    return all(
        frequency * metadata.n_rows >= MIN_BIN_ROWS
        and all(metadata.value_policy.mark_values(feature.column, feature.labels))
        for feature in term.features
        if isinstance(feature, CategoricalFeature)
    )
