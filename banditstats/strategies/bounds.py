"""Upper confidence bounds that have no closed form.

The fast path takes a fixed number of iterations, so that it vectorizes over repetitions, and returns NaN if
it has not converged. The slow path iterates until convergence.
"""

import math

from banditstats.strategies.arithmetic import exp, log, positive_log, sqrt

_MIN_LOG_ARGUMENT = 1e-300
_STEP_TOLERANCE = 5e-4  # a Halley step of this relative size leaves an error of about its cube
_MAX_EXTRA_ITERATIONS = 50
_MAX_FRACTION_TERMS = 1e5
_HALF_LOG_TWO_PI = 0.9189385332046727

# The last two convergents of a continued fraction: numerator, denominator, previous numerator and previous
# denominator. A NamedTuple would slow uncompiled runs, which build dozens of these for each score.
type _Convergents = tuple[float, float, float, float]


def compute_bernoulli_kl(p: float, q: float) -> float:
    """Return the Kullback-Leibler divergence KL(Bernoulli(p) ‖ Bernoulli(q))."""
    success_term = p * positive_log(max(p, _MIN_LOG_ARGUMENT) / max(q, _MIN_LOG_ARGUMENT))
    failure_term = (1 - p) * positive_log(max(1 - p, _MIN_LOG_ARGUMENT) / max(1 - q, _MIN_LOG_ARGUMENT))
    return success_term + failure_term


def _refine_kl_bound(p: float, max_cross_entropy: float, exponent: float) -> tuple[float, float]:
    """Return `exponent` after one Halley step, and the relative size of the step.

    The unknown is exponent = -ln(1 - q), in which the divergence is convex and asymptotically linear.
    """
    complement = exp(-exponent)
    q = 1 - complement
    residual = ((1 - p) * exponent - p * positive_log(q) - max_cross_entropy) * q
    distance = q - p
    numerator = residual * distance * q
    # The second argument limits the step to twice Newton's.
    denominator = max(
        distance * distance * q - 0.5 * residual * p * complement, 0.5 * distance * distance * q
    )
    step = numerator / denominator
    return exponent - step, abs(step) * sqrt(complement) / distance


def compute_kl_upper_bound(p: float, max_divergence: float, is_slow_path: bool) -> float:
    """Return the largest q with KL(Bernoulli(p) ‖ Bernoulli(q)) <= `max_divergence`."""
    max_cross_entropy = (
        max_divergence
        - p * positive_log(max(p, _MIN_LOG_ARGUMENT))
        - (1 - p) * positive_log(max(1 - p, _MIN_LOG_ARGUMENT))
    )
    # Start from a series for q - p in the divergence, capped by the linear asymptote.
    skew_term = max_divergence * (1 - 2 * p) / 3
    squared_distance = (
        2 * p * (1 - p) * max_divergence
        + skew_term * skew_term
        - 4 * p * (1 - p) * max_divergence * max_divergence / 2.5
    )
    distance = sqrt(max(squared_distance, 0.0)) + 2 * skew_term
    series_exponent = -positive_log(max(1 - p - distance, _MIN_LOG_ARGUMENT)) if distance > 0 else math.inf
    exponent = min(series_exponent, max_cross_entropy / (1 - p))
    # Unrolled, because an inner loop would prevent vectorization.
    exponent, _ = _refine_kl_bound(p, max_cross_entropy, exponent)
    exponent, _ = _refine_kl_bound(p, max_cross_entropy, exponent)
    exponent, step_size = _refine_kl_bound(p, max_cross_entropy, exponent)
    for _iteration in range(_MAX_EXTRA_ITERATIONS if is_slow_path else 0):
        if not step_size >= _STEP_TOLERANCE:  # NaN also ends the loop
            break
        exponent, step_size = _refine_kl_bound(p, max_cross_entropy, exponent)
    if (p >= 1) | (max_divergence < 1e-12):  # q - p vanishes, so the iteration is unstable
        return min(1.0, p + sqrt(2 * p * (1 - p) * max_divergence))
    return 1 - exp(-exponent) if step_size < _STEP_TOLERANCE or is_slow_path else math.nan


