"""The options that `Mean` and `running_mean` share."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from rmcore import _arguments, schedules
from rmcore._core import mean as core
from rmcore._core.schedules import power_law
from rmcore._mean.labels import Order, axes_of

NanPolicy: TypeAlias = Literal["propagate", "omit", "raise"]

NAN_POLICIES: tuple[NanPolicy, ...] = get_args(NanPolicy)  # in the core's order


def reset(
    mean: core.Accumulator,
    schedule: schedules.Schedule | None,
    nan_policy: NanPolicy,
    initial: object = None,
) -> None:
    """Empty the mean, and give it these options."""
    description, order = describe(schedule), Order()
    start = order.impose(checked_initial(initial, description), axes_of(initial), "initial")
    kept = description if isinstance(description, np.ndarray) else schedule
    core.reset(mean, kept, description, policy_number(nan_policy), start, order.axes)


def policy_number(nan_policy: NanPolicy) -> int:
    try:
        return NAN_POLICIES.index(nan_policy)
    except ValueError:
        raise ValueError(
            f"nan_policy must be 'propagate', 'omit' or 'raise', not {nan_policy!r}"
        ) from None


def describe(schedule: schedules.Schedule | None) -> "schedules._Description | None":
    """Return the schedule as the bindings take it, or None where it gives the sample mean."""
    if schedule is None:
        return None
    description = schedules._describe(schedule)
    if isinstance(description, np.ndarray):
        return description.copy()  # a mean keeps it, and the caller may change theirs
    return None if description == (1, 1, 0) else description


def checked_initial(
    initial: object, description: "schedules._Description | None"
) -> _arguments.Column | None:
    if initial is None:
        return None
    start = _arguments.finite_values(initial, "initial")
    if _first_step(description) == 1:
        raise ValueError(
            "initial would be erased, since the first step is 1; use a schedule that starts "
            "lower, such as Harmonic(offset=n), which counts it as n samples"
        )
    return start


def _first_step(description: "schedules._Description | None") -> object:
    if description is None:
        return 1
    if isinstance(description, tuple):
        return power_law(*description, 1.0)
    return description[0] if isinstance(description, np.ndarray) else description(1)


def refuse_weights_under(schedule: schedules.Schedule | None) -> None:
    if schedule is not None:
        raise ValueError("weights cannot go with a schedule, whose steps already set the weights")
