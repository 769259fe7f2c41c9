"""The work that is sent to an executor: a few calls of the target, each with its own stream."""

import copy
import os
import pickle
import threading
import time
import traceback
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rmcore._arguments import FloatArray
from rmcore._core import solve as core
from rmcore._solve import own_noise
from rmcore._solve.noise import Position, Streams, position_of
from rmcore._solve.simulator import Simulator

# A chunk that proves slower than expected comes back unfinished, to be shared out again.
LONGEST_CHUNK = 0.4  # seconds
_MACHINE = uuid.uuid4().int  # containers often share a process id


class Job(NamedTuple):
    simulator: Simulator
    streams: Streams
    watching: bool = False  # for whether g draws from its rng
    vetting: bool = False  # for whether it draws from anything else
    position: Position | None = None  # to replay a call of a serial run


@dataclass
class Outcome:
    y: FloatArray  # for the first of the chunk's points; only the last call can have given NaN
    seconds: float = 0.0
    worker: tuple[int, ...] = ()  # the same for the same thread
    drew: bool = False
    repeated: bool = False  # a call was made twice, to the same value
    reseeds: bool = False  # g touched another generator, but only to seed it
    cause: BaseException | None = None  # of a NaN
    error: BaseException | None = None  # of the call after those
    traceback: str = ""  # of the error, which loses its own on the way from another process

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, cause=_portable(self.cause), error=_portable(self.error)))


class Chunk:
    """The points `x`, from evaluation `first` on, in calls of `call_rows`."""

    __name__ = "solve"  # Dask groups tasks by it

    def __init__(self, job: Job, first: int, x: FloatArray, call_rows: int) -> None:
        self.job, self.first, self.x, self.call_rows = job, first, x, call_rows

    def __dask_tokenize__(self) -> str:
        """Stop Dask from hashing large args, and from answering a retry from its cache."""
        return uuid.uuid4().hex

    def __call__(self) -> Outcome:
        simulator = self.job.simulator
        outcome = Outcome(np.empty((len(self.x), *simulator.shape)))
        seeds = simulator.seeds(self.job.streams)
        start, done = time.perf_counter(), 0
        try:
            while done < len(self.x):
                evaluate = self._vet if self.job.vetting and done == 0 else self._evaluate
                y = outcome.y[done : done + self.call_rows] = evaluate(done, seeds, outcome)
                done += self.call_rows
                if np.isnan(y).any() or time.perf_counter() - start > LONGEST_CHUNK:
                    break
        except BaseException as raised:  # Ctrl-C reaches the workers of a process pool too
            outcome.error = raised
            outcome.traceback = "".join(traceback.format_tb(raised.__traceback__))
        outcome.y, outcome.seconds = outcome.y[:done], time.perf_counter() - start
        outcome.worker = _MACHINE, os.getpid(), threading.get_ident()
        return outcome

    def _evaluate(self, row: int, seeds: Callable[[int], int] | None, outcome: Outcome) -> Any:
        simulator, streams, watching, _, position = self.job
        index, rng = self.first + row, None
        if simulator.takes_rng:
            rng = streams.serial(position) if position else streams.for_evaluation(index)
        before = position_of(rng) if rng and watching and not outcome.drew else None
        x = self.x[row : row + self.call_rows] if simulator.vectorized else self.x[row]
        call = simulator.call(rng, seeds, index)
        y, outcome.cause = core.observe(call, x, simulator.vectorized, index)
        outcome.drew |= bool(rng and before and before != position_of(rng))
        return y

    def _vet(self, row: int, seeds: Callable[[int], int] | None, outcome: Outcome) -> Any:
        simulator = self.job.simulator
        states = own_noise.watch(simulator.g, simulator.args)
        before = states()
        y = self._evaluate(row, seeds, outcome)
        after = states()
        if after != before or (self.job.watching and not outcome.drew):
            if not np.allclose(self._evaluate(row, seeds, outcome), y, 1e-9, 0, equal_nan=True):
                seen = ", but on the same random numbers it gave two values"
                raise TypeError(own_noise.REFUSAL.format(seen))
            outcome.repeated, outcome.reseeds = True, before != after == states()
        return y


def _portable(error: BaseException | None) -> BaseException | None:
    """Return the error, or its name and text if it would not survive pickling."""
    try:
        pickle.dumps(error and (error.args, vars(error)))
        if str(copy.copy(error)) == str(error) and "<locals>" not in type(error).__qualname__:
            return error
    except Exception:
        pass
    stand_in = RuntimeError(f"{type(error).__name__}: {error}")
    stand_in.__notes__ = getattr(error, "__notes__", [])
    return stand_in
