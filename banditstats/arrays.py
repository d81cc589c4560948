"""Array types, and the few array operations that every layer needs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ArrayOrFloat = Array | float
Index = Any  # anything that indexes an array; NumPy has no public type for it

_CACHE_LINE_BYTES = 64


def safe_divide(numerator: ArrayOrFloat, denominator: ArrayOrFloat, default: ArrayOrFloat = np.nan) -> Array:
    """Return numerator / denominator, and `default` where the denominator is not positive."""
    is_positive = denominator > 0
    if isinstance(is_positive, np.ndarray) and np.count_nonzero(is_positive) == is_positive.size:
        return np.asarray(numerator / denominator)  # the common case is several times faster
    return np.where(is_positive, numerator / np.where(is_positive, denominator, 1), default)


def sum_by_group(group_index: Array, values: Array, group_count: int) -> Array:
    """Return the sum of `values` in each group, along their first axis."""
    if values.ndim == 1:
        return np.bincount(group_index, values, group_count)
    width = math.prod(values.shape[1:])
    keys = group_index[:, None] * width + np.arange(width)
    sums = np.bincount(keys.ravel(), values.ravel(), group_count * width)
    return sums.reshape(group_count, *values.shape[1:])


def reduce_by_group(reducer: np.ufunc, group_index: Array, values: Array, group_count: int) -> Array:
    """Return the smallest (`np.fmin`) or largest (`np.fmax`) value in each group. NaN for an empty one."""
    result = np.full(group_count, np.nan)
    reducer.at(result, group_index, values)
    return result


def take_per_row(values: Array, column_index: Array) -> Array:
    """Return `values[row, column_index[row]]` for each row."""
    return values[np.arange(len(values)), column_index]


def allocate_aligned_zeros(count: int, dtype: np.dtype = np.dtype(float)) -> Any:  # noqa: B008
    """Return zeros that start on a cache line, so that no vector load crosses one."""
    byte_count = count * dtype.itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.__array_interface__["data"][0] % _CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype)


def combine_codes(first: Array, second: Array) -> Array:
    """Return consecutive integers for the distinct pairs of two arrays of non-negative integers."""
    _, codes = np.unique(first * (int(second.max()) + 1) + second, return_inverse=True)
    return codes
