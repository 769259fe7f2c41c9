"""Functions that are not functions of one x alone: noisy ones, and coupled arrays."""

import numba
import numpy as np
import pytest

import rmcore as rm
from rmcore import Status

STARTS = np.linspace(-20, 20, 200)
CONTINUOUS = {
    "normal": lambda x, rng: x - 3 + rng.normal(size=np.shape(x)),
    "no root": lambda x, rng: x * x + 5 + rng.normal(size=np.shape(x)),
    "faint": lambda x, rng: x - 3 + 1e-6 * rng.normal(size=np.shape(x)),
    "heavy tails": lambda x, rng: x - 3 + rng.standard_cauchy(size=np.shape(x)),
    "multiplied": lambda x, rng: x * rng.lognormal(size=np.shape(x)) - 3,
}
COUNTED = {
    "yes or no": lambda x, rng: (rng.logistic(3) < x) - 0.5,
    "share": lambda x, rng: np.mean(rng.logistic(3, 1, 100) < x) - 0.8,
    "count": lambda x, rng: rng.poisson(min(abs(x), 1e15)) - 10,
}


@pytest.mark.parametrize("f", CONTINUOUS.values(), ids=CONTINUOUS)
@pytest.mark.parametrize("fprime", [None, lambda x, _: 1.0], ids=["secant", "newton"])
def test_noise_gives_no_root(f, fprime):
    rng = np.random.default_rng(0)
    with pytest.raises(rm.ConvergenceError, match="noisy f, use solve"):
        rm.newton(f, 0.0, fprime, args=(rng,))
    alone = [rm.newton(f, x0, fprime, args=(rng,), throw=False).status for x0 in STARTS]
    whole = rm.newton(f, STARTS, fprime, args=(rng,), throw=False)
    blocks = rm.newton(lambda x, _: f(x, rng), STARTS, fprime, params=(STARTS,), throw=False)
    for statuses in (alone, whole.status, blocks.status):
        assert Status.CONVERGED not in statuses
        assert np.mean(np.equal(statuses, Status.NOT_REPEATABLE)) > 0.98
    assert "noisy f, use solve" in whole.message


def test_a_noisy_compiled_function_gives_no_root():
    f = numba.njit(lambda x, rng: x - 3 + rng.normal())
    result = rm.newton(f, STARTS, args=(np.random.default_rng(0),), throw=False)
    assert (result.status == Status.NOT_REPEATABLE).all()


@pytest.mark.parametrize("f", COUNTED.values(), ids=COUNTED)
def test_counts_that_repeat_by_luck_seldom_pass(f):
    rng = np.random.default_rng(0)
    passed = [rm.newton(f, x0, args=(rng,), throw=False).converged for x0 in STARTS]
    assert np.mean(passed) <= 0.02


def test_one_lucky_value_does_not_meet_ftol():
    rng = np.random.default_rng(0)
    result = rm.newton(CONTINUOUS["normal"], STARTS, args=(rng,), ftol=1e-3, throw=False)
    assert not result.converged.any()


@pytest.mark.parametrize(
    ("noise", "options", "error"),
    [
        (1e-15, {}, 1e-14),
        (1e-11, {}, 1e-10),
        (1e-6, {"atol": 1e-3}, 1e-3),
        (1e-6, {"ftol": 1e-4}, 1e-4 + 5e-6),
    ],
)
def test_slight_noise_is_borne(noise, options, error):
    rng = np.random.default_rng(0)

    def f(x, *_):
        return np.arctan(x - 3) + noise * rng.normal(size=np.shape(x))

    alone = [rm.newton(f, x0, **options).root for x0 in STARTS]
    many = [rm.newton(f, STARTS, params=params, **options).root for params in ((), (STARTS,))]
    np.testing.assert_allclose([alone, *many], 3, atol=error, rtol=0)


def test_only_the_noisy_problems_fail():
    rng, noise = np.random.default_rng(0), np.array([0.0, 1.0, 0.0])
    for given in ("params", "args"):
        result = rm.newton(
            lambda x, s: x - 3 + s * rng.normal(size=x.shape),
            np.ones(3),
            throw=False,
            **{given: (noise,)},
        )
        np.testing.assert_allclose(result.root, [3, np.nan, 3], rtol=1e-15)


def test_the_values_of_a_markov_chain_are_refused():
    moves = np.array([[0.5, 0.5], [0.2, 0.8]])
    with pytest.raises(rm.ConvergenceError, match="coupled") as failure:
        rm.newton(lambda v: v - ([1, 0] + 0.9 * moves @ v), np.zeros(2), trace=True)
    assert np.isnan(failure.value.result.root).all()


@pytest.mark.parametrize("discount", [0.9, 0.5, 1e-2, 1e-5])
@pytest.mark.parametrize("form", ["secant", "newton", "blocks"])
def test_coupled_elements_give_the_root_or_say_so(discount, form):
    rng = np.random.default_rng(0)
    for size in [2, 3, 8] * 20 + [300]:
        moves = rng.dirichlet(np.ones(size), size)
        reward = rng.normal(size=size)
        if form == "blocks":
            moves[:] = 1 / size
            f, options = lambda v, r: v - r - discount * v.mean(), {"params": (reward,)}
        else:
            f, options = lambda v, r, p: v - r - discount * p @ v, {"args": (reward, moves)}
        fprime = (lambda v, r, p: 1 - discount * np.diag(p)) if form == "newton" else None
        result = rm.newton(f, np.zeros(size), fprime, throw=False, **options)
        if result.converged.any():
            root = np.linalg.solve(np.eye(size) - discount * moves, reward)
            np.testing.assert_allclose(result.root, root, atol=1e-8)
        else:
            assert "coupled" in result.message


def test_a_shape_error_with_params_explains_the_blocks():
    moves = np.full((3, 3), 0.3)
    with pytest.raises(ValueError, match="must not be coupled"):
        rm.newton(lambda v, r: v - r - moves @ v, 0.0, params=([1.0, 5.0, -2.0],))


def test_rounding_that_depends_on_the_others_is_no_coupling():
    a = np.linspace(1, 50, 300)

    def f(x, a):
        shift = np.tanh(x).mean()
        return (np.arctan(x - a) + shift) - shift

    for given in ("params", "args"):
        np.testing.assert_allclose(rm.newton(f, np.ones(300), **{given: (a,)}).root, a, rtol=1e-14)
