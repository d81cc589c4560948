"""Counter-based random draws: a value depends only on its seed, not on the lane, worker or order of calls."""

from typing import overload

import numpy as np
from numpy import float64, int64, uint64
from numpy.typing import NDArray

from banditstats.strategies.arithmetic import exp, fma, inverse_sqrt, log, positive_log, sqrt

Bits = np.uint64  # a seed, or 64 random bits
BitsArray = NDArray[np.uint64]

_SPLITMIX_INCREMENT = uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio
_FLOAT_ONE_BITS = uint64(0x3FF0000000000000)  # the sign and exponent of floats in [1, 2)


@overload
def advance_bits(seed: Bits, count: int) -> Bits: ...
@overload
def advance_bits(seed: BitsArray, count: int) -> BitsArray: ...
@overload
def advance_bits(seed: Bits | BitsArray, count: NDArray[np.integer]) -> BitsArray: ...
def advance_bits(seed: Bits | BitsArray, count: int | NDArray[np.integer]) -> Bits | BitsArray:
    """Return the seed `count` positions further along the SplitMix64 stream."""
    return seed + uint64(count) * _SPLITMIX_INCREMENT


@overload
def mix_bits(seed: Bits) -> Bits: ...
@overload
def mix_bits(seed: BitsArray) -> BitsArray: ...
def mix_bits(seed: Bits | BitsArray) -> Bits | BitsArray:
    """Return 64 random bits, by the output function of SplitMix64."""
    bits = (seed ^ (seed >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


def to_unit_interval(bits: Bits) -> float:
    """Return a number in the open interval (0, 1), from the top 52 bits."""
    from_one_to_two = uint64((bits >> uint64(12)) | _FLOAT_ONE_BITS).view(float64)
    return from_one_to_two - (1 - 2.0**-53)


def draw_uniform(seed: Bits) -> float:
    """Return a uniform draw from the open interval (0, 1)."""
    return to_unit_interval(mix_bits(seed))


def _compute_sine_and_cosine(angle: float) -> tuple[float, float]:
    """Return both by their Taylor series, which are accurate to 1e-11 for |angle| <= π/4."""
    square = angle * angle
    sine_series = fma(square, -1 / 39916800, 1 / 362880)
    sine_series = fma(square, sine_series, -1 / 5040)
    sine_series = fma(square, sine_series, 1 / 120)
    sine_series = fma(square, sine_series, -1 / 6)
    sine = angle * fma(square, sine_series, 1.0)
    cosine_series = fma(square, 1 / 479001600, -1 / 3628800)
    cosine_series = fma(square, cosine_series, 1 / 40320)
    cosine_series = fma(square, cosine_series, -1 / 720)
    cosine_series = fma(square, cosine_series, 1 / 24)
    cosine_series = fma(square, cosine_series, -1 / 2)
    return sine, fma(square, cosine_series, 1.0)


def _draw_normal_pair(radius_bits: Bits, angle_bits: Bits) -> tuple[float, float]:
    """Return two independent standard normal draws, by the Box-Muller transform.

    The lowest bit of `radius_bits` selects a half circle, and `angle_bits` the angle within it. The
    double-angle formulas keep the argument of the series small.
    """
    radius = sqrt(-2 * positive_log(to_unit_interval(radius_bits)))
    half_angle = (to_unit_interval(angle_bits) - 0.5) * (np.pi / 2)
    sine, cosine = _compute_sine_and_cosine(half_angle)
    signed_radius = radius if int64(radius_bits & uint64(1)) == 1 else -radius
    return radius * 2 * sine * cosine, signed_radius * fma(-2 * sine, sine, 1.0)


def draw_normal(seed: Bits) -> float:
    """Return a standard normal draw. It consumes two positions of the stream."""
    return _draw_normal_pair(mix_bits(seed), mix_bits(advance_bits(seed, 1)))[0]


def _compute_log_acceptance(shifted_shape: float, offset: float) -> float:
    """Return the log acceptance probability of the gamma proposal shifted_shape * (1 + offset)³."""
    cubic_approximation = offset * (1 - offset * (1 / 2 - offset * (1 / 3)))
    return 3 * shifted_shape * (positive_log(1 + offset) - cubic_approximation)


def _draw_gamma_pair(seed: Bits, a: float, b: float, is_slow_path: bool) -> tuple[float, float]:
    """Return one Marsaglia-Tsang attempt at gamma draws with shapes `a` and `b`, both at least 1.

    One uniform accepts or rejects both, and the first is NaN on rejection. The squeeze test is a lower bound
    on the acceptance probability that needs no logarithm. Only the slow path goes on to the exact test.
    """
    bits = mix_bits(advance_bits(seed, 1))
    normal_a, normal_b = _draw_normal_pair(mix_bits(seed), bits)
    uniform = to_unit_interval(bits << uint64(32))
    shifted_a = a - 1 / 3
    shifted_b = b - 1 / 3
    offset_a = normal_a * inverse_sqrt(9 * shifted_a)
    offset_b = normal_b * inverse_sqrt(9 * shifted_b)
    # The squeeze is Σ (normal * offset)² / divisor < 12 (1 - uniform), multiplied out to avoid divisions.
    divisor_a = min(fma(offset_a, fma(0.15 * offset_a, offset_a, 0.85), 1.0), 1.0)
    divisor_b = min(fma(offset_b, fma(0.15 * offset_b, offset_b, 0.85), 1.0), 1.0)
    square_a = (normal_a * offset_a) * (normal_a * offset_a)
    square_b = (normal_b * offset_b) * (normal_b * offset_b)
    rejection_bound = fma(square_a, divisor_b, square_b * divisor_a)
    is_accepted = rejection_bound < fma(uniform, -12.0, 12.0) * divisor_a * divisor_b
    if is_slow_path and not is_accepted:
        log_uniform = positive_log(uniform)
        log_acceptance = _compute_log_acceptance(shifted_a, offset_a) + _compute_log_acceptance(
            shifted_b, offset_b
        )
        is_accepted = log_uniform < log_acceptance
    is_accepted = is_accepted & (offset_a > -1) & (offset_b > -1)
    gamma_a = shifted_a * (1 + offset_a) * (1 + offset_a) * (1 + offset_a)
    accepted_gamma_a = gamma_a if is_accepted else np.nan
    gamma_b = shifted_b * (1 + offset_b) * (1 + offset_b) * (1 + offset_b)
    return accepted_gamma_a, gamma_b


def draw_beta(seed: Bits, a: float, b: float, is_slow_path: bool) -> float:
    """Return a Beta(a, b) draw, as a ratio of gamma draws.

    The fast path has no loop, so it returns NaN if the first attempt is rejected or a shape is below 1. The
    slow path returns NaN only if a shape is not positive and finite.
    """
    if not is_slow_path:
        gamma_a, gamma_b = _draw_gamma_pair(seed, a, b, False)
        return gamma_a / (gamma_a + gamma_b) if (a >= 1) & (b >= 1) else np.nan
    if not (0 < a < np.inf and 0 < b < np.inf):
        return np.nan
    while True:
        gamma_a, gamma_b = _draw_gamma_pair(seed, a + (a < 1), b + (b < 1), True)
        seed = mix_bits(seed ^ _SPLITMIX_INCREMENT)
        if gamma_a == gamma_a:  # not NaN
            break
    if min(a, b) < 1:  # Gamma(a) is distributed as Gamma(a + 1) * U^(1/a)
        log_factor_b = (b < 1) * log(draw_uniform(seed)) / b
        log_factor_a = (a < 1) * log(draw_uniform(advance_bits(seed, 1))) / a
        gamma_b *= exp(log_factor_b - log_factor_a)
    return gamma_a / (gamma_a + gamma_b)
