"""The power of a fixed test. The two-sided one is R's power.prop.test or power.t.test with strict = TRUE."""

import dataclasses
import math
from collections.abc import Callable
from typing import override

from scipy import special
from scipy.optimize import brentq
lazy from statsmodels.stats.power import ttest_power

from banditstats.errors import InputError
from banditstats.stats.intervals import compute_critical_value

MAX_SAMPLE_SIZE = 1e15

_MAX_NONCENTRAL_T_DEGREES_OF_FREEDOM = 1e6
_MAX_STANDARDIZED_DIFFERENCE = 1e3
_DIFFERENCE_SEARCH_RATIO = 1e-20  # of the smallest to the largest difference that is tried


def _solve_for_power(
    compute_power: Callable[[float], float], target_power: float, lower_bound: float, upper_bound: float
) -> float:
    """Return the argument that gives `target_power`. The search is on a log scale, to suit any magnitude."""
    log_root = brentq(
        lambda log_argument: compute_power(math.exp(log_argument)) - target_power,
        math.log(lower_bound),
        math.log(upper_bound),
        xtol=1e-14,
    )
    return math.exp(log_root)


@dataclasses.dataclass(frozen=True)
class TwoSampleTest:
    """A two-sample test of a variant against the control. Every `sample_size` is that of the variant.

    Attributes:
        control_mean: The control's rate or mean.
        std: The standard deviation of a trial for a t test, or None for a z test of two proportions.
        alpha: The two-sided significance level.
        allocation_ratio: The control's sample size over the variant's.
    """

    control_mean: float
    std: float | None
    alpha: float
    allocation_ratio: float = 1

    def _compute_z_test_power(self, difference: float, control_size: float, variant_size: float) -> float:
        control_rate = self.control_mean
        variant_rate = control_rate + difference
        pooled_rate = (control_rate * control_size + variant_rate * variant_size) / (
            control_size + variant_size
        )
        null_variance = pooled_rate * (1 - pooled_rate) * (1 / control_size + 1 / variant_size)
        critical_difference = compute_critical_value(self.alpha) * math.sqrt(null_variance)
        standard_error = math.sqrt(
            control_rate * (1 - control_rate) / control_size
            + variant_rate * (1 - variant_rate) / variant_size
        )
        upper_tail = special.ndtr((difference - critical_difference) / standard_error)
        lower_tail = special.ndtr((-difference - critical_difference) / standard_error)
        return float(upper_tail + lower_tail)

    def _compute_t_test_power(self, effect_size: float, control_size: float, variant_size: float) -> float:
        degrees_of_freedom = max(control_size + variant_size - 2, 1)
        noncentrality = effect_size / math.sqrt(1 / control_size + 1 / variant_size)
        if degrees_of_freedom < _MAX_NONCENTRAL_T_DEGREES_OF_FREEDOM:
            exact_power = float(ttest_power(noncentrality, 1, self.alpha, degrees_of_freedom))
            if not math.isnan(exact_power):
                return exact_power
        # The noncentral t fails for extreme arguments, where the normal approximation is accurate.
        critical_value = -special.stdtrit(degrees_of_freedom, self.alpha / 2)
        upper_tail = special.ndtr(noncentrality - critical_value)
        lower_tail = special.ndtr(-noncentrality - critical_value)
        return float(upper_tail + lower_tail)

    def compute_power(self, difference: float, sample_size: float) -> float:
        """Return the probability of rejecting the null hypothesis if the means differ by `difference`."""
        control_size = sample_size * self.allocation_ratio
        if self.std is None:
            return self._compute_z_test_power(difference, control_size, sample_size)
        return self._compute_t_test_power(abs(difference) / self.std, control_size, sample_size)

    def solve_sample_size(self, difference: float, target_power: float) -> float:
        """Return the sample size, not rounded, that detects `difference` with `target_power`."""
        min_size = 1.0 if self.std is None else 2.0
        if self.compute_power(difference, MAX_SAMPLE_SIZE) < target_power:
            raise InputError(
                f"A difference of {difference:g} needs a sample_size above {MAX_SAMPLE_SIZE:g}. Choose a"
                " larger lift or difference."
            )
        if self.compute_power(difference, min_size) >= target_power:
            return min_size
        return _solve_for_power(
            lambda sample_size: self.compute_power(difference, sample_size),
            target_power,
            min_size,
            MAX_SAMPLE_SIZE,
        )

    def solve_difference(self, sample_size: float, target_power: float) -> float:
        """Return the minimum detectable effect: the smallest increase that has `target_power`."""
        if self.std is None:
            max_difference = (1 - self.control_mean) * (1 - 1e-12)  # keeps the variant's rate below 1
        else:
            max_difference = _MAX_STANDARDIZED_DIFFERENCE * self.std
        if self.compute_power(max_difference, sample_size) < target_power:
            raise InputError(
                f"sample_size={sample_size:.0f} cannot reach power={target_power:g} for any lift. Raise"
                " sample_size."
            )
        return _solve_for_power(
            lambda difference: self.compute_power(difference, sample_size),
            target_power,
            _DIFFERENCE_SEARCH_RATIO * max_difference,
            max_difference,
        )


