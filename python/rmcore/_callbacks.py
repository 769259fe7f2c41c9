"""What the bindings do when a target raises, or returns something other than plain floats."""

import re
import reprlib
from typing import Any

import numpy as np

from rmcore._arguments import FloatArray, Shape, real_array

REAL_SCALAR_TYPES = frozenset({int, *(np.dtype(code).type for code in "?bhilqBHILQefdg")})
# What `math` says outside a function's domain, up to Python 3.13 and since, and of the complex
# number that a negative float's power makes.
_OUTSIDE_DOMAIN = re.compile(
    r"math domain error|must be real number, not complex"
    r"|expected (a (positive|nonnegative|finite) input|a number (in range from|between) -1"
    r"|a noninteger or positive integer|argument value (>|not less than) )"
)


def show(x: object) -> str:
    """Return x as it appears in messages: in full if it is small."""
    if isinstance(x, np.ndarray):
        return np.array2string(x, threshold=12, separator=", ", floatmode="unique")
    return str(x)


def _place(x: object, call: int) -> str:
    return f"at x = {show(x)}" + (f" (step {call})" if call else "")


def reads_as_nan(error: BaseException, name: str, x: object, call: int) -> bool:
    """Note x on a target's error. Return whether NumPy would have given inf or NaN instead."""
    error.add_note(f"raised by {name} {_place(x, call)}")
    if type(error) in (ValueError, TypeError):
        return _OUTSIDE_DOMAIN.match(str(error)) is not None
    return isinstance(error, OverflowError | ZeroDivisionError)


def observations(
    value: Any, shape: Shape, name: str, x: object, call: int
) -> tuple[FloatArray, Exception | None]:
    """Return what a target gave as floats, and an error to keep if some were complex."""
    cause = None
    try:
        if np.iscomplexobj(value):
            if (imaginary := np.imag(np.asarray(value)) != 0).any():
                cause = ValueError(f"{name} returned a complex value {_place(x, call)}")
            value = np.where(imaginary, np.nan, np.real(np.asarray(value)))
        array = real_array(value, name)
    except (TypeError, ValueError):
        raise TypeError(
            f"{name} returned {reprlib.repr(value)} {_place(x, call)}; it must return real numbers"
        ) from None
    if array.shape != shape:
        wanted = f"shape {shape}" if shape else "one number"
        raise ValueError(
            f"{name} returned shape {array.shape} {_place(x, call)}; it must return {wanted}"
        )
    return array, cause
