"""Checks and conversions of the arguments that the solvers share. Each error names its argument."""

import inspect
import math
import numbers
import operator
import reprlib
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
Shape: TypeAlias = tuple[int, ...]
Column: TypeAlias = float | FloatArray  # one number for all problems, or one for each

MAX_THREADS = 1024
MAX_PARAMS = 63
MAX_PROBLEMS = 2**30
MAX_COUNT = 2**53  # beyond it a count is no longer exact as a float
MAX_TRACE_BYTES = 8 * 2**30


def _is_real_object(value: object) -> bool:
    if isinstance(value, numbers.Complex):
        return isinstance(value, numbers.Real) and not isinstance(value, np.timedelta64)
    return isinstance(value, numbers.Number | np.bool_)  # Decimal is only a Number


def real_array(value: object, name: str) -> FloatArray:
    """Return `value` as float64, perhaps without a copy. Masked elements become NaN."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a regular array: {error}") from None
    kind = array.dtype.kind
    if kind not in "fbiu" and not (kind == "O" and all(map(_is_real_object, array.flat))):
        raise TypeError(f"{name} must be real numbers, not {reprlib.repr(value)}")
    try:
        array = array.astype(np.float64, copy=False)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(value, masked.MaskedArray):
        return np.where(masked.getmaskarray(value), np.nan, array)
    return array


def real_values(value: object, name: str) -> Column:
    """Return a float for one number, else a float64 array."""
    if type(value) is float:
        return value
    if (type(value) is int and abs(value) <= MAX_COUNT) or type(value) is np.float64:
        return float(value)
    check_size(len(value) if isinstance(value, range) else getattr(value, "size", 1), name)
    array = real_array(value, name)
    return array if array.ndim else float(array)


def check_size(size: object, name: str) -> None:
    if isinstance(size, int) and size > MAX_PROBLEMS:
        raise ValueError(
            f"{name} would make {size:,} problems, and the limit is {MAX_PROBLEMS:,} in one call"
        )


def check_labels(named: dict[str, object]) -> None:
    """Refuse pandas inputs that broadcasting would pair against their labels."""
    first: dict[int, tuple[str, Any]] = {}
    for name, value in named.items():
        for axis, labels in enumerate(reversed(getattr(value, "axes", ()))):
            other, expected = first.setdefault(axis, (name, labels))
            if not labels.equals(expected):
                raise ValueError(
                    f"{name} and {other} have different labels, or the same in another order. "
                    "Align them with reindex, or pair them by position with to_numpy()"
                )


def finite_values(value: object, name: str) -> Column:
    values = real_values(value, name)
    if isinstance(values, float):
        if not math.isfinite(values):
            raise ValueError(f"{name} must be finite, not {values}")
    elif not (finite := np.isfinite(values)).all():
        index = first_index(~finite)
        raise ValueError(f"{name} must be finite, but {name}{list(index)} is {values[index]}")
    return values


def finite_number(value: object, name: str) -> float:
    number = finite_values(value, name)
    if not isinstance(number, float):
        raise TypeError(f"{name} must be one number, not an array of shape {number.shape}")
    return number


def non_negative(value: object, name: str) -> float:
    number = finite_number(value, name)
    if number < 0:
        raise ValueError(f"{name} must be zero or more, not {number}")
    return number


def positive(value: object, name: str) -> float:
    number = finite_number(value, name)
    if number <= 0:
        raise ValueError(f"{name} must be positive, not {number}")
    return number


def count(value: Any, name: str, most: int = MAX_COUNT) -> int:
    """Return a whole number from 1 to `most`. A whole float such as 1e6 serves."""
    if type(value) is int and 1 <= value <= most:
        return value
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {reprlib.repr(value)}")
    whole = operator.index(value)
    if not 1 <= whole <= most:
        raise ValueError(f"{name} must be from 1 to {most:,}, not {whole:,}")
    return whole


def thread_count(threads: object, default: int) -> int:
    """Return the most threads to use, where 0 means one for each core."""
    return default if threads is None else count(threads, "threads", MAX_THREADS)


def extra_args(args: object, name: str = "args") -> tuple[Any, ...]:
    if not isinstance(args, tuple):
        raise TypeError(
            f"{name} must be a tuple, not {type(args).__name__}; for one, write {name}=(value,)"
        )
    return args


def first_index(mask: NDArray[np.bool_]) -> Shape:
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def named_bounds(bounds: Any) -> dict[str, object]:
    """Return the sides as they were given, for `check_labels`."""
    is_pair = isinstance(bounds, tuple | list)
    return dict(zip(("the low bounds", "the high bounds"), bounds, strict=False)) if is_pair else {}


def parse_bounds(bounds: Any) -> tuple[Column, Column]:
    """Return the low and the high side, with an infinity where one is open."""
    if bounds is None:
        return -math.inf, math.inf
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):  # SciPy's makes arrays of numbers
        bounds = tuple(side.item() if side.size == 1 else side for side in (bounds.lb, bounds.ub))
    if not isinstance(bounds, tuple | list | np.ndarray) or getattr(bounds, "ndim", 1) == 0:
        raise TypeError(f"bounds must be a pair (low, high), not {reprlib.repr(bounds)}")
    # With two unknowns, [(low, high), (low, high)] has the same shape as (lows, highs).
    nested = tuple if isinstance(bounds, tuple) else (tuple, list, np.ndarray)
    if len(bounds) != 2 or all(isinstance(side, nested) for side in bounds):
        raise ValueError(
            "bounds must be a tuple (low, high), each side a number, None, a list or an array; "
            f"a pair for each unknown is not accepted, and got {reprlib.repr(bounds)}"
        )
    low, high = _bound(bounds[0], -math.inf), _bound(bounds[1], math.inf)
    if type(low) is not float or type(high) is not float:
        check_labels(named_bounds(bounds))
        common_shape({"the low bounds": low, "the high bounds": high})
    if not _everywhere(low < high):
        raise ValueError(f"bounds must have low < high, not {reprlib.repr(bounds)}")
    return low, high


def _bound(side: Any, unbounded: float) -> Column:
    if side is None:
        return unbounded
    if isinstance(side, list | tuple):
        side = [unbounded if value is None else value for value in side]
    return real_values(side, "bounds")


def _everywhere(holds: Any) -> bool:
    return holds if type(holds) is bool else bool(holds.all())


def check_within(x0: Column, low: Column, high: Column) -> None:
    """Refuse a start outside the bounds. The shapes must already be known to broadcast."""
    inside = (low <= x0) & (x0 <= high)
    if not _everywhere(inside):
        index = first_index(~np.asarray(inside))
        start, lower, upper = (side[index] for side in np.broadcast_arrays(x0, low, high))
        where = f" at index {list(index)}" if index else ""
        raise ValueError(f"x0 is outside the bounds{where}: {start} is not in [{lower}, {upper}]")


def common_shape(named: dict[str, Column]) -> Shape:
    shapes = {name: v.shape for name, v in named.items() if not isinstance(v, float)}
    if len(distinct := set(shapes.values())) <= 1:
        return distinct.pop() if distinct else ()
    try:
        shape = np.broadcast_shapes(*distinct)
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"these shapes do not broadcast together: {listed}") from None
    check_size(math.prod(shape), f"broadcasting to {shape}")
    return shape


def column(values: Column, shape: Shape) -> Column:
    """Return one float for all problems of this shape, or a contiguous array with one for each."""
    if isinstance(values, float):
        return values
    if values.size == 1:
        return float(values.flat[0])
    return filled(values, shape)


def is_column(values: Column, shape: Shape) -> bool:
    """Whether `column` would return these values as they are."""
    if isinstance(values, float):
        return True
    return values.size != 1 and values.shape == shape and values.flags.carray


def filled(values: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """Return the values broadcast to this shape, and contiguous."""
    return contiguous(values if values.shape == shape else np.broadcast_to(values, shape))


def contiguous(values: FloatArray) -> FloatArray:
    return values if values.flags.c_contiguous and values.flags.aligned else values.copy()


def check_trace_size(numbers_kept: int) -> None:
    if (size := 8 * numbers_kept) > MAX_TRACE_BYTES:
        raise ValueError(
            f"trace=True would need {size / 2**30:,.1f} GiB of memory ({size:,} bytes), and the "
            f"limit is {MAX_TRACE_BYTES // 2**30} GiB; trace fewer problems or fewer steps"
        )


def check_callable(function: object, name: str) -> None:
    if not callable(function):
        raise TypeError(f"{name} must be callable, not {reprlib.repr(function)}")


def takes_rng(function: Callable[..., Any], positional: int = 1) -> bool:
    """Whether the function has a parameter `rng` that its first `positional` do not fill."""
    function = getattr(function, "py_func", function)  # what Numba compiled
    if type(function) is FunctionType and not function.__dict__:  # far quicker than inspect
        code = function.__code__
        first_free = min(positional, code.co_argcount)
        return "rng" in code.co_varnames[first_free : code.co_argcount + code.co_kwonlyargcount]
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # many functions written in C have no signature
        return False
    rng = parameters.get("rng")
    return rng is not None and (
        rng.kind is rng.KEYWORD_ONLY or list(parameters).index("rng") >= positional
    )


def generator(rng: Any) -> "np.random.Generator":
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a seed or a NumPy Generator: {error}") from None
