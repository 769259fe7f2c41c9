"""A short, seeded slice of benchmarks/solve_accuracy.py. Bounds allow for its sampling error."""

from pathlib import Path

import numpy as np
import pytest

RUNS = 20


@pytest.fixture
def accuracy(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    import solve_accuracy

    return solve_accuracy


def least_coverage(runs):
    return 0.95 - 3 * np.sqrt(0.95 * 0.05 / runs)


def test_intervals_cover_at_a_cost_near_the_limit(accuracy):
    scores = [accuracy.measure(p, s, 10_000, RUNS) for p in accuracy.PROBLEMS for s in p.starts]
    total = accuracy.overall(scores)
    assert total.covers > least_coverage(RUNS * len(scores))
    assert total.cost < 1.35
    assert total.width < 1.25
    assert total.failed < 0.005


@pytest.mark.parametrize("name", ["coin at 95%", "lognormal factor", "autocorrelation 0.9"])
def test_awkward_noise_is_covered_on_a_small_budget(accuracy, name):
    (problem,) = (p for p in accuracy.PROBLEMS if p.name == name)
    score = accuracy.measure(problem, problem.starts[0], 1_000, 300)
    assert score.covers > least_coverage(300)
    assert score.cost < 2.5
    assert score.failed < 0.05


def test_runs_ended_by_their_own_width_cover_and_are_not_padded(accuracy):
    scores = [
        accuracy.measure(p, p.starts[0], 10_000, RUNS, by_tolerance=True) for p in accuracy.PROBLEMS
    ]
    total = accuracy.overall(scores)
    assert total.covers > least_coverage(RUNS * len(scores))
    assert total.spent < 1.6


def test_a_root_that_is_not_there_is_seldom_reported(accuracy):
    scores = [accuracy.measure(p, p.starts[0], 10_000, RUNS) for p in accuracy.ROOTLESS]
    assert np.mean([score.failed for score in scores]) >= 0.98
