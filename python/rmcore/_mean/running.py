"""`running_mean`."""

import operator
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments
from rmcore._core import mean as core
from rmcore._mean import options
from rmcore._mean import samples as containers
from rmcore.schedules import Schedule

_NO_START = np.empty(0)


def running_mean(
    samples: ArrayLike | Iterable[ArrayLike],
    schedule: Schedule | None = None,
    *,
    axis: int = 0,
    weights: ArrayLike | Iterable[float] | None = None,
    initial: ArrayLike | None = None,
    nan_policy: options.NanPolicy = "propagate",
    threads: int | None = None,
) -> _arguments.FloatArray:
    """Return the value of a `Mean` after each sample, as float64 in the shape of `samples`.

    A sample that is left out repeats the value before it, which is NaN before the first.

    Args:
        axis: The axis along which the samples follow one another.
        weights: One for each sample, or one for each of their numbers.
        threads: The most to use on a large array. By default, one for each core.

    The other arguments are those of `Mean`.
    """
    has_defaults = schedule is None and weights is None and initial is None and threads is None
    if has_defaults and type(axis) is int and axis == 0 and nan_policy == "propagate":
        plain = core.plain_running_mean(samples)
        if plain is not None:
            return plain
    description = options.describe(schedule)
    start = options.checked_initial(initial, description)
    policy = options.nan_policy_index(nan_policy)
    most = _arguments.thread_count(threads, 0)
    data, mask = containers.split_mask(containers.whole(samples, "samples"))
    means = out = np.empty_like(data, np.float64)
    if weights is not None:
        options.refuse_weights_under(schedule)
        weights = containers.whole(weights, "weights")
    if type(axis) is not int or axis != 0:
        order = _axis_first(axis, data.ndim)
        if weights is not None and weights.shape == data.shape:
            weights = weights.transpose(order)
        data, out = data.transpose(order), out.transpose(order)
        mask = None if mask is None else mask.transpose(order)
    if weights is not None:
        weights = containers.checked_weights(weights, data.shape)
    starts = _NO_START if start is None else _starts(start, data.shape[1:])
    if fault := core.running_mean(data, mask, weights, description, policy, starts, out, most):
        options.raise_fault(fault, weights)
    return means


def _axis_first(axis: int, dimensions: int) -> list[int]:
    try:
        index = operator.index(axis)
    except TypeError:
        raise TypeError(f"axis must be an integer, not {axis!r}") from None
    if not -dimensions <= index < dimensions:
        raise np.exceptions.AxisError(index, dimensions)
    order = list(range(dimensions))
    return [order.pop(index), *order]


def _starts(start: _arguments.Column, shape: _arguments.Shape) -> _arguments.FloatArray:
    if not isinstance(start, float) and start.shape != shape:
        raise ValueError(f"initial must be a number or have shape {shape}, not {start.shape}")
    return np.array(start, ndmin=1)
