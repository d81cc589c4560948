"""The compiled counterparts of the generic functions in `kernels.memory`.

An intrinsic receives the numba types of the arguments, and returns a signature and a code generator.
"""

# numba is not type-checked (see pyproject.toml), so its decorators are Any.
# mypy: allow-untyped-decorators

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from banditstats.engine.compiler.record_types import (
    ADDRESS_MEMBER,
    LENGTH_MEMBER,
    PointerType,
    RecordArrayType,
    set_alias_scope,
)
from banditstats.engine.kernels import memory
from banditstats.numba_internals import (
    Intrinsic,
    Signature,
    TargetContext,
    TypingContext,
    create_typing_error,
)


def _list_member_types(memory_type: types.Type) -> list[types.Type]:
    return list(memory_type) if isinstance(memory_type, types.BaseTuple) else [memory_type]


@intrinsic
def _read_memory(
    typing_context: TypingContext, template: types.Type, slots: PointerType, lane: types.Type
) -> Intrinsic:
    def emit(
        context: TargetContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        _, slots_address, lane_value = arguments
        lane_index = context.cast(builder, lane_value, lane, types.intp)
        row_type = ir.ArrayType(ir.DoubleType(), slots.layout.shape[1])
        rows = builder.bitcast(slots_address, row_type.as_pointer())
        values = []
        for slot in range(len(_list_member_types(template))):
            pointer = builder.gep(rows, [context.get_constant(types.intp, slot), lane_index], inbounds=True)
            values.append(set_alias_scope(builder.load(pointer), slots))
        if isinstance(template, types.BaseTuple):
            return context.make_tuple(builder, template, values)
        return values[0]

    return template(template, slots, lane), emit


@intrinsic
def _flatten_memory(typing_context: TypingContext, value: types.Type, template: types.Type) -> Intrinsic:
    member_types = _list_member_types(value)
    is_numeric = all(isinstance(member_type, types.Number | types.Boolean) for member_type in member_types)
    if not is_numeric or len(member_types) != len(_list_member_types(template)):
        raise create_typing_error(f"A hook returns {value}, but the memory was declared as {template}")
    result_type = types.UniTuple(types.float64, len(member_types))

    def emit(
        context: TargetContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        is_tuple = isinstance(value, types.BaseTuple)
        floats = []
        for index, member_type in enumerate(member_types):
            member = builder.extract_value(arguments[0], index) if is_tuple else arguments[0]
            floats.append(context.cast(builder, member, member_type, types.float64))
        return context.make_tuple(builder, result_type, floats)

    return result_type(value, template), emit


@intrinsic
def _get_block(
    typing_context: TypingContext, records: types.Type, block: types.Type, block_count: types.Type
) -> Intrinsic:
    def emit(
        context: TargetContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        array, block_value, block_count_value = arguments
        if not isinstance(records, RecordArrayType):  # None
            return array
        block_length = builder.udiv(builder.extract_value(array, LENGTH_MEMBER), block_count_value)
        record_size = context.get_constant(types.intp, records.element_dtype.itemsize)
        byte_offset = builder.mul(builder.mul(block_length, block_value), record_size)
        address = builder.gep(builder.extract_value(array, ADDRESS_MEMBER), [byte_offset])
        array = builder.insert_value(array, address, ADDRESS_MEMBER)
        return builder.insert_value(array, block_length, LENGTH_MEMBER)

    return records(records, types.intp, types.intp), emit


COUNTERPARTS: dict[object, object] = {
    memory.read_memory: _read_memory,
    memory.flatten_memory: _flatten_memory,
    memory.get_block: _get_block,
}
