"""Independent Generators, named by a key and a path."""

import hashlib
from typing import Any, Self

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence


class Seeds(ISpawnableSeedSequence):
    """Does the job of NumPy's SeedSequence in a tenth of the time, which matters where every
    evaluation gets a Generator of its own."""

    def __init__(self, entropy: int, spawn_key: tuple[int, ...], n_children_spawned: int = 0):
        self.entropy, self.spawn_key = entropy, spawn_key
        self.n_children_spawned = n_children_spawned

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        word = np.dtype(dtype)
        name = f"{self.entropy:x} {self.spawn_key}".encode()
        data = hashlib.shake_128(name).digest(n_words * word.itemsize)
        return np.frombuffer(data, word.newbyteorder("<")).astype(word)

    def spawn(self, n_children: int) -> list[Self]:
        first = self.n_children_spawned
        children = [
            type(self)(self.entropy, (*self.spawn_key, first + i)) for i in range(n_children)
        ]
        self.n_children_spawned += len(children)
        return children

    def generator(self) -> np.random.Generator:
        bits = np.random.SFC64(self)  # type: ignore[arg-type]
        return np.random.Generator(bits)  # the bindings know the layout of SFC64 alone
