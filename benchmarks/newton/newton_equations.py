"""Hard equations with known answers, shared by the robustness table and the tests.

Each formula is written for NumPy, so it also takes arrays and the complex numbers from which its
derivative comes. The true roots come from the same text, evaluated by mpmath at 60 digits.
"""

import functools
import math
from dataclasses import dataclass

import mpmath
import numpy as np

_NAMES = ["exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "expm1", "log1p"]


def _real(x):
    return np.real(x)


def _sign(x):
    return np.sign(_real(x))


def _abs(x):
    return x * _sign(x)


_NUMPY = {name: getattr(np, name) for name in _NAMES} | {
    "atan": np.arctan,
    "asin": np.arcsin,
    "abs": _abs,
    "sign": _sign,
    "step": lambda x: np.where(_real(x) < 0, -1.0, 1.0),
    "floor": lambda x: np.floor(_real(x)),
    "clip": lambda x: np.where(np.abs(_real(x)) < 1, x, _sign(x)),
    "root": lambda x, n: _sign(x) * _abs(x) ** (1 / n),
    "single": lambda x: np.float32(_real(x)) + (x - _real(x)),
}
_EXACT = {name: getattr(mpmath, name) for name in [*_NAMES, "atan", "asin", "sign", "floor"]} | {
    "step": lambda x: -1 if x < 0 else 1,
    "clip": lambda x: max(-1, min(1, x)),
    "root": lambda x, n: mpmath.sign(x) * mpmath.root(abs(x), n),
    "single": lambda x: x,
}


@dataclass(frozen=True)
class Equation:
    """`roots` lists those that an exact change of sign nearby would not confirm."""

    formula: str
    good: float  # starts
    bad: float
    bracket: tuple[float, float] | None = None
    roots: tuple[float, ...] = ()
    accuracy: float = 1e-12  # relative, or absolute at zero; rounding in f may allow no better
    has_root: bool = True

    @functools.cached_property
    def _numpy(self):
        return eval(f"lambda x: {self.formula}", dict(_NUMPY))

    def f(self, x):
        return self._numpy(np.float64(x)) + np.zeros_like(x, float)

    def fprime(self, x):
        """The complex-step derivative, which is exact to rounding."""
        step = 1e-20 * np.where(x == 0, 1e-100, np.maximum(np.abs(x), 1e-280))
        return np.imag(self._numpy(np.complex128(x + 1j * step))) / step

    def is_root(self, x):
        if not (self.has_root and math.isfinite(x)):
            return False
        if any(abs(x - root) <= self.accuracy * (abs(root) or 1) for root in self.roots):
            return True
        with mpmath.workdps(60):
            exact = eval(f"lambda x: {self.formula}", dict(_EXACT))
            reach = mpmath.mpf(self.accuracy) * abs(x)
            try:
                left, right = exact(x - reach), exact(x + reach)
                far = min(abs(exact(x - 100 * reach)), abs(exact(x + 100 * reach)))
                return bool(left * right <= 0 and min(abs(left), abs(right)) <= far)  # not a pole
            except (TypeError, ZeroDivisionError):  # outside the domain
                return False


def _rootless(formula, good, bad, bracket=None):
    return Equation(formula, good, bad, bracket, has_root=False)


E = Equation
ZERO = (0.0,)

FAMILIES = {
    "Smooth": [
        E("x**3 - 5", 1, 0, (0, 5)),
        E("x**3 - 2*x - 5", 2.5, -1, (-2, 4)),
        E("x**3 - 2*x + 2", -2, 0, (-4, 2)),
        E("cos(x) - x", 1, -30, (-1, 2)),
        E("sin(x) - x/2", 2, 1.05, (1, 3.2)),
        E("exp(x) - 2", 1, -40, (-3, 4)),
        E("x*exp(x) - 10", 2, -5, (0, 5)),
        E("x - 0.9*sin(x) - 0.3", 1, 100, (0, 3.2)),
        E("x - 0.999*sin(x) - 0.001", 0.2, 6.28, (0, 3.2)),
        E("x**10 - 0.2", 0.9, 0.01, (0, 5)),
        E("x**20 - 1.5", 1.1, 300, (0, 5)),
        E("x**5 - x - 1", 1.3, 0, (-1, 3)),
        E("x**2 - (1 - x)**15", 0.3, 5, (0, 1)),
        E("(1 + 19**4)*x - (1 - 20*x)**4", 0.001, 0.5, (0, 1)),
        E("2*x*exp(-20) - 2*exp(-20*x) + 1", 0.05, 1, (0, 1)),
        E("exp(-10*x)*(x - 1) + x**10", 0.6, 0.1, (0, 1)),
        E("exp(x**2 + 7*x - 30) - 1.1", 3.1, 0, (2, 4)),
        E("x**2 - exp(x) - 3*x + 2", 0, 50, (-2, 3)),
        E("cosh(x) - 1000", 7, 0, (0, 20)),
        E("x + 0.8*sin(10*x)/4 - 3", 3, -20, (0, 10)),
        E("x/10 + sin(x) - 3", 20.5, 0, (0, 50)),
        E("100*sum((1 + x)**-k for k in range(1, 31)) - 1200", 0.1, 5, (0.001, 1)),
    ],
    "Plateaus and tails": [
        E("atan(x)", 0.5, 3, (-10, 25), ZERO),
        E("atan(x - 1000)", 999.5, 0, (0, 5000)),
        E("tanh(x - 3) - 0.5", 3, 50, (-20, 60)),
        E("clip(x - 100)", 99.5, 0, (0, 333)),
        E("clip(x + 1e9) + 0.25", -1e9, 1, (-1e10, 1e3)),
        E("1/(1 + exp(-x)) - 0.999", 6, -50, (-30, 30)),
        E("x*exp(-x)", 0.3, 2, (-1, 30), ZERO),
        E("(x - 2)*exp(-x**2)", 1.9, 5, (-3, 9)),
        E("x/(1 + x**2)", 0.3, 2, (-7, 20), ZERO),
        E("exp(-x**2) - 0.5", 1, 12, (0, 20)),
        E("exp(-x) - 1e-100", 230, 0, (0, 500)),
        E("1 - 2*exp(-(x - 7)**2)", 6, 0, (0, 7)),
        E("x*exp(-1/x**2)", 0.2, 1, (-1, 4), ZERO, 0.04),
        E("(x - 1)/(1 + (x - 1)**4)", 1.2, -6, (-50, 20)),
    ],
    "Edges of the domain": [
        E("log(x) - 1", 2, 30, (0.1, 100)),
        E("log(x) + 20", 1e-9, 1, (1e-30, 1)),
        E("log(x) - 300", 1e130, 1, (1, 1e200)),
        E("log(x - 1) + 15", 1.0000003, 10, (1 + 1e-12, 10)),
        E("sqrt(x) - 0.001", 2e-6, 100, (0, 100)),
        E("sqrt(x) - 3", 5, -4, (0, 100)),
        E("sqrt(2 - x**2)", 1.4, 0.1, None, (2**0.5, -(2**0.5))),
        E("asin(x) - 1.5", 0.99, 5, (-1, 1)),
        E("x*log(x) + 0.2", 0.7, 0.36, (0.4, 2)),
        E("log(x/(1 - x)) - 12", 0.99999, 0.01, (1e-9, 1 - 1e-9)),
        E("1/sqrt(x) + 2*log(1e-4 + 2.51e-5/sqrt(x))/log(10)", 0.02, 5, (1e-4, 1)),
        E("sin(x)/x - 0.9", 1, 0, (0.01, 3)),
    ],
    "Multiple roots": [
        E("x**2", 0.1, 1e6, None, ZERO),
        E("x**3", 0.1, 1e6, (-1, 2), ZERO),
        E("x**9", 0.1, 40, (-1, 4), ZERO),
        E("(x - 1)**2", 1.2, -300, None, (1,)),
        E("(x - 1.1)**3", 1, 100, (0, 3)),
        E("(x - 0.3)**4", 0.5, -70, None, (0.3,)),
        E("(x - 2)**7*exp(x)", 2.1, 30, (0, 5)),
        E("(x - 3)**2*(x**2 + 1)", 3.3, 0, None, (3,)),
        E("(x**2 - 2)**2", 1.5, 0, None, (2**0.5, -(2**0.5))),
        E("(exp(x) - 3)**2", 1, -9, None, (math.log(3),)),
        E("(cos(x) - x)**3", 1, -20, (0, 2)),
        E("log(x)**2", 1.3, 50, None, (1,)),
        E("tanh(x - 5)**2", 4.6, 0, None, (5,)),
        E("abs(x**2 - 3)", 2, 0, None, (3**0.5, -(3**0.5))),
        E("(x - 1)**2 - 1e-20", 1.1, -50, (1, 2)),
    ],
    "Steep": [
        E("root(x, 3)", 0.1, 1e5, (-1, 2), ZERO),
        E("root(x**2 - 2, 3)", 1.5, 0, (0, 3)),
        E("root(x - 0.7, 2)", 1, -1e3, (0, 3)),
        E("root(x**3 - 5, 9)", 2, -3, (0, 3)),
        E("root(exp(x) - 3, 25)", 1, 20, (0, 3)),
        E("atan(1e6*(x - 0.3))", 0.300001, 4, (0, 1)),
        E("tanh(1e10*(x**2 - 2))", 1.4142135624, 0.1, (0, 3)),
        E("atan(1e14*(x**2 - 3))", 1.73, 10, (0, 3)),
        E("clip(1e9*(x - 0.1)) - 0.3", 0.1, -5, (-1, 1)),
        E("(x - 1)/((x - 1)**2 + 1e-18)", 1 + 1e-10, 3, (0, 2.5)),
        E("exp(500*x) - 2", 0.001, 1, (-1, 1)),
        E("sqrt(abs(x - 0.3))", 0.4, 9, None, (0.3,)),
    ],
    "Huge and tiny scales": [
        E("x**2 - 9e-26", 4e-13, 1e-9, (0, 1)),
        E("x**2 - 2e-200", 1e-100, 1, (0, 1)),
        E("x**2 - 2e200", 1e100, 1, (0, 1e150)),
        E("x**3 - 1e-30", 2e-10, -1e10, (-1, 1)),
        E("1e-300*(x**2 - 2)", 1, 1e4, (0, 10)),
        E("1e300*(x**2 - 2)", 1, 1e8, (0, 10)),
        E("x - 1e300", 2e300, 1, (0, 1e308)),
        E("x - 1e-300", 2e-300, 1, (-1, 1)),
        E("1/x - 1e-12", 9e11, 1, (1, 1e15)),
        E("1/x - 1e12", 9e-13, 1, (1e-15, 1)),
        E("exp(x) - 1e200", 460, 0, (0, 700)),
        E("exp(x - 1.7e9) - 3", 1.7e9 + 1, 1.7e9 - 90, (1.7e9 - 100, 1.7e9 + 100)),
        E("1e-14*expm1(x/0.026) - 1e-3", 0.65, 5, (0, 2)),
    ],
    "Noisy from rounding": [
        E("x**3 - 3.3*x**2 + 3.63*x - 1.331", 1, 20, (0, 3), (1.1,), 1e-4),
        E("x**2 - 0.2*x + 0.01", 0.2, -9, None, (0.1,), 1e-7),
        E("x**2 - 1.4*x + 0.49", 1, 50, None, (0.7,), 1e-7),
        E("((((x - 5)*x + 10)*x - 10)*x + 5)*x - 1", 1.1, -7, (0, 3), (1,), 1e-2),
        E("x**4 - 8*x**3 + 24*x**2 - 32*x + 16", 2.2, -7, None, (2,), 1e-3),
        E("exp(x) - 1 - x", 0.3, -20, None, ZERO, 1e-7),
        E("x - sin(x)", 0.3, 20, (-1, 2), ZERO, 1e-7),
        E("cosh(x) - 1", 0.3, 50, None, ZERO, 1e-7),
        E("exp(x) - 1 - 1e-10", 1e-9, 5, (-1, 1), (), 1e-5),
        E("exp(x) - 1 - 1e-20", 0.1, -5, (-1, 2), ZERO),
        E("log(1 + x) + x - 1e-12", 0.01, 9, (-0.5, 2), (), 1e-3),
        E("(x + 1e8) - 1e8 - 0.3", 0.2, -1e4, (0, 1), (), 1e-7),
        E("single(x)**3 - 5", 2, 90, (0, 5), (), 1e-6),
        E("x**2 - 2 + 1e-9*sin(1e15*x)", 1, 70, (0, 5), (2**0.5, -(2**0.5)), 1e-8),
        E("0.1/(1 + x) + 0.7/(1 + x)**2 - 0.8", 0.1, 9, (-0.5, 1), (0, -1.875)),
    ],
    "Roots beside poles and jumps": [
        E("1/x - 2", 0.4, 2, (0.01, 10)),
        E("1/(x - 1) - 5", 1.15, 0, (1.001, 10)),
        E("tan(x) - x", 4.5, 1.7, (3.2, 4.7), ZERO, 1e-7),
        E("tan(x) - 1000", 1.5697, 2, (0, 1.5707)),
        E("1 + 1/(1 - x) + 1/(2 - x) + 1/(3 - x)", 1.4, -10, (1.001, 1.999)),
        E("x**-12 - x**-6", 0.95, 3, (0.5, 3)),
        E("x - 3 + step(x - 1)", 2.5, -4, (-5, 9)),
        E("(x - 4)/(x - 1)", 3.5, 0, (1.5, 20)),
    ],
    "No root": [
        _rootless("x**2 + 4", 2, 1e5),
        _rootless("x**4 - 2*x**2 + 3", 1.1, 0.0005),
        _rootless("2 + sin(x)", 4, 100),
        _rootless("1 + 0*x", 0, 5),
        _rootless("x**2 + 1e-30", 1e-3, 7),
        _rootless("(x - 1)**2 + 1e-20", 1.1, -30),
        _rootless("(x - 1)**4 + 1e-40", 1.1, -30),
        _rootless("abs(x - 1) + 1e-12", 1.1, 3),
        _rootless("sqrt((x - 2)**2 + 1e-22)", 2.1, -5),
        _rootless("cos(x) + 1 + 1e-13", 3, 0),
        _rootless("sqrt(x) + 1e-6", 1, 100),
        _rootless("exp(-x)", 0, 800),
        _rootless("exp(-x**2)", 1, 0.01),
        _rootless("1 - tanh(x)", 0, 30),
        _rootless("1/(1 + x**2)", 1, 1e-4),
        _rootless("sqrt(x**2 + 1) - x", 1, -50),
        _rootless("log(x + 1) - log(x)", 1, 1e6),
        _rootless("exp(x) + 1e-200", 0, 50),
        _rootless("1/(x - 1)", 2, -9, (0, 3)),
        _rootless("1/(x**2 - 2)", 1.5, 0, (0, 3)),
        _rootless("1/cos(x)", 1.5, 0, (1, 2)),
        _rootless("1/(x**3 - 3.3*x**2 + 3.63*x - 1.331)", 1, 5, (0, 3)),
        _rootless("x + 1e-6/x", 1, -40, (-1, 2)),
        _rootless("step(x - 0.3)", 0, 50, (0, 1)),
        _rootless("x - 1 + 0.5*step(x - 1)", 1.1, -9, (0, 3)),
        _rootless("x - 1 + 1e-9*step(x - 1)", 1.1, -9, (0, 3)),
        _rootless("x + 1e-6*step(x)", 0.1, -9, (-1, 3)),
        _rootless("floor(x) - 2.5", 2.9, -9, (0, 7)),
        _rootless("step(x - 2)*exp(x**2)", 2.1, 20, (0, 20)),
        _rootless("1e-20*step(x - 1e-8)", 0, 1, (-1, 1)),
    ],
}
EQUATIONS = [equation for family in FAMILIES.values() for equation in family]
