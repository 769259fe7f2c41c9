import pickle

import numpy as np
import pytest

from rmcore.schedules import Constant, Harmonic, Power
from rmcore.targets import Polynomial, Samples, Tanh


def test_schedules_give_their_formulas():
    assert Harmonic(2, 3)(5) == 0.25
    assert Power(3, 0.5, 1)([3, 8]).tolist() == [1.5, 1]
    assert Constant(0.1)(np.arange(1, 3)).tolist() == [0.1, 0.1]
    assert pickle.loads(pickle.dumps(Power(2)))(8) == pytest.approx(0.5)


def test_schedules_know_the_conditions():
    meeting = [Harmonic(), Power(), Power(exponent=1)]
    failing = [Constant(0.1), Power(exponent=0.5), Power(exponent=1.1)]
    assert [s.meets_conditions for s in meeting + failing] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Harmonic(gain=-1), "gain"),
        (lambda: Harmonic(offset=-1), "offset"),
        (lambda: Harmonic()(0), "from 1"),
        (lambda: Power(exponent=np.nan), "exponent"),
        (lambda: Constant(0), "step"),
        (lambda: Harmonic(1e308, -0.5), "overflows"),
        (lambda: Polynomial([]), "empty"),
        (lambda: Polynomial([1, np.inf]), r"coefficients\[1\]"),
        (lambda: Polynomial([[1, 2], [1, 2, 3]]), "broadcast"),
        (lambda: Polynomial(np.poly1d([1, 0, -2])), "lowest power"),
        (lambda: Polynomial(np.polynomial.Chebyshev([1, 2])), "NumPy series"),
        (lambda: Polynomial([1], noise=-1), "noise"),
        (lambda: Tanh(scale=0), "scale"),
        (lambda: Samples([]), "one or more"),
        (lambda: Samples(["1"]), "real numbers"),
    ],
)
def test_bad_parameters_are_named(make, words):
    with pytest.raises((ValueError, TypeError), match=words):
        make()


def test_polynomial_with_a_coefficient_for_each_problem():
    target = Polynomial([[-5, -7], 0, 0, 1])
    assert target([[1], [2]]).tolist() == [[-4, -6], [3, 1]]
    assert Polynomial([-5, 0, 0, 1])(2) == 3
    assert Polynomial([4])(2) == 4


def test_tanh_is_within_a_few_ulp(on_each_instruction_set):
    sizes = np.concatenate([np.geomspace(1e-300, 1e300, 5001), np.linspace(0, 20, 50_001)])
    x = np.concatenate([sizes, -sizes, [np.inf, -np.inf]])
    first, *others = on_each_instruction_set(lambda: Tanh()(x))
    np.testing.assert_array_max_ulp(first, np.tanh(x), 4)
    assert all(np.array_equal(first, other) for other in others)
    assert np.isnan(Tanh()(np.nan))
    assert Tanh(root=1, scale=2)(3) == pytest.approx(np.tanh(1))


def test_a_noisy_target_called_from_python():
    values = Polynomial([3], noise=2)(np.zeros(40_000), rng=0)
    assert (values.mean(), values.std()) == pytest.approx((3, 2), abs=0.04)
