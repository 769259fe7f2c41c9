"""Mean and running_mean beside the quickest other way to the same numbers.

`Mean.extend` gives a mean and a variance, so its peers must give the variance, except in the rows
that set it against `np.mean` alone.
"""

import bottleneck as bn
import numba
import numpy as np
import pandas as pd
import polars as pl
from river import stats
from scipy.signal import lfilter

import rmcore as rm
from harness import Row
from rmcore.schedules import Constant, Power

USUAL, LARGE = 10**5, 2 * 10**7
STEP = 0.01
rng = np.random.default_rng(0)


def draw(*shape):
    return 10 + rng.standard_normal(shape)


def extended(samples, weights=None, **options):
    mean = rm.Mean(**options)
    mean.extend(samples, weights)
    return mean


def per_value(name, samples, ours, peers, **options):
    return Row(name, ours, peers, np.size(samples), "value", **options)


def feed(accumulator, samples):
    for x in samples:
        accumulator.update(x)
    return accumulator


def feed_weighted(accumulator, samples, weights):
    for x, weight in zip(samples, weights, strict=True):
        accumulator.update(x, weight)
    return accumulator


def numpy_welford(samples):
    mean, squares = np.zeros((2, samples.shape[1]))
    for count, x in enumerate(samples, 1):
        change = x - mean
        mean += change / count
        squares += change * (x - mean)
    return squares / (len(samples) - 1)


def update_rows():
    x, w = draw(10_000).tolist(), rng.random(10_000).tolist()
    yield per_value(
        "`Mean.update`",
        x,
        lambda: feed(rm.Mean(), x).variance,
        {"river `Var`": lambda: feed(stats.Var(), x).get()},
        goal=2,
    )
    yield per_value(
        "`Mean.update`, weighted",
        x,
        lambda: feed_weighted(rm.Mean(), x, w).value,
        {"river `Var`": lambda: feed_weighted(stats.Var(), x, w).mean.get()},
    )
    yield per_value(
        "`Mean.update`, constant step",
        x,
        lambda: feed(rm.Mean(Constant(STEP)), x).value,
        {"river `EWMean`": lambda: feed(stats.EWMean(STEP), x).get()},
    )
    for rows, width in (300, 4), (300, 10_000), (30, 300_000):
        table = draw(rows, width)
        yield Row(
            f"`Mean.update`, vectors of {width:,}",
            lambda table=table: feed(rm.Mean(), table).variance,
            {"NumPy Welford": lambda table=table: numpy_welford(table)},
            len(table),
            "update",
        )


def variance_row(name, x, **options):
    peers = {
        "NumPy `var`": lambda: x.var(axis=0, ddof=1, dtype=float),
        "Bottleneck `nanvar`": lambda: bn.nanvar(x, axis=0, ddof=1),
    }
    if x.dtype == np.float32:
        del peers["Bottleneck `nanvar`"]  # which sums in float32, and loses most digits
    if x.ndim == 1 and x.flags.contiguous:
        peers["Polars `var`"] = pl.Series(x).var
    elif x.ndim == 2 and x.flags.f_contiguous:
        frame = pl.DataFrame(x)
        peers["Polars `var`"] = lambda: frame.var().row(0)

    def ours():  # one Python call, as for the peers
        mean = rm.Mean()
        mean.extend(x)
        return mean.variance

    return per_value(f"`Mean.extend`, {name}", x, ours, peers, **options)


def weighted_variance(x, w):
    total = w.sum()
    deviations = x - x @ w / total
    return (deviations * deviations) @ w / (total - w @ w / total)


@numba.njit
def track(x, exponent):
    means = np.empty_like(x)
    mean = 0.0
    for k in range(len(x)):
        mean -= (mean - x[k]) / (k + 1.0) ** exponent
        means[k] = mean
    return means


def smoothed(x):
    return lfilter([STEP], [1, STEP - 1], x, axis=0, zi=(1 - STEP) * x[:1])[0]


def with_gaps(x):
    return np.where(rng.random(x.shape) < 0.05, np.nan, x)


