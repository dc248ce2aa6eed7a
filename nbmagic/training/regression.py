"""Training the variants on a numeric target.

The naive Bayes families predict the target's quantile bands, and a family's prediction is its
expected band mean. `column_stacked` fits the values themselves.
"""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.heads import Head
from nbmagic.model.regression import ErrorModel, LinearStackingHead, RegressionHead
from nbmagic.options import Options
from nbmagic.parallel import concurrent_cached_property
from nbmagic.training.additive.regression import fit_additive_regression, fit_error_scale
from nbmagic.training.training_set import TrainingSet
from nbmagic.training.variants import HeadTrainer

N_QUANTILE_LEVELS = 401
SUM_CONSTRAINT_WEIGHT = 1e4  # Makes the weights of `weighted` sum to 1 within rounding.


class RegressionHeadTrainer:
    """Fits the head of any variant on demand, caching the results that variants share."""

    def __init__(self, training_set: TrainingSet, options: Options) -> None:
        self.training_set, self.options = training_set, options
        self._band_trainer = HeadTrainer(training_set, options)
        self.families = self._band_trainer.families
        self.smoothing_trials = self._band_trainer.smoothing_trials
        y, weights = training_set.y_true, training_set.weights
        self._mean = float(np.average(y, weights=weights))
        sums, counts = (
            np.bincount(training_set.labels, x, training_set.n_classes)
            for x in (weights * (y - self._mean), weights)
        )
        self._centered_band_means = sums / np.where(counts > 0, counts, 1)

    @property
    def distributions(self) -> tuple[str, ...]:
        return self._band_trainer.distributions

    def fit_head(self, variant: str) -> Head:
        if variant == "baseline":
            return RegressionHead(self.training_set.layout, np.array([self._mean]), ())
        if variant == "column_stacked" and self.training_set.n_folds > 1:
            return self._column_stacked_fit[0]
        return self._build_stacking_head(self._get_family_weights(variant))

    def fit_stacked_without(self, family: str) -> Head:
        names = [name for name in self.families if name != family]
        return self._build_stacking_head(self._fit_family_weights(names, sums_to_one=False))

    def predict_out_of_fold(self, variant: str) -> Array:
        """Return out-of-fold predictions on the sample, with shape (1, n_rows)."""
        if variant == "column_stacked":
            return self._column_stacked_fit[1][None]
        y_pred = np.full((1, self.training_set.sample.n_rows), self._mean)
        weights = {} if variant == "baseline" else self._get_family_weights(variant)
        return sum((w * self._predict_deviations(name) for name, w in weights.items()), y_pred)

    def _get_family_weights(self, variant: str) -> dict[str, float]:
        """Map each band model of `variant` to the weight of its expected value."""
        has_folds = self.training_set.n_folds > 1
        if variant in ("stacked", "column_stacked") and not has_folds:
            return {"stacked": 1.0}  # The band trainer falls back to `joint`.
        if variant == "stacked":
            return self._fit_family_weights(list(self.families), sums_to_one=False)
        if variant == "weighted" and has_folds and not self.options.family_weights:
            return self._fit_family_weights(list(self.families), sums_to_one=True)
        if variant in ("averaged", "weighted"):
            return self._band_trainer.get_mixture_weights(variant)
        return {variant: 1.0}

    def _fit_family_weights(self, names: list[str], *, sums_to_one: bool) -> dict[str, float]:
        """Fit nonnegative weights by least squares on the out-of-fold predictions."""
        from scipy.optimize import nnls  # Slow to import.

        if not names:
            return {}
        y, weights = self.training_set.y_true - self._mean, self.training_set.weights
        row_scales = np.sqrt(weights / (weights @ y**2 or 1))
        design = np.column_stack([self._predict_deviations(name) * row_scales for name in names])
        constraint = SUM_CONSTRAINT_WEIGHT * sums_to_one
        coef = nnls(
            np.vstack([design, np.full(len(names), constraint)]),
            np.append(y * row_scales, constraint),
        )[0]
        return dict(zip(names, coef.tolist(), strict=True))

    def _predict_deviations(self, family: str) -> Array:
        """Return the out-of-fold expected value of `family`, minus the target's mean."""
        return self._centered_band_means @ self._band_trainer.predict_out_of_fold(family)

    def _build_stacking_head(self, weights: dict[str, float]) -> LinearStackingHead:
        return LinearStackingHead(
            {name: self._band_trainer.fit_head(name).families[""] for name in weights},
            {name: weight * self._centered_band_means[None] for name, weight in weights.items()},
            np.array([self._mean]),
        )

    @concurrent_cached_property
    def _column_stacked_fit(self) -> tuple[RegressionHead, Array]:
        return fit_additive_regression(
            self.training_set, self.options.max_interactions, self.options.random_state
        )


def fit_error_model(
    training_set: TrainingSet, y_pred: Array, is_constant: bool, seed: int | None
) -> ErrorModel:
    """Calibrate the prediction intervals on the out-of-fold `y_pred`, of constant width or not."""
    residuals = training_set.y_true - y_pred
    if is_constant:
        scale_head, scales = RegressionHead(training_set.layout, np.ones(1), ()), np.ones(1)
    else:
        scale_head, scales = fit_error_scale(training_set, residuals, seed)
    order = np.argsort(residuals / scales)
    weights = training_set.effective_weights[order]
    # As in conformal prediction, the new row counts as one more residual.
    ranks = (weights.cumsum() - weights / 2 + 0.5) / (weights.sum() + 1)
    levels = np.linspace(ranks[0], ranks[-1], min(N_QUANTILE_LEVELS, len(ranks)))
    quantiles = np.interp(levels, ranks, (residuals / scales)[order])
    return ErrorModel(scale_head, levels, quantiles, bool(training_set.y_true.min() >= 0))
