"""Reads the arguments that say what to solve and how well."""

import math
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rmcore import _arguments
from rmcore._arguments import Column, Shape


class Problem(NamedTuple):
    """Each list has an entry for each unknown. `start` is NaN where there is none."""

    start: list[float]
    target: list[float]
    low: list[float]
    high: list[float]
    integer: bool
    vector: bool

    @property
    def shape(self) -> Shape:
        """The shape of one point, and of one observation."""
        return (len(self.start),) if self.vector else ()

    def as_given(self, values: Sequence[float]) -> Any:
        """Return an entry for each unknown in the form of x0: a float or an array."""
        return np.array(values, np.float64) if self.vector else values[0]


class Goal(NamedTuple):
    """When to stop. As in the core, an empty or zero entry means that none was given."""

    atol: Sequence[float] = ()
    rtol: float = 0.0
    max_evals: int = 0
    confidence: float = 0.95


def flag(value: object, name: str) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def parse_problem(x0: object, target: object, bounds: object, integer: object) -> Problem:
    low, high = _arguments.parse_bounds(bounds)
    if x0 is None:
        start: Column = math.nan
        shape = _arguments.common_shape({"the low bounds": low, "the high bounds": high})
    else:
        start = _arguments.finite_values(x0, "x0")
        shape = () if isinstance(start, float) else start.shape
    if len(shape) > 1:
        name = "bounds" if x0 is None else "x0"
        raise ValueError(f"{name} must be a number or a vector of unknowns, not of shape {shape}")
    problem = Problem(
        _each(start, shape, "x0"),
        _each(_arguments.finite_values(target, "target"), shape, "target"),
        _each(low, shape, "bounds"),
        _each(high, shape, "bounds"),
        flag(integer, "integer"),
        vector=bool(shape),
    )
    if x0 is not None:
        _arguments.check_within(start, low, high)
    return problem


def parse_goal(
    before: Goal, shape: Shape, atol: object, rtol: object, max_evals: object, confidence: object
) -> Goal:
    """What is None stays as before, but giving either tolerance replaces both."""
    absolute, relative, budget, level = before
    if atol is not None or rtol is not None:
        absolute = (
            () if atol is None else _each(_arguments.finite_values(atol, "atol"), shape, "atol")
        )
        relative = 0.0 if rtol is None else _arguments.non_negative(rtol, "rtol")
    if max_evals is not None:
        budget = _arguments.count(max_evals, "max_evals")
    if confidence is not None:
        level = _arguments.finite_number(confidence, "confidence")
    return Goal(absolute, relative, budget, level)


def _each(values: Column, shape: Shape, name: str) -> list[float]:
    if isinstance(values, float):
        return [values] * math.prod(shape)
    if values.shape == shape:
        return list(values.tolist())
    if shape:
        raise ValueError(
            f"{name} has shape {values.shape}; it must be one number, "
            f"or one for each of the {shape[0]} unknowns"
        )
    raise ValueError(
        f"{name} has shape {values.shape}, but there is one unknown; for a system, make x0 a "
        "vector, and for separate problems, call solve for each"
    )
