"""Each kind of target that solve takes, behaving well and badly."""

import ctypes
import signal
import threading
import time
from functools import partial

import numba
import numpy as np
import pytest
import scipy

import rmcore as rm


def shifted(x, root, rng):
    return x - root + rng.standard_normal()


compiled_shifted = numba.njit(shifted)


def pair(x, root, rng):
    return x[0] + x[1] - root + rng.standard_normal(), x[0] - x[1] + rng.standard_normal()


def line(x, rng):
    return x - 3 + rng.standard_normal(np.shape(x))


@pytest.mark.parametrize(("g", "x0"), [(shifted, 1.0), (pair, [1.0, 2.0])])
def test_njit_gives_the_same_bits_as_python(g, x0):
    solve = partial(rm.solve, x0=x0, args=(3.0,), rng=0)
    np.testing.assert_array_equal(solve(numba.njit(g)).interval, solve(g).interval)


@pytest.mark.parametrize("x0", [1.0, [1.0, 2.0]])
def test_a_rare_error_in_njit_comes_through_and_the_run_goes_on(x0):
    @numba.njit
    def g(x, rng):
        if rng.random() < 1e-3:
            raise KeyError("rare")
        return x - 3 + rng.standard_normal()

    solver = rm.Solver(x0, rng=0)
    calls = []
    for _ in range(4):
        with pytest.raises(KeyError, match="rare") as caught:
            solver.run(g)
        calls.append(solver.result().function_calls)
    assert "at x = " in caught.value.__notes__[0]
    assert 0 < calls[0] == calls[1] < calls[2]


def test_cfunc_with_an_integer_and_one_that_divides_by_zero():
    count = numba.cfunc("float64(int64)")(lambda n: n * n - 50.0)
    assert rm.solve(count, 1, bounds=(0, None), integer=True).integer_root == 8
    with pytest.raises(rm.ConvergenceError) as caught:
        rm.solve(numba.cfunc("float64(float64)")(lambda x: 1 / (x - x)), 1.0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("wrap", [lambda f: f, scipy.LowLevelCallable])
def test_c_functions(wrap):
    cube = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: x**3)
    assert rm.solve(wrap(cube), 1.0, target=8).root == pytest.approx(2, rel=1e-12)
    with pytest.raises(TypeError, match="vector"):
        rm.solve(wrap(cube), [1.0, 2.0])
    with pytest.raises(TypeError, match="signature"):
        rm.solve(wrap(ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(abs)), 1.0)


def test_a_compiled_target_lets_other_threads_run():
    solver = rm.Solver(1.0, max_evals=5e6, rng=0)
    thread = threading.Thread(target=partial(solver.run, compiled_shifted, args=(3.0,)))
    thread.start()
    seen = set()
    while thread.is_alive():
        seen.add(solver.result().function_calls)
        time.sleep(1e-4)
    assert len(seen) > 3


@pytest.mark.parametrize(
    ("g", "root", "limit"),
    [
        (rm.targets.Polynomial([-8, 0, 0, 1], noise=12), 2, 0.01),
        (rm.targets.Tanh(root=50, scale=2, noise=0.5), 50, 0.01),
    ],
)
def test_builtin_targets(g, root, limit, on_each_instruction_set):
    results = on_each_instruction_set(lambda: rm.solve(g, 1.0, rng=0))
    assert len({result.interval for result in results}) == 1
    assert abs(results[0].root - root) < 5 * limit
    assert results[0].stderr == pytest.approx(limit, rel=0.5)
    solver = rm.Solver(1.0, rng=0)
    solver.run(g, max_evals=3333)
    assert solver.run(g, max_evals=10_000).root == results[0].root
    assert rm.solve(g, 1.0, rng=1).root != results[0].root


@pytest.mark.parametrize("x0", [1.0, [1.0]])
def test_a_builtin_with_one_parameter_in_an_array_is_one_problem(x0):
    result = rm.solve(rm.targets.Tanh(np.array([2.0]), noise=0.1), x0, rng=0)
    np.testing.assert_allclose(result.root, 2, atol=0.01)


def test_a_builtin_with_array_parameters_is_a_system():
    g = rm.targets.Polynomial([[-1, -2, -3], 1], noise=[0.1, 0.1, 1])
    result = rm.solve(g, np.zeros(3), rng=0)
    np.testing.assert_allclose(result.root, [1, 2, 3], atol=0.06)
    errors = np.array([rm.solve(g, np.zeros(3), rng=seed).stderr for seed in range(15)])
    assert np.median(errors[:, 2] / errors[:, 0]) == pytest.approx(10, rel=0.2)
    with pytest.raises(ValueError, match="one problem at a time"):
        rm.solve(g, 0.0)


