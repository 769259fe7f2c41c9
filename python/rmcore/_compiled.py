"""Recognises compiled targets, and checks that calling one as we will is safe."""

import ctypes
import reprlib
from _ctypes import CFuncPtr
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from rmcore import _arguments
from rmcore._callbacks import reads_as_nan
from rmcore._swallowed import SwallowedErrors

Form = Literal["numbers", "data", "array", "array and data", "numba", "numba loop"]

MAX_NUMBERS = 64  # x, params and args together, passed as an array
MAX_BY_VALUE = 16

_C_NAMES: dict[object, str] = {
    ctypes.c_double: "double",
    ctypes.c_int: "int",
    ctypes.c_void_p: "void *",
    ctypes.POINTER(ctypes.c_double): "double *",
}
_POINTER_FORMS: dict[str, Form] = {
    "double (double, void *)": "data",
    "double (int, double *)": "array",
    "double (int, double *, void *)": "array and data",
}


@dataclass(eq=False)
class Compiled:
    """A function pointer as the bindings call it: with x, then `parameters` numbers that differ
    from problem to problem, then `numbers`."""

    name: str
    form: Form
    address: int
    parameters: int
    numbers: tuple[float, ...] = ()
    data: int = 0
    owner: object = None  # keeps the code and the data alive
    replay: Callable[..., object] | None = None  # the same call, made from Python
    cause: Exception | None = None  # the latest error that read as NaN
    swallowed: SwallowedErrors = field(default_factory=SwallowedErrors)

    @property
    def swallowed_flag(self) -> int:
        return ctypes.addressof(self.swallowed.flag)

    def raise_swallowed(self, x: float) -> bool:
        """Raise what this thread's call swallowed, or return whether it reads as NaN."""
        if (error := self.swallowed.take()) is not None:
            self._absorb_or_raise(error, x)
        return error is not None

    def explain_error(self, x: float, *parameters: float) -> None:
        """Raise the error of a Numba function, which only a call from Python can deliver."""
        assert self.replay is not None
        try:
            self.replay(x, *parameters)
        except Exception as error:
            self._absorb_or_raise(error, x)
        else:
            raise RuntimeError(f"{self.name} raised at x = {x}, but not when called there again")

    def _absorb_or_raise(self, error: BaseException, x: float) -> None:
        if not (reads_as_nan(error, self.name, x, 0) and isinstance(error, Exception)):
            raise error
        self.cause = error


def is_numba(function: object) -> bool:
    kind = type(function)
    return kind.__name__ in ("CPUDispatcher", "CFunc") and kind.__module__.startswith("numba.")


def is_pointer(function: object) -> bool:
    """Whether this is a bare C function, which Python code cannot stand in for."""
    return isinstance(function, CFuncPtr) or _is_low_level(function)


def _is_low_level(function: object) -> bool:
    return isinstance(function, tuple) and type(function).__name__ == "LowLevelCallable"


def compiled_target(
    function: Any,
    name: str,
    args: tuple[Any, ...],
    *,
    many: bool = False,
    parameters: int = 0,
    rng: object = None,
    with_slope: bool = False,
    integer: bool = False,
) -> Compiled | None:
    """Prepare `function(x, *params, *args)` to run without the GIL, or return None if it is not
    compiled. `rng` is the Generator for a Numba function that takes one. Only a target that is
    called on `many` points at once can have parameters or a slope."""
    if is_numba(function):
        from rmcore._numba import wrap

        return wrap(function, name, args, parameters, rng, with_slope, integer, many=many)
    if not is_pointer(function):
        return None
    if with_slope:
        raise TypeError(f"a C function returns one number; pass the derivative of {name} as fprime")
    if _is_low_level(function):
        signature, address, data = _read_capsule(function)
    else:
        signature, address, data = _read_ctypes(function)
    if not address:
        raise ValueError(f"{name} is a null pointer")
    form = _form(signature, name, 1 + parameters + len(args))
    numbers = tuple(_arguments.finite_number(arg, "each of a C function's args") for arg in args)
    compiled = Compiled(name, form, address, parameters, numbers, data, owner=function)
    compiled.swallowed.listen()
    return compiled


def _form(signature: str, name: str, count: int) -> Form:
    by_value = f"double ({', '.join(['double'] * count)})"
    form = "numbers" if signature == by_value else _POINTER_FORMS.get(signature)
    if form is None or (form == "data" and count > 1):
        accepted = [by_value, *(s for s, f in _POINTER_FORMS.items() if f != "data" or count == 1)]
        raise TypeError(
            f"{name} has the signature '{signature}', but it is called with {count} number(s) "
            f"and must be one of: {'; '.join(accepted)}"
        )
    if count > (most := MAX_BY_VALUE if form == "numbers" else MAX_NUMBERS):
        raise ValueError(f"{name} would get {count} numbers, and the limit is {most}")
    return form


def _read_ctypes(function: Any) -> tuple[str, int, int]:
    def spell(kind: object) -> str:
        return _C_NAMES.get(kind) or getattr(kind, "__name__", reprlib.repr(kind))

    arguments = ", ".join(map(spell, function.argtypes or [])) or "argtypes not set"
    address = ctypes.cast(function, ctypes.c_void_p).value
    return f"{spell(function.restype)} ({arguments})", address or 0, 0


def _read_capsule(function: Any) -> tuple[str, int, int]:
    capsule = tuple.__getitem__(function, 0)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_context = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)
    signature = function.signature
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature.encode())
    data = get_context(("PyCapsule_GetContext", ctypes.pythonapi))(capsule)
    return signature, address or 0, data or 0
