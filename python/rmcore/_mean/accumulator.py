"""`Mean`. Its state, `update` and the statistics are those of its compiled base class."""

from collections.abc import Iterable
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments
from rmcore._core import mean as core
from rmcore._mean import options, pickling
from rmcore._mean import samples as containers
from rmcore._mean.arrays import Array, as_array, split_mask
from rmcore._mean.labels import Axes, Order, axes_of, reordered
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
    Elements with labels, as in a data frame, are paired by label and keep their first order.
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
        is_default = schedule is None and initial is None and nan_policy == "propagate"
        if not (is_default and self._is_new):
            options.reset(self, schedule, nan_policy, initial)

    @property
    def schedule(self) -> Schedule | None:
        """The schedule that it was given."""
        schedule = core.settings(self)[0]
        return schedule.copy() if isinstance(schedule, np.ndarray) else schedule

    @property
    def nan_policy(self) -> options.NanPolicy:
        """The policy that it was given."""
        return options.NAN_POLICIES[core.settings(self)[1]]

    def _as_batch(
        self, x: ArrayLike, weight: ArrayLike | None = None
    ) -> tuple[Array, Array | None, Array | None, Axes | None]:
        """Convert what `update` cannot read by itself: lists, masks, labels and mistakes."""
        schedule, _, labels, _ = core.settings(self)
        order, found = Order(labels), axes_of(x)
        sample = order.impose(as_array(x, "x"), found, "x")[np.newaxis]
        if weight is None:
            return *split_mask(sample), None, order.axes
        options.refuse_weights_under(schedule)
        weights = as_array(weight, "weight")
        if weights.shape not in ((), sample.shape[1:]):
            raise ValueError(f"weight must be a number or have the shape of x, not {weights.shape}")
        if weights.ndim:
            weights = order.impose(weights, axes_of(weight) or found, "weight")
        weights = containers.checked_weights(weights[np.newaxis], sample.shape)
        return *split_mask(sample), weights, order.axes

    def extend(
        self,
        samples: ArrayLike | Iterable[ArrayLike],
        weights: ArrayLike | Iterable[float] | None = None,
        *,
        threads: int | None = None,
    ) -> None:
        """Take many samples.

        Args:
            samples: An array or a data frame with a sample in each row, or any iterable. A Dask
                array is reduced where its chunks are.
            weights: One for each sample, or one for each of their numbers.
            threads: The most to use on a large array. By default, one for each core.
        """
        if weights is None and threads is None and self._try_extend(samples):
            return None
        most = _arguments.thread_count(threads, 0)
        schedule, _, labels, revision = core.settings(self)
        if weights is not None:
            options.refuse_weights_under(schedule)
        order, is_lazy = Order(labels), hasattr(samples, "__dask_graph__")
        if not is_lazy and containers.fits_one_array(samples):
            return self._take(samples, weights, order, most)

        # The parts go into another mean, so that an error partway leaves this one whole.
        draft = Mean(nan_policy=self.nan_policy)
        if schedule is not None:
            core.copy(draft, self, None)
        if is_lazy:
            from rmcore._mean import cluster

            draft = cluster.extended(draft, samples, weights, order)
            core.load(draft, core.dump(draft), order.axes)
        else:
            draft._take(samples, weights, order, most)
        if schedule is None:
            Mean.__iadd__(self, draft)
        elif not core.copy(self, draft, revision):
            raise RuntimeError(
                "the Mean changed while extend was reading the samples, and under a schedule "
                "their order matters; none of them was taken"
            )
        return None

    def _take(self, samples: Any, weights: Any, order: Order, threads: int) -> None:
        for part, own in containers.batches(samples, weights, order):
            core.extend(self, *split_mask(part), own, order.axes, threads)

    def __iadd__(self, other: "Mean") -> Self:
        if not isinstance(other, Mean):
            return NotImplemented
        schedule, _, wanted, _ = core.settings(self)
        other_schedule, _, found, _ = core.settings(other)
        if schedule is not None or other_schedule is not None:
            raise ValueError("means under a schedule cannot be merged: their order matters")
        if found and wanted and found != wanted:
            fields = reordered(
                np.moveaxis(core.dump(other), -1, 0), found, wanted, "the other Mean"
            )
            other = Mean()
            core.load(other, np.moveaxis(fields, 0, -1), wanted)
        core.merge(self, other)
        return self

    def __add__(self, other: "Mean") -> Self:
        return self.__copy__().__iadd__(other)

    def __radd__(self, other: int) -> Self:
        """Let `sum(means)` work, which starts from 0."""
        return self + Mean() if type(other) is int and other == 0 else NotImplemented

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        core.copy(twin, self, None)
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


core.add_update(Mean)
