"""What solve and calibrate return."""

import math
from typing import Any, NamedTuple

import numpy as np

from rmcore import _arguments
from rmcore._arguments import FloatArray
from rmcore._core import solve as core
from rmcore._result import Result, Status, Trace
from rmcore._solve import formatting, messages
from rmcore._solve.names import Names
from rmcore._solve.report import Report
from rmcore._solve.state import NotANumber, State


class Path(NamedTuple):
    """Where the search stood after each stage. The interval is NaN until there is one."""

    evaluations: FloatArray
    x: FloatArray
    low: FloatArray
    high: FloatArray


class Estimate(Result):
    """What the results of `solve` and `calibrate` share."""

    __slots__ = (
        "_engine", "_equations", "_unknowns", "confidence", "covariance", "evaluations_needed",
        "failures", "interval", "path", "slope", "stderr",
    )  # fmt: skip

    def __init__(self, state: State, report: Report, nan: NotANumber | None = None) -> None:
        unknowns, equations = state.problem.unknowns, state.problem.equations
        message = messages.for_nan(nan, state) if nan else messages.explain(report, state)
        super().__init__(
            unknowns.give(report.last), report.status, report.stages, state.function_calls, message,
            root=unknowns.give(report.root),
        )  # fmt: skip
        self._unknowns, self._equations = unknowns, equations
        self._engine: core.Engine | None = state.engine.copy()
        self.interval: tuple[Any, Any] = (unknowns.give(report.low), unknowns.give(report.high))
        self.stderr = unknowns.give(report.stderr)
        self.slope = _matrix(report.slope, equations, unknowns)
        self.covariance = _matrix(report.covariance, unknowns, unknowns)
        self.confidence = state.goal.confidence
        self.evaluations_needed = report.evaluations_needed
        self.failures = state.engine.failures()
        self.path: Path | None = None
        if state.engine.tracing():
            self._engine = core.Engine.load(_untraced(state.engine), bool(unknowns.shape))
            fields = state.engine.trace()
            x, y, last, low, high = (
                names.to_caller(fields[f"trace_{name}"].reshape(-1, *names.shape))
                for name in ("x", "y", "stage_last", "stage_low", "stage_high")
                for names in [equations if name == "y" else unknowns]
            )
            self.trace = Trace(x, y)
            self.path = Path(fields["trace_stage_evaluations"], last, low, high)

    def mean_at(self, x: Any) -> tuple[Any, Any, Any]:
        """Return the mean of g at x, and the low and high ends of its confidence interval.

        Args:
            x: A point in the form of x0. For one unknown, an array of points serves too.

        Returns:
            Three values in the form of the target, each NaN where the fit does not reach.
        """
        unknowns, equations = self._unknowns, self._equations
        points = _arguments.real_array(unknowns.read_point(x), "x")
        if points.shape != unknowns.shape and (unknowns.shape or equations.shape):
            raise ValueError(f"x must be one point, of shape {unknowns.shape}, not {points.shape}")
        unknown = ([math.nan] * equations.size,) * 3
        found = [
            self._engine.mean_at(point) if self._engine else unknown
            for point in points.reshape(-1, unknowns.size)
        ]
        if points.shape == unknowns.shape:
            mean, low, high = map(equations.give, found[0])
        else:
            mean, low, high = np.reshape(found, (-1, 3)).T.reshape(3, *points.shape)
        return mean, low, high

    def _flat(self, fields: dict[str, Any], **more: object) -> dict[str, Any]:
        """Return `fields`, which have an entry for each unknown, and what every result has."""
        names, flat = self._unknowns, {}
        for field, values in fields.items():
            for label, value in zip(names.labels, as_list(values), strict=True):
                flat[field if names.kind == "number" else f"{field}_{label}"] = value
        flat |= more | {
            "confidence": self.confidence, "converged": self.converged, "status": self.status.name,
            "function_calls": self.function_calls, "failures": self.failures,
            "message": self.message,
        }  # fmt: skip
        return {
            k: v if not isinstance(v, float) or math.isfinite(v) else None for k, v in flat.items()
        }

    def _rows(self) -> list[tuple[str, float, float, float, float]]:
        """Return each unknown's title, estimate, standard error and interval."""
        names = self._unknowns
        titles = [title for title, _ in names.titled(names.keys)]
        return list(
            zip(titles, *map(as_list, (self.root, self.stderr, *self.interval)), strict=True)
        )

    def _table(self, heading: str) -> str:
        rows = [
            (
                title,
                formatting.to_precision(value, error),
                f"{error:.3g}",
                formatting.interval(*ends),
            )
            for title, value, error, *ends in self._rows()
        ]
        return formatting.table([("", heading, "stderr", self._interval_title), *rows])

    @property
    def _interval_title(self) -> str:
        return f"{100 * self.confidence:g}% interval"

    @property
    def _has_estimate(self) -> bool:
        return not math.isnan(as_list(self.root)[0])

    def _ending(self) -> dict[str, object]:
        last = {} if self._has_estimate else {"last": self.last}
        return last | {"status": self.status, "function_calls": self.function_calls}

    def __getstate__(self) -> Any:
        extras, fields = super().__getstate__()
        return extras, fields | {"_engine": self._engine and _untraced(self._engine)}

    def __setstate__(self, state: Any) -> None:
        fields = dict(state[1])
        if "_version" not in fields:
            names = Names.unnamed(np.shape(fields["last"]))
            del fields["_free"], fields["_noiseless"]
            fields |= {"_engine": None, "_unknowns": names, "_equations": names, "failures": 0}
        super().__setstate__((state[0], fields))
        if fields["_engine"] is not None:
            self._engine = core.Engine.load(fields["_engine"], bool(self._unknowns.shape))


