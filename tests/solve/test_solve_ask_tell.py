"""Solver with the loop in the caller's hands."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rmcore as rm
from rmcore import _core


def line(x, rng):
    return x - 3 + rng.standard_normal(np.shape(x))


def finish(solver, rng, n=None):
    while not solver.done:
        x = solver.ask(n)
        solver.tell(x, line(x, rng))
    return solver.result()


@pytest.mark.parametrize("x0", [1.0, [1.0, 2.0]])
def test_ask_and_tell_is_the_algorithm_of_solve(x0):
    noise = np.random.default_rng(0)
    solved = rm.solve(lambda x: line(x, noise), x0, max_evals=2000)
    asked = finish(rm.Solver(x0, max_evals=2000), np.random.default_rng(0))
    np.testing.assert_array_equal(asked.interval, solved.interval)


@pytest.mark.parametrize("x0", [-50.0, [1.0, 2.0]])
def test_answers_may_be_late_out_of_order_or_lost(x0):
    rng = np.random.default_rng(0)
    solver, outstanding = rm.Solver(x0), []
    while not solver.done:
        outstanding.extend(solver.ask(4))
        while len(outstanding) > 20:
            x = outstanding.pop(rng.integers(len(outstanding)))
            if rng.random() < 0.8:
                solver.tell(x, line(x, rng))
    result = solver.result()
    np.testing.assert_allclose(result.root, 3, atol=0.06)
    assert np.all(result.stderr < 0.03)


def test_observations_at_the_callers_own_points_are_used():
    rng = np.random.default_rng(0)
    solver = rm.Solver(1.0, max_evals=4000)
    pilot = rng.uniform(0, 6, 500)
    solver.tell(pilot, line(pilot, rng))
    assert solver.result().function_calls == 500
    assert finish(solver, rng, 10).root == pytest.approx(3, abs=0.08)


def test_the_types_and_shapes_that_ask_gives():
    assert type(rm.Solver(1).ask()) is float
    assert type(rm.Solver(1, integer=True).ask()) is int
    assert rm.Solver(1, integer=True).ask(3).dtype == np.int64
    assert rm.Solver(1).ask(1).shape == (1,)
    assert rm.Solver([1]).ask().shape == (1,)
    assert rm.Solver([1, 2]).ask(5).shape == (5, 2)
    for n in (0, -1, 10**12):
        with pytest.raises(ValueError, match="n must be"):
            rm.Solver(1).ask(n)


@pytest.mark.parametrize(
    ("x", "y", "error", "words"),
    [
        (2.0, np.nan, ValueError, "NaN at x = 2"),
        ([1, 2, 3], [0, np.nan, 0], ValueError, "NaN at x = 2"),
        ([1, 2], np.ma.array([0, 1], mask=[0, 1]), ValueError, "NaN at x = 2"),
        ([1, 11], [0, 0], ValueError, "x = 11.0 is outside the bounds"),
        (np.nan, 0.0, ValueError, "x must be finite"),
        (2.5, 0.0, ValueError, "whole number"),
        ([1, 2], 0.0, ValueError, "each point needs one"),
        ([[1, 2]], [[0, 0]], ValueError, "x must be a number"),
        (1.0, "0", TypeError, "y must be real"),
        (1.0, None, TypeError, "y must be real"),
        (1.0, 1j, TypeError, "y must be real"),
    ],
)
def test_a_bad_tell_is_explained_and_records_nothing(x, y, error, words):
    solver = rm.Solver(5, bounds=(0, 10), integer=True)
    solver.tell(np.int8(5), True)
    with pytest.raises(error, match=words):
        solver.tell(x, y)
    assert solver.result().function_calls == 1


def test_a_result_before_the_end_is_running():
    solver = rm.Solver(1.0, max_evals=3)
    result = solver.result(throw=True)
    assert result.status is rm.Status.RUNNING
    assert np.isnan(result.root)
    assert "0 of 3 evaluations" in repr(solver)
    assert finish(solver, np.random.default_rng(0)).status is rm.Status.BUDGET_TOO_SMALL
    with pytest.raises(rm.ConvergenceError):
        solver.result(throw=True)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, 0, 5])
@pytest.mark.parametrize("x0", [1.0, [1.0, 2.0]])
def test_a_copy_goes_on_as_the_original_and_apart_from_it(x0, clone):
    solver = rm.Solver(x0, rng=0)
    solver.run(line, max_evals=777, throw=False)
    solver.ask(3)
    twin = clone(solver) if callable(clone) else pickle.loads(pickle.dumps(solver, clone))
    np.testing.assert_array_equal(twin.ask(5), solver.ask(5))
    first, second = (each.run(line, max_evals=2000) for each in (solver, twin))
    np.testing.assert_array_equal(first.interval, second.interval)


def test_a_damaged_pickle_is_refused():
    data = pickle.dumps(rm.Solver(1.5))
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(data.replace(b"1.5", b"2.5"))


def test_threads_may_share_a_solver():
    solver = rm.Solver(1.0, max_evals=1e9)

    def work(seed):
        rng = np.random.default_rng(seed)
        for _ in range(3000):
            x = solver.ask()
            solver.tell(x, line(x, rng))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert solver.result().function_calls == 12_000
    assert solver.result().root == pytest.approx(3, abs=0.06)


def test_no_uninitialised_object_can_be_used():
    with pytest.raises(AttributeError):
        rm.Solver.__new__(rm.Solver).ask()
    for base in _core.solve.Engine.__mro__:
        with pytest.raises(TypeError):
            base.__new__(_core.solve.Engine)


@pytest.mark.filterwarnings("ignore:The budget")
@pytest.mark.parametrize(("x0", "memory"), [(1.0, 0), (1.0, 0.9), ([1.0, 2.0], 0)])
def test_any_one_field_of_the_core_may_be_damaged_without_a_crash(x0, memory):
    solver, state = rm.Solver(x0, rng=0, trace=True), 0

    def g(x, rng):
        nonlocal state
        return (state := memory * state + line(x, rng))

    solver.run(g, max_evals=500, throw=False)
    engine = solver._state.engine
    fields, refused = engine.save(), 0
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            wrong = [value[1:], value[:0], np.tile(value, 2), np.full_like(value, np.nan)]
            wrong += [np.full_like(value, fill) for fill in (-1, 0, 1e300)]
        else:
            wrong = [None, -1, 0, 2**64 - 1, 1e300, 0.0, np.nan, True, False]
        for replacement in wrong:
            try:
                loaded = type(engine).load(fields | {name: replacement}, np.ndim(x0) == 1)
            except ValueError:
                refused += 1
                continue
            loaded.report()
            for _ in range(5):
                x = loaded.ask(100)
                loaded.tell(x, x, False, True, False)
            loaded.report()
    assert refused > len(fields)
