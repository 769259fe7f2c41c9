"""The textbook Robbins-Monro loop: arguments in, a Result out."""

import math
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments, _batch, schedules
from rmcore._arguments import FloatArray
from rmcore._batch import Outcome, Problems
from rmcore._compiled import Compiled, compiled_target, is_numba, is_pointer
from rmcore._core import robbins_monro as _core
from rmcore._progress import Progress
from rmcore._result import STATUSES, PerProblem, Result, Status, Trace, raise_on_failure
from rmcore.targets import _BUILTIN, Samples, _Formula

# The schedule, steps, ftol, average, what makes a progress bar, threads, and room for a trace.
Plan: TypeAlias = tuple[
    schedules._Description, int, float, bool, Callable[[int], object], int,
    FloatArray | None, FloatArray | None,
]  # fmt: skip
# The mean of g in the second half and its standard error, for the run where it is largest.
LateMean: TypeAlias = tuple[float, float, int | None]
# With those, how often g was called on a whole array, and its latest error that read as NaN.
Report: TypeAlias = tuple[Outcome, LateMean, int, Exception | None]

DEFAULT_STEPS = 1000
MAX_ELEMENTS = 2**26  # of an array for a Python target: at 128 bytes each, 8 GiB

_MESSAGES = {
    Status.CONVERGED: "Converged: |g| is below ftol after {steps:,} steps.",
    Status.COMPLETED: (
        "Took all {steps:,} steps. {late}The estimate has no error bar; solve gives one."
    ),
    Status.MAX_ITERATIONS: (
        "|g| was still not below ftol after {steps:,} steps, at x = {x:.8g}. "
        "Raise max_iter or the schedule's gain, or leave ftol out if g is noisy."
    ),
    Status.DIVERGED: (
        "Diverged: the observations grew or kept swinging, and x is {x:.8g} after {steps:,} steps. "
        "g may be decreasing (then negate it), or too steep for the steps (then give bounds, or a "
        "smaller gain or an offset in the schedule). solve needs none of these."
    ),
    Status.STALLED: (
        "Stalled at x = {x:.8g}: after {steps:,} steps the observations are still clearly off "
        "zero. The steps may be too small for the slope (then raise the schedule's gain), g may be "
        "decreasing (then negate it), or there may be no root within the bounds. "
        "solve needs no tuning, and RobbinsMonro follows a root that moves."
    ),
    Status.NON_FINITE: (
        "g gave NaN or another non-finite value at step {next_step:,}, x = {x!r}. "
        "If x left g's domain, give bounds or take smaller steps."
    ),
}


def _explain(late_mean: LateMean, status: Status, x: Any, steps: int) -> str:
    mean, error, run = late_mean
    late = f"Over the last half, the mean of g was {mean:.3g} ± {error:.2g} (one standard error)"
    if run is not None and np.ndim(x):
        late += (
            f" at index {list(map(int, np.unravel_index(run, x.shape)))}, the farthest from zero"
        )
    late = "" if math.isnan(mean) else f"{late}. "
    return _MESSAGES[status].format(x=x, steps=steps, next_step=steps + 1, late=late)


def _progress_bar(total: int, show: bool | None = None) -> Generator[None, int | None, None]:
    """Show each count of steps that it is sent. None says that the work is done."""
    with Progress(show, "robbins_monro", "steps") as bar:
        while (done := (yield)) is not None:
            bar.update(done, total)
        bar.finish()
    yield


_NO_ARGS = ()
_PLAIN = Result, STATUSES, _explain, _progress_bar  # what `run_plain` needs of this module


