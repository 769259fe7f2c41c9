"""Print how rmcore and SciPy fare on the hard equations, as the tables in docs/newton.md.

Each solver keeps its default tolerances. SciPy's `newton` gets as many iterations as rmcore, and
its answers count as right within its own looser tolerance.
"""

import warnings
from collections import Counter
from functools import partial

import numpy as np
from scipy import optimize

import rmcore as rm
from newton_equations import EQUATIONS, FAMILIES

MAX_ITER = 1000


def ours(equation, x0, derivative, bounds=None):
    fprime = equation.fprime if derivative else None
    result = rm.newton(equation.f, x0, fprime, bounds=bounds, throw=False)
    return result.root if result.converged else None, result.function_calls, 0


def scipy_newton(equation, x0, derivative):
    calls = []

    def f(x):
        calls.append(x)
        return equation.f(x)

    fprime = equation.fprime if derivative else None
    try:
        root = optimize.newton(f, float(x0), fprime, maxiter=MAX_ITER)
    except RuntimeError:
        root = None
    return root, len(calls), 1e-6  # 70 times its tolerance, which bounds the step and not the error


def brent(equation):
    root, info = optimize.brentq(
        equation.f, *equation.bracket, maxiter=MAX_ITER, full_output=True, disp=False
    )
    return root if info.converged else None, info.function_calls, 1e-11


def from_start(solve, start, derivative, equation):
    return solve(equation, getattr(equation, start), derivative)


def middle(equation):
    return sum(equation.bracket) / 2


def is_right(equation, root, atol):
    """Whether there is a root within the equation's accuracy, or within the solver's `atol`."""
    if equation.is_root(root):
        return True
    bounds = (np.nextafter(root - atol, -np.inf), np.nextafter(root + atol, np.inf))
    nearby = rm.newton(equation.f, root, bounds=bounds, throw=False).root
    return atol > 0 and equation.is_root(nearby)


def tally(solve, equations):
    """Return the count of each outcome, and the evaluations on each equation that was solved."""
    outcomes, evaluations = Counter(), []
    for equation in equations:
        root, calls, atol = solve(equation)
        if root is None:
            outcomes["failed" if equation.has_root else "refused"] += 1
        elif is_right(equation, root, atol):
            outcomes["solved"] += 1
            evaluations.append(calls)
        else:
            outcomes["wrong"] += 1
    return outcomes, evaluations


BRACKETED = {
    "`brentq`": brent,
    "rmcore, from the middle": lambda e: ours(e, middle(e), False, e.bracket),
    "rmcore, derivative and good start": lambda e: ours(e, e.good, True, e.bracket),
}


def contests():
    for start in ("good", "bad"):
        for derivative in (True, False):
            given = f"{start.capitalize()} start, {'derivative' if derivative else 'secant'}"
            for name, solve in [("rmcore", ours), ("SciPy `newton`", scipy_newton)]:
                attempt = partial(from_start, solve, start, derivative)
                yield given, name, tally(attempt, EQUATIONS)
    for name, solve in BRACKETED.items():
        yield "Bracket", name, tally(solve, [e for e in EQUATIONS if e.bracket])


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def main():
    print_row(
        "Given",
        "Solver",
        "Solved",
        "Missed a root",
        "Rightly refused",
        "Silently wrong",
        "Median evaluations",
    )
    print("|---|---|" + "---:|" * 5)
    for given, name, (outcomes, evaluations) in contests():
        counts = [outcomes[outcome] for outcome in ("solved", "failed", "refused", "wrong")]
        print_row(given, name, *counts, f"{np.median(evaluations):g}")

    print()
    print_row("Family", "Equations", *BRACKETED)
    print("|---|" + "---:|" * 4)
    for family, equations in (FAMILIES | {"All": EQUATIONS}).items():
        if solvable := [e for e in equations if e.bracket and e.has_root]:
            totals = [sum(solve(e)[1] for e in solvable) for solve in BRACKETED.values()]
            print_row(family, len(solvable), *(f"{total:,}" for total in totals))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
