"""Reads samples and their weights a part at a time, so that nothing large is copied whole."""

import array as array_module
import itertools
import math
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from rmcore import _arguments
from rmcore._core import mean as core
from rmcore._mean.arrays import Array, as_array, joined
from rmcore._mean.labels import Order, axes_of, reordered

Batch: TypeAlias = tuple[Array, Array | None]  # samples along axis 0, and their weights

BATCH_NUMBERS = 2**18
SLICE_NUMBERS = 2**19

_ARRAY_LIKE = (list, tuple, memoryview, array_module.array)


def checked_weights(weights: Array, shape: _arguments.Shape, axis: int = 0) -> Array:
    """Return one weight for each sample, or for each number. A masked weight is zero."""
    length = shape[axis : axis + 1]
    if weights.shape not in (length, shape):
        either = f"{length} or {shape}" if len(shape) > 1 else f"{shape}"
        raise ValueError(
            f"weights must have shape {either} to match the samples, not {weights.shape}"
        )
    return weights if type(weights) is np.ndarray else np.ma.filled(weights, 0)


def paired_weights(weights: Any, samples: Any, order: Order, axis: int = 0) -> Array:
    """Return all the weights, in the order of the samples' labels where both have some."""
    array, wanted = whole(weights, "weights", order), axes_of(samples)
    if array.ndim == 1 and len(getattr(samples, "shape", ())) == 2:
        wanted = (None, None, *wanted)[axis - 2 :][:1]
    if not wanted or wanted[0] is None:
        return array
    paired: Array = reordered(array, axes_of(weights), wanted, "weights")
    return paired


def element_axes(table: Any) -> tuple[Any, ...]:
    """Return the labels of a sample, for a container of many."""
    return axes_of(table)[-1:] if len(getattr(table, "shape", ())) == 2 else ()


def _is_array_like(value: Any) -> bool:
    return hasattr(value, "__array__") or isinstance(value, _ARRAY_LIKE)


def _checked_iterator(value: Any, name: str) -> Iterator[Any]:
    if not isinstance(value, str | bytes | bytearray | Mapping):
        try:
            items: Iterator[Any] = iter(value)
            return items
        except TypeError:
            pass
    raise TypeError(f"{name} must be an array or an iterable of numbers, not {reprlib.repr(value)}")


def whole(value: Any, name: str, order: Order) -> Array:
    """Return all of an array or an iterable, with at least one axis."""
    if not _is_array_like(value):
        parts = list(_gather(_checked_iterator(value, name), name, order))
        return joined(parts or [np.empty(0)], name)
    array = as_array(value, name, order)
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array or an iterable, not the one number {value}")
    return array


def fits_one_array(samples: Any) -> bool:
    """Whether converting the samples at once takes little memory beside what they hold."""
    if isinstance(samples, list | tuple):
        return not samples or getattr(samples[0], "size", 1) <= 1024
    if not _is_array_like(samples):
        return False
    if isinstance(samples, np.ndarray) and core.is_viewable(np.ndarray.view(samples, np.ndarray)):
        return True
    if not hasattr(samples, "__array__") or not hasattr(samples, "__getitem__"):
        return True
    return math.prod(_shape(samples)) <= SLICE_NUMBERS


def _shape(table: Any) -> _arguments.Shape:
    """An Arrow column has only a length."""
    return getattr(table, "shape", (len(table),) if hasattr(table, "null_count") else ())


def batches(samples: Any, weights: Any, order: Order) -> Iterator[Batch]:
    """Yield the samples a part at a time, each with its weights, and with its elements in order."""
    if fits_one_array(samples):
        array = whole(samples, "samples", order)
        if weights is not None:
            weights = checked_weights(paired_weights(weights, samples, order), array.shape)
        pairs: Iterator[Batch] = iter([(array, weights)])
    elif hasattr(samples, "__array__"):
        pairs = _with_weights(_slices(samples), weights, samples, order)
    else:
        parts = _gather(_checked_iterator(samples, "samples"), "samples", order)
        pairs = _with_weights(parts, weights, samples, order)
    found = element_axes(samples)
    for part, own in pairs:
        if own is not None and own.ndim > 1:
            own = order.impose(own, found, "samples")
        yield order.impose(part, found, "samples"), own


def _with_weights(
    parts: Iterator[Array], weights: Any, samples: Any, order: Order
) -> Iterator[Batch]:
    if weights is None:
        yield from ((part, None) for part in parts)
        return
    listed = paired_weights(weights, samples, order) if _is_array_like(weights) else None
    unread = iter(()) if listed is not None else _checked_iterator(weights, "weights")
    done = 0
    for part in parts:
        if listed is None:
            own = as_array(list(itertools.islice(unread, len(part))), "weights", order)
        else:
            own = listed[done : done + len(part)]
        if len(own) < len(part):
            raise ValueError(f"weights ran out after {done + len(own):,}, before the samples did")
        done += len(part)
        yield part, checked_weights(own, part.shape)
    if any(True for _ in unread) or (listed is not None and len(listed) > done):
        raise ValueError(f"weights go on after the last of the {done:,} samples")


def _slices(table: Any) -> Iterator[Array]:
    """Cut up a column, a data frame or an array that needs a copy to convert."""
    rows, *sample_shape = _shape(table)
    step = max(1, SLICE_NUMBERS // math.prod(sample_shape))
    by_position = getattr(table, "iloc", table)
    for first in range(0, rows, step):
        yield as_array(by_position[first : first + step], "samples")


def _gather(items: Iterator[Any], name: str, order: Order) -> Iterator[Array]:
    """Yield runs of items as arrays."""
    size = 256
    while True:
        numbers = np.empty(size)
        written, others = core.read_numbers(items, numbers)
        if written:
            yield numbers[:written]
        if others:
            yield from _gather_arrays(itertools.chain(others, items), name, order)
            return
        if written < size:
            return
        size = min(8 * size, BATCH_NUMBERS)


def _gather_arrays(items: Iterator[Any], name: str, order: Order) -> Iterator[Array]:
    """Each item is copied at once, since a generator may reuse its array."""
    run, filled = np.empty(0), 0
    for item in items:
        sample = as_array(item, name)
        if sample is not item:
            sample = order.impose(sample, axes_of(item), name)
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
