"""Pairs the elements of labelled samples by label."""

import reprlib
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

Axes: TypeAlias = tuple[Any, ...]  # the labels of the last axes of an array


def axes_of(value: Any) -> Axes:
    """Return those of a pandas object, or the column names of another kind of data frame."""
    if hasattr(value, "axes") and hasattr(value, "iloc") and not hasattr(value, "dask"):
        return tuple(value.axes)
    names = value.column_names if hasattr(value, "column_names") else getattr(value, "columns", ())
    return (tuple(names),) if len(names) else ()


def _listed(labels: Any) -> tuple[Hashable, ...]:
    if isinstance(labels, tuple):
        return labels
    if labels.nlevels == 1 and labels.hasnans:  # which would not equal themselves
        return tuple(None if gap else x for x, gap in zip(labels, labels.isna(), strict=True))
    return tuple(labels.tolist())


def reordered(array: Any, found: Axes, wanted: Axes, name: str) -> Any:
    """Return the array with the labels that it was `found` to have in the `wanted` order."""
    for back, (own, other) in enumerate(zip(reversed(found), reversed(wanted), strict=False)):
        if hasattr(own, "equals") and own.equals(other):
            continue
        if (own := _listed(own)) != (other := _listed(other)):
            array = array[..., _places(own, other, name), *[slice(None)] * back]
    return array


def _places(own: Sequence[Hashable], wanted: Sequence[Hashable], name: str) -> list[int]:
    place = {label: i for i, label in enumerate(own)}
    if len(place) != len(own) or len(wanted) != len(own) or place.keys() != set(wanted):
        raise ValueError(
            f"the labels of {name}, {reprlib.repr(own)}, cannot be paired with "
            f"{reprlib.repr(wanted)}; to pair by position, pass arrays from to_numpy()"
        )
    return [place[label] for label in wanted]


class Order:
    """The order of a sample's elements, which the first sample with labels sets."""

    def __init__(self, axes: Axes | None = None) -> None:
        self.axes = axes

    def impose(self, array: Any, found: Axes, name: str) -> Any:
        if found and self.axes is None:
            self.axes = tuple(map(_listed, found))
        elif found and self.axes:
            return reordered(array, found, self.axes, name)
        return array
