"""A digest of `args` that is the same in every process, to tell one problem from another.

Pickle's bytes would not do: they vary with hash seeds, shared references and memory layout.
"""

import copyreg
import hashlib
import numbers
import random
from collections.abc import Iterable, Mapping, Set
from types import ModuleType
from typing import Any

import numpy as np

_BLOCK = 1 << 16  # elements converted at a time, so that a large array is never copied whole
_MAX_DEPTH = 60
# Their state is noise rather than a part of the problem, and often differs between processes.
_RANDOM = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)


def digest(args: tuple[Any, ...]) -> str:
    return _Digester().of(args, 0).hex()


def _hash(kind: str, parts: Iterable[Any] = ()) -> bytes:
    total = hashlib.sha256(kind.encode(errors="backslashreplace"))
    for part in parts:
        total.update(part)
    return total.digest()[:16]


def _number(value: Any) -> str:
    """Equal numbers get the same text, whatever their types."""
    if isinstance(value, numbers.Integral | np.bool_) or float(value).is_integer():
        return hex(int(value))
    return float(value).hex()


class _Digester:
    def __init__(self) -> None:
        # By id, with the object so that the id stays its own. It also ends cycles.
        self._seen: dict[int, tuple[object, bytes]] = {}

    def of(self, value: Any, depth: int) -> bytes:
        if isinstance(value, int | float | np.integer | np.floating | np.bool_):
            if not isinstance(value, np.timedelta64):
                return _hash(_number(value))
        elif value is None or isinstance(value, str | complex):
            return _hash(
                f"text {value!r}" if type(value) is not np.str_ else f"text {str(value)!r}"
            )
        if id(value) not in self._seen:
            self._seen[id(value)] = value, _hash(type(value).__qualname__)
            if depth < _MAX_DEPTH and not isinstance(value, _RANDOM):
                self._seen[id(value)] = value, self._contents(value, depth + 1)
        return self._seen[id(value)][1]

    def _contents(self, value: Any, depth: int) -> bytes:
        if isinstance(value, bytes | bytearray):
            return _hash("bytes", [value])
        if isinstance(value, np.ma.MaskedArray):
            return self.of((np.ma.getmaskarray(value), value.compressed()), depth)
        if isinstance(value, np.ndarray):
            return self._array(np.asarray(value), depth)
        if isinstance(value, list | tuple):
            return _hash("sequence", (self.of(item, depth) for item in value))
        if isinstance(value, Mapping):
            return _hash("mapping", sorted(self.of(item, depth) for item in value.items()))
        if isinstance(value, Set):
            return _hash("set", sorted(self.of(item, depth) for item in value))
        if isinstance(value, ModuleType):
            return _hash(f"module {value.__name__}")
        if isinstance(name := getattr(value, "__qualname__", None), str):  # code goes by its name
            return _hash(f"code {name}", [self.of(getattr(value, "__self__", None), depth)])
        return self._object(value, depth)

    def _array(self, array: Any, depth: int) -> bytes:
        kind = array.dtype.kind
        if kind not in "fbiucmM":
            return self.of(array.tolist(), depth)
        if kind in "mM":
            return self.of((array.dtype.name, array.astype(np.int64)), depth)
        common = "<c16" if kind == "c" else "<f8"  # so that equal values agree across dtypes
        if kind in "iu" and max(-int(array.min(initial=0)), array.max(initial=0)) > 2**53:
            common = "<i8"
        blocks = (array.flat[i : i + _BLOCK].astype(common) for i in range(0, array.size, _BLOCK))
        return _hash(f"array {array.shape}", blocks)

    def _object(self, value: Any, depth: int) -> bytes:
        """Go by the parts that pickle would store, or by the type alone if it would refuse."""
        kind = type(value)
        try:
            reduce = copyreg.dispatch_table.get(kind)
            parts: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            return _hash(kind.__qualname__)
        if not isinstance(parts, str):
            parts = [*parts[1:3], *(list(items) for items in parts[3:5] if items is not None)]
        return _hash(kind.__qualname__, [self.of(parts, depth)])
