"""The function `solve`, which is `run` on a new Solver."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rmcore._solve.result import SolveResult
from rmcore._solve.solver import FilePath, NanPolicy, Solver, Values

if TYPE_CHECKING:
    from concurrent.futures import Executor


def solve(
    g: Callable[..., Any],
    x0: Values | None = None,
    *,
    target: Values = 0,
    bounds: Any = None,
    integer: bool = False,
    atol: Values | None = None,
    rtol: float | None = None,
    max_evals: float | None = None,
    max_time: float | None = None,
    confidence: float = 0.95,
    stderr: bool = False,
    nan_policy: NanPolicy = "raise",
    args: tuple[Any, ...] = (),
    rng: Any = None,
    vectorized: bool = False,
    executor: "Executor | None" = None,
    checkpoint: "FilePath | None" = None,
    progress: bool | None = None,
    trace: bool = False,
    throw: bool = True,
) -> SolveResult:
    """Find the x where the mean of a noisy `g(x)` equals `target`, with a confidence interval.

    Args:
        g: Called as `g(x, *args)` for one observation. Its mean must be monotone, in either
            direction. A parameter named `rng` gets a NumPy Generator, and one named `seed` a new
            int from 1 to 2**31 - 1 for each call, unless `args` or a `partial` fills it.
        x0: A start, which may be far off; not needed between two finite bounds. A vector of up
            to 50 makes one system, where g returns as many values as there are unknowns. With a
            dict or a pandas Series, g gets the same kind, and so does the result.
        target: The mean wanted. A dict or a Series is matched by name to what g returns.
        bounds: `(low, high)`, with None for an open side, or a dict of such pairs by name. g is
            called only strictly inside them, or on them too with `integer`.
        integer: Call g with integers. `root` stays real, and `integer_root` is its ceiling.
        atol: Stop once the interval's half-width is at most this, which may be a dict. No run stops
            so before a tenth of its budget or 1,000 evaluations, unless g gives `stderr`.
        rtol: The same, as a share of `|root|`. Meeting either tolerance is enough.
        max_evals: The budget: by default 10,000, or 1,000,000 with a tolerance. Give it when runs
            are dear. If it ends short of the tolerance, or before the root is sure, the estimate
            and interval come with `converged=False` and a warning.
        max_time: Seconds after which the run ends as its budget would. Calls in progress finish.
        confidence: The interval's level.
        stderr: Whether g returns `(value, standard error)`, as Monte Carlo codes do; one unknown.
        nan_policy: "raise" stops at a NaN. "omit" goes on, and counts it in `failures` and against
            the budget; failures that depend on the outcome then bias the root.
        args: More arguments for g.
        rng: A seed, or anything else that `numpy.random.default_rng` takes.
        vectorized: Call g with n points along axis 0, for n independent observations.
        executor: A `concurrent.futures.Executor` to evaluate on. g must take `rng` or `seed`
            and keep no state. The answer does not depend on the number of workers.
        checkpoint: A file to save to about once a second, and to go on from if it exists.
        progress: Whether to show a bar. By default, only in a terminal or notebook, with tqdm
            installed, once the run has taken two seconds.
        trace: Keep every observation, as the plots need.
        throw: If False, return a failed result instead of raising.

    Raises:
        ConvergenceError: No root was found. The message gives the cause and a remedy, and the
            error's `solver` can go on from all that was observed.
    """
    solver = Solver(
        x0, target=target, bounds=bounds, integer=integer, atol=atol, rtol=rtol,
        max_evals=max_evals, max_time=max_time, confidence=confidence, stderr=stderr,
        nan_policy=nan_policy, rng=rng, trace=trace,
    )  # fmt: skip
    return solver.run(
        g, args=args, vectorized=vectorized, executor=executor, checkpoint=checkpoint,
        progress=progress, throw=throw,
    )  # fmt: skip


solve.__module__ = "rmcore"
