"""RobbinsMonro, the recurrence in a loop of the caller's."""

import copy
import gc
import math
import pickle
import weakref
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rmcore as rm
from rmcore.schedules import Constant, Harmonic, Power

SCHEDULES = [Harmonic(0.7, 2), Power(0.5), Constant(0.3), lambda k: 0.9**k, np.linspace(1, 0, 200)]


def state(stepper):
    return [np.copy(field).tolist() for field in (stepper.x, stepper.count, stepper.root)]


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("bounds", [None, (0, 1.1)])
@pytest.mark.parametrize("x0", [0.5, np.linspace(0, 1, 70).reshape(7, 10)])
def test_it_gives_the_bits_of_robbins_monro(schedule, bounds, x0):
    run = rm.robbins_monro(
        rm.targets.Tanh(1, noise=1), x0, schedule=schedule, max_iter=200, bounds=bounds, rng=0,
        trace=True, throw=False,
    )  # fmt: skip
    stepper = rm.RobbinsMonro(x0, schedule, bounds=bounds)
    for y, x in zip(run.trace.y, run.trace.x[1:], strict=True):
        stepper.update(y)
        np.testing.assert_array_equal(stepper.x, x)
    np.testing.assert_array_equal(stepper.count, 200)
    np.testing.assert_array_equal(stepper.root, stepper.x)


def test_one_number_stays_a_python_number():
    mean = rm.RobbinsMonro(0)
    for sample in (2, np.float32(4), np.int8(6), True, np.array(5.0), Fraction(3), np.True_):
        mean.toward(sample)
    assert (type(mean.x), type(mean.count), type(mean.root)) == (float, int, float)
    assert (mean.x, mean.count) == (pytest.approx(22 / 7), 7)
    assert repr(rm.RobbinsMonro(1.5)) == "RobbinsMonro(x=1.5, count=0)"


@pytest.mark.parametrize(
    "column", [np.asarray, list, pd.Series, pl.Series, lambda v: np.repeat(v, 2)[::2]]
)
def test_repeated_keys_give_each_keys_mean_and_count(column):
    rng = np.random.default_rng(0)
    keys, samples = rng.integers(9, size=5000).astype("u1"), rng.normal(3, 1, 5000)
    means = rm.RobbinsMonro(np.full(10, -1))
    means.toward(column(samples), at=column(keys))
    counts = np.bincount(keys, minlength=10)
    np.testing.assert_array_equal(means.count, counts)
    np.testing.assert_allclose(means.x, [*np.bincount(keys, samples) / counts[:9], -1], rtol=1e-13)


@given(
    steps=st.lists(st.tuples(st.integers(-3, 2), st.integers(-4, 3), st.floats(-9, 9)), min_size=1),
    schedule=st.sampled_from(SCHEDULES),
)
def test_every_way_to_name_elements_takes_the_same_steps_in_order(steps, schedule):
    options = {"bounds": (-2, [1, 2, 3, 4]), "average": True}
    singly, by_axes, by_tuples = (
        rm.RobbinsMonro(np.zeros((3, 4)), schedule, **options) for _ in "123"
    )
    apart = [
        [rm.RobbinsMonro(0, schedule, bounds=(-2, j + 1), average=True) for j in range(4)]
        for _ in "123"
    ]
    for i, j, sample in steps:
        singly.toward(sample, at=(i, np.int64(j)))
        apart[i][j].update(y=apart[i][j].x - sample)
    rows, columns, samples = zip(*steps, strict=True)
    by_axes.toward(samples, (rows, columns))
    by_tuples.toward(sample=samples, at=list(zip(rows, columns, strict=True)))
    assert state(singly) == state(by_axes) == state(by_tuples)
    assert singly.root.tolist() == [[each.root for each in row] for row in apart]


def test_values_and_indices_broadcast():
    table = rm.RobbinsMonro(np.zeros(3), Constant(0.5))
    table.toward(8, at=[0, 0, 2])
    table.toward([4, 0], at=1)
    table.toward([], at=[])
    assert state(table)[:2] == [[6, 1, 4], [2, 2, 1]]


def test_q_learning_on_a_chain_reaches_the_exact_values():
    rng, length, discount = np.random.default_rng(0), 5, 0.9
    q, place = rm.RobbinsMonro(np.zeros((length, 2)), Constant(0.5)), 0
    for action in rng.integers(2, size=20_000):
        after = max(place + 2 * action - 1, 0)
        q.toward(1 if after == length else discount * q.x[after].max(), at=(place, action))
        place = after % length
    best = discount ** np.arange(length)[::-1]
    left = discount * best[np.maximum(np.arange(length) - 1, 0)]
    np.testing.assert_allclose(q.x, np.column_stack([left, best]), rtol=1e-12)


