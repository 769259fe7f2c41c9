"""Wraps a Numba function as a C function that cannot pass an exception off as a root.

Left to itself, a compiled callback that raises returns 0.0. The wrapper reports that it
raised instead. `args` reach it through memory, so new values need no new compilation.
"""

# mypy: allow-untyped-decorators

import functools
import inspect
import math
import weakref
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError

from rmcore import _numba_codegen
from rmcore._function_pointer import Compiled, Form

_NUMBERS = types.CPointer(types.float64)
# As `Invoke` and `Loop` in the bindings' compiled_target.hpp.
_ONE = types.float64(types.float64, types.voidptr, types.CPointer(types.intc))
_MANY = types.intp(types.intp, *[_NUMBERS] * 4, types.intp, types.voidptr)
_REAL = (types.Float, types.Integer, types.Boolean)


def wrap(
    function: Any,
    name: str,
    args: tuple[Any, ...],
    parameters: int,
    rng: object,
    with_slope: bool,
    integer: bool,
    *,
    many: bool = False,
) -> Compiled:
    try:
        jitted = _dispatcher(function)
        args = all_arguments(jitted.py_func, 1 + parameters, args, rng)
        each_arg = tuple(map(numba.typeof, args))
        wrapper = _compile(jitted, integer, parameters, each_arg, with_slope, many)
    except (NumbaError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise TypeError(f"{name} has the wrong signature for this call: {reason}") from error

    def replay(x: float, *values: float) -> object:
        return jitted(int(x) if integer else x, *values, *args)

    form: Form = "numba loop" if many else "numba"
    compiled = Compiled(name, form, wrapper.ctypes(), parameters, owner=wrapper, replay=replay)
    if args:
        memory = _numba_codegen.hold(args)
        compiled.data = memory.ctypes.data
        weakref.finalize(compiled, _numba_codegen.release, args, memory).atexit = False
    return compiled


@functools.lru_cache(maxsize=128)
def _dispatcher(function: Any) -> Any:
    """Return an njit function for an njit function or a cfunc, whose own entry hides errors."""
    if numba.extending.is_jitted(function):
        return function
    return numba.njit(function._sig, error_model=_error_model(function))(function.__wrapped__)


def not_inlined(jitted: Any) -> Any:
    """Return a function that may be called with *args, which Numba's inliner refuses."""
    if jitted.targetoptions.get("inline", "never") == "never":
        return jitted
    return numba.jit(**jitted.targetoptions | {"inline": "never"})(jitted.py_func)


def _error_model(cfunc: Any) -> str:
    return str(cfunc._compiler.targetoptions.get("error_model", "python"))


def all_arguments(
    function: Callable[..., Any], leading: int, args: tuple[Any, ...], rng: object
) -> tuple[Any, ...]:
    """Return what follows x and the parameters, by position, with `rng` and defaults in place."""
    if rng is None and leading + len(args) == function.__code__.co_argcount:
        return args
    keywords = {} if rng is None else {"rng": rng}
    bound = inspect.signature(function).bind(*[0.0] * leading, *args, **keywords)
    bound.apply_defaults()
    return (*bound.args[leading:], *bound.kwargs.values())


def _checked_signature(jitted: Any, given: tuple[Any, ...], with_slope: bool) -> Any:
    signature = jitted.typingctx.resolve_function_type(numba.typeof(jitted), given, {})
    if signature is None:
        raise TypeError(f"it takes {jitted.signatures}, and would get {given}")
    # Numba would convert silently, and a rounded x or value can make a false root.
    for declared, actual in zip(signature.args, given, strict=False):
        if actual == types.float64 and isinstance(declared, _REAL) and declared != actual:
            raise TypeError(f"it takes {declared} where it would get float64")
    returned = signature.return_type
    if not jitted._can_compile and isinstance(returned, types.Integer):
        raise TypeError(f"it is declared to round its value to {returned}")
    parts = list(returned) if isinstance(returned, types.BaseTuple) else [returned]
    is_expected = len(parts) == 2 if with_slope else parts == [returned]
    if not is_expected or not all(isinstance(part, _REAL) for part in parts):
        wanted = "a value and a derivative" if with_slope else "a real number"
        raise TypeError(f"it returns {returned}, not {wanted}")
    return signature


@functools.lru_cache(maxsize=128)
def _compile(
    jitted: Any,
    integer: bool,
    parameters: int,
    each_arg: tuple[Any, ...],
    with_slope: bool,
    many: bool,
) -> Any:
    first = types.int64 if integer else types.float64
    signature = _checked_signature(
        jitted, (first, *[types.float64] * parameters, *each_arg), with_slope
    )
    lend = _numba_codegen.caller(jitted, signature, parameters, types.Tuple(each_arg))

    # Numba's `try` hears the errors of functions, but not of generated code.
    @numba.njit(forceinline=True)
    def call(x: float, table: Any, stride: int, column: int, data: Any) -> Any:
        return lend(first(x), table, stride, column, data)

    def one(x: float, data: Any, raised: Any) -> Any:
        try:
            return np.float64(call(x, None, 0, 0, data))
        except Exception:
            raised[0] = 1
            return math.nan

    # In a loop of its own, the compiler can vectorize the target.
    def loop(count: int, x: Any, y: Any, slopes: Any, table: Any, stride: int, data: Any) -> int:
        for i in range(count):
            try:
                if with_slope:
                    y[i], slopes[i] = call(x[i], table, stride, i, data)
                else:
                    y[i] = call(x[i], table, stride, i, data)
            except Exception:
                return i
        return count

    return _numba_codegen.c_function(*((loop, _MANY) if many else (one, _ONE)))
