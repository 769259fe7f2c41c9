"""The stated tolerances, against exact arithmetic, by every way into a mean."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rmcore as rm
from mean_reference import (
    EPS,
    SEQUENTIAL_WAYS,
    WAYS,
    Exact,
    extended,
    merged,
    statistics,
    updated,
)
from rmcore.schedules import Constant, Harmonic, Power

DATA = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "uniform": lambda rng, n: rng.random(n),
    "barely offset": lambda rng, n: 2 + rng.standard_normal(n),
    "offset": lambda rng, n: 1e9 + rng.standard_normal(n),
    "last digit": lambda rng, n: 0.1 + np.spacing(0.1) * (rng.random(n) < 0.01),
    "two values": lambda rng, n: np.resize([0.1, 0.3], n),
    "trend": lambda rng, n: 1e6 + 0.1 * np.arange(n),
    "level shift": lambda rng, n: np.where(np.arange(n) < n // 3, 1e12, 0.3) + rng.random(n),
    "spike first": lambda rng, n: np.r_[1e15 / 7, rng.random(n - 1) / 1e3],
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "huge": lambda rng, n: 1.7e308 * rng.uniform(-1, 1, n),
    "huge squares": lambda rng, n: 1e153 * rng.standard_normal(n),
    "huge later": lambda rng, n: rng.random(n) * np.where(np.arange(n) < n // 2, 1, 1e308),
    "tiny": lambda rng, n: 1e-300 * rng.standard_normal(n),
    "tiny after zeros": lambda rng, n: np.resize([1e-200, -1e-200], n) * (np.arange(n) >= n // 2),
    "subnormal": lambda rng, n: 5e-324 * rng.integers(0, 1000, n),
    "all sizes": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-300, 300, n),
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "uniform": lambda rng, n: rng.random(n),
    "with zeros": lambda rng, n: rng.integers(0, 3, n) / 10,
    "importance": lambda rng, n: np.exp(-500 + 30 * rng.standard_normal(n)),
    "growing": lambda rng, n: np.geomspace(1e100, 1e308, n),
}


def check_every_way(samples, weights, ways=WAYS):
    exact = Exact(samples, weights)
    for way in ways:
        mean = way(samples, weights)
        exact.check(mean.value, mean.variance, mean.std)
        assert mean.count == len(samples)
    exact.check_running(rm.running_mean(samples, weights=weights))
    if weights is None:
        exact.check_running(rm.running_mean(np.outer(samples, np.ones(9)))[:, 0])


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("data", DATA)
def test_hard_data(data, weights):
    rng = np.random.default_rng(1)
    check_every_way(DATA[data](rng, 2500), WEIGHTS[weights](rng, 2500))


@pytest.mark.parametrize("data", ["offset", "two values", "spike first", "huge"])
def test_long_data(data):
    samples = DATA[data](np.random.default_rng(2), 530_000)
    exact = Exact(samples)
    for mean in updated(samples.tolist()), extended(samples), merged(samples):
        exact.check(mean.value, mean.variance, mean.std)
    exact.check_running(rm.running_mean(samples))


def test_errors_do_not_grow_over_a_billion_samples():
    pattern = [0.1, 0.7, 1 / 3, -0.2]
    samples, mean = np.resize(pattern, 10**5), rm.Mean()
    for _ in range(10**4):
        mean.extend(samples)
    exact = sum(map(Fraction, pattern)) / 4
    assert mean.count == 10**9
    assert abs(Fraction(mean.value) - exact) <= EPS * exact


any_float = st.floats(allow_nan=False, allow_infinity=False)
clustered = st.tuples(st.floats(-1e15, 1e15), st.lists(st.floats(-9, 9), min_size=1)).map(
    lambda drawn: [drawn[0] + noise for noise in drawn[1]]
)
series = st.tuples(st.lists(any_float, min_size=1) | clustered, st.sampled_from([1, 1, 30])).map(
    lambda drawn: np.array(drawn[0] * drawn[1])
)


@settings(max_examples=200)
@given(series)
def test_any_samples(samples):
    check_every_way(samples, None)


@settings(max_examples=200)
@given(series, st.lists(st.floats(1e-60, 1e60) | st.just(0)), st.sampled_from([1e-240, 1, 1e240]))
def test_any_weights(samples, weights, factor):
    check_every_way(samples, np.resize([1, *weights], len(samples))[::-1] * factor)


@pytest.mark.parametrize("weights", [[1e100, 1e308], [1e-200, 1], [1, 1e-250], [1, 1e200]])
def test_one_weight_dwarfs_the_other(weights):
    check_every_way(np.array([0.3, -0.6]), np.array(weights, float))
    check_every_way(np.sin(np.arange(41)), np.repeat(weights, [40, 1]).astype(float))


@given(st.lists(st.integers(-1000, 1000), min_size=2), st.sampled_from([0, 5000, 10**9]))
def test_whole_numbers_are_correctly_rounded(numbers, offset):
    samples = [offset + number for number in numbers]
    exact = Fraction(sum(samples), len(samples))
    variance = sum((x - exact) ** 2 for x in samples) / (len(samples) - 1)
    for way in WAYS:
        mean = way(samples)
        assert (mean.value, mean.variance) == (float(exact), float(variance))
    assert rm.running_mean(samples)[-1] == float(exact)


@given(
    series, st.lists(st.tuples(st.integers(0), st.sampled_from([math.inf, -math.inf, math.nan])))
)
def test_non_finite_samples_follow_ieee_arithmetic(samples, planted):
    for index, value in [(len(samples) // 2, math.inf), *planted]:
        samples[index % len(samples)] = value
    with np.errstate(invalid="ignore"):
        expected = np.cumsum(np.where(np.isfinite(samples), 0, samples))
    for way in WAYS:
        np.testing.assert_equal(
            statistics(way(samples)), (expected[-1], np.nan, np.nan, len(samples))
        )
    running = rm.running_mean(samples)
    np.testing.assert_equal(np.where(np.isfinite(running), 0, running), expected)


def recurrence(samples, steps, initial):
    """Return each mean and each mean of |x|, and the last variance and effective count."""
    with mpmath.workprec(300):
        mean = mpmath.mpf(samples[0] if initial is None else initial)
        size, spread, squares, means, sizes = abs(mean), 0, 1, [], []
        for k, (x, step) in enumerate(zip(samples.tolist(), steps, strict=True)):
            step = mpmath.mpf(1 if k == 0 and initial is None else step)
            spread = (1 - step) * (spread + step * (x - mean) ** 2)
            squares = (1 - step) ** 2 * squares + step**2
            mean, size = mean + step * (x - mean), size + step * (abs(x) - size)
            means.append(float(mean))
            sizes.append(float(size))
        return np.array(means), np.array(sizes), mpmath.sqrt(spread / (1 - squares)), 1 / squares


@pytest.mark.parametrize("data", ["normal", "offset", "trend", "level shift", "huge", "tiny"])
@pytest.mark.parametrize(
    ("schedule", "initial"),
    [
        (Constant(0.1), None),
        (Constant(0.9), 0.0),
        (Constant(1e-6), None),
        (Harmonic(offset=0.4568), 0.0),
        (Power(), None),
        (lambda k: [0.3, 0, 0.01, 1, 0.99, 0.5, 0.2][k % 7], None),
    ],
)
def test_schedules(data, schedule, initial):
    samples = DATA[data](np.random.default_rng(3), 2200)
    steps = [float(schedule(k)) for k in range(1, 2201)]
    means, sizes, std, effective_count = recurrence(samples, steps, initial)
    slack = 16 * float(EPS) * sizes
    assert np.all(abs(rm.running_mean(samples, schedule, initial=initial) - means) <= slack)
    wide = rm.running_mean(np.outer(samples, np.ones(9)), schedule, initial=initial)
    assert np.all(abs(wide[:, 0] - means) <= slack)
    for way in SEQUENTIAL_WAYS:
        mean = way(samples, schedule=schedule, initial=initial)
        assert abs(mean.value - means[-1]) <= slack[-1]
        assert mean.std == pytest.approx(float(std), rel=1e-13, abs=0)
        assert mean.effective_count == pytest.approx(float(effective_count), rel=1e-13)
