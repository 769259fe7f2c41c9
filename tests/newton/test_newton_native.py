"""Builtin and compiled targets: the answers of the Python path, whatever runs them."""

import _thread
import ctypes
import math
import threading

import numba
import numpy as np
import pytest
import scipy

import rmcore as rm
from rmcore import Status
from rmcore.targets import Polynomial, Tanh


def horner(x, *coefficients):
    """Value and slope, with the roundings of the builtin."""
    *lower, value = coefficients
    slope = value
    for coefficient in lower[:0:-1]:
        value = value * x + coefficient
        slope = slope * x + value
    return value * x + lower[0], slope + 0 * x


def outcome(result):
    return [
        np.asarray(field).tobytes() for field in (result.last, result.status, result.iterations)
    ]


def mixed_problems(degree, count):
    """Easy and hard starts, starts at a root, and for even degrees problems with no root."""
    rng = np.random.default_rng(degree)
    coefficients = [*rng.normal(size=(degree, count)), 1.0]
    x0 = rng.normal(size=count) * 10.0 ** rng.integers(-1, 3, count)
    roots = rm.newton(Polynomial(coefficients), x0, throw=False).last
    warm = roots * (1 + 10.0 ** rng.integers(-17, -1, count))
    return coefficients, np.where(rng.random(count) < 0.3, warm, x0).clip(-999, 999)


@pytest.mark.parametrize("degree", [1, 2, 3, 6])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bounds": (-1000, 1000)},
        {"ftol": 1e-6},
        {"atol": 1e-4},
        *({"max_iter": n} for n in (1, 2, 3, 6, 10)),
    ],
    ids=str,
)
def test_every_path_gives_the_same_bits(degree, options, on_each_instruction_set):
    coefficients, x0 = mixed_problems(degree, 401)
    options = options | {"throw": False}
    builtin = on_each_instruction_set(lambda: rm.newton(Polynomial(coefficients), x0, **options))
    blocks = on_each_instruction_set(
        lambda: rm.newton(horner, x0, True, params=tuple(coefficients), **options)
    )
    whole = rm.newton(horner, x0, True, args=tuple(coefficients), **options)
    traced = rm.newton(Polynomial(coefficients), x0, trace=True, **options)
    for result in (*builtin, *blocks, traced):
        assert outcome(result) == outcome(whole)
    for i, start in enumerate(x0):
        own = (*(float(c[i]) for c in coefficients[:-1]), 1.0)
        alone = rm.newton(horner, start, True, args=own, **options)
        assert (alone.last, alone.status, alone.iterations) == (
            whole.last[i],
            whole.status[i],
            whole.iterations[i],
        )


def test_secant_steps_give_the_same_bits_on_each_instruction_set(on_each_instruction_set):
    coefficients, x0 = mixed_problems(4, 401)

    def f(x, *coefficients):
        return horner(x, *coefficients)[0]

    alone = [
        rm.newton(f, x, args=(*(float(c[i]) for c in coefficients[:-1]), 1.0), throw=False).last
        for i, x in enumerate(x0)
    ]
    for result in on_each_instruction_set(
        lambda: rm.newton(f, x0, params=tuple(coefficients), throw=False)
    ):
        assert result.last.tolist() == alone


def test_the_same_bits_for_every_thread_count(on_each_instruction_set):
    rng = np.random.default_rng(0)
    root = rng.normal(size=100_003) / 2
    results = [
        result
        for threads in (1, 2, 5)
        for result in on_each_instruction_set(
            lambda n=threads: rm.newton(Tanh(root, 1.5), 0.1, threads=n)
        )
    ]
    np.testing.assert_allclose(results[0].root, root, rtol=1e-15)
    assert all(outcome(result) == outcome(results[0]) for result in results)


