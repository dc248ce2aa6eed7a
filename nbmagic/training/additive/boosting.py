"""Cross-fitted Newton boosting of the main effects, interactions and text terms.

Each fold has a model trained without that fold's labels. An iteration computes a Newton step for
every table of every fold model. The out-of-fold rows then determine the weight of each step and
early stopping. The result is the mean of the fold models.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add, iadd

import numpy as np

from nbmagic.arrays import Array
from nbmagic.training import logistic
from nbmagic.training.additive.base_learners import (
    DenseTableLearner,
    SparseTableLearner,
    Steps,
    build_main_effect_learners,
)
from nbmagic.training.additive.derivatives import LossDerivatives, compute_derivatives
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.additive.main_effects import MainEffectsFit
from nbmagic.training.additive.ordinal_trend import estimate_class_scale
from nbmagic.training.logistic import LogisticSolution, LogisticTargets, QuadraticPenalty
from nbmagic.training.training_set import TrainingSet

BaseLearner = DenseTableLearner | SparseTableLearner


@dataclass(frozen=True)
class _AccumulatedUpdate:
    """The summed steps of some iterations.

    Later iterations can rescale it, which acts as momentum.
    """

    scores: Array  # Shape (n_folds, n_scores, n_rows).
    tables: dict[BaseLearner, Array]  # Averaged over the folds.

    def __mul__(self, factor: float) -> "_AccumulatedUpdate":
        return _AccumulatedUpdate(
            self.scores * factor,
            {learner: table * factor for learner, table in self.tables.items()},
        )

    def __add__(self, other: "_AccumulatedUpdate") -> "_AccumulatedUpdate":
        tables = {
            learner: table + self.tables.get(learner, 0) for learner, table in other.tables.items()
        }
        return _AccumulatedUpdate(self.scores + other.scores, self.tables | tables)


@dataclass(frozen=True)
class BoostingState:
    """The current model: the main effects times `scale`, plus `updates`."""

    scale: float
    updates: list[_AccumulatedUpdate]
    scores: Array  # Shape (n_folds, n_scores, n_rows).
    loss: float  # Out of fold.
    effective_dof: float = 0.0  # Of the step weights.


class Booster:
    """Runs boosting iterations, starting from fitted main effects."""

    def __init__(
        self, training_set: TrainingSet, targets: LogisticTargets, main_fit: MainEffectsFit
    ) -> None:
        self.training_set, self.targets, self.main_fit = training_set, targets, main_fit
        self.class_scale = estimate_class_scale(training_set, targets, main_fit.effects.scores)
        self.n_directions = 1 if self.class_scale is None else 2
        # Do not select the strongest features: the selection bias would carry over to the
        # out-of-fold loss.
        self.main_effect_learners = build_main_effect_learners(
            training_set, main_fit.individual_features
        )
        # Shape (n_folds, n_rows); a row has weight 0 in the model of its own fold.
        self.fold_weights = (
            training_set.folds != np.arange(training_set.n_folds)[:, None]
        ) * targets.weights
        config, n_rows = training_set.config, training_set.sample.n_rows
        max_scores = max(config.max_validation_scores, config.validation_scores_per_row * n_rows)
        self.validation_rows = slice(None, None, -(-targets.y_true.size // max_scores))
        self.validation_targets = targets[self.validation_rows]  # Used to fit the step weights.
        self.validation_fraction = self.validation_targets.y_true.size / targets.y_true.size
        self.cached_steps: dict[BaseLearner, Steps] = {}  # Reused by the first iteration.
        # (scores, their derivatives)
        self.cached_derivatives: tuple[Array, LossDerivatives] | None = None
        self.initial_state = BoostingState(
            1.0, [], main_fit.fold_scores, self.compute_oof_loss(main_fit.fold_scores)
        )

    def run(
        self,
        interactions: DenseTableLearner | None,
        state: BoostingState,
        min_first_gain: float = 0.0,
    ) -> BoostingState:
        """Boost from `state`, stopping if the first iteration gains less than `min_first_gain`."""
        config = self.training_set.config
        # When resuming, the coarsest bandwidth is already fitted.
        first_iteration = int(min_first_gain > 0)
        learners: list[BaseLearner] = [] if interactions is None else [interactions]
        if config.resume_main_effects or not first_iteration:
            learners += self.main_effect_learners
        n_scores, n_rows = self.targets.y_true.shape
        min_expected_gain, previous_gain = config.min_gain_per_score * (n_scores + 2) * n_rows, 0.0
        for iteration in range(first_iteration, config.max_boosting_iter if learners else 0):
            next_state, required_gain = self._run_iteration(learners, state, iteration)
            gain = state.loss - next_state.loss
            if gain < max(required_gain, min_first_gain) and iteration == first_iteration:
                break
            state = next_state if gain >= required_gain else state
            expected_next_gain = gain * min(1, gain / previous_gain) if previous_gain > 0 else gain
            if iteration + 1 >= len(config.bandwidth_schedule) and (
                gain < required_gain or expected_next_gain < min_expected_gain
            ):
                break
            previous_gain = gain
        return state

    def _run_iteration(
        self, learners: list[BaseLearner], state: BoostingState, iteration: int
    ) -> tuple[BoostingState, float]:
        """Return the next state, and the gain that it needs to exceed sampling error."""
        config, n_directions = self.training_set.config, self.n_directions
        table_counts = np.array([learner.n_tables for learner in learners])
        kinds = np.arange(len(learners) * n_directions).repeat(table_counts.repeat(n_directions))
        learner_steps = self.compute_steps(learners, state.scores, iteration)
        current_scores = [
            self.select_oof_scores(self.initial_state.scores, self.validation_rows) * state.scale
        ]
        current_scores += [
            self.select_oof_scores(update.scores, self.validation_rows) for update in state.updates
        ]
        solution = self.fit_step_weights(
            self.build_meta_features(learners, learner_steps, current_scores), kinds, state.scale
        )
        *weights, factors = np.split(
            solution.weights.astype(np.float32), n_directions * table_counts.cumsum()
        )
        applied_steps = (
            learner.apply_steps(steps, step_weights.reshape(n_directions, -1), self.class_scale)
            for learner, steps, step_weights in zip(learners, learner_steps, weights, strict=True)
        )
        score_updates, tables = zip(*applied_steps, strict=True)
        score_update = np.ascontiguousarray(reduce(iadd, score_updates).T).reshape(
            state.scores.shape
        )
        rescaled_updates = [
            update * factor for update, factor in zip(state.updates, factors[1:], strict=True)
        ]
        updates = [reduce(add, rescaled_updates)] if rescaled_updates else []
        updates.append(_AccumulatedUpdate(score_update, dict(zip(learners, tables, strict=True))))
        scale = state.scale * float(factors[0])
        scores = reduce(
            iadd, (update.scores for update in updates), self.initial_state.scores * scale
        )
        effective_dof = self.compute_effective_dof(solution, len(kinds))
        loss, total_dof = self.compute_oof_loss(scores), state.effective_dof + effective_dof
        next_state = BoostingState(scale, updates, scores, loss, total_dof)
        return next_state, config.min_gain + config.null_gain_per_weight * effective_dof

    def build_effects(self, state: BoostingState) -> AdditiveEffects:
        """Return the main effects plus the boosting updates in `state`."""
        effects = self.main_fit.effects.rescale(state.scale)
        effects = replace(
            effects,
            scores=self.select_oof_scores(state.scores),
            effective_dof=effects.effective_dof + state.effective_dof,
        )
        for learner, update in reduce(add, state.updates).tables.items() if state.updates else ():
            effects = learner.add_to_effects(update, effects)
        return effects

    def compute_oof_loss(self, scores: Array) -> float:
        return self.targets.compute_loss(self.select_oof_scores(scores))

    def select_oof_scores(self, scores: Array, rows: slice = slice(None)) -> Array:
        """Select the out-of-fold entries of `scores`, of shape (n_folds, n_scores, n_rows)."""
        folds = zip(scores, self.training_set.fold_slices, strict=True)
        return np.hstack([fold_scores[:, fold_slice] for fold_scores, fold_slice in folds])[:, rows]

    def compute_steps(
        self, learners: list[BaseLearner], scores: Array, iteration: int
    ) -> list[Steps]:
        """Return the Newton steps of each learner, with the bandwidth of `iteration`."""
        config = self.training_set.config
        bandwidth = config.bandwidth_schedule[min(iteration, len(config.bandwidth_schedule) - 1)]

        # Interaction selection and the first iteration start from the same scores.
        if self.cached_derivatives is None or self.cached_derivatives[0] is not scores:
            self.cached_derivatives = None  # Frees the old arrays before allocating new ones.
            self.cached_derivatives = (
                scores,
                compute_derivatives(
                    scores, self.targets, self.fold_weights, config, self.class_scale
                ),
            )
        derivatives = self.cached_derivatives[1]
        cached_steps = self.cached_steps
        self.cached_steps = {}
        return [
            cached_steps[learner]
            if learner in cached_steps
            else learner.compute_steps(derivatives, bandwidth)
            for learner in learners
        ]

    def build_meta_features(
        self, learners: list[BaseLearner], learner_steps: list[Steps], current_scores: list[Array]
    ) -> Array:
        """Stack each table's out-of-fold step and `current_scores`, on the validation rows."""
        n_tables, start = self.n_directions * sum(learner.n_tables for learner in learners), 0
        meta_features = np.empty(
            (n_tables + len(current_scores), *self.validation_targets.y_true.shape), np.float32
        )
        for learner, steps in zip(learners, learner_steps, strict=True):
            for direction in range(self.n_directions):
                out = meta_features[start : start + learner.n_tables]
                start += learner.n_tables
                oof_steps = np.empty_like(out[:, :1]) if direction else out
                learner.write_oof_steps(steps, direction, self.validation_rows, oof_steps)
                if direction and self.class_scale is not None:
                    np.multiply(oof_steps, self.class_scale[:, None], out=out)
        meta_features[n_tables:] = current_scores
        return meta_features

    def fit_step_weights(
        self, meta_features: Array, kinds: Array, scale: float = 1.0, max_iter: int | None = None
    ) -> LogisticSolution:
        """Fit step weights, shrunk to the mean of their kind, and score factors, shrunk to 1."""
        config, n_tables, n_scores = self.training_set.config, len(kinds), meta_features.shape[1]
        same_kind = kinds[:, None] == kinds
        precision = config.scale_precision * np.eye(len(meta_features))
        precision[:n_tables, :n_tables] = config.weight_precision * (
            np.eye(n_tables) - same_kind / (same_kind.sum(axis=1) + 0.1)
        )
        initial_weights = np.append(np.zeros(n_tables), np.ones(len(meta_features) - n_tables))
        # The main-effect coefficients were fitted on all rows, so their penalty must limit their
        # rescaling.
        precision[n_tables, n_tables] += (
            2 * self.main_fit.penalty * scale**2 * self.validation_fraction
        )
        prior_mean = initial_weights.copy()
        prior_mean[n_tables] = config.scale_precision / precision[n_tables, n_tables]
        return logistic.fit_logistic(
            meta_features,
            np.zeros((0, meta_features.shape[-1]), np.float32),
            self.validation_targets,
            (initial_weights, np.zeros((n_scores, 0))),
            QuadraticPenalty(precision, prior_mean, np.zeros(0), np.eye(n_scores)),
            max_iter=max_iter or config.step_weight_max_iter,
            tolerance=config.min_gain,
        )

    def compute_effective_dof(self, solution: LogisticSolution, n_tables: int) -> float:
        """Return the effective degrees of freedom of the first `n_tables` weights."""
        variances = solution.covariance.diagonal()[:n_tables][solution.weights[:n_tables] > 0]
        return float((1 - self.training_set.config.weight_precision * variances).clip(0).sum())
