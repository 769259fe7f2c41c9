"""Long runs of solve: what workers gain, what checkpoints cost, and memory. Needs Linux or macOS.

python benchmarks/solve/workers.py [short] [workers] [checkpoints] [memory]
"""

import contextlib
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import rmcore as rm
from rmcore._solve.checkpoint import Checkpoint

SLEEP = 0.02


def line(x, rng):
    return x - 3 + rng.standard_normal(np.shape(x))


def sleepy(x, seconds, rng):
    time.sleep(seconds)
    return line(x, rng)


def seconds_to_solve(executor, evaluations):
    start = time.perf_counter()
    rm.solve(
        sleepy, 1.0, args=(SLEEP,), max_evals=evaluations, executor=executor, rng=0, progress=False
    )
    return time.perf_counter() - start


@contextlib.contextmanager
def dask_threads(count):
    from distributed import Client, LocalCluster

    local = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=count // 2, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs=local,
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        yield client.get_executor()


def workers():
    with ThreadPoolExecutor(1) as executor:
        each = seconds_to_solve(executor, 2000) / 2000
    print(f"One worker: {2000 * each:.1f} s for 2,000 evaluations that sleep {1e3 * SLEEP:g} ms")
    for kind in (ThreadPoolExecutor, ProcessPoolExecutor, dask_threads):
        for count, evaluations in ((8, 2000), (64, 10_000)):
            with kind(count) as executor:
                seconds_to_solve(executor, 200)  # starts the workers
                seconds = seconds_to_solve(executor, evaluations)
            gain = each * evaluations / seconds
            print(f"{kind.__name__}({count}), {evaluations:,}: {seconds:.2f} s, {gain:.1f}x")


def short():
    """Cost is the squared error over the least that so many evaluations allow."""
    evaluations, seconds = 96, 0.1

    def g(x, seconds, rng):
        time.sleep(seconds)
        return np.tanh(x - 3) + 0.02 * rng.standard_normal()

    with ThreadPoolExecutor(8) as executor:
        solve = partial(rm.solve, g, 2.0, max_evals=evaluations, executor=executor, progress=False)
        start = time.perf_counter()
        solve(args=(seconds,), rng=0)
        calls = (time.perf_counter() - start) / seconds
        errors = np.array([solve(args=(0,), rng=seed).root - 3 for seed in range(200)])
    cost = np.mean(errors**2) * evaluations / 0.02**2
    print(f"{evaluations} evaluations on 8 workers: as long as {calls:.1f} calls, cost {cost:.2f}")


def timed(function, spans):
    def call(*arguments):
        start = time.perf_counter()
        value = function(*arguments)
        spans.append((start, time.perf_counter()))
        return value

    return call


def checkpoints():
    """Report the time that the run's own thread gives to the file."""
    for name, x0, seconds, options in [
        ("one unknown", 1.0, 0.001, {"max_evals": 10_000}),
        ("10 unknowns", np.ones(10), 0.001, {"max_evals": 10_000}),
        ("50 unknowns", np.ones(50), 0.0003, {"max_evals": 50_000}),
        ("a trace of 200,000", 1.0, 1e-5, {"max_evals": 200_000, "trace": True}),
    ]:
        held, writes = [], []
        methods = ("resume", "save_if_due", "finish")
        with (
            tempfile.TemporaryDirectory(dir=".") as folder,
            mock.patch.multiple(
                Checkpoint, **{m: timed(getattr(Checkpoint, m), held) for m in methods}
            ),
            mock.patch.object(Checkpoint, "_write", timed(Checkpoint._write, writes)),
        ):
            path = Path(folder, "run.json")
            rm.solve(sleepy, x0, args=(seconds,), checkpoint=path, rng=0, progress=False, **options)
            size = path.stat().st_size
        total, gap = np.ptp(held), np.diff(np.array(writes)[:, 1]).max()
        print(
            f"Checkpoint, {name}: {np.diff(held).sum() / total:.2%} of {total:.1f} s, "
            f"saves at most {gap:.2f} s apart, {size / 1e3:,.0f} kB"
        )


def memory():
    unit = 1 if sys.platform == "darwin" else 1024
    solver = rm.Solver(1.0, rng=0)
    for evaluations in (10**5, 10**6, 10**7):
        before, start = solver.result().function_calls, time.perf_counter()
        solver.run(
            lambda x, rng: x - 3 + rng.standard_normal(), max_evals=evaluations, progress=False
        )
        each = 1e9 * (time.perf_counter() - start) / (evaluations - before)
        peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"Up to {evaluations:,} evaluations: {each:.0f} ns each, peak memory {peak:.1f} MB")


if __name__ == "__main__":
    for part in (memory, checkpoints, short, workers):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
