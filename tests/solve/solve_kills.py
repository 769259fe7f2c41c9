"""Kills checkpointed runs at random moments, and prints what came of them as JSON.

It is a script so that it can fork from a process that has no threads.
"""

import json
import os
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import rmcore as rm
from rmcore._solve import checkpoint, chunks, pool
from solve_simulators import slow_line

checkpoint.SHORTEST_WAIT, checkpoint.ENCODING_SHARE = 0, 1
pool.PAUSE_EVERY = chunks.USUAL_CHUNK = 0.005


def solve(x0, vectorized, pooled, fit=False, seconds=0, path=None):
    def g(x, rng):
        return slow_line(np.repeat(x, 2) if fit else x, seconds, rng)

    # The data are so precise that the fit spends its budget.
    data = {"observed": [0.0] * 4, "observed_cov": [1e-4] * 4}
    function = partial(rm.calibrate, **data) if fit else rm.solve
    with ThreadPoolExecutor(2) as threads:
        result = function(
            g, x0, max_evals=12_000, rng=0, vectorized=vectorized,
            executor=threads if pooled else None, checkpoint=path,
        )  # fmt: skip
    return repr((result, result.interval))


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def run_until_killed(mode, path, delay, while_saving):
    """The clock starts at the first save that has new work in it."""
    fsync, calls = os.fsync, []

    def sync(descriptor):
        calls.append(descriptor)  # two for each save: the draft and the directory
        if len(calls) == 3 and while_saving:
            os.ftruncate(descriptor, int(delay * 5000))
            die()
        if len(calls) == 4:
            threading.Timer(delay, die).start()
        fsync(descriptor)

    os.fsync = sync
    try:
        solve(*mode, seconds=0.2 if mode[1:] == (True, False) else 0.002, path=path)
    finally:
        os._exit(1)


def main(folder):
    modes = [
        (1.0, False, False),
        ([1.0, 2.0], True, False),
        ([1.0, 2.0], False, True),
        (1.0, True, True),
        ([1.0, 2.0], False, True, True),
    ]
    runs = {
        folder / f"{i}.json": {"saved": [], "drafts_left_by_kills": 0} for i in range(len(modes))
    }
    moments = random.Random(0)
    for turn in range(5):
        children = []
        for mode, path in zip(modes, runs, strict=True):
            delay = moments.uniform(0, 0.08)
            children.append(os.fork() or run_until_killed(mode, path, delay, turn % 2))
        for child, (path, run) in zip(children, runs.items(), strict=True):
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
            run["saved"].append(rm.Solver.load(path).result().function_calls)
            run["drafts_left_by_kills"] += len(list(folder.glob(f".{path.name}.*")))
    for mode, (path, run) in zip(modes, runs.items(), strict=True):
        run.update(resumed=solve(*mode, path=path), uninterrupted=solve(*mode))
    print(json.dumps(list(runs.values())))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
