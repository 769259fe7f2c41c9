"""Measure `solve` on systems against the statistical limit, for the tables of docs/systems.md.

Each cell has cost, covers, width and failed, as solve_accuracy.py defines them.
"""

import argparse

from solve_accuracy import cell, measure, overall, print_head, print_row, print_shares
from system_problems import LARGE, SYSTEMS, UNSOLVABLE

# The title, the start, and the evaluations for each unknown.
COLUMNS = [
    ("Sensible start, 10,000", 0, 10_000),
    ("Poor start, 10,000", 1, 10_000),
    ("Sensible start, 1,000", 0, 1_000),
]


def print_accuracy(systems, runs):
    print_head("System", *(title for title, _, _ in COLUMNS))
    table = []
    for system in systems:
        size = len(system.root)
        fewer = max(runs * 5 // max(size, 5) // (4 if size > 10 else 1), 1)
        row = [measure(system, system.starts[k], each * size, fewer) for _, k, each in COLUMNS]
        print_row(system.name, *map(cell, row))
        table.append(row)
    print_row("all", *(cell(overall(column)) for column in zip(*table, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="for each cell; fewer if large")
    parser.add_argument("--only", default="", help="systems whose name holds this text")
    args = parser.parse_args()
    if systems := [system for system in SYSTEMS + LARGE if args.only in system.name]:
        print_accuracy(systems, args.runs)
    if systems := [system for system in UNSOLVABLE if args.only in system.name]:
        print_shares(
            "Converged", lambda score: score.converged, systems, [2_000, 20_000], args.runs
        )


if __name__ == "__main__":
    main()
