"""Stochastic approximation: find the root of a function that can only be observed with noise.

`solve` and `calibrate` need no tuning and give an error bar. `robbins_monro`, `newton` and `Mean`
are the textbook loops.
"""

from rmcore import plot, schedules, targets
from rmcore._core import __version__, instruction_set
from rmcore._embedding import get_cmake_dir, get_include
from rmcore._mean import Mean, running_mean
from rmcore._newton import newton
from rmcore._result import ConvergenceError, Result, Status, Trace
from rmcore._robbins_monro import robbins_monro
from rmcore._solve import CalibrationResult, Solver, SolveResult, calibrate, solve
from rmcore._stepper import RobbinsMonro

__all__ = [
    "CalibrationResult",
    "ConvergenceError",
    "Mean",
    "Result",
    "RobbinsMonro",
    "SolveResult",
    "Solver",
    "Status",
    "Trace",
    "__version__",
    "calibrate",
    "get_cmake_dir",
    "get_include",
    "instruction_set",
    "newton",
    "plot",
    "robbins_monro",
    "running_mean",
    "schedules",
    "solve",
    "targets",
]
