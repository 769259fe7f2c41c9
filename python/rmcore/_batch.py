"""The problems of one call on their way to the bindings, and their outcome on its way back."""

from typing import Any, TypeAlias

from rmcore import _arguments
from rmcore._arguments import Column, Shape
from rmcore._result import STATUSES, Explain, PerProblem, Result, Status, Trace

# The shape, the starts and the low and high bounds.
Problems: TypeAlias = tuple[Shape, Column, Column, Column]
# The last iterates, statuses and iterations, the highest status, and any roots that are not `last`.
Outcome: TypeAlias = tuple[PerProblem, PerProblem, PerProblem, int, PerProblem]

NO_FAILURE = Status.COMPLETED.value  # and below


def starts(x0: object, bounds: Any, labelled: dict[str, Any] | None = None) -> Column:
    """Check x0, and that it has the labels of the bounds and of a target's pandas inputs."""
    if bounds is not None or labelled:
        _arguments.check_labels({"x0": x0} | _arguments.named_bounds(bounds) | (labelled or {}))
    return _arguments.finite_values(x0, "x0")


def problems(
    x0: Column, bounds: Any, others: dict[str, Column], others_shape: Shape | None = None
) -> Problems:
    """Broadcast the starts and bounds with the target's named inputs, whose shape may be known."""
    low, high = _arguments.parse_bounds(bounds)
    is_shared = type(x0) is type(low) is type(high) is float
    if is_shared and others_shape is not None:
        shape = others_shape
    else:
        named = {"x0": x0, "the low bounds": low, "the high bounds": high}
        shape = _arguments.common_shape(named | others)
    if bounds is not None:
        _arguments.check_within(x0, low, high)
    if is_shared:
        return shape, x0, low, high
    column = _arguments.column
    return shape, column(x0, shape), column(low, shape), column(high, shape)


def result(outcome: Outcome, calls: PerProblem, explain: Explain, trace: Trace | None) -> Result:
    last, status, iterations, highest, root = outcome
    if type(status) is int:
        status = STATUSES[status]
    elif not status.ndim:
        last, status = float(last), STATUSES[highest]
        iterations, calls = int(iterations), int(calls)
        root = None if root is None else float(root)
    if root is None and highest <= NO_FAILURE:
        root = last
    return Result(last, status, iterations, calls, explain, trace, root)
