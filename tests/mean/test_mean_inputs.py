"""Samples as users have them give the float64 answer, and bad ones an error that loses nothing."""

import array
import collections
import datetime
import math
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_equal

import rmcore as rm
from mean_reference import extended, statistics, updated
from rmcore.schedules import Constant, Harmonic

NUMBERS = np.random.default_rng(0).integers(0, 100, 3000).astype(float)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1)


CONTAINERS = {
    "list": lambda x: x.tolist(),
    "tuple of ints": lambda x: tuple(map(int, x)),
    "generator": lambda x: (each for each in x.tolist()),
    "deque": collections.deque,
    "NumPy scalars": lambda x: list(x.astype(np.float32)),
    "decimals": lambda x: [Decimal(each) for each in x.tolist()],
    "fractions in turn": lambda x: (Fraction(v) if i % 7 else v for i, v in enumerate(x.tolist())),
    "objects": lambda x: x.astype(object),
    "array module": lambda x: array.array("d", x),
    "memoryview": memoryview,
    "strided": lambda x: np.repeat(x, 3)[::3],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "read-only and unaligned": unaligned,
    "nothing masked": np.ma.MaskedArray,
    "pandas": lambda x: pd.Series(x, index=np.arange(len(x))[::-1]),
    "nullable pandas": lambda x: pd.Series(x).astype("Int64"),
    "Polars": pl.Series,
    **{
        order + code: lambda x, dtype=order + code: x.astype(dtype)
        for code in ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "g"]
        for order in "<>"
    },
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_is_the_same_as_float64(container):
    make, weights = CONTAINERS[container], NUMBERS[::-1].copy()
    assert statistics(extended(make(NUMBERS))) == statistics(extended(NUMBERS))
    assert_equal(rm.running_mean(make(NUMBERS)), rm.running_mean(NUMBERS))
    assert_allclose(
        statistics(extended(make(NUMBERS), make(weights))),
        statistics(extended(NUMBERS, weights)),
        rtol=1e-15,
    )
    assert statistics(updated(make(NUMBERS[:50]))) == statistics(updated(NUMBERS[:50]))


@pytest.mark.parametrize(
    "numbers",
    [
        np.arange(2**16, dtype=np.uint16).view(np.float16),
        np.random.default_rng(0).integers(-(2**63), 2**63, 999),
        np.random.default_rng(0).integers(0, 2**64, 999, np.uint64),
        np.array([0, 1, 255], np.uint8).view(bool),
    ],
)
def test_every_bit_is_converted(numbers, on_each_instruction_set):
    with np.errstate(invalid="ignore"):
        expected = numbers.astype(float)
    for value in on_each_instruction_set(lambda: extended(numbers[np.newaxis]).value):
        assert_equal(value[expected != 0], expected[expected != 0])


def test_ranges_and_booleans():
    assert extended(range(1_000_001)).value == 500_000
    assert extended([True, False, np.True_, True]).value == 0.75
    assert extended([10**30, 3 * 10**30]).value == pytest.approx(2e30, rel=1e-15)


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.pad(x, 1)[1:-1, 1:-1, 1:-1],
        lambda x: x.transpose(1, 2, 0).copy().transpose(2, 0, 1),
        lambda x: x.tolist(),
        list,
        iter,
    ],
)
@pytest.mark.parametrize("shape", [(5, 20, 30), (200, 3, 5)])
def test_any_layout_of_vector_samples(view, shape):
    x = NUMBERS.reshape(shape)
    for way in extended, updated:
        assert_equal(statistics(way(view(x))), statistics(extended(x)))
    assert_equal(rm.running_mean(view(x)), rm.running_mean(x))


def test_data_frames_give_a_mean_for_each_column():
    columns = {"a": [1, 2, 6], "b": [0.5, 1.0, 1.5]}
    for frame in pd.DataFrame(columns), pl.DataFrame(columns):
        assert_equal(extended(frame).value, [3, 1])


def test_missing_values_of_a_column_are_nan():
    for column in pl.Series([2, None, 4]), pd.Series([2, None, 4], dtype="Int64"):
        assert math.isnan(extended(column).value)
        assert extended(column, nan_policy="omit").value == 3


