"""solve: noisy equations, with nothing to tune and an interval for the root."""

from rmcore._solve.function import solve
from rmcore._solve.result import SolveResult
from rmcore._solve.solver import Solver

__all__ = ["SolveResult", "Solver", "solve"]
