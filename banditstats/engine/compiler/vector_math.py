"""The compiled counterparts of `log`, `exp` and `strategies.arithmetic`.

They call no library, so the loops that use them are vectorised.
"""

# numba is not type-checked (see pyproject.toml), so its decorators are Any.
# mypy: allow-untyped-decorators

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from banditstats.numba_internals import Intrinsic, Signature, TargetContext, TypingContext, declare_function
from banditstats.strategies import arithmetic

# ln 2 in two parts. The low bits of the first are zero, so its product with an exponent is exact.
_LN2_HIGH = 6.93147180369123816490e-01
_LN2_LOW = 1.90821492927058770002e-10
_LN2 = _LN2_HIGH + _LN2_LOW
_LOG2_E = 1.4426950408889634

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_BITS_OF_SQRT_HALF = 0x3FE6A09E667F3BCD
# Adding this constant rounds a float to an integer, which then occupies the low bits of the mantissa.
_ROUNDING_SHIFT = 1.5 * 2.0**_MANTISSA_BITS
_BITS_OF_ROUNDING_SHIFT = int(np.float64(_ROUNDING_SHIFT).view(np.int64))

_MIN_UNSCALED_LOG_ARGUMENT = 1e-300  # smaller arguments can be subnormal
_MIN_EXP_ARGUMENT = -708
_MAX_EXP_ARGUMENT = 709.782712893384


@intrinsic
def fma(typing_context: TypingContext, left: types.Type, right: types.Type, addend: types.Type) -> Intrinsic:
    """Compute `left * right + addend`, fused if possible. Unlike fastmath, it rounds alike at every width."""

    def emit(
        context: TargetContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        function_type = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        return builder.call(declare_function(builder.module, function_type, "llvm.fmuladd.f64"), arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


def positive_log(value: float) -> float:
    """Return ln(value) for a positive, finite and normal `value`.

    With value = mantissa·2^exponent and ratio = (mantissa − 1)/(mantissa + 1), ln(mantissa) is the series of
    2·atanh(ratio). Its even and odd terms are separate polynomials, to shorten the dependency chain.
    """
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _BITS_OF_SQRT_HALF) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)  # between √½ and √2
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    fourth = square * square
    even_terms = fma(fma(fma(fma(2 / 19, fourth, 2 / 15), fourth, 2 / 11), fourth, 2 / 7), fourth, 2 / 3)
    odd_terms = fma(fma(fma(2 / 17, fourth, 2 / 13), fourth, 2 / 9), fourth, 2 / 5)
    log_mantissa = ratio * fma(fma(odd_terms, square, even_terms), square, 2.0)
    # AVX2 has no instruction that converts a 64-bit integer to a float.
    float_exponent = np.int64(exponent + _BITS_OF_ROUNDING_SHIFT).view(np.float64) - _ROUNDING_SHIFT
    logarithm: float = fma(float_exponent, _LN2, log_mantissa)
    return logarithm


def log(value: float) -> float:
    """Return ln(value), with the results of `np.log` for 0, negative values, infinity and NaN."""
    argument = np.float64(value)
    is_tiny = argument < _MIN_UNSCALED_LOG_ARGUMENT
    scaled_argument = argument * 2.0**100 if is_tiny else argument
    logarithm = positive_log(scaled_argument) - (100 * _LN2 if is_tiny else 0.0)
    infinity_or_nan = argument if argument > 0 else np.nan
    special_value = -np.inf if argument == 0 else infinity_or_nan
    return logarithm if (argument > 0) & (argument < np.inf) else special_value


def inverse_root(value: float) -> float:
    """Return 1/√value from a fast single-precision estimate and one step of cubic convergence."""
    estimate = np.float64(np.float32(1) / np.sqrt(np.float32(value)))
    error = fma(-value * estimate, estimate, 1.0)
    refined: float = fma(estimate * error, fma(error, 0.375, 0.5), estimate)
    return refined


def exp(value: float) -> float:
    """Return e^value as 2^exponent times the Taylor series of the remainder. Subnormal results become 0."""
    argument = np.float64(value)
    shifted_exponent = fma(argument, _LOG2_E, _ROUNDING_SHIFT)
    exponent = shifted_exponent - _ROUNDING_SHIFT
    remainder = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, argument))
    square = remainder * remainder
    even_terms = fma(fma(1 / 479001600, square, 1 / 3628800), square, 1 / 40320)
    even_terms = fma(fma(even_terms, square, 1 / 720), square, 1 / 24)
    odd_terms = fma(fma(1 / 6227020800, square, 1 / 39916800), square, 1 / 362880)
    odd_terms = fma(fma(odd_terms, square, 1 / 5040), square, 1 / 120)
    higher_terms = fma(fma(odd_terms, square, 1 / 6), remainder, fma(even_terms, square, 0.5))
    series = 1 + fma(higher_terms, square, remainder)
    # 2^(exponent − 1), because 2^exponent itself overflows for the largest arguments.
    biased_exponent = np.float64(shifted_exponent).view(np.int64) + (_EXPONENT_BIAS - 1)
    half_power = np.int64(biased_exponent << _MANTISSA_BITS).view(np.float64)
    if argument < _MIN_EXP_ARGUMENT:
        return 0.0
    return np.inf if argument > _MAX_EXP_ARGUMENT else 2 * series * half_power


def select(condition: bool, if_true: float, if_false: float) -> float:
    """Return `if_true` or `if_false`, as `np.where` does for scalars."""
    return if_true if condition else if_false


COUNTERPARTS: dict[object, object] = {
    math.log: log,
    np.log: log,
    math.exp: exp,
    np.exp: exp,
    arithmetic.fma: fma,
    arithmetic.select: select,
    arithmetic.inverse_sqrt: inverse_root,
    arithmetic.positive_log: positive_log,
}
