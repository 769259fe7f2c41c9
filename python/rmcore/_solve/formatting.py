"""An estimate and its error as text, with the digits that they deserve."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from rmcore._solve.result import SolveResult

MOST_SHOWN = 6  # unknowns in one line


def has_estimate(result: "SolveResult") -> bool:
    return not np.isnan(result.root).any()


def standing(result: "SolveResult") -> str:
    """Return the estimate with its interval's half-width, or where the search is."""
    if not has_estimate(result):
        return f"searching near x = {rounded(result.last, 4)}"
    low, high = result.interval
    texts = list(map(plus_minus, np.ravel(result.root), np.ravel(high - low) / 2))
    return f"x = {_listed(texts, result.root)}"


def plus_minus(value: float, error: float) -> str:
    return f"{_to_precision(value, error)} ± {_to_precision(error, error)}"


def intervals(result: "SolveResult") -> str:
    return "\n".join(
        f"({_to_precision(low, (high - low) / 20)}, {_to_precision(high, (high - low) / 20)})"
        for low, high in zip(*map(np.ravel, result.interval), strict=True)
    )


def rounded(values: Any, digits: int) -> str:
    return _listed([f"{value:.{digits}g}" for value in np.ravel(values)], values)


def _listed(texts: list[str], like: Any) -> str:
    if isinstance(like, float):
        return texts[0]
    return f"[{', '.join(texts[:MOST_SHOWN] + ['...'] * (len(texts) > MOST_SHOWN))}]"


def _to_precision(value: float, error: float) -> str:
    """Show the digits of `value` down to the second of `error`."""
    if not (0 < error < math.inf and 0 < abs(value) < math.inf):
        return repr(float(value))
    decimals = 1 - math.floor(math.log10(error))
    if -4 <= decimals <= 7:
        return f"{round(value, decimals):.{max(decimals, 0)}f}"
    digits = math.floor(math.log10(abs(value))) + decimals + 1
    return f"{value:.{min(max(digits, 1), 17)}g}"
