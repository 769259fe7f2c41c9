"""Random equations against exact arithmetic, and the set of hard ones."""

from fractions import Fraction
from itertools import pairwise

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

import rmcore as rm
from newton_equations import EQUATIONS
from newton_support import PATHS
from rmcore.targets import Polynomial

EPSILON = Fraction(1, 2**52)
signs = st.sampled_from([-1.0, 1.0])


def magnitudes(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


def signed(low, high):
    return st.builds(float.__mul__, signs, magnitudes(low, high))


@settings(max_examples=300)
@given(st.lists(signed(-3, 3) | st.just(0.0), min_size=1, max_size=7), signed(-3, 3), signed(-6, 6))
def test_a_polynomials_root_is_exact_to_its_rounding(lower, leading, x0):
    coefficients = [*lower, leading]
    result = rm.newton(Polynomial(coefficients), x0, throw=False)
    assert result.converged or len(lower) % 2 == 0  # an odd degree always has a root
    if result.converged:
        terms = [Fraction(c) * Fraction(result.root) ** k for k, c in enumerate(coefficients)]
        rounding = 8 * len(terms) * EPSILON * sum(map(abs, terms))
        assert abs(sum(terms)) <= rounding + Fraction(1e-320)


@settings(max_examples=200)
@given(signed(-30, 30), st.integers(1, 6), signed(-2, 3), signed(-50, 50), st.booleans())
def test_a_root_of_any_order_and_scale(root, order, offset, gain, derivative):
    def f(x):
        return gain * ((x - root) / root) ** order

    def fprime(x):
        return gain * order * ((x - root) / root) ** (order - 1) / root

    result = rm.newton(f, root * (1 + offset), fprime if derivative else None)
    assert result.root == pytest.approx(root, rel=4e-15, abs=0)


SHAPES = ["atan", "tanh", "expm1", "sinh", "asinh"]


@settings(max_examples=200)
@given(
    st.sampled_from(SHAPES),
    st.floats(-0.95, 0.95),
    signed(-3, 3),
    magnitudes(-6, 2),
    signed(-2, 3),
    st.booleans(),
)
def test_a_change_of_sign_in_the_bounds_gives_a_root(name, level, centre, width, offset, bounded):
    shape = getattr(np, name.replace("a", "arc", 1) if name.startswith("a") else name)
    x0 = centre + width * offset
    bounds = (min(x0, centre - 4 * width), max(x0, centre + 4 * width)) if bounded else None
    result = rm.newton(lambda x: shape((x - centre) / width) - level, x0, bounds=bounds, trace=True)
    if bounded:
        assert ((bounds[0] <= result.trace.x) & (result.trace.x <= bounds[1])).all()
    with mpmath.workdps(50):
        reach = 1e-13 * (abs(centre) + width)
        ends = [mpmath.mpf(result.root) + side * reach for side in (-1, 1)]
        below, above = (getattr(mpmath, name)((x - centre) / width) - level for x in ends)
        assert below < 0 < above


TRAPS = [
    lambda u, size: u * u + size * size,
    lambda u, size: abs(u) + size,
    lambda u, size: np.hypot(u, size),
    lambda u, size: u + np.copysign(size, u),
    lambda u, size: u + size * size / np.float64(u),
    lambda u, size: size * np.exp(-u * u),
    lambda u, size: size * (1 - np.tanh(u)),
]


@settings(max_examples=300)
@given(
    st.sampled_from(TRAPS),
    magnitudes(-8, 0),
    signed(-3, 3),
    magnitudes(-2, 1),
    signed(-2, 2),
    st.none() | signed(-3, 3),
)
def test_no_root_is_found_where_there_is_none(trap, size, centre, width, offset, slope):
    scale = width * abs(centre)
    fprime = None if slope is None else lambda x: slope / scale
    result = rm.newton(
        lambda x: trap((x - centre) / scale, size), centre + scale * offset, fprime, throw=False
    )
    assert not result.converged


@settings(max_examples=40)
@given(st.lists(signed(-1, 1), min_size=3, max_size=5), signed(-2, 2))
def test_the_paths_agree(coefficients, x0):
    f = Polynomial(coefficients)
    results = [newton(lambda x: f(x), x0, throw=False, trace=True) for newton in PATHS.values()]
    for one, other in pairwise(results):
        assert one.status == other.status
        np.testing.assert_array_equal(one.trace.x, other.trace.x)


@pytest.mark.parametrize("equation", EQUATIONS, ids=lambda equation: equation.formula)
def test_a_hard_equation(equation):
    runs = [(equation.good, None), (equation.bad, None)]
    if equation.bracket:
        runs += [(sum(equation.bracket) / 2, equation.bracket)]
    for x0, bounds in runs:
        for fprime in (equation.fprime, None):
            result = rm.newton(equation.f, x0, fprime, bounds=bounds, throw=False)
            assert result.converged == equation.has_root
            assert equation.is_root(result.root) == equation.has_root


def test_fewer_evaluations_than_brent():
    counts = []
    for e in EQUATIONS:
        if e.bracket and e.has_root:
            with np.errstate(all="ignore"):
                brent = brentq(e.f, *e.bracket, maxiter=2000, full_output=True)[1]
            blind = rm.newton(e.f, sum(e.bracket) / 2, bounds=e.bracket)
            informed = rm.newton(e.f, e.good, e.fprime, bounds=e.bracket)
            counts.append([brent.function_calls, blind.function_calls, informed.function_calls])
    for brent, blind, informed in (np.sum(counts, axis=0), np.median(counts, axis=0)):
        assert blind <= brent
        assert informed < 0.75 * brent
