"""Functions from real Cython as targets, with and without the GIL."""

import importlib
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import LowLevelCallable

import rmcore as rm

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

SOLVERS = {
    "newton": lambda f, **options: rm.newton(f, 1.0, **options),
    "many newton": lambda f, **options: rm.newton(f, np.ones(3000), **options),
    "robbins_monro": lambda g, **options: rm.robbins_monro(g, 1.0, **options),
    "many robbins_monro": lambda g, **options: rm.robbins_monro(g, np.ones(70), **options),
    "solve": lambda g: rm.solve(g, 1.0, rng=0),
}
on_each_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
RAISING = ["swallows_error", "raises_error", "raises_error_and_returns_zero"]


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cython")
    source = shutil.copy(Path(__file__).with_name("cython_targets.pyx"), folder)
    subprocess.run([sys.executable, "-m", "Cython.Build.Cythonize", "-qi", source], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        module = importlib.import_module("cython_targets")
    return lambda name: LowLevelCallable.from_cython(module, name)


@on_each_solver
def test_a_function_that_needs_the_gil(target, solver):
    assert solver(target("needs_gil")).root == pytest.approx(2, abs=1e-3)


@on_each_solver
@pytest.mark.parametrize("name", RAISING)
def test_an_error_comes_through(target, solver, name):
    with pytest.raises(KeyError, match="too large") as caught:
        solver(target(name))
    assert "at x = " in caught.value.__notes__[-1]


@pytest.mark.parametrize("solver", ["many newton", "many robbins_monro"])
@pytest.mark.parametrize("name", RAISING)
def test_an_error_comes_through_from_threads_without_the_gil(target, solver, name):
    with pytest.raises(KeyError, match="too large"):
        SOLVERS[solver](target(name), threads=3)


@pytest.mark.parametrize("solver", [rm.newton, rm.robbins_monro, rm.solve])
@pytest.mark.parametrize("name", ["swallows_division", "raises_division"])
def test_division_by_zero_is_no_root(target, solver, name):
    with pytest.raises((rm.ConvergenceError, ValueError)) as caught:
        solver(target(name), 0.0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_newton_steps_back_from_a_domain_error(target):
    assert rm.newton(target("logarithm"), [2, 30]).root == pytest.approx(math.e, rel=1e-15)
