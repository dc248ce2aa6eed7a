"""Main effects: a joint fit of the design coefficients and the meta-feature weights."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.packed_terms import LookupScorer, TextScorer
from nbmagic.training import logistic
from nbmagic.training.additive import design_matrix
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.additive.meta_features import (
    FINE_BINS,
    CandidateFeature,
    build_candidate_features,
    compute_z_scores,
    sum_coded_tables,
)
from nbmagic.training.additive.penalties import PenaltyTuner
from nbmagic.training.additive.sparsity import find_inactive_features
from nbmagic.training.logistic import LogisticSolution, LogisticTargets, QuadraticPenalty
from nbmagic.training.naive_bayes.families import compute_log_prior
from nbmagic.training.training_set import TrainingSet

WARM_START_TOLERANCE_FACTOR = 3.0  # The coefficient-only fit just initializes the joint fit.


@dataclass(frozen=True)
class MainEffectsFit:
    """The fitted main effects, which initialize boosting."""

    effects: AdditiveEffects
    # Shape (n_folds, n_scores, n_rows): scores from meta-features fitted without each fold.
    fold_scores: Array
    penalty: float
    individual_features: Array  # Indices of the coded features that have an unshared weight.


class MainEffectInputs(NamedTuple):
    """The inputs of `fit_main_effects`, which several fits on one training set can share."""

    candidates: list[CandidateFeature]
    design: design_matrix.DesignMatrix


def build_main_effect_inputs(
    training_set: TrainingSet, targets: LogisticTargets, seed: int | None
) -> MainEffectInputs:
    """Return the inputs. `targets` only selects among the columns of a wide table."""
    return MainEffectInputs(
        build_candidate_features(training_set),
        design_matrix.build_design_matrix(training_set, targets, seed),
    )


def fit_main_effects(
    training_set: TrainingSet, targets: LogisticTargets, inputs: MainEffectInputs
) -> MainEffectsFit:
    """Fit the main effects, after a coefficient-only fit that identifies inactive features."""
    (candidates, design), config = inputs, training_set.config
    del inputs  # Frees the inputs of inactive features below, unless the caller keeps them.
    n_scores, n_rows = targets.y_true.shape
    # The cost of an iteration is superlinear in n_scores, so its required gain is too.
    tolerance = max(config.tolerance, config.tolerance_per_row * n_rows * n_scores**1.5)
    leverage = design.leverage if n_rows > logistic.HESSIAN_SAMPLE_ROWS else 1.0
    initial_coef = np.zeros((n_scores, len(design.matrix)))
    initial_coef[:, 0] = logistic.reduce_to_scores(
        compute_log_prior(training_set.total_statistics.class_counts)
    )

    def fit_parameters(
        meta_features: Array,
        tuner: PenaltyTuner,
        penalty: QuadraticPenalty,
        max_iter: int,
        tolerance: float,
    ) -> LogisticSolution:
        return logistic.fit_logistic(
            meta_features,
            design.matrix,
            targets,
            (np.zeros(len(meta_features)), initial_coef),
            penalty,
            max_iter=max_iter,
            tolerance=tolerance,
            min_iter=config.min_iter,
            update_penalty=tuner.update_penalty if config.learn_penalties else None,
            leverage=leverage,
        )

    max_iter, learned_precisions = config.coef_max_iter + config.joint_max_iter, {}
    if design.components is None and len(design.matrix) > 1:
        tuner = PenaltyTuner(training_set, design, np.zeros(0))
        no_meta_features = np.zeros((0, *targets.y_true.shape), np.float32)
        coef_solution = fit_parameters(
            no_meta_features,
            tuner,
            tuner.build_initial_penalty(),
            config.coef_max_iter,
            WARM_START_TOLERANCE_FACTOR * tolerance,
        )
        candidates, input_mask = _drop_inactive_features(
            training_set, targets, candidates, design, coef_solution
        )
        design = design.select_inputs(input_mask)
        initial_coef = coef_solution.coef[:, input_mask]
        max_iter = config.joint_max_iter
        learned_precisions["coef_precision"] = coef_solution.penalty.coef_precision[input_mask]
        learned_precisions["score_precision"] = coef_solution.penalty.score_precision

    has_individual_weight = _select_individual_weights(training_set, targets, candidates)
    terms_and_scales, kinds, meta_features = _build_meta_features(
        training_set, targets, candidates, has_individual_weight
    )
    tuner = PenaltyTuner(training_set, design, kinds)
    solution = fit_parameters(
        meta_features,
        tuner,
        replace(tuner.build_initial_penalty(), **learned_precisions),
        max_iter,
        tolerance,
    )
    del meta_features
    weights = [float(solution.weights[term]) * scale for term, scale in terms_and_scales]
    individual_features = {
        candidate.feature_index
        for candidate in compress(candidates, has_individual_weight)
        if candidate.text_transform is None
    }
    return _assemble_main_effects(
        training_set,
        candidates,
        weights,
        design,
        solution,
        np.array(sorted(individual_features), np.intp),
    )


def _drop_inactive_features(
    training_set: TrainingSet,
    targets: LogisticTargets,
    candidates: list[CandidateFeature],
    design: design_matrix.DesignMatrix,
    coef_solution: LogisticSolution,
) -> tuple[list[CandidateFeature], Array]:
    """Return the candidates of the active features, and a mask of their design inputs."""
    config = training_set.config
    residuals = (targets.y_true - targets.compute_mean(coef_solution.scores)) * targets.weights
    inactive = set(find_inactive_features(coef_solution, design, training_set))
    if len(design.feature_indices) > 1:
        # A feature with too many categories for one-hot inputs is tested only through its
        # candidate.
        inactive |= set(range(len(training_set.layout.coded_features))) - set(
            design.feature_indices.tolist()
        )
    retained = []
    for candidate in candidates:
        is_inactive = candidate.text_transform is None and candidate.feature_index in inactive
        if is_inactive or candidate.kind == FINE_BINS:
            (z_score,) = compute_z_scores(training_set, [candidate], residuals)
            if candidate.kind == FINE_BINS and z_score < config.min_fine_bins_z_score:
                continue
            if z_score > config.min_reactivation_z_score:
                inactive.discard(candidate.feature_index)
        retained.append(candidate)
    retained = [
        candidate
        for candidate in retained
        if candidate.text_transform is not None or candidate.feature_index not in inactive
    ]
    return retained, ~np.isin(design.feature_indices, list(inactive))


def _select_individual_weights(
    training_set: TrainingSet, targets: LogisticTargets, candidates: list[CandidateFeature]
) -> Array:
    """Return a mask of the candidates that get an unshared weight.

    On a wide table only significant candidates do, because one weight each would overfit.
    """
    config = training_set.config
    if len(candidates) <= config.max_individual_weights:
        return np.ones(len(candidates), bool)
    class_priors = (targets.y_true @ targets.weights / targets.weights.sum())[:, None]
    residuals = (targets.y_true - class_priors) * targets.weights
    z_scores = compute_z_scores(training_set, candidates, residuals)
    has_individual_weight = z_scores > np.sqrt(2 * np.log(len(candidates))) + config.z_score_margin
    has_individual_weight[np.argsort(-z_scores, kind="stable")[config.max_individual_weights :]] = (
        False
    )
    return has_individual_weight


def _build_meta_features(
    training_set: TrainingSet,
    targets: LogisticTargets,
    candidates: list[CandidateFeature],
    has_individual_weight: Array,
) -> tuple[list[tuple[int, float]], Array, Array]:
    """Return each candidate's (term index, scale), and the kinds and values of the terms.

    Candidates without an individual weight share one term per kind.
    """
    keys = [
        (candidate.kind, position) if is_individual else (f"shared {candidate.kind}", -1)
        for position, (candidate, is_individual) in enumerate(
            zip(candidates, has_individual_weight, strict=True)
        )
    ]
    term_indices = {key: term for term, key in enumerate(dict.fromkeys(keys))}
    terms = [term_indices[key] for key in keys]
    meta_features = np.empty((len(term_indices), *targets.y_true.shape), np.float32)
    scales, term_values, n_written = [1.0] * len(term_indices), list(meta_features), 0
    for candidate, term in zip(candidates, terms, strict=True):
        if term == n_written:  # Terms are numbered in the order of their first candidates.
            term_values[term][:] = candidate.compute_oof_values(training_set)
            n_written += 1
        else:
            term_values[term] += candidate.compute_oof_values(training_set)
    for (_, position), term in term_indices.items():
        if position < 0 or candidates[position].text_transform is not None:
            # Sums of many log ratios are large. Rescale them, so that one penalty suits all terms.
            scales[term] = 2 / max(float(meta_features[term].std()), 2)
            meta_features[term] *= scales[term]
    kinds = np.unique([kind for kind, _ in term_indices], return_inverse=True)[1]
    return [(term, scales[term]) for term in terms], kinds, meta_features


def _assemble_main_effects(
    training_set: TrainingSet,
    candidates: list[CandidateFeature],
    weights: list[float],
    design: design_matrix.DesignMatrix,
    solution: LogisticSolution,
    individual_features: Array,
) -> MainEffectsFit:
    """Convert the fitted weights and coefficients into tables, slopes and per-fold scores."""
    layout, sample = training_set.layout, training_set.sample
    n_scores, n_folds = len(solution.coef), training_set.n_folds
    tables = sum_coded_tables(training_set, candidates, weights, n_scores).T
    word_tables: dict[tuple[int, str], Array] = {}
    for candidate, weight in zip(candidates, weights, strict=True):
        if candidate.text_transform is not None:
            key = candidate.feature_index, candidate.text_transform
            word_tables[key] = word_tables.get(key, 0) + weight * candidate.tables

    fold_lookup = LookupScorer(slice(None), tables[:, :-1].reshape(-1, n_folds * n_scores))
    fold_scores = (
        fold_lookup.compute_scores(sample)
        .reshape(n_folds, n_scores, -1)
        .astype(np.float32, order="C")
    )
    fold_scores += solution.coef.astype(np.float32) @ design.matrix
    for (index, text_transform), fold_tables in word_tables.items():
        scorer = TextScorer(
            layout.text_features[index], text_transform, np.hstack([*fold_tables[:-1]])
        )
        fold_scores += scorer.compute_scores(sample).reshape(fold_scores.shape)

    table = tables[:, -1].astype(np.float64, order="C")
    slopes = np.zeros((len(layout.numeric_features), n_scores))
    for (index, code_values), coef in zip(
        design.sources, design.compute_source_coef(solution.coef), strict=True
    ):
        if code_values is None:
            slopes[index] = coef
        else:
            table[layout.get_code_slice(index)] += code_values[:, None] * coef
    word_tables = {
        key: fold_tables[-1].astype(np.float64) for key, fold_tables in word_tables.items()
    }
    effects = AdditiveEffects(
        layout,
        solution.coef[:, 0],
        table,
        slopes,
        solution.scores,
        word_tables,
        effective_dof=solution.effective_dof,
    )
    return MainEffectsFit(
        effects,
        fold_scores,
        solution.penalty_value,
        individual_features,
    )
