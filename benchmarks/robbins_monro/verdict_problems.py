"""Runs of robbins_monro that should be left alone, and runs that should fail."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rmcore.schedules import Constant, Harmonic, Power

HARMONIC = Harmonic()


@dataclass(frozen=True)
class Problem:
    name: str
    g: Callable[..., Any]  # of x, the generator, the step's number and a dict to keep state in
    x0: Any  # an array is one coupled problem; a number may be repeated for independent runs
    steps: int = 1000
    schedule: Any = HARMONIC
    bounds: Any = None

    def target(self):
        k, memory = itertools.count(1), {}
        return lambda x, rng: self.g(x, rng, next(k), memory)


def normal(x, rng):
    return rng.standard_normal(np.shape(x))


def noisy(mean, sd=1.0):
    return lambda x, rng, *_: mean(x) + sd * normal(x, rng)


def tracking(root, sd):
    return lambda x, rng, k, _: x - root(k) + sd * normal(x, rng)


def quantile(level):
    return lambda x, rng, *_: (normal(x, rng) < x) - level


def autoregressive(memory_share):
    def g(x, rng, k, memory):
        memory["noise"] = memory_share * memory.get("noise", 0) + normal(x, rng)
        return x - 1 + memory["noise"]

    return g


def random_walk(left_reward=0.0):
    """TD(0) on a walk that starts in the middle and earns 1 on leaving to the right."""

    def g(v, rng, k, memory):
        state = memory.get("state", len(v) // 2)
        after = state + (1 if rng.random() < 0.5 else -1)
        inside = 0 <= after < len(v)
        error = np.zeros(len(v))
        error[state] = v[state] - (v[after] if inside else 1 if after > 0 else left_reward)
        memory["state"] = after if inside else len(v) // 2
        return error

    return g


def bandit(explore, drift=0.0):
    def g(q, rng, k, memory):
        if k == 1:
            memory["means"] = rng.normal(size=len(q))
        memory["means"] += drift * rng.normal(size=len(q))
        arm = rng.integers(len(q)) if rng.random() < explore else q.argmax()
        error = np.zeros(len(q))
        error[arm] = q[arm] - rng.normal(memory["means"][arm])
        return error

    return g


def q_learning(q, rng, k, memory):
    """A chain with a reward at its far end, under random actions."""
    state, action = memory.get("state", 0), rng.integers(2)
    after = max(state + 2 * action - 1, 0)
    error = np.zeros_like(q)
    error[state, action] = q[state, action] - (1 if after == len(q) else 0.9 * q[after].max())
    memory["state"] = after % len(q)
    return error


def least_squares(w, rng, *_):
    features = rng.normal(size=len(w))
    return (features @ (w - np.arange(len(w))) + rng.normal()) * features


def logistic(w, rng, *_):
    features = rng.normal(size=len(w))
    outcome = rng.logistic() < features.sum()
    return (1 / (1 + np.exp(-features @ w)) - outcome) * features


def spiral(x, *_):
    return np.array([x[1], -x[0]])


def line(x):
    return x - 1


def cubic(x, *_):
    return x * x * x - 5


GOOD = [
    Problem("Line", noisy(line), 0.0),
    Problem("Line, 30 steps", noisy(line), 0.0, 30),
    Problem("Line of slope 0.5", noisy(lambda x: (x - 1) / 2), 3.0),
    Problem("Median, default steps", quantile(0.5), 1.0),
    Problem("Line, long constant steps", noisy(line), 1.0, 100, Constant(1.8)),
    Problem("Heavy tails", lambda x, rng, *_: x + rng.standard_t(2.5, np.shape(x)), 1.0),
    Problem("Rare spikes", lambda x, rng, *_: x - 300 * (rng.random(np.shape(x)) < 0.01), 1.0),
    Problem("Correlated noise", autoregressive(0.8), 0.0),
    Problem("Median", quantile(0.5), 1.0, 100, Power()),
    Problem("0.9 quantile, 100 steps", quantile(0.9), 1.0, 100, Power()),
    Problem("0.99 quantile", quantile(0.99), 2.3, 1000, Power(0.5)),
    Problem("Sign only", lambda x, rng, *_: np.sign(x - 1), 3.0, 1000, Power()),
    Problem("Sign only, arriving late", lambda x, *_: np.sign(x - 1), 9.5, 1000, Constant(0.01)),
    Problem("Steady drift", tracking(lambda k: 0.01 * k, 0), 0.0, 1000, Constant(0.1)),
    Problem("Steady drift, noise 0.1", tracking(lambda k: 0.01 * k, 0.1), 0.0, 1000, Constant(0.1)),
    Problem("Fast drift, noise 1", tracking(lambda k: 0.2 * k, 1), 0.0, 1000, Constant(0.1)),
    Problem("Slow wave", tracking(lambda k: np.sin(k / 700), 0.01), 0.0, 1000, Constant(0.1)),
    Problem("Root that jumps", tracking(lambda k: 5 * (k > 800), 0.3), 0.0, 1000, Constant(0.1)),
    Problem("TD(0), 5 states", random_walk(), np.full(5, 0.5), 5000, Constant(0.01)),
    Problem("TD(0), 5 states, from 0", random_walk(), np.zeros(5), 1000, Constant(0.1)),
    Problem("Bandit", bandit(0.1), np.zeros(10), 1000, Constant(0.1)),
    Problem("SGD, least squares", least_squares, np.zeros(5), 1000, Power(0.3)),
]

BAD = [
    Problem("Constant 1, 100 steps", lambda x, *_: x * 0 + 1, 20.0, 100),
    Problem("Constant 1, constant steps", lambda x, *_: x * 0 + 1, 0.0, 1000, Constant(0.1)),
    Problem("tanh from far, 100 steps", lambda x, *_: np.tanh(x - 1), 20.0, 100),
    Problem("0.3 + noise", noisy(lambda x: 0.3), 0.0),
    Problem("0.3 + noise, constant steps", noisy(lambda x: 0.3), 0.0, 1000, Constant(0.1)),
    Problem("Slope 0.02", noisy(lambda x: 0.02 * (x - 10)), 0.0),
    Problem("Slope 0.02, 5,000 steps", noisy(lambda x: 0.02 * (x - 10)), 0.0, 5000),
    Problem("Slope 1e-5", noisy(lambda x: 1e-5 * (x - 1), 1e-5), 5.0),
    Problem(
        "Slope 1e-5, constant", noisy(lambda x: 1e-5 * (x - 1), 1e-5), 5.0, 1000, Constant(0.1)
    ),
    Problem("Constant steps too short", noisy(line), 11.0, 1000, Constant(0.0005)),
    Problem("Decreasing", noisy(lambda x: 1 - x), 5.0),
    Problem("Decreasing, constant steps", noisy(lambda x: 1 - x), 5.0, 1000, Constant(0.01)),
    Problem("Root beyond a bound", noisy(line), 3.0, 1000, Constant(0.05), (1.5, 9)),
    Problem("Swings that grow", noisy(line, 0.1), 5.0, 1000, Constant(2.005)),
    Problem("Cycle of four", cubic, 1.0, 1000, Constant(0.29)),
    Problem("Gradient ascent", lambda *a: -least_squares(*a), np.ones(3), 500, Constant(0.02)),
    Problem(
        "Noise that grows with x",
        lambda x, rng, *_: -x * rng.exponential(1, np.shape(x)),
        1.0,
        400,
        Constant(0.03),
    ),
    Problem("Spiral", spiral, np.ones(2), 1000, Constant(0.15)),
]

# No rule was chosen or changed with these in view.
HELD_OUT_GOOD = [
    Problem("Exponential noise", lambda x, rng, *_: x - rng.exponential(1, np.shape(x)), 0.0, 200),
    Problem("Strongly correlated noise", autoregressive(0.95), 0.0, 3000),
    Problem("0.05 quantile", quantile(0.05), 0.0, 400, Power(2)),
    Problem("Root on a bound", noisy(line), 3.0, 2000, Harmonic(), (1, 9)),
    Problem("Drift from behind", tracking(lambda k: 20 + k / 30, 0.5), 0.0, 3000, Constant(0.05)),
    Problem("Drift that speeds up", tracking(lambda k: k * k / 1e4, 0.1), 0.0, 500, Constant(0.2)),
    Problem(
        "Tracked quantile",
        lambda x, rng, k, _: (normal(x, rng) + k / 500 < x) - 0.9,
        1.3,
        2000,
        Constant(0.05),
    ),
    Problem("TD(0), 19 states", random_walk(-1.0), np.zeros(19), 4000, Constant(0.1)),
    Problem("Drifting bandit", bandit(0.05, 0.01), np.zeros(10), 2000, Constant(0.1)),
    Problem("Q-learning", q_learning, np.zeros((6, 2)), 3000, Constant(0.2)),
    Problem("SGD, logistic", logistic, np.zeros(3), 2000, Power(1, 0.6)),
]

HELD_OUT_BAD = [
    Problem("atan from far", noisy(lambda x: np.arctan(x - 1), 0.5), -40.0, 300),
    Problem("x² + 1", noisy(lambda x: x * x + 1), 0.0, 500, Harmonic(0.1)),
    Problem("Quantile from far", quantile(0.7), -30.0, 2000),
    Problem("0.1 + noise, 10,000 steps", noisy(lambda x: 0.1), 0.0, 10_000, Power()),
    Problem("Steps that sum to 1", noisy(line, 0.5), 9.0, 1000, lambda k: 0.5 / (k + 1) ** 2),
    Problem("Steep tanh", noisy(lambda x: 8 * np.tanh(x), 0.1), 1.0, 300, Constant(1)),
    Problem("SGD, steps too long", least_squares, np.zeros(8), 300, Constant(0.5)),
]
