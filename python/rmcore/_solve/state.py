"""Everything that a Solver knows, and the rules for keeping it whole when a run is cut short."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rmcore._arguments import FloatArray
from rmcore._core import solve as core
from rmcore._solve.noise import Noise, Streams, draw_key
from rmcore._solve.problem import Goal, Problem


class NotANumber(NamedTuple):
    """Where the target gave NaN, and the error, if any, that read as one."""

    x: list[float]
    cause: BaseException | None


class Batch(NamedTuple):
    """Points out with an executor, from evaluation `first` on. `y` is NaN until they return.

    The engine must have them in order, so those that return early wait here.
    """

    first: int
    x: FloatArray
    y: FloatArray

    def finished(self) -> NDArray[np.bool_]:
        missing = np.isnan(self.y)
        return np.logical_not(missing if missing.ndim == 1 else missing.any(axis=1))

    def after(self, evaluations: int) -> "Batch":
        told = evaluations - self.first
        return Batch(evaluations, self.x[told:], self.y[told:])


def engine_type(unknowns: int) -> type[core.ScalarEngine] | type[core.SystemEngine]:
    return core.ScalarEngine if unknowns == 1 else core.SystemEngine


@dataclass
class State:
    problem: Problem
    engine: core.ScalarEngine | core.SystemEngine
    noise: Noise
    batch: Batch | None = None
    failed_at: int | None = None  # the evaluation that raised last
    args: tuple[Any, ...] | None = None  # of the latest run in this process
    known_digest: str | None = None  # of the args
    overflow: BaseException | None = None  # the latest that was read as an infinity

    @classmethod
    def new(cls, problem: Problem, goal: Goal, rng: object, trace: bool) -> Self:
        engine = engine_type(len(problem.start)).create(*problem, goal, trace)
        return cls(problem, engine, Noise(Streams(draw_key(rng)), seeded=rng is not None))

    @property
    def goal(self) -> Goal:
        return Goal(*self.engine.goal())

    @property
    def function_calls(self) -> int:
        batch, told = self.batch, self.engine.evaluations()
        return told if batch is None else told + int(batch.after(told).finished().sum())

    @property
    def args_digest(self) -> str | None:
        """None until the first run. It is made on demand, since large args take time."""
        if self.known_digest is None and self.args is not None:
            self.known_digest = _digest(self.args)
        return self.known_digest

    def use_args(self, args: tuple[Any, ...]) -> None:
        if self.args is not None and list(map(id, args)) == list(map(id, self.args)):
            return
        if self.function_calls == 0:
            self.known_digest = None
        elif self.args_digest is not None and self.args_digest != _digest(args):
            raise ValueError(
                "args differ from those of this Solver's earlier run, so the observations would "
                "mix two problems; pass the same args, or make a new Solver"
            )
        self.args = args

    def use_seed(self, rng: object) -> None:
        """The seed that is already in use goes on where it was, and never repeats its noise."""
        if (key := draw_key(rng)) == self.noise.seed:
            return
        if self.function_calls:
            self.renew_noise()
        self.noise = Noise(Streams(key, self.noise.streams.attempt), seeded=True)
        self.engine.set_position(None)

    def as_infinity(self, nan: NotANumber) -> float | None:
        """Return the next observation, if it overflowed where the search can tell its sign."""
        if not isinstance(nan.cause, OverflowError) or not isinstance(
            self.engine, core.ScalarEngine
        ):
            return None
        if not (sign := self.engine.overflow_sign(nan.x[0])):
            return None
        self.overflow = nan.cause
        return sign * np.inf

    def note_error(self, evaluation: int) -> None:
        """An evaluation that raised is retried with the same random numbers, so that a passing
        fault leaves the answer as it was. One that raises twice must not block the run."""
        if evaluation == self.failed_at:
            self.renew_noise()
        else:
            self.failed_at = evaluation

    def renew_noise(self) -> None:
        """Move to streams that no evaluation has used, and record what was waiting its turn."""
        key, attempt = self.noise.streams
        self.noise = Noise(Streams(key, attempt + 1), self.noise.seeded)
        self.engine.set_position(None)
        self.failed_at = None
        if self.batch is not None:
            waiting, self.batch = self.batch.after(self.engine.evaluations()), None
            finished = waiting.finished()
            core.record(self.engine, waiting.x[finished], waiting.y[finished], False)


def _digest(args: tuple[Any, ...]) -> str:
    from rmcore._solve.digest import digest

    return digest(args)
