"""The textbook Robbins-Monro loop: arguments in, a Result out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments, schedules
from rmcore._arguments import Column, FloatArray, Shape
from rmcore._compiled import Compiled, compiled_target
from rmcore._core import robbins_monro as _core
from rmcore._progress import Progress
from rmcore._result import STATUSES, Result, Status, Trace, raise_on_failure
from rmcore.targets import Samples, _Formula

DEFAULT_STEPS = 1000
DEFAULT_SCHEDULE = schedules.Harmonic()
_BUILTIN = (_Formula, Samples)

_MESSAGES = {
    Status.CONVERGED: "Converged: |g| is below ftol after {steps:,} steps.",
    Status.COMPLETED: "Took all {steps:,} steps. The estimate has no error bar; solve gives one.",
    Status.MAX_ITERATIONS: (
        "|g| was still not below ftol after {steps:,} steps, at x = {x:.8g}. "
        "Raise max_iter or the schedule's gain, or leave ftol out if g is noisy."
    ),
    Status.DIVERGED: (
        "Diverged: the observations grew, and x reached {x:.8g} after {steps:,} steps. "
        "g may be decreasing (then negate it), or too steep for the steps (then give bounds, or a "
        "smaller gain or an offset in the schedule). solve needs none of these."
    ),
    Status.STALLED: (
        "Stalled at x = {x:.8g}: after {steps:,} steps the observations are still clearly off "
        "zero. The steps may be too small for the slope (then raise the schedule's gain), g may be "
        "decreasing (then negate it), or there may be no root within the bounds. "
        "solve needs no tuning."
    ),
    Status.NON_FINITE: (
        "g gave NaN or another non-finite value at step {next_step:,}, x = {x!r}. "
        "If x left g's domain, give bounds or take smaller steps."
    ),
}


def _explain(status: Status, x: float, steps: int) -> str:
    return _MESSAGES[status].format(x=x, steps=steps, next_step=steps + 1)


@dataclass(slots=True)
class Job:
    """Runs in one shape, and the arrays that the bindings fill with their outcomes."""

    shape: Shape
    x0: Column
    low: Column
    high: Column
    bounded: bool
    schedule: schedules._Description
    steps: int
    ftol: float
    average: bool
    threads: int
    progress: Callable[[int], None]
    trace_x: FloatArray | None
    trace_y: FloatArray | None
    runs: int = field(init=False)
    root: FloatArray | None = field(init=False)
    last: FloatArray = field(init=False)
    status: Any = field(init=False)
    iterations: Any = field(init=False)

    def __post_init__(self) -> None:
        self.runs = math.prod(self.shape)
        self.root = np.empty(self.shape) if self.average else None
        self.last = np.empty(self.shape)
        self.status = np.empty(self.shape, np.uint8)
        self.iterations = np.empty(self.shape, np.int64)

    def run(self, g: Any, args: tuple[Any, ...], rng: Any) -> tuple[Result, Exception | None]:
        """Return the result, and g's latest error that read as NaN."""
        calls = cause = None
        if isinstance(g, _Formula):
            seed = int(rng.integers(2**63)) if rng else 0
            _core.run_builtin(self, g._describe(self.shape), seed)
        elif isinstance(g, Samples):
            _core.run_samples(self, g._rows(self.steps, self.shape))
        elif isinstance(g, Compiled):
            _core.run_compiled(self, g)
            cause = g.cause
        elif self.runs:
            calls, cause = _core.run_python(self, g, args, rng)
        return self._result(calls), cause

    def _result(self, shared_calls: int | None) -> Result:
        """`shared_calls` is given where every call observed all the runs."""
        if self.shape:
            calls = np.minimum(self.iterations + 1, self.steps)
            trace = _trim(self.trace_x, self.trace_y, self.iterations, calls)
            if shared_calls is not None:
                calls[...] = shared_calls
            return Result(
                self.last, self.status, self.iterations, calls, _explain, trace, self.root
            )
        steps = int(self.iterations)
        calls = min(steps + 1, self.steps)
        trace = _trim(self.trace_x, self.trace_y, steps, calls)
        root = None if self.root is None else float(self.root)
        return Result(float(self.last), STATUSES[self.status], steps, calls, _explain, trace, root)


