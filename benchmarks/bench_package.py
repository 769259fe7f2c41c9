"""What every user pays for: the import, and plots of long runs."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np

import rmcore as rm
from harness import Row

plt.switch_backend("Agg")


def seconds_to_import(module):
    code = f"from time import perf_counter as now; t = now(); import {module}; print(now() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code])), 0


def drawn(plot):
    """Return a call that plots on new axes, renders them, and gives the last line's last value."""

    def call():
        figure, ax = plt.subplots()
        plot(ax)
        figure.canvas.draw()
        plt.close(figure)
        return ax.lines[-1].get_ydata()[-1]

    return call


def plain_band(ax, paths):
    low, middle, high = np.quantile(paths, [0.05, 0.5, 0.95], axis=1)
    ax.fill_between(np.arange(len(paths)), low, high)
    ax.plot(middle, label="runs")
    ax.legend()


def plain_means(ax, data):
    ax.plot(data, ".", markersize=3, label="samples")
    ax.plot(data.cumsum() / np.arange(1, len(data) + 1), label="mean")
    ax.legend()


def rows():
    yield Row(
        "`import rmcore`",
        lambda: seconds_to_import("rmcore"),
        {"`import numpy`": lambda: seconds_to_import("numpy")},
        goal=1 / 1.3,
        self_timed=True,
    )
    line = rm.targets.Polynomial([-1, 1], noise=1)
    steps = rm.schedules.Constant(0.01)
    long = rm.robbins_monro(line, 0, schedule=steps, max_iter=10**6, rng=0, trace=True)
    wide = rm.robbins_monro(line, np.zeros(50), max_iter=20_000, rng=0, trace=True)
    data = np.random.default_rng(0).normal(3, 1, 10**6)
    plots = {
        "Plot a path of a million steps": (
            lambda ax: rm.plot.iterates({"run": long}, ax=ax),
            lambda ax: (ax.plot(long.trace.x, label="run"), ax.legend()),
        ),
        "Plot a band of a million points": (
            lambda ax: rm.plot.iterates(wide, ax=ax),
            lambda ax: plain_band(ax, wide.trace.x),
        ),
        "Plot the mean of a million samples": (
            lambda ax: rm.plot.means(data, ax=ax),
            lambda ax: plain_means(ax, data),
        ),
    }
    for name, (ours, plain) in plots.items():
        yield Row(name, drawn(ours), {"Matplotlib": drawn(plain)})
