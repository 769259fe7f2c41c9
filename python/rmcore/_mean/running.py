"""`running_mean`."""

import operator
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments
from rmcore._core import mean as core
from rmcore._mean import options
from rmcore._mean import samples as containers
from rmcore._mean.arrays import split_mask
from rmcore._mean.labels import Order, axes_of, reordered
from rmcore.schedules import Schedule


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
        samples: An array, a data frame or any iterable.
        schedule: The steps, as for `Mean`.
        axis: The axis along which the samples follow one another.
        weights: One for each sample, or one for each of their numbers.
        initial: Where a mean under a schedule starts. By default the first sample starts it.
        nan_policy: "propagate", "omit" or "raise", as for `Mean`.
        threads: The most to use on an array of many series. By default, one for each core.
    """
    description = None if schedule is None else options.describe(schedule)
    policy = options.policy_number(nan_policy)
    most = 0 if threads is None else _arguments.thread_count(threads, 0)
    is_plain = type(axis) is int and axis == 0 and weights is None and initial is None
    if is_plain and core.is_viewable(samples):
        return core.running_mean(samples, None, None, description, policy, None, most)

    start, order = options.checked_initial(initial, description), Order()
    array = containers.whole(samples, "samples", order)
    axis = _checked_axis(axis, array.ndim)
    first = (axis, *range(axis), *range(axis + 1, array.ndim))
    data, mask = split_mask(array.transpose(first))
    if weights is not None:
        options.refuse_weights_under(schedule)
        weights = containers.paired_weights(weights, samples, order, axis)
        weights = containers.checked_weights(weights, array.shape, axis)
        weights = weights.transpose(first) if weights.ndim > 1 else weights
    if isinstance(start, np.ndarray):
        if start.shape != (shape := data.shape[1:]):
            raise ValueError(f"initial must be a number or have shape {shape}, not {start.shape}")
        labels = axes_of(samples) or order.axes or ()
        wanted = labels if axis == 0 else labels[:-1]
        start = reordered(start, axes_of(initial), wanted, "initial")
    means = core.running_mean(data, mask, weights, description, policy, start, most)
    return means.transpose(*range(1, axis + 1), 0, *range(axis + 1, array.ndim))


def _checked_axis(axis: int, dimensions: int) -> int:
    try:
        index = operator.index(axis)
    except TypeError:
        raise TypeError(f"axis must be an integer, not {axis!r}") from None
    if not -dimensions <= index < dimensions:
        raise np.exceptions.AxisError(index, dimensions)
    return index % dimensions
