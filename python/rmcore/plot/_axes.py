"""What every plot needs: axes, a legend that shows labels as typed, and long series thinned."""

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from rmcore._arguments import FloatArray
from rmcore._extras import require

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

MAX_POINTS = 4000  # along a line: more than a screen or a page resolves

_literal: "weakref.WeakSet[Artist]" = weakref.WeakSet()


def axes(ax: "Axes | None") -> "Axes":
    """Return the caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    new: Axes = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    return new


def name(artist: "Artist", label: object) -> None:
    """List an artist in `legend` under exactly this text."""
    artist.set_label(str(label))
    _literal.add(artist)


def legend(ax: "Axes") -> None:
    """Draw a legend. Matplotlib's own would read `$` as maths and drop a label like `_a`."""
    handles: list[Any] = [child for child in ax.get_children() if child in _literal]
    named = len(handles)
    handles += [other for other in ax.get_legend_handles_labels()[0] if other not in handles]
    if not handles:
        return
    drawn = ax.legend(handles, ["label"] * len(handles))
    for i, (text, handle) in enumerate(zip(drawn.get_texts(), handles, strict=True)):
        text.set_text(handle.get_label())
        if i < named:
            text.set(parse_math=False, usetex=False)


def spread_indices(length: int, log: bool) -> Any:
    """Return at most about MAX_POINTS indices, evenly spread on the axis, from first to last."""
    if length <= MAX_POINTS:
        return np.arange(length)
    spread = np.geomspace if log else np.linspace
    return np.unique(spread(1, length, MAX_POINTS).round().astype(np.intp)) - 1


def outline(values: FloatArray, first: int, log: bool) -> tuple[Any, FloatArray]:
    """Return the points of a series numbered from `first`. A long one keeps only the lowest and
    highest value of each stretch too narrow to see, so it looks the same."""
    starts = spread_indices(len(values), log)
    if len(starts) == len(values):
        return starts + first, values
    extremes = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
    return starts.repeat(2) + first, extremes.ravel()
