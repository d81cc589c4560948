"""Explicit SIMD vectors of `VECTOR_SIZE` floats, for sums over the features of one repetition.

LLVM does not vectorise such sums itself: it may not reorder floating-point additions, and the loops are too
short. `compiler.simd_intrinsics` has the compiled counterpart of each function.
"""

import numpy as np

from banditstats.arrays import Array
from banditstats.engine.records import VECTOR_SIZE

type Vector = Array


def broadcast(value: float) -> Vector:
    """Return a vector in which every element is `value`."""
    return np.full(VECTOR_SIZE, value)


def load_broadcast(buffer: Array, offset: int) -> Vector:
    """Return `broadcast(buffer[offset])`."""
    return broadcast(buffer[offset])


def load(buffer: Array, offset: int) -> Vector:
    """Return the vector that starts at `offset`."""
    return buffer[offset : offset + VECTOR_SIZE].copy()


def store(buffer: Array, offset: int, vector: Vector) -> None:
    """Write `vector` at `offset`."""
    buffer[offset : offset + VECTOR_SIZE] = vector


def add(left: Vector, right: Vector) -> Vector:
    """Return the elementwise sum."""
    return np.asarray(left + right)


def multiply(left: Vector, right: Vector) -> Vector:
    """Return the elementwise product."""
    return np.asarray(left * right)


def multiply_add(left: Vector, right: Vector, addend: Vector) -> Vector:
    """Return `left * right + addend`. Compiled code fuses the two operations."""
    return np.asarray(left * right + addend)


def sum_elements(vector: Vector) -> float:
    """Return the sum of the elements of `vector`."""
    total: float = vector.sum()
    return total


def sum_rows(buffer: Array, offset: int) -> Vector:
    """Return the row sums of the square matrix of `VECTOR_SIZE` rows that starts at `offset`."""
    matrix = buffer[offset : offset + VECTOR_SIZE * VECTOR_SIZE].reshape(VECTOR_SIZE, VECTOR_SIZE)
    return np.asarray(matrix.sum(axis=1))
