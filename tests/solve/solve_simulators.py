"""Targets that other processes can import."""

import os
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
