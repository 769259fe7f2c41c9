"""Stochastic approximation: find the root of a function that can only be observed with noise."""

from rmcore import schedules, targets
from rmcore._core import instruction_set
from rmcore._result import ConvergenceError, Result, Status, Trace
from rmcore._robbins_monro import robbins_monro

__all__ = [
    "ConvergenceError",
    "Result",
    "Status",
    "Trace",
    "instruction_set",
    "robbins_monro",
    "schedules",
    "targets",
]
