"""Safeguarded Newton and secant steps: arguments in, a Result out."""

import math
import re
import reprlib
import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments, _batch
from rmcore._arguments import Column
from rmcore._batch import Outcome, Problems
from rmcore._callbacks import show
from rmcore._compiled import compiled_target, is_numba, is_pointer
from rmcore._core import newton as _core
from rmcore._newton_trace import GrowingTrace
from rmcore._result import STATUSES, Result, Status, Trace, raise_on_failure
from rmcore.targets import _BUILTIN, _Formula

Options: TypeAlias = tuple[float, float, float, int, int]  # atol, rtol, ftol, max_iter, threads
Plan: TypeAlias = tuple[*Options, Callable[[], Trace] | None]  # and what adds a row to a trace
_Solve = TypeVar("_Solve", bound=Callable[..., Any])

DEFAULT_RTOL = 4 * sys.float_info.epsilon
DEFAULT_MAX_ITER = 1000
_DEFAULT_ATOL = 0.0
_NO_PARAMS = ()
_LOWEST, _HIGHEST = -math.inf, math.inf
_MOST_WITHOUT_PARAMS = 2**26  # their states then take 5 GiB
_MOST_ITERATIONS = 2**16 - 1  # what the counters hold; every search ends long before

_MESSAGES = {
    Status.CONVERGED: "Converged after {steps:,} iterations.",
    Status.MAX_ITERATIONS: (
        "No root after {steps:,} iterations, at x = {x!r}. Raise max_iter, or start nearer."
    ),
    Status.NO_ROOT: (
        "No root found: f had one sign wherever it was tried, and came closest to zero at "
        "x = {x!r}. There may be no real root. If there is, give a nearer start or bounds across "
        "which f changes sign; to accept a near miss, give ftol."
    ),
    Status.NO_ROOT_IN_BOUNDS: (
        "No root in the bounds: f had one sign wherever it was tried, and came closest to zero at "
        "x = {x!r}. Give bounds across which f changes sign; to accept a near miss, give ftol."
    ),
    Status.POLE: (
        "No root found: f changes sign at x = {x!r}, but through a pole, where it grows without "
        "limit. Give bounds that leave the pole out."
    ),
    Status.JUMP: (
        "No root found: f changes sign at x = {x!r}, but by a jump (a discontinuity), without "
        "passing through zero. If the jump is only rounding error, give an ftol above it; if f is "
        "random, use solve."
    ),
    Status.UNDERFLOW: (
        "No root found: f is zero at x = {x!r}, but stays zero to one side, which is underflow or "
        "a tail lost in rounding. Rescale f or take its logarithm; if any zero will do, give ftol."
    ),
    Status.NON_FINITE: (
        "No root found: f is NaN or infinite (non-finite) at x = {x!r}, and no finite value led "
        "to a root. Check f and its arguments, and start where it is defined."
    ),
    Status.NOT_REPEATABLE: (
        "No root can be proven: f gave different values at the same x, near {x!r}. For a noisy f, "
        "use solve. If the noise is slight, give an atol well above the error that it causes."
    ),
}
_COUPLED = (
    "No root can be proven: the elements of x are coupled, as f's value for one changed with the "
    "others. newton solves independent equations; for a system, use solve."
)
_BLOCKS = (
    "With params, f gets only some of the problems at a time. Its elements must not be coupled, "
    "and every array with a value for each problem belongs in params."
)


def _quiet(solve: _Solve) -> _Solve:
    """Trial points outside f's domain are the solver's doing, so NumPy is not to warn of them."""
    if np.__version__ >= "2":
        return np.errstate(all="ignore")(solve)  # twice as quick as `with`; not reentrant before
    return cast(_Solve, lambda *given: np.errstate(all="ignore")(solve)(*given))


_solve_one, _solve_arrays = _quiet(_core.solve_one), _quiet(_core.solve_python)


def _explain_coupling(*_: object) -> str:
    return _COUPLED


def _explain(status: Status, x: float, steps: int) -> str:
    return _MESSAGES[status].format(x=x, steps=steps)


