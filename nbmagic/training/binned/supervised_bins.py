"""Supervised binning: the merge of a feature's codes that best separates the classes.

`counts` has shape (n_codes, n_classes) and is in effective rows. Gains and costs are in nats.
"""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.preprocessing.round_edges import N_CANDIDATE_BINS

MIN_BIN_FRACTION = 0.05
# The gain that each edge must add, per score. An edge that continues a trend is rarely noise.
MONOTONIC_EDGE_COST, UNCONSTRAINED_EDGE_COST = 0.1, 2.0
MIN_FEATURE_GAIN = 1.5  # Below this, a feature gets one bin.
MIN_CATEGORY_ROWS = 20  # Rarer categories share a bin, because their rates are mostly noise.


def merge_ordered_codes(
    counts: Array, max_bins: int, min_rows: float, class_signs: Array | None = None
) -> Array:
    """Return the bin index of each code. Only adjacent codes are merged.

    If `class_signs` is set, its mean over a bin's rows increases with the bin index.
    """
    if class_signs is None:
        scores = _compute_class_scores(counts)
        trends = [scores, -scores]
    else:
        trends = [class_signs]
    candidates = [(_pool_violators(counts, trend), MONOTONIC_EDGE_COST) for trend in trends]
    if class_signs is None:
        candidates.append((np.arange(len(counts)), UNCONSTRAINED_EDGE_COST))
    return _select_partition(counts, candidates, max_bins, min_rows)


def merge_categories(counts: Array, max_bins: int, min_rows: float) -> Array:
    """Return the bin index of each category. Categories with similar class rates are merged."""
    is_rare = counts.sum(axis=1) < min(MIN_CATEGORY_ROWS, min_rows)
    pools = np.unique(np.where(is_rare, -1, np.arange(len(counts))), return_inverse=True)[1]
    pool_counts = _shrink_counts(sum_by_bin(counts, pools))
    row_counts = pool_counts.sum(axis=1)
    mean_scores = pool_counts @ _compute_class_scores(pool_counts) / row_counts.clip(1e-12)
    order = np.argsort(mean_scores, kind="stable")
    prebins = np.arange(len(order))
    if len(order) > N_CANDIDATE_BINS:
        quantiles = row_counts[order].cumsum() / row_counts.sum()
        prebins = np.unique((quantiles * N_CANDIDATE_BINS).round(), return_inverse=True)[1]
    candidates = [(prebins, MONOTONIC_EDGE_COST)]
    bins = _select_partition(pool_counts[order], candidates, max_bins, min_rows, min_gain=0)
    return bins[np.argsort(order)][pools]


def sum_by_bin(counts: Array, bins: Array) -> Array:
    """Sum the rows of `counts` by `bins`, into shape (n_bins, n_classes)."""
    sums = np.zeros((bins.max() + 1, counts.shape[1]))
    np.add.at(sums, bins, counts)
    return sums


def _compute_residuals(counts: Array) -> tuple[Array, Array]:
    """Return the Pearson residuals of `counts` under independence, and the class priors."""
    priors = counts.sum(axis=0) / (counts.sum() or 1)
    expected = np.outer(counts.sum(axis=1), priors)
    return (counts - expected) / np.sqrt(expected).clip(1e-12), priors


def _compute_class_scores(counts: Array) -> Array:
    """Return the score per class whose mean differs most among the codes."""
    if counts.shape[1] == 2:
        return np.array([-1.0, 1.0])
    residuals, priors = _compute_residuals(counts)
    return np.linalg.svd(residuals, full_matrices=False)[2][0] / np.sqrt(priors).clip(1e-12)


def _shrink_counts(counts: Array) -> Array:
    """Shrink each category's class rates toward the priors, by empirical Bayes."""
    residuals, priors = _compute_residuals(counts)
    row_counts, n_scores = counts.sum(axis=1, keepdims=True), counts.shape[1] - 1
    excess = np.sum(residuals**2) / n_scores - (np.count_nonzero(row_counts) - 1)
    precisions = row_counts * max(excess, 0) / (counts.sum() or 1)
    reliability = precisions / (1 + precisions)
    return reliability * counts + (1 - reliability) * row_counts * priors


def _pool_violators(counts: Array, class_scores: Array) -> Array:
    """Return each code's block in the isotonic regression of its mean class score."""
    from scipy.optimize import isotonic_regression  # Slow to import.

    row_counts = counts.sum(axis=1).clip(1e-12)
    fit = isotonic_regression(counts @ class_scores / row_counts, weights=row_counts)
    return np.repeat(np.arange(len(fit.blocks) - 1), np.diff(fit.blocks))


def _select_partition(
    counts: Array,
    candidates: list[tuple[Array, float]],
    max_bins: int,
    min_rows: float,
    min_gain: float = MIN_FEATURE_GAIN,
) -> Array:
    """Return the best bins of the codes among `candidates`: (prebin by code, cost per edge)."""
    best_gain, best_bins = min_gain, np.zeros(len(counts), np.intp)
    for prebins, edge_cost in candidates:
        # The expected gain of a null edge is 1/2 for each further class.
        edge_cost += (counts.shape[1] - 2) / 2
        if not prebins.any():
            continue
        gain, bins = _partition_optimally(
            sum_by_bin(counts, prebins), max_bins, min_rows, edge_cost
        )
        if gain > best_gain:
            best_gain, best_bins = gain, bins[prebins]
    return best_bins


def _partition_optimally(
    counts: Array, max_bins: int, min_rows: float, edge_cost: float
) -> tuple[float, Array]:
    """Return the net gain and the bin indices that maximize it, by dynamic programming."""
    cumulative = np.zeros((counts.shape[1] + 1, len(counts) + 1))
    counts.cumsum(axis=0, out=cumulative[:-1, 1:].T)
    cumulative[-1] = cumulative[:-1].sum(axis=0)
    # Shape (n_classes + 1, stop, start); the last entry sums the classes.
    range_counts = (cumulative[:, :, None] - cumulative[:, None, :]).clip(1e-300, np.inf)
    terms = range_counts * np.log(range_counts)
    log_likelihoods = terms[:-1].sum(axis=0) - terms[-1]
    is_allowed = range_counts[-1] >= min_rows * (1 - 1e-9)
    gains, stops = (
        np.where(is_allowed, log_likelihoods - edge_cost, -np.inf),
        np.arange(len(counts) + 1),
    )
    # Entry i is for i + 1 bins, and is indexed by the stop of the last of them.
    totals, last_starts = [gains[:, 0] + edge_cost - log_likelihoods[-1, 0]], []
    for _ in range(min(max_bins, len(counts)) - 1):
        extended = totals[-1] + gains
        last_starts.append(extended.argmax(axis=1))
        totals.append(extended[stops, last_starts[-1]])
    n_edges = int(np.argmax([total[-1] for total in totals]))
    bins, stop = np.zeros(len(counts), np.intp), len(counts)
    for starts in reversed(last_starts[:n_edges]):
        stop = starts[stop]
        bins[stop:] += 1
    return float(totals[n_edges][-1]), bins
