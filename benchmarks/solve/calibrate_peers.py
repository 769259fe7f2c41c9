"""calibrate beside SciPy's least_squares and DFO-LS, at 100 runs for each unknown.

python benchmarks/solve/calibrate_peers.py [data sets]

Each cell is the mean squared error over that of the efficient estimate from the same data, then
the share of fits that were lost: five standard errors off, and left out of the first figure. The
peers are handed the ideal weights for nothing, and the best of several settings is shown. The
first line is calibrate alone on 20 unknowns and 200 statistics.
"""

import contextlib
import resource
import sys
import time
import warnings
from functools import partial

import dfols
import numpy as np
from scipy import optimize, signal

import rmcore as rm

RUNS_AN_UNKNOWN = 100


def decay(x, rng):
    """Counts in 12 periods from a fading source, over a background."""
    size, rate, background = x
    return rng.poisson(size * np.exp(-rate * np.arange(12)) + background).astype(float)


def hidden_state(x, rng):
    """Five autocovariances of an AR(1) process that is measured with error."""
    memory, shock, error = x
    shocks, errors = rng.standard_normal((2, 3000))
    y = (signal.lfilter([shock], [1, -memory], shocks) + error * errors)[200:]
    return np.array([y[lag:] @ y[: len(y) - lag] for lag in range(5)]) / len(y)


def outbreak(x, rng):
    """Cases reported in eight weeks of an epidemic."""
    contact, recovery, reporting = x
    susceptible, ill, cases = 20_000, 100, np.zeros(8, int)
    for day in range(56):
        new = rng.binomial(susceptible, -np.expm1(-contact * ill / 20_000))
        ill += new - rng.binomial(ill, recovery)
        susceptible -= new
        cases[day // 7] += new
    return rng.binomial(cases, reporting).astype(float)


# The true x, a sensible and a poor start, and upper bounds. The lower ones are 0.
MODELS = {
    decay: ([2000, 0.4, 50], [1500, 0.3, 80], [100, 2, 500], [1e4, 5, 1e3]),
    hidden_state: ([0.7, 1, 1], [0.5, 1.3, 0.8], [0.1, 5, 0.1], [0.99, 10, 10]),
    outbreak: ([0.3, 0.14, 0.4], [0.4, 0.2, 0.5], [1.5, 0.6, 0.1], [3, 1, 1]),
}


def oracle(model, truth):
    """Return the ideal whitening of the statistics, and the efficient estimate from them."""
    rng = np.random.default_rng(0)
    runs = np.array([model(truth, rng) for _ in range(3000)])
    mean, whiten = runs.mean(axis=0), np.linalg.inv(np.linalg.cholesky(np.cov(runs.T)))
    shape = np.diag(truth / 50)
    for _ in range(2):  # the second design spans one standard error in every direction
        moves = rng.choice([-1, 1], (2000, len(truth))) @ shape.T
        changes = np.array([model(truth + move, rng) for move in moves]) - mean
        gain = np.linalg.pinv(whiten @ np.linalg.lstsq(moves, changes, rcond=None)[0].T)
        shape = np.linalg.cholesky(gain @ gain.T)
    return whiten, lambda observed: truth + gain @ whiten @ (observed - mean)


class SpentError(Exception):
    pass


def peer(method, seeds, model, start, high, observed, whiten, seed):
    """Minimise the weighted distance to the mean over some fixed seeds, and return the best x."""
    seen = []

    def residuals(x):
        if (len(seen) + 1) * seeds > RUNS_AN_UNKNOWN * len(start):
            raise SpentError
        runs = [model(x, np.random.default_rng([2, seed, i])) for i in range(seeds)]
        gap = whiten @ (np.mean(runs, axis=0) - observed)
        seen.append((gap @ gap, *x))
        return gap

    with contextlib.suppress(SpentError):
        method(residuals, start, (np.zeros_like(high), high))
    return np.array(min(seen)[1:])


def least_squares(step, residuals, start, bounds):
    optimize.least_squares(residuals, start, bounds=bounds, x_scale="jac", diff_step=step)


def dfo_ls(noisy, residuals, start, bounds):
    scaled = [side / start for side in bounds]
    dfols.solve(
        lambda u: residuals(u * start), np.ones_like(start), bounds=scaled,
        rhobeg=0.2, rhoend=1e-3, objfun_has_noise=noisy, do_logging=False,
    )  # fmt: skip


def calibrate(model, start, high, observed, whiten, seed):
    budget = RUNS_AN_UNKNOWN * len(start)
    return rm.calibrate(
        model, start, observed, bounds=(0, high), max_evals=budget, rng=seed, throw=False
    ).x


METHODS = {
    "calibrate": [calibrate],
    "least_squares": [
        partial(peer, partial(least_squares, step), seeds)
        for step in (1e-6, 0.02, 0.1)
        for seeds in (5, 15)
    ],
    "DFO-LS": [
        partial(peer, partial(dfo_ls, noisy), seeds)
        for noisy, seeds in ((False, 5), (False, 15), (True, 8))
    ],
}


def table(data_sets):
    print("| Model | Start | " + " | ".join(METHODS) + " |\n|---|---|" + "---:|" * len(METHODS))
    for model, settings in MODELS.items():
        truth, *starts, high = np.array(settings, float)
        whiten, efficient = oracle(model, truth)
        data = [model(truth, np.random.default_rng([1, i])) for i in range(data_sets)]
        limit = np.mean([(efficient(observed) - truth) ** 2 for observed in data], axis=0)
        for kind, start in zip(("sensible", "poor"), starts, strict=True):
            cells = []
            for variants in METHODS.values():
                x = [
                    [f(model, start, high, y, whiten, i) for i, y in enumerate(data)]
                    for f in variants
                ]
                squares = np.nan_to_num(np.mean((x - truth) ** 2 / limit, axis=2), nan=np.inf)
                best = squares[np.minimum(squares, 25).mean(axis=1).argmin()]
                kept = best[best < 25]
                cost = f"{kept.mean():.2f}" if len(kept) else "none"
                cells.append(f"{cost}, {np.mean(best >= 25):.0%}")
            print(f"| {model.__name__} | {kind} | " + " | ".join(cells) + " |", flush=True)


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def large(data_sets, d=20, m=200):
    """Counts with a log-linear mean, for which the efficient estimate's covariance is known."""
    design, truth = np.random.default_rng(0).normal(0, d**-0.5, (m, d)), np.linspace(-1, 1, d)
    mean = 100 * np.exp(design @ truth)
    gain = np.linalg.solve(design.T * mean @ design, design.T)
    errors, covered, start, before = [], [], time.process_time(), peak_megabytes()
    for seed in range(data_sets):
        observed = np.random.default_rng([1, seed]).poisson(mean)
        fit = rm.calibrate(
            lambda x, rng: rng.poisson(100 * np.exp(design @ x)), np.zeros(d), observed,
            bounds=(-3, 3), max_evals=RUNS_AN_UNKNOWN * d, rng=seed, throw=False,
        )  # fmt: skip
        errors.append([fit.x - truth, gain @ (observed - mean)])
        covered.append((fit.interval[0] <= truth) & (truth <= fit.interval[1]))
    ours, ideal = np.square(errors).mean(axis=(0, 2))
    seconds = (time.process_time() - start) / data_sets
    print(
        f"{d} unknowns, {m} statistics: cost {ours / ideal:.2f}, covers {np.mean(covered):.0%}, "
        f"{seconds:.1f} s a fit, {peak_megabytes() - before:.0f} MB more memory"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    count = int(sys.argv[1]) if sys.argv[1:] else 40
    large(max(count // 2, 1))
    table(count)
