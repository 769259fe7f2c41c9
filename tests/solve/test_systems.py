"""solve with a vector x0: accuracy, invariance, and each way to fail."""

import numpy as np
import pytest

import rmcore as rm

ROOT = np.array([2.0, 3.0, -1.0])
JACOBIAN = np.array([[3.0, 2, 0], [1, 0, 1], [0, 1, 2]])
START = np.array([1.0, 1.0, 0.0])
BUDGET = 12_000
# The best possible covariance after one evaluation of `curved`, whose noise is standard.
LIMIT = np.linalg.inv(JACOBIAN.T @ JACOBIAN)


def curved(x, rng):
    a, b, c = x.T
    return rng.normal(np.stack([a * b - 6, a + c - 1, b + 2 * c - 1], axis=-1))


def solve(g, x0, seed=0, **options):
    return rm.solve(g, x0, rng=seed, vectorized=True, **options)


def runs(g, x0, count, **options):
    results = [solve(g, x0, seed, **options) for seed in range(count)]
    return np.array([(result.root, *result.interval) for result in results]).transpose(1, 0, 2)


def coverage(low, high, root):
    return np.mean((low <= root) & (root <= high))


def assert_finds(result, root, within):
    assert result.converged
    assert np.all(result.stderr < within)
    assert np.all(np.abs(result.root - root) < 4 * result.stderr)


def failure(g, x0, **options):
    with pytest.raises(rm.ConvergenceError) as caught:
        solve(g, x0, **options)
    result = caught.value.result
    assert np.isnan([result.root, *result.interval, *result.covariance]).all()
    return result


def test_error_is_near_the_limit_and_intervals_cover():
    root, low, high = runs(curved, START, 200, max_evals=BUDGET)
    best = np.sqrt(np.diag(LIMIT) / BUDGET)
    assert np.mean(((root - ROOT) / best) ** 2) < 1.6
    assert 0.92 < coverage(low, high, ROOT) < 0.98
    assert np.median((high - low) / (3.92 * best)) < 1.3


def test_jacobian_and_covariance():
    results = [solve(curved, START, seed, max_evals=100_000) for seed in range(80)]
    np.testing.assert_allclose(np.mean([r.slope for r in results], axis=0), JACOBIAN, atol=0.15)
    covariance = np.mean([r.covariance for r in results], axis=0)
    np.testing.assert_allclose(covariance * 100_000, LIMIT, rtol=0.25, atol=0.03)
    np.testing.assert_allclose(np.diag(results[0].covariance), results[0].stderr ** 2)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], [1, 0, 2]])
@pytest.mark.parametrize("units", [[1, 1, 1], [1e-60, -3.7, 1e70]])
def test_order_and_units_of_the_equations_change_nothing(order, units):
    for seed in range(5):
        plain = solve(curved, START, seed)
        changed = solve(lambda x, rng: curved(x, rng)[:, order] * units, START, seed)
        assert np.all(np.abs(changed.root - plain.root) < 1e-3 * plain.stderr)
        np.testing.assert_allclose(changed.stderr, plain.stderr, rtol=1e-3)


def test_units_of_the_unknowns_change_nothing_if_the_start_shows_them():
    units = np.array([1e-30, 7.0, 1e40])
    start = np.array([1, 1, -0.5])
    plain = solve(curved, start)
    changed = solve(lambda x, rng: curved(x / units, rng), start * units)
    assert np.all(np.abs(changed.root / units - plain.root) < 1e-3 * plain.stderr)


@pytest.mark.parametrize("units", [[1e-8, 1, 1e8], [1e6, 1e6, 1e-6]])
def test_units_are_learned_from_a_start_at_zero(units):
    def g(x, rng):
        return rng.normal((x / units - ROOT) @ JACOBIAN.T)

    best = np.sqrt(np.diag(LIMIT) / 30_000) * units
    assert_finds(solve(g, np.zeros(3), max_evals=30_000), ROOT * units, 1.6 * best)


