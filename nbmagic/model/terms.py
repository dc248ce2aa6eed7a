"""Model terms: the main effect of one feature, or the interaction of two."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import MAX_Z_SCORE
from nbmagic.model.text_transforms import TEXT_TRANSFORMS
from nbmagic.preprocessing.features import (
    CategoricalFeature,
    DiscreteFeature,
    Feature,
    FeatureValues,
    NumericFeature,
    TextFeature,
    to_date,
)

MISSING_LABEL, UNSEEN_LABEL, ABSENT_WORDS_LABEL = "(missing)", "(unseen)", "(words not used)"
NO_BOUNDS = (np.nan, np.nan)

ValuesByFeature = Mapping[Feature, FeatureValues]


class TermListing(NamedTuple):
    """A term in tabular form: values in the input's units, frequencies and contributions."""

    values: list[Any]
    frequencies: Array
    contributions: Array  # shape (n_values, n_classes)
    bounds: list[tuple[Any, Any]]  # a numeric bin holds lower <= value < upper
    score_indices: Sequence[Array]  # each value's rows in the term's flattened table of scores


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """An additive component of the class scores."""

    features: tuple[Any, ...]

    @property
    def name(self) -> str:
        return " × ".join(feature.name for feature in self.features)

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The distinct source columns. Two features can share one, as a month and a weekday do."""
        return tuple(dict.fromkeys(feature.column for feature in self.features))

    @abstractmethod
    def compute_contributions(self, inputs: ValuesByFeature) -> Array:
        """Return the term's contributions to the scores, with shape (n_rows, n_classes)."""

    @abstractmethod
    def to_listing(self) -> TermListing:
        """Return the contribution of every value."""

    def list_lines(self) -> TermListing:
        """Return the lines of `terms()`: the listing, with equal adjacent numeric bins merged."""
        return self.to_listing()

    def explain_rows(self, inputs: ValuesByFeature) -> tuple[Array, list[Any], Array]:
        """Return the row index, display value and contributions of each explanation entry."""
        display_values = [feature.to_display_values(inputs[feature]) for feature in self.features]
        values = (
            display_values[0]
            if len(display_values) == 1
            else list(zip(*display_values, strict=True))
        )
        return np.arange(len(values)), values, self.compute_contributions(inputs)


@dataclass(frozen=True, eq=False)
class TableTerm(Term):
    """A lookup table over the categories of one feature, or over the bins of two features."""

    features: tuple[DiscreteFeature, ...]
    index_by_code: tuple[Array, ...]  # for each feature, each code's index along its axis
    scores: Array  # shape (*axis_sizes, n_classes)
    frequencies: Array  # in the training rows; shape axis_sizes
    # Like `scores`: the proportion of the training rows in each bin and class, for a scorecard.
    class_frequencies: Array | None = None

    def compute_contributions(self, inputs: ValuesByFeature) -> Array:
        axes = zip(self.features, self.index_by_code, strict=True)
        return self.scores[
            tuple(indices[feature.to_codes(inputs[feature])] for feature, indices in axes)
        ]

    def to_listing(self) -> TermListing:
        names = list(map(format_axis_labels, self.features, self.index_by_code))
        values = names[0] if len(names) == 1 else list(product(*names))
        scores = self.scores.reshape(len(values), -1)
        bounds = [NO_BOUNDS] * len(values)
        if len(names) == 1:
            bounds = get_axis_bounds(self.features[0], self.index_by_code[0])
        score_indices = [*np.arange(len(values))[:, None]]
        return _drop_inactive_values(
            TermListing(values, self.frequencies.ravel(), scores, bounds, score_indices)
        )

    def list_lines(self) -> TermListing:
        feature, index_by_code = self.features[0], self.index_by_code[0]
        if len(self.features) > 1 or not isinstance(feature, NumericFeature):
            return self.to_listing()
        is_line_start = np.r_[True, np.diff(self.scores, axis=0).any(axis=1)]
        is_line_start[index_by_code[feature.n_value_codes :]] = True
        starts = np.flatnonzero(is_line_start)
        lines = TableTerm(
            self.features,
            ((is_line_start.cumsum() - 1)[index_by_code],),
            self.scores[starts],
            np.add.reduceat(self.frequencies, starts),
        ).to_listing()
        indices_by_line = np.split(np.arange(len(self.scores)), starts[1:])
        return TermListing(*lines[:-1], [indices_by_line[x[0]] for x in lines.score_indices])


