"""The random streams of one solve, which all descend from one key."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rmcore import _arguments

_SERIAL, _WORKER, _BUILTIN, _SEEDS = range(4)
_SEED_MASK = 2**31 - 1


class Position(NamedTuple):
    """A place in the serial stream: its SFC64 state, and the children that g has spawned."""

    words: list[int]
    has_uint32: int
    uinteger: int
    spawned: int


class Streams(NamedTuple):
    """A family of independent streams. Another `attempt` gives another family."""

    key: int
    attempt: int = 0

    def serial(self, position: Position | None = None) -> "np.random.Generator":
        bits = np.random.SFC64(self._sequence(_SERIAL, spawned=position.spawned if position else 0))
        if position:
            move(bits, position)
        return np.random.Generator(bits)

    def for_evaluation(self, index: int) -> "np.random.Generator":
        return np.random.Generator(np.random.SFC64(self._sequence(_WORKER, index)))

    def builtin_key(self) -> int:
        return int(self._sequence(_BUILTIN).generate_state(1, np.uint64)[0])

    def seeds(self) -> Callable[[int], int]:
        """Return the seed of each evaluation: a shuffle of 1 to 2**31 - 1, so that none repeats."""
        keys = self._sequence(_SEEDS).generate_state(3).tolist()

        def shuffle(value: int) -> int:
            for key in keys:  # each step can be undone
                value = (value + key) * 0x2C1B3C6D & _SEED_MASK
                value ^= value >> 15
            return value

        return lambda index: shuffle(index % _SEED_MASK + 1) or shuffle(0)

    def _sequence(self, *path: int, spawned: int = 0) -> "np.random.SeedSequence":
        return np.random.SeedSequence(
            self.key, spawn_key=(self.attempt, *path), n_children_spawned=spawned
        )


def position_of(generator: "np.random.Generator") -> Position:
    bits: Any = generator.bit_generator
    state = bits.state
    words = state["state"]["state"].tolist()
    return Position(words, state["has_uint32"], state["uinteger"], bits.seed_seq.n_children_spawned)


def move(bits: "np.random.BitGenerator", position: Position) -> None:
    bits.state = {
        "bit_generator": "SFC64",
        "state": {"state": np.array(position.words, np.uint64)},
        "has_uint32": position.has_uint32,
        "uinteger": position.uinteger,
    }


def draw_key(rng: object) -> int:
    """Return 128 bits from a seed or a Generator, or from the system if there is neither."""
    if rng is None:
        return int.from_bytes(os.urandom(16))
    high, low = _arguments.generator(rng).bit_generator.random_raw(2).tolist()
    return int(high << 64 | low)


class Noise:
    """The streams in use.

    Attributes:
        position: Of the serial stream after the last finished evaluation, or None at its start.
        moving: Whether a loop is drawing from it, so that `position` is behind.
    """

    def __init__(self, streams: Streams, seeded: bool, position: Position | None = None) -> None:
        self.streams, self.seeded, self.position, self.moving = streams, seeded, position, False

    @property
    def seed(self) -> int | None:
        """What tells this problem's noise from another's."""
        return self.streams.key if self.seeded else None

    @cached_property
    def generator(self) -> "np.random.Generator":
        return self.streams.serial(self.position)

    def renewed(self) -> "Noise":
        """Return streams that no evaluation has used."""
        return Noise(Streams(self.streams.key, self.streams.attempt + 1), self.seeded)
