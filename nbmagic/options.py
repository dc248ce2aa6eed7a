"""The options of `compare`, from which the magic, its help, completion and the panel derive."""

import datetime as dt
import difflib
import inspect
import math
import os
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, fields
from importlib import resources
from itertools import pairwise
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from nbmagic.exceptions import NbmagicError, make_unknown_name_error, quote_names

FAMILIES = ("gaussian", "bernoulli", "multinomial", "categorical", "text")
DISTRIBUTIONS = ("normal", "lognormal", "poisson", "histogram")
# In ascending complexity. Among tied variants, the first is recommended.
VARIANTS = ("baseline", *FAMILIES, "joint", "averaged", "weighted", "stacked", "column_stacked")
METRICS = (
    *("log_loss", "accuracy", "balanced_accuracy", "f1", "roc_auc", "precision", "recall"),
    *("average_precision", "gini", "ks", "brier", "cost", "within_one", "steps_off"),
    *("mae", "rmse", "r2"),
)
COLUMN_LIST_OPTIONS = (*FAMILIES, "ignore", "keep")
REFERENCE_MODEL_PRESETS = ("logistic", "linear", "boosting")
TASKS = ("classification", "regression")
DEFAULT_MAX_PAIRS = {"classification": 60, "regression": 200}
CLASSIFICATION_OPTIONS = (
    *("balance", "positive", "threshold", "costs", "priors", "ordered", "label_separator"),
    *("top_labels", "class_names"),
)
# Option -> its names in other libraries. An error suggests the option; none is accepted.
OPTION_SYNONYMS = {
    "ignore": "drop drop_columns exclude exclude_columns ignore_features remove skip",
    "cv": "fold folds n_folds nfolds num_folds n_splits k kfold splits cross_validation",
    "random_state": "seed random_seed session_id",
    "max_pairs": "interactions max_interactions n_interactions pairs",
    "balance": "class_weight balance_classes fix_imbalance is_unbalance scale_pos_weight",
    "positive": "pos_label positive_class",
    "sample_weight": "weight weights weights_column",
    "metric": "scoring score eval_metric",
    "monotone": "monotonic_cst monotone_constraints",
    "threshold": "cutoff",
    "alpha": "smoothing laplace",
    "priors": "class_prior",
    "time": "date time_column",
    "test_size": "holdout validation_fraction",
    "target": "y label response outcome",
}
MIN_OPTION_SIMILARITY = 0.75  # Below this difflib ratio, a match is more often chance than a typo.
DEFAULT_REPORT_LANGUAGE = "en"
# The environment variable that names a directory of the user's own catalogs, such as "it.po".
LOCALE_DIRECTORY_VARIABLE = "NBMAGIC_LOCALE_DIR"

ColumnNames = Sequence[Hashable]
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _define_option(default: Any, description: str, *, on_estimator: bool = False) -> Any:
    return field(default=default, metadata={"meaning": description, "on_estimator": on_estimator})


def _define_column_option(description: str) -> Any:
    return _define_option((), description, on_estimator=True)