def test_a_generator_may_reuse_its_array():
    def refilled():
        sample = np.empty(2)
        for value in 1, 2, 6:
            sample[:] = value
            yield sample

    assert_equal(extended(refilled()).value, [3, 3])
    assert_equal(rm.running_mean(refilled())[:, 0], [1, 1.5, 3])


def test_large_inputs_are_not_copied(tmp_path):
    ones = np.ones(8_000_000, np.float32)
    np.save(tmp_path / "ones.npy", ones)
    for samples in [
        np.load(tmp_path / "ones.npy", mmap_mode="r"),
        ones.astype(">f2"),
        ones.reshape(-1, 20, 10)[:, :, 1:],
        np.ma.MaskedArray(ones, np.zeros(len(ones), bool)),
        pd.Series(ones),
        pd.Series(ones, dtype="Float32").shift(1),
        pl.Series(ones),
        memoryview(ones.reshape(-1, 2)),
        [ones[:100_000]] * 80,
    ]:
        tracemalloc.start()
        mean = extended(samples, nan_policy="omit")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert np.all(mean.value == 1)
        assert peak < ones.nbytes / 3


def assert_refused(error, match, change, **options):
    for mean in extended([1, 2, 6], **options), rm.Mean(**options):
        before = statistics(mean)
        with pytest.raises(error, match=match):
            change(mean)
        assert_equal(statistics(mean), before)


@pytest.mark.parametrize(
    "bad",
    [
        1j,
        np.complex64(1),
        "1.5",
        b"1",
        None,
        datetime.date(2020, 1, 1),
        datetime.timedelta(1),
        np.datetime64("2020"),
        np.timedelta64(1, "ns"),
        pd.Timestamp(0),
    ],
    ids=repr,
)
def test_what_is_not_a_real_number_is_refused(bad):
    assert_refused(TypeError, "x must be real", lambda mean: mean.update(bad))
    assert_refused(TypeError, "weight must be real", lambda mean: mean.update(1, bad or "0"))
    for make in list, iter, np.array, lambda x: np.array(x, object), lambda x: [x]:
        for samples in [bad], [1.0] * 300 + [bad]:
            if make is np.array and len(samples) > 1:
                continue
            assert_refused(TypeError, "samples must be real", lambda m: m.extend(make(samples)))  # noqa: B023
            with pytest.raises(TypeError, match="samples must be real"):
                rm.running_mean(make(samples))


@pytest.mark.parametrize(
    "samples",
    [
        "123",
        b"123",
        bytearray(b"1"),
        {1: 2},
        5,
        np.float64(5),
        None,
        pl.Series(["1"]),
        pl.Series([datetime.timedelta(1)]),
        pd.Series(pd.to_datetime([0], utc=True)),
    ],
    ids=lambda samples: type(samples).__name__,
)
def test_what_is_not_a_collection_of_numbers_is_refused(samples):
    assert_refused(TypeError, "samples must", lambda mean: mean.extend(samples))
    with pytest.raises(TypeError, match="samples must"):
        rm.running_mean(samples)


@pytest.mark.parametrize("bad", [-1, math.nan, math.inf])
@pytest.mark.parametrize("size", [3, 5000, 600_000])
@pytest.mark.parametrize("other", [1.0, 1e300])
def test_a_bad_weight_partway_changes_nothing(bad, size, other):
    weights = np.full(size, other)
    weights[-2] = bad
    message = f"weights must be finite and zero or more, but one is {bad}"
    assert_refused(ValueError, message, lambda mean: mean.extend(np.ones(size), weights))
    assert_refused(ValueError, message, lambda mean: mean.update(1.0, bad))
    table, vector = np.broadcast_to(1.0, (size, 16)).copy(), extended(np.eye(16))
    with pytest.raises(ValueError, match=message):
        vector.extend(table, weights)
    assert_equal(statistics(vector), statistics(extended(np.eye(16))))
    with pytest.raises(ValueError, match=message):
        rm.running_mean(np.ones(size), weights=weights)


