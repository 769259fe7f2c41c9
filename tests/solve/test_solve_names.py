"""Unknowns and equations given by name, as dicts and pandas objects."""

import itertools
import json
import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest

import rmcore as rm

X0, TARGET = {"rate": 1.0, "delay": 2.0}, {"total": 10.0, "gap": 4.0}
KINDS = pytest.mark.parametrize("kind", [dict, pd.Series])


def model(x, rng):
    noise = 0.1 * rng.standard_normal((2, *np.shape(x["rate"])))
    return {"total": x["rate"] + x["delay"] + noise[0], "gap": x["rate"] - x["delay"] + noise[1]}


def backwards(mapping):
    return dict(reversed(mapping.items()))


def solved(g=model, x0=X0, **options):
    return rm.solve(g, x0, **{"target": TARGET, "max_evals": 600, "rng": 0} | options)


@KINDS
@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("vectorized", [False, True])
def test_g_and_the_result_get_the_kind_of_x0(kind, vectorized, pooled):
    def g(x, rng):
        assert type(x) is (pd.DataFrame if vectorized and kind is pd.Series else kind)
        assert list(x.keys()) == ["rate", "delay"]
        return type(x)(model(x, rng))

    with ThreadPoolExecutor(2) as threads:
        executor = threads if pooled else None
        result = solved(g, kind(X0), target=kind(TARGET), vectorized=vectorized, executor=executor)
    for values in (result.root, result.last, result.stderr, *result.interval):
        assert type(values) is kind
        assert list(values.keys()) == ["rate", "delay"]
    assert dict(result.root) == pytest.approx({"rate": 7, "delay": 3}, abs=0.03)


def test_no_order_of_keys_changes_the_answer():
    expected = solved(bounds={"rate": (0, None)})
    for first, second, third in itertools.product([dict, backwards], repeat=3):
        result = solved(
            lambda x, rng, order=third: order(model(x, rng)), first(X0), target=second(TARGET),
            bounds={"rate": (0, None)},
        )  # fmt: skip
        assert (result.root, result.interval) == (expected.root, expected.interval)


def test_a_series_is_matched_to_the_target_by_label_though_x0_has_no_names():
    def g(x, rng):
        return pd.Series(backwards(model(dict(zip(X0, x, strict=True)), rng)))

    np.testing.assert_allclose(solved(g, [1, 2], target=pd.Series(TARGET)).root, [7, 3], atol=0.03)


@pytest.mark.parametrize(
    ("convert", "vectorized"),
    [
        (lambda y: namedtuple("Output", y)(**y), False),
        (pl.DataFrame, True),
        (lambda y: pd.DataFrame(y).to_records(index=False), True),
        (lambda y: pd.DataFrame(y).sort_values("gap"), True),
    ],
)
def test_whatever_has_labels_is_matched_by_them(convert, vectorized):
    solve = partial(solved, x0=pd.Series(X0), vectorized=vectorized)
    assert solve(lambda x, rng: convert(backwards(model(x, rng)))).root.equals(solve().root)


def test_rows_told_in_another_order_are_refused():
    with pytest.raises(ValueError, match="different row labels"):
        rm.Solver(1.0).tell(pd.Series([1, 2, 3]), pd.Series([0, 1, 2])[::-1])


@pytest.mark.parametrize("options", [{}, {"x0": [1, 2], "target": [10, 4]}])
def test_one_nan_stands_for_a_failed_run(options):
    def g(x, rng):
        point = x if isinstance(x, dict) else dict(zip(X0, x, strict=True))
        return np.nan if rng.random() < 0.1 else list(model(point, rng).values())

    assert 30 < solved(g, nan_policy="omit", **options).failures < 90
    solver = rm.Solver(**{"x0": X0, "target": TARGET} | options, nan_policy="omit")
    solver.tell(solver.ask(), np.nan)
    assert solver.result().failures == 1


def test_arrays_follow_the_callers_order():
    result = solved(lambda x, rng: list(model(x, rng).values()), trace=True, bounds=([0, -5], None))
    np.testing.assert_array_equal(result.slope.round(), [[1, 1], [1, -1]])
    np.testing.assert_allclose(np.diag(result.covariance) ** 0.5, list(result.stderr.values()))
    np.testing.assert_array_equal(result.trace.x[0], [1, 2])
    np.testing.assert_allclose(np.median(result.trace.y, axis=0), [10, 4], atol=0.2)
    assert result.mean_at({"delay": 3, "rate": 7})[0] == pytest.approx(TARGET, abs=0.03)


def test_one_target_serves_all_named_equations():
    def g(x, rng):
        return {name: value - TARGET[name] for name, value in model(x, rng).items()}

    root = solved(g, target=0).root
    assert root == solved(lambda x, rng: backwards(g(x, rng)), target=0).root
    assert root == pytest.approx({"rate": 7, "delay": 3}, abs=0.03)


@KINDS
@pytest.mark.parametrize("wrap", [float, lambda y: [y], lambda y: {"power": y}])
def test_one_named_integer(kind, wrap):
    def g(x, rng):
        assert isinstance(x["n"], int | np.integer)
        return wrap(x["n"] - 7.5 + rng.normal())

    result = solved(g, kind({"n": 3}), target=0, integer=True, bounds={"n": (1, None)})
    assert result.integer_root["n"] == result.to_dict()["integer_root_n"] == 8
    assert "mean at 7" in repr(result)


@pytest.mark.parametrize(
    "bounds",
    [
        {"delay": (2.5, 20), "rate": (0, 9)},
        ({"rate": 0, "delay": 2.5}, pd.Series({"delay": 20, "rate": 9})),
        ([0, 2.5], [9, 20]),
        pd.DataFrame({"delay": [2.5, 20], "rate": [0, 9]}),
    ],
)
def test_bounds_by_name(bounds):
    x = solved(x0={"rate": 1, "delay": 15}, bounds=bounds, trace=True).trace.x
    assert np.all((x > [0, 2.5]) & (x < [9, 20]))


