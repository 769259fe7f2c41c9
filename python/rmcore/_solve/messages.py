"""How a solve ended, in words: what was reached, or a cause and a remedy."""

import math
from typing import TYPE_CHECKING

import numpy as np

from rmcore._callbacks import show
from rmcore._result import Status
from rmcore._solve.formatting import rounded, standing
from rmcore._solve.problem import Problem
from rmcore._solve.state import NotANumber, State

if TYPE_CHECKING:
    from rmcore._solve.result import SolveResult

_FAILURES = {
    Status.NO_ROOT: (
        "No root was found in {calls} evaluations: the mean of g stayed on one side of the target "
        "as far as the search went, which ended at x = {last}. Check the target, and that g is "
        "monotone; if there is a root, start nearer to it or give bounds."
    ),
    Status.NO_ROOT_IN_BOUNDS: (
        "There is no root in the bounds: the mean of g was still short of the target at "
        "x = {last}, as near to them as the search could go. Widen the bounds, or check the target."
    ),
    Status.NO_DEPENDENCE: (
        "No dependence on x was seen in {calls} evaluations. Check that g uses x; if its effect "
        "is faint beside the noise, or confined to a narrow range, raise max_evals or start there."
    ),
    Status.BUDGET_TOO_SMALL: (
        "The budget was too small: {calls} evaluations did not pin a root down, and the search "
        "stood at x = {last}. Raise max_evals, or start nearer to the root."
    ),
    Status.NON_FINITE: (
        "g gives infinite observations near x = {last}, so it has no mean there. Make g finite "
        "around the root, or give bounds that keep x away from where it is not."
    ),
    Status.POLE: (
        "g changes sign at x = {last} by passing through infinity: that is a pole, not a root. "
        "Give bounds that leave it out."
    ),
    Status.JUMP: (
        "g jumps across the target at x = {last} and never meets it, so there is no root. "
        "If the place of the jump is what you want, it is in `last`."
    ),
    Status.SHARED_NOISE: (
        "The observations of each vectorized call shared one random draw: equal points got equal "
        "values within a call and other values in the next, so an interval would be falsely "
        "narrow. Draw a number for each point, as in rng.standard_normal(x.shape), and start anew."
    ),
    Status.UNIDENTIFIED: (
        "The equations do not identify the unknowns: {free}. Fix one of these unknowns or change "
        "an equation so that it tells them apart; if the effect is only faint, raise max_evals."
    ),
}
_SYSTEM_FAILURES = _FAILURES | {
    Status.NO_ROOT: (
        "No root was found in {calls} evaluations: the search settled at x = {last}, where the "
        "equations are clearly not met. Check that the target can be reached, or try another start."
    ),
    Status.NO_ROOT_IN_BOUNDS: (
        "No root was found in the bounds: the search is pressed against them at x = {last}, where "
        "the equations are not met. Widen the bounds, check the target, or try another start."
    ),
}


def explain(result: "SolveResult", state: State) -> str:
    calls, status = f"{result.function_calls:,}", result.status
    if status is Status.CONVERGED and result._noiseless:
        return (
            f"Converged in {calls} evaluations. g showed no noise: each x always gave the same "
            "value, so it was solved as an exact function. If g seeds its own generator, this is "
            "the root for that one seed; draw from a parameter named rng for the root of the mean."
        )
    if status is Status.CONVERGED:
        goal = state.goal
        if goal.rtol or any(goal.atol):
            return f"Met the tolerance in {calls} evaluations."
        if result.function_calls < state.engine.budget():
            return f"Converged in {calls} evaluations; more would change nothing."
        return f"Spent the budget of {calls} evaluations; four times as many halve the interval."
    if status is Status.TOLERANCE_NOT_MET:
        return _short_of_tolerance(result, state)
    if status is Status.RUNNING:
        return f"Not done yet: after {calls} evaluations, {standing(result)}."
    texts = _SYSTEM_FAILURES if len(state.problem.start) > 1 else _FAILURES
    free = _free_directions(result._free, len(state.problem.start))
    text = texts.get(status, f"Ended as {status.name.lower()} at x = {{last}}.")
    text = text.format(calls=calls, last=rounded(result.last, 8), free=free)
    return f"{text} There, {free}." if free and status is not Status.UNIDENTIFIED else text


def for_nan(nan: NotANumber, problem: Problem) -> str:
    x = problem.as_given(nan.x)
    if problem.integer:
        x = x.astype(int) if problem.vector else int(x)
    what = "NaN" if nan.cause is None else f"no real number ({nan.cause!r})"
    return (
        f"g gave {what} at x = {show(x)}. Leaving it out could bias the root, so the run stopped; "
        "a Solver keeps its observations and can go on. Give bounds that keep x where g is "
        "defined, or return inf or -inf where g is far above or below the target."
    )


def _short_of_tolerance(result: "SolveResult", state: State) -> str:
    calls, needed, goal = result.function_calls, result.evaluations_needed, state.goal
    text = f"The budget of {calls:,} evaluations ended short of the tolerance: {standing(result)}."
    if math.isfinite(needed):
        about = float(f"{needed:.2g}")
        number = f"{about:,.0f}" if about < 1e12 else f"{about:.1e}"
        text += f" It would take about {number} more evaluations; raise max_evals to go on."
    low, high = result.interval
    if goal.rtol and not any(goal.atol) and np.any((low <= 0) & (high >= 0)):
        text += " The root may be 0, where no number of evaluations meets rtol: give atol too."
    return text


def _free_directions(free: list[float], unknowns: int) -> str:
    texts = []
    for start in range(0, len(free), unknowns):
        moves = [(i, step) for i, step in enumerate(free[start : start + unknowns]) if step]
        if len(moves) == 1:
            texts.append(f"no equation depends on x[{moves[0][0]}]")
        else:
            steps = " and ".join(f"x[{i}] by {step:.3g}" for i, step in moves)
            texts.append(f"no equation changes on moving {steps}")
    return "; ".join(texts)