@dataclass(frozen=True, kw_only=True)
class Options:
    """All options, with the validation that does not need the data."""

    gaussian: ColumnNames = _define_column_option("columns to model as continuous (Gaussian)")
    bernoulli: ColumnNames = _define_column_option("columns to model as binary")
    multinomial: ColumnNames = _define_column_option("columns to model as counts")
    categorical: ColumnNames = _define_column_option("columns to model as categories")
    text: ColumnNames = _define_column_option("columns to model as free text")
    ignore: ColumnNames = _define_column_option("columns to exclude")
    distributions: Mapping[Any, str] | None = _define_option(
        None, "column -> its distribution in the joint variant", on_estimator=True
    )
    alpha: float | str = _define_option(
        "auto", 'Laplace smoothing: a number, or "auto" to tune it out of fold', on_estimator=True
    )
    family_weights: Mapping[str, float] | None = _define_option(
        None, "family -> its weight in the weighted variant; learned if unset", on_estimator=True
    )
    balance: bool = _define_option(
        False, "use equal class priors, for imbalanced classes", on_estimator=True
    )
    positive: Any = _define_option(
        None,
        "the positive class; by default the affirmative of two, else the rarer",
        on_estimator=True,
    )
    threshold: float | None = _define_option(
        None, "the probability from which the positive class is predicted", on_estimator=True
    )
    costs: Any = _define_option(
        None,
        "class -> misclassification cost; or a cost matrix, true by predicted",
        on_estimator=True,
    )
    priors: Mapping[Any, float] | None = _define_option(
        None, "class -> its prior probability in production", on_estimator=True
    )
    ordered: Sequence[Any] | bool | None = _define_option(
        None, "ordinal classes from lowest to highest, or True for sorted order", on_estimator=True
    )
    monotone: Mapping[Any, int] | None = _define_option(
        None,
        "column -> +1 (increasing) or -1 (decreasing): a monotonic constraint",
        on_estimator=True,
    )
    max_pairs: int | None = _define_option(
        None,
        "maximum interactions in column_stacked: 60; 200 for regression; 0 with max_bins",
        on_estimator=True,
    )
    max_bins: int | None = _define_option(
        None, "maximum supervised bins per column, as for a scorecard", on_estimator=True
    )
    bins: Mapping[Any, Sequence[Any]] | None = _define_option(
        None, "column -> its inner bin edges, each bin closed on the left", on_estimator=True
    )
    language: str | None = _define_option(
        "english",
        "stop words and stemmer for text, by name or code; None for neither",
        on_estimator=True,
    )
    random_state: int | None = _define_option(0, "seed for folds and samples", on_estimator=True)
    task: str | None = _define_option(
        None, '"classification" or "regression"; inferred from the target if unset'
    )
    sample_weight: Hashable | None = _define_option(None, "column of row weights")
    groups: Hashable | None = _define_option(
        None, "column for grouped folds; detected if unset, False for random folds"
    )
    time: Hashable | None = _define_option(
        None, "column for time-ordered folds; detected if unset, False for none"
    )
    cv: Any = _define_option(5, "a number of folds, a scikit-learn splitter, or a list of splits")
    test: Any = _define_option(None, "a holdout frame, scored once after model selection")
    test_size: float | None = _define_option(
        None, "proportion of the rows to use as the holdout set"
    )
    metric: str | None = _define_option(None, "the metric that ranks the leaderboard")
    keep: ColumnNames = _define_option((), "columns to use even if a check would exclude them")
    label_separator: str | None = _define_option(None, "the delimiter of a multilabel target")
    top_labels: int | None = _define_option(None, "the number of most frequent labels to keep")
    rivals: Any = _define_option(
        None, 'reference models: "logistic", "linear", "boosting", or name -> an estimator'
    )
    by: ColumnNames = _define_option((), "columns for scores by group and fairness rates")
    reveal: ColumnNames = _define_option(
        (), "columns whose values may be shown and saved although they look personal"
    )
    hide: ColumnNames = _define_option((), "columns whose values no page shows")
    title: str | None = _define_option(None, "the report's title")
    class_names: Mapping[Any, str] | None = _define_option(None, "class -> its display name")
    column_names: Mapping[Any, str] | None = _define_option(
        None, "column -> its display name in reports and reasons"
    )
    notes: str | None = _define_option(
        None, "text for the first page, such as purpose, author and date"
    )
    report_language: str = _define_option(
        DEFAULT_REPORT_LANGUAGE, 'the language of the first page: "en", "de", "es", "fr" or "zh"'
    )

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Options":
        """Build options from `values`.

        An unknown name raises an error that suggests the closest.
        """
        for name in values:
            if name not in OPTION_DESCRIPTIONS:
                raise make_unknown_option_error(name, OPTION_DESCRIPTIONS)
        return cls(**values)

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def max_interactions(self) -> int:
        default = 0 if self.max_bins else DEFAULT_MAX_PAIRS[self.task or "classification"]
        return default if self.max_pairs is None else self.max_pairs

    @property
    def has_bins(self) -> bool:
        """Whether `max_bins` or `bins` is set."""
        return bool(self.max_bins or self.bins)

    @property
    def groups_column(self) -> Hashable | None:
        return None if self.groups is False else self.groups

    @property
    def time_column(self) -> Hashable | None:
        return None if self.time is False else self.time

    @property
    def has_custom_splits(self) -> bool:
        """Whether `cv` is a splitter or a list of splits, and not a number of folds."""
        return not isinstance(self.cv, Integral)

    @property
    def protected_columns(self) -> Collection[Hashable]:
        """The columns that no check may exclude."""
        return self.keep

    def get_non_defaults(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        values = ((option_field, getattr(self, option_field.name)) for option_field in fields(self))
        return {
            option_field.name: value
            for option_field, value in values
            if (
                value is not None if option_field.default is None else value != option_field.default
            )
        }

    def get_declared_families(self) -> dict[Hashable, str]:
        """Map each declared column to its family, or to "ignore"."""
        declared: dict[Hashable, str] = {}
        for family in (*FAMILIES, "ignore"):
            for column in getattr(self, family):
                if declared.setdefault(column, family) != family:
                    raise NbmagicError(
                        f"Column {column!r} is listed under both {declared[column]} and {family}. "
                        "Remove it from one of them."
                    )
        return declared

    def __post_init__(self) -> None:
        # Copy the containers, so that mutating the caller's list or dict cannot change a result.
        for name in (*COLUMN_LIST_OPTIONS, "by", "reveal", "hide"):
            object.__setattr__(self, name, _normalize_names(name, getattr(self, name)))
        if columns := [column for column in self.hide if column in self.reveal]:
            raise NbmagicError(
                f"hide and reveal both list {quote_names(columns)}. Remove it from one of them."
            )
        if isinstance(self.rivals, str | list | tuple):
            preset_names = _normalize_names("rivals", self.rivals)
            self._require(
                "rivals", all(isinstance(x, str) for x in preset_names), "names, or a dict"
            )
            object.__setattr__(self, "rivals", {name: name for name in preset_names})
        if isinstance(self.cv, Iterable) and not hasattr(self.cv, "split"):
            object.__setattr__(self, "cv", _normalize_splits(self.cv))
        for name in (
            "distributions",
            "family_weights",
            "priors",
            "monotone",
            "bins",
            "rivals",
            "class_names",
            "column_names",
        ):
            value = getattr(self, name)
            # Also accepts a Series.
            self._require(name, value is None or hasattr(value, "items"), "a dict")
            object.__setattr__(self, name, None if value is None else dict(value.items()) or None)
        if self.bins:
            edges = {column: _normalize_edges(column, x) for column, x in self.bins.items()}
            object.__setattr__(self, "bins", edges)
        self.get_declared_families()
        self._validate_names()
        self._validate_values()
        self._validate_decision_options()
        self._validate_display_options()

    def _validate_names(self) -> None:
        for kind, names, valid_names in (
            ("distribution", (self.distributions or {}).values(), DISTRIBUTIONS),
            ("task", [] if self.task is None else [self.task], TASKS),
            ("family", self.family_weights or {}, FAMILIES),
            ("metric", [] if self.metric is None else [self.metric], METRICS),
        ):
            for name in names:
                if name not in valid_names:
                    raise make_unknown_name_error(kind, name, valid_names)
        for name, reference_model in (self.rivals or {}).items():
            if name in VARIANTS or not isinstance(name, str):
                raise NbmagicError(
                    f"The keys of rivals must be strings other than variant names; got {name!r}."
                )
            if isinstance(reference_model, str):
                if reference_model not in REFERENCE_MODEL_PRESETS:
                    raise make_unknown_name_error("rival", reference_model, REFERENCE_MODEL_PRESETS)
            # Check the class: a stacking classifier exposes predict_proba only after fitting.
            elif not (
                hasattr(reference_model, "fit")
                and (
                    hasattr(type(reference_model), "predict_proba")
                    or _is_regressor(reference_model)
                )
            ):
                raise NbmagicError(
                    f"rivals[{name!r}] must be a scikit-learn classifier with predict_proba, or a "
                    f"regressor; got {type(reference_model).__name__}."
                )

    def _validate_values(self) -> None:
        require = self._require
        is_auto = isinstance(self.alpha, str) and self.alpha == "auto"
        require("alpha", is_auto or _is_non_negative(self.alpha), 'a number >= 0, or "auto"')
        require("balance", _is_one_of(self.balance, (True, False)), "True or False")
        is_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str)
        require(
            "cv",
            is_splitter or isinstance(self.cv, tuple) or is_integer_at_least(self.cv, 2),
            "an integer >= 2, a splitter or a list of splits",
        )
        for name, is_valid, expected in (
            (
                "random_state",
                is_integer_at_least(self.random_state, 0),
                "an integer >= 0",
            ),
            ("threshold", is_between(self.threshold, 0, 1), "a number between 0 and 1"),
            ("test_size", is_between(self.test_size, 0, 1), "a fraction between 0 and 1"),
            ("top_labels", is_integer_at_least(self.top_labels, 1), "an integer >= 1"),
            ("max_pairs", is_integer_at_least(self.max_pairs, 0), "an integer >= 0"),
            ("max_bins", is_integer_at_least(self.max_bins, 2), "an integer >= 2"),
            ("language", isinstance(self.language, str), 'a name such as "english"'),
            ("label_separator", _is_non_empty_string(self.label_separator), 'a string such as "|"'),
            ("sample_weight", isinstance(self.sample_weight, Hashable), "a column name"),
            ("groups", _is_column_name(self.groups), "a column name, or False"),
            ("time", _is_column_name(self.time), "a column name, or False"),
        ):
            require(name, getattr(self, name) is None or is_valid, expected)
        for name in ("text", "distributions", "family_weights") if self.max_bins else ():
            if getattr(self, name):
                raise NbmagicError(f"{name} does not apply to bins. Remove it, or max_bins.")
        if self.family_weights:
            weights = self.family_weights.values()
            is_valid = all(map(_is_non_negative, weights))
            require("family_weights", is_valid and any(weights), "numbers >= 0, not all 0")
        for first_option, second_option in (
            ("test", "test_size"),
            ("priors", "balance"),
        ):
            if getattr(self, first_option) is not None and getattr(self, second_option):
                raise NbmagicError(f"Pass either {first_option} or {second_option}, not both.")

    def _validate_decision_options(self) -> None:
        require, costs, ordered = self._require, self.costs, self.ordered
        for name in CLASSIFICATION_OPTIONS if self.is_regression else ():
            if name in self.get_non_defaults():
                raise NbmagicError(f"{name} applies only to classes; the task is regression.")
        require("positive", isinstance(self.positive, Hashable), "one class")
        if costs is not None:
            is_frame = hasattr(costs, "axes") and costs.ndim == 2
            require("costs", is_frame or hasattr(costs, "items"), "a dict or a frame")
            object.__setattr__(self, "costs", costs.copy() if is_frame else dict(costs.items()))
            _validate_cost_values(self.costs)
        priors = (self.priors or {}).values()
        require("priors", all(is_between(x, 0, 1) for x in priors), "probabilities between 0 and 1")
        signs = (self.monotone or {}).values()
        require("monotone", all(_is_one_of(x, (1, -1)) for x in signs), "+1 or -1 for each column")
        if isinstance(ordered, Iterable) and not isinstance(ordered, str | Mapping | AbstractSet):
            object.__setattr__(self, "ordered", tuple(ordered))
        else:
            require("ordered", _is_one_of(ordered, (None, True, False)), "a list, True or False")

    def _validate_display_options(self) -> None:
        for name in ("title", "notes"):
            self._require(name, isinstance(getattr(self, name), str | None), "a string")
        display_names = (self.column_names or {}).values()
        is_valid = all(isinstance(name, str) and name.strip() for name in display_names)
        self._require("column_names", is_valid, "a dict whose values are non-empty strings")
        self._require("report_language", isinstance(self.report_language, str), 'a code like "de"')
        if self.report_language != DEFAULT_REPORT_LANGUAGE:
            find_catalog(self.report_language)

    def _require(self, name: str, is_valid: bool, expected: str) -> None:
        if not is_valid:
            value = getattr(self, name)
            is_array = getattr(value, "ndim", 0)
            value_repr = f"a {type(value).__name__}" if is_array else reprlib.repr(value)
            raise NbmagicError(f"{name} must be {expected}; got {value_repr}.")


