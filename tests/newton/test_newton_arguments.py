"""What `newton` accepts and refuses, and how it treats targets that misbehave."""

import gc
import math
import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds

import rmcore as rm
from newton_support import on_each_path
from rmcore import Status
from rmcore.targets import Polynomial, Samples


def square(x, a=2.0):
    return x * x - a


def twice(x, a=2.0):
    return 2 * x


def test_an_integer_start_is_left_unchanged():
    x0 = np.array([1, 9])
    np.testing.assert_allclose(rm.newton(square, x0, args=(7,)).root, [7**0.5] * 2, rtol=1e-15)
    assert x0.tolist() == [1, 9]


def test_starts_of_mixed_fortune():
    np.testing.assert_allclose(rm.newton(lambda x: np.log(x) - 1, [2, 30]).root, math.e, rtol=1e-15)
    with pytest.raises(rm.ConvergenceError, match=r"2 no_root.*index \[0\]"):
        rm.newton(lambda x: x**2 + 4, [2, -2])


def test_args_are_never_sliced():
    data = np.arange(5.0)
    assert rm.newton(lambda m, d: m - d.mean(), 0.0, args=(data,)).root == 2
    assert rm.newton(lambda m, d: m - d.mean(), np.ones(5), args=(data,)).root.tolist() == [2] * 5
    shifted = rm.newton(lambda m, p, d: m - p - d.mean(), 0.5, params=(data,), args=(data,))
    np.testing.assert_allclose(shifted.root, data + 2, rtol=1e-15)


def test_starts_params_and_bounds_broadcast():
    a, side = np.array([2.0, 3.0, 5.0]), np.array([[1.0], [-1.0]])
    bounds = (np.minimum(9 * side, 0), np.maximum(9 * side, 0))
    result = rm.newton(square, 0, params=(a,), bounds=bounds)
    np.testing.assert_allclose(result.root, side * np.sqrt(a), rtol=1e-15)
    assert result.status.shape == result.iterations.shape == result.converged.shape == (2, 3)


