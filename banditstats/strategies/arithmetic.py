"""Scalar arithmetic for compiled formulas. `engine.vector_math` has the vectorizable counterparts."""

from collections.abc import Callable

import numpy as np

# NumPy's functions return inf or NaN where those of `math` raise, as compiled code does. These aliases only
# give them a scalar type.
ceil: Callable[[float], float] = np.ceil
exp: Callable[[float], float] = np.exp
floor: Callable[[float], float] = np.floor
log: Callable[[float], float] = np.log
sqrt: Callable[[float], float] = np.sqrt


def fma(multiplicand: float, multiplier: float, addend: float) -> float:
    """Return multiplicand * multiplier + addend, as a fused multiply-add when compiled."""
    return multiplicand * multiplier + addend


def inverse_sqrt(value: float) -> float:
    """Return 1/√value. The compiled version requires `value` >= 1e-37."""
    return 1 / sqrt(value)


def positive_log(value: float) -> float:
    """Return ln(value). The compiled version requires a finite `value` >= 1e-307."""
    return log(value)


def select(condition: bool, if_true: float, if_false: float) -> float:
    """Return `if_true` where `condition` holds, else `if_false`. Uncompiled, it also accepts arrays.

    Formulas cannot call `np.where` directly, because numba's version allocates.
    """
    return np.where(condition, if_true, if_false)  # type: ignore[return-value]  # 0-d for scalar arguments
