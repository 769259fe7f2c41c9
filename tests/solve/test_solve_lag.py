"""Targets whose state follows x slowly. Their coverage is in test_solve_coverage.py."""

import pickle

import numpy as np
import pytest

import rmcore as rm


def lagging(settled, noise=0.1, memory=0.9):
    state = 0.0

    def g(x, rng):
        nonlocal state
        state = memory * state + (1 - memory) * settled(x)
        return state + noise * rng.standard_normal()

    return g


@pytest.mark.parametrize("sign", [1, -1])
def test_the_slope_is_that_of_the_settled_response(sign):
    result = rm.solve(lagging(lambda x: sign * 2 * (x - 3)), 1.0, rng=0, trace=True)
    assert result.root == pytest.approx(3, abs=0.003)
    assert result.slope == pytest.approx(2 * sign, rel=0.6)
    x, y = result._fit
    assert np.interp(result.root, x, y) == pytest.approx(0, abs=1e-4)


def test_a_response_that_is_one_call_late():
    inputs = [0.0]

    def g(x, rng):
        inputs.append(x)
        return inputs[-2] - 3 + rng.standard_normal()

    assert rm.solve(g, 1.0, rng=0).root == pytest.approx(3, abs=0.05)


def test_lag_without_noise():
    result = rm.solve(lagging(lambda x: x**3, noise=0), 1.0, target=8, rng=0)
    assert result.root == pytest.approx(2, abs=1e-8)


def test_integers_stay_whole_and_the_root_is_on_their_chord():
    g = lagging(lambda n: n * n, noise=1)
    result = rm.solve(g, 3, target=40, bounds=(1, None), integer=True, rng=0, trace=True)
    assert np.all(result.trace.x % 1 == 0)
    assert result.root == pytest.approx(6 + 4 / 13, abs=0.01)


def test_a_tolerance_ends_the_run():
    result = rm.solve(lagging(lambda x: x - 3), 1.0, atol=0.002, rng=0)
    assert result.converged
    assert result.function_calls < 50_000
    assert result.root == pytest.approx(3, abs=0.004)


@pytest.mark.parametrize(
    ("bounds", "status"), [(None, rm.Status.NO_ROOT), ((-2, 2), rm.Status.NO_ROOT_IN_BOUNDS)]
)
def test_a_lagging_state_that_never_meets_the_target(bounds, status):
    g = lagging(lambda x: np.tanh(x) + 1.5, noise=0.001)
    result = rm.solve(g, 1.0, bounds=bounds, rng=0, throw=False, trace=True)
    assert result.status is status
    assert bounds is None or np.all(np.abs(result.trace.x) < 2)


def test_a_pickle_in_the_middle_of_a_hold_changes_nothing():
    def in_steps(between):
        g, solver = lagging(lambda x: x - 3), rm.Solver(1.0, rng=0)
        for budget in [*range(7, 3000, 83), 3000]:
            solver = between(solver)
            result = solver.run(g, max_evals=budget, throw=False)
        return result

    whole = in_steps(lambda solver: solver)
    result = in_steps(lambda solver: pickle.loads(pickle.dumps(solver)))
    assert result.root == pytest.approx(3, abs=0.02)
    assert (result.root, result.interval) == (whole.root, whole.interval)


def test_a_transient_is_not_extrapolated_past_the_target():
    def result(seed):
        g = lagging(lambda x: np.tanh(x) + 1.5, noise=0.001)
        return rm.solve(g, 1.0, rng=seed, throw=False)

    assert all(np.isnan(result(seed).root) for seed in range(10))
