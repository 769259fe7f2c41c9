"""Step sizes a_k for k = 1, 2, ...

Any callable of k, or an array of steps, also serves as a schedule.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments
from rmcore._core import schedules as core

__all__ = ["Constant", "Harmonic", "Power", "Schedule"]


class _PowerLaw:
    """gain / (k + offset) ** exponent"""

    _law: tuple[float, float, float]

    def _set_law(self, gain: float, exponent: object, offset: object) -> None:
        offset = _arguments.finite_number(offset, "offset")
        if offset <= -1:
            raise ValueError(f"offset must be above -1, since k starts at 1, not {offset}")
        law = gain, _arguments.non_negative(exponent, "exponent"), offset
        if not np.isfinite(core.power_law(*law, 1)):
            raise ValueError(f"the first step, {gain} / {1 + offset} ** {exponent}, overflows")
        object.__setattr__(self, "_law", law)

    def __call__(self, k: ArrayLike) -> Any:
        """Return step k, or an array of steps for an array of k."""
        index = _arguments.real_values(k, "k")
        if np.any(index < 1):
            raise ValueError(f"k counts steps from 1, and got {np.min(index)}")
        return core.power_law(*self._law, index)

    @property
    def meets_conditions(self) -> bool:
        """Whether the steps sum to infinity and their squares do not, as Robbins-Monro needs."""
        return 0.5 < self._law[1] <= 1


@dataclass(frozen=True)
class Harmonic(_PowerLaw):
    """gain / (k + offset). The best gain is 1 / slope, and one under half of that is slow.

    Attributes:
        gain: Scales every step.
        offset: Shortens the first steps, as if this many had been taken.
    """

    gain: float = 1
    offset: float = 0

    def __post_init__(self) -> None:
        self._set_law(_arguments.positive(self.gain, "gain"), 1.0, self.offset)


@dataclass(frozen=True)
class Power(_PowerLaw):
    """gain / (k + offset) ** exponent. With `average=True` it suits a slope that is not known.

    Attributes:
        gain: Scales every step.
        exponent: How fast the steps shrink. Convergence needs more than 1/2 and at most 1.
        offset: Shortens the first steps, as if this many had been taken.
    """

    gain: float = 1
    exponent: float = 2 / 3
    offset: float = 0

    def __post_init__(self) -> None:
        self._set_law(_arguments.positive(self.gain, "gain"), self.exponent, self.offset)


@dataclass(frozen=True)
class Constant(_PowerLaw):
    """The same step every time. It tracks a moving root, and never averages the noise away.

    Attributes:
        step: Its size.
    """

    step: float

    def __post_init__(self) -> None:
        self._set_law(_arguments.positive(self.step, "step"), 0.0, 0.0)


_DEFAULT = Harmonic()
_BUILTIN = (Harmonic, Power, Constant)

Schedule: TypeAlias = Callable[[int], float] | ArrayLike
_Description: TypeAlias = (
    tuple[float, float, float] | Callable[[int], float] | _arguments.FloatArray
)


def _describe(schedule: Any) -> _Description:
    """Return a schedule as the bindings take it."""
    if type(schedule).__call__ is _PowerLaw.__call__:
        law: tuple[float, float, float] = schedule._law
        return law
    if isinstance(schedule, type):
        raise TypeError(f"schedule must be an instance, as in {schedule.__name__}(...)")
    if callable(schedule):
        function: Callable[[int], float] = schedule
        return function
    if isinstance(schedule, list | tuple) and any(step is None for step in schedule):
        raise ValueError("schedule has a missing step (None)")
    steps = _arguments.real_array(schedule, "schedule")
    if steps.ndim == 0:
        raise TypeError(f"schedule must be a callable or an array; for one step, Constant({steps})")
    if steps.ndim != 1 or steps.size == 0:
        raise ValueError(f"schedule must list one or more steps, and has shape {steps.shape}")
    if not (steps.min() >= 0 and steps.max() < np.inf):
        (k,) = _arguments.first_index(~((steps >= 0) & (steps < np.inf)))
        raise ValueError(
            f"schedule has {steps[k]} as step {k + 1}; a step must be a finite number, zero or more"
        )
    return _arguments.contiguous(steps)
