"""Reads the observations out of a version 1 checkpoint, which has them in its method's form."""

from typing import Any

import numpy as np

from rmcore._arguments import FloatArray
from rmcore._core import solve as core
from rmcore._solve.problem import Goal

_KEPT = (
    "start", "target", "low", "high", "integer", "atol", "rtol", "max_evals", "confidence",
    "evaluations", "tracing", "trace_x", "trace_y", "trace_stage_evaluations", "trace_stage_last",
    "trace_stage_low", "trace_stage_high",
)  # fmt: skip
_COLUMNS = ("x", "count", "mean", "scatter", "stage")
_INFINITE = 1e120  # a scaled mean beyond this had an infinite observation in it


def from_version_1(
    run: Any, noise: Any, old: dict[str, Any], batch_x: FloatArray, batch_y: FloatArray
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Return the sections as version 2 has them."""
    d, none = len(old["start"]), np.empty(0)
    if d > 1 and old["tracing"]:  # a system kept only its latest stages, and only points near them
        cells = _cells_of_trace(old, d)
    else:
        cells = _cells_of_one(old) if d == 1 else _cells_of_system(old["system_state"], d)
        cells["mean"] = cells["mean"] + old["target"]
    cells["x"] = np.clip(cells["x"], old["low"], old["high"])  # a mean of points may round outside
    solver = {name: old[name] for name in _KEPT} | {
        f"cell_{name}": np.ascontiguousarray(cells[name], float).ravel() for name in _COLUMNS
    }
    solver |= {"fit": False, "observed_cov": none, "failures": 0, "cell_error": none}
    solver |= {"revision": 0, "cache": none}
    names = ["array" if run["vector"] else "number", list(range(d))]
    finished: Any = ~np.isnan(batch_y.reshape(-1, d)).any(axis=1)
    position = noise["position"] and [*noise["position"], noise["spawned"]]
    streams = noise["key"], noise["attempt"]
    return (
        {
            "unknowns": names, "equations": names, "args": run["args"], "max_time": "inf",
            "failed_at": run["failed_at"], "omit": False, "reported": False, "random": False,
            "batch": [batch_x, batch_y, finished] if len(finished) else None,
            "g_digests": [], "samples": [],
        },
        {"seeded": noise["seeded"], "streams": streams, "position": position},
        solver,
    )  # fmt: skip


def _cells_of_trace(old: dict[str, Any], d: int) -> dict[str, Any]:
    problem = (old[name] for name in ("start", "target", "low", "high"))
    engine = core.Engine.create(*problem, False, False, [], Goal(), False, True)
    ends = d * old["trace_stage_evaluations"].astype(int)
    for x, y in zip(np.split(old["trace_x"], ends), np.split(old["trace_y"], ends), strict=True):
        engine.tell(x, y, False, False, False)
    fields = engine.save()
    return {name: fields[f"cell_{name}"] for name in _COLUMNS} | {
        "x": fields["cell_x"].reshape(-1, d)
    }


def _cells_of_one(old: dict[str, Any]) -> dict[str, Any]:
    tables = ["staged_cells", "staged_open", *["held_bins"] * old["holding"]]
    cells = {name: np.concatenate([old[f"{t}_{name}"] for t in tables]) for name in _COLUMNS}
    if old["holding"]:  # the bins are in the order of time, and come after the stages
        held = len(old["held_bins_x"])
        cells["stage"][len(cells["x"]) - held :] = old["staged_stage"] + 1 + np.arange(held)
    order = np.argsort(cells["stage"], kind="stable")
    cells = {name: column[order] for name, column in cells.items()}
    infinite, scale = np.abs(cells["mean"]) > _INFINITE, old["observation_scale"] or 1
    cells["mean"] = np.where(infinite, np.copysign(np.inf, cells["mean"]), cells["mean"] / scale)
    cells["scatter"] = np.where(infinite, 0, cells["scatter"] / scale / scale)
    return cells


def _cells_of_system(numbers: FloatArray, d: int) -> dict[str, Any]:
    """Each stage is its centre, its number of cells, and then each cell's x, mean, scatter, count
    and number of infinities. All but the last 4d cells are at the centre and have no scatter."""
    at = 18 + 8 * d + 4 * d * d

    def take(count: int) -> FloatArray:
        nonlocal at
        at += count
        return numbers[at - count : at]

    rows = []
    for stage in range(int(take(1)[0])):
        size = int(take(d + 1)[d])
        for cell in range(size):
            x, mean = take(d), take(d)
            scatter = take(d) if cell >= size - 4 * d else np.full(d, np.nan)
            count, infinities = take(2)
            if count and not infinities:
                rows.append((x, count, mean, scatter, stage))
    if not rows:
        return dict.fromkeys(_COLUMNS, np.empty((0, d)))
    cells = dict(zip(_COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
    # Cells with no scatter are given what the others have for each degree of freedom.
    freedom, known = cells["count"][:, None] - 1, ~np.isnan(cells["scatter"])
    variance = np.nansum(cells["scatter"], axis=0) / np.maximum((freedom * known).sum(axis=0), 1)
    cells["scatter"] = np.where(known, cells["scatter"], freedom * variance)
    return cells
