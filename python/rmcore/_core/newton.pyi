from typing import Any, Literal

from rmcore._arguments import Column
from rmcore._batch import Outcome, Problems
from rmcore._compiled import Compiled
from rmcore._newton import Plan
from rmcore.targets import _Description

def solve_one(
    f: Any,
    fprime: Any,
    args: tuple[Any, ...],
    x0: Column,
    low: Column,
    high: Column,
    atol: float,
    rtol: float,
    ftol: float,
    max_iter: int,
    trace: list[float] | None,
    /,
) -> tuple[float, int, int, Exception | None]: ...
def solve_python(
    problems: Problems,
    plan: Plan,
    f: Any,
    fprime: Any,
    args: tuple[Any, ...],
    params: tuple[Any, ...],
    /,
) -> tuple[Outcome, Exception | None, int, bool]: ...
def solve_builtin(problems: Problems, plan: Plan, target: _Description, /) -> Outcome: ...
def solve_compiled(
    problems: Problems,
    plan: Plan,
    f: Compiled,
    fprime: Compiled | Literal[True] | None,
    params: tuple[Column, ...],
    /,
) -> Outcome: ...
