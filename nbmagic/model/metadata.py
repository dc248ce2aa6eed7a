"""Training metadata, the reference for monitoring later data."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from nbmagic.options import DEFAULT_REPORT_LANGUAGE
from nbmagic.privacy.policy import ValuePolicy


@dataclass(frozen=True)
class ReferenceScores:
    """The scores that the report states for the model."""

    source: str  # "folds", "test", "new_groups" or "later_rows"
    n_rows: int
    metric: str  # the model selection metric
    # Metric -> estimate, and bounds of its 95% interval
    scores: dict[str, tuple[float, float, float]]
    # The class or label indices that the baseline always predicts; see `predict_baseline`.
    baseline_classes: tuple[int, ...] | None = None


@dataclass(frozen=True)
class RowSketch:
    """A count sketch of the training rows; see `monitoring/training_overlap.py`."""

    columns: tuple[Hashable, ...]
    counters: tuple[int, ...]
    duplicate_rate: float  # the proportion of sketched rows that equal another in `columns`


@dataclass(frozen=True)
class TrainingRun:
    """How a model was fitted, from which `refit` repeats the fit on new rows."""

    library_version: str
    target_columns: tuple[Hashable, ...]
    columns: tuple[Hashable, ...]  # all columns of the training table
    options: Mapping[str, Any]  # those that differ from their defaults
    unstored_options: tuple[str, ...]  # names of further options, whose values a file cannot store
    period: tuple[str, str] | None  # the first and last month of the training rows, as "2024-01"


@dataclass(frozen=True)
class LineChange:
    """One line of `terms()` that `edit_terms` changed."""

    term: str
    value: str
    class_name: str
    before: float  # the contribution, or the logarithm of the factor
    after: float


@dataclass(frozen=True)
class ModelEdit:
    """One call of `edit_terms`."""

    reason: str
    changes: tuple[LineChange, ...]


@dataclass(frozen=True)
class ModelMetadata:
    """Facts about the training data and the evaluation of a model."""

    n_rows: int = 0  # number of training rows
    class_frequencies: tuple[float, ...] = ()
    target_mean: float | None = None  # for regression; the baseline's prediction
    reference_scores: ReferenceScores | None = None  # set by `compare`, but not by `MixedNB`
    weight_column: Hashable | None = None
    group_column: Hashable | None = None
    revealed_columns: tuple[Hashable, ...] = ()  # columns whose values a report may display
    hidden_columns: tuple[Hashable, ...] = ()  # columns whose values no page displays
    is_scored_at_priors: bool = False  # the scored rows were reweighted to `priors`
    time_column: Hashable | None = None
    row_sketch: RowSketch | None = None
    training_run: TrainingRun | None = None  # None in a file of format 1
    edits: tuple[ModelEdit, ...] = ()  # oldest first
    # Display options. Each name is a pair: (class or column as a string, display name).
    class_names: tuple[tuple[str, str], ...] = ()
    column_names: tuple[tuple[str, str], ...] = ()
    report_language: str = DEFAULT_REPORT_LANGUAGE

    @property
    def value_policy(self) -> ValuePolicy:
        return ValuePolicy(self.revealed_columns, self.hidden_columns)
