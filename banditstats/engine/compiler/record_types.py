"""Lightweight numba types for the structured arrays of `engine.records`.

numba's own record type builds a full array, with shape, strides and negative indexing, at every access to a
field, which is slow to compile. Here a record or a field is only a pointer, whose type holds the layout.
Indices are not checked.
"""

# numba is not type-checked (see pyproject.toml), so its classes and decorators are Any.
# mypy: allow-subclassing-any, allow-untyped-decorators

import functools
import hashlib
import operator
from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import NativeValue, lower_builtin, lower_getattr_generic, models, register_model, unbox

from banditstats.numba_internals import (
    BYTE_POINTER,
    Signature,
    TargetContext,
    UnboxContext,
    copy_bytes,
    register_attribute_typer,
    register_function_typer,
    unbox_array,
)

# The members of the LLVM struct that represents a `RecordArrayType`
ADDRESS_MEMBER = 0
LENGTH_MEMBER = 1


def _hash_dtype(dtype: np.dtype) -> str:
    """Return a short name for `dtype`. numba includes type names in the symbol of every function."""
    return hashlib.sha256(repr(dtype).encode()).hexdigest()[:12]


class PointerType(types.Type):
    """A pointer to a record, or to a fixed-size array inside one.

    Attributes:
        layout: The dtype of the value that it points to.
        element_dtype: The dtype of one element along the first axis of that value.
        alias_scope: Identifies the dtype of the enclosing record.
    """

    def __init__(self, layout: np.dtype, alias_scope: str) -> None:
        self.layout = layout
        self.element_dtype = np.dtype((layout.base, layout.shape[1:]))
        self.alias_scope = alias_scope
        super().__init__(f"Pointer({_hash_dtype(layout)}, {alias_scope})")


class RecordArrayType(types.Type):
    """A contiguous array of records, whose length is known only at run time."""

    def __init__(self, element_dtype: np.dtype) -> None:
        self.element_dtype = element_dtype
        self.alias_scope = _hash_dtype(element_dtype)
        super().__init__(f"Records({self.alias_scope})")


type ContainerType = PointerType | RecordArrayType

register_model(PointerType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, BYTE_POINTER)
)
register_model(RecordArrayType)(
    lambda manager, numba_type: models.StructModel(
        manager, numba_type, [("address", types.voidptr), ("length", types.intp)]
    )
)


@unbox(RecordArrayType)
def _unbox_records(
    records_type: RecordArrayType, array_object: ir.Value, unboxer: UnboxContext
) -> NativeValue:
    """Borrow the array without a reference. The caller keeps it alive, and guarantees its dtype."""
    address, length, is_error = unbox_array(array_object, unboxer)
    records = unboxer.context.get_constant_undef(records_type)
    records = unboxer.builder.insert_value(records, address, ADDRESS_MEMBER)
    records = unboxer.builder.insert_value(records, length, LENGTH_MEMBER)
    return NativeValue(records, is_error=is_error)


# Typing


@functools.cache
def _infer_type(dtype: np.dtype, alias_scope: str) -> types.Type:
    is_scalar = not (dtype.shape or dtype.fields)
    return from_dtype(dtype) if is_scalar else PointerType(dtype, alias_scope)


def _infer_element_type(container: ContainerType) -> types.Type:
    return _infer_type(container.element_dtype, container.alias_scope)


def _infer_field_type(record: PointerType, name: str) -> types.Type | None:
    if name not in (record.layout.fields or ()):
        return None
    return _infer_type(record.layout[name], record.alias_scope)


def _infer_len(container: types.Type) -> Signature | None:
    if not isinstance(container, PointerType | RecordArrayType):
        return None
    return types.intp(container)


def _infer_getitem(container: types.Type, index: types.Type) -> Signature | None:
    if not isinstance(container, PointerType | RecordArrayType):
        return None
    return _infer_element_type(container)(container, types.intp)


def _infer_setitem(container: types.Type, index: types.Type, value: types.Type) -> Signature | None:
    if not isinstance(container, PointerType | RecordArrayType):
        return None
    return types.none(container, types.intp, _infer_element_type(container))


register_attribute_typer(PointerType, _infer_field_type)
register_function_typer(len, _infer_len)
register_function_typer(operator.getitem, _infer_getitem)
register_function_typer(operator.setitem, _infer_setitem)


# Code generation


def set_alias_scope(access: ir.Instruction, container: ContainerType) -> ir.Instruction:
    """Add type-based alias metadata to a load or a store, and return it.

    LLVM then knows that records of different dtypes never overlap, and vectorises without run-time checks.
    """
    module = access.module
    offset = ir.IntType(64)(0)
    root = module.add_metadata(["records"])
    scope = module.add_metadata([container.alias_scope, root, offset])
    access.set_metadata("tbaa", module.add_metadata([scope, scope, offset]))
    return access


@lower_getattr_generic(PointerType)
def _emit_getattr(
    context: TargetContext, builder: ir.IRBuilder, record: PointerType, address: ir.Value, name: str
) -> ir.Value:
    assert record.layout.fields is not None
    byte_offset = record.layout.fields[name][1]
    return builder.gep(address, [context.get_constant(types.intp, byte_offset)], inbounds=True)


@lower_builtin(len, PointerType)
@lower_builtin(len, RecordArrayType)
def _emit_len(
    context: TargetContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    [container_type] = signature.args
    if isinstance(container_type, RecordArrayType):
        return builder.extract_value(arguments[0], LENGTH_MEMBER)
    return context.get_constant(types.intp, container_type.layout.shape[0])


def _emit_element_pointer(
    context: TargetContext,
    builder: ir.IRBuilder,
    container_type: ContainerType,
    container: ir.Value,
    index: ir.Value,
) -> ir.Value:
    element_type = _infer_element_type(container_type)
    if isinstance(element_type, PointerType):
        llvm_type = ir.ArrayType(ir.IntType(8), container_type.element_dtype.itemsize)
    else:
        llvm_type = context.get_data_type(element_type)
    address = container
    if isinstance(container_type, RecordArrayType):
        address = builder.extract_value(container, ADDRESS_MEMBER)
    return builder.gep(builder.bitcast(address, llvm_type.as_pointer()), [index], inbounds=True)


@lower_builtin(operator.getitem, PointerType, types.intp)
@lower_builtin(operator.getitem, RecordArrayType, types.intp)
def _emit_getitem(
    context: TargetContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    container_type = signature.args[0]
    container, index = arguments
    pointer = _emit_element_pointer(context, builder, container_type, container, index)
    if isinstance(signature.return_type, PointerType):
        return builder.bitcast(pointer, BYTE_POINTER)
    return set_alias_scope(builder.load(pointer), container_type)


@lower_builtin(operator.setitem, PointerType, types.intp, types.Number)
@lower_builtin(operator.setitem, RecordArrayType, types.intp, types.Any)
def _emit_setitem(
    context: TargetContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    container_type, _, value_type = signature.args
    container, index, value = arguments
    pointer = _emit_element_pointer(context, builder, container_type, container, index)
    if isinstance(value_type, PointerType):
        copy_bytes(builder, target=pointer, source=value, byte_count=container_type.element_dtype.itemsize)
    else:
        set_alias_scope(builder.store(value, pointer), container_type)
    return context.get_dummy_value()
