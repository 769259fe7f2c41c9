"""`Mean`. Its state, `update`, `extend` and the statistics are those of its compiled base class."""

from collections.abc import Iterable
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments
from rmcore._core import mean as core
from rmcore._mean import options, pickling
from rmcore._mean import samples as containers
from rmcore._mean.samples import Array
from rmcore.schedules import Schedule


class Mean(core.Accumulator):
    """The incremental mean w <- w - a_k * (w - x), with its variance and standard error.

    Args:
        schedule: The steps a_k. By default 1 / k, which gives the sample mean;
            `Constant(step)` gives a mean that tracks a moving level.
        initial: Where a mean under a schedule starts. By default the first sample starts it.
        nan_policy: Whether a NaN sample makes the mean NaN ("propagate"), is left out ("omit")
            or is an error ("raise"). Masked samples are always left out.

    A call that raises leaves the mean as it was. `a + b` is the mean of both their samples.
    """

    __module__ = "rmcore"  # pickles refer to the public name
    __slots__ = ("__weakref__",)

    def __init__(
        self,
        schedule: Schedule | None = None,
        *,
        initial: ArrayLike | None = None,
        nan_policy: options.NanPolicy = "propagate",
    ) -> None:
        options.reset(self, schedule, nan_policy, initial)

    @property
    def schedule(self) -> Schedule | None:
        schedule = core.settings(self)[0]
        return schedule.copy() if isinstance(schedule, np.ndarray) else schedule

    @property
    def nan_policy(self) -> options.NanPolicy:
        return core.settings(self)[1]

    def _update(self, x: ArrayLike, weight: ArrayLike | None = None) -> None:
        """Take what `update` cannot by itself: lists, masks, unusual numbers and mistakes."""
        sample = containers.as_array(x, "x")[np.newaxis]
        if weight is None:
            return self._take(sample, None, 0)
        options.refuse_weights_under(core.settings(self)[0])
        weights = containers.as_array(weight, "weight")
        if weights.shape not in ((), sample.shape[1:]):
            raise ValueError(f"weight must be a number or have the shape of x, not {weights.shape}")
        return self._take(sample, containers.checked_weights(weights[np.newaxis], sample.shape), 0)

    def _extend(
        self,
        samples: ArrayLike | Iterable[ArrayLike],
        weights: ArrayLike | Iterable[float] | None = None,
        *,
        threads: int | None = None,
    ) -> None:
        """Take what `extend` cannot by itself: anything but a plain array alone."""
        most = _arguments.thread_count(threads, 0)
        if weights is not None:
            options.refuse_weights_under(core.settings(self)[0])
        is_lazy = hasattr(samples, "__dask_graph__")
        if not is_lazy and containers.fits_one_array(samples):
            array = containers.whole(samples, "samples")
            if weights is not None:
                weights = containers.whole(weights, "weights")
                weights = containers.checked_weights(weights, array.shape)
            return self._take(array, weights, most)

        # The parts go into another mean, so that an error partway leaves this one whole.
        staged = Mean.__new__(Mean)
        is_scheduled = core.settings(self)[0] is not None
        revision = core.copy(staged, self, is_scheduled)
        if is_lazy:
            from rmcore._mean import cluster

            staged = cluster.extended(staged, samples, weights)
        else:
            for part, part_weights in containers.batches(samples, weights):
                staged._take(part, part_weights, most)
        if not is_scheduled:
            core.merge(self, staged)
        elif not core.replace(self, staged, revision):
            raise RuntimeError(
                "the Mean changed while extend was reading the samples, and under a schedule "
                "their order matters; none of them was taken"
            )
        return None

    def _take(self, samples: Array, weights: Array | None, threads: int) -> None:
        data, mask = containers.split_mask(samples)
        if fault := core.extend(self, data, mask, weights, threads):
            options.raise_fault(fault, weights)

    def __iadd__(self, other: "Mean") -> Self:
        if not isinstance(other, Mean):
            return NotImplemented
        if core.settings(self)[0] is not None or core.settings(other)[0] is not None:
            raise ValueError("means under a schedule cannot be merged: their order matters")
        core.merge(self, other)
        return self

    def __add__(self, other: "Mean") -> Self:
        return self.__copy__().__iadd__(other)

    def __radd__(self, other: int) -> Self:
        """Let `sum(means)` work, which starts from 0."""
        return self + Mean() if type(other) is int and other == 0 else NotImplemented

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        core.copy(twin, self, True)
        if hasattr(self, "__dict__"):
            vars(twin).update(vars(self))
        return twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return pickling.reduce(self, type(self) is Mean, int(protocol))

    def __setstate__(self, state: object) -> None:
        pickling.restore(self, state)

    def __repr__(self) -> str:
        shown = {"value": self.value, "stderr": self.stderr, "count": self.count}
        if (schedule := core.settings(self)[0]) is not None:
            shown["schedule"] = schedule
        if self.nan_policy != "propagate":
            shown["nan_policy"] = self.nan_policy
        with np.printoptions(threshold=8):
            fields = ", ".join(f"{name}={value!r}" for name, value in shown.items())
        return f"{type(self).__name__}({fields})"


Mean._specialize()
