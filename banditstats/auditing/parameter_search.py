"""Estimate the value that a program uses for one numeric parameter."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from banditstats.auditing.fit import GoodnessOfFit
from banditstats.auditing.thresholds import SIGNIFICANT_LOG_LIKELIHOOD
from banditstats.errors import InputError
from banditstats.strategies.definition import Definition

_MAX_SIGNIFICANT_DIGITS = 8
_INVALID_PARAMETER_LOSS = 1e30  # finite, because the optimizer interpolates between losses
_DEFAULT_GRID_CENTER = 0.02
_GRID_FACTORS = 2.0 ** np.arange(-7, 8)


class NumericParameter(NamedTuple):
    """A number in a strategy. `path` has one name, or more for the parameter of a nested schedule."""

    path: tuple[str, ...]
    value: float


class ParameterEstimate(NamedTuple):
    """The fit at an estimated value, and the number of significant digits that the value needs."""

    fit: GoodnessOfFit
    digit_count: int


def find_numeric_parameters(definition: Definition, path: tuple[str, ...] = ()) -> Iterator[NumericParameter]:
    """Yield each number among the parameters of a strategy and of its schedules."""
    for name, value in definition.parameters.items():
        if isinstance(value, Definition):
            yield from find_numeric_parameters(value, (*path, name))
        elif isinstance(value, int | float):
            yield NumericParameter(path=(*path, name), value=value)


def replace_parameter[D: Definition](definition: D, path: Sequence[str], value: float) -> D:
    """Return `definition` with `value` at `path`. It is rounded if the parameter must be an integer.

    Raises:
        InputError: `value` is outside the parameter's range.
    """
    name, *nested_path = path
    current_value = definition.parameters[name]

    def replace_field(new_value: object) -> D:
        changes: dict[str, Any] = {name: new_value}
        return dataclasses.replace(definition, **changes)

    if nested_path:
        return replace_field(replace_parameter(current_value, nested_path, value))
    if not isinstance(current_value, int):
        return replace_field(value)
    try:
        return replace_field(int(value) if value.is_integer() else value)
    except InputError:
        return replace_field(round(value))


def compute_loss(fit: GoodnessOfFit | None, is_random: bool) -> float:
    """Return the measure of misfit for a random or a deterministic strategy. None is an invalid parameter."""
    if fit is None:
        return _INVALID_PARAMETER_LOSS
    return fit.negative_log_likelihood if is_random else fit.score_deficit


def _list_rounded_values(value: float, digit_count: int, is_random: bool) -> list[float]:
    """Return `value` rounded to `digit_count`, and for a deterministic strategy also a root such as √1.5."""
    if not digit_count:
        return [0.0]
    rounded_value = float(f"{value:.{digit_count}g}")
    rounded_square = float(f"{value**2:.{digit_count}g}")
    return [rounded_value] if is_random else [rounded_value, math.sqrt(rounded_square)]


def estimate_parameter(
    fit_value: Callable[[float], GoodnessOfFit | None], declared_value: float, is_random: bool
) -> ParameterEstimate | None:
    """Return the value with the fewest digits that passes and fits about as well as the optimum, if any.

    Args:
        fit_value: Returns the fit at a value of the parameter, or None if the value is invalid.
        declared_value: The center of the geometric grid on which the search starts.
        is_random: Whether the strategy is random, which selects the loss.
    """

    def compute_loss_at(value: float) -> float:
        return compute_loss(fit_value(value), is_random)

    grid = np.append(0, (declared_value or _DEFAULT_GRID_CENTER) * _GRID_FACTORS)
    best_index = int(np.argmin([compute_loss_at(value) for value in grid]))
    lower_bound = grid[max(best_index - 1, 0)]
    upper_bound = grid[min(best_index + 1, len(grid) - 1)]
    if is_random:
        options = {"xatol": 1e-6 * upper_bound, "maxiter": 25}
    else:  # it passes only in an interval whose width is about the tolerance of its scores
        options = {"xatol": 1e-8 * upper_bound, "maxiter": 60}
    optimum = optimize.minimize_scalar(compute_loss_at, bounds=(lower_bound, upper_bound), options=options)
    max_loss = optimum.fun + SIGNIFICANT_LOG_LIKELIHOOD
    for digit_count in range(_MAX_SIGNIFICANT_DIGITS + 1):
        for value in _list_rounded_values(optimum.x, digit_count, is_random):
            fit = fit_value(value)
            if fit and fit.passes and compute_loss(fit, is_random) <= max_loss:
                return ParameterEstimate(fit=fit, digit_count=digit_count)
    return None
