"""Ctrl-C and SIGTERM: unwind, so that temporary files go, and then end without waiting for other threads."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 130
GRACE_SECONDS = 0.4


def _after(seconds: float, *call: Any) -> None:
    timer = threading.Timer(seconds, call[0], call[1:])
    timer.daemon = True
    timer.start()


@contextmanager
def stoppable() -> Iterator[None]:
    """Let either signal raise KeyboardInterrupt, wherever it arrives."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    usual = sys.unraisablehook

    def again(event: Any) -> None:
        # Python drops an exception that is raised in a finalizer or a callback, and the compiler runs many of both.
        if event.exc_type is KeyboardInterrupt:
            _after(0.02, signal.raise_signal, signal.SIGTERM)
        else:
            usual(event)

    sys.unraisablehook = again
    yield


def leave_soon() -> None:
    """End the process even if a thread is still compiling a kernel."""
    sys.unraisablehook = lambda event: None  # objects that were left half made
    _after(GRACE_SECONDS, os._exit, INTERRUPTED)
