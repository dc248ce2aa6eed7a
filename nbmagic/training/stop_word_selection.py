"""Stop word selection reads the labels, so it is repeated on the training rows of each split."""

import copy
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.stop_words import load_stop_words
from nbmagic.parsing.values import UniqueValues, get_raw_values
from nbmagic.preprocessing.binning import BINNING_SAMPLE_SIZE
from nbmagic.preprocessing.categories import MAX_WORD_ENTRIES
from nbmagic.preprocessing.encoders import TextParser
from nbmagic.preprocessing.features import TextFeature
from nbmagic.preprocessing.vocabulary import Vocabulary, to_document, tokenize_and_stem
from nbmagic.schema_inference.encoder_builder import compute_document_frequencies
from nbmagic.training.dataset import Dataset, build_feature_batch


def reselect_stop_words(
    dataset: Dataset,
    frame: pd.DataFrame,
    train_mask: Array,
    token_cache: dict[Hashable, Any] | None = None,
) -> Dataset:
    """Return `dataset` with its text encoded from the labels of the `train_mask` rows only.

    A table above `BINNING_SAMPLE_SIZE` rows keeps the selection made on a sample: a few hundred
    binary choices cannot bias a score on so many rows, and encoding dominates its run time.
    `token_cache` shares each column's tokens among calls with the same `dataset`.
    """
    is_large = dataset.n_labeled_rows > min(BINNING_SAMPLE_SIZE, dataset.batch.n_rows)
    if is_large or train_mask.all():
        return dataset
    token_cache = {} if token_cache is None else token_cache
    columns, values = list(dataset.schema.columns), dict(dataset.batch.values)
    for index, column in enumerate(columns):
        parser = column.parser
        if not isinstance(parser, TextParser) or not load_stop_words(parser.vocabulary.language):
            continue
        language, has_shape_tokens = parser.vocabulary.language, parser.vocabulary.has_shape_tokens
        if tokenization := getattr(values[column.features[0]], "tokenization", None):
            token_cache[column.name] = tokenization
        elif column.name not in token_cache:
            raw_values = get_raw_values(frame[column.name][dataset.row_mask])
            unique_values = UniqueValues.from_values(raw_values)
            documents = [*map(to_document, unique_values.values), ""]
            tokens = tokenize_and_stem(documents, language, has_shape_tokens=has_shape_tokens)
            # Index -1 is a missing value.
            token_cache[column.name] = documents, unique_values.inverse % len(documents), tokens
        documents, document_indices, tokens = token_cache[column.name]
        weights = np.bincount(document_indices, dataset.weights, len(documents))
        vocabulary, counts = Vocabulary.fit_transform(
            documents,
            weights,
            language,
            (document_indices[train_mask], dataset.labels[train_mask]),
            MAX_WORD_ENTRIES // len(dataset.target.classes),
            has_shape_tokens=has_shape_tokens,
            tokens=tokens,
        )
        if vocabulary.words:
            frequencies = compute_document_frequencies(counts, weights)
            name = column.features[0].name
            feature = TextFeature(name, column.name, "text", frequencies, vocabulary.words)
            if column.features[0].unweighted_frequencies is not None:
                unweighted = compute_document_frequencies(counts[document_indices])
                feature = replace(feature, unweighted_frequencies=unweighted)
            values[feature] = counts[document_indices]
            columns[index] = replace(
                column, features=(feature,), parser=replace(parser, vocabulary=vocabulary)
            )
    if len(values) == len(dataset.batch.values):
        return dataset
    schema = replace(dataset.schema, columns=tuple(columns))
    batch = build_feature_batch(schema, [values[x] for x in schema.features], dataset.batch.n_rows)
    # Unlike `replace`, a copy keeps the cached duplicates and folds, which all splits must share.
    encoded = copy.copy(dataset)
    vars(encoded).update(schema=schema, batch=batch)
    return encoded
