"""The digest that tells whether a checkpoint's args are the caller's."""

import dataclasses
import os
import subprocess
import sys
import threading
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rmcore._solve.digest import digest

GRID = np.arange(6.0).reshape(2, 3)


@dataclasses.dataclass
class Model:
    rate: object


def cycle(value):
    model = Model([value])
    model.rate.append(model)
    return model


@pytest.mark.parametrize(
    "forms",
    [
        [1, 1.0, np.float32(1), np.int8(1)],
        [GRID, np.asfortranarray(GRID), GRID.astype(">f4"), GRID.astype(int)],
        [[1, 2], (1.0, 2.0)],
        [{"a": 1, "b": 2}, {"b": 2, "a": 1}],
        [[GRID, GRID], [GRID, GRID.copy()]],
        [Model(threading.Lock()), Model(threading.Lock())],
        [Model(np.random.default_rng()), Model(np.random.default_rng())],
        [cycle(1), cycle(1)],
    ],
)
def test_equal_args_agree(forms):
    assert len({digest((form,)) for form in forms}) == 1


def test_different_args_differ():
    large = np.zeros(200_000)
    values = [
        None, "None", b"None", 1, "1", 1 + 1e-15, 10**30, 10**30 + 1, 1j, Fraction(1, 3),
        [2**60, 1], [2**60 + 1, 1], np.array([2**61]), np.array([2**61 + 1]),
        GRID, GRID.T, GRID.ravel(), large, np.append(large[1:], 1),
        np.array(["a"]), np.array(["b"]), np.array([5], "m8[s]"), np.array([5], "m8[h]"),
        np.ma.array([1, 2], mask=[0, 1]), np.ma.array([2, 1], mask=[1, 0]),
        np.datetime64("2020"), np.datetime64("2021"),
        {"a": 1}, {"a": 2}, {"a"}, Model(1), Model(2), cycle(1), cycle(2), Path("a"), Path("b"),
        np.sin, np.cos, partial(max, 1), partial(max, 2), range(3), range(4),
        pd.DataFrame({"a": [1]}), pd.DataFrame({"a": [2]}), pd.DataFrame({"b": [1]}),
    ]  # fmt: skip
    assert len({digest((value,)) for value in values}) == len(values)


def test_it_is_the_same_in_another_process():
    args = "({'a', 'b', 'c', 'd'}, __import__('types').SimpleNamespace(f=lambda: 0, o=object()))"
    code = f"from rmcore._solve.digest import digest; print(digest({args}))"
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": s}
        )
        for s in "12"
    }
    assert len(digests) == 1


SCRIPT = """
import dataclasses, enum, functools, logging, os, threading
import numpy as np, pandas as pd
from rmcore._solve.digest import digest
log, lock, table = logging.getLogger("model"), threading.Lock(), pd.DataFrame({"a": [1, 2]})
huge = np.broadcast_to(1.0, (10**6, 10**6))
Kind = enum.Enum("Kind", "A B")
@dataclasses.dataclass
class Model:
    rate: float = RATE
    def step(self, x): return even(x) * self.rate if x in {"a", "b", "c"} else Kind.A
def even(x): return odd(x), table, lock
@functools.cache
def odd(x): return even(x), huge, log, os.getpid()
print(digest(lambda x: (Model().step(x), odd(x), even(x)), code=True))
"""


def test_code_counts_by_what_it_reaches_in_any_process():
    def of(rate, hash_seed):
        command = [sys.executable, "-c", SCRIPT.replace("RATE", rate)]
        return subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": hash_seed})

    assert of("1", "1") == of("1", "2") != of("2", "1")
