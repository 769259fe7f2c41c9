"""Measure `solve` against the statistical limit, and print the tables of docs/solve-method.md.

cost    mean squared error over the limit's: 2 means twice the evaluations for equal accuracy
covers  share of the 95% intervals that hold the root
width   median width of the interval over the limit's
failed  share of runs that gave no root; an UNCONFIRMED one is scored with its open interval
spent   evaluations over those that the limit needs for the same `atol`
"""

import argparse
import warnings
import zlib
from functools import partial
from typing import NamedTuple

import numpy as np

import rmcore as rm
from solve_problems import LAGGING, PROBLEMS, ROOTLESS, ROUGH

Z = 1.959964


class Score(NamedTuple):
    cost: float
    covers: float
    width: float
    failed: float
    spent: float
    converged: float


def measure(problem, start, evaluations, runs, by_tolerance=False):
    """Score runs from one start, ended by a budget or by the width that the limit reaches in it."""
    best = np.divide(problem.limit, np.sqrt(evaluations))
    goal = {"atol": Z * best} if by_tolerance else {"max_evals": evaluations}
    salt = zlib.crc32(f"{problem.name} {start}".encode())
    options = {"vectorized": True, "throw": False, "progress": False, **goal, **problem.options}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        results = [rm.solve(problem.make(), start, rng=[salt, k], **options) for k in range(runs)]
    spent = np.mean([result.function_calls for result in results]) / evaluations
    found = [(r.root, *r.interval) for r in results if np.all(np.isfinite(r.root))]
    if not found:
        return Score(np.nan, np.nan, np.nan, 1.0, spent, 0.0)
    root, low, high = np.moveaxis(np.array(found), 1, 0)
    return Score(
        cost=np.mean(((root - problem.root) / best) ** 2),
        covers=np.mean((low <= problem.root) & (problem.root <= high)),
        width=np.median((high - low) / (2 * Z * best)),
        failed=1 - len(found) / runs,
        spent=spent,
        converged=np.mean([result.converged for result in results]),
    )


def overall(scores):
    """Geometric means of cost and width, and plain means of the rest."""
    cost, covers, width, failed, spent, converged = np.transpose(scores)
    cost, width = np.exp(np.mean(np.log([cost, width]), axis=1))
    return Score(cost, covers.mean(), width, failed.mean(), spent.mean(), converged.mean())


def cell(score):
    return f"{score.cost:.2f}, {score.covers:.1%}, {score.width:.2f}, {score.failed:.1%}"


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_head(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_scores(problems, budgets, runs):
    """Each cell pools a problem's starts: cost, covers, width, failed."""
    print_head("Problem", *(f"{budget:,} evaluations" for budget in budgets))
    table = []
    for problem in problems:
        table.append(
            [overall([measure(problem, s, n, runs) for s in problem.starts]) for n in budgets]
        )
        print_row(problem.name, *map(cell, table[-1]))
    print_row("all", *(cell(overall(column)) for column in zip(*table, strict=True)))


def print_stopping(problems, budgets, runs):
    print_head("Evaluations that the limit needs", "Covers", "Least", "Spent")
    for budget in budgets:
        scores = [measure(p, p.starts[0], budget, runs, by_tolerance=True) for p in problems]
        total, least = overall(scores), min(score.covers for score in scores)
        print_row(f"{budget:,}", f"{total.covers:.1%}", f"{least:.1%}", f"{total.spent:.2f}")


def print_shares(title, share, problems, budgets, runs):
    print_head(title, *(f"{budget:,} evaluations" for budget in budgets))
    for problem in problems:
        scores = [measure(problem, problem.starts[0], budget, runs) for budget in budgets]
        print_row(problem.name, *(f"{share(score):.1%}" for score in scores))


TABLES = {
    "accuracy": (print_scores, PROBLEMS),
    "stopping": (print_stopping, PROBLEMS),
    "lagging": (print_scores, LAGGING),
    "rootless": (partial(print_shares, "Converged", lambda score: score.converged), ROOTLESS),
    "rough": (partial(print_shares, "Coverage", lambda score: score.covers), ROUGH),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--table", choices=TABLES, help="print this table alone")
    parser.add_argument("--runs", type=int, default=400, help="for each problem and start")
    parser.add_argument("--budgets", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--only", default="", help="problems whose name holds this text")
    args = parser.parse_args()
    for name, (show, problems) in TABLES.items():
        chosen = [problem for problem in problems if args.only in problem.name]
        if chosen and args.table in {None, name}:
            show(chosen, args.budgets, args.runs)


if __name__ == "__main__":
    main()