def test_one_hopeless_builtin_problem_among_a_million():
    a = np.random.default_rng(0).uniform(1, 4, 1_000_000)
    a[777] = -1
    result = rm.newton(Polynomial([-a, 0, 1]), 1.0, throw=False)
    assert np.flatnonzero(np.isnan(result.root)).tolist() == [777]
    assert result.status[777] == Status.NO_ROOT
    np.testing.assert_allclose(result.root[a > 0], np.sqrt(a[a > 0]), rtol=1e-15)


def test_one_builtin_problem():
    cubic = Polynomial([-5, 0, 0, 1])
    for fprime in (None, True, lambda x: 3 * x * x, Polynomial([0, 0, 3])):
        result = rm.newton(cubic, 1, fprime, trace=True)
        assert type(result.root) is float
        assert result.trace.x[:2].tolist() == pytest.approx([1, 7 / 3])
        assert result.root == result.trace.x[-1] == pytest.approx(5 ** (1 / 3), rel=1e-15)
    with pytest.raises(rm.ConvergenceError, match="no real root"):
        rm.newton(Polynomial([4]), 1)


def square(x, a, b):
    return x * x - a * b


def slope(x, a, b):
    return 2 * x


compiled_square, compiled_slope = numba.njit(square), numba.njit(slope)
C_FUNCTION = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)


@numba.njit
def compiled_pair(x, a, b):
    return x * x - a * b, 2 * x


@pytest.mark.parametrize(
    ("f", "fprime", "python_fprime"),
    [
        (compiled_square, None, None),
        (compiled_square, compiled_slope, slope),
        (compiled_square, slope, slope),
        (compiled_pair, True, slope),
        (C_FUNCTION(square), C_FUNCTION(slope), slope),
    ],
)
def test_compiled_targets_agree_with_python(f, fprime, python_fprime):
    a = np.linspace(-0.1, 50, 601)
    options = {"params": (a,), "args": (2.0,), "throw": False}
    expected = rm.newton(square, 1.0, python_fprime, trace=True, **options)
    for threads in (None, 3):
        assert outcome(rm.newton(f, 1.0, fprime, threads=threads, **options)) == outcome(expected)
    np.testing.assert_array_equal(
        rm.newton(f, 1.0, fprime, trace=True, **options).trace.x, expected.trace.x
    )
    assert rm.newton(f, 1.0, fprime, args=(2.0, 8.0)).root == 4


def test_a_cfunc_and_a_low_level_callable():
    cfunc = numba.cfunc("float64(float64)")(lambda x: math.cos(x) - x)
    for f in (cfunc, cfunc.ctypes, scipy.LowLevelCallable(cfunc.ctypes)):
        assert rm.newton(f, 1.0).root == pytest.approx(0.7390851332151607, rel=1e-15)


def raises(x):
    if x > 1.5:
        raise ValueError("too large")
    return x - 2


@pytest.mark.parametrize("compile_it", [numba.njit, numba.cfunc("float64(float64)")])
def test_a_numba_target_that_raises_gives_its_error(compile_it):
    f = compile_it(raises)
    for x0 in (1.0, np.ones(2000)):
        with pytest.raises(ValueError, match="too large"):
            rm.newton(f, x0, threads=2)


@pytest.mark.parametrize(
    ("f", "fprime"),
    [
        (compiled_square, None),
        (ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(lambda x: x), None),
        (C_FUNCTION(square), None),
        (ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(math.sin), True),
        (ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(math.sin), math.cos),
    ],
)
def test_a_wrong_signature_is_refused(f, fprime):
    with pytest.raises(TypeError, match=r"signature|C function"):
        rm.newton(f, 1.0, fprime)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_ctypes_target_that_raises_gives_its_error():
    with pytest.raises(ValueError, match="too large"):
        rm.newton(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(raises), 1.0)


def test_ctrl_c_ends_a_long_builtin_run():
    hopeless = Polynomial([np.ones(2_000_000), 0, 1])  # some seconds of searching
    timer = threading.Timer(0.05, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        rm.newton(hopeless, 2.0, throw=False)
    timer.join()
