"""An estimate and its error as text, with the digits that they deserve."""

import math
from collections.abc import Iterable, Sequence

from rmcore._solve.names import Names

MOST_SHOWN = 6  # unknowns in one line


def standing(
    names: Names,
    root: Sequence[float],
    low: Sequence[float],
    high: Sequence[float],
    last: Sequence[float],
) -> str:
    """Return the estimate with its interval's half-width, or where the search is."""
    if math.isnan(root[0]):
        return f"searching near {place(names, last, 4)}"
    return assigned(names, map(estimate, root, low, high))


def estimate(value: float, low: float, high: float) -> str:
    if math.isfinite(error := (high - low) / 2):
        return f"{to_precision(value, error)} ± {to_precision(error, error)}"
    return f"{value:.4g} in {interval(low, high)}"


def interval(low: float, high: float) -> str:
    if math.isfinite(error := (high - low) / 20):
        return f"({to_precision(low, error)}, {to_precision(high, error)})"
    return f"({low:.4g}, {high:.4g})"


def place(names: Names, x: Iterable[float], digits: int = 8) -> str:
    return assigned(names, (f"{value:.{digits}g}" for value in x))


def assigned(names: Names, texts: Iterable[str]) -> str:
    """Return `x = 1`, `x = [1, 2]` or `a = 1, b = 2` for a row of the core's."""
    if names.named:
        return _listed([f"{title} = {text}" for title, text in names.titled(texts)])
    return f"x = [{_listed(list(texts))}]" if names.shape else f"x = {_listed(list(texts))}"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def _listed(texts: list[str]) -> str:
    return ", ".join(texts[:MOST_SHOWN] + ["..."] * (len(texts) > MOST_SHOWN))


def to_precision(value: float, error: float) -> str:
    """Show the digits of `value` down to the second of `error`."""
    if not (0 < error < math.inf and 0 < abs(value) < math.inf):
        return repr(float(value))
    decimals = 1 - math.floor(math.log10(error))
    if -4 <= decimals <= 7:
        return f"{round(value, decimals):.{max(decimals, 0)}f}"
    digits = math.floor(math.log10(abs(value))) + decimals + 1
    return f"{value:.{min(max(digits, 1), 17)}g}"
