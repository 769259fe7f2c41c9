"""Hears the errors that a C callback swallows.

Python or Numba code behind a bare function pointer cannot raise. It reports the error to
`sys.unraisablehook` and returns zero or garbage, which would pass for an observation.
"""

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

_listeners: "weakref.WeakSet[SwallowedErrors]" = weakref.WeakSet()


class SwallowedErrors:
    """The errors of one run's callbacks. The bindings look at `flag` after each call."""

    def __init__(self) -> None:
        self.flag = ctypes.c_int(0)
        self.by_thread: dict[int, BaseException] = {}

    def listen(self) -> None:
        _listeners.add(self)
        if not isinstance(sys.unraisablehook, _Hook):
            sys.unraisablehook = _Hook(sys.unraisablehook)

    def take(self) -> BaseException | None:
        error = self.by_thread.pop(threading.get_ident(), None)
        self.flag.value = bool(self.by_thread)
        return error


class _Hook:
    """Tells the listeners, and passes everything on to the hook that it replaced."""

    def __init__(self, previous: Callable[[Any], object]) -> None:
        self._previous = previous

    def __call__(self, report: Any) -> None:
        from_numba = isinstance(report.object, str) and "numba" in report.object
        if from_numba or "callback" in (report.err_msg or ""):
            for listener in list(_listeners):
                listener.by_thread[threading.get_ident()] = report.exc_value
                listener.flag.value = 1
        self._previous(report)
