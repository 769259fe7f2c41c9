"""Lets a Numba function of vectors run as a compiled target, which takes and gives one number."""

# mypy: allow-untyped-decorators

import functools
from typing import Any

import numba
import numpy as np

from rmcore import _numba
from rmcore._arguments import FloatArray
from rmcore._compiled import Compiled
from rmcore._solve.problem import Problem


def wrap(
    g: Any, args: tuple[Any, ...], rng: object, buffer: FloatArray, problem: Problem
) -> Compiled:
    """Return a target that ignores its number, takes x from `buffer` and puts g(x) after it."""
    if not numba.extending.is_jitted(g):
        raise TypeError("a cfunc takes one number, so x0 cannot be a vector; use numba.njit")
    rest = _numba.all_arguments(g.py_func, 1, args, rng)
    x, y = np.split(buffer, [problem.unknowns.size])
    vectors = bool(problem.unknowns.shape), bool(problem.equations.shape)
    evaluate = _through_buffer(g, problem.integer, *vectors)
    return _numba.wrap(evaluate, "g", (x, y, rest), 0, None, False, False)


@functools.lru_cache(maxsize=128)
def _through_buffer(g: Any, integer: bool, takes_vector: bool, gives_vector: bool) -> Any:
    kind = np.int64 if integer else np.float64
    g = _numba.not_inlined(g)
    point = numba.njit((lambda x: x.astype(kind)) if takes_vector else (lambda x: x[0]))
    listed = numba.njit((lambda values: values) if gives_vector else (lambda value: (value,)))

    @numba.njit
    def evaluate(_: float, x: Any, y: Any, rest: Any) -> float:
        values = listed(g(point(x), *rest))
        if len(values) != len(y):
            raise ValueError("g returned too few or too many values")
        for i in range(len(y)):
            y[i] = values[i]
        return 0.0

    return evaluate
