"""Stochastic approximation: find the root of a function that can only be observed with noise."""

from rmcore import schedules, targets
from rmcore._core import instruction_set
from rmcore._result import ConvergenceError, Result, Status, Trace

__all__ = [
    "ConvergenceError",
    "Result",
    "Status",
    "Trace",
    "instruction_set",
    "schedules",
    "targets",
]
