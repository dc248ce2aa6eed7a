"""Loading of a Dask frame in three passes: target counts, sample and sufficient statistics."""

import secrets
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.exceptions import NbmagicError
from nbmagic.findings import Finding
from nbmagic.model.dask_prediction import compute_sample
from nbmagic.options import Options
from nbmagic.preprocessing.encoders import CategoryParser, ColumnEncoder
from nbmagic.preprocessing.features import NumericFeature
from nbmagic.preprocessing.frames import find_empty_rows, to_pandas_frame
from nbmagic.preprocessing.roles import ColumnRoles
from nbmagic.preprocessing.target import Target
from nbmagic.schema_inference.numeric_target import parse_numeric_target, require_mostly_labeled
from nbmagic.schema_inference.target import parse_target
from nbmagic.schema_inference.task import infer_task
from nbmagic.training.dask.dataset import DaskDatasetBuilder
from nbmagic.training.dask.partitions import concatenate_frames
from nbmagic.training.dask.sampling import StratifiedSample, compute_sample_size, draw_sample
from nbmagic.training.dask.target_counts import TargetCounts, count_target_values
from nbmagic.training.dataset import Dataset

IN_MEMORY_ADVICE = "compare on rows that fit in memory, such as frame.sample(frac=0.01).compute()."


def load_dask_dataset(
    frame: Any, roles: ColumnRoles, variants: Collection[str], options: Options
) -> tuple[pd.DataFrame, Dataset] | None:
    """Return the sampled rows and the dataset, or None if the frame fits in the sample."""
    _reject_in_memory_options(options)
    target_counts = count_target_values(frame, roles)
    if target_counts.n_input_rows <= compute_sample_size(len(frame.columns)):
        return None
    labels, seed = target_counts.build_proportional_sample(roles), _resolve_seed(options)
    # The features matter only for integers that could be codes, which costs one more pass.
    task, task_findings = infer_task(pd.DataFrame(index=labels.index), labels, options)
    if task_findings:
        rows = to_pandas_frame(compute_sample(frame))
        task, task_findings = infer_task(
            roles.select_features(rows), roles.get_labels(rows), options
        )
    options = replace(options, task=task)
    if options.is_regression:
        sample, target = _sample_numeric_target(frame, roles, target_counts, labels, options, seed)
    else:
        target = parse_target(labels, options).drop_rows()
        sample = draw_sample(frame, roles, target_counts, target, seed)
        target = target_counts.update_findings(roles, target, int(sample.stratum_sizes.sum()))
    rows = sample.rows
    y_true, is_labeled = target.encode(roles.get_labels(rows))
    target = replace(
        target.replace_rows(y_true, is_labeled), findings=(*task_findings, *target.findings)
    )
    weights, seeded_options = (
        sample.sampling_weights * roles.get_weights(rows),
        replace(options, random_state=seed),
    )
    dataset = Dataset.from_target(
        roles.select_features(rows), target, is_labeled, seeded_options, weights
    )
    dataset = _reweight_missing_rates(dataset, sample)
    dataset.require_usable_column()
    builder = DaskDatasetBuilder(
        frame, roles, sample, dataset, target_counts.n_input_rows, variants
    )
    return concatenate_frames([rows, sample.unlabeled_rows]), builder.build()


def _sample_numeric_target(
    frame: Any,
    roles: ColumnRoles,
    target_counts: TargetCounts,
    labels: pd.Series | pd.DataFrame,
    options: Options,
    seed: int,
) -> tuple[StratifiedSample, Target]:
    """Return a uniform sample without outliers, and the target with that sample's bands.

    `labels` has only the counted values, which give the number format and the sentinels.
    """
    is_present = ~find_empty_rows(pd.DataFrame(labels))
    counted = parse_numeric_target(labels[is_present] if is_present.any() else labels, options.keep)
    sample = draw_sample(frame, roles, target_counts, counted.drop_rows(), seed)
    n_rows, n_labeled = target_counts.n_weighted_rows, int(sample.stratum_sizes.sum())
    n_missing = int(target_counts.counts[find_empty_rows(target_counts.unique_values)].sum())
    require_mostly_labeled(counted.name, n_rows - n_missing, n_rows)
    target = parse_numeric_target(roles.get_labels(sample.rows), options.keep)
    findings = [
        replace(finding, parameters={**finding.parameters, "n_rows": n_rows})
        for finding in target.findings
    ]
    if n_labeled < n_rows:
        parameters = {
            "n_dropped": n_rows - n_labeled,
            "n_rows": n_rows,
            "missing_tokens": tuple(f"{value:.15g}" for value in counted.sentinels),
        }
        findings.append(Finding("missing_labels", tuple(roles.labels.values()), parameters))
    sentinels = (*counted.sentinels, *target.sentinels)
    return sample[target.is_labeled], replace(target, findings=tuple(findings), sentinels=sentinels)


def sample_test_frame(
    frame: Any, roles: ColumnRoles, target: Target, options: Options
) -> tuple[StratifiedSample, int]:
    """Return a bounded sample of a test frame's labeled rows, and its count of rows with weight >
    0.
    """
    target_counts, target = count_target_values(frame, roles), target.drop_rows()
    return draw_sample(
        frame, roles, target_counts, target, _resolve_seed(options)
    ), target_counts.n_weighted_rows


def _reweight_missing_rates(dataset: Dataset, sample: StratifiedSample) -> Dataset:
    """Recompute missing rates with the sampling weights, as rare classes are oversampled."""
    sampling_weights = sample.sampling_weights

    def compute_missing_rate(column: ColumnEncoder) -> float:
        is_missing = sample.rows[column.name].isna().to_numpy()
        if isinstance(column.parser, CategoryParser):
            is_missing = dataset.batch.values[column.features[0]] == column.parser.missing_code
        elif column.features and isinstance(column.features[0], NumericFeature):
            is_missing = np.isnan(dataset.batch.values[column.features[0]])
        elif not is_missing.any():  # Blank strings are missing, but not NA to pandas.
            return column.missing_rate
        return float(np.average(is_missing, weights=sampling_weights))

    columns = tuple(
        replace(encoder, missing_rate=compute_missing_rate(encoder))
        for encoder in dataset.schema.columns
    )
    return dataset.replace_schema(replace(dataset.schema, columns=columns))


def _reject_in_memory_options(options: Options) -> None:
    if options.has_custom_splits:
        raise NbmagicError(
            "With a Dask frame, cv must be a number of folds, because a splitter requires all rows "
            f"in memory. Use groups for grouped folds or time for forward splits; "
            f"or {IN_MEMORY_ADVICE}"
        )
    if options.rivals:
        raise NbmagicError(
            "rivals is not supported with a Dask frame, because those models require all rows in "
            f"memory. Omit rivals, or {IN_MEMORY_ADVICE}"
        )


def _resolve_seed(options: Options) -> int:
    return secrets.randbits(32) if options.random_state is None else int(options.random_state)
