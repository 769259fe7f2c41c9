"""Evaluates a target on an executor, a batch at a time.

Neither the points nor their random streams depend on how a batch is cut into chunks or on the
order in which those return, so the answer is the same on any executor.
"""

import concurrent.futures
import queue
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from rmcore import _arguments
from rmcore._arguments import FloatArray
from rmcore._core import solve as core
from rmcore._solve.chunks import Chunks
from rmcore._solve.state import Batch, NotANumber, State
from rmcore._solve.worker import Chunk, Job, Outcome

MOST_PENDING = 4096
PAUSE_EVERY = 0.5  # seconds
GRACE = 0.5  # seconds for which a failed run waits for the tasks already running


def check_executor(executor: object, g: Any, args: tuple[Any, ...]) -> None:
    if not isinstance(executor, Executor):
        hint = "; for a Dask client, pass client.get_executor()" * hasattr(executor, "get_executor")
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}{hint}"
        )
    if not _arguments.takes_rng(g, 1 + len(args)):
        raise TypeError(
            "with an executor, g must have a parameter named rng and draw all its noise from it: "
            "a generator of g's own is copied into each worker, where it repeats its noise and "
            "makes the interval falsely narrow"
        )


class Pool:
    def __init__(
        self,
        executor: Executor,
        state: State,
        g: Any,
        args: tuple[Any, ...],
        vectorized: bool,
        pause: Callable[[], None],
    ) -> None:
        self._executor, self._state, self._pause = executor, state, pause
        self._job = Job(g, args, state.noise.streams, state.problem.integer, vectorized)
        self._unsent = Chunks(vectorized)
        self._pending: dict[Future[Outcome], range] = {}
        self._returned: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
        self._next_pause = time.monotonic() + PAUSE_EVERY
        self._raised_at: int | None = None

    def run(self) -> NotANumber | None:
        state = self._state
        while len(x := core.next_points(state.engine)):
            batch = self._open(x)
            try:
                nan = self._evaluate(batch)
            finally:
                self._abandon(batch)
                self._record(batch)
                if self._raised_at is not None:
                    state.note_error(self._raised_at)
            if nan:
                return nan
        return None

    def _open(self, x: FloatArray) -> Batch:
        """Start a batch with whatever an earlier run had finished of it."""
        state = self._state
        batch = Batch(state.engine.evaluations(), x, np.full_like(x, np.nan))
        if state.batch is not None:
            kept = state.batch.after(batch.first).y[: len(x)]
            batch.y[: len(kept)] = kept
        state.batch = batch
        return batch

    def _evaluate(self, batch: Batch) -> NotANumber | None:
        self._unsent.start(batch)
        overflows: dict[int, NotANumber] = {}
        while self._unsent or self._pending:
            while self._unsent and len(self._pending) < MOST_PENDING and self._returned.empty():
                self._send(batch)
            if time.monotonic() >= self._next_pause:
                self._record(batch)
                self._pause()
                self._next_pause = time.monotonic() + PAUSE_EVERY
            try:
                future = self._returned.get(timeout=PAUSE_EVERY / 4)
            except queue.Empty:
                continue
            if (row := self._receive(batch, future)) is not None:
                nan = NotANumber(batch.x[row].ravel().tolist(), future.result().cause)
                if self._job.vectorized or not isinstance(nan.cause, OverflowError):
                    return nan
                overflows[row] = nan
        for row, nan in sorted(overflows.items()):
            self._record(batch)  # its sign depends on the observations before it
            if (infinity := self._state.as_infinity(nan)) is None:
                return nan
            batch.y[row] = infinity
        return None

    def _send(self, batch: Batch) -> None:
        rows = self._unsent.next()
        x = batch.x[rows.start : rows.stop]
        chunk = Chunk(self._job, batch.first + rows.start, x, self._unsent.call_rows)
        future = self._executor.submit(chunk)
        self._pending[future] = rows
        future.add_done_callback(self._returned.put)

    def _receive(self, batch: Batch, future: Future[Outcome]) -> int | None:
        """Store a chunk's observations. Return the row that gave NaN, if one did."""
        rows, outcome = self._pending[future], future.result()
        done = _store(batch, rows, outcome)
        del self._pending[future]
        if (error := outcome.error) is not None:
            if error.__traceback__ is None:
                error.add_note(f"Traceback on the worker:\n{outcome.traceback}")
            if isinstance(error, Exception):
                self._raised_at = batch.first + rows[done]
            raise error
        self._unsent.returned(rows, done, outcome.seconds, outcome.worker)
        missing = np.argwhere(np.isnan(outcome.y))
        return rows[int(missing[0, 0])] if len(missing) else None

    def _abandon(self, batch: Batch) -> None:
        """Cancel the tasks that have not started, and keep what the others finish in time."""
        started = [future for future in self._pending if not future.cancel()]
        try:
            if started:
                concurrent.futures.wait(started, timeout=GRACE)
        finally:
            for future in started:
                if future.done() and future.exception() is None:
                    _store(batch, self._pending[future], future.result())

    def _record(self, batch: Batch) -> None:
        """Give the engine the rows that are finished and next in turn."""
        engine = self._state.engine
        waiting = batch.after(engine.evaluations())
        finished = waiting.finished()
        if finished.all():
            core.record(engine, waiting.x, waiting.y, self._job.vectorized)
            self._state.batch = None
        elif not self._job.vectorized:  # a vectorized batch, if resumed, must be cut as before
            ready = finished.argmin()
            core.record(engine, waiting.x[:ready], waiting.y[:ready], False)


def _store(batch: Batch, rows: range, outcome: Outcome) -> int:
    batch.y[rows.start : rows.start + len(outcome.y)] = outcome.y
    return len(outcome.y)
