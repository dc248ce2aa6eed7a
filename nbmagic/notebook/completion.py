"""Tab completion for the magic: frames and flags on its line, options and values in its body."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, context_matcher

from nbmagic.exceptions import NbmagicError
from nbmagic.notebook.arguments import FLAGS, MagicArguments
from nbmagic.notebook.namespace import get_column_names, is_frame, list_frame_names
from nbmagic.options import (
    DEFAULT_REPORT_LANGUAGE,
    DISTRIBUTIONS,
    FAMILIES,
    METRICS,
    OPTION_DESCRIPTIONS,
    REFERENCE_MODEL_PRESETS,
    list_catalogs,
)

MAGIC_LINE_PATTERN = re.compile(r"\s*(?:\w+\s*=\s*)?%%?mixednb\s(.*)")
OPEN_QUOTE_PATTERN = re.compile(r"""(?:"[^"]*"|'[^']*'|[^"'])*(["'])([^"']*)""")
ASSIGNMENT_PATTERN = re.compile(r"^(\w+)\s*=", re.MULTILINE)
TARGET_FLAGS = ("-t", "--target")
FIXED_CHOICES = {
    "metric": (METRICS, "metric"),
    "family_weights": (FAMILIES, "family"),
    "rivals": (REFERENCE_MODEL_PRESETS, "rival"),
}
CLASS_OPTIONS = ("positive", "costs", "priors", "ordered", "class_names")
# These limits bound the completion latency on large tables.
MAX_SCANNED_ROWS, MAX_CLASS_CANDIDATES = 100_000, 200
# (typed prefix, candidate names, completion type)
CompletionCandidates = tuple[str, Iterable[str], str]


def create_matcher(shell: Any) -> Any:
    """Return an IPython completion matcher that reads the user namespace of `shell`."""

    @context_matcher(identifier="nbmagic", priority=100)
    def match(context: CompletionContext) -> dict[str, Any]:
        candidates = _find_candidates(context, shell.user_ns)
        if candidates is None:
            return {"completions": []}
        prefix, names, completion_type = candidates
        # IPython replaces `context.token`, which ends at spaces and quotes and may differ from
        # `prefix`.
        token_offset = len(prefix) - len(context.token)
        token_head = context.token[: max(-token_offset, 0)]
        texts = [
            token_head + name[max(token_offset, 0) :]
            for name in names
            if _matches_prefix(name, prefix)
        ]
        completions = [SimpleCompletion(text, type=completion_type) for text in texts]
        return {"completions": completions, "suppress": bool(texts), "ordered": True}

    return match


def _matches_prefix(name: str, prefix: str) -> bool:
    """Return whether `name` starts with `prefix`, ignoring an opening double quote."""
    return name.startswith(prefix) or (prefix.isidentifier() and name.startswith(f'"{prefix}'))


def _find_candidates(
    context: CompletionContext, variables: Mapping[str, Any]
) -> CompletionCandidates | None:
    """Return the candidates at the cursor, or None if it is outside the magic."""
    lines = context.full_text.split("\n")
    text_before_cursor = context.text_until_cursor
    if line_match := MAGIC_LINE_PATTERN.fullmatch(text_before_cursor):
        return _find_line_candidates(line_match[1], variables)
    first_line = next((line for line in lines if line.strip()[:1] not in ("", "#")), "")
    if first_line.lstrip().startswith("%%mixednb ") and context.cursor_line > lines.index(
        first_line
    ):
        body = "\n".join([*lines[: context.cursor_line], text_before_cursor])
        return _find_body_candidates(
            text_before_cursor, body, first_line.split(maxsplit=1)[-1], variables
        )
    return None


def _find_line_candidates(text: str, variables: Mapping[str, Any]) -> CompletionCandidates | None:
    """Return flag, column or frame candidates for the magic's argument `text`."""
    quote_match = OPEN_QUOTE_PATTERN.fullmatch(text)
    prefix = quote_match[2] if quote_match else re.split(r"\s|(?<=--target)=", text)[-1]
    previous_words = text[: len(text) - len(prefix)].replace("=", " ").split()
    flag = next((word for word in reversed(previous_words) if word.startswith("-")), None)
    if prefix.startswith("-") and not quote_match:
        return prefix, FLAGS, "flag"
    if flag in TARGET_FLAGS:
        names = [str(name) for name in _list_columns(text, variables)]
        if not quote_match:
            names = [name if " " not in name else f'"{name}"' for name in names]
        return prefix, names, "column"
    if not previous_words:
        return prefix, list_frame_names(variables), "frame"
    return None if flag == previous_words[-1] != "--no-panel" else (prefix, FLAGS, "flag")


def _find_body_candidates(
    text_before_cursor: str, body: str, line: str, variables: Mapping[str, Any]
) -> CompletionCandidates | None:
    """Return option names, or values for the option that is being assigned."""
    if re.fullmatch(r"\w*", text_before_cursor):
        return text_before_cursor, (f"{name} = " for name in OPTION_DESCRIPTIONS), "option"
    quote_match, options = (
        OPEN_QUOTE_PATTERN.fullmatch(text_before_cursor),
        ASSIGNMENT_PATTERN.findall(body),
    )
    if not (quote_match and options):
        return None
    option, is_value = (
        options[-1],
        text_before_cursor[: quote_match.start(1)].rstrip().endswith(":"),
    )
    if is_value:
        return (
            (quote_match[2], DISTRIBUTIONS, "distribution") if option == "distributions" else None
        )
    if option == "report_language":
        return quote_match[2], [DEFAULT_REPORT_LANGUAGE, *list_catalogs()], "language"
    if option in ("title", "notes"):
        return None
    if option in FIXED_CHOICES:
        return quote_match[2], *FIXED_CHOICES[option]
    completion_type, list_candidates = (
        ("class", _list_classes) if option in CLASS_OPTIONS else ("column", _list_columns)
    )
    texts = [name for name in list_candidates(line, variables) if isinstance(name, str)]
    escaped = [
        text.replace("\\", "\\\\").replace(quote_match[1], f"\\{quote_match[1]}") for text in texts
    ]
    return quote_match[2], escaped, completion_type


def _find_frame(line: str, variables: Mapping[str, Any]) -> Any:
    """Return the first frame that `line` names, or None. Expressions are never evaluated."""
    return next(filter(is_frame, map(variables.get, line.split())), None)


def _list_columns(line: str, variables: Mapping[str, Any]) -> list[Any]:
    frame = _find_frame(line, variables)
    return [] if frame is None else get_column_names(frame)


def _list_classes(line: str, variables: Mapping[str, Any]) -> list[Any]:
    """Return the target's classes in the first `MAX_SCANNED_ROWS` rows, without computing Dask."""
    from nbmagic.preprocessing.frames import to_pandas_frame

    frame, columns = _find_frame(line, variables), _list_columns(line, variables)
    try:
        target = MagicArguments.parse(line).resolve_target(columns)
        if isinstance(target, list) or target not in columns:
            return target if isinstance(target, list) else []
        target_values = to_pandas_frame(frame).head(MAX_SCANNED_ROWS)[target]
    except NbmagicError:
        return []
    return sorted({value for value in target_values if isinstance(value, str)})[
        :MAX_CLASS_CANDIDATES
    ]
