"""Plots of what solve and calibrate observed and concluded."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rmcore._arguments import FloatArray
from rmcore._result import Trace
from rmcore._solve.formatting import estimate
from rmcore._solve.result import CalibrationResult, Estimate, SolveResult, as_list
from rmcore.plot._axes import axes, legend, name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DOTS = 300  # more observations than this are shown only as the means of bins
BINS = 40
FEWEST_IN_BIN = 5
MAX_NAMED = 10  # unknowns in a legend: as many as there are colours
MAX_TICKS = 25


def response(result: SolveResult, *, ax: "Axes | None" = None) -> "Axes":
    """Plot what `solve(..., trace=True)` observed of one unknown, with its fit and interval.

    Observations at about the same x appear as their mean, with a bar of two standard errors each
    way. The view is of the root's surroundings; the search's far points lie outside it.
    """
    trace = _trace_of(result)
    if result._unknowns.size != 1 or not isinstance(result, SolveResult):
        raise ValueError("response plots solve's one unknown; use rmcore.plot.paths instead")
    x, y = trace.x.ravel(), trace.y.ravel()
    finite = np.isfinite(y)
    x, y = x[finite], y[finite]
    (target,), ((title, root, _, low, high),) = as_list(result.target), result._rows()
    if len(x):  # an interval may be open
        low, high = (
            end if np.isfinite(end) else np.clip(end, x.min(), x.max()) for end in (low, high)
        )
    near = _near(x, low, high)

    ax = axes(ax)
    sizes = np.abs(x[near & (x != 0)])
    if len(sizes) and sizes.max() > 1e4 * sizes.min() and not result._has_estimate:
        first, last = np.floor(np.log10([sizes.min(), sizes.max()]))
        ax.set_xscale("symlog", linthresh=10**first, linscale=(last - first) / 4)
        ax.locator_params(axis="x", numticks=6)
    count = np.count_nonzero(near)
    if count <= MAX_DOTS:
        name(ax.plot(x[near], y[near], ".", color="0.65", markersize=4)[0], "observations")
    centres, means, errors, counts = _binned(ax, x[near], y[near])
    full = counts >= max(FEWEST_IN_BIN, count / BINS / 8)
    if full.any():
        bars = means[full] - 2 * errors[full], means[full] + 2 * errors[full]
        ax.vlines(centres[full], *bars, color="C0", alpha=0.5)
        name(ax.plot(centres[full], means[full], "o", color="C0", markersize=4)[0], "means")
    name(ax.axhline(target, color="black", linestyle="--", linewidth=1), "target")
    if result._has_estimate:
        ax.axvline(root, color="C3", linewidth=1)
        band = ax.axvspan(low, high, color="C3", alpha=0.2, linewidth=0)
        name(band, f"{result._interval_title}: {title} = {estimate(root, *result._rows()[0][3:])}")
    # Thin bins and far points are drawn too, but must not widen the view.
    view = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    for faint in (centres[~full], means[~full]), _binned(ax, x[~near], y[~near])[:2]:
        ax.plot(*faint, ".", color="0.65", markersize=4)
    if result._fit is not None and len(result._fit[0]):
        name(ax.plot(*result._fit, color="C1")[0], "fit")
    ax.set(**view)
    ax.set_xlabel(title, parse_math=False, usetex=False)
    ax.set_ylabel(result._equations.title(0, "g(x)"), parse_math=False, usetex=False)
    legend(ax)
    return ax


def paths(
    result: SolveResult | CalibrationResult,
    labels: Sequence[object] | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot each unknown's estimate in its interval, after each stage of a run with `trace=True`.

    `labels` names the unknowns, in place of the names of x0. If one axis would hide their
    intervals, each gets a lane of its own, centred on its final estimate.
    """
    _trace_of(result)
    assert result.path is not None
    unknowns = result._unknowns.size
    if labels is None:
        labels = [row[0] for row in result._rows()]
    labels = [labels] if isinstance(labels, str) else list(labels)
    if len(labels) != unknowns:
        raise ValueError(f"labels must name each of the {unknowns} unknowns, and has {len(labels)}")
    evaluations = np.append(result.path.evaluations, result.function_calls)
    final = (result.root if result._has_estimate else result.last, *result.interval)
    x, low, high = (
        np.append(stages, as_list(end)).reshape(-1, unknowns)
        for stages, end in zip(result.path[1:], final, strict=True)
    )

    # The view fits the later stages, since the first may be decades off.
    late = np.concatenate([values[evaluations >= evaluations[-1] / 5] for values in (x, low, high)])
    late = np.where(np.isfinite(late), late, x[-1])
    reach, span = np.abs(late - x[-1]).max(axis=0), np.ptp(late)
    in_lanes = unknowns > MAX_NAMED or (unknowns > 1 and reach.min() < span / 50)

    ax = axes(ax)
    ax.set(xscale="log", xlabel="evaluations")
    ax.set_ylabel(f"estimate and {100 * result.confidence:g}% interval")
    if in_lanes:
        ticks = [
            f"{label} = {estimate(*end)}" if result._has_estimate else str(label)
            for label, *end in zip(labels, x[-1], low[-1], high[-1], strict=True)
        ]
        ax.set_yticks(-np.arange(unknowns), ticks, parse_math=False, usetex=False)
        centre, height = x[-1], np.where(reach > 0, 2.5 * reach, 1)
        x, low, high = (
            np.clip((values - centre) / height, -0.47, 0.47) - np.arange(unknowns)
            for values in (x, low, high)
        )
    for i, label in enumerate(labels):
        (line,) = ax.plot(evaluations, x[:, i])
        ax.fill_between(
            evaluations, low[:, i], high[:, i], color=line.get_color(), alpha=0.25, linewidth=0
        )
        if not in_lanes:
            name(line, label)
    if not in_lanes and span > 0:
        ax.set_ylim(late.min() - span / 4, late.max() + span / 4)
    legend(ax)
    return ax


