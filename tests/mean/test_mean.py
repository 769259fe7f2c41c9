"""What Mean and running_mean do, on inputs whose right answers are known."""

import copy
import inspect
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import rmcore as rm
from mean_reference import SEQUENTIAL_WAYS, WAYS, extended, merged, statistics, updated
from rmcore.schedules import Constant, Harmonic, Power

inf, nan = math.inf, math.nan


@pytest.mark.parametrize("shape", [(18_000_000,), (18_000_000, 1), (9_000_000, 2), (18_000, 1000)])
def test_eighteen_million_float32_ones(shape):
    ones = np.ones(shape, np.float32)
    assert np.all(extended(ones).value == 1)
    assert np.all(rm.running_mean(ones) == 1)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("samples", "policy", "expected"),
    [
        ([2, inf, 3], "propagate", inf),
        ([2, inf, 3], "omit", inf),
        ([inf, -inf], "propagate", nan),
        ([2, nan, 4], "propagate", nan),
        ([2, nan, 4], "omit", 3),
        ([1.5e308, 1.5e308], "propagate", 1.5e308),
        ([1.5e308, -1.5e308], "propagate", 0),
        ([2, 4], "raise", 3),
    ],
)
def test_extreme_samples(way, samples, policy, expected):
    assert_equal(way(samples, nan_policy=policy).value, expected)
    assert_equal(rm.running_mean(samples, nan_policy=policy)[-1], expected)


@pytest.mark.parametrize("way", WAYS)
def test_variance_of_offset_samples(way):
    mean = way(1e9 + np.array([4, 7, 13, 16]))
    assert statistics(mean) == (1e9 + 10, 30, math.sqrt(30 / 4), 4)


def test_ten_million_tenths():
    tenths = np.full(10**7, 0.1)
    one_by_one = rm.Mean()
    for _ in range(10**7):
        one_by_one.update(0.1)
    for mean in one_by_one, extended(tenths), merged(tenths):
        assert statistics(mean) == (0.1, 0, 0, 10**7)
    assert np.all(rm.running_mean(tenths) == 0.1)
    assert np.all(rm.running_mean(tenths, Constant(0.3)) == 0.1)
    assert np.all(rm.running_mean(tenths.reshape(-1, 100)) == 0.1)


def test_masked_samples_are_left_out():
    samples = np.ma.masked_equal([900, 1, 2, 900, 6], 900)
    for mean in extended(samples), updated(samples), extended(iter(samples)), extended([*samples]):
        assert (mean.value, mean.count) == (3, 3)
    assert_equal(rm.running_mean(samples), [nan, 1, 1.5, 1.5, 3])
    assert extended([1, 2, 900], np.ma.masked_equal([1, 1, 5], 5)).value == 1.5


def test_nothing():
    for empty in rm.Mean(), extended([]), extended(iter(())), extended([nan], nan_policy="omit"):
        assert_equal(statistics(empty), (nan, nan, nan, 0))
        for mean in extended([1, 2, 6]), extended([[1, 2], [5, 9]]):
            assert_equal(statistics(mean + empty), statistics(mean))
            assert_equal(statistics(empty + mean), statistics(mean))
    assert_equal(extended(np.empty((0, 2))).value, [nan, nan])
    assert extended(np.empty((3, 0))).value.shape == (0,)
    assert rm.running_mean([]).shape == (0,)
    assert rm.running_mean(np.empty((3, 0, 2))).shape == (3, 0, 2)


def test_one_sample_has_no_variance():
    assert_equal(statistics(extended([5])), (5, nan, nan, 1))


def test_update_and_extend_return_none():
    assert rm.Mean().update(1) is None
    assert rm.Mean().extend([1]) is None
    assert list(inspect.signature(rm.Mean().update).parameters) == ["x", "weight"]


def test_adding_leaves_both_sides_alone():
    a, b = extended([1, 2]), extended([6])
    assert ((a + b).value, sum([a, b, b]).count, a.count, b.count) == (3, 4, 2, 1)
    a += a
    assert (a.value, a.count) == (1.5, 4)
    with pytest.raises(TypeError):
        a + 1


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_goes_its_own_way(duplicate):
    mean = extended([[1, 2], [3, 4]], schedule=Constant(0.5))
    twin = duplicate(mean)
    twin.update([0, 1])
    mean.value[:] = 9
    assert_equal((mean.value, twin.value), ([2, 3], [1, 2]))


def test_weights_use_the_effective_sample_size():
    x, w = np.random.default_rng(0).random((2, 500))
    effective = w.sum() ** 2 / (w @ w)
    variance = np.cov(x, aweights=w)
    expected = np.average(x, weights=w), variance, math.sqrt(variance / effective), 500
    for way in WAYS:
        assert_allclose(statistics(way(x, w)), expected, rtol=1e-14)
        assert way(x, w).effective_count == pytest.approx(effective, rel=1e-14)


