"""How a run ended, in words: what was reached, or a cause and a remedy."""

import math

import numpy as np

from rmcore._result import Status
from rmcore._solve import formatting
from rmcore._solve.problem import Problem
from rmcore._solve.report import Report
from rmcore._solve.state import NotANumber, State

BAD_FIT = 0.001  # a p-value that deserves a warning
MOST_BLAMED = 3  # statistics

_FAILURES = {
    Status.NO_ROOT: (
        "No root was found in {calls} evaluations: the search settled at {last}, where the "
        "equations are clearly not met. Check that the target can be reached, or try another start."
    ),
    Status.NO_ROOT_IN_BOUNDS: (
        "No root was found in the bounds: the search is pressed against them at {last}, where "
        "the equations are not met. Widen the bounds, check the target, or try another start."
    ),
    Status.NO_DEPENDENCE: (
        "No dependence on {x} was seen in {calls} evaluations. Check that {g} uses {x}; if its "
        "effect is faint beside the noise, or confined to a narrow range, raise {limit} or start "
        "there."
    ),
    Status.BUDGET_TOO_SMALL: (
        "The budget was too small: {calls} evaluations did not pin {answer} down, and the search "
        "stood at {last}. Raise {limit}, or start nearer to it."
    ),
    Status.NON_FINITE: (
        "{g} gives infinite observations near {last}, so it has no mean there. Make {g} finite "
        "around {answer}, or give bounds that keep {x} away from where it is not."
    ),
    Status.POLE: (
        "g changes sign at {last} by passing through infinity: that is a pole, not a root. "
        "Give bounds that leave it out."
    ),
    Status.UNDERFLOW: (
        "{g} gives observations below 1e-155 near {last}, too small for their noise to be "
        "measured. Rescale {g}, or return its logarithm."
    ),
    Status.SHARED_NOISE: (
        "The observations of each vectorized call shared one random draw: equal points got equal "
        "values within a call and other values in the next, so an interval would be falsely "
        "narrow. Draw a number for each point, as in rng.standard_normal(x.shape), and start anew."
    ),
    Status.UNIDENTIFIED: (
        "The {equation}s do not identify the unknowns: {free}. Fix one of these unknowns, or "
        "{mend} so that it tells them apart; if the effect is only faint, raise {limit}."
    ),
    Status.NEEDS_COVARIANCE: (
        "simulate showed no noise, so its runs cannot say how noisy the data are. Give "
        "observed_cov, the variances or the covariance matrix of observed; or, if simulate fixes "
        "its own seed, draw from a parameter named rng or seed instead."
    ),
}


def explain(report: Report, state: State) -> str:
    calls, failures = state.function_calls, state.engine.failures()
    if failures and failures == calls:
        return (
            f"All {calls:,} evaluations gave NaN, so nothing is known. Check "
            f"{state.problem.function_name} at {_place(state.problem, report.last)}."
        )
    texts = [_outcome(report, state), _on_bounds(report, state.problem), misfit(report, state)]
    if failures:
        texts.append(
            f"{failures:,} of the {calls:,} evaluations failed with NaN. Leaving them out biases "
            "the answer if failing depends on the outcome."
        )
    return " ".join(filter(None, texts))


def for_nan(nan: NotANumber, state: State) -> str:
    problem = state.problem
    g, x = problem.function_name, problem.unknowns
    point = formatting.assigned(x, (str(int(v) if problem.integer else v) for v in nan.x))
    what = "NaN" if nan.cause is None else f"no real number ({nan.cause!r})"
    text = (
        f"{g} gave {what} at {point}. Leaving it out could bias the answer, so the run stopped; "
        "the error's `solver` has every observation and can go on. If runs fail now and then, as a "
        'fit may, pass nan_policy="omit".'
    )
    seen = state.engine.save()["cell_x"].reshape(-1, x.size)
    below, above = nan.x < seen.min(0, initial=np.inf), nan.x > seen.max(0, initial=-np.inf)
    # A random failure may come at a new point too, but a domain mostly ends at 0 or 1.
    past_edge = any(
        (np.sign(seen - edge) != np.sign(np.subtract(nan.x, edge))).all(0).any() for edge in (0, 1)
    )
    if (below | above).any() and (nan.cause or not state.random or (len(seen) and past_edge)):
        text += (
            f" If {g} is not defined there, give bounds that keep it out, or return inf or -inf "
            f"where {g} is far above or below the {problem.target_name}."
        )
    return text


def misfit(report: Report, state: State) -> str:
    if not report.p_value < BAD_FIT or math.isnan(report.root[0]):
        return ""
    residuals = np.nan_to_num(report.residuals)
    sizes = np.abs(residuals)
    worst = [i for i in np.argsort(-sizes)[:MOST_BLAMED] if sizes[i] >= sizes.max() / 2]
    listed = ", ".join(
        f"{state.problem.equations.title(i, 'observed')} ({residuals[i]:+.1f})" for i in worst
    )
    return (
        f"The model does not match the data (p = {report.p_value:.2g}), so do not trust the "
        f"intervals. The worst statistics, as observed less fitted in standard errors: {listed}."
    )


