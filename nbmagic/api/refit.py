"""The arguments with which `refit` repeats a model's training run on new rows."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.model.dask_prediction import is_dask
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.metadata import TrainingRun
from nbmagic.options import Options
from nbmagic.preprocessing.frames import to_pandas_frame

Result = TypeVar("Result", bound=Any)


def refit_model(
    compare: Callable[..., Result],
    model: FittedModel,
    rows: Any,
    target: Any,
    overrides: Mapping[str, Any],
) -> Result:
    """Call `compare` with the recorded options and `overrides`."""
    frame = rows.copy() if is_dask(rows) else to_pandas_frame(rows).copy(deep=False)
    training_run, outcome = model.metadata.training_run, model.outcome
    if training_run is None:
        if target is None and not overrides:
            raise _make_unrecorded_options_error(model)
        options = dict(overrides)
    else:
        if names := [name for name in training_run.unstored_options if name not in overrides]:
            defaults = ", ".join(f"{name}={getattr(Options(), name)!r}" for name in names)
            raise NbmagicError(
                f"The model was fitted with {quote_names(names)}, which it cannot store. Pass "
                f"refit(rows, {', '.join(f'{name}=...' for name in names)}), or "
                f"refit(rows, {defaults}) for the default."
            )
        options = {**training_run.options, **overrides}
        if "ignore" not in overrides:
            other_options = Options.from_mapping(options | {"ignore": ()})
            options["ignore"] = _list_ignored_columns(training_run, frame, other_options, target)
            # An ignored column may be absent. A placeholder keeps it ignored in later refits.
            for name in options["ignore"]:
                if name not in frame.columns:
                    frame[name] = float("nan")
    target = _get_target(model) if target is None else target
    result = compare(frame, target, **options)

    # The task and the positive class are inferred from the rows, and must not change unasked.
    new_outcome = result.summary.outcome
    if new_outcome.is_regression != outcome.is_regression and "task" not in overrides:
        task = "regression" if outcome.is_regression else "classification"
        return compare(frame, target, **options | {"task": task})
    if outcome.positive is not None and "positive" not in options:
        positive = outcome.classes.tolist()[outcome.positive]
        new_classes = new_outcome.classes.tolist()
        if positive in new_classes and new_classes.index(positive) != new_outcome.positive:
            return compare(frame, target, **options, positive=positive)
    return result


def _get_target(model: FittedModel) -> Any:
    if training_run := model.metadata.training_run:
        names = list(training_run.target_columns)
        return names if len(names) > 1 else names[0]
    return model.outcome.default_target


def _list_ignored_columns(
    training_run: TrainingRun, frame: Any, options: Options, target: Any
) -> list[Hashable]:
    """Return the recorded `ignore` and the new columns, except those that `options` declares.

    A new column was withheld from the model or added later, as predictions are.
    """
    known_columns = {
        *training_run.columns,
        *training_run.target_columns,
        *(target if isinstance(target, list) else [target]),
        *(options.monotone or ()),
        *(options.sample_weight, options.groups_column, options.time_column),
    }
    new_columns = [name for name in frame.columns if name not in known_columns]
    candidates = dict.fromkeys([*training_run.options.get("ignore", ()), *new_columns])
    declared_columns = {*options.get_declared_families(), *options.keep}
    return [name for name in candidates if name not in declared_columns]


def _make_unrecorded_options_error(model: FittedModel) -> NbmagicError:
    """Return an error that suggests the arguments which the rest of `model` implies."""
    metadata, outcome, rule = model.metadata, model.outcome, model.decision_rule
    arguments = {
        "target": _get_target(model),
        "positive": None
        if outcome.positive is None
        else outcome.classes.tolist()[outcome.positive],
        "threshold": None if outcome.is_multilabel else rule.threshold,
        "sample_weight": metadata.weight_column,
        "groups": metadata.group_column,
    }
    call = ", ".join(f"{name}={value!r}" for name, value in arguments.items() if value is not None)
    return NbmagicError(
        "A model file of format 1 does not record its options. Pass the target and the options of "
        f"the original fit: refit(rows, {call}), plus any others, such as ignore or costs."
    )
