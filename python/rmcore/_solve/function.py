"""The function `solve`, which is `run` on a new Solver."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from rmcore._solve.result import SolveResult
from rmcore._solve.solver import FilePath, Solver

if TYPE_CHECKING:
    from concurrent.futures import Executor


def solve(
    g: Callable[..., Any],
    x0: ArrayLike | None = None,
    *,
    target: ArrayLike = 0,
    bounds: Any = None,
    integer: bool = False,
    atol: ArrayLike | None = None,
    rtol: float | None = None,
    max_evals: float | None = None,
    confidence: float = 0.95,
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
            direction. If it has a parameter named `rng`, it gets a NumPy Generator there.
        x0: A start, which may be far off; not needed between two finite bounds. A vector of up
            to 50 makes one system, where g returns as many values as there are unknowns.
        target: The mean wanted.
        bounds: `(low, high)`, with None for an open side. g is called only strictly inside them,
            or on them too with `integer`.
        integer: Call g with integers. `root` stays real, and `integer_root` is its ceiling.
        atol: Stop once the interval's half-width is at most this.
        rtol: The same, as a share of `|root|`. Meeting either tolerance is enough.
        max_evals: The budget: by default 10,000, or 1,000,000 with a tolerance. If it ends short
            of the tolerance, the root and interval come with `converged=False` and a warning.
        confidence: The interval's level.
        args: More arguments for g.
        rng: A seed, or anything else that `numpy.random.default_rng` takes.
        vectorized: Call g with n points along axis 0, for n independent observations.
        executor: A `concurrent.futures.Executor` to evaluate on. g must take `rng` and keep no
            state. The answer does not depend on the number of workers.
        checkpoint: A file to save to about once a second, and to go on from if it exists.
        progress: Whether to show a bar. By default, only in a terminal or notebook, with tqdm
            installed, once the run has taken two seconds.
        trace: Keep every observation, as the plots need.
        throw: If False, return a failed result instead of raising.

    Raises:
        ConvergenceError: No root was found. The message gives the cause and a remedy.
    """
    solver = Solver(
        x0, target=target, bounds=bounds, integer=integer, atol=atol, rtol=rtol,
        max_evals=max_evals, confidence=confidence, rng=rng, trace=trace,
    )  # fmt: skip
    return solver.run(
        g, args=args, vectorized=vectorized, executor=executor, checkpoint=checkpoint,
        progress=progress, throw=throw,
    )  # fmt: skip


solve.__module__ = "rmcore"
