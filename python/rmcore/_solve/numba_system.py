"""Lets a Numba function of a vector run as a compiled target, which takes only one number."""

# mypy: allow-untyped-decorators

import functools
from typing import Any

import numba
import numpy as np

from rmcore import _numba
from rmcore._arguments import FloatArray
from rmcore._compiled import Compiled


def wrap(
    g: Any, args: tuple[Any, ...], rng: object, buffers: FloatArray, integer: bool
) -> Compiled:
    """Return a target that ignores its number, and sets `buffers[1]` to g at `buffers[0]`."""
    if not numba.extending.is_jitted(g):
        raise TypeError("a cfunc takes one number, so x0 cannot be a vector; use numba.njit")
    rest = _numba.all_arguments(g.py_func, 1, args, rng)
    return _numba.wrap(_through_buffers(g, integer), "g", (*buffers, rest), 0, None, False, False)


@functools.lru_cache(maxsize=128)
def _through_buffers(g: Any, integer: bool) -> Any:
    kind = np.int64 if integer else np.float64
    g = _numba.not_inlined(g)

    @numba.njit
    def evaluate(_: float, x: Any, y: Any, rest: Any) -> float:
        values = g(x.astype(kind), *rest)
        if len(values) != len(y):
            raise ValueError("g must return an equation for each unknown")
        for i in range(len(y)):
            y[i] = values[i]
        return 0.0

    return evaluate
