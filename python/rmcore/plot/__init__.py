"""Plots through Matplotlib, imported on first use. Each takes `ax=` and returns the Axes."""

from rmcore.plot._loops import iterates, means
from rmcore.plot._solve import fit, paths, response

__all__ = ["fit", "iterates", "means", "paths", "response"]
