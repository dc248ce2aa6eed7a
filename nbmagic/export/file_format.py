"""The keys of the model file format, which docs/model-file.md documents.

Files from every release must stay loadable. A key therefore keeps its name and meaning, and a new
field needs a default under which an old file predicts as before. Any change to a released format
increments `FORMAT_VERSION`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nbmagic.arrays import Array
from nbmagic.export.codecs import (
    BOOLEAN,
    CODE_MAPPING,
    COMPRESSED_ARRAY,
    DTYPE,
    FLOAT,
    FLOAT_ARRAY,
    INTEGER,
    INTEGER_ARRAY,
    OPTION,
    STRING,
    STRING_LIST,
    VALUE,
    VALUE_LIST,
    Codec,
    DataclassCodec,
    make_dict_codec,
    make_list_codec,
    make_optional_codec,
    make_tuple_codec,
    make_union_codec,
)
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model.feature_layout import FeatureLayout
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.heads import AdditiveHead, MixtureHead, StackingHead
from nbmagic.model.metadata import (
    LineChange,
    ModelEdit,
    ModelMetadata,
    ReferenceScores,
    RowSketch,
    TrainingRun,
)
from nbmagic.model.outcome import MultilabelOutcome, Outcome
from nbmagic.model.regression import (
    ErrorModel,
    LinearStackingHead,
    RegressionHead,
    RegressionOutcome,
)
from nbmagic.model.risk_coverage import RiskCoverageCurve
from nbmagic.model.terms import NumericTerm, TableTerm, TextTerm
from nbmagic.parsing.dates import DateFormat
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.patterns import ValuePatterns
from nbmagic.parsing.ranges import RangeFormat
from nbmagic.parsing.values import to_object_array
from nbmagic.preprocessing import encoders
from nbmagic.preprocessing.binning import Binning
from nbmagic.preprocessing.categories import CategoryMapping
from nbmagic.preprocessing.features import CategoricalFeature, Feature, NumericFeature, TextFeature
from nbmagic.preprocessing.numeric_target import NumericTarget
from nbmagic.preprocessing.schema import Schema
from nbmagic.preprocessing.target import Target
from nbmagic.preprocessing.vocabulary import Vocabulary

FORMAT_VERSION = 2

CATEGORY_MAPPING = DataclassCodec(
    CategoryMapping,
    {
        "exact": ("by_canonical_value", CODE_MAPPING),
        "loose": ("by_normalized_value", CODE_MAPPING),
        "folds_dotted_i": BOOLEAN,
    },
)
NUMBER_FORMAT = DataclassCodec(
    NumberFormat,
    {
        "decimal_mark": STRING,
        "unit": make_optional_codec(STRING),
        "currency": make_optional_codec(STRING),
        "multiples": ("has_multipliers", BOOLEAN),
        "fractions": ("has_fractions", BOOLEAN),
        "minutes": ("is_minutes_seconds", BOOLEAN),
        "is_duration": BOOLEAN,
    },
    {"is_ambiguous": False},
)
RANGE_FORMAT = DataclassCodec(
    RangeFormat, {"ends": ("number_format", NUMBER_FORMAT), "reach": ("open_end_offset", FLOAT)}
)
_STRING_OR_FLOAT = Codec(lambda x: x, lambda x: x if type(x) is str else FLOAT.decode(x))
SPECIAL_VALUES = DataclassCodec(
    encoders.SpecialValues,
    {
        "placeholders": ("outliers", make_list_codec(FLOAT)),
        "levels": ("categories", make_list_codec(_STRING_OR_FLOAT)),
    },
)
DATE_FORMAT = DataclassCodec(
    DateFormat,
    {
        "order": ("field_order", STRING),
        "zone": ("timezone", make_optional_codec(STRING)),
        "last_year": ("pivot_year", INTEGER),
    },
    {"is_ambiguous": False},
)
_STEMS = Codec(
    lambda index_by_stem: sorted(index_by_stem, key=index_by_stem.get),
    lambda data: {stem: index for index, stem in enumerate(STRING_LIST.decode(data))},
)
VOCABULARY = DataclassCodec(
    Vocabulary,
    {
        "language": make_optional_codec(STRING),
        "stems": ("index_by_stem", _STEMS),
        "words": STRING_LIST,
        "stop_words": STRING_LIST,
        "index_by_word": make_dict_codec(INTEGER),
        "filler_words": make_optional_codec(STRING_LIST),
        "has_shape_tokens": BOOLEAN,
        "has_digests": BOOLEAN,
    },
)
_NUMBER_OR_RANGE_FORMAT = make_union_codec(amounts=NUMBER_FORMAT, ranges=RANGE_FORMAT)
PARSERS = {
    "numbers": DataclassCodec(
        encoders.NumberParser,
        {
            "notation": ("number_format", _NUMBER_OR_RANGE_FORMAT),
            "counts": ("is_count", BOOLEAN),
            "odd": ("special_values", SPECIAL_VALUES),
        },
    ),
    "levels": DataclassCodec(
        encoders.CategoryParser,
        {
            "coding": ("mapping", CATEGORY_MAPPING),
            "n_levels": ("n_categories", INTEGER),
            "notation": ("number_format", make_optional_codec(NUMBER_FORMAT)),
            "two_numbers": ("binary_values", make_optional_codec(VALUE_LIST)),
            "gap_is_level": ("is_missing_a_category", BOOLEAN),
        },
    ),
    "dates": DataclassCodec(
        encoders.DateParser,
        {
            "calendar": ("date_format", DATE_FORMAT),
            "parts": STRING_LIST,
            "odd": ("special_values", SPECIAL_VALUES),
        },
    ),
    "sets": DataclassCodec(
        encoders.MultiSelectParser,
        {
            "separator": STRING,
            "coding": ("mapping", CATEGORY_MAPPING),
            "n_answers": ("n_choices", INTEGER),
        },
    ),
    "text": DataclassCodec(
        encoders.TextParser, {"vocabulary": VOCABULARY, "wordless": ("no_known_word_rate", FLOAT)}
    ),
    "matrix": DataclassCodec(encoders.CountMatrixParser, {"width": ("n_features", INTEGER)}),
}

BINNING = DataclassCodec(
    Binning,
    {
        "edges": FLOAT_ARRAY,
        "means": ("bin_means", FLOAT_ARRAY),
        "shares": ("frequencies", FLOAT_ARRAY),
        "low": ("minimum", FLOAT),
        "high": ("maximum", FLOAT),
        "centre": ("mean", FLOAT),
        "spread": ("std", FLOAT),
    },
)
_FEATURE_KEYS = {
    "name": STRING,
    "column": VALUE,
    "family": STRING,
    "shares": ("frequencies", FLOAT_ARRAY),
    "unweighted_frequencies": make_optional_codec(FLOAT_ARRAY),
}
_FEATURE_DEFAULTS: dict[str, Any] = {"suffix": ""}
FEATURES = {
    "numbers": DataclassCodec(
        NumericFeature,
        {
            **_FEATURE_KEYS,
            "grid": ("binning", BINNING),
            "distribution": make_optional_codec(STRING),
            "dated": ("is_date", BOOLEAN),
            "ranges": ("range_labels", make_list_codec(make_tuple_codec(FLOAT, STRING))),
        },
        _FEATURE_DEFAULTS | {"has_fixed_bins": False},
    ),
    "levels": DataclassCodec(
        CategoricalFeature, {**_FEATURE_KEYS, "labels": STRING_LIST}, _FEATURE_DEFAULTS
    ),
    "words": DataclassCodec(
        TextFeature,
        {**_FEATURE_KEYS, "shares": ("frequencies", COMPRESSED_ARRAY), "words": STRING_LIST},
        _FEATURE_DEFAULTS,
    ),
}
VALUE_PATTERNS = DataclassCodec(
    ValuePatterns,
    {
        "read": ("parseable", STRING_LIST),
        "unread": ("unparseable", STRING_LIST),
        "complete": ("is_complete", BOOLEAN),
    },
)
COLUMN_ENCODER = DataclassCodec(
    encoders.ColumnEncoder,
    {
        "name": VALUE,
        "family": STRING,
        "missing": ("missing_rate", FLOAT),
        "parser": make_optional_codec(make_union_codec(**PARSERS)),
        "patterns": VALUE_PATTERNS,
        "features": make_list_codec(make_union_codec(**FEATURES)),
    },
    # `reason` is omitted because it may quote raw values of an excluded column.
    {"reason": "", "is_declared": False},
)


def _decode_classes(data: Any) -> Array:
    values = to_object_array(list(VALUE_LIST.decode(data["values"])))
    return values.astype(DTYPE.decode(data["dtype"]))


_CLASSES = Codec(lambda x: {"dtype": str(x.dtype), "values": VALUE_LIST.encode(x)}, _decode_classes)
_NO_TARGET_ROWS: dict[str, Any] = {
    "codes": np.empty(0, np.uint8),
    "is_labeled": np.empty(0, bool),
    "findings": (),
    "missing_tokens": (),
}
TARGET = DataclassCodec(
    Target,
    {
        "name": STRING,
        "classes": _CLASSES,
        "several": ("is_multilabel", BOOLEAN),
        "dtype": DTYPE,
        "coding": ("mapping", CATEGORY_MAPPING),
        "separator": make_optional_codec(STRING),
        "blank_is_no": ("blank_as_false_columns", VALUE_LIST),
        "needs_label": ("requires_label", BOOLEAN),
    },
    _NO_TARGET_ROWS,
)
NUMERIC_TARGET = DataclassCodec(
    NumericTarget,
    {
        "name": STRING,
        "bands": ("classes", _CLASSES),
        "edges": FLOAT_ARRAY,
        "notation": ("number_format", NUMBER_FORMAT),
        "sentinels": make_list_codec(FLOAT),
    },
    _NO_TARGET_ROWS
    | {
        "values": np.empty(0),
        "is_multilabel": False,
        "mapping": CategoryMapping({}, {}),
        "dtype": np.dtype(float),
        "separator": None,
        "blank_as_false_columns": (),
        "requires_label": False,
    },
)
_OUTCOME_KEYS = {
    "target": TARGET,
    "positive": make_optional_codec(INTEGER),
    "ordered": ("is_ordinal", BOOLEAN),
}
OUTCOMES = {
    "classes": DataclassCodec(Outcome, _OUTCOME_KEYS),
    "labels": DataclassCodec(MultilabelOutcome, _OUTCOME_KEYS),
    "numbers": DataclassCodec(
        RegressionOutcome, {"target": NUMERIC_TARGET}, {"positive": None, "is_ordinal": False}
    ),
}
DECISION_RULE = DataclassCodec(
    DecisionRule,
    {
        "outcome": make_union_codec(**OUTCOMES),
        "threshold": make_optional_codec(FLOAT),
        "shift": ("prior_correction", make_optional_codec(FLOAT_ARRAY)),
        "priors": make_optional_codec(FLOAT_ARRAY),
        "costs": make_optional_codec(FLOAT_ARRAY),
        "constant": ("constant_class", make_optional_codec(INTEGER)),
        "never_empty": ("requires_label", BOOLEAN),
    },
)
RISK_COVERAGE_CURVE = DataclassCodec(
    RiskCoverageCurve,
    {
        "cut_offs": ("thresholds", FLOAT_ARRAY),
        "accuracies": ("accuracy_lower_bounds", FLOAT_ARRAY),
        "shares": ("coverages", FLOAT_ARRAY),
    },
)
REFERENCE_SCORES = DataclassCodec(
    ReferenceScores,
    {
        "source": STRING,
        "n_rows": INTEGER,
        "metric": STRING,
        "scores": make_dict_codec(make_tuple_codec(FLOAT, FLOAT, FLOAT)),
        "baseline_classes": make_optional_codec(make_list_codec(INTEGER)),
    },
)
ROW_SKETCH = DataclassCodec(
    RowSketch,
    {"columns": VALUE_LIST, "counters": make_list_codec(INTEGER), "duplicate_rate": FLOAT},
)
TRAINING_RUN = DataclassCodec(
    TrainingRun,
    {
        "library_version": STRING,
        "target_columns": VALUE_LIST,
        "columns": VALUE_LIST,
        "options": make_dict_codec(OPTION),
        "unstored_options": STRING_LIST,
        "period": make_optional_codec(make_tuple_codec(STRING, STRING)),
    },
)
LINE_CHANGE = DataclassCodec(
    LineChange,
    {"term": STRING, "value": STRING, "class_name": STRING, "before": FLOAT, "after": FLOAT},
)
MODEL_EDIT = DataclassCodec(ModelEdit, {"reason": STRING, "changes": make_list_codec(LINE_CHANGE)})
_DISPLAY_NAMES = make_list_codec(make_tuple_codec(STRING, STRING))
METADATA = DataclassCodec(
    ModelMetadata,
    {
        "n_rows": INTEGER,
        "shares": ("class_frequencies", make_list_codec(FLOAT)),
        "target_mean": make_optional_codec(FLOAT),
        "promise": ("reference_scores", make_optional_codec(REFERENCE_SCORES)),
        "weights": ("weight_column", VALUE),
        "groups": ("group_column", VALUE),
        "revealed": ("revealed_columns", VALUE_LIST),
        "at_priors": ("is_scored_at_priors", BOOLEAN),
        "time_column": VALUE,
        "hidden_columns": VALUE_LIST,
        "row_sketch": make_optional_codec(ROW_SKETCH),
        "training_run": make_optional_codec(TRAINING_RUN),
        "class_names": _DISPLAY_NAMES,
        "column_names": _DISPLAY_NAMES,
        "report_language": STRING,
        "edits": make_list_codec(MODEL_EDIT),
    },
)


def build_term_codecs(features: Sequence[Feature]) -> dict[str, DataclassCodec]:
    """Return the codec of each term kind. Terms refer to `features` by name."""
    features_by_name = {feature.name: feature for feature in features}
    references = make_list_codec(Codec(lambda feature: feature.name, features_by_name.__getitem__))
    return {
        "table": DataclassCodec(
            TableTerm,
            {
                "features": references,
                "places": ("index_by_code", make_list_codec(INTEGER_ARRAY)),
                "entries": ("scores", FLOAT_ARRAY),
                "class_frequencies": make_optional_codec(FLOAT_ARRAY),
                "shares": ("frequencies", FLOAT_ARRAY),
            },
        ),
        "curve": DataclassCodec(
            NumericTerm,
            {
                "features": references,
                "steps": ("bin_scores", make_optional_codec(FLOAT_ARRAY)),
                "powers": ("coefficients", make_optional_codec(FLOAT_ARRAY)),
                "bounds": make_tuple_codec(FLOAT, FLOAT),
            },
        ),
        "words": DataclassCodec(
            TextTerm, {"features": references, "weights": make_dict_codec(COMPRESSED_ARRAY)}
        ),
    }


def build_head_codecs(features: Sequence[Feature]) -> dict[str, DataclassCodec]:
    """Return the codec of each head kind."""
    terms = make_list_codec(make_union_codec(**build_term_codecs(features)))
    intercept = ("intercept", FLOAT_ARRAY)
    additive = DataclassCodec(
        AdditiveHead, {"base": intercept, "terms": terms}, {"layout": FeatureLayout(features)}
    )
    families = make_dict_codec(additive)
    stacking = DataclassCodec(
        StackingHead,
        {"families": families, "coefficients": make_dict_codec(FLOAT_ARRAY), "base": intercept},
    )
    return {
        "sum": additive,
        "mixture": DataclassCodec(
            MixtureHead, {"families": families, "weights": make_dict_codec(FLOAT)}
        ),
        "stack": stacking,
        "regression": replace(
            additive,
            cls=RegressionHead,
            keys={**additive.keys, "multiplicative": ("is_multiplicative", BOOLEAN)},
        ),
        "linear_stack": replace(stacking, cls=LinearStackingHead),
    }


def build_model_codec(schema: Schema) -> DataclassCodec:
    """Return the codec of a model. Its `schema` is saved separately, under the key `columns`."""
    head = make_union_codec(**build_head_codecs(schema.features))
    error_model = DataclassCodec(
        ErrorModel,
        {
            "scale": ("scale_head", head),
            "levels": FLOAT_ARRAY,
            "quantiles": FLOAT_ARRAY,
            "nonnegative": ("is_nonnegative", BOOLEAN),
        },
    )
    return DataclassCodec(
        FittedModel,
        {
            "variant": STRING,
            "record": ("metadata", METADATA),
            "decision": ("decision_rule", DECISION_RULE),
            "assurance": ("risk_coverage", make_optional_codec(RISK_COVERAGE_CURVE)),
            "heads": make_list_codec(head),
            "errors": ("error_model", make_optional_codec(error_model)),
        },
        {"schema": schema},
    )
