"""JSON codecs for each value type of the model file. Decoding validates every type."""

import base64
import datetime as dt
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.parsing.dates import get_timezone_name
from nbmagic.parsing.values import MAX_EXACT_INTEGER


@dataclass(frozen=True)
class Codec:
    """A pair of functions that convert a value to JSON-compatible data and back."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


@dataclass(frozen=True)
class DataclassCodec:
    """Codec between a dataclass and a JSON object. An absent key takes the field's default."""

    cls: type
    keys: Mapping[str, Any]  # JSON key -> codec, or -> (field name, codec) if the names differ.
    # Field that is not saved -> its value after loading.
    omitted_fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def fields(self) -> dict[str, tuple[str, Any]]:
        """JSON key -> (field name, codec)."""
        return {
            key: entry if isinstance(entry, tuple) else (key, entry)
            for key, entry in self.keys.items()
        }

    def encode(self, value: Any) -> dict[str, Any]:
        return {
            key: codec.encode(getattr(value, name)) for key, (name, codec) in self.fields.items()
        }

    def decode(self, data: Any) -> Any:
        fields = self.fields
        arguments = {
            fields[key][0]: fields[key][1].decode(item)
            for key, item in _require_type(data, dict).items()
        }
        return self.cls(**arguments, **self.omitted_fields)


def make_union_codec(**codecs: DataclassCodec) -> Codec:
    """Return a codec for a tagged union, whose JSON key `kind` selects one of `codecs`."""
    kinds = {codec.cls: kind for kind, codec in codecs.items()}

    def decode(data: Any) -> Any:
        fields = dict(_require_type(data, dict))
        return codecs[fields.pop("kind")].decode(fields)

    return Codec(lambda x: {"kind": kinds[type(x)], **codecs[kinds[type(x)]].encode(x)}, decode)


def make_optional_codec(codec: Codec | DataclassCodec) -> Codec:
    return Codec(
        *(lambda x, f=f: None if x is None else f(x) for f in (codec.encode, codec.decode))
    )


def make_list_codec(codec: Codec | DataclassCodec) -> Codec:
    return Codec(
        lambda x: [*map(codec.encode, x)], lambda x: (*map(codec.decode, _require_type(x, list)),)
    )


def make_dict_codec(codec: Codec | DataclassCodec) -> Codec:
    """Return a codec for a dict with string keys."""
    return Codec(
        lambda x: {name: codec.encode(item) for name, item in x.items()},
        lambda x: {name: codec.decode(item) for name, item in _require_type(x, dict).items()},
    )


def make_tuple_codec(*codecs: Codec) -> Codec:
    """Return a codec for a fixed-length tuple, with one codec per element."""
    return Codec(
        lambda x: [codec.encode(item) for codec, item in zip(codecs, x, strict=True)],
        lambda x: tuple(codec.decode(item) for codec, item in zip(codecs, x, strict=True)),
    )


def _require_type(data: Any, *types: type) -> Any:
    if type(data) not in types:
        raise TypeError(f"expected {types[0].__name__}, got {type(data).__name__}")
    return data


def _encode_float(value: float) -> float | str:
    """Encode a float; "inf", "-inf" and "nan" become strings, as JSON has no such numbers."""
    return float(value) if math.isfinite(value) else repr(float(value))


def _encode_float_array(array: Array) -> Any:
    if np.isfinite(array).all():
        return array.astype(np.float64).tolist()
    return np.vectorize(_encode_float, [object])(array).tolist()


def _compress_array(array: Array) -> dict[str, Any]:
    data = zlib.compress(array.astype("<f8").tobytes(), 1)
    return {"shape": list(array.shape), "zlib": base64.b64encode(data).decode()}


def _decompress_array(data: Any) -> Array:
    shape = make_list_codec(INTEGER).decode(data["shape"])
    raw = zlib.decompressobj().decompress(base64.b64decode(data["zlib"]), 8 * math.prod(shape) + 1)
    return np.frombuffer(raw, "<f8").reshape(shape).astype(np.float64)


