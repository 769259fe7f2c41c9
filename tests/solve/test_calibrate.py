"""calibrate, on models whose right answers are known."""

import json
import pickle
import warnings
from functools import partial

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import rmcore as rm
from solve_simulators import decay

TRUTH, START = np.array([500, 0.3]), [300, 0.2]
OBSERVED = decay(TRUTH, np.random.default_rng(0))
DESIGN = np.array([[1, 0], [0, 1], [1, 1], [1, -2], [3, 1]], float)
SD = np.array([1, 2, 0.5, 1, 3])
DATA = DESIGN @ [3, 2] + SD * [0.5, -1, 0.3, 0.8, -0.4]
COVARIANCE = np.linalg.inv(DESIGN.T / SD**2 @ DESIGN)
BEST = COVARIANCE @ DESIGN.T @ (DATA / SD**2)
ERRORS = np.sqrt(np.diag(COVARIANCE))


def linear(x, rng):
    mean = x @ DESIGN.T
    return mean + SD * rng.standard_normal(mean.shape)


def fit(simulate=linear, x0=(1, 1), observed=DATA, **options):
    return rm.calibrate(simulate, x0, observed, **{"rng": 0} | options)


def assert_best(result):
    assert result.converged
    np.testing.assert_allclose((result.x - BEST) / ERRORS, 0, atol=0.5)
    np.testing.assert_allclose(result.stderr, ERRORS, rtol=0.25)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_linear_model_gives_generalised_least_squares(vectorized):
    result = fit(vectorized=vectorized)
    assert_best(result)
    np.testing.assert_allclose(result.simulation_error / result.stderr, 0.1, atol=0.06)
    np.testing.assert_allclose(np.sqrt(np.diag(result.covariance)), result.stderr)
    np.testing.assert_allclose((result.slope - DESIGN) / SD[:, None], 0, atol=0.6)
    np.testing.assert_allclose((result.fitted - DESIGN @ result.x) / SD, 0, atol=0.4)
    np.testing.assert_allclose(result.residuals, (DATA - result.fitted) / SD, rtol=0.4, atol=0.1)
    assert 0.2 < result.p_value < 0.9
    assert result.function_calls < 2000


def test_a_numba_model_gives_the_same_bits():
    def simulate(x, rng):
        return np.array([rng.normal(x[0]), rng.normal(x[1]), rng.normal(x[0] + x[1])])

    first, second = (fit(g, observed=[3, 2, 4]) for g in (simulate, numba.njit(simulate)))
    assert first.to_dict() == second.to_dict()


@pytest.mark.parametrize("wrap", [lambda g: g, numba.njit])
def test_one_unknown_may_be_a_number(wrap):
    result = fit(wrap(lambda x, rng: (rng.normal(x), rng.normal(2 * x))), 1.0, [3, 6])
    assert type(result.x) is float
    assert result.x == pytest.approx(3, abs=0.2)
    assert result.stderr == pytest.approx(5**-0.5, rel=0.25)
    assert result.slope.shape == (2,)


def test_as_many_statistics_as_unknowns_leave_no_test_but_still_the_datas_error():
    result = fit(lambda x, rng: rng.normal(x), 1.0, 3.0)
    assert np.isnan(result.p_value)
    assert result.stderr == pytest.approx(1, rel=0.25)
    assert result.to_dict()["p_value"] is None


@pytest.mark.parametrize(
    "change",
    [
        lambda y: np.append(y, 7),
        lambda y: np.append(y, 1 - y.sum()),
        lambda y: y[::-1],
        lambda y: y * [1e-9, 1, 1e9, -1, 1e3],
    ],
    ids=["a constant", "a sum", "reordered", "rescaled"],
)
def test_what_adds_no_information_changes_nothing(change):
    assert_best(fit(lambda x, rng: change(linear(x, rng)), observed=change(DATA)))


@pytest.mark.parametrize(
    ("point", "words"),
    [
        (lambda x: [x["a"], x["b"]], "no statistic depends on c"),
        (lambda x: [x["a"], x["b"] + x["c"]], r"no statistic changes on moving b by .* and c by"),
    ],
)
def test_what_no_statistic_responds_to_is_named(point, words):
    with pytest.raises(rm.ConvergenceError, match=words) as caught:
        fit(lambda x, rng: linear(np.array(point(x)), rng), {"a": 1, "b": 1, "c": 1})
    assert caught.value.result.status is rm.Status.UNIDENTIFIED


def test_a_model_that_cannot_match_keeps_its_estimate_and_names_the_worst():
    observed = {f"week {i}": count + 120 * (i == 6) for i, count in enumerate(OBSERVED)}
    with pytest.warns(RuntimeWarning, match=r"does not match.*errors: week 6 \(\+") as warned:
        result = fit(decay, START, observed, bounds=(0, None), max_evals=600)
    assert warned[0].filename == __file__
    assert result.p_value < 1e-4
    np.testing.assert_allclose(result.x, TRUTH, rtol=0.3)


def test_a_best_fit_on_a_bound_is_said_to_be_there():
    result = fit(bounds=([None, 2.3], None), x0=[1, 5])
    assert result.interval[0][1] == 2.3 < result.interval[1][1]
    assert "x[1] on its lower bound" in result.message


@pytest.mark.parametrize("form", [np.asarray, np.diag])
def test_data_from_four_runs_halve_the_errors(form):
    result = fit(observed=DESIGN @ [3, 2], observed_cov=form(SD**2 / 4))
    np.testing.assert_allclose(result.stderr, ERRORS / 2, rtol=0.25)


