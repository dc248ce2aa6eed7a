"""Rankings of rows and of classes, with reason codes: the columns that most increase a score."""

import datetime as dt
from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.heads import AdditiveHead, Head, MixtureHead
from nbmagic.model.packed_terms import compute_softmax
from nbmagic.model.terms import ABSENT_WORDS_LABEL, Term, TextTerm
from nbmagic.options import is_integer_at_least
from nbmagic.parsing.values import UniqueValues, canonicalize_value, get_raw_values, to_label
from nbmagic.preprocessing.features import BLANK_TEXT_TOKEN
from nbmagic.preprocessing.frames import get_row_index

# A reason adds at least this much to the log-odds, and this fraction of the row's first reason.
MIN_REASON_LOG_ODDS, MIN_REASON_FRACTION = 0.05, 0.05
LOG_ODDS_PER_PROBABILITY = 4  # the minimum slope of the logit
MAX_QUOTED_WORDS = 3
MAX_CHUNK_SIZE = 2_000_000  # n_terms * n_rows per chunk, which bounds memory use
MIN_TOTAL_CONTRIBUTION = 0.2  # keeps a family's scale finite when its contributions cancel


def validate_count(name: str, value: Any) -> None:
    if not is_integer_at_least(value, 0):
        raise NbmagicError(f"{name} must be an integer >= 0; got {value!r}.")


def rank_rows(
    model: FittedModel, batch: FeatureBatch, rows: Any, top: int | None, n_reasons: int
) -> pd.DataFrame:
    """Return the result of `Model.rank`. `batch` is the encoding of `rows`."""
    class_index, rows = model.outcome.get_ranking_class(), _to_raw_frame(rows)
    proba = model.predict_batch_proba(batch)[:, class_index]
    order = np.argsort(-proba, kind="stable")[:top]
    row_indices = order  # indices into `batch`, which is reordered only if `top` truncates it
    if len(order) < batch.n_rows:
        batch, rows, row_indices = batch[order], rows.iloc[order], np.arange(len(order))
    reasons = _build_reasons(model, class_index, batch, rows, n_reasons)[:, row_indices]
    columns = {"chance": proba[order]} | _to_reason_columns(reasons)
    return pd.DataFrame(columns, rows.index[row_indices])


def rank_classes(
    model: FittedModel, batch: FeatureBatch, rows: Any, k: Any, n_reasons: int
) -> pd.DataFrame:
    """Return the result of `Model.predict_top_k`. `batch` is the encoding of `rows`."""
    outcome, rows = model.outcome, _to_raw_frame(rows)
    if outcome.is_regression:
        raise NbmagicError("predict_top_k applies only to classes; the task is regression.")
    if not is_integer_at_least(k, 1) or k > outcome.n_classes:
        raise NbmagicError(
            f"k must be an integer from 1 to {outcome.n_classes}, the number of "
            f"{outcome.plural_noun}; got {k!r}."
        )
    proba = model.predict_batch_proba(batch)
    top_classes = np.argsort(-proba, axis=1, kind="stable")[:, :k]
    labels = pd.Series(
        outcome.classes, dtype=None if outcome.is_multilabel else outcome.target.dtype
    )
    columns: dict[str, Any] = {}
    for rank, class_indices in enumerate(top_classes.T, 1):
        columns[f"class_{rank}"] = labels.take(class_indices).reset_index(drop=True)
        columns[f"probability_{rank}"] = proba[np.arange(len(proba)), class_indices]
    reasons = np.empty((n_reasons, batch.n_rows), object)
    for class_index in np.unique(top_classes[:, 0]).tolist() if n_reasons else ():
        row_indices = np.flatnonzero(top_classes[:, 0] == class_index)
        reasons[:, row_indices] = _build_reasons(
            model, class_index, batch[row_indices], rows.iloc[row_indices], n_reasons
        )
    return pd.DataFrame(columns | _to_reason_columns(reasons)).set_axis(rows.index)


def _to_raw_frame(rows: Any) -> pd.DataFrame:
    """Return the raw values that reasons quote. A sparse matrix is one text term, and has none."""
    return rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(index=get_row_index(rows))


def _to_reason_columns(reasons: Array) -> dict[str, Any]:
    return {f"reason_{rank}": pd.array(texts, "string") for rank, texts in enumerate(reasons, 1)}