def test_moments_from_a_poor_start_cover_despite_curvature():
    def moments(x, rng):
        sample = rng.gamma(x[:, 0], x[:, 1])
        return np.column_stack([sample, sample**2])

    options = {"target": [6, 48], "bounds": (0, None), "max_evals": 20_000}
    _, low, high = runs(moments, [20.0, 0.1], 100, **options)
    assert coverage(low, high, [3, 2]) > 0.89
    assert np.median(high - low, axis=0) == pytest.approx([0.15, 0.105], rel=0.25)


@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_moments_that_are_far_too_large_do_not_lead_into_heavy_tails():
    def weibull(x, rng):
        sample = x[:, 1] * rng.exponential(size=len(x)) ** (1 / x[:, 0])
        return np.column_stack([sample, sample**2])

    options = {"target": [15 * np.sqrt(np.pi), 900], "bounds": (0, None), "max_evals": 20_000}
    results = [solve(weibull, [0.5, 1000], seed, throw=False, **options) for seed in range(40)]
    assert sum(np.allclose(result.root, [2, 30], rtol=0.1) for result in results) >= 28


def test_autocorrelated_noise_covers():
    def intervals(seed):
        noise = np.random.default_rng(seed).normal(size=(10_100, 2))
        kernel = 0.9 ** np.arange(101)
        rows = np.column_stack([np.convolve(column, kernel, "valid") for column in noise.T])
        used = 0

        def g(x):
            nonlocal used
            used += len(x)
            return x @ [[1, 1], [2, -1]] + rows[used - len(x) : used]

        return solve(g, [0.0, 0.0], target=[5, -1]).interval

    low, high = np.transpose([intervals(seed) for seed in range(300)], (1, 0, 2))
    assert coverage(low, high, [1, 2]) > 0.925
    best = 10 * np.sqrt([2, 5]) / 3 / np.sqrt(10_000)  # the long-run sd of the noise is 10
    assert 1.03 < np.median((high - low) / (3.92 * best)) < 1.25


def test_yes_or_no_outcomes_far_steeper_than_the_first_probes():
    def g(x, rng):
        return rng.logistic(size=x.shape) < x @ [[1e4, 1e4], [1e3, -1e3]] - 1

    assert_finds(solve(g, [0.0, 0.0], target=0.5, max_evals=20_000), [1e-4, 0], [2e-6, 2e-5])


def test_nearly_parallel_equations():
    def g(x, rng):
        return rng.normal((x - [1, 2]) @ [[1, 1], [1, 1.0001]])

    assert_finds(solve(g, [0.0, 0.0], max_evals=20_000), [1, 2], 160)


def test_noise_common_to_the_equations_cancels():
    def g(x, rng):
        return (
            (x - [1, 2]) @ [[1, 1], [1, -1]]
            + rng.normal(size=(len(x), 1))
            + rng.normal(0, 1e-3, x.shape)
        )

    assert_finds(solve(g, [0.0, 0.0]), [1, 2], [0.015, 3e-5])


def test_an_equation_without_noise_pins_its_unknown():
    def g(x, rng):
        return np.column_stack([x[:, 0] ** 3 - 8, rng.normal(x[:, 0] + x[:, 1] - 5)])

    root, low, high = runs(g, [1.0, 1.0], 30)
    assert np.abs(root[:, 0] - 2).max() < 1e-4
    assert coverage(low, high, [2, 3]) > 0.88


def test_equations_without_noise_are_solved_exactly():
    def g(x):
        return [10 * (x[1] - x[0] ** 2), 1 - x[0]]

    assert rm.solve(g, [-1.2, 1.0], max_evals=2000).function_calls < 600
    result = rm.solve(g, [-1.2, 1.0])
    np.testing.assert_allclose(result.root, 1, rtol=1e-13)
    assert result.function_calls == 1000  # the floor, in case of a rare shock
    assert "no noise" in result.message


