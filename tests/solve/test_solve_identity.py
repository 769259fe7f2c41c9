"""One checkpoint path serves one problem, and one run at a time."""

import functools
import math
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numba
import numpy as np
import pytest

import rmcore as rm
from rmcore._solve import checkpoint, files, pool
from solve_simulators import line

MU = 3


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


def continuous(x, mu, rng):
    return line(x + 3 - mu, rng)


def binary(x, mu, rng):
    return (rng.logistic(mu, size=np.shape(x)) < x) - 0.5


class Model:
    def __init__(self, model, mu):
        self.model, self.mu = model, mu

    def __call__(self, x, rng):
        return self.model(x, self.mu, rng)


def through_global(model, mu):
    globals()["MU"] = mu
    return lambda x, rng: model(x, MU, rng)


def in_source(model, mu):
    return eval(f"lambda x, rng: model(x, {mu}, rng)", {"model": model})


WAYS = {
    "partial": lambda model, mu: (partial(model, mu=mu), ()),
    "closure": lambda model, mu: (lambda x, rng: model(x, mu, rng), ()),
    "default": lambda model, mu: (lambda x, rng, mu=mu: model(x, mu, rng), ()),
    "object": lambda model, mu: (Model(model, mu), ()),
    "method": lambda model, mu: (Model(model, mu).__call__, ()),
    "global": lambda model, mu: (through_global(model, mu), ()),
    "source": lambda model, mu: (in_source(model, mu), ()),
    "lambda in args": lambda model, mu: (lambda x, f, rng: model(x, f(), rng), (lambda: mu,)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("model", [continuous, binary])
@pytest.mark.parametrize("mode", ["serial", "vectorized", "pool"])
def test_another_simulator_is_refused_and_the_same_one_goes_on(way, model, mode, path):
    def solve(mu, evaluations):
        g, args = WAYS[way](model, mu)
        with ThreadPoolExecutor(2) as threads:
            return rm.solve(
                g, 1.0, args=args, max_evals=evaluations, rng=0, checkpoint=path,
                vectorized=mode == "vectorized", executor=threads if mode == "pool" else None,
            )  # fmt: skip

    solve(3, 400)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="different problem: g is another function"):
        solve(3.01, 400)
    assert path.read_bytes() == before
    assert solve(3, 600).function_calls == 600


@pytest.mark.parametrize(
    "make",
    [
        lambda mu: rm.targets.Tanh(mu, noise=1),
        lambda mu: numba.njit(lambda x, rng: x - mu + rng.standard_normal()),
        lambda mu: lambda x: x**3 - mu,
        lambda mu: lambda x, own=np.random.default_rng(0): x - mu + own.standard_normal(),  # noqa: B008
    ],
)
def test_so_is_a_builtin_compiled_exact_or_self_seeded_one(make, path):
    solve = partial(rm.solve, x0=1.0, max_evals=400, rng=0, checkpoint=path)
    assert solve(make(3)).root == solve(make(3)).root
    with pytest.raises(ValueError, match="different problem"):
        solve(make(5))


@pytest.mark.parametrize("noise", [0, 1])
def test_a_change_that_only_a_replay_can_see(noise, path, monkeypatch):
    def g(x, rng):
        return math.sinh(x) - float(os.getenv("SHIFT")) + (noise and rng.normal())

    monkeypatch.setenv("SHIFT", "3")
    rm.solve(g, 1.0, max_evals=400, checkpoint=path)
    monkeypatch.setenv("SHIFT", "5")
    with pytest.raises(ValueError, match="different problem"):
        rm.solve(g, 1.0, max_evals=400, checkpoint=path)


@pytest.mark.filterwarnings("ignore:The budget")
@pytest.mark.parametrize(
    "g",
    [
        "def g(x, rng):\n    log.append(started)\n    return x - 3 + rng.normal()",
        "def g(x, rng):\n    log.append(x)\n    return (rng.logistic(3) < x) - 0.5",
        "def g(x):\n    return x - 3 + np.random.randn()",
        "def g(x):\n    return (np.random.logistic(3) < x) - 0.5",
        "def g(x, rng):\n    global y\n    y = y / 2 + x - 3 + rng.normal()\n    return y",
    ],
    ids=["a clock", "a log", "own noise", "own yes or no", "state"],
)
def test_an_unchanged_script_resumes(g, path):
    script = f"import time, numpy as np\nlog, started, y = [], time.time(), 0\n{g}"
    for budget in (300, 600, 900):
        if budget < 900:  # the last time in the same process, as in a notebook
            exec(script, names := {})
        result = rm.solve(names["g"], 1.0, max_evals=budget, checkpoint=path, throw=False)
        assert result.function_calls == budget


def test_a_loaded_solver_goes_on_with_any_g(path):
    rm.solve(partial(binary, mu=3), 1.0, max_evals=300, checkpoint=path)
    mended = functools.wraps(line)(lambda x, rng: binary(x, 3, rng))
    rm.Solver.load(path).run(mended, max_evals=600, checkpoint=path)
    assert rm.solve(mended, 1.0, max_evals=600, checkpoint=path).function_calls == 600


def test_a_second_run_at_once_is_refused(path):
    script = "import rmcore, sys; rmcore.solve(lambda x: x, 1.0, checkpoint=sys.argv[1])"
    refusals = []

    def g(x, rng):
        if not refusals:
            with pytest.raises(RuntimeError, match="in use by another run"):
                rm.solve(line, 1.0, checkpoint=path)
            other = subprocess.run([sys.executable, "-c", script, path], capture_output=True)
            refusals.append(other.stderr.decode())
        return line(x, rng)

    assert rm.solve(g, 1.0, max_evals=300, checkpoint=path).function_calls == 300
    assert "in use by another run" in refusals[0]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("refusals", [1, 25])
def test_a_reader_on_windows_only_delays_a_save(refusals, path, monkeypatch):
    monkeypatch.setattr(pool, "PAUSE_EVERY", 0.001)
    monkeypatch.setattr(checkpoint, "SHORTEST_WAIT", 0)
    monkeypatch.setattr(files, "RENAME_WAIT", 0)
    replace, tries, saved_again = os.replace, [], threading.Event()

    def refusing(draft, to):
        tries.append(draft)
        if 1 < len(tries) <= 1 + refusals:
            raise PermissionError(13, "Access is denied")
        replace(draft, to)
        if len(tries) > 1:
            saved_again.set()

    def g(x, rng):
        if not saved_again.is_set():
            time.sleep(0.01)
        return line(x, rng)

    monkeypatch.setattr(os, "replace", refusing)
    with ThreadPoolExecutor(1) as thread:
        rm.solve(g, 1.0, max_evals=2000, executor=thread, checkpoint=path)
    assert len(tries) > 2 + refusals
    assert rm.Solver.load(path).result().function_calls == 2000


@pytest.mark.skipif(os.name != "posix", reason="needs fcntl")
def test_macos_is_asked_to_empty_the_drives_cache(path, monkeypatch):
    fcntl = mock.Mock()
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(files, "fcntl", fcntl)
    rm.Solver(1.0).save(path)
    assert fcntl.fcntl.call_args_list == [mock.call(mock.ANY, fcntl.F_FULLFSYNC)] * 2