def robbins_monro(
    g: Any,
    x0: ArrayLike,
    *,
    schedule: schedules.Schedule = DEFAULT_SCHEDULE,
    max_iter: int | None = None,
    ftol: float | None = None,
    average: bool = False,
    bounds: Any = None,
    args: tuple[Any, ...] = (),
    rng: Any = None,
    trace: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
    throw: bool = True,
) -> Result:
    """Find where an increasing, noisy g is zero on average, by `x <- x - a_k * g(x)`.

    Args:
        g: Called as `g(x, *args)`, once a step, and with `rng=` if it has such a parameter.
            A Python callable, a builtin from `rmcore.targets` or a compiled function.
        x0: The start. Given an array, a Python g gets the whole of it at each step, while builtin
            and compiled targets run element by element.
        schedule: The steps a_k: one of `rmcore.schedules`, a callable of k or an array.
        max_iter: How many steps. By default the length of `Samples` or of an array of steps,
            else 1,000.
        ftol: Stop where `|g| < ftol`. Only for a g without noise.
        average: Report the mean of the iterates after the first tenth (Polyak-Ruppert).
        bounds: `(low, high)`, to which each iterate is clipped. None leaves a side open.
        args: Further arguments for g.
        rng: A seed or a NumPy Generator.
        trace: Keep every iterate and observation.
        threads: The most threads to use. By default every core for a builtin target, and one for
            a compiled target. A Python target always runs on the caller's.
        progress: Show a bar. By default one appears in a terminal or notebook on a long run.
        throw: Raise on failure, rather than return a Result whose root is NaN.

    Raises:
        ConvergenceError: A run diverged, stalled, missed `ftol` or met a non-finite value.
    """
    start = _arguments.finite_values(x0, "x0")
    low, high = _arguments.parse_bounds(bounds)
    args = _arguments.extra_args(args)
    sizes = schedules._describe(schedule)
    steps = _steps(max_iter, g, sizes)
    tolerance = 0.0 if ftol is None else _arguments.positive(ftol, "ftol")
    is_plain = type(g) is FunctionType and type(start) is type(low) is type(high) is float
    is_builtin = not is_plain and isinstance(g, _BUILTIN)
    shape = () if is_plain else _shape(g, start, low, high)
    most_threads = _arguments.thread_count(threads, 0 if is_builtin else 1)
    if bounds is not None:
        _arguments.check_within(start, low, high)
    if is_builtin and args:
        raise TypeError("args must be empty for a builtin target")
    if is_builtin and g._noisy and ftol is not None:
        raise ValueError("ftol is for targets without noise; one lucky observation would meet it")

    generator = _generator_for(g, args, rng)
    compiled = None
    if not (is_plain or is_builtin):
        compiled = compiled_target(g, "g", args, rng=generator)
        if compiled is None:
            _arguments.check_callable(g, "g")
        elif generator:
            most_threads = 1  # one Generator cannot serve several

    runs = math.prod(shape)
    trace_x = trace_y = None
    if trace:
        _arguments.check_trace_size((2 * steps + 1) * runs)
        trace_x, trace_y = np.empty((steps + 1, *shape)), np.empty((steps, *shape))

    with Progress(progress, "robbins_monro", "steps") as bar:

        def report(done: int) -> None:
            bar.update(done, steps * runs)

        if shape or is_builtin or compiled:
            start, low, high = (_arguments.column(values, shape) for values in (start, low, high))
            job = Job(
                shape, start, low, high, bounds is not None, sizes, steps, tolerance,
                bool(average), most_threads, report, trace_x, trace_y,
            )  # fmt: skip
            result, cause = job.run(compiled or g, args, generator)
        else:
            root, last, status, iterations, calls, cause = _core.run_one(
                g, args, generator, start, sizes, steps, tolerance, bool(average),
                low, high, trace_x, trace_y, report,
            )  # fmt: skip
            path = _trim(trace_x, trace_y, iterations, calls)
            result = Result(last, STATUSES[status], iterations, calls, _explain, path, root)
        bar.finish()
    if throw:
        raise_on_failure(result, cause)
    del cause  # its traceback leads back to this frame, which would keep the result alive
    return result


def _generator_for(g: Any, args: tuple[Any, ...], rng: Any) -> "np.random.Generator | None":
    """Return the Generator that g draws on, if it needs one: making one takes 100 steps' time."""
    needed = g._noisy if isinstance(g, _Formula) else _arguments.takes_rng(g, 1 + len(args))
    if not needed and (rng is None or type(rng) is int):
        return None
    generator = _arguments.generator(rng)
    return generator if needed else None


def _steps(max_iter: int | None, g: object, sizes: schedules._Description) -> int:
    samples = len(g) if isinstance(g, Samples) else None
    listed = len(sizes) if isinstance(sizes, np.ndarray) else None
    if max_iter is None:
        steps = samples or listed or DEFAULT_STEPS
    else:
        steps = _arguments.count(max_iter, "max_iter")
    if samples and samples < steps:
        raise ValueError(f"Samples has only {samples:,} samples, and max_iter is {steps:,}")
    if listed and listed < steps:
        raise ValueError(f"schedule has only {listed:,} steps, and max_iter is {steps:,}")
    return steps


def _shape(g: object, start: Column, low: Column, high: Column) -> Shape:
    named = {"x0": start, "the low bounds": low, "the high bounds": high}
    if isinstance(g, _Formula):
        named |= g._columns
    elif isinstance(g, Samples):
        named["each sample"] = g.data[0, ...]
    return _arguments.common_shape(named)


def _trim(x: FloatArray | None, y: FloatArray | None, iterations: Any, calls: Any) -> Trace | None:
    """Cut a trace to its longest run, and blank what lies past the end of each shorter one."""
    if x is None or y is None:
        return None

    def cut(rows: FloatArray, lengths: Any) -> FloatArray:
        longest = np.max(lengths, initial=0)
        rows = rows if longest == len(rows) else rows[:longest].copy()
        if np.min(lengths, initial=longest) < longest:
            rows[np.greater_equal.outer(np.arange(longest), lengths)] = np.nan
        return rows

    return Trace(cut(x, iterations + 1), cut(y, calls))
