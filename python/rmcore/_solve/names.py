"""Unknowns and equations by name: from dicts and pandas objects to the core's rows, and back.

The core gets named entries in the order of their names, so the caller's order changes nothing.
"""

import numbers
import operator
import reprlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, Self

import numpy as np

from rmcore._arguments import FloatArray, Shape

Kind = Literal["number", "array", "dict", "series"]


def is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame)


def is_named(value: object) -> bool:
    return isinstance(value, Mapping) or is_pandas(value)


def plain(label: object) -> int | str:
    """Return a name as JSON can hold it."""
    return int(label) if isinstance(label, numbers.Integral) else str(label)


def in_order(labels: Iterable[Any]) -> list[Any]:
    return sorted(labels, key=lambda label: (isinstance(key := plain(label), str), key))


class Names:
    """The form in which the caller gives and gets an entry for each unknown, or each equation.

    Attributes:
        labels: The names in the caller's order, or the positions where there are none.
        keys: The same in the core's order.
        shape: Of a row in the core. One named entry is a number there.
    """

    def __init__(self, kind: Kind, labels: Iterable[Any]) -> None:
        self.kind, self.labels = kind, list(labels)
        self.named = kind in ("dict", "series")
        self.keys = in_order(self.labels) if self.named else self.labels
        self.size = len(self.labels)
        one = kind == "number" or (self.named and self.size == 1)
        self.shape: Shape = () if one else (self.size,)

    @classmethod
    def unnamed(cls, shape: Shape) -> Self:
        return cls("array", range(shape[0])) if shape else cls("number", [0])

    @classmethod
    def of(cls, value: Any, name: str) -> Self:
        """Return the names of a dict or a Series."""
        labels = list(value.keys())
        if len(set(map(plain, labels))) < len(labels):
            raise ValueError(f"{name} has a name more than once: {reprlib.repr(labels)}")
        return cls("series" if is_pandas(value) else "dict", labels)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kind, self.labels)

    @cached_property
    def _places(self) -> list[int]:
        """Where the core has each of the caller's entries."""
        place = {key: i for i, key in enumerate(self.keys)}
        return [place[label] for label in self.labels]

    @cached_property
    def _pick(self) -> Callable[[Any], Any]:
        return operator.itemgetter(*self.keys)

    def to_core(self, values: Any, axis: int = -1) -> Any:
        return np.take(values, np.argsort(self._places), axis) if self.named else values

    def to_caller(self, values: FloatArray, axis: int = -1) -> FloatArray:
        return values.take(self._places, axis) if self.named and self.shape else values

    def entries(self, value: Any, name: str, owner: str, missing: Any = ...) -> list[Any]:
        """Return a named value's entries in the core's order. `owner` is what gave these names."""
        found = {plain(label): entry for label, entry in value.items()}
        if len(found) < len(value.keys()):
            raise ValueError(
                f"{name} has a name more than once: {reprlib.repr(list(value.keys()))}"
            )
        keys = list(map(plain, self.keys))
        extra = in_order(found.keys() - keys)
        lacking = [key for key in keys if key not in found] if missing is ... else []
        if extra or lacking:
            faults = [f"has {_listed(extra)}, which {owner} does not"] * bool(extra)
            faults += [f"lacks {_listed(lacking)}"] * bool(lacking)
            raise ValueError(
                f"{name} {', and '.join(faults)}; the names in {owner} are {_listed(self.labels)}"
            )
        return [found.get(key, missing) for key in keys]

    def read(self, value: Any, name: str, owner: str, many: bool = False) -> Any:
        """Return a row in the core's order, or `many` of them. Without names, go by position."""
        if type(value) is dict and len(value) == self.size:
            try:
                entries = self._pick(value)
            except KeyError:
                pass
            else:
                return _columns(entries, name) if many and self.shape else entries
        value = _by_field(value)
        if is_named(value) and not (many and getattr(value, "ndim", 2) == 1):
            entries = self.entries(value, name, owner)
            return entries[0] if not self.shape else _columns(entries, name) if many else entries
        if np.shape(value)[int(many) :] != (self.size,):
            return value
        return self.to_core(value) if self.shape else np.squeeze(value, -1)

    def read_point(self, x: Any) -> Any:
        """Return one point or many, which the caller may have named, as the core has them."""
        if not self.named:
            return x
        if not is_named(x := _by_field(x)):
            return self.to_core(x) if self.shape and np.shape(x)[-1:] == self.shape else x
        entries = self.entries(x, "x", "x0")
        return _columns(entries, "x") if self.shape else entries[0]

    def give(self, values: Sequence[Any]) -> Any:
        """Return one row of the core's in the caller's form."""
        if self.kind == "number":
            return values[0]
        if self.kind == "array":
            return np.array(values)
        return self.giver(False)(np.array(values) if self.shape else values[0])

    def giver(self, many: bool) -> Callable[[Any], Any]:
        """Return what gives names to a point of the core's, or to an array of `many`."""
        labels, shape = self.labels, self.shape
        if self.kind == "series":
            pandas = import_module("pandas")
            index, places = pandas.Index(labels), self._places
            if many:
                return lambda x: pandas.DataFrame(x.reshape(len(x), -1)[:, places], columns=index)
            return lambda x: pandas.Series(np.ravel(x)[places], index, copy=False)
        if not shape:
            return lambda x: {labels[0]: x}
        reorder = operator.itemgetter(*self._places)
        if many:
            return lambda x: dict(zip(labels, reorder(x.T.copy()), strict=True))
        return lambda x: dict(zip(labels, reorder(x.tolist())))  # noqa: B905, as strict is slow

    def title(self, index: int, stem: str = "x") -> str:
        """Return what messages call the core's entry of this index."""
        if self.named:
            return str(self.keys[index])
        return f"{stem}[{index}]" if self.shape else stem

    def titled(self, values: Iterable[Any], stem: str = "x") -> list[tuple[str, Any]]:
        """Return a row of the core's with each entry's title, in the caller's order."""
        row = list(values)
        return [(self.title(place, stem), row[place]) for place in self._places]


def _by_field(value: Any) -> Any:
    """Return a named tuple, a record array or another library's data frame as a dict."""
    if hasattr(value, "_asdict"):
        return value._asdict()
    if is_pandas(value):
        return value
    fields = getattr(getattr(value, "dtype", None), "names", None) or getattr(
        value, "columns", None
    )
    return {name: value[name] for name in fields} if fields else value


def _columns(entries: Sequence[Any], name: str) -> Any:
    if len(shapes := set(map(np.shape, entries))) > 1:
        raise ValueError(f"the entries of {name} differ in shape: {sorted(shapes)}")
    stack = np.ma.stack if any(map(np.ma.isMaskedArray, entries)) else np.stack
    return stack(entries, axis=-1)


def _listed(labels: Sequence[object]) -> str:
    most = 12
    return ", ".join([*map(repr, labels[:most]), *["..."] * (len(labels) > most)])