def _encode_value(value: Any) -> Any:
    """Encode a column name or a label so that decoding restores its type."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if value is None or type(value) in (str, bool):
        return value
    # Many JSON tools parse every number as float64, and write 1.0 as 1.
    if type(value) is int and abs(value) < MAX_EXACT_INTEGER:
        return value
    if type(value) is float and math.isfinite(value) and not value.is_integer():
        return value
    if type(value) not in _TAGGED_CODECS:
        raise NbmagicError(
            f"A model file cannot store {value!r} of type {type(value).__name__}. Convert the "
            "labels and column names to strings or numbers, and refit."
        )
    tag, codec = _TAGGED_CODECS[type(value)]
    return {tag: codec.encode(value)}


def _decode_value(data: Any) -> Any:
    if type(data) is not dict:
        return _require_type(data, str, int, float, bool, type(None))
    ((tag, inner),) = data.items()
    return dict(_TAGGED_CODECS.values())[tag].decode(inner)


def _encode_option(value: Any) -> Any:
    """Encode the value of an option: a scalar, a sequence, a dict or a cost matrix."""
    if isinstance(value, pd.DataFrame):
        return {"frame": _encode_option([value.to_numpy(), value.index, value.columns])}
    if isinstance(value, Mapping):
        return {"dict": _OPTION_PAIRS.encode(value.items())}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index | pd.Series):
        return [*map(_encode_option, value)]
    return _encode_value(value)


def _decode_option(data: Any) -> Any:
    match data:
        case list():
            return tuple(map(_decode_option, data))
        case {"dict": pairs}:
            return dict(_OPTION_PAIRS.decode(pairs))
        case {"frame": parts}:
            return pd.DataFrame(*map(list, _decode_option(parts)))
    return _decode_value(data)


def _encode_dtype(dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype):
        return {"categories": VALUE_LIST.encode(dtype.categories), "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biuf":
        return "string" if dtype.kind == "U" else "object"
    return "object" if dtype is object else str(dtype)


def _decode_dtype(data: Any) -> Any:
    if type(data) is dict:
        return pd.CategoricalDtype(list(VALUE_LIST.decode(data["categories"])), data["ordered"])
    if STRING.decode(data) == "str":  # The string dtype of pandas 3; pandas 2 uses object.
        return pd.Series([""]).dtype
    return pd.api.types.pandas_dtype(data)


def _decode_timestamp(data: Any) -> pd.Timestamp:
    text, zone = make_tuple_codec(STRING, make_optional_codec(STRING)).decode(data)
    return pd.Timestamp(text) if zone is None else pd.Timestamp(text).tz_convert(zone)


STRING = Codec(str, lambda x: _require_type(x, str))
INTEGER = Codec(int, lambda x: _require_type(x, int))
BOOLEAN = Codec(bool, lambda x: _require_type(x, bool))
FLOAT = Codec(_encode_float, lambda x: float(_require_type(x, float, int, str)))
FLOAT_ARRAY = Codec(_encode_float_array, lambda x: np.array(_require_type(x, list), np.float64))
INTEGER_ARRAY = Codec(lambda x: x.tolist(), lambda x: np.array(_require_type(x, list), np.intp))
COMPRESSED_ARRAY = Codec(_compress_array, _decompress_array)
VALUE = Codec(_encode_value, _decode_value)
VALUE_LIST, STRING_LIST = make_list_codec(VALUE), make_list_codec(STRING)
OPTION = Codec(_encode_option, _decode_option)
_OPTION_PAIRS = make_list_codec(make_tuple_codec(VALUE, OPTION))
DTYPE = Codec(_encode_dtype, _decode_dtype)
_VALUE_CODE_PAIRS = make_list_codec(make_tuple_codec(VALUE, INTEGER))
CODE_MAPPING = Codec(
    lambda x: _VALUE_CODE_PAIRS.encode(x.items()), lambda x: dict(_VALUE_CODE_PAIRS.decode(x))
)

_TAGGED_CODECS: dict[type, tuple[str, Codec]] = {
    float: ("number", FLOAT),
    int: ("integer", Codec(str, lambda x: int(STRING.decode(x)))),
    tuple: ("tuple", VALUE_LIST),
    bytes: ("bytes", Codec(bytes.hex, bytes.fromhex)),
    Decimal: ("decimal", Codec(str, Decimal)),
    dt.date: ("date", Codec(dt.date.isoformat, dt.date.fromisoformat)),
    dt.time: ("time", Codec(dt.time.isoformat, dt.time.fromisoformat)),
    dt.datetime: ("datetime", Codec(dt.datetime.isoformat, dt.datetime.fromisoformat)),
    pd.Timestamp: (
        "timestamp",
        Codec(lambda x: [x.isoformat(), get_timezone_name(x)], _decode_timestamp),
    ),
    pd.Timedelta: ("timedelta", Codec(str, pd.Timedelta)),
    pd.Period: ("period", Codec(lambda x: [str(x), x.freqstr], lambda x: pd.Period(*x))),
    pd.Interval: (
        "interval",
        Codec(
            lambda x: VALUE_LIST.encode([x.left, x.right, x.closed]),
            lambda x: pd.Interval(*VALUE_LIST.decode(x)),
        ),
    ),
}
