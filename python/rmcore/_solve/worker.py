"""The work that is sent to an executor: a few calls of the target, each with its own stream."""

import os
import threading
import time
import traceback
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rmcore._arguments import FloatArray
from rmcore._core import solve as core
from rmcore._solve.noise import Streams

# A chunk that proves slower than expected comes back unfinished, to be shared out again.
LONGEST_CHUNK = 0.4  # seconds
_MACHINE = uuid.uuid4().int  # containers often share a process id


class Job(NamedTuple):
    g: Callable[..., Any]
    args: tuple[Any, ...]
    streams: Streams
    integer: bool
    vectorized: bool


class Outcome(NamedTuple):
    y: FloatArray  # for the first of the chunk's points; only the last call can have given NaN
    seconds: float
    worker: tuple[int, ...]  # the same for the same thread
    cause: BaseException | None  # of a NaN
    error: BaseException | None  # of the call after those
    traceback: str  # of the error, which loses its own on the way from another process


class Chunk:
    """The points `x`, from evaluation `first` on, in calls of `call_rows`."""

    __name__ = "solve"  # Dask groups tasks by it

    def __init__(self, job: Job, first: int, x: FloatArray, call_rows: int) -> None:
        self.job, self.first, self.x, self.call_rows = job, first, x, call_rows

    def __dask_tokenize__(self) -> str:
        """Stop Dask from hashing large args, and from answering a retry from its cache."""
        return uuid.uuid4().hex

    def __call__(self) -> Outcome:
        g, args, streams, integer, vectorized = self.job
        y, d = np.empty_like(self.x), self.x[0].size
        start, done, cause, error, text = time.perf_counter(), 0, None, None, ""
        try:
            while done < len(y):
                rows = slice(done, done + self.call_rows) if vectorized else done
                index = self.first + done
                rng = streams.for_evaluation(index)
                y[rows], cause, nan = core.observe(g, args, rng, self.x[rows], integer, d, index)
                done += self.call_rows
                if nan or time.perf_counter() - start > LONGEST_CHUNK:
                    break
        except BaseException as raised:  # Ctrl-C reaches the workers of a process pool too
            error, text = raised, "".join(traceback.format_tb(raised.__traceback__))
        worker = _MACHINE, os.getpid(), threading.get_ident()
        return Outcome(y[:done], time.perf_counter() - start, worker, cause, error, text)
