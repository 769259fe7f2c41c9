"""solve with the loop in the caller's hands."""

import contextlib
import math
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from numpy.typing import ArrayLike

from rmcore import _arguments
from rmcore._compiled import is_pointer
from rmcore._core import solve as core
from rmcore._progress import Progress
from rmcore._result import ConvergenceError, Status
from rmcore._solve import messages, telling
from rmcore._solve.problem import Goal, Problem, flag, omits, parse_goal, parse_problem
from rmcore._solve.report import Report
from rmcore._solve.result import SolveResult, conclude
from rmcore._solve.run import run
from rmcore._solve.simulator import Simulator
from rmcore._solve.state import State

if TYPE_CHECKING:
    from concurrent.futures import Executor

FilePath: TypeAlias = "str | os.PathLike[str]"
Values: TypeAlias = ArrayLike | Mapping[Any, Any]
NanPolicy: TypeAlias = Literal["raise", "omit"]

MOST_ASKED = 2**27  # numbers in one call of `ask`: a gibibyte
_TRANSIENT = ("_running", "_open_engine", "_switching")


class Solver(core.AskAndTell):
    """The state of one `solve`, for a caller who owns the loop or wants to go on later.

    `ask` for points, evaluate them anywhere and `tell` the observations until `done`, or have
    `run` do so. The arguments are those of `solve`; `max_time` counts from when the Solver is made
    or loaded, and anew for each `run`. A Solver pickles, and threads may share one.
    """

    __module__ = "rmcore"

    def __init__(
        self,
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
        rng: Any = None,
        trace: bool = False,
    ) -> None:
        problem = parse_problem(x0, target, bounds, integer)
        goal = parse_goal(Goal(), problem.unknowns, atol, rtol, max_evals, confidence)
        self._start(problem, goal, rng, trace)
        self._configure(max_time, stderr, nan_policy)

    def _start(self, problem: Problem, goal: Goal, rng: object, trace: object) -> None:
        self._adopt(State.new(problem, goal, rng, flag(trace, "trace")))
        self._check_trace_size(goal)

    def _adopt(self, state: State) -> None:
        self._state = state
        self._running = False
        self._open_engine: core.Engine | None = None  # for the quick paths of the base class
        self._switching = threading.Lock()  # between those two

    def _configure(self, max_time: object, stderr: object, nan_policy: object) -> None:
        state = self._state
        if max_time is not None:
            state.max_time = (
                math.inf if max_time == math.inf else _arguments.positive(max_time, "max_time")
            )
        if stderr is not None:
            state.reported = flag(stderr, "stderr")
        if nan_policy is not None:
            state.omit = omits(nan_policy)

    def _done(self) -> bool:
        return self._state.engine.done() if self._running else self._state.done()

    def _ask(self, n: int | None = None) -> Any:
        state = self._idle_state("ask")
        unknowns = state.problem.unknowns
        x = state.engine.ask(
            None if n is None else _arguments.count(n, "n", MOST_ASKED // unknowns.size)
        )
        return unknowns.giver(n is not None)(x) if unknowns.named else x

    def _tell(self, x: Values, y: Values, stderr: ArrayLike | None = None) -> None:
        state = self._idle_state("tell")
        if state.batch is not None:
            state.renew_noise()
        telling.tell(state, x, y, stderr)

    def _idle_state(self, method: str) -> State:
        state = self._state
        if self._open_engine is None:
            with self._switching:
                if self._running:
                    raise _busy(method)
                timeless = state.max_time == math.inf
                if state.batch is None and timeless and not state.problem.unknowns.named:
                    self._open_engine = state.engine
        return state

    def result(self, *, throw: bool = False) -> SolveResult:
        """Return what is known now. Until `done` its status is `RUNNING`.

        With `throw=True`, a Solver that is done and has no root raises `ConvergenceError`.
        """
        self._done()
        result: SolveResult = conclude(self._state, Report.of(self._state.engine))
        if throw and result.status is not Status.RUNNING:
            self._raise_on_failure(result, None)
        return result

    def run(
        self,
        g: Callable[..., Any],
        *,
        atol: Values | None = None,
        rtol: float | None = None,
        max_evals: float | None = None,
        max_time: float | None = None,
        confidence: float | None = None,
        stderr: bool | None = None,
        nan_policy: NanPolicy | None = None,
        args: tuple[Any, ...] | None = None,
        rng: Any = None,
        vectorized: bool = False,
        executor: "Executor | None" = None,
        checkpoint: "FilePath | None" = None,
        progress: bool | None = None,
        throw: bool = True,
    ) -> SolveResult:
        """Evaluate g until done, going on from what is known. The arguments are `solve`'s.

        Those from `atol` to `rng` stay as they were unless given; either tolerance replaces both.
        `max_evals` counts the earlier evaluations too. After an error, a NaN or Ctrl-C the Solver
        has every finished evaluation, and `run` may be called again.
        """
        if not is_pointer(g):
            _arguments.check_callable(g, self._state.problem.function_name)
        vectorized, throw = flag(vectorized, "vectorized"), flag(throw, "throw")
        with self._switching:
            if self._running:
                raise _busy("run")
            self._running, self._open_engine = True, None
        with contextlib.ExitStack() as stack:
            stack.callback(setattr, self, "_running", False)
            state, problem = self._state, self._state.problem
            args = (state.args or ()) if args is None else _arguments.extra_args(args)
            goal = parse_goal(state.goal, problem.unknowns, atol, rtol, max_evals, confidence)
            self._check_trace_size(goal)
            self._configure(max_time, stderr, nan_policy)
            simulator = Simulator(g, args, problem, vectorized, state.reported)
            bar = Progress(progress, "calibrate" if problem.fit else "solve", "evaluations")
            if executor is not None:
                from rmcore._solve.pool import check_executor

                check_executor(executor, simulator)
            state.use_args(args)
            state.engine.set_goal(goal)
            state.g, state.g_digests, state.started = g, [], time.monotonic()
            if rng is not None:
                state.use_seed(rng)
            file = None
            if checkpoint is not None:
                from rmcore._solve import files
                from rmcore._solve.checkpoint import Checkpoint

                path = files.locate(checkpoint, "checkpoint")
                stack.enter_context(files.held(path))
                file = Checkpoint(path)
                self._state = state = file.resume(state, simulator, executor)
            with bar:
                nan, unsaved = run(state, simulator, executor, file, bar)
            report = Report.of(state.engine)
            result: SolveResult = conclude(state, report, nan)
        if unsaved:
            _warn(f"The result is whole, but its last save failed: {unsaved}")
        if result.status in (Status.TOLERANCE_NOT_MET, Status.UNCONFIRMED) or (
            not nan and messages.misfit(report, state)
        ):
            _warn(result.message)
        if throw:
            self._raise_on_failure(result, nan.cause if nan else state.overflow)
        return result

    def save(self, path: FilePath) -> None:
        """Write a checkpoint. At every moment the file is either the old one or the new."""
        from rmcore._solve import encoding, files, identity

        state = self._state
        if state.g is not None and not state.g_digests:
            state.g_digests = [identity.g_digest(state)]
        files.write(files.locate(path, "path"), encoding.encode(state))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Return the Solver in a checkpoint. Raise ValueError if it is damaged or too new."""
        from rmcore._solve import checkpoint, files

        solver = cls.__new__(cls)
        solver._adopt(checkpoint.read(files.locate(path, "path")))
        return solver

    def __getstate__(self) -> dict[str, Any]:
        from rmcore._solve.encoding import encode

        others = {k: v for k, v in vars(self).items() if k not in _TRANSIENT}
        problem = self._state.problem  # JSON keeps only the text of a name such as a date
        return others | {
            "_state": encode(self._state),
            "_names": (problem.unknowns, problem.equations),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        from rmcore._solve.encoding import decode

        state = decode(saved["_state"], "this pickled Solver")
        vars(self).update(saved)
        if names := vars(self).pop("_names", None):
            state.problem = state.problem._replace(unknowns=names[0], equations=names[1])
        self._adopt(state)

    def __repr__(self) -> str:
        state = self._state
        report = Report.of(state.engine)
        spent = f"{state.function_calls:,} of {state.engine.budget():,} evaluations"
        standing = report.standing(state.problem.unknowns)
        return f"<{type(self).__name__}: {report.status.name.lower()}, {spent}, {standing}>"

    def _raise_on_failure(self, result: SolveResult, cause: BaseException | None) -> None:
        if result._failed():
            raise _error(result, self) from cause

    def _check_trace_size(self, goal: Goal) -> None:
        if self._state.engine.tracing():
            problem = self._state.problem
            _arguments.check_trace_size(goal.max_evals * (len(problem.start) + len(problem.target)))


def _error(result: SolveResult, solver: Solver) -> ConvergenceError:
    error = ConvergenceError(result)
    error.solver = solver
    return error


def _busy(method: str) -> RuntimeError:
    return RuntimeError(f"{method} cannot be called while this Solver's run is in progress")


def _warn(message: str) -> None:
    """Point at the caller of `run`, or of the function that called it for them."""
    through_function = sys._getframe(2).f_globals.get("__package__") == __package__
    warnings.warn(message, RuntimeWarning, stacklevel=4 if through_function else 3)