def robbins_monro(
    g: Any,
    x0: ArrayLike,
    *,
    schedule: schedules.Schedule = schedules._DEFAULT,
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
        threads: The most threads to use. By default one for a compiled target, and otherwise every
            core on a large job. A Python target itself always runs on the caller's.
        progress: Show a bar. By default one appears in a terminal or notebook on a long run.
        throw: Raise on failure, rather than return a Result whose root is NaN.

    Returns:
        A `Result`. The message of a completed run gives the late mean of g, with its error.

    Raises:
        ConvergenceError: A run diverged, stalled, missed `ftol` or met a non-finite value.
    """
    if (
        bounds is rng is threads is progress is None
        and args is _NO_ARGS
        and trace is False
        and type(schedule) in schedules._BUILTIN
    ):
        law = schedule._law  # type: ignore[union-attr]
        steps = DEFAULT_STEPS if max_iter is None else max_iter
        plain = _core.run_plain(g, x0, law, steps, ftol, average, _PLAIN)
        if type(plain) is Result:
            return plain
        if isinstance(plain, tuple):
            result, cause = plain
            if throw:
                raise_on_failure(result, cause)
            del plain, cause  # as below
            return result

    is_builtin = isinstance(g, _BUILTIN)
    start = _batch.starts(x0, bounds, g._labelled if is_builtin else None)
    _arguments.extra_args(args)
    sizes = schedules._describe(schedule)
    steps = _steps(max_iter, g, sizes)
    tolerance = 0.0 if ftol is None else _arguments.positive(ftol, "ftol")
    threads = 0 if threads is None else _arguments.thread_count(threads, 0)
    generator = _generator_for(g, args, rng)
    if is_builtin:
        if args:
            raise TypeError("args must be empty for a builtin target")
        if g._noisy and ftol is not None:
            raise ValueError("ftol is for a g without noise; one lucky observation would meet it")
        problems = _batch.problems(start, bounds, g._columns, g.shape)
    else:
        if getattr(start, "size", 1) > MAX_ELEMENTS and not (is_numba(g) or is_pointer(g)):
            raise ValueError(
                f"x0 has {np.size(start):,} elements, and the limit for a Python g is "
                f"{MAX_ELEMENTS:,}; split it, or use a builtin or compiled target"
            )
        problems = _batch.problems(start, bounds, {}, ())
    shape = problems[0]
    runs = math.prod(shape)
    if not is_builtin:
        if compiled := compiled_target(
            g, "g", args, many=bool(shape), rng=generator, threads=threads
        ):
            g = compiled
            threads = 1 if generator else threads or 1  # one Generator cannot serve several
        else:
            _arguments.check_callable(g, "g")

    trace_x = trace_y = None
    if trace:
        _arguments.check_trace_size((2 * steps + 1) * runs)
        # As one block, which the C library keeps for the next call where it would give up two.
        rows = np.empty((2 * steps + 1, *shape))
        trace_x, trace_y = rows[: steps + 1], rows[steps + 1 :]

    if progress is not None:
        Progress(progress, "", "")  # refuses a bad value before the run
    bar = partial(_progress_bar, show=progress)
    plan = sizes, steps, tolerance, bool(average), bar, threads, trace_x, trace_y
    outcome, late_mean, shared_calls, cause = _run(problems, plan, g, args, generator)

    _, _, iterations, highest, _ = outcome
    # A run that stops early has made one more observation than steps.
    took_all = highest == _batch.NO_FAILURE and not tolerance
    calls = iterations if took_all else _at_most(iterations + 1, steps)
    path = _trim(trace_x, trace_y, iterations, calls) if trace else None
    if shared_calls and not took_all:
        calls[...] = shared_calls
    result = _batch.result(outcome, calls, partial(_explain, late_mean), path)
    if throw and highest > _batch.NO_FAILURE:
        raise_on_failure(result, cause)
    del cause  # its traceback leads back to this frame, which would keep the result alive
    return result


def _run(problems: Problems, plan: Plan, g: Any, args: tuple[Any, ...], rng: Any) -> Report:
    if isinstance(g, _Formula):
        seed = int(rng.integers(2**63)) if rng else 0
        return _core.run_builtin(problems, plan, g._describe(problems[0]), seed)
    if isinstance(g, Samples):
        return _core.run_samples(problems, plan, g._rows(plan[1], problems[0]))
    if isinstance(g, Compiled):
        return *_core.run_compiled(problems, plan, g)[:3], g.cause
    return _core.run_python(problems, plan, g, args, rng)


def _at_most(counts: PerProblem, most: int) -> PerProblem:
    return min(counts, most) if type(counts) is int else np.minimum(counts, most)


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


def _trim(x: Any, y: Any, iterations: PerProblem, calls: PerProblem) -> Trace:
    """Cut a trace to its longest run, and blank what lies past the end of each shorter one."""

    def cut(rows: FloatArray, lengths: Any) -> FloatArray:
        longest = np.max(lengths, initial=0)
        rows = rows if longest == len(rows) else rows[:longest].copy()
        if np.min(lengths, initial=longest) < longest:
            rows[np.greater_equal.outer(np.arange(longest), lengths)] = np.nan
        return rows

    return Trace(cut(x, iterations + 1), cut(y, calls))
