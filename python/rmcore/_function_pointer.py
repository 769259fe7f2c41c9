"""A compiled target as the bindings call it, and the ways in which its errors come back."""

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from rmcore._callbacks import reads_as_nan

Form = Literal["numbers", "data", "array", "array and data", "numba", "numba loop"]


@dataclass(eq=False)
class Compiled:
    """A function of x, then of `parameters` numbers that differ from problem to problem, then of
    `numbers`."""

    name: str
    form: Form
    address: int
    parameters: int
    numbers: tuple[float, ...] = ()
    data: int = 0
    needs_gil: bool = False
    owner: object = None  # keeps the code and the data alive
    replay: Callable[..., object] | None = None  # the same call, made from Python
    cause: Exception | None = None  # the latest error that read as NaN
    swallowed: dict[int, BaseException] = field(default_factory=dict)  # by thread
    has_swallowed: ctypes.c_int = field(default_factory=ctypes.c_int)  # read after each call

    @property
    def flag_address(self) -> int:
        return ctypes.addressof(self.has_swallowed)

    def listen(self) -> None:
        """Hear the errors of ctypes, Numba and `noexcept` Cython code, which cannot raise. It tells
        `sys.unraisablehook` and returns zero or garbage, which would pass for an observation."""
        _listeners.add(self)
        if not isinstance(sys.unraisablehook, _Hook):
            sys.unraisablehook = _Hook(sys.unraisablehook)

    def raise_swallowed(self, x: float) -> bool:
        """Raise what this thread's call swallowed, or return whether it reads as NaN."""
        error = self.swallowed.get(threading.get_ident())
        for listener in list(_listeners):
            listener.swallowed.pop(threading.get_ident(), None)
            listener.has_swallowed.value = bool(listener.swallowed)
        if error is not None:
            self.absorb_or_raise(error, x)
        return error is not None

    def explain_error(self, x: float, *parameters: float) -> None:
        """Raise the error of a Numba function, which only a call from Python can deliver."""
        assert self.replay is not None
        try:
            self.replay(x, *parameters)
        except Exception as error:
            self.absorb_or_raise(error, x)
        else:
            raise RuntimeError(f"{self.name} raised at x = {x}, but not when called there again")

    def absorb_or_raise(self, error: BaseException, x: float) -> None:
        if not (reads_as_nan(error, self.name, x, 0) and isinstance(error, Exception)):
            raise error
        self.cause = error


_listeners: "weakref.WeakSet[Compiled]" = weakref.WeakSet()


class _Hook:
    """Tells the listeners, and passes everything on to the hook that it replaced."""

    def __init__(self, previous: Callable[[Any], object]) -> None:
        self._previous = previous

    def __call__(self, report: Any) -> None:
        # Cython and Numba give a name. An error in a finalizer gives the finalizer itself.
        if isinstance(report.object, str) or "callback" in (report.err_msg or ""):
            for listener in list(_listeners):
                listener.swallowed[threading.get_ident()] = report.exc_value
                listener.has_swallowed.value = 1
        self._previous(report)
