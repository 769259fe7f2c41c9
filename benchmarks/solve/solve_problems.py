"""Noisy equations whose root and statistical limit are known, for measuring `solve`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import atan, erf, exp, log, pi, sqrt
from statistics import NormalDist
from typing import Any

import numpy as np

NORMAL = NormalDist()
POSITIVE = (0, None)


@dataclass(frozen=True)
class Problem:
    name: str
    make: Callable  # gives a fresh vectorized g(x, rng)
    starts: tuple  # a sensible one, then poor ones
    root: Any
    limit: Any  # long-run noise over slope: the least standard error, times sqrt(evaluations)
    options: dict = field(default_factory=dict)


def gaussian(name, mean, noise, starts, root, slope, **options):
    def g(x, rng):
        return mean(x) + noise * rng.standard_normal(x.shape)

    return Problem(name, lambda: g, starts, root, noise / abs(slope), options)


def coin(name, chance, target, starts, root, slope, **options):
    def g(x, rng):
        return rng.random(x.shape) < chance(x)

    limit = sqrt(target * (1 - target)) / abs(slope)
    return Problem(name, lambda: g, starts, root, limit, {"target": target, **options})


def plain(name, g, starts, root, limit, **options):
    return Problem(name, lambda: g, starts, root, limit, options)


def logistic(x):
    return (1 + np.tanh(x / 2)) / 2


def tries_needed():
    """The chance of a hit in n tries at 2% each reaches 90% between 113 and 114."""
    below, above = 1 - 0.98**113, 1 - 0.98**114
    return 113 + (0.9 - below) / (above - below), above - below


def stop_loss(deductible, rng):
    """What an insurer pays on an exponential claim with mean 1: nothing, nine times in ten."""
    return np.maximum(rng.standard_exponential(deductible.shape) - deductible, 0)


def drifting(memory):
    """A line under first-order autoregressive noise with unit shocks."""

    def make():
        noise = 0.0

        def g(x, rng):
            nonlocal noise
            path = []
            for shock in rng.standard_normal(x.size).tolist():
                noise = memory * noise + shock
                path.append(noise)
            return x - 3 + path

        return g

    return make


def metropolis():
    """Whether each step of a random walk on a standard normal density is accepted."""
    position = 0.0

    def g(scale, rng):
        nonlocal position
        steps = (scale * rng.standard_normal(scale.size)).tolist()
        accepted = []
        for step, slack in zip(steps, rng.standard_exponential(scale.size).tolist(), strict=True):
            accepted.append(step * (position + step / 2) < slack)
            position += step * accepted[-1]
        return accepted

    return g


def carried(step):
    """A simulator with a state, which `step(state, x, rng)` advances and each call reports."""

    def make():
        state = 0.0

        def g(x, rng):
            nonlocal state
            return [state := step(state, point, rng) for point in x.tolist()]

        return g

    return make


def driven(memory, starts):
    """A first-order autoregression whose input is x."""
    make = carried(lambda state, x, rng: memory * state + x + rng.standard_normal())
    return Problem(f"state with memory {memory}", make, starts, 3, 1, {"target": 3 / (1 - memory)})


def queue(load, lowest):
    """The service rate for a mean wait in an M/M/1 queue, by Lindley's recursion, one customer a
    call. Below a rate of 1 the backlog grows without end."""

    def wait(last, rate, rng):
        return max(0.0, last + rng.standard_exponential() / rate - rng.standard_exponential())

    rate = 1 / load
    noise = load * sqrt(load * (2 + 5 * load - 4 * load**2 + load**3)) / (1 - load) ** 2
    slope = (2 * rate - 1) / (rate * (rate - 1)) ** 2
    options = {"target": load**2 / (1 - load), "bounds": (lowest, None)}
    name = f"queue at load {load}, rate above {lowest}"
    return Problem(name, carried(wait), (1.5, 5.0), rate, noise / slope, options)


def claims(premium, rng):
    """What is left of a premium after a claim that comes three times in a hundred, or never."""
    return (
        premium - 2 - (rng.random(premium.shape) < 0.03) * rng.exponential(1 / 0.03, premium.shape)
    )


def normal_cdf(x):
    return (1 + np.vectorize(erf)(x / sqrt(2))) / 2


Z95, Z99 = NORMAL.inv_cdf(0.95), NORMAL.inv_cdf(0.99)
# Acceptance is 2/pi atan(2/scale). The long-run sd, 0.508, is from batch means over 1e7 steps.
SCALE = 2 / np.tan(0.44 * pi / 2)
assert abs(2 / pi * atan(2 / SCALE) - 0.44) < 1e-12

# fmt: off
PROBLEMS = [
    gaussian("line", lambda x: 3 - x, 1, (1.0, 1e9), 3, 1),
    gaussian("tiny units", lambda x: 1e9 * x - 2, 0.5, (1e-9, 1.0), 2e-9, 1e9),
    gaussian("start lost in noise", lambda x: 1e-6 * x - 0.5, 1, (1e5, 0.0), 5e5, 1e-6),
    gaussian("exponential", lambda x: np.exp(np.minimum(x, 700)) - 2, 2, (0.0, -20.0), log(2), 2),
    gaussian("saturating", lambda x: np.tanh(x - 8), 1, (7.0, -100.0), 8, 1),
    gaussian("logarithm", np.log, 2, (1e-3, 1e3), exp(-7), exp(7), target=-7, bounds=POSITIVE),
    gaussian("near a bound", lambda x: x - 0.25, 1, (1.0, None), 0.25, 1, bounds=(0, 10)),
    gaussian("small integer", lambda n: n * n, 3, (5, 1000), 6 + 4 / 13, 13,
             target=40, bounds=(1, None), integer=True),
    plain("skewed noise", lambda x, rng: x - rng.standard_exponential(x.shape), (0.5, -1e4), 1, 1),
    plain("heavy tails", lambda x, rng: x + rng.standard_t(3, x.shape), (1.0, 1e3), 0, sqrt(3)),
    plain("lognormal factor", lambda x, rng: x * rng.lognormal(-0.5, 1, x.shape), (5.0, 1e-6),
          10, 10 * sqrt(exp(1) - 1), target=10, bounds=POSITIVE),
    plain("rare counts", lambda x, rng: rng.poisson(np.minimum(x, 1e15)), (0.5, 100.0),
          0.2, sqrt(0.2), target=0.2, bounds=POSITIVE),
    plain("run length", lambda h, rng: rng.geometric(np.exp(-np.minimum(h, 30))), (5.0, 1.0),
          log(200), sqrt(199 / 200), target=200, bounds=POSITIVE),
    plain("stop-loss premium", stop_loss, (2.0, 30.0), log(10), sqrt(19),
          target=0.1, bounds=POSITIVE),
    plain("exact but for rare shocks", claims, (1.0, 1e3), 3, sqrt(2 / 0.03 - 1)),
    coin("coin at 50%", lambda x: logistic(x - 4), 0.5, (3.0, 100.0), 4, 0.25),
    coin("coin at 95%", normal_cdf, 0.95, (1.0, 30.0), Z95, NORMAL.pdf(Z95)),
    coin("coin at 99%", normal_cdf, 0.99, (2.0, -10.0), Z99, NORMAL.pdf(Z99)),
    coin("log dose", lambda x: x / (x + 1e-4), 0.3, (1e-4, None), 3e-4 / 7, 4900, bounds=(0, 1)),
    coin("number of tries", lambda n: 1 - 0.98**n, 0.9, (100, 1), *tries_needed(),
         bounds=(1, None), integer=True),
    Problem("autocorrelation 0.5", drifting(0.5), (1.0, 100.0), 3, 2),
    Problem("autocorrelation 0.9", drifting(0.9), (1.0, 100.0), 3, 10),
    Problem("Metropolis step", metropolis, (1.0, 1e-3), SCALE, 0.508 * pi * (SCALE**2 + 4) / 4,
            {"target": 0.44, "bounds": POSITIVE}),
]

# The limit is the same as for independent noise with the same long-run variance.
LAGGING = [
    driven(0.5, (1.0, 30.0)), driven(0.9, (1.0, 30.0)), driven(0.99, (1.0, 30.0)),
    queue(0.5, 1), queue(0.8, 1), queue(0.7, 0),
]

# Each breaks an assumption of the method. The limit is only a unit for the table.
ROUGH = [
    gaussian("kink, slopes 2 and 3", lambda x: np.maximum(2 * x, 3 * x), 1, (1.0,), 0, 2.5),
    gaussian("kink, slopes 1 and 3", lambda x: np.maximum(x - 3, 3 * (x - 3)), 1, (1.0,), 3, 2),
    gaussian("kink, slopes 10 and 1", lambda x: np.minimum(10 * x, x), 1, (1.0,), 0, 5.5),
    gaussian("flat root, (x - 3)^3", lambda x: (x - 3) ** 3, 1, (1.0,), 3, 0.1),
    gaussian("jump", lambda x: np.where(x > 3.1, 1, -0.5), 1, (1.0,), 3.1, 100),
]

ROOTLESS = [
    gaussian("above the target", lambda x: np.abs(x) + 0.5, 1, (2.0,), np.nan, 1),
    gaussian("tends to the target", lambda x: logistic(-x), 0.3, (0.0,), np.nan, 1),
    gaussian("pure noise", np.zeros_like, 1, (1.0,), np.nan, 1),
    gaussian("root past a bound", lambda x: x - 10.5, 1, (5.0,), np.nan, 1, bounds=(0, 10)),
    coin("coin that tends to 95%", lambda x: 0.95 * logistic(x), 0.95, (1.0,), np.nan, 1),
    coin("coin that stops at 90%", lambda x: 0.9 * logistic(x), 0.95, (1.0,), np.nan, 1),
]
# fmt: on
