"""The recurrence through each kind of target, and its arguments."""

import math
import pickle
import time
from decimal import Decimal
from fractions import Fraction

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rmcore as rm
from rmcore.schedules import Constant, Harmonic, Power
from rmcore.targets import Polynomial, Samples, Tanh

LINE = Polynomial([-1, 1])
COMPILED_LINE = numba.njit(lambda x: x - 1)


def line(x):
    return x - 1


def by_hand(g, x, schedule, steps, low=-math.inf, high=math.inf):
    path = [x]
    for k in range(1, steps + 1):
        path.append(min(high, max(low, path[-1] - schedule(k) * g(path[-1]))))
    return np.array(path)


@given(
    starts=st.lists(st.floats(-2, 3), min_size=1, max_size=40),
    steps=st.integers(1, 60),
    schedule=st.sampled_from([Harmonic(0.7, 2), Power(0.5), Constant(0.3), lambda k: 0.9**k]),
    g=st.sampled_from([line, LINE, COMPILED_LINE]),
)
def test_every_path_follows_the_recurrence(starts, steps, schedule, g):
    options = {"schedule": schedule, "max_iter": steps, "bounds": (-2, 3), "throw": False}
    expected = np.array([by_hand(line, x, schedule, steps, -2, 3) for x in starts]).T
    many = rm.robbins_monro(g, starts, trace=True, **options)
    np.testing.assert_array_equal(many.trace.x, expected)
    np.testing.assert_array_equal(many.trace.y, expected[:-1] - 1)
    one = rm.robbins_monro(g, starts[0], trace=True, **options)
    np.testing.assert_array_equal(one.trace.x, expected[:, 0])
    assert one.status == many.status[0]


@pytest.mark.parametrize("g", [line, LINE, COMPILED_LINE])
@pytest.mark.parametrize("x0", [5.0, np.full(37, 5.0)])
def test_average_leaves_out_the_first_tenth(g, x0):
    result = rm.robbins_monro(g, x0, schedule=Power(0.5), max_iter=200, average=True)
    path = by_hand(line, 5.0, Power(0.5), 200)
    np.testing.assert_allclose(result.root, path[21:].mean(), rtol=1e-14)
    np.testing.assert_array_equal(result.last, path[-1])


@pytest.mark.parametrize("g", [line, LINE, COMPILED_LINE])
def test_runs_stop_one_by_one_at_ftol(g):
    starts = 1 + np.geomspace(1e-7, 1e3, 41)
    options = {"schedule": Constant(0.5), "ftol": 1e-6}
    many = rm.robbins_monro(g, starts, trace=True, **options)
    alone = [rm.robbins_monro(line, x, **options) for x in starts]
    assert many.root.tolist() == [result.root for result in alone]
    assert many.iterations.tolist() == [result.iterations for result in alone]
    assert many.converged.all()
    np.testing.assert_array_equal(np.isfinite(many.trace.x).sum(axis=0), many.iterations + 1)


def test_coupled_problem_stops_only_when_every_element_meets_ftol():
    matrix = np.array([[2.0, 1.0], [1.0, 2.0]])
    target = np.array([0.0, 3.0])  # the first gradient is exactly zero at the start
    result = rm.robbins_monro(
        lambda w: matrix @ w - target, [0, 0], schedule=Constant(0.3), ftol=1e-10
    )
    np.testing.assert_allclose(result.root, np.linalg.solve(matrix, target), rtol=1e-9)


@pytest.mark.parametrize("g", [LINE, COMPILED_LINE])
def test_runs_longer_than_one_stretch_of_steps(g):
    starts = np.linspace(1.0005, 9, 35)  # some meet ftol in each stretch, and some never do
    options = {"schedule": Harmonic(0.5), "max_iter": 40_000, "ftol": 0.02, "throw": False}
    many = rm.robbins_monro(g, starts, **options)
    alone = [rm.robbins_monro(line, x, **options) for x in starts]
    assert many.last.tolist() == [result.last for result in alone]
    assert many.status.tolist() == [result.status for result in alone]
    assert set(many.status) == {rm.Status.CONVERGED, rm.Status.MAX_ITERATIONS}


@pytest.mark.parametrize("bounds", [None, (-1e308, 1e308)])
def test_a_fault_in_a_later_stretch_stops_only_its_own_run(bounds):
    slopes = np.where(np.arange(70) == 40, -30.0, 1.0)
    options = {"schedule": Constant(1e-3), "max_iter": 40_000, "bounds": bounds, "throw": False}
    builtin = rm.robbins_monro(Polynomial([-1, slopes, 0]), 1.0, **options)
    with np.errstate(over="ignore"):
        python = rm.robbins_monro(lambda x: slopes * x - 1, np.ones(70), **options)
    assert 16_384 < builtin.iterations[40] < 40_000
    assert np.flatnonzero(builtin.status == rm.Status.DIVERGED).tolist() == [40]
    np.testing.assert_array_equal(builtin.last, python.last)
    np.testing.assert_array_equal(builtin.iterations, python.iterations)


