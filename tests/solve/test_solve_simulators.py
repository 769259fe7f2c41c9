"""Simulators as people write them: with a seed, an error of their own, failures, little time."""

import functools
import json
import math
import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
import pytest
from scipy import stats

import rmcore as rm
from solve_simulators import line


@pytest.fixture(params=["serial", "vectorized", "pool", "vectorized pool"])
def mode(request):
    with ThreadPoolExecutor(3) as threads:
        executor = threads if "pool" in request.param else None
        yield {"vectorized": "vectorized" in request.param, "executor": executor}


def seeded(x, seed=42):
    return line(x, np.random.default_rng(seed))


def test_each_call_gets_a_new_seed_that_follows_from_rng(mode):
    def seeds_of(rng):
        seeds = []

        def g(x, seed):
            seeds.append(seed)
            return seeded(x, seed)

        result = rm.solve(g, 1.0, max_evals=1000, rng=rng, **mode)
        assert result.root == pytest.approx(3, abs=0.15)
        assert all(type(seed) is int and 0 < seed < 2**31 for seed in seeds)
        assert len(set(seeds)) == len(seeds)
        return set(seeds)

    assert seeds_of(0) == seeds_of(0)
    assert seeds_of(0).isdisjoint(seeds_of(1))


def test_seeds_go_on_after_an_interruption(mode, tmp_path):
    def cut_short(x, seed):
        if seed % 20 == 0:
            raise KeyboardInterrupt
        return seeded(x, seed)

    options = {"max_evals": 1000, "rng": 0, **mode}
    with pytest.raises(KeyboardInterrupt):
        rm.solve(cut_short, 1.0, checkpoint=tmp_path / "run.json", **options)
    resumed = rm.Solver.load(tmp_path / "run.json").run(seeded, **mode)
    assert resumed.interval == rm.solve(seeded, 1.0, **options).interval


@pytest.mark.parametrize(
    ("g", "args"),
    [
        (seeded, (7,)),
        (partial(seeded, seed=7), ()),
        (functools.lru_cache(partial(seeded, seed=7)), ()),
    ],
)
def test_a_seed_that_the_caller_fills_is_left_alone(g, args):
    result = rm.solve(g, 1.0, args=args, max_evals=500)
    assert result.root == pytest.approx(3 - np.random.default_rng(7).normal(), rel=1e-9)
    assert "no noise" in result.message


def test_a_numba_function_takes_a_seed_too():
    @numba.njit
    def g(x, seed):
        np.random.seed(seed)  # noqa: NPY002
        return x - 3 + np.random.randn()  # noqa: NPY002

    assert rm.solve(g, 1.0, max_evals=1000, rng=0).root == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize(
    "g",
    [
        lambda x, rng, shift: line(x - shift, rng),
        lambda x, rng, shift=0: line(x - shift, rng),
        lambda x, rng, *rest: line(x - rest[0], rng),
        lambda x, shift, *, rng, seed: line(x - shift, rng),
    ],
)
def test_rng_may_stand_before_args(g, mode):
    result = rm.solve(g, 1.0, args=(2,), max_evals=1000, rng=0, **mode)
    assert result.root == pytest.approx(5, abs=0.15)


def test_a_generator_in_args_is_left_alone():
    own = np.random.default_rng(0)
    rm.solve(lambda x, rng, n=1: line(x, own if rng is own else None), 1.0, args=(own,))


def rare_shock(x, rng):
    return x - 1000 * (rng.random(np.shape(x)) < 1e-9)


@pytest.mark.parametrize(
    "g", [rare_shock, lambda x, rng: rare_shock(x, rng.spawn(1)[0]), lambda x, seed: x]
)
def test_a_g_that_draws_is_never_exact(g, mode):
    result = rm.solve(g, 5.0, max_evals=400, rng=0, throw=False, **mode)
    assert result.function_calls == 400
    assert "no noise" not in result.message


@pytest.mark.parametrize("wrap", [lambda g: g, numba.njit])
def test_a_g_that_only_takes_rng_is_exact(wrap):
    assert "no noise" in rm.solve(wrap(lambda x, rng: x**3 - 5), 1.0).message
    drawing = wrap(lambda x, rng: x - 1000 * (rng.random() < 1e-9))
    assert rm.solve(drawing, 5.0, max_evals=400, throw=False).function_calls == 400


def sometimes_fails(x, rng):
    return np.where(rng.random(np.shape(x)) < 0.05, np.nan, line(x, rng))


@pytest.mark.parametrize("x0", [1.0, [1.0, 2.0]])
def test_failed_runs_are_omitted_and_counted(x0, mode):
    result = rm.solve(
        sometimes_fails, x0, max_evals=2000, nan_policy="omit", rng=0, trace=True, **mode
    )
    np.testing.assert_allclose(result.root, 3, atol=0.15)
    assert result.function_calls == 2000 == len(result.trace.x) + result.failures
    assert result.failures == pytest.approx(2000 * (1 - 0.95 ** np.size(x0)), rel=0.3)
    assert f"{result.failures} of the 2,000 evaluations failed" in result.message


