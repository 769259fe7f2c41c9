# cython: language_level=3
"""Functions for `LowLevelCallable.from_cython`, with each way in which Cython passes errors on."""

import math


cdef api double swallows_division(double x) noexcept:
    return 1 / (x - x)


cdef api double raises_division(double x):
    return 1 / (x - x)


cdef api double swallows_error(double x) noexcept nogil:
    if x > 1.5:
        raise KeyError("too large")
    return x - 2


cdef api double raises_error(double x) nogil:
    if x > 1.5:
        raise KeyError("too large")
    return x - 2


cdef api double raises_error_and_returns_zero(double x) except * nogil:
    if x > 1.5:
        raise KeyError("too large")
    return x - 2


cdef api double needs_gil(double x) noexcept:
    return sum([math.tanh(x - 2) / 4 for _ in range(4)])


cdef api double logarithm(double x):
    return math.log(x) - 1