@dataclass(frozen=True, kw_only=True)
class EstimatorOptions(Options):
    """`Options` plus the two parameters that only `MixedNB` has."""

    variant: str
    families: Mapping[Hashable, str] | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.variant not in VARIANTS:
            raise make_unknown_name_error("variant", self.variant, VARIANTS)
        self._require("families", isinstance(self.families or {}, Mapping), "a dict")
        for family in set((self.families or {}).values()) - {*FAMILIES, "ignore"}:
            raise make_unknown_name_error("family", family, (*FAMILIES, "ignore"))

    @property
    def protected_columns(self) -> Collection[Hashable]:
        overrides = (self.families or {}).items()
        return {*self.keep, *(name for name, family in overrides if family != "ignore")}


OPTION_DESCRIPTIONS: dict[str, str] = {
    option_field.name: option_field.metadata["meaning"] for option_field in fields(Options)
}
ESTIMATOR_OPTIONS = tuple(
    option_field.name for option_field in fields(Options) if option_field.metadata["on_estimator"]
)


def make_unknown_option_error(name: str, option_names: Collection[str]) -> NbmagicError:
    """Return the error for `name`, suggesting the option that it is a typo or a synonym of."""
    option_by_name = {
        alias: option
        for option in option_names
        for alias in (option, *OPTION_SYNONYMS.get(option, "").split())
    }
    matches = difflib.get_close_matches(name.lower(), option_by_name, 1, MIN_OPTION_SIMILARITY)
    hint = (
        f"Did you mean {option_by_name[matches[0]]!r}?"
        if matches
        else f"Choose from {quote_names(option_names)}."
    )
    return NbmagicError(f"There is no option {quote_names([name])}. {hint}")


