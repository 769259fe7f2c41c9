"""Turns whatever holds the samples into NumPy arrays, without copying a large one whole."""

import array as array_module
import itertools
import math
import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rmcore import _arguments
from rmcore._core import mean as core

Array: TypeAlias = NDArray[Any]  # of real numbers, perhaps masked
Batch: TypeAlias = tuple[Array, Array | None]  # samples along axis 0, and their weights

BATCH_NUMBERS = 2**18
SLICE_NUMBERS = 2**20

_ARRAY_LIKE = (list, tuple, memoryview, array_module.array)


def as_array(value: Any, name: str) -> Array:
    """Return real numbers in the dtype and layout they have, and with their mask."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(value, masked.MaskedArray):
        data = value.filled(0) if value.dtype.kind == "O" else value.data
        return np.ma.MaskedArray(as_array(data, name), value.mask)
    if isinstance(value, list | tuple):
        return _sequence_as_array(value, name)
    if isinstance(value, bytearray):  # text, like bytes, though NumPy reads it as numbers
        value = bytes(value)
    array = np.asarray(value)
    return array if array.dtype.kind in "fiub" else _arguments.real_array(value, name)


def _sequence_as_array(items: list[Any] | tuple[Any, ...], name: str) -> Array:
    numbers = np.empty(len(items))
    written, others = core.read_numbers(iter(items), numbers)
    if not others:
        return numbers[:written]
    masked = sys.modules.get("numpy.ma")
    if masked and any(issubclass(kind, masked.MaskedArray) for kind in set(map(type, items))):
        return np.ma.stack([as_array(item, name) for item in items])
    if not isinstance(others[0], Iterable):
        _arguments.real_array(others[0], name)  # so that an error shows this item
    return _arguments.real_array(items, name)


def split_mask(array: Array) -> tuple[Array, Array | None]:
    if type(array) is np.ndarray:
        return array, None
    mask = np.ma.getmask(array)
    return np.ma.getdata(array), mask if isinstance(mask, np.ndarray) else None


def checked_weights(weights: Any, shape: _arguments.Shape, axis: int = 0) -> Array:
    """Return one weight for each sample, or for each number. A masked weight is zero."""
    array = as_array(weights, "weights")
    length = shape[axis : axis + 1]
    if array.shape not in (length, shape):
        either = f"{length} or {shape}" if len(shape) > 1 else f"{shape}"
        raise ValueError(
            f"weights must have shape {either} to match the samples, not {array.shape}"
        )
    return array if type(array) is np.ndarray else np.ma.filled(array, 0)


def is_array_like(value: Any) -> bool:
    return hasattr(value, "__array__") or isinstance(value, _ARRAY_LIKE)


def checked_iterator(value: Any, name: str) -> Iterator[Any]:
    if not isinstance(value, str | bytes | bytearray | Mapping):
        try:
            items: Iterator[Any] = iter(value)
            return items
        except TypeError:
            pass
    raise TypeError(f"{name} must be an array or an iterable of numbers, not {reprlib.repr(value)}")


def whole(value: Any, name: str) -> Array:
    """Return all of an array or an iterable, with at least one axis."""
    if not is_array_like(value):
        parts = list(_gather(checked_iterator(value, name), name)) or [np.empty(0)]
        if len({part.shape[1:] for part in parts}) > 1:
            raise ValueError(f"{name} must all have one shape")
        is_masked = any(type(part) is not np.ndarray for part in parts)
        join: Callable[[list[Array]], Array] = np.ma.concatenate if is_masked else np.concatenate
        return join(parts)
    array = as_array(value, name)
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array or an iterable, not the one number {value}")
    return array


def fits_one_array(samples: Any) -> bool:
    """Whether converting the samples at once takes little memory beside what they hold."""
    if isinstance(samples, list | tuple):
        return not samples or getattr(samples[0], "size", 1) <= 1024
    if isinstance(samples, np.ndarray):
        return samples.dtype.kind != "O" or samples.size <= SLICE_NUMBERS
    if not hasattr(samples, "__array__"):
        return is_array_like(samples)
    shape = getattr(samples, "shape", ())
    return math.prod(shape) <= SLICE_NUMBERS or not hasattr(samples, "__getitem__")


def batches(samples: Any, weights: Any) -> Iterator[Batch]:
    """Yield the samples a part at a time, each with its weights."""
    if hasattr(samples, "__array__"):
        parts = _slices(samples)
    else:
        parts = _gather(checked_iterator(samples, "samples"), "samples")
    if weights is None:
        yield from ((part, None) for part in parts)
        return
    listed = whole(weights, "weights") if is_array_like(weights) else None
    unread = iter(()) if listed is not None else checked_iterator(weights, "weights")
    done = 0
    for part in parts:
        if listed is None:
            own = as_array(list(itertools.islice(unread, len(part))), "weights")
        else:
            own = listed[done : done + len(part)]
        if len(own) < len(part):
            raise ValueError(f"weights ran out after {done + len(own):,}, before the samples did")
        done += len(part)
        yield part, checked_weights(own, part.shape)
    if any(True for _ in unread) or (listed is not None and len(listed) > done):
        raise ValueError(f"weights go on after the last of the {done:,} samples")


def _slices(table: Any) -> Iterator[Array]:
    """Cut up a column, a data frame or an array on disk, which may need a copy to convert."""
    rows, *sample_shape = table.shape
    step = max(1, SLICE_NUMBERS // math.prod(sample_shape))
    by_position = getattr(table, "iloc", table)
    for first in range(0, rows, step):
        yield as_array(by_position[first : first + step], "samples")


def _gather(items: Iterator[Any], name: str) -> Iterator[Array]:
    """Yield runs of items as arrays."""
    size = 256
    while True:
        numbers = np.empty(size)
        written, others = core.read_numbers(items, numbers)
        if written:
            yield numbers[:written]
        if others:
            yield from _gather_arrays(itertools.chain(others, items), name)
            return
        if written < size:
            return
        size = min(8 * size, BATCH_NUMBERS)


def _gather_arrays(items: Iterator[Any], name: str) -> Iterator[Array]:
    """Each item is copied at once, since a generator may reuse its array."""
    run, filled = np.empty(0), 0
    for item in items:
        sample = as_array(item, name)
        is_masked = type(sample) is not np.ndarray
        if filled == len(run) or sample.shape != run.shape[1:] or is_masked:
            if filled:
                yield run[:filled]
            rows = min(1024, BATCH_NUMBERS // (sample.size + 1) + 1)
            run, filled = np.empty((rows, *sample.shape)), 0
        if is_masked:
            yield sample[np.newaxis].copy()
        else:
            run[filled] = sample
            filled += 1
    if filled:
        yield run[:filled]
