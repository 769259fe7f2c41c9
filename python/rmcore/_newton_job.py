"""A batch of Newton problems on its way to the bindings and back."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rmcore import _arguments
from rmcore._arguments import Column, FloatArray, Shape
from rmcore._compiled import compiled_target
from rmcore._core import newton as _core
from rmcore._result import STATUSES, Explain, Result, Trace


def _owner(array: NDArray[Any]) -> NDArray[Any]:
    """Return the array whose memory this one views."""
    return _owner(array.base) if isinstance(array.base, np.ndarray) else array


@dataclass(slots=True)
class Job:
    """Problems in one shape, and the arrays that the bindings fill with their outcomes."""

    shape: Shape
    x0: Column
    low: Column
    high: Column
    atol: float
    rtol: float
    ftol: float
    max_iter: int
    threads: int
    trace: bool
    last: FloatArray = field(init=False)
    status: NDArray[np.uint8] = field(init=False)
    iterations: NDArray[np.uint16] = field(init=False)
    rows: list[FloatArray] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.trace:
            self._check_trace_size(min(self.max_iter, 4))  # few problems take fewer steps
        self.last = np.empty(self.shape)
        self.status = np.empty(self.shape, np.uint8)
        self.iterations = np.empty(self.shape, np.uint16)

    def run_python(
        self, f: Any, fprime: Any, args: tuple[Any, ...], params: tuple[Any, ...]
    ) -> Exception | None:
        """Return the target's latest error that read as NaN, as `run_compiled` does."""
        full = tuple(
            _arguments.contiguous(np.broadcast_to(v, self.shape))
            if isinstance(v, np.ndarray)
            else v
            for v in params
        )
        owners = [
            _owner(v) for v in (self.x0, self.low, self.high, *full) if isinstance(v, np.ndarray)
        ]
        with np.errstate(all="ignore"):
            return _core.solve_python(self, f, fprime, args, full, owners)

    def run_compiled(
        self, f: Any, fprime: Any, args: tuple[Any, ...], params: tuple[Any, ...]
    ) -> Exception | None:
        value = compiled_target(f, "f", args, parameters=len(params), with_slope=fprime is True)
        slope = compiled_target(fprime, "fprime", args, parameters=len(params))
        assert value is not None
        floats = (_arguments.real_values(v, "params") for v in params)
        columns = tuple(_arguments.column(v, self.shape) for v in floats)
        _core.solve_compiled(self, value, slope or fprime, columns)
        return value.cause or (slope.cause if slope else None)

    def add_trace_row(self) -> FloatArray:
        """Return room for one more step's x and f."""
        self._check_trace_size(len(self.rows) + 1)
        self.rows.append(np.full((2, *self.shape), np.nan))
        return self.rows[-1]

    def result(self, explain: Explain, failed: bool) -> Result:
        path = self._path() if self.trace else None
        if not self.shape:
            steps = int(self.iterations)
            return Result(float(self.last), STATUSES[int(self.status)], steps, steps, explain, path)
        root = None if failed else self.last
        return Result(self.last, self.status, self.iterations, self.iterations, explain, path, root)

    def _check_trace_size(self, steps: int) -> None:
        _arguments.check_trace_size((2 * steps + 1) * math.prod(self.shape))

    def _path(self) -> Trace:
        x = np.empty((len(self.rows) + 1, *self.shape))
        y = np.empty_like(x[1:])
        x[-1] = np.nan
        while self.rows:  # frees each row as it goes
            step = len(self.rows) - 1
            x[step], y[step] = self.rows.pop()
        np.put_along_axis(x, self.iterations[np.newaxis], self.last[np.newaxis], axis=0)
        return Trace(x, y)
