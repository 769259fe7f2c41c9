"""Turns one container of real numbers into a NumPy array. A null in a column becomes NaN."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rmcore import _arguments
from rmcore._core import mean as core
from rmcore._mean.labels import Order, axes_of

Array: TypeAlias = NDArray[Any]  # of real numbers, perhaps masked


def as_array(value: Any, name: str, order: Order | None = None) -> Array:
    """Return the numbers in the dtype and layout they have, and with their mask."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value
    if isinstance(value, list | tuple):
        return _from_sequence(value, name, order or Order())
    if _is_instance(value, "numpy.ma", "MaskedArray"):
        data = value.filled(0) if value.dtype.kind == "O" else value.data
        return np.ma.MaskedArray(as_array(data, name), value.mask)
    if _is_instance(value, "pandas", "Series", "DataFrame", "Index"):
        return _from_pandas(value, name)
    if _is_instance(value, "polars", "Series", "DataFrame"):
        return _from_polars(value, name)
    if _is_instance(value, "pyarrow", "Array", "ChunkedArray", "Table", "RecordBatch"):
        return _from_arrow(value, name)
    # A bytearray is text, like bytes, though NumPy reads it as numbers.
    return _from_other(bytes(value) if isinstance(value, bytearray) else value, name)


def split_mask(array: Array) -> tuple[Array, Array | None]:
    if type(array) is np.ndarray:
        return array, None
    mask = np.ma.getmask(array)
    return np.ma.getdata(array), mask if isinstance(mask, np.ndarray) else None


def _is_instance(value: object, module: str, *classes: str) -> bool:
    """Whoever has such an object has imported its module."""
    loaded = sys.modules.get(module)
    return isinstance(value, tuple(getattr(loaded, name, ()) for name in classes))


def _from_other(value: Any, name: str) -> Array:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a regular array: {error}") from None
    if array.dtype.kind in "fiub":
        return array
    if (
        array.dtype.kind == "O"
        and (null := getattr(sys.modules.get("pandas"), "NA", ...)) is not ...
    ):
        is_null = np.reshape([item is null for item in array.flat], array.shape)
        value = np.where(is_null, np.nan, array) if is_null.any() else value
    return _arguments.real_array(value, name)


def _from_sequence(items: list[Any] | tuple[Any, ...], name: str, order: Order) -> Array:
    numbers = np.empty(len(items))
    written, others = core.read_numbers(iter(items), numbers)
    if not others:
        return numbers[:written]
    if not isinstance(others[0], Iterable):
        as_array(others[0], name)  # so that an error shows this item
    kinds = set(map(type, items))
    if not any(hasattr(kind, has) for kind in kinds for has in ("mask", "axes", "schema")):
        return _from_other(items, name)
    # NumPy would drop their masks and labels.
    parts = [order.impose(as_array(item, name), axes_of(item), name) for item in items]
    return joined([part[np.newaxis] for part in parts], name)


def joined(parts: list[Array], name: str) -> Array:
    if len({part.shape[1:] for part in parts}) > 1:
        raise ValueError(f"{name} must all have one shape")
    is_masked = any(type(part) is not np.ndarray for part in parts)
    join: Callable[[list[Array]], Array] = np.ma.concatenate if is_masked else np.concatenate
    return join(parts)


def _refuse(name: str, dtype: object) -> TypeError:
    return TypeError(f"{name} must be real numbers, not a column of {dtype}")


def _from_pandas(table: Any, name: str) -> Array:
    dtypes = set(table.dtypes) if table.ndim == 2 else {table.dtype}
    for dtype in dtypes:
        if dtype.kind in "mMc":
            raise _refuse(name, dtype)
    if len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind != "O" for d in dtypes):
        return _from_other(table, name)
    if all(dtype.kind in "fiub" for dtype in dtypes):
        return np.asarray(table.to_numpy(float, na_value=np.nan))
    objects = table.to_numpy(object)
    return _from_other(np.where(sys.modules["pandas"].isna(objects), np.nan, objects), name)


def _from_polars(table: Any, name: str) -> Array:
    polars = sys.modules["polars"]
    dtypes = table.dtypes if isinstance(table, polars.DataFrame) else [table.dtype]
    if dtypes == [polars.Struct] and isinstance(table, polars.Series):
        return _from_polars(table.struct.unnest(), name)
    if dtypes in ([polars.Array], [polars.Object]):
        return _from_other(table, name)
    for dtype in dtypes:
        if not (dtype.is_numeric() or dtype in (polars.Boolean, polars.Null)):
            raise _refuse(name, dtype)
    return np.asarray(table.cast(polars.Float64).to_numpy())


def _from_arrow(table: Any, name: str) -> Array:
    if hasattr(table, "column_names"):
        columns = [_from_arrow(column, name) for column in table.columns]
        return np.reshape(columns, (len(columns), len(table))).T
    types = sys.modules["pyarrow"].types
    dtype = table.type.value_type if types.is_dictionary(table.type) else table.type
    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null
    if not any(test(dtype) for test in tests):
        raise _refuse(name, dtype)
    return np.asarray(table.cast("float64", safe=False).to_numpy(zero_copy_only=False))
