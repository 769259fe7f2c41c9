from typing import Any, Literal

from rmcore._arguments import Column
from rmcore._compiled import Compiled
from rmcore._newton_job import Job
from rmcore.targets import _Description

def solve_one(
    f: Any,
    fprime: Any,
    args: tuple[Any, ...],
    x0: float,
    low: float,
    high: float,
    atol: float,
    rtol: float,
    ftol: float,
    max_iter: int,
    trace: list[float] | None,
    /,
) -> tuple[float, int, int, Exception | None]: ...
def solve_python(
    job: Job,
    f: Any,
    fprime: Any,
    args: tuple[Any, ...],
    params: tuple[Any, ...],
    owners: list[Any],
    /,
) -> Exception | None: ...
def solve_builtin(job: Job, target: _Description, /) -> None: ...
def solve_compiled(
    job: Job, f: Compiled, fprime: Compiled | Literal[True] | None, params: tuple[Column, ...], /
) -> None: ...
