"""solve's contract: hard cases, arguments, stopping and results."""

import math
import pickle
import random
import re

import numpy as np
import pytest

import rmcore as rm


def line(x, rng):
    return x - 3 + rng.standard_normal(np.shape(x))


def assert_finds(result, root, limit):
    """`limit` is the best possible standard error."""
    assert result.converged
    assert result.interval[0] < result.root < result.interval[1]
    assert abs(result.root - root) < 5 * limit
    assert 0.7 * limit < result.stderr < 1.7 * limit


def test_finds_the_root_of_the_mean_and_not_of_the_median():
    assert_finds(rm.solve(lambda x, rng: x - rng.exponential(), 0.0, rng=0), 1, 0.01)


@pytest.mark.parametrize("factor", [-1, 1e9, -1e9, 1e-9])
def test_direction_and_scale_do_not_matter(factor):
    result = rm.solve(lambda x, rng: factor * (x - rng.exponential()), 0.0, rng=1)
    assert_finds(result, 1, 0.01)
    assert result.slope == pytest.approx(factor, rel=0.3)


@pytest.mark.parametrize(
    ("g", "x0", "root"),
    [
        (lambda x: x**3 - 5, 1.0, 5 ** (1 / 3)),
        (lambda x: math.exp(-x) - 1e-3, 0.0, math.log(1000)),
        (lambda x: math.atan(x - 1e4), 0.0, 1e4),
    ],
)
def test_a_target_without_noise_is_solved_to_full_precision(g, x0, root):
    result = rm.solve(g, x0)
    assert result.root == pytest.approx(root, rel=1e-13)
    assert result.function_calls == 1000  # the floor
    assert rm.solve(g, x0, max_evals=1000).function_calls < 200


def test_a_target_that_reseeds_itself_is_said_to_have_no_noise():
    result = rm.solve(lambda x: x - 3 + random.Random(7).gauss(), 1.0)
    assert result.root == pytest.approx(3 - random.Random(7).gauss(), rel=1e-12)
    assert "no noise" in result.message


@pytest.mark.parametrize("x0", [1.0, [1.0, 2.0]])
def test_a_draw_shared_by_a_whole_call_is_named(x0):
    with pytest.raises(rm.ConvergenceError, match="shared one random draw") as caught:
        rm.solve(lambda x, rng: x - 3 + rng.standard_normal(), x0, vectorized=True, rng=0)
    assert np.isnan(caught.value.result.root).all()


@pytest.mark.parametrize("seed", range(20))
def test_a_binary_plateau_is_not_taken_for_a_shared_draw(seed):
    def survives(x, rng):
        return rng.exponential(size=x.shape) < x

    result = rm.solve(survives, 40.0, target=0.95, vectorized=True, rng=seed)
    assert result.root == pytest.approx(math.log(20), abs=0.3)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_nan_names_x_and_the_solver_keeps_what_it_had(vectorized):
    good, bad = [], []

    def g(x, rng):
        y = np.where(rng.random(np.shape(x)) < 1e-3, np.nan, line(x, rng))
        good.append(np.isfinite(y).sum())
        bad.extend(np.ravel(x)[np.isnan(y).ravel()])
        return y

    solver = rm.Solver(1.0, rng=0)
    with pytest.raises(rm.ConvergenceError, match="NaN") as caught:
        solver.run(g, vectorized=vectorized)
    assert f"x = {bad[0]}" in str(caught.value)
    assert caught.value.result.status is rm.Status.NON_FINITE
    assert math.isnan(caught.value.result.root)
    assert solver.result().function_calls == sum(good) > 0
    for _ in range(40):
        result = solver.run(g, vectorized=vectorized, throw=False)
    assert_finds(result, 3, 0.01)


def test_rtol_alone_ends_at_the_budget_when_the_root_is_zero():
    with pytest.warns(RuntimeWarning, match="give atol too"):
        result = rm.solve(line, 1.0, target=-3, rtol=0.01, vectorized=True, rng=0)
    assert result.function_calls == 1_000_000
    assert not result.converged
    assert abs(result.root) < 0.005


def test_the_budget_warning_says_how_many_more_and_points_at_the_caller():
    solver = rm.Solver(1.0, atol=0.01, max_evals=5000, rng=0)
    with pytest.warns(RuntimeWarning, match="more evaluations") as from_run:
        short = solver.run(line)
    with pytest.warns(RuntimeWarning) as from_solve:
        rm.solve(line, 1.0, atol=0.01, max_evals=5000, rng=0)
    assert from_run[0].filename == from_solve[0].filename == __file__
    assert short.status is rm.Status.TOLERANCE_NOT_MET
    assert short.interval[0] < short.root < short.interval[1]
    promised = int(re.search(r"about ([\d,]+) more", short.message)[1].replace(",", ""))
    full = solver.run(line, max_evals=1e6)
    assert full.converged
    assert 0.5 < promised / (full.function_calls - 5000) < 2


