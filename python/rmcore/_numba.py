"""Wraps a Numba function as a C function that cannot pass an exception off as a root.

Left to itself, a compiled callback that raises returns 0.0. The wrapper returns NaN and sets a
flag instead. `args` reach it through memory, so new values need no new compilation.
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
from numba.extending import intrinsic

from rmcore._compiled import MAX_NUMBERS, Compiled

_SIGNATURE = types.float64(types.intc, types.CPointer(types.float64), types.voidptr)
_REAL = (types.Float, types.Integer, types.Boolean)


def wrap(
    function: Any,
    name: str,
    args: tuple[Any, ...],
    parameters: int,
    rng: object,
    with_slope: bool,
    integer: bool,
) -> Compiled:
    if 1 + parameters > MAX_NUMBERS:
        raise ValueError(f"{name} would get {parameters} params; the limit is {MAX_NUMBERS - 1}")
    try:
        jitted = _dispatcher(function)
        args = all_arguments(jitted.py_func, 1 + parameters, args, rng)
        wrapper = _compile(jitted, integer, parameters, tuple(map(numba.typeof, args)), with_slope)
    except (NumbaError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise TypeError(f"{name} has the wrong signature for this call: {reason}") from error

    def replay(x: float, *values: float) -> object:
        return jitted(int(x) if integer else x, *values, *args)

    compiled = Compiled(name, "array and data", wrapper.address, parameters, replay=replay)
    compiled.owner = wrapper
    if args:
        memory = _hold(args)
        compiled.data = memory.ctypes.data
        weakref.finalize(compiled, _release, args, memory).atexit = False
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


def _check_signature(jitted: Any, given: tuple[Any, ...], with_slope: bool) -> None:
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


@functools.lru_cache(maxsize=128)
def _compile(
    jitted: Any, integer: bool, parameters: int, each_arg: tuple[Any, ...], with_slope: bool
) -> Any:
    first = types.int64 if integer else types.float64
    parameter_types, arg_types = types.Tuple([types.float64] * parameters), types.Tuple(each_arg)
    _check_signature(jitted, (first, *parameter_types, *arg_types), with_slope)
    jitted = not_inlined(jitted)

    @intrinsic
    def read_parameters(_: Any, numbers: Any) -> Any:
        return parameter_types(numbers), _reader(parameter_types, offset=1)

    @intrinsic
    def read_args(_: Any, data: Any) -> Any:
        return arg_types(data), _reader(arg_types, offset=0)

    def evaluate(count: int, numbers: Any, data: Any) -> Any:
        x = (first(numbers[0]),)
        arguments = x + read_parameters(numbers) + read_args(data)
        try:
            result = jitted(*arguments)
            if with_slope:
                numbers[count + 1] = result[1]
                return np.float64(result[0])
            return np.float64(result)
        except Exception:
            numbers[count] = 1.0
            return math.nan

    return numba.cfunc(_SIGNATURE)(evaluate)


def _pointer_to(kind: Any, address: Any, context: Any, builder: Any) -> Any:
    return builder.bitcast(address, context.get_value_type(kind).as_pointer())


def _reader(kind: Any, offset: int) -> Callable[..., Any]:
    """Return code that reads a tuple of this type, `offset` elements past a pointer."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if len(kind) == 0:
            return context.get_constant_undef(kind)
        address = builder.gep(arguments[0], [context.get_constant(types.intp, offset)])
        value = builder.load(_pointer_to(kind, address, context, builder))
        context.nrt.incref(builder, kind, value)
        return value

    return generate


@intrinsic
def _size_of(_: Any, value: Any) -> Any:
    def generate(context: Any, *_: Any) -> Any:
        return context.get_constant(
            types.intp, context.get_abi_sizeof(context.get_value_type(value))
        )

    return types.intp(value), generate


@intrinsic
def _store(_: Any, value: Any, memory: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(memory)(context, builder, arguments[1]).data
        context.nrt.incref(builder, value, arguments[0])
        builder.store(arguments[0], _pointer_to(value, data, context, builder))

    return types.void(value, memory), generate


@intrinsic
def _drop(_: Any, value: Any, memory: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(memory)(context, builder, arguments[1]).data
        context.nrt.decref(builder, value, builder.load(_pointer_to(value, data, context, builder)))

    return types.void(value, memory), generate


@numba.njit
def _hold(args: Any) -> Any:
    """Return memory that holds `args` in Numba's own form, until `_release`."""
    memory = np.empty(_size_of(args), np.uint8)
    _store(args, memory)
    return memory


@numba.njit
def _release(args: Any, memory: Any) -> None:
    _drop(args, memory)
