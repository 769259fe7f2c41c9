"""Robbins-Monro steps for a loop that the caller owns."""

import copyreg
import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rmcore import _arguments, _batch, schedules
from rmcore._arguments import Shape
from rmcore._callbacks import show
from rmcore._core import robbins_monro as _core
from rmcore._result import check_pickle_version

PICKLE_VERSION = 1


class RobbinsMonro(_core.Stepper):
    """The recurrence `x <- x - a_k * y`, for observations that come from your own loop.

    `update(y)` takes one step. `toward(sample)` is `update(x - sample)`: the incremental mean, and
    with `sample = reward + discount * value` temporal-difference learning. It passes no verdict, so
    it can track a root that moves.

    With an array x0, both take `at=`, the element to move: an index or a tuple, as in NumPy. Arrays
    of them, or a tuple of arrays, name many steps, which are taken in order. Without `at`, give a
    value for every element. A bad index or a non-finite number raises, and changes nothing.

    Args:
        x0: The start: a number, or an array for a table of values.
        schedule: The steps a_k: one of `rmcore.schedules`, a callable of k or an array. Each
            element counts its own k.
        bounds: `(low, high)`, to which each iterate is clipped. None leaves a side open.
        average: Make `root` the mean of the iterates after about the first tenth (Polyak-Ruppert).

    Attributes:
        x: The iterate. For an array it is a read-only view that follows the steps, so copy it to
            keep it.
        count: The steps taken; for an array, a view of those of each element.
        root: The average if it was asked for, else x.
    """

    __module__ = "rmcore"
    __slots__ = ("__weakref__", "_averages", "_bounds", "_schedule")

    def __init__(
        self,
        x0: ArrayLike,
        schedule: schedules.Schedule = schedules._DEFAULT,
        *,
        bounds: Any = None,
        average: bool = False,
    ) -> None:
        shape, start, low, high = _batch.problems(_batch.starts(x0, bounds), bounds, {})
        averages = np.zeros((*shape, _core.EPOCHS)) if average else None
        self._set_up(np.full(shape, start), 0, averages, schedule, (low, high))

    def _set_up(self, x: Any, count: Any, averages: Any, schedule: Any, bounds: Any) -> None:
        """Take copies of the caller's arrays, but for x and the averages, which are its own."""
        sizes = schedules._describe(schedule)
        if isinstance(sizes, np.ndarray):
            schedule = sizes = sizes.copy()
        bounds = tuple(side if isinstance(side, float) else side.copy() for side in bounds)
        counts = np.full(x.shape, count, np.int64)
        x.flags.writeable = counts.flags.writeable = False
        self._hold(sizes, x.view(), counts.view(), averages, *bounds)
        self._schedule, self._bounds, self._averages = schedule, bounds, averages

    @property
    def root(self) -> Any:
        roots = self._roots()
        return roots if roots.ndim else float(roots)

    def _update(self, y: ArrayLike, at: Any = None) -> None:
        self._step(y, "y", at)

    def _toward(self, sample: ArrayLike, at: Any = None) -> None:
        self._step(sample, "sample", at)

    def _step(self, given: ArrayLike, name: str, at: Any) -> None:
        values, shape = _arguments.real_array(given, name), np.shape(self.x)
        elements = None
        if at is not None:
            indices = _each_axis(at, shape)
            _arguments.check_labels({name: given} | {f"at[{i}]": v for i, v in enumerate(indices)})
            elements = _elements(indices, shape)
            if values.shape != elements.shape:
                both = _arguments.common_shape({name: values, "at": elements})
                values, elements = np.broadcast_to(values, both), np.broadcast_to(elements, both)
        elif values.shape != shape:
            remedy = "give a value for each element, or name them with at=" if shape else "give one"
            raise ValueError(f"{name} has shape {values.shape} and x has shape {shape}: {remedy}")
        # The steps change x and count, and must not change their own inputs.
        if shape and np.may_share_memory(values, self.x):
            values = values.copy()
        if elements is not None and np.may_share_memory(elements, self.count):
            elements = elements.copy()
        if values.size and (failed := self._take(elements, values, name == "sample")) >= 0:
            _arguments.finite_values(values, name)
            raise ValueError(f"the step for {name} = {values.flat[failed]} would make x overflow")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(x={show(self.x)}, count={show(self.count)})"

    def __reduce__(self) -> tuple[Any, ...]:
        state = {
            "version": PICKLE_VERSION,
            "x": self.x,
            "count": self.count,
            "averages": self._averages,
            "schedule": self._schedule,
            "bounds": self._bounds,
            "attributes": getattr(self, "__dict__", None),  # of a subclass
        }
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_pickle_version(self, state["version"], PICKLE_VERSION)
        x, averages = np.array(state["x"], float, order="C"), state["averages"]
        if averages is not None:
            averages = np.array(averages, float, order="C").reshape(*x.shape, _core.EPOCHS)
        if np.min(state["count"], initial=0) < 0:
            raise ValueError("this pickled RobbinsMonro is damaged: it has a negative count")
        self._set_up(x, state["count"], averages, state["schedule"], state["bounds"])
        if state["attributes"]:
            vars(self).update(state["attributes"])


def _each_axis(at: Any, shape: Shape) -> tuple[Any, ...]:
    """Return the indices along each axis."""
    if not shape:
        raise IndexError("at= is for an array x0, and x is one number")
    if not isinstance(at, tuple):
        are_tuples = len(shape) > 1 and np.shape(at)[-1:] == (len(shape),)
        at = tuple(np.moveaxis(np.asanyarray(at), -1, 0)) if are_tuples else (at,)
    if len(at) != len(shape):
        raise IndexError(
            f"at must have one index for each axis of x, whose shape is {shape}, "
            f"and has {len(at)}: {reprlib.repr(at)}"
        )
    return tuple(at)


def _elements(indices: tuple[Any, ...], shape: Shape) -> NDArray[Any]:
    """Return the positions in the flattened table."""
    checked = []
    for axis, (given, length) in enumerate(zip(indices, shape, strict=True)):
        index = np.asarray(given)
        if (index.size and index.dtype.kind not in "iu") or np.ma.is_masked(given):
            raise TypeError(f"at must be integers, not {reprlib.repr(given)}")
        low, high = int(index.min(initial=0)), int(index.max(initial=0))
        if index.size and (low < -length or high >= length):
            bad = low if low < -length else high
            raise IndexError(f"at has the index {bad} on axis {axis}, whose length is {length}")
        index = index.astype(np.int64, copy=False)
        checked.append(index % length if low < 0 else index)
    return np.asarray(np.ravel_multi_index(checked, shape)) if len(shape) > 1 else checked[0]