def list_catalogs() -> dict[str, Path]:
    """Map each language code to its PO file. A user's catalog overrides a packaged one."""
    directories = [resources.files("nbmagic_templates") / "locale"]
    if user_directory := os.environ.get(LOCALE_DIRECTORY_VARIABLE):
        directories.append(Path(user_directory))
    return {
        path.stem: path
        for directory in directories
        for path in sorted(Path(str(directory)).glob("*.po"))
    }


def find_catalog(language: str) -> Path:
    """Return the PO file of a `report_language` other than English, or raise if it has none."""
    if language not in (catalogs := list_catalogs()):
        raise NbmagicError(
            f"report_language must be one of {[DEFAULT_REPORT_LANGUAGE, *catalogs]}; got "
            f"{reprlib.repr(language)}. To add a language, set {LOCALE_DIRECTORY_VARIABLE} to a "
            "directory that contains its PO file."
        )
    return catalogs[language]


def copy_signature(
    options_class: Callable[Parameters, Options],
) -> Callable[[Callable[..., Result]], Callable[Parameters, Result]]:
    """Return a decorator that copies the signature of an `Options` subclass to a function.

    Type checkers and `help` then show every option.
    """

    def apply_signature(function: Any) -> Any:
        parameters = inspect.signature(options_class).parameters.values()
        unannotated = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        function.__signature__ = inspect.Signature(unannotated)
        lines = [
            f"{option_field.name} : default {option_field.default!r}\n"
            f"    {OPTION_DESCRIPTIONS[option_field.name]}"
            for option_field in fields(Options)
        ]
        parameter_docs = "\n".join(["", *lines, "", "Returns\n"])
        function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace(
            "\n\nReturns\n", parameter_docs
        )
        return function

    return apply_signature