def _outcome(report: Report, state: State) -> str:
    problem, status, calls = state.problem, report.status, f"{state.function_calls:,}"
    timed_out = state.time_left <= 0 and state.function_calls < state.engine.budget()
    limit = "max_time" if timed_out else "max_evals"
    standing = report.standing(problem.unknowns)
    if status is Status.RUNNING:
        return f"Not done yet: after {calls} evaluations, {standing}."
    if status is Status.CONVERGED:
        return _converged(report, state, timed_out)
    ended = (
        f"The time ran out after {calls} evaluations,"
        if timed_out
        else f"The budget of {calls} evaluations ended"
    )
    if status is Status.TOLERANCE_NOT_MET:
        return f"{ended} short of the tolerance: {standing}.{_what_it_takes(report, state, limit)}"
    if status is Status.UNCONFIRMED:
        return (
            f"{ended} before the mean of g was sure to lie on each side of the target. The data "
            f"point to {_place(problem, report.root, 4)}, in "
            f"{formatting.interval(report.low[0], report.high[0])}; raise {limit} to go on."
        )
    if status in (Status.NO_ROOT, Status.NO_ROOT_IN_BOUNDS) and len(problem.target) == 1:
        return _missed_target(report, problem, calls)
    free = _free_directions(report.free, problem)
    text = _FAILURES[status].format(
        calls=calls, last=_place(problem, report.last), free=free, limit=limit,
        g=problem.function_name, x=problem.unknowns.title(0) if len(problem.start) == 1 else "x",
        answer="the estimate" if problem.fit else "the root",
        equation="statistic" if problem.fit else "equation",
        mend="add a statistic" if problem.fit else "change an equation",
    )  # fmt: skip
    return f"{text} There, {free}." if free and status is not Status.UNIDENTIFIED else text


def _converged(report: Report, state: State, timed_out: bool) -> str:
    calls, fit = f"{state.function_calls:,}", state.problem.fit
    if report.noiseless and not fit:
        return (
            f"Converged in {calls} evaluations. g showed no noise: each x always gave the same "
            "value, so it was solved as an exact function. If g seeds its own generator, this is "
            "the root for that one seed; draw from a parameter named rng or seed for the root of "
            "the mean."
        )
    if state.goal.has_tolerance:
        return f"Met the tolerance in {calls} evaluations."
    spent = (
        f"The time ran out after {calls} evaluations"
        if timed_out
        else f"Spent the budget of {calls} evaluations"
    )
    if fit and not report.noiseless:
        share = max(
            (e / s for e, s in zip(report.simulation_error, report.stderr, strict=True) if s),
            default=0,
        )
        start = spent if report.evaluations_needed > 0 else f"Converged in {calls} evaluations"
        return f"{start}; the simulation's own error is at most {share:.0%} of a standard error."
    if not timed_out and (fit or state.function_calls < state.engine.budget()):
        return f"Converged in {calls} evaluations; more would change nothing."
    return f"{spent}; four times as many halve the interval."


def _what_it_takes(report: Report, state: State, limit: str) -> str:
    text, goal = "", state.goal
    if math.isfinite(report.evaluations_needed):
        about = float(f"{report.evaluations_needed:.2g}")
        number = f"{about:,.0f}" if about < 1e12 else f"{about:.1e}"
        text += f" It would take about {number} more evaluations; raise {limit} to go on."
    holds_zero = any(low <= 0 <= high for low, high in zip(report.low, report.high, strict=True))
    if goal.rtol and not any(goal.atol) and holds_zero:
        text += " The root may be 0, where no number of evaluations meets rtol: give atol too."
    return text


def _missed_target(report: Report, problem: Problem, calls: str) -> str:
    (last,), (low,), (high,), (target,) = report.last, problem.low, problem.high, problem.target
    side = {-1: "below", 0: "on one side of", 1: "above"}[report.side]
    value = (
        f"is about {report.mean_at_last:.3g}" if not math.isnan(report.mean_at_last) else "still is"
    )
    where = _place(problem, [last])
    stayed = f"the mean of g stayed {side} the target of {target:g}, and {value} at {where}"
    if report.status is Status.NO_ROOT:
        return (
            f"No root was found in {calls} evaluations: {stayed}, where the search ended. Check "
            "the target, and that g is monotone; if there is a root, start nearer to it."
        )
    name, bound = ("lower", low) if last - low < high - last else ("upper", high)
    return (
        f"There is no root in the bounds: {stayed}, by the {name} bound of {bound:g}. If to be "
        f"{side} the target is enough, that bound will do; if not, move it or check the target."
    )


def _on_bounds(report: Report, problem: Problem) -> str:
    bounds = [
        f"{title} on its {'lower' if side < 0 else 'upper'} bound"
        for title, side in problem.unknowns.titled(report.on_bound)
        if side
    ]
    if not bounds or math.isnan(report.root[0]):
        return ""
    return f"The best fit has {' and '.join(bounds)}; the data would take it farther."


def _place(problem: Problem, x: list[float], digits: int = 8) -> str:
    return formatting.place(problem.unknowns, x, digits)


def _free_directions(free: list[float], problem: Problem) -> str:
    texts, equation = [], "statistic" if problem.fit else "equation"
    for direction in np.reshape(free, (-1, problem.unknowns.size)):
        moves = [(title, step) for title, step in problem.unknowns.titled(direction) if step]
        if len(moves) == 1:
            texts.append(f"no {equation} depends on {moves[0][0]}")
        else:
            steps = " and ".join(f"{title} by {step:.3g}" for title, step in moves)
            texts.append(f"no {equation} changes on moving {steps}")
    return "; ".join(texts)
