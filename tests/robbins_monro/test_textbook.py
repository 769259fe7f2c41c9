"""Robbins-Monro beside Newton on x**3 - 5, and the running mean as a case of Robbins-Monro."""

import numpy as np
import pytest

import rmcore as rm

ROOT = 5 ** (1 / 3)
SCHEDULE = rm.schedules.Harmonic(offset=4)


def cubic(x):
    return x**3 - 5


def slope(x):
    return 3 * x**2


@pytest.mark.parametrize("g", [cubic, rm.targets.Polynomial([-5, 0, 0, 1])])
def test_robbins_monro_from_a_near_start(g):
    result = rm.robbins_monro(g, 1, schedule=SCHEDULE, ftol=1e-6, trace=True)
    assert result.trace.x[:4] == pytest.approx([1, 1.8, 1.661333, 1.720572], abs=1e-6)
    assert result.trace.y == pytest.approx(cubic(result.trace.x), abs=1e-14)
    assert result.root == pytest.approx(ROOT, abs=2e-7)
    assert result.converged is True
    assert (result.iterations, result.function_calls) == (9, 10)


def test_newton_from_a_near_start():
    result = rm.newton(cubic, 1, slope, trace=True)
    assert result.trace.x[:5] == pytest.approx([1, 2.333333, 1.861678, 1.722002, 1.71006], abs=1e-6)
    assert result.root == pytest.approx(ROOT, rel=1e-15)


def test_only_newton_survives_a_far_start():
    with pytest.raises(rm.ConvergenceError, match="too steep") as caught:
        rm.robbins_monro(cubic, 4, schedule=SCHEDULE, ftol=1e-6)
    assert caught.value.result.status is rm.Status.DIVERGED
    assert np.isnan(caught.value.result.root)
    assert isinstance(caught.value.__cause__, OverflowError)
    assert rm.newton(cubic, 4, slope).root == pytest.approx(ROOT, rel=1e-15)


def test_bounds_save_the_far_start():
    result = rm.robbins_monro(cubic, 4, schedule=SCHEDULE, ftol=1e-6, bounds=(0, 5), trace=True)
    assert result.converged
    assert result.root == pytest.approx(ROOT, abs=2e-7)
    assert result.trace.x.min() == 0


def test_iterates_on_samples_are_the_running_mean():
    data = np.random.default_rng(0).normal(3, 2, 5000)
    result = rm.robbins_monro(rm.targets.Samples(data), 0.0, trace=True)
    np.testing.assert_allclose(result.trace.x[1:], rm.running_mean(data), rtol=1e-13)
    assert result.status is rm.Status.COMPLETED