@pytest.mark.parametrize("way", WAYS)
def test_a_sample_of_no_weight_only_counts(way):
    assert statistics(way([inf, 2, nan, 4] * 5, [0, 1, 0, 1] * 5))[::3] == (3, 20)
    assert_equal(statistics(way([1] * 20, [0] * 20)), (nan, nan, nan, 20))


def test_weighted_and_plain_samples_mix():
    mean = extended(range(100))
    mean.update(7, weight=2.5)
    mean.extend(np.arange(100))
    mean.update(x=3)
    whole = extended([*range(100), 7, *range(100), 3], [1] * 100 + [2.5] + [1] * 101)
    assert_allclose(statistics(mean), statistics(whole), rtol=1e-15)


@pytest.mark.parametrize("way", SEQUENTIAL_WAYS)
def test_a_constant_step_is_an_exponential_average(way):
    x = np.random.default_rng(0).random(300)
    peer = pd.Series(x).ewm(alpha=0.05, adjust=False)
    mean = way(x, schedule=Constant(0.05))
    assert_allclose((mean.value, mean.variance), (peer.mean()[299], peer.var()[299]), rtol=1e-13)


@pytest.mark.parametrize("initial", [None, 5.0])
@pytest.mark.parametrize(
    "schedule", [Harmonic(3), Harmonic(offset=4), Power(0.9), Constant(1.5), lambda k: 1 / (k + 1)]
)
def test_any_schedule_follows_the_recurrence(schedule, initial):
    x = np.random.default_rng(0).random(60)
    steps = [float(schedule(k)) for k in range(1, 61)]
    level, levels = x[0] if initial is None else initial, []
    for step, sample in zip(steps, x, strict=True):
        level -= step * (level - sample)
        levels.append(level)
    for given in schedule, steps:
        assert_allclose(rm.running_mean(x, given, initial=initial), levels, atol=1e-14)
        for way in SEQUENTIAL_WAYS:
            assert way(x, schedule=given, initial=initial).value == pytest.approx(level, abs=1e-14)


@pytest.mark.parametrize("shape", [(3,), (3, 30)])
def test_a_step_of_zero_hides_its_sample(shape):
    x, steps = np.full(shape, 4.0), [0.5, 0, 0.5]
    x[1] = nan
    assert np.all(extended(x, schedule=steps, initial=0).value == 3)
    assert np.all(rm.running_mean(x, steps, initial=0).T == [2, 2, 3])


def test_initial():
    mean = rm.Mean(Constant(0.5), initial=4)
    assert (mean.value, mean.count) == (4, 0)
    mean.update([0, 2])
    assert_equal(mean.value, [2, 3])
    assert_equal(extended([[0, 2]], schedule=Constant(0.5), initial=[2, 4]).value, [1, 3])
    assert_equal(rm.running_mean([[0, 2]], Constant(0.5), initial=[2, 4]), [[1, 3]])


def test_the_running_mean_is_robbins_monro():
    data = np.random.default_rng(0).normal(3, 1, 5000)
    iterates = rm.robbins_monro(rm.targets.Samples(data), 0.0, trace=True).trace.x
    assert_allclose(rm.running_mean(data), iterates[1:], rtol=1e-13)