def test_bounds_may_name_the_unknowns_and_atol_only_some_of_them():
    bounds = {"rate": (0, 20), "delay": (0, 20)}
    result = solved(x0=None, bounds=bounds, atol={"delay": 0.005}, max_evals=5000)
    assert 500 < result.function_calls < 5000
    assert result.interval[1]["delay"] - result.interval[0]["delay"] <= 0.01


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"target": {"total": 10, "gape": 4}}, ValueError, "has 'gap'.*lacks 'gape'"),
        ({"g": lambda x: {"total": 1, "gap": 2, "more": 3}}, ValueError, "has 'more'"),
        ({"g": lambda x: pd.Series([1, 2])}, ValueError, "has 0, 1.*lacks 'gap', 'total'"),
        ({"bounds": {"rat": (0, 1)}}, ValueError, "bounds has 'rat'.*'rate', 'delay'"),
        ({"bounds": {"rate": (2, 1)}}, ValueError, r"bounds\['rate'\]"),
        ({"bounds": {"delay": (3, 4)}}, ValueError, "delay = 2.0 is not in"),
        ({"atol": {"Rate": 0.1}}, ValueError, "atol has 'Rate'"),
        ({"x0": {"rate": np.nan, "delay": 1}}, ValueError, r"x0\['rate'\] must be finite"),
        ({"x0": {"rate": "1", "delay": 1}}, TypeError, r"x0\['rate'\]"),
        ({"x0": {}, "target": 0}, ValueError, "x0 is empty"),
        ({"x0": pd.Series([1, 2], ["a", "a"])}, ValueError, "more than once"),
        ({"x0": [1, 2], "bounds": {"rate": (0, 5)}}, TypeError, "x0 has none"),
        ({"target": [10, 4]}, TypeError, "make target a dict"),
        ({"target": TARGET | {"third": 1}}, ValueError, "calibrate"),
        ({"g": lambda x: {"total": None, "gap": 2}}, TypeError, "returned None"),
        ({"x0": range(10**8), "target": 0}, ValueError, "limit is 50"),
    ],
)
def test_a_fault_shows_the_name(options, error, words):
    with pytest.raises(error, match=words):
        solved(**options)


def test_messages_use_the_names():
    with pytest.raises(rm.ConvergenceError, match="no equation depends on delay"):
        solved(lambda x, rng: rng.normal([x["rate"] + 3, x["rate"] - 3]), max_evals=None)
    with pytest.raises(rm.ConvergenceError, match=r"NaN at rate = 1\.0, delay = 2\.0"):
        solved(lambda x: [np.nan, 0])


@KINDS
@pytest.mark.parametrize("n", [None, 8])
def test_ask_and_tell_by_name_across_saves(kind, n, tmp_path):
    rng, solver = np.random.default_rng(0), rm.Solver(kind(X0), target=TARGET, max_evals=400)
    while not solver.done:
        x = solver.ask(n)
        solver.tell(backwards(dict(x)), backwards(model(x, rng)))
        if rng.random() < 0.05:
            solver.save(tmp_path / "run.json")
            solver = rm.Solver.load(tmp_path / "run.json")
    assert type(solver.result().root) is kind
    assert dict(solver.result().root) == pytest.approx({"rate": 7, "delay": 3}, abs=0.04)
    solver.tell([X0, backwards(X0)], [model(X0, rng), backwards(model(X0, rng))])
    with pytest.raises(ValueError, match="x has 'rat'"):
        solver.tell({"rat": 1, "delay": 2}, TARGET)


def test_a_checkpoint_goes_on_in_any_order_but_not_under_other_names(tmp_path):
    path = tmp_path / "run.json"
    first = solved(checkpoint=path)
    again = solved(x0=backwards(X0), target=backwards(TARGET), checkpoint=path)
    assert again.root == first.root
    assert list(again.root) == ["delay", "rate"]
    with pytest.raises(ValueError, match=r"x0 is .*'rate'.* there"):
        solved(x0={"speed": 1.0, "delay": 2.0}, checkpoint=path)


def test_names_that_are_no_text_survive_pickling_and_match_after_loading(tmp_path):
    days = pd.date_range("2024-01-01", periods=2)

    def g(x, rng):
        return pd.Series(list(model(x, rng).values()), days)[::-1]

    solver = rm.Solver(X0, target=pd.Series([10, 4], days), rng=0)
    solver.run(g, max_evals=300)
    assert pickle.loads(pickle.dumps(solver)).result().target.index.equals(days)
    solver.save(tmp_path / "run.json")
    result = rm.Solver.load(tmp_path / "run.json").run(g, max_evals=600)
    assert result.root == pytest.approx({"rate": 7, "delay": 3}, abs=0.03)


def test_a_numba_function_may_have_a_named_target():
    g = numba.njit(lambda x, rng: (x[0] + x[1] + rng.normal(), x[0] - x[1] + rng.normal()))
    np.testing.assert_allclose(solved(g, [1, 2]).root, [7, 3], atol=0.3)


@KINDS
def test_a_result_is_one_flat_row(kind):
    result = solved(x0=kind(X0))
    row = json.loads(json.dumps(pickle.loads(pickle.dumps(result)).to_dict(), allow_nan=False))
    assert row["root_rate"] == result.root["rate"]
    assert row["high_delay"] == result.interval[1]["delay"]
    assert (row["status"], row["converged"]) == ("CONVERGED", True)
    assert pd.DataFrame([row, row]).shape == (2, len(row))
