"""Reduces a Dask array where its chunks are. Only their moments travel."""

import copy
from typing import Any, TypeVar

import dask
import dask.array
import numpy as np

from rmcore._core import mean as core
from rmcore._mean import samples as containers
from rmcore._mean.labels import Order, axes_of

FAN_IN = 16

Mean = TypeVar("Mean", bound=core.Accumulator)


def extended(start: Mean, lazy: Any, weights: Any, order: Order) -> Mean:
    """Return `start` with the samples. Unless it has a schedule, it must be empty."""
    samples = _as_dask_array(lazy, "samples")
    samples = order.impose(samples, axes_of(lazy), "samples")
    if core.settings(start)[0] is not None:
        return _in_order(start, samples)
    if weights is not None:
        weights = _lazy_weights(weights, lazy, order)
    chunks = samples.to_delayed()
    chunk_weights = _weights_of_chunks(weights, samples)
    grid = chunks.shape[1:]
    totals = []
    for place in np.ndindex(grid):
        pairs = zip(chunks[:, *place], chunk_weights[:, *place], strict=True)
        parts = [dask.delayed(_with_chunk)(start, *pair) for pair in pairs]
        while len(parts) > 1:
            parts = [dask.delayed(sum)(parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
        totals += parts
    means: tuple[Mean, ...] = dask.compute(*totals)
    return _side_by_side(means, grid)


def _as_dask_array(lazy: Any, name: str) -> Any:
    array = lazy.to_dask_array() if hasattr(lazy, "to_dask_array") else lazy
    if not hasattr(array, "chunks") or array.ndim == 0:
        raise TypeError(f"{name} must be a Dask array with at least one axis, not {lazy!r}")
    if array.dtype.kind not in "fiubO":
        raise TypeError(f"{name} must be real numbers, not {array.dtype}")
    return dask.array.asanyarray(array)


def _lazy_weights(weights: Any, samples: Any, order: Order) -> Any:
    if hasattr(weights, "__dask_graph__"):
        array = _as_dask_array(weights, "weights")
    else:
        array = dask.array.from_array(containers.whole(weights, "weights", order))
    found = containers.element_axes(weights) or axes_of(samples)
    return order.impose(array, found, "weights") if array.ndim > 1 else array


def _weights_of_chunks(weights: Any, samples: Any) -> Any:
    """Return an array with the weights of each chunk of samples, or with None for each."""
    if weights is None:
        return np.full(samples.numblocks, None)
    wanted = samples.chunks[: weights.ndim]
    # Chunks of unknown length, as a filter leaves them, are checked when they meet.
    if np.isnan(samples.shape[0]) or np.isnan(weights.shape[0]):
        if weights.numblocks != samples.numblocks[: weights.ndim]:
            raise ValueError("weights must be chunked as the samples are, whose length is unknown")
    elif weights.shape in (samples.shape[:1], samples.shape):
        weights = weights.rechunk(wanted)
    else:
        raise ValueError(f"weights of shape {weights.shape} do not match {samples.shape} samples")
    chunks = weights.to_delayed()
    padding = (1,) * (samples.ndim - weights.ndim)
    return np.broadcast_to(chunks.reshape(chunks.shape + padding), samples.numblocks)


def _with_chunk(start: Any, chunk: Any, weights: Any = None) -> Any:
    mean = copy.copy(start)
    mean.extend(chunk, weights, threads=1)  # the cluster already uses the cores
    return mean


def _in_order(start: Mean, samples: Any) -> Mean:
    """Pass one mean from chunk to chunk, since each step depends on the count before it."""
    mean: Any = start
    for chunk in samples.rechunk(dict.fromkeys(range(1, samples.ndim), -1)).to_delayed().flat:
        mean = dask.delayed(_with_chunk)(mean, chunk)
    result: Mean = mean.compute()
    return result


def _side_by_side(means: tuple[Mean, ...], grid: tuple[int, ...]) -> Mean:
    """Join the means of the blocks into which chunks cut each sample."""
    if len(means) > 1:
        blocks = np.empty((*grid, 1), object)
        for place, mean in zip(np.ndindex(blocks.shape), means, strict=True):
            blocks[place] = core.dump(mean)
        core.load(means[0], np.block(blocks.tolist()), None)
    return means[0]