@dataclass(frozen=True, eq=False)
class NumericTerm(Term):
    """A score per bin, plus a polynomial in the standardized value."""

    features: tuple[NumericFeature]
    bin_scores: Array | None  # shape (n_codes, n_classes), including the missing code
    coefficients: Array | None  # shape (degree + 1, n_classes); not applied to missing values
    bounds: tuple[float, float] = (-np.inf, np.inf)  # the polynomial is constant outside them

    def compute_contributions(self, inputs: ValuesByFeature) -> Array:
        (feature,) = self.features
        values, binning = inputs[feature], feature.binning
        scores: Any = 0
        if self.bin_scores is not None:
            scores = self.bin_scores.take(feature.to_codes(values), axis=0)
        if self.coefficients is not None:
            with np.errstate(over="ignore"):
                z_scores = np.subtract(values, binning.mean, dtype=np.float64) * (1 / binning.std)
            z_scores = z_scores.clip(*(min(max(x, -MAX_Z_SCORE), MAX_Z_SCORE) for x in self.bounds))
            basis = np.array([z_scores**power for power in range(len(self.coefficients))])
            basis[:, np.isnan(z_scores)] = 0
            scores = scores + basis.T @ self.coefficients
        return scores

    def to_steps(self) -> TableTerm:
        """Return the step function that has the term's value at the mean of each bin."""
        (feature,) = self.features
        values = np.append(_round_means(feature.binning.bin_means), np.nan)
        index_by_code = np.minimum(np.arange(len(feature.frequencies)), feature.n_value_codes)
        scores = self.compute_contributions({feature: values})
        return TableTerm((feature,), (index_by_code,), scores, feature.frequencies[:-1])

    def to_listing(self) -> TermListing:
        return self._label_with_means(self.to_steps().to_listing())

    def list_lines(self) -> TermListing:
        return self._label_with_means(self.to_steps().list_lines())

    def _label_with_means(self, listing: TermListing) -> TermListing:
        """Return `listing` with each numeric line's value: the mean of its middle bin."""
        (feature,) = self.features
        values = [
            *feature.to_display_values(_round_means(feature.binning.bin_means)),
            MISSING_LABEL,
        ]
        return TermListing([values[x[len(x) // 2]] for x in listing.score_indices], *listing[1:])


@dataclass(frozen=True, eq=False)
class TextTerm(Term):
    """A weight per word, for each text transform."""

    features: tuple[TextFeature]
    # Transform name -> shape (n_words + 1, n_classes). The last row is the intercept of documents
    # with a known word.
    weights: dict[str, Array]

    def compute_contributions(self, inputs: ValuesByFeature) -> Array:
        counts = inputs[self.features[0]]
        word_contributions = sum(
            TEXT_TRANSFORMS[transform](counts) @ weights[:-1]
            for transform, weights in self.weights.items()
        )
        return word_contributions + np.outer(
            self.features[0].has_known_words(counts), self._intercept
        )

    def to_listing(self) -> TermListing:
        """Return the contribution of each word as a one-word document."""
        (feature,) = self.features
        frequencies = np.append(feature.frequencies, np.nan)
        return TermListing(
            [*feature.words, ABSENT_WORDS_LABEL],
            frequencies,
            np.sum([*self.weights.values()], axis=0),
            [NO_BOUNDS] * len(frequencies),
            [*np.arange(len(frequencies))[:, None]],
        )

    def explain_rows(self, inputs: ValuesByFeature) -> tuple[Array, list[Any], Array]:
        """Return one entry per word of each document, and one for the document's absent words."""
        (feature,) = self.features
        counts = inputs[feature]
        lengths = np.diff(counts.indptr)
        nonempty_rows = np.flatnonzero(feature.has_known_words(counts) & self._intercept.any())
        word_contributions = sum(
            TEXT_TRANSFORMS[transform](counts).data[:, None] * weights[counts.indices]
            for transform, weights in self.weights.items()
        )
        return (
            np.append(np.repeat(np.arange(len(lengths)), lengths), nonempty_rows),
            [feature.words[word_index] for word_index in counts.indices.tolist()]
            + [ABSENT_WORDS_LABEL] * len(nonempty_rows),
            np.vstack([word_contributions, np.tile(self._intercept, (len(nonempty_rows), 1))]),
        )

    @property
    def _intercept(self) -> Array:
        return np.sum([weights[-1] for weights in self.weights.values()], axis=0)


def get_axis_bounds(feature: DiscreteFeature, index_by_code: Array) -> list[tuple[Any, Any]]:
    """Return (lower, upper) for each index of a table axis, with NaN unless it is a numeric bin."""
    bounds = [NO_BOUNDS] * (index_by_code.max() + 1)
    if isinstance(feature, NumericFeature):
        edges = feature.binning.edges.tolist()
        edges = [-np.inf, *(map(to_date, edges) if feature.is_date else edges), np.inf]
        first_codes: dict[int, int] = {}
        for code, index in enumerate(index_by_code[: feature.n_value_codes].tolist()):
            bounds[index] = edges[first_codes.setdefault(index, code)], edges[code + 1]
    return bounds


def format_axis_labels(feature: DiscreteFeature, index_by_code: Array) -> list[str]:
    """Return a label for each index of a table axis: its categories, or an interval "[18, 25)"."""
    names: list[list[str]] = [[] for _ in range(index_by_code.max() + 1)]
    if isinstance(feature, CategoricalFeature):
        for index, label in zip(index_by_code.tolist(), feature.labels, strict=False):
            names[index].append(label)
    else:
        for number, label in feature.range_labels:
            names[index_by_code[feature.to_codes(np.array([number]))[0]]].append(label)
        for index, bounds in enumerate(get_axis_bounds(feature, index_by_code)):
            if bounds is not NO_BOUNDS and not names[index]:
                lower, upper = (str(bound).removesuffix(".0") for bound in bounds)
                names[index].append(f"[{lower}, {upper})")
    missing_index = index_by_code[feature.n_value_codes]
    return [
        ", ".join(index_names) or (MISSING_LABEL if index == missing_index else UNSEEN_LABEL)
        for index, index_names in enumerate(names)
    ]


def _round_means(means: Array) -> Array:
    """Remove the rounding error of a mean of equal values."""
    return np.array([float(f"{mean:.14g}") for mean in means])


def _drop_inactive_values(listing: TermListing) -> TermListing:
    """Drop the values, other than numeric bins, with zero frequency and no effect."""
    values, frequencies, contributions, bounds, score_indices = listing
    effects = np.ptp(contributions, axis=1) if contributions.shape[1] > 1 else contributions[:, 0]
    indices = np.flatnonzero(
        (frequencies > 0) | (effects != 0) | np.array([x is not NO_BOUNDS for x in bounds])
    )
    return TermListing(
        [values[index] for index in indices],
        frequencies[indices],
        contributions[indices],
        [bounds[index] for index in indices],
        [score_indices[index] for index in indices.tolist()],
    )
