import binascii
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import rmcore as rm
from mean_reference import extended, statistics
from rmcore.schedules import Constant, Harmonic, Power

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)


def examples():
    """tests/fixtures/mean_v1.pickle holds these, as format 1 stored them."""
    return {
        "empty": rm.Mean(),
        "plain": extended(1e9 + np.array([4, 7, 13, 16])),
        "weighted and huge": extended([1e300, 3e300, 4e300], [1e-200, 2e-200, 3e-200]),
        "infinite": extended([1, np.inf]),
        "vector": extended([[[1, 2]], [[3, np.nan]], [[8, 4]]], nan_policy="omit"),
        "constant": extended([1, 2, 6], schedule=Constant(0.25), initial=0),
        "harmonic": extended([1, 2, 6], schedule=Harmonic(offset=3)),
        "power": extended([1, 2, 6], schedule=Power(0.5, 0.75, 1)),
        "listed": extended([1, 2, 6], schedule=(0.5, 0.4, 0.3, 0.2)),
    }


def going_on(mean):
    before = statistics(mean)
    mean.update(np.full(np.shape(mean.value), 5.0))
    return np.array([np.broadcast_arrays(*before), np.broadcast_arrays(*statistics(mean))])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_pickled_mean_goes_on_with_the_same_bits(protocol):
    for mean in examples().values():
        twin = pickle.loads(pickle.dumps(mean, protocol))
        assert_equal((twin.schedule, twin.nan_policy), (mean.schedule, mean.nan_policy))
        assert_equal(going_on(twin), going_on(mean))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_pickle_names_only_the_public_class(protocol):
    stored = pickle.dumps(examples(), protocol)
    imports = [(op.name, arg) for op, arg, _ in pickletools.genops(stored) if "GLOBAL" in op.name]
    assert imports == [("GLOBAL", "rmcore Mean") if protocol < 4 else ("STACK_GLOBAL", None)]
    assert b"_core" not in stored
    assert b"_mean" not in stored


def test_format_1_still_opens():
    stored = pickle.loads((Path(__file__).parents[1] / "fixtures/mean_v1.pickle").read_bytes())
    assert statistics(stored["plain"])[:2] == (1e9 + 10, 30)
    for name, mean in examples().items():
        assert_allclose(going_on(stored[name]), going_on(mean), rtol=1e-15)


def one_over_k_plus_one(k):
    return 1 / (k + 1)


class Labelled(rm.Mean):
    def __init__(self, label):
        super().__init__(one_over_k_plus_one)
        self.label = label


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_subclasses_and_callable_schedules(protocol):
    mean = Labelled("loss")
    mean.extend([1, 2, 6])
    twin = pickle.loads(pickle.dumps(mean, protocol))
    assert (type(twin), twin.label) == (Labelled, "loss")
    assert_equal(going_on(twin), going_on(mean))


def state_of(mean):
    return mean.__reduce_ex__(5)[2]


def with_number(index, number):
    numbers = np.frombuffer(state_of(examples()["plain"])["moments"], "<f8").copy()
    numbers[index] = number
    return {"moments": numbers.tobytes(), "crc32": binascii.crc32(numbers)}


@pytest.mark.parametrize(
    "damage",
    [
        {"version": None},
        {"shape": (2,)},
        {"shape": (2**70,)},
        {"shape": None},
        {"schedule": ("Constant", -1.0)},
        {"schedule": ()},
        {"nan_policy": 7},
        {"moments": b""},
        {"moments": "no hex"},
        {"crc32": 0},
        {"labels": (("a", "b"),)},
        with_number(0, -1),
        with_number(0, 1e300),
        with_number(1, 0),
        with_number(2, np.nan),
        with_number(9, 3),
        with_number(12, -1),
    ],
)
def test_a_damaged_state_is_refused(damage):
    mean = extended([1, 3])
    with pytest.raises(ValueError, match="damaged"):
        mean.__setstate__(state_of(examples()["plain"]) | damage)
    assert statistics(mean) == (2, 2, 1, 2)


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="format 2 by a newer rmcore"):
        rm.Mean().__setstate__(state_of(rm.Mean()) | {"version": 2})


def test_any_flipped_bit_in_the_numbers_is_noticed():
    mean = examples()["plain"]
    stored, numbers = pickle.dumps(mean), state_of(mean)["moments"]
    for position in range(len(numbers)):
        damaged = bytearray(stored)
        damaged[stored.index(numbers) + position] ^= 1 << position % 8
        with pytest.raises(ValueError, match="checksum"):
            pickle.loads(damaged)
