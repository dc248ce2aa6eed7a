"""The personal data that a model file or a query would hold, and its removal from vocabularies."""

from dataclasses import replace

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.model.compaction import reindex_heads
from nbmagic.model.fitted_model import FittedModel
from nbmagic.parsing.personal_shapes import find_shape
from nbmagic.parsing.values import to_label
from nbmagic.preprocessing.encoders import ColumnEncoder, TextParser
from nbmagic.preprocessing.features import CategoricalFeature
from nbmagic.preprocessing.schema import Schema
from nbmagic.preprocessing.vocabulary import Vocabulary
from nbmagic.privacy.classifier import classify_column_pii, contains_full_name, is_pii_value
from nbmagic.privacy.lexicon import WordTag, look_up_word, normalize_word
from nbmagic.privacy.tokens import is_pii_token

MIN_AMBIGUOUS_NAME_SCORE = -2.0  # Log-odds. Young and White are above it, and Will is below.


def reject_personal_columns(model: FittedModel, method_name: str) -> None:
    """Raise if `model` stores names or contact details of a column that is not under `reveal`."""
    names = [
        column.name
        for column in model.schema.columns
        if column.name not in model.metadata.revealed_columns and _stores_personal_values(column)
    ]
    if names:
        raise NbmagicError(
            f"{method_name}() would write the names, contact details or account numbers in "
            f"{quote_names(names)}, which the model uses. To allow that, pass "
            f"include_personal=True, or refit with reveal = {names!r}. To omit them, refit with "
            f"ignore = {names!r}."
        )


def hash_personal_words(model: FittedModel) -> FittedModel:
    """Return `model` with digests for the names in its text columns, except under `reveal`."""
    columns = tuple(
        column
        if column.name in model.metadata.revealed_columns
        else _hash_column_words(column, model.metadata.n_rows)
        for column in model.schema.columns
    )
    if columns == model.schema.columns:
        return model
    schema = Schema(columns)
    new_features = dict(zip(model.schema.features, schema.features, strict=True))
    return replace(model, schema=schema, heads=reindex_heads(model.heads, schema, new_features, {}))


def _stores_personal_values(column: ColumnEncoder) -> bool:
    parser = column.parser
    if isinstance(parser, TextParser):
        vocabulary = parser.vocabulary
        return not vocabulary.has_shape_tokens and any(
            find_shape(word, allow_ambiguous=True) for word in vocabulary.words
        )
    # The mapping of a categorical or multi-select column also holds the values that were pooled.
    if mapping := getattr(parser, "mapping", None):
        texts = [*map(to_label, mapping.by_canonical_value)]
        if classify_column_pii(column.name, texts) in ("people", "contact"):
            return True
        if contains_full_name(column.name, texts):
            return True
    else:
        categorical_features = (x for x in column.features if isinstance(x, CategoricalFeature))
        texts = [label for feature in categorical_features for label in feature.labels]
    return any(map(find_shape, texts))


def _hash_column_words(column: ColumnEncoder, n_rows: int) -> ColumnEncoder:
    if not isinstance(column.parser, TextParser) or column.parser.vocabulary.has_digests:
        return column
    vocabulary = column.parser.vocabulary
    personal_words = _find_personal_words(vocabulary, column.features[0].frequencies * n_rows)
    if not personal_words:
        return column
    vocabulary = vocabulary.hash_words(personal_words)
    return replace(
        column,
        parser=replace(column.parser, vocabulary=vocabulary),
        features=tuple(replace(x, words=vocabulary.words) for x in column.features),  # type: ignore[call-arg]
    )


def _find_personal_words(vocabulary: Vocabulary, row_counts: Array) -> set[str]:
    """Return the words and bigrams that may be names. `row_counts` has shape (n_words,).

    A model stores no context, so an ambiguous word counts if it is rare or part of a full name.
    """
    bigrams = (x for x in vocabulary.words if " " in x and x.replace(" ", "").isalpha())
    full_names = {bigram for bigram in bigrams if is_pii_value(bigram.title())}
    full_name_parts = {word for name in full_names for word in name.split()}
    index_by_word = {x: index for index, x in enumerate(vocabulary.words) if " " not in x}
    return full_names | {
        word
        for word, index in (index_by_word | vocabulary.index_by_word).items()
        if (not word.isdecimal() and is_pii_token(word, [], vocabulary.language))
        or (
            (
                index < 0
                or round(row_counts[index]) < MIN_ROWS_TO_DISCLOSE
                or word in full_name_parts
            )
            and _may_be_name(word)
        )
    }


def _may_be_name(word: str) -> bool:
    """Return whether `word` is missing from the lexicon, or is both a word and a usual name."""
    entry = look_up_word(normalize_word(word))
    if entry is None:
        return word.isalpha() and len(word) > 2
    return WordTag.NAME in entry.tags and entry.score > MIN_AMBIGUOUS_NAME_SCORE
