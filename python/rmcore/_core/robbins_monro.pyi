from collections.abc import Callable
from typing import Any

from rmcore import schedules, targets
from rmcore._arguments import Column, FloatArray
from rmcore._compiled import Compiled
from rmcore._robbins_monro import Job

def run_one(
    g: Callable[..., Any],
    args: tuple[Any, ...],
    rng: object,
    x0: Column,
    schedule: schedules._Description,
    steps: int,
    ftol: float,
    average: bool,
    low: Column,
    high: Column,
    trace_x: FloatArray | None,
    trace_y: FloatArray | None,
    progress: Callable[[int], None],
    /,
) -> tuple[float, float, int, int, int, Exception | None]: ...
def run_builtin(job: Job, description: targets._Description, seed: int, /) -> None: ...
def run_samples(job: Job, data: FloatArray, /) -> None: ...
def run_compiled(job: Job, g: Compiled, /) -> None: ...
def run_python(
    job: Job, g: Callable[..., Any], args: tuple[Any, ...], rng: object, /
) -> tuple[int, Exception | None]: ...
