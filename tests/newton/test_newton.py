"""Equations with known answers, most of them traps, on the scalar path and both array paths."""

import math

import numpy as np
import pytest

import rmcore as rm
from newton_support import on_each_path
from rmcore import Status

pytestmark = on_each_path
with_and_without_derivative = pytest.mark.parametrize(
    "given", [True, False], ids=["newton", "secant"]
)
CUBE_ROOT = 5 ** (1 / 3)
RATE = -0.9899674598193262  # of return on `cash_flows`, by mpmath


def cubic(x):
    return x**3 - 5


def cubic_slope(x):
    return 3 * x**2


def step(x):
    return np.where(x < 0, -1.0, 1.0)


def test_the_textbook_experiment(newton):
    result = newton(cubic, 1.0, cubic_slope, trace=True)
    expected = [1, 2.333333, 1.861678, 1.722002, 1.710060]
    np.testing.assert_allclose(result.trace.x[:5], expected, atol=1e-6)
    assert result.root == result.trace.x[-1] == pytest.approx(CUBE_ROOT, rel=3e-16)
    assert result.iterations == result.function_calls == len(result.trace.y) == 7
    np.testing.assert_allclose(result.trace.y, cubic(result.trace.x[:-1]), atol=1e-14)


@pytest.mark.parametrize("x0", [4.0, 40.0, 0.3])
def test_steps_that_work_are_textbook_steps(newton, x0):
    x, y = newton(cubic, x0, cubic_slope, trace=True).trace
    np.testing.assert_allclose(x[1:], x[:-1] - y / cubic_slope(x[:-1]), rtol=1e-15)


def test_steps_without_a_derivative_are_secant_steps(newton):
    x, y = newton(cubic, 2.0, trace=True).trace
    np.testing.assert_allclose(x[2:], x[1:-1] - y[1:] * np.diff(x[:-1]) / np.diff(y), rtol=1e-15)


# f, its derivative, the start, the root, and the error allowed beyond a few ulp
SOLVABLE = {
    "tiny root": (lambda x: x * x - 9e-26, lambda x: 2 * x, 1e-9, 3e-13, 0),
    "step into NaN": (lambda x: np.log(x) - 1, lambda x: 1 / x, 30.0, math.e, 0),
    "near a logarithm's root": (lambda x: np.log(x) - 1, lambda x: 1 / x, 2.0, math.e, 0),
    "start in NaN": (lambda x: np.log(x) - 1, lambda x: 1 / x, -3.0, math.e, 0),
    "zero derivative": (cubic, cubic_slope, 0.0, CUBE_ROOT, 0),
    "cycle": (lambda x: x**3 - 2 * x + 2, lambda x: 3 * x**2 - 2, 0.0, -1.7692923542386314, 0),
    "divergence": (np.arctan, lambda x: 1 / (1 + x * x), 3.0, 0, 1e-12),
    "infinite slope": (np.cbrt, lambda x: 1 / (3 * np.cbrt(x) ** 2), 1.0, 0, 1e-12),
    "triple root": (lambda x: x**3, cubic_slope, 1.0, 0, 1e-12),
    "double root": (lambda x: (x - 1) ** 2, lambda x: 2 * (x - 1), 3.0, 1, 0),
    "double root between floats": (
        lambda x: (x * x - 2) ** 2,
        lambda x: 4 * x * (x * x - 2),
        3.0,
        2**0.5,
        0,
    ),
    "plateau": (lambda x: np.clip(x - 100, -1, 1), lambda x: 1.0 * (abs(x - 100) < 1), 0.0, 100, 0),
    "tail leads away": (lambda x: x * np.exp(-x), lambda x: (1 - x) * np.exp(-x), 2.0, 0, 1e-12),
    "beyond a pole": (lambda x: 1 / (x - 1) - 5, lambda x: -1 / (x - 1) ** 2, 0.0, 1.2, 0),
    "edge of the domain": (
        lambda x: np.sqrt(2 - x * x),
        lambda x: -x / np.sqrt(2 - x * x),
        1.2,
        2**0.5,
        0,
    ),
    "steep, not a jump": (lambda x: np.tanh(1e13 * (x * x - 2)), lambda x: 0 * x, 1.0, 2**0.5, 0),
    "stairs of rounding": (lambda x: (x + 1e8) - 1e8 - 0.3, lambda x: 1.0, 5.0, 0.3, 2e-8),
    "rounding near zero": (lambda x: np.exp(x) - 1 - 1e-20, np.exp, 1.0, 0, 1e-15),
    "start at the root": (lambda x: x * x - 4, lambda x: 2 * x, 2.0, 2, 0),
    "start at a root at zero": (np.sin, np.cos, 0.0, 0, 0),
    "start at a double root": (lambda x: x * x, lambda x: 2 * x, 0.0, 0, 0),
    "line": (lambda x: 3 * x - 1, lambda x: 3, 50.0, 1 / 3, 0),
}


