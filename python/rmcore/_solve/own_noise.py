"""Catches a target that draws from a generator other than the one it was given.

Each worker gets a copy of such a generator, so they all repeat the same noise. Proof is a call that
gives another value when it is made again. That costs a call, so it is sought only on suspicion.
"""

import gc
import random
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType

import numpy as np

from rmcore._solve.digest import definition, digest

MOST_SEARCHED = 2000  # objects
REFUSAL = (
    "with an executor, g must draw all its noise from a parameter named rng, or from one named "
    "seed{}: a generator of g's own, or np.random, is copied into each worker, where it repeats "
    "its noise and makes the interval falsely narrow"
)


def watch(*roots: object) -> Callable[[], str]:
    """Return a digest of the states of NumPy's global generator, and of any that `roots` reach.

    That of `random` counts only if they reach it, since Dask's workers draw from it all the time.
    """
    getters: list[Callable[[], object]] = [partial(np.random.get_state, legacy=False)]
    queue, seen = list(roots), set()
    for value in queue:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, np.random.Generator):
            queue.append(value.bit_generator)
        elif isinstance(value, np.random.BitGenerator):
            getters.append(partial(getattr, value, "state"))
        elif isinstance(value, np.random.RandomState):
            getters.append(partial(value.get_state, legacy=False))
        elif value is random or type(value) is random.Random:
            getters.append(lambda own=value: hash(own.getstate()[1]))  # type: ignore[misc]
        elif len(queue) < MOST_SEARCHED and not isinstance(value, ModuleType):
            is_code = isinstance(value, FunctionType | type)
            queue += [definition(value)] if is_code else gc.get_referents(value)[:MOST_SEARCHED]
    return lambda: digest([getter() for getter in getters])
