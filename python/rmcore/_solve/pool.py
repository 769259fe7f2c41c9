"""Evaluates a target on an executor, a batch at a time.

Neither the points nor their random streams depend on how a batch is cut into chunks or on the
order in which those return, so the answer is the same on any executor.
"""

import concurrent.futures
import contextlib
import queue
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future

import numpy as np

from rmcore._arguments import FloatArray
from rmcore._solve import own_noise
from rmcore._solve.chunks import Chunks
from rmcore._solve.simulator import Simulator
from rmcore._solve.state import Batch, NotANumber, Sample, State, continuous
from rmcore._solve.worker import Chunk, Job, Outcome

MOST_PENDING = 4096
PAUSE_EVERY = 0.5  # seconds
GRACE = 0.5  # seconds for which a failed run waits for the tasks already running
MOST_VETTED = 64  # chunks; a yes-or-no g shows noise of its own only now and then


def check_executor(executor: object, simulator: Simulator) -> None:
    if not isinstance(executor, Executor):
        hint = "; for a Dask client, pass client.get_executor()" * hasattr(executor, "get_executor")
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}{hint}"
        )
    if not (simulator.takes_rng or simulator.takes_seed):
        raise TypeError(own_noise.REFUSAL.format(""))


class Pool:
    def __init__(self, state: State, simulator: Simulator, executor: Executor) -> None:
        self._executor, self._state, self._simulator = executor, state, simulator
        self._unsent = Chunks(simulator.vectorized)
        self._pending: dict[Future[Outcome], range] = {}
        self._returned: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
        self._overflows: dict[int, NotANumber] = {}  # by row, until their turn tells their sign
        self._next_pause = time.monotonic() + PAUSE_EVERY
        self._raised_at: int | None = None
        self._to_vet = MOST_VETTED

    def run(self, pause: Callable[[], None]) -> NotANumber | None:
        state = self._state
        while not state.done() and len(x := state.engine.next_points()):
            if (batch := self._open(x)) is None:
                state.renew_noise()
                continue
            patience: float | None = GRACE
            try:
                nan = self._evaluate(batch, pause)
                if not nan:
                    patience = None  # to drop the slow ones when time is up would bias the root
            finally:
                self._abandon(batch, patience)
                late = self._record(batch)
                if self._raised_at is not None:
                    state.note_error(self._raised_at)
            if nan or late:
                return nan or late
            if state.batch is not None:
                state.renew_noise()
        return None

    def _open(self, x: FloatArray) -> Batch | None:
        """Start a batch with whatever an earlier run had finished of it, if it is the same."""
        state, rows = self._state, len(x)
        y = np.full((rows, *self._simulator.shape), np.nan)
        batch = Batch(state.engine.evaluations(), x, y, np.zeros(rows, bool))
        if state.batch is not None:
            kept = state.batch.after(batch.first)
            size = min(rows, len(kept.x))
            same = np.array_equal(kept.x[:size], x[:size]) and kept.y.shape[1:] == y.shape[1:]
            if not same or kept.finished[size:].any():
                return None
            batch.y[:size], batch.finished[:size] = kept.y[:size], kept.finished[:size]
        state.batch = batch
        self._overflows.clear()
        return batch

    def _evaluate(self, batch: Batch, pause: Callable[[], None]) -> NotANumber | None:
        self._unsent.start(batch.finished)
        while (self._unsent or self._pending) and self._state.time_left > 0:
            while self._unsent and len(self._pending) < MOST_PENDING and self._returned.empty():
                self._send(batch)
            if time.monotonic() >= self._next_pause:
                if nan := self._record(batch):
                    return nan
                pause()
                self._next_pause = time.monotonic() + PAUSE_EVERY
            try:
                future = self._returned.get(timeout=PAUSE_EVERY / 4)
            except queue.Empty:
                continue
            if nan := self._receive(batch, future):
                return nan
        return None

    def _send(self, batch: Batch) -> None:
        state, rows = self._state, self._unsent.next()
        job = Job(self._simulator, state.noise.streams, not state.random, self._to_vet > 0)
        self._to_vet -= 1
        x = batch.x[rows.start : rows.stop]
        future = self._executor.submit(
            Chunk(job, batch.first + rows.start, x, self._unsent.call_rows)
        )
        self._pending[future] = rows
        future.add_done_callback(self._returned.put)

    def _receive(self, batch: Batch, future: Future[Outcome]) -> NotANumber | None:
        rows, outcome = self._pending[future], future.result()
        nan, done = self._store(batch, rows, outcome), len(outcome.y)
        del self._pending[future]
        if (error := outcome.error) is not None:
            if error.__traceback__ is None:
                error.add_note(f"Traceback on the worker:\n{outcome.traceback}")
            if isinstance(error, Exception):
                self._raised_at = batch.first + rows[done]
            raise error
        self._unsent.returned(rows, done, outcome.seconds, outcome.worker)
        return nan

    def _store(self, batch: Batch, rows: range, outcome: Outcome) -> NotANumber | None:
        """Take in a chunk's observations. Return a NaN among them that ends the run."""
        state, vectorized = self._state, self._simulator.vectorized
        if not len(outcome.y):
            return None
        if outcome.drew:
            state.note_random()
        at = slice(rows.start, rows.start + len(outcome.y))
        failed = np.isnan(outcome.y).reshape(len(outcome.y), -1).any(axis=1)
        overflowed = isinstance(outcome.cause, OverflowError) and not vectorized
        batch.y[at] = outcome.y
        batch.finished[at] = ~failed | (state.omit and not overflowed)
        call = slice(self._unsent.call_rows)
        x, first = batch.x[at][call], batch.first + at.start
        state.keep(Sample(first, state.noise.streams, None, vectorized, x, outcome.y[call]))
        if outcome.reseeds or (outcome.repeated and self._vetted_enough(outcome)):
            self._to_vet = 0
        if batch.finished[at].all():
            return None
        row = rows[int(failed.argmax())]
        nan = NotANumber(batch.x[row].ravel().tolist(), outcome.cause)
        if not overflowed:
            return nan
        self._overflows[row] = nan
        return None

    def _vetted_enough(self, outcome: Outcome) -> bool:
        """One repeat clears a continuous g. A slow one that does use its stream is spared more."""
        samples = self._state.samples
        return (len(samples) > 2 and continuous(samples)) or (
            self._state.random and outcome.seconds > PAUSE_EVERY
        )

    def _abandon(self, batch: Batch, patience: float | None) -> None:
        """Cancel the tasks that have not started, and keep what the others finish in time."""
        pending, self._pending = self._pending, {}
        try:
            # Dask never says that a task is running, and would cancel that too.
            if any(future.running() for future in pending):
                concurrent.futures.wait([each for each in pending if not _cancel(each)], patience)
            elif pending:
                concurrent.futures.wait(pending, patience or GRACE)
        finally:
            for future, rows in pending.items():
                if not future.done():
                    _cancel(future)
                elif not future.cancelled() and future.exception() is None:
                    self._store(batch, rows, future.result())

    def _record(self, batch: Batch) -> NotANumber | None:
        """Give the engine the rows that are finished and next in turn."""
        state, vectorized = self._state, self._simulator.vectorized
        while state.batch is not None:
            waiting = batch.after(state.engine.evaluations())
            if waiting.finished.all():
                state.record(waiting.x, waiting.y, vectorized)
                state.batch = None
            elif not vectorized:  # a vectorized batch, if resumed, must be cut as before
                ready = int(waiting.finished.argmin())
                state.record(waiting.x[:ready], waiting.y[:ready])
                nan = self._overflows.pop(waiting.first - batch.first + ready, None)
                if nan and state.absorbs(nan):
                    continue
                return nan
            break
        return None


def _cancel(future: Future[Outcome]) -> bool:
    with contextlib.suppress(NotImplementedError):  # Parsl's answer
        return future.cancel()
    return False
