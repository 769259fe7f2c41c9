"""What every solver returns, and the error that carries it when one fails."""

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rmcore._arguments import FloatArray, first_index
from rmcore._callbacks import show

PerProblem: TypeAlias = Any  # a Python scalar for one problem, an array for many

PICKLE_VERSION = 2  # of a Result; the first had no number


class Status(enum.IntEnum):
    """How a run ended; it prints as its name. Many problems give an array of the values."""

    CONVERGED = 0
    COMPLETED = 1
    RUNNING = 2
    INVALID_ARGUMENT = 3
    MAX_ITERATIONS = 4
    DIVERGED = 5
    STALLED = 6
    NON_FINITE = 7
    NO_ROOT = 8
    NO_ROOT_IN_BOUNDS = 9
    POLE = 10
    JUMP = 11
    UNDERFLOW = 12
    NO_DEPENDENCE = 13
    BUDGET_TOO_SMALL = 14
    TOLERANCE_NOT_MET = 15
    UNIDENTIFIED = 16
    SHARED_NOISE = 17
    UNCONFIRMED = 18
    NOT_REPEATABLE = 19
    NEEDS_COVARIANCE = 20

    def __str__(self) -> str:
        return self.name

    def __format__(self, spec: str) -> str:
        return format(self.value if spec.endswith("d") else self.name, spec)


Status.__module__ = "rmcore"
STATUSES = tuple(Status)  # indexing this is ten times quicker than calling Status
_WITH_ROOT = frozenset(
    {Status.CONVERGED, Status.COMPLETED, Status.TOLERANCE_NOT_MET, Status.UNCONFIRMED}
)

# Gives cause and remedy for one problem from its status, last iterate and iterations.
Explain: TypeAlias = Callable[[Status, Any, int], str]


class Trace(NamedTuple):
    """The points of a run, starting with x0, and what the target gave there.

    Steps run along axis 0. Among many problems, one that ended early is padded with NaN.
    """

    x: FloatArray
    y: FloatArray


class Result:
    """The outcome of a solver. For many problems each field is an array in their shape.

    Attributes:
        root: The estimate, or NaN where no root was found.
        last: The final iterate, whatever the outcome.
        converged: Whether the root is proven to the tolerance.
        status: How the run ended.
        message: That in words, with the cause and a remedy for a failure.
        iterations: Steps taken.
        function_calls: Evaluations of the target, for each problem.
        trace: The whole path with `trace=True`, else None.
    """

    __module__ = "rmcore"
    __slots__ = ("_explain", "_root", "function_calls", "iterations", "last", "status", "trace")

    def __init__(
        self,
        last: PerProblem,
        status: PerProblem,
        iterations: PerProblem,
        function_calls: PerProblem,
        explain: Explain | str,
        trace: Trace | None = None,
        root: PerProblem = None,
    ) -> None:
        self.last = last
        self.status = status
        self.iterations = iterations
        self.function_calls = function_calls
        self._explain = explain
        self.trace = trace
        self._root = root  # None where it follows from `last` and `status`

    @property
    def root(self) -> PerProblem:
        if self._root is None:
            if not self._failed():
                self._root = self.last
            elif isinstance(self.status, Status):
                self._root = self.last * math.nan
            else:
                self._root = np.where(self.status > Status.COMPLETED.value, np.nan, self.last)
        return self._root

    @property
    def converged(self) -> PerProblem:
        return self.status == Status.CONVERGED.value

    @property
    def message(self) -> str:
        if isinstance(self._explain, str):
            return self._explain
        if isinstance(self.status, Status):
            return self._explain(self.status, self.last, self.iterations)
        if self.status.size == 0:
            return "There were no problems to solve."
        counts = np.bincount(self.status.ravel())
        tally = ", ".join(
            f"{counts[code]:,} {STATUSES[code].name.lower()}" for code in np.flatnonzero(counts)
        )
        summary = f"Of {self.status.size:,} problems: {tally}."
        if not self._failed():
            if len(counts) <= Status.COMPLETED:
                return summary
            return f"{summary} {self._explain(Status.COMPLETED, self.last, self.iterations.max())}"
        i = first_index(self.status > Status.COMPLETED.value)
        why = self._explain(STATUSES[self.status[i]], float(self.last[i]), int(self.iterations[i]))
        return f"{summary} The first to fail is at index {list(i)}. {why}"

    def _failed(self) -> bool:
        if isinstance(self.status, Status):
            return self.status not in _WITH_ROOT
        return bool(self.status.max(initial=0) > Status.COMPLETED.value)

    def _shown(self) -> dict[str, object]:
        """Return the fields that the repr lists."""
        fields: dict[str, object] = {"root": self.root}
        if self._failed():
            fields["last"] = self.last
        if isinstance(self.status, Status):
            fields["status"] = self.status
        return fields | {"iterations": self.iterations, "function_calls": self.function_calls}

    def __repr__(self) -> str:
        fields = self._shown() | {"message": self.message}
        width = max(map(len, fields))
        indent = "\n" + " " * (width + 4)
        rows = (
            f"  {name:>{width}}: " + show(v).replace("\n", indent) for name, v in fields.items()
        )
        return "\n".join([type(self).__name__, *rows])

    def __getstate__(self) -> Any:
        state: Any = super().__getstate__()
        return state[0], state[1] | {"_explain": self.message, "_version": PICKLE_VERSION}

    def __setstate__(self, state: Any) -> None:
        fields = (state[0] or {}) | state[1]
        check_pickle_version(self, fields.pop("_version", 1), PICKLE_VERSION)
        for name, value in fields.items():
            setattr(self, name, value)


class ConvergenceError(RuntimeError):
    """A solver found no root.

    Attributes:
        result: What it had, as `throw=False` would return it.
        solver: From `solve` or `calibrate`, the Solver that can go on from all that was observed.
    """

    __module__ = "rmcore"
    solver: Any = None

    def __init__(self, result: Result) -> None:
        super().__init__(result.message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,), self.__dict__


def check_pickle_version(stored: object, version: int, newest: int) -> None:
    if version > newest:
        raise ValueError(
            f"this {type(stored).__name__} was pickled in format {version} by a newer rmcore, and "
            f"this one reads up to format {newest}; upgrade rmcore"
        )


def raise_on_failure(result: Result, cause: BaseException | None) -> None:
    """`cause` is the target's latest error that counted as a non-finite observation."""
    if result._failed():
        raise ConvergenceError(result) from cause