def compute_normal_upper_quantile(tail_probability: float) -> float:
    """Return the z with P(Z > z) = `tail_probability`, which must lie in (1e-11, 1/2].

    It evaluates both rational approximations of algorithm AS 241 (Wichura, 1988) and then selects one, so
    that it has no branch. `q` and `r` are the paper's variables.
    """
    q = 0.5 - tail_probability
    r = 0.180625 - q * q
    numerator = (2509.0809287301226727 * r + 33430.575583588128105) * r + 67265.770927008700853
    numerator = (numerator * r + 45921.953931549871457) * r + 13731.693765509461125
    numerator = (numerator * r + 1971.5909503065514427) * r + 133.14166789178437745
    numerator = numerator * r + 3.387132872796366608
    denominator = (5226.495278852545925 * r + 28729.085735721942674) * r + 39307.89580009271061
    denominator = (denominator * r + 21213.794301586595867) * r + 5394.1960214247511077
    denominator = (denominator * r + 687.1870074920579083) * r + 42.313330701600911252
    central_quantile = q * numerator / (denominator * r + 1)

    r = sqrt(-log(tail_probability)) - 1.6
    numerator = (7.7454501427834140764e-4 * r + 0.0227238449892691845833) * r + 0.24178072517745061177
    numerator = (numerator * r + 1.27045825245236838258) * r + 3.64784832476320460504
    numerator = (numerator * r + 5.7694972214606914055) * r + 4.6303378461565452959
    numerator = numerator * r + 1.42343711074968357734
    denominator = (1.05075007164441684324e-9 * r + 5.475938084995344946e-4) * r + 0.0151986665636164571966
    denominator = (denominator * r + 0.14810397642748007459) * r + 0.68976733498510000455
    denominator = denominator * r + 1.6763848301838038494
    return (
        central_quantile if q <= 0.425 else numerator / ((denominator * r + 2.05319162663775882187) * r + 1)
    )


def _compute_log_gamma(x: float) -> float:
    """Return ln Γ(x), by Stirling's series at x + 8, where it is accurate even for small x."""
    shifted = x + 8
    inverse_square = 1 / (shifted * shifted)
    series = -1 / 1680 + inverse_square * (1 / 1188)
    series = 1 / 1260 + inverse_square * series
    series = -1 / 360 + inverse_square * series
    series = (1 / 12 + inverse_square * series) / shifted
    rising_factorial = x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5) * (x + 6) * (x + 7)
    shifted_log_gamma = (shifted - 0.5) * positive_log(shifted) - shifted + _HALF_LOG_TWO_PI + series
    return shifted_log_gamma - positive_log(rising_factorial)


def _add_fraction_term(a: float, b: float, x: float, m: float, convergents: _Convergents) -> _Convergents:
    """Return the convergents after term `m` of the continued fraction of the incomplete beta function.

    The fraction is that of DiDonato and Morris (1992) for I_x(a, b), rearranged to need one division.
    """
    numerator, denominator, previous_numerator, previous_denominator = convergents
    lower_factor = a + 2 * m - 1
    upper_factor = a + 2 * m + 1
    reciprocal = 1 / (lower_factor * upper_factor)
    common_term = m * (b - m) * x * upper_factor * reciprocal
    partial_numerator = (a + m - 1) * (a + b + m - 1) * common_term * x * upper_factor * reciprocal
    partial_denominator = (
        m + common_term + (a + m) * (a - (a + b) * x + 1 + m * (2 - x)) * lower_factor * reciprocal
    )
    return (
        partial_denominator * numerator + partial_numerator * previous_numerator,
        partial_denominator * denominator + partial_numerator * previous_denominator,
        numerator,
        denominator,
    )


def _add_four_terms(a: float, b: float, x: float, m: float, convergents: _Convergents) -> _Convergents:
    """Return the convergents after terms `m` to `m` + 3, scaled to a denominator of 1 against overflow."""
    # Unrolled, because an inner loop would prevent vectorization.
    convergents = _add_fraction_term(a, b, x, m, convergents)
    convergents = _add_fraction_term(a, b, x, m + 1, convergents)
    convergents = _add_fraction_term(a, b, x, m + 2, convergents)
    convergents = _add_fraction_term(a, b, x, m + 3, convergents)
    numerator, denominator, previous_numerator, previous_denominator = convergents
    scale = 1 / denominator
    return numerator * scale, 1.0, previous_numerator * scale, previous_denominator * scale