@pytest.mark.parametrize(
    ("equations", "start", "root"),
    [
        (lambda a, b: [(a - 1) ** 2, b - 2], [3, 1], [1, 2]),
        (lambda a, b: [(a - 1) ** 3, a + b - 3], [3, 1], [1, 2]),
        (lambda a, b: [a * a + b * b - 2, a + b - 2], [3, 0.5], [1, 1]),
        (
            lambda a, b, c, d: [a + 10 * b, c - d, (b - 2 * c) ** 2, (a - d) ** 2],
            [3, -1, 0, 1],
            [0, 0, 0, 0],
        ),
    ],
)
def test_a_singular_root_without_noise_is_found(equations, start, root):
    result = rm.solve(lambda x: equations(*x), start)
    assert coverage(*result.interval, root) == 1
    np.testing.assert_allclose(result.root, root, atol=1e-6, rtol=0)
    assert result.function_calls < 5000


@pytest.mark.parametrize("first", [lambda a: np.exp(-a), lambda a: (a - 1) ** 2 + 1e-9])
def test_a_small_residual_without_noise_is_no_root(first):
    result = failure(lambda x: np.column_stack([first(x[:, 0]), x[:, 1]]), [3.0, 1.0])
    assert result.status is rm.Status.NO_ROOT


@pytest.mark.parametrize("start", [[0.5, 2.0], [2.0, 1.0]])
def test_infinite_observations_are_avoided_even_at_the_start(start):
    def queue(x, rng):
        arrivals, service = x.T
        stay = rng.exponential(size=len(x)) / np.abs(service - arrivals + 1e-99)
        return np.column_stack([rng.poisson(arrivals), np.where(arrivals < service, stay, np.inf)])

    assert_finds(solve(queue, start, target=[1, 4], bounds=(0, None)), [1, 1.25], 0.02)


def test_a_root_beside_a_bound_is_found_from_inside():
    result = solve(lambda x, rng: rng.normal(x - [0.005, 1]), [0.0, 0.0], bounds=(0, 9), trace=True)
    assert_finds(result, [0.005, 1], 0.02)
    assert np.all((result.trace.x > 0) & (result.trace.x < 9))
    assert result.interval[0][0] >= 0


@pytest.mark.parametrize("size", [1, 50])
def test_the_fewest_and_the_most_unknowns(size):
    result = solve(lambda x, rng: rng.normal(x - 3), np.ones(size), max_evals=1000 * size)
    assert_finds(result, 3, 2.5 / np.sqrt(1000 * size))


def test_each_unknown_has_its_own_tolerance():
    atol = np.array([1, 0.01, 1])
    result = solve(curved, START, atol=atol)
    assert np.all(result.interval[1] - result.interval[0] <= 2 * atol)
    assert result.function_calls < 2 * LIMIT[1, 1] * (1.96 / 0.01) ** 2


def test_an_unidentified_combination_is_named():
    def g(x, rng):
        total = x[:, 0] + 2 * x[:, 1]
        return rng.normal(np.column_stack([total - 3, total + x[:, 2] - 3, x[:, 2]]))

    result = failure(g, START)
    assert result.status is rm.Status.UNIDENTIFIED
    assert "x[0] by 1 and x[1] by -0.5." in result.message


def test_each_unused_unknown_is_named():
    result = failure(lambda x, rng: rng.normal(x[:, [1, 1, 1]] - 3), START)
    assert result.status is rm.Status.UNIDENTIFIED
    assert "no equation depends on x[0]" in result.message
    assert "no equation depends on x[2]" in result.message


