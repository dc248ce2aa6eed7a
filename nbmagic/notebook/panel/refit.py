"""A cancelable refit on a background thread, which keeps the panel responsive."""

import threading
from collections.abc import Callable

from nbmagic import progress
from nbmagic.exceptions import NbmagicError
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.notebook.panel.state import FitResult
from nbmagic.parallel import can_start_threads


class _RefitCanceledError(Exception):
    """Raised from the progress callback to abort a fit."""


class RefitTask:
    """One refit. When `done_event` is set, either `fit` or `error_message` is set."""

    def __init__(self, session: PanelSession, on_progress: Callable[[float], None]) -> None:
        self._session, self._on_progress = session, on_progress
        self.run_config = session.run_config
        self.fit: FitResult | None = None
        self.error_message = ""
        self.cancel_event, self.done_event = threading.Event(), threading.Event()

    def start(self, on_done: Callable[[], None]) -> None:
        """Start the refit and call `on_done` after it.

        Runs synchronously if threads are unavailable.
        """
        if can_start_threads():
            threading.Thread(target=self._run, args=[on_done], daemon=True).start()
        else:
            self._run(on_done)

    def _run(self, on_done: Callable[[], None]) -> None:
        try:
            with progress.send_progress_to(self._report_progress):
                fit = self._session.run_fit(self.run_config)
            self._report_progress(1)
            self.fit = fit
        except (Exception, KeyboardInterrupt) as error:
            is_canceled = self.cancel_event.is_set() or isinstance(error, KeyboardInterrupt)
            self.error_message = (
                "The fit was stopped." if is_canceled else f"The fit failed. {format_error(error)}"
            )
        try:
            on_done()
        finally:
            self.done_event.set()

    def _report_progress(self, fraction: float) -> None:
        if self.cancel_event.is_set():
            raise _RefitCanceledError
        self._on_progress(fraction)


def format_error(error: BaseException) -> str:
    return str(error) if isinstance(error, NbmagicError) else f"{type(error).__name__}: {error}"
