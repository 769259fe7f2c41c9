"""Everything that a Solver knows, and the rules for keeping it whole when a run is cut short."""

import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rmcore._arguments import FloatArray
from rmcore._core import solve as core
from rmcore._solve.noise import Noise, Position, Streams, draw_key
from rmcore._solve.problem import Goal, Problem

MOST_SAMPLES, LARGEST_SAMPLE = 8, 4096  # calls kept for replay, and numbers in one


class NotANumber(NamedTuple):
    """Where the target gave NaN, and the error, if any, that read as one."""

    x: list[float]
    cause: BaseException | None


class Batch(NamedTuple):
    """Points out with an executor, from evaluation `first` on.

    The engine must have them in order, so those that return early wait here. A row of `y` that is
    finished and holds a NaN is a failed run.
    """

    first: int
    x: FloatArray
    y: FloatArray
    finished: NDArray[np.bool_]

    def after(self, evaluations: int) -> "Batch":
        told = evaluations - self.first
        return Batch(evaluations, self.x[told:], self.y[told:], self.finished[told:])


class Sample(NamedTuple):
    """One call of g, with all that it takes to make it again."""

    first: int
    streams: Streams
    position: Position | None  # None for a call that had a stream of its own
    vectorized: bool
    x: FloatArray
    y: FloatArray


@dataclass
class State:
    problem: Problem
    engine: core.Engine
    noise: Noise
    omit: bool = False  # nan_policy
    reported: bool = False  # whether g returns a standard error too
    random: bool = False  # whether g is known to draw random numbers
    max_time: float = math.inf
    batch: Batch | None = None
    failed_at: int | None = None  # the evaluation that raised last
    known_digest: str | None = None  # of the args
    g_digests: list[str] = field(default_factory=list)  # as the latest run found it, and left it
    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=MOST_SAMPLES))
    # The rest is not saved.
    g: object = None  # of the latest run, as are the args
    args: tuple[Any, ...] | None = None
    overflow: BaseException | None = None  # the latest that was read as an infinity
    started: float = field(default_factory=time.monotonic)

    @classmethod
    def new(cls, problem: Problem, goal: Goal, rng: object, trace: bool) -> Self:
        engine = core.Engine.create(*problem[:7], goal, trace, bool(problem.unknowns.shape))
        return cls(problem, engine, Noise(Streams(draw_key(rng)), seeded=rng is not None))

    @property
    def goal(self) -> Goal:
        return Goal(*self.engine.goal())

    @property
    def time_left(self) -> float:
        return self.started + self.max_time - time.monotonic()

    def done(self) -> bool:
        if self.time_left <= 0 and self.batch is None and not self.engine.done():
            self.engine.expire()
        return self.engine.done()

    @property
    def function_calls(self) -> int:
        batch, told = self.batch, self.engine.evaluations()
        return told if batch is None else told + int(batch.after(told).finished.sum())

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

    def note_random(self) -> None:
        self.random = True
        self.engine.set_random(True)

    def keep(self, sample: Sample) -> None:
        if 0 < sample.y.size <= LARGEST_SAMPLE and not np.isnan(sample.y).all():
            if self.samples and self.samples[-1].y.shape[1:] != sample.y.shape[1:]:
                self.samples.clear()
            self.samples.append(sample._replace(x=sample.x.copy(), y=sample.y.copy()))

    def absorbs(self, nan: NotANumber) -> bool:
        """Tell the engine of an overflow whose sign it knows, or else of a run to be omitted."""
        if isinstance(nan.cause, OverflowError) and self.engine.tell_overflow(np.array(nan.x)):
            self.overflow = nan.cause
            return True
        if self.omit:
            self.engine.tell_failure()
        return self.omit

    def record(self, x: FloatArray, y: FloatArray, one_call: bool = False) -> None:
        """Tell the engine rows of a batch."""
        reported = y.size > len(y) * self.problem.equations.size
        if self.engine.tell(x, y, reported, one_call, True) is not None:
            raise ValueError("the batch holds a point that is outside the bounds")

    def note_error(self, evaluation: int) -> None:
        """An evaluation that raised is retried with the same random numbers, so that a passing
        fault leaves the answer as it was. One that raises twice must not block the run."""
        if evaluation == self.failed_at:
            self.renew_noise()
        else:
            self.failed_at = evaluation

    def renew_noise(self) -> None:
        """Move to streams that no evaluation has used, and record what was waiting its turn."""
        self.noise, self.failed_at = self.noise.renewed(), None
        if self.batch is not None:
            waiting, self.batch = self.batch.after(self.engine.evaluations()), None
            self.record(waiting.x[waiting.finished], waiting.y[waiting.finished])


def continuous(samples: Iterable[Sample]) -> bool:
    """Whether some value of g is not whole and differs at every call: chance cannot repeat it."""
    if not (values := [sample.y.reshape(len(sample.y), -1) for sample in samples]):
        return False
    rows = np.concatenate(values)
    rows = rows[np.isfinite(rows).all(axis=1)]
    return any((column % 1).any() and len(np.unique(column)) == len(column) for column in rows.T)


def _digest(args: tuple[Any, ...]) -> str:
    from rmcore._solve.digest import digest  # slow to import

    return digest(args)
