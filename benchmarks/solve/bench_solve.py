"""solve's own work for each evaluation, through each interface.

The yardstick is a bare call of a trivial Python target, or else a hand-written Robbins-Monro loop
that is told the slope, and so is as accurate as solve, though it gives no interval.
"""

import itertools
from collections import deque

import numba
import numpy as np

import rmcore as rm
from harness import Row

ROOT = 3.0


def is_near_root(evaluations):
    return lambda root, _: np.all(np.abs(root - ROOT) < 8 / np.sqrt(evaluations))


def row(name, ours, peers, evaluations, unknowns=1, goal=None):
    agree = is_near_root(evaluations / unknowns)
    return Row(name, ours, peers, evaluations, "evaluation", goal, agree=agree)


def trivial_target():
    """Its noise is drawn beforehand, so that a call costs no more than the interpreter's part."""
    draw = itertools.cycle(np.random.default_rng(0).normal(ROOT, 1, 10**6).tolist()).__next__
    return lambda x: x - draw()


def bare_calls(evaluations):
    g = trivial_target()
    return {"bare Python call": lambda: deque(map(g, itertools.repeat(1.0, evaluations)), 0)}


def solver(g, evaluations, x0=1.0, **options):
    return lambda: rm.solve(g, x0, max_evals=evaluations, rng=0, progress=False, **options).root


def line(x, rng):
    return x - ROOT + rng.standard_normal()


def lines(x, rng):
    return x - ROOT + rng.standard_normal(x.shape)


@numba.njit
def compiled_lines(x, rng):
    y = x - ROOT
    for i in range(len(y)):
        y[i] += rng.standard_normal()
    return y


def by_hand(g, x0, evaluations):
    def run():
        x, rng = x0, np.random.default_rng(0)
        for k in range(1, evaluations + 1):
            x = x - g(x, rng=rng) / k
        return x

    return {"Robbins-Monro loop": run}


class HandWritten:
    """The least that an ask/tell object can do."""

    def __init__(self, x0, max_evals):
        self.x, self.k, self.max_evals = x0, 0, max_evals

    @property
    def done(self):
        return self.k >= self.max_evals

    def ask(self):
        return self.x

    def tell(self, x, y):
        self.k += 1
        self.x = x - y / self.k


def ask_and_tell(kind, evaluations, *n):
    state, rng = kind(1.0, max_evals=evaluations), np.random.default_rng(0)
    g = lines if n else line
    while not state.done:
        x = state.ask(*n)
        state.tell(x, g(x, rng))
    return state


def rows():
    for n in (10**4, 10**6):
        # Own work of one bare call, plus the call itself, makes two.
        ours = solver(trivial_target(), n)
        yield row(f"solve, Python target, {n:,} evaluations", ours, bare_calls(n), n, goal=1 / 2)

    for n in (10**4, 10**6):
        native = {
            "vectorized": solver(lines, n, vectorized=True),
            "Numba": solver(numba.njit(line), n),
            "builtin": solver(rm.targets.Polynomial([-ROOT, 1], noise=1), n),
        }
        for kind, ours in native.items():
            yield row(f"solve, {kind} target, {n:,} evaluations", ours, bare_calls(n), n)

    for name, n, options in [
        ("1,000 evaluations", 10**3, {}),
        ("bounds and a trace", 10**4, {"bounds": (0, None), "trace": True}),
    ]:
        ours = solver(line, n, **options)
        yield row(f"solve, target with rng, {name}", ours, by_hand(line, 1.0, n), n)

    n = 10**4
    peer = {"Robbins-Monro class": lambda: ask_and_tell(HandWritten, n).x}
    yield row("Solver, ask and tell", lambda: ask_and_tell(rm.Solver, n).result().root, peer, n)
    yield row(
        "Solver, ask(100) and tell", lambda: ask_and_tell(rm.Solver, n, 100).result().root, peer, n
    )

    def listed(x, rng):
        return [x[0] - ROOT + rng.standard_normal(), x[1] - ROOT + rng.standard_normal()]

    def named(x, rng):
        return {key: value - ROOT + rng.standard_normal() for key, value in x.items()}

    by_name = solver(named, n, {"a": 1, "b": 1}, target={"a": 0, "b": 0})
    peer = {"the same by position": solver(listed, n, [1, 1])}
    yield row("solve, 2 unknowns by name", lambda: np.array([*by_name().values()]), peer, n, 2)

    for d in (3, 10, 50):
        n, x0 = 1000 * d, np.ones(d)
        for kind, ours in {
            "Python": solver(lines, n, x0),
            "vectorized": solver(lines, n, x0, vectorized=True),
            "Numba": solver(compiled_lines, n, x0),
        }.items():
            yield row(f"solve, {d} unknowns, {kind} target", ours, by_hand(lines, x0, n), n, d)
