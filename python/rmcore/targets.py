"""Builtin targets, which run in C++ with SIMD, on every core and without the GIL."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rmcore import _arguments
from rmcore._arguments import Column, Shape
from rmcore._callbacks import show
from rmcore._core.targets import evaluate

__all__ = ["Polynomial", "Samples", "Tanh"]

_Description: TypeAlias = tuple[str, list[Column], Column]


class _Formula:
    """A function of x whose parameters are numbers, or arrays with one for each problem."""

    _kind: ClassVar[str]

    def __init__(self, parameters: dict[str, ArrayLike], noise: ArrayLike) -> None:
        self._labelled: dict[str, Any] = {
            k: v for k, v in {**parameters, "noise": noise}.items() if hasattr(v, "axes")
        }
        _arguments.check_labels(self._labelled)
        self._parameters = {k: _arguments.finite_values(v, k) for k, v in parameters.items()}
        self.noise = _arguments.finite_values(noise, "noise")
        if np.any(self.noise < 0):
            raise ValueError("noise is a standard deviation, and cannot be negative")
        self._noisy = bool(np.any(self.noise))
        self._columns = self._parameters | {"noise": self.noise}
        self.shape = _arguments.common_shape(self._columns)
        self._is_laid_out = all(_arguments.is_column(v, self.shape) for v in self._columns.values())

    def _describe(self, shape: Shape) -> _Description:
        """Return the target as the bindings take it, for problems of this shape."""
        if self._is_laid_out and self.shape in (shape, ()):
            return self._kind, list(self._parameters.values()), self.noise
        *parameters, noise = [_arguments.column(v, shape) for v in self._columns.values()]
        return self._kind, parameters, noise

    def __call__(self, x: ArrayLike, rng: Any = None) -> Any:
        """Return one observation at each x. Any noise is drawn from `rng`."""
        points = _arguments.real_values(x, "x")
        shape = _arguments.common_shape({"x": points} | self._columns)
        count = math.prod(shape)
        normals = _arguments.generator(rng).standard_normal(count) if self._noisy else None
        y = evaluate(self._describe(shape), _arguments.column(points, shape), normals, count)
        return y.reshape(shape) if shape else float(y[0])


class Polynomial(_Formula):
    """A polynomial plus Gaussian noise of standard deviation `noise`.

    Args:
        coefficients: From the lowest power up: x**3 - 5 is `[-5, 0, 0, 1]`. Each may be an array
            with a value for each problem. Arrays of float64 are not copied.
        noise: A number, or such an array.
    """

    _kind = "polynomial"

    def __init__(self, coefficients: Iterable[ArrayLike], noise: ArrayLike = 0) -> None:
        if isinstance(coefficients, np.poly1d | dict | set) or not np.iterable(coefficients):
            raise TypeError("coefficients must be a sequence, from the lowest power up")
        if hasattr(coefficients, "domain"):
            raise TypeError("coefficients must be a sequence; for a NumPy series, p.convert().coef")
        named = {f"coefficients[{power}]": value for power, value in enumerate(coefficients)}
        if not named:
            raise ValueError("coefficients must not be empty")
        super().__init__(named, noise)

    @property
    def coefficients(self) -> tuple[Column, ...]:
        return tuple(self._parameters.values())

    def __repr__(self) -> str:
        return f"Polynomial([{', '.join(map(show, self.coefficients))}], noise={show(self.noise)})"


class Tanh(_Formula):
    """tanh((x - root) / scale) plus Gaussian noise of standard deviation `noise`.

    Its slope is positive and bounded, as the Robbins-Monro theorem asks. Each argument may be an
    array with a value for each problem.

    Args:
        root: Where it is zero.
        scale: One over its slope there.
        noise: 0 for none.
    """

    _kind = "tanh"

    def __init__(self, root: ArrayLike = 0, scale: ArrayLike = 1, noise: ArrayLike = 0) -> None:
        super().__init__({"root": root, "scale": scale}, noise)
        self.root, self.scale = self._parameters.values()
        if np.any(self.scale == 0):
            raise ValueError("scale must not be zero")

    def __repr__(self) -> str:
        return f"Tanh(root={show(self.root)}, scale={show(self.scale)}, noise={show(self.noise)})"


class Samples:
    """x - data[k] at step k. Its root is the mean of the data, and Robbins-Monro's default
    schedule makes each iterate the mean so far.

    Args:
        data: Steps run along axis 0; further axes are separate problems.
    """

    _noisy = True

    def __init__(self, data: ArrayLike) -> None:
        self.data = _arguments.real_array(data, "data")
        if self.data.ndim == 0 or len(self.data) == 0:
            raise ValueError(f"data must hold one or more samples, and has shape {self.data.shape}")
        self._labelled: dict[str, Any] = {"data": data.iloc[0]} if hasattr(data, "iloc") else {}
        self.shape: Shape = self.data.shape[1:]
        self._columns: dict[str, Column] = {"each sample": self.data[0, ...]}

    def _rows(self, steps: int, shape: Shape) -> _arguments.FloatArray:
        """Return a row for each step: one sample, or one for each problem of this shape."""
        rows = self.data[:steps]
        if math.prod(self.shape) == 1:
            return _arguments.contiguous(rows.reshape(steps))
        aligned = rows.reshape(steps, *[1] * (len(shape) - len(self.shape)), *self.shape)
        return _arguments.filled(aligned, (steps, *shape))

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"Samples({show(self.data)})"


_BUILTIN = (_Formula, Samples)
