"""What solve returns."""

import math
from typing import Any, NamedTuple

from rmcore._arguments import FloatArray
from rmcore._core import solve as core
from rmcore._result import STATUSES, Result, Status, Trace
from rmcore._solve import formatting, messages
from rmcore._solve.state import NotANumber, State


class Path(NamedTuple):
    """Where the search stood after each stage. The interval is NaN until there is one."""

    evaluations: FloatArray
    x: FloatArray
    low: FloatArray
    high: FloatArray


class SolveResult(Result):
    """A `Result` with an error bar. For a system, each field has an entry for each unknown.

    Attributes:
        interval: The confidence interval (low, high) for the root; NaN where there is no root.
        confidence: The share of such intervals that hold the root.
        stderr: The root's standard error.
        slope: The slope of g's mean at the root; for a system the Jacobian, a row an equation.
        covariance: The root's covariance matrix; for one unknown, its variance.
        integer_root: With `integer=True`, the root's ceiling; None otherwise, or with no root.
        evaluations_needed: About how many more evaluations the tolerance would take.
        target: The mean that was asked for.
        iterations: Stages completed.
        trace: With `trace=True`, each point evaluated and the observation there.
        path: With `trace=True`, the `evaluations`, `x`, `low` and `high` after each stage.
    """

    __module__ = "rmcore"
    __slots__ = (
        "_fit", "_free", "_noiseless", "confidence", "covariance", "evaluations_needed",
        "integer_root", "interval", "path", "slope", "stderr", "target",
    )  # fmt: skip

    def __init__(self, state: State, nan: NotANumber | None = None, traced: bool = True) -> None:
        problem, engine = state.problem, state.engine
        (code, root, low, high, stderr, last, self.slope, covariance, self._free, self._noiseless,
         stages, self.evaluations_needed) = engine.report()  # fmt: skip
        status = STATUSES[code]
        if nan is not None:
            status, last = Status.NON_FINITE, problem.as_given(nan.x)
            root, low, high, stderr, covariance = (
                values * math.nan for values in (root, low, high, stderr, covariance)
            )
        super().__init__(last, status, stages, state.function_calls, "", root=root)
        self.interval: tuple[Any, Any] = (low, high)
        self.stderr, self.covariance = stderr, covariance
        self.confidence = state.goal.confidence
        self.target = problem.as_given(problem.target)
        self.integer_root: Any = _ceiling(root) if problem.integer else None
        self.path: Path | None = None
        self._fit: tuple[FloatArray, FloatArray] | None = None
        if traced and engine.tracing():
            self._keep_trace(state)
        self._explain = messages.for_nan(nan, problem) if nan else messages.explain(self, state)

    def _keep_trace(self, state: State) -> None:
        fields = state.engine.trace()
        x, y, last, low, high = (
            fields[f"trace_{name}"].reshape(-1, *state.problem.shape)
            for name in ("x", "y", "stage_last", "stage_low", "stage_high")
        )
        self.trace = Trace(x, y)
        self.path = Path(fields["trace_stage_evaluations"], last, low, high)
        if isinstance(state.engine, core.ScalarEngine):
            self._fit = state.engine.curve()

    def _shown(self) -> dict[str, object]:
        fields: dict[str, object] = {"root": self.root}
        if formatting.has_estimate(self):
            if self.integer_root is not None:
                fields["integer_root"] = self.integer_root
            fields[f"{100 * self.confidence:g}% interval"] = formatting.intervals(self)
            fields["stderr"] = formatting.rounded(self.stderr, 3)
            if isinstance(self.slope, float):
                fields["slope"] = formatting.rounded(self.slope, 3)
        else:
            fields["last"] = self.last
        return fields | {"status": self.status.name, "function_calls": self.function_calls}


def _ceiling(root: Any) -> Any:
    if isinstance(root, float):
        return None if math.isnan(root) else math.ceil(root)
    return None if math.isnan(root[0]) else (-(-root // 1)).astype(int)
