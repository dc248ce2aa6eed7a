"""A statement on the first page, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Claim:
    """A message code and its unformatted parameters.

    `overview_text/messages.py` has the message of each code, and `overview_text/parameters.py`
    formats each parameter.
    """

    code: str
    parameters: Mapping[str, Any] = field(default_factory=dict)


def make_claim(code: str, /, **parameters: Any) -> Claim:
    return Claim(code, parameters)