class SolveResult(Estimate):
    """A `Result` with an error bar, from `solve` or a `Solver`.

    `root`, `last`, `stderr` and each end of `interval` have the form of x0: a number, an array, a
    dict or a Series. Matrices and traces are arrays, in the order of x0 and of the target.

    Attributes:
        interval: The confidence interval (low, high) for the root; NaN where there is no root.
        confidence: The share of such intervals that hold the root.
        stderr: The root's standard error.
        slope: The slope of g's mean at the root; for a system the Jacobian, a row an equation.
        covariance: The root's covariance matrix; for one unknown, its variance.
        integer_root: With `integer=True`, the root's ceiling; None otherwise, or with no root.
        evaluations_needed: About how many more evaluations the tolerance would take.
        failures: Evaluations that gave NaN and were left out. `function_calls` counts them too.
        target: The mean that was asked for.
        iterations: Stages completed.
        trace: With `trace=True`, each point evaluated and the observation there.
        path: With `trace=True`, the `evaluations`, `x`, `low` and `high` after each stage.
    """

    __module__ = "rmcore"
    __slots__ = ("_fit", "integer_root", "target")

    def __init__(self, state: State, report: Report, nan: NotANumber | None = None) -> None:
        super().__init__(state, report, nan)
        problem, root = state.problem, report.root[0]
        self.target = problem.equations.give(problem.target)
        whole = problem.integer and math.isfinite(root)
        self.integer_root: Any = problem.unknowns.give([math.ceil(root)]) if whole else None
        self._fit = state.engine.curve() if state.engine.tracing() else None

    def to_dict(self) -> dict[str, Any]:
        """Return the result as one flat row of plain values, for a DataFrame or for JSON.

        The keys are `root`, `low`, `high`, `stderr` and, with `integer=True`, `integer_root`, each
        followed by the unknown's name or index if it has one, as in `root_rate`; then `confidence`,
        `converged`, `status`, `function_calls`, `failures` and `message`. NaN or infinity is None.
        """
        low, high = self.interval
        fields = {"root": self.root, "low": low, "high": high, "stderr": self.stderr}
        if self.integer_root is not None:
            fields["integer_root"] = self.integer_root
        return self._flat(fields)

    def _shown(self) -> dict[str, object]:
        if not self._has_estimate:
            return {"root": self.root} | self._ending()
        if self._unknowns.size > 1:
            return {"unknowns": self._table("root")} | self._ending()
        ((title, root, stderr, low, high),) = self._rows()
        fields: dict[str, object] = {
            "root": f"{title} = {root}" if self._unknowns.named else self.root
        }
        fields |= {self._interval_title: formatting.interval(low, high), "stderr": f"{stderr:.3g}"}
        if self.integer_root is not None:
            fields["integer_root"] = whole = math.ceil(root)
            for n in (whole - 1, whole):
                mean, below, above = (as_list(v)[0] for v in self.mean_at(self._unknowns.give([n])))
                if not math.isnan(mean):
                    fields[f"mean at {n}"] = formatting.estimate(mean, below, above)
        return fields | {"slope": f"{np.ravel(self.slope)[0]:.3g}"} | self._ending()