@pytest.mark.parametrize(("goal", "half_width"), [({"atol": 0.05}, 0.05), ({"rtol": 0.01}, 0.0304)])
def test_a_tolerance_bounds_the_half_width(goal, half_width):
    low, high = rm.solve(line, 1.0, rng=0, **goal).interval
    assert 0.6 * half_width < (high - low) / 2 <= half_width


def test_confidence_sets_the_width():
    def width(confidence, seed):
        return np.ptp(rm.solve(line, 1.0, confidence=confidence, rng=seed).interval)

    assert np.median([width(0.95, k) / width(0.6827, k) for k in range(9)]) == pytest.approx(
        1.96, rel=0.1
    )


def test_going_on_with_a_larger_budget_equals_one_run():
    solver = rm.Solver(1.0, rng=0)
    assert solver.run(line, max_evals=1234).function_calls == 1234
    assert solver.run(line, max_evals=5000).root == rm.solve(line, 1.0, max_evals=5000, rng=0).root


def test_going_on_with_a_tighter_tolerance():
    solver = rm.Solver(1.0, rng=0)
    loose, tight = solver.run(line, rtol=0.1), solver.run(line, atol=0.02)
    assert loose.function_calls < tight.function_calls
    assert np.ptp(tight.interval) <= 0.04
    assert solver.run(line).function_calls == tight.function_calls


def test_giving_seeds_again_never_repeats_noise():
    draws = []

    def g(x, rng):
        draws.append(rng.standard_normal())
        return x + draws[-1]

    solver = rm.Solver(1.0)
    for run, seed in enumerate([0, 0, 1, 0], 1):
        solver.run(g, max_evals=200 * run, rng=seed, throw=False)
    assert len(set(draws)) == 800


def test_every_form_of_a_seed_gives_the_same_answer():
    seeds = [5, np.int32(5), np.random.SeedSequence(5), np.random.default_rng(5)]
    roots = {rm.solve(line, 1.0, rng=seed, max_evals=500).root for seed in seeds}
    assert roots == {rm.Solver(1.0, max_evals=500).run(line, rng=5).root}


@pytest.mark.parametrize("rng", [None, np.random.Generator(np.random.MT19937(0))])
def test_runs_without_a_fixed_seed_differ(rng):
    first, second = (rm.solve(line, 1.0, rng=rng, max_evals=1000).root for _ in range(2))
    assert first != second


@pytest.mark.parametrize("vectorized", [False, True])
def test_integer_targets_get_integers_within_inclusive_bounds(vectorized):
    def g(n, rng):
        assert n.dtype == np.int64 if vectorized else type(n) is int
        assert np.all((n >= 2) & (n <= 40))
        return n - 2.5 + rng.standard_normal(np.shape(n))

    result = rm.solve(g, bounds=(2, 40), integer=True, vectorized=vectorized, rng=0)
    assert result.root == pytest.approx(2.5, abs=0.1)
    assert result.integer_root == 3
    assert type(result.integer_root) is int


@pytest.mark.parametrize("x0", [None, 0, 3.01])
@pytest.mark.filterwarnings("ignore:.*sure to lie on each side")
def test_the_target_is_called_strictly_inside_the_bounds(x0):
    result = rm.solve(line, x0, bounds=(0, 3.01), rng=0, trace=True, throw=False)
    assert 0 < result.trace.x.min() <= result.trace.x.max() < 3.01


def test_an_infinite_observation_counts_as_a_sign():
    result = rm.solve(lambda x, rng: math.inf if x > 5 else line(x, rng), -1000.0, rng=0)
    assert_finds(result, 3, 0.01)


def test_an_overflow_beyond_the_root_shortens_the_step():
    result = rm.solve(lambda x, rng: math.exp(x) - 20 + rng.standard_normal(), -1e5, rng=0)
    assert result.root == pytest.approx(math.log(20), abs=0.01)


@pytest.mark.parametrize(
    ("g", "cause"), [(lambda x: 1 / (x - x), ZeroDivisionError), (lambda x: 1j, ValueError)]
)
def test_what_numpy_would_call_nan_becomes_the_cause(g, cause):
    with pytest.raises(rm.ConvergenceError, match="no real number") as caught:
        rm.solve(g, 1.0)
    assert isinstance(caught.value.__cause__, cause)


