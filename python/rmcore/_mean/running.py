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
    description = None if schedule is None else options.describe(schedule)
    if weights is None and initial is None and threads is None:
        means = core.try_running_mean(samples, axis, description, nan_policy)
        if means is not None:
            return means
    start = options.checked_initial(initial, description)
    most = _arguments.thread_count(threads, 0)
    data, mask = containers.split_mask(containers.whole(samples, "samples"))
    axis = _checked_axis(axis, data.ndim)
    if weights is not None:
        options.refuse_weights_under(schedule)
        weights = containers.checked_weights(containers.whole(weights, "weights"), data.shape, axis)
    sample_shape = data.shape[:axis] + data.shape[axis + 1 :]
    starts = _NO_START if start is None else _starts(start, sample_shape)
    means, fault = core.running_mean(
        data, axis, description, nan_policy, mask, weights, starts, most
    )
    if fault:
        options.raise_fault(fault, weights)
    return means


def _checked_axis(axis: int, dimensions: int) -> int:
    try:
        index = operator.index(axis)
    except TypeError:
        raise TypeError(f"axis must be an integer, not {axis!r}") from None
    if not -dimensions <= index < dimensions:
        raise np.exceptions.AxisError(index, dimensions)
    return index % dimensions


def _starts(start: _arguments.Column, shape: _arguments.Shape) -> _arguments.FloatArray:
    if not isinstance(start, float) and start.shape != shape:
        raise ValueError(f"initial must be a number or have shape {shape}, not {start.shape}")
    return np.array(start, ndmin=1)