def test_the_average_leaves_out_about_the_first_tenth():
    stepper, path = rm.RobbinsMonro(50, Power(0.5), average=True), []
    assert stepper.root == 50
    for k, sample in enumerate(np.random.default_rng(0).normal(size=1100), 1):
        stepper.toward(sample)
        path.append(stepper.x)
        first = max(2 ** k.bit_length() // 16, 1)
        assert stepper.root == pytest.approx(np.mean(path[first - 1 :]), rel=1e-12, abs=1e-14)


def test_x_is_a_read_only_view_and_inputs_are_copied():
    x0, high, sizes = np.zeros(2), np.full(2, 9.0), np.ones(3)
    table = rm.RobbinsMonro(x0, sizes, bounds=(None, high))
    x, count = table.x, table.count
    high[:] = sizes[:] = 0.5
    table.toward(3, at=1)
    assert (x.tolist(), count.tolist(), x0.tolist()) == ([0, 3], [0, 1], [0, 0])
    for view in (x, count):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1


def test_values_may_be_a_view_of_x():
    table = rm.RobbinsMonro([1, 2, 3], Constant(1))
    table.toward(table.x, at=[1, 2, 0])
    assert table.x.tolist() == [3, 1, 2]


@pytest.mark.parametrize("length", [3, 300])
@pytest.mark.parametrize(
    ("value", "at", "error", "words"),
    [
        (math.nan, 0, ValueError, "finite"),
        (math.inf, 0, ValueError, "finite"),
        ([1, 2, 3, math.nan], [0, 1, 0, 2], ValueError, r"y\[3\] is nan"),
        (np.ma.array([1, 2], mask=[0, 1]), [0, 1], ValueError, "finite"),
        ([1, 1.5e308, 1.5e308], [0, 1, 1], ValueError, "overflow"),
        (np.ones(9), np.zeros(9, int), ValueError, "only 8 steps"),
        (10**400, 0, ValueError, "too large"),
        ("1", 0, TypeError, "real"),
        (1j, 0, TypeError, "real"),
        (None, 0, TypeError, "real"),
        (1, None, ValueError, "at="),
        ([1, 2], [0, 1, 2], ValueError, "broadcast"),
        (pd.Series([1, 2]), pd.Series([0, 1], index=[1, 0]), ValueError, "labels"),
        (1, 300, IndexError, "300"),
        (1, [0, -301], IndexError, "-301"),
        (1, np.array([2**64 - 1], "u8"), IndexError, "18446744073709551615"),
        (1, (0, 0), IndexError, "each axis"),
        (1, 1.0, TypeError, "integers"),
        (1, np.float64(1), TypeError, "integers"),
        (1, True, TypeError, "integers"),
        (1, np.True_, TypeError, "integers"),
        (1, slice(2), TypeError, "integers"),
        (1, np.ma.array([0, 1], mask=[0, 1]), TypeError, "integers"),
    ],
)
def test_a_bad_step_raises_and_changes_nothing(length, value, at, error, words):
    table = rm.RobbinsMonro(np.zeros(length), np.ones(8), average=True)
    table.update(np.arange(length))
    before = state(table)
    with pytest.raises(error, match=words):
        table.update(value, at=at)
    assert state(table) == before


def test_bounds_do_not_hide_an_infinity():
    stepper = rm.RobbinsMonro(0.5, bounds=(0, 1))
    with pytest.raises(ValueError, match="finite"):
        stepper.update(math.inf)
    assert state(stepper) == [0.5, 0, 0.5]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: rm.RobbinsMonro(math.nan), ValueError, "x0"),
        (lambda: rm.RobbinsMonro(0, 0.1), TypeError, "Constant"),
        (lambda: rm.RobbinsMonro(0, bounds=(1, 2)), ValueError, "outside"),
        (lambda: rm.RobbinsMonro(0, lambda k: -1).update(1), ValueError, "step 1"),
        (lambda: rm.RobbinsMonro(0).update(1, at=0), IndexError, "one number"),
        (lambda: rm.RobbinsMonro(0).update([1, 2]), ValueError, "shape"),
        (lambda: rm.RobbinsMonro(0).update(), TypeError, "y"),
        (lambda: rm.RobbinsMonro(np.eye(3)).update(1, at=0), IndexError, "each axis"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


class Labelled(rm.RobbinsMonro):
    def __init__(self, label):
        super().__init__([0, 0])
        self.label = label


@pytest.mark.parametrize("x0", [0.5, np.zeros((2, 3)).T])
@pytest.mark.parametrize("schedule", [Power(0.5), np.linspace(1, 0, 200)])
def test_a_copy_goes_on_as_the_original_and_apart_from_it(x0, schedule):
    stepper = rm.RobbinsMonro(x0, schedule, bounds=(-1, 1), average=True)
    samples = np.random.default_rng(0).normal(size=(40, *np.shape(x0)))
    for sample in samples[:20]:
        stepper.toward(sample)
    pickled = [pickle.loads(pickle.dumps(stepper, protocol)) for protocol in range(6)]
    copies = [copy.copy(stepper), copy.deepcopy(stepper), *pickled]
    for each in (stepper, *copies):
        for sample in samples[20:]:
            each.toward(sample)
        assert state(each) == state(stepper)


def test_a_subclass_keeps_its_attributes():
    restored = pickle.loads(pickle.dumps(Labelled("arms")))
    assert (type(restored), restored.label) == (Labelled, "arms")


def test_the_first_format_opens_and_a_later_one_is_refused():
    fixture = Path(__file__).parents[1] / "fixtures/robbins_monro_v1.pickle"
    one, table = pickle.loads(fixture.read_bytes())
    # RobbinsMonro(0, average=True) after the samples 2 and 4.
    one.toward(9)
    assert state(one) == [5, 3, pytest.approx(10 / 3)]
    # RobbinsMonro(zeros((2, 2)), Constant(0.5), bounds=(0, [9, 3])) after 4 at (0, 1).
    table.toward(8, at=(0, [0, 1]))
    assert state(table)[:2] == [[[4, 3], [0, 0]], [[1, 2], [0, 0]]]
    with pytest.raises(ValueError, match="upgrade rmcore"):
        rm.RobbinsMonro.__new__(rm.RobbinsMonro).__setstate__({"version": 2})


def test_a_cycle_through_the_schedule_is_collected():
    holder = []
    holder.append(rm.RobbinsMonro(0, lambda k, holder=holder: len(holder)))
    watched = weakref.ref(holder[0])
    del holder
    gc.collect()
    assert watched() is None