@with_and_without_derivative
@pytest.mark.parametrize(("f", "fprime", "x0", "root", "error"), SOLVABLE.values(), ids=SOLVABLE)
def test_finds_the_root(newton, given, f, fprime, x0, root, error):
    result = newton(f, x0, fprime if given else None)
    assert result.status == Status.CONVERGED
    assert result.root == pytest.approx(root, rel=1e-15, abs=error)


# f, its derivative, the start, the bounds, the status
HOPELESS = {
    "no real root": (
        lambda x: x**4 - 2 * x**2 + 3,
        lambda x: 4 * x**3 - 4 * x,
        0.0005,
        None,
        Status.NO_ROOT,
    ),
    "parabola": (lambda x: x**2 + 4, lambda x: 2 * x, 2.0, None, Status.NO_ROOT),
    "parabola from the left": (lambda x: x**2 + 4, lambda x: 2 * x, -2.0, None, Status.NO_ROOT),
    "near miss": (lambda x: (x - 1) ** 2 + 1e-29, lambda x: 2 * (x - 1), 3.0, None, Status.NO_ROOT),
    "near miss at zero": (lambda x: x * x + 1e-300, lambda x: 2 * x, 3.0, None, Status.NO_ROOT),
    "near miss at a corner": (
        lambda x: abs(x - 1) + 1e-13,
        lambda x: step(x - 1),
        3.0,
        None,
        Status.NO_ROOT,
    ),
    "underflow": (lambda x: np.exp(-x), lambda x: -np.exp(-x), 0.0, None, Status.UNDERFLOW),
    "start in underflow": (
        lambda x: np.exp(-x),
        lambda x: -np.exp(-x),
        900.0,
        None,
        Status.UNDERFLOW,
    ),
    "underflow up to a bound": (
        lambda x: np.exp(-x),
        lambda x: -np.exp(-x),
        0.0,
        (0, 746),
        Status.UNDERFLOW,
    ),
    "tail lost in rounding": (
        lambda x: 1 - np.tanh(x),
        lambda x: -(np.cosh(x) ** -2),
        0.0,
        None,
        Status.UNDERFLOW,
    ),
    "frozen derivative into a tail": (
        lambda x: np.exp(-x * x),
        lambda x: -0.1,
        0.05,
        None,
        Status.UNDERFLOW,
    ),
    "tail that flickers": (
        lambda x: x * np.sin(1 / x) - 1,
        lambda x: np.sin(1 / x) - np.cos(1 / x) / x,
        1.0,
        (0.5, None),
        Status.UNDERFLOW,
    ),
    "outside the bounds": (lambda x: x + 7, lambda x: 1, 5.0, (2, 9), Status.NO_ROOT_IN_BOUNDS),
    "pole": (lambda x: 1 / (x - 1), lambda x: -1 / (x - 1) ** 2, 2.0, (0, 3), Status.POLE),
    "pole with the derivative negated": (
        lambda x: 1 / (x * x - 2),
        lambda x: 2 * x / (x * x - 2) ** 2,
        2.0,
        (0, 3),
        Status.POLE,
    ),
    "pole at zero": (lambda x: x + 1e-9 / x, lambda x: 1 - 1e-9 / x / x, 2.0, None, Status.POLE),
    "jump": (lambda x: step(x - 0.3), lambda x: 0, 0.0, (0, 1), Status.JUMP),
    "small jump": (lambda x: x - 1 + 1e-10 * step(x - 1), lambda x: 1, 3.0, None, Status.JUMP),
    "stairs": (lambda x: np.floor(x) - 2.5, lambda x: 1, 9.0, None, Status.JUMP),
    "isolated low point": (
        lambda x: np.where(x == 0, 1.0, 2 + x * x),
        lambda x: 1,
        0.0,
        None,
        Status.NO_ROOT,
    ),
    "NaN everywhere": (lambda x: x * np.nan, lambda x: 1, 1.0, None, Status.NON_FINITE),
    "NaN between the signs": (
        lambda x: step(x) * (1 + np.sqrt(x * x - 1)),
        lambda x: 1,
        3.0,
        None,
        Status.NON_FINITE,
    ),
}
CAUSES = {
    Status.NO_ROOT: "no real root",
    Status.NO_ROOT_IN_BOUNDS: "No root in the bounds",
    Status.UNDERFLOW: "underflow",
    Status.POLE: "pole",
    Status.JUMP: "jump",
    Status.NON_FINITE: "NaN",
}


