from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from rmcore._arguments import FloatArray
from rmcore._batch import Problems
from rmcore._compiled import Compiled
from rmcore._result import Result
from rmcore._robbins_monro import Plan, Report
from rmcore.targets import _Description

def run_builtin(problems: Problems, plan: Plan, g: _Description, seed: int, /) -> Report: ...
def run_samples(problems: Problems, plan: Plan, data: FloatArray, /) -> Report: ...
def run_compiled(problems: Problems, plan: Plan, g: Compiled, /) -> Report: ...
def run_python(
    problems: Problems, plan: Plan, g: Callable[..., Any], args: tuple[Any, ...], rng: object, /
) -> Report: ...
def run_plain(
    g: object,
    x0: object,
    law: object,
    max_iter: object,
    ftol: object,
    average: object,
    shared: object,
    /,
) -> Result | tuple[Result, Exception | None] | None: ...

EPOCHS: int

class Stepper:
    @property
    def x(self) -> Any: ...
    @property
    def count(self) -> Any: ...
    def update(self, y: ArrayLike, at: Any = None) -> None:
        """Take the step `x <- x - a_k * y`, on the elements `at` or on all."""
    def toward(self, sample: ArrayLike, at: Any = None) -> None:
        """Take the step `x <- x + a_k * (sample - x)`, on the elements `at` or on all."""
    def _hold(self, *state: object) -> None: ...
    def _take(self, elements: object, values: FloatArray, are_samples: bool, /) -> int: ...
    def _roots(self) -> FloatArray: ...