@pytest.mark.parametrize("wrap", [lambda g: g, numba.njit])
def test_an_error_that_reads_as_nan_is_omitted_too(wrap):
    g = wrap(lambda x, rng: (x - 3 + rng.standard_normal()) / int(rng.random() < 0.9))
    result = rm.solve(g, 1.0, max_evals=1000, nan_policy="omit", rng=0)
    assert 60 < result.failures < 140


def test_omitting_gives_the_same_answer_on_any_pool_and_after_a_stop(tmp_path):
    def cut_short(x, rng):
        y = sometimes_fails(x, rng)
        if rng.random() < 0.005:
            raise KeyboardInterrupt
        return y

    options = {"max_evals": 1500, "nan_policy": "omit", "rng": 0}
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(5) as five:
        with pytest.raises(KeyboardInterrupt):
            rm.solve(cut_short, 1.0, executor=five, checkpoint=tmp_path / "run.json", **options)
        resumed = rm.Solver.load(tmp_path / "run.json").run(sometimes_fails, executor=five)
        assert (
            resumed.to_dict() == rm.solve(sometimes_fails, 1.0, executor=one, **options).to_dict()
        )


def test_nothing_but_failures_is_said_plainly():
    with pytest.raises(rm.ConvergenceError, match="All 50 evaluations gave NaN"):
        rm.solve(lambda x: math.nan, 1.0, max_evals=50, nan_policy="omit")


def test_tell_omits_failures_and_still_checks_their_points():
    solver = rm.Solver(1.0, bounds=(0, 5), nan_policy="omit")
    solver.tell(1.0, math.nan)
    solver.tell([1, 2, 3], [-2, math.nan, 0])
    with pytest.raises(ValueError, match="outside the bounds"):
        solver.tell([1, 9], [0, math.nan])
    assert (solver.result().function_calls, solver.result().failures) == (4, 2)


def test_the_error_has_the_solver_and_advises_on_bounds_only_at_an_edge():
    for seed in range(20):
        with pytest.raises(rm.ConvergenceError, match='nan_policy="omit"') as caught:
            rm.solve(sometimes_fails, 20.0, bounds=(1, None), rng=seed)
        assert "bounds" not in str(caught.value)
    error = pickle.loads(pickle.dumps(caught.value))
    result = error.solver.run(sometimes_fails, nan_policy="omit", max_evals=2000)
    assert result.root == pytest.approx(3, abs=0.15)
    for log in (math.log, lambda x: math.log(x) if x > 0 else math.nan):
        with pytest.raises(rm.ConvergenceError, match="give bounds"):
            rm.solve(lambda x, rng, log=log: log(x) + 9 + 0.1 * rng.normal(), 5.0, rng=0)


def test_max_time_ends_a_run_as_its_budget_would(mode):
    calls = []

    def g(x, rng):
        time.sleep(0.001)
        calls.append(np.size(x))
        return line(x, rng)

    solver = rm.Solver(1.0, max_evals=1e12, max_time=0.5, atol=1e-9, rng=0)
    with pytest.warns(RuntimeWarning, match="time ran out.*raise max_time"):
        result = solver.run(g, **mode)
    assert solver.done
    assert result.function_calls == sum(calls) > 0
    with pytest.warns(RuntimeWarning):
        assert solver.run(g, max_time=0.2, **mode).function_calls > result.function_calls


def test_max_time_ends_a_native_loop_and_an_ask_and_tell_loop():
    g = rm.targets.Tanh(3, noise=1)
    assert "time ran out" in rm.solve(g, 1.0, max_evals=1e15, max_time=0.2, rng=0).message
    solver, rng = rm.Solver(1.0, max_evals=1e15, max_time=0.2), np.random.default_rng(0)
    while not solver.done:
        x = solver.ask()
        solver.tell(x, line(x, rng))
    assert solver.result().status is not rm.Status.RUNNING


def reactor(x, seed):
    y = 0.9 + 0.002 * x + 1e-4 * np.random.default_rng(seed).standard_normal(np.shape(x))
    return y, 1e-4


def test_a_reported_error_lifts_the_floor(mode):
    options = {"bounds": (0, 180), "target": 1, "atol": 0.5, "rng": 0, **mode}
    result = rm.solve(reactor, stderr=True, **options)
    assert result.root == pytest.approx(50, abs=0.5)
    assert result.function_calls < 200
    assert rm.solve(lambda x, seed: reactor(x, seed)[0], **options).function_calls >= 1000


def test_tell_takes_the_error_too():
    solver = rm.Solver(bounds=(0, 180), target=1, atol=0.5)
    while not solver.done:
        x = solver.ask()
        y, error = reactor(x, solver.result().function_calls)
        solver.tell(x, y, stderr=error)
    assert solver.result().function_calls < 20
    assert solver.result().root == pytest.approx(50, abs=0.5)
    with pytest.raises(ValueError, match="stderr must be finite and not negative"):
        solver.tell([1, 2], [1, 1], stderr=[0.1, -0.1])


