"""Each arm's probability of the largest draw, to 1e-3 and in microseconds: Thompson sampling's propensities.

This is the quadrature of `posterior.py`, compiled and on a coarser grid. That module stays in NumPy, since
analyzing a log must not wait for numba.

The probability of arm k is the integral of its density times the other arms' distribution functions. Beta
arms are integrated on the logit scale. Each arm has two parameters: the shapes (a, b) of a Beta distribution,
or the mean and the standard deviation of a normal one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from banditstats import jit
from banditstats.arrays import Array, ArrayOrFloat

_TAIL_SDS = 4.5  # an arm's range extends this many standard deviations from its mode
_POINTS_PER_SD = 3.0
_MAX_LOGIT_SD = 1.5  # for the grid's spacing: a wider Beta density still has a steep side
_MIN_POINTS = 24
_MAX_POINTS = 2_048
_MIN_PROBABILITY = 1e-12  # quadrature would give 0 to an unlikely arm, which may still be played


class _Workspace(NamedTuple):
    """Scratch arrays of shape (arm,), which all rows reuse. Masses are those of grid points."""

    lower_limit: Array
    upper_limit: Array
    sd: Array
    log_normalizer: Array
    mass_above: Array  # of all points above the current one
    previous_mass: Array
    current_mass: Array
    cdf: Array  # at the current point


class _Grid(NamedTuple):
    """The points start + scale * sinh(u), for `point_count` equally spaced u from `max_angle` down to 0."""

    start: float  # the largest lower limit, below which the maximum has no mass
    end: float  # the largest upper limit
    scale: float
    max_angle: float
    point_count: int


_WORKSPACE_ROWS = len(_Workspace._fields)


def _inline[Function: Callable[..., object]](function: Function) -> Function:
    """Make `function` callable from the kernel, into which LLVM inlines it."""
    # With the inline="always" of numba 0.68, the kernel gives wrong results.
    register_jitable(forceinline=True, error_model="numpy")(function)
    return function


@_inline
def _set_limits(first: Array, second: Array, row: int, is_beta: bool, work: _Workspace) -> None:
    """Set each arm's range of integration, standard deviation and normalizing constant."""
    for arm in range(len(work.sd)):
        a = first[row, arm]
        b = second[row, arm]
        if is_beta:
            mode = math.log(a / b)
            sd = math.sqrt(1 / a + 1 / b)
            # The logit's tails are exponential with rates a and b, and dominate for small shapes.
            log_density_drop = _TAIL_SDS**2 / 2 + 1
            work.lower_limit[arm] = mode - math.sqrt((_TAIL_SDS * sd) ** 2 + (log_density_drop / a) ** 2)
            work.upper_limit[arm] = mode + math.sqrt((_TAIL_SDS * sd) ** 2 + (log_density_drop / b) ** 2)
            work.log_normalizer[arm] = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
            work.sd[arm] = min(sd, _MAX_LOGIT_SD)
        else:
            work.lower_limit[arm] = a - _TAIL_SDS * b
            work.upper_limit[arm] = a + _TAIL_SDS * b
            work.log_normalizer[arm] = -math.log(b * math.sqrt(2 * math.pi))
            work.sd[arm] = b


@_inline
def _choose_grid(work: _Workspace) -> _Grid:
    """Return a grid that resolves the narrowest contending arm and reaches the end of the widest."""
    start = -np.inf
    end = -np.inf
    for arm in range(len(work.sd)):
        start = max(start, work.lower_limit[arm])
        end = max(end, work.upper_limit[arm])
    scale = np.inf
    max_range_in_sds = 0.0
    for arm in range(len(work.sd)):
        if work.upper_limit[arm] > start:
            range_width = work.upper_limit[arm] - work.lower_limit[arm]
            scale = min(scale, range_width / 2)
            max_range_in_sds = max(max_range_in_sds, range_width / work.sd[arm])
    max_angle = math.asinh((end - start) / scale)
    point_count = int(min(max(_POINTS_PER_SD * max_angle * max_range_in_sds / 2, _MIN_POINTS), _MAX_POINTS))
    return _Grid(start=start, end=end, scale=scale, max_angle=max_angle, point_count=point_count)


