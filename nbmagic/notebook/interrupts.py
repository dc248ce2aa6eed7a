"""A KeyboardInterrupt that IPython displays without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class CellInterrupt(KeyboardInterrupt):
    """Subclasses KeyboardInterrupt so that `except Exception` in user code does not catch it."""

    def _render_traceback_(self) -> list[str]:
        return ["Interrupted. Run the cell to start again."]


@contextmanager
def suppress_interrupt_traceback() -> Iterator[None]:
    """Re-raise a KeyboardInterrupt as `CellInterrupt`."""
    try:
        yield
    except KeyboardInterrupt:
        raise CellInterrupt from None
