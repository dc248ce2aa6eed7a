"""The package's exception and warning classes, and helpers that format their messages."""

import difflib
from collections.abc import Iterable

MAX_LISTED_NAMES = 8
MAX_QUOTED_NAME_LENGTH = 60


class NbmagicError(ValueError):
    """Invalid input data or options. The message states the cause and how to fix it."""


class ShiftWarning(UserWarning):
    """New rows differ from the training rows in a way that population drift does not explain."""


def quote_names(names: Iterable[object]) -> str:
    """Quote and join `names` for a message, truncating long names and long lists."""
    names = list(names)
    quoted_names = [_quote_name(name) for name in names[:MAX_LISTED_NAMES]]
    if len(names) > MAX_LISTED_NAMES:
        quoted_names.append(f"{len(names) - MAX_LISTED_NAMES:,} more")
    return " and ".join(filter(None, [", ".join(quoted_names[:-1]), *quoted_names[-1:]]))


def find_closest_names(name: object, valid_names: Iterable[object]) -> list[object]:
    """Return a list of the valid name most similar to `name`, or an empty list if none is close."""
    by_normalized_name = {
        str(valid_name).strip().casefold(): valid_name for valid_name in valid_names
    }
    matches = difflib.get_close_matches(str(name).strip().casefold(), by_normalized_name, n=1)
    return [by_normalized_name[match] for match in matches]


def make_unknown_name_error(kind: str, name: object, valid_names: Iterable[object]) -> NbmagicError:
    """Return the error for an unknown `name`, suggesting the closest of `valid_names`."""
    valid_names = list(valid_names)
    if closest_names := find_closest_names(name, valid_names):
        hint = f" Did you mean {closest_names[0]!r}?"
    else:
        hint = f" Choose from {quote_names(valid_names)}." if valid_names else ""
    return NbmagicError(f"There is no {kind} {_quote_name(name)}.{hint}")


def _quote_name(name: object) -> str:
    if not isinstance(name, str):
        return str(name)
    truncated = (
        name if len(name) <= MAX_QUOTED_NAME_LENGTH else name[: MAX_QUOTED_NAME_LENGTH - 1] + "…"
    )
    return repr(str(truncated))