def test_a_failed_run_need_report_no_error():
    def g(x, seed):
        return math.nan if seed % 3 == 0 else reactor(x, seed)

    result = rm.solve(
        g, bounds=(0, 180), target=1, max_evals=60, stderr=True, nan_policy="omit", rng=0
    )
    assert result.failures > 5
    assert result.root == pytest.approx(50, abs=0.2)


@pytest.mark.parametrize(
    ("g", "options", "error", "words"),
    [
        (lambda x: x, {"stderr": True}, TypeError, "stderr=True, g must return"),
        (lambda x: (x, -1), {"stderr": True}, ValueError, "not negative"),
        (lambda x: (x, math.nan), {"stderr": True}, ValueError, "finite"),
        (lambda x: x, {"stderr": True, "x0": [1, 2]}, ValueError, "one unknown"),
        (lambda x: x, {"nan_policy": "skip"}, ValueError, "nan_policy"),
        (lambda x: x, {"max_time": 0}, ValueError, "max_time"),
    ],
)
def test_misuse_is_explained(g, options, error, words):
    with pytest.raises(error, match=words):
        rm.solve(g, **{"x0": 1.0} | options)


def test_an_unconfirmed_root_comes_with_a_warning():
    solver = rm.Solver(bounds=(0, 3.001), max_evals=200, rng=0)
    solver.tell(np.linspace(0, 3, 199), np.linspace(-3, 0, 199) + 0.1 * (-1) ** np.arange(199))
    with pytest.warns(RuntimeWarning, match="sure to lie on each side"):
        result = solver.run(lambda x, rng: x - 3 + 0.1 * rng.normal())
    assert (result.status, result.converged) == (rm.Status.UNCONFIRMED, False)
    assert result.root == pytest.approx(3, abs=0.05)
    assert result.interval[1] == 3.001


def rejects(n, rng):
    return rng.normal(0.5 * np.sqrt(n)) > 1.96


def test_a_missed_target_says_which_side_and_how_far():
    options = {"integer": True, "target": 0.8, "max_evals": 2000, "rng": 0}
    with pytest.raises(
        rm.ConvergenceError, match=r"above .* about 0\.9\d* at x = 50, by the lower"
    ):
        rm.solve(rejects, 60, bounds=(50, None), **options)
    with pytest.raises(
        rm.ConvergenceError, match=r"below .* about 0\.3\d* at x = 10, by the upper"
    ):
        rm.solve(rejects, 5, bounds=(2, 10), **options)
    with pytest.raises(rm.ConvergenceError, match="stayed above") as caught:
        rm.solve(lambda x, rng: 1 + 1 / x + 0.1 * rng.normal(), 1.0, bounds=(0, None), rng=0)
    assert "bound" not in str(caught.value)


@pytest.mark.filterwarnings("ignore:The budget of")
def test_mean_at_covers_near_the_root():
    covered, sizes = [], np.array([30, 31, 32, 33])
    for seed in range(150):
        result = rm.solve(
            rejects, 10, target=0.8, bounds=(2, None), integer=True, max_evals=1000, rng=seed
        )
        _, low, high = result.mean_at(sizes)
        power = stats.norm.cdf(0.5 * np.sqrt(sizes) - 1.96)
        covered.append((low <= power) & (power <= high))
    assert np.mean(covered) > 0.9


def test_mean_at_outlives_the_solver_and_a_pickle():
    solver = rm.Solver(1.0, target=1, bounds=(0, None), rng=0)
    result = solver.run(line, max_evals=1000)
    mean, low, high = before = result.mean_at(4.1)
    assert low < mean < high
    assert mean == pytest.approx(1.1, abs=0.15)
    solver.run(line, max_evals=2000)
    assert result.mean_at(4.1) == pickle.loads(pickle.dumps(result)).mean_at(4.1) == before
    assert np.isnan([result.mean_at(1e6), result.mean_at(-1)]).all()


def test_a_result_is_a_row_of_plain_values_whatever_the_outcome():
    found = rm.solve(line, 1, integer=True, max_evals=500, rng=0)
    failed = rm.solve(line, 1.0, bounds=(0, 2), max_evals=500, rng=0, throw=False)
    rows = json.loads(json.dumps([found.to_dict(), failed.to_dict()], allow_nan=False))
    assert (rows[0]["low"], rows[0]["high"]) == found.interval
    assert rows[0]["integer_root"] == found.integer_root
    assert (rows[1]["root"], rows[1]["status"]) == (None, str(failed.status))


def test_the_global_generator_may_be_seeded_in_a_serial_run():
    def g(x, seed):
        random.seed(seed)
        return x - random.expovariate(1)

    assert rm.solve(g, 0.0, max_evals=2000, rng=0).root == pytest.approx(1, abs=0.1)
