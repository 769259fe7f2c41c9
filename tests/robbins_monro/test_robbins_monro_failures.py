"""A run that found no root says so, and a healthy one is left alone."""

import math

import numpy as np
import pytest

import rmcore as rm
from rmcore import Status
from rmcore.schedules import Constant, Harmonic, Power
from rmcore.targets import Polynomial, Samples, Tanh


@pytest.fixture(params=["scalar", "array", "builtin"])
def run_line(request):
    """Run on slope * (x - 1 + noise) through one of the three drivers."""

    def run(slope, x0, noise=0, **options):
        def g(x, rng):
            return slope * (x - 1 + noise * rng.standard_normal(np.shape(x)))

        builtin = Polynomial([-slope, slope], noise=abs(slope) * noise)
        starts = x0 if request.param == "scalar" else np.full(19, x0)
        with np.errstate(all="ignore"):
            target = builtin if request.param == "builtin" else g
            return rm.robbins_monro(target, starts, rng=0, throw=False, **options)

    return run


@pytest.mark.parametrize(
    ("slope", "x0", "options", "status"),
    [
        (1e-5, 5, {"noise": 1}, Status.STALLED),
        (1e-5, 5, {"noise": 1, "max_iter": 100}, Status.STALLED),
        (1e-9, 5, {"max_iter": 10}, Status.STALLED),
        (1e-25, 5, {}, Status.STALLED),
        (1, 9, {"bounds": (2, 9), "schedule": Constant(0.05)}, Status.STALLED),
        (-1, 5, {"noise": 1, "bounds": (-9, 9)}, Status.STALLED),
        (-1, 5, {"noise": 1}, Status.DIVERGED),
        (2.1, 5, {"schedule": Constant(1)}, Status.DIVERGED),
        (3, 5, {"schedule": Constant(1), "max_iter": 40}, Status.DIVERGED),
        (2, 5, {"schedule": Constant(1)}, Status.DIVERGED),
        (2, 5, {"schedule": Constant(1), "max_iter": 65, "average": True}, Status.DIVERGED),
        (2.001, 5, {"schedule": Constant(1), "noise": 0.001}, Status.DIVERGED),
        (1e4, 1.5, {"noise": 0.01, "bounds": (0, 2)}, Status.DIVERGED),
        (1e4, 1.5, {"noise": 0.01, "bounds": (0, 50)}, Status.DIVERGED),
        (1010.5, 5, {}, Status.DIVERGED),
        (1e4, 5, {}, Status.DIVERGED),
        (0.5, 5, {"ftol": 1e-9}, Status.MAX_ITERATIONS),
    ],
)
def test_failures(run_line, slope, x0, options, status):
    result = run_line(slope, x0, **options)
    assert np.all(result.status == status)
    assert np.all(np.isnan(result.root))
    assert np.all(np.isfinite(result.last))
    assert not np.any(result.converged)
    if slope < 0:
        assert "may be decreasing" in result.message


@pytest.mark.parametrize(
    ("g", "schedule"),
    [
        (lambda x: x**3 - 5, Constant(0.24)),  # a cycle of two
        (lambda x: x**3 - 5, Constant(0.29)),  # of four
        (lambda x: x**3 - 5, Constant(0.3)),  # chaos, in two bands
        (lambda x: np.tanh(x - 2), Constant(3)),
        (lambda x: 1e5 * np.tanh(x - 2), Harmonic()),
    ],
)
@pytest.mark.parametrize("x0", [1.0, [1.0, 1.1]])
def test_swings_that_never_settle_are_no_root(g, schedule, x0):
    with pytest.raises(rm.ConvergenceError, match="kept swinging"):
        rm.robbins_monro(g, x0, schedule=schedule)


@pytest.mark.parametrize(
    ("schedule", "starts"), [(Harmonic(), (0, 2)), (Power(), (0, 2)), (Constant(0.01), (-2, 0))]
)
def test_a_target_that_gives_only_a_sign_may_alternate(schedule, starts):
    result = rm.robbins_monro(
        lambda x: np.sign(x - 1), np.linspace(*starts, 500), schedule=schedule
    )
    np.testing.assert_allclose(result.root, 1, atol=1.001 * schedule(1000))


@pytest.mark.parametrize("steps", [64, 100, 1000])
@pytest.mark.parametrize("step", [1, 1.5, 1.8])
def test_noise_that_long_steps_make_alternate_raises_no_alarm(step, steps):
    line = Polynomial([-1, 1], noise=1)
    result = rm.robbins_monro(line, np.ones(20_000), schedule=Constant(step), max_iter=steps, rng=0)
    assert result.root.var() == pytest.approx(step / (2 - step), rel=0.05)


