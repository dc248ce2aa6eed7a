"""A thread pool for NumPy work that releases the GIL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, cached_property
from typing import Any, TypeVar

from threadpoolctl import LibController, ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_THREADS = 8  # The work is memory-bound, so more threads give no speedup.

_local = threading.local()


class concurrent_cached_property(cached_property[Result]):
    """A `cached_property` that several instances can compute at the same time.

    Before Python 3.12, all instances share one lock, so their threads would run one at a time.
    """

    def __init__(self, function: Callable[[Any], Result]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def can_start_threads() -> bool:
    """Return whether threads are available. They are not in a browser, as in JupyterLite."""
    try:
        threading.Thread().start()
    except RuntimeError:
        return False
    return True


class _BlasLimit:
    """The process-wide state of `limit_blas_threads`."""

    lock = threading.Lock()  # Held by the thread that set the limit.
    original_thread_count = 1


@contextmanager
def limit_blas_threads() -> Iterator[int]:
    """Limit BLAS to one thread, and yield its original thread count.

    Waiting BLAS threads spin and compete with the pool. The limit is process-wide, and
    threadpoolctl lets only the thread that set it restore it. So the first caller does both, and
    concurrent callers change nothing.
    """
    with ExitStack() as stack:
        if _BlasLimit.lock.acquire(blocking=False):
            stack.callback(_BlasLimit.lock.release)
            _BlasLimit.original_thread_count = min(
                _get_blas_thread_counts().values(), default=os.cpu_count() or 1
            )
            stack.enter_context(_use_single_blas_thread())
        yield _BlasLimit.original_thread_count


@contextmanager
def _use_single_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. A thread count that user code sets in the meantime is preserved."""
    final_counts = {}
    try:
        with _get_blas_controller().limit(limits=1):
            try:
                yield
            finally:
                final_counts = _get_blas_thread_counts()
    finally:
        for library, n_threads in final_counts.items():
            if n_threads > 1:
                library.set_num_threads(n_threads)


def _get_blas_thread_counts() -> dict[LibController, int]:
    return {library: library.num_threads for library in _get_blas_controller().lib_controllers}


def map_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], *, use_threads: bool = True
) -> Iterator[Result]:
    """Yield `function(item)` in order, using up to BLAS's thread count.

    Nested calls run serially.
    """
    if len(items) < 2 or not use_threads or getattr(_local, "stop", None) is not None:
        yield from map(function, items)
        return
    stop_event = threading.Event()
    with limit_blas_threads() as blas_thread_count:
        n_threads = min(blas_thread_count, MAX_THREADS)
        if n_threads == 1 or not can_start_threads():
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(
            n_threads, initializer=setattr, initargs=(_local, "stop", stop_event)
        )
        try:
            # Bound the queue, so that pending results do not exhaust memory.
            futures = [pool.submit(function, item) for item in items[: 2 * n_threads]]
            for item in items[2 * n_threads :]:
                yield futures.pop(0).result()
                futures.append(pool.submit(function, item))
            while futures:
                yield futures.pop(0).result()
        finally:
            stop_event.set()
            pool.shutdown(cancel_futures=True)


def raise_if_interrupted() -> None:
    """Raise `KeyboardInterrupt` in a worker whose pool was stopped.

    Only the main thread receives interrupts, so long loops must call this.
    """
    stop_event = getattr(_local, "stop", None)
    if stop_event is not None and stop_event.is_set():
        raise KeyboardInterrupt