def extend_rows():
    for label, n, goal in ("1e5", USUAL, 2), ("2e7", LARGE, 1.7):
        x = draw(n)
        yield variance_row(f"{label} values", x, goal=goal)
        name = f"`Mean.extend`, {label} values, beside a mean alone"
        yield per_value(name, x, lambda x=x: extended(x).value, {"`np.mean`": x.mean}, goal=1)
    yield variance_row("100 values", draw(100))
    yield variance_row("1,000 values", draw(1000))
    for rows, columns in (10, 3), (100, 10), (3, 100_000):
        yield variance_row(f"{rows} x {columns:,}", draw(rows, columns))
    yield variance_row("1e6 values", draw(10**6))
    yield variance_row("float32", draw(USUAL).astype(np.float32), rtol=1e-6)
    yield variance_row("int64", rng.integers(0, 1000, USUAL))
    yield variance_row("every third value", draw(3 * USUAL)[::3])
    for shape in (300_000, 3), (1000, 1000), (10, 100_000):
        for order in "CF":
            table = np.asarray(draw(*shape), order=order)
            yield variance_row(f"{shape[0]:,} x {shape[1]:,}, {order} order", table)

    x, w, gappy, table = (
        draw(USUAL),
        rng.random(USUAL),
        with_gaps(draw(USUAL)),
        with_gaps(draw(1000, 1000)),
    )
    listed, nullable, series = x.tolist(), pl.Series(gappy, nan_to_null=True), pl.Series(x)
    yield per_value(
        "`Mean.extend`, weighted",
        x,
        lambda: extended(x, w).variance,
        {"NumPy": lambda: weighted_variance(x, w)},
    )
    yield per_value(
        "`Mean.extend`, omitting 5% NaN",
        x,
        lambda: extended(gappy, nan_policy="omit").variance,
        {"Bottleneck `nanvar`": lambda: bn.nanvar(gappy, ddof=1), "Polars `var`": nullable.var},
    )
    yield per_value(
        "`Mean.extend`, 1,000 x 1,000, omitting 5% NaN",
        table,
        lambda: extended(table, nan_policy="omit").variance,
        {"Bottleneck `nanvar`": lambda: bn.nanvar(table, axis=0, ddof=1)},
    )
    yield per_value(
        "`Mean.extend`, a list",
        x,
        lambda: extended(listed).variance,
        {"Polars `var`": lambda: pl.Series(listed, dtype=pl.Float64).var()},
    )
    yield per_value(
        "`Mean.extend`, a generator",
        x,
        lambda: extended(each for each in listed).variance,
        {"`np.fromiter`": lambda: np.fromiter((each for each in listed), float).var(ddof=1)},
    )
    yield per_value(
        "`Mean.extend`, constant step",
        x,
        lambda: extended(x, schedule=Constant(STEP)).value,
        {
            "SciPy `lfilter`": lambda: smoothed(x)[-1],
            "Polars `ewm_mean`": lambda: series.ewm_mean(alpha=STEP, adjust=False)[-1],
        },
    )


def running_row(name, x, axis=0, **options):
    n = x.shape[axis]
    counts = np.expand_dims(np.arange(1.0, n + 1), [i for i in range(x.ndim) if i != axis])

    def with_numpy():
        sums = x.cumsum(axis, float)
        return np.divide(sums, counts, out=sums)

    peers = {"NumPy `cumsum`": with_numpy}
    if x.dtype != np.float32:
        peers["Bottleneck `move_mean`"] = lambda: bn.move_mean(x, n, min_count=1, axis=axis)
    name = f"`running_mean`, {name}"
    return per_value(name, x, lambda: rm.running_mean(x, axis=axis), peers, **options)


def running_rows():
    yield running_row("1e5 values", draw(USUAL), goal=2)
    yield running_row("2e7 values", draw(LARGE), goal=1.5)
    for label, n, goal in ("1e5", USUAL, 3), ("2e7", LARGE, 3):
        x = draw(n)
        yield per_value(
            f"`running_mean`, constant step, {label} values",
            x,
            lambda x=x: rm.running_mean(x, Constant(STEP)),
            {"SciPy `lfilter`": lambda x=x: smoothed(x)},
            goal=goal,
        )
    yield running_row("100 values", draw(100))
    yield running_row("1,000 values", draw(1000))
    yield running_row("100 x 10", draw(100, 10))
    yield running_row("1e6 values", draw(10**6))
    yield running_row("float32", draw(USUAL).astype(np.float32))
    yield running_row("300,000 x 3", draw(300_000, 3))
    yield running_row("1,000 x 1,000, down", draw(1000, 1000))
    yield running_row("1,000 x 1,000, across", draw(1000, 1000), axis=1)
    yield running_row("10 x 100,000", draw(10, 100_000))
    yield running_row("100,000 x 10, across", draw(100_000, 10), axis=1)

    x, w, gappy = draw(USUAL), rng.random(USUAL), with_gaps(draw(USUAL))
    yield per_value(
        "`running_mean`, weighted",
        x,
        lambda: rm.running_mean(x, weights=w),
        {"NumPy `cumsum`": lambda: (w * x).cumsum() / w.cumsum()},
    )
    yield per_value(
        "`running_mean`, omitting 5% NaN",
        x,
        lambda: rm.running_mean(gappy, nan_policy="omit"),
        {
            "Bottleneck `move_mean`": lambda: bn.move_mean(gappy, USUAL, min_count=1),
            "pandas `expanding`": pd.Series(gappy).expanding().mean,
        },
    )
    yield per_value(
        "`running_mean`, `Power` steps",
        x,
        lambda: rm.running_mean(x, Power(exponent=0.7)),
        {"Numba loop": lambda: track(x, 0.7)},
    )


def rows():
    yield from update_rows()
    yield from extend_rows()
    yield from running_rows()