def _solve_null_rate(
    variant_rate: float, control_rate: float, allocation_ratio: float, ratio: float
) -> float:
    """Return the variant's maximum likelihood rate, given that it is `ratio` times the control's."""
    quadratic = 1 + allocation_ratio
    linear = ratio * (1 + allocation_ratio * control_rate) + allocation_ratio + variant_rate
    constant = ratio * (variant_rate + allocation_ratio * control_rate)
    return 2 * constant / (linear + math.sqrt(max(linear**2 - 4 * quadratic * constant, 0)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class NoninferiorityTest(TwoSampleTest):
    """A one-sided test, at half of `alpha`, of the variant's mean against a multiple of the control's.

    Rates have the score test of Farrington and Manning (1990), and means the t test of that contrast.

    Attributes:
        margin: The relative loss to rule out.
        sign: −1 if less is better, and otherwise 1.
    """

    margin: float
    sign: int = 1

    @property
    def null_ratio(self) -> float:
        """The variant's mean over the control's, at a loss of the margin."""
        return 1 - self.sign * self.margin

    def compute_distance(self, difference: float) -> float:
        """Return by how much a variant that differs from the control by `difference` is inside the margin."""
        return self.sign * difference + self.margin * self.control_mean

    @override
    def compute_power(self, difference: float, sample_size: float) -> float:
        control_size = sample_size * self.allocation_ratio
        distance = self.compute_distance(difference)

        def compute_error(variant_variance: float, control_variance: float) -> float:
            return math.sqrt(
                variant_variance / sample_size + self.null_ratio**2 * control_variance / control_size
            )

        def compute_rate_error(variant_rate: float, control_rate: float) -> float:
            return compute_error(variant_rate * (1 - variant_rate), control_rate * (1 - control_rate))

        if self.std is None:
            variant_rate = self.control_mean + difference
            null_rate = _solve_null_rate(
                variant_rate, self.control_mean, self.allocation_ratio, self.null_ratio
            )
            null_error = compute_rate_error(null_rate, null_rate / self.null_ratio)
            excess = distance - compute_critical_value(self.alpha) * null_error
            return float(special.ndtr(excess / compute_rate_error(variant_rate, self.control_mean)))
        degrees_of_freedom = max(control_size + sample_size - 2, 1)
        noncentrality = distance / (self.std * compute_error(1, 1))
        critical_value = -special.stdtrit(degrees_of_freedom, self.alpha / 2)
        power = math.nan
        if degrees_of_freedom < _MAX_NONCENTRAL_T_DEGREES_OF_FREEDOM:
            power = 1 - float(special.nctdtr(degrees_of_freedom, noncentrality, critical_value))
        return float(special.ndtr(noncentrality - critical_value)) if math.isnan(power) else power
