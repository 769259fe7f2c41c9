"""The random streams of one solve, which all descend from one key."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rmcore import _arguments

_SERIAL, _WORKER, _BUILTIN = range(3)


class Streams(NamedTuple):
    """A family of independent streams. Another `attempt` gives another family."""

    key: int
    attempt: int = 0

    def serial(self, spawned: int) -> "np.random.Generator":
        return self._generator((self.attempt, _SERIAL), spawned)

    def for_evaluation(self, index: int) -> "np.random.Generator":
        return self._generator((self.attempt, _WORKER, *divmod(index, 2**32)), 0)

    def builtin_key(self) -> int:
        return int(self._generator((self.attempt, _BUILTIN), 0).bit_generator.random_raw())

    def _generator(self, path: tuple[int, ...], spawned: int) -> "np.random.Generator":
        seeds = np.random.SeedSequence(self.key, spawn_key=path, n_children_spawned=spawned)
        return np.random.Generator(np.random.SFC64(seeds))  # the bindings know its layout


def draw_key(rng: object) -> int:
    """Return 128 bits from a seed or a Generator, or from the system if there is neither."""
    if rng is None:
        return int.from_bytes(os.urandom(16))
    high, low = _arguments.generator(rng).bit_generator.random_raw(2).tolist()
    return int(high << 64 | low)


@dataclass
class Noise:
    """The streams in use. The position within the serial one is kept by the engine."""

    streams: Streams
    seeded: bool
    spawned_before: int = 0
    _generator: "np.random.Generator | None" = field(default=None, init=False)

    @property
    def seed(self) -> int | None:
        """What tells this problem's noise from another's."""
        return self.streams.key if self.seeded else None

    @property
    def generator(self) -> "np.random.Generator":
        if self._generator is None:
            self._generator = self.streams.serial(self.spawned_before)
        return self._generator

    @property
    def spawned(self) -> int:
        """How many children the target has taken with `rng.spawn`; none may be given twice."""
        if self._generator is None:
            return self.spawned_before
        seeds = self._generator.bit_generator.seed_seq
        assert isinstance(seeds, np.random.SeedSequence)
        return seeds.n_children_spawned
