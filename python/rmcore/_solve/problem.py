"""Reads the arguments that say what to solve and how well."""

import math
import reprlib
from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from rmcore import _arguments
from rmcore._solve.names import Names, is_named, is_pandas

MOST_UNKNOWNS, MOST_STATISTICS = 50, 500  # as in the core, but checked before any copy is made


class Problem(NamedTuple):
    """The core's problem, and the forms of x and y. `start` is NaN where there is none."""

    start: list[float]
    target: list[float]
    low: list[float]
    high: list[float]
    integer: bool
    fit: bool
    observed_cov: list[float]
    unknowns: Names
    equations: Names

    @property
    def target_name(self) -> str:
        return "observed" if self.fit else "target"

    @property
    def function_name(self) -> str:
        return "simulate" if self.fit else "g"


class Goal(NamedTuple):
    """When to stop. As in the core, an empty or zero entry means that none was given."""

    atol: Sequence[float] = ()
    rtol: float = 0.0
    max_evals: int = 0
    confidence: float = 0.95

    @property
    def has_tolerance(self) -> bool:
        return bool(self.rtol or any(self.atol))


def flag(value: object, name: str) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def omits(nan_policy: object) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f'nan_policy must be "raise" or "omit", not {reprlib.repr(nan_policy)}')
    return nan_policy == "omit"


def parse_problem(x0: object, target: Any, bounds: object, integer: object) -> Problem:
    unknowns, start, low, high = _parse_unknowns(x0, bounds)
    if is_named(target):
        equations = _names(target, "target", MOST_UNKNOWNS, "equations")
        if equations.size != unknowns.size:
            raise ValueError(
                f"target has {equations.size} equations and there are {unknowns.size} unknowns; "
                "solve needs as many of each, and calibrate takes more statistics than unknowns"
            )
    else:
        equations = Names.unnamed(unknowns.shape)
        if unknowns.named and unknowns.size == 1 and np.shape(target) == (1,):
            equations = Names.unnamed((1,))
    values = _each(target, equations, "target", "target")
    return Problem(
        start, values, low, high, flag(integer, "integer"), False, [], unknowns, equations
    )


def parse_fit(x0: object, observed: object, observed_cov: object, bounds: object) -> Problem:
    unknowns, start, low, high = _parse_unknowns(x0, bounds)
    statistics = _names(observed, "observed", MOST_STATISTICS, "statistics")
    values = _each(observed, statistics, "observed", "observed")
    covariance = [] if observed_cov is None else _covariance(observed_cov, statistics)
    return Problem(start, values, low, high, False, True, covariance, unknowns, statistics)


def parse_goal(
    before: Goal, unknowns: Names, atol: object, rtol: object, max_evals: object, confidence: object
) -> Goal:
    """What is None stays as before, but giving either tolerance replaces both."""
    absolute, relative, budget, level = before
    if atol is not None or rtol is not None:
        relative = 0.0 if rtol is None else _arguments.non_negative(rtol, "rtol")
        unlisted = 0.0 if relative else math.inf  # rtol is all that is asked of it, or nothing is
        absolute = () if atol is None else _each(atol, unknowns, "atol", "x0", unlisted)
    if max_evals is not None:
        budget = _arguments.count(max_evals, "max_evals")
    if confidence is not None:
        level = _arguments.finite_number(confidence, "confidence")
    return Goal(absolute, relative, budget, level)


def _names(value: Any, name: str, most: int, entries: str) -> Names:
    if isinstance(value, Sized) and getattr(value, "ndim", 1) > 0 and len(value) > most:
        raise ValueError(f"{name} has {len(value):,} {entries}, and the limit is {most}")
    if isinstance(value, Mapping) or (is_pandas(value) and value.ndim == 1):
        return Names.of(value, name)
    if len(shape := np.shape(_arguments.real_values(value, name))) > 1:
        raise ValueError(f"{name} must be a number or a vector of {entries}, not of shape {shape}")
    return Names.unnamed(shape)


