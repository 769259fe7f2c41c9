import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_allclose, assert_equal

from mean_reference import extended, statistics
from rmcore.schedules import Power

SAMPLES = 1e6 + np.random.default_rng(0).standard_normal((400, 6, 5))


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    # With no dashboard the scheduler still serves HTTP, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(dashboard_address=None, **options) as cluster, Client(cluster) as connected:
        yield connected


def assert_same(found, expected):
    for own, other in zip(statistics(found), statistics(expected), strict=True):
        assert np.shape(own) == np.shape(other)
        assert_allclose(own, other, rtol=1e-14)


@pytest.mark.parametrize("chunks", [(20, -1, -1), ((150, 0, 250), 4, 2)])
@pytest.mark.parametrize("schedule", [None, Power(0.5)])
def test_a_dask_array_gives_the_mean_of_its_data(chunks, schedule):
    mean = extended(SAMPLES[:7], schedule=schedule)
    mean.extend(da.from_array(SAMPLES, chunks))
    assert_same(mean, extended(np.concatenate([SAMPLES[:7], SAMPLES]), schedule=schedule))


def test_weights_masks_and_gaps():
    lazy, weights = da.from_array(SAMPLES, (150, 4, 5)), SAMPLES - 1e6 + 9
    for given in weights[:, 0, 0], weights:
        assert_same(extended(lazy, given), extended(SAMPLES, given))
        assert_same(extended(lazy, da.from_array(given, 170)), extended(SAMPLES, given))
    masked = extended(np.ma.masked_greater(SAMPLES, 1e6))
    assert_same(extended(da.ma.masked_greater(lazy, 1e6)), masked)
    assert_same(extended(da.where(lazy > 1e6, np.nan, lazy), nan_policy="omit"), masked)


def test_chunks_of_unknown_length():
    x = da.arange(100, chunks=10)
    kept = x[x > 54]
    assert statistics(extended(kept)) == statistics(extended(range(55, 100)))
    assert_same(extended(kept, kept), extended(range(55, 100), range(55, 100)))
    assert extended(x[x < 0]).count == 0


def test_the_data_stay_on_the_workers():
    class Pinned(np.ndarray):
        def __reduce_ex__(self, protocol):
            raise AssertionError("a chunk left its worker")

    def chunk(value):
        get_worker()
        return np.full(1000, value).view(Pinned)

    parts = [da.from_delayed(dask.delayed(chunk)(i), (1000,), int) for i in range(5)]
    assert extended(da.concatenate(parts)).value == 2


def test_an_error_on_the_cluster_changes_nothing():
    mean = extended([1, 3])
    with pytest.raises(ValueError, match="weights must be finite"):
        mean.extend(da.ones(10, chunks=3), np.arange(10)[::-1] - 1)
    with pytest.raises(ValueError, match="do not match"):
        mean.extend(da.ones(10), np.ones(9))
    with pytest.raises(ValueError, match="chunked as the samples"):
        mean.extend((x := da.ones(10, chunks=5))[x > 0], np.ones(10))
    with pytest.raises(TypeError, match="at least one axis"):
        mean.extend(da.ones(10).sum())
    with pytest.raises(TypeError, match="real numbers"):
        mean.extend(da.ones(10, dtype=complex))
    assert_equal(statistics(mean), (2, 2, 1, 2))


def test_a_dask_frame_has_nulls_and_labels():
    mean = extended(pd.DataFrame({"a": [1], "b": [10]}), nan_policy="omit")
    frame = pd.DataFrame({"b": pd.array([30, None], "Int64"), "a": [2.0, 3.0]})
    mean.extend(dd.from_pandas(frame, npartitions=2))
    assert_equal((mean.value, mean.count), ([2, 20], [3, 2]))