def test_swings_that_die_out_are_no_failure(run_line):
    np.testing.assert_allclose(run_line(1.99, 5, schedule=Constant(1)).root, 1, atol=2e-4)


def test_a_wild_start_that_settles_is_no_failure(run_line):
    np.testing.assert_allclose(run_line(700.5, 5).root, 1)


@pytest.mark.parametrize("x0", [0, 1])
@pytest.mark.parametrize("steps", [1, 2, 4, 7, 20, 100, 1000])
def test_no_healthy_run_fails(x0, steps):
    result = rm.robbins_monro(
        Polynomial([-1, 1], noise=1), np.full(100_000, x0), max_iter=steps, rng=steps
    )
    assert result.root.var() == pytest.approx(1 / steps, rel=0.02)


@pytest.mark.parametrize("steps", [10, 50, 1000])
@pytest.mark.parametrize(
    "g",
    [
        lambda x, rng: x - 1 + rng.standard_t(3, x.shape),
        lambda x, rng: x - rng.standard_exponential(x.shape),
        lambda x, rng: (rng.normal(1, 1, x.shape) < x) - 0.5,
        lambda x, rng: (rng.normal(-0.28, 1, x.shape) < x) - 0.9,
    ],
    ids=["heavy tails", "skewed", "median", "quantile"],
)
def test_other_noise_raises_no_alarm(g, steps):
    result = rm.robbins_monro(g, np.ones(3000), schedule=Power(), max_iter=steps, rng=0)
    assert np.median(result.root) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(
    ("g", "x0", "schedule", "expected"),
    [
        (lambda x: math.tanh(x - 1), 3, Harmonic(), pytest.approx(1.0014, abs=5e-5)),
        (Tanh(1), 3, Harmonic(), pytest.approx(1.0014, abs=5e-5)),
        (lambda x: x**3 - 5, 1, Harmonic(offset=4), pytest.approx(5 ** (1 / 3), rel=1e-13)),
        (lambda x: x * x - 2, math.sqrt(2), Harmonic(0.1), pytest.approx(math.sqrt(2), rel=1e-15)),
        (lambda x: -math.sin(x), math.pi, Harmonic(), math.pi),
        (lambda x: x, 0, Harmonic(), 0),
        (Samples(np.arange(1001)), 0, Harmonic(), 500),
    ],
)
def test_completed_runs_return_their_estimate(g, x0, schedule, expected):
    result = rm.robbins_monro(g, x0, schedule=schedule)
    assert (result.status, result.converged) == (Status.COMPLETED, False)
    assert result.root == expected


@pytest.mark.parametrize("g", [lambda x: x**3 - 5, Polynomial([-5, 0, 0, 1])])
def test_one_failure_leaves_the_other_runs_right(g):
    starts = np.ones((5, 9))
    starts[1, 2] = 4
    with (
        np.errstate(over="ignore"),
        pytest.raises(rm.ConvergenceError, match=r"\[1, 2\]") as caught,
    ):
        rm.robbins_monro(g, starts, schedule=Harmonic(offset=4))
    expected = np.where(starts == 4, np.nan, 5 ** (1 / 3))
    np.testing.assert_allclose(caught.value.result.root, expected)


@pytest.mark.parametrize("x0", [8.0, np.array([8.0, 8.0])])
@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (lambda x: x * math.nan, rm.ConvergenceError),
        (lambda x: x * 1j, rm.ConvergenceError),
        (lambda x: 1 / 0, rm.ConvergenceError),
        (lambda x: np.ma.array(x, mask=True), rm.ConvergenceError),
        (lambda x: None, TypeError),
        (lambda x: "0.5", TypeError),
        (lambda x: np.timedelta64(1, "s"), TypeError),
        (lambda x: [1.0, 2.0, 3.0], ValueError),
        (lambda x: {}["key"], KeyError),
    ],
)
def test_a_bad_observation_is_reported_with_its_step_and_x(x0, bad, error):
    def g(x):
        return x if np.all(x > 2) else bad(x)

    with pytest.raises(error, match=r"step 3") as caught:
        rm.robbins_monro(g, x0, schedule=Constant(0.5))
    assert caught.match(r"x = \[?2\.")


def test_an_array_run_is_not_given_one_observation_for_all():
    with pytest.raises(ValueError, match=r"must return shape \(2,\)"):
        rm.robbins_monro(lambda x: x.sum(), [0, 1])
