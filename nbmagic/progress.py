"""Progress reporting for long fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

from tqdm import tqdm

PROGRESS_DELAY_SECONDS = 2.0

ProgressListener = Callable[[float], None]
_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


@contextmanager
def send_progress_to(listener: ProgressListener) -> Iterator[None]:
    """Send the completed fraction to `listener`, from any thread, instead of showing a bar."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def track_progress(n_steps: int, description: str) -> Iterator[Callable[[], object]]:
    """Yield a callback to call after each step. The bar appears after `PROGRESS_DELAY_SECONDS`."""
    if listener := _listener.get():
        step_counter = count(1)
        yield lambda: listener(min(next(step_counter) / n_steps, 1.0))
        return
    bar_format = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(
        total=n_steps,
        desc=description,
        delay=PROGRESS_DELAY_SECONDS,
        leave=False,
        bar_format=bar_format,
    ) as bar:
        yield bar.update
