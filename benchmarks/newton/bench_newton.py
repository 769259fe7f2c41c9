"""Newton's method through each interface, beside SciPy, Numba and Boost.Math."""

import math
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numba
import numpy as np
from scipy import optimize, special

import rmcore as rm
from harness import Row

MILLION = 1_000_000
# A peer may stop at a step this small: converging quadratically, it is then at full precision.
STEP = 1e-8
FULL = 1e-13


def cubic(x):
    return x * x * x - 5.0


def cubic_slope(x):
    return 3.0 * x * x


def cubic_pair(x):
    return x * x * x - 5.0, 3.0 * x * x


def kepler(x, mean, e):
    return x - e * np.sin(x) - mean


def kepler_slope(x, mean, e):
    return 1.0 - e * np.cos(x)


@numba.njit
def kepler_pair(x, mean, e):
    return x - e * math.sin(x) - mean, 1.0 - e * math.cos(x)


compiled_kepler, compiled_kepler_slope = numba.njit(kepler), numba.njit(kepler_slope)


@numba.njit(inline="always")
def plain_newton(pair, x, a, b):
    for _ in range(50):
        value, slope = pair(x, a, b)
        step = value / slope
        x -= step
        if abs(step) <= STEP * abs(x):
            break
    return x


@numba.njit(inline="always")
def cube_pair(x, constant, linear):
    return (x * x + linear) * x + constant, 3.0 * x * x + linear


@numba.njit(inline="always")
def tanh_pair(x, root, scale):
    value = math.tanh((x - root) / scale)
    return value, (1.0 - value * value) / scale


@numba.njit(parallel=True, error_model="numpy")
def cube_loop(x0, constant):
    roots = np.empty(len(constant))
    for i in numba.prange(len(constant)):
        roots[i] = plain_newton(cube_pair, x0, np.float64(constant[i]), 0.0)
    return roots