@with_and_without_derivative
@pytest.mark.parametrize(("f", "fprime", "x0", "bounds", "status"), HOPELESS.values(), ids=HOPELESS)
def test_fails_with_the_cause(newton, given, f, fprime, x0, bounds, status):
    with pytest.raises(rm.ConvergenceError, match=CAUSES[status]) as failure:
        newton(f, x0, fprime if given else None, bounds=bounds)
    assert failure.value.result.status == status
    assert math.isnan(failure.value.result.root)


def test_a_failure_says_where(newton):
    assert newton(lambda x: 1 / (x * x - 2), 2.0, bounds=(0, 3), throw=False).last == pytest.approx(
        2**0.5
    )
    assert newton(lambda x: (x - 3) ** 2 + 1, 9.0, throw=False).last == pytest.approx(3, abs=0.3)


def test_noise_is_a_root_where_f_is_small_and_a_pole_where_it_is_large(newton):
    for r in np.random.default_rng(0).uniform(0.01, 100, 20):

        def expanded_cube(x, r=r):
            return np.float64(x * x * x - 3 * r * x * x + 3 * r * r * x - r * r * r)

        options = {"x0": 0.37 * r, "bounds": (0, 5 * r), "throw": False}
        assert newton(expanded_cube, **options).root == pytest.approx(r, rel=3e-5)
        assert newton(lambda x: 1 / expanded_cube(x), **options).status == Status.POLE


def test_a_change_of_sign_between_neighbouring_floats_is_a_root_if_f_is_zero_there(newton):
    assert newton(lambda x: np.tanh(1e30 * (x - 0.3)), 1.0).root == 0.3


def test_zeros_between_growth_on_both_sides_are_roots(newton):
    def f(x):
        return x * np.exp(-1 / np.square(x))

    for fprime in (None, lambda x: np.exp(-1 / np.square(x)) * (1 + 2 / np.square(x))):
        with np.errstate(divide="ignore"):
            assert f(newton(f, 1.0, fprime).root) == 0


def test_running_out_of_iterations_keeps_the_iterate(newton):
    with pytest.raises(rm.ConvergenceError, match="max_iter") as failure:
        newton(cubic, 40.0, cubic_slope, max_iter=3)
    x = 40.0
    for _ in range(3):
        x -= cubic(x) / cubic_slope(x)
    result = failure.value.result
    assert (result.status, result.iterations) == (Status.MAX_ITERATIONS, 3)
    assert result.last == pytest.approx(x, rel=1e-15)


def test_max_iter_also_limits_recovery(newton):
    result = newton(lambda x: x * x + 4, 2.0, max_iter=20, throw=False)
    assert (result.status, result.iterations) == (Status.MAX_ITERATIONS, 20)


@pytest.mark.parametrize("factor", [-1, 0, 1e-9, 0.4, 0.97, 3, 1e20, math.inf, math.nan])
def test_survives_a_wrong_derivative(newton, factor):
    result = newton(cubic, 1.0, lambda x: factor * cubic_slope(x))
    assert result.root == pytest.approx(CUBE_ROOT, rel=1e-15)
    assert result.iterations < 30