class CalibrationResult(Estimate):
    """What `calibrate` found. It prints as a table.

    `x`, `stderr`, `simulation_error` and each end of `interval` have the form of x0, and `fitted`
    and `residuals` that of `observed`. Matrices and traces are arrays, in the order of those two.

    Attributes:
        x: The estimate, or NaN if there is none. `root` is the same.
        stderr: Its standard error, from the data's sampling error and the simulation's together.
        interval: Its confidence interval (low, high).
        confidence: The share of such intervals that hold the true value.
        covariance: The estimate's covariance matrix.
        simulation_error: The part of `stderr` that is the simulation's, which more runs shrink.
        slope: The Jacobian of the statistics' mean, a row a statistic.
        observed: The statistics of the data, as given.
        fitted: Their mean in the model at `x`.
        residuals: `observed` less `fitted`, in standard errors.
        p_value: Of the test that the model can match all the statistics. It is NaN if they are no
            more than the unknowns.
        evaluations_needed: About how many more runs the goal would take.
        failures: Runs that gave NaN and were left out. `function_calls` counts them too.
        trace: With `trace=True`, each point simulated and the statistics there.
        path: With `trace=True`, the `evaluations`, `x`, `low` and `high` after each stage.
    """

    __module__ = "rmcore"
    __slots__ = (
        "_residual_error",
        "fitted",
        "observed",
        "p_value",
        "residuals",
        "simulation_error",
    )

    def __init__(self, state: State, report: Report, nan: NotANumber | None = None) -> None:
        super().__init__(state, report, nan)
        statistics = state.problem.equations
        self.simulation_error = state.problem.unknowns.give(report.simulation_error)
        self.observed, self.fitted, self.residuals, self._residual_error = map(
            statistics.give,
            (state.problem.target, report.fitted, report.residuals, report.residual_error),
        )
        self.p_value = report.p_value

    @property
    def x(self) -> Any:
        return self.root

    def to_dict(self) -> dict[str, Any]:
        """Return the result as one flat row of plain values, for a DataFrame or for JSON.

        The keys are `x`, `low`, `high`, `stderr` and `simulation_error`, each followed by the
        unknown's name or index if it has one, as in `x_rate`; then `p_value`, `confidence`,
        `converged`, `status`, `function_calls`, `failures` and `message`. NaN or infinity is None.
        """
        low, high = self.interval
        fields = {"x": self.x, "low": low, "high": high, "stderr": self.stderr}
        return self._flat(
            fields | {"simulation_error": self.simulation_error}, p_value=self.p_value
        )

    def _shown(self) -> dict[str, object]:
        if not self._has_estimate:
            return self._ending()
        test = {} if math.isnan(self.p_value) else {"p_value": f"{self.p_value:.3g}"}
        return {"unknowns": self._table("estimate")} | test | self._ending()


def conclude(state: State, report: Report, nan: NotANumber | None = None) -> Any:
    if nan is not None:
        none = [math.nan] * len(nan.x)
        report = report._replace(
            status=Status.NON_FINITE, last=nan.x, root=none, low=none, high=none, stderr=none,
            simulation_error=none, covariance=none * len(none),
        )  # fmt: skip
    return (CalibrationResult if state.problem.fit else SolveResult)(state, report, nan)


def as_list(values: Any) -> list[Any]:
    """Return a number, array, dict or Series as plain numbers, in its own order."""
    return list(values.values()) if isinstance(values, dict) else list(np.ravel(values).tolist())


def _untraced(engine: core.Engine) -> dict[str, Any]:
    """Return the fields that `mean_at` needs. The result has the trace already."""
    fields = engine.save() | {"tracing": False}
    return fields | {name: np.empty(0) for name in fields if name.startswith("trace_")}


def _matrix(values: list[float], rows: Names, columns: Names) -> Any:
    matrix = np.reshape(values, (rows.size, columns.size))
    matrix = columns.to_caller(rows.to_caller(matrix, 0), 1).reshape(rows.shape + columns.shape)
    return matrix if matrix.ndim else float(matrix)