def test_a_failing_iterable_changes_nothing():
    def failing():
        yield from range(5000)
        raise KeyError("lost")

    for schedule in None, Constant(0.1):
        assert_refused(KeyError, "lost", lambda mean: mean.extend(failing()), schedule=schedule)


@pytest.mark.parametrize(
    ("message", "change", "options"),
    [
        ("must have shape", lambda m: m.extend([1, 2], [1]), {}),
        ("ran out", lambda m: m.extend(iter([1, 2]), [1]), {}),
        ("go on after", lambda m: m.extend(iter([1]), iter([1, 1])), {}),
        ("shape of x", lambda m: m.update(1, [1, 2]), {}),
        ("regular array", lambda m: m.extend([[1, 2], [3]]), {}),
        ("cannot take shape", lambda m: m.extend(iter([[1, 2], [3]])), {}),
        ("too large for a float", lambda m: m.extend([1, 10**400]), {}),
        ("too large for a float", lambda m: m.update(10**400), {}),
        ("is NaN", lambda m: m.update(math.nan), {"nan_policy": "raise"}),
        ("is NaN", lambda m: m.extend(np.r_[NUMBERS, math.nan]), {"nan_policy": "raise"}),
        ("cannot go with", lambda m: m.extend([1], [1]), {"schedule": Constant(0.1)}),
        ("cannot go with", lambda m: m.update(1, 1), {"schedule": Harmonic()}),
        ("cannot be merged", lambda m: m.__iadd__(rm.Mean()), {"schedule": Constant(0.1)}),
        ("cannot be merged", lambda m: rm.Mean() + m, {"schedule": Constant(0.1)}),
        ("only 4 steps", lambda m: m.extend(NUMBERS), {"schedule": [0.5] * 4}),
        ("as step 2501", lambda m: m.extend(NUMBERS), {"schedule": lambda k: 1 - k / 2500}),
        ("threads", lambda m: m.extend(NUMBERS, threads=0), {}),
    ],
)
def test_bad_calls(message, change, options):
    assert_refused(ValueError, message, change, **options)


def test_samples_keep_one_shape():
    vector, scalar = extended([[1, 2]]), extended([1])
    for call in (
        lambda: vector.update(1),
        lambda: vector.update(np.ones(3)),
        lambda: scalar.update([1]),
        lambda: vector + scalar,
    ):
        with pytest.raises(ValueError, match="holds samples of shape"):
            call()
    assert (vector.count, scalar.count) == (1, 1)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("initial would be erased", {"initial": 0}),
        ("initial would be erased", {"initial": 0, "schedule": Harmonic(5, 4)}),
        ("initial would be erased", {"initial": 0, "schedule": lambda k: 1 / k}),
        ("initial would be erased", {"initial": 0, "schedule": [1, 0.5]}),
        ("initial must be finite", {"initial": math.nan, "schedule": Constant(0.1)}),
        ("nan_policy must be", {"nan_policy": "skip"}),
    ],
)
def test_bad_options(message, options):
    with pytest.raises(ValueError, match=message):
        rm.Mean(**options)
    with pytest.raises(ValueError, match=message):
        rm.running_mean(NUMBERS, **options)


def test_limits_of_size():
    with pytest.raises(ValueError, match=r"at most 2\*\*28 elements"):
        rm.Mean().update(np.broadcast_to(1.0, 10**12))
    mean = extended([1])
    for _ in range(53):
        mean += mean
    with pytest.raises(ValueError, match=r"at most 2\*\*53 samples"):
        mean += mean


def test_bad_shapes_in_a_running_mean():
    with pytest.raises(ValueError, match="must all have one shape"):
        rm.running_mean(iter([[1, 2], [3]]))
    with pytest.raises(ValueError, match=r"initial must be a number or have shape \(2,\)"):
        rm.running_mean(np.ones((3, 2)), Constant(0.5), initial=[1, 2, 3])


def test_bad_axis():
    with pytest.raises(ValueError, match="axis 1 is out of bounds"):
        rm.running_mean(NUMBERS, axis=1)
    with pytest.raises(TypeError, match="axis must be an integer"):
        rm.running_mean(NUMBERS, axis=None)
