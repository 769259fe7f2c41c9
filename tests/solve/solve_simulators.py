"""Targets that other processes can import."""

import os
import random
import signal
import time

import numpy as np


def line(x, rng):
    return x - 3 + rng.standard_normal(np.shape(x))


def slow_line(x, seconds, rng):
    if seconds:
        time.sleep(seconds)
    return line(x, rng)


def broken(x, rng):
    raise KeyError("no such model")


def kills_its_process_once(x, marker, rng):
    y = line(x, rng)
    if y > 2.5 and abs(x - 3) < 1:
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return y
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return y


class SolverError(Exception):
    def __init__(self, code, reason):
        super().__init__(f"code {code}: {reason}")


def raises_with_two_arguments(x, rng):
    raise SolverError(7, "the mesh is tangled")


OWN = np.random.default_rng(0)


def draws_globally(x, rng):
    return x - 3 + np.random.standard_normal()  # noqa: NPY002


def draws_from_its_own(x, rng):
    return OWN.logistic(3) < x


def draws_from_both(x, rng):
    return line(x, rng) + line(0, OWN)


def ignores_its_seed(x, seed):
    return x - 3 + random.gauss()


def seeds_the_global_generator(x, seed):
    random.seed(seed)
    return x - 3 + random.gauss()


def decay(x, rng):
    """Counts in eight periods, from a source that fades."""
    return rng.poisson(x[0] * np.exp(-x[1] * np.arange(8))).astype(float)


def fails_while_another_runs(x, folder, error, rng):
    """The first call waits until a second has begun, and then raises."""
    y = line(x, rng)
    try:
        (folder / "first").touch(exist_ok=False)
    except FileExistsError:
        (folder / "second").touch()
        time.sleep(0.3)
        (folder / f"done {y}").touch()
        return y
    while not (folder / "second").exists():
        time.sleep(0.01)
    raise error("the user's error")


def leaves_a_file(x, folder, rng):
    time.sleep(0.25)  # long enough for the worker's own threads to draw from `random`
    (folder / os.urandom(8).hex()).touch()
    return x - 3 + 0.1 * rng.normal()