@pytest.mark.parametrize(
    "make",
    [
        list,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(">i4"),
        lambda a: a.astype(object),
        lambda a: np.repeat(a, 2)[::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.frombuffer(b"." + a.tobytes(), offset=1),
        np.ma.masked_array,
    ],
)
def test_any_container_gives_the_same_answer(make):
    a = np.arange(2.0, 40.0)
    clean = rm.newton(lambda x, a: x * x - np.sqrt(a), a, params=(a,)).root
    result = rm.newton(lambda x, a: x * x - np.sqrt(a), make(a), params=(make(a),))
    np.testing.assert_array_equal(result.root, clean)


def test_the_most_params():
    for x0 in (0.0, [0.0, 1.0]):
        assert np.all(rm.newton(lambda x, *p: x - sum(p), x0, params=(1.0,) * 63).root == 63)


def test_pandas_inputs_are_never_paired_against_their_labels():
    def f(x, a, b):
        return x - a - b

    a, b = pd.Series({"u": 1.0, "v": 2.0}), pd.Series({"v": 20.0, "u": 10.0})
    frame = pd.DataFrame([a, a])
    for options in (
        {"params": (a, b)},
        {"params": (a, b.set_axis(["u", "w"]))},
        {"params": (frame, b)},
        {"params": (frame, frame[::-1])},
        {"params": (a, 0), "x0": b},
        {"params": (a, 0), "bounds": (0, b)},
        {"args": (1, 2), "bounds": (-a, b)},
    ):
        with pytest.raises(ValueError, match="different labels"):
            rm.newton(f, **({"x0": 0.0} | options))
    for options in ({"x0": b}, {"x0": 1.0, "bounds": (0, b)}):
        with pytest.raises(ValueError, match="different labels"):
            rm.newton(Polynomial([-a, 1]), **options)
    assert rm.newton(f, 0.0, params=(a, b.reindex(a.index))).root.tolist() == [11, 22]
    assert rm.newton(f, 0.0, params=(a, b.to_numpy())).root.tolist() == [21, 12]


def test_scipys_bounds():
    assert rm.newton(square, 0.0, args=(4,), bounds=Bounds(-3, 1)).root == -2
    assert type(rm.newton(square, 0.0, bounds=Bounds(0)).root) is float
    sides = Bounds([-3, 0], [0, np.inf])
    assert rm.newton(square, 0.0, args=(4,), bounds=sides).root.tolist() == [-2, 2]
    assert rm.robbins_monro(lambda x: x - 2, 0.0, bounds=Bounds(0, 3)).root == 2
    assert rm.solve(lambda x: x * x - 4, bounds=Bounds(-3, 0)).root == pytest.approx(-2)


def test_params_keep_whole_numbers_and_flags():
    table = np.array([4.0, 9.0, 16.0])

    def f(x, i, flag, n):
        return x**n - np.where(~flag, table[i], 1)

    result = rm.newton(f, 2.5, params=([2, 0, 1], np.array([False, False, True]), 2))
    np.testing.assert_allclose(result.root, [4, 2, 1], rtol=1e-15)


@pytest.mark.parametrize("spread", [1, 1e-300, 1e150])
def test_params_and_bounds_stay_with_their_problems_in_any_order(spread):
    rng = np.random.default_rng(0)
    x0 = spread * rng.uniform(-3, 3, 9000)
    roots, hopeless = x0 + spread * rng.normal(size=9000), rng.random(9000) < 0.01
    low, high = np.minimum(x0, roots) - spread, np.maximum(x0, roots) + spread

    def f(x, i, root, fails):
        assert (roots[i] == root).all()
        assert ((low[i] <= x) & (x <= high[i])).all()
        return np.where(fails, 1, np.arctan((x - root) / spread))

    params = np.arange(9000), roots, hopeless
    result = rm.newton(f, x0, params=params, bounds=(low, high), throw=False)
    np.testing.assert_allclose(result.root, np.where(hopeless, np.nan, roots), rtol=1e-14)


def test_a_missing_param_fails_only_its_own_problem():
    for a in (np.array([4, np.nan]), np.ma.masked_array([4, 9], [False, True])):
        result = rm.newton(square, 1.0, twice, params=(a,), throw=False)
        np.testing.assert_array_equal(result.root, [2, np.nan])
        assert result.status.tolist() == [Status.CONVERGED, Status.NON_FINITE]


def test_a_scalar_target_gets_floats():
    def f(x, a):
        assert type(x) is float
        return math.exp(x) - a

    for x0 in (1, np.float32(1), np.array(1.0), True):
        root = rm.newton(f, x0, params=(np.float32(2),)).root
        assert type(root) is float
        assert root == pytest.approx(math.log(2), rel=1e-15)


def test_no_problems():
    for options in ({}, {"params": (1.0,)}, {"trace": True}):
        assert rm.newton(square, np.empty((0, 3)), **options).root.shape == (0, 3)


def test_without_params_the_target_gets_the_full_shape():
    a = np.arange(-1.0, 9999).reshape(100, 100)
    result = rm.newton(lambda x: x.reshape(100, 100) ** 2 - a, np.ones_like(a), throw=False)
    np.testing.assert_allclose(result.root.flat[1:], np.sqrt(a.flat[1:]), rtol=1e-15, atol=1e-150)
    assert result.status[0, 0] == Status.NO_ROOT


def test_one_hopeless_problem_among_a_million_costs_the_others_nothing():
    a = np.random.default_rng(0).uniform(1, 4, 1_000_000)
    easy = rm.newton(square, 1.0, twice, params=(a,))
    a[123_456] = -1
    sizes = []
    result = rm.newton(
        lambda x, a: sizes.append(len(x)) or square(x, a), 1.0, twice, params=(a,), throw=False
    )
    others = a > 0
    assert math.isnan(result.root[123_456])
    assert result.status[123_456] == Status.NO_ROOT
    np.testing.assert_allclose(result.root[others], np.sqrt(a[others]), rtol=1e-15)
    np.testing.assert_array_equal(result.iterations[others], easy.iterations[others])
    assert sum(sizes) == result.function_calls.sum()
    assert max(sizes) <= 16_384


def test_a_trace_of_many_is_padded():
    result = rm.newton(square, [1.5, 100.0], twice, trace=True)
    for i, x0 in enumerate([1.5, 100.0]):
        alone = rm.newton(square, x0, twice, trace=True).trace
        for many, one in zip(result.trace, alone, strict=True):
            np.testing.assert_array_equal(many[: len(one), i], one)
            assert np.isnan(many[len(one) :, i]).all()


def test_a_result_pickles():
    for x0 in (1.0, [1.0, 2.0]):
        result = rm.newton(square, x0, args=(-1,), throw=False)
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    ("options", "error", "name"),
    [
        ({"x0": 1 + 2j}, TypeError, "x0"),
        ({"x0": np.array([1 + 0j])}, TypeError, "x0"),
        ({"x0": "1"}, TypeError, "x0"),
        ({"x0": [1, math.nan]}, ValueError, "x0"),
        ({"x0": 5, "bounds": (0, 1)}, ValueError, "x0"),
        ({"bounds": (3, 0)}, ValueError, "bounds"),
        ({"f": 3}, TypeError, "f must"),
        ({"fprime": 2.0}, TypeError, "fprime"),
        ({"fprime": True}, TypeError, "pair"),
        ({"x0": [1, 2], "fprime": True}, TypeError, "pair"),
        ({"args": 2}, TypeError, "args"),
        ({"params": np.ones(3)}, TypeError, "params"),
        ({"params": ([1j],)}, TypeError, r"params\[0\]"),
        ({"params": ([1, 2],), "x0": [1, 2, 3]}, ValueError, r"params\[0\]"),
        ({"params": ([1, 2],) * 64}, ValueError, "params.*limit is 63"),
        ({"params": (1.0,) * 64}, ValueError, "params.*limit is 63"),
        ({"x0": np.broadcast_to(np.float32(1), 10**12)}, ValueError, "x0.*limit"),
        (
            {"x0": np.ones((10**4, 1)), "bounds": (0, np.full(10**4, 2))},
            ValueError,
            "without params",
        ),
        ({"x0": range(10**12)}, ValueError, "x0.*limit"),
        ({"x0": np.ones((10**6, 1)), "params": (np.ones(10**6),)}, ValueError, "limit"),
        ({"atol": -1.0}, ValueError, "atol"),
        ({"rtol": math.nan}, ValueError, "rtol"),
        ({"ftol": -1}, ValueError, "ftol"),
        ({"max_iter": 0}, ValueError, "max_iter"),
        ({"threads": 0}, ValueError, "threads"),
        ({"f": Polynomial([1, 1], noise=1)}, ValueError, "noise"),
        ({"f": Samples([1, 2])}, ValueError, "noise"),
        ({"f": Polynomial([1, 1]), "args": (1,)}, TypeError, "args"),
        ({"f": lambda x: None}, TypeError, "returned None"),
        ({"f": lambda x: x[:1], "x0": [1, 2]}, ValueError, "shape"),
        ({"f": lambda x: 1.0, "x0": [1, 2]}, ValueError, "shape"),
        (
            {
                "x0": np.broadcast_to(1.0, (1,)),
                "params": (np.broadcast_to(1.0, (10**9,)),),
                "trace": True,
            },
            ValueError,
            "trace",
        ),
    ],
)
def test_a_bad_argument_is_named(options, error, name):
    with pytest.raises(error, match=name):
        rm.newton(**({"f": square, "x0": 1.0} | options))