@numba.njit(parallel=True, error_model="numpy")
def blind_cube_loop(x0, constant):
    """The eight steps that the hardest problem needs, in SIMD, with no test of any kind."""
    roots = np.full(len(constant), x0)
    for block in numba.prange(len(constant) // 200):
        x, c = roots[200 * block : 200 * block + 200], constant[200 * block : 200 * block + 200]
        for _ in range(8):
            for i in range(200):
                value, slope = cube_pair(x[i], c[i], 0.0)
                x[i] -= value / slope
    return roots


@numba.njit(parallel=True, error_model="numpy")
def tanh_loop(x0, root):
    roots = np.empty(len(root))
    for i in numba.prange(len(root)):
        roots[i] = plain_newton(tanh_pair, x0, root[i], 2.0)
    return roots


@numba.njit(error_model="numpy")
def kepler_loop(x0, mean, e):
    roots = np.empty(len(mean))
    for i in range(len(mean)):
        roots[i] = plain_newton(kepler_pair, x0[i], mean[i], e[i])
    return roots


def root_of(*arguments, **options):
    return lambda: rm.newton(*arguments, **options).root


def replayed(f, x0, fprime, params):
    """Return a solve, and a function that makes only the same calls of f and fprime."""
    calls = []

    def recording(*arguments):
        calls.append([array.copy() for array in arguments])
        return f(*arguments)

    root = rm.newton(recording, x0, fprime, params=params).root

    def replay():
        for arguments in calls:
            f(*arguments), fprime(*arguments)
        return root

    return root_of(f, x0, fprime, params=params), replay


def scalar_rows():
    def scipy_newton(*arguments, **options):
        return {"scipy.optimize.newton": partial(optimize.newton, *arguments, **options)}

    def row(name, ours, peers, goal=None):
        return Row(f"One Newton solve, {name}", ours, peers, goal=goal, rtol=FULL)

    peer = scipy_newton(cubic, 1.0, cubic_slope)
    yield row("Python target", lambda: rm.newton(cubic, 1.0, cubic_slope).root, peer, goal=35)
    yield row("value and derivative together", root_of(cubic_pair, 1.0, True), peer)
    yield row("secant", root_of(cubic, 1.0), scipy_newton(cubic, 1.0, tol=1e-10))
    brent = {"scipy.optimize.brentq": partial(optimize.brentq, cubic, 0.0, 5.0, xtol=1e-15)}
    yield row("secant within bounds", root_of(cubic, 2.5, bounds=(0.0, 5.0)), brent)
    yield row("with a trace", root_of(cubic, 1.0, cubic_slope, trace=True), peer)
    yield row("builtin", root_of(rm.targets.Polynomial([-5, 0, 0, 1]), 1.0), peer)
    f, fprime = numba.njit(cubic), numba.njit(cubic_slope)
    yield row("compiled target", root_of(f, 1.0, fprime), scipy_newton(f, 1.0, fprime))


def builtin_rows():
    def row(name, constant, goal=None, x0=1.0, **options):
        ours = root_of(rm.targets.Polynomial([constant, 0, 0, 1]), x0, **options)
        if constant.dtype != np.float64:  # the conversion is part of the work
            ours = lambda: rm.newton(rm.targets.Polynomial([constant, 0, 0, 1]), x0).root  # noqa: E731
        peers = {"Numba prange": partial(cube_loop, x0, constant)}
        return Row(name, ours, peers, len(constant), "solve", goal, FULL)

    rng = np.random.default_rng(0)
    many = -rng.uniform(1, 10, 10 * MILLION)
    usual = many[:MILLION]
    yield row("A million Newton solves, builtin", usual, goal=5)
    blind = {"Eight unchecked steps": partial(blind_cube_loop, 1.0, usual)}
    ours = root_of(rm.targets.Polynomial([usual, 0, 0, 1]), 1.0)
    yield Row("Builtin Newton, beside its limit", ours, blind, MILLION, "solve", is_limit=True)
    yield row("A thousand Newton solves, builtin", many[:1000])
    yield row("Ten million Newton solves, builtin", many)
    yield row("Builtin Newton within bounds", usual, bounds=(0, 10))
    yield row("Builtin Newton, float32 coefficients", usual.astype(np.float32))
    yield row("Builtin Newton, strided coefficients", many[: 2 * MILLION : 2])
    yield row("Builtin Newton from a far start", usual, x0=100.0)
    root = rng.uniform(0.1, 2, MILLION)
    ours, peers = (
        root_of(rm.targets.Tanh(root, 2), 1.0),
        {"Numba prange": partial(tanh_loop, 1.0, root)},
    )
    yield Row("Builtin Newton on tanh", ours, peers, MILLION, "solve", rtol=FULL)


def kepler_rows():
    def problems(count):
        rng = np.random.default_rng(1)
        mean, e = rng.uniform(0.01, 2 * np.pi, count), rng.uniform(0, 0.9, count)
        return mean, (mean, e)  # the usual start is the mean anomaly

    def row(name, count, fprime=kepler_slope, goal=None, given="params", **options):
        x0, params = problems(count)
        ours = root_of(kepler, x0, fprime, **{given: params}, **options)
        peer = partial(optimize.newton, kepler, x0, fprime, params, STEP if fprime else 1e-10)
        return Row(name, ours, {"scipy.optimize.newton": peer}, count, "solve", goal, 1e-12)

    yield row("A million Kepler solves, NumPy target", MILLION, goal=2)
    yield row("A hundred Kepler solves, NumPy target", 100)
    yield row("Ten thousand Kepler solves, NumPy target", 10_000)
    yield row("Kepler by secant steps, NumPy target", 200_000, None)
    yield row("Kepler within bounds, NumPy target", 200_000, bounds=(0, 7))
    yield row("Kepler with a trace, NumPy target", 200_000, trace=True)
    yield row("Kepler on whole arrays, as written for SciPy", 200_000, given="args")

    x0, params = problems(MILLION)
    ours, calls = replayed(kepler, x0, kepler_slope, params)
    name, peers = "NumPy Kepler, beside its limit", {"The target's calls alone": calls}
    yield Row(name, ours, peers, MILLION, "solve", is_limit=True)

    peers = {"Numba loop": partial(kepler_loop, x0, *params)}
    for name, f, fprime, goal in [
        ("A million Kepler solves, compiled target", kepler_pair, True, 1 / 1.5),
        (
            "Kepler, compiled target and derivative apart",
            compiled_kepler,
            compiled_kepler_slope,
            None,
        ),
    ]:
        ours = root_of(f, x0, fprime, params=params)
        yield Row(name, ours, peers, MILLION, "solve", goal, 1e-12)


def cheap_target_rows():
    """Here the solver's own work is most of the time."""
    a = np.random.default_rng(2).uniform(1, 10, MILLION)
    f, fprime, x0 = (lambda x, a: x * x * x - a), (lambda x, a: 3.0 * x * x), np.ones(MILLION)
    peers = {"scipy.optimize.newton": partial(optimize.newton, f, x0, fprime, (a,), STEP)}
    for name, given in [("in blocks", "params"), ("on whole arrays", "args")]:
        ours = root_of(f, x0, fprime, **{given: (a,)})
        yield Row(f"A million cube roots {name}, NumPy target", ours, peers, MILLION, "solve")


def mispricing(volatility, moneyness, price):
    """Black and Scholes's call on a forward of 1, a year from expiry, less its quoted price."""
    d = volatility / 2 - moneyness / volatility
    return special.ndtr(d) - np.exp(moneyness) * special.ndtr(d - volatility) - price


def vega(volatility, moneyness, _):
    d = volatility / 2 - moneyness / volatility
    return np.exp(-d * d / 2) / math.sqrt(2 * math.pi)


def other_target_rows():
    rng = np.random.default_rng(3)
    for count in (50, 30_000, 3 * MILLION):
        moneyness, volatility = rng.uniform(-0.2, 0.2, count), rng.uniform(0.15, 0.8, count)
        params = moneyness, mispricing(volatility, moneyness, 0)
        x0 = np.full(count, 0.5)
        ours = root_of(mispricing, x0, vega, params=params)
        peers = {"scipy.optimize.newton": partial(optimize.newton, mispricing, x0, vega, params)}
        yield Row(f"Newton on {count:,} implied volatilities", ours, peers, count, "solve")

    z = 10 ** rng.uniform(-1, 6, 300_000)
    f, fprime = (lambda w, z: w * np.exp(w) - z), (lambda w, _: (w + 1) * np.exp(w))
    peers = {"scipy.optimize.newton": partial(optimize.newton, f, np.log1p(z), fprime, (z,))}
    ours = root_of(f, np.log1p(z), fprime, params=(z,))
    yield Row("Newton on Lambert's equation", ours, peers, len(z), "solve")


def boost_rows():
    here, compiler = Path(__file__).parent, os.getenv("CXX", "c++")
    include = b"#include <boost/version.hpp>"
    if subprocess.run(
        [compiler, "-xc++", "-E", "-"], input=include, capture_output=True
    ).returncode:
        print("Boost's headers are not installed, so its rows are left out.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "newton_boost")

        def run(*arguments):
            if not program.exists():
                flags = ["-std=c++20", "-O2", f"-I{here.parents[1] / 'cpp' / 'include'}"]
                source = here / "newton_boost.cpp"
                subprocess.run([compiler, *flags, source, "-o", program], check=True)
            return tuple(map(float, subprocess.check_output([program, *arguments]).split()))

        for name, problem in [("cube root", "cube"), ("Kepler", "kepler")]:
            ours, peers = (
                partial(run, "rmcore", problem),
                {"Boost.Math": partial(run, "boost", problem)},
            )
            yield Row(
                f"C++ scalar Newton, {name}",
                ours,
                peers,
                2000,
                "solve",
                rtol=FULL,
                self_timed=True,
            )


def rows():
    yield from scalar_rows()
    yield from builtin_rows()
    yield from kepler_rows()
    yield from cheap_target_rows()
    yield from other_target_rows()
    yield from boost_rows()