@pytest.mark.parametrize("shape", [(3, 9), (40, 600), (300, 9), (2100, 25), (150, 4, 5)])
@pytest.mark.parametrize(
    "variant", ["plain", "weights", "weight each", "omit", "mask", "nan", "steps", "omit steps"]
)
def test_each_element_is_a_mean_of_its_own(shape, variant):
    rng = np.random.default_rng(0)
    x = rng.normal(rng.choice([0, 2, 1e6], shape[1:]), 1, shape)
    x[:, 0] = 0
    gaps = rng.random(shape) < 0.1
    gaps[:2] = False
    weights = {"weights": rng.random(len(x)), "weight each": rng.random(shape)}.get(variant)
    options = {
        "schedule": Power(0.8) if "steps" in variant else None,
        "nan_policy": "omit" if "omit" in variant else "propagate",
    }
    if variant == "mask":
        x = np.ma.MaskedArray(x, gaps)
    elif variant in ("omit", "nan", "omit steps"):
        x[gaps] = nan
    means = [way(x, weights, **options) for way in (extended, updated)]
    running = rm.running_mean(x, weights=weights, **options)
    for index in list(np.ndindex(shape[1:]))[:: x[0].size // 20 + 1]:
        column = x[:, *index]
        own = weights[:, *index] if variant == "weight each" else weights
        expected = statistics(extended(column, own, **options))
        for mean in means:
            found = [np.broadcast_to(each, shape[1:])[index] for each in statistics(mean)]
            assert_allclose(found, expected, rtol=1e-12, atol=1e-15)
        alone = rm.running_mean(column, weights=own, **options)
        assert_allclose(running[:, *index], alone, rtol=1e-14, atol=1e-14)
        assert_allclose(alone[-1], expected[0], rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("order", "CF")
def test_running_mean_along_any_axis(axis, order):
    rng = np.random.default_rng(0)
    x = np.asarray(rng.integers(0, 99, (7, 40, 11)), order=order)
    w = rng.integers(1, 9, x.shape)
    assert_equal(rm.running_mean(x, axis=axis), x.cumsum(axis) / np.ones_like(x).cumsum(axis))
    assert_equal(rm.running_mean(x, axis=axis, weights=w), (w * x).cumsum(axis) / w.cumsum(axis))


def test_long_running_means_carry_gaps_and_weights_across_blocks():
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 9, (2, 600_000, 2)).astype(float)
    x[rng.random(x.shape) < 0.1] = nan
    x[:270_000, 1] = nan
    kept = np.where(np.isnan(x), 0, w)
    with np.errstate(invalid="ignore"):
        expected = np.nancumsum(w * x, axis=0) / kept.cumsum(axis=0)
    assert_equal(rm.running_mean(x, weights=w, nan_policy="omit"), expected)
    x[:, 0], x[5, 0], x[590_000, 0] = 1, inf, -inf
    assert_equal(rm.running_mean(x[:, 0]), np.repeat([1, inf, nan], [5, 589_995, 10_000]))


@pytest.mark.parametrize(
    "shape", [(5,), (1001,), (700_001,), (301, 3), (9, 531), (40_001, 19), (1100, 601)]
)
def test_same_bits_on_every_instruction_set_and_thread_count(shape, on_each_instruction_set):
    rng = np.random.default_rng(0)
    x, w = rng.normal(2.2, 1, shape), rng.random(shape[0])
    gappy = np.where(rng.random(shape) < 0.01, nan, x).astype(np.float32)

    def compute(threads=None):
        found = []
        for samples, weights, options in [
            (x, None, {}),
            (x, w, {}),
            (gappy, None, {"nan_policy": "omit"}),
            (x, None, {"schedule": Constant(0.01)}),
            (x, None, {"schedule": Power()}),
        ]:
            mean = rm.Mean(**options)
            mean.extend(samples, weights, threads=threads)
            running = rm.running_mean(samples, weights=weights, threads=threads, **options)
            found += [np.array(statistics(mean)[:3]), running]
        return hash(b"".join(each.tobytes() for each in found))

    assert len({*on_each_instruction_set(compute), compute(1), compute(3)}) == 1


@pytest.mark.parametrize("options", [{}, {"nan_policy": "omit"}, {"schedule": Power(offset=1)}])
@pytest.mark.parametrize("rows", [1, 2, 11, 300])
@pytest.mark.parametrize("columns", [2, 3, 4, 5, 7, 257])
def test_each_column_runs_as_it_would_alone(columns, rows, options):
    rng = np.random.default_rng(0)
    x = rng.normal(5, 1, (rows, columns))
    x[:, 0] = 0.1
    x[rng.random(x.shape) < (0.3 if "nan_policy" in options else 0.002)] = nan
    alone = np.column_stack([rm.running_mean(column.copy(), **options) for column in x.T])
    for layout in x, np.asfortranarray(x), x.astype(">f8"), np.pad(x, 1)[1:-1, 1:-1]:
        found = rm.running_mean(layout, **options)
        np.testing.assert_allclose(found, alone, rtol=2e-15)
        np.testing.assert_equal(found[:, 0], alone[:, 0])
        if "nan_policy" in options:
            gaps = np.isnan(x[1:])
            np.testing.assert_equal(found[1:][gaps], found[:-1][gaps])


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("order", "CF")
def test_any_axis_of_three(axis, order):
    x = np.asarray(np.random.default_rng(0).integers(9, size=(4, 5, 6)), order=order)
    along = np.moveaxis(np.arange(1, x.shape[axis] + 1)[:, None, None], 0, axis)
    np.testing.assert_equal(rm.running_mean(x, axis=axis), x.cumsum(axis) / along)
    for weights in along.ravel(), np.broadcast_to(along, x.shape):
        weighted = rm.running_mean(x, axis=axis, weights=weights)
        np.testing.assert_equal(weighted, (x * along).cumsum(axis) / along.cumsum(axis))


def test_a_subclass_is_constructed_by_its_own_init():
    class Tracker(rm.Mean):
        def __init__(self):
            super().__init__(Constant(0.5))

    tracker = Tracker()
    tracker.extend(np.array([4, 8, 2]))
    assert tracker.value == 4


def test_repr():
    assert repr(extended([1, 3])) == "Mean(value=2.0, stderr=1.0, count=2)"
    assert "schedule=Constant(step=0.5), nan_policy='omit'" in repr(
        rm.Mean(Constant(0.5), nan_policy="omit")
    )