def _parse_unknowns(x0: Any, bounds: Any) -> tuple[Names, list[float], list[float], list[float]]:
    if x0 is not None:
        unknowns = _names(x0, "x0", MOST_UNKNOWNS, "unknowns")
    elif is_named(bounds):
        unknowns = _names(bounds, "bounds", MOST_UNKNOWNS, "unknowns")
    else:
        sides = np.broadcast_arrays(*_arguments.parse_bounds(bounds))
        unknowns = _names(sides[0], "bounds", MOST_UNKNOWNS, "unknowns")
    low, high = _parse_bounds(bounds, unknowns)
    if x0 is None:
        return unknowns, [math.nan] * unknowns.size, low, high
    start = _each(x0, unknowns, "x0", "x0")
    for i, value in enumerate(start):
        if not low[i] <= value <= high[i]:
            raise ValueError(
                f"x0 is outside the bounds: {unknowns.title(i)} = {value} is not in "
                f"[{low[i]}, {high[i]}]"
            )
    return unknowns, start, low, high


def _parse_bounds(bounds: Any, unknowns: Names) -> tuple[list[float], list[float]]:
    if is_named(bounds):
        pairs = [
            _pair(pair, f"bounds[{key!r}]")
            for key, pair in zip(
                unknowns.keys, _entries(bounds, unknowns, "bounds", "x0", None), strict=True
            )
        ]
        return [low for low, _ in pairs], [high for _, high in pairs]
    if unknowns.named and isinstance(bounds, tuple | list):
        bounds = tuple(
            unknowns.to_caller(np.array(_entries(side, unknowns, "bounds", "x0", None))).tolist()
            if is_named(side)
            else side
            for side in bounds
        )
    low, high = _arguments.parse_bounds(bounds)
    return _spread(low, unknowns, "bounds"), _spread(high, unknowns, "bounds")


def _pair(pair: object, name: str) -> tuple[float, float]:
    try:
        low, high = _arguments.parse_bounds(tuple(pair) if is_pandas(pair) else pair)  # type: ignore[arg-type]
        return float(low), float(high)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be a pair with low < high, not {pair!r}") from None


def _entries(value: Any, names: Names, name: str, owner: str, missing: Any = ...) -> list[Any]:
    if not names.named:
        raise TypeError(f"{name} has names, but {owner} has none; make {owner} a dict too")
    return names.entries(value, name, owner, missing)


def _each(value: Any, names: Names, name: str, owner: str, missing: Any = ...) -> list[float]:
    """Return a finite number for each of `names`, in the core's order."""
    if not (isinstance(value, Mapping) or (is_pandas(value) and names.named)):
        return _spread(_arguments.finite_values(value, name), names, name)
    entries = zip(names.keys, _entries(value, names, name, owner, missing), strict=True)
    return [
        entry if entry is missing else _arguments.finite_number(entry, f"{name}[{key!r}]")
        for key, entry in entries
    ]


def _spread(values: _arguments.Column, names: Names, name: str) -> list[float]:
    if isinstance(values, float):
        return [values] * names.size
    if names.kind == "number":
        raise ValueError(
            f"{name} has shape {values.shape}, but there is one unknown; for a system, make x0 a "
            "vector, and for separate problems, call solve for each"
        )
    if values.shape != (names.size,):
        more = "; calibrate takes more statistics than unknowns" * (name == "target")
        raise ValueError(
            f"{name} has shape {values.shape}; it must be one number, "
            f"or one for each of the {names.size} unknowns{more}"
        )
    return list(names.to_core(values).tolist())


def _covariance(value: Any, statistics: Names) -> list[float]:
    name, m = "observed_cov", statistics.size
    if statistics.named and is_named(value):
        columns = statistics.entries(value, name, "observed")
        ordered = [
            statistics.entries(each, name, "observed") if is_named(each) else each
            for each in columns
        ]
        values = _arguments.real_array(ordered, name)
    else:
        if isinstance(value, Mapping):
            raise TypeError(f"{name} has names, but observed has none; make observed a dict too")
        values = _arguments.real_array(value, name)
        if values.shape in ((m,), (m, m)):
            for axis in range(values.ndim):
                values = statistics.to_core(values, axis)
    if values.shape not in ((m,), (m, m)) and not (m == 1 and values.shape == ()):
        raise ValueError(
            f"{name} has shape {values.shape}; for {m} statistics it must be {m} variances, or a "
            f"matrix of shape {(m, m)}"
        )
    return list(values.ravel().tolist())