@pytest.mark.parametrize("x0", [0.0, [0.0, 0.0]])
def test_a_long_run_fills_its_progress_bar(x0, capsys):
    rm.robbins_monro(lambda x: time.sleep(0.03) or x, x0, max_iter=6, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("x0", [1, 4.0])
@pytest.mark.parametrize(
    "options", [{}, {"ftol": 1e-6}, {"ftol": 1, "max_iter": 3}, {"average": True}]
)
def test_a_plain_call_gives_what_any_other_would(x0, options):
    options = options | {"schedule": Harmonic(offset=4), "throw": False}
    plain, other = (
        rm.robbins_monro(lambda x: x**3 - 5, x0, rng=rng, **options) for rng in (None, 0)
    )
    assert repr(plain) == repr(other)


def test_starts_bounds_and_parameters_broadcast():
    roots = np.array([[1.0], [2.0]])
    result = rm.robbins_monro(Tanh(roots), np.ones(3), bounds=(0, [9, 8, 7]), schedule=Constant(1))
    np.testing.assert_allclose(result.root, np.broadcast_to(roots, (2, 3)))


def test_samples_with_a_column_for_each_problem():
    data = np.asfortranarray(np.random.default_rng(0).integers(0, 9, (50, 21)))
    result = rm.robbins_monro(Samples(data), np.zeros((2, 1)))
    np.testing.assert_allclose(result.root, [data.mean(axis=0)] * 2)


@pytest.mark.parametrize("g", [line, LINE])
@pytest.mark.parametrize("shape", [(0,), (3, 0), (1,), (1, 1)])
def test_empty_and_single_arrays_keep_their_shape(g, shape):
    result = rm.robbins_monro(g, np.zeros(shape), trace=True)
    np.testing.assert_array_equal(result.root, np.ones(shape), strict=True)
    assert repr(result)


@pytest.mark.parametrize(
    "x0",
    [[3, 4], range(3, 5), np.array([3, 4], ">f4"), np.arange(6, dtype="u1")[3:5], [Decimal(3), 4]],
)
def test_any_real_start_serves(x0):
    assert rm.robbins_monro(LINE, x0, max_iter=1, schedule=[0.5]).root.tolist() == [2, 2.5]


@pytest.mark.parametrize("kind", [int, np.float32, np.int8, np.array, Fraction, Decimal])
def test_any_real_observation_serves(kind):
    assert rm.robbins_monro(lambda x: kind(2), 5, max_iter=1).root == 3


def test_array_of_steps_sets_the_length():
    result = rm.robbins_monro(line, 9, schedule=np.array([0.5, 9, 0.25], "f4")[::2])
    assert (result.root, result.iterations) == (4, 2)


def test_args_are_passed_whole_and_rng_by_keyword():
    def g(x, data, *, rng):
        return x - rng.choice(data)

    data = np.array([1.0, 2.0, 6.0])
    first, again, other = (rm.robbins_monro(g, 0, args=(data,), rng=seed) for seed in (1, 1, 2))
    assert first.root == again.root != other.root
    assert first.root == pytest.approx(3, abs=0.3)


def test_target_may_keep_its_floats():
    kept = []
    rm.robbins_monro(lambda x: kept.append(x) or x, 8.0, schedule=Constant(0.5), max_iter=4)
    assert kept == [8, 4, 2, 1]


def test_a_python_schedule_is_not_asked_ahead_of_a_python_target():
    order = []
    rm.robbins_monro(
        lambda x: order.append("g") or x, 1.0, schedule=lambda k: order.append(k) or 1, max_iter=2
    )
    assert order == [1, "g", 2, "g"]


@pytest.mark.parametrize("schedule", [Harmonic(), Power(), np.linspace(0.5, 0.1, 1200)])
@pytest.mark.parametrize("g", [Tanh(1, noise=1), Polynomial([-1, 0.5, 0, 0.01], noise=1)])
def test_one_noisy_run_is_the_first_of_many(g, schedule):
    options = {"schedule": schedule, "max_iter": 1200, "rng": 5, "trace": True}
    many = rm.robbins_monro(g, np.zeros(19), **options)
    np.testing.assert_array_equal(rm.robbins_monro(g, 0, **options).trace.x, many.trace.x[:, 0])


def test_a_large_array_is_the_same_on_any_threads(on_each_instruction_set):
    starts = np.linspace(-3, 9, 500_003)
    options = {"schedule": Constant(0.5), "max_iter": 12, "average": True, "bounds": (-3, 9)}
    expected = rm.robbins_monro(LINE, starts, **options).root
    for threads in (1, 3):
        for result in on_each_instruction_set(
            lambda n=threads: rm.robbins_monro(line, starts, threads=n, **options)
        ):
            np.testing.assert_array_equal(result.root, expected)


def test_target_may_keep_and_change_its_array():
    kept = []

    def g(x):
        kept.append(x)
        x -= 1
        return x

    x0 = np.array([3.0, 5.0])
    result = rm.robbins_monro(g, x0, schedule=Constant(0.5), max_iter=3)
    assert result.root.tolist() == [1.25, 1.5]
    assert [x.tolist() for x in kept] == [[2, 4], [1, 2], [0.5, 1]]
    assert x0.tolist() == [3, 5]


@pytest.mark.parametrize("harm", [lambda x: x.setflags(write=False), lambda x: x.fill(np.nan)])
def test_target_may_spoil_an_array_that_it_does_not_keep(harm):
    def g(x):
        y = x - 1
        harm(x)
        return y

    assert rm.robbins_monro(g, [3, 5], schedule=[0.5] * 3).root.tolist() == [1.25, 1.5]


def test_target_may_resize_its_array_and_call_the_solver():
    def g(x):
        y = x - rm.robbins_monro(line, 0.0, max_iter=2).root
        x.resize(0, refcheck=False)
        return y

    assert rm.robbins_monro(g, np.zeros(100), max_iter=3).root.tolist() == [1] * 100


def test_a_target_that_resizes_the_callers_array_gets_an_error():
    x0 = np.ones(50_000)
    with pytest.raises(ValueError, match="resized"):
        rm.robbins_monro(lambda x: x0.resize(1, refcheck=False) or x, x0)


@pytest.mark.parametrize("x0", [4.0, [1.0, 4.0]])
def test_results_and_errors_pickle(x0):
    with pytest.raises(rm.ConvergenceError) as caught:
        rm.robbins_monro(Polynomial([-5, 0, 0, 1]), x0, schedule=Harmonic(offset=4), trace=True)
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        copy = pickle.loads(pickle.dumps(caught.value, protocol))
        assert str(copy) == str(caught.value)
        assert repr(copy.result) == repr(caught.value.result)
        np.testing.assert_array_equal(copy.result.trace.x, caught.value.result.trace.x)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"g": 3}, TypeError, "g must be callable"),
        ({"x0": 1j}, TypeError, "x0"),
        ({"x0": "1"}, TypeError, "x0"),
        ({"x0": None}, TypeError, "x0"),
        ({"x0": [0, np.nan]}, ValueError, r"x0\[1\] is nan"),
        ({"x0": np.ma.array([0, 1], mask=[0, 1])}, ValueError, r"x0\[1\]"),
        ({"x0": 10**400}, ValueError, "x0"),
        ({"bounds": (2, 1)}, ValueError, "low < high"),
        ({"bounds": (np.nan, 1)}, ValueError, "low < high"),
        ({"bounds": (2, 3)}, ValueError, "outside the bounds"),
        ({"bounds": [(0, 1), (0, 1)], "x0": [0, 0]}, ValueError, "pair for each"),
        ({"bounds": ((0, 1), (2, 3)), "x0": [1, 1]}, ValueError, "pair for each"),
        ({"bounds": (0, [1, 2, 3]), "x0": [0, 0]}, ValueError, "broadcast"),
        ({"max_iter": 0}, ValueError, "max_iter"),
        ({"max_iter": 2.5}, TypeError, "max_iter"),
        ({"ftol": -1}, ValueError, "ftol"),
        ({"threads": 0}, ValueError, "threads"),
        ({"rng": "seed"}, TypeError, "rng"),
        ({"args": [1]}, TypeError, "args"),
        ({"g": LINE, "args": (1,)}, TypeError, "args"),
        ({"g": Polynomial([-1, 1], noise=1), "ftol": 0.1}, ValueError, "without noise"),
        ({"x0": np.broadcast_to(0.0, 10**8)}, ValueError, "limit for a Python g"),
        ({"progress": "yes"}, TypeError, "progress"),
        (
            {"x0": pd.Series([0, 0]), "bounds": (None, pd.Series([1, 2], [1, 0]))},
            ValueError,
            "labels",
        ),
        ({"x0": pd.Series([0, 0]), "g": Tanh(pd.Series([1, 2], [1, 0]))}, ValueError, "labels"),
        ({"g": Samples([1, 2]), "max_iter": 3}, ValueError, "only 2 samples"),
        ({"schedule": 0.1}, TypeError, "Constant"),
        ({"schedule": Harmonic}, TypeError, "instance"),
        ({"x0": np.zeros(10**6), "max_iter": 10**6, "trace": True}, ValueError, "14,901.2 GiB"),
    ],
)
def test_bad_arguments_are_named(arguments, error, words):
    with pytest.raises(error, match=words):
        rm.robbins_monro(**({"g": line, "x0": 0.0} | arguments))


@pytest.mark.parametrize("g", [line, LINE])
@pytest.mark.parametrize("x0", [0.0, [0.0, 0.0]])
@pytest.mark.parametrize("bad", [-0.1, math.nan, math.inf, None])
def test_bad_steps_are_refused(g, x0, bad):
    for schedule in ([0.5, bad, 0.5], lambda k: bad if k == 2 else 0.5):
        with pytest.raises(ValueError, match=r"schedule .*(step 2|missing)"):
            rm.robbins_monro(g, x0, schedule=schedule)
    with pytest.raises(ValueError, match="only 2 steps"):
        rm.robbins_monro(g, x0, schedule=[0.5, 0.5], max_iter=3)