@pytest.mark.parametrize(
    ("g", "options", "words"),
    [
        (lambda x, rng: line(x, rng), {"bounds": (0, 2)}, "no root in the bounds"),
        (lambda x, rng: rng.standard_normal(), {}, "No dependence on x"),
        (lambda x, rng: math.tanh(x) + 2 + rng.standard_normal(), {}, "No root"),
        (lambda x, rng: line(x, rng), {"max_evals": 1}, "budget was too small"),
    ],
)
def test_each_failure_names_its_cause(g, options, words):
    with pytest.raises(rm.ConvergenceError, match=words):
        rm.solve(g, 1.0, rng=0, **options)
    result = rm.solve(g, 1.0, rng=0, throw=False, **options)
    assert np.isnan([result.root, *result.interval, result.stderr]).all()
    assert not result.converged
    assert math.isfinite(result.last)
    assert words in repr(result)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"bounds": (5, 0)}, ValueError, "bounds"),
        ({"bounds": (2, 5)}, ValueError, "x0 is outside"),
        ({"x0": None, "bounds": (0, None)}, ValueError, "x0 is needed"),
        ({"x0": math.nan}, ValueError, "x0"),
        ({"x0": 1j}, TypeError, "x0"),
        ({"x0": []}, ValueError, "x0"),
        ({"x0": np.ones((2, 2))}, ValueError, "x0"),
        ({"x0": np.ones(51)}, ValueError, "50"),
        ({"x0": [1, 1], "bounds": [(0, 5), (0, 5)]}, ValueError, "bounds"),
        ({"x0": [1, 1], "target": [1, 2, 3]}, ValueError, "target"),
        ({"x0": [1, 1], "atol": [1, 2, 3]}, ValueError, "atol"),
        ({"x0": [1, 1], "integer": True}, ValueError, "integer"),
        ({"target": [1, 2]}, ValueError, "target"),
        ({"target": math.inf}, ValueError, "target"),
        ({"bounds": (0.5, 1.5), "integer": True}, ValueError, "integers"),
        ({"atol": -1}, ValueError, "atol"),
        ({"rtol": math.nan}, ValueError, "rtol"),
        ({"max_evals": 0}, ValueError, "max_evals"),
        ({"max_evals": 10.5}, TypeError, "max_evals"),
        ({"max_evals": 1e12, "trace": True}, ValueError, "GiB"),
        ({"confidence": 95}, ValueError, "confidence"),
        ({"args": [1]}, TypeError, "args"),
        ({"rng": "seed"}, TypeError, "rng"),
        ({"vectorized": "no"}, TypeError, "vectorized"),
        ({"progress": "yes"}, TypeError, "progress"),
        ({"checkpoint": 3}, TypeError, "checkpoint"),
        ({"executor": 4}, TypeError, "executor"),
    ],
)
def test_a_bad_argument_is_named_before_any_evaluation(options, error, words):
    with pytest.raises(error, match=words):
        rm.solve(lambda x, rng: pytest.fail("evaluated"), **{"x0": 1.0} | options)


@pytest.mark.parametrize("x0", [1.0, [1.0], [1.0, 2.0]])
def test_the_trace_is_what_the_target_saw_and_gave(x0):
    seen = []

    def g(x, rng):
        seen.append((x, line(x, rng)))
        return seen[-1][1]

    result = rm.solve(g, x0, max_evals=2000, rng=0, trace=True)
    np.testing.assert_array_equal(np.stack(result.trace, axis=1), seen)
    np.testing.assert_array_equal(result.trace.x[0], x0)
    assert result.path.x.shape == (result.iterations, *np.shape(x0))
    assert np.shape(result.root) == np.shape(result.interval[1]) == np.shape(x0)
    assert np.shape(result.slope) == np.shape(result.covariance) == 2 * np.shape(x0)
    assert rm.solve(g, x0, max_evals=2000, rng=0).trace is None


def test_a_system_takes_a_target_bounds_and_tolerance_for_each_unknown():
    result = rm.solve(
        line, target=[0, 4], bounds=([0, 0], [5, 20]), atol=[0.2, 0.03], vectorized=True, rng=0
    )
    np.testing.assert_allclose(result.root, [3, 7], atol=0.1)
    assert np.all(result.interval[1] - result.interval[0] <= [0.4, 0.06])
    np.testing.assert_allclose(np.sqrt(np.diag(result.covariance)), result.stderr)


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("x0", [1.0, [1.0, 2.0]])
def test_a_result_pickles_and_reads_well(x0, protocol):
    result = rm.solve(line, x0, max_evals=2000, rng=0, trace=True)
    copy = pickle.loads(pickle.dumps(result, protocol))
    assert isinstance(copy, rm.Result)
    assert repr(copy) == repr(result)
    assert "95% interval" in repr(copy)
    np.testing.assert_array_equal(copy.trace.y, result.trace.y)
