"""Plots of what solve observed and concluded."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rmcore._arguments import FloatArray
from rmcore._result import Trace
from rmcore._solve import SolveResult
from rmcore._solve.messages import has_estimate, standing
from rmcore.plot._axes import axes, legend, name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DOTS = 300  # more observations than this are shown only as the means of bins
BINS = 40
FEWEST_IN_BIN = 5
MAX_NAMED = 10  # unknowns in a legend: as many as there are colours


def response(result: SolveResult, *, ax: "Axes | None" = None) -> "Axes":
    """Plot what `solve(..., trace=True)` observed of one unknown, with its fit and interval.

    Observations at about the same x appear as their mean, with a bar of two standard errors each
    way. The view is of the root's surroundings; the search's far points lie outside it.
    """
    trace = _trace_of(result)
    if np.size(result.last) != 1:
        raise ValueError("response plots one unknown; for a system, use rmcore.plot.paths")
    x, y = trace.x.ravel(), trace.y.ravel()
    finite = np.isfinite(y)
    x, y = x[finite], y[finite]
    target, low, high = (np.ravel(v)[0] for v in (result.target, *result.interval))
    near = _near(x, low, high)

    ax = axes(ax)
    few = np.count_nonzero(near) <= MAX_DOTS
    if few:
        (dots,) = ax.plot(x[near], y[near], ".", color="0.65", markersize=4)
        name(dots, "observations")
    centres, means, errors = _binned(x[near], y[near], FEWEST_IN_BIN if few else 1)
    if len(centres):
        ax.vlines(centres, means - 2 * errors, means + 2 * errors, color="C0", alpha=0.5)
        (marks,) = ax.plot(centres, means, "o", color="C0", markersize=4)
        name(marks, f"means of {np.count_nonzero(near):,} observations")
    name(ax.axhline(target, color="black", linestyle="--", linewidth=1), "target")
    if has_estimate(result):
        ax.axvline(np.ravel(result.root)[0], color="C3", linewidth=1)
        band = ax.axvspan(low, high, color="C3", alpha=0.2, linewidth=0)
        name(band, f"{100 * result.confidence:g}% interval: {standing(result)}")
    # What lies further out is there for a reader who zooms, without widening the view.
    ax.autoscale_view()
    view = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    ax.plot(*_binned(x[~near], y[~near], 1)[:2], "o", color="C0", markersize=4)
    if result._fit is not None and len(result._fit[0]):
        name(ax.plot(*result._fit, color="C1")[0], "fit")
    ax.set(xlabel="x", ylabel="g(x)", **view)
    legend(ax)
    return ax


def paths(
    result: SolveResult, labels: Sequence[object] | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot each unknown's estimate after each stage of `solve(..., trace=True)`, in its interval.

    `labels` names the unknowns. Those of very different sizes share a logarithmic axis.
    """
    _trace_of(result)
    assert result.path is not None
    unknowns = np.size(result.last)
    if labels is None:
        labels = ["x"] if np.ndim(result.last) == 0 else [f"x[{i}]" for i in range(unknowns)]
        labels = labels if unknowns <= MAX_NAMED else [None] * unknowns
    labels = [labels] if isinstance(labels, str) else list(labels)
    if len(labels) != unknowns:
        raise ValueError(f"labels must name each of the {unknowns} unknowns, and has {len(labels)}")
    evaluations = np.append(result.path.evaluations, result.function_calls)
    final = (result.root if has_estimate(result) else result.last, *result.interval)
    x, low, high = (
        np.append(stages, end).reshape(-1, unknowns)
        for stages, end in zip(result.path[1:], final, strict=True)
    )

    ax = axes(ax)
    for i, label in enumerate(labels):
        (line,) = ax.plot(evaluations, x[:, i])
        ax.fill_between(
            evaluations, low[:, i], high[:, i], color=line.get_color(), alpha=0.25, linewidth=0
        )
        if label is not None:
            name(line, label)
    ax.set(xscale="log", xlabel="evaluations")
    ax.set_ylabel(f"estimate and {100 * result.confidence:g}% interval")
    if has_estimate(result):
        _frame(ax, evaluations, x, low, high)
    legend(ax)
    return ax


def _trace_of(result: object) -> Trace:
    if not isinstance(result, SolveResult):
        raise TypeError(
            f"result must come from solve or a Solver, not be a {type(result).__name__}"
        )
    if result.trace is None or len(result.trace.x) == 0:
        raise ValueError("this result has no observations to plot; solve it with trace=True")
    return result.trace


def _near(x: FloatArray, low: float, high: float) -> Any:
    """Mark the points no further from the root than a few times most of the later ones."""
    if np.isnan(low) or len(x) == 0:
        return np.ones(len(x), bool)
    distance = np.abs(x - (low / 2 + high / 2))
    if low == high or distance[-1] <= 1e-9 * abs(low):  # without noise, the points close right in
        return distance <= np.quantile(distance, 0.9)
    return distance <= 3 * max(np.quantile(distance[len(x) // 2 :], 0.9), high - low)


def _binned(x: FloatArray, y: FloatArray, fewest: int) -> tuple[FloatArray, ...]:
    """Return the mean x, the mean y and its standard error in each bin of at least `fewest`."""
    if len(x) == 0:
        return x, y, y
    span = x.max() / 2 - x.min() / 2 or 1
    bins = np.rint(BINS * ((x / 2 - x.min() / 2) / span)).astype(np.intp)
    counts = np.bincount(bins)
    sizes = np.maximum(counts, 1)
    centres, means = (np.bincount(bins, values) / sizes for values in (x, y))
    variances = np.bincount(bins, (y - means[bins]) ** 2) / np.maximum(counts - 1, 1)
    kept = counts >= fewest
    return centres[kept], means[kept], np.sqrt(variances / sizes)[kept]


def _frame(ax: "Axes", evaluations: FloatArray, *series: FloatArray) -> None:
    """Fit the view to the later stages, since the first may be decades off."""
    late = evaluations >= evaluations[-1] / 10
    values = np.concatenate([each[late] for each in series])
    sizes = np.nanmedian(np.abs(values), axis=0)
    if sizes.max() > 100 * sizes.min() > 0:
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(sizes.min())))
    scale = ax.yaxis.get_transform()
    shown = scale.transform(values[np.isfinite(values)])
    if margin := np.ptp(shown) / 4:
        ax.set_ylim(
            *scale.inverted().transform(np.array([shown.min() - margin, shown.max() + margin]))
        )
