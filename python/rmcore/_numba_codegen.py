"""What the wrapper of a Numba target needs and Numba's language lacks, as generated code."""

# mypy: allow-untyped-decorators

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _pointer_to(kind: Any, address: Any, context: Any, builder: Any) -> Any:
    return builder.bitcast(address, context.get_value_type(kind).as_pointer())


def caller(jitted: Any, signature: Any, parameters: int, arg_types: Any) -> Any:
    """Return `call(x, table, stride, column, data)`, which calls `jitted` with x, one column of a
    table of parameters, and the args that `hold` left at `data`.

    The args are lent. A call in Numba's language would count references to them, and those atomic
    updates cost more than most targets.
    """

    def generate(context: Any, builder: Any, own: Any, arguments: Any) -> Any:
        x, table, stride, column, data = arguments
        rows = (builder.mul(stride, stride.type(row)) for row in range(parameters))
        values = [x, *(builder.load(builder.gep(table, [builder.add(r, column)])) for r in rows)]
        if len(arg_types):
            held = builder.load(_pointer_to(arg_types, data, context, builder))
            values += cgutils.unpack_tuple(builder, held, len(arg_types))
        given = zip(values, (own.args[0], *[types.float64] * parameters, *arg_types), strict=True)

        def take(kind: Any) -> Any:
            if isinstance(kind, types.StarArgTuple | types.StarArgUniTuple):
                return context.make_tuple(builder, kind, [take(part) for part in kind])
            return context.cast(builder, *next(given), kind)

        function = context.get_function(numba.typeof(jitted), signature)
        result = function(builder, [take(kind) for kind in signature.args])
        # Otherwise the value passes through memory, and a Generator is copied for each draw.
        for block in builder.function.blocks:
            for instruction in block.instructions:
                if instruction.opname == "call":
                    instruction.attributes.add("alwaysinline")
        return result

    def typed(_: Any, x: Any, table: Any, stride: Any, column: Any, data: Any) -> Any:
        return signature.return_type(x, table, types.intp, types.intp, data), generate

    return intrinsic(typed)


def c_function(function: Any, signature: Any) -> Any:
    """Return a `numba.cfunc` whose one job is to give the address of `function`, as a C function.

    The function must not raise. A cfunc of its own would pass the result through memory, and in a
    single run each step waits for that.
    """
    jitted = numba.njit(signature, forceinline=True)(function)

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        kinds = [context.get_value_type(kind) for kind in (signature.return_type, *signature.args)]
        entry = ir.Function(builder.module, ir.FunctionType(kinds[0], kinds[1:]), "entry")
        entry.linkage = "internal"
        inside = ir.IRBuilder(entry.append_basic_block())
        compiled = jitted.overloads[signature.args]
        context.add_linking_libs([compiled.library])
        _, value = context.call_internal_no_propagate(
            inside, compiled.fndesc, signature, entry.args
        )
        inside.ret(value)
        return builder.ptrtoint(entry, context.get_value_type(types.intp))

    address = intrinsic(lambda _: (types.intp(), generate))
    return numba.cfunc(types.intp())(lambda: address())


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
