"""The verdict on the benchmark's problems, and what a completed run says of g."""

import re

import numpy as np
import pytest

import rmcore as rm
from verdict_problems import BAD, GOOD
from verdicts import failure_rates, failures

# The noise leaves these in doubt, so the message must tell.
IN_DOUBT = ("Slope 0.02", "0.3 + noise, constant steps")


def late_mean(message):
    return map(float, re.search(r"mean of g was (\S+) ± (\S+)", message).groups())


@pytest.mark.parametrize("problem", GOOD, ids=lambda problem: problem.name)
def test_good_runs_are_left_alone(problem):
    alone, *in_an_array = failure_rates(problem, 25)
    assert alone <= 1 / 25
    assert all(rate <= 0.01 for rate in in_an_array)


@pytest.mark.parametrize(
    "problem", [p for p in BAD if p.name not in IN_DOUBT], ids=lambda p: p.name
)
def test_bad_runs_fail(problem):
    assert min(failure_rates(problem, 25)) >= 0.85


def test_temporal_differences_are_never_called_diverged():
    (walk,) = (problem for problem in GOOD if problem.name == "TD(0), 5 states")
    assert not any(failures(walk, walk.x0, seed).any() for seed in range(40))


@pytest.mark.parametrize("x0", [20.0, [20.0, 25.0]])
@pytest.mark.parametrize("g", [lambda x: np.tanh(x - 1), lambda x: x * 0 + 1, rm.targets.Tanh(1)])
def test_a_plateau_is_a_stall(g, x0):
    result = rm.robbins_monro(g, x0, max_iter=100, throw=False)
    assert np.all(result.status == rm.Status.STALLED)


def test_an_element_that_diverges_hides_no_slower_one():
    slopes = np.array([1, -0.1, -2.0])
    options = {"schedule": rm.schedules.Constant(0.1), "throw": False}
    result = rm.robbins_monro(lambda x: slopes * x, np.ones(3), **options)
    assert result.status.tolist() == [rm.Status.COMPLETED, rm.Status.DIVERGED, rm.Status.DIVERGED]


@pytest.mark.parametrize(
    "g", [rm.targets.Polynomial([0.05], noise=1), lambda x, rng: rng.normal(0.05)]
)
def test_a_completed_run_gives_the_late_mean_of_g(g):
    result = rm.robbins_monro(g, 0.0, max_iter=960, rng=0, trace=True)
    mean, error = late_mean(result.message)
    batches = result.trace.y[480:].reshape(32, 15).mean(axis=1)
    assert mean == pytest.approx(batches.mean(), rel=0.005)
    assert error == pytest.approx(batches.std(ddof=1) / np.sqrt(32), rel=0.05)


@pytest.mark.parametrize("is_builtin", [True, False])
def test_many_runs_give_the_late_mean_that_is_farthest_from_zero(is_builtin):
    line = rm.targets.Polynomial([-1, 1], noise=1)
    g = line if is_builtin else lambda x, rng: line(x, rng)
    result = rm.robbins_monro(g, np.zeros((60, 50)), max_iter=192, rng=0, trace=True)
    means = result.trace.y[96:].mean(axis=0)
    i, j = np.unravel_index(np.abs(means).argmax(), means.shape)
    assert f"index [{i}, {j}]" in result.message
    assert next(late_mean(result.message)) == pytest.approx(means[i, j], rel=0.005)
