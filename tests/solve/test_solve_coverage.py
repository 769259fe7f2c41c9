"""A short, seeded slice of the accuracy benchmark. Bounds allow for its sampling error."""

import numpy as np
import pytest

import solve_accuracy as accuracy

RUNS = 20


def least_coverage(runs):
    return 0.95 - 3 * np.sqrt(0.95 * 0.05 / runs)


def test_intervals_cover_at_a_cost_near_the_limit():
    scores = [accuracy.measure(p, s, 10_000, RUNS) for p in accuracy.PROBLEMS for s in p.starts]
    total = accuracy.overall(scores)
    assert total.covers > least_coverage(RUNS * len(scores))
    assert total.cost < 1.35
    assert total.width < 1.25
    assert total.failed < 0.005


@pytest.mark.parametrize("name", ["coin at 95%", "lognormal factor", "autocorrelation 0.9"])
def test_awkward_noise_is_covered_on_a_small_budget(name):
    (problem,) = (p for p in accuracy.PROBLEMS if p.name == name)
    score = accuracy.measure(problem, problem.starts[0], 1_000, 300)
    assert score.covers > least_coverage(300)
    assert score.cost < 2.5
    assert score.failed < 0.05


def test_runs_ended_by_their_own_width_cover_and_are_not_padded():
    scores = [
        accuracy.measure(p, p.starts[0], 10_000, RUNS, by_tolerance=True) for p in accuracy.PROBLEMS
    ]
    total = accuracy.overall(scores)
    assert total.covers > least_coverage(RUNS * len(scores))
    assert total.spent < 1.6


def test_a_root_that_is_not_there_is_seldom_reported():
    scores = [accuracy.measure(p, p.starts[0], 10_000, RUNS) for p in accuracy.ROOTLESS]
    assert np.mean([score.converged for score in scores]) <= 0.02


def named(problems, text):
    (problem,) = (p for p in problems if p.name.startswith(text))
    return problem


def test_a_mean_that_levels_off_at_the_target_is_no_root_in_a_short_run():
    problem = named(accuracy.ROOTLESS, "tends to the target")
    assert accuracy.measure(problem, 0.0, 1_000, 400).converged < 0.06


@pytest.mark.parametrize("name", ["kink, slopes 1 and 3", "kink, slopes 10 and 1"])
def test_a_kink_at_the_root_widens_the_interval(name):
    assert accuracy.measure(named(accuracy.ROUGH, name), 1.0, 10_000, 300).covers > 0.84


def test_a_root_on_a_flat_stretch_widens_the_interval():
    problem = named(accuracy.ROUGH, "flat root")
    assert accuracy.measure(problem, 1.0, 10_000, 200).covers > least_coverage(200)


def test_rare_shocks_are_not_taken_for_no_noise():
    problem = named(accuracy.PROBLEMS, "exact but for rare shocks")
    total = accuracy.overall([accuracy.measure(problem, s, 10_000, 100) for s in problem.starts])
    assert total.covers > least_coverage(200)
    assert total.cost < 1.8
    assert total.failed < 0.02


@pytest.mark.parametrize(
    "name", ["state with memory 0.5", "state with memory 0.99", "queue at load 0.5"]
)
def test_a_state_that_lags_behind_x_is_solved_near_the_limit(name):
    problem = named(accuracy.LAGGING, name)
    total = accuracy.overall([accuracy.measure(problem, s, 10_000, 30) for s in problem.starts])
    assert total.covers > least_coverage(60)
    assert total.cost < 3
    assert total.width < 1.9
    assert total.failed < 0.1


def test_a_tolerance_does_not_end_a_run_on_a_handful_of_rare_outcomes():
    problem = named(accuracy.PROBLEMS, "coin at 99%")
    score = accuracy.measure(problem, problem.starts[0], 1_000, 600, by_tolerance=True)
    assert score.covers > least_coverage(600)