def _normalize_names(option: str, value: Any) -> ColumnNames:
    if value is None:
        return ()
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    names = tuple(value) if is_collection else (value,)
    if not all(isinstance(name, Hashable) for name in names):
        raise NbmagicError(
            f"{option} must be a list of column names, such as ['age', 'income']; "
            f"got {reprlib.repr(value)}."
        )
    return tuple(sorted(names, key=str)) if isinstance(value, set | frozenset) else names


def _normalize_edges(column: Hashable, value: Any) -> list[Any]:
    """Return the edges as numbers or Timestamps, without infinite outer edges."""
    import pandas as pd  # Deferred, so that %load_ext stays fast.

    is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    edges = [x.item() if isinstance(x, np.number) else x for x in value] if is_list else []
    edges = [x for x in edges if not (isinstance(x, float) and math.isinf(x))]
    try:
        if all(isinstance(x, str | dt.date | np.datetime64) for x in edges):
            edges = [*map(pd.Timestamp, edges)]
            is_valid = not any(map(pd.isna, edges))
        else:
            is_valid = all(is_between(x, -math.inf, math.inf) for x in edges)
        if edges and is_valid and all(low < high for low, high in pairwise(edges)):
            return edges
    except (TypeError, ValueError):
        pass
    raise NbmagicError(
        f"bins[{column!r}] must be a list of increasing numbers or dates, such as [25, 40, 60]; "
        f"got {reprlib.repr(value)}."
    )


