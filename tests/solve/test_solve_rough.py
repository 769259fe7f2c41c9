"""Intervals where the mean has steps or a kink, hides a shock, or was sampled by the caller."""

import itertools

import numpy as np
import pytest
from scipy import stats

import rmcore as rm

pytestmark = pytest.mark.filterwarnings("ignore:The budget of")


def solved(g, x0, runs, **options):
    options = {"vectorized": True, "throw": False} | options
    return [rm.solve(g, x0, rng=seed, **options) for seed in range(runs)]


def coverage(results, root):
    """A run with no root is a miss."""
    low, high = np.moveaxis(np.array([result.interval for result in results]), 1, 0)
    return np.mean((low <= root) & (root <= high))


def test_a_stock_level_for_a_counted_demand():
    def covers(mean, target):
        def enough(x, rng):
            return rng.poisson(mean, x.shape) <= x

        results = solved(enough, float(mean), 40, target=target)
        return coverage(results, stats.poisson.ppf(target, mean))

    family = [covers(*case) for case in itertools.product([2, 4, 12, 30], [0.8, 0.95, 0.98])]
    assert np.mean(family) >= 0.95
    assert min(family) >= 0.85


def test_a_limit_by_inverting_a_permutation_test():
    splits = np.array([np.isin(range(8), part) for part in itertools.combinations(range(8), 4)])
    moved = 4 - splits[:, :4].sum(axis=1)

    def covers(seed):
        data = np.random.default_rng(seed).normal(np.repeat([1, 0], 4))
        gain = splits @ data - data[:4].sum()

        def as_extreme(shift, rng):
            drawn = rng.integers(len(splits), size=shift.shape)
            return gain[drawn] + moved[drawn] * shift >= -1e-12

        # The split that was observed gives 1/70, and the next takes the p-value past 2.5%.
        return coverage(solved(as_extreme, 0.0, 30, target=0.025), np.min(-gain[1:] / moved[1:]))

    assert np.mean([covers(seed) for seed in range(8)]) >= 0.85  # steps near 2.5% still miss


def test_a_kink_at_the_root():
    def g(x, rng):
        return rng.normal(np.where(x < 3, 1, 3) * (x - 3))

    assert coverage(solved(g, 1.0, 300), 3) >= 0.93


def test_a_mean_that_flattens_just_short_of_the_target():
    results = solved(lambda x, rng: rng.normal(x * x + 0.01), 1.0, 400, bounds=(0, None))
    assert np.mean([result.converged for result in results]) < 0.03


@pytest.mark.parametrize("x0", [5.0, [5.0, 5.0]])
def test_a_rare_shock_is_not_taken_for_no_noise(x0):
    results = solved(lambda x, rng: x - 1000 * (rng.random(x.shape) < 0.003), x0, 100)
    assert all(result.function_calls >= 10_000 for result in results)
    found = [result for result in results if result.converged]
    assert len(found) > 50
    assert coverage(found, 3) > 0.85


def told(x, y, x0):
    solver = rm.Solver(x0, max_evals=len(x))
    solver.tell(x, y)
    return solver.result()


def test_a_grid_that_the_caller_chose():
    x = np.repeat(np.arange(5.0), 200)
    results = [told(x, np.random.default_rng(k).normal(x - 2.1, 0.1), 1.0) for k in range(400)]
    assert coverage(results, 2.1) == pytest.approx(0.95, abs=0.03)


def test_a_box_of_points_that_the_caller_chose():
    def result(seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform([0, 0], [3, 5], (2000, 2))
        return told(x, rng.normal((x - [1, 2]) @ [[1, 1], [2, -1]]), [0.5, 0.5])

    assert coverage([result(seed) for seed in range(100)], [1, 2]) > 0.9


def test_a_lucky_streak_of_answers_gives_no_narrow_interval():
    def g(x, rng):
        return rng.logistic(40, 5) < x

    results = solved(g, 30.0, 300, bounds=(0, 100), target=0.5, max_evals=100, vectorized=False)
    assert np.nanmin([np.ptp(result.interval) for result in results]) > 4 / 8  # ±2 is the limit


def test_two_rates_on_a_ridge_are_covered_or_refused():
    def epidemic(x, rng):
        """The attack rate and the peak both follow the ratio, and the peak a little the speed."""
        ratio = np.maximum(x[:, 0] / x[:, 1], 1)
        attack = 1 - np.exp(-ratio * (1 - 1 / ratio**2))
        peak = (1 - (1 + np.log(ratio)) / ratio) * (1 + 0.05 * x[:, 1])
        return rng.normal(np.column_stack([attack, peak]), noise)

    root, noise = np.array([0.6, 0.25]), 0
    target = epidemic(root[None], np.random.default_rng(0))[0]
    noise = 0.03
    results = solved(epidemic, [0.5, 0.3], 60, target=target, bounds=(0, None))
    misses = [result.converged and coverage([result], root) < 1 for result in results]
    assert np.mean(misses) < 0.1


def test_a_size_that_gains_nothing_does_not_grow_without_end():
    def wrong_tail(n, rng):
        return rng.normal(-0.5 * np.sqrt(n)) > 1.645

    options = {"target": 0.8, "bounds": (2, None), "integer": True, "trace": True}
    for result in solved(wrong_tail, 10, 10, **options):
        assert np.isnan(result.root)
        assert result.trace.x.max() <= 10 * 10_000


def test_independent_answers_to_batches_of_three_are_no_shared_draw():
    def status(seed):
        rng = np.random.default_rng(seed)
        solver = rm.Solver(30.0, bounds=(0, 100), target=0.5, max_evals=60)
        while not solver.done:
            x = solver.ask(3)
            solver.tell(x, rng.logistic(40, 5, 3) < x)
        return solver.result(throw=False).status

    assert rm.Status.SHARED_NOISE not in map(status, range(300))


def test_a_tiny_first_observation_sets_no_scale():
    first = iter([1e-120])
    result = rm.solve(lambda x, rng: next(first, None) or rng.normal(x - 3), 3.0, rng=0)
    assert result.root == pytest.approx(3, abs=0.05)


def test_noise_too_small_to_square_is_refused():
    with pytest.raises(rm.ConvergenceError, match="Rescale g"):
        rm.solve(lambda x, rng: 1e-200 * rng.normal(x - 3), 1.0, rng=0)