def _build_reasons(
    model: FittedModel, class_index: int, batch: FeatureBatch, rows: pd.DataFrame, n_reasons: int
) -> Array:
    """Return the reasons for a class, shape (n_reasons, n_rows), padded with None."""
    # Each label has a binary head, whose class 1 means that the label is present.
    head_index, positive = (class_index, 1) if model.outcome.is_multilabel else (0, class_index)
    head, column_names = model.heads[head_index], dict(model.metadata.column_names)
    terms = [term for family in head.families.values() for term in family.terms]
    columns = list(dict.fromkeys(column for term in terms for column in term.columns))
    text_terms = {term.columns[0]: term for term in terms if isinstance(term, TextTerm)}
    top_columns = np.full((n_reasons, batch.n_rows), -1)
    step = max(MAX_CHUNK_SIZE // max(len(terms), 1), 1)
    for start in range(0, batch.n_rows if n_reasons and columns else 0, step):
        row_slice = slice(start, start + step)
        top_columns[:, row_slice] = _find_top_columns(
            head, positive, batch[row_slice], columns, n_reasons
        )
    all_phrases: list[str] = []
    phrase_indices = np.full(top_columns.shape, -1)  # indices into `all_phrases`
    for column_index, flat_indices in (
        pd.Series(top_columns.ravel()).groupby(top_columns.ravel()).indices.items()
    ):
        if column_index < 0:
            continue
        name, row_indices = columns[column_index], flat_indices % batch.n_rows
        display_name = column_names.get(str(name), str(name))
        if name in text_terms:
            local_indices = np.arange(len(row_indices))
            phrases = _build_text_reasons(
                text_terms[name], positive, batch[row_indices], display_name
            )
        else:
            unique_values = UniqueValues.from_values(get_raw_values(rows[name])[row_indices])
            local_indices = unique_values.inverse + 1
            phrases = [
                f"{display_name} is {_format_value(value)}"
                for value in (None, *unique_values.values)
            ]
        phrase_indices.flat[flat_indices] = local_indices + len(all_phrases)
        all_phrases += phrases
    return np.array([*all_phrases, None], object)[phrase_indices]


def _find_top_columns(
    head: Head, positive: int, batch: FeatureBatch, columns: list[Hashable], n_reasons: int
) -> Array:
    """Return indices into `columns`, or -1 for none, with shape (n_reasons, n_rows)."""
    column_scores = np.zeros((len(columns), batch.n_rows))
    column_indices = dict(zip(columns, count()))
    for term, contributions in _iter_term_contributions(head, positive, batch):
        for column in term.columns:
            column_scores[column_indices[column]] += contributions / len(term.columns)
    top_columns, row_indices = np.full((n_reasons, batch.n_rows), -1), np.arange(batch.n_rows)
    min_scores = np.maximum(MIN_REASON_LOG_ODDS, MIN_REASON_FRACTION * column_scores.max(axis=0))
    for rank in range(min(n_reasons, len(columns))):
        best = column_scores.argmax(axis=0)
        top_columns[rank] = np.where(column_scores[best, row_indices] < min_scores, -1, best)
        column_scores[best, row_indices] = 0
    return top_columns


def _iter_term_contributions(
    head: Head, positive: int, batch: FeatureBatch
) -> Iterator[tuple[Term, Array]]:
    """Yield each term with its contribution to the log-odds of class `positive`, shape (n_rows,).

    A family's contribution to an ensemble is apportioned among its terms.
    """
    for name, family in head.families.items():
        contributions = [
            _compute_log_odds(term.compute_contributions(batch.values), positive)
            for term in family.terms
        ]
        scale: Any = 1.0
        if not isinstance(head, AdditiveHead):
            priors = {
                family_name: compute_softmax(other_family.intercept[:, None])
                for family_name, other_family in head.families.items()
            }
            posterior_contribution = head.compute_family_contributions(
                priors | {name: family.predict_proba(batch)}
            )[name]
            change = (posterior_contribution - head.compute_family_contributions(priors)[name]).T
            family_effect = (
                LOG_ODDS_PER_PROBABILITY * change[:, positive]
                if isinstance(head, MixtureHead)
                else _compute_log_odds(change, positive)
            )
            scale = abs(family_effect) / np.maximum(
                abs(np.sum(contributions, axis=0)), MIN_TOTAL_CONTRIBUTION
            )
        yield from (
            (term, contribution * scale)
            for term, contribution in zip(family.terms, contributions, strict=True)
        )


def _compute_log_odds(contributions: Array, positive: int) -> Array:
    """Return the contributions to class `positive`, minus their mean over the other classes."""
    n_classes = contributions.shape[1]
    return contributions @ np.where(np.arange(n_classes) == positive, 1, -1 / (n_classes - 1))


def _build_text_reasons(
    term: TextTerm, positive: int, batch: FeatureBatch, display_name: str
) -> Sequence[str]:
    """Return a phrase for each row that quotes its words with the largest contributions."""
    row_indices, words, contributions = term.explain_rows(batch.values)
    word_scores = _compute_log_odds(contributions, positive)
    quoted_words: list[list[str]] = [[] for _ in range(batch.n_rows)]
    max_scores = np.zeros(batch.n_rows)
    np.maximum.at(max_scores, row_indices, word_scores)
    candidates = np.flatnonzero(word_scores > MIN_REASON_FRACTION * max_scores[row_indices])
    for index in candidates[np.argsort(-word_scores[candidates], kind="stable")].tolist():
        if (
            words[index] != ABSENT_WORDS_LABEL
            and len(quoted_words[row_indices[index]]) < MAX_QUOTED_WORDS
        ):
            quoted_words[row_indices[index]].append(f'"{words[index]}"')
    special_phrases = {"": "lacks the usual words", f'"{BLANK_TEXT_TOKEN}"': "is blank"}
    return [
        f"{display_name} {special_phrases.get(x, f'mentions {x}')}"
        for x in map(", ".join, quoted_words)
    ]


def _format_value(value: Any) -> str:
    if isinstance(value, dt.timedelta):
        return str(value).removeprefix("0 days ")
    if isinstance(value, float | np.floating) and abs(float(value)) < 1e6:
        return f"{value:.6g}"
    return "missing" if canonicalize_value(value) in ("", None) else to_label(value)
