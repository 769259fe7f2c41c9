"""The builtin noise, and what theory says of runs that use it."""

import numpy as np
import pytest
from scipy import stats

import rmcore as rm
from rmcore.schedules import Constant, Harmonic, Power
from rmcore.targets import Polynomial, Tanh


def noise(runs, steps, seed=0):
    target = Polynomial([0], noise=1)
    options = {"schedule": np.zeros(steps), "trace": True, "throw": False}
    return rm.robbins_monro(target, np.zeros(runs), rng=seed, **options).trace.y


@pytest.mark.parametrize(
    ("gain", "slope", "sd"), [(1, 1, 1), (3, 1, 2), (0.4, 2.5, 0.1), (1, 4, 1)]
)
def test_variance_under_harmonic_steps(gain, slope, sd):
    steps = 2000
    target = Polynomial([0, slope], noise=sd)
    result = rm.robbins_monro(
        target, np.zeros(40_000), schedule=Harmonic(gain), max_iter=steps, rng=0
    )
    limit = (gain * sd) ** 2 / (2 * gain * slope - 1)
    assert steps * result.root.var() == pytest.approx(limit, rel=0.03)


@pytest.mark.parametrize("slope", [1, 3])
def test_averaging_reaches_the_limit_whatever_the_slope(slope):
    steps, sd = 20_000, 2
    target = Polynomial([-slope, slope], noise=sd)
    options = {"schedule": Power(exponent=0.55), "max_iter": steps, "average": True}
    result = rm.robbins_monro(target, np.zeros(10_000), rng=0, **options)
    assert 0.9 * steps * result.root.var() == pytest.approx((sd / slope) ** 2, rel=0.06)
    assert result.root.mean() == pytest.approx(1, abs=1e-3)


def test_variance_under_a_constant_step():
    result = rm.robbins_monro(
        Polynomial([0, 1], 1), np.zeros(40_000), schedule=Constant(0.1), rng=0
    )
    assert result.root.var() == pytest.approx(0.1 / (2 - 0.1), rel=0.03)


def test_noise_is_normal_into_the_tails():
    edges = np.linspace(-4.75, 4.75, 39)
    counts = sum(
        np.bincount(np.clip(noise(2000, 2000, seed) * 4 + 20, 0, 39).astype(int).ravel())
        for seed in range(10)
    )
    expected = counts.sum() * np.diff(stats.norm.cdf([-np.inf, *edges, np.inf]))
    assert stats.chisquare(counts, expected).pvalue > 1e-3
    np.testing.assert_array_less(np.abs(counts - expected), 4 * np.sqrt(expected))
    assert stats.kstest(noise(500, 1000).ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize("transform", [lambda z: z, lambda z: (z * z - 1) / np.sqrt(2)])
def test_noise_is_independent_across_steps_runs_and_seeds(transform):
    z, other = transform(noise(1000, 1000)), transform(noise(1000, 1000, seed=1))
    pairs = [(z[lag:], z[:-lag]) for lag in range(1, 6)] + [(z[:, 1:], z[:, :-1]), (z, other)]
    for a, b in pairs:
        assert abs(np.mean(a * b)) < 4 / np.sqrt(a.size)


@pytest.mark.parametrize("runs", [1, 2, 3, 5, 17, 33])
def test_a_run_has_its_noise_however_many_others_there_are(runs):
    np.testing.assert_array_equal(noise(runs, 16_500), noise(64, 16_500)[:, :runs])


@pytest.mark.parametrize(
    "target",
    [
        Polynomial([-5, 0, 0, 1], noise=1),
        Tanh(np.linspace(1, 2, 2003), 0.7, np.linspace(0, 1, 2003)),
    ],
)
def test_same_bits_on_every_instruction_set_and_thread_count(on_each_instruction_set, target):
    def compute(threads):
        options = {"schedule": Power(0.5, offset=4), "average": True, "bounds": (0, 5)}
        result = rm.robbins_monro(target, np.ones(2003), rng=7, threads=threads, **options)
        return result.root.tobytes() + result.last.tobytes()

    by_set = on_each_instruction_set(lambda: {compute(threads) for threads in (1, 2, 7)})
    assert len(set.union(*by_set)) == 1
