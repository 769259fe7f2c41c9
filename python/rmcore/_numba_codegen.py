"""What the wrapper of a Numba target needs and Numba's language lacks, as generated code."""

# mypy: allow-untyped-decorators

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_COUNTED = (types.Array, types.NumPyRandomGeneratorType)


@intrinsic
def inlined(_: Any, result: Any) -> Any:
    """Return the result of a call, and have LLVM inline the calls so far whatever their size:
    passing a Generator takes as long as a draw from it."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        for block in builder.function.blocks:
            for instruction in block.instructions:
                if instruction.opname == "call":
                    instruction.attributes.add("alwaysinline")
        return arguments[0]

    return result(result), generate


def _pointer_to(kind: Any, address: Any, context: Any, builder: Any) -> Any:
    return builder.bitcast(address, context.get_value_type(kind).as_pointer())


def reader(kind: Any) -> Any:
    """Return a function that reads a tuple of this type from memory."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if len(kind) == 0:
            return context.get_constant_undef(kind)
        value = builder.load(_pointer_to(kind, arguments[0], context, builder))
        if _holds_nothing(kind):
            return _borrowed(kind, value, context, builder)
        context.nrt.incref(builder, kind, value)
        return value

    return intrinsic(lambda _, data: (kind(data), generate))


def _holds_nothing(kind: Any) -> bool:
    """Whether a target could leave no reference in a value of this type, to outlive the call."""
    if isinstance(kind, types.BaseTuple):
        return all(map(_holds_nothing, kind))
    return isinstance(kind, (*_COUNTED, types.Number, types.Boolean, types.NoneType))


def _borrowed(kind: Any, value: Any, context: Any, builder: Any) -> Any:
    """Return the value with no reference counts, whose atomic updates cost more than most targets.
    `hold` keeps it alive."""
    if isinstance(kind, types.BaseTuple):
        parts = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        return context.make_tuple(builder, kind, [_borrowed(*p, context, builder) for p in parts])
    if not isinstance(kind, _COUNTED):
        return value
    fields = context.make_helper(builder, kind, value)
    fields.meminfo = fields.meminfo.type(None)
    return fields._getvalue()


def column_reader(kind: Any) -> Any:
    """Return a function that reads a tuple of floats from one column of a table."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        table, stride, column = arguments
        rows = (builder.mul(stride, stride.type(row)) for row in range(len(kind)))
        values = [builder.load(builder.gep(table, [builder.add(row, column)])) for row in rows]
        return context.make_tuple(builder, kind, values)

    return intrinsic(lambda _, table, stride, column: (kind(table, stride, column), generate))


@intrinsic
def _size_of(_: Any, value: Any) -> Any:
    def generate(context: Any, *_: Any) -> Any:
        return context.get_constant(
            types.intp, context.get_abi_sizeof(context.get_value_type(value))
        )

    return types.intp(value), generate


@intrinsic
def _store(_: Any, value: Any, memory: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(memory)(context, builder, arguments[1]).data
        context.nrt.incref(builder, value, arguments[0])
        builder.store(arguments[0], _pointer_to(value, data, context, builder))

    return types.void(value, memory), generate


@intrinsic
def _drop(_: Any, value: Any, memory: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(memory)(context, builder, arguments[1]).data
        context.nrt.decref(builder, value, builder.load(_pointer_to(value, data, context, builder)))

    return types.void(value, memory), generate


@numba.njit
def hold(args: Any) -> Any:
    """Return memory that holds `args` in Numba's own form, until `release`."""
    memory = np.empty(_size_of(args), np.uint8)
    _store(args, memory)
    return memory


@numba.njit
def release(args: Any, memory: Any) -> None:
    _drop(args, memory)