def newton(
    f: Any,
    x0: ArrayLike,
    fprime: Any = None,
    *,
    args: tuple[Any, ...] = (),
    params: tuple[ArrayLike, ...] = _NO_PARAMS,
    bounds: Any = None,
    atol: float = _DEFAULT_ATOL,
    rtol: float = DEFAULT_RTOL,
    ftol: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    trace: bool = False,
    threads: int | None = None,
    throw: bool = True,
) -> Result:
    """Find a real root of a function without noise, by Newton or secant steps with safeguards.

    Args:
        f: Called as `f(x, *params, *args)`. A Python callable, a builtin from `rmcore.targets` or
            a compiled function.
        x0: The start. Arrays in `x0`, `params` and `bounds` broadcast to independent problems.
        fprime: The derivative, called as f is. True if f returns the value and the derivative.
            None for secant steps, though a builtin target uses its own derivative.
        args: Further arguments, passed whole.
        params: Arguments with a value for each problem. With them a Python f gets blocks of the
            unfinished problems, which is fastest; without, it always gets all of x.
        bounds: `(low, high)` or a `scipy.optimize.Bounds`, outside which f is never called. None
            leaves a side open.
        atol: The root is found to within `atol + rtol * abs(root)`.
        rtol: See `atol`.
        ftol: Also accept any x where `abs(f(x)) < ftol`, twice running.
        max_iter: The most evaluations of f, for each problem.
        trace: Keep every point tried, and f there.
        threads: The most threads to use. By default every core for a builtin target, and one for
            a compiled target. More than one vouches that a C function needs no GIL. A Python
            target always runs on the caller's.
        throw: Raise on failure, rather than return a Result whose root is NaN.

    Raises:
        ConvergenceError: No root was found, or only a pole, a jump or underflow; or f is noisy, or
            couples the elements of x.
    """
    # Defaults go unchecked: a check takes as long as a step.
    start = x0 if type(x0) is float and x0 - x0 == 0 else _arguments.finite_values(x0, "x0")
    if type(args) is not tuple:
        _arguments.extra_args(args)
    if atol is not _DEFAULT_ATOL:
        atol = _arguments.non_negative(atol, "atol")
    if rtol is not DEFAULT_RTOL:
        rtol = _arguments.non_negative(rtol, "rtol")
    ftol = 0.0 if ftol is None else _arguments.positive(ftol, "ftol")
    if max_iter is not DEFAULT_MAX_ITER:
        max_iter = min(_arguments.count(max_iter, "max_iter"), _MOST_ITERATIONS)
    if threads is not None:
        threads = _arguments.thread_count(threads, 1)
    if type(f) is FunctionType and (
        type(fprime) is FunctionType or fprime is None or fprime is True
    ):
        kind = "python"
    else:
        fprime = _derivative(fprime)
        kind = _kind(f, fprime, bool(args or _arguments.extra_args(params, "params")))

    low: Column
    high: Column
    if kind == "python" and type(start) is float and bounds is None and params is _NO_PARAMS:
        shape, low, high = None, _LOWEST, _HIGHEST
    else:
        params = _parameters(f, params, x0, bounds)
        shape, start, low, high = problems = _problems(f, kind, start, bounds, params)
        args = params + args if kind == "python" and not shape else args

    if kind == "python" and not shape:
        points: list[float] | None = [] if trace else None
        last, highest, steps, cause = _solve_one(
            f, fprime, args, start, low, high, atol, rtol, ftol, max_iter, points
        )
        path = Trace(np.array([*points[::2], last]), np.array(points[1::2])) if points else None
        result = Result(
            last, STATUSES[highest], steps, steps, _explain, path, None if highest else last
        )
    else:
        threads = threads or (0 if kind == "builtin" else 1)
        options = atol, rtol, ftol, max_iter, threads
        result, highest, cause = _solve_many(
            kind, problems, options, trace, f, fprime, args, params
        )
    if highest and throw:
        raise_on_failure(result, cause)
    return result


def _problems(f: Any, kind: str, start: Column, bounds: Any, params: tuple[Any, ...]) -> Problems:
    if kind == "builtin":
        return _batch.problems(start, bounds, f._columns, f.shape)
    if isinstance(f, _Formula):
        return _batch.problems(start, bounds, f._columns)
    arrays: dict[str, Column] = {
        f"params[{i}]": v for i, v in enumerate(params) if isinstance(v, np.ndarray)
    }
    return _batch.problems(start, bounds, arrays, None if arrays else ())


def _solve_many(
    kind: str, problems: Problems, options: Options, trace: bool, f: Any, *rest: Any
) -> tuple[Result, int, Exception | None]:
    """Also return the highest status, and the target's latest error that read as NaN."""
    rows = GrowingTrace(problems[0], options[3]) if trace else None
    plan = *options, rows.add_row if rows else None
    cause, called_again, is_coupled = None, 0, False
    if kind == "builtin":
        outcome = _core.solve_builtin(problems, plan, f._describe(problems[0]))
    elif kind == "compiled":
        outcome, cause = _solve_compiled(problems, plan, f, *rest)
    else:
        outcome, cause, called_again, is_coupled = _solve_python(problems, plan, f, *rest)
    last, _, calls, highest, _ = outcome
    path = rows.finish(last, calls) if rows else None
    if called_again:
        calls = calls.copy()
        calls.flat[:called_again] += 1
    explain = _explain_coupling if is_coupled else _explain
    return _batch.result(outcome, calls, explain, path), highest, cause