@with_and_without_derivative
@pytest.mark.parametrize("order", [2, 3, 4, 9])
def test_multiple_roots_are_quick(newton, given, order):
    fprime = (lambda x: order * (x - 0.7) ** (order - 1)) if given else None
    result = newton(lambda x: (x - 0.7) ** order, 3.0, fprime)
    assert result.root == pytest.approx(0.7, rel=1e-15)
    assert result.iterations < 30  # textbook steps would take 50 to 300


def test_stays_inside_a_change_of_sign(newton):
    x, y = newton(
        lambda x: x * np.exp(-x * x), 0.6, lambda x: (1 - 2 * x * x) * np.exp(-x * x), trace=True
    ).trace
    for k in range(2, len(y)):
        assert x[:k][y[:k] < 0].max() < x[k] < x[:k][y[:k] > 0].min()


@with_and_without_derivative
def test_a_bound_is_left_alone_while_the_inside_gives_a_lead(newton, given):
    result = newton(
        lambda x: np.log(x) + 200,
        0.5,
        (lambda x: 1 / x) if given else None,
        bounds=(0, 1),
        trace=True,
    )
    assert result.root == pytest.approx(math.exp(-200), rel=1e-13)
    assert ((result.trace.x > 0) & (result.trace.x < 1)).all()


@pytest.mark.parametrize(
    ("f", "bounds", "root"),
    [
        (lambda x: x - 2, (2, 9), 2),
        (np.sqrt, (0, 9), 0),
        (np.square, (0, 9), 0),
        (np.sin, (2.5, math.pi), math.pi),
    ],
)
def test_a_root_at_a_bound(newton, f, bounds, root):
    assert newton(f, 3.0, bounds=bounds).root == pytest.approx(root, rel=1e-15, abs=1e-160)


def cash_flows(rate):
    growth = np.float64(1) + rate
    return -180 - 996 / growth ** (169 / 365) + 323 / growth ** (260 / 365)


@pytest.mark.parametrize(
    ("f", "x0", "bounds", "root"),
    [
        (cash_flows, 0.1, (-1, None), RATE),
        (cash_flows, 0.1, (-1, 5), RATE),
        (cash_flows, 0.1, None, RATE),
        (lambda x: cash_flows(-x), -0.1, (None, 1), -RATE),
        (lambda x: 1e-9 / np.square(x - 3) - 1 / np.abs(x - 3) - 1e-9, 7.0, (3, None), 3 + 1e-9),
    ],
)
def test_a_root_beside_an_edge_where_f_is_not_finite(newton, f, x0, bounds, root):
    assert newton(f, x0, bounds=bounds).root == pytest.approx(root, rel=1e-14)


def test_tolerances_end_the_run_sooner(newton):
    full = newton(cubic, 4.0, cubic_slope).iterations
    for options in ({"atol": 1e-3}, {"rtol": 1e-3}, {"ftol": 1e-2}):
        result = newton(cubic, 4.0, cubic_slope, **options)
        assert result.iterations < full
        assert result.root == pytest.approx(CUBE_ROOT, abs=1e-3)
    assert newton(cubic, 4.0, rtol=0).root == pytest.approx(CUBE_ROOT, rel=3e-16)


def test_a_loose_tolerance_makes_no_root_of_a_pole_or_a_jump(newton):
    for f in (lambda x: 1 / (x - 0.3), lambda x: step(x - 0.3), lambda x: x * x + 1e-4):
        assert not newton(f, 1.0, bounds=(-2, 2), atol=0.05, throw=False).converged


def test_ftol_accepts_a_near_miss(newton):
    assert abs(newton(lambda x: x * x + 1e-12, 1.0, ftol=1e-11).root) < 3e-6


def test_value_and_derivative_together(newton):
    apart = newton(cubic, 0.0, cubic_slope)
    for pair in (tuple, list, np.array):
        together = newton(lambda x, pair=pair: pair([cubic(x), cubic_slope(x)]), 0.0, True)
        assert (together.root, together.iterations) == (apart.root, apart.iterations)
