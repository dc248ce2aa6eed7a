"""Isotonic simplification: removing the local extrema that barely affect the predictions."""

from dataclasses import replace

import numpy as np

from nbmagic.arrays import Array
from nbmagic.training.additive.derivatives import SCORES_PER_CHUNK
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.logistic import LogisticTargets
from nbmagic.training.training_set import TrainingSet

MIN_ROW_HESSIAN = 0.03  # Otherwise a curve is unconstrained where predictions are confident.


def simplify_curves(
    training_set: TrainingSet, targets: LogisticTargets, effects: AdditiveEffects, features: Array
) -> AdditiveEffects:
    """Make the curves of `features` monotonic or unimodal where the KL divergence is small."""
    layout, config = training_set.layout, training_set.config
    features = features[features < len(layout.numeric_features)]
    if not len(features):
        return effects
    proba = targets.compute_mean(effects.scores)
    weights = compute_bin_weights(training_set, targets, proba)
    max_cost = min(
        config.max_simplification_cost,
        config.max_simplification_loss_fraction
        * targets.compute_loss(effects.scores)
        / len(features),
    )
    code_effects, bin_values = effects.compute_code_effects(), layout.bin_z_scores
    table, slopes = effects.table.copy(), effects.slopes.copy()
    codes = training_set.sample.get_codes()
    standardized = training_set.sample.get_z_scores()[0].astype(np.float32)
    chunk_size = SCORES_PER_CHUNK // len(proba)
    chunks = [slice(start, start + chunk_size) for start in range(0, proba.shape[1], chunk_size)]
    for index in features:
        span = layout.get_code_slice(index)
        bins = slice(span.start, span.stop - 2)
        curves = code_effects[bins].T
        simplified = np.array(
            [
                _simplify_curve(*curve_and_weights, max_cost)
                for curve_and_weights in zip(curves, weights[bins].T, strict=True)
            ]
        )
        is_changed = (simplified != curves).any(axis=1)
        if not is_changed.any():
            continue
        steps, slope = table[span].copy(), slopes[index].copy()
        steps[:-2, is_changed], slope[is_changed] = split_slope(
            simplified[is_changed].T, bin_values[bins], slope[is_changed]
        )
        table_change = (steps - table[span]).T.astype(np.float32)
        slope_change = (slope - slopes[index]).astype(np.float32)[:, None]
        cost = 0.0
        for chunk in chunks:
            # Evaluate per row, not per bin, because a change of slope affects the values within a
            # bin.
            score_changes = table_change.take(codes[index, chunk] - span.start, axis=1)
            score_changes += slope_change * standardized[index, chunk]
            cost += targets.weights[chunk] @ targets.compute_divergence(
                proba[:, chunk], score_changes
            )
            if cost >= max_cost:
                break
        else:
            table[span], slopes[index] = steps, slope
    return replace(effects, table=table, slopes=slopes)


def compute_bin_weights(training_set: TrainingSet, targets: LogisticTargets, proba: Array) -> Array:
    """Return the summed Hessian weights, with shape (n_codes, n_scores)."""
    hessians = targets.compute_hessian(proba) + MIN_ROW_HESSIAN
    return training_set.sum_by_code(hessians * targets.weights) + 1e-9


def split_slope(curves: Array, bin_values: Array, slopes: Array) -> tuple[Array, Array]:
    """Decompose `curves` of shape (n_bins, n_scores) into a step function and a slope.

    `slopes` is clipped so that the step function never moves against the slope.
    """
    if len(bin_values) < 2:
        return curves, np.zeros_like(slopes)
    rates = np.diff(curves, axis=0) / np.diff(bin_values).clip(1e-300)[:, None]
    slopes = slopes.clip(rates.max(axis=0).clip(max=0), rates.min(axis=0).clip(0))
    return curves - bin_values[:, None] * slopes, slopes


def fit_isotonic(curve: Array, weights: Array, increasing: bool = True) -> Array:
    """Pool adjacent violators, as `scipy.optimize.isotonic_regression` does.

    Importing `scipy.optimize` takes longer than all the calls for an ordinary table.
    """
    step = 1 if increasing else -1
    values, value_weights = curve[::step].tolist(), weights[::step].tolist()
    means: list[float] = []
    block_weights: list[float] = []
    stops, index = [0], 0
    while index < len(values):
        mean, weight = values[index], value_weights[index]
        index += 1
        if means and means[-1] >= mean:
            total = block_weights[-1] * means.pop() + weight * mean
            weight += block_weights.pop()
            stops.pop()
            while index < len(values) and total / weight >= values[index]:
                total += value_weights[index] * values[index]
                weight += value_weights[index]
                index += 1
            while means and means[-1] >= total / weight:
                total += block_weights[-1] * means.pop()
                weight += block_weights.pop()
                stops.pop()
            mean = total / weight
        means.append(mean)
        block_weights.append(weight)
        stops.append(index)
    return np.repeat(means, np.diff(stops))[::step]


def _simplify_curve(curve: Array, weights: Array, max_cost: float) -> Array:
    """Return a monotonic or else unimodal fit of `curve` within `max_cost`, or else `curve`."""
    differences = np.diff(curve)
    if (differences >= 0).all() or (differences <= 0).all():
        return curve
    trend = (curve - weights @ curve / weights.sum()) @ (weights * np.arange(len(curve)))
    simplified = fit_isotonic(curve, weights, trend > 0)
    for extremum, increasing in ((curve.argmax(), True), (curve.argmin(), False)):
        if 0 < extremum < len(curve) - 1 and weights @ (curve - simplified) ** 2 / 2 >= max_cost:
            left_fit = fit_isotonic(curve[:extremum], weights[:extremum], increasing)
            simplified = np.append(
                left_fit, fit_isotonic(curve[extremum:], weights[extremum:], not increasing)
            )
    return simplified if weights @ (curve - simplified) ** 2 / 2 < max_cost else curve
