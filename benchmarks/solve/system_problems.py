"""Noisy systems with known roots. Each simulator takes points as the rows of an array."""

import math

import numpy as np

from solve_problems import logistic, plain

POSITIVE = {"bounds": (0, None)}


def system(name, simulate, root, starts, options=None, spacing=0.02):
    """Measure the limit from differences, `spacing` times the root, on shared random draws."""
    root = np.array(root, float)

    def observe(x):
        points = np.tile(x, (400_000 // len(root) ** 2 + 5_000, 1))
        return simulate(points, np.random.default_rng(0)).astype(float)

    shifts = np.diag(spacing * root)
    rises = [(observe(root + h) - observe(root - h)).mean(axis=0) / 2 for h in shifts]
    limit = np.std(observe(root) @ np.linalg.solve(rises, shifts), axis=0)
    return plain(name, simulate, starts, root, limit, **(options or {}))


def linear(name, size, decades, condition=1):
    """Dense equations with no symmetry or sign, whose units span so many decades."""
    rng = np.random.default_rng(size)
    left, _, right = np.linalg.svd(rng.normal(size=(size, size)))
    matrix = left * np.geomspace(1, 1 / condition, size) @ right
    x_units, y_units = (rng.permutation(np.logspace(-decades / 2, decades / 2, size)) for _ in "xy")
    root = x_units * rng.choice([-1, 1], size) * rng.uniform(1, 5, size)

    def simulate(x, rng):
        return y_units * ((x - root) / x_units @ matrix + rng.normal(size=x.shape))

    return system(name, simulate, tuple(root), (tuple(0.8 * root), (0.0,) * size))


def powers(sample):
    return np.column_stack([sample, sample**2])


def weibull(x, rng):
    return powers(x[:, 1] * rng.exponential(size=len(x)) ** (1 / x[:, 0]))


def gamma(x, rng):
    return powers(rng.gamma(*x.T))


def lognormal(x, rng):
    return powers(rng.lognormal(x[:, 0], x[:, 1]))


def autoregression(x, rng):
    """A value, its square and its product with the next one, given intercept, memory and shock."""
    intercept, memory, shock = x.T
    now = rng.normal(intercept / (1 - memory), shock / np.sqrt(1 - memory**2))
    return np.column_stack([powers(now), now * rng.normal(intercept + memory * now, shock)])


def logistic_scores(x, rng):
    """One case of a logistic regression whose last covariate is neither centred nor scaled."""
    covariates = rng.normal([1, 0, 50], [0, 1, 10], x.shape)
    outcomes = rng.random(len(x)) < logistic(covariates @ [-3, 0.8, 0.05])
    return covariates * (outcomes - logistic((covariates * x).sum(axis=1)))[:, None]


def poisson_scores(x, rng):
    covariates = rng.uniform([1, -1, 0], [1, 1, 10], x.shape)
    counts = rng.poisson(np.exp(covariates @ [0.5, 1, 0.1]))
    return covariates * (counts - np.exp(np.minimum((covariates * x).sum(axis=1), 600)))[:, None]


def two_drugs(x, rng):
    """Whether a patient is cured, and whether unharmed, by two doses."""
    scores = (x - [40, 2]) @ [[0.2, -0.1], [1, 2]] + [0, math.log(9)]
    return rng.random(x.shape) < logistic(scores)


def tandem_queue(x, rng):
    """A customer's time at the first of two servers, and at both. They arrive at rate 1."""
    return np.cumsum(rng.exponential(1 / (x - 1)), axis=1)


def market(x, rng):
    """Excess demand for two goods at these prices, under one shock to income."""
    first, second = (x / [4, 9]).T
    income = rng.lognormal(-0.045, 0.3, len(x))
    demand = income * [12 * first**-1.5 * second**0.5, 6 * first**0.5 / second]
    return (demand - [12 * first, 6 * second**0.5]).T + rng.normal(0, [1, 0.5], x.shape)


def heavy_tails(x, rng):
    return x @ [[1, 1], [2, -1]] + rng.standard_t(3, x.shape)


def exact_constraint(x, rng):
    return np.column_stack([x.prod(axis=1), rng.normal(x[:, 0] - x[:, 1])])


def near_a_bound(x, rng):
    return rng.normal(x @ [[1, 1], [1, -1]])


# fmt: off
SYSTEMS = [
    linear("linear, 2 unknowns", 2, decades=6),
    linear("linear, 10 unknowns", 10, decades=6),
    linear("linear, condition 1e4", 5, decades=4, condition=1e4),
    system("Weibull moments", weibull, (2, 30), ((1.5, 20), (8, 500)),
           POSITIVE | {"target": (30 * math.gamma(1.5), 900)}),
    plain("gamma moments", gamma, ((1, 1), (20, 10)), (3, 2), np.sqrt([24, 12]),
          target=(6, 48), **POSITIVE),
    system("lognormal moments", lognormal, (1, 0.5), ((0.5, 0.3), (-3, 0.1)),
           {"bounds": ([-np.inf, 0], None), "target": np.exp([1.125, 2.5])}),
    system("autoregression", autoregression, (1, 0.6, 2), ((0.5, 0.3, 1), (4, 0.85, 6)),
           {"bounds": ([-np.inf, -1, 0], [np.inf, 1, np.inf]), "target": (2.5, 12.5, 10)}),
    system("logistic regression", logistic_scores, (-3, 0.8, 0.05), ((-2, 0.5, 0.03), (0, 0, 0))),
    system("Poisson regression", poisson_scores, (0.5, 1, 0.1), ((0, 0, 0), (-3, 0, 0))),
    system("two yes-or-no outcomes", two_drugs, (40, 2), ((35, 1.5), (0, 0)),
           {"target": (0.5, 0.9)}, spacing=0.05),
    system("tandem queue", tandem_queue, (1.25, 1.5), ((1.5, 2), (10, 10)),
           {"bounds": (1, None), "target": (4, 6)}, spacing=0.002),
    system("market equilibrium", market, (4, 9), ((3, 6), (100, 0.1)), POSITIVE),
    system("heavy tails", heavy_tails, (1, 2), ((0, 0), (300, -200)), {"target": (5, -1)}),
    system("one exact equation", exact_constraint, (2, 3), ((1, 1), (20, 0.1)),
           POSITIVE | {"target": (6, -1)}),
    system("root near a bound", near_a_bound, (0.02, 1), ((1, 0.5), (0, 0)),
           POSITIVE | {"target": (1.02, -0.98)}),
]
LARGE = [linear("linear, 50 unknowns", 50, decades=6)]


def unsolvable(name, mean, start=(1, 1), **options):
    def simulate(x, rng):
        return rng.normal(np.column_stack(mean(*x.T)))

    return plain(name, simulate, (start,), np.nan, 1, **options)


UNSOLVABLE = [
    unsolvable("a line that misses a circle", lambda a, b: (a * a + b * b - 1, a + b - 3)),
    unsolvable("parallel lines", lambda a, b: (a + b, a + b - 1)),
    unsolvable("levels off short of the target", lambda a, b: (np.tanh(a) + 1.5, b)),
    unsolvable("beyond the bounds", lambda a, b: (a + b - 12, a - b - 10), bounds=(0, 10)),
    unsolvable("only a sum matters", lambda a, b: (a + 2 * b - 5, 3 * (a + 2 * b - 5))),
    plain("only a product matters", lambda x, rng: powers(rng.normal(x.prod(axis=1))), ((1, 2),),
          np.nan, 1, target=(6, 37), **POSITIVE),
    unsolvable("tends to the target", lambda a, b: (np.exp(-np.maximum(a, -600)), b)),
    unsolvable("levels off at the target", lambda a, b: (np.tanh(a) - 1, b + np.tanh(a))),
    unsolvable("a mixture tends to the target",
               lambda a, b: np.exp(-np.maximum(a + b, -600)) + np.array([a - b, b - a])),
]
# fmt: on
