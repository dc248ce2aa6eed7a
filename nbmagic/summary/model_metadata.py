"""What a comparison's models store for `check` and `evaluate`."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from nbmagic.diagnostics.results import SplitCheckResult
from nbmagic.export.training_run import record_training_run
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model_selection.reference_scores import select_reference_scores
from nbmagic.monitoring.training_overlap import build_row_sketch
from nbmagic.summary.summary import Summary
from nbmagic.training.dataset import Dataset


def attach_monitoring_metadata(summary: Summary, dataset: Dataset, rows: pd.DataFrame) -> Summary:
    """Return `summary` with models that store their reference scores and training rows' sketch."""
    is_training_row, test_predictions = dataset.row_mask.copy(), summary.test_predictions
    if test_predictions and summary.options.test is None:
        is_training_row[test_predictions.row_indices] = False
    columns = [name for name in summary.importance if name in rows.columns]
    row_sketch = build_row_sketch(rows, columns, is_training_row)
    time_check, n_scored = summary.diagnostics.time_check, summary.cv_predictions.n_rows

    def attach_metadata(variant: str, model: FittedModel) -> FittedModel:
        scores = {"folds": (summary.score_rows[variant], n_scored)}
        if test_predictions and summary.test_scores is not None:
            scores["test"] = summary.test_scores.loc[variant].to_dict(), test_predictions.n_rows
        if variant == summary.best and summary.beats_baseline:
            for source, check in find_unapplied_checks(summary).items():
                scores[source] = check.strict_scores, n_scored
        baseline = summary.models["baseline"]
        return _replace_metadata(
            model,
            reference_scores=select_reference_scores(scores, summary.metric, baseline),
            is_scored_at_priors=bool(summary.options.priors) and not model.outcome.is_multilabel,
            time_column=time_check.column if time_check else None,
            row_sketch=row_sketch,
        )

    models = {variant: attach_metadata(variant, model) for variant, model in summary.models.items()}
    return attach_options(replace(summary, models=models), rows.columns)


def attach_options(summary: Summary, columns: Iterable[Hashable]) -> Summary:
    """Return `summary` with models that store the options for `refit` and the monitoring page."""
    period = summary.period and (summary.period.first_month, summary.period.last_month)
    options, class_names = summary.options, summary.options.class_names or {}
    # A key can be the class or its text: "0" also matches the class 0.
    names_by_text = {str(label): name for label, name in class_names.items()}
    changes = {
        "training_run": record_training_run(
            options.get_non_defaults(), summary.target, columns, period
        ),
        "class_names": tuple(
            (str(label), str(name))
            for label in summary.outcome.classes.tolist()
            if (name := class_names.get(label, names_by_text.get(str(label))))
        ),
        "column_names": tuple((str(x), name) for x, name in (options.column_names or {}).items()),
        "report_language": options.report_language,
        "revealed_columns": tuple(options.reveal),
        "hidden_columns": tuple(options.hide),
    }
    models = {name: _replace_metadata(x, **changes) for name, x in summary.models.items()}
    return replace(summary, models=models)


def find_unapplied_checks(summary: Summary) -> dict[str, SplitCheckResult]:
    """Return the split checks that scored below the leaderboard, by `ReferenceScores.source`."""
    diagnostics = summary.diagnostics
    checks = {
        "new_groups": diagnostics.group_check,
        "later_rows": diagnostics.recent_change or diagnostics.time_check,
    }
    return {source: check for source, check in checks.items() if check and not check.is_applied}


def _replace_metadata(model: FittedModel, **changes: Any) -> FittedModel:
    return replace(model, metadata=replace(model.metadata, **changes))
