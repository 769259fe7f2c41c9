"""solve and calibrate: noisy equations and fits, with nothing to tune and an interval for x."""

from rmcore._solve.calibration import calibrate
from rmcore._solve.function import solve
from rmcore._solve.result import CalibrationResult, SolveResult
from rmcore._solve.solver import Solver

__all__ = ["CalibrationResult", "SolveResult", "Solver", "calibrate", "solve"]
