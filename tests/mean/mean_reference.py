"""Exact means and variances, and the ways into rmcore that must all match them."""

import functools
import math
import operator
from fractions import Fraction

import numpy as np

import rmcore as rm

EPS = Fraction(2) ** -52
TINIEST = Fraction(2) ** -1074
LARGEST = Fraction(np.finfo(float).max)
MEAN_TOLERANCE = 4 * EPS  # times the mean of |x|
VARIANCE_TOLERANCE = 32 * EPS  # times the variance


def _as_integers(numbers):
    """Return Python integers, and the unit in which they count. Fractions would be slow."""
    fractions, exponents = np.frexp(np.asarray(numbers, float))
    lowest = int(exponents.min())
    digits = np.ldexp(fractions, 53).astype(np.int64).astype(object)
    return digits << (exponents - lowest).astype(object), Fraction(2) ** (lowest - 53)


class Exact:
    def __init__(self, samples, weights=None):
        self.x, self.unit = _as_integers(samples)
        self.w = np.ones(len(self.x), object) if weights is None else _as_integers(weights)[0]

    @functools.cached_property
    def _sums(self):
        wx = self.w * self.x
        return self.w.sum(), self.w @ self.w, wx.sum(), abs(wx).sum(), wx @ self.x

    def check(self, value, variance, std):
        total, weight_squares, first, absolute, second = self._sums
        self._check_mean(value, first, absolute, total)
        pairs = total**2 - weight_squares
        if pairs == 0:
            assert math.isnan(variance)
            return
        exact = Fraction(second * total - first**2, pairs) * self.unit**2
        if math.isinf(variance):
            assert exact * (1 + VARIANCE_TOLERANCE) > LARGEST
        else:
            assert abs(Fraction(variance) - exact) <= VARIANCE_TOLERANCE * exact + TINIEST
        if math.isinf(std):
            assert exact * (1 + VARIANCE_TOLERANCE) > LARGEST**2
        else:
            slack = VARIANCE_TOLERANCE * Fraction(std) + TINIEST
            assert max(Fraction(std) - slack, 0) ** 2 <= exact <= (Fraction(std) + slack) ** 2

    def check_running(self, means):
        """Check the first values, the last, and some between."""
        x, w = self.x, self.w
        sums = np.cumsum(w * x), np.cumsum(w * abs(x)), np.cumsum(w)
        n = len(x)
        assert len(means) == n
        for i in {*range(min(n, 100)), *range(0, n, n // 200 + 1), n - 1}:
            if sums[2][i] == 0:
                assert math.isnan(means[i])
            else:
                self._check_mean(means[i], *(each[i] for each in sums))

    def _check_mean(self, value, first, absolute, total):
        error = abs(Fraction(value) - Fraction(first, total) * self.unit)
        assert error <= MEAN_TOLERANCE * Fraction(absolute, total) * self.unit + TINIEST


def extended(samples, weights=None, **options):
    mean = rm.Mean(**options)
    mean.extend(samples, weights)
    return mean


def updated(samples, weights=None, **options):
    mean = rm.Mean(**options)
    for i, x in enumerate(samples):
        mean.update(x, None if weights is None else weights[i])
    return mean


def merged(samples, weights=None, **options):
    """Cut the samples at random, and merge the parts in a random order."""
    rng = np.random.default_rng(len(samples))
    cuts = [0, *np.sort(rng.integers(0, len(samples) + 1, 12)), len(samples)]
    parts = [
        extended(samples[cut], None if weights is None else weights[cut], **options)
        for cut in map(slice, cuts, cuts[1:])
    ]
    return functools.reduce(operator.add, (parts[i] for i in rng.permutation(len(parts))))


class _Element:
    def __init__(self, mean):
        self._mean = mean

    def __getattr__(self, name):
        return np.ravel(getattr(self._mean, name))[0]


def _as_column(way, order, samples, weights=None, **options):
    table = np.empty((len(samples), 25), order=order)
    table[:] = np.reshape(samples, (-1, 1))
    table[:, 1] = 7
    return _Element(way(table, weights, **options))


def in_wide_table(samples, weights=None, **options):
    return _as_column(extended, "C", samples, weights, **options)


def in_column_major_table(samples, weights=None, **options):
    return _as_column(extended, "F", samples, weights, **options)


def in_vector_updates(samples, weights=None, **options):
    return _as_column(updated, "C", samples, weights, **options)


SEQUENTIAL_WAYS = [updated, extended, in_wide_table, in_column_major_table, in_vector_updates]
WAYS = [*SEQUENTIAL_WAYS, merged]


def statistics(mean):
    return mean.value, mean.variance, mean.stderr, mean.count
