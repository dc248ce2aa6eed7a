"""The most discriminative words of each class."""

from itertools import islice

import numpy as np
from scipy import special

from nbmagic.arrays import Array
from nbmagic.parsing.stop_words import load_stop_words
from nbmagic.preprocessing.features import TextFeature
from nbmagic.summary.disclosure import MIN_GROUP_COUNT, DisclosurePolicy
from nbmagic.training.training_set import TrainingSet

MAX_CLASSES, MAX_WORDS_PER_CLASS = 12, 10  # the capacity of the report section
MAX_CANDIDATES = 200  # each candidate's disclosure check reads its documents
MIN_FREQUENCY_RATIO = 1.3  # a lower ratio is not characteristic of the class
EXPECTED_FALSE_POSITIVES = 0.1  # per class, over all tested words

# Class index -> (word, ratio of its frequency in the class to that in the other rows). A leading
# None marks a suppressed word that is far more discriminative than any displayed one.
TopWords = dict[int, list[tuple[str | None, float]]]


def find_top_words(
    feature: TextFeature,
    training_set: TrainingSet,
    class_frequencies: Array,
    policy: DisclosurePolicy,
) -> TopWords:
    """Return the top words of the classes with the largest `class_frequencies`."""
    if policy.is_hidden(feature.column):
        return {}
    class_counts = training_set.total_statistics.word_counts[
        training_set.layout.text_features.index(feature), "presence"
    ]
    class_counts = (
        class_counts * training_set.size_per_weight * np.append(~feature.is_blank, True)[:, None]
    )
    total_counts = (
        class_counts[:, -1] if training_set.labels.ndim == 2 else class_counts.sum(axis=1)
    )
    word_frequency = (total_counts[:-1] + 1) / (total_counts[-1] + 2)
    classes_by_size = np.argsort(-class_frequencies, kind="stable")
    classes = sorted(
        classes_by_size[policy.is_class_profiled[classes_by_size]][:MAX_CLASSES].tolist()
    )
    n_tests = int(np.count_nonzero(total_counts[:-1] >= MIN_GROUP_COUNT))
    z_threshold = -special.ndtri(EXPECTED_FALSE_POSITIVES / max(n_tests, 10))
    word_statistics, rankings, stop_word_set = [], [], load_stop_words(policy.language)
    for class_index in classes:
        counts_in_class = class_counts[:, class_index]
        counts_in_rest = (total_counts - class_counts[:, class_index]).clip(0)
        # Shrink both toward the overall word frequency, so that one row cannot be significant.
        class_frequency, rest_frequency = (
            (x[:-1] + 0.5) / (x[-1] + 0.5 / word_frequency)
            for x in (counts_in_class, counts_in_rest)
        )
        standard_error = np.sqrt(
            word_frequency
            * (1 - word_frequency)
            * (1 / max(counts_in_class[-1], 1) + 1 / max(counts_in_rest[-1], 1))
        )
        ratio = class_frequency / rest_frequency
        significant_indices = np.flatnonzero(
            (ratio >= MIN_FREQUENCY_RATIO)
            & (class_frequency - rest_frequency >= z_threshold * standard_error)
        )
        word_scores = np.sqrt(class_frequency) * np.log(ratio)
        word_statistics.append((ratio, word_scores))
        candidates = significant_indices[
            np.argsort(-word_scores[significant_indices], kind="stable")[:MAX_CANDIDATES]
        ]
        # Rank "young" before "a young".
        has_stop_word = [not stop_word_set.isdisjoint(feature.words[x].split()) for x in candidates]
        rankings.append(candidates[np.argsort(has_stop_word, kind="stable")])
    top_words: TopWords = {}
    visible_rankings = policy.filter_visible_words(feature, rankings)
    for class_index, (ratio, word_scores), ranking, words in zip(
        classes, word_statistics, rankings, visible_rankings, strict=True
    ):
        if len(ranking):
            visible_words, top_index = list(islice(words, MAX_WORDS_PER_CLASS)), ranking[0]
            is_top_word_hidden = (
                not visible_words or word_scores[visible_words[0]] < word_scores[top_index] / 2
            )
            top_words[class_index] = [(None, float(ratio[top_index]))] if is_top_word_hidden else []
            top_words[class_index] += [(feature.words[x], float(ratio[x])) for x in visible_words]
    return top_words
