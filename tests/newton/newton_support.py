"""Runs one equation through each way of calling `newton`."""

import numpy as np
import pytest

import rmcore as rm

COPIES = 5  # more than one vector, and a remainder


def _scalar(f, x0, fprime=None, **options):
    return rm.newton(f, x0, fprime, **options)


def _one_of(many, throw):
    """Return the first of several equal problems, as if it had been solved alone."""
    for field in (many.root, many.last, many.status, many.iterations):
        np.testing.assert_array_equal(field, field[0])
    steps = int(many.iterations[0])
    trace = many.trace and rm.Trace(many.trace.x[:, 0], many.trace.y[:, 0])
    one = rm.Result(
        float(many.last[0]), rm.Status(many.status[0]), steps, steps, many.message, trace
    )
    np.testing.assert_equal(one.root, many.root[0])
    if throw and not one.converged:
        raise rm.ConvergenceError(one)
    return one


def _whole(f, x0, fprime=None, throw=True, **options):
    return _one_of(rm.newton(f, np.full(COPIES, x0), fprime, throw=False, **options), throw)


def _blocks(f, x0, fprime=None, throw=True, **options):
    slope = (lambda x, _: fprime(x)) if callable(fprime) else fprime
    many = rm.newton(
        lambda x, _: f(x), x0, slope, params=(np.zeros(COPIES),), throw=False, **options
    )
    return _one_of(many, throw)


PATHS = {"scalar": _scalar, "whole": _whole, "blocks": _blocks}
on_each_path = pytest.mark.parametrize("newton", PATHS.values(), ids=PATHS)
