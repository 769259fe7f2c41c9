"""Times rmcore and its peers in turns, on the same work, and checks that their answers agree."""

import gc
import math
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

ROUNDS = 7
BURST_SECONDS = 0.02  # a quick call is repeated for this long at each turn
ROW_SECONDS = 4.0  # a slow row stops early, after at least two rounds


@dataclass(frozen=True)
class Row:
    """One piece of work. `ours` and each peer do all of it, and return the answer."""

    name: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    units: float = 1  # how many of `unit` one call does
    unit: str = "call"
    goal: float | None = None  # the fastest peer's time over ours; a variant must only reach 1
    rtol: float = 1e-9
    agree: Callable[[Any, Any], bool] | None = None  # replaces the comparison within `rtol`
    is_limit: bool = False  # the peers do only the part of the work that nothing could avoid
    self_timed: bool = False  # the calls return (seconds, answer), as another process reported


@dataclass(frozen=True)
class Measurement:
    row: Row
    nanoseconds: float  # for each unit
    peer: str  # the fastest
    peer_nanoseconds: float
    peak_bytes: int  # of Python and NumPy allocations during one call of ours

    @property
    def ratio(self) -> float:
        return self.peer_nanoseconds / self.nanoseconds

    @property
    def is_short(self) -> bool:
        return not self.row.is_limit and self.ratio < (self.row.goal or 1)


def _seconds(call: Callable[[], Any], repeats: int, self_timed: bool) -> float:
    if self_timed:
        return call()[0]
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def _check_agreement(row: Row) -> None:
    def answer(call: Callable[[], Any]) -> Any:
        return call()[1] if row.self_timed else call()

    ours = answer(row.ours)
    for name, peer in row.peers.items():
        theirs = answer(peer)
        if row.agree is None:
            np.testing.assert_allclose(ours, theirs, row.rtol, err_msg=f"{row.name}: {name}")
        elif not row.agree(ours, theirs):
            raise AssertionError(f"{row.name}: {name} disagrees")


def _peak_bytes(call: Callable[[], Any]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(row: Row) -> Measurement:
    """Take each contender's best time over several rounds: noise only ever adds time."""
    _check_agreement(row)  # which also compiles and warms everything
    contenders = {"": row.ours, **row.peers}
    gc.collect()
    gc.disable()
    try:
        best = {name: _seconds(call, 1, row.self_timed) for name, call in contenders.items()}
        deadline = time.perf_counter() + ROW_SECONDS
        for done in range(1, ROUNDS):
            if done >= 2 and time.perf_counter() > deadline:
                break
            for name, call in contenders.items():
                repeats = math.ceil(BURST_SECONDS / max(best[name], 1e-8))
                best[name] = min(best[name], _seconds(call, repeats, row.self_timed))
    finally:
        gc.enable()
    each = {name: 1e9 * seconds / row.units for name, seconds in best.items()}
    peer = min(row.peers, key=each.__getitem__)
    return Measurement(row, each[""], peer, each[peer], _peak_bytes(row.ours))
