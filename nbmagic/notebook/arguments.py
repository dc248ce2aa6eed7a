"""Argument parsing and help text for the magic's first line."""

import argparse
import keyword
import re
import shlex
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from itertools import takewhile
from typing import Any, NoReturn

from nbmagic.exceptions import NbmagicError, make_unknown_name_error, quote_names
from nbmagic.options import OPTION_DESCRIPTIONS, Options

USAGE = "%%mixednb FRAME [-t COLUMN] [--as NAME] [--export PATH] [--save PATH] [--no-panel]"
FLAGS = {
    "--target": "the column to predict (or -t), or several 0/1 columns; without it, a picker opens",
    "--as": "keep the result in a variable of this name",
    "--export": "write the report to this HTML file",
    "--save": "write the recommended model to this JSON file",
    "--no-panel": "show the report alone",
    "--help": "show this help",
}
# Quoted text is one token. An unmatched quote, as in driver's, is a literal character.
TOKEN_PATTERN = re.compile(r"""(?:"[^"]*"|(?<!\w)'[^']*'|\S)+""")
QUOTED_TOKEN_PATTERN = re.compile(r"""(--\w+=)?["']""")


@dataclass(frozen=True)
class MagicArguments:
    """The parsed arguments of the magic's first line."""

    frame: str | None
    targets: tuple[str, ...]
    variable_name: str | None
    report_path: str | None
    model_path: str | None
    shows_panel: bool
    shows_help: bool

    @classmethod
    def parse(cls, text: str) -> "MagicArguments":
        """Parse `text`, raising NbmagicError for unknown flags and extra tokens."""
        tokens = _tokenize(text)
        arguments, extra_tokens = _build_parser().parse_known_args(tokens)
        _reject_inline_options(tokens, extra_tokens)
        for token in extra_tokens:
            if token.startswith("-"):
                raise make_unknown_name_error("flag", token.partition("=")[0], FLAGS)
        if extra_tokens:
            raise NbmagicError(
                f"Unexpected arguments: {quote_names(extra_tokens)}. Pass the target with "
                "--target, quote arguments that contain spaces, and set options in the cell body."
            )
        # The frame follows the target, as in `-t species penguins`.
        if arguments.frame is None and len(arguments.targets) > 1:
            arguments.frame = arguments.targets.pop()
        name = arguments.variable_name
        if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
            raise NbmagicError(f"--as must be a valid variable name, such as result; got {name!r}.")
        arguments.targets = tuple(arguments.targets)
        return cls(**vars(arguments))

    def format_output_flags(self) -> tuple[str, ...]:
        """Return the --as, --export and --save arguments, quoted for a generated cell."""
        destinations = {
            "--as": self.variable_name,
            "--export": self.report_path,
            "--save": self.model_path,
        }
        return tuple(
            f"{flag}{'=' if destination.startswith('-') else ' '}{shlex.quote(destination)}"
            for flag, destination in destinations.items()
            if destination
        )

    def resolve_target(self, columns: Sequence[Hashable]) -> Any:
        """Return the target column, a list of columns if there is more than one, or None."""
        # Tokens are strings, so "0" must also match a column named by the integer 0.
        columns_by_token = {str(name): name for name in columns}
        columns_by_token |= {name: name for name in columns if isinstance(name, str)}
        _reject_inline_options(
            self.targets, [token for token in self.targets if token not in columns_by_token]
        )
        names = [columns_by_token.get(token, token) for token in self.targets]
        return names if len(names) > 1 else next(iter(names), None)


def format_help() -> str:
    flags = {"FRAME": "a DataFrame's name, or an expression in quotes", **FLAGS}
    options = {
        f"{field.name} = {format_literal(field.default)}": field.name for field in fields(Options)
    }
    return "\n".join(
        [
            USAGE,
            "option = value",
            "",
            "Compare naive Bayes variants on a table. %mixednb takes the same line, and no body.",
            "",
            *(f"  {flag:<12}{description}" for flag, description in flags.items()),
            "",
            "The body is Python, and may be empty. Each name that it assigns is an option:",
            "",
            *(
                f"  {assignment:<25}{OPTION_DESCRIPTIONS[name]}"
                for assignment, name in options.items()
            ),
        ]
    )


def format_literal(value: object) -> str:
    """Return `value` as a Python literal, preferring double quotes."""
    text = repr(value)
    return "[]" if value == () else text if '"' in text else text.replace("'", '"')


def _reject_inline_options(tokens: Sequence[str], unknown_tokens: Sequence[str]) -> None:
    """Raise if one of `unknown_tokens` is an option, such as `--ignore Age` or `cv=3`."""
    for token in unknown_tokens:
        key, separator, value = token.partition("=")
        name = key.lstrip("-").replace("-", "_")
        if name == "target" and not token.startswith("-"):
            raise NbmagicError(
                f"Unexpected argument {token!r}. Write: --target {value or 'COLUMN'}"
            )
        if name in OPTION_DESCRIPTIONS and (separator or token.startswith("-")):
            value_tokens = takewhile(
                lambda next_token: next_token[:1] != "-", tokens[tokens.index(token) + 1 :]
            )
            expression = _format_option_value(name, [value] if value else list(value_tokens))
            raise NbmagicError(
                f"{name} is an option and must be set in the cell body. Below the %%mixednb line, "
                f"write: {name} = {expression}"
            )


def _format_option_value(option: str, tokens: list[str]) -> str:
    """Return the Python expression that `tokens` most likely denote as a value of `option`."""
    if not tokens:
        return "True" if getattr(Options, option) is False else "..."
    text = " ".join(tokens)
    if text[0] in "[{(":
        return text
    if getattr(Options, option) == ():
        return format_literal([name for token in tokens for name in token.split(",") if name])
    if text.capitalize() in ("True", "False", "None"):
        return text.capitalize()
    return text if text.replace(".", "", 1).isdecimal() else format_literal(text)


def _tokenize(text: str) -> list[str]:
    """Split `text`, stripping only quotes that start a token so that frame[["a","b"]] is intact."""
    tokens = []
    for token in TOKEN_PATTERN.findall(text):
        if token == "#":
            break
        tokens.append(_strip_quotes(token) if QUOTED_TOKEN_PATTERN.match(token) else token)
    return tokens


def _strip_quotes(token: str) -> str:
    lexer = shlex.shlex(token, posix=True)
    # Escapes are disabled so that Windows paths keep their backslashes.
    lexer.whitespace = lexer.escape = lexer.commenters = ""
    lexer.whitespace_split = True
    try:
        return "".join(lexer)
    except ValueError:
        raise NbmagicError(f"Unterminated quote in argument {token}.") from None


class _MagicArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise NbmagicError(f"{message[0].upper()}{message[1:]}. Write: {USAGE}")


def _build_parser() -> _MagicArgumentParser:
    parser = _MagicArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("frame", nargs="?")
    parser.add_argument("-t", "--target", dest="targets", nargs="+", action="extend", default=[])
    parser.add_argument("--as", dest="variable_name")
    parser.add_argument("--export", dest="report_path")
    parser.add_argument("--save", dest="model_path")
    parser.add_argument("--no-panel", dest="shows_panel", action="store_false")
    parser.add_argument("-h", "--help", dest="shows_help", action="store_true")
    return parser
