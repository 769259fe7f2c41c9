from collections.abc import Callable
from typing import Any

from rmcore._arguments import FloatArray
from rmcore._batch import Outcome, Problems
from rmcore._compiled import Compiled
from rmcore._robbins_monro import Plan
from rmcore.targets import _Description

def run_builtin(problems: Problems, plan: Plan, g: _Description, seed: int, /) -> Outcome: ...
def run_samples(problems: Problems, plan: Plan, data: FloatArray, /) -> Outcome: ...
def run_compiled(problems: Problems, plan: Plan, g: Compiled, /) -> Outcome: ...
def run_python(
    problems: Problems, plan: Plan, g: Callable[..., Any], args: tuple[Any, ...], rng: object, /
) -> tuple[Outcome, int, Exception | None]: ...
