"""Takes in what a caller tells a Solver: all of it, or none and an error that says why."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rmcore import _arguments
from rmcore._solve import formatting
from rmcore._solve.names import is_pandas
from rmcore._solve.problem import Problem
from rmcore._solve.simulator import Reader, with_errors
from rmcore._solve.state import State


def tell(state: State, x: Any, y: Any, stderr: Any) -> None:
    problem, shape = state.problem, state.problem.unknowns.shape
    points = _arguments.real_array(problem.unknowns.read_point(_by_column(x)), "x")
    many = points.shape != shape
    if many and points.shape[1:] != shape:
        rows = str(("n", *shape)).replace("'", "")
        one = f"have shape {shape}" if shape else "be a number"
        raise ValueError(f"x must {one}, or have shape {rows} for n points, not {points.shape}")
    if many and is_pandas(x) and is_pandas(y) and not x.index.equals(y.index):
        raise ValueError(
            "x and y have different row labels, or the same in another order. Align them with "
            "reindex, or pair them by position with to_numpy()"
        )
    if not many and isinstance(y, float) and math.isnan(y):  # it stands for a whole failed run
        y = np.full(problem.equations.shape, y)
    values = _arguments.real_array(Reader(problem, "y")(_by_column(y), many), "y")
    if values.shape != (*points.shape[:many], *problem.equations.shape):
        raise ValueError(
            f"y has shape {values.shape} and x has shape {points.shape}; each point needs one "
            f"observation, of shape {problem.equations.shape}"
        )
    if stderr is not None:
        if problem.fit or problem.unknowns.size > 1:
            raise ValueError("stderr is for solve with one unknown")
        values = with_errors(values, stderr, "stderr")
    points = points.reshape(-1, problem.unknowns.size)
    if state.omit:  # the core is not shown the point of a failed run
        _check(problem, points, None)
    x, y = _arguments.contiguous(points), _arguments.contiguous(values)
    if state.engine.tell(x, y, stderr is not None, len(points) > 1, state.omit) is not None:
        _check(problem, points, values)


def _by_column(rows: Any) -> Any:
    """Return a list of dicts as a dict of lists, and anything else as it is."""
    if not (isinstance(rows, list | tuple) and rows and all(isinstance(r, Mapping) for r in rows)):
        return rows
    if any(row.keys() != rows[0].keys() for row in rows):
        raise ValueError(f"the dicts differ in their names: {sorted({str(list(r)) for r in rows})}")
    return {name: [row[name] for row in rows] for name in rows[0]}


def _check(problem: Problem, x: Any, y: Any) -> None:
    def text(values: Any) -> str:
        return formatting.assigned(problem.unknowns, map(str, values))

    faults = {
        "x must be finite, but {x}": ~np.isfinite(x),
        "{x} is outside the bounds, from {low} to {high}": (x < problem.low) | (x > problem.high),
        "x must be a whole number with integer=True, but {x}": problem.integer & (x != np.floor(x)),
    }
    if y is not None:
        faults['y is NaN at {x}, and nan_policy is not "omit"'] = np.isnan(y).reshape(len(x), -1)
    for fault, where in faults.items():
        if where.any():
            row = x[where.any(axis=1).argmax()]
            reason = fault.format(x=text(row), low=text(problem.low), high=text(problem.high))
            raise ValueError(f"{reason}; nothing was recorded")
