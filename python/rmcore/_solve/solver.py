"""solve with the loop in the caller's hands."""

import os
import sys
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments
from rmcore._callbacks import show
from rmcore._compiled import is_pointer
from rmcore._core import solve as core
from rmcore._progress import Progress
from rmcore._result import Status, raise_on_failure
from rmcore._solve.formatting import standing
from rmcore._solve.problem import Goal, Problem, flag, parse_goal, parse_problem
from rmcore._solve.result import SolveResult
from rmcore._solve.run import run
from rmcore._solve.state import State

if TYPE_CHECKING:
    from concurrent.futures import Executor

FilePath: TypeAlias = "str | os.PathLike[str]"

MOST_ASKED = 2**27  # numbers in one call of `ask`: a gibibyte
_TRANSIENT = ("_running", "_open_engine", "_switching")


class Solver(core.AskAndTell):
    """The state of one `solve`, for a caller who owns the loop or wants to go on later.

    `ask` for points, evaluate them anywhere and `tell` the observations until `done`, or have
    `run` do so. The arguments are those of `solve`. A Solver pickles, and threads may share one.
    """

    __module__ = "rmcore"

    def __init__(
        self,
        x0: ArrayLike | None = None,
        *,
        target: ArrayLike = 0,
        bounds: Any = None,
        integer: bool = False,
        atol: ArrayLike | None = None,
        rtol: float | None = None,
        max_evals: float | None = None,
        confidence: float = 0.95,
        rng: Any = None,
        trace: bool = False,
    ) -> None:
        problem = parse_problem(x0, target, bounds, integer)
        goal = parse_goal(Goal(), problem.shape, atol, rtol, max_evals, confidence)
        self._adopt(State.new(problem, goal, rng, flag(trace, "trace")))
        self._check_trace_size(goal)

    def _adopt(self, state: State) -> None:
        self._state = state
        self._running = False
        self._open_engine: core.Engine | None = None  # for the quick paths of the base class
        self._switching = threading.Lock()  # between those two

    def _done(self) -> bool:
        return self._state.engine.done()

    def _ask(self, n: int | None = None) -> Any:
        state = self._idle_state("ask")
        if n is None:
            return state.engine.ask_one()
        most = MOST_ASKED // len(state.problem.start)
        return state.engine.ask_many(_arguments.count(n, "n", most))

    def _tell(self, x: ArrayLike, y: ArrayLike) -> None:
        state = self._idle_state("tell")
        if state.batch is not None:
            state.renew_noise()
        _tell_arrays(state, x, y)

    def _idle_state(self, method: str) -> State:
        state = self._state
        if self._open_engine is None:
            with self._switching:
                if self._running:
                    raise _busy(method)
                if state.batch is None:
                    self._open_engine = state.engine
        return state

    def result(self, *, throw: bool = False) -> SolveResult:
        """Return what is known now. Until `done` its status is `RUNNING`.

        With `throw=True`, a Solver that is done and has no root raises `ConvergenceError`.
        """
        result = SolveResult(self._state)
        if throw and result.status is not Status.RUNNING:
            raise_on_failure(result, None)
        return result

    def run(
        self,
        g: Callable[..., Any],
        *,
        atol: ArrayLike | None = None,
        rtol: float | None = None,
        max_evals: float | None = None,
        confidence: float | None = None,
        args: tuple[Any, ...] | None = None,
        rng: Any = None,
        vectorized: bool = False,
        executor: "Executor | None" = None,
        checkpoint: "FilePath | None" = None,
        progress: bool | None = None,
        throw: bool = True,
    ) -> SolveResult:
        """Evaluate g until done, going on from what is known. The arguments are `solve`'s.

        The goal, `args` and `rng` stay as they were unless given; either tolerance replaces both.
        `max_evals` counts the earlier evaluations too. After an error, a NaN or Ctrl-C the Solver
        has every finished evaluation, and `run` may be called again.
        """
        if not is_pointer(g):
            _arguments.check_callable(g, "g")
        vectorized, throw = flag(vectorized, "vectorized"), flag(throw, "throw")
        with self._switching:
            if self._running:
                raise _busy("run")
            self._running, self._open_engine = True, None
        try:
            state = self._state
            args = (state.args or ()) if args is None else _arguments.extra_args(args)
            goal = parse_goal(state.goal, state.problem.shape, atol, rtol, max_evals, confidence)
            self._check_trace_size(goal)
            bar = Progress(progress, "solve", "evaluations")
            if executor is not None:
                from rmcore._solve.pool import check_executor

                check_executor(executor, g, args)
            state.use_args(args)
            state.engine.set_goal(goal)
            if rng is not None:
                state.use_seed(rng)
            file = None
            if checkpoint is not None:
                from rmcore._solve.checkpoint import Checkpoint

                file = Checkpoint(checkpoint)
                self._state = state = file.resume(state, args)
            with bar:
                nan = run(state, g, args, vectorized, executor, file, bar)
            result = SolveResult(state, nan)
        finally:
            self._running = False
        if result.status is Status.TOLERANCE_NOT_MET:
            from_solve = sys._getframe(1).f_globals.get("__package__") == __package__
            warnings.warn(result.message, RuntimeWarning, stacklevel=3 if from_solve else 2)
        if throw:
            raise_on_failure(result, nan.cause if nan else state.overflow)
        return result

    def save(self, path: FilePath) -> None:
        """Write a checkpoint. At every moment the file is either the old one or the new."""
        from rmcore._solve import checkpoint, encoding

        checkpoint.write(checkpoint.locate(path, "path"), encoding.encode(self._state))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Return the Solver in a checkpoint. Raise ValueError if it is damaged or too new."""
        from rmcore._solve import checkpoint

        solver = cls.__new__(cls)
        solver._adopt(checkpoint.read(checkpoint.locate(path, "path")))
        return solver

    def __getstate__(self) -> dict[str, Any]:
        from rmcore._solve.encoding import encode

        others = {k: v for k, v in vars(self).items() if k not in _TRANSIENT}
        return others | {"_state": encode(self._state)}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        from rmcore._solve.encoding import decode

        state = decode(saved["_state"], "this pickled Solver")
        vars(self).update(saved)
        self._adopt(state)

    def __repr__(self) -> str:
        result = SolveResult(self._state, traced=False)
        spent = f"{result.function_calls:,} of {self._state.engine.budget():,} evaluations"
        return f"<{type(self).__name__}: {result.status.name.lower()}, {spent}, {standing(result)}>"

    def _check_trace_size(self, goal: Goal) -> None:
        if self._state.engine.tracing():
            _arguments.check_trace_size(2 * goal.max_evals * len(self._state.problem.start))


def _busy(method: str) -> RuntimeError:
    return RuntimeError(f"{method} cannot be called while this Solver's run is in progress")


def _tell_arrays(state: State, x: object, y: object) -> None:
    shape = state.problem.shape
    points, values = _arguments.real_array(x, "x"), _arguments.real_array(y, "y")
    if points.shape != shape and points.shape[1:] != shape:
        many = str(("n", *shape)).replace("'", "")
        one = f"have shape {shape}" if shape else "be a number"
        raise ValueError(f"x must {one}, or have shape {many} for n points, not {points.shape}")
    if values.shape != points.shape:
        raise ValueError(
            f"y has shape {values.shape} and x has shape {points.shape}; each point needs one "
            "observation, with an equation for each unknown"
        )
    row = state.engine.tell_many(_arguments.contiguous(points), _arguments.contiguous(values))
    if row is not None:
        point, value = points.reshape(-1, *shape)[row], values.reshape(-1, *shape)[row]
        raise ValueError(f"{_refusal(state.problem, point, value)}; nothing was recorded")


def _refusal(problem: Problem, x: Any, y: Any) -> str:
    if not np.isfinite(x).all():
        return f"x must be finite, not {show(x)}"
    if np.any((x < problem.low) | (x > problem.high)):
        low, high = problem.as_given(problem.low), problem.as_given(problem.high)
        return f"x = {show(x)} is outside the bounds ({show(low)}, {show(high)})"
    if np.isnan(y).any():
        return f"y is NaN at x = {show(x)}"
    return f"x must be a whole number with integer=True, not {show(x)}"
