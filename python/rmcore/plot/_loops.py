"""Plots of the textbook loops."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments
from rmcore._arguments import FloatArray
from rmcore._mean import running_mean
from rmcore._result import Result
from rmcore.plot._axes import MAX_POINTS, axes, legend, name, outline, spread_indices

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PATHS = 8  # more runs than this become a band
MAX_MARKED = 30  # a shorter path shows each step


def iterates(
    results: Result | Mapping[Any, Result] | Iterable[Result],
    root: ArrayLike | None = None,
    *,
    plane: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the paths of results made with `trace=True`.

    More than 8 runs in one result appear as their median, in a band that holds the middle 90%.

    Args:
        results: One result or several. A mapping gives them labels, which appear as typed.
        root: Plot the distance from this on log axes; in the plane, mark it.
        plane: Draw a run of two elements as one path, with the second against the first.
        ax: Where to draw. By default a new figure.

    Returns:
        The Axes.
    """
    if isinstance(results, Result):
        results = [results]
    labelled = list(
        results.items() if isinstance(results, Mapping) else ((None, r) for r in results)
    )
    if plane:
        return _in_plane([(label, _runs(result, None)) for label, result in labelled], root, ax)
    series = [_runs(result, root) for _, result in labelled]
    ax = axes(ax)
    log = root is not None
    if log:
        ax.set(xscale="log", yscale="log")
    else:
        _count_along_x(ax)
    for (label, _), runs in zip(labelled, series, strict=True):
        _draw(ax, runs, label, first=int(log), log=log)
    _frame_successes(ax, [result for _, result in labelled], series, log)
    ax.set(xlabel="step", ylabel="distance from the root" if log else "x")
    legend(ax)
    return ax


def means(
    samples: ArrayLike | Mapping[Any, ArrayLike],
    schedule: Any = None,
    *,
    truth: float | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the running mean of samples, over the samples themselves.

    Args:
        samples: The samples, or a mapping from labels to several sets of them.
        schedule: As for `running_mean`, or a mapping from labels to several, for one set.
        truth: Where to add a line for the true mean.
        ax: Where to draw. By default a new figure.

    Returns:
        The Axes.
    """
    if isinstance(samples, Mapping) and isinstance(schedule, Mapping):
        raise TypeError("only one of samples and schedule can be a mapping")
    if isinstance(samples, Mapping):
        dots, curves = None, {k: running_mean(v, schedule) for k, v in samples.items()}
    else:
        dots = _arguments.real_array(samples, "samples")
        named = schedule if isinstance(schedule, Mapping) else {"running mean": schedule}
        curves = {label: running_mean(samples, steps) for label, steps in named.items()}

    ax = axes(ax)
    if dots is not None and dots.ndim == 1:
        shown = spread_indices(len(dots), log=False)
        (line,) = ax.plot(shown + 1, dots[shown], ".", color="0.75", markersize=3)
        name(line, "samples" if len(dots) <= MAX_POINTS else f"{len(shown):,} of the samples")
    for label, curve in curves.items():
        _draw(ax, _as_columns(curve), label, first=1, log=False)
    if truth is not None:
        level = _arguments.finite_number(truth, "truth")
        name(ax.axhline(level, color="black", linestyle="--", linewidth=1), "true mean")
    _count_along_x(ax)
    ax.set(xlabel="samples so far", ylabel="value")
    legend(ax)
    return ax


def _in_plane(
    paths: list[tuple[object, FloatArray]], root: ArrayLike | None, ax: "Axes | None"
) -> "Axes":
    for _, path in paths:
        if path.shape[1] != 2:
            raise ValueError(
                f"plane=True needs a run of two elements, and this has {path.shape[1]}"
            )
    exact = None if root is None else np.ravel(_arguments.finite_values(root, "root"))
    if exact is not None and exact.size != 2:
        raise ValueError(f"root must be two numbers in the plane, not {exact.size}")
    ax = axes(ax)
    for label, path in paths:
        shown = path[spread_indices(len(path), log=True)]  # the early steps are the long ones
        every = None if len(path) <= MAX_MARKED else [0]
        (line,) = ax.plot(*shown.T, marker="o", markersize=4, markevery=every, linewidth=1)
        if label is not None:
            name(line, label)
    if exact is not None:
        name(ax.plot(*exact, "k+", markersize=12)[0], "root")
    ax.set(xlabel="x[0]", ylabel="x[1]")
    legend(ax)
    return ax


def _count_along_x(ax: "Axes") -> None:
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True, nbins=5)  # few, since large counts are wide


def _as_columns(values: FloatArray) -> FloatArray:
    return values.reshape(len(values), int(np.prod(values.shape[1:])))


def _runs(result: Result, root: ArrayLike | None) -> FloatArray:
    """Return a column for each run: its iterates, or their errors from step 1 on."""
    if not isinstance(result, Result):
        raise TypeError(f"results must be rmcore Results, not {type(result).__name__}")
    if result.trace is None:
        raise ValueError("this result has no path to plot; solve it with trace=True")
    if root is None:
        return _as_columns(result.trace.x)
    exact = _arguments.finite_values(root, "root")
    errors = np.abs(result.trace.x[1:] - exact)
    # A log axis has no zero, so an exact hit is drawn at the resolution of the root.
    floor = np.spacing(np.where(exact == 0, errors.min(where=errors > 0, initial=1), np.abs(exact)))
    return _as_columns(np.maximum(errors, floor))


def _draw(ax: "Axes", runs: FloatArray, label: object, first: int, log: bool) -> None:
    if runs.size == 0:
        return
    if runs.shape[1] > MAX_PATHS:
        shown = spread_indices(len(runs), log)
        # A run that ended early stays where it stopped. Dropping it would bias the band.
        ends = np.maximum(np.isfinite(runs).sum(axis=0) - 1, 0)
        held = np.take_along_axis(runs, np.minimum(shown[:, None], ends), axis=0)
        low, middle, high = np.quantile(held, [0.05, 0.5, 0.95], axis=1)
        (line,) = ax.plot(shown + first, middle)
        ax.fill_between(shown + first, low, high, color=line.get_color(), alpha=0.25, linewidth=0)
        name(line, f"median and 90% of {runs.shape[1]:,} runs" if label is None else label)
        return
    style: dict[str, Any] = {}
    for run in runs.T:
        marker = "o" if np.isfinite(run).sum() <= MAX_MARKED else ""
        (line,) = ax.plot(*outline(run, first, log), marker=marker, markersize=4, **style)
        if label is not None and not style:
            name(line, label)
            style["color"] = line.get_color()


def _frame_successes(
    ax: "Axes", results: list[Result], series: list[FloatArray], log: bool
) -> None:
    """Let runs that failed leave the picture, rather than flatten the others."""
    found = [np.isfinite(result.root) for result in results]
    if all(map(np.all, found)) or any(runs.shape[1] > MAX_PATHS for runs in series):
        return
    kept = [runs[:, np.ravel(ok)].ravel() for runs, ok in zip(series, found, strict=True)]
    if any(map(len, kept)):
        values = np.concatenate(kept)
        low, high = np.nanmin(values), np.nanmax(values)
        margin = (high - low) / 2 or 1
        ax.set_ylim((low / 10, high * 1e4) if log else (low - margin, high + margin))