@pytest.mark.parametrize("noise", [0, 1])
def test_an_unidentified_product_gives_no_root(noise):
    def g(x, rng):
        sample = rng.normal(x.prod(axis=1), noise)
        return np.column_stack([sample, sample**2])

    for seed in range(5):
        result = failure(g, [1.0, 2.0], seed=seed, target=[6, 36 + noise], bounds=(0, None))
        assert result.status in (rm.Status.UNIDENTIFIED, rm.Status.BUDGET_TOO_SMALL)


@pytest.mark.parametrize(
    "mean",
    [
        lambda a, b: (a * a + 1, b - a),
        lambda a, b: (np.tanh(a) + 1.5, b),
        lambda a, b: (a * a + b * b - 1, a + b - 3),
        lambda a, b: (a + b, a + b - 1),
    ],
)
def test_no_root(mean):
    def g(x, rng):
        return rng.normal(np.column_stack(mean(*x.T)), 0.5)

    statuses = [failure(g, [1.0, 0.0], seed=seed).status for seed in range(20)]
    assert statuses.count(rm.Status.NO_ROOT) >= 16


@pytest.mark.parametrize(
    ("mean", "most"),
    [
        (lambda a: np.tanh(a) + 1.5, 2),
        (lambda a: np.exp(-np.maximum(a, -600)), 3),
        (lambda a: np.tanh(a) - 1, 7),
        (lambda a: np.maximum(2 - a, 0), 7),
    ],
)
@pytest.mark.parametrize("budget", [2000, 10_000])
def test_an_equation_that_never_passes_its_target_rarely_gives_a_root(mean, most, budget):
    def g(x, rng):
        return rng.normal(np.column_stack([mean(x[:, 0]), x[:, 1]]))

    results = [solve(g, [1.0, 1.0], seed, max_evals=budget, throw=False) for seed in range(100)]
    assert sum(result.converged for result in results) <= most


def test_a_curved_valley_is_not_taken_for_a_flat_side():
    def g(x, rng):
        return rng.normal(np.column_stack([10 * (x[:, 1] - x[:, 0] ** 2), 1 - x[:, 0]]))

    root, low, high = runs(g, [0.0, 0.0], 200, max_evals=20_000, throw=False)
    assert np.mean(np.isnan(root)) < 0.04
    assert coverage(low, high, 1) > 0.85


def test_no_root_in_the_bounds():
    result = failure(lambda x, rng: rng.normal(x - [12, 5]), [5.0, 5.0], bounds=(0, 10))
    assert result.status is rm.Status.NO_ROOT_IN_BOUNDS
    assert result.last[0] == pytest.approx(10)


def test_no_dependence():
    assert failure(lambda x, rng: rng.normal(size=x.shape), START).status is rm.Status.NO_DEPENDENCE


def test_infinite_everywhere():
    assert failure(lambda x: x + np.inf, START).status is rm.Status.NON_FINITE


@pytest.mark.parametrize("budget", [1, 5, 10])
def test_too_small_a_budget(budget):
    assert failure(curved, START, max_evals=budget).status is rm.Status.BUDGET_TOO_SMALL


def test_a_draw_shared_by_a_call_is_caught():
    result = failure(lambda x, rng: x - 3 + rng.normal(size=3), START)
    assert result.status is rm.Status.SHARED_NOISE


@pytest.mark.parametrize("equations", [2, 4])
def test_a_wrong_number_of_equations_is_refused(equations):
    with pytest.raises(ValueError, match=str(equations)):
        rm.solve(lambda x: np.zeros(equations), START)


def test_too_many_unknowns_and_integers_are_refused():
    with pytest.raises(ValueError, match="50"):
        rm.solve(lambda x: x, np.ones(51))
    with pytest.raises(ValueError, match="integer"):
        rm.solve(lambda x: x, [1, 2], integer=True)


def test_rare_infinities_at_the_root_leave_it_without_a_mean():
    def g(x, rng):
        return np.where(rng.random(x.shape) < 0.002, np.inf, rng.normal(x - 3))

    assert failure(g, START, max_evals=50_000).status is rm.Status.NON_FINITE