@_inline
def _integrate_row(
    first: Array, second: Array, row: int, is_beta: bool, grid: _Grid, work: _Workspace, integrals: Array
) -> float:
    """Write each arm's integral to `integrals[row]`, and return their sum. The grid is traversed downward."""
    _, upper_limit, _, log_normalizer, mass_above, previous_mass, current_mass, cdf = work
    arm_count = len(cdf)
    for arm in range(arm_count):
        mass_above[arm] = previous_mass[arm] = current_mass[arm] = integrals[row, arm] = 0.0
    angle_step = grid.max_angle / (grid.point_count - 1)
    exp_angle = math.exp(grid.max_angle)
    exp_angle_ratio = math.exp(-angle_step)
    total = 0.0
    # The Euler-Maclaurin correction of a point's cdf needs the next point, so it lags by one iteration.
    for _point in range(grid.point_count + 1):
        location = grid.start + grid.scale * (exp_angle - 1 / exp_angle) / 2
        spacing = grid.scale * (exp_angle + 1 / exp_angle) / 2 * angle_step
        exp_angle *= exp_angle_ratio
        softplus = max(location, 0.0) + math.log1p(math.exp(-abs(location))) if is_beta else 0.0
        cdf_product = 1.0
        for arm in range(arm_count):
            a = first[row, arm]
            b = second[row, arm]
            next_mass = 0.0
            if upper_limit[arm] > grid.start:
                log_kernel = (
                    a * location - (a + b) * softplus if is_beta else -0.5 * ((location - a) / b) ** 2
                )
                next_mass = spacing * math.exp(log_normalizer[arm] + log_kernel)
            correction = (next_mass - previous_mass[arm]) / 24
            cdf[arm] = min(max(1 - mass_above[arm] - current_mass[arm] / 2 + correction, 1e-300), 1.0)
            mass_above[arm] += current_mass[arm]
            previous_mass[arm] = current_mass[arm]
            current_mass[arm] = next_mass
            cdf_product *= cdf[arm]
        for arm in range(arm_count):
            joint_mass = previous_mass[arm] * cdf_product / cdf[arm]
            integrals[row, arm] += joint_mass
            total += joint_mass
    return total


@jit.compile_on_first_call
def _integrate_rows(first: Array, second: Array, is_beta: bool, scratch: Array, probabilities: Array) -> None:
    """Fill `probabilities`. It and the parameters `first` and `second` have shape (row, arm)."""
    work = _Workspace(
        lower_limit=scratch[0],
        upper_limit=scratch[1],
        sd=scratch[2],
        log_normalizer=scratch[3],
        mass_above=scratch[4],
        previous_mass=scratch[5],
        current_mass=scratch[6],
        cdf=scratch[7],
    )
    for row in range(len(first)):
        _set_limits(first, second, row, is_beta, work)
        grid = _choose_grid(work)
        total = _integrate_row(first, second, row, is_beta, grid, work, probabilities)
        for arm in range(first.shape[1]):
            if total > 0:
                probability = probabilities[row, arm] / total
            else:  # the standard deviations are below floating-point resolution, so the largest mean wins
                probability = 1.0 if work.upper_limit[arm] == grid.end else 0.0
            probabilities[row, arm] = max(probability, _MIN_PROBABILITY)


def _compute_argmax_probabilities(first: ArrayOrFloat, second: ArrayOrFloat, is_beta: bool) -> Array:
    first = np.array(first, float, order="C")
    second = np.array(second, float, order="C")
    probabilities = np.empty_like(first)
    _integrate_rows(first, second, is_beta, np.empty((_WORKSPACE_ROWS, first.shape[1])), probabilities)
    return probabilities


def compute_beta_argmax_probabilities(a: ArrayOrFloat, b: ArrayOrFloat) -> Array:
    """Return each arm's probability of the largest Beta(a, b) draw. Arrays have shape (row, arm)."""
    return _compute_argmax_probabilities(a, b, is_beta=True)


def compute_normal_argmax_probabilities(mean: ArrayOrFloat, sd: ArrayOrFloat) -> Array:
    """Return each arm's probability of the largest N(mean, sd²) draw. Arrays have shape (row, arm)."""
    return _compute_argmax_probabilities(mean, sd, is_beta=False)
