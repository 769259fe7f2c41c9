"""The mean of a Dask array four times the size of a worker's memory limit."""

import resource
import time

import dask.array as da
from distributed import Client, LocalCluster

import rmcore as rm

MEMORY_LIMIT = 2**30
CHUNK_VALUES = 2**22


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB


def timed(compute):
    start = time.perf_counter()
    return compute(), time.perf_counter() - start


def main():
    samples = 1e9 + da.random.default_rng(0).random(4 * MEMORY_LIMIT // 8, chunks=CHUNK_VALUES)
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=MEMORY_LIMIT,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        mean = rm.Mean()
        _, seconds = timed(lambda: mean.extend(samples))
        peak = max(client.run(peak_memory).values())
        (value, variance), dask_seconds = timed(
            lambda: da.compute(samples.mean(), samples.var(ddof=1))
        )
    print(f"{samples.nbytes / 2**30:g} GiB of samples, {MEMORY_LIMIT / 2**30:g} GiB a worker")
    print(f"peak memory: {peak / 2**20:.0f} MiB a worker, {peak_memory() / 2**20:.0f} MiB here")
    print(f"rmcore: mean {mean.value!r}, variance {mean.variance!r}, {seconds:.1f} s")
    print(f"Dask:   mean {float(value)!r}, variance {float(variance)!r}, {dask_seconds:.1f} s")


if __name__ == "__main__":
    main()