@pytest.mark.parametrize(
    "convert",
    [list, tuple, lambda y: y.astype(">f8"), lambda y: np.repeat(y, 2, 0)[::2], np.asfortranarray],
)
@pytest.mark.parametrize("vectorized", [False, True])
def test_any_container_of_observations_serves(convert, vectorized):
    solve = partial(rm.solve, x0=[1.0, 2.0], max_evals=1000, vectorized=vectorized, rng=0)
    np.testing.assert_array_equal(
        solve(lambda x, rng: convert(line(x, rng))).root, solve(line).root
    )


@pytest.mark.parametrize(
    ("g", "options", "error", "words"),
    [
        (lambda x: None, {}, TypeError, "returned None at x = "),
        (lambda x: "3", {}, TypeError, "real numbers"),
        (lambda x: [x, x], {}, ValueError, "one number"),
        (lambda x: x.mean(), {"vectorized": True}, ValueError, "must return shape"),
        (lambda x: [1.0, 2.0, 3.0], {"x0": [1, 2]}, ValueError, "2 unknowns needs 2 equations"),
        (lambda x: x[:, :1], {"x0": [1, 2], "vectorized": True}, ValueError, "2 equations"),
        (numba.njit(lambda x: x[:1]), {"x0": [1, 2]}, ValueError, "2 equations"),
    ],
)
def test_a_wrong_kind_of_observation_is_explained(g, options, error, words):
    with pytest.raises(error, match=words):
        rm.solve(g, **{"x0": 1.0} | options)


@pytest.mark.parametrize(("x0", "vectorized"), [(1.0, True), ([1.0, 2.0], False)])
def test_a_target_may_keep_change_and_resize_its_input(x0, vectorized):
    kept = []

    def g(x, rng):
        y = line(x, rng)
        x.resize(1, refcheck=False)
        x[:] = -7
        kept.append(x)
        return y

    solve = partial(rm.solve, x0=x0, max_evals=1000, vectorized=vectorized, rng=0)
    np.testing.assert_array_equal(solve(g).root, solve(line).root)
    assert all(x == -7 for x in kept)


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("vectorized", [False, True])
def test_an_error_in_mid_evaluation_does_not_change_the_answer(error, vectorized):
    finished = []

    def g(x, rng):
        y = line(x, rng)
        if sum(finished) > 700:
            raise error
        finished.append(np.size(x))
        return y

    solver = rm.Solver(1.0, rng=0)
    with pytest.raises(error) as caught:
        solver.run(g, vectorized=vectorized)
    assert "at x = " in caught.value.__notes__[0]
    assert solver.result().function_calls == sum(finished)
    unbroken = rm.solve(line, 1.0, rng=0, vectorized=vectorized)
    assert solver.run(line, vectorized=vectorized).root == unbroken.root


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("kind", ["builtin", "njit"])
def test_ctrl_c_stops_a_native_loop_and_loses_nothing(kind):
    g, args = (rm.targets.Tanh(3, noise=1), ()) if kind == "builtin" else (compiled_shifted, (3.0,))
    solver = rm.Solver(1.0, rng=0)
    solver.run(g, args=args)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt, match="x = "):
            solver.run(g, max_evals=1e15)
    finally:
        signal.signal(signal.SIGALRM, previous)
    budget = solver.result().function_calls + 1000
    expected = rm.solve(g, 1.0, args=args, max_evals=budget, rng=0)
    assert solver.run(g, max_evals=budget).root == expected.root


def test_a_target_may_read_its_solver_and_start_another_but_not_steer_it():
    solver = rm.Solver(1.0, max_evals=300, rng=0)

    def g(x, rng):
        assert solver.result().status is rm.Status.RUNNING
        for steer in (solver.ask, lambda: solver.tell(x, 0.0), lambda: solver.run(g)):
            with pytest.raises(RuntimeError, match="in progress"):
                steer()
        rm.solve(lambda x: x - 3, 1.0, max_evals=10, throw=False)
        return line(x, rng)

    assert solver.run(g).root == rm.solve(line, 1.0, max_evals=300, rng=0).root


def test_args_are_passed_whole_and_may_not_change_between_runs():
    data = np.arange(7.0)
    solver = rm.Solver(1.0, rng=0)

    def g(m, sample, rng):
        assert len(sample) == 7
        return m - sample[rng.integers(7)]

    solver.run(g, args=(data,), max_evals=500)
    solver.run(g, args=(data.copy(),), max_evals=1000)
    with pytest.raises(ValueError, match="args differ"):
        solver.run(g, args=(data + 1,))
    assert solver.run(g, max_evals=4000).root == pytest.approx(3, abs=0.2)
