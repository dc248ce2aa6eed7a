"""Evaluation of the frame expression and the cell body in a copy of the user namespace."""

import ast
import inspect
import linecache
import re
import traceback
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from textwrap import dedent
from typing import Any

from nbmagic.exceptions import NbmagicError, find_closest_names, make_unknown_name_error
from nbmagic.notebook.arguments import FLAGS
from nbmagic.options import OPTION_DESCRIPTIONS, Options, make_unknown_option_error

BODY_FILENAME = "<body>"
SCOPE_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
ASSIGNABLE_NAMES = ("target", *OPTION_DESCRIPTIONS)
# A generated cell lists its manually tuned options after this prefix, so that its report also warns
# of optimistic bias.
TUNED_COMMENT_PREFIX = "# Tuned by hand, so the scores are optimistic: "
# An option and its value in YAML, JSON, R or shell syntax.
FOREIGN_ASSIGNMENT_PATTERN = re.compile(r"""[-"']*(\w+)["']?\s*(?:==|:|<\s?-)?\s*(.*?),?""")
CONSTANT_ALIASES = {
    **dict.fromkeys(("true", "yes", "on"), "True"),
    **dict.fromkeys(("false", "no", "off"), "False"),
    **dict.fromkeys(("none", "null", "nil"), "None"),
}
PANDAS_READERS = {
    **dict.fromkeys((".csv", ".txt", ".data"), "read_csv"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "read_excel"),
    **{f".{suffix}": f"read_{suffix}" for suffix in ("parquet", "json", "feather")},
    ".tsv": "read_table",
}


def is_frame(value: object) -> bool:
    """Return whether `value` is a data frame.

    Only its type is inspected, so nothing lazy computes.
    """
    value_type = type(value)
    return hasattr(value_type, "columns") and hasattr(value_type, "shape")


def list_frame_names(variables: Mapping[str, Any]) -> list[str]:
    return [name for name, value in variables.items() if is_frame(value) and name[:1] != "_"]


def get_column_names(frame: Any) -> list[Hashable]:
    """Return the column names of a pandas, Polars or Dask frame, or an Arrow table."""
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def evaluate_frame(expression: str, variables: Mapping[str, Any]) -> Any:
    """Evaluate a variable name or an expression to a data frame."""
    if expression.isidentifier() and expression not in variables:
        raise make_unknown_name_error("frame", expression, list_frame_names(variables))
    try:
        with _translate_errors(f"In the frame {expression}", variables):
            frame = eval(expression.strip(), dict(variables))
    except NbmagicError:
        if "(" not in expression:
            _reject_file_path(expression)
        raise
    if isinstance(frame, str | PurePath):
        _reject_file_path(str(frame))
    if is_frame(frame):
        return frame
    from nbmagic.preprocessing.frames import to_pandas_frame

    return to_pandas_frame(frame)  # Collects a lazy frame, and raises for any other type.


def _reject_file_path(name: str) -> None:
    """Raise NbmagicError if `name` has the suffix of a data file."""
    for suffix in PurePath(name).suffixes:
        if reader := PANDAS_READERS.get(suffix.lower()):
            raise NbmagicError(
                f"FRAME must be a data frame; got the path {name!r}. Load it in an earlier cell "
                f"with df = pd.{reader}({name!r}), and then write %%mixednb df"
            )


def execute_body(body: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Execute `body` and return the options that it assigns, including `target`."""
    scope = _RecordingNamespace(dict(variables))
    with _translate_errors("In the body", variables):
        tree = ast.parse(dedent(body), BODY_FILENAME)
    _reject_no_op_statements(tree)
    names = [name for name in _iter_assigned_names(tree) if name[0] != "_"]
    for name in names:
        if name not in ASSIGNABLE_NAMES:
            raise _make_assignment_error(name)
    with _translate_errors("In the body", variables):
        exec(compile(tree, BODY_FILENAME, "exec"), scope.variables, scope)
    return {name: value for name, value in scope.items() if name in names}


def reject_options_below_line_magic(user_globals: dict[str, Any]) -> None:
    """Raise if the running cell assigns an option below `%mixednb`, and never reads it.

    `user_globals` identifies the cell's stack frame.
    """
    cell_frames = (
        (frame, line_number)
        for frame, line_number in traceback.walk_stack(inspect.currentframe())
        if frame.f_globals is user_globals
    )
    frame, line_number = next(cell_frames, (None, 0))
    if frame is None:
        return
    statements = ast.parse("".join(linecache.getlines(frame.f_code.co_filename))).body
    # The magic's statement is an expression unless its result is assigned or it is in a block.
    if not any(isinstance(x, ast.Expr) and x.lineno == line_number for x in statements):
        return
    remainder = ast.Module([x for x in statements if x.lineno > line_number], [])
    read_names = {
        node.id
        for node in ast.walk(remainder)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    for name in _iter_assigned_names(remainder):
        if name in ASSIGNABLE_NAMES and name not in read_names:
            raise NbmagicError(
                f"%mixednb with one percent sign ignores the lines below it, which set {name}. "
                "Write %%mixednb to pass options, or move those lines to another cell."
            )


def parse_tuned_options(body: str, options: Collection[str]) -> tuple[str, ...]:
    """Return the `options` that a `TUNED_COMMENT_PREFIX` comment in `body` lists."""
    comments = re.findall(rf"^\s*{TUNED_COMMENT_PREFIX}(.*)", body, re.MULTILINE)
    return tuple(name for name in re.findall(r"\w+", " ".join(comments)) if name in options)


def _make_assignment_error(name: str) -> NbmagicError:
    if f"--{name}" in FLAGS:
        return NbmagicError(f"{name} is a flag: write --{name} on the %%mixednb line.")
    return NbmagicError(
        f"{make_unknown_option_error(name, ASSIGNABLE_NAMES)} "
        "%mixednb --help lists the options. Prefix temporary variables with an underscore."
    )


def _reject_no_op_statements(node: ast.AST) -> None:
    """Raise for statements that have no effect, such as `ignore: ["a"]` or `cv == 3`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.AnnAssign) and child.value is None:
            suggestion = f"{ast.unparse(child.target)} = {ast.unparse(child.annotation)}"
        elif isinstance(child, ast.Expr) and not isinstance(child.value, ast.Call | ast.Constant):
            suggestion = _suggest_assignment(ast.unparse(child))
        else:
            if not isinstance(child, SCOPE_NODES):
                _reject_no_op_statements(child)
            continue
        raise NbmagicError(
            f"In the body, line {child.lineno}: The statement has no effect. Write: {suggestion}"
        )


