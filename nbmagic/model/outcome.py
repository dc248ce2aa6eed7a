"""The output space of a model: single-label or multilabel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.preprocessing.target import Target


@dataclass(frozen=True, eq=False)
class Outcome:
    """A single-label output space. One head predicts the probabilities of all classes."""

    target: Target  # encodes and decodes labels; holds no rows
    positive: int | None = None  # index of the positive class or label
    is_ordinal: bool = False  # three or more classes, in ascending order
    is_multilabel: ClassVar[bool] = False
    is_regression: ClassVar[bool] = False
    noun: ClassVar[str] = "class"
    plural_noun: ClassVar[str] = "classes"

    @staticmethod
    def from_target(target: Target) -> "Outcome":
        return (MultilabelOutcome if target.is_multilabel else Outcome)(target.drop_rows())

    @property
    def classes(self) -> Array:
        return self.target.classes.copy()

    @property
    def class_index(self) -> pd.Index:
        return pd.Index(self.classes, tupleize_cols=False)

    @property
    def n_classes(self) -> int:
        return len(self.target.classes)

    @property
    def n_outputs(self) -> int:
        """The width of the model's output: one probability per class or label."""
        return self.n_classes

    @property
    def is_binary(self) -> bool:
        return self.n_classes == 2 and not self.is_multilabel

    @property
    def has_indicator_columns(self) -> bool:
        """Whether the training target had one 0/1 column per label, named after the label."""
        return (
            self.is_multilabel
            and self.target.name == "labels"
            and not self.target.mapping.by_normalized_value
        )

    @property
    def default_target(self) -> Any:
        """The name of the target column as a string, or the names of the 0/1 label columns."""
        return self.classes.tolist() if self.has_indicator_columns else self.target.name

    def get_ranking_class(self) -> int:
        """Return the index of the positive class, or else of the highest ordinal class."""
        if self.positive is None and not self.is_ordinal:
            raise NbmagicError(
                f"Ranking requires a positive {self.noun}; the target has {self.n_classes} "
                f"{self.plural_noun} and positive=None. Fit again with "
                f"positive={self.classes.tolist()[-1]!r}, or another {self.noun}. For the most "
                f"probable {self.plural_noun} of each row, call predict_top_k."
            )
        return self.n_classes - 1 if self.positive is None else self.positive

    def assemble_proba(self, proba_by_head: Sequence[Array]) -> Array:
        """Return shape (n_rows, n_classes) from one (n_classes, n_rows) array per head."""
        return proba_by_head[0].T

    def center_contributions(self, contributions: Array) -> Array:
        """Center `contributions` over the last (class) axis, which preserves the softmax."""
        return contributions - contributions.mean(axis=-1, keepdims=True)

    def get_class_mask(self, y_true: Array, index: int) -> Array:
        """Return a mask of the rows that belong to class `index`."""
        return y_true == index

    def compute_class_frequencies(self, class_counts: Array) -> Array:
        """Return the proportion of rows in each class, given the training `class_counts`."""
        return class_counts / class_counts.sum()

    def score_rows(self, y_true: Array, y_pred: Array) -> Any:
        """Return the score of each prediction, in [0, 1]."""
        return y_true == y_pred


class MultilabelOutcome(Outcome):
    """A multilabel output space. Each label has a binary head."""

    is_multilabel, noun, plural_noun = True, "label", "labels"

    def assemble_proba(self, proba_by_head: Sequence[Array]) -> Array:
        return np.transpose([proba[1] for proba in proba_by_head])

    def center_contributions(self, contributions: Array) -> Array:
        """Return `contributions` as the log-odds of the label."""
        return np.diff(contributions, axis=-1)

    def get_class_mask(self, y_true: Array, index: int) -> Array:
        return y_true[:, index].astype(bool)

    def compute_class_frequencies(self, class_counts: Array) -> Array:
        return class_counts[:-1] / class_counts[-1]

    def score_rows(self, y_true: Array, y_pred: Array) -> Any:
        """Return the Jaccard index of each row."""
        union = (y_true | y_pred).sum(axis=1)
        return np.where(union, (y_true & y_pred).sum(axis=1) / union.clip(1), 1)
