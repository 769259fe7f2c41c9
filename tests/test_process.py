"""How rmcore behaves within a process: import, Ctrl-C, the GIL, fork and memory."""

import _thread
import gc
import math
import os
import re
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numba
import numpy as np
import pytest

import rmcore as rm
from rmcore import _core

NOISY_LINE = rm.targets.Polynomial([-1, 1], noise=1)


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


def test_import_needs_only_numpy():
    loaded = python("import sys, rmcore; print(*sys.modules)").stdout.split()
    assert "rmcore" in loaded
    assert not {"matplotlib", "tqdm", "dask", "numba", "scipy"} & set(loaded)


def test_the_environment_chooses_the_instruction_set():
    code, oldest = "import rmcore; print(rmcore.instruction_set())", _core.instruction_sets()[0]
    assert python(code, RMCORE_ISA=oldest).stdout.strip() == oldest
    assert "RMCORE_ISA must be one of" in python(code, RMCORE_ISA="mmx").stderr


def test_statuses_match_the_core():
    header = (Path(__file__).parents[1] / "cpp/include/rmcore/status.hpp").read_text()
    declared = {name.upper(): int(code) for name, code in re.findall(r"(\w+) = (\d+),", header)}
    assert declared == {status.name: status.value for status in rm.Status}


@pytest.mark.parametrize(
    ("g", "x0"),
    [
        (NOISY_LINE, 0.0),
        (NOISY_LINE, np.zeros(100_000)),
        (numba.njit(lambda x: x - 1), np.zeros(1000)),
        (numba.cfunc("float64(float64)")(lambda x: x - 1).ctypes, 0.0),
        (math.tanh, 1.0),
        (np.tanh, np.ones(3)),
    ],
)
def test_ctrl_c_from_another_thread_ends_an_endless_run(g, x0):
    rm.robbins_monro(g, x0, max_iter=1)  # so that the interrupt does not land in a compiler
    timer = threading.Timer(0.1, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        rm.robbins_monro(g, x0, max_iter=10**15, threads=2)
    timer.join()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_work_again_after_fork():
    finished = python("""
import os, numpy as np, rmcore as rm
def work():
    x = np.linspace(1, 2, 400_000)
    line = rm.targets.Polynomial([-x, 1], noise=1)
    runs = rm.robbins_monro(line, 0, max_iter=20, rng=0, threads=2).root
    mean = rm.Mean()
    mean.extend(np.tile(runs, 10))
    return mean.value, rm.newton(rm.targets.Polynomial([-x, 0, 1]), 1, threads=2).root.sum()
before = work()
if (child := os.fork()) == 0:
    os._exit(work() != before)
print(os.waitpid(child, 0)[1])
""")
    assert finished.stdout.strip() == "0", finished.stderr


@pytest.mark.parametrize("x0", [0.0, np.zeros(3)])
def test_calls_and_steps_leave_no_memory_behind(x0):
    def g(x, extra, rng):
        return x - 1 if np.all(x < 5) else 1 / 0

    def work():
        rm.robbins_monro(g, x0, args=([],), max_iter=2000, rng=0)
        for _ in range(500):
            rm.robbins_monro(g, x0 + 9, args=([],), max_iter=50, rng=0, throw=False, trace=True)

    def kept():
        work()
        gc.collect()
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    before, after = kept(), kept()
    tracemalloc.stop()
    assert after - before < 5000


def test_a_long_run_after_a_subinterpreter_has_existed():
    """From then on `PyGILState_Check` says yes on every thread."""
    name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    finished = python(f"""
import _thread, threading, {name} as interpreters, rmcore as rm
interpreters.destroy(interpreters.create())
threading.Timer(0.3, _thread.interrupt_main).start()
try:
    rm.robbins_monro(rm.targets.Polynomial([-1, 1], noise=1), 0.0, max_iter=10**15)
except KeyboardInterrupt:
    print("interrupted")
""")
    assert finished.stdout.strip() == "interrupted", finished.stderr
