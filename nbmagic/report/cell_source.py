"""Source code of the `%%mixednb` cell that reproduces a result."""

import ast
import shlex
from datetime import date
from typing import Any

import numpy as np

from nbmagic.options import Options


def build_cell_source(frame_name: str, target: Any, options: Options) -> str:
    """Return the cell's source. An option without a literal form becomes a comment."""
    arguments = ["%%mixednb", _quote_argument(frame_name)]
    body = [format_assignment(name, value) for name, value in options.get_non_defaults().items()]
    names = [str(name) for name in (target if isinstance(target, list) else [target])]
    if all(name.isprintable() and name[:1] not in ("", "-") for name in names):
        arguments += ["--target", *map(_quote_argument, names)]
    else:
        body.insert(0, format_assignment("target", target))
    return "\n".join([" ".join(arguments), *body]) + "\n"


def _quote_argument(text: str) -> str:
    # A line break would end the magic line, and the remainder would run as the cell body.
    return shlex.quote(" ".join(text.splitlines()))


def format_assignment(name: str, value: Any) -> str:
    """Return `name = value` as source code, or a comment if `value` has no literal form."""
    if name == "rivals" and all(
        isinstance(estimator, str) and estimator == key for key, estimator in value.items()
    ):
        return f"rivals = {list(value)!r}"
    if name == "bins":  # A Timestamp has no literal form, but `bins` accepts its text.
        value = {
            column: [str(edge) if isinstance(edge, date) else edge for edge in edges]
            for column, edges in value.items()
        }
    if name == "rivals":
        description = ", ".join(
            repr(estimator)
            if isinstance(estimator, str)
            else f"{key!r} (a {type(estimator).__name__})"
            for key, estimator in value.items()
        )
    elif name == "test":  # Never its repr, which contains rows.
        description = "the test frame"
    else:
        description = f"a {type(value).__name__}"
        if name == "cv" and isinstance(value, tuple):
            description = "the list of splits"
        elif name == "costs" and hasattr(value, "axes"):
            description = "the frame of costs"
        elif name != "cv" or not hasattr(value, "split"):
            literal = repr(_to_builtin(list(value) if isinstance(value, tuple) else value))
            try:
                ast.literal_eval(literal)
            except (ValueError, SyntaxError):
                description = "a value that has no plain spelling"
            else:
                return f"{name} = {literal}"
    return f"# To get the same result, also set {name} to {description}."


def _to_builtin(value: Any) -> Any:
    """Convert NumPy scalars in `value` to built-in types, recursively."""
    if isinstance(value, dict):
        return {_to_builtin(key): _to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_to_builtin(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value.item() if isinstance(value, np.generic) else value