def _solve_python(
    problems: Problems, plan: Plan, f: Any, fprime: Any, args: Any, params: Any
) -> tuple[Outcome, Exception | None, int, bool]:
    if not params and (size := math.prod(problems[0])) > _MOST_WITHOUT_PARAMS:
        raise ValueError(
            f"x0 makes {size:,} problems, and for a Python f without params the limit is "
            f"{_MOST_WITHOUT_PARAMS:,}; give params, and f gets blocks of them"
        )
    full = tuple(
        _arguments.filled(v, problems[0]) if isinstance(v, np.ndarray) else v for v in params
    )
    try:
        return _solve_arrays(problems, plan, f, fprime, args, full)
    except ValueError as error:
        if params and re.search("shape|dimension", str(error)):
            error.add_note(_BLOCKS)
        raise


def _solve_compiled(
    problems: Problems, plan: Plan, f: Any, fprime: Any, args: Any, params: Any
) -> tuple[Outcome, Exception | None]:
    prepare = partial(compiled_target, many=True, parameters=len(params), threads=plan[4])
    value = prepare(f, "f", args, with_slope=fprime is True)
    slope = prepare(fprime, "fprime", args)
    assert value is not None
    floats = (_arguments.real_values(v, "params") for v in params)
    columns = tuple(_arguments.column(v, problems[0]) for v in floats)
    outcome = _core.solve_compiled(problems, plan, value, slope or fprime, columns)
    return outcome, value.cause or (slope.cause if slope else None)


def _derivative(fprime: Any) -> Any:
    """Return None, True or a function."""
    if fprime is None or callable(fprime) or is_pointer(fprime):
        return fprime
    if not isinstance(fprime, bool | np.bool_):
        raise TypeError(f"fprime must be callable, True or None, not {reprlib.repr(fprime)}")
    return True if fprime else None


def _kind(f: Any, fprime: Any, has_arguments: bool) -> str:
    """Return "builtin", "compiled" or "python": the last where either function needs Python."""
    is_alone = fprime is None or fprime is True
    if isinstance(f, _BUILTIN):
        if f._noisy:
            raise ValueError("f has noise, which newton cannot handle; use solve or robbins_monro")
        if has_arguments:
            raise TypeError("args and params must be empty for a builtin target")
        if is_alone:
            return "builtin"
    functions = [f] if is_alone else [f, fprime]
    if all(is_pointer(function) or is_numba(function) for function in functions):
        return "compiled"
    if any(map(is_pointer, functions)):
        raise TypeError("if one of f and fprime is a C function, the other must be compiled too")
    _arguments.check_callable(f, "f")
    return "python"


def _parameters(f: Any, params: Any, x0: object, bounds: Any) -> tuple[Any, ...]:
    """Also check that all inputs with a value for each problem have the same labels."""
    if len(_arguments.extra_args(params, "params")) > _arguments.MAX_PARAMS:
        raise ValueError(f"params holds {len(params)} values; the limit is {_arguments.MAX_PARAMS}")
    labelled = f._labelled if isinstance(f, _Formula) else {}
    if not params and not labelled and type(x0) is float:
        return ()
    named = {f"params[{i}]": value for i, value in enumerate(params)}
    _arguments.check_labels({"x0": x0, **named, **labelled, **_arguments.named_bounds(bounds)})
    return tuple(_parameter(value, name) for name, value in named.items())


def _parameter(value: Any, name: str) -> Any:
    """Return floats at full width, but whole numbers as such: a target may index with them."""
    if type(value) is float or type(value) is int:
        return value
    values = _arguments.real_values(value, name)
    if values is value:
        return values
    given = np.asarray(value)
    if not np.can_cast(given.dtype, np.int64) or np.isnan(values).any():  # NaN where masked
        return values
    whole = given if given.dtype == bool else given.astype(np.int64, copy=False)
    return whole if whole.ndim else whole.item()


def as_pair(returned: Any, x: Column) -> tuple[Any, Any]:
    """Return the value and the derivative from something other than a tuple of two."""
    is_stacked = isinstance(returned, np.ndarray) and returned.ndim > np.ndim(x)
    if not (is_stacked or isinstance(returned, list)) or len(returned) != 2:
        raise TypeError(
            f"f returned {reprlib.repr(returned)} at x = {show(x)}; with fprime=True it must "
            "return the pair (value, derivative)"
        )
    return returned[0], returned[1]