def _needs_more_terms(convergents: _Convergents, inverse_sd: float) -> bool:
    """Return whether the convergents still differ. A narrow distribution tolerates a larger tail error."""
    numerator, _, previous_numerator, previous_denominator = convergents
    change = abs(numerator * previous_denominator - previous_numerator)
    return change > 1e-9 * inverse_sd * abs(previous_numerator)


def _refine_beta_bound(
    a: float, b: float, log_target: float, logit: float, is_slow_path: bool
) -> tuple[float, float]:
    """Return `logit` after one Halley step, and the step's size in standard deviations.

    The unknown is the logit of q in ln P(Beta(a, b) > q) + ln B(a, b) = `log_target`. The size is infinite
    if the continued fraction has not converged.
    """
    odds = exp(logit)
    inverse_sd = max(1.0, sqrt(a * b / (a + b)))  # of the logit
    complement = 1 / (1 + odds)
    # The upper tail of Beta(a, b) at q is the lower tail of Beta(b, a) at 1 - q.
    convergents = (b * (b - (a + b) * complement + 1) / (b + 1), 1.0, 1.0, 0.0)
    convergents = _add_four_terms(b, a, complement, 1.0, convergents)
    convergents = _add_four_terms(b, a, complement, 5.0, convergents)
    convergents = _add_four_terms(b, a, complement, 9.0, convergents)
    next_term = 13.0
    while is_slow_path and _needs_more_terms(convergents, inverse_sd) and next_term < _MAX_FRACTION_TERMS:
        convergents = _add_four_terms(b, a, complement, next_term, convergents)
        next_term += 4
    hazard = convergents[0]  # the logit's density divided by its tail probability
    residual = a * logit + (a + b) * log(complement) - log(hazard) - log_target
    log_hazard_slope = hazard + (a + b) * complement - b
    step = residual / max(hazard + 0.5 * residual * log_hazard_slope, 0.5 * hazard)
    return logit + step, math.inf if _needs_more_terms(convergents, inverse_sd) else abs(step) * inverse_sd


def _approximate_beta_logit(a: float, b: float, tail_probability: float) -> float:
    """Return the logit of the upper quantile, by formula 26.5.22 of Abramowitz and Stegun."""
    z = compute_normal_upper_quantile(tail_probability)
    inverse_a = 1 / (2 * a - 1)
    inverse_b = 1 / (2 * b - 1)
    mean_inverse = (inverse_a + inverse_b) / 2
    shape_term = (z * z - 3) / 6
    log_odds = log(a / b)
    symmetric_term = z * sqrt(mean_inverse + shape_term * mean_inverse * mean_inverse)
    skew_term = (inverse_b - inverse_a) * (shape_term + 5 / 6 - 2 * mean_inverse / 3)
    return log_odds + 2 * (symmetric_term + skew_term)


def compute_beta_upper_quantile(a: float, b: float, tail_probability: float, is_slow_path: bool) -> float:
    """Return the q with P(Beta(a, b) > q) = `tail_probability`, for a, b >= 1 and a tail of at most 1/2."""
    logit = _approximate_beta_logit(a, b, tail_probability)
    log_target = (
        log(tail_probability) + _compute_log_gamma(a) + _compute_log_gamma(b) - _compute_log_gamma(a + b)
    )
    logit, _ = _refine_beta_bound(a, b, log_target, logit, is_slow_path)
    logit, step_size = _refine_beta_bound(a, b, log_target, logit, is_slow_path)
    for _iteration in range(_MAX_EXTRA_ITERATIONS if is_slow_path else 0):
        if step_size < _STEP_TOLERANCE:
            break
        logit, step_size = _refine_beta_bound(a, b, log_target, logit, True)
    if a == 1:  # the tail is (1 - q)^b
        return 1 - exp(log(tail_probability) / b)
    return 1 / (1 + exp(-logit)) if step_size < _STEP_TOLERANCE or is_slow_path else math.nan