def fit(result: CalibrationResult, *, ax: "Axes | None" = None) -> "Axes":
    """Plot each observed statistic of `calibrate` against its fitted mean, with the error allowed.

    A bar spans two standard errors each way, so a good model leaves about one dot in twenty outside
    its bar. If one axis would hide some of the bars, all are shown in standard errors from the fit.
    """
    if not isinstance(result, CalibrationResult):
        raise TypeError(f"result must come from calibrate, not be a {type(result).__name__}")
    if not result._has_estimate:
        raise ValueError(f"this result has no fit to plot. {result.message}")
    observed, fitted, errors, residuals = (
        np.array(as_list(values))
        for values in (result.observed, result.fitted, result._residual_error, result.residuals)
    )
    ax, places = axes(ax), np.arange(len(observed))
    span = np.ptp([observed, fitted - 2 * errors, fitted + 2 * errors])
    if np.any(errors > 0) and np.quantile(errors[errors > 0], 0.25) < span / 400:
        observed, fitted, errors = residuals, np.zeros_like(fitted), np.ones_like(errors)
        ax.set_ylabel("standard errors from the fit")
    ax.vlines(places, fitted - 2 * errors, fitted + 2 * errors, color="C0", alpha=0.35, linewidth=4)
    name(ax.plot(places, fitted, "_", color="C0", markersize=10)[0], "fitted ± 2 standard errors")
    name(ax.plot(places, observed, "o", color="black", markersize=4)[0], "observed")
    ticks = places[:: -(-len(places) // MAX_TICKS)]
    labels = [str(result._equations.labels[i]) for i in ticks]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if len("  ".join(labels)) > 70 else {}
    ax.set_xticks(ticks, labels, parse_math=False, usetex=False, **slant)
    ax.set_xlabel("statistic")
    if not np.isnan(result.p_value):
        ax.set_title(f"p = {result.p_value:.2g}")
    legend(ax)
    return ax


def _trace_of(result: object) -> Trace:
    if not isinstance(result, Estimate):
        raise TypeError(
            f"result must come from solve, calibrate or a Solver, not be a {type(result).__name__}"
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


def _binned(ax: "Axes", x: FloatArray, y: FloatArray) -> tuple[Any, ...]:
    """Return mean x, mean y, its standard error and the count, in bins even on the axis."""
    if len(x) == 0:
        return x, y, y, y
    places = ax.xaxis.get_transform().transform(x) / 2
    bins = np.rint(BINS * ((places - places.min()) / (np.ptp(places) or 1))).astype(np.intp)
    counts = np.bincount(bins)
    sizes = np.maximum(counts, 1)
    centres, means = (np.bincount(bins, values) / sizes for values in (x, y))
    with np.errstate(over="ignore"):
        variances = np.bincount(bins, (y - means[bins]) ** 2) / np.maximum(counts - 1, 1)
    return tuple(each[counts > 0] for each in (centres, means, np.sqrt(variances / sizes), counts))
