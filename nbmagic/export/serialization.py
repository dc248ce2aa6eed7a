"""Serialization of a model to one JSON file that contains no executable code."""

import hashlib
import json
import os
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from nbmagic.exceptions import NbmagicError
from nbmagic.export.codecs import make_list_codec
from nbmagic.export.file_format import COLUMN_ENCODER, FORMAT_VERSION, build_model_codec
from nbmagic.files import MODEL_FILE
from nbmagic.model.fitted_model import FittedModel
from nbmagic.preprocessing.categories import UNSEEN
from nbmagic.preprocessing.schema import Schema

FORMAT = "nbmagic.model"
_DECODING_ERRORS = (LookupError, TypeError, ValueError, ArithmeticError, RecursionError, zlib.error)


def read_model_file(path: str | Path) -> FittedModel:
    """Load the model that `save` wrote to `path`."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise NbmagicError(f"path must be the path of a model file; got {path!r}.")
    source_name = repr(str(path))
    try:
        path = Path(path).expanduser()
        if not MODEL_FILE.has_signature(path):
            raise NbmagicError(
                f"{source_name} is not a model file. load() reads files written by save()."
            )
        data = path.read_bytes()
    except OSError as error:
        raise NbmagicError(
            f"The model file {source_name} cannot be read: {error.strerror}."
        ) from None
    return deserialize_model(data, source_name)


def serialize_model(model: FittedModel) -> str:
    """Return the model as a JSON document with a format version and a checksum."""
    body = _encode_model(_remove_dropped_labels(model.compacted))
    document = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "sha256": _compute_checksum(_parse_canonical_json(json.dumps(body))),
        "model": body,
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"


def deserialize_model(text: str | bytes, source_name: str = "The model") -> FittedModel:
    """Validate a JSON document and decode its model. Errors start with `source_name`."""
    advice = "Copy the file again, or save the model again."
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise NbmagicError(
            f"{source_name} is truncated or corrupted: it is not valid JSON. {advice}"
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise NbmagicError(
            f"{source_name} is not a model file. load() reads files written by save()."
        )
    version, body = document.get("version"), document.get("model")
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise NbmagicError(
            f"{source_name} is from a newer nbmagic: its format is version {version}, and "
            f"this release reads up to version {FORMAT_VERSION}. Upgrade nbmagic."
        )
    try:
        is_intact = version in range(1, FORMAT_VERSION + 1) and _verify_checksum(document, text)
    except _DECODING_ERRORS:
        is_intact = False
    if not is_intact or len(document) != 4:
        raise NbmagicError(
            f"{source_name} was edited or corrupted after it was saved: its checksum does not "
            f"match. {advice}"
        )
    try:
        return _decode_model(body)
    except _DECODING_ERRORS as error:
        raise NbmagicError(f"{source_name} is not a valid model ({error!r}). {advice}") from None


def _encode_model(model: FittedModel) -> dict[str, Any]:
    columns = make_list_codec(COLUMN_ENCODER).encode(model.schema.columns)
    return build_model_codec(model.schema).encode(model) | {"columns": columns}


def _decode_model(body: Any) -> FittedModel:
    body = dict(body)
    schema = Schema(make_list_codec(COLUMN_ENCODER).decode(body.pop("columns")))
    return build_model_codec(schema).decode(body)


def _parse_canonical_json(text: str | bytes) -> Any:
    """Parse every number as a float without a negative zero, as JSON tools may rewrite them."""

    def parse_number(literal: str) -> float:
        return float(literal) or 0.0

    return json.loads(text, parse_int=parse_number, parse_float=parse_number)


def _compute_checksum(body: Any) -> str:
    """Hash `body` as JSON with sorted keys and no whitespace."""
    text = json.dumps(body, separators=(",", ":"), sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _verify_checksum(document: dict[str, Any], text: str | bytes) -> bool:
    """Return whether the checksum in `document`, which was parsed from `text`, is correct."""
    checksum = document["sha256"]
    if document["version"] > 1:
        return bool(checksum == _compute_checksum(_parse_canonical_json(text)["model"]))
    if checksum == _compute_checksum(document["model"]):
        return True
    # The checksum of format 1 changes if 1.0 and -0.0 are rewritten as 1 and -0, as jq does.
    body = json.loads(text, parse_int=lambda x: -0.0 if x == "-0" else int(x))["model"]
    reencoded_body = _encode_model(_decode_model(body))
    return bool(checksum == _compute_checksum(_restore_floats(body, reencoded_body)))


def _restore_floats(data: Any, reencoded: Any) -> Any:
    """Return `data` with a float wherever it has an integer and `reencoded` has a float."""
    if isinstance(data, dict):
        return {key: _restore_floats(item, reencoded[key]) for key, item in data.items()}
    if isinstance(data, list):
        return [*map(_restore_floats, data, reencoded), *data[len(reencoded) :]]
    is_float = isinstance(reencoded, float) or reencoded == {"number": data}
    return float(data) if is_float and type(data) is int else data


def _remove_dropped_labels(model: FittedModel) -> FittedModel:
    """Remove the labels dropped by `top_labels`, which encode the same as unseen labels.

    There can be thousands of them.
    """
    target = model.outcome.target
    exact_codes = target.mapping.by_canonical_value
    normalized_codes = target.mapping.by_normalized_value
    normalized_mapping = replace(
        target.mapping,
        by_canonical_value={},
        by_normalized_value={key: code for key, code in normalized_codes.items() if code != UNSEEN},
    )
    required_codes = {
        label: code
        for label, code in exact_codes.items()
        if code != UNSEEN or normalized_mapping.get_code(label) != code
    }
    target = replace(target, mapping=replace(normalized_mapping, by_canonical_value=required_codes))
    outcome = replace(model.outcome, target=target)
    return replace(model, decision_rule=replace(model.decision_rule, outcome=outcome))
