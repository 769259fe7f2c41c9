from collections.abc import Iterator
from typing import Any

from numpy.typing import ArrayLike, NDArray

from rmcore._arguments import Column, FloatArray
from rmcore.schedules import Schedule, _Description

class Accumulator:
    def update(self, x: ArrayLike, weight: ArrayLike | None = None) -> None: ...
    @classmethod
    def _own_update(cls) -> None: ...
    # Each is a number, or an array with the shape of a sample.
    @property
    def value(self) -> Any: ...
    @property
    def variance(self) -> Any: ...
    @property
    def std(self) -> Any: ...
    @property
    def stderr(self) -> Any: ...
    @property
    def effective_count(self) -> Any: ...
    @property
    def count(self) -> Any: ...

def read_numbers(items: Iterator[Any], numbers: FloatArray, /) -> tuple[int, tuple[Any, ...]]: ...
def reset(
    mean: Accumulator,
    schedule: Schedule | None,
    description: _Description | None,
    nan_policy: int,
    initial: Column | None,
    /,
) -> None: ...
def settings(mean: Accumulator, /) -> tuple[Schedule | None, int]: ...
def extend(
    mean: Accumulator,
    samples: NDArray[Any],
    mask: NDArray[Any] | None,
    weights: NDArray[Any] | None,
    threads: int,
    /,
) -> int: ...
def merge(mean: Accumulator, other: Accumulator, /) -> None: ...
def copy(to: Accumulator, source: Accumulator, with_samples: bool, /) -> int: ...
def replace(mean: Accumulator, by: Accumulator, revision: int, /) -> bool: ...
def dump(mean: Accumulator, /) -> FloatArray: ...
def load(mean: Accumulator, stored: FloatArray, /) -> None: ...
def running_mean(
    samples: NDArray[Any],
    mask: NDArray[Any] | None,
    weights: NDArray[Any] | None,
    description: _Description | None,
    nan_policy: int,
    initial: FloatArray,
    out: FloatArray,
    threads: int,
    /,
) -> int: ...
