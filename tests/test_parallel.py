import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nbmagic.parallel import concurrent_cached_property, limit_blas_threads, map_parallel


def get_blas_thread_counts():
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


@pytest.fixture(autouse=True)
def three_blas_threads():
    def set_blas_limit(limits):
        """Set the BLAS limit from a temporary thread, so that no live thread owns it."""
        thread = threading.Thread(target=threadpool_limits, args=[limits, "blas"])
        thread.start()
        thread.join()

    original_limit = min(get_blas_thread_counts())
    set_blas_limit(3)
    yield
    set_blas_limit(original_limit)


@pytest.fixture
def start_background_fit():
    """A function that starts a fit on a thread and returns a function that stops it."""

    def start_fit():
        started_event, stop_event = threading.Event(), threading.Event()

        def fit():
            with limit_blas_threads():
                started_event.set()
                stop_event.wait()

        thread = threading.Thread(target=fit)
        thread.start()
        started_event.wait()
        return lambda: (stop_event.set(), thread.join())

    return start_fit


@pytest.mark.parametrize(
    "foreground_context",
    [limit_blas_threads, lambda: threadpool_limits(1), lambda: threadpool_limits(2)],
)
def test_blas_limit_restored_when_background_fit_ends_last(
    start_background_fit, foreground_context
):
    with foreground_context():
        stop_fit = start_background_fit()
    stop_fit()
    assert get_blas_thread_counts() == {3}


def test_blas_limit_restored_when_foreground_fit_ends_last(start_background_fit):
    stop_fit = start_background_fit()
    assert get_blas_thread_counts() == {1}
    with limit_blas_threads() as n_threads:
        stop_fit()
    assert (n_threads, get_blas_thread_counts()) == (3, {3})


def test_parallel_map_falls_back_to_current_thread(monkeypatch):
    def raise_thread_error(_):
        raise RuntimeError("can't start new thread")

    def get_worker_threads():
        return set(map_parallel(lambda _: threading.current_thread(), range(4)))

    assert threading.current_thread() not in get_worker_threads()
    monkeypatch.setattr(threading.Thread, "start", raise_thread_error)
    assert get_worker_threads() == {threading.current_thread()}


def test_cached_properties_of_two_instances_are_computed_concurrently():
    barrier = threading.Barrier(2, timeout=10)

    class Fit:
        @concurrent_cached_property
        def arrival_index(self):
            return barrier.wait()

    fits = [Fit(), Fit()]
    indices = list(map_parallel(lambda fit: fit.arrival_index, fits))
    assert sorted(indices) == [0, 1]
    assert [fit.arrival_index for fit in fits] == indices
