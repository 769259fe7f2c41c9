"""Draw the rows that have a goal: chart.py RESULTS.json CHART.png, after run.py --json."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt


def main() -> None:
    results, chart = map(Path, sys.argv[1:])
    rows = [row for row in json.loads(results.read_text()) if row["goal"]][::-1]
    labels = [f"{row['name']}\nagainst {row['peer']}".replace("`", "") for row in rows]
    ratios, goals = ([row[key] for row in rows] for key in ("ratio", "goal"))
    colors = ["C0" if row["ratio"] >= row["goal"] else "C3" for row in rows]

    figure, ax = plt.subplots(figsize=(9, 1 + 0.45 * len(rows)), layout="constrained")
    ax.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colors)
    ax.plot(goals, labels, "k|", markersize=16, markeredgewidth=2, label="goal")
    for label, ratio, goal in zip(labels, ratios, goals, strict=True):
        ax.text(1.06 * max(ratio, goal, 1), label, f"{ratio:.3g}x", va="center")
    ax.set(xscale="log", xlim=(0.8 * min(ratios), 2 * max(ratios)))
    ax.set_xlabel("the peer's time over rmcore's (red: short of the goal)")
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.tick_params(axis="y", labelsize=8)
    ax.legend()
    figure.savefig(chart, dpi=100)


if __name__ == "__main__":
    main()
