"""The compiled counterparts of `kernels.simd`, which emit LLVM vector instructions."""

# numba is not type-checked (see pyproject.toml), so its classes and decorators are Any.
# mypy: allow-subclassing-any, allow-untyped-decorators

import itertools
from collections.abc import Callable, Iterable, Sequence

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from banditstats.engine.compiler.record_types import ADDRESS_MEMBER
from banditstats.engine.kernels import simd
from banditstats.engine.records import VECTOR_SIZE
from banditstats.numba_internals import (
    CodeGenerator,
    Intrinsic,
    Signature,
    TargetContext,
    TypingContext,
    declare_function,
)

_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), VECTOR_SIZE)
_LLVM_INDEX = ir.IntType(32)
_ALIGNMENT = 8  # bytes; a vector can start at any float


class _VectorType(types.Type):
    """The numba type of `simd.Vector`."""


_VECTOR = _VectorType("Vector")
register_model(_VectorType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _LLVM_VECTOR)
)


def _create_code_generator(emit: Callable[..., ir.Value | None]) -> CodeGenerator:
    """Adapt `emit(builder, *arguments)` to the interface of `intrinsic`."""

    def generate_code(
        context: TargetContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        result = emit(builder, *arguments)
        return context.get_dummy_value() if result is None else result

    return generate_code


def _emit_shuffle(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, indices: Iterable[int]) -> ir.Value:
    """Select the elements at `indices` from the concatenation of `left` and `right`."""
    index_list = list(indices)
    return builder.shuffle_vector(left, right, ir.VectorType(_LLVM_INDEX, len(index_list))(index_list))


def _emit_float_pointer(builder: ir.IRBuilder, buffer: ir.Value, offset: ir.Value) -> ir.Value:
    address = builder.bitcast(builder.extract_value(buffer, ADDRESS_MEMBER), ir.DoubleType().as_pointer())
    return builder.gep(address, [offset], inbounds=True)


def _emit_vector_pointer(builder: ir.IRBuilder, buffer: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.bitcast(_emit_float_pointer(builder, buffer, offset), _LLVM_VECTOR.as_pointer())


def _emit_broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    vector = builder.insert_element(_LLVM_VECTOR(None), value, _LLVM_INDEX(0))
    return _emit_shuffle(builder, vector, vector, [0] * VECTOR_SIZE)


@intrinsic
def _broadcast(typing_context: TypingContext, value: types.Type) -> Intrinsic:
    return _VECTOR(types.float64), _create_code_generator(_emit_broadcast)


@intrinsic
def _load_broadcast(typing_context: TypingContext, buffer: types.Type, offset: types.Type) -> Intrinsic:
    def emit(builder: ir.IRBuilder, buffer: ir.Value, offset: ir.Value) -> ir.Value:
        return _emit_broadcast(builder, builder.load(_emit_float_pointer(builder, buffer, offset)))

    return _VECTOR(buffer, types.intp), _create_code_generator(emit)


@intrinsic
def _load(typing_context: TypingContext, buffer: types.Type, offset: types.Type) -> Intrinsic:
    def emit(builder: ir.IRBuilder, buffer: ir.Value, offset: ir.Value) -> ir.Value:
        return builder.load(_emit_vector_pointer(builder, buffer, offset), align=_ALIGNMENT)

    return _VECTOR(buffer, types.intp), _create_code_generator(emit)


@intrinsic
def _store(
    typing_context: TypingContext, buffer: types.Type, offset: types.Type, vector: types.Type
) -> Intrinsic:
    def emit(builder: ir.IRBuilder, buffer: ir.Value, offset: ir.Value, vector: ir.Value) -> None:
        builder.store(vector, _emit_vector_pointer(builder, buffer, offset), align=_ALIGNMENT)

    return types.none(buffer, types.intp, _VECTOR), _create_code_generator(emit)


@intrinsic
def _add(typing_context: TypingContext, left: types.Type, right: types.Type) -> Intrinsic:
    return _VECTOR(_VECTOR, _VECTOR), _create_code_generator(ir.IRBuilder.fadd)


@intrinsic
def _multiply(typing_context: TypingContext, left: types.Type, right: types.Type) -> Intrinsic:
    return _VECTOR(_VECTOR, _VECTOR), _create_code_generator(ir.IRBuilder.fmul)


@intrinsic
def _multiply_add(
    typing_context: TypingContext, left: types.Type, right: types.Type, addend: types.Type
) -> Intrinsic:
    def emit(builder: ir.IRBuilder, *operands: ir.Value) -> ir.Value:
        function_type = ir.FunctionType(_LLVM_VECTOR, [_LLVM_VECTOR] * 3)
        function = declare_function(builder.module, function_type, f"llvm.fmuladd.v{VECTOR_SIZE}f64")
        return builder.call(function, operands)

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), _create_code_generator(emit)


@intrinsic
def _sum_elements(typing_context: TypingContext, vector: types.Type) -> Intrinsic:
    def emit(builder: ir.IRBuilder, sums: ir.Value) -> ir.Value:
        half_size = VECTOR_SIZE // 2
        while half_size:
            low_half = _emit_shuffle(builder, sums, sums, range(half_size))
            high_half = _emit_shuffle(builder, sums, sums, range(half_size, 2 * half_size))
            sums = builder.fadd(low_half, high_half)
            half_size //= 2
        return builder.extract_element(sums, _LLVM_INDEX(0))

    return types.float64(_VECTOR), _create_code_generator(emit)


def _emit_pairwise_sums(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """Add adjacent elements of the concatenation of `left` and `right`."""
    even = _emit_shuffle(builder, left, right, range(0, 2 * VECTOR_SIZE, 2))
    odd = _emit_shuffle(builder, left, right, range(1, 2 * VECTOR_SIZE, 2))
    return builder.fadd(even, odd)


@intrinsic
def _sum_rows(typing_context: TypingContext, buffer: types.Type, offset: types.Type) -> Intrinsic:
    def emit(builder: ir.IRBuilder, buffer: ir.Value, offset: ir.Value) -> ir.Value:
        first_row = _emit_vector_pointer(builder, buffer, offset)
        row_pointers = [builder.gep(first_row, [_LLVM_INDEX(row)]) for row in range(VECTOR_SIZE)]
        sums = [builder.load(pointer, align=_ALIGNMENT) for pointer in row_pointers]
        while len(sums) > 1:
            sums = [
                _emit_pairwise_sums(builder, left, right)
                for left, right in itertools.batched(sums, 2, strict=True)
            ]
        return sums[0]

    return _VECTOR(buffer, types.intp), _create_code_generator(emit)


COUNTERPARTS: dict[object, object] = {
    simd.broadcast: _broadcast,
    simd.load_broadcast: _load_broadcast,
    simd.load: _load,
    simd.store: _store,
    simd.add: _add,
    simd.multiply: _multiply,
    simd.multiply_add: _multiply_add,
    simd.sum_elements: _sum_elements,
    simd.sum_rows: _sum_rows,
}