def _suggest_assignment(statement: str) -> str:
    """Return the Python assignment equivalent to a `statement` in another language's syntax."""
    statement = statement.strip()
    match = FOREIGN_ASSIGNMENT_PATTERN.fullmatch(
        statement[1:].removesuffix("}") if statement[:1] == "{" else statement
    )
    if not match or match[1] not in ASSIGNABLE_NAMES:
        return "option = value"
    is_boolean = getattr(Options, match[1], None) is False
    return f"{match[1]} = {match[2] or ('True' if is_boolean else '...')}"


def extract_statements(body: str, options: Collection[str]) -> str:
    """Return the statements of `body` that `options` depend on, deleting other options they set."""
    tree, other_options = ast.parse(dedent(body)), {*ASSIGNABLE_NAMES} - {*options}
    statements: list[ast.stmt] = []
    for statement in reversed(tree.body):
        names = set(_iter_assigned_names(ast.Module([statement], [])))
        used_names = {
            node.id
            for dependent in statements
            for node in ast.walk(dependent)
            if isinstance(node, ast.Name)
        }
        if not names or names - other_options or names & used_names:
            statements.insert(0, statement)
    unrequested_options = sorted(
        other_options & set(_iter_assigned_names(ast.Module(statements, [])))
    )
    return "".join(
        f"{line}\n"
        for line in [
            *map(ast.unparse, statements),
            *(f"del {name}" for name in unrequested_options),
        ]
    )


class _RecordingNamespace(dict[str, Any]):
    """Local namespace that records assignments, so a notebook's `alpha` is not read as an option.

    Assignments are mirrored to the globals, where functions defined in the body resolve names.
    """

    def __init__(self, variables: dict[str, Any]) -> None:
        super().__init__()
        self.variables = variables

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self.variables[name] = value


def _iter_assigned_names(node: ast.AST) -> Iterator[str]:
    """Yield the names of assignment targets, excluding imports, functions and loop variables."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = child.targets if isinstance(child, ast.Assign) else [child.target]
            parts = (part for target in targets for part in ast.walk(target))
            yield from (
                target_node.id
                for target_node in parts
                if isinstance(target_node, ast.Name) and isinstance(target_node.ctx, ast.Store)
            )
        elif not isinstance(child, SCOPE_NODES):
            yield from _iter_assigned_names(child)


@contextmanager
def _translate_errors(location: str, variables: Mapping[str, Any]) -> Iterator[None]:
    """Convert an exception from user code into a one-line NbmagicError prefixed by `location`."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == BODY_FILENAME]
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError):
            line_numbers += [error.lineno] * (error.filename == BODY_FILENAME)
            message = f"Invalid Python syntax: {error.msg}."
            if error.filename == BODY_FILENAME and "=" not in (error.text or "="):
                message += f" Write: {_suggest_assignment(error.text or '')}"
        elif isinstance(error, NameError) and error.name:
            message = _describe_name_error(error.name, variables)
        prefix = f"{location}, line {line_numbers[-1]}" if line_numbers else location
        raise NbmagicError(f"{prefix}: {message}") from None


def _describe_name_error(name: str, variables: Mapping[str, Any]) -> str:
    """Return a message with a suggested fix for the undefined variable `name`."""
    if constant := CONSTANT_ALIASES.get(name.lower()):
        return f"{name} is not defined; the Python constant is {constant}."
    if name in ASSIGNABLE_NAMES:
        return f"Option {name} is used before assignment. Write: {name} = ..."
    public_names = [variable for variable in variables if variable[:1] != "_"]
    # Pass only the closest name, so that the message does not list every variable.
    error = make_unknown_name_error("variable", name, find_closest_names(name, public_names))
    return f'{error} Column names and string values must be quoted: "{name}".'
