"""Recognises compiled targets, and checks that calling one as we will is safe."""

import ctypes
import reprlib
from _ctypes import CFuncPtr
from typing import Any

from rmcore import _arguments
from rmcore._function_pointer import Compiled, Form

__all__ = ["Compiled", "compiled_target", "is_numba", "is_pointer"]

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
    threads: int | None = None,
) -> Compiled | None:
    """Prepare `function(x, *params, *args)` for the bindings, or return None if it is not compiled.

    `rng` is the Generator for a Numba function that takes one. Only a target that is called on
    `many` points at once can have parameters or a slope. A bare pointer keeps the GIL, unless the
    user has vouched for it by asking for several `threads`.
    """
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
    needs_gil = threads is None or threads <= 1
    compiled = Compiled(name, form, address, parameters, numbers, data, needs_gil, owner=function)
    compiled.listen()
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
    if count > (most := MAX_BY_VALUE if form == "numbers" else 1 + _arguments.MAX_PARAMS):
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
