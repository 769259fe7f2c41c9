"""A digest of `args` or of g that is the same in every process, to tell problems apart.

Pickle's bytes would not do: they vary with hash seeds, shared references and memory layout.
"""

import contextlib
import copyreg
import functools
import hashlib
import itertools
import numbers
import random
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Set
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

_BLOCK = 1 << 16  # elements converted at a time, so that a large array is never copied whole
_MAX_DEPTH = 60
_MOST_ITEMS, _MOST_ELEMENTS = 10_000, 1 << 20  # read of each container and array that code names


def digest(value: object, code: bool = False) -> str:
    """With `code`, the caller's functions and classes count by what they do, and not by name."""
    return _Digester(code).of(value, 0).hex()


def _named_globals(function: FunctionType) -> dict[str, Any]:
    """Return the globals that a function names, and what it names in the caller's own modules."""
    names: set[str] = set()
    codes = [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    found = {
        name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())
    }
    for name, module in list(found.items()):
        if isinstance(module, ModuleType) and _is_callers(module.__name__):
            found |= {
                f"{name}.{each}": vars(module)[each] for each in sorted(names & vars(module).keys())
            }
    return found


@functools.cache
def _is_callers(module: str | None) -> bool:
    """Whether this module is no installed library."""
    if module not in sys.modules or module == "__main__":
        return True
    path = getattr(sys.modules[module], "__file__", None)
    installed = map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))
    return bool(path and not path.startswith(tuple(installed)) and "site-packages" not in path)


def _is_random(value: object) -> bool:
    """A generator's state is noise, not a part of the problem, and often differs between runs."""
    kinds = random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator
    return isinstance(value, kinds)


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
    def __init__(self, code: bool) -> None:
        self._code = code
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
            if depth < _MAX_DEPTH and not _is_random(value):
                # Code may name anything at all, and what cannot be read counts by its type.
                with contextlib.suppress(*[Exception] * self._code):
                    contents = _excerpt(value) if self._code else value
                    self._seen[id(value)] = value, self._contents(contents, depth + 1)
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
        if self._code and (parts := definition(value)) is not None:
            return self.of(parts, depth)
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
        return _hash(kind.__qualname__, [self.of((parts, kind) if self._code else parts, depth)])


def _excerpt(value: Any) -> Any:
    """Return enough of a large value to tell it from another."""
    if isinstance(value, np.ndarray) and value.size > _MOST_ELEMENTS:
        stretch = _MOST_ELEMENTS // 64
        starts = np.linspace(0, value.size - stretch, 64, dtype=np.int64)
        return value.shape, [value.flat[start : start + stretch] for start in starts]
    if isinstance(value, Mapping) and not isinstance(value, dict | MappingProxyType):
        return type(value).__qualname__, getattr(value, "__dict__", None)  # it may be on disk
    if isinstance(value, list | tuple | dict | Set) and len(value) > _MOST_ITEMS:
        items = (
            () if isinstance(value, Set) else value.items() if isinstance(value, dict) else value
        )
        return len(value), list(itertools.islice(items, _MOST_ITEMS))
    return value


def definition(value: Any) -> object:
    """Return what makes a piece of code what it is, wherever it stands in its file."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, CellType):
        with contextlib.suppress(ValueError):  # an empty one
            return [value.cell_contents]
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, FunctionType):
        bound = value.__closure__, value.__defaults__, value.__kwdefaults__
        own = _is_callers(value.__module__) and _is_callers(value.__globals__.get("__name__"))
        return bound, (value.__code__, _named_globals(value)) if own else value.__qualname__
    if isinstance(value, type):
        members = {
            name: member
            for name, member in vars(value).items()
            if isinstance(member, FunctionType) or not name.startswith("_")
        }
        return (members, value.__bases__) if _is_callers(value.__module__) else None
    if isinstance(value, property):
        return value.fget
    return getattr(value, "__dict__", {}).get("__wrapped__")  # as Numba and functools keep it
