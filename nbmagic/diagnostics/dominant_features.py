"""Detect a score that depends on a few correlated columns, which may or may not be leakage."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import tee
from typing import NamedTuple

import numpy as np

from nbmagic.arrays import Array
from nbmagic.diagnostics import ablation
from nbmagic.diagnostics.results import ColumnNames, DominantFeatures, MetricScores
from nbmagic.diagnostics.target_leakage import has_class_exclusive_values
from nbmagic.metrics.differences import Difference
from nbmagic.metrics.scores import ScoreEstimate
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.inspection.importance import TermImportances
from nbmagic.model_selection.leaderboard import ScoredPredictions
from nbmagic.model_selection.splits import Split, build_evaluation_set
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.training.dataset import Dataset
from nbmagic.training.training_set import TrainingSet

# Adjacent ordered classes overlap, which lowers their one-vs-rest AUC.
MIN_SUSPICIOUS_AUC = {"nominal": 0.9, "ordinal": 0.85}
MIN_SUSPICIOUS_R2 = 0.8  # Or the nominal AUC, since a skewed target has a low R² even with a leak.
MIN_TOP_TWO_IMPORTANCE = 0.3  # Below this sum, the signal is spread over many columns.
MIN_SUBSTITUTE_CORRELATION = 0.85  # Between the class probabilities that two columns imply.
MAX_ENCODED_CLASSES = 10  # Bounds the time to compute those correlations.


class Criterion(NamedTuple):
    """How much an error must increase in an ablation. Both errors are 1 for the baseline."""

    min_ratio: float
    min_auc_error_increase: float  # The AUC error is 2 * (1 - AUC).
    min_brier_increase: float = np.inf  # With many classes, the AUC barely changes.
    significance_level: float = ablation.STRICT_LEVEL


ONE_SOURCE = Criterion(min_ratio=2.5, min_auc_error_increase=0.1, min_brier_increase=0.2)
# Any two columns of a narrow table carry much of the signal.
TWO_SOURCES = Criterion(min_ratio=2.5, min_auc_error_increase=0.4)
CLASS_EXCLUSIVE = Criterion(min_ratio=1, min_auc_error_increase=0.1)
# The name is evidence too, so a small increase suffices.
FOLLOW_UP_TIME = Criterion(
    min_ratio=1, min_auc_error_increase=0.02, significance_level=ablation.LENIENT_LEVEL
)


def find_dominant_features(
    dataset: Dataset,
    training_set: TrainingSet,
    splits: list[Split],
    split_models: list[FittedModel],
    proba: Array,
    scores: MetricScores,
    term_importances: TermImportances,
) -> DominantFeatures | None:
    """Return the first suspect set of columns whose ablation meets its criterion.

    `proba` and `scores` are those of the full model, on the validation rows of `splits`.
    `split_models` has the `column_stacked` model of each split, or is empty.
    """
    ablator = _Ablator(dataset, splits, split_models, proba)
    for names, criterion in _iter_suspects(ablator, training_set, scores, term_importances):
        if ablated := ablator.confirm_dependence(names, criterion):
            has_follow_up_time = not {*names}.isdisjoint(_list_follow_up_columns(dataset))
            ablated_scores = ablation.compute_ablated_scores(ablated)
            return DominantFeatures(names, scores, ablated_scores, has_follow_up_time)
    return None


class _Ablator:
    """Ablates sets of columns one split at a time, and stops once a criterion is out of reach."""

    def __init__(
        self, dataset: Dataset, splits: list[Split], split_models: list[FittedModel], proba: Array
    ) -> None:
        self.split_models = split_models
        self.dataset, self.splits, self.proba = dataset, splits, proba
        self.is_ordinal = ablation.has_ordered_classes(dataset)
        self._screenings: dict[ColumnNames, Iterator[ScoredPredictions]] = {}

    def could_meet(self, names: ColumnNames, criterion: Criterion) -> bool:
        """Return whether the first split leaves it possible that `names` meet `criterion`."""
        return not (
            self._is_refuted_without_fit(names, criterion)
            or self._is_refuted(next(self._screen(names)), criterion)
        )

    def confirm_dependence(
        self, names: ColumnNames, criterion: Criterion
    ) -> ScoredPredictions | None:
        """Return the predictions without `names` if they meet `criterion`."""
        other_columns = tuple(x for x in self.dataset.schema.used_columns if x not in names)
        if not other_columns or self._is_refuted_without_fit(names, criterion):
            return None
        for ablated in self._screen(names):
            if self._is_refuted(ablated, criterion):
                return None
        if max(split.train_mask.sum() for split in self.splits) > ablation.SCREENING_ROWS:
            *_, ablated = ablation.iter_ablations(self.dataset, self.splits, names)
        auc_test, brier_test = self._compare_errors(ablated, criterion)
        if ablation.exceeds_margin(*auc_test):
            return ablated
        if not ablation.exceeds_margin(*brier_test):
            return None
        # The other columns still rank well, so these must also be better alone than all of those.
        _, (standalone_increase, _) = self._compare_errors(
            next(self._screen(other_columns)), criterion
        )
        return ablated if standalone_increase.value < brier_test[0].value else None

    def _is_refuted_without_fit(self, names: ColumnNames, criterion: Criterion) -> bool:
        return bool(self.split_models) and self._is_refuted(
            ablation.predict_without_terms(self.dataset, self.splits, self.split_models, names),
            criterion,
        )

    def _is_refuted(self, ablated: ScoredPredictions, criterion: Criterion) -> bool:
        """Return whether the upper bound of both increases is below the required value."""
        tests = self._compare_errors(ablated, criterion, ablation.LENIENT_LEVEL)
        return all(increase.high < required for increase, required in tests)

    def _screen(self, names: ColumnNames) -> Iterator[ScoredPredictions]:
        """Return the ablations of `names` on a sample of rows. Each split is fitted only once."""
        ablations = ablation.iter_ablations(
            self.dataset, self.splits, names, ablation.SCREENING_ROWS
        )
        self._screenings[names], replay = tee(self._screenings.get(names, ablations))
        return replay

    def _compare_errors(
        self, ablated: ScoredPredictions, criterion: Criterion, level: float | None = None
    ) -> list[tuple[Difference, float]]:
        """Return (increase, required increase) for the AUC error and for the Brier score."""
        evaluation_set, prediction = ablated.evaluation_set, ablated.predictions["ablated"]

        def estimate_errors(proba: Array) -> tuple[ScoreEstimate, ScoreEstimate]:
            auc = evaluation_set.estimate_score("roc_auc", proba, prediction.y_pred)
            return (
                ScoreEstimate(2 * (1 - auc.value), -2 * auc.influence),
                ablation.estimate_relative_error(evaluation_set, proba, is_ordinal=self.is_ordinal),
            )

        return [
            (
                evaluation_set.compare_scores(
                    ablated_error, error, level or criterion.significance_level
                ),
                max(min_increase, (criterion.min_ratio - 1) * error.value),
            )
            for ablated_error, error, min_increase in zip(
                estimate_errors(prediction.proba),
                estimate_errors(self.proba[: len(prediction.proba)]),
                (criterion.min_auc_error_increase, criterion.min_brier_increase),
                strict=True,
            )
        ]


def _iter_suspects(
    ablator: _Ablator,
    training_set: TrainingSet,
    scores: MetricScores,
    term_importances: TermImportances,
) -> Iterator[tuple[ColumnNames, Criterion]]:
    """Yield sets that contain one or both of the two most important columns."""
    # An interaction counts fully for both columns, since removing either removes it.
    importance = defaultdict[Hashable, float](float)
    for term, term_importance in term_importances.items():
        for name in term:
            importance[name] += term_importance
    top_columns = sorted(importance, key=lambda name: -importance[name])[:2]
    if sum(importance[name] for name in top_columns) < MIN_TOP_TWO_IMPORTANCE:
        return

    def add_substitutes(*names: Hashable) -> ColumnNames:
        substitutes = _find_substitutes(training_set, names, is_ordinal=ablator.is_ordinal)
        return tuple(dict.fromkeys((*names, *substitutes)))

    if _is_suspiciously_accurate(ablator, scores):
        first, second = top_columns[0], top_columns[-1]
        largest_term = max(
            (term for term in term_importances if first in term), key=term_importances.__getitem__
        )
        is_joint_effect = term_importances[largest_term] >= importance[first] / 2
        names = add_substitutes(*(largest_term if is_joint_effect else (first,)))
        if second in names or importance[second] < importance[first] / 2:
            yield names, ONE_SOURCE
        else:
            second_names = add_substitutes(second)
            union = tuple(dict.fromkeys((*names, *second_names)))
            if ablator.could_meet(union, ONE_SOURCE):  # If the union does not, neither part does.
                yield from ((names, ONE_SOURCE), (second_names, ONE_SOURCE), (union, TWO_SOURCES))
    if ablator.dataset.options.is_regression:
        return
    # A label such as "TV drama" is inherently exclusive to one type of row.
    if not ablator.dataset.target.is_multilabel and (
        exclusive := [x for x in top_columns if has_class_exclusive_values(training_set, x)]
    ):
        yield add_substitutes(*exclusive), CLASS_EXCLUSIVE
    follow_up_columns = _list_follow_up_columns(ablator.dataset)
    if not {*top_columns}.isdisjoint(follow_up_columns):
        yield add_substitutes(*follow_up_columns), FOLLOW_UP_TIME


def _is_suspiciously_accurate(ablator: _Ablator, scores: MetricScores) -> bool:
    if not ablator.dataset.options.is_regression:
        return (
            scores["roc_auc"] >= MIN_SUSPICIOUS_AUC["ordinal" if ablator.is_ordinal else "nominal"]
        )
    evaluation_set = build_evaluation_set(ablator.dataset, ablator.splits)
    auc = evaluation_set.estimate_score("roc_auc", ablator.proba, ablator.proba[:, 0])
    return scores["r2"] >= MIN_SUSPICIOUS_R2 or auc.value >= MIN_SUSPICIOUS_AUC["nominal"]


def _list_follow_up_columns(dataset: Dataset) -> list[Hashable]:
    """Return the durations named like a follow-up time, if the target could be an event status."""
    if dataset.target.is_multilabel or len(dataset.target.classes) > 3:
        return []
    return [
        feature.column
        for feature in dataset.batch.layout.numeric_features
        if feature.n_value_codes > 2
        and not (feature.is_date or feature.suffix)
        and ColumnNameHint.from_name(feature.column).is_follow_up_time
    ]


def _find_substitutes(
    training_set: TrainingSet, names: ColumnNames, *, is_ordinal: bool
) -> Iterator[Hashable]:
    """Yield the columns whose target encoding correlates with that of a column in `names`.

    Ablating one of two such columns changes no score. The encoding makes numbers and categories
    comparable.
    """
    row_slice = slice(None, None, -(-training_set.sample.n_rows // ablation.SCREENING_ROWS))
    sample, layout = training_set.sample[row_slice], training_set.layout
    indicators = ablation.encode_indicators(training_set.labels[row_slice], training_set.n_classes)
    indicators = indicators.cumsum(axis=1) if is_ordinal else indicators
    indicators = indicators[:, np.argsort(-indicators.var(axis=0))[:MAX_ENCODED_CLASSES]]
    residuals = (indicators - indicators.mean(axis=0)).T

    def encode_feature(index: int) -> Array:
        """Return each row's leave-one-out mean residual in its bin, as a unit vector."""
        codes = sample.get_codes()[index] - layout.code_offsets[index]
        if index < len(layout.numeric_features):  # Merge the bins into sqrt(n_rows) quantiles.
            counts = np.bincount(codes)
            codes = ((counts.cumsum() - counts / 2) / np.sqrt(len(codes))).astype(int)[codes]
        sums = np.array([np.bincount(codes, row) for row in residuals])
        encoding = ((sums[:, codes] - residuals) / np.bincount(codes)[codes]).ravel()
        return encoding / (np.linalg.norm(encoding) or 1)

    columns = [feature.column for feature in layout.coded_features]
    references = [encode_feature(index) for index, name in enumerate(columns) if name in names]
    for index, name in enumerate(columns if references else ()):
        encoding = encode_feature(index)
        if max(reference @ encoding for reference in references) >= MIN_SUBSTITUTE_CORRELATION:
            yield name
