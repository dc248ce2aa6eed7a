"""Training the variants on one training set: once in `MixedNB`, once per split in `compare`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.model.feature_layout import FeatureLayout
from nbmagic.model.heads import AdditiveHead, Head, MixtureHead, StackingHead
from nbmagic.model.packed_terms import PackedTerms, compute_softmax
from nbmagic.options import FAMILIES, Options
from nbmagic.parallel import concurrent_cached_property
from nbmagic.training.additive import fit_column_stacked
from nbmagic.training.additive.meta_features import TEXT_MODELS
from nbmagic.training.naive_bayes import families as naive_bayes
from nbmagic.training.naive_bayes import stacking
from nbmagic.training.naive_bayes.distributions import choose_distributions, fit_joint_model
from nbmagic.training.sufficient_statistics import SufficientStatistics
from nbmagic.training.training_set import TrainingSet

ALPHA_GRID = (1.0, 0.3, 3.0, 0.1, 10.0, 0.03, 0.01)  # A tie selects the earlier value.
MAX_SMOOTHING_ROWS = 5_000  # Validation rows. Alphas that they cannot tell apart score alike.
MIN_TEXT_SMOOTHING_ROWS = 2_000
STACKING_VARIANTS = ("stacked", "column_stacked")


@dataclass(frozen=True)
class SmoothingTrial:
    """The out-of-fold scores of one alpha and text transform of a family."""

    alpha: float
    form: str
    accuracy: float
    brier: float
    chosen: bool = False


def list_families(layout: FeatureLayout) -> tuple[str, ...]:
    present = {feature.family for feature in layout.features}
    return tuple(family for family in FAMILIES if family in present)


def requires_inner_folds(layout: FeatureLayout, variants: Iterable[str], options: Options) -> bool:
    """Return whether any of `variants` has parameters that are fitted out of fold."""
    if options.is_regression:  # Prediction intervals are calibrated out of fold.
        return True
    tunes_smoothing = options.alpha == "auto" or any(
        feature.family == "text" for feature in layout.text_features
    )
    requirements = {
        "baseline": False,
        "gaussian": False,
        "weighted": tunes_smoothing or not options.family_weights,
        "joint": True,
        **dict.fromkeys(STACKING_VARIANTS, True),
    }
    return any(requirements.get(variant, tunes_smoothing) for variant in variants)


def list_text_transforms(layout: FeatureLayout, variants: Iterable[str]) -> tuple[str, ...]:
    text_transforms = {
        text_transform
        for feature in layout.text_features
        for text_transform in naive_bayes.FAMILY_TEXT_TRANSFORMS[feature.family]
    }
    if "column_stacked" in variants:
        text_transforms |= {text_transform for text_transform, _ in TEXT_MODELS}
    return tuple(sorted(text_transforms))


def _thin_for_smoothing(training_set: TrainingSet, family: str) -> TrainingSet:
    """Return `training_set` with fewer validation rows, if it has over `MAX_SMOOTHING_ROWS`."""
    n_rows = training_set.sample.n_rows
    if n_rows <= MAX_SMOOTHING_ROWS:
        return training_set
    if family == "text":  # Fitting a fold costs more than scoring it, so use few whole folds.
        last_fold = training_set.folds[MIN_TEXT_SMOOTHING_ROWS]
        return training_set.select_sample_rows(np.flatnonzero(training_set.folds <= last_fold))
    rows = np.linspace(0, n_rows - 1, MAX_SMOOTHING_ROWS).astype(np.intp)
    return training_set.select_sample_rows(rows)


class HeadTrainer:
    """Fits one head of any variant on demand, caching the results that variants share."""

    def __init__(self, training_set: TrainingSet, options: Options) -> None:
        self.training_set, self.options = training_set, options
        self.families = list_families(training_set.layout)
        self.smoothing_trials: dict[str, list[SmoothingTrial]] = {}
        self._smoothing_cache: dict[str, tuple[float, str]] = {}
        self._oof_proba_cache: dict[str, Array] = {}
        self._additive_cache: dict[str, AdditiveHead] = {}

    def fit_head(self, variant: str) -> Head:
        if variant in STACKING_VARIANTS and self.training_set.n_folds == 1:
            return self._fit_fallback_head()
        if variant in ("averaged", "weighted"):
            weights = self.get_mixture_weights(variant)
            return MixtureHead(
                {name: self._fit_additive_head(name) for name in self.families}, weights
            )
        if variant == "stacked":
            return self._stacker.build_head()
        return self._fit_additive_head(variant)

    def fit_stacked_without(self, family: str) -> StackingHead:
        return self._stacker.fit_head_without(family)

    def predict_out_of_fold(self, variant: str) -> Array:
        """Return out-of-fold probabilities on the sample, with shape (n_classes, n_rows)."""
        if variant in ("averaged", "weighted", "stacked"):
            return self.fit_head(variant).combine_proba(
                {family: self.predict_out_of_fold(family) for family in self.families}
            )
        if variant == "column_stacked":
            return self._column_stacked_fit[1]
        if variant in FAMILIES:
            self.get_smoothing(variant)  # Can also cache the out-of-fold probabilities.
        if variant not in self._oof_proba_cache:
            self._oof_proba_cache[variant] = self._cross_predict(self._get_fit_function(variant))
        return self._oof_proba_cache[variant]

    def get_smoothing(self, family: str) -> tuple[float, str]:
        """Return the alpha and text transform of `family`."""
        if family not in self._smoothing_cache:
            self._smoothing_cache[family] = self._choose_smoothing(family)
        return self._smoothing_cache[family]

    @concurrent_cached_property
    def distributions(self) -> tuple[str, ...]:
        return choose_distributions(self.training_set)

    def _fit_fallback_head(self) -> AdditiveHead:
        """Return `joint` without its constrained columns, for when stacking has too few rows."""
        joint, monotone = self._fit_additive_head("joint"), self.options.monotone or {}
        terms = tuple(term for term in joint.terms if term.columns[0] not in monotone)
        return replace(joint, terms=terms) if monotone else joint

    def _fit_additive_head(self, variant: str) -> AdditiveHead:
        if variant not in self._additive_cache:
            training_set = self.training_set
            is_column_stacked = variant == "column_stacked"
            packed = (
                self._column_stacked_fit[0]
                if is_column_stacked
                else self._get_fit_function(variant)(training_set.total_statistics)
            )
            terms = packed.unpack_terms(training_set.sample, training_set.weights)
            self._additive_cache[variant] = AdditiveHead(
                training_set.layout, packed.intercept, terms
            )
        return self._additive_cache[variant]

    def _get_fit_function(self, variant: str) -> Callable[[SufficientStatistics], PackedTerms]:
        """Return the function that fits `variant` from sufficient statistics."""
        layout, size_per_weight = self.training_set.layout, self.training_set.size_per_weight
        if variant == "baseline":
            return lambda statistics: PackedTerms(
                naive_bayes.compute_log_prior(statistics.class_counts)
            )
        if variant == "joint":
            numeric_families = {feature.family for feature in layout.numeric_features} - {
                feature.family for feature in layout.text_features
            }
            smoothing = {
                name: self.get_smoothing(name)
                for name in self.families
                if name not in numeric_families
            }
            return lambda statistics: fit_joint_model(
                layout, statistics, self.distributions, smoothing, size_per_weight
            )
        return lambda statistics: naive_bayes.fit_family_model(
            layout, statistics, variant, *self.get_smoothing(variant)
        )

    def _cross_predict(self, fit_terms: Callable[[SufficientStatistics], PackedTerms]) -> Array:
        return compute_softmax(
            self.training_set.score_out_of_fold(
                lambda statistics, batch: fit_terms(statistics).compute_scores(batch)
            )
        )

    def _choose_smoothing(self, family: str) -> tuple[float, str]:
        """Select the alpha and text transform with the lowest out-of-fold Brier score.

        Log loss would select heavy smoothing only to offset overconfidence.
        """
        training_set, requested_alpha = self.training_set, self.options.alpha
        text_transforms = naive_bayes.FAMILY_TEXT_TRANSFORMS.get(family, ("counts",))
        if isinstance(requested_alpha, str) and family != "gaussian" and training_set.n_folds > 1:
            alphas = [alpha / training_set.size_per_weight for alpha in ALPHA_GRID]
        else:
            alphas = [1.0 if isinstance(requested_alpha, str) else float(requested_alpha)]
        if training_set.n_folds == 1 or len(alphas) * len(text_transforms) == 1:
            return alphas[0], text_transforms[0]
        training_set = _thin_for_smoothing(training_set, family)
        normalized_weights = training_set.weights / training_set.weights.sum()
        n_rows = len(normalized_weights)
        true_class_indices = training_set.labels.astype(np.intp) * n_rows + np.arange(n_rows)

        def evaluate_scores(scores: Array) -> Iterable[tuple[Array, float, float]]:
            proba = compute_softmax(scores)
            true_class_proba = proba.reshape(len(proba), -1).take(true_class_indices, axis=1)
            squared_errors = np.einsum("akn,akn->an", proba, proba) - 2 * true_class_proba + 1
            accuracies = (true_class_proba >= proba.max(axis=1)) @ normalized_weights
            return zip(proba, accuracies, squared_errors @ normalized_weights, strict=True)

        trials = self.smoothing_trials[family] = []
        for text_transform in text_transforms:
            all_scores = naive_bayes.iter_alpha_scores(training_set, family, text_transform, alphas)
            results = chain.from_iterable(map(evaluate_scores, all_scores))
            for alpha, (proba, accuracy, brier) in zip(alphas, results, strict=True):
                trial = SmoothingTrial(
                    alpha, text_transform, float(accuracy), round(float(brier), 9)
                )
                if all(trial.brier < other.brier for other in trials):
                    best_trial, best_proba = trial, proba
                trials.append(trial)
        if training_set is self.training_set:
            self._oof_proba_cache[family] = best_proba.copy()
        trials[trials.index(best_trial)] = replace(best_trial, chosen=True)
        return best_trial.alpha, best_trial.form

    def get_mixture_weights(self, variant: str) -> dict[str, float]:
        if not self.families:
            raise NbmagicError(f"The {variant} variant requires at least 1 usable column; got 0.")
        weights = np.ones(len(self.families)) if variant == "averaged" else self._family_weights
        return dict(zip(self.families, (weights / weights.sum()).tolist(), strict=True))

    @concurrent_cached_property
    def _family_weights(self) -> Array:
        training_set, requested_weights = self.training_set, self.options.family_weights
        if requested_weights:
            weights = np.array([float(requested_weights.get(name, 0)) for name in self.families])
            if not weights.any():
                raise NbmagicError(
                    "family_weights must be > 0 for at least one family that has columns "
                    f"({quote_names(self.families)}); got {dict(requested_weights)}."
                )
            return weights
        if training_set.n_folds == 1:
            return np.ones(len(self.families))
        true_class_index = training_set.labels, np.arange(len(training_set.labels))
        return stacking.fit_mixture_weights(
            np.array([self.predict_out_of_fold(name)[true_class_index] for name in self.families]),
            training_set.weights,
        )

    @concurrent_cached_property
    def _stacker(self) -> stacking.FamilyStacker:
        return stacking.FamilyStacker(
            self.training_set,
            {name: self._fit_additive_head(name) for name in self.families},
            {name: self.predict_out_of_fold(name) for name in self.families},
        )

    @concurrent_cached_property
    def _column_stacked_fit(self) -> tuple[PackedTerms, Array]:
        return fit_column_stacked(
            self.training_set, self.options.max_interactions, self.options.random_state
        )