@pytest.mark.parametrize("runs", [1, 4])
def test_intervals_cover_and_the_test_keeps_its_level(runs):
    covered, rejected = [], []
    for seed in range(100):
        rng = np.random.default_rng([1, seed])
        observed = np.mean([decay(TRUTH, rng) for _ in range(runs)], axis=0)
        cov = TRUTH[0] * np.exp(-TRUTH[1] * np.arange(8)) / runs if runs > 1 else None
        with warnings.catch_warnings(action="ignore"):  # one true model in a thousand is warned of
            result = fit(
                decay, START, observed, observed_cov=cov, bounds=(0, None), max_evals=200, rng=seed
            )
        covered.append((result.interval[0] <= TRUTH) & (result.interval[1] >= TRUTH))
        rejected.append(result.p_value < 0.05)
    assert np.mean(covered) > 0.9
    assert np.mean(rejected) < 0.12


def test_without_noise_it_is_weighted_least_squares():
    def curve(t, size, rate):
        return size * np.exp(-rate * t)

    t = np.arange(8)
    best, covariance = optimize.curve_fit(curve, t, OBSERVED, START, OBSERVED**0.5, True)
    result = fit(lambda x: curve(t, *x), START, OBSERVED, observed_cov=OBSERVED)
    np.testing.assert_allclose(result.x, best, rtol=1e-6)
    np.testing.assert_allclose(result.covariance, covariance, rtol=1e-3)
    with pytest.raises(rm.ConvergenceError, match="Give observed_cov"):
        fit(lambda x: curve(t, *x), START, OBSERVED)


NAMES = list("edcba")


@pytest.mark.parametrize(
    "cov",
    [
        SD**2,
        np.diag(SD**2),
        dict(reversed(list(zip(NAMES, SD**2, strict=True)))),
        pd.DataFrame(np.diag(SD**2), NAMES, NAMES).iloc[::-1, [1, 0, 3, 2, 4]],
    ],
)
def test_named_statistics_and_their_covariance(cov):
    def simulate(x, rng):
        return dict(zip(NAMES, linear(np.array([x["z"], x["y"]]), rng), strict=True))

    result = fit(simulate, {"z": 1, "y": 1}, pd.Series(DATA, NAMES), observed_cov=cov)
    np.testing.assert_allclose((list(result.x.values()) - BEST) / ERRORS, 0, atol=0.5)
    np.testing.assert_allclose(list(result.stderr.values()), ERRORS, rtol=0.25)
    assert list(result.fitted.index) == list(result.residuals.index) == NAMES
    assert json.loads(json.dumps(result.to_dict()))["x_z"] == result.x["z"]
    heading, first, second = repr(pickle.loads(pickle.dumps(result))).splitlines()[1:4]
    assert heading.split()[1:] == ["estimate", "stderr", "95%", "interval"]
    assert (first.split()[0], second.split()[0]) == ("z", "y")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"observed": [1, np.nan, 3]}, r"observed\[1\] is nan"),
        ({"observed": {"a": 1, "b": np.nan}}, r"observed\['b'\] must be finite"),
        ({"observed": [1]}, "fewer statistics"),
        ({"observed": np.ones(501)}, "limit is 500"),
        ({"observed": np.ones((3, 2))}, "vector of statistics"),
        ({"x0": np.ones(51)}, "limit is 50"),
        ({"observed_cov": np.ones(4)}, "5 variances"),
        ({"observed_cov": np.ones(25)}, "5 variances"),
        ({"observed_cov": [1, 1, -1, 1, 1]}, "negative variance"),
        ({"observed_cov": np.triu(np.ones((5, 5)))}, "not symmetric"),
        ({"observed_cov": 2 - np.eye(5)}, "negative variance"),
    ],
)
def test_bad_data_are_refused_before_any_run(options, words):
    with pytest.raises(ValueError, match=words):
        fit(lambda x: pytest.fail("simulated"), **options)


def test_the_wrong_number_of_statistics_is_explained():
    with pytest.raises(ValueError, match="observed has 5 statistics"):
        fit(lambda x: [1, 2, 3])


def test_a_failed_run_is_omitted_or_leaves_a_solver():
    def simulate(x, rng):
        return linear(x, rng) * [1, 1, np.nan if rng.random() < 0.05 else 1, 1, 1]

    with pytest.raises(rm.ConvergenceError, match="simulate gave NaN") as caught:
        fit(simulate)
    result = caught.value.solver.run(simulate, nan_policy="omit")
    assert_best(result)
    assert result.failures > 0


def test_a_checkpoint_is_for_these_data_alone(tmp_path):
    saved = partial(fit, checkpoint=tmp_path / "fit.json")
    assert saved().to_dict() == saved().to_dict() == fit().to_dict()
    assert rm.Solver.load(tmp_path / "fit.json").result().to_dict() == fit().to_dict()
    with pytest.raises(ValueError, match="observed is"):
        saved(observed=DATA + 1)
    with pytest.raises(ValueError, match="observed_cov differs"):
        saved(observed_cov=SD**2)


def test_an_unknown_that_strays_onto_a_plateau_is_brought_back():
    z = np.linspace(-2, 2, 9)

    def skewed(x, rng):
        return rng.normal(x[0] + x[1] * z * (1 + 0.8 * np.tanh(x[2] * z / 2)), 0.02)

    truth, options = [3, 1, 2], {"bounds": (0, 30), "max_evals": 600, "throw": False}
    observed = skewed(truth, np.random.default_rng(1))
    results = [fit(skewed, [8, 5, 25], observed, rng=seed, **options) for seed in range(20)]
    assert sum(np.allclose(result.x, truth, rtol=0.2) for result in results) >= 18
