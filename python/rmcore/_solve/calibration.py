"""The function `calibrate`, which is `run` on a Solver whose goal is the best fit."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from rmcore._solve.problem import Goal, parse_fit, parse_goal
from rmcore._solve.result import CalibrationResult
from rmcore._solve.solver import FilePath, NanPolicy, Solver, Values

if TYPE_CHECKING:
    from concurrent.futures import Executor


def calibrate(
    simulate: Callable[..., Any],
    x0: Values | None,
    observed: Values,
    *,
    observed_cov: Values | None = None,
    bounds: Any = None,
    atol: Values | None = None,
    rtol: float | None = None,
    max_evals: float | None = None,
    max_time: float | None = None,
    confidence: float = 0.95,
    nan_policy: NanPolicy = "raise",
    args: tuple[Any, ...] = (),
    rng: Any = None,
    vectorized: bool = False,
    executor: "Executor | None" = None,
    checkpoint: "FilePath | None" = None,
    progress: bool | None = None,
    trace: bool = False,
    throw: bool = True,
) -> CalibrationResult:
    """Fit a simulator's parameters to data, by the method of simulated moments.

    The estimate minimises the distance between `observed` and the mean of the simulated statistics,
    weighted by the inverse of their covariance, which is learned from the runs. If the model cannot
    match the data, the estimate comes with a `RuntimeWarning` that names the worst statistics.

    Args:
        simulate: Called as `simulate(x, *args)` to make one data set like the real one, and return
            its statistics in the form of `observed`. It takes `rng` or `seed` as in `solve`.
        x0: A start for up to 50 unknowns, as a number, a vector, a dict or a Series. It may be
            None if all bounds are finite.
        observed: The statistics of the real data, as a vector, a dict or a Series: at least as
            many as there are unknowns, and at most 500.
        observed_cov: Their covariance matrix, or their variances. By default they are taken to be
            as noisy as one run.
        bounds: As in `solve`. The estimate may lie on one.
        atol: Stop once every interval's half-width is at most this. No number of runs narrows an
            interval beyond what the data allow.
        rtol: The same, as a share of `|x|`.
        max_evals: The most runs. With no tolerance, a calibration ends sooner if the simulation's
            error is down to about a tenth of the data's.
        max_time: As in `solve`.
        confidence: The intervals' level.
        nan_policy: As in `solve`.
        args: More arguments for `simulate`.
        rng: As in `solve`.
        vectorized: Call `simulate` with n points along axis 0, for n independent data sets.
        executor: As in `solve`.
        checkpoint: As in `solve`.
        progress: As in `solve`.
        trace: Keep every run, as `plot.paths` needs.
        throw: If False, return a failed result instead of raising.

    Raises:
        ConvergenceError: There is no estimate. The message gives the cause and a remedy, and the
            error's `solver` can go on.
    """
    problem = parse_fit(x0, observed, observed_cov, bounds)
    goal = parse_goal(Goal(), problem.unknowns, atol, rtol, max_evals, confidence)
    solver = Solver.__new__(Solver)
    solver._start(problem, goal, rng, trace)
    result = solver.run(
        simulate, max_time=max_time, nan_policy=nan_policy, args=args, vectorized=vectorized,
        executor=executor, checkpoint=checkpoint, progress=progress, throw=throw,
    )  # fmt: skip
    return cast(CalibrationResult, result)


calibrate.__module__ = "rmcore"
