"""The trace of many Newton problems, whose length is not known in advance."""

import math

import numpy as np

from rmcore import _arguments
from rmcore._arguments import Shape
from rmcore._result import PerProblem, Trace

_USUAL_ROWS = 12  # rows that are never used take no memory


class GrowingTrace:
    def __init__(self, shape: Shape, max_iter: int) -> None:
        self._shape = shape
        self._rows = 0
        _arguments.check_trace_size(self._numbers(min(max_iter, 4)))  # few take fewer steps
        self._x, self._y = np.empty((1, *shape)), np.empty((0, *shape))

    def add_row(self) -> Trace:
        """Blank one more step's x and f, and return all the rows, which may have moved."""
        _arguments.check_trace_size(self._numbers(self._rows + 1))
        if self._rows == len(self._y):
            roomy = max(_USUAL_ROWS, 2 * self._rows)
            fits = 8 * self._numbers(roomy) <= _arguments.MAX_TRACE_BYTES
            self._x, self._y = self._moved(roomy if fits else self._rows + 1)
        self._x[self._rows] = self._y[self._rows] = np.nan
        self._rows += 1
        return Trace(self._x, self._y)

    def finish(self, last: PerProblem, iterations: PerProblem) -> Trace:
        x, y = self._x[: self._rows + 1], self._y[: self._rows]
        x[-1] = np.nan
        np.put_along_axis(x, iterations[np.newaxis], last[np.newaxis], axis=0)
        return Trace(x, y)

    def _numbers(self, rows: int) -> int:
        return (2 * rows + 1) * math.prod(self._shape)

    def _moved(self, rows: int) -> Trace:
        x, y = np.empty((rows + 1, *self._shape)), np.empty((rows, *self._shape))
        x[: self._rows], y[: self._rows] = self._x[: self._rows], self._y
        return Trace(x, y)
