"""Columns and frames of pandas, Polars and Arrow: their nulls, their types and their labels."""

import copy
import datetime
import math
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_equal

import rmcore as rm
from mean_reference import extended, statistics, updated
from rmcore.schedules import Constant

FLAGS = [True, None, False, True, True]
PANDAS_TYPES = ["boolean", "bool[pyarrow]", "Int8", "int64[pyarrow]", "Float32", "category", object]
COLUMNS = {
    **{f"pandas {t}": pd.Series(FLAGS, dtype="boolean").astype(t) for t in PANDAS_TYPES},
    "pandas None": pd.Series(FLAGS),
    "Polars Boolean": pl.Series(FLAGS),
    "Polars Int128": pl.Series(FLAGS).cast(pl.Int128),
    "Polars Decimal": pl.Series([None if x is None else Decimal(x) for x in FLAGS]),
    "Arrow Boolean": pa.array(FLAGS),
    "Arrow chunks": pa.chunked_array([FLAGS[:2], FLAGS[2:]]).cast("int8"),
    "Arrow dictionary": pa.array(FLAGS).cast("int8").dictionary_encode(),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_nulls_follow_the_nan_policy(kind):
    column = COLUMNS[kind]
    frame_of = {"pandas": pd.DataFrame, "Polars": pl.DataFrame, "Arrow": pa.table}[kind.split()[0]]
    frame = frame_of({"flag": column, "size": [1.5, 2, 3, 4, 4.5]})
    for samples, value, count in (column, 0.75, 4), (frame, [0.75, 3], [4, 5]):
        mean = extended(samples, nan_policy="omit")
        assert_equal((mean.value, mean.count), (value, count))
        assert_equal(rm.running_mean(samples, nan_policy="omit")[-1], value)
        assert math.isnan(np.ravel(extended(samples).value)[0])
        with pytest.raises(ValueError, match="is NaN"):
            extended(samples, nan_policy="raise")


def test_nulls_in_long_columns():
    flags = pa.array(FLAGS * 200_000)
    for column in flags, pl.Series(flags), pd.Series(flags, dtype="bool[pyarrow]"):
        assert statistics(extended(column, nan_policy="omit"))[::3] == (0.75, 800_000)


def test_nulls_taken_one_by_one():
    column = pd.Series([2, None, 4], dtype="Int64")
    for way in updated, extended:
        assert way(list(column), nan_policy="omit").value == 3
    frame = pd.DataFrame({"n": column, "flag": pd.array([True, True, None], "boolean")})
    rows = [row for _, row in frame.iterrows()]
    assert_equal(updated(rows, nan_policy="omit").value, [3, 1])


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "bad",
    [
        datetime.date(2020, 1, 1),
        datetime.datetime(2020, 1, 1),
        datetime.time(12),
        datetime.timedelta(1),
        "1.5",
    ],
    ids=lambda bad: type(bad).__name__,
)
def test_a_column_that_is_not_of_numbers_is_refused(frame_of, bad):
    for number in 1, 1.5:
        frame = frame_of({"x": [number, number], "bad": [bad, None]})
        for take in rm.Mean(nan_policy="omit").extend, rm.Mean().update, rm.running_mean:
            with pytest.raises(TypeError, match="must be real numbers"):
                take(frame)


def test_polars_rows_in_one_column():
    frame = pl.DataFrame({"a": [1, 3], "b": [2.0, 6.0]})
    for column in frame.to_struct(), pl.Series(frame.to_numpy()):
        assert_equal(extended(column).value, [2, 4])
    with pytest.raises(TypeError, match="must be real numbers"):
        extended(frame.with_columns(b=pl.date(2020, 1, 1)).to_struct())


AB, BA = pd.Series({"a": 1.0, "b": 10.0}), pd.Series({"b": 30.0, "a": 3.0})


@pytest.mark.parametrize("schedule", [None, Constant(0.5)])
def test_samples_are_paired_by_label(schedule):
    for way in updated, extended, lambda rows, **options: extended(iter(rows), **options):
        assert_equal(way([AB, BA], schedule=schedule).value, [2, 20])
    assert_equal(rm.running_mean([AB, BA], schedule)[-1], [2, 20])
    assert_equal(rm.running_mean(iter([AB, BA]), schedule)[-1], [2, 20])


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("rows", [1, 300_000])
def test_frames_are_paired_by_column(frame_of, rows):
    ones = np.ones(rows)
    mean = extended(frame_of({"a": ones, "b": 10 * ones}))
    mean.extend(frame_of({"b": 30 * ones, "a": 3 * ones}))
    assert_equal(mean.value, [2, 20])
    mean.extend(frame_of({"b": 0 * ones, "a": 5 * ones}), frame_of({"a": ones, "b": 0 * ones}))
    assert_equal(mean.value, [3, 20])


def test_a_frame_as_one_sample_is_paired_on_both_axes():
    frame = pd.DataFrame([[1, 2], [3, 4]], index=["x", math.nan], columns=["a", "b"])
    assert_equal(updated([frame, frame.iloc[::-1, ::-1]]).value, frame.to_numpy())


def test_labels_survive_copies_pickles_and_merges():
    first, second = updated([AB]), updated([BA])
    assert_equal((first + second).value, [2, 20])
    assert_equal(sum([second, first]).value, [20, 2])
    for twin in copy.copy(first), pickle.loads(pickle.dumps(first)), rm.Mean() + first:
        twin.update(BA)
        assert_equal(twin.value, [2, 20])


def test_a_start_is_paired_by_label():
    assert_equal(updated([BA], schedule=Constant(0.5), initial=AB).value, [2, 20])
    assert_equal(rm.running_mean(BA.to_frame().T, Constant(0.5), initial=AB), [[20, 2]])


def test_weights_are_paired_by_label():
    weights = pd.Series({"b": 3.0, "a": 1.0})
    assert extended(AB, weights).value == rm.running_mean(AB, weights=weights)[-1] == 7.75
    frame = pd.DataFrame({"x": AB, "y": 2 * AB})
    assert_equal(extended(frame, weights).value, [7.75, 15.5])
    assert_equal(rm.running_mean(frame.T, axis=1, weights=weights)[:, -1], [7.75, 15.5])
    mean = updated([AB])
    mean.update(BA, pd.Series({"a": 1.0, "b": 0.0}))
    mean.update(BA, [1, 0])
    assert_allclose(mean.value, [2, 20])


@pytest.mark.parametrize("labels", ["ac", "aa", "abc", (0, 1)])
def test_labels_that_cannot_be_paired_are_refused(labels):
    mean, other = updated([AB]), pd.Series(1.0, index=list(labels))
    for call in (
        lambda: mean.update(other),
        lambda: mean.extend([other]),
        lambda: mean.extend(other.to_frame().T),
        lambda: mean + updated([other]),
        lambda: extended(AB, other),
    ):
        with pytest.raises(ValueError, match="cannot be paired"):
            call()
    assert mean.count == 1


def test_a_failed_call_leaves_no_labels():
    mean = rm.Mean()
    with pytest.raises(ValueError, match="weights must be finite"):
        mean.update(AB, -1)
    mean.update(BA)
    assert_equal(mean.value, [30, 3])
