"""Count robbins_monro's false alarms on good runs and its misses on bad ones."""

import argparse

import numpy as np

import rmcore as rm
import verdict_problems as problems


def failures(problem, x0, seed):
    with np.errstate(all="ignore"):
        result = rm.robbins_monro(
            problem.target(), x0, schedule=problem.schedule, max_iter=problem.steps,
            bounds=problem.bounds, rng=seed, throw=False,
        )  # fmt: skip
    return np.isnan(result.root)


def failure_rates(problem, calls):
    """Return the share of single calls that fail, and of 20 times as many runs in arrays of 500."""
    alone = np.mean([failures(problem, problem.x0, seed).any() for seed in range(calls)])
    if np.ndim(problem.x0):
        return [alone]
    starts = np.full(500, problem.x0)
    return [alone, np.mean([failures(problem, starts, seed) for seed in range(calls // 25)])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--held-out", action="store_true")
    options = parser.parse_args()
    good, bad = problems.GOOD, problems.BAD
    if options.held_out:
        good, bad = problems.HELD_OUT_GOOD, problems.HELD_OUT_BAD
    for title, suite in (("False alarms", good), ("Misses", bad)):
        print(f"\n| {title} | Alone | In an array |\n|---|---:|---:|")
        means = []
        for problem in suite:
            rates = failure_rates(problem, options.calls)
            wrong = rates if suite is good else [1 - rate for rate in rates]
            means.append(np.mean(wrong))
            print(f"| {problem.name} | {' | '.join(f'{rate:.2%}' for rate in wrong)} |", flush=True)
        print(f"| Mean | {np.mean(means):.2%} |")


if __name__ == "__main__":
    main()
