"""Each kind of compiled target, through robbins_monro. The other solvers share this code."""

import ctypes
import gc
import math
import sys
import weakref
from ctypes import CFUNCTYPE, POINTER, c_double, c_float, c_int, c_void_p

import numba
import numpy as np
import pytest
from scipy import LowLevelCallable

import rmcore as rm


def shifted(x, shift):
    return x - shift


def from_array(count, numbers, *_):
    return numbers[0] - numbers[count - 1]


CFUNC = numba.cfunc("float64(float64, float64)")(shifted)


@pytest.mark.parametrize(
    "g",
    [
        numba.njit(shifted),
        numba.njit(shifted, inline="always", fastmath=True),
        numba.njit(lambda x, *shifts: x - shifts[0]),
        CFUNC,
        CFUNC.ctypes,
        LowLevelCallable(CFUNC.ctypes),
        LowLevelCallable(CFUNCTYPE(c_double, c_int, POINTER(c_double))(from_array)),
        CFUNCTYPE(c_double, c_int, POINTER(c_double), c_void_p)(from_array),
    ],
)
def test_each_kind_gets_its_args(g):
    assert rm.robbins_monro(g, 0, args=(2.5,), max_iter=5).root == 2.5
    many = rm.robbins_monro(g, np.zeros(70), args=(3,), max_iter=5, threads=2)
    assert many.root.tolist() == [3] * 70


def test_user_data_reaches_a_low_level_callable():
    @CFUNCTYPE(c_double, c_double, c_void_p)
    def g(x, data):
        return x - c_double.from_address(data).value

    shift = c_double(7)
    target = LowLevelCallable(g, c_void_p(ctypes.addressof(shift)))
    assert rm.robbins_monro(target, 0, max_iter=3).root == 7


def test_numba_takes_arrays_defaults_and_a_generator():
    def g(x, data, rng, scale=1.0):
        return scale * (x - data[rng.integers(0, len(data))])

    jitted = numba.njit(g)
    for data in (np.arange(5.0), np.arange(9.0)):
        expected = rm.robbins_monro(g, 0, args=(data,), rng=3).root
        assert rm.robbins_monro(jitted, 0, args=(data,), rng=3, threads=2).root == expected
    gone = weakref.ref(data)
    del data
    gc.collect()
    assert gone() is None


def test_a_numba_target_may_keep_an_array_in_a_list():
    @numba.njit
    def g(x, data, kept):
        if len(kept) < 2:
            kept.append(data[1:])
        return x - data[0]

    kept = numba.typed.List([np.zeros(1)])
    rm.robbins_monro(g, np.zeros(3), args=(np.arange(1e5), kept), max_iter=2)
    np.full(100_000, -1.0)  # would take the memory over, had it been freed
    np.testing.assert_array_equal(kept[1], np.arange(1, 1e5))


@pytest.mark.parametrize("threads", [1, 3])
def test_runs_that_end_leave_their_neighbours_alone_and_are_called_no_more(threads):
    @numba.njit
    def g(x, failures):
        if x == 7:
            failures[0] += 1
            return 1 / (x - 7)
        return x - 1

    starts, failures = np.full(700, 3.0), np.zeros(1)
    starts[[0, 31, 32, 33, 255, 256, 699] if threads == 1 else 400] = 7
    result = rm.robbins_monro(g, starts, args=(failures,), max_iter=9, threads=threads, throw=False)
    np.testing.assert_array_equal(result.root, np.where(starts == 7, np.nan, 1))
    assert failures == 2 * np.sum(starts == 7)  # the second call, from Python, gets the error


def picky(x):
    if x < 3:
        raise ValueError("too low")
    return x


@pytest.mark.parametrize(
    "g",
    [
        numba.njit(picky),
        (CFUNC_PICKY := numba.cfunc("float64(float64)")(picky)),
        CFUNC_PICKY.ctypes,
        CFUNCTYPE(c_double, c_double)(picky),
    ],
)
def test_an_error_is_never_a_root(g, monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", lambda report: None)
    with pytest.raises(ValueError, match="too low"):
        rm.robbins_monro(g, [8.0] * 3, schedule=rm.schedules.Constant(0.5), ftol=1e-9, throw=False)


def test_division_by_zero_is_a_non_finite_observation():
    with pytest.raises(rm.ConvergenceError, match="non-finite") as caught:
        rm.robbins_monro(numba.njit(lambda x: 1 / x), 0.0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_c_function_signals_with_nan():
    with pytest.raises(rm.ConvergenceError, match="non-finite"):
        rm.robbins_monro(CFUNCTYPE(c_double, c_double)(lambda x: math.nan), 0.0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: numba.njit(shifted),
        lambda: numba.njit(lambda x: (x, x)),
        lambda: numba.njit(lambda x: x * 1j),
        lambda: numba.njit(lambda x: x[0]),
        lambda: numba.njit("float64(int64)")(lambda x: x),
        lambda: numba.cfunc("float32(float32)")(lambda x: x),
        lambda: numba.cfunc("int64(float64)")(lambda x: x),
        lambda: CFUNC,
        lambda: CFUNC.ctypes,
        lambda: CFUNCTYPE(c_float, c_float)(abs),
        lambda: CFUNCTYPE(None, c_double)(abs),
        lambda: LowLevelCallable(CFUNCTYPE(c_int, c_double)(round)),
        lambda: ctypes.pythonapi["PyFloat_GetMax"],
    ],
)
def test_a_wrong_signature_is_refused(make):
    with pytest.raises(TypeError, match="signature"):
        rm.robbins_monro(make(), 0.5)


def test_a_null_pointer_is_refused():
    with pytest.raises(ValueError, match="null"):
        rm.robbins_monro(CFUNCTYPE(c_double, c_double)(), 0.5)