def _normalize_splits(value: Iterable[Any]) -> tuple[Any, ...]:
    """Convert a list of (train, test) splits to nested tuples, which are comparable and
    immutable.
    """
    try:
        splits = tuple(
            tuple(tuple(_to_list(indices)) for indices in (train, test)) for train, test in value
        )
    except (TypeError, ValueError):
        splits = ()
    if not splits:
        raise NbmagicError(
            f"cv must contain (train, test) pairs of row indices; got {reprlib.repr(value)}."
        )
    return splits


def _to_list(indices: Any) -> Any:
    return indices.tolist() if hasattr(indices, "tolist") else indices


def _is_regressor(estimator: Any) -> bool:
    from sklearn.base import is_regressor  # Slow to import, and needed only for `rivals`.

    return hasattr(estimator, "__sklearn_tags__") and bool(is_regressor(estimator))


def _is_column_name(value: Any) -> bool:
    return isinstance(value, Hashable) and value is not True


def is_between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def _validate_cost_values(costs: Any) -> None:
    """Raise for the first entry of the dict or frame `costs` that is not a number >= 0."""
    is_dict = isinstance(costs, dict)
    for column, column_costs in [(None, costs)] if is_dict else costs.items():
        for label, cost in column_costs.items():
            if not _is_non_negative(cost):
                location = quote_names([label])
                if not is_dict:
                    location = f"row {location}, column {quote_names([column])}"
                raise NbmagicError(
                    f"costs must be numbers >= 0; got {quote_names([cost])} for {location}."
                )


def _is_non_negative(value: Any) -> bool:
    return is_between(value, -math.inf, math.inf) and value >= 0


def is_integer_at_least(value: Any, minimum: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum


def _is_one_of(value: Any, allowed: tuple[object, ...]) -> bool:
    return isinstance(value, Hashable) and value in allowed


def _is_non_empty_string(value: Any) -> bool:
    return isinstance(value, str) and value != ""
