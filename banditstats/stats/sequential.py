"""Critical values and p-values for one look at the data, or for sequential monitoring."""

import dataclasses
import functools

import numpy as np
from scipy import special
lazy from scipy.optimize import brentq

from banditstats.arrays import Array, ArrayOrFloat

_MIXTURE_INFORMATION = 50  # the information near which an always-valid interval starts to be tight
_MIN_INFORMATION = 1e-3


def _compute_crossing_probability(boundary: ArrayOrFloat) -> Array:
    """Return the probability that equal arms ever cross one side of the planned boundary."""
    return np.asarray(3 * special.ndtr(-boundary) - np.exp(4 * boundary**2 + special.log_ndtr(-3 * boundary)))


@functools.cache
def _solve_boundary(alpha: float) -> float:
    return float(
        brentq(lambda boundary: _compute_crossing_probability(boundary) - alpha / 2, 0.1, 12, xtol=1e-13)
    )


def _compute_boundary_shape(information_fraction: ArrayOrFloat) -> Array:
    """Return O'Brien and Fleming's shape up to the planned size. Past it, intervals stop narrowing."""
    root = np.sqrt(np.maximum(information_fraction, 1e-9))
    return np.asarray(np.maximum(root, 1 / root))


@dataclasses.dataclass(frozen=True)
class SequentialBoundary:
    """The error rate of a two-sided interval, and the looks over which it must hold.

    Attributes:
        alpha: The error rate.
        is_monitored: Whether it must hold at every look.
        information_fraction: The trials so far over the planned trials. Without it, a monitored interval
            is always valid, by a normal mixture.
    """

    alpha: float
    is_monitored: bool = False
    information_fraction: ArrayOrFloat | None = None

    def compute_critical_value(self, alpha_divisor: ArrayOrFloat, information: ArrayOrFloat) -> Array:
        """Return the half-width of an interval, in standard errors.

        Args:
            alpha_divisor: The factor by which `alpha` is divided under adaptive allocation (1, 1.5 or 4).
            information: 1/(1/n_a + 1/n_b) for a difference, or the sample size of one arm.
        """
        if self.information_fraction is not None:
            boundary = np.vectorize(_solve_boundary, otypes=[float])(self.alpha / alpha_divisor)
            return np.asarray(boundary * _compute_boundary_shape(self.information_fraction))
        single_look = -special.ndtri(self.alpha / alpha_divisor / 2)
        if not self.is_monitored:
            return np.asarray(single_look)
        ratio = np.maximum(information, _MIN_INFORMATION) / _MIXTURE_INFORMATION
        always_valid = np.sqrt((1 + 1 / ratio) * np.log((1 + ratio) / self.alpha**2))
        return np.asarray(np.maximum(single_look, always_valid))

    def compute_pvalue(self, tail: Array, alpha_divisor: ArrayOrFloat, information: ArrayOrFloat) -> Array:
        """Return the smallest α at which the interval excludes a value whose one-sided p-value is `tail`."""
        if self.information_fraction is not None:
            z_score = -special.ndtri(np.maximum(tail, 1e-300))
            tail = _compute_crossing_probability(z_score / _compute_boundary_shape(self.information_fraction))
        pvalue = 2 * alpha_divisor * tail
        if self.is_monitored and self.information_fraction is None:
            ratio = np.maximum(information, _MIN_INFORMATION) / _MIXTURE_INFORMATION
            exponent = special.ndtri(tail) ** 2 / (2 + 2 / ratio)
            pvalue = np.maximum(pvalue, np.sqrt(1 + ratio) * np.exp(-exponent))
        return np.clip(pvalue, 0, 1)
