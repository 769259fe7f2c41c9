"""Catches a target that draws from a generator other than the one it was given.

Each worker gets a copy of such a generator, so they all repeat the same noise. Proof is a call that
gives another value when it is made again. That costs a call, so it is sought only on suspicion.
"""

import gc
import random
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from rmcore._solve.digest import digest, named_globals

MOST_SEARCHED = 2000  # objects
REFUSAL = (
    "with an executor, g must draw all its noise from a parameter named rng, or from one named "
    "seed{}: a generator of g's own, or np.random, is copied into each worker, where it repeats "
    "its noise and makes the interval falsely narrow"
)


def watch(*roots: object) -> Callable[[], str]:
    """Return a digest of the states of the global generators, and of any that `roots` reach."""
    getters: list[Callable[[], object]] = [random.getstate, np.random.get_state]
    queue, seen = list(roots), set()
    for value in queue:
        if id(value) in seen or isinstance(value, type | ModuleType):
            continue
        seen.add(id(value))
        if isinstance(value, np.random.Generator):
            queue.append(value.bit_generator)
        elif isinstance(value, np.random.BitGenerator):
            getters.append(lambda bits=value: bits.state)  # type: ignore[misc]
        elif isinstance(value, np.random.RandomState):
            getters.append(lambda legacy=value: legacy.get_state(False))  # type: ignore[misc]
        elif type(value) is random.Random:
            getters.append(value.getstate)
        elif len(queue) < MOST_SEARCHED:
            queue += _parts(value)[:MOST_SEARCHED]
    return lambda: digest([_brief(getter()) for getter in getters])


def _parts(value: Any) -> list[Any]:
    if not isinstance(value, FunctionType):
        return gc.get_referents(value)
    return [value.__closure__, value.__defaults__, value.__kwdefaults__, named_globals(value)]


def _brief(state: Any) -> Any:
    """The state of `random` holds a tuple of hundreds of numbers."""
    return hash(state) if isinstance(state, tuple) and isinstance(state[1], tuple) else state