@on_each_path
@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt])
def test_a_targets_exception_comes_through(newton, kind):
    def fail(x):
        raise kind

    for functions in ({"f": fail}, {"f": square, "fprime": fail}):
        with pytest.raises(kind) as caught:
            newton(x0=1.25, **functions)
        assert "1.25" in caught.value.__notes__[0]


def test_python_float_errors_are_stepped_back_from():
    assert rm.newton(lambda x: math.exp(x) - 2, -40.0, math.exp).root == pytest.approx(math.log(2))
    assert rm.newton(lambda x: x**0.5 - 0.1, 4.0).root == pytest.approx(0.01)
    with pytest.raises(rm.ConvergenceError) as failure:
        rm.newton(lambda x: x / 0, 1.0)
    assert isinstance(failure.value.__cause__, ZeroDivisionError)


def colebrook(friction, reynolds=1e5):
    root = math.sqrt(friction)
    return 1 / root + 2 * math.log10(1e-4 / 3.7 + 2.51 / (reynolds * root))


@pytest.mark.parametrize(
    ("f", "x0", "root"),
    [
        (lambda x: math.log(x) - 1, 30.0, math.e),
        (lambda x: math.log(x**0.5) - 1, 300.0, math.e**2),
        (lambda x: math.asin(x) - 1.5, 0.0, math.sin(1.5)),
        (lambda x: math.acosh(x) - 0.1, 9.0, math.cosh(0.1)),
        (lambda x: math.atanh(x) - 3, 0.0, math.tanh(3)),
        (lambda x: math.log1p(x) + 3, 5.0, math.expm1(-3)),
        (colebrook, 0.5, 0.018513866077471643),
    ],
)
def test_a_domain_error_of_math_is_nan(f, x0, root):
    assert rm.newton(f, x0).root == pytest.approx(root, rel=1e-14)


