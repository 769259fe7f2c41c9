"""Cuts the rows of a batch into chunks: few enough to be worth sending, many enough to share."""

import math
from collections import deque
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

SHORTEST_CHUNK, USUAL_CHUNK = 0.005, 0.25  # seconds
MOST_CALLS, FEWEST_ROWS = 64, 8  # of a vectorized batch, and in each of its calls


class Chunks:
    """The rows still to be sent. It learns the target's pace and the pool's size as it goes."""

    def __init__(self, vectorized: bool) -> None:
        self.call_rows = 1
        self._vectorized = vectorized
        self._uncut: deque[range] = deque()
        self._cut: deque[range] = deque()
        self._seconds_a_row = 0.0
        self._workers: set[Hashable] = set()

    def __bool__(self) -> bool:
        return bool(self._cut or self._uncut)

    def start(self, rows_finished: NDArray[np.bool_]) -> None:
        """Take on each call of a batch that lacks an observation."""
        size = len(rows_finished)
        if self._vectorized:  # calls decide the streams, so they depend on the batch alone
            self.call_rows = FEWEST_ROWS * math.ceil(size / MOST_CALLS / FEWEST_ROWS)
        finished = np.logical_and.reduceat(rows_finished, np.arange(0, size, self.call_rows))
        edges = self.call_rows * np.flatnonzero(np.diff(finished, prepend=True, append=True))
        self._uncut = deque(range(size)[start:stop] for start, stop in edges.reshape(-1, 2))

    def next(self) -> range:
        if not self._cut:
            rows = self._uncut.popleft()
            if not self._workers:  # nothing has been timed yet
                self._put_back(rows[self.call_rows :])
                return rows[: self.call_rows]
            self._divide(rows)
        return self._cut.popleft()

    def returned(self, rows: range, done: int, seconds: float, worker: Hashable) -> None:
        self._seconds_a_row = seconds / done
        if len(self._workers) < 2**16:  # some executors have a new one for every task
            self._workers.add(worker)
        self._put_back(rows[done:])

    def _put_back(self, rows: range) -> None:
        if rows:
            self._uncut.appendleft(rows)

    def _divide(self, rows: range) -> None:
        """Two or more chunks for each worker seen even the load, and find the workers not seen."""
        seconds, workers = len(rows) * self._seconds_a_row, len(self._workers)
        calls = math.ceil(len(rows) / self.call_rows)
        wanted = workers * max(2, math.ceil(seconds / workers / USUAL_CHUNK))
        count = max(1, min(wanted, int(seconds / SHORTEST_CHUNK), calls))
        each, longer = divmod(calls, count)
        for i in range(count):
            size = self.call_rows * (each + (i < longer))
            self._cut.append(rows[:size])
            rows = rows[size:]
