from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import ArrayLike, NDArray

from rmcore._arguments import Column, FloatArray
from rmcore._mean.options import NanPolicy
from rmcore.schedules import Schedule, _Description

class Accumulator:
    def update(self, x: ArrayLike, weight: ArrayLike | None = None) -> None: ...
    def extend(
        self,
        samples: ArrayLike | Iterable[ArrayLike],
        weights: ArrayLike | Iterable[float] | None = None,
        *,
        threads: int | None = None,
    ) -> None: ...
    @classmethod
    def _specialize(cls) -> None: ...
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
    nan_policy: NanPolicy,
    initial: Column | None,
    /,
) -> None: ...
def settings(mean: Accumulator, /) -> tuple[Schedule | None, NanPolicy]: ...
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
def try_running_mean(
    samples: object, axis: object, description: _Description | None, nan_policy: NanPolicy, /
) -> FloatArray | None: ...
def running_mean(
    samples: NDArray[Any],
    axis: int,
    description: _Description | None,
    nan_policy: NanPolicy,
    mask: NDArray[Any] | None,
    weights: NDArray[Any] | None,
    initial: FloatArray,
    threads: int,
    /,
) -> tuple[FloatArray, int]: ...