@pytest.mark.parametrize("x0", [[2, 30], np.geomspace(0.1, 900, 700)])
def test_one_elements_error_is_not_taken_for_the_others(x0):
    f = np.vectorize(lambda x, a=1: math.log(x) - a)
    alone = [rm.newton(lambda x: math.log(x) - 1, x).iterations for x in x0]
    for params in ((), (np.ones(len(x0)),)):
        result = rm.newton(f, x0, params=params)
        np.testing.assert_allclose(result.root, math.e, rtol=1e-15)
        assert result.iterations.tolist() == alone


def test_any_other_value_error_comes_through():
    with pytest.raises(ValueError, match="could not convert"):
        rm.newton(lambda x: float("one"), 1.0)


@on_each_path
def test_a_target_may_call_newton(newton):
    def fourth_root(x):
        return rm.newton(
            square, 1.0, twice, params=(rm.newton(square, 1.0, params=(x,)).root,)
        ).root

    assert newton(lambda x: fourth_root(x) - 2, 10.0).root == pytest.approx(16, rel=1e-14)


@pytest.mark.parametrize("given", ["params", "args"])
def test_a_target_may_keep_change_or_resize_what_it_gets(given):
    a = np.arange(2.0, 12.0)
    kept = []

    def vandalise(function):
        def target(x, a):
            y = function(x, a)
            kept.append((y, y.copy()))
            x[:] = -1
            x.resize(1000, refcheck=False)
            if given == "params":
                a[:] = 0
            kept.append((x, x.copy()))
            return y

        return target

    result = rm.newton(vandalise(square), np.ones(10), vandalise(twice), **{given: (a,)})
    np.testing.assert_allclose(result.root, np.sqrt(np.arange(2.0, 12.0)), rtol=1e-15)
    assert all((array == copy).all() for array, copy in kept)


def test_f_and_fprime_may_share_an_output_array():
    out = np.empty(3)
    shared = rm.newton(
        lambda x: np.subtract(x * x, 2, out=out), [1, 2, 3], lambda x: np.add(x, x, out=out)
    )
    np.testing.assert_array_equal(shared.iterations, rm.newton(square, [1, 2, 3], twice).iterations)


@pytest.mark.parametrize("victim", ["x0", "params", "high"])
def test_a_target_that_resizes_the_callers_arrays_gets_an_error(victim):
    arrays = {"x0": np.ones(50_000), "params": np.full(50_000, 4.0), "high": np.full(50_000, 9.0)}

    def f(x, a):
        arrays[victim].resize(1, refcheck=False)
        return square(x, a)

    with pytest.raises(ValueError, match="resized"):
        rm.newton(f, arrays["x0"], twice, params=(arrays["params"][:],), bounds=(0, arrays["high"]))


def test_many_calls_leave_memory_flat():
    def fail(x):
        raise ZeroDivisionError

    a = np.array([2.0, 0.0])

    def calls(count):
        for _ in range(count):
            rm.newton(square, 1.0, twice, trace=True)
            rm.newton(lambda x, a: (x * x - a, 2 * x), 1.0, True, params=(a,), trace=True)
            rm.newton(Polynomial([-a, 0, 1]), 1.0)
            rm.newton(fail, 1.0, max_iter=2, throw=False)
        gc.collect()
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]

    references = sys.getrefcount(a), sys.getrefcount(twice)
    tracemalloc.start()
    try:
        settled = calls(50)
        assert calls(500) - settled < 8000  # one leaked float a call would be 12,000
    finally:
        tracemalloc.stop()
    assert (sys.getrefcount(a), sys.getrefcount(twice)) == references
