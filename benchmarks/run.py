"""Run the `rows()` of each bench_*.py in this folder or one below, and print a Markdown table."""

import argparse
import importlib
import json
import sys
from pathlib import Path

import rmcore
from harness import Measurement, measure

HEADER = """\
| Work | rmcore | Fastest peer | Its time | Speed-up | Goal | Peak memory |
|---|---:|---|---:|---:|---:|---:|"""


def scaled(value: float, units: list[str]) -> str:
    power = sum(value >= 999.5 * 1000**i for i in range(len(units) - 1))
    return f"{value / 1000**power:.3g} {units[power]}"


def table_row(measured: Measurement) -> str:
    row, times = measured.row, ["ns", "µs", "ms", "s"]
    cells = [
        row.name,
        f"{scaled(measured.nanoseconds, times)}/{row.unit}",
        measured.peer,
        scaled(measured.peer_nanoseconds, times),
        f"{measured.ratio:.3g}x" + (" **short**" if measured.is_short else ""),
        f"{row.goal:.2g}x" if row.goal else "limit" if row.is_limit else "",
        scaled(measured.peak_bytes, ["B", "kB", "MB", "GB"]),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help="such as newton for bench_newton.py")
    parser.add_argument("--only", default="", help="rows whose name holds this text")
    parser.add_argument("--goals", action="store_true", help="only the rows that have a goal")
    parser.add_argument("--json", type=Path, help="also save the ratios, for chart.py")
    options = parser.parse_args()
    files = sorted(Path(__file__).parent.rglob("bench_*.py"), key=lambda file: file.name)
    sys.path += [str(file.parent) for file in files]
    topics = options.topics or [file.stem.removeprefix("bench_") for file in files]

    print(f"rmcore on {rmcore.instruction_set()}\n\n{HEADER}")
    records, disagreements = [], []
    for topic in topics:
        for row in importlib.import_module(f"bench_{topic}").rows():
            if options.only in row.name and (row.goal or not options.goals):
                try:
                    measured = measure(row)
                except AssertionError as error:
                    print(f"| {row.name} | **a peer disagrees** |", flush=True)
                    disagreements.append(str(error))
                    continue
                print(table_row(measured), flush=True)
                records.append(
                    {
                        "name": row.name,
                        "peer": measured.peer,
                        "ratio": measured.ratio,
                        "goal": row.goal,
                    }
                )
    if options.json:
        options.json.write_text(json.dumps(records, indent=1))
    if disagreements:
        sys.exit("\n".join(disagreements))


if __name__ == "__main__":
    main()
