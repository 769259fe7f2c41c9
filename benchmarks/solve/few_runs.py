"""`solve` on tens of runs, beside SciPy's `brentq` and a 3-down-1-up staircase.

None of these problems was used to tune `solve`. The peers are given what an expert would know:
`brentq` a bracket, and the staircase a step near the curve's width.

cost    squared error over the statistical limit's, at the 80th percentile of each
covers  share of the 95% intervals that hold the root
"""

import argparse
import contextlib
import warnings
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

import rmcore as rm
from solve_accuracy import print_head, print_row

STAIRCASE_TARGET = 0.5 ** (1 / 3)


class Simulator(NamedTuple):
    name: str
    mean: object
    sd: object
    target: float
    start: float
    bracket: tuple
    bounds: tuple | None = None
    noise: object = np.random.Generator.standard_normal

    def __call__(self, x, rng):
        return self.mean(x) + self.sd(x) * self.noise(rng)


def skewed(rng):
    return (rng.gamma(4) - 4) / 2


def heavy(rng):
    return rng.standard_t(5) * np.sqrt(0.6)


POSITIVE = (0, None)
SIMULATORS = [
    Simulator("enzyme rate", lambda x: 8 * x / (3 + x), lambda _: 0.1, 5, 1, (1, 20), POSITIVE),
    Simulator("cooling", lambda x: 20 + 70 * np.exp(-np.clip(x, -99, None) / 12), lambda _: 0.5,
              40, 5, (5, 40)),
    Simulator("drag, skewed noise", lambda x: x**2.5, lambda x: 0.03 * x**2.5, 900, 4, (4, 40),
              POSITIVE, skewed),
    Simulator("titration, heavy tails", lambda x: 7 + np.arcsinh(2 * (x - 24)), lambda _: 0.15,
              8, 10, (10, 40), (0, 50), heavy),
    Simulator("percolation", lambda x: special.expit(25 * (x - 0.59)), lambda _: 0.02, 0.3, 0.2,
              (0.2, 0.9), (0, 1)),
    Simulator("faint line", lambda x: 0.2 * x, lambda _: 1, 3, 8, (-10, 40)),
]  # fmt: skip

# The chance of a right answer, the start, the staircase's step and the bounds.
OBSERVERS = {
    "probit": (lambda x: special.ndtr((x - 52) / 6), 75, 4, (0, 100)),
    "one of three": (lambda x: 1 / 3 + 0.65 * special.expit((x + 12) / 2.5), 0, 2, (-40, 10)),
    "one of two": (lambda x: 1 - 0.5 * np.exp(-(10 ** (0.15 * (x - 30)))), 45, 1.5, (10, 60)),
}


def limit(mean, sd, target, bracket, runs):
    """The root, and its least standard error."""
    root = optimize.brentq(lambda x: mean(x) - target, *bracket)
    slope = (mean(root + 1e-5) - mean(root - 1e-5)) / 2e-5
    return root, sd(root) / abs(slope) / np.sqrt(runs)


def by_brentq(g, runs, rng):
    """Its last iterate, or NaN if noise hid the bracket's signs."""
    with contextlib.suppress(ValueError):
        return optimize.brentq(lambda x: g(x, rng) - g.target, *g.bracket, maxiter=runs - 2,
                               disp=False)  # fmt: skip
    return np.nan


def by_staircase(chance, x, step, runs, rng):
    """Double steps up to the second reversal, and the mean of the later reversals."""
    reversals, streak, heading = [], 0, -1
    for _ in range(runs):
        right = rng.random() < chance(x)
        streak = streak + 1 if right else 0
        if right and streak % 3 and reversals:
            continue
        move = -1 if right else 1
        if move != heading:
            reversals.append(x)
        heading = move
        x += move * step * (2 if len(reversals) < 2 else 1)
    return np.mean(reversals[2:] or [x])


def cost(estimates, root, best):
    squares = np.nan_to_num(((np.array(estimates) - root) / best) ** 2, nan=np.inf)
    return np.quantile(squares, 0.8, method="lower") / stats.chi2.ppf(0.8, 1)


def print_scores(name, results, peer, root, best):
    low, high = np.transpose([result.interval for result in results])
    own = cost([result.root for result in results], root, best)
    covers, failed = np.mean((low <= root) & (root <= high)), np.mean(np.isnan(low))
    print_row(name, f"{own:.2f}", f"{covers:.1%}", f"{failed:.1%}", f"{cost(peer, root, best):.1f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=400)
    seeds = range(parser.parse_args().seeds)
    warnings.simplefilter("ignore", RuntimeWarning)

    print_head("30 runs", "Cost", "Covers", "Failed", "Cost of `brentq`")
    for row, g in enumerate(SIMULATORS):
        options = {"target": g.target, "bounds": g.bounds, "max_evals": 30, "throw": False}
        results = [rm.solve(g, float(g.start), rng=[row, k], **options) for k in seeds]
        peer = [by_brentq(g, 30, np.random.default_rng([row, k])) for k in seeds]
        print_scores(g.name, results, peer, *limit(g.mean, g.sd, g.target, g.bracket, 30))

    print_head("50 yes-or-no trials", "Cost", "Covers", "Failed", "Cost of the staircase")
    target = STAIRCASE_TARGET
    for name, (chance, start, step, bounds) in OBSERVERS.items():

        def answer(x, rng, chance=chance):
            return rng.random() < chance(x)

        options = {"target": target, "bounds": bounds, "max_evals": 50, "throw": False}
        results = [rm.solve(answer, float(start), rng=k, **options) for k in seeds]
        peer = [by_staircase(chance, start, step, 50, np.random.default_rng(k)) for k in seeds]
        best = limit(chance, lambda _: np.sqrt(target * (1 - target)), target, bounds, 50)
        print_scores(name, results, peer, *best)


if __name__ == "__main__":
    main()
