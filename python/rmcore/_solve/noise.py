"""The random streams of one solve, which all descend from one key."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rmcore import _arguments

if TYPE_CHECKING:
    from rmcore._solve.seeds import Seeds

_SERIAL, _WORKER, _BUILTIN = range(3)


class Streams(NamedTuple):
    """A family of independent streams. Another `attempt` gives another family."""

    key: int
    attempt: int = 0

    def serial(self) -> "Seeds":
        return self._seeds(_SERIAL)

    def for_evaluation(self, index: int) -> "np.random.Generator":
        return self._seeds(_WORKER, index).generator()

    def builtin_key(self) -> int:
        return int(self._seeds(_BUILTIN).generate_state(1, np.uint64)[0])

    def _seeds(self, *path: int) -> "Seeds":
        from rmcore._solve.seeds import Seeds  # numpy.random is slow to import

        return Seeds(self.key, (self.attempt, *path))


def draw_key(rng: object) -> int:
    """Return 128 bits from a seed or a Generator, or from the system if there is neither."""
    if rng is None:
        return int.from_bytes(os.urandom(16))
    high, low = _arguments.generator(rng).bit_generator.random_raw(2).tolist()
    return int(high << 64 | low)


class Noise:
    """The streams in use. The position within the serial one is kept by the engine."""

    def __init__(self, streams: Streams, seeded: bool) -> None:
        self.streams, self.seeded = streams, seeded

    @property
    def seed(self) -> int | None:
        """What tells this problem's noise from another's."""
        return self.streams.key if self.seeded else None

    @cached_property
    def serial_seeds(self) -> "Seeds":
        """They count the children that the target takes with `rng.spawn`."""
        return self.streams.serial()

    @cached_property
    def generator(self) -> "np.random.Generator":
        return self.serial_seeds.generator()
