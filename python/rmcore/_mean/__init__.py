"""The incremental mean, and all its intermediate values."""

from rmcore._mean.accumulator import Mean
from rmcore._mean.running import running_mean

__all__ = ["Mean", "running_mean"]
