"""Robbins-Monro through each kind of target, beside the loop that an expert would write."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import polars as pl

import rmcore as rm
from harness import Row

ROOT = 5 ** (1 / 3)
SCHEDULE = rm.schedules.Harmonic(offset=4)
CUBIC = rm.targets.Polynomial([-5, 0, 0, 1])
NOISY = rm.targets.Polynomial([-5, 0, 0, 1], noise=1)
THREADS = numba.get_num_threads()


def cubic(x):
    return x * x * x - 5


jitted_cubic = numba.njit(cubic, inline="always")


@numba.njit
def noisy_cubic(x, rng):
    return jitted_cubic(x) + rng.standard_normal()


def numba_loop(g, *, noisy=True, bounded=False, averaged=False, traced=False):
    """Compile a loop with only the features asked for. Runs are innermost, so they overlap."""

    @numba.njit(nogil=True)
    def loop(x, sizes, rng, path, seen):
        total = np.zeros_like(x)
        for k, size in enumerate(sizes):
            for i in range(x.size):
                y = g(x[i]) + rng.standard_normal() if noisy else g(x[i])
                x[i] = min(5.0, max(0.0, x[i] - size * y)) if bounded else x[i] - size * y
                if averaged and k >= sizes.size // 10:
                    total[i] += x[i]
                if traced:
                    path[k, i], seen[k, i] = x[i], y
        return total / (sizes.size - sizes.size // 10) if averaged else x

    pool = ThreadPoolExecutor(THREADS)
    generators = [np.random.Generator(np.random.SFC64(seed)) for seed in range(THREADS)]

    def run(x0, steps, schedule=SCHEDULE, threads=THREADS):
        sizes = schedule(np.arange(1, steps + 1))

        def share(starts, rng):
            path, seen = np.empty((2, steps if traced else 0, starts.size))
            # Blocks that stay in the first-level cache.
            blocks = [starts] if traced else np.array_split(starts, 1 + starts.size // 2048)
            return np.concatenate([loop(block.copy(), sizes, rng, path, seen) for block in blocks])

        if threads == 1 or x0.size * steps < 100_000:
            return share(x0, generators[0])
        return np.concatenate(list(pool.map(share, np.array_split(x0, threads), generators)))

    return run


def same_distribution(ours, theirs):
    """Whether the means and the spreads are within six standard errors."""
    error = 6 / math.sqrt(np.size(ours))
    same_spread = np.size(ours) < 100 or np.isclose(np.std(ours), np.std(theirs), rtol=error)
    shift = abs(np.mean(ours) - np.mean(theirs))
    return same_spread and shift < math.sqrt(2) * error * max(np.std(theirs), 0.003)


def many(name, peer, runs, steps, target=NOISY, goal=None, **options):
    x0 = np.ones(runs)
    options = {"schedule": SCHEDULE, "max_iter": steps, "rng": 0} | options
    return Row(
        name,
        lambda: rm.robbins_monro(target, x0, **options).root,
        {"Numba": lambda: peer(x0, steps, options["schedule"], options.get("threads", THREADS))},
        units=runs * steps,
        unit="step",
        goal=goal,
        agree=same_distribution,
    )


def builtin_rows():
    plain = numba_loop(jitted_cubic)
    yield many("Many noisy runs, builtin cubic", plain, 100_000, 1000, goal=4)
    yield many("Noisy runs, 37 of 300 steps", plain, 37, 300)
    yield many("Noisy runs, a million of 700 steps", plain, 1_000_003, 700)
    yield many("Noisy runs, a million of 20 steps", plain, 1_000_003, 20)
    full = numba_loop(jitted_cubic, bounded=True, averaged=True)
    yield many("Noisy runs, bounds and averaging", full, 20_011, 1000, bounds=(0, 5), average=True)
    traced = numba_loop(jitted_cubic, traced=True)
    yield many("Noisy runs, traced", traced, 2003, 1000, trace=True, goal=2)
    yield many("Noisy runs, custom schedule", plain, 20_011, 1000, schedule=lambda k: 1 / (k + 4))
    tanh = numba_loop(numba.njit(lambda x: math.tanh(x - 1.5)))
    yield many("Noisy runs, builtin tanh", tanh, 20_011, 1000, rm.targets.Tanh(1.5, noise=1))
    quiet = numba_loop(jitted_cubic, noisy=False)
    yield many("Runs without noise, builtin cubic", quiet, 20_011, 1000, CUBIC, goal=0.8)
    yield many("Runs without noise, Numba target", quiet, 5003, 1000, jitted_cubic, threads=1)
    simulator = {"threads": 1, "rng": np.random.Generator(np.random.SFC64(0))}
    yield many("Noisy runs, Numba target", plain, 5003, 1000, noisy_cubic, **simulator)


@numba.njit
def one_numba_run(steps, rng):
    x = 1.0
    for k in range(1, steps + 1):
        y = jitted_cubic(x) if rng is None else jitted_cubic(x) + rng.standard_normal()
        x -= y * (1 / (k + 4))
    return x


def python_loop(steps):
    x = 1.0
    for k in range(5, steps + 5):
        x -= cubic(x) / k
    return x


def bare_calls(steps):
    g = cubic
    for x in itertools.repeat(ROOT, steps):
        g(x)
    return ROOT


def numpy_loop(x0, steps, g=cubic):
    x = x0.copy()
    for k in range(5, steps + 5):
        x -= g(x) * (1 / k)
    return x


def noisy_numpy_cubic(x, rng):
    return cubic(x) + rng.standard_normal(x.size)


def careful_numpy_loop(x0, steps, rng):
    """With noise, bounds, Power steps and averaging."""
    x, total = x0.copy(), np.zeros_like(x0)
    for k in range(1, steps + 1):
        x -= noisy_numpy_cubic(x, rng) * (0.1 / k ** (2 / 3))
        np.clip(x, 0, 5, out=x)
        if k > steps // 10:
            total += x
    return total / (steps - steps // 10)


def one(name, g, x0, steps, peers, options=None, **row):
    def plain():  # unpacking a dict of options would take as long as three steps
        return rm.robbins_monro(g, x0, schedule=SCHEDULE, max_iter=steps).root

    def with_options():
        return rm.robbins_monro(g, x0, max_iter=steps, **{"schedule": SCHEDULE} | options).root

    ours = with_options if options else plain
    return Row(name, ours, peers, units=steps * np.size(x0), unit="step", **row)


def stepper_rows():
    rng = np.random.default_rng(0)
    pulls = list(
        zip(rng.integers(10, size=10_000).tolist(), rng.normal(size=10_000).tolist(), strict=True)
    )

    def stepper():
        values = rm.RobbinsMonro(np.zeros(10))
        for arm, reward in pulls:
            values.toward(reward, at=arm)
        return values.x

    def tables():
        values, counts = np.zeros(10), np.zeros(10)
        for arm, reward in pulls:
            counts[arm] += 1
            values[arm] += (reward - values[arm]) / counts[arm]
        return values

    name = "`RobbinsMonro.toward(sample, at=i)`"
    yield Row(name, stepper, {"NumPy tables": tables}, len(pulls), "step", goal=4)
    for groups, goal in ((10, None), (1000, 1), (100_000, None)):
        keys, samples = rng.permutation(np.arange(10**6) % groups), rng.normal(5, 1, 10**6)
        frame = pl.DataFrame({"key": keys, "sample": samples})

        def by_key(groups=groups, keys=keys, samples=samples):
            values = rm.RobbinsMonro(np.zeros(groups))
            values.toward(samples, at=keys)
            return values.x

        yield Row(
            f"`toward` with a million keys, {groups:,} distinct",
            by_key,
            {"Polars": lambda frame=frame: frame.group_by("key").mean()},
            len(keys),
            "step",
            goal=goal,
            agree=lambda ours, theirs: np.allclose(ours, theirs.sort("key")["sample"], rtol=1e-12),
        )


def rows():
    yield from builtin_rows()
    yield from stepper_rows()
    n, rng = 200_000, np.random.Generator(np.random.SFC64(0))
    bare = {"the bare call": lambda: bare_calls(n)}
    yield one("One run, Python target", cubic, 1.0, n, bare, goal=1 / 1.25)
    for steps, goal in ((30, 1), (1000, None)):
        loop = {"Python loop": lambda steps=steps: python_loop(steps)}
        yield one(f"One run of {steps:,} steps, Python target", cubic, 1.0, steps, loop, goal=goal)
    noisy = {"Numba": lambda: one_numba_run(n, rng)}
    yield one("One noisy run, builtin cubic", NOISY, 1.0, n, noisy, rtol=5e-3, goal=1.2)
    yield one(
        "One noisy run, Numba target", noisy_cubic, 1.0, n, noisy, {"rng": rng}, rtol=5e-3, goal=0.9
    )
    quiet = {"Numba": lambda: one_numba_run(n, None)}
    yield one("One run without noise, Numba target", jitted_cubic, 1.0, n, quiet)
    for size, steps, goal in ((7, 1000, None), (10_007, 300, None), (1_000_003, 30, 0.9)):
        x0 = np.ones(size)
        loop = {"NumPy loop": lambda x0=x0, steps=steps: numpy_loop(x0, steps)}
        yield one(f"Array of {size:,}, NumPy target", cubic, x0, steps, loop, goal=goal)
    guarded = {
        "NumPy loop that gives g a copy": lambda: numpy_loop(x0, steps, lambda x: cubic(x.copy()))
    }
    yield one(f"Array of {size:,}, beside its limit", cubic, x0, steps, guarded, is_limit=True)
    options = {"schedule": rm.schedules.Power(0.1), "bounds": (0, 5), "average": True, "rng": rng}
    for size, steps in ((300, 1000), (300_000, 50)):
        x0 = np.ones(size)
        loop = {"NumPy loop": lambda x0=x0, steps=steps: careful_numpy_loop(x0, steps, rng)}
        name = f"Array of {size:,}, noisy NumPy target, bounds and averaging"
        yield one(name, noisy_numpy_cubic, x0, steps, loop, options, agree=same_distribution)
