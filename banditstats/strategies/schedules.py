"""Schedules that decay the exploration rate ε of `EpsilonGreedy`. Steps count from 1."""

from typing import override

from banditstats.errors import InputError, validate_float, validate_int
from banditstats.strategies.arithmetic import exp, log, sqrt
from banditstats.strategies.definition import Definition, hook


class Schedule(Definition):
    """An exploration rate ε for every step. Subclass it, declare parameters as fields, and implement `at`.

    Examples:
        >>> import banditstats as bs
        >>> class InverseDecay(bs.Schedule):
        ...     def at(self, step):
        ...         return 1 / step
        >>> bs.EpsilonGreedy(InverseDecay()).probabilities(means=[0.2, 0.6], pulls=[4, 5])
        array([0.05, 0.95])
    """

    @hook
    def at(self, step: float) -> float:
        """Return ε at `step`, which counts from 1."""
        raise InputError(f"{type(self).__name__} needs a method at(self, step).")


class InverseSqrtDecay(Schedule):
    """ε = min(1, scale / √t).

    Args:
        scale: The numerator, above 0. Exploration is uniform for the first scale² steps.

    Raises:
        InputError: If `scale` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> print(bs.InverseSqrtDecay(scale=2).at(100))
        0.2
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        validate_float("scale", self.scale, above=0)

    @override
    def at(self, step: float) -> float:
        return min(1.0, self.scale / sqrt(step))


class LinearDecay(Schedule):
    """ε changes linearly from `start` at step 1 to `end` at step `steps`, and is constant afterwards.

    Args:
        start: The initial ε, in [0, 1].
        end: The final ε, in [0, 1].
        steps: The step at which ε reaches `end`, at least 2.

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.LinearDecay(start=1, end=0.5, steps=101).at(51)
        0.75
    """

    start: float = 1.0
    end: float = 0.05
    steps: int = 1_000

    def __post_init__(self) -> None:
        validate_float("start", self.start, at_least=0, at_most=1)
        validate_float("end", self.end, at_least=0, at_most=1)
        validate_int("steps", self.steps, at_least=2)

    @override
    def at(self, step: float) -> float:
        return self.start + (self.end - self.start) * min(1.0, (step - 1) / (self.steps - 1))


class GeometricDecay(Schedule):
    """ε = start · rate^(t − 1).

    With `rate` below 1 the total exploration is finite, so some runs converge to a suboptimal arm.

    Args:
        start: The initial ε, in [0, 1].
        rate: The factor by which ε decays at each step, in (0, 1].

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> print(bs.GeometricDecay(start=0.8, rate=0.5).at(3))
        0.2
    """

    start: float
    rate: float

    def __post_init__(self) -> None:
        validate_float("start", self.start, at_least=0, at_most=1)
        validate_float("rate", self.rate, above=0, at_most=1)

    @override
    def at(self, step: float) -> float:
        return self.start * exp((step - 1) * log(self.rate))


def evaluate_schedule(epsilon: float | Schedule, step: float) -> float:
    """Return ε at `step`, for a schedule or a constant. The engine resolves the branch at compile time."""
    return epsilon.at(step) if isinstance(epsilon, Schedule) else epsilon
