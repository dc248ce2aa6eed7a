"""Weighted ranking metrics, each with every row's influence on its value."""

import numpy as np

from nbmagic.arrays import Array


def compute_auc(proba: Array, is_positive: Array, weights: Array) -> tuple[Array, Array]:
    """Return each class's AUC, and each row's DeLong influence on their mean.

    `proba` and `is_positive` have shape (n_classes, n_rows).
    """
    n_classes, n_rows = proba.shape
    order = proba.argsort(axis=1)
    flat_order = order + np.arange(n_classes)[:, None] * n_rows
    # Index 0 holds the weights of the negative rows, and index 1 those of the positive rows.
    sorted_weights = np.empty((2, n_classes, n_rows))
    weights.take(order, out=sorted_weights[0], mode="clip")  # The default mode buffers `out`.
    np.multiply(sorted_weights[0], is_positive.take(flat_order), out=sorted_weights[1])
    sorted_weights[0] -= sorted_weights[1]
    sorted_weights /= sorted_weights.sum(axis=2, keepdims=True)
    ranks = _compute_midranks(sorted_weights, proba.take(flat_order))
    aucs = np.vecdot(sorted_weights[1], ranks[0])[:, None]
    ranks[0] -= aucs
    np.subtract(1 - aucs, ranks[1], out=ranks[1])
    ranks *= sorted_weights[::-1]
    influence = np.bincount(order.ravel(), (ranks[0] + ranks[1]).ravel())
    return aucs[:, 0].clip(0, 1), influence / n_classes


def compute_average_precision(
    proba: Array, is_positive: Array, weights: Array
) -> tuple[float, Array]:
    """Return the average precision and each row's influence. `weights` sum to 1."""
    ranks = np.unique(-proba, return_inverse=True)[1]
    selected_weight = np.bincount(ranks, weights).cumsum()
    positive_weight = np.bincount(ranks, weights * is_positive)
    total = positive_weight.sum() or 1
    precision = positive_weight.cumsum() / selected_weight
    value = float(min(positive_weight @ precision / total, 1))
    # A row also affects the precision of every positive row ranked at or below it.
    gain, loss = (
        (positive_weight * factor / selected_weight)[::-1].cumsum()[::-1]
        for factor in (1, precision)
    )
    effects = is_positive * (precision - value + gain)[ranks] - loss[ranks]
    return value, weights * effects / total


def compute_ks(
    proba: Array, is_positive: Array, weights: Array, folds: Array
) -> tuple[Array, Array]:
    """Return specificity and sensitivity where their sum peaks, and each row's influence on it.

    That sum minus 1 is the Kolmogorov-Smirnov statistic. The folds share one threshold, and the
    rates are means over the folds with both classes, so fold intercepts do not count as separation.
    """
    strata = 2 * folds.astype(np.intp) + is_positive
    totals = np.bincount(strata, weights, 2 * (int(folds.max()) + 1)).reshape(-1, 2)
    has_both_classes = (totals > 0).all(axis=1, keepdims=True)
    if not (n_folds := int(has_both_classes.sum())):
        return np.full(2, np.nan), np.zeros(len(proba))
    weights = weights * (has_both_classes / (n_folds * totals.clip(1e-300))).ravel()[strata]
    order = proba.argsort()
    sorted_proba = proba[order]
    separation = np.where(is_positive, -weights, weights)[order].cumsum()
    separation[:-1][sorted_proba[1:] == sorted_proba[:-1]] = -np.inf  # A threshold splits no tie.
    is_correct = (proba > sorted_proba[separation.argmax()]) == is_positive
    rates = n_folds * np.bincount(strata, weights * is_correct, totals.size)
    mean_rates = rates.reshape(-1, 2).sum(axis=0) / n_folds
    return mean_rates.clip(0, 1), weights * (is_correct - rates[strata])


def _compute_midranks(weights: Array, sorted_proba: Array) -> Array:
    """Return the weight below each sorted row, counting half of a tie.

    `weights` has shape (2, n_classes, n_rows). A row's rank is valid where its own weight is 0.
    """
    ranks = weights.cumsum(axis=2)
    is_tied_with_next = np.zeros(sorted_proba.shape, bool)
    np.equal(sorted_proba[:, 1:], sorted_proba[:, :-1], out=is_tied_with_next[:, :-1])
    if is_tied_with_next.any():
        is_tied = np.concatenate([[False], is_tied_with_next.ravel()])
        firsts, lasts = (is_tied[1:] != is_tied[:-1]).nonzero()[0].reshape(-1, 2).T
        tied_indices = (is_tied[1:] | is_tied[:-1]).nonzero()[0]
        for flat_ranks, row_weights in zip(ranks.reshape(2, -1), weights, strict=True):
            midranks = (flat_ranks[firsts] - row_weights.take(firsts) + flat_ranks[lasts]) / 2
            flat_ranks[tied_indices] = midranks.repeat(lasts - firsts + 1)
    return ranks
